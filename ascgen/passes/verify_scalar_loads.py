"""The vendor's rule for scalar loads, checked by a search backwards from each operation.

An operation may not take a value that S loaded, or overwrite bytes that S read, until an event
from S has reached its pipe.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.base.graphs import closure
from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.views import root
from ascgen.ir.walk import contains, find
from ascgen.ops.table import effects_of, form_of, watched, written


class _Bytes(NamedTuple):
    """A buffer's range of a local memory, or all of a tensor in GM."""

    memory: object
    start: int = 0
    stop: int = 1

    def meets(self, other: _Bytes) -> bool:
        overlap = self.start < other.stop and other.start < self.stop
        return overlap and self.memory == other.memory


@dataclass(eq=False)
class _Call:
    """One call of a function. Its results are variables, named by their numbers."""

    views: dict[str, _Bytes]
    returns: list[_Step] = field(default_factory=list)
    breaks: list[_Step] = field(default_factory=list)
    continues: list[_Step] = field(default_factory=list)

    def bytes(self, view: n.View) -> _Bytes:
        return self.views.get(name := root(view).name) or _Bytes(name)

    def sources(self, *values: n.Expr) -> list[_Variable] | None:
        """The variables that `values` are made from, or None if one holds a load itself."""
        if contains(values, n.Load):
            return None
        return [_Variable(self, var.name) for var in find(values, n.Var)]


class _Variable(NamedTuple):
    call: _Call
    name: str


@dataclass(eq=False)
class _Step:
    """A node of the control-flow graph. S reads, then assigns, and then tells pipes."""

    number: int  # only the way back to the start of a loop leads to a lower one
    before: list[_Step]
    loc: Loc
    reads: list[_Bytes]
    assigns: dict[_Variable, list[_Variable] | None] = field(default_factory=dict)
    tells: Container[Pipe] = ()


class _Operation(NamedTuple):
    op: n.Op
    pipe: Pipe
    step: _Step  # in which S works out its operands
    takes: list[_Variable] | None  # as `_Call.sources` gives them
    writes: list[_Bytes]


class _Graph:
    """A kernel's steps, with each call written out. The methods give the steps that come last."""

    def __init__(self, module: n.Module) -> None:
        self.module = module
        self.ops: list[_Operation] = []
        self.steps: list[_Step] = []
        # For what S reads, the lowest number of a step that may follow such a read.
        self.read: dict[_Bytes, int] = {}
        # The first step of each loop around the current step.
        self._loops: list[int] = []

    def block(self, block: n.Block, last: list[_Step], call: _Call) -> list[_Step]:
        for stmt in block:
            last = self._statement(stmt, last, call)
        return last

    def _step(self, node: object, loc: Loc, last: list[_Step], call: _Call) -> _Step:
        reads = [call.bytes(load.view) for load in find(node, n.Load)]
        for each in reads:
            self.read.setdefault(each, min([len(self.steps), *self._loops]))
        self.steps.append(_Step(len(self.steps), list(last), loc, reads))
        return self.steps[-1]

    def _statement(self, stmt: n.Stmt, last: list[_Step], call: _Call) -> list[_Step]:
        if isinstance(stmt, n.Comment):
            return last
        if isinstance(stmt, n.If):
            test = [self._step(stmt.condition, stmt.loc, last, call)]
            then = self.block(stmt.then, test, call)
            return then + self.block(stmt.otherwise, test, call)
        if isinstance(stmt, (n.For, n.While)):
            return self._loop(stmt, last, call)
        step = self._step(stmt, stmt.loc, last, call)
        match stmt:
            case n.Buffer(ref, size, _, int(start)):
                call.views[ref.name] = _Bytes(ref.type.space, start, start + size)
            case n.Workspace(ref):
                call.views[ref.name] = _Bytes(ref.name)
            case n.NameView(ref, view):
                call.views[ref.name] = call.bytes(view)
            case n.Assign(target, value):
                step.assigns[_Variable(call, target.var.name)] = call.sources(value)
            case n.Sync(src, dst) if src is S:
                step.tells = [dst]
            case n.Barrier(None):
                step.tells = self.module.arch.core.pipes
            case n.Op():
                return [self._op(stmt, step, call)]
            case n.Call():
                return [self._call(stmt, step, call)]
            case n.Return(values):
                for index, value in enumerate(values):
                    step.assigns[_Variable(call, str(index))] = call.sources(value)
                call.returns.append(step)
            case n.Break():
                call.breaks.append(step)
            case n.Continue():
                call.continues.append(step)
        return [] if isinstance(stmt, (n.Return, n.Break, n.Continue)) else [step]

    def _loop(
        self, loop: n.For | n.While, last: list[_Step], call: _Call
    ) -> list[_Step]:
        self._loops.append(len(self.steps))
        if isinstance(loop, n.For):
            start = self._step((loop.start, loop.stop, loop.step), loop.loc, last, call)
            counter = _Variable(call, loop.var.name)
            start.assigns[counter] = call.sources(loop.start, loop.step)
            test = self._step((), loop.loc, [start], call)
        else:
            test = self._step(loop.condition, loop.loc, last, call)
        outer, call.breaks, call.continues = (call.breaks, call.continues), [], []
        test.before += self.block(loop.body, [test], call) + call.continues
        endless = isinstance(loop, n.While) and loop.condition == n.Const(True)
        last = call.breaks if endless else [*call.breaks, test]
        call.breaks, call.continues = outer
        self._loops.pop()
        return last

    def _op(self, op: n.Op, operands: _Step, call: _Call) -> _Step:
        form = form_of(op, self.module.arch)
        if form.pipe is not S and not form.follows_scalar:
            taken = call.sources(*(arg for arg in op.args if isinstance(arg, n.Expr)))
            writes = list(map(call.bytes, written(op)))
            self.ops.append(_Operation(op, form.pipe, operands, taken, writes))
        words = watched(op) if effects_of(op).blocks else []
        step = self._step(list(map(n.Load, words)), op.loc, [operands], call)
        if op.target:
            step.assigns[_Variable(call, op.target.var.name)] = None if words else []
        if effects_of(op).meets_cores:
            step.tells = self.module.arch.core.pipes
        return step

    def _call(self, stmt: n.Call, entry: _Step, call: _Call) -> _Step:
        helper, inner = self.module.helper(stmt.name), _Call({})
        for param, arg in zip(helper.params, stmt.args, strict=True):
            if isinstance(arg, n.View):
                inner.views[param.name] = call.bytes(arg)
            elif isinstance(arg, n.Expr):
                entry.assigns[_Variable(inner, param.name)] = call.sources(arg)
        last = self.block(helper.body, [entry], inner)
        end = self._step((), stmt.loc, last + inner.returns, call)
        for index, target in enumerate(stmt.targets):
            result = _Variable(inner, str(index))
            end.assigns[_Variable(call, target.var.name)] = [result]
        return end


