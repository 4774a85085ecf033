"""The interpreter's Python for a module, with a call to the recording around each statement.

Only a traced run compiles this form, so tracing costs other runs nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ascgen.hw.parts import MTE2, Pipe, V
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Loc
from ascgen.ir.scalars import INT
from ascgen.ir.walk import head, statements
from ascgen.ops.mask_ops import is_mask
from ascgen.ops.shapes import rows, view_operands
from ascgen.ops.table import (
    OPS,
    form_of,
    operand_views,
    rows_of,
)
from ascgen.sim.pycode import Program
from ascgen.sizes.evaluator import constant
from ascgen.trace.recording import Recording
from ascgen.trace.steps import Statement

_SEEN = n.Target(n.Var("the value seen", INT), True)
_FREE = n.Buffer, n.Workspace, n.Event, n.Profile, n.Distinct


def _operators(node: object) -> int:
    """The operators and run-time indexes that `node` is written with."""
    match node:
        case tuple():
            return sum(map(_operators, node))
        case n.Apply(_, args):
            return 0 if constant(node) is not None else 1 + _operators(args)
        case n.Index(base, items):
            starts = (
                each.start if isinstance(each, n.Slice) else each for each in items
            )
            indexes = sum(
                each is not None and constant(each) is None for each in starts
            )
            return indexes + _operators((base, *items))
        case n.Slice(start, stop):
            return _operators((start, stop))
        case n.At(base, rank):
            return 1 + _operators((base, rank))
        case n.Store(view, value):
            return _operators((view, value))
        case n.For(_, start, stop, step):
            return _operators((start, stop, step))
    inner = ("args", "base", "condition", "value", "values", "view")
    if isinstance(node, n.Named):  # a size, which is worked out once
        return 0
    return sum(_operators(getattr(node, name)) for name in inner if hasattr(node, name))


def _name(stmt: n.Stmt) -> str:
    match stmt:
        case n.Op(name) | n.Call(name) | n.Profile(name):
            return name
        case n.SetEvent(event):
            return f"set {event.name}"
        case n.WaitEvent(event):
            return f"wait {event.name}"
        case n.Sync(src, dst):
            return f"sync {src} to {dst}"
        case n.Barrier():
            return "barrier"
    return "scalar"


class RecordedProgram(Program):
    def __init__(self, module: n.Module, recording: Recording) -> None:
        self._recording = recording
        self._core_source = ""
        self._operator_ns = recording.costs.scalar_cycles * recording.cycle
        self._laps: dict[int, n.For | n.While] = {}  # each loop, by the id of its body
        self._phases = {id(s) for k in module.kernels for s in statements(k.body)}
        super().__init__(module)

    @property
    def _core(self) -> str:
        if not self._core_source:
            self._core_source = f"{self.constant(self._recording)}.core(c)"
        return self._fetched(self._core_source)

    def expr(self, expr: n.Expr, checked: bool = True) -> str:
        value = super().expr(expr, checked)
        if isinstance(expr, n.Load):
            return f"({self._core}.load({self.place(expr.view)}) or {value})"
        return value

    def _scalar(self, stmt: n.Stmt, operators: int) -> str:
        assert not isinstance(stmt, n.Comment)
        statement = Statement(stmt.loc, _name(stmt), operators * self._operator_ns)
        return f"{self._core}.scalar({self.constant(statement)})"

    def _block(self, block: n.Block, depth: int) -> Iterator[tuple[str, Loc]]:
        indent = " " * depth
        yield f"{indent}pass", self.loc
        if loop := self._laps.pop(id(block), None):
            test = _operators(loop.condition) if isinstance(loop, n.While) else 1
            yield indent + self._scalar(loop, 1 + test), loop.loc
        for stmt in block:
            if isinstance(stmt, n.Comment):
                continue
            self.loc = stmt.loc
            if isinstance(stmt, (n.For, n.While)):
                self._laps[id(stmt.body)] = stmt
            elif isinstance(stmt, n.Op) and OPS[stmt.name].returns:
                stmt = replace(stmt, target=stmt.target or _SEEN)
            operators = 0 if isinstance(stmt, _FREE) else 1 + _operators(head(stmt))
            before, after = self._calls(stmt)
            for line in self._scalar(stmt, operators), before:
                yield indent + line, stmt.loc
            yield from super()._block((stmt,), depth)
            yield indent + after, stmt.loc

    def _calls(self, stmt: n.Stmt) -> tuple[str, str]:
        """The lines before and after `stmt`. It may change what its operands depend on."""
        core = self._core
        match stmt:
            case n.Store(view):
                method, args = "scalar_store", self._element(view)
            case n.SetEvent(event):
                method, args = (
                    "set_event",
                    f"{self._event(event)}, {int(event.type.src)}",
                )
            case n.WaitEvent(event):
                method, args = (
                    "wait_event",
                    f"{self._event(event)}, {int(event.type.dst)}",
                )
            case n.Sync(src, dst):
                return "", f"{core}.sync({int(src)}, {int(dst)})"
            case n.Barrier(None):
                return "", f"{core}.drain()"
            case n.Barrier(Pipe() as pipe):
                return "", f"{core}.barrier({int(pipe)})"
            case n.Profile(_, starts):
                return "", f"{core}.enter('region')" if starts else f"{core}.leave()"
            case n.Call() if id(stmt) in self._phases:
                return f"{core}.enter('helper')", f"{core}.leave()"
            case n.Op() if call := self._operation(stmt):
                method, args = call
            case _:
                return "", ""
        if isinstance(stmt, n.Op) and method == "look" and stmt.target:
            after = f"{core}.look(*operands, {self.expr(stmt.target.var)})"
        else:
            after = f"{core}.{method}(*operands)"
        return f"operands = [{args}]", after

    def _element(self, view: n.View) -> str:
        return f"{self.place(view)}, {views.view_type(view).dtype.itemsize}"

    def _operation(self, op: n.Op) -> tuple[str, str] | None:
        """The method that records `op`, and its arguments. None if S just runs it."""
        spec, operands, pipe = (
            OPS[op.name],
            view_operands(op),
            form_of(op, self.module.arch).pipe,
        )
        adds = op.mode == "add"
        if pipe is V:
            return "reduce" if spec.returns else "vector", self._vector(op)
        if spec.effects.posted:
            own, peer = views.split_peer(operands[0])
            assert peer
            size = f"{self._element(own)} * {self.expr(rows(operands).length)}"
            return "rdma", f"{self.expr(peer)}, {size}"
        if spec.effects.copies:
            in_gm = int(pipe is MTE2)
            return "copy", f"{int(pipe)}, {adds}, {self._rows(operands, in_gm)}"
        if op.name == "store":
            return "store", f"{adds}, {self._element(operands[0])}"
        methods = {"wait_until": "look", "poll": "look"}
        methods |= {name: name for name in ("signal", "flush", "sync_cores")}
        if op.name in methods:
            return methods[op.name], "".join(map(self._element, operands))
        return None

    def _rows(self, operands: list[n.View], index: int) -> str:
        """The place, row size and axes of one of a copy's operands."""
        cut, size = rows(operands), views.view_type(operands[index]).dtype.itemsize
        axes = "".join(
            f"({self.expr(axis.count)}, {self.expr(axis.strides[index])} * {size}), "
            for axis in cut.axes
        )
        length = f"{self.expr(cut.length)} * {size}"
        return f"{self.place(operands[index])}, {length}, ({axes})"

    def _vector(self, op: n.Op) -> str:
        operands = [v for o, v in operand_views(op) if not is_mask(o)]
        cut = rows_of(op)
        count = " * ".join(["1", *(self.expr(axis.count) for axis in cut.axes)])
        widest = max(views.view_type(view).dtype.itemsize for view in operands)
        per_cycle = OPS[op.name].cost.per_cycle(widest)
        return f"{count}, {self.expr(cut.length)}, {per_cycle}"
