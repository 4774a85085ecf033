"""Makes the atoms: sizes, operators, loop counters, and values that only the run knows.

A *trail* says where something happened: the statements around it, from the kernel down. When a
loop repeats, the symbols that were made inside it *age*, so that they differ from the new iteration's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple

from ascgen.sizes.nodes import ANY, Range
from ascgen.sizes.operators import OPERATORS
from ascgen.sizes.polynomial import Atom, Term, common_factor, term
from ascgen.sizes.prover import Prover
from ascgen.sizes.ranges import operator_range

Trail = tuple[int, ...]
Age = Literal["first", "later", "earlier", "gone"]
MAX_CHOICES = 8  # the most values that are followed one by one
_FACTS = "range", "multiple", "from_data", "varying"  # of an opaque atom
_MAX_PARTS = 32  # of a polynomial; a longer one becomes an atom


class Made(NamedTuple):
    """The tag of a symbol. A counter is of the first or a later iteration, and then ages."""

    trail: Trail
    what: Hashable
    age: Age = "first"


def beside(trail: Trail) -> Trail:
    """A trail that ages with the loops around a statement, but not with the statement itself."""
    return *trail[:-1], -trail[-1]


def _from_zero(value: Term) -> Range:
    """The range of a term that is proved not to be negative, which the range alone may not show."""
    return max(value.range[0], 0), value.range[1]


class Symbols(Prover):
    """The atoms of one analysis, and proofs about them. `spend` is called for each step of those."""

    def __init__(self, spend: Callable[[], None]) -> None:
        super().__init__()
        self._spend = spend
        self._atoms: dict[object, Atom] = {}

    def _by_bounds(self, value: Term, depth: int) -> bool:
        self._spend()
        return super()._by_bounds(value, depth)

    def atom(
        self, kind: str, args: tuple[Term, ...] = (), tag: object = None, **facts: Any
    ) -> Term:
        key = kind, args, tag
        if key not in self._atoms:
            self._spend()
            for fact in "from_data", "varying":
                facts[fact] = facts.get(fact) or any(getattr(a, fact) for a in args)
            self._atoms[key] = Atom(kind, args, tag, **facts)
        return self._atoms[key].term

    def unknown(
        self,
        made: Made,
        from_data: bool,
        varying: bool,
        limits: Range = ANY,
        multiple: int = 1,
    ) -> Term:
        tag = Made(
            made.trail, (made.what, from_data, varying, limits, multiple), made.age
        )
        if known := self._atoms.get(("opaque", (), tag)):
            return known.term
        sources = dict(from_data=from_data, varying=varying)
        return self.atom("opaque", (), tag, range=limits, multiple=multiple, **sources)

    def one_of(self, made: Made, values: Sequence[Term], varying: bool) -> Term:
        """An unknown of which only that is known which holds for all of `values`."""
        return self.unknown(
            made,
            any(v.from_data for v in values),
            varying or any(v.varying for v in values),
            (min(v.range[0] for v in values), max(v.range[1] for v in values)),
            common_factor(*values),
        )

    def counter(self, made: Made, start: Term, stop: Term, step: Term) -> Term:
        args = start, stop, step
        if known := self._atoms.get(("counter", args, made)):
            return known.term
        up, down = self.not_negative(step), self.not_negative(step * -1)
        near = [[start + step if made.age == "later" else start]]
        far = [[stop - 1 if up else stop + 1]]
        if made.age == "first":
            far.insert(0, [start])
        elif made.age == "earlier":
            later = self.counter(made._replace(age="later"), start, stop, step)
            far.insert(0, [later - step])
        lows, highs = (near, far) if up else (far, near) if down else ([], [])
        low = max((each[0].range[0] for each in lows), default=-math.inf)
        high = min((each[0].range[1] for each in highs), default=math.inf)
        facts = dict(range=(low, max(low, high)), multiple=common_factor(start, step))
        return self.atom("counter", args, made, lows=lows, highs=highs, **facts)

    def apply(self, op: str, *args: Term) -> Term:
        """An integer operator. Where it has no value the kernel stops, so anything will do."""
        values = [arg.constant for arg in args]
        if None not in values:
            try:
                return term(int(OPERATORS[op].meaning(*values)))
            except (ArithmeticError, ValueError):
                return self.atom(op, args)
        if len(args) == 1:
            negated = args[0] * -1
            if op == "abs":
                return self.apply("max", args[0], negated)
            return negated - 1 if op == "~" else negated
        a, b = args
        number = values[1]
        if op in ("+", "-", "*"):
            result: Term = OPERATORS[op].meaning(a, b)
            if len(result.parts) > _MAX_PARTS:
                return self.atom(op, args, range=result.range)
            return result
        if op in ("<<", ">>") and number is not None and 0 <= number < 63:
            return self.apply("*" if op == "<<" else "//", a, term(1 << number))
        if op == "&" and number and number > 0 and not number & (number + 1):
            return self.apply("%", a, b + 1)
        if op == "align_up":
            return self.apply("cdiv", a, b) * b
        if op in ("min", "max"):
            return self._extreme(op, a, b)
        if op in ("//", "cdiv", "%") and self.not_negative(b):
            return self._remainder(a, b) if op == "%" else self._quotient(op, a, b)
        return self.atom(op, args)

    def _extreme(self, op: str, a: Term, b: Term) -> Term:
        for small, large in (a, b), (b, a):
            if self.at_most(small, large):
                return small if op == "min" else large
        one_of, both = [[a, b]], [[a], [b]]
        lows, highs = (one_of, both) if op == "min" else (both, one_of)
        limits = operator_range(op, a.range, b.range)
        facts = dict(range=limits, multiple=common_factor(a, b))
        return self.atom(op, (a, b), lows=lows, highs=highs, **facts)

    def _quotient(self, op: str, a: Term, b: Term) -> Term:
        if number := b.constant:
            whole = a.divisible_part(number)
            if whole.parts:
                return whole + self.apply(op, a - whole * number, b)
        if not self.not_negative(a):
            return self.atom(op, (a, b))
        least = 1 if op == "cdiv" and self.not_negative(a - 1) else 0
        _, most = operator_range(op, _from_zero(a), _from_zero(b))
        multiple = a.multiple // number if number and not a.multiple % number else 1
        facts = dict(range=(least, max(most, least)), multiple=multiple or 1)
        return self.atom(op, (a, b), highs=[[a]], **facts)

    def _remainder(self, a: Term, b: Term) -> Term:
        if number := b.constant:
            a = Term({p: c % number for p, c in a.parts.items()})
            if a.constant is not None:
                return a
        multiple = common_factor(a, b)
        limits = operator_range("%", a.range, _from_zero(b))
        return self.atom("%", (a, b), highs=[[b - 1]], range=limits, multiple=multiple)

    def rebuilt(
        self, atom: Atom, args: tuple[Term, ...], made: Made | None = None
    ) -> Term:
        """`atom` with other arguments, and perhaps another tag."""
        tag: Any = made or atom.tag
        if args == atom.args and tag == atom.tag:
            return atom.term
        if atom.kind == "counter":
            return self.counter(tag, *args)
        if atom.kind == "opaque":
            facts = {name: getattr(atom, name) for name in _FACTS}
            return self.atom(atom.kind, args, tag, **facts)
        return self.apply(atom.kind, *args)

    def substituted(self, value: Term, old: Term, new: Term) -> Term:
        def change(atom: Atom) -> Term:
            if atom.term == old:
                return new
            if not atom.args:
                return atom.term
            self._spend()
            args = tuple(self.substituted(arg, old, new) for arg in atom.args)
            return self.rebuilt(atom, args)

        return value.replaced(change)
