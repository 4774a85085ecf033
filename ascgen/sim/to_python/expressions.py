"""Expressions and views as Python source, with their checks written in line."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ascgen.hw.parts import S
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Loc
from ascgen.ir.expr_printer import as_text
from ascgen.ir.scalars import FLOAT, INT, is_size, type_of
from ascgen.ir.types import INT_MAX, INT_MIN, U64
from ascgen.ir.walk import assigned, children, contains, find
from ascgen.ops.row_layout import RowLayout, one_row
from ascgen.sim import faults
from ascgen.sim.memory import undefined
from ascgen.sim.memory.tiles import Matrix
from ascgen.sim.observer import observed_load
from ascgen.sim.site import Site
from ascgen.sim.tensor import codec
from ascgen.sim.units.printing import Elements
from ascgen.sizes.algebra import add, product
from ascgen.sizes.evaluator import constant, try_evaluate
from ascgen.sizes.nodes import BUILTIN_SIZES, CORE, CORES, ONE, ZERO
from ascgen.sizes.operators import align_up, cdiv

# The operators and loads in one piece of source, since Python takes only 200 nested brackets.
_DEEPEST = 20
_CAN_OVERFLOW = ("+", "-", "*", "<<", "//", "neg", "abs", "cdiv", "align_up")


class Namespace:
    """The globals of the compiled code, and Python names for the IR's."""

    def __init__(self) -> None:
        self.globals: dict[str, Any] = {
            "faults": faults,
            "decided": undefined.decided,
            "negated": undefined.negated,
            "min": undefined.smaller,
            "max": undefined.larger,
            "sqrt": faults.square_root,
            "cdiv": cdiv,
            "align_up": align_up,
            "Elements": Elements,
            "Matrix": Matrix,
            "RowLayout": RowLayout,
            "one_row": one_row,
            "observed_load": observed_load,
        }
        self._names: dict[object, str] = {}

    def name(self, *key: object) -> str:
        return self._names.setdefault(key, f"v{len(self._names)}")

    def constant(self, value: object) -> str:
        self.globals[name := f"k{len(self.globals)}"] = value
        return name


class DerivedSizes:
    """The expressions over sizes alone, which are worked out once before a launch."""

    def __init__(self) -> None:
        self._indexes: dict[n.Expr, int] = {}
        self._remembered = lru_cache(256)(self._evaluate)

    def index(self, size: n.Expr) -> int:
        return self._indexes.setdefault(size, len(self._indexes))

    def values(self, sizes: Mapping[str, int]) -> list[int | None]:
        return self._remembered(frozenset(sizes.items()))

    def _evaluate(self, items: frozenset[tuple[str, int]]) -> list[int | None]:
        sizes = dict(items)
        return [try_evaluate(size, sizes, in_64_bits=True) for size in self._indexes]


