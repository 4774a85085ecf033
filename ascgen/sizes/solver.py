"""Finds sizes from numbers that are known to be formulas of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.walk import walk
from ascgen.sizes.nodes import RANKS, RANKS_PER_SERVER
from ascgen.sizes.ranges import Bounds


class Equation(NamedTuple):
    given: n.Expr
    formula: n.Expr


def unknowns(root: object) -> set[n.Expr]:
    """The sizes and scalars in `root`. The ranks of a server are known once the ranks are."""
    return {
        RANKS if node == RANKS_PER_SERVER else node
        for node in walk(root)
        if isinstance(node, (n.Dim, n.Builtin, n.Var))
    }


def solve_one(
    equations: Sequence[Equation], missing: set[n.Expr], bounds: Bounds
) -> tuple[n.Expr, n.Expr] | None:
    """One of `missing`, and the only value that can satisfy some equation. It may still not."""
    usable = [each for each in equations if not unknowns(each.given) & missing]
    for given, formula in sorted(usable, key=lambda each: each.formula not in missing):
        if solved := _isolated(formula, given, missing, bounds):
            return solved
    return None


def _isolated(
    formula: n.Expr, value: n.Expr, missing: set[n.Expr], bounds: Bounds
) -> tuple[n.Expr, n.Expr] | None:
    if formula in missing:
        return formula, value
    if isinstance(formula, n.Named):
        return _isolated(formula.value, value, missing, bounds)
    if not (isinstance(formula, n.Apply) and formula.op in ("+", "-", "*")):
        return None
    left, right = formula.args
    on_left, on_right = (bool(unknowns(each) & missing) for each in (left, right))
    if on_left == on_right:
        return None
    inner, known = (left, right) if on_left else (right, left)
    if formula.op == "*" and bounds.of(known)[0] < 1:
        return None
    if formula.op == "-" and on_right:
        return _isolated(inner, n.Apply("-", (known, value)), missing, bounds)
    inverse = {"+": "-", "-": "+", "*": "//"}[formula.op]
    return _isolated(inner, n.Apply(inverse, (value, known)), missing, bounds)
