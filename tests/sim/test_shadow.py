"""The intervals of shadow state, against a model with an entry for each byte."""

import random

import pytest

from ascgen.sim.clocks import LANES
from ascgen.sim.shadow import ADD, READ, WRITE, Shadow

SIZE, AGENTS = 48, 3


@pytest.mark.parametrize("seed", range(20))
def test_conflicts_are_those_of_a_per_byte_model(seed):
    rng = random.Random(seed)
    shadow, model = Shadow(), [{} for _ in range(SIZE)]
    for tick in range(1, 200):
        start = rng.randrange(SIZE)
        stop = rng.randint(start + 1, min(SIZE, start + rng.choice([2, 8, SIZE])))
        kind, lane = rng.choice([READ, READ, ADD, WRITE]), rng.randrange(AGENTS * LANES)
        base = lane - lane % LANES
        clock = [tick - rng.randrange(12) for _ in range(AGENTS * LANES)]
        own = [tick - rng.randrange(12) for _ in range(LANES)]
        known = clock[:base] + own + clock[base + LANES :]
        recorded = kind != READ or rng.random() < 0.7
        access = (lane, tick, None, None, 1) if recorded else None

        wanted = set()
        for byte in range(start, stop):
            for (was, by), when in model[byte].items():
                if when > known[by] and (was != kind or kind == WRITE):
                    wanted.add((byte, was, by, when))
            if kind == WRITE:
                model[byte].clear()
            if recorded:
                model[byte][kind, lane] = tick

        conflicts = shadow.access(start, stop, kind, access, base, own, clock) or ()
        assert wanted == {
            (byte, was, rival[0], rival[1])
            for rival, was, low, high in conflicts
            for byte in range(low, high)
        }


def test_a_write_merges_the_intervals_under_it():
    shadow, clock = Shadow(), [10**6] * LANES
    for at in range(0, 1000, 2):
        shadow.access(at, at + 1, READ, (0, at, None, None, 1), 0, clock, clock)
    shadow.access(0, 1 << 40, WRITE, (0, 1000, None, None, 1), 0, clock, clock)
    assert shadow.starts == [0, 1 << 40]
