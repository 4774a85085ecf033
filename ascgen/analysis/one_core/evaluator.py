"""Expressions, views and events as terms, regions and bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ascgen.analysis.one_core.regions import Region, Root, whole
from ascgen.analysis.one_core.selectors import part_of_buffer
from ascgen.analysis.one_core.state import READ, Access, EventSlots, State
from ascgen.analysis.symbols import FIRST, MAX_CHOICES, Made, Symbols, Trail, beside
from ascgen.hw.chips import VECTOR_CORE
from ascgen.hw.parts import S
from ascgen.ir import nodes as n
from ascgen.ir.scalars import BOOL, FLOAT, type_of
from ascgen.ir.views import view_type
from ascgen.ir.walk import find, remembered, walk
from ascgen.sizes.nodes import ANY, CORE, CORES, RANK, RANKS
from ascgen.sizes.operators import COMPARISONS
from ascgen.sizes.polynomial import Atom, Term, term
from ascgen.sizes.ranges import Bounds

Node = TypeVar("Node")
T = TypeVar("T")


@remembered
def inputs(code: object) -> tuple[frozenset[str], bool]:
    """The names that `code` uses, and whether it asks which core it is on."""
    nodes = list(walk(code))
    names = {each.name for each in nodes if isinstance(each, (n.Var, n.Ref))}
    names |= {each.view for each in nodes if isinstance(each, n.Measure)}
    return frozenset(names), CORE in find(code, n.Builtin)


class Choice(Exception):
    """The statement has to run once for each value of `value % modulus`, or of `value`."""

    def __init__(self, value: Term, modulus: int, count: int) -> None:
        self.key, self.count = (value, modulus), count


def _involves_floats(expr: n.Apply) -> bool:
    return FLOAT in (type_of(expr), type_of(expr.args[0]))


class Values:
    """`trail` is the statement that is being run, and `steered` whether data has decided anything."""

    def __init__(self, module: n.Module, kernel: n.Kernel) -> None:
        self.symbols, self.module, self.kernel = Symbols(), module, kernel
        self.trail: Trail = ()
        self.steered = False
        self._bounds = Bounds(module.dims, module.constraints)
        self._multiples = {n.Dim(dim.name): dim.multiple_of for dim in module.dims}
        self._bits: dict[object, int] = {}
        self._facts: dict[object, Any] = {}
        self._roots: dict[object, Root] = {}
        self._values: dict[object, Any] = {}
        # How often a value has depended on more of a state than its names.
        self._consulted = 0
        self._indexed: dict[object, Region] = {}
        self._windows = {
            w.ref.name: self.tensor(w.ref, State()) for w in module.windows
        }

    def once(self, function: Callable[[Node], T], node: Node) -> T:
        """`function(node)` for a node of the module, which the analysis meets many times."""
        if (key := (function, id(node))) not in self._facts:
            self._facts[key] = function(node)
        found: T = self._facts[key]
        return found

    def _recalled(
        self, work: Callable[[Node, State], T], node: Node, state: State
    ) -> T:
        """`work(node, state)`, worked out once for each set of values that its names have."""
        key = id(node), *map(state.names.get, inputs(node)[0])
        found: T | None = self._values.get(key)
        if found is None:
            before, found = self._consulted, work(node, state)
            if before == self._consulted:
                self._values[key] = found
        return found

    def touch(self, state: State, *accesses: Access) -> None:
        raise NotImplementedError

    def tensor(self, ref: n.Ref, state: State, ub: range | None = None) -> Region:
        kind, size = ref.type, ref.type.dtype.itemsize
        extents = [self.scalar(each, state) for each in kind.shape]
        strides = [self.scalar(each, state) * size for each in kind.strides]
        new = Root(ref, ub)
        root = self._roots.setdefault((ref.name, self.trail[-1:]), new)
        return whole(root, self.size(RANK), extents, strides, size)

    def size(self, expr: n.Dim | n.Builtin | n.Epoch | n.Given) -> Term:
        if expr in self._facts:
            return term(self._facts[expr])
        above = (
            {CORE: CORES, RANK: RANKS}.get(expr)
            if isinstance(expr, n.Builtin)
            else None
        )
        highs = [[self.size(above) - 1]] if above else []
        multiple = self._multiples.get(expr, 1) if isinstance(expr, n.Dim) else 1
        limits = self._bounds.of(expr)
        made = self.symbols.atom(
            "size",
            (),
            expr,
            range=limits,
            highs=highs,
            multiple=multiple,
            varying=expr == CORE,
        )
        return term(self._facts.setdefault(expr, made))

    def steering(self, expr: n.Expr, state: State) -> Term:
        value = self.scalar(expr, state)
        self.steered |= value.from_data
        return value

    def scalar(self, expr: n.Expr, state: State) -> Term:
        """A truth value is 0 or 1. Of a float, only what it depends on is kept."""
        return self._recalled(self._scalar, expr, state)

    def _scalar(self, expr: n.Expr, state: State) -> Term:
        match expr:
            case n.Const(float()):
                return self.symbols.atom("opaque", (), expr)
            case n.Const(value):
                return term(int(value))
            case n.Named(_, value):
                return self.scalar(value, state)
            case n.Var(name):
                found = state.names[name]
                assert isinstance(found, Term)
                return found
            case n.Dim() | n.Builtin() | n.Epoch() | n.Given():
                return self.size(expr)
            case n.Measure(view, what, index):
                region = state.names[view]
                assert isinstance(region, Region)
                axis = region.axes[index]
                return (
                    axis.length
                    if what == "shape"
                    else self.symbols.apply("//", axis.stride, term(region.itemsize))
                )
            case n.Load(view):
                return self._load(view, state)
        assert isinstance(expr, n.Apply)
        return self._apply(expr, [self.scalar(arg, state) for arg in expr.args], state)

    def _load(self, view: n.View, state: State) -> Term:
        region, dtype = self.region(view, state), view_type(view).dtype
        self._consulted += 1
        self.touch(state, Access(region, READ, S, self.trail))
        root, limits = region.root, ANY if dtype.is_float else dtype.limits
        # Until one of them waits on a word, the cores are ordered after the same writes of others.
        # So they load the same value from one address of GM, or else the launch has a race.
        varying = root.writable and (
            root.ub is not None or state.waited or region.rank.varying
        )
        trail = beside(self.trail) if root.writable else ()
        made = Made(trail, (root, region.rank, dtype, varying))
        return self.symbols.loaded(made, region.offset, varying, limits)

    def _apply(self, expr: n.Apply, args: list[Term], state: State) -> Term:
        op, symbols = expr.op, self.symbols
        if op == "if":
            self.steered |= args[0].from_data
            if (truth := self.truth(args[0], state)) is not None:
                return args[1 if truth else 2]
            (p, q), (r, s) = args[1].range, args[2].range
            multiple = math.gcd(args[1].multiple, args[2].multiple) or 1
            return symbols.atom(
                "opaque",
                tuple(args),
                op,
                range=(min(p, r), max(q, s)),
                multiple=multiple,
            )
        if self.once(_involves_floats, expr):
            return symbols.atom(
                "opaque",
                tuple(args),
                op,
                range=(0, 1) if type_of(expr) is BOOL else ANY,
            )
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
            open_ = [
                arg for arg, truth in zip(args, truths, strict=True) if truth is None
            ]
            if len(open_) < 2:
                return open_[0] if open_ else term(int(not decisive))
            return symbols.atom("opaque", tuple(args), op, range=(0, 1))
        return symbols.apply(op, *args)

    def compare(self, op: str, a: Term, b: Term) -> Term:
        if op in ("!=", ">", ">="):
            return term(1) - self.compare({"!=": "==", ">": "<=", ">=": "<"}[op], a, b)
        gap, proves = b - a - (op == "<"), self.symbols.not_negative
        if proves(gap) and (op != "==" or proves(gap * -1)):
            return term(1)
        if proves(gap * -1 - 1) or (op == "==" and proves(gap - 1)):
            return term(0)
        return self.symbols.atom(
            "opaque", (gap,), "zero" if op == "==" else "not negative", range=(0, 1)
        )

    def truth(self, condition: Term, state: State) -> bool | None:
        if condition.constant is not None:
            return bool(condition.constant)
        self._consulted += 1
        if (opposite := state.truths.get(term(1) - condition)) is not None:
            return not opposite
        if condition in state.truths:
            return state.truths[condition]
        # A test of the remainder that also picks a slot follows that choice.
        for atom in condition.atoms if len(condition.parts) <= 2 else ():
            if atom.tag in ("zero", "not negative"):
                gap = self.chosen(atom.args[0], state, insist=False).constant
                if gap is not None:
                    value = term(int(gap == 0 if atom.tag == "zero" else gap >= 0))
                    settled = self.symbols.substituted(
                        condition, term(atom), value
                    ).constant
                    return None if settled is None else bool(settled)
        return None

    def chosen(self, value: Term, state: State, insist: bool = True) -> Term:
        """`value` with its small remainders filled in. Raises Choice for one that is open."""

        def fill(atom: Atom) -> Term:
            modulus = atom.args[1].constant if atom.kind == "%" else None
            if not modulus or not 0 < modulus <= MAX_CHOICES:
                return term(atom)
            self._consulted += 1
            inner = self.chosen(atom.args[0], state, insist)
            shift = inner.parts.get((), 0)
            base = inner - shift
            if base.constant is not None:
                return term(shift % modulus)
            if (base, modulus) not in state.choices:
                known = self._on_first_turn(base)
                if known is None:
                    if insist:
                        raise Choice(base, modulus, modulus)
                    return term(atom)
                state.choices[base, modulus] = known % modulus
            return term((state.choices[base, modulus] + shift) % modulus)

        return value.replaced(fill) if value.atoms else value

    def _on_first_turn(self, value: Term) -> int | None:
        def start(atom: Atom) -> Term:
            if (
                atom.kind == "counter"
                and isinstance(atom.tag, Made)
                and atom.tag.age == FIRST
            ):
                return atom.args[0].replaced(start)
            return self.symbols.rebuilt(
                atom, tuple(arg.replaced(start) for arg in atom.args)
            )

        return value.replaced(start).constant

    def region(self, view: n.View, state: State) -> Region:
        return self._recalled(self._region, view, state)

    def _region(self, view: n.View, state: State) -> Region:
        if isinstance(view, n.Ref):
            found = state.names.get(view.name) or self._windows[view.name]
            assert isinstance(found, Region)
            return found
        base, symbols = self.region(view.base, state), self.symbols
        match view:
            case n.At(_, rank):
                return Region(
                    base.root,
                    self.steering(rank, state),
                    base.levels,
                    base.axes,
                    base.offset,
                )
            case n.Reshape(_, shape):
                extents = [self.steering(size, state) for size in shape]
                strides = [
                    math.prod(extents[i + 1 :], start=term(base.itemsize))
                    for i in range(len(shape))
                ]
                return base.framed(extents, strides, base.itemsize)
            case n.Reinterpret(_, dtype) if dtype.itemsize != base.itemsize:
                *outer, last = base.axes
                length = symbols.apply(
                    "//", last.length * base.itemsize, term(dtype.itemsize)
                )
                strides = [*(axis.stride for axis in outer), term(dtype.itemsize)]
                return base.framed(
                    [*(axis.length for axis in outer), length], strides, dtype.itemsize
                )
            case n.Index():
                items = tuple(self._items(base, view, state))
                if (base, items) not in self._indexed:
                    self._indexed[base, items] = base.indexed(symbols, items)
                return self._indexed[base, items]
        return base

    def _items(
        self, base: Region, view: n.Index, state: State
    ) -> Iterable[tuple[Term, Term | None, int]]:
        for index, (axis, item) in enumerate(zip(base.axes, view.items, strict=False)):
            ends = [item.start, item.stop] if isinstance(item, n.Slice) else [item]
            terms = [self.steering(end, state) if end else None for end in ends]
            if index == 0 and self.once(part_of_buffer, view):
                terms = [each and self.chosen(each, state) for each in terms]
            if isinstance(item, n.Slice):
                yield terms[0] or term(0), terms[1] or axis.length, item.step
            else:
                yield terms[0] or term(0), None, 1

    def event(self, ref: n.EventRef, state: State) -> EventSlots:
        slots = state.names[ref.name]
        assert isinstance(slots, EventSlots)
        if ref.slot is None:
            return slots
        value = self.chosen(self.steering(ref.slot, state), state)
        slot = state.choices.get((value, 0), value.constant)
        if slot is None:
            raise Choice(value, 0, slots.slots)
        # A slot that does not exist is the interpreter's to report.
        return slots._replace(first=slots.first + slot % slots.slots, slots=1)

    def bit(self, event: EventSlots, slot: int = 0) -> int:
        return self.bit_for((event.src, event.dst, event.key, event.first + slot))

    def bit_for(self, key: object) -> int:
        """A bit of the masks in `State.flight`, above those of the pipes."""
        return self._bits.setdefault(key, 1 << len(VECTOR_CORE.pipes) + len(self._bits))
