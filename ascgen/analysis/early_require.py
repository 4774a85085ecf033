"""Warns of a requirement that may end one rank or core while another still waits for it.

One walk over each kernel builds a graph of what each value depends on, and notes which
requirements may have come before each write, sync_cores and hand-off.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.analysis.places import MAX_CALLS, Place, Places, tensors_of
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Label, Loc
from ascgen.ir.kernel_usage import fixed_sizes
from ascgen.ir.walk import find
from ascgen.ops.flags import awaited_words, may_be_one
from ascgen.ops.table import OPS, inputs, written
from ascgen.sizes.evaluator import constant, fixed_value
from ascgen.sizes.nodes import CORE, RANK, SERVER

RANKS, CORES = "ranks", "cores"


@dataclass(eq=False, slots=True)
class _Value:
    """It may differ between whatever its `inputs` do. `name` is that of a value that is given."""

    inputs: list[_Value] = field(default_factory=list)
    between: tuple[str, ...] = ()
    name: str = ""


class _Variable(NamedTuple):
    """A scalar, or the contents of a buffer."""

    value: _Value
    depth: int  # the number of conditions around its declaration


_Conditions = tuple[_Value, ...]  # which decide whether a statement runs
_Views = dict[str, Place[_Value]]


class _Requirement(NamedTuple):
    stmt: n.Require
    value: _Value
    conditions: _Conditions
    # The writes that are made on the way to a requirement that always fails.
    told: list[_Step]


@dataclass(eq=False)
class _Step:
    """A wait, or a release of one: a write to GM, or with no `place` a sync_cores or a hand-off."""

    kernel: n.Kernel
    loc: Loc
    place: Place[_Value] | None
    conditions: _Conditions
    after: frozenset[int] = frozenset()  # the requirements that may come before it
    is_handoff: bool = False


@dataclass
class _Exit:
    """Where a jump leads: the requirements that may come before, and what decides the jumps."""

    depth: int
    decided_by: _Value = field(default_factory=_Value)
    after: frozenset[int] = frozenset()


class _Kernel:
    def __init__(self, module: n.Module, kernel: n.Kernel) -> None:
        self.module, self.kernel = module, kernel
        self.uniform = fixed_sizes(module) | {d.name for d in module.dims if d.uniform}
        self.requirements: list[_Requirement] = []
        self.waits: list[_Step] = []
        self.releases: list[_Step] = []
        self.buffers: dict[object, _Variable] = {}
        self.conditions: _Conditions = ()
        self.after: frozenset[int] = frozenset()
        self.calls, self.in_while = 0, False
        self.branch_start = 0  # the number of releases before the current branch
        scalars = {p.name: _Value([], (RANKS,), p.name) for p in kernel.scalars}
        _Call(self, scalars, tensors_of(kernel)).run(kernel)


class _Call:
    """The walk of one call of a function."""

    def __init__(
        self, walk: _Kernel, scalars: dict[str, _Value], views: _Views
    ) -> None:
        self.walk, depth = walk, len(walk.conditions)
        self.scalars = {k: _Variable(_Value([v]), depth) for k, v in scalars.items()}
        self.places = Places(self.value, lambda expr, _: constant(expr), views)
        self.end, self.results = _Exit(depth), list[_Value]()
        self.loops: list[tuple[_Exit, _Exit]] = []  # of break, and of continue

    def run(self, function: n.Function) -> None:
        self.results = [_Value() for _ in getattr(function, "results", ())]
        self.block(function.body)
        self.walk.after |= self.end.after

    def value(self, expr: n.Expr | n.View) -> _Value:
        """For a view, that of its elements."""
        match expr:
            case n.Var(name):
                return self.scalars[name].value
            case n.Apply(_, args):
                return _Value(list(map(self.value, args)))
            case n.Named(_, value) | n.Load(value):
                return self.value(value)
            case n.Measure(view):
                named = self.places.named[view]
                shape = map(self.value, named.tensor.type.shape)
                return _Value([*named.indices, *shape])
            case n.Dim(name) if name not in self.walk.uniform:
                return _Value([], (RANKS,), name)
            case n.Given(name):
                return _Value([], (RANKS,), f"whether {name} is given")
            case n.Builtin(name) if expr in (RANK, SERVER, CORE):
                return _Value([], (CORES if expr == CORE else RANKS,), f"asc.{name}()")
        if not isinstance(expr, n.View):
            return _Value()
        place = self.places.of(expr)
        if place.tensor.type.space.is_local:
            return _Value([*place.indices, self.walk.buffers[place.key].value])
        # All who read one element of one rank's GM get the same, or else they race.
        between = () if place.remote else (RANKS,)
        return _Value([*place.indices], between, place.tensor.name)

    def change(self, variable: _Variable, values: Iterable[_Value]) -> None:
        variable.value.inputs += [*values, *self.walk.conditions[variable.depth :]]

    def assign(self, target: n.Target, value: _Value) -> None:
        name, depth = target.var.name, len(self.walk.conditions)
        if target.new:
            self.scalars[name] = _Variable(_Value([value]), depth)
        else:
            self.change(self.scalars[name], [value])

    def write(self, loc: Loc, view: n.View, values: Iterable[_Value]) -> None:
        place, walk = self.places.of(view), self.walk
        if place.tensor.type.space.is_local:
            self.change(walk.buffers[place.key], [*values, *place.indices])
        else:
            walk.releases.append(self.step(loc, place))

    def step(self, loc: Loc, place: Place[_Value] | None) -> _Step:
        walk = self.walk
        return _Step(walk.kernel, loc, place, walk.conditions, walk.after)

    def block(self, block: n.Block, condition: _Value | None = None) -> None:
        walk, outer = self.walk, self.walk.conditions
        walk.conditions += (condition,) if condition else ()
        for stmt in block:
            exits = [self.end, *(each for loop in self.loops[-1:] for each in loop)]
            jumps = [len(each.decided_by.inputs) for each in exits]
            self.statement(stmt)
            # What follows a jump runs only if that was not taken.
            for each, count in zip(exits, jumps, strict=True):
                if taken := each.decided_by.inputs[count:]:
                    walk.conditions += (_Value(taken),)
        walk.conditions = outer

    def jump(self, to: _Exit, leaves: Sequence[tuple[_Exit, _Exit]]) -> None:
        walk = self.walk
        to.decided_by.inputs += walk.conditions[to.depth :]
        for end, _ in leaves:
            end.decided_by.inputs += walk.conditions[end.depth :]
        to.after, walk.after = to.after | walk.after, frozenset()

    def statement(self, stmt: n.Stmt) -> None:
        walk = self.walk
        match stmt:
            case n.Assign(target, value):
                self.assign(target, self.value(value))
            case n.Store(view, value, loc):
                self.write(loc, view, [self.value(value)])
            case n.NameView() | n.Buffer() | n.Workspace():
                self.places.declare(stmt)
                if isinstance(stmt, n.Buffer):
                    key = self.places.of(stmt.ref).key
                    walk.buffers[key] = _Variable(_Value(), len(walk.conditions))
            case n.Op():
                self.op(stmt)
            case n.Call():
                self.call(stmt)
            case n.Require(condition) if fixed_value(condition) is not True:
                fails = fixed_value(condition) is False
                told = walk.releases[walk.branch_start :] if fails else []
                walk.after |= {len(walk.requirements)}
                found = _Requirement(stmt, self.value(condition), walk.conditions, told)
                walk.requirements.append(found)
            case n.SetHandoff() | n.WaitHandoff():
                walk.releases.append(step := self.step(stmt.loc, None))
                step.is_handoff = True
            case n.If(n.OnCore(), body):
                self.block(body)
                walk.after = frozenset()  # the next block is another core's
            case n.If(condition, then, otherwise):
                before, start, ends = walk.after, walk.branch_start, frozenset[int]()
                for branch in then, otherwise:
                    walk.after, walk.branch_start = before, len(walk.releases)
                    self.block(branch, _Value([self.value(condition)]))
                    ends |= walk.after
                walk.after, walk.branch_start = ends, start
            case n.For() | n.While():
                self.loop(stmt)
            case n.Break():
                self.jump(self.loops[-1][0], ())
            case n.Continue():
                self.jump(self.loops[-1][1], ())
            case n.Return(values):
                for result, value in zip(self.results, values, strict=True):
                    self.change(_Variable(result, self.end.depth), [self.value(value)])
                self.jump(self.end, self.loops)

    def loop(self, loop: n.For | n.While) -> None:
        walk, in_while = self.walk, self.walk.in_while
        if isinstance(loop, n.For):
            bounds = _Value([self.value(x) for x in (loop.start, loop.stop, loop.step)])
            self.assign(n.Target(loop.var, True), bounds)
        else:
            bounds = self.value(loop.condition)
        end, again = _Exit(len(walk.conditions)), _Exit(len(walk.conditions))
        before, first = walk.after, len(walk.releases)
        self.loops.append((end, again))
        walk.in_while |= isinstance(loop, n.While)
        self.block(loop.body, _Value([bounds, end.decided_by]))
        walk.in_while = in_while
        self.loops.pop()
        for release in walk.releases[first:]:  # in the next iteration
            release.after |= walk.after | again.after
        walk.after |= before | end.after | again.after

    def op(self, op: n.Op) -> None:
        walk, effects = self.walk, OPS[op.name].effects
        read = list(map(self.value, op.args if effects.accumulates else inputs(op)))
        # Without operands, it reads a clock or a setting. A poll depends on timing too.
        if effects.polls or not op.args:
            cause = "a polling load" if effects.copies else f"asc.{op.name}"
            read = [_Value(read, (RANKS, CORES), cause)]
        for view in written(op):
            self.write(op.loc, view, read)
        words = awaited_words(op)
        if effects.blocks and not words:
            walk.releases.append(self.step(op.loc, None))
        if walk.in_while or not effects.polls:
            walk.waits += [self.step(op.loc, self.places.of(word)) for word in words]
        if op.target:
            self.assign(op.target, _Value(read))

    def call(self, call: n.Call) -> None:
        walk, helper = self.walk, self.walk.module.helper(call.name)
        scalars, views = self.places.arguments(helper, call)
        results = [_Value(list(scalars.values())) for _ in call.targets]
        walk.calls += 1
        if walk.calls <= MAX_CALLS:
            (inner := _Call(walk, scalars, views)).run(helper)
            results = inner.results
        for target, result in zip(call.targets, results, strict=False):
            self.assign(target, result)


def _differences(values: Iterable[_Value]) -> dict[str, str]:
    """Whether `values` may differ between ranks and between cores, each with a cause."""
    found: dict[str, str] = {}
    queue = list(values)
    seen = set(queue)
    for value in queue:
        for between in value.between:
            found.setdefault(between, value.name)
        new = [each for each in dict.fromkeys(value.inputs) if each not in seen]
        queue += new
        seen.update(new)
    return found


def _same_word(module: n.Module, a: _Step, b: _Step) -> bool:
    if not (a.place and b.place):
        return False
    if not may_be_one(module, (a.kernel, a.place.tensor), (b.kernel, b.place.tensor)):
        return False
    return a.place.tensor != b.place.tensor or a.place.overlaps(b.place)


def _may_differ(requirement: _Requirement) -> bool:
    """If not, it strands no wait for a word or in a sync_cores."""
    differences = _differences([requirement.value, *requirement.conditions])
    return CORES in differences or (
        RANKS in differences and not requirement.stmt.uniform
    )


def _stranded(
    requirement: _Requirement, release: _Step, wait: _Step
) -> Diagnostic | None:
    # Under a condition that the wait has too, the waiter comes to the requirement as well.
    own = [each for each in requirement.conditions if each not in wait.conditions]
    differences = _differences([requirement.value, *own])
    local = not any(each.place and each.place.remote for each in (release, wait))
    if requirement.stmt.uniform or (local and release.kernel is wait.kernel):
        differences.pop(RANKS, None)
    if not differences:
        return None
    between, cause = next(iter(differences.items()))
    who = between.removesuffix("s")
    labels = [Label(release.loc, f"that {who} never gets here")]
    if wait is not release:
        labels.append(Label(wait.loc, "so this never ends"))
    advice = "finish the handshake first, and call asc.require afterwards"
    if between == RANKS:
        advice += "; or pass uniform=True, if it fails on all ranks or on none"
    return Diagnostic(
        "deadlock",
        f"if this requirement fails on one {who} only, another waits for ever",
        requirement.stmt.loc,
        related=tuple(labels),
        notes=(f"it depends on {cause}, which may differ between {between}",),
        help=advice,
        severity="warning",
    )


def _before_handoffs(walk: _Kernel) -> Iterator[Diagnostic]:
    """A requirement ends only vector cores, so it strands their cube core even if all of them fail."""
    for step in (each for each in walk.releases if each.is_handoff):
        for index in sorted(step.after):
            yield Diagnostic(
                "deadlock",
                "if this requirement fails, the cube core may wait for ever",
                walk.requirements[index].stmt.loc,
                related=(Label(step.loc, "the vector core never gets here"),),
                notes=("a requirement does not end the cube core",),
                help="finish the hand-offs first, or let both kinds of core return: "
                "put the requirement in a branch that ends with return",
                severity="warning",
            )


def early_requirements(module: n.Module) -> list[Diagnostic]:
    """At most one warning for each line."""
    blocks = any(OPS[op.name].effects.blocks for op in find(module, n.Op))
    if not (blocks or any(find(module, n.Handoff))):
        return []
    walks = [_Kernel(module, kernel) for kernel in module.kernels]
    waits = [wait for walk in walks for wait in walk.waits]
    found: dict[Loc, Diagnostic] = {}
    for walk in walks:
        for early in _before_handoffs(walk):
            found.setdefault(early.loc, early)
        left = {i for i, each in enumerate(walk.requirements) if _may_differ(each)}
        for release in walk.releases:
            if not (before := sorted(release.after & left)):
                continue
            waiters = [wait for wait in waits if _same_word(module, release, wait)]
            # A sync_cores is its own wait.
            for wait in waiters if release.place else [release]:
                for index in before:
                    requirement = walk.requirements[index]
                    told = (_same_word(module, e, wait) for e in requirement.told)
                    if requirement.stmt.loc in found or any(told):
                        continue
                    if warning := _stranded(requirement, release, wait):
                        found[warning.loc] = warning
            left -= {i for i in before if walk.requirements[i].stmt.loc in found}
    return list(found.values())
