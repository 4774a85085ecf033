"""What the kernel file holds: a struct with the methods, and an entry for each kernel."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ascgen.emit.function import Method, Pair, Shared, hard_event
from ascgen.emit.names import SCALAR_TYPES, element_type
from ascgen.emit.plan import Argument, Entry, Plan
from ascgen.emit.values import Values, epoch_name, tensor_type
from ascgen.hw.parts import S
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.scalars import type_of
from ascgen.ir.types import BF16, F16
from ascgen.ir.walk import contains, find, statements
from ascgen.ops import print_limits as shown
from ascgen.ops.table import form_of
from ascgen.sizes.nodes import BUILTINS, RANK, RANKS, RANKS_PER_SERVER, SERVER
from ascgen.sizes.ranges import Bounds


def device_context(plan: Plan) -> dict[str, Any]:
    module = plan.module
    values = Values(plan.names, Bounds(module.dims, module.constraints))
    epochs = [
        epoch_name(plan.names, e) for entry in plan.entries for e in entry.counters
    ]
    shared = Shared(plan, _tracked(plan), {})
    methods = [
        Method(shared, h, plan.helper_name(h.name)).lines() for h in module.helpers
    ]
    methods += [
        Method(shared, entry.kernel, entry.name).lines() for entry in plan.entries
    ]
    constants, members = [], [
        f"int64_t {plan.names.of(dim.name)} = 0" for dim in plan.dims
    ]
    for named in module.constants:
        declared = f"{SCALAR_TYPES[type_of(named)]} {plan.names.of(named.name)}"
        if size_names(named):
            members.append(f"{declared} = 0")
        else:
            constants.append(
                (plan.names.of(named.name), f"{declared} = {values.text(named.value)}")
            )
    members += [f"int64_t {name} = 0" for name in dict.fromkeys(epochs)]
    members += [
        f"{tensor_type(w.ref.type)} {plan.names.of(w.ref.name)}" for w in module.windows
    ]
    workspaces = (
        a
        for e in plan.entries
        for a in e.arguments
        if isinstance(a.source, n.Workspace)
    )
    members += dict.fromkeys(f"GM_ADDR {each.name} = nullptr" for each in workspaces)
    setups = {entry.name: list(_setup(plan, entry, values)) for entry in plan.entries}
    return {
        "constants": _mentioned(constants, [*methods, *setups.values()]),
        "members": members,
        "methods": methods,
        "tracked": [hard_event(*pair) for pair in sorted(shared.tracked)],
        "setups": setups,
        "shown": shown if contains(module, n.Print) else None,
        "picks": any(
            form_of(op, module.arch).support == "masks" for op in find(module, n.Op)
        ),
    }


def _mentioned(constants: list[tuple[str, str]], code: list[list[str]]) -> list[str]:
    """The declarations that `code` needs. One that only sizes a buffer would get a warning."""
    text = " ".join(line.split("//")[0] for lines in code for line in lines)
    words, kept = set(re.findall(r"\w+", text)), list[str]()
    for name, declaration in reversed(constants):
        if name in words:
            words.update(re.findall(r"\w+", declaration))
            kept.insert(0, declaration)
    return kept


def _tracked(plan: Plan) -> set[Pair]:
    """The pairs of the events that are declared where a core may be ended."""
    pairs: set[Pair] = set()
    may_fail: set[str] = set()
    for function in plan.module.functions:
        declared: set[Pair] = set()
        for stmt in statements(function.body):
            if isinstance(stmt, n.Event):
                declared.add((stmt.type.src, stmt.type.dst))
            elif plan.may_stop(stmt) or (
                isinstance(stmt, n.Call) and stmt.name in may_fail
            ):
                pairs |= declared
                may_fail |= {function.name} if isinstance(function, n.Helper) else set()
    return pairs


def _setup(plan: Plan, entry: Entry, values: Values) -> Iterator[str]:
    """The statements of a kernel's entry, after it has made the program."""
    used, servers = entry.usage, entry.kernel.ranks_per_server
    needed = {BUILTINS[each.name] for each in find(used.functions, n.Builtin)}
    if needed & {RANK, RANKS, SERVER, RANKS_PER_SERVER} or contains(
        used.functions, n.At
    ):
        yield f"program.JoinRanks({servers or ''});"
    for argument in entry.arguments:
        if not isinstance(argument.source, (n.TensorParam, n.ScalarParam)):
            yield f"program.{argument.name} = {_converted(argument)};"
    derived = set(find(used.functions, n.Named))
    for named in plan.module.constants:
        if named in derived and size_names(named):
            yield f"program.{plan.names.of(named.name)} = {_Members(values).text(named.value)};"
    for epoch, counter in entry.counters.items():
        yield f"program.{epoch_name(plan.names, epoch)} = program.CountLaunch({counter});"
    if entry.watched:
        yield "program.StartWatchdog();"
    for pair, count in sorted(_event_ids(entry).items()):
        verb = "ReserveScalarEvents" if S in pair else "ReserveEvents"
        yield f"program.{verb}<{hard_event(*pair)}>({count});"
    params = entry.arguments[: len(entry.kernel.params)]
    yield f"program.{entry.name}({', '.join(map(_converted, params))});"
    if plan.publishing.ends_with_barrier(entry.kernel):
        yield "program.Publish();"


class _Members(Values):
    """Sizes as the entry sees them: as members of the program."""

    def __init__(self, values: Values) -> None:
        super().__init__(values.names, values.bounds)

    def leaf(self, expr: n.Expr) -> Any:
        code = super().leaf(expr)
        return code._replace(text=f"program.{code.text}")


def _converted(argument: Argument) -> str:
    source = argument.source
    if isinstance(source, (n.TensorParam, n.Window)):
        return f"Tensor<{element_type(source.ref.type.dtype)}>({argument.name})"
    if isinstance(source, n.ScalarParam) and source.dtype in (F16, BF16):
        narrow = "RoundToBfloat16" if source.dtype == BF16 else "static_cast<half>"
        return f"Widen({narrow}({argument.name}))"
    return argument.name


def _event_ids(entry: Entry) -> Counter[Pair]:
    """How many ids of each pair, from 0, the kernel may use."""
    counts: Counter[Pair] = Counter()
    for stmt in entry.usage.statements:
        if isinstance(stmt, n.Event):
            counts |= Counter(
                {(stmt.type.src, stmt.type.dst): (stmt.id or 0) + stmt.type.slots}
            )
        elif isinstance(stmt, n.Sync) and (stmt.id or S not in (stmt.src, stmt.dst)):
            counts |= Counter({(stmt.src, stmt.dst): (stmt.id or 0) + 1})
    return counts