def _loaded(steps: Sequence[_Step]) -> set[_Variable]:
    """The variables that may come from a load, at some point."""
    made_from: dict[_Variable | None, list[_Variable]] = defaultdict(list)
    for step in steps:
        for variable, sources in step.assigns.items():
            for source in [None] if sources is None else sources:
                made_from[source].append(variable)
    return closure(made_from[None], made_from.__getitem__)


def _untold(steps: Sequence[_Step], pipe: Pipe) -> set[_Step]:
    """The steps that may end with some load that `pipe` has not been told of."""
    silent = [step for step in steps if pipe not in step.tells]
    following: dict[_Step, list[_Step]] = defaultdict(list)
    for step in silent:
        for before in step.before:
            following[before].append(step)
    loads = (step for step in silent if step.reads or None in step.assigns.values())
    return closure(loads, following.__getitem__)


def unordered_load(module: n.Module, kernel: n.Kernel) -> tuple[n.Op, Pipe, Loc] | None:
    """An operation that breaks the rule, with its pipe and the place of the load."""
    graph = _Graph(module)
    graph.block(kernel.body, [], _Call({}))
    # A search finds nothing beyond these, and would otherwise cross the kernel for each operand.
    loaded = _loaded(graph.steps)
    untold = functools.cache(lambda pipe: _untold(graph.steps, pipe))

    @functools.cache
    def first_step(use: _Bytes | _Variable) -> int:
        if isinstance(use, _Variable):
            return 0 if use in loaded else len(graph.steps)
        firsts = (first for each, first in graph.read.items() if use.meets(each))
        return min(firsts, default=len(graph.steps))

    searched: set[tuple[_Step, _Bytes | _Variable, Pipe]] = set()
    for op, pipe, start, takes, writes in graph.ops:
        if takes is None:
            return op, pipe, op.loc
        uses: list[_Bytes | _Variable] = [*takes, *writes]
        todo = [(start, use) for use in uses]
        while todo:
            step, use = todo.pop()
            if step.number < first_step(use) or step not in untold(pipe):
                continue
            if (step, use, pipe) in searched:
                continue
            searched.add((step, use, pipe))
            origins: Sequence[_Bytes | _Variable] | None
            if isinstance(use, _Variable):
                origins = step.assigns.get(use, [use])
            else:
                origins = None if any(map(use.meets, step.reads)) else [use]
            if origins is None:
                return op, pipe, step.loc
            todo += [(before, each) for before in step.before for each in origins]
    return None
