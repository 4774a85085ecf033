"""Evaluates expressions to terms, views to regions, and events to their slots."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from ascgen.analysis.one_core.accesses import READ, Access, Footprint
from ascgen.analysis.one_core.blocks import uses
from ascgen.analysis.one_core.budget import NEW_OPERATION, NEW_VALUE
from ascgen.analysis.one_core.context import Context
from ascgen.analysis.one_core.races import RaceChecker
from ascgen.analysis.one_core.regions import Item, Region, Root
from ascgen.analysis.one_core.selectors import part_of_buffer
from ascgen.analysis.one_core.state import EventSlots, State, Value
from ascgen.analysis.symbols import MAX_CHOICES, Made, beside
from ascgen.hw.parts import S
from ascgen.ir import nodes as n
from ascgen.ir.scalars import BOOL, FLOAT, type_of
from ascgen.ir.views import new_axes, view_type
from ascgen.ir.walk import remembered
from ascgen.sizes.nodes import ANY, RANK
from ascgen.sizes.operators import COMPARISONS, OPPOSITE
from ascgen.sizes.polynomial import Atom, Term, common_factor, term
from ascgen.sizes.ranges import operator_range

Node = TypeVar("Node")
T = TypeVar("T")
_MAX_TRUTHS = 32


class CaseSplit(Exception):
    """The statement has to run once for each value of `value % modulus`, or of `value`."""

    def __init__(self, value: Term, modulus: int, cases: int) -> None:
        self.key, self.cases = (value, modulus), cases


def varies(code: object, state: State) -> bool:
    """Whether `code` may have another value on another core, though its term does not say so."""
    used = uses(code)
    return used.asks_core or not used.names.isdisjoint(state.varying)


_DEPENDS = object()  # in place of a value that also depends on truths or choices


class _Known(NamedTuple):
    value: Any
    loads: list[Access]  # that give it, and have to be checked each time
    choices: list[tuple[tuple[Term, int], int]]  # that were settled on the way
    node: object  # stays alive, so that no other gets its id


def _path(state: State) -> tuple[object, tuple[tuple[tuple[Term, int], int], ...]]:
    return tuple(state.truths.items()), tuple(state.choices.items())


class Evaluator:
    """A scalar load is an access, so it goes to `races`."""

    def __init__(self, context: Context, races: RaceChecker) -> None:
        self.context, self.races, self._symbols = context, races, context.symbols
        self._tables, self._values = context.tables, context.tables.values
        # How often a value has depended on the truths or the choices of a state.
        self._consulted = 0
        self._loads: list[Access] = []  # all so far
        windows, start = context.module.windows, context.new_state()
        self._windows = {w.ref.name: self.tensor(w.ref, start) for w in windows}

    def cached(self, work: Callable[[Node, State], T], node: Node, state: State) -> T:
        """`work(node, state)`, worked out once for each set of values that its names have."""
        used = uses(node)
        key: tuple[object, ...] = id(node), *map(state.names.get, used.names)
        if used.loads or type(node) is n.Op:  # it makes accesses, which have a trail
            key += self.context.trail, state.waited
        if (known := self._values.get(key)) is _DEPENDS:
            self._consulted += 1
            known = self._values.get((key, *_path(state)))
        if not known:
            return self._worked_out(work, node, state, key)
        for load in known.loads:
            self._check_load(load, state)
        if known.choices:
            state.choices.update(known.choices)
        value: T = known.value
        return value

    def _worked_out(
        self, work: Callable[[Node, State], T], node: Node, state: State, key: object
    ) -> T:
        self.context.budget.spend(NEW_OPERATION if type(node) is n.Op else NEW_VALUE)
        consulted, loads, count = self._consulted, len(self._loads), len(state.choices)
        value, settled = work(node, state), []
        if consulted != self._consulted:
            self._values[key] = _DEPENDS
            truths, choices = _path(state)
            key, settled = (key, truths, choices[:count]), list(choices[count:])
        self._values[key] = _Known(value, self._loads[loads:], settled, node)
        return value

    def argument(self, arg: n.Arg, state: State) -> Value:
        if isinstance(arg, n.EventRef):
            return self.event(arg, state)
        return (
            self.region(arg, state)
            if isinstance(arg, n.View)
            else self.scalar(arg, state)
        )

    # Scalars

    def scalar(self, expr: n.Expr, state: State) -> Term:
        """A truth value is 0 or 1. Of a float, only what it depends on is kept."""
        if type(expr) is n.Const and not isinstance(expr.value, float):
            return term(int(expr.value))
        if type(expr) is n.Var:
            found = state.names[expr.name]
            assert isinstance(found, Term)
            return found
        return self.cached(self._scalar, expr, state)

    def deciding(self, expr: n.Expr, state: State) -> Term:
        """A scalar that decides an address or a branch."""
        value = self.scalar(expr, state)
        self.context.findings.data_dependent |= value.from_data
        return value

    def _scalar(self, expr: n.Expr, state: State) -> Term:
        match expr:
            case n.Const():
                return self._symbols.atom("opaque", (), expr)
            case n.Named(_, value):
                return self.scalar(value, state)
            case n.Apply(_, args):
                return self._apply(expr, [self.scalar(a, state) for a in args], state)
            case n.Measure(view, what, index):
                region = state.names[view]
                assert isinstance(region, Region)
                axis = region.axes[index]
                if what == "shape":
                    return axis.length
                return self._symbols.apply("//", axis.stride, term(region.itemsize))
            case n.Load(view):
                return self._load(view, state)
        return self._tables.size(expr)

    def _load(self, view: n.View, state: State) -> Term:
        region, dtype = self.region(view, state), view_type(view).dtype
        root, limits = region.root, ANY if dtype.is_float else dtype.limits
        changes = root.ref.type.writable
        if changes:
            footprint, trail = Footprint(region, READ), self.context.trail
            self._check_load(self._tables.accesses.get(footprint, S, trail), state)
        # Until one of them waits on a word, the cores are ordered after the same writes of others.
        # So they load the same value from one address of GM, or else the launch has a race.
        varying = changes and (root.is_local or state.waited or region.rank.varying)
        trail = beside(self.context.trail) if changes else ()  # an input never ages
        made = Made(trail, (root, region.rank, dtype, varying))
        facts = dict(from_data=True, varying=varying, range=limits)
        return self._symbols.atom("opaque", (region.offset,), made, **facts)

    def _check_load(self, load: Access, state: State) -> None:
        """A scalar load is complete at once, so it is never in flight."""
        self._loads.append(load)
        self.races.check(state, load)

    def _apply(self, expr: n.Apply, args: list[Term], state: State) -> Term:
        op = expr.op

        def opaque(**facts: Any) -> Term:
            return self._symbols.atom("opaque", tuple(args), op, **facts)

        if op == "if":
            condition, a, b = args
            self.context.findings.data_dependent |= condition.from_data
            if (truth := self.truth(condition, state)) is not None:
                return a if truth else b
            limits = operator_range(op, condition.range, a.range, b.range)
            return opaque(range=limits, multiple=common_factor(a, b))
        if _involves_floats(expr):
            return opaque(range=(0, 1) if type_of(expr) is BOOL else ANY)
        if op in COMPARISONS:
            return self.compare(op, *args)
        if op == "int":
            return args[0]
        if op == "not":
            return term(1) - args[0]
        if op in ("and", "or"):
            decisive = op == "or"
            truths = [self.truth(arg, state) for arg in args]
            if decisive in truths:
                return term(int(decisive))
            unknown = [a for a, t in zip(args, truths, strict=True) if t is None]
            if len(unknown) < 2:
                return unknown[0] if unknown else term(int(not decisive))
            return opaque(range=(0, 1))
        return self._symbols.apply(op, *args)

    def compare(self, op: str, a: Term, b: Term) -> Term:
        if op in ("!=", ">", ">="):
            return term(1) - self.compare(OPPOSITE[op], a, b)
        gap, proves = b - a - 1 if op == "<" else b - a, self._symbols.not_negative
        if proves(gap) and (op != "==" or proves(gap * -1)):
            return term(1)
        if proves(gap * -1 - 1) or (op == "==" and proves(gap - 1)):
            return term(0)
        test = "zero" if op == "==" else "not negative"
        return self._symbols.atom("opaque", (gap,), test, range=(0, 1))

    def truth(self, condition: Term, state: State) -> bool | None:
        """None if the paths of `state` do not settle it."""
        if condition.constant is not None:
            return bool(condition.constant)
        self._consulted += 1
        if (opposite := state.truths.get(condition.opposite)) is not None:
            return not opposite
        if condition in state.truths:
            return state.truths[condition]
        # A test of the remainder that also picks a slot follows that choice.
        for atom in condition.atoms if len(condition.parts) <= 2 else ():
            if atom.tag in ("zero", "not negative"):
                gap = self.chosen(atom.args[0], state, split=False).constant
                if gap is not None:
                    value = term(int(gap == 0 if atom.tag == "zero" else gap >= 0))
                    settled = self._symbols.substituted(condition, atom.term, value)
                    return None if settled.constant is None else bool(settled.constant)
        return None

    def assuming(self, state: State, test: Term, truth: bool) -> list[State]:
        """A new state in which `test` has the value `truth`, unless it cannot."""
        known = self.truth(test, state)
        if known is not None and known != truth:
            return []
        state = state.copy()
        state.diverged |= test.varying
        if known is None:
            state.truths[test] = truth
            if len(state.truths) > _MAX_TRUTHS and not self.context.thorough:
                del state.truths[next(iter(state.truths))]
        return [state]

    def chosen(self, value: Term, state: State, split: bool = True) -> Term:
        """`value` with its small remainders filled in. With `split`, an open one raises CaseSplit."""

        def fill(atom: Atom) -> Term:
            modulus = atom.args[1].constant if atom.kind == "%" else None
            if not modulus or not 0 < modulus <= MAX_CHOICES:
                return atom.term
            self._consulted += 1
            self.context.budget.spend()
            inner = self.chosen(atom.args[0], state, split)
            shift = inner.parts.get((), 0)
            base = inner - shift
            if base.constant is not None:
                return term(shift % modulus)
            if (base, modulus) not in state.choices:
                first = base.replaced(self._in_first_iteration)
                if first is not base and first.atoms and state.choices:
                    # The code before the loop may have picked a part by the loop's start.
                    remainder = self._symbols.apply("%", first, term(modulus))
                    first = self.chosen(remainder, state, split=False)
                if (known := first.constant) is None:
                    if split:
                        raise CaseSplit(base, modulus, modulus)
                    return atom.term
                state.choices[base, modulus] = known % modulus
            return term((state.choices[base, modulus] + shift) % modulus)

        return value.replaced(fill) if value.atoms else value

    def _in_first_iteration(self, atom: Atom) -> Term:
        """`atom` with its loop's start in place of each counter of a first iteration."""
        self.context.budget.spend()
        if atom.kind == "counter" and isinstance(atom.tag, Made):
            if atom.tag.age == "first":
                return atom.args[0].replaced(self._in_first_iteration)
        args = tuple(arg.replaced(self._in_first_iteration) for arg in atom.args)
        return self._symbols.rebuilt(atom, args)

    # Views and events

    def tensor(self, ref: n.Ref, state: State, span: range = range(0)) -> Region:
        """The whole of a tensor that is declared here. A buffer takes the bytes `span`."""
        kind, size = ref.type, ref.type.dtype.itemsize
        extents = [self.scalar(each, state) for each in kind.shape]
        strides = [self.scalar(each, state) * size for each in kind.strides]
        key = ref.name, self.context.trail[-1:]
        root = self._tables.roots.setdefault(key, Root(ref, span))
        empty = root.region(self._tables.size(RANK), (), (), term(0))
        return empty.framed(extents, strides, size)

    def region(self, view: n.View, state: State) -> Region:
        if isinstance(view, n.Ref):
            found = state.names.get(view.name) or self._windows[view.name]
            assert isinstance(found, Region)
            return found
        return self.cached(self._region, view, state)

    def _region(self, view: n.View, state: State) -> Region:
        assert not isinstance(view, n.Ref)
        base = self.region(view.base, state)
        match view:
            case n.At(_, rank):
                peer = self.deciding(rank, state)
                return base.root.region(peer, base.levels, base.axes, base.offset)
            case n.Reshape(_, shape):
                return base.reshaped([self.deciding(size, state) for size in shape])
            case n.Reinterpret(_, dtype) if dtype.itemsize != base.itemsize:
                return base.reinterpreted(self._symbols, dtype.itemsize)
            case n.Index():
                items = tuple(self._items(base, view, state))
                part = self._tables.indexed(base, self._symbols, items)
                return functools.reduce(Region.with_new_axis, new_axes(view), part)
        return base

    def _items(self, base: Region, view: n.Index, state: State) -> Iterable[Item]:
        for index, (axis, item) in enumerate(zip(base.axes, view.picks, strict=False)):
            ends = (item.start, item.stop) if isinstance(item, n.Slice) else (item,)
            terms = [self.deciding(end, state) if end else None for end in ends]
            if index == 0 and part_of_buffer(view):
                terms = [each and self.chosen(each, state) for each in terms]
            if isinstance(item, n.Slice):
                start, stop = terms
                yield start or term(0), stop or axis.length, item.step
            else:
                yield terms[0] or term(0), None, 1

    def event(self, ref: n.EventRef, state: State) -> EventSlots:
        event = state.names[ref.name]
        assert isinstance(event, EventSlots)
        if ref.slot is None:
            return event
        value = self.deciding(ref.slot, state)
        if ref.type.to:  # within one core, all slots of a hand-off act alike
            return event
        value = self.chosen(value, state)
        slot = state.choices.get((value, 0), value.constant)
        if slot is None:
            raise CaseSplit(value, 0, event.slots)
        # A slot that does not exist is the interpreter's to report.
        return event.slot(slot % event.slots)


@remembered
def _involves_floats(expr: n.Apply) -> bool:
    return FLOAT in (type_of(expr), type_of(expr.args[0]))
