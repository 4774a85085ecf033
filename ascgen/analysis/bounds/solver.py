"""Puts questions to z3, within a budget that counts its steps and not its time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from ascgen.analysis.bounds.formulas import (
    FloatHint,
    Formula,
    Junction,
    Test,
    atoms_in,
    conjuncts,
    meaning,
    negated,
)
from ascgen.sizes.nodes import Range
from ascgen.sizes.polynomial import Atom, Product, Term

# In z3's units of resources, of which it uses about a million in a second.
_BUDGET, _PER_QUESTION = 800_000, 60_000
# What it costs to write down and to read a question, which z3 does not count.
_PER_CALL, _PER_CONDITION, _CHARACTERS_PER_UNIT = 2000, 5, 4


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
        self._atoms: dict[Formula, frozenset[Atom]] = {}

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    def follows_linearly(self, path: Sequence[Formula], goal: Formula) -> bool:
        """A quick attempt at a proof."""
        if goal is True or self.is_spent:
            return goal is True
        related = self._related(path, goal)
        return self._is_possible([*related, negated(goal)], linear=True) is False

    def follows(self, path: Sequence[Formula], goal: Formula) -> bool | None:
        """Whether `goal` holds wherever all of `path` does. None if the solver gives up."""
        if self.is_spent:
            return None
        related = self._related(path, goal)
        possible = self._is_possible([*related, negated(goal)], linear=False)
        if possible and len(related) < len(list(conjuncts(path))):
            possible = self._is_possible([*path, negated(goal)], linear=False)
        return None if possible is None else not possible

    def _related(self, path: Sequence[Formula], goal: Formula) -> list[Formula]:
        """The parts of `path` that share atoms with `goal`, directly or through other parts."""
        parts = list(conjuncts(path))
        self._left -= _PER_CONDITION * len(parts)
        atoms, rest = set(self._atoms_of(goal)), list(map(self._atoms_of, parts))
        while met := [each for each in rest if not atoms.isdisjoint(each)]:
            rest = [each for each in rest if atoms.isdisjoint(each)]
            atoms.update(*met)
        return [p for p in parts if p is False or not atoms.isdisjoint(self._atoms[p])]

    def _atoms_of(self, formula: Formula) -> frozenset[Atom]:
        if formula not in self._atoms:
            found = atoms_in([formula], lambda atom: meaning(atom).facts)
            self._atoms[formula] = frozenset(found)
        return self._atoms[formula]

    def _is_possible(self, formulas: Sequence[Formula], linear: bool) -> bool | None:
        script = Script(linear)
        script.add(formulas)
        text = script.take()
        self._left -= len(text) // _CHARACTERS_PER_UNIT
        if text not in self._answers:
            self._answers[text] = self._check(text)[0]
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
        text = script.take()
        self._left -= len(text) // _CHARACTERS_PER_UNIT
        possible, solver = self._check(text)
        if not possible:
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

    def _check(self, text: str) -> tuple[bool | None, Any]:
        import z3  # it is slow to load, and ranges alone prove many kernels

        # z3's answers depend on what a context has seen, so no other solver shares it.
        self._context = self._context or z3.Context()
        # The default solver picks its methods with timeouts.
        solver = z3.SimpleSolver(ctx=self._context)
        solver.set("rlimit", min(self._limit, (1 << 32) - 1), "ctrl_c", False)
        solver.from_string(text)
        answer = solver.check()
        counted = solver.statistics().get_key_value("rlimit count")
        self._left -= _PER_CALL + (counted - self._counted) % (1 << 32)
        self._counted = counted
        return None if answer == z3.unknown else answer == z3.sat, solver


def _value(number: Any) -> int | Fraction:
    import z3

    if z3.is_int_value(number):
        return int(number.as_long())
    if z3.is_algebraic_value(number):
        number = number.approx(20)
    return Fraction(number.as_fraction()) if z3.is_rational_value(number) else 0
