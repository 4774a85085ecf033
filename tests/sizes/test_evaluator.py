"""Values of sizes, and the steps that have none."""

import pytest

from ascgen.sizes.evaluator import constant, try_evaluate
from ascgen.sizes.nodes import ONE, ZERO, Apply, Const, Dim, Named

A = Dim("a")


def apply(op, *args):
    return Apply(op, tuple(Const(x) if isinstance(x, int) else x for x in args))


@pytest.mark.parametrize(
    "expr, exact, in_64_bits",
    [
        (apply("//", A, -2), -4, -4),
        (apply("//", A, 0), None, None),
        (apply("+", A, Dim("b")), None, None),
        (apply("//", apply("*", A, 2**62), 2**62), 7, None),
        (apply(">>", A, 64), 0, None),
        (apply("<<", A, -1), None, None),
        (apply("if", apply(">", A, 0), ONE, apply("%", A, ZERO)), 1, 1),
    ],
)
def test_a_value(expr, exact, in_64_bits):
    assert try_evaluate(expr, {"a": 7}) == exact
    assert try_evaluate(expr, {"a": 7}, in_64_bits=True) == in_64_bits


def test_only_an_integer_without_dims_is_a_constant():
    assert constant(Named("N", apply("cdiv", 7, 2))) == 4
    assert [constant(each) for each in (A, Const(1.0), Const(True))] == [None] * 3
