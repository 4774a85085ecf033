"""Runs one core of a kernel on symbols, with its helpers written out. A loop's body runs once."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ascgen.analysis.bounds import invariants
from ascgen.analysis.bounds.evaluator import Evaluator, Frame, Place, guards_load
from ascgen.analysis.bounds.formulas import (
    Formula,
    Junction,
    all_of,
    any_of,
    at_most,
    equal,
    implies,
    less,
    negated,
    within,
)
from ascgen.analysis.bounds.launches import unknowns_of
from ascgen.analysis.bounds.operations import run_operation
from ascgen.analysis.bounds.paths import Loop, Paths, Site, State, Visit
from ascgen.analysis.bounds.values import (
    INT64,
    INTEGER,
    REAL,
    about,
    hull,
    is_real,
    unknown,
)
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import is_library
from ascgen.ir.kernel_usage import Usage, usage
from ascgen.ir.types import INT_MAX, INT_MIN
from ascgen.ir.walk import assigned, find, head, remembered, statements
from ascgen.ops.table import effects_of
from ascgen.sizes.nodes import CORE, CORES, RANK, RANKS
from ascgen.sizes.polynomial import Term, term

_MAX_VISITS = 10_000


class _TooLong(Exception):
    pass


@dataclass
class _Exits:
    """The states that have left the innermost loop's body or the function early."""

    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)
    returns: list[State] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.breaks) + len(self.continues) + len(self.returns)


def walk_kernel(module: n.Module, kernel: n.Kernel, chip: Chip) -> Paths | None:
    """None if the kernel is too long, with its helpers written out."""
    used = usage(module, kernel)
    paths = Paths(kernel, unknowns_of(module, kernel, used, chip))
    try:
        _Walker(module, paths).run(used)
    except (_TooLong, RecursionError):
        return None
    return paths


@remembered
def _deciding(function: n.Function) -> set[str]:
    """The variables that may decide an address or a branch, here or in another function."""
    body = [head(stmt) for stmt in statements(function.body)]
    kinds = n.If, n.For, n.While, n.Require, n.Call, n.Return
    uses: list[object] = [stmt for stmt in body if isinstance(stmt, kinds)]
    for kind in n.Index, n.Reshape, n.At, n.EventRef:
        uses += find(function, kind)
    uses += (each.args[0] for each in find(function, n.Apply) if guards_load(each))
    names = {var.name for var in find(uses, n.Var)}
    assignments = [stmt for stmt in body if isinstance(stmt, n.Assign)]
    while True:
        feeding = [each.value for each in assignments if each.target.var.name in names]
        if (more := {var.name for var in find(feeding, n.Var)}) <= names:
            return names
        names |= more


def _merged(
    entry: State, states: Sequence[State], names: Iterable[str]
) -> State | None:
    """The state after paths that parted at `entry` have met again."""
    if not states:
        return None
    ways = [list(state.path[len(entry.path) :]) for state in states]
    conditions = dict.fromkeys(c for state in states for c in state.control)
    variables, decided_by = {}, [c for c in conditions if c not in entry.control]
    for name in names:
        values = [state.variables[name] for state in states]
        variables[name] = values[0]
        if len(set(values)) == 1:
            continue
        if is_real(values[0]):
            variables[name] = new = unknown(sources=[*values, *decided_by], kind=REAL)
            about(new).hints.append(any_of(*(equal(new, each) for each in values)))
            continue
        variables[name] = new = unknown(hull(values), [*values, *decided_by])
        for way, value in zip(ways, values, strict=True):
            way.append(equal(new, value))
    either = any_of(*(all_of(*way) for way in ways))
    return State(variables, (*entry.path, either), tuple(conditions))


