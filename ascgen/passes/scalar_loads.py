"""Adds the events that follow a scalar load.

The vendor's manual asks for an event from S before an operation takes a value that S loaded,
or overwrites bytes that S read. The DSL leaves those out, and this pass puts them in.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ascgen.base.names import unused_name
from ascgen.hw.parts import Pipe, S, Space
from ascgen.ir import nodes as n
from ascgen.ir.scalars import type_of
from ascgen.ir.views import named_type, root, view_type
from ascgen.ir.walk import contains, expand_all, find, head, names_in
from ascgen.ops.shapes import view_operands
from ascgen.ops.table import OPS, effects_of, form_of, written


class _Buffer(NamedTuple):
    space: Space
    bytes: range


class _Variable(NamedTuple):
    """A function's results are variables too, named by their numbers."""

    depth: int  # in the call stack
    name: str


_Place = _Buffer | str  # or the name of a tensor in GM
# What S did that a pipe has not been told of: it read a place, or loaded a variable.
_Facts = frozenset[tuple[Pipe, _Place | _Variable]]


@dataclass
class _Frame:
    """One call of a function."""

    depth: int
    places: dict[str, _Place] = field(default_factory=dict)
    # The facts that reach each kind of jump: Return, and in the innermost loop Break and Continue.
    jumps: dict[type, _Facts] = field(default_factory=lambda: defaultdict(frozenset))

    def place(self, view: n.View) -> _Place:
        name = root(view).name
        return self.places.get(name, name)

    def untold(self, facts: _Facts, *values: n.Expr) -> set[Pipe]:
        """The pipes that have not been told of a load that one of `values` comes from."""
        sources: list[object] = [self.place(load.view) for load in find(values, n.Load)]
        sources += [_Variable(self.depth, var.name) for var in find(values, n.Var)]
        return {pipe for pipe, what in facts if what in sources}

    def assign(self, facts: _Facts, name: str, untold: Iterable[Pipe]) -> _Facts:
        variable = _Variable(self.depth, name)
        kept = {(pipe, what) for pipe, what in facts if what != variable}
        return frozenset(kept | {(pipe, variable) for pipe in untold})


def order_scalar_loads(module: n.Module) -> n.Module:
    """`module`, whose buffers are placed already, with the missing events from S."""
    flow = _Flow(module)
    for kernel in module.kernels:
        flow.block(kernel.body, frozenset(), _Frame(0))
    taken = names_in(module) if flow.needed else set()

    def insert(stmt: n.Stmt) -> Iterator[n.Stmt]:
        if not isinstance(stmt, n.Op) or id(stmt) not in flow.needed:
            yield stmt
            return
        # The event has to follow the loads in the operation's own operands too.
        args = list(stmt.args)
        for index, arg in enumerate(args):
            if not contains(arg, n.Load):
                continue
            taken.add(name := unused_name("operand", taken))
            if isinstance(arg, n.View):
                args[index] = ref = n.Ref(name, named_type(name, view_type(arg)))
                yield n.NameView(ref, arg, stmt.loc)
            else:
                args[index] = var = n.Var(name, type_of(arg))
                yield n.Assign(n.Target(var, True), arg, stmt.loc)
        pipe = form_of(stmt, module.arch).pipe
        yield n.Sync(S, pipe, stmt.loc, 0, flow.needed[id(stmt)])
        yield replace(stmt, args=tuple(args))

    return expand_all(module, insert)


