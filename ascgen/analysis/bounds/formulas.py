"""Conditions on polynomials, and what is known of each of their atoms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.sizes.polynomial import Atom, Term, term


class Test(NamedTuple):
    """Compares `value` with zero, by ">=", "=" or "distinct"."""

    relation: str
    value: Term


class FloatHint(NamedTuple):
    """A relation of floats, as if they were real numbers: SMT-LIB text with a {} for each term."""

    text: str
    terms: tuple[Term, ...]


@dataclass(eq=False)
class Junction:
    """The "and" or the "or" of its parts."""

    op: str
    parts: list[Formula]


Formula = bool | Test | FloatHint | Junction


@dataclass(eq=False)
class Meaning:
    """The tag of an atom.

    Some value of the atom meets its `facts` whatever the older atoms are, so they rule out no run.
    `hints` may be false. They only guide the search for an input, which a launch then judges.
    """

    sources: list[Term | Formula] = field(default_factory=list)  # decide its value
    facts: list[Formula] = field(default_factory=list)
    hints: list[Formula] = field(default_factory=list)


def meaning(atom: Atom) -> Meaning:
    assert isinstance(atom.tag, Meaning)
    return atom.tag


def _difference(a: Term | int, b: Term | int) -> Term:
    return (a if isinstance(a, Term) else term(a)) - b


def at_most(a: Term | int, b: Term | int) -> Formula:
    gap = _difference(b, a)
    low, high = gap.range
    return low >= 0 if low >= 0 or high < 0 else Test(">=", gap)


def less(a: Term | int, b: Term | int) -> Formula:
    return at_most(a + 1, b)


def equal(a: Term | int, b: Term | int) -> Formula:
    gap = _difference(a, b)
    low, high = gap.range
    return low == high == 0 if low == high or low > 0 or high < 0 else Test("=", gap)


def within(low: Term | int, value: Term, high: Term | int) -> Formula:
    """Both ends are included."""
    return all_of(at_most(low, value), at_most(value, high))


def _joined(op: str, parts: Sequence[Formula]) -> Formula:
    neutral = op == "and"
    kept = [part for part in parts if part is not neutral]
    if any(part is (not neutral) for part in kept):
        return not neutral
    return Junction(op, kept) if len(kept) > 1 else kept[0] if kept else neutral


def all_of(*parts: Formula) -> Formula:
    return _joined("and", parts)


def any_of(*parts: Formula) -> Formula:
    return _joined("or", parts)


def negated(formula: Formula) -> Formula:
    match formula:
        case Test(">=", value):
            return Test(">=", value * -1 - 1)
        case Test(relation, value):
            return Test("distinct" if relation == "=" else "=", value)
        case Junction(op, parts):
            return Junction("or" if op == "and" else "and", list(map(negated, parts)))
    assert isinstance(formula, bool)
    return not formula


def implies(condition: Formula, consequence: Formula) -> Formula:
    return any_of(negated(condition), consequence)


def conjuncts(formulas: Iterable[Formula]) -> Iterator[Formula]:
    for formula in formulas:
        if isinstance(formula, Junction) and formula.op == "and":
            yield from conjuncts(formula.parts)
        elif formula is not True:
            yield formula


def tests(formula: Formula) -> Iterator[Test]:
    if isinstance(formula, Test):
        yield formula
    elif isinstance(formula, Junction):
        for part in formula.parts:
            yield from tests(part)


def atoms_in(
    roots: Iterable[Term | Formula],
    behind: Callable[[Atom], Iterable[Term | Formula]] = lambda atom: (),
) -> list[Atom]:
    """The atoms of `roots`, and in turn those that are `behind` each of them."""
    found: dict[Atom, None] = {}
    seen: set[Junction] = set()
    left = list(roots)
    while left:
        match node := left.pop():
            case Term() | Test():
                for atom in (node if isinstance(node, Term) else node.value).atoms:
                    if atom not in found:
                        found[atom] = None
                        left += behind(atom)
            case FloatHint():
                left += node.terms
            case Junction() if node not in seen:
                seen.add(node)
                left += node.parts
    return list(found)
