"""Evaluates expressions and views on symbols, and notes each check that the interpreter makes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.analysis.bounds.formulas import (
    Formula,
    all_of,
    any_of,
    at_most,
    conjuncts,
    equal,
    negated,
    within,
)
from ascgen.analysis.bounds.launches import datum
from ascgen.analysis.bounds.paths import Element, Obligation, Paths, Site, State
from ascgen.analysis.bounds.values import INT64, Values, about, compare
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Loc
from ascgen.ir.scalars import BOOL, FLOAT, INT, type_of
from ascgen.ir.types import INT_MAX, INT_MIN, DType
from ascgen.ir.walk import contains
from ascgen.sizes.nodes import RANK, RANKS, RANKS_PER_SERVER, SERVER
from ascgen.sizes.operators import COMPARISONS
from ascgen.sizes.polynomial import Term, term

_DIVISIONS = "//", "%", "cdiv", "align_up"
_CAN_OVERFLOW = "+", "-", "*", "<<", "//", "neg", "abs", "cdiv", "align_up"


def guards_load(expr: n.Apply) -> bool:
    """Whether the first operand decides if a load happens."""
    return expr.op in ("if", "and", "or") and contains(expr.args[1:], n.Load)


class Place(NamedTuple):
    """Where a view starts, in bytes. `param` is None for a tensor that is no parameter."""

    tensor: str
    param: n.TensorParam | None
    offset: Term


@dataclass
class Frame:
    """The named views of one call of a function."""

    caller: Loc  # the last line on the way here that is not the library's
    places: dict[str, Place] = field(default_factory=dict)
    measures: dict[n.Measure, Term] = field(default_factory=dict)


class Evaluator:
    """The walker sets `frame`, and calls `start` for each statement."""

    def __init__(self, paths: Paths) -> None:
        self._paths, self._unknowns, self.values = paths, paths.unknowns, Values()
        self.frame = Frame(paths.kernel.loc)
        self._inputs: dict[object, Term] = {}  # they never change
        # For each tensor, the last copy to it: where in it, and from where.
        self._copies: dict[str, tuple[Term, Place]] = {}
        self._checks_arithmetic = True
        # While a view is evaluated: the value of each load in it, by the id of its node.
        self._in_view: dict[int, Term] | None = None
        self.start(Site(paths.kernel.loc, paths.kernel.loc), State({}, ()))

    def start(self, site: Site, state: State) -> None:
        self._site, self._state = site, state
        self._loads: dict[n.View, Term] = {}  # an expression has no effects

    def need(
        self, goal: Formula, arithmetic: bool = False, of_chip: bool = False
    ) -> None:
        site = self._site._replace(of_chip=True) if of_chip else self._site
        path, control = self._state.path, self._state.control
        if self._checks_arithmetic or not arithmetic:
            for part in conjuncts([goal]):
                obligation = Obligation(site, part, path, control, arithmetic)
                self._paths.obligations.append(obligation)

    @contextlib.contextmanager
    def checking_arithmetic(self, checks: bool) -> Iterator[None]:
        """An overflow matters here only in a value that can decide an address or a branch."""
        before, self._checks_arithmetic = self._checks_arithmetic, checks
        yield
        self._checks_arithmetic = before

    @contextlib.contextmanager
    def _only_if(self, condition: Formula) -> Iterator[None]:
        before, self._state = self._state, self._state.branch(condition)
        self._paths.branches.append(condition)
        yield
        self._state = before

    # Scalars

    def unchecked(self, expr: n.Expr) -> Term:
        with self.checking_arithmetic(False):
            return self.scalar(expr)

    def scalar(self, expr: n.Expr) -> Term:
        match expr:
            case n.Const(float(value)):
                return self.values.real(value)
            case n.Const(value):
                return term(int(value))
            case n.Named(_, value):
                return self.scalar(value)
            case n.Var(name):
                return self._state.variables[name]
            case n.Measure():
                return self.frame.measures[expr]
            case n.Load(view):
                known = {} if self._in_view is None else self._in_view
                if id(expr) not in known:
                    known[id(expr)] = self._load(view)
                return known[id(expr)]
            case n.Apply():
                return self._apply(expr)
        return self._unknowns.sizes[expr]

    def condition(self, expr: n.Expr) -> Formula:
        match expr:
            case n.Apply("not", (inner,)):
                return negated(self.condition(inner))
            case n.Apply("and" | "or" as op, (_, right)):
                first = self._first_test(expr)
                with self._only_if(first if op == "and" else negated(first)):
                    second = self.condition(right)
                return (all_of if op == "and" else any_of)(first, second)
            case n.Apply(op, (a, b)) if op in COMPARISONS and type_of(a) is not FLOAT:
                return compare(op, self.scalar(a), self.scalar(b))
        return at_most(1, self.scalar(expr))

    def _first_test(self, expr: n.Apply) -> Formula:
        with self.checking_arithmetic(self._checks_arithmetic or guards_load(expr)):
            return self.condition(expr.args[0])

    def _apply(self, expr: n.Apply) -> Term:
        op, kind, values = expr.op, type_of(expr), self.values
        if op == "if":
            return self._conditional(expr)
        if FLOAT in (kind, type_of(expr.args[0])):
            limits = {BOOL: (0, 1), INT: INT64, FLOAT: None}[kind]
            return values.on_floats(op, tuple(map(self.scalar, expr.args)), limits)
        if kind is BOOL:
            return values.choose(self.condition(expr), term(1), term(0))
        args = list(map(self.scalar, expr.args))
        if op == "int":
            return args[0]
        if op in _DIVISIONS:
            self.need(negated(equal(args[1], 0)), arithmetic=True)
        elif op in ("<<", ">>"):
            self.need(within(0, args[1], 63), arithmetic=True)
        result = values.apply(op, *args)
        if op in _CAN_OVERFLOW:
            self.need(within(INT_MIN, result, INT_MAX), arithmetic=True)
        return result

    def _conditional(self, expr: n.Apply) -> Term:
        test = self._first_test(expr)
        with self._only_if(test):
            a = self.scalar(expr.args[1])
        with self._only_if(negated(test)):
            b = self.scalar(expr.args[2])
        if type_of(expr) is not FLOAT:
            return self.values.choose(test, a, b)
        truth = self.values.choose(test, term(1), term(0))
        return self.values.on_floats("if", (truth, a, b), None)

    def _load(self, view: n.View) -> Term:
        place, dtype = self.used(view), views.view_type(view).dtype
        if place.param and place.param.role is n.Role.IN:
            if (key := (place.tensor, place.offset, dtype)) not in self._inputs:
                self._inputs[key] = self._element(place.param, place.offset, dtype)
            return self._inputs[key]
        if view not in self._loads:
            self._loads[view] = self._likely_value(place, dtype)
        return self._loads[view]

    def _element(self, param: n.TensorParam, offset: Term, dtype: DType) -> Term:
        value, size = datum(dtype), self.unchecked(views.byte_size(param.ref.type))
        about(value).hints.append(within(0, offset, size - dtype.itemsize))
        self._unknowns.elements[value.atoms[0]] = Element(param.name, offset, dtype)
        return value

    def _likely_value(self, place: Place, dtype: DType) -> Term:
        """An element that may have been written. It is likely to be a copy of an input."""
        if place.tensor in self._copies:
            start, source = self._copies[place.tensor]
            place = source._replace(offset=source.offset + place.offset - start)
        if not place.param or place.param.role is n.Role.OUT:
            return self.computed(dtype)
        return self._element(place.param, place.offset, dtype)

    def computed(self, dtype: DType) -> Term:
        """A value from data. If all inputs hold one number, it is likely to be that number."""
        value, fill = datum(dtype), self._unknowns.fills[dtype.is_float]
        about(value).hints.append(equal(value, fill))
        return value

    def note_copy(self, dst: Place, src: Place) -> None:
        self._copies[dst.tensor] = dst.offset, src

    # Views and events

    def address(self, expr: n.Expr) -> Term:
        with self.checking_arithmetic(True):
            value = self.scalar(expr)
        self._paths.addresses.append((value, self._site.caller))
        return value

    def used(self, view: n.View) -> Place:
        """As `place`, for a view whose tensor the launch must have."""
        place = self.place(view)
        if place.param and place.param.optional:
            self.need(equal(self._unknowns.sizes[n.Given(place.param.name)], 1))
        if views.root(view).type.space.is_local:
            return place
        if not place.param or place.param.role is not n.Role.IN:
            self._paths.protocol += self._state.control
        return place

    def place(self, view: n.View) -> Place:
        """An index is in a guard and in the offset.

        Its loads are followed only once, or x[x[x[i]]] would double the work at each level.
        """
        outer = self._in_view
        self._in_view = {} if outer is None else outer
        place = self._place(view)
        self._in_view = outer
        return place

    def _place(self, view: n.View) -> Place:
        layout = views.layout(view)
        for guard in layout.guards:
            self._guard(guard)
        match layout.anchor:
            case n.Ref(name):
                place = self.frame.places.get(name) or Place(name, None, term(0))
            case n.Reinterpret(base):
                place = self.place(base)
            case n.At(base, rank):
                place, sizes = self.used(base), self._unknowns.sizes
                first = sizes[SERVER] * sizes[RANKS_PER_SERVER]
                last = first + sizes[RANKS_PER_SERVER] - 1
                self.need(within(first, self.address(rank), last))
        offset = self.unchecked(layout.offset) * layout.type.dtype.itemsize
        return place._replace(offset=place.offset + offset)

    def posted(self, view: n.View) -> Place:
        """As `used`, for the NIC. It reaches every rank but its own."""
        own, rank = views.split_peer(view)
        if rank:
            peer, sizes = self.address(rank), self._unknowns.sizes
            self.need(within(0, peer, sizes[RANKS] - 1))
            self.need(negated(equal(peer, sizes[RANK])))
        return self.used(own)

    def _guard(self, guard: views.InRange | views.SameCount) -> None:
        if isinstance(guard, views.SameCount):
            count = term(1)
            for size in map(self.address, guard.shape):
                self.need(at_most(0, size))
                count = self.values.apply("*", count, size)
            self.need(equal(count, self.unchecked(guard.count)))
            return
        start, extent = self.address(guard.start), self.unchecked(guard.extent)
        stop = self.address(guard.stop) if guard.stop else start + 1
        self.need(all_of(at_most(0, start), within(start, stop, extent)))

    def bind(self, frame: Frame, ref: n.Ref, view: n.View) -> None:
        """In `frame`, `ref` stands for `view`."""
        frame.places[ref.name] = self.place(view)
        for measure, value in views.measures(ref, views.view_type(view)).items():
            frame.measures[measure] = self.unchecked(value)

    def event(self, event: n.EventRef) -> None:
        if event.slot:
            self.need(within(0, self.address(event.slot), event.type.slots - 1))