class _Flow:
    """Follows the facts through every path, into the helpers too."""

    def __init__(self, module: n.Module) -> None:
        self.module, self.pipes = module, module.arch.core.pipes[1:]
        self.needed: dict[int, str] = {}  # by the id of an operation, with the reason

    def block(self, block: n.Block, facts: _Facts, frame: _Frame) -> _Facts:
        for stmt in block:
            facts = self._statement(stmt, facts, frame)
        return facts

    def _reads(self, node: object, frame: _Frame) -> _Facts:
        places = [frame.place(load.view) for load in find(node, n.Load)]
        return frozenset(itertools.product(self.pipes, places))

    def _statement(self, stmt: n.Stmt, facts: _Facts, frame: _Frame) -> _Facts:
        facts |= self._reads(head(stmt), frame)
        match stmt:
            case n.If(_, then, otherwise):
                return self.block(then, facts, frame) | self.block(
                    otherwise, facts, frame
                )
            case n.For() | n.While():
                return self._loop(stmt, facts, frame)
            case n.Buffer(ref, size, _, int(start)):
                frame.places[ref.name] = _Buffer(
                    ref.type.space, range(start, start + size)
                )
            case n.Workspace(ref):
                frame.places[ref.name] = ref.name
            case n.NameView(ref, view):
                frame.places[ref.name] = frame.place(view)
            case n.Assign(target, value):
                return frame.assign(facts, target.var.name, frame.untold(facts, value))
            case n.Sync(src, pipe) if src is S:
                return _told(facts, pipe)
            case n.Barrier(None):
                return frozenset()
            case n.Op() if effects_of(stmt).meets_cores:
                return frozenset()
            case n.Op():
                return self._op(stmt, facts, frame)
            case n.Call():
                return self._call(stmt, facts, frame)
            case n.Return(values):
                for index, value in enumerate(values):
                    facts = frame.assign(facts, str(index), frame.untold(facts, value))
        if isinstance(stmt, (n.Return, n.Break, n.Continue)):
            frame.jumps[type(stmt)] |= facts
            return frozenset()
        return facts

    def _loop(self, loop: n.For | n.While, facts: _Facts, frame: _Frame) -> _Facts:
        jumps = frame.jumps
        outer = jumps.pop(n.Break, frozenset()), jumps.pop(n.Continue, frozenset())
        each_time = self._reads(
            loop.condition if isinstance(loop, n.While) else (), frame
        )
        if isinstance(loop, n.For):
            untold = frame.untold(facts, loop.start, loop.step)
            facts = frame.assign(facts, loop.var.name, untold)
        while True:
            more = self.block(loop.body, facts, frame) | jumps[n.Continue] | each_time
            if more <= facts:
                break
            facts |= more
        endless = isinstance(loop, n.While) and loop.condition == n.Const(True)
        facts = jumps[n.Break] if endless else facts | jumps[n.Break]
        jumps[n.Break], jumps[n.Continue] = outer
        return facts

    def _op(self, op: n.Op, facts: _Facts, frame: _Frame) -> _Facts:
        form = form_of(op, self.module.arch)
        if form.pipe is S or form.follows_scalar:
            if OPS[op.name].returns:  # S reads the word
                facts |= self._reads(list(map(n.Load, view_operands(op))), frame)
            untold = self.pipes if op.args else ()  # the clock is no memory
            return (
                frame.assign(facts, op.target.var.name, untold) if op.target else facts
            )
        values = [arg for arg in op.args if isinstance(arg, n.Expr)]
        if form.pipe in frame.untold(facts, *values):
            self.needed[id(op)] = f"asc.{op.name} takes a value that S loaded"
        read = [what for pipe, what in facts if pipe is form.pipe]
        for view in written(op):
            if any(_overlap(each, frame.place(view)) for each in read):
                name = root(view).name
                self.needed[id(op)] = f"asc.{op.name} overwrites what S read of {name}"
        if id(op) in self.needed:
            facts = _told(facts, form.pipe)
        # A reduction ends with its own event from S to V.
        return frame.assign(facts, op.target.var.name, ()) if op.target else facts

    def _call(self, call: n.Call, facts: _Facts, frame: _Frame) -> _Facts:
        helper, inner = self.module.helper(call.name), _Frame(frame.depth + 1)
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.View):
                inner.places[param.name] = frame.place(arg)
            elif isinstance(arg, n.Expr):
                facts = inner.assign(facts, param.name, frame.untold(facts, arg))
        facts = self.block(helper.body, facts, inner) | inner.jumps[n.Return]
        for index, target in enumerate(call.targets):
            result = n.Var(str(index), target.var.type)
            facts = frame.assign(facts, target.var.name, inner.untold(facts, result))
        return frozenset(
            (pipe, what)
            for pipe, what in facts
            if not (isinstance(what, _Variable) and what.depth == inner.depth)
        )


def _told(facts: _Facts, pipe: Pipe) -> _Facts:
    return frozenset((each, what) for each, what in facts if each is not pipe)


def _overlap(a: object, b: _Place) -> bool:
    if isinstance(a, _Buffer) and isinstance(b, _Buffer) and a.space is b.space:
        return a.bytes.start < b.bytes.stop and b.bytes.start < a.bytes.stop
    return a == b
