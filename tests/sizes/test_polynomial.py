"""Polynomials, their ranges, and proofs about them."""

import math

from ascgen.sizes.polynomial import Atom
from ascgen.sizes.prover import Prover


def unknown(low, high, **facts):
    return Atom("size", range=(low, high), **facts).term


def test_equal_polynomials_are_one_object():
    a, b = unknown(0, 9), unknown(0, 9)
    assert (a + b) * (a - b) is a * a - b * b
    assert ((a + 3) * 2 - a - a).constant == 6


def test_the_range_and_a_common_factor():
    a, b = unknown(-2, 3), unknown(8, 16, multiple=8)
    assert (a * b + 4).range == (-28, 52)
    assert (a * b + 4).multiple == 4


def test_a_huge_product_keeps_a_finite_lower_end():
    huge, any_size = unknown(2**250, 2**251), unknown(0, math.inf)
    low, high = (huge * huge).range
    assert 0 < low <= 2**500 and high == math.inf
    assert (huge * huge - any_size).range == (-math.inf, math.inf)


def test_a_coefficient_may_be_too_large_for_a_float():
    any_size = unknown(0, math.inf)
    assert (any_size + 2**2000).range[1] == math.inf
    assert (any_size * -(2**2000)).range == (-math.inf, 0)


def test_a_proof_uses_the_symbolic_bounds_of_an_atom():
    count = unknown(1, math.inf)
    index = unknown(0, math.inf, highs=[[count - 1]])
    assert Prover().at_most(index * 4 + 4, count * 4)
    assert not Prover().at_most(index * 4 + 5, count * 4)
