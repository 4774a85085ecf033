"""Places buffers in UB and gives events their hardware ids.

A function's buffers and events follow those of its deepest caller, like a stack, so helpers
that are called one after another share the same room.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, HazardError, Invalid, Loc
from ascgen.ir.expr_printer import shape_text
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.types import BLOCK
from ascgen.ir.walk import expand, statements
from ascgen.ops.chips import EVENT_IDS, UB_BYTES
from ascgen.ops.table import form_of


@dataclass
class _Stack:
    buffers: list[n.Buffer] = field(default_factory=list)
    ids: Counter[tuple[Pipe, Pipe]] = field(default_factory=Counter)

    @property
    def top(self) -> int:
        return max(((b.offset or 0) + b.size for b in self.buffers), default=0)


def allocate(module: n.Module, events: bool = True) -> n.Module:
    """Fills in each offset, and with `events` each id, that is not given. Checks that all fit."""
    stacks = {helper.name: _Stack() for helper in module.helpers}
    room = {helper.name: UB_BYTES for helper in module.helpers}

    def place(function: n.Function, stack: _Stack, limit: int) -> n.Block:
        body = expand(function.body, lambda stmt: _place_buffer(stmt, stack, limit))
        if events:
            body = expand(body, lambda stmt: _number_event(stmt, stack))
            body = expand(body, lambda stmt: _number_sync(stmt, stack))
        for call in statements(body):
            if isinstance(call, n.Call):
                callee = stacks[call.name]
                if stack.top > callee.top:
                    callee.buffers = list(stack.buffers)
                callee.ids |= stack.ids
                room[call.name] = min(room[call.name], limit)
        return body

    kernels = []
    for kernel in module.kernels:
        inside = (
            s for each in reachable(module, kernel) for s in statements(each.body)
        )
        needs = (
            form_of(op, module.arch).scratch for op in inside if isinstance(op, n.Op)
        )
        scratch = max(needs, default=0)
        kernels.append(
            replace(kernel, body=place(kernel, _Stack(), UB_BYTES - scratch))
        )
    helpers = [
        replace(helper, body=place(helper, stacks[helper.name], room[helper.name]))
        for helper in reversed(module.helpers)
    ]
    return replace(module, kernels=tuple(kernels), helpers=tuple(reversed(helpers)))


def _place_buffer(stmt: n.Stmt, stack: _Stack, limit: int) -> Iterator[n.Stmt]:
    if isinstance(stmt, n.Buffer):
        offset = stack.top if stmt.offset is None else stmt.offset
        if offset % BLOCK:
            message = (
                f"{stmt.ref.name} is placed at {offset}, which is not on {BLOCK} bytes"
            )
            raise Invalid(message, code="misaligned").at(stmt.loc)
        stmt = replace(stmt, offset=offset)
        stack.buffers.append(stmt)
        if stack.top > limit:
            raise HazardError([_overflow(stack, limit)])
    yield stmt


def _number_event(stmt: n.Stmt, stack: _Stack) -> Iterator[n.Stmt]:
    if isinstance(stmt, n.Event):
        pair = stmt.type.src, stmt.type.dst
        # Vendor routines and the vendor's auto-sync use id 0 of the pairs with S.
        lowest = int(S in pair)
        first = max(stack.ids[pair], lowest) if stmt.id is None else stmt.id
        _check_ids(pair, range(first, first + stmt.type.slots), lowest, stmt.loc)
        stack.ids[pair] = max(stack.ids[pair], first + stmt.type.slots)
        stmt = replace(stmt, id=first)
    yield stmt


def _number_sync(stmt: n.Stmt, stack: _Stack) -> Iterator[n.Stmt]:
    if isinstance(stmt, n.Sync):
        pair = stmt.src, stmt.dst
        free = 0 if S in pair else stack.ids[pair]
        number = free if stmt.id is None else stmt.id
        _check_ids(pair, range(number, number + 1), 0, stmt.loc)
        stmt = replace(stmt, id=number)
    yield stmt


def _check_ids(pair: tuple[Pipe, Pipe], ids: range, lowest: int, loc: Loc) -> None:
    if ids.start < lowest:
        raise Invalid(
            f"id 0 from {pair[0]} to {pair[1]} cannot be left pending",
            f"give the event an id from 1 to {EVENT_IDS - 1}, or none",
            "event-misuse",
        ).at(loc)
    if ids.stop > EVENT_IDS:
        raise Invalid(
            f"no event id from {pair[0]} to {pair[1]} is left: this needs id "
            f"{ids[-1]}, and events may use ids {lowest} to {EVENT_IDS - 1}",
            "use fewer slots, or declare events in helpers, which give them back on return",
            "event-misuse",
        ).at(loc)


def _overflow(stack: _Stack, limit: int) -> Diagnostic:
    notes = [
        f"{b.ref.name}: {b.ref.type.dtype}{shape_text(b.ref.type.shape)} takes "
        f"{b.size} bytes at its largest (line {b.loc.line})"
        for b in stack.buffers
    ]
    if limit < UB_BYTES:
        notes.append(f"operations keep another {UB_BYTES - limit} bytes as scratch")
    return Diagnostic(
        "ub-overflow",
        f"the buffers need {stack.top} bytes of UB, but there are {limit}",
        stack.buffers[-1].loc,
        notes=tuple(notes),
        help="use smaller tiles, lower a dim's max=, or give each phase a helper of its own",
    )