class Expressions:
    """Those of one function. In the source, `c` is the running core, and `o` its observer."""

    def __init__(self, names: Namespace, derived: DerivedSizes, observed: bool) -> None:
        self.name, self.constant = names.name, names.constant
        self._names, self._derived, self.observed = names, derived, observed
        self.loc = Loc("", 0)  # of the current statement
        self.preamble: dict[str, str] = {}  # what the function fetches on entry
        self._local_views: set[str] = set()
        self._in_line = False
        self._depth = 0  # of the operators and loads around the current one
        self._kept: dict[n.Expr, str] = {}  # parts of the current load's indices
        # The variables of the loops around it that count from 0 or more up to a size.
        self._below: dict[n.Expr, n.Expr] = {}

    @contextlib.contextmanager
    def inside(self, loop: n.For | n.While) -> Iterator[None]:
        before = self._below
        if isinstance(loop, n.For) and _counts_up(loop):
            self._below = {**before, loop.var: loop.stop}
        yield
        self._below = before

    def declare(self, ref: n.Ref) -> str:
        """The variables that hold a named view."""
        self._local_views.add(ref.name)
        names = [self.name("memory", ref.name), self.name("start", ref.name)]
        return ", ".join([*names, *map(self.name, views.measures(ref))])

    def bind(self, ref: n.Ref, view: n.View) -> str:
        """The values of those variables, if `ref` stands for `view`."""
        measures = views.measures(ref, views.view_type(view)).values()
        return ", ".join([self.place(view), *(self.expr(m, False) for m in measures)])

    def _fetched(self, source: str) -> str:
        return self.preamble.setdefault(source, self.name(source))

    def _once(self, size: n.Expr, checked: bool) -> str:
        """A size is worked out before the launch. If that fails, its own line has the fault."""
        known = self._known(size)
        again = self._on_demand(lambda python: python.expr(size, checked))
        return f"({known} if {known} is not None else {again})"

    def _on_demand(self, write: Callable[[Expressions], str]) -> str:
        """A call that gives the value of an expression over sizes, which `write` gives the source of.

        Only a launch with a fault comes there, so the source is written and compiled on first use.
        """
        names, derived = self._names, self._derived

        @cache
        def function() -> Any:
            python = Expressions(names, derived, observed=False)
            python._in_line = True
            text = write(python)
            fetches = "".join(f"{b} := {a}, " for a, b in python.preamble.items())
            return eval(f"lambda c: ({fetches}{text},)[-1]", names.globals)

        return f"{self.constant(lambda core: function()(core))}(c)"

    def _known(self, size: n.Expr) -> str:
        derived = self._fetched("c.shared.derived")
        return self._fetched(f"{derived}[{self._derived.index(size)}]")

    def _holds(self, *conditions: n.Expr) -> str | None:
        """If the conditions are on sizes alone, whether they are known to hold."""
        if not all(map(is_size, conditions)):
            return None
        return self._known(reduce(lambda a, b: n.Apply("and", (a, b)), conditions))

    def expr(self, expr: n.Expr, checked: bool = True) -> str:
        """Unless `checked`, the value is bounded by a guard, and cannot overflow."""
        if (number := constant(expr)) is not None and INT_MIN <= number <= INT_MAX:
            return f"({number})"
        if isinstance(expr, n.Apply) and is_size(expr) and not self._in_line:
            return self._once(expr, checked)
        if self._kept and expr in self._kept:
            return self._kept[expr]
        match expr:
            case n.Const(value) if type_of(expr) is FLOAT:
                with np.errstate(all="ignore"):
                    return self.constant(np.float32(value))
            case n.Const(value):
                return repr(value)
            case n.Named(_, value):
                return self.expr(value, checked)
            case n.Var(name):
                return self.name("scalar", name)
            case n.Measure():
                return self.name(expr)
            case n.Builtin(name) if expr not in BUILTIN_SIZES:
                return self._fetched(f"c.{name}")
            case n.Dim(name) | n.Builtin(name):
                return self._fetched(f"c.shared.sizes[{name!r}]")
            case n.Epoch(window):
                return self._fetched(f"c.shared.epochs[{window!r}]")
            case n.Given(name):
                return self._fetched(f"{name!r} in c.shared.inputs")
            case n.Load(view):
                self._depth += 1
                return self._closed(self._load(view))
        assert isinstance(expr, n.Apply)
        self._depth += 1
        args = [self.expr(arg, checked) for arg in expr.args]
        text = self._closed(_operation(expr, args))
        if checked and expr.op in _CAN_OVERFLOW and type_of(expr) is INT:
            return f"(t if (t := {text}).bit_length() < 64 else faults.overflow(t))"
        return text

    def _closed(self, text: str) -> str:
        """Ends a level of `_depth`. Now and then its source moves to a function of its own."""
        if not self._depth % _DEEPEST:
            text = self._fetched(f"(lambda: {text})") + "()"
        self._depth -= 1
        return text

    def _load(self, view: n.View) -> str:
        """An index is written three times: in the address, the guard and the fault.

        In x[x[x[i]]] that would multiply at each level, so such an index is worked out first.
        """
        outer, kept, first = self._kept, {}, ""
        for part in dict.fromkeys(_chained_loads(view)):
            # A dict, unlike a variable, is shared with the functions of `_closed`.
            values, key = self._fetched("{}"), self.constant(object())
            first += f"{values}.__setitem__({key}, {self.expr(part)}) or "
            kept[part] = f"{values}[{key}]"
        self._kept = outer | kept
        kind, place = views.view_type(view), self.place(view)
        self._kept = outer
        dtype, method = kind.dtype, "load_local" if kind.space.is_local else "load"
        if self.observed:
            place = f"*observed_load(o, {place})"
        site = self.constant(Site(self.loc, S, view=view))
        value = f"c.scalar.{method}({site}, {place}, {self.constant(codec(dtype))})"
        value = f"({first}{value})" if first else value
        return f"faults.signed({value})" if dtype == U64 else value

    def place(self, view: n.View) -> str:
        """The memory of `view` and its first byte, as two arguments."""
        return ", ".join(self.address(view))

    def address(self, view: n.View) -> tuple[str, str]:
        layout = views.layout(view)
        memory, start = self._anchor(layout.anchor)
        if constant(layout.offset) != 0:
            offset = self.expr(layout.offset, checked=False)
            if (size := layout.type.dtype.itemsize) > 1:
                offset += f" * {size}"
            start = offset if start == "0" else f"{start} + {offset}"
        for guard in reversed(layout.guards):
            start = self._guarded(start, guard)
        return memory, start

    def _anchor(self, anchor: n.Ref | n.At | n.Reinterpret) -> tuple[str, str]:
        if isinstance(anchor, n.Ref):
            if anchor.name in self._local_views:
                return self.name("memory", anchor.name), self.name("start", anchor.name)
            return self._fetched(f"c.shared.tensors[{anchor.name!r}]"), "0"
        memory, start = self.address(anchor.base)
        if isinstance(anchor, n.At):
            low, high = map(self._fetched, ("c.peers.start", "c.peers.stop"))
            is_near = f"{low} <= (r := {self.expr(anchor.rank)}) < {high}"
            return (
                f"({memory}.peers[r] if {is_near} else c.unreachable({memory}, r))",
                start,
            )
        old = views.view_type(anchor.base)
        if anchor.dtype.itemsize > old.dtype.itemsize:
            spans = (*old.strides[:-1], old.shape[-1])
            ratio = n.Const(anchor.dtype.itemsize // old.dtype.itemsize)
            rests = (n.Apply("%", (each, ratio)) for each in spans)
            whole = self._holds(*(n.Apply("==", (rest, ZERO)) for rest in rests))
            what = f"{as_text(anchor.base)!r}, {anchor.dtype.itemsize}"
            sizes = ", ".join(
                f"{self.expr(each)} * {old.dtype.itemsize}" for each in spans
            )
            start = (
                f"(u if not (u := {start}) % {anchor.dtype.itemsize} and {whole} "
                f"else faults.reinterpreted({what}, u, {sizes}))"
            )
        return memory, start

    def _guarded(self, value: str, guard: views.InRange | views.SameCount) -> str:
        if isinstance(guard, views.SameCount):
            holds = self._holds(
                n.Apply("==", (guard.count, product(guard.shape))),
                *(n.Apply(">=", (size, ZERO)) for size in guard.shape),
            )
        elif not guard.stop and self._below.get(guard.start) == guard.extent:
            return value
        else:
            stop = guard.stop or add(guard.start, ONE)
            rising = ZERO, guard.start, stop, guard.extent
            holds = self._holds(*(n.Apply("<=", pair) for pair in pairwise(rising)))
        if not holds:
            return self._tested(value, guard)
        again = self._on_demand(lambda python: python._tested("True", guard))
        return f"({value} if {holds} or {again} else None)"

    def _bounded(self, index: n.Expr) -> str:
        """If its last step overflows, it fails its guard, whose fault then finds the overflow."""
        if isinstance(index, n.Apply) and not (is_size(index) or index in self._kept):
            return _operation(index, [self.expr(arg) for arg in index.args])
        return self.expr(index)

    def _tested(self, value: str, guard: views.InRange | views.SameCount) -> str:
        if isinstance(guard, views.SameCount):
            count = self.expr(guard.count, checked=False)
            sizes = [self.expr(size) for size in guard.shape]
            test = f"{count} == {' * '.join(['1', *sizes])}"
            test += "".join(f" and {size} >= 0" for size in sizes)
            fault = f"reshaped({as_text(guard.view)!r}, {count}, [{', '.join(sizes)}])"
        else:
            extent = self.expr(guard.extent, checked=False)
            ends = [self.expr(end) for end in (guard.start, guard.stop) if end]
            bounded = [self._bounded(end) for end in (guard.start, guard.stop) if end]
            test = f"0 <= {' <= '.join(bounded)} {'<=' if guard.stop else '<'} {extent}"
            fault = f"outside({as_text(guard.view)!r}, {guard.axis}, {extent}, {', '.join(ends)})"
        return f"({value} if {test} else faults.{fault})"


def _chained_loads(node: object) -> Iterator[n.Expr]:
    """The outermost parts of `node` that load from an address that is loaded itself.

    An operator that may skip an operand stays in one piece.
    """
    is_lazy = isinstance(node, n.Apply) and node.op in ("if", "and", "or")
    if isinstance(node, n.Expr) and (is_lazy or isinstance(node, n.Load)):
        if any(contains(load.view, n.Load) for load in find(node, n.Load)):
            yield node
    else:
        for child in children(node):
            yield from _chained_loads(child)


def _counts_up(loop: n.For) -> bool:
    start, step = constant(loop.start), constant(loop.step)
    from_zero = loop.start == CORE or start is not None and start >= 0
    rises = loop.step == CORES or step is not None and step > 0
    is_fixed = is_size(loop.stop) and loop.var.name not in assigned(loop.body)
    return from_zero and rises and is_fixed


def _operation(expr: n.Apply, args: list[str]) -> str:
    match expr.op, args:
        case "if", [condition, a, b]:
            return f"({a} if {condition} else {b})"
        case "<<" | ">>", [a, b]:
            return f"({a} {expr.op} faults.shift({b}))"
        case "int" | "float", [a]:
            return f"faults.to_{expr.op}({a})"
        case "not", [a]:
            return f"negated({a})"
        case "neg" | "~", [a]:
            return f"({'-' if expr.op == 'neg' else expr.op} {a})"
        case op, [a, b] if not op.isidentifier() or op in ("and", "or"):
            return f"({a} {op} {b})"
    return f"{expr.op}({', '.join(args)})"
