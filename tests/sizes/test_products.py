"""The largest product of sizes, against a plain walk over all launches."""

import itertools
import math
import random

import pytest

import ascgen as asc
from ascgen.sizes import products
from ascgen.sizes.evaluator import try_evaluate
from ascgen.sizes.nodes import Apply, Const, Dim
from ascgen.sizes.products import Span, known_multiple, largest_product

OPERATORS = "+ - * * // // % min max cdiv align_up >>".split()
H, K = asc.dim("h"), asc.dim("k")


def random_size(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(
            [Dim("h"), Dim("h"), Dim("k"), Const(rng.choice([1, 2, 8, 50]))]
        )
    args = random_size(rng, depth - 1), random_size(rng, depth - 1)
    return Apply(rng.choice(OPERATORS), args)


def launches(spans):
    each = ([v for v in range(s.low, s.high + 1) if not v % s.step] for s in spans)
    return [dict(zip("hk", values, strict=True)) for values in itertools.product(*each)]


@pytest.mark.slow
@pytest.mark.parametrize("splits", [0, 3, 1000])
def test_no_launch_goes_above_the_bound_wherever_the_search_stops(monkeypatch, splits):
    monkeypatch.setattr(products, "_MAX_SPLITS", splits)
    rng = random.Random(splits)
    for _ in range(200):
        spans = (
            Span(Dim("h"), rng.randrange(4), 24, rng.choice([1, 4, 6])),
            Span(Dim("k"), rng.randrange(3), 5, 1),
        )
        factors = tuple(random_size(rng, 2) for _ in range(2))
        limit = Apply("<=", (random_size(rng, 1), random_size(rng, 1)))
        conditions = (limit,) * rng.randrange(2)
        most = 0
        for sizes in launches(spans):
            values = [try_evaluate(each, sizes) for each in factors]
            if None in values or not all(try_evaluate(c, sizes) for c in conditions):
                continue
            most = max(most, math.prod(max(each, 0) for each in values))
            for factor, value in zip(factors, values, strict=True):
                step = known_multiple(factor, {"h": spans[0].step, "k": 1})
                assert math.gcd(value, step) == step, factor
        found = largest_product.__wrapped__(factors, spans, conditions).value
        assert found >= most, (factors, spans, conditions)
        if splits == 1000 and not conditions and math.isfinite(found):
            assert found == most, (factors, spans)


@pytest.mark.parametrize(
    "factors, conditions, most",
    [
        ((8192 // H, H), (), 8192),
        ((8192 // H, 2 * H), (), 16384),
        ((8192 // (H * K), K, H), (), 8192),
        ((8192 // H // 8 * 8, H), (), 8192),
        ((asc.max(4096 // H, 1), H), (), 7168),
        ((asc.min(8192 // H, 16), H), (), 8192),
        ((8192 // H, H >> 5), (), 256),
        ((8192 // H, asc.align_up(H, 8)), (), 126 * 72),  # at h = 65
        ((8192 // asc.align_up(H, 8), asc.align_up(H, 8)), (), 8192),
        ((K, H), (4 * K * H <= 32768,), 8192),
        ((K, H), (K <= 8192 // H,), 8192),
    ],
)
def test_the_bound_of_a_usual_tile_is_reached(factors, conditions, most):
    spans = Span(Dim("h"), 64, 7168, 1), Span(Dim("k"), 1, 512, 1)
    exprs = (tuple(each.expr for each in part) for part in (factors, conditions))
    assert largest_product(next(exprs), spans, next(exprs)).value == most
