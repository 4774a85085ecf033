"""The edge generator gives only what the distribution that was asked for can give."""

import copy

import numpy as np
import pytest

import ascgen as asc
from ascgen.driver.search.edges import KINDS

DRAWS = {
    "random": lambda rng: rng.random((3, 4), np.float32),
    "uniform": lambda rng: rng.uniform([1, -3], [2, -1], (5, 2)),
    "normal": lambda rng: rng.normal(100, 2, 6),
    "standard": lambda rng: rng.standard_normal(),
    "integers": lambda rng: rng.integers(3, 9, (2, 5), np.int8),
    "one": lambda rng: rng.integers(5),
    "all of u64": lambda rng: rng.integers(2**64, size=3, dtype=np.uint64),
    "bools": lambda rng: rng.integers(2, size=3, dtype=bool),
    "none": lambda rng: rng.integers(0, size=(0, 2)),
    "weighted": lambda rng: rng.choice(4, 9, p=[0, 0.5, 0.5, 0]),
    "words": lambda rng: rng.choice(["a", "b"]),
    "index": lambda rng: rng.choice(7),
    "distinct": lambda rng: rng.choice(np.arange(10, 16), (2, 3), replace=False),
    "order": lambda rng: rng.permutation([4, 8, 6]),
    "other": lambda rng: rng.poisson(3, 4),
}


def test_without_edges_it_is_numpys_own():
    ours, numpys = asc.generator(7), np.random.default_rng(7)
    for draw in DRAWS.values():
        assert np.array_equal(draw(ours), draw(numpys))


@pytest.mark.parametrize("edges", [*KINDS, (0, 4, 100.5, -1)])
def test_each_value_is_possible(edges):
    for seed in range(10):
        rng, plain = asc.generator(seed, edges), np.random.default_rng(seed)
        got = {name: draw(rng) for name, draw in DRAWS.items()}
        for name, draw in DRAWS.items():
            a, b = got[name], draw(plain)
            assert (type(a), np.shape(a)) == (type(b), np.shape(b)), name
            assert np.asarray(a).dtype == np.asarray(b).dtype, name
        assert ((got["random"] >= 0) & (got["random"] < 1)).all()
        assert ((got["uniform"] >= [1, -3]) & (got["uniform"] < [2, -1])).all()
        assert (abs(got["normal"] - 100) <= 12).all()
        assert set(got["integers"].flat) <= set(range(3, 9))
        assert 0 <= got["one"] < 5 and 0 <= got["index"] < 7
        assert set(got["weighted"]) <= {1, 2}
        assert sorted(got["distinct"].flat) == list(range(10, 16))
        assert sorted(got["order"]) == [4, 6, 8]


def test_the_edges_are_reached():
    rows = asc.generator(1, "zero_rows").standard_normal((9, 4))
    assert set((rows == 0).sum(axis=1)) == {0, 4}
    assert set(asc.generator(1, "ends").integers(3, 99, 20)) == {3, 98}
    assert set(asc.generator(1, "high").integers(3, 9, 4, endpoint=True)) == {9}
    assert (asc.generator(1, "low").standard_normal(20) < 0).all()
    assert len(set(asc.generator(1, "repeats").integers(10**9, size=20))) < 15
    assert 77 in asc.generator(1, (77,)).integers(10**9, size=20)


def test_a_loop_that_draws_until_values_differ_ends():
    rng, ids = asc.generator(0, "low"), set()
    for _ in range(200):
        ids.add(rng.integers(3))
    assert ids == {0, 1, 2}


def test_an_unknown_kind():
    with pytest.raises(ValueError, match="edges must be zero_rows"):
        asc.generator(0, "odd")


def test_a_copy_and_a_saved_state_draw_the_same_again():
    rng = asc.generator(3, "mixed")
    twin, state = copy.deepcopy(rng), rng.bit_generator.state
    first = [rng.random(5) for _ in range(9)]
    rng.bit_generator.state = state
    for other in twin, rng:
        assert np.array_equal(first, [other.random(5) for _ in range(9)])
    assert len(rng.spawn(2)) == 2
