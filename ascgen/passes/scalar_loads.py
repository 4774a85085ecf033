"""Adds the events that follow a scalar load.

The vendor's manual asks for an event from S before an operation takes a value that S loaded,
or overwrites bytes that S read. The DSL leaves those out, and this pass puts them in.
A core that has no events from S gets a barrier of all pipes.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ascgen.hw.parts import Pipe, S, Space
from ascgen.ir import nodes as n
from ascgen.ir.scalars import type_of
from ascgen.ir.views import named_type, root, view_type
from ascgen.ir.walk import contains, expand, find, head, map_bodies, walk
from ascgen.ops.shapes import view_operands
from ascgen.ops.table import OPS, called_as, effects_of, form_of, written
from ascgen.passes.new_names import NewNames


class _Buffer(NamedTuple):
    space: Space
    bytes: range


_Place = _Buffer | str  # or the name of a tensor in GM
# A set of facts, one in each bit. A fact is that a pipe has not been told of something that S did:
# it read a place, or loaded a variable.
_Facts = int


class _Bits:
    """Gives each place and each variable a bit for each pipe, side by side."""

    def __init__(self, pipes: tuple[Pipe, ...]) -> None:
        self._width, self._used = len(pipes), 0
        self._places: dict[_Place, int] = {}
        self._variables: dict[tuple[int, str], int] = {}
        # Sets of pipes, as they stand in the lowest bits.
        self.pipe = {pipe: 1 << index for index, pipe in enumerate(pipes)}
        self.all_pipes = (1 << self._width) - 1
        self._of_first_pipe = 0
        self._read_end: dict[Space, int] = defaultdict(int)  # of the highest buffer
        self.of_depth: dict[int, _Facts] = defaultdict(int)  # about its variables

    def _new(self) -> int:
        start, self._used = self._used, self._used + self._width
        self._of_first_pipe |= 1 << start
        return start

    def read(self, place: _Place) -> _Facts:
        """That S has read `place`, and has told no pipe."""
        if place not in self._places:
            self._places[place] = self._new()
            if isinstance(place, _Buffer):
                end = max(self._read_end[place.space], place.bytes.stop)
                self._read_end[place.space] = end
        return self.all_pipes << self._places[place]

    def has_read(self, facts: _Facts, place: _Place, pipe: Pipe) -> bool:
        """Whether `pipe` has not been told of a read of some of `place`."""
        if (
            isinstance(place, _Buffer)
            and place.bytes.start >= self._read_end[place.space]
        ):
            return False
        own = facts & self._of_first_pipe * self.pipe[pipe]
        starts = self._places.items() if own else ()
        return any(
            _overlap(each, place) and own >> start & self.all_pipes
            for each, start in starts
        )

    def told(self, facts: _Facts, pipe: Pipe) -> _Facts:
        return facts & ~(self._of_first_pipe * self.pipe[pipe])

    def untold_of_place(self, facts: _Facts, place: _Place) -> int:
        start = self._places.get(place)
        return 0 if start is None else facts >> start & self.all_pipes

    def untold_of_variable(self, facts: _Facts, depth: int, name: str) -> int:
        start = self._variables.get((depth, name))
        return 0 if start is None else facts >> start & self.all_pipes

    def assign(self, facts: _Facts, depth: int, name: str, untold: int) -> _Facts:
        """`depth` is in the call stack. A function's results are named by their numbers."""
        if (start := self._variables.get((depth, name))) is None:
            if not untold:
                return facts
            start = self._variables[depth, name] = self._new()
            self.of_depth[depth] |= self.all_pipes << start
        return facts & ~(self.all_pipes << start) | untold << start


@dataclass
class _Frame:
    """One call of a function."""

    bits: _Bits
    calls: tuple[int, ...] = ()  # the ids of those that lead to it
    places: dict[str, _Place] = field(default_factory=dict)
    # The facts that reach each kind of jump: Return, and in the innermost loop Break and Continue.
    jumps: dict[type, _Facts] = field(default_factory=lambda: defaultdict(int))

    def place(self, view: n.View) -> _Place:
        name = root(view).name
        return self.places.get(name, name)

    def reads(self, node: object) -> _Facts:
        facts = 0
        for load in find(node, n.Load):
            facts |= self.bits.read(self.place(load.view))
        return facts

    def untold(self, facts: _Facts, *values: n.Expr) -> int:
        """The pipes that have not been told of a load that one of `values` comes from."""
        pipes = 0
        for node in walk(values) if facts else ():
            if isinstance(node, n.Load):
                pipes |= self.bits.untold_of_place(facts, self.place(node.view))
            elif isinstance(node, n.Var):
                pipes |= self.bits.untold_of_variable(facts, len(self.calls), node.name)
        return pipes

    def assign(self, facts: _Facts, name: str, untold: int) -> _Facts:
        return self.bits.assign(facts, len(self.calls), name, untold)


class _Settled(NamedTuple):
    """An earlier walk of a loop."""

    events: int  # that were needed when it began
    before: _Facts
    each_time: _Facts  # at the start of its body


