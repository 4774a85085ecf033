"""Follows growing values through a kernel, to each place where they have to fit a type."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ascgen.analysis.growth.contents import (
    ByPlace,
    Contents,
    Load,
    Loop,
    Part,
    Write,
    held,
)
from ascgen.analysis.growth.values import DATA, EPOCH, Value, applied, either, fixed
from ascgen.analysis.places import MAX_CALLS, Place, Places, tensors_of
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.scalars import INT, is_size, type_of
from ascgen.ir.types import BF16, F8E4M3, F8E5M2, F16, F32, I64, DType
from ascgen.ir.walk import assigned, falls_through, find
from ascgen.ops.flags import awaited_words
from ascgen.ops.table import OPS, inputs, is_atomic_add, is_poll, rows_of, written
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import CORE, CORES, RANK, RANKS, ZERO
from ascgen.sizes.operators import OPERATORS
from ascgen.sizes.ranges import Bounds

_TYPICAL = 8  # for a size with no upper bound
_LARGE = 1 << 20  # for one whose bound is larger, and only keeps it within some bits
_CAN_OVERFLOW = ("+", "-", "*", "<<", "align_up")
_PRECISION = {F16: 11, BF16: 8, F32: 24, F8E4M3: 4, F8E5M2: 3}  # in bits
_LARGEST = {F16: 65504, F8E4M3: 448, F8E5M2: 57344}  # the others hold any scalar


class Fit(NamedTuple):
    """At `loc`, `holds` has to be true of `value`. `tensor` is the one that it is meant for."""

    loc: Loc
    value: Value
    holds: Callable[[Any], bool]
    conditions: tuple[Value, ...]
    dtype: DType
    tensor: str = ""
    bits: int = 0  # of the field that it is packed into, if any


class Threshold(NamedTuple):
    """At `loc`, the kernel waits until a word of a window has reached `bound`."""

    loc: Loc
    word: Place[Value]
    bound: Value
    conditions: tuple[Value, ...]


class Growth:
    """One kernel. Without `windows`, which says what those hold, it finds out what it writes there."""

    def __init__(
        self, module: n.Module, kernel: n.Kernel, windows: ByPlace[Part] | None
    ) -> None:
        self.module, self.kernel, self.windows = module, kernel, windows
        self.bounds = Bounds(module.dims, module.constraints)
        self.constants: dict[str, Value] = {}
        self.size = functools.cache(self._size)
        self.contents = Contents()
        self.windows_read: set[object] = set()  # the keys of their places
        self.fits: list[Fit] = []
        self.writes: list[Write] = []
        self.thresholds: list[Threshold] = []
        self.polled: dict[Value, Place[Value]] = {}  # what polls in loops gave
        # For each buffer that a load in a loop polls into: the part, and where that comes from.
        self.polled_into: dict[object, tuple[Place[Value], Place[Value]]] = {}
        self.conditions: tuple[Value, ...] = (fixed(True),)
        self.loops: tuple[Loop, ...] = ()
        self.calls = 0
        _Call(self, {}, tensors_of(kernel)).block(kernel.body)

    def _size(self, size: n.Dim | n.Builtin) -> int:
        """The largest that is declared, or else its default or a typical one."""
        if size == CORES:
            return self.kernel.cores
        low, high = self.bounds.of(size)
        if math.isfinite(high):
            return int(max(low, min(high, _LARGE)))
        defaults = (dim.default for dim in self.module.dims if dim.name == size.name)
        default = constant(next(defaults, None) or ZERO)
        return default or max(int(low), _TYPICAL)

    def parts(self, place: Place[Value]) -> list[Part]:
        if not place.is_window:
            return self.contents.parts(place)
        self.windows_read.add(place.key)
        if self.windows is None:
            # It stands for any value of the word, to see what the kernel makes of it.
            loads = frozenset([Load(place, self.loops)])
            return [Part(place, replace(EPOCH, loads=loads))]
        return self.windows.meeting(place)


class _Call:
    """The walk of one call of a function."""

    def __init__(
        self, growth: Growth, scalars: dict[str, Value], views: dict[str, Place[Value]]
    ) -> None:
        self.growth, self.scalars = growth, scalars
        self.places = Places(self.value, _number, views)
        self.loc, self.depth = growth.kernel.loc, len(growth.conditions)
        self.returns: list[tuple[tuple[Value, ...], list[Value]]] = []

    def value(self, expr: n.Expr | n.View) -> Value:
        """For a view, that of its elements."""
        match expr:
            case n.Apply():
                return self.applied(expr)
            case n.Const(number):
                return fixed(number)
            case n.Var(name):
                return self.scalars.get(name, DATA)
            case n.Named(name, inner):
                if name not in self.growth.constants:
                    self.growth.constants[name] = self.value(inner)
                return self.growth.constants[name]
            case n.Load(view):
                return self.value(view)
            case n.Epoch():
                return EPOCH
            case n.Dim(name) | n.Builtin(name) if is_size(expr):
                size = self.growth.size(expr)
                return fixed(size, certain=False, sizes=frozenset([(name, size)]))
            case n.Builtin():
                own, count = (CORE, CORES) if expr == CORE else (RANK, RANKS)
                last = applied("-", self.value(count), fixed(1))
                return replace(last, varies=frozenset([own]))
        if not isinstance(expr, n.View):
            return DATA
        place = self.places.of(expr)
        value = held(place, self.growth.parts(place))
        match self.growth.polled_into.get(place.key):
            case buffer, source if buffer.overlaps(place):
                value = replace(value)
                self.growth.polled[value] = place.moved(buffer, source)
        return value

    def applied(self, expr: n.Apply) -> Value:
        growth, outer = self.growth, self.growth.conditions
        args = [self.value(expr.args[0])]
        for index, arg in enumerate(expr.args[1:]):
            # These evaluate an operand only sometimes.
            if expr.op in ("if", "and", "or"):
                if_false = index == 1 or expr.op == "or"
                needed = applied("not", args[0]) if if_false else args[0]
                growth.conditions = *outer, needed
            args.append(self.value(arg))
        growth.conditions = outer
        result = applied(expr.op, *args)
        if expr.op == "float":
            self.must_fit(args[0], F32)
        elif result.grows and expr.op in _CAN_OVERFLOW and type_of(expr) is INT:
            self.must_fit(result, I64)
        if expr.op in ("<", "<=", ">", ">="):
            for seen, bound in args, args[::-1]:
                if word := growth.polled.get(seen):
                    self.awaits(word, bound)
        elif expr.op == "<<" and args[1].certain and not args[1].grows:
            return replace(result, shift=args[0].shift + args[1].at(1))
        elif expr.op == "|":
            return self.packed(result, *sorted(args, key=lambda arg: arg.shift))
        return result

    def packed(self, both: Value, low: Value, high: Value) -> Value:
        """For `high | low`. A value that leaps past the bits of `high` is a field above it."""

        def stays_below(number: Any) -> bool:
            return int(number) >> high.shift != 1

        if low.grows and low.shift < high.shift:
            path = self.growth.conditions
            fit = Fit(self.loc, low, stays_below, path, I64, bits=high.shift)
            self.growth.fits.append(fit)
        return replace(both, shift=low.shift)

    def awaits(self, word: Place[Value], bound: Value) -> None:
        if word.is_window and bound.grows and not bound.of_data:
            threshold = Threshold(self.loc, word, bound, self.growth.conditions)
            self.growth.thresholds.append(threshold)

    def must_fit(
        self, value: Value, dtype: DType, tensor: str = "", op: str = "=="
    ) -> None:
        """Some number of `dtype` has to compare with `value` as `op` says."""
        if value.grows:
            holds, path = _reachable(op, dtype), self.growth.conditions
            self.growth.fits.append(Fit(self.loc, value, holds, path, dtype, tensor))

    def write(self, place: Place[Value], value: Value, adds: bool = False) -> None:
        growth = self.growth
        self.must_fit(value, place.dtype, place.tensor.name)
        if not place.is_window:
            growth.contents.put(place, DATA if adds else value)
            return
        growth.writes.append(Write(place, value, adds, growth.conditions, growth.loops))
        if adds:
            total = held(place, growth.parts(place))
            self.must_fit(total, place.dtype, place.tensor.name)

    def block(self, block: n.Block, *conditions: Value) -> None:
        outer = self.growth.conditions
        self.growth.conditions += conditions
        for stmt in block:
            self.loc = getattr(stmt, "loc", self.loc)
            self.statement(stmt)
        self.growth.conditions = outer

    def statement(self, stmt: n.Stmt) -> None:
        match stmt:
            case n.Assign(target, value):
                self.scalars[target.var.name] = self.value(value)
            case n.Store(view, value):
                self.write(self.places.of(view), self.value(value))
            case n.NameView() | n.Buffer() | n.Workspace():
                self.places.declare(stmt)
                if isinstance(stmt, n.Buffer):
                    self.write(self.places.of(stmt.ref), DATA)
            case n.Op():
                self.op(stmt)
            case n.Call():
                self.call(stmt)
            case n.Require(condition) if (holds := self.value(condition)).grows:
                self.growth.conditions += (holds,)
            case n.If(n.OnCore(), body):
                self.block(body)
            case n.If():
                self.branch(stmt)
            case n.For() | n.While():
                self.loop(stmt)
            case n.Return(results):
                conditions = self.growth.conditions[self.depth :]
                self.returns.append((conditions, list(map(self.value, results))))

    def branch(self, stmt: n.If) -> None:
        scalars, holds = self.scalars, self.value(stmt.condition)
        changed = assigned(stmt.then + stmt.otherwise) & scalars.keys()
        before = {name: scalars[name] for name in changed}
        fails, ends = applied("not", holds), []
        for block, condition in (stmt.then, holds), (stmt.otherwise, fails):
            scalars |= before
            self.block(block, condition)
            if falls_through(block):
                ends.append((condition, {name: scalars[name] for name in changed}))
        if len(ends) == 1:
            [(condition, after)] = ends
            scalars |= after
            self.growth.conditions += (condition,)
        elif ends:
            (_, a), (_, b) = ends
            scalars |= {name: either(holds, a[name], b[name]) for name in changed}

    def loop(self, stmt: n.For | n.While) -> None:
        """One iteration stands for all."""
        growth, changed = self.growth, assigned(stmt.body) & self.scalars.keys()
        loop, runs = Loop(1, frozenset()), DATA
        if isinstance(stmt, n.For):
            start, stop, step = map(self.value, (stmt.start, stmt.stop, stmt.step))
            count = applied("cdiv", applied("-", stop, start), step)
            if not (count.of_data or count.grows):
                loop = Loop(max(count.at(1), 1), count.sizes)
            last = applied("+", start, applied("*", fixed(loop.iterations - 1), step))
            self.scalars[stmt.var.name] = _in_loop(last, loop)
            runs = replace(DATA, varies=start.varies | stop.varies)
        for name in changed:
            self.scalars[name] = _in_loop(self.scalars[name], loop)
        if isinstance(stmt, n.While):
            runs = self.value(stmt.condition)
        before = {name: self.scalars[name] for name in changed}
        growth.loops += (loop,)
        self.block(stmt.body, runs)
        growth.loops = growth.loops[:-1]
        for name in changed:
            before[name] = either(DATA, before[name], self.scalars[name])
        if isinstance(stmt, n.While):  # it may bring a value back into range
            tested = {var.name for var in find(stmt.condition, n.Var)}
            before |= dict.fromkeys(changed & tested, DATA)
        self.scalars |= before

    def op(self, op: n.Op) -> None:
        spec, adds, result = OPS[op.name], is_atomic_add(op), DATA
        for word in map(self.places.of, awaited_words(op)):
            result = held(word, self.growth.parts(word))
            for bound in (self.value(a) for a in op.args if isinstance(a, n.Expr)):
                self.must_fit(bound, word.dtype, word.tensor.name, op.mode or "==")
                if op.mode in (">", ">="):
                    self.awaits(word, bound)
            if is_poll(op) and self.growth.loops:
                result = replace(result)  # an object of its own, to know it by
                self.growth.polled[result] = word
                for buffer in map(self.places.of, written(op)):
                    self.growth.polled_into[buffer.key] = buffer, word
        sources = inputs(op)
        for target in map(self.places.of, written(op)):
            is_copy = spec.effects.copies and not rows_of(op).repeats_a_source
            if is_copy and isinstance(source := sources[-1], n.View):
                self.copy(target, self.places.of(source), adds)
                continue
            args = list(map(self.value, sources))
            for arg, value in zip(sources, args, strict=True):
                if isinstance(arg, n.Expr) and (len(args) > 1 or spec.takes_axis):
                    self.must_fit(value, target.dtype, target.tensor.name)
            if spec.operator:
                self.write(target, applied(spec.operator, *args))
            else:
                fills = not any(isinstance(each, n.View) for each in sources)
                fills &= not spec.takes_axis  # then the elements of a row differ
                keeps = len(args) == 1 and (
                    fills or spec.converts or spec.effects.copies
                )
                self.write(target, args[0] if keeps else DATA, adds)
        if op.target:
            self.scalars[op.target.var.name] = result

    def copy(self, target: Place[Value], source: Place[Value], adds: bool) -> None:
        parts = self.growth.parts(source)
        if not any(part.place.contains(source) for part in parts):
            parts = [Part(source, DATA), *parts]
        for place, value in parts:
            self.write(place.moved(source, target), value, adds)

    def call(self, call: n.Call) -> None:
        growth, helper = self.growth, self.growth.module.helper(call.name)
        inner = _Call(growth, *self.places.arguments(helper, call))
        growth.calls += 1
        if growth.calls <= MAX_CALLS:
            inner.block(helper.body)
        unknown = [DATA] * len(call.targets)
        _, results = inner.returns.pop() if inner.returns else ((), unknown)
        for conditions, earlier in reversed(inner.returns):
            taken = fixed(True)
            for condition in conditions:
                taken = applied("and", taken, condition)
            pairs = zip(earlier, results, strict=True)
            results = [either(taken, a, b) for a, b in pairs]
        for target, result in zip(call.targets, results, strict=False):
            self.scalars[target.var.name] = result


def _number(expr: n.Expr, value: Value) -> int | None:
    """Typical sizes keep the fields of a record apart, as any sizes would."""
    single = not (value.grows or value.of_data) and (value.certain or is_size(expr))
    return int(value.at(1)) if single else None


def _in_loop(value: Value, loop: Loop) -> Value:
    return replace(value, certain=False, varies=value.varies | {loop})


def _reachable(comparison: str, dtype: DType) -> Callable[[Any], bool]:
    """Whether a word of `dtype` can meet a bound."""
    if dtype.is_float:
        return lambda bound: _is_exact(abs(int(bound)), dtype)
    (low, high), meets = dtype.limits, OPERATORS[comparison].meaning
    if comparison == "==":
        return lambda bound: bool(low <= bound <= high)
    return lambda bound: bool(meets(low, bound) or meets(high, bound))


def _is_exact(whole: int, dtype: DType) -> bool:
    """In a float, a fraction may be rounded. What counts is that whole numbers are not."""
    lost = max(whole.bit_length() - _PRECISION[dtype], 0)
    return not whole % 2**lost and whole <= _LARGEST.get(dtype, whole)
