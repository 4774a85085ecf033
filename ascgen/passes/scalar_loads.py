"""Adds the events that follow a scalar load.

The vendor's manual asks for an event from S before an operation takes a value that S loaded,
or overwrites bytes that S read. The DSL leaves those out, and this pass puts them in.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ascgen.base.names import unused_name
from ascgen.hw.parts import Pipe, S, Space
from ascgen.ir import nodes as n
from ascgen.ir.scalars import type_of
from ascgen.ir.views import named_type, root, view_type
from ascgen.ir.walk import contains, expand, find, head, walk
from ascgen.ops.shapes import view_operands
from ascgen.ops.table import OPS, effects_of, form_of, written


class _Buffer(NamedTuple):
    space: Space
    bytes: range


class _Variable(NamedTuple):
    depth: int  # in the call stack
    name: str


_Place = _Buffer | str  # or the name of a tensor in GM
# What S did that a pipe has not been told of: it read a place, or loaded a variable.
_Facts = frozenset[tuple[Pipe, _Place | _Variable]]


@dataclass
class _Frame:
    depth: int
    pipes: tuple[Pipe, ...]  # all but S
    places: dict[str, _Place] = field(default_factory=dict)
    returned: _Facts = frozenset()
    left_loop: _Facts = frozenset()
    continued: _Facts = frozenset()

    def place(self, view: n.View) -> _Place:
        name = root(view).name
        return self.places.get(name, name)


def order_scalar_loads(module: n.Module) -> n.Module:
    """`module`, whose buffers are placed already, with the missing events from S."""
    flow = _Flow(module)
    for kernel in module.kernels:
        flow.block(kernel.body, frozenset(), _Frame(0, module.arch.core.pipes[1:]))

    taken = (
        {getattr(node, "name", "") for node in walk(module)} if flow.needed else set()
    )

    def fresh(hint: str) -> str:
        taken.add(name := unused_name(hint, taken))
        return name

    def insert(stmt: n.Stmt) -> Iterator[n.Stmt]:
        if not isinstance(stmt, n.Op) or id(stmt) not in flow.needed:
            yield stmt
            return
        # The event has to follow the loads in the operation's own operands too.
        args = list(stmt.args)
        for index, arg in enumerate(args):
            if contains(arg, n.Load) and isinstance(arg, n.View):
                name = fresh("operand")
                args[index] = ref = n.Ref(name, named_type(name, view_type(arg)))
                yield n.NameView(ref, arg, stmt.loc)
            elif contains(arg, n.Load) and isinstance(arg, n.Expr):
                args[index] = var = n.Var(fresh("operand"), type_of(arg))
                yield n.Assign(n.Target(var, True), arg, stmt.loc)
        yield n.Sync(
            S, form_of(stmt, module.arch).pipe, stmt.loc, 0, flow.needed[id(stmt)]
        )
        yield replace(stmt, args=tuple(args))

    return replace(
        module,
        helpers=tuple(replace(h, body=expand(h.body, insert)) for h in module.helpers),
        kernels=tuple(replace(k, body=expand(k.body, insert)) for k in module.kernels),
    )


class _Flow:
    """Follows the facts through every path, into the helpers too."""

    def __init__(self, module: n.Module) -> None:
        self.module = module
        self.needed: dict[int, str] = {}

    def block(self, block: n.Block, facts: _Facts, frame: _Frame) -> _Facts:
        for stmt in block:
            facts = self._statement(stmt, facts, frame)
        return facts

    def _statement(self, stmt: n.Stmt, facts: _Facts, frame: _Frame) -> _Facts:
        if isinstance(stmt, n.If):
            facts |= _reads(stmt.condition, frame)
            then = self.block(stmt.then, facts, frame)
            return then | self.block(stmt.otherwise, facts, frame)
        if isinstance(stmt, (n.For, n.While)):
            return self._loop(stmt, facts, frame)
        facts |= _reads(stmt, frame)
        match stmt:
            case n.Buffer(ref, size, _, offset):
                span = range(offset or 0, (offset or 0) + size)
                frame.places[ref.name] = _Buffer(ref.type.space, span)
            case n.Workspace(ref):
                frame.places[ref.name] = ref.name
            case n.NameView(ref, view):
                frame.places[ref.name] = frame.place(view)
            case n.Assign(target, value):
                return _assign(
                    facts, frame, target.var.name, _loaded(value, facts, frame)
                )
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
                    facts = _assign(
                        facts, frame, str(index), _loaded(value, facts, frame)
                    )
                frame.returned |= facts
                return frozenset()
            case n.Break():
                frame.left_loop |= facts
                return frozenset()
            case n.Continue():
                frame.continued |= facts
                return frozenset()
        return facts

    def _loop(self, loop: n.For | n.While, facts: _Facts, frame: _Frame) -> _Facts:
        outer = frame.left_loop, frame.continued
        frame.left_loop = frame.continued = frozenset()
        each_time = _reads(loop.condition if isinstance(loop, n.While) else (), frame)
        facts |= _reads(head(loop), frame)
        if isinstance(loop, n.For):
            pipes = _loaded(loop.start, facts, frame) | _loaded(loop.step, facts, frame)
            facts = _assign(facts, frame, loop.var.name, pipes)
        while True:
            more = self.block(loop.body, facts, frame) | frame.continued | each_time
            if more <= facts:
                break
            facts |= more
        endless = isinstance(loop, n.While) and loop.condition == n.Const(True)
        facts = frame.left_loop if endless else facts | frame.left_loop
        frame.left_loop, frame.continued = outer
        return facts

    def _op(self, op: n.Op, facts: _Facts, frame: _Frame) -> _Facts:
        form = form_of(op, self.module.arch)
        pipe = form.pipe
        values = [arg for arg in op.args if isinstance(arg, n.Expr)]
        if pipe is S or form.follows_scalar:
            if OPS[op.name].returns:  # S reads the word
                facts |= _reads([n.Load(view) for view in view_operands(op)], frame)
            if op.target:
                loaded = set(frame.pipes if op.args else ())  # the clock is no memory
                facts = _assign(facts, frame, op.target.var.name, loaded)
            return facts
        if any(pipe in _loaded(value, facts, frame) for value in values):
            self.needed[id(op)] = f"asc.{op.name} takes a value that S loaded"
        for view in written(op):
            if any(
                p is pipe and _overlap(read, frame.place(view)) for p, read in facts
            ):
                self.needed[id(op)] = (
                    f"asc.{op.name} overwrites what S read of {root(view).name}"
                )
        if id(op) in self.needed:
            facts = _told(facts, pipe)
        # A reduction ends with its own event from S to V.
        return _assign(facts, frame, op.target.var.name, set()) if op.target else facts

    def _call(self, call: n.Call, facts: _Facts, frame: _Frame) -> _Facts:
        helper, inner = self.module.helper(call.name), _Frame(
            frame.depth + 1, frame.pipes
        )
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.View):
                inner.places[param.name] = frame.place(arg)
            elif isinstance(arg, n.Expr):
                facts = _assign(facts, inner, param.name, _loaded(arg, facts, frame))
        facts = self.block(helper.body, facts, inner) | inner.returned
        for index, target in enumerate(call.targets):
            pipes = {
                p for p, what in facts if what == _Variable(inner.depth, str(index))
            }
            facts = _assign(facts, frame, target.var.name, pipes)
        return frozenset(
            (pipe, what)
            for pipe, what in facts
            if not (isinstance(what, _Variable) and what.depth == inner.depth)
        )


def _reads(node: object, frame: _Frame) -> _Facts:
    places = [frame.place(load.view) for load in find(node, n.Load)]
    return frozenset((pipe, place) for pipe in frame.pipes for place in places)


def _loaded(value: n.Expr, facts: _Facts, frame: _Frame) -> set[Pipe]:
    """The pipes that have not been told of a load that `value` comes from."""
    places: list[object] = [frame.place(load.view) for load in find(value, n.Load)]
    places += [_Variable(frame.depth, var.name) for var in find(value, n.Var)]
    return {pipe for pipe, what in facts if what in places}


def _assign(facts: _Facts, frame: _Frame, name: str, pipes: set[Pipe]) -> _Facts:
    variable = _Variable(frame.depth, name)
    kept = {(pipe, what) for pipe, what in facts if what != variable}
    return frozenset(kept | {(pipe, variable) for pipe in pipes})


def _told(facts: _Facts, pipe: Pipe) -> _Facts:
    return frozenset((each, what) for each, what in facts if each is not pipe)


def _overlap(a: object, b: _Place) -> bool:
    if isinstance(a, _Buffer) and isinstance(b, _Buffer) and a.space is b.space:
        return a.bytes.start < b.bytes.stop and b.bytes.start < a.bytes.stop
    return a == b