class _Walker:
    def __init__(self, module: n.Module, paths: Paths) -> None:
        self._module, self._paths, self._evaluator = module, paths, Evaluator(paths)
        self._function: n.Function = paths.kernel
        self._exits = _Exits()
        self._depth = 0  # of loops

    def run(self, used: Usage) -> None:
        paths, kernel = self._paths, self._paths.kernel
        self._accept(used)
        for param in kernel.tensors:
            self._evaluator.frame.places[param.name] = Place(param.name, param, term(0))
        self._block(kernel.body, State(dict(paths.unknowns.scalars), paths.accepted))

    def _accept(self, used: Usage) -> None:
        """What the host checks before a launch."""
        evaluator, sizes = self._evaluator, self._paths.unknowns.sizes
        accepted = [less(sizes[CORE], sizes[CORES]), less(sizes[RANK], sizes[RANKS])]
        addressable = []
        accepted += (evaluator.condition(c.condition) for c in used.constraints)
        for ref, _ in used.tensors:
            size = term(ref.type.dtype.itemsize)
            for length in map(evaluator.scalar, ref.type.shape):
                accepted.append(at_most(0, length))
                addressable.append(at_most(length * ref.type.dtype.itemsize, INT_MAX))
                size = evaluator.values.apply("*", size, length)
            addressable.append(at_most(size, INT_MAX))
        # The host refuses sizes at which this arithmetic fails, so it needs no proof.
        checks = self._paths.obligations
        self._paths.defined = tuple(implies(all_of(*c.path), c.goal) for c in checks)
        checks.clear()
        self._paths.accepted = tuple(dict.fromkeys(accepted))
        self._paths.addressable = tuple(dict.fromkeys(addressable))

    def _block(self, block: n.Block, state: State) -> State | None:
        """The state at the end of `block`, if a path gets there."""
        for stmt in block:
            if isinstance(stmt, n.Comment):
                continue
            if len(self._paths.visits) > _MAX_VISITS:
                raise _TooLong
            self._start(stmt, state)
            self._paths.visits.append(Visit(stmt, state.path))
            if not (after := self._statement(stmt, state)):
                return None
            state = after
        return state

    def _start(self, stmt: n.Stmt, state: State) -> None:
        assert not isinstance(stmt, n.Comment)
        self._evaluator.start(self._site(stmt), state)

    def _site(self, stmt: n.Stmt) -> Site:
        assert not isinstance(stmt, n.Comment)
        caller = self._evaluator.frame.caller
        return Site(stmt.loc, caller if is_library(stmt.loc.file) else stmt.loc)

    def _statement(self, stmt: n.Stmt, state: State) -> State | None:
        evaluator, frame = self._evaluator, self._evaluator.frame
        match stmt:
            case n.Assign(n.Target(var), value):
                with evaluator.checking_arithmetic(
                    var.name in _deciding(self._function)
                ):
                    state.variables[var.name] = evaluator.scalar(value)
            case n.Store(view, value):
                evaluator.used(view)
                evaluator.unchecked(value)
            case n.Op():
                result = run_operation(
                    evaluator, stmt, self._module.arch, self._paths.messages
                )
                if stmt.target and result:
                    state.variables[stmt.target.var.name] = result
                if effects_of(stmt).blocks:
                    self._paths.protocol += state.control
            case n.NameView(ref, view):
                evaluator.bind(frame, ref, view)
            case n.Buffer(ref) | n.Workspace(ref):
                frame.places[ref.name] = Place(f"{ref.name} {id(stmt)}", None, term(0))
            case n.SetEvent(event) | n.WaitEvent(event):
                evaluator.event(event)
            case n.SetHandoff(event) | n.WaitHandoff(event):
                evaluator.event(event)
                self._paths.protocol += state.control
            case n.Print(parts) | n.Distinct(parts):
                self._look_at(parts)
            case n.Require(condition, message):
                holds = evaluator.condition(condition)
                self._start(stmt, state.branch(negated(holds)))
                self._look_at(message)
                state.path += (holds,)
            case n.If():
                return self._branch(stmt, state)
            case n.For() | n.While():
                return self._loop(stmt, state)
            case n.Call():
                return self._call(stmt, state)
            case n.Return(values):
                results = {str(k): evaluator.scalar(v) for k, v in enumerate(values)}
                self._exits.returns.append(State(results, state.path, state.control))
                return None
            case n.Break() | n.Continue():
                leaves = isinstance(stmt, n.Break)
                (self._exits.breaks if leaves else self._exits.continues).append(state)
                return None
        return state

    def _look_at(self, parts: Iterable[str | n.Expr | n.View]) -> None:
        for part in parts:
            if isinstance(part, n.Expr):
                self._evaluator.unchecked(part)
            elif not isinstance(part, str):
                self._evaluator.used(part)

    def _branch(self, stmt: n.If, entry: State) -> State | None:
        condition, exits = self._evaluator.condition(stmt.condition), len(self._exits)
        self._paths.visits[-1] = Visit(stmt, entry.path, condition)
        self._paths.branches.append(condition)
        sides = (stmt.then, condition), (stmt.otherwise, negated(condition))
        ends = [self._block(b, entry.branch(c)) for b, c in sides if c is not False]
        states = [end for end in ends if end]
        after = _merged(entry, states, entry.variables)
        if after and len(self._exits) == exits:
            after.control = entry.control
            adds_nothing = all(len(each.path) == len(entry.path) + 1 for each in states)
            if adds_nothing and after.variables.items() <= states[0].variables.items():
                after.path = entry.path
        return after

    def _call(self, call: n.Call, entry: State) -> State | None:
        evaluator, helper = self._evaluator, self._module.helper(call.name)
        frame, scalars = Frame(self._site(call).caller), {}
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.EventRef):
                evaluator.event(arg)
            elif isinstance(arg, n.Expr):
                scalars[param.name] = evaluator.scalar(arg)
            elif isinstance(param, n.Ref):
                evaluator.bind(frame, param, arg)
        outer = evaluator.frame, self._function, self._exits
        evaluator.frame, self._function, self._exits = frame, helper, _Exits()
        end = self._block(helper.body, State(scalars, entry.path, entry.control))
        ends = self._exits.returns + ([end] if end and not helper.results else [])
        evaluator.frame, self._function, self._exits = outer
        names = [str(k) for k in range(len(call.targets))]
        if not (after := _merged(entry, ends, names)):
            return None
        for name, target in zip(names, call.targets, strict=True):
            entry.variables[target.var.name] = after.variables[name]
        # Without results, only a requirement could tell the caller something.
        if names or any(isinstance(each, n.Require) for each in helper.body):
            entry.path = after.path
        return entry

    def _loop(self, stmt: n.For | n.While, entry: State) -> State | None:
        """The body runs from any state that the invariant allows, and so does the exit."""
        evaluator, paths = self._evaluator, self._paths
        ends = (stmt.start, stmt.stop, stmt.step) if isinstance(stmt, n.For) else ()
        limits = list(map(evaluator.scalar, ends))
        # With a step that is not 0, a range has fewer values. A while loop may go on for ever.
        count = unknown((0, 1 << 64 if limits else math.inf), limits)
        first = {
            k: entry.variables[k]
            for k in sorted(assigned(stmt.body))
            if k in entry.variables
        }
        now = {name: _changed(value, count) for name, value in first.items()}
        loop = Loop(entry.path, Junction("and", []))
        if not self._depth:
            paths.nests.append([])
        paths.nests[-1].append(loop)
        paths.repeats.append(count)
        tested, needed = len(paths.branches), len(paths.obligations)

        top = State(entry.variables | now, (*entry.path, loop.invariant), entry.control)
        if isinstance(stmt, n.For):
            inside, done = self._iterate(stmt, top, count, *limits)
        else:
            self._start(stmt, top)
            goes_on = evaluator.condition(stmt.condition)
            inside, done = top.branch(goes_on), top.branch(negated(goes_on))
            paths.branches.append(goes_on)
            about(count).sources.append(goes_on)
            paths.protocol.append(count)

        outer, self._exits = self._exits, _Exits()
        self._depth += 1
        end = self._block(stmt.body, inside)
        self._depth -= 1
        exits, self._exits = self._exits, outer
        outer.returns += exits.returns
        for state in exits.breaks + exits.returns:
            about(count).sources += (c for c in state.control if c not in entry.control)

        if last := _merged(top, exits.continues + ([end] if end else []), now):
            for name, value in now.items():
                about(value).sources.append(last.variables[name])
            deciding = _deciding(self._function)
            useful = {k: v for k, v in now.items() if k in deciding and not is_real(v)}
            goals = [o.goal for o in paths.obligations[needed:] if not o.arithmetic]
            nearby = paths.branches[tested:] + goals
            loop.end = last.path
            loop.candidates = invariants.guess(
                count, useful, first, last.variables, nearby
            )
        if not (now or exits.returns):
            return entry
        if after := _merged(entry, [done, *exits.breaks], entry.variables):
            returned = (c for state in exits.returns for c in state.control)
            after.control = tuple(dict.fromkeys((*entry.control, *returned)))
        return after

    def _iterate(
        self, stmt: n.For, top: State, count: Term, start: Term, stop: Term, step: Term
    ) -> tuple[State, State]:
        """The states in the body and after the loop, once `count` iterations are over."""
        evaluator = self._evaluator
        evaluator.need(negated(equal(step, 0)), arithmetic=True)
        rises, falls = less(0, step), less(step, 0)

        def in_range(value: Term) -> Formula:
            return any_of(
                all_of(rises, within(start, value, stop - 1)),
                all_of(falls, within(stop + 1, value, start)),
            )

        following = start + evaluator.values.apply("*", count, step)
        low, high = hull([start, stop])
        if rises is True:
            low, high = start.range[0], stop.range[1] - 1
        counter = unknown((low, high), [count])
        inside = top.branch(in_range(counter))
        self._paths.branches.append(inside.control[-1])
        inside.path += (equal(counter, following),)
        inside.variables[stmt.var.name] = counter
        self._start(stmt, inside)
        evaluator.need(within(INT_MIN, counter + step, INT_MAX), arithmetic=True)

        is_over = all_of(
            implies(rises, at_most(stop, following)),
            implies(falls, at_most(following, stop)),
            any_of(equal(count, 0), in_range(following - step)),
        )
        return inside, top.branch(is_over)


def _changed(first: Term, count: Term) -> Term:
    """A variable that a loop changes, after `count` iterations."""
    value = unknown(INT64, [first, count], REAL if is_real(first) else INTEGER)
    about(value).hints.append(implies(equal(count, 0), equal(value, first)))
    return value
