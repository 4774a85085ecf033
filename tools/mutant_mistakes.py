"""Plants mistakes of protocol and size in a module that has not been through the passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.scalars import INT, type_of
from ascgen.ir.views import root
from ascgen.ir.walk import contains, expand_all, find, statements
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE

KINDS = {
    "slot": "A slot too few",
    "credit": "A dropped credit",
    "epoch": "The wrong epoch",
    "bound": "An off-by-one bound",
    "floor": "A floor for a ceiling",
}
_SIGNALS = "signal", "nonblocking_signal", "rdma_signal"
_OTHER_STRICTNESS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}

# By the id of a statement, a window or a helper's parameter: what takes its place.
Replacements = dict[int, tuple[Any, ...]]
# The name of each change, and the node after it.
Changes = Iterator[tuple[str, Any]]


class Mistake(NamedTuple):
    loc: Loc
    kind: str
    change: str


def mistakes(module: n.Module) -> dict[Mistake, Replacements]:
    """A mistake is made in each specialisation of its function."""
    found: dict[Mistake, Replacements] = {}
    for group in _groups(module):
        seen = Counter[Mistake]()
        for mistake, replacements in group:
            seen[mistake] += 1
            if (count := seen[mistake]) > 1:
                mistake = mistake._replace(change=f"{mistake.change} #{count}")
            found.setdefault(mistake, {}).update(replacements)
    in_order = sorted(found, key=lambda each: (each.loc.file, each.loc.line))
    return {mistake: found[mistake] for mistake in in_order}


def planted(module: n.Module, replacements: Replacements) -> n.Module:
    """Names may keep their old types, so print and parse the result before you use it."""

    def replaced(*nodes: Any) -> tuple[Any, ...]:
        return tuple(new for old in nodes for new in replacements.get(id(old), (old,)))

    module = expand_all(module, replaced)
    helpers = (replace(each, params=replaced(*each.params)) for each in module.helpers)
    return replace(module, windows=replaced(*module.windows), helpers=tuple(helpers))


def _groups(module: n.Module) -> Iterator[Iterator[tuple[Mistake, Replacements]]]:
    """The mistakes of each function, and of each window, which may exist once for each dtype."""
    for window in module.windows:
        yield _shortened(module, window, module.functions)
    epochs = _epoch_variables(module)
    for function in module.functions:
        yield _in_function(module, function, epochs[id(function)])


def _in_function(
    module: n.Module, function: n.Function, epochs: set[str]
) -> Iterator[tuple[Mistake, Replacements]]:
    slots = _slot_counts(module)
    rules: dict[str, Callable[[Any], Changes]] = {
        "slot": lambda node: _fewer_slots(node, slots),
        "epoch": lambda node: _other_epochs(node, epochs),
        "bound": _off_by_one,
        "floor": _floors,
    }
    for stmt in statements(function.body):
        if isinstance(stmt, (n.Comment, n.Print)):
            continue
        if isinstance(stmt, (n.Buffer, n.Workspace)):
            yield from _shortened(module, stmt, (function,))
        if dropped := _credit(module, function, stmt):
            yield Mistake(stmt.loc, "credit", "dropped"), dict.fromkeys(
                map(id, dropped), ()
            )
        for kind, rule in rules.items():
            for change, new in _anywhere(stmt, rule):
                yield Mistake(stmt.loc, kind, change), {id(stmt): (new,)}


def _anywhere(node: Any, rule: Callable[[Any], Changes]) -> Changes:
    """`node` with one change of `rule`, at each place of its own that the user wrote."""
    if isinstance(node, tuple):
        for index, item in enumerate(node):
            for change, new in _anywhere(item, rule):
                yield change, (*node[:index], new, *node[index + 1 :])
    elif is_dataclass(node) and not isinstance(node, (n.Named, n.Ref, n.Target, type)):
        yield from rule(node)
        for name in (each.name for each in fields(node)):
            if name not in ("body", "then", "otherwise", "message", "loc", "var"):
                for change, new in _anywhere(getattr(node, name), rule):
                    yield change, replace(node, **{name: new})


def _plus(value: n.Expr, amount: int) -> n.Expr:
    return n.Apply("+" if amount > 0 else "-", (value, n.Const(abs(amount))))


def _aliases(
    module: n.Module, function: n.Function, name: str
) -> Iterator[tuple[n.Helper, Any]]:
    """The parameters of helpers that get the tensor or event `name`, or a slot of that event."""
    for call in find(function, n.Call):
        helper = module.helper(call.name)
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, (n.Ref, n.EventRef)) and arg.name == name:
                yield helper, param
                yield from _aliases(module, helper, param.name)


# A slot too few


def _slot_counts(module: n.Module) -> set[n.Expr]:
    """The constant lengths of the first axes, by name and by value."""
    refs = [each.ref for each in module.windows]
    refs += (each.ref for each in find(module, n.Buffer))
    refs += (each.ref for each in find(module, n.Workspace))
    counts: set[n.Expr] = set()
    for shape in (ref.type.shape for ref in refs):
        if len(shape) > 1 and (count := constant(shape[0]) or 0) > 1:
            counts |= {shape[0], n.Const(count)}
    return counts


def _fewer_slots(node: Any, counts: set[n.Expr]) -> Changes:
    match node:
        case n.Apply("%", (value, count)) if count in counts:
            yield "wraps a slot early", n.Apply("%", (value, _plus(count, -1)))
        case n.Assign(n.Target(slot), n.Apply("-" | "^", args)):
            if args in ((ONE, slot), (slot, ONE)) and node.value != _plus(slot, -1):
                yield "keeps its slot", replace(node, value=slot)


def _shortened(
    module: n.Module,
    declaration: n.Window | n.Buffer | n.Workspace,
    users: tuple[n.Function, ...],
) -> Iterator[tuple[Mistake, Replacements]]:
    """One row or flag less, and no room for one more on an axis such as `n + 1`."""
    ref = declaration.ref
    has_slots = len(ref.type.shape) > 1 or getattr(declaration, "flags", False)
    for axis, size in enumerate(ref.type.shape):
        spare = isinstance(size, n.Apply) and size.op == "+" and ONE in size.args
        if not (spare or (axis == 0 and has_slots and constant(size) != 1)):
            continue
        shape = list(ref.type.shape)
        shape[axis] = algebra.apply("-", size, ONE)

        def short(old: n.Ref, shape: tuple[n.Expr, ...] = tuple(shape)) -> n.Ref:
            return replace(old, type=replace(old.type, shape=shape))

        new: Replacements = {id(declaration): (replace(declaration, ref=short(ref)),)}
        for function in users:
            for _, param in _aliases(module, function, ref.name):
                new[id(param)] = (short(param),)
        yield Mistake(declaration.loc, "slot", f"axis {axis} is shorter"), new


# A dropped credit


def _credit(module: n.Module, function: n.Function, stmt: n.Stmt) -> list[n.Stmt]:
    """What goes if `stmt` is a credit. The IR does not tell a credit from another flag."""
    match stmt:
        case n.Op(name, target=None) if name in ("wait_until", *_SIGNALS):
            return [stmt]
        case n.Op("store", (n.Index() as word, *_)):
            waits = (op for op in find(module, n.Op) if op.name == "wait_until")
            awaited = {next(find(op.args[0], n.Ref)).name for op in waits}
            return [stmt] if root(word).name in awaited else []
        case n.Call(name, targets=()):
            ops = {op.name for op in find(module.helper(name), n.Op)}
            signals = not ops.isdisjoint(("signal", "nonblocking_signal"))
            meets = signals and "wait_until" in ops and "copy" not in ops
            return [stmt] if meets else []
        case n.Event(name) if _starts_out_set(function, name):
            return _sets_and_waits(module, function, name)
        case n.Handoff(name):
            return _sets_and_waits(module, function, name)
    return []


def _sets_and_waits(module: n.Module, function: n.Function, name: str) -> list[n.Stmt]:
    names = [(h, param.name) for h, param in _aliases(module, function, name)]
    return [
        each
        for user, alias in [(function, name), *names]
        for each in statements(user.body)
        if isinstance(each, (n.SetEvent, n.WaitEvent, n.SetHandoff, n.WaitHandoff))
        and each.event.name == alias
    ]


def _starts_out_set(function: n.Function, event: str) -> bool:
    """Such an event says that a slot of a buffer is free."""
    for stmt in function.body:
        if any(each.name == event for each in find(stmt, n.EventRef)):
            return contains(stmt, n.SetEvent) and not contains(stmt, n.Op, n.Call)
    return False


# The wrong epoch


def _epoch_variables(module: n.Module) -> dict[int, set[str]]:
    """For each function: the variables that count launches, or that a wait compares with."""
    found: dict[int, set[str]] = {id(each): set() for each in module.functions}
    for function in module.kernels + module.helpers[::-1]:  # callers come first
        own = found[id(function)]
        for stmt in statements(function.body):
            match stmt:
                case n.Assign(target, value) if _counts(value, own):
                    own.add(target.var.name)
                case n.Op("wait_until", (_, n.Var(name))):
                    own.add(name)
                case n.Call(name, args):
                    helper = module.helper(name)
                    for param, arg in zip(helper.params, args, strict=True):
                        if _counts(arg, own):
                            found[id(helper)].add(param.name)
    return found


def _counts(node: n.Arg, epochs: set[str]) -> bool:
    if isinstance(node, n.Apply) and node.op in ("+", "-", "*"):
        return any(_counts(arg, epochs) for arg in node.args)
    return isinstance(node, n.Epoch) or (
        isinstance(node, n.Var) and node.name in epochs
    )


def _other_epochs(node: Any, epochs: set[str]) -> Changes:
    if isinstance(node, (n.Epoch, n.Var)) and _counts(node, epochs):
        yield "the previous epoch", _plus(node, -1)
        yield "the next epoch", _plus(node, 1)
        yield "always the first epoch", ONE
    if isinstance(node, n.Epoch) and node.window:
        yield "the kernel's own epoch", n.Epoch()


# An off-by-one bound


def _off_by_one(node: Any) -> Changes:
    match node:
        case n.For(_, start, stop):
            yield "start + 1", replace(node, start=_plus(start, 1))
            yield "stop - 1", replace(node, stop=_plus(stop, -1))
            yield "stop + 1", replace(node, stop=_plus(stop, 1))
        case n.Apply(op, (a, _)) if op in _OTHER_STRICTNESS and type_of(a) is INT:
            other = _OTHER_STRICTNESS[op]
            yield f"{other} for {op}", replace(node, op=other)
        case n.Apply("min" | "max" as op, (a, b)) if type_of(a) is INT:
            sign, looser = ("+", 1) if op == "min" else ("-", -1)
            yield f"left of {op} {sign} 1", n.Apply(op, (_plus(a, looser), b))
            yield f"right of {op} {sign} 1", n.Apply(op, (a, _plus(b, looser)))


# A floor for a ceiling


def _rounded_down(value: n.Expr, multiple: n.Expr) -> n.Expr:
    return n.Apply("*", (n.Apply("//", (value, multiple)), multiple))


def _floors(node: Any) -> Changes:
    match node:
        case n.Apply("cdiv"):
            yield "// for cdiv", replace(node, op="//")
        case n.Apply("align_up", (value, multiple)):
            yield "aligns down", _rounded_down(value, multiple)
        case n.Apply("//", (n.Apply("-", (n.Apply("+", (a, b)), one)), divisor)):
            if (b, one) == (divisor, ONE):
                yield "// for cdiv", n.Apply("//", (a, divisor))
        case n.For(var, _, stop, _, body):
            # A loop that clips its last tile rounds the number of tiles up.
            for clip in find(body, n.Apply):
                match clip:
                    case n.Apply("min", (tile, n.Apply("-", (_, left)))) if left == var:
                        if not set(find(tile, n.Var)) & _declared_in(node):
                            whole = _rounded_down(stop, tile)
                            yield "whole tiles only", replace(node, stop=whole)
                            return


def _declared_in(loop: n.For) -> set[n.Var]:
    return {loop.var, *(each.var for each in find(loop, n.Target))}
