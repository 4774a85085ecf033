"""Puts questions to z3, within a budget that counts its steps and not its time."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from ascgen.analysis.bounds.formulas import (
    FloatHint,
    Formula,
    Junction,
    Test,
    all_of,
    at_most,
    atoms_in,
    conjuncts,
    implies,
    meaning,
    negated,
)
from ascgen.sizes.nodes import Range
from ascgen.sizes.polynomial import Atom, Product, Term

# In z3's units of resources, of which it uses about a million in a second.
_BUDGET, _PER_QUESTION = 800_000, 60_000
# What it costs to write down and to read a question, which z3 does not count.
_PER_CALL, _PER_CHECK, _PER_CONDITION, _CHARACTERS_PER_UNIT = 1500, 500, 5, 4
# z3's older solver for arithmetic, which gives up less often on linear questions.
_SIMPLEX = 2
_MAX_PAIRS = 32  # of products that are compared
_ORDER = operator.attrgetter("order")


def _number(value: float) -> str:
    return str(int(value)) if value >= 0 else f"(- {-int(value)})"


class Script:
    """SMT-LIB text. Names count from the start, so that equal questions have equal text.

    If it is `linear`, each product of atoms is one more unknown. That loses facts and adds none.
    """

    def __init__(self, linear: bool = False, hints: bool = False) -> None:
        self._linear, self._hints = linear, hints
        self.names: dict[object, str] = {}
        self._lines: list[str] = []
        self._pending: list[Formula] = []

    def add(self, formulas: Iterable[Formula]) -> None:
        self._pending += formulas
        while self._pending:
            if (formula := self._pending.pop()) is not True:
                self._lines.append(f"(assert {self.formula(formula)})")

    def take(self) -> str:
        """The text that has been added since the last call."""
        self.add(())
        text, self._lines = "\n".join(self._lines), []
        return text

    def compare_products(self) -> bool:
        """Says how each two products with a common factor compare. False if there are none, or many.

        That gives `t // n < m` from `t < m * n`, as in a loop over the tiles of a matrix.
        """
        self.add(())
        others: dict[Atom, list[Atom]] = defaultdict(list)
        for product in self.names:
            if type(product) is tuple and len(product) == 2:
                for factor, other in dict.fromkeys([product, product[::-1]]):
                    others[factor].append(other)
        pairs = [
            (factor.term, x.term + y.term * sign)
            for factor, each in others.items()
            for x, y in itertools.combinations(each, 2)
            for sign in (1, -1)
        ]
        if not 0 < len(pairs) <= _MAX_PAIRS:
            return False
        for (factor, gap), a, b in itertools.product(pairs, (1, -1), (1, -1)):
            signs = all_of(at_most(0, factor * a), at_most(0, gap * b))
            self.add([implies(signs, at_most(0, factor * gap * (a * b)))])
        return True

    def named(self, formula: Formula) -> str:
        """The name of a new constant that has the value of `formula`."""
        body = self.formula(formula)
        self.names[object()] = name = f"g{len(self.names)}"
        self._lines.append(f"(declare-const {name} Bool) (assert (= {name} {body}))")
        return name

    def formula(self, formula: Formula) -> str:
        match formula:
            case Test(relation, value):
                return f"({relation} {self.term(value)} 0)"
            case FloatHint(text, terms):
                return text.format(*map(self.term, terms))
            case Junction(op, parts):
                if formula not in self.names:
                    neutral = self.formula(op == "and")
                    body = " ".join([neutral, *map(self.formula, parts)])
                    self.names[formula] = name = f"c{len(self.names)}"
                    self._lines.append(f"(define-fun {name} () Bool ({op} {body}))")
                return self.names[formula]
        return "true" if formula else "false"

    def term(self, value: Term) -> str:
        parts = []
        for product, c in value.parts.items():
            if not product:
                parts.append(_number(c))
            else:
                text = self._product(product)
                parts.append(text if c == 1 else f"(* {_number(c)} {text})")
        return f"(+ {' '.join(parts)})" if len(parts) > 1 else "".join(parts) or "0"

    def _product(self, product: Product) -> str:
        if len(product) == 1:
            return self._atom(product[0])
        if not self._linear:
            return f"(* {' '.join(map(self._atom, product))})"
        if product not in self.names:
            self._declare(product, product[0].kind, Term({product: 1}).range)
        return self.names[product]

    def _atom(self, atom: Atom) -> str:
        if atom not in self.names:
            self._declare(atom, atom.kind, atom.range)
            self._pending += meaning(atom).facts
            self._pending += meaning(atom).hints if self._hints else ()
        return self.names[atom]

    def _declare(self, key: object, sort: str, limits: Range) -> None:
        self.names[key] = name = f"x{len(self.names)}"
        self._lines.append(f"(declare-const {name} {sort})")
        for relation, end in zip((">=", "<="), limits, strict=True):
            if not math.isinf(end):
                self._lines.append(f"(assert ({relation} {name} {_number(end)}))")


class Solver:
    """Once its budget is spent, it proves nothing and finds nothing."""

    def __init__(self, effort: int = 1) -> None:
        self._left, self._limit = _BUDGET * effort, _PER_QUESTION * effort
        self._context: Any = None
        self._counted = 0
        self._answers: dict[str, bool | None] = {}
        self._proved: dict[str, set[str] | None] = {}
        self._atoms: dict[Formula, frozenset[Atom]] = {}

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    def following_linearly(
        self, path: Sequence[Formula], goals: Iterable[Formula], thorough: bool = True
    ) -> set[Formula]:
        """Those of `goals` that a quick attempt proves.

        Most need only a few parts of `path`. That question is short, and is often the same for each
        call of a helper and each dtype. If `thorough`, the other goals get all related parts.
        """
        goals, proved, asked = list(dict.fromkeys(goals)), set[Formula]([True]), None
        choices = [self._defining, self._related] if thorough else [self._defining]
        for choose in choices:
            if self.is_spent or not (goals := [g for g in goals if g not in proved]):
                break
            if (parts := choose(path, goals)) != asked:
                proved |= self._implied(asked := parts, goals)
        return proved

    def following_by_factors(
        self, path: Sequence[Formula], goals: list[Formula]
    ) -> set[Formula]:
        """Those of `goals` that follow linearly once products with a common factor are compared."""
        if not goals or self.is_spent or self._for_factors.is_spent:
            return set()
        own = self._for_factors
        return own._implied(own._related(path, goals), goals, by_factors=True)

    @functools.cached_property
    def _for_factors(self) -> Solver:
        """With a context and a budget of its own, an attempt that fails changes no other answer."""
        return Solver(self._limit // _PER_QUESTION)

    def _implied(
        self, parts: list[Formula], goals: list[Formula], by_factors: bool = False
    ) -> set[Formula]:
        script = Script(linear=True)
        script.add(parts)
        names = list(map(script.named, goals))
        if by_factors and not script.compare_products():
            return set()
        if (text := self._text(script)) not in self._proved:
            self._proved[text] = self._unrefuted(text, names)
        if (proved := self._proved[text]) is not None:
            return {g for g, name in zip(goals, names, strict=True) if name in proved}
        # One of them may be too hard.
        singles = ([g] for g in goals if len(goals) > 1 and not self.is_spent)
        return set[Formula]().union(
            *(self._implied(parts, each, by_factors) for each in singles)
        )

    def _unrefuted(self, text: str, names: Sequence[str]) -> set[str] | None:
        """The `names` that are true in every model of `text`. One model often refutes several."""
        import z3

        solver = self._start(text, linear=True)
        left = {name: z3.Bool(name, self._context) for name in names}
        while left:
            solver.from_string(f"(assert (not (and true {' '.join(left)})))")
            if not (possible := self._check(solver)):
                return None if possible is None else set(left)
            model = solver.model()
            left = {k: goal for k, goal in left.items() if z3.is_true(model[goal])}
        return set()

    def follows(self, path: Sequence[Formula], goal: Formula) -> bool | None:
        """Whether `goal` holds wherever all of `path` does. None if the solver gives up."""
        if self.is_spent:
            return None
        related = self._related(path, [goal])
        possible = self._is_possible([*related, negated(goal)])
        if possible and len(related) < len(list(conjuncts(path))):
            possible = self._is_possible([*path, negated(goal)])
        return None if possible is None else not possible

    def _related(
        self, path: Sequence[Formula], goals: Iterable[Formula]
    ) -> list[Formula]:
        """The parts of `path` that share atoms with `goals`, directly or through other parts."""
        parts = list(conjuncts(path))
        self._left -= _PER_CONDITION * len(parts)
        atoms = set[Atom]().union(*map(self._atoms_of, goals))
        rest = list(map(self._atoms_of, parts))
        while met := [each for each in rest if not atoms.isdisjoint(each)]:
            rest = [each for each in rest if atoms.isdisjoint(each)]
            atoms.update(*met)
        return [p for p in parts if p is False or not atoms.isdisjoint(self._atoms[p])]

    def _defining(self, path: Sequence[Formula], goals: list[Formula]) -> list[Formula]:
        """The parts of `path` whose newest atom `goals` use, directly or through other such parts."""
        parts = list(conjuncts(path))
        self._left -= _PER_CONDITION * len(parts)
        atoms = set[Atom]().union(*map(self._atoms_of, goals))
        newest = {p: max(self._atoms_of(p), key=_ORDER, default=None) for p in parts}
        chosen = set()
        for part in sorted(parts, key=lambda p: -getattr(newest[p], "order", 0)):
            if newest[part] is None or newest[part] in atoms:
                chosen.add(part)
                atoms |= self._atoms[part]
        return [part for part in parts if part in chosen]

    def _atoms_of(self, formula: Formula) -> frozenset[Atom]:
        if formula not in self._atoms:
            found = atoms_in([formula], lambda atom: meaning(atom).facts)
            self._atoms[formula] = frozenset(found)
        return self._atoms[formula]

    def _is_possible(self, formulas: Sequence[Formula]) -> bool | None:
        script = Script()
        script.add(formulas)
        if (text := self._text(script)) not in self._answers:
            self._answers[text] = self._check(self._start(text))
        return self._answers[text]

    def solve(
        self, formulas: Sequence[Formula], wanted: Sequence[Term]
    ) -> dict[Term, int | Fraction] | None:
        """Values of `wanted` with which `formulas` and all hints hold, if it finds some."""
        if self.is_spent:
            return None
        script = Script(hints=True)
        script.add(formulas)
        for value in wanted:
            script.term(value)
        if not self._check(solver := self._start(self._text(script))):
            return None
        model = solver.model()
        numbers = {
            each.name(): _value(model[each])
            for each in model.decls()
            if not each.arity()
        }

        def value_of(value: Term) -> int | Fraction:
            return sum(
                c * math.prod(numbers.get(script.names[atom], 0) for atom in product)
                for product, c in value.parts.items()
            )

        return {value: value_of(value) for value in wanted}

    def _text(self, script: Script) -> str:
        text = script.take()
        self._left -= len(text) // _CHARACTERS_PER_UNIT
        return text

    def _start(self, text: str, linear: bool = False) -> Any:
        import z3  # it is slow to load, and ranges alone prove many kernels

        # z3's answers depend on what a context has seen, so no other solver shares it.
        self._context = self._context or z3.Context()
        # The default solver picks its methods with timeouts.
        solver = z3.SimpleSolver(ctx=self._context)
        solver.set("rlimit", min(self._limit, (1 << 32) - 1), "ctrl_c", False)
        if linear:
            solver.set("arith.solver", _SIMPLEX)
        solver.from_string(text)
        self._left -= _PER_CALL
        return solver

    def _check(self, solver: Any) -> bool | None:
        import z3

        answer = solver.check()
        counted = solver.statistics().get_key_value("rlimit count")
        self._left -= _PER_CHECK + (counted - self._counted) % (1 << 32)
        self._counted = counted
        return None if answer == z3.unknown else answer == z3.sat


def _value(number: Any) -> int | Fraction:
    import z3

    if z3.is_int_value(number):
        return int(number.as_long())
    if z3.is_algebraic_value(number):
        number = number.approx(20)
    return Fraction(number.as_fraction()) if z3.is_rational_value(number) else 0