def order_scalar_loads(module: n.Module) -> n.Module:
    """`module`, whose buffers are placed already, with the missing events from S."""
    flow = _Flow(module)
    for kernel in module.kernels:
        flow.block(kernel.body, 0, _Frame(flow.bits, (id(kernel),)))
    if not flow.needed:
        return module
    names = NewNames(module)

    def insert(function: n.Function, stmt: n.Stmt) -> Iterator[n.Stmt]:
        if not isinstance(stmt, n.Op) or id(stmt) not in flow.needed:
            yield stmt
            return
        # The event has to follow the loads in the operation's own operands too.
        args = list(stmt.args)
        for index, arg in enumerate(args):
            if not contains(arg, n.Load):
                continue
            name = names.make(function, "operand")
            if isinstance(arg, n.View):
                args[index] = ref = n.Ref(name, named_type(name, view_type(arg)))
                yield n.NameView(ref, arg, stmt.loc)
            else:
                args[index] = var = n.Var(name, type_of(arg))
                yield n.Assign(n.Target(var, True), arg, stmt.loc)
        pipe, why = form_of(stmt, module.arch).pipe, flow.needed[id(stmt)]
        if (S, pipe) in module.arch.core.events:
            yield n.Sync(S, pipe, stmt.loc, 0, why)
        else:
            yield from (n.Comment(f"Added because {why}."), n.Barrier(None, stmt.loc))
        yield replace(stmt, args=tuple(args))

    return map_bodies(module, lambda f: expand(f.body, functools.partial(insert, f)))


class _Flow:
    """Follows the facts through every path, into the helpers too."""

    def __init__(self, module: n.Module) -> None:
        self.module, self.bits = module, _Bits(module.arch.core.pipes[1:])
        self.needed: dict[int, str] = {}  # by the id of an operation, with the reason
        self._settled: dict[tuple[int, ...], _Settled] = {}

    def block(self, block: n.Block, facts: _Facts, frame: _Frame) -> _Facts:
        for stmt in block:
            facts = self._statement(stmt, facts, frame)
        return facts

    def _statement(self, stmt: n.Stmt, facts: _Facts, frame: _Frame) -> _Facts:
        facts |= frame.reads(head(stmt))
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
                return self.bits.told(facts, pipe)
            case n.Barrier(None):
                return 0
            case n.Op() if effects_of(stmt).meets_cores:
                return 0
            case n.Op():
                return self._op(stmt, facts, frame)
            case n.Call():
                return self._call(stmt, facts, frame)
            case n.Return(values):
                for index, value in enumerate(values):
                    facts = frame.assign(facts, str(index), frame.untold(facts, value))
        if isinstance(stmt, (n.Return, n.Break, n.Continue)):
            frame.jumps[type(stmt)] |= facts
            return 0
        return facts

    def _loop(self, loop: n.For | n.While, facts: _Facts, frame: _Frame) -> _Facts:
        jumps = frame.jumps
        outer = jumps.pop(n.Break, 0), jumps.pop(n.Continue, 0)
        tested = frame.reads(loop.condition if isinstance(loop, n.While) else ())
        if isinstance(loop, n.For):
            untold = frame.untold(facts, loop.start, loop.step)
            facts = frame.assign(facts, loop.var.name, untold)
        key, events, before = (*frame.calls, id(loop)), len(self.needed), facts
        # To start afresh in each walk of an outer loop would double the time at each level.
        # What an earlier walk found still holds, unless it began with more or an event is new.
        if earlier := self._settled.get(key):
            if earlier.events == events and not earlier.before & ~facts:
                facts |= earlier.each_time
        while True:
            more = self.block(loop.body, facts, frame) | jumps[n.Continue] | tested
            if not more & ~facts:
                break
            facts |= more
        self._settled[key] = _Settled(events, before, facts)
        endless = isinstance(loop, n.While) and loop.condition == n.Const(True)
        facts = jumps[n.Break] if endless else facts | jumps[n.Break]
        jumps[n.Break], jumps[n.Continue] = outer
        return facts

    def _op(self, op: n.Op, facts: _Facts, frame: _Frame) -> _Facts:
        form = form_of(op, self.module.arch)
        if form.pipe is S or form.follows_scalar:
            if OPS[op.name].returns:  # S reads the word
                facts |= frame.reads(list(map(n.Load, view_operands(op))))
            untold = self.bits.all_pipes if op.args else 0  # the clock is no memory
            return (
                frame.assign(facts, op.target.var.name, untold) if op.target else facts
            )
        values = [arg for arg in op.args if isinstance(arg, n.Expr)]
        if frame.untold(facts, *values) & self.bits.pipe[form.pipe]:
            self.needed[id(op)] = (
                f"{called_as(OPS[op.name])} takes a value that S loaded"
            )
        for view in written(op) if facts else ():
            if self.bits.has_read(facts, frame.place(view), form.pipe):
                name = root(view).name
                self.needed[id(op)] = (
                    f"{called_as(OPS[op.name])} overwrites what S read of {name}"
                )
        if id(op) in self.needed:
            facts = self.bits.told(facts, form.pipe)
        # A reduction ends with its own event from S to V.
        return frame.assign(facts, op.target.var.name, 0) if op.target else facts

    def _call(self, call: n.Call, facts: _Facts, frame: _Frame) -> _Facts:
        helper = self.module.helper(call.name)
        inner = _Frame(self.bits, (*frame.calls, id(call)))
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.View):
                inner.places[param.name] = frame.place(arg)
            elif isinstance(arg, n.Expr):
                facts = inner.assign(facts, param.name, frame.untold(facts, arg))
        facts = self.block(helper.body, facts, inner) | inner.jumps[n.Return]
        for index, target in enumerate(call.targets):
            result = n.Var(str(index), target.var.type)
            facts = frame.assign(facts, target.var.name, inner.untold(facts, result))
        return facts & ~self.bits.of_depth[len(inner.calls)]


def _overlap(a: _Place, b: _Place) -> bool:
    if isinstance(a, _Buffer) and isinstance(b, _Buffer) and a.space is b.space:
        return a.bytes.start < b.bytes.stop and b.bytes.start < a.bytes.stop
    return a == b
