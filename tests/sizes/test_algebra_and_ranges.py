"""The algebra and the bounds, against trying every value."""

import itertools
import math
import random

import pytest

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.sizes import algebra
from ascgen.sizes.ranges import Bounds

A, B, TILE = n.Dim("a"), n.Dim("b"), n.Named("TILE", n.Const(4))
HERE = Loc("k.py", 1)
FORMULAS = {
    **{op: f"a {op} b" for op in "+ - * // % << >> & | ^".split()},
    **{op: f"{op}(a, b)" for op in ("min", "max")},
    "cdiv": "a // b + (a % b != 0)",
    "align_up": "a + -a % b",
    "neg": "-a",
    "abs": "abs(a)",
    "~": "~a",
}
PYTHON = {op: eval(f"lambda a, b=None: {text}") for op, text in FORMULAS.items()}


def value(expr, a, b):
    match expr:
        case n.Const(number):
            return number
        case n.Named(_, inner):
            return value(inner, a, b)
        case n.Dim(name):
            return a if name == "a" else b
    args = [value(arg, a, b) for arg in expr.args]
    if expr.op == "<<" and args[1] > 63:
        raise ValueError
    return PYTHON[expr.op](*args)


def random_expr(rng, ops, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([A, B, A, B, TILE, n.Const(rng.randint(-3, 6))])
    op = rng.choice(ops)
    count = 2 if "b" in FORMULAS[op].replace("abs", "") else 1
    return n.Apply(op, tuple(random_expr(rng, ops, depth - 1) for _ in range(count)))


@pytest.mark.slow
def test_algebra_keeps_values():
    rng, decided = random.Random(0), 0
    operations = {
        "+": algebra.add,
        "-": algebra.sub,
        "*": algebra.mul,
        "//": algebra.div,
    }
    for _ in range(400):
        x, y = (
            random_expr(rng, [*"++-**", "min"], rng.randint(0, 3)) for _ in range(2)
        )
        x = rng.choice([x, n.Apply("+", (x, y)), n.Apply("*", (x, n.Const(6)))])
        results = {op: operation(x, y) for op, operation in operations.items()}
        gap, rest = algebra.difference(x, y), algebra.residue(x, 4)
        decided += gap is not None and rest is not None
        for point in itertools.product((-3, 0, 1, 5), (-2, 0, 7)):
            p, q = value(x, *point), value(y, *point)
            for op, result in results.items():
                if q or op != "//":
                    assert value(result, *point) == PYTHON[op](p, q), (op, x, y)
            assert gap in (None, p - q)
            assert rest in (None, p % 4)
    assert decided > 5


def test_algebra_cancels():
    after = n.Apply("*", (n.Apply("+", (A, n.Const(1))), TILE))
    assert algebra.sub(after, n.Apply("*", (A, TILE))) == TILE
    assert algebra.sub(n.Apply("+", (A, B)), A) == B
    assert algebra.difference(after, n.Apply("*", (n.Const(4), A))) == 4
    assert algebra.difference(A, B) is None


@pytest.mark.parametrize("low, high", [(0, 5), (2, 9), (3, 3), (0, None)])
def test_bounds_hold_every_value(low, high):
    rng, finite = random.Random(1), 0
    bounds = Bounds([n.DimDecl("a", HERE, low, high), n.DimDecl("b", HERE, 0, 3)], [])
    points = list(itertools.product(range(low, (high or 12) + 1), range(4)))
    for _ in range(500):
        expr = random_expr(rng, list(PYTHON), rng.randint(1, 3))
        least, most = bounds.of(expr)
        finite += math.isfinite(most)
        for point in points:
            try:
                number = value(expr, *point)
            except (ZeroDivisionError, ValueError):
                continue
            assert least <= number <= most, (expr, point)
    assert finite > 150


@pytest.mark.parametrize(
    "op, top",
    [("+", 14), ("*", 40), ("//", 2), ("cdiv", 3), ("align_up", 12), ("%", 3)],
)
def test_upper_bound_wastes_nothing(op, top):
    assert (
        Bounds([n.DimDecl("a", HERE, 0, 10)], []).of(n.Apply(op, (A, TILE)))[1] == top
    )


@pytest.mark.parametrize("order", [1, -1])
def test_constraints_chain_in_any_order(order):
    chain = [n.Apply("<", (A, B)), n.Apply(">=", (TILE, B))][::order]
    dims = [n.DimDecl("a", HERE), n.DimDecl("b", HERE)]
    assert Bounds(dims, [n.Constraint(c, HERE) for c in chain]).of(A) == (0, 3)
