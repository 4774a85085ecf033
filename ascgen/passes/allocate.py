"""Places buffers in their local memories, and gives events their hardware ids.

A function's buffers and events follow those of its deepest caller, like a stack, so helpers
that are called one after another share the same room.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB, Pipe, S, Space
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, HazardError, Invalid, Loc
from ascgen.ir.expr_printer import shape_text
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.walk import expand, find, map_bodies
from ascgen.ops.table import form_of


def allocate(module: n.Module, events: bool = True) -> n.Module:
    """Fills in each offset, and with `events` each id, that is not given. Checks that all fit."""
    stacks = {helper.name: _Stacks(module.arch) for helper in module.helpers}
    bodies = {}
    for function in module.kernels + module.helpers[::-1]:  # callers come first
        if isinstance(function, n.Kernel):
            ops = find(reachable(module, function), n.Op)
            scratch = max((form_of(op, module.arch).scratch for op in ops), default=0)
            own = _Stacks(module.arch, scratch)
        else:
            own = stacks[function.name]
        body = expand(function.body, own.place_buffer)
        if events:
            body = expand(body, own.number_event)
            body = expand(body, own.number_sync)
            body = expand(body, own.number_handoff)
        for name in {call.name for call in find(function, n.Call)}:
            stacks[name].start_above(own)
        bodies[id(function)] = body
    return map_bodies(module, lambda function: bodies[id(function)])


class _Stack(NamedTuple):
    """The buffers in one memory: the `last`, after those `below`. `top` is where the highest ends."""

    top: int = 0
    last: n.Buffer | None = None
    below: _Stack | None = None

    def pushed(self, buffer: n.Buffer) -> _Stack:
        return _Stack(max(self.top, (buffer.offset or 0) + buffer.size), buffer, self)

    def buffers(self) -> list[n.Buffer]:
        found, stack = [], self
        while stack.last and stack.below:
            found.append(stack.last)
            stack = stack.below
        return found[::-1]


class _Stacks:
    """The buffers in each memory, and the ids of each pair of pipes, that are taken in a function."""

    def __init__(self, arch: Arch, scratch: int = 0) -> None:
        self.arch, self.core = arch, arch.core
        self.scratch = scratch  # bytes, at the top of UB
        self.stacks: dict[Space, _Stack] = dict.fromkeys(arch.memories, _Stack())
        self.ids: Counter[tuple[Pipe, Pipe]] = Counter()
        self.handoff_ids: set[int] = set()

    def top(self, memory: Space) -> int:
        return self.stacks[memory].top

    def start_above(self, caller: _Stacks) -> None:
        for memory, stack in caller.stacks.items():
            if stack.top > self.top(memory):
                self.stacks[memory] = stack
        self.ids |= caller.ids
        self.scratch = max(self.scratch, caller.scratch)

    def place_buffer(self, stmt: n.Stmt) -> list[n.Stmt]:
        if not isinstance(stmt, n.Buffer):
            return [stmt]
        memory = stmt.ref.type.space
        offset = self.top(memory) if stmt.offset is None else stmt.offset
        if offset % memory.alignment:
            raise Invalid(
                f"{stmt.ref.name} is placed at {offset}, which is not on {memory.alignment} bytes",
                code="misaligned",
            ).at(stmt.loc)
        if memory.is_tiled and offset < self.top(memory):
            raise Invalid(
                f"{stmt.ref.name} is placed at {offset}, but the tiles before it end at {self.top(memory)}",
                "tiles cannot share bytes: leave out the offsets, and the compiler places them",
            ).at(stmt.loc)
        stmt = replace(stmt, offset=offset)
        self.stacks[memory] = self.stacks[memory].pushed(stmt)
        self._check_room(memory, stmt.loc)
        return [stmt]

    def _check_room(self, memory: Space, loc: Loc) -> None:
        scratch = self.scratch if memory is UB else 0
        room = self.core.memories[memory] - scratch
        if self.top(memory) <= room:
            return
        notes = [
            f"{b.ref.name}: {b.ref.type.dtype}{shape_text(b.ref.type.shape)} takes "
            f"{b.size} bytes at its largest (line {b.loc.line})"
            for b in self.stacks[memory].buffers()
        ]
        if scratch:
            notes.append(f"operations keep another {scratch} bytes as scratch")
        overflow = Diagnostic(
            "ub-overflow",
            f"the buffers need {self.top(memory)} bytes of {memory}, but there are {room}",
            loc,
            notes=tuple(notes),
            help="use smaller tiles, lower a dim's max=, or give each phase a helper of its own",
        )
        raise HazardError([overflow])

    def number_event(self, stmt: n.Stmt) -> list[n.Stmt]:
        if not isinstance(stmt, n.Event):
            return [stmt]
        pair = stmt.type.src, stmt.type.dst
        # Vendor routines and the vendor's auto-sync use id 0 of the pairs with S.
        lowest = 1 if S in pair else 0
        first = max(self.ids[pair], lowest) if stmt.id is None else stmt.id
        ids = range(first, first + stmt.type.slots)
        self._check_ids(*pair, ids, lowest, stmt.loc)
        self.ids[pair] = max(self.ids[pair], ids.stop)
        return [replace(stmt, id=first)]

    def number_sync(self, stmt: n.Stmt) -> list[n.Stmt]:
        if not isinstance(stmt, n.Sync):
            return [stmt]
        pair = stmt.src, stmt.dst
        free = 0 if S in pair else self.ids[pair]
        number = free if stmt.id is None else stmt.id
        self._check_ids(*pair, range(number, number + 1), 0, stmt.loc)
        return [replace(stmt, id=number)]

    def number_handoff(self, stmt: n.Stmt) -> list[n.Stmt]:
        if not isinstance(stmt, n.Handoff):
            return [stmt]
        first = max(self.handoff_ids, default=-1) + 1 if stmt.id is None else stmt.id
        ids, count = range(first, first + stmt.type.slots), self.arch.handoff_ids
        if ids.stop > count:
            raise Invalid(
                f"no hand-off id is left: {stmt.name} needs id {ids[-1]}, and there are ids 0 to {count - 1}",
                f"use fewer slots: each one counts up to {self.arch.handoff_depth} sets",
                "event-misuse",
            ).at(stmt.loc)
        if shared := self.handoff_ids.intersection(ids):
            message = (
                f"{stmt.name} has id {min(shared)}, which another hand-off has too"
            )
            raise Invalid(message, "leave out the id", "event-misuse").at(stmt.loc)
        self.handoff_ids.update(ids)
        return [replace(stmt, id=first)]

    def _check_ids(self, src: Pipe, dst: Pipe, ids: range, low: int, loc: Loc) -> None:
        high = self.core.event_ids - 1
        if ids.start < low:
            raise Invalid(
                f"id 0 from {src} to {dst} cannot be left pending",
                f"give the event an id from 1 to {high}, or none",
                "event-misuse",
            ).at(loc)
        if ids.stop - 1 > high:
            raise Invalid(
                f"no event id from {src} to {dst} is left: this needs id "
                f"{ids[-1]}, and events may use ids {low} to {high}",
                "use fewer slots, or declare events in helpers, which give them back on return",
                "event-misuse",
            ).at(loc)
