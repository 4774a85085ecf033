"""What the kernel file holds: the struct Program with the methods, and an entry for each kernel."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ascgen.emit.device.cpp_templates.tokens import AS, plain_casts
from ascgen.emit.device.integers import converted, scalar_type
from ascgen.emit.device.method import Shared
from ascgen.emit.device.methods import Methods
from ascgen.emit.device.publishing import Publishing
from ascgen.emit.device.values import (
    MEMORIES,
    Pair,
    Values,
    core_members,
    epoch_name,
    hard_event,
    tensor_type,
)
from ascgen.emit.device.windows import shared_windows
from ascgen.emit.expressions import Code
from ascgen.emit.names import Names, element_type
from ascgen.emit.plan import Argument, Entry, Plan, passed_instructions, support_parts
from ascgen.hw.parts import L0A, L0B, L0C, L1, UB, S
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.scalars import type_of
from ascgen.ir.types import BF16, F16, FP8
from ascgen.ir.value_ranges.module import value_ranges
from ascgen.ir.walk import contains, find, statements
from ascgen.ops import scratch
from ascgen.ops.moves import DETERMINISTIC
from ascgen.sizes.nodes import RANKS_PER_SERVER

# What the vendor's library calls the memories of a cube core.
_POSITIONS = {L1: "A1", L0A: "A2", L0B: "B2", L0C: "CO1"}


class CubeMemory(NamedTuple):
    name: str
    position: str
    bytes: int


class Member(NamedTuple):
    type: str
    name: str
    value: str = ""


class Reservation(NamedTuple):
    """How many ids of an event, from 0, the kernel may use."""

    event: str
    ids: int
    with_scalar: bool


class Setup(NamedTuple):
    """What an entry does with the Program that it has made."""

    method: str  # with its template arguments
    joins_ranks: bool
    members: dict[str, str]  # each with its value
    counters: dict[str, int]  # each epoch's member, with the counter that it reads
    reservations: list[Reservation]
    arguments: list[str]
    publishes: bool


class DeviceCode:
    def __init__(self, plan: Plan) -> None:
        self._plan, module = plan, plan.module
        self._publishing = Publishing(module)
        ranges = value_ranges(module)
        # The host's names come from the plan, and do not depend on those that are made here.
        self._names = Names((), plan.names, plan.names.ours)
        self._windows = shared_windows(plan, self._names)
        members = core_members(module)
        self._values = Values(self._names, ranges.sizes, self._windows, members)
        self._from_entry = Values(
            self._names, ranges.sizes, self._windows, members, "program."
        )
        # The constants that differ from launch to launch, unless Core has them.
        self._sizes = [
            c for c in module.constants if size_names(c) and c not in members
        ]
        self.members = list(dict.fromkeys(self._members()))
        shared = Shared(
            plan,
            self._names,
            ranges,
            self._publishing,
            _tracked(plan),
            self._windows,
            members,
        )
        methods = Methods(shared)
        self.methods, self._kernels = methods.lines, methods.kernels
        self.setups = {entry.name: self._setup(entry) for entry in plan.entries}
        self.constants = self._constants()
        self.tracked = [hard_event(*pair) for pair in sorted(shared.tracked)]
        self.prints = contains(module, n.Print)
        self.parts = support_parts(module)
        self.vector_parts = [
            f"device/{part}.inc"
            for part in sorted(self.parts)
            if part.startswith("vector/")
        ]
        self.passed = passed_instructions(module)
        # The figures in the class Core.
        self.server_size_type = self._type(RANKS_PER_SERVER)
        self.default_flags = DETERMINISTIC
        self.ub_bytes = module.arch.core.memories[UB]
        self.cube_memories = [
            CubeMemory(MEMORIES[space], position, module.arch.memories[space])
            for space, position in _POSITIONS.items()
            if plan.has_cubes
        ]
        self.store_slots = scratch.STORE_SLOTS
        self.store_scratch = scratch.STORE_SCRATCH
        self.vector_scratch = scratch.vector_scratch(module.arch)
        self.patience = round(plan.watchdog * (module.arch.counter_mhz * 1_000_000))

    def _type(self, member: n.Expr) -> str:
        return scalar_type(type_of(member), self._values.is_narrow(member))

    def _members(self) -> Iterator[Member]:
        plan, of = self._plan, self._plan.names.of
        for dim in plan.dims:
            yield Member(self._type(n.Dim(dim.name)), of(dim.name), "0")
        for named in self._sizes:
            yield Member(self._type(named), of(named.name), "0")
        for epoch in (each for entry in plan.entries for each in entry.counters):
            yield Member("int64_t", epoch_name(self._names, epoch, self._windows), "0")
        for window in plan.module.windows:
            if window.ref.name in self._windows:
                yield Member("GM_ADDR", self._windows[window.ref.name], "nullptr")
            else:
                yield Member(tensor_type(window.ref.type), of(window.ref.name))
        for argument in (each for entry in plan.entries for each in entry.arguments):
            if isinstance(argument.source, n.Workspace):
                yield Member("GM_ADDR", argument.name, "nullptr")

    def _constants(self) -> list[Member]:
        """Those that the code names. One that only sizes a buffer would get a warning."""
        code = [line.split("//")[0] for lines in self.methods for line in lines]
        code += [text for s in self.setups.values() for text in s.members.values()]
        words, kept = set(re.findall(r"\w+", " ".join(code))), list[Member]()
        for named in reversed(self._plan.module.constants):
            name = self._plan.names.of(named.name)
            if name in words and not size_names(named):
                value = _value_of(named, self._values)
                words.update(re.findall(r"\w+", value))
                kept.insert(0, Member(self._type(named), name, value))
        return kept

    def _setup(self, entry: Entry) -> Setup:
        names, functions = self._names, entry.usage.functions
        count = len(entry.kernel.params)
        members = dict(map(self._member, entry.arguments[count:]))
        used = set(find(functions, n.Named))
        for named in self._sizes:
            if named in used:
                members[names.of(named.name)] = _value_of(named, self._from_entry)
        # Only on a vector core do the vendor's routines take ids.
        pairs = self._plan.module.arch.core.events
        ids = sorted(each for each in _event_ids(entry).items() if each[0] in pairs)
        return Setup(
            self._kernels[entry.kernel.symbol],
            entry.joins_ranks,
            members,
            {
                epoch_name(names, epoch, self._windows): i
                for epoch, i in entry.counters.items()
            },
            [Reservation(hard_event(*pair), end, S in pair) for pair, end in ids],
            list(map(_converted, entry.arguments[:count])),
            self._publishing.ends_with_barrier(entry.kernel),
        )

    def _member(self, argument: Argument) -> tuple[str, str]:
        """The member that takes an argument of an entry, and its value."""
        source, name = argument.source, argument.name
        if isinstance(source, n.DimDecl):
            return name, converted(
                Code(name), self._values.is_narrow(n.Dim(source.name))
            )
        if isinstance(source, n.Window) and source.ref.name in self._windows:
            return self._windows[source.ref.name], name
        return name, _converted(argument)


def _value_of(named: n.Named, values: Values) -> str:
    return converted(values.code(named.value), values.is_narrow(named))


def _tracked(plan: Plan) -> set[Pair]:
    """The pairs of the events that are declared where a core may be ended."""
    pairs: set[Pair] = set()
    for function in plan.module.functions:
        declared: set[Pair] = set()
        for stmt in statements(function.body):
            if isinstance(stmt, n.Event):
                declared.add((stmt.type.src, stmt.type.dst))
            elif plan.may_stop(stmt):
                pairs |= declared
    return pairs


def _converted(argument: Argument) -> str:
    source = argument.source
    if isinstance(source, (n.TensorParam, n.Window)):
        return f"Tensor<{element_type(source.ref.type.dtype)}>({argument.name})"
    if isinstance(source, n.ScalarParam) and source.dtype in (F16, BF16, *FP8):
        element = element_type(source.dtype)
        return plain_casts(f"Widen({AS}<{element}>({argument.name}))")
    return argument.name


def _event_ids(entry: Entry) -> Counter[Pair]:
    """How many ids of each pair, from 0, the kernel may use."""
    counts: Counter[Pair] = Counter()
    for stmt in entry.usage.statements:
        if isinstance(stmt, n.Event):
            pair, end = (stmt.type.src, stmt.type.dst), (stmt.id or 0) + stmt.type.slots
        elif isinstance(stmt, n.Sync) and (stmt.id or S not in (stmt.src, stmt.dst)):
            pair, end = (stmt.src, stmt.dst), (stmt.id or 0) + 1
        else:
            continue
        counts[pair] = max(counts[pair], end)
    return counts
