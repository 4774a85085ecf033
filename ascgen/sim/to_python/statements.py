"""A kernel or a helper as the source of a Python function. One that can wait is a generator."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Loc
from ascgen.ir.walk import contains, statements
from ascgen.ops.table import effects_of, polls
from ascgen.sim.memory.undefined import Origin, Source
from ascgen.sim.observer import Observer
from ascgen.sim.ordering.schedules import poll_lines
from ascgen.sim.site import OpSite, Site
from ascgen.sim.tensor import codec
from ascgen.sim.to_python import while_loops
from ascgen.sim.to_python.expressions import DerivedSizes, Expressions, Namespace
from ascgen.sim.to_python.operations import operation
from ascgen.sim.units.loops import ITERATIONS_PER_TURN
from ascgen.sizes.evaluator import constant


class Line(NamedTuple):
    text: str
    loc: Loc


class ModuleSource:
    """What the functions of one module share."""

    def __init__(self, module: n.Module, observer: Observer | None) -> None:
        self.module, self.observer = module, observer
        self.names, self.derived_sizes = Namespace(), DerivedSizes()
        self.poll_lines = poll_lines(module)
        self.retried = while_loops.retried(module)
        self.lines: list[Line] = []
        self.op_sites: list[OpSite] = []
        self.generators: set[str] = set()
        # Runs of statements that are entered only at the top, and whether each has been.
        self.runs: list[list[Loc]] = []
        self.ran: list[bool] = []
        self.names.globals |= {"ran": self.ran, "observer": observer}


class FunctionWriter:
    """`module` is the part of the source's module that one kind of core runs."""

    def __init__(self, source: ModuleSource, module: n.Module, name: str) -> None:
        self._source, self._module, self._name = source, module, name
        self._pipes = module.arch.core.pipes
        self._observed = source.observer is not None
        self._python = Expressions(source.names, source.derived_sizes, self._observed)

    def write(self, function: n.Function) -> None:
        python, params = self._python, ["c"]
        self._records = {record.name: record for record in function.records}
        for param in function.params:
            ref = param.ref if isinstance(param, n.TensorParam) else param
            if isinstance(ref, n.Ref):
                params.append(python.declare(ref))
            else:
                params.append(python.name("scalar", ref.name))
        body = list(self._block(function.body, function.loc, 1))
        head = [f"def {self._name}({', '.join(params)}):"]
        head += [f" {local} = {source}" for source, local in python.preamble.items()]
        if self._observed:
            head.append(" o = observer(c.clocks.launch, c.rank, c.clocks.agent.core)")
        self._source.lines += [Line(text, function.loc) for text in head] + body

    def _observe(self, method: str, *args: object) -> Iterator[str]:
        if self._observed:
            yield f"o.{method}({', '.join(map(str, args))})"

    def _block(self, block: n.Block, loc: Loc, depth: int) -> Iterator[Line]:
        indent, python, source = " " * depth, self._python, self._source
        if all(isinstance(stmt, n.Comment) for stmt in block):
            yield Line(f"{indent}pass", loc)
        run: list[Loc] = []
        for stmt in block:
            if isinstance(stmt, n.Comment):
                continue
            python.loc = loc = stmt.loc
            if not run:
                yield Line(f"{indent}ran[{len(source.runs)}] = True", loc)
                source.runs.append(run)
                source.ran.append(False)
            run.append(loc)
            if _may_not_finish(stmt):
                run = []
            before = self._observe("statement", self._site(stmt))
            for text in (*before, *self._head(stmt, depth)):
                yield Line(indent + text, loc)
            if isinstance(stmt, n.If):
                yield from self._block(stmt.then, loc, depth + 1)
                yield Line(f"{indent}else:", loc)
                yield from self._block(stmt.otherwise, loc, depth + 1)
            elif isinstance(stmt, (n.For, n.While)):
                site = python.constant(Site(loc, stmt=stmt, is_iteration=True))
                for text in self._observe("statement", site):
                    yield Line(f"{indent} {text}", loc)
                with python.inside(stmt):
                    yield from self._block(stmt.body, loc, depth + 1)

    def _site(self, stmt: n.Stmt) -> str:
        return self._python.constant(Site(self._python.loc, stmt=stmt))

    def _head(self, stmt: n.Stmt, depth: int) -> Iterator[str]:
        """The lines of `stmt`, without those of the statements inside it."""
        python, expr = self._python, self._python.expr
        match stmt:
            case n.Assign(target, value):
                yield f"{expr(target.var)} = {expr(value)}"
            case n.Op():
                if effects_of(stmt).blocks:
                    self._source.generators.add(self._name)
                line = self._source.poll_lines.get(stmt.loc, 0)
                uses_result = bool(stmt.target) or self._observed
                site = OpSite(stmt, self._module.arch, line, uses_result)
                site.is_retried = id(stmt) in self._source.retried
                self._source.op_sites.append(site)
                yield from operation(python, site)
            case n.Store(view, value):
                kind = views.view_type(view)
                element, place = codec(kind.dtype), python.place(view)
                if self._observed:
                    yield f"p0 = {place}"
                    place = "*p0"
                where = python.constant(Site(stmt.loc, S, stmt, view))
                method = "store_local" if kind.space.is_local else "store"
                yield f"c.scalar.{method}({where}, {place}, {python.constant(element)}, {expr(value)})"
                yield from self._observe("store", "p0", element.size)
            case n.NameView(ref, view):
                values = python.bind(ref, view)
                yield f"{python.declare(ref)} = {values}"
            case n.Buffer(ref, _, loc, offset):
                args = f"{python.constant(stmt)}, {python.constant(Origin(Source.BUFFER, loc))}"
                yield f"{python.declare(ref)} = c.local.declare({args}), {offset}"
                if record := self._records.get(ref.name):
                    memory, _ = python.address(ref)
                    yield f"{memory}.record = {python.constant(record)}, c.shared.sizes"
            case n.Workspace(ref):
                yield f"{python.declare(ref)} = c.shared.tensors[{python.constant(stmt)}], 0"
            case n.Event() | n.SetEvent() | n.WaitEvent() | n.Sync() | n.Barrier():
                yield from self._ordering(stmt)
            case n.Handoff() | n.SetHandoff() | n.WaitHandoff():
                yield from self._handoff(stmt)
            case n.Call():
                yield from self._call(stmt)
            case n.Require(condition, message):
                holds = f"decided({expr(condition)}, 'this requirement')"
                text = ", ".join(map(self._shown, message))
                yield f"if not {holds}: c.fail({self._site(stmt)}, [{text}])"
            case n.Print(parts):
                yield f"c.print([{', '.join(map(self._shown, parts))}])"
            case n.Profile(_, starts):
                method = "enter" if starts else "leave"
                yield from self._observe(method, self._site(stmt))
            case n.Distinct(tensors, starts):
                method = "start" if starts else "stop"
                for memory, _ in map(python.address, tensors):
                    yield f"c.distinct.{method}({self._site(stmt)}, {memory})"
            case n.If(condition):
                yield f"if {expr(condition)}:"
            case n.For():
                start, stop, step = map(expr, (stmt.start, stmt.stop, stmt.step))
                step = step if constant(stmt.step) else f"faults.step({step})"
                may_leave = contains(stmt.body, n.Break, n.Return)
                method = "lazy_range" if may_leave else "whole_range"
                yield f"for {expr(stmt.var)} in c.loops.{method}({start}, {stop}, {step}):"
            case n.While():
                yield from self._while(stmt, depth)
            case n.Return(results):
                yield "return " + "".join(f"{expr(result)}, " for result in results)
            case _:
                yield "break" if isinstance(stmt, n.Break) else "continue"

    def _while(self, loop: n.While, depth: int) -> Iterator[str]:
        python, count, states = self._python, f"count{depth}", f"states{depth}"
        self._source.generators.add(self._name)
        facts = python.constant(while_loops.describe(self._module, loop))
        variables = while_loops.state_variables(loop)
        names = "".join(f"{python.name('scalar', each)}, " for each in variables)
        check = f"yield from c.loops.check_while({facts}, {count}, {states}, ({names}))"
        yield f"{count}, {states} = 0, {{}}"
        yield f"while {python.expr(loop.condition)}:"
        yield f" {count} += 1"
        if polls(self._module, loop):
            yield f" {check}"
        else:
            yield f" if not {count} % {ITERATIONS_PER_TURN}: {check}"

    def _event_key(self, src: Pipe, dst: Pipe, number: int | None) -> int:
        """Each id has a key for every pair of pipes, so no two events share one."""
        index, count = self._pipes.index, len(self._pipes)
        return ((number or 0) * count + index(src)) * count + index(dst)

    def _event(self, event: n.EventRef) -> str:
        key = self._python.name("scalar", event.name)
        if event.slot is None:
            return key
        slot, slots = self._python.expr(event.slot), event.type.slots
        fault = f"faults.outside({event.name!r}, 0, {slots}, {slot})"
        step = 1 if event.type.to else len(self._pipes) ** 2
        return f"({key} + {slot} * {step} if 0 <= {slot} < {slots} else {fault})"

    def _ordering(self, stmt: n.Stmt) -> Iterator[str]:
        index = self._pipes.index
        match stmt:
            case n.Event(name, kind, _, number):
                key = self._event_key(kind.src, kind.dst, number)
                yield f"{self._python.name('scalar', name)} = {key}"
            case n.SetEvent(event):
                yield f"key = {self._event(event)}"
                yield f"c.events.set({self._site(stmt)}, key, {index(event.type.src)})"
                yield from self._observe("set_event", "key", index(event.type.src))
            case n.WaitEvent(event):
                yield f"key = {self._event(event)}"
                yield f"c.events.wait({self._site(stmt)}, key, {index(event.type.dst)})"
                yield from self._observe("wait_event", "key", index(event.type.dst))
            case n.Sync(src, dst, _, number):
                key = self._event_key(src, dst, number)
                yield f"if {key} in c.events.pending: c.events.set_twice({self._site(stmt)}, {key})"
                yield f"c.clocks.sync({index(src)}, {index(dst)})"
                yield from self._observe("sync", index(src), index(dst))
            case n.Barrier(None):
                yield "c.events.drain()"
                yield from self._observe("drain")
            case n.Barrier(pipe):
                yield f"c.clocks.barrier({index(pipe)})"
                yield from self._observe("barrier", index(pipe))

    def _handoff(self, stmt: n.Handoff | n.SetHandoff | n.WaitHandoff) -> Iterator[str]:
        if isinstance(stmt, n.Handoff):
            yield f"{self._python.name('scalar', stmt.name)} = {stmt.id}"
            return
        yield f"key = {self._event(stmt.event)}"
        if isinstance(stmt, n.WaitHandoff):
            self._source.generators.add(self._name)
            yield f"yield from c.handoffs.wait({self._site(stmt)}, key)"
            yield from self._observe("wait_handoff", "key")
            return
        pipe = stmt.event.type.src
        site, index = Site(stmt.loc, pipe, stmt), self._pipes.index(pipe)
        yield f"c.handoffs.set({self._python.constant(site)}, key, {index})"
        yield from self._observe("set_handoff", "key", index)

    def _shown(self, part: str | n.Expr | n.View) -> str:
        python = self._python
        if not isinstance(part, n.View):
            return repr(part) if isinstance(part, str) else python.expr(part)
        kind = views.view_type(part)
        axes = zip(kind.shape, kind.strides, strict=True)
        pairs = (f"({python.expr(a, False)}, {python.expr(b, False)})" for a, b in axes)
        return f"Elements({python.place(part)}, {python.constant(kind.dtype)}, [{', '.join(pairs)}])"

    def _call(self, call: n.Call) -> Iterator[str]:
        python, helper, args = self._python, self._module.helper(call.name), ["c"]
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.EventRef):
                args.append(self._event(arg))
            elif isinstance(arg, n.Expr):
                args.append(python.expr(arg))
            elif isinstance(param, n.Ref):
                args.append(python.bind(param, arg))
        name = python.name("helper", self._module.arch.core.name, call.name)
        text = f"{name}({', '.join(args)})"
        if name in self._source.generators:
            self._source.generators.add(self._name)
            text = f"yield from {text}"
        targets = "".join(f"{python.expr(target.var)}, " for target in call.targets)
        yield from self._observe("enter", self._site(call))
        yield f"{targets}= {text}" if targets else text
        keys = [
            self._event_key(stmt.type.src, stmt.type.dst, (stmt.id or 0) + slot)
            for stmt in statements(helper.body)
            if isinstance(stmt, n.Event)
            for slot in range(stmt.type.slots)
        ]
        if keys:
            yield f"c.events.release({keys}, {helper.name!r})"
        yield from self._observe("leave", self._site(call))


def _may_not_finish(stmt: n.Stmt) -> bool:
    kinds = n.If, n.For, n.While, n.Call, n.Require, n.WaitHandoff
    return isinstance(stmt, kinds) or effects_of(stmt).blocks
