"""Compiles a module to Python functions, once. Those that can wait are generators."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import TracebackType

from ascgen.hw.parts import MTE2, UB, Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import LIBRARY, Invalid, Loc
from ascgen.ir.kernel_usage import Usage, fixed_sizes, usage
from ascgen.ir.walk import contains, statements
from ascgen.ops.shapes import Rows, rows, view_operands
from ascgen.ops.table import (
    OPS,
    form_of,
    is_poll,
    needs_real_cores,
    polls,
    rows_of,
)
from ascgen.sim import loops
from ascgen.sim.clocks import Site
from ascgen.sim.memory import codec
from ascgen.sim.ordering import event_key
from ascgen.sim.picks import pick
from ascgen.sim.printing import Elements, print_line
from ascgen.sim.pyexpr import PythonExpressions
from ascgen.sim.schedules import poll_lines
from ascgen.sim.steps import lap_by_lap, may_leave, whole
from ascgen.sim.waiting import LAPS_PER_TURN
from ascgen.sizes.evaluator import constant

_FILE = "<ascgen kernel>"


@dataclass(frozen=True, eq=False)
class KernelCode:
    """`function` takes the core, then a scalar, or a memory and a start, for each parameter."""

    program: Program
    kernel: n.Kernel
    usage: Usage
    function: Callable[..., Iterator[None] | None]
    ub_bytes: int
    awaited: set[str]  # the tensors with a word that it waits on
    added: set[str]  # those that it adds to atomically

    @functools.cached_property
    def needs_real_cores(self) -> bool:
        return needs_real_cores(self.usage)


class Program(PythonExpressions):
    def __init__(self, module: n.Module) -> None:
        super().__init__()
        self.module = module
        self._lines: list[tuple[str, Loc]] = []
        self._generators: set[str] = set()
        # For each function, how it uses which of its parameters and the file's tensors.
        self._uses: dict[str, set[tuple[str, str]]] = {}
        self.waits_on_peers = False
        self.fixed_sizes = fixed_sizes(module)
        self._poll_lines = poll_lines(module)
        # Runs of statements that are entered only at the top, and whether each has been.
        self._runs: list[list[Loc]] = []
        self._ran: list[bool] = []
        self.namespace["ran"] = self._ran
        for helper in module.helpers:
            self._function(helper, self.name("helper", helper.name))
        for kernel in module.kernels:
            self._function(kernel, self.name("kernel", kernel.symbol))
        try:
            exec(
                compile("\n".join(t for t, _ in self._lines), _FILE, "exec"),
                self.namespace,
            )
        except (SyntaxError, RecursionError, MemoryError) as error:
            loc = self._lines[(getattr(error, "lineno", 1) or 1) - 1][1]
            raise Invalid("this is nested too deeply", "split it up", "syntax").at(
                loc
            ) from None
        self.kernels = [self._code(kernel) for kernel in module.kernels]

    def _code(self, kernel: n.Kernel) -> KernelCode:
        name, used = self.name("kernel", kernel.symbol), usage(self.module, kernel)
        awaited, added = (
            {tensor for use, tensor in self._uses[name] if use == wanted}
            for wanted in ("wait", "add")
        )
        function = self.namespace[name]
        return KernelCode(
            self, kernel, used, function, used.bytes_in(UB), awaited, added
        )

    def unreached(self) -> list[Loc]:
        """The lines that no run so far has reached, in any form of their function."""
        missed: set[Loc] = set()
        reached: set[Loc] = set()
        for lines, ran in zip(self._runs, self._ran, strict=True):
            (reached if ran else missed).update(lines)
        return sorted(missed - reached, key=lambda loc: (loc.file, loc.line))

    def place_of(self, traceback: TracebackType | None, library: bool = True) -> Loc:
        """The kernel's line on which an exception was raised, or which called the library."""
        line = 1
        while traceback:
            if traceback.tb_frame.f_code.co_filename == _FILE:
                file = self._lines[traceback.tb_lineno - 1][1].file
                if library or not file.startswith(LIBRARY):
                    line = traceback.tb_lineno
            traceback = traceback.tb_next
        return self._lines[line - 1][1]

    def _function(self, function: n.Function, name: str) -> None:
        self.preamble, self.local_views = {}, set()
        params = ["c"]
        for param in function.params:
            if isinstance(param, (n.Ref, n.TensorParam)):
                params += self._view_names(
                    param if isinstance(param, n.Ref) else param.ref
                )
            else:
                params.append(self.name("scalar", param.name))
        self._current = name
        self._uses[name] = set()
        self._roots: dict[str, n.View] = {}
        body = list(self._block(function.body, 1))
        head = [f"def {name}({', '.join(params)}):"]
        head += [f" {local} = {source}" for source, local in self.preamble.items()]
        self._lines += [(line, function.loc) for line in head] + body

    def _view_names(self, ref: n.Ref) -> list[str]:
        self.local_views.add(ref.name)
        names = [self.name("memory", ref.name), self.name("start", ref.name)]
        return names + [self.name(measure) for measure in views.measures(ref)]

    def _view_values(self, ref: n.Ref, view: n.View) -> str:
        measures = views.measures(ref, views.view_type(view)).values()
        return ", ".join(
            [self.place(view), *(self.expr(m, checked=False) for m in measures)]
        )

    def _block(self, block: n.Block, depth: int) -> Iterator[tuple[str, Loc]]:
        indent = " " * depth
        yield f"{indent}pass", self.loc
        run: list[Loc] = []
        for stmt in block:
            if isinstance(stmt, n.Comment):
                continue
            self.loc = loc = stmt.loc
            if not run:
                yield f"{indent}ran[{len(self._runs)}] = True", loc
                self._runs.append(run)
                self._ran.append(False)
            run.append(loc)
            if _may_not_finish(stmt):
                run = []
            if isinstance(stmt, n.If):
                yield f"{indent}if {self.expr(stmt.condition)}:", loc
                yield from self._block(stmt.then, depth + 1)
                yield f"{indent}else:", loc
                yield from self._block(stmt.otherwise, depth + 1)
            elif isinstance(stmt, (n.For, n.While)):
                yield from ((indent + line, loc) for line in self._loop(stmt, depth))
                yield from self._block(stmt.body, depth + 1)
            else:
                yield from ((indent + line, loc) for line in self._simple(stmt))

    def _loop(self, loop: n.For | n.While, depth: int) -> Iterator[str]:
        if isinstance(loop, n.For):
            start, stop, step = map(self.expr, (loop.start, loop.stop, loop.step))
            step = step if constant(loop.step) else f"faults.step({step})"
            laps = self.constant(lap_by_lap if may_leave(loop) else whole)
            yield f"for {self.expr(loop.var)} in {laps}(c, {start}, {stop}, {step}):"
            return
        self._generators.add(self._current)
        laps, states = f"laps{depth}", f"states{depth}"
        site = self._site(loop, detail=loops.writes_ub(self.module, loop))
        names = "".join(f"{self.name('scalar', v)}, " for v in loops.steering(loop))
        lap = f"yield from c.lap({site}, {laps}, {states}, ({names}))"
        yield f"{laps}, {states} = 0, {{}}"
        yield f"while {self.expr(loop.condition)}:"
        yield f" {laps} += 1"
        if polls(self.module, loop):
            yield f" {lap}"
        else:
            yield f" if not {laps} % {LAPS_PER_TURN}: {lap}"

    def _site(
        self,
        stmt: n.Stmt,
        pipe: Pipe | None = None,
        detail: object = None,
        view: n.View | None = None,
    ) -> str:
        padding = Site(self.loc, pipe, stmt) if pipe is MTE2 else None
        return self.constant(Site(self.loc, pipe, stmt, detail, padding, view))

    def _event(self, event: n.EventRef) -> str:
        key = self.name("scalar", event.name)
        if event.slot is None:
            return key
        slot, slots = self.expr(event.slot), event.type.slots
        fault = f"faults.outside({event.name!r}, 0, {slots}, {slot})"
        return f"({key} + {slot} if 0 <= {slot} < {slots} else {fault})"

    def _simple(self, stmt: n.Stmt) -> Iterator[str]:
        match stmt:
            case n.Assign(target, value):
                yield f"{self.expr(target.var)} = {self.expr(value)}"
            case n.Store(view, value):
                element = f"{self.place(view)}, {self.constant(codec(views.view_type(view).dtype))}"
                yield f"c.scalar_store({self._site(stmt, S, view=view)}, {element}, {self.expr(value)})"
            case n.NameView(ref, view):
                values = self._view_values(ref, view)
                self._roots[ref.name] = view
                yield f"{', '.join(self._view_names(ref))} = {values}"
            case n.Buffer(ref, _, _, offset):
                self._roots.pop(ref.name, None)
                yield f"{', '.join(self._view_names(ref))} = c.buffer({self._site(stmt)}), {offset}"
            case n.Workspace(ref):
                self._roots.pop(ref.name, None)
                yield f"{', '.join(self._view_names(ref))} = c.tensors[{self.constant(stmt)}], 0"
            case n.Event(name, kind, _, number):
                yield f"{self.name('scalar', name)} = {event_key(kind.src, kind.dst, number or 0)}"
            case n.SetEvent(event):
                yield f"c.set_event({self._site(stmt)}, {self._event(event)})"
            case n.WaitEvent(event):
                yield f"c.wait_event({self._site(stmt)}, {self._event(event)})"
            case n.Sync(src, dst, _, number):
                yield f"c.sync({self._site(stmt)}, {event_key(src, dst, number or 0)})"
            case n.Barrier(pipe):
                yield "c.drain()" if pipe is None else f"c.barrier({int(pipe)})"
            case n.Op():
                yield from self._op(stmt)
            case n.Call():
                yield from self._call(stmt)
            case n.Require(condition, message):
                values = ", ".join(
                    repr(p) if isinstance(p, str) else self.expr(p) for p in message
                )
                holds = f"decided({self.expr(condition)}, 'this requirement')"
                yield f"if not {holds}: c.fail({self._site(stmt)}, [{values}])"
            case n.Print(parts):
                yield f"{self.constant(print_line)}(c, [{', '.join(map(self._shown, parts))}])"
            case n.Profile():
                pass
            case n.Distinct(tensors, starts):
                method = "start" if starts else "stop"
                for memory, _ in map(self.address, tensors):
                    yield f"c.distinct.{method}({self._site(stmt)}, {memory})"
            case n.Return(results):
                yield "return " + "".join(
                    f"{self.expr(result)}, " for result in results
                )
            case _:
                yield "break" if isinstance(stmt, n.Break) else "continue"

    def _shown(self, part: str | n.Expr | n.View) -> str:
        if not isinstance(part, n.View):
            return repr(part) if isinstance(part, str) else self.expr(part)
        kind = views.view_type(part)
        axes = zip(kind.shape, kind.strides, strict=True)
        pairs = "".join(
            f"({self.expr(a, False)}, {self.expr(b, False)}), " for a, b in axes
        )
        return f"{self.constant(Elements)}({self.place(part)}, {self.constant(kind.dtype)}, [{pairs}])"

    def _note(self, use: str, view: n.View) -> None:
        self.waits_on_peers |= use == "wait" and contains(view, n.At)
        name = views.root(view).name
        if name in self._roots:
            self._note(use, self._roots[name])
        else:
            self._uses[self._current].add((use, name))

    def _op(self, op: n.Op) -> Iterator[str]:
        spec, operands = OPS[op.name], view_operands(op)
        dtypes = [views.view_type(view).dtype for view in operands]
        detail = self._poll_lines[op.loc] if is_poll(op) else dtypes
        args = [
            self._site(op, form_of(op, self.module.arch).pipe, detail, *operands[:1])
        ]
        scalars = [self.expr(arg) for arg in op.args if isinstance(arg, n.Expr)]
        element = self.constant(codec(dtypes[0])) if dtypes else ""
        if op.mode == "add":
            self._note("add", operands[0])
        if spec.routine.startswith("scalar") or spec.routine == "dma.store":
            args += [f"{self.place(view)}, {element}" for view in operands]
            if spec.effects.blocks and operands:
                self._note("wait", operands[0])
            if spec.mode == "comparison":
                args.append(repr(op.mode))
            call = f"c.{op.name}({', '.join(args + scalars)})"
        elif spec.effects.posted:
            local, peer = views.split_peer(operands[0])
            assert peer
            args += self.expr(peer), self.place(local)
            if scalars:
                args += [element, *scalars]
            else:
                cut = rows(operands)
                yield from self._same_shapes(cut)
                size = f"{self.expr(cut.length, checked=False)} * {dtypes[0].itemsize}"
                args += self.place(operands[1]), size
            call = f"c.{op.name}({', '.join(args)})"
        else:
            # Addresses come first, as their guards give the clearer message.
            for index, view in enumerate(operands):
                yield f"p{index} = {self.place(view)}"
            cut, places = rows_of(op), [f"p{i}" for i in range(len(operands))]
            yield from self._same_shapes(cut)
            count, axes = self.expr(cut.length, checked=False), ""
            for axis in cut.axes:
                strides = zip(axis.strides, dtypes, strict=True)
                steps = "".join(
                    f"{self.expr(s, False)} * {t.itemsize}, " for s, t in strides
                )
                axes += f"({self.expr(axis.count, False)}, ({steps})), "
            if spec.routine == "dma.copy":
                call = f"c.copy({args[0]}, {count} * {dtypes[0].itemsize}, ({axes}), *p0, *p1)"
            elif spec.routine == "vector.reduce":
                call = f"c.reduce({args[0]}, {count}, *p0)"
            elif spec.routine == "vector.pick":
                lengths = (self.expr(rows([v]).length, False) for v in operands)
                sized = "".join(f"(*p{i}, {size}), " for i, size in enumerate(lengths))
                call = f"{self.constant(pick)}(c, {args[0]}, {count}, [{sized}], [{', '.join(scalars)}])"
            else:
                call = f"c.elementwise({args[0]}, {count}, ({axes}), [{', '.join(places)}], [{', '.join(scalars)}])"
        if spec.effects.blocks:
            self._generators.add(self._current)
            call = f"yield from {call}"
        yield f"{self.expr(op.target.var)} = {call}" if op.target else call

    def _same_shapes(self, cut: Rows) -> Iterator[str]:
        for pair in cut.equal:
            a, b = (self.expr(size, checked=False) for size in pair)
            yield f"if {a} != {b}: faults.unequal({a}, {b})"

    def _call(self, call: n.Call) -> Iterator[str]:
        helper, name = self.module.helper(call.name), self.name("helper", call.name)
        args, uses = ["c"], set(self._uses[name])
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.EventRef):
                args.append(self._event(arg))
            elif isinstance(arg, n.Expr):
                args.append(self.expr(arg))
            elif isinstance(param, n.Ref):
                args.append(self._view_values(param, arg))
                for use, _ in (own := {u for u in uses if u[1] == param.name}):
                    self._note(use, arg)
                uses -= own
        self._uses[self._current] |= uses
        text = f"{name}({', '.join(args)})"
        if name in self._generators:
            self._generators.add(self._current)
            text = f"yield from {text}"
        targets = "".join(f"{self.expr(target.var)}, " for target in call.targets)
        yield f"{targets}= {text}" if targets else text
        events = [stmt for stmt in statements(helper.body) if isinstance(stmt, n.Event)]
        keys = [
            event_key(event.type.src, event.type.dst, (event.id or 0) + slot)
            for event in events
            for slot in range(event.type.slots)
        ]
        if keys:
            yield f"c.release({keys}, {helper.name!r})"


def _may_not_finish(stmt: n.Stmt) -> bool:
    if isinstance(stmt, n.Op):
        return OPS[stmt.name].effects.blocks
    return isinstance(stmt, (n.If, n.For, n.While, n.Call, n.Require))
