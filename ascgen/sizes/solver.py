"""Finds sizes from numbers that are known to be formulas of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ascgen.sizes import nodes
from ascgen.sizes.nodes import RANKS, RANKS_PER_SERVER, Apply, Expr, Named
from ascgen.sizes.ranges import Bounds


class Equation(NamedTuple):
    given: Expr
    formula: Expr


def unknowns(*exprs: Expr) -> set[Expr]:
    """The sizes and scalars in `exprs`. The ranks of a server are known once the ranks are."""
    return {
        RANKS if node == RANKS_PER_SERVER else node
        for expr in exprs
        for node in nodes.unknowns(expr)
    }


def solve_one(
    equations: Sequence[Equation], missing: set[Expr], bounds: Bounds
) -> tuple[Expr, Expr] | None:
    """One of `missing`, and the only value that can satisfy some equation. It may still not."""
    usable = [each for each in equations if not unknowns(each.given) & missing]
    for given, formula in sorted(usable, key=lambda each: each.formula not in missing):
        if solved := _isolated(formula, given, missing, bounds):
            return solved
    return None


def _isolated(
    formula: Expr, value: Expr, missing: set[Expr], bounds: Bounds
) -> tuple[Expr, Expr] | None:
    if formula in missing:
        return formula, value
    if isinstance(formula, Named):
        return _isolated(formula.value, value, missing, bounds)
    if not (isinstance(formula, Apply) and formula.op in ("+", "-", "*")):
        return None
    left, right = formula.args
    on_left, on_right = (bool(unknowns(each) & missing) for each in (left, right))
    if on_left == on_right:
        return None
    inner, known = (left, right) if on_left else (right, left)
    if formula.op == "*" and bounds.of(known)[0] < 1:
        return None
    if formula.op == "-" and on_right:
        return _isolated(inner, Apply("-", (known, value)), missing, bounds)
    inverse = {"+": "-", "-": "+", "*": "//"}[formula.op]
    return _isolated(inner, Apply(inverse, (value, known)), missing, bounds)
