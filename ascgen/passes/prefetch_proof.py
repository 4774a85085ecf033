"""Proves that loads may be issued an iteration ahead: nothing that they pass conflicts with them.

It walks the kernel with each load in both places. The early one is in flight until the walk reaches the
other, and no sync counts.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ascgen.analysis.one_core.accesses import Access, AccessSet
from ascgen.analysis.one_core.budget import Budget, TooComplex
from ascgen.analysis.one_core.context import Context, Tables
from ascgen.analysis.one_core.races import RaceChecker
from ascgen.analysis.one_core.state import State
from ascgen.analysis.one_core.walker import walk_kernel
from ascgen.hw.parts import S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import reached
from ascgen.ir.walk import statements
from ascgen.ops.table import effects_of, form_of
from ascgen.sizes.polynomial import Term


class Ahead(NamedTuple):
    """Some loads of a loop, with their early copies."""

    loop: n.For
    # Its step, with the sign that makes it positive if the copies are right.
    stride: n.Assign
    loads: list[n.Op]
    first: n.Block  # stands before the loop, and loads for its first iteration
    following: n.If  # stands in the loop, and loads for its next iteration
    end: n.Stmt  # marks the end of the loop, and keeps `stride` alive until then


class _Copy(NamedTuple):
    """A statement that runs early."""

    ahead: Ahead
    due: int  # the id of the load by which it would have run
    is_first: bool
    loc: Loc


def unsafe_lines(module: n.Module, aheads: Sequence[Ahead], budget: Budget) -> set[Loc]:
    """The lines of the statements that may not run early. With none, all of `aheads` are proved."""
    unsafe = set[Loc]()
    kernels = [kernel for kernel in module.kernels if kernel.auto_sync]
    for done, kernel in enumerate(kernels, 1):
        code = set(map(id, reached(module, kernel.body)))
        if not (own := [each for each in aheads if id(each.end) in code]):
            continue
        context = Context(module, kernel, Tables(module, budget))
        try:
            with budget.sharing(others=len(kernels) - done):
                walk_kernel(context, _Crossings(context, own, unsafe))
        except TooComplex:
            unsafe.update(load.loc for each in own for load in each.loads)
    return unsafe


def _is_alone(module: n.Module, loop: n.For) -> bool:
    """Whether nothing in it can order it after another core, or write a cache line back."""
    ops = [each for each in reached(module, loop.body) if isinstance(each, n.Op)]
    return not any(
        effects_of(op).blocks or form_of(op, module.arch).pipe is S for op in ops
    )


class _Crossings(RaceChecker):
    """Only the accesses of early statements are in flight."""

    def __init__(self, context: Context, aheads: list[Ahead], unsafe: set[Loc]) -> None:
        super().__init__(context)
        self._unsafe = unsafe
        self._copies: dict[int, _Copy] = {}  # by the id of a statement, as are these
        self._loads = {id(load) for each in aheads for load in each.loads}
        self._ends = {id(each.end): each for each in aheads}
        self._alone = {id(a.end) for a in aheads if _is_alone(context.module, a.loop)}
        for each in aheads:
            self._note_copies(each, each.first, is_first=True)
            self._note_copies(each, each.following.then, is_first=False)

    def _note_copies(self, ahead: Ahead, block: n.Block, is_first: bool) -> None:
        loads = iter(ahead.loads)
        for stmt in statements(block):
            if isinstance(stmt, (n.Op, n.Assign, n.NameView)):
                due = next(loads) if isinstance(stmt, n.Op) else ahead.loads[-1]
                self._copies[id(stmt)] = _Copy(ahead, id(due), is_first, stmt.loc)

    def unrolls(self, loop: n.For) -> bool:
        return False

    def before(self, key: int, state: State) -> None:
        # Not in the body: with the wrong sign, the first loads may run although the body never does.
        if ahead := self._ends.get(key):
            stride = state.names[ahead.stride.target.var.name]
            assert isinstance(stride, Term)
            if not self.context.symbols.not_negative(stride):
                self._unsafe.update(load.loc for load in ahead.loads)
        if key in self._loads or key in self._ends:
            left: AccessSet = 0
            for access in self.accesses.members(_in_flight(state)):
                copy = self._copies[access.trail[-1]]
                is_due = key == copy.due and (copy.is_first or bool(access.carried))
                if not is_due and key != id(copy.ahead.end):
                    left |= 1 << access.number
            state.in_flight = {0: left} if left else {}

    def check(self, state: State, access: Access) -> None:
        self._check(state, access)
        if access.pipe is S and access.trail[-1] in self._copies:  # a scalar load
            self._issue(state, access)

    def check_wait(self, state: State, word: Access) -> None:
        self._check(state, word)

    def poll(self, state: State, source: Access) -> None:
        """It never runs early."""

    def touch(self, state: State, *new: Access) -> None:
        for access in new:
            self._check(state, access)
        for access in new:
            if access.trail[-1] in self._copies:
                self._issue(state, access)

    def _issue(self, state: State, access: Access) -> None:
        copy = self._copies[access.trail[-1]]
        # Others may write this GM. It could be read before a wait for them, or into a stale line.
        if not access.region.root.is_local:
            if access.pipe is S or id(copy.ahead.end) not in self._alone:
                self._unsafe.add(copy.loc)
        state.issue(access, 0)

    def _check(self, state: State, later: Access) -> None:
        own = self._copies.get(later.trail[-1])
        found = self._among(_in_flight(state), later.footprint)
        for access in self.accesses.members(found):
            passed = self._copies[access.trail[-1]]
            # Of two that go ahead together, the later one depends on the other.
            self._unsafe.add((own if own and own.ahead is passed.ahead else passed).loc)


def _in_flight(state: State) -> AccessSet:
    found = 0
    for members in state.in_flight.values():
        found |= members
    return found
