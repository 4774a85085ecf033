"""Samples only spare the prover a search that would fail."""

import random

from ascgen.analysis.symbols import Symbols
from ascgen.sizes.polynomial import Atom, term
from ascgen.sizes.prover import Prover


def answers(seed):
    """Whether each of some random sizes is at most each other one, and the steps that it took."""
    rng, steps = random.Random(seed), []
    symbols = Symbols(lambda: steps.append(1))
    n, m = (Atom("dim", range=(low, 1 << 20)).term for low in (0, 1))
    # The counter of a loop has no value where the loop is empty.
    i = Atom("counter", range=(0, 1 << 20), lows=[[m * 9]], highs=[[n - 1]]).term
    sizes = [n, m, i, term(8)]
    for _ in range(6):
        op = rng.choice(["min", "max", "+", "-", "*", "//", "cdiv", "%"])
        a, b = rng.choice(sizes), rng.choice([*sizes, term(4), term(32)])
        sizes.append(symbols.apply(op, a, b))
    return [symbols.at_most(a, b) for a in sizes for b in sizes], len(steps)


def test_samples_save_steps_and_lose_no_proof(monkeypatch):
    found, steps = zip(*map(answers, range(20)), strict=True)
    monkeypatch.setattr("ascgen.sizes.prover._SAMPLES", 0)
    wanted, all_steps = zip(*map(answers, range(20)), strict=True)
    assert found == wanted and sum(steps) < 0.7 * sum(all_steps)


def test_a_long_chain_of_bounds_is_not_followed_to_its_end():
    first = last = Atom("dim").term
    for _ in range(3000):
        before, last = last, Atom("max", lows=[[last * last]]).term
    assert Prover().at_most(before * before, last)
    assert not Prover().at_most(last, first)
