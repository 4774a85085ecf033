"""The intervals of shadow state, against a model with an entry for each byte."""

import random

import pytest

from ascgen.sim.memory.shadow import Shadow
from ascgen.sim.ordering.access import ADD, READ, WRITE, Access, Agent

SIZE, AGENTS, WIDTH = 48, 3, 5
EVERYONE = [Agent(0, core, core * WIDTH, WIDTH) for core in range(AGENTS)]


def access(component, tick, kind):
    return Access(EVERYONE[component // WIDTH], component, tick, 1, kind, None, None)


@pytest.mark.parametrize("seed", range(20))
def test_conflicts_are_those_of_a_per_byte_model(seed):
    rng = random.Random(seed)
    shadow, model = Shadow(), [{} for _ in range(SIZE)]
    for tick in range(1, 200):
        start = rng.randrange(SIZE)
        stop = rng.randint(start + 1, min(SIZE, start + rng.choice([2, 8, SIZE])))
        kind, component = rng.choice([READ, READ, ADD, WRITE]), rng.randrange(
            AGENTS * WIDTH
        )
        base = component - component % WIDTH
        clock = [tick - rng.randrange(12) for _ in range(AGENTS * WIDTH)]
        own = [tick - rng.randrange(12) for _ in range(WIDTH)]
        known = clock[:base] + own + clock[base + WIDTH :]
        recorded = kind != READ or rng.random() < 0.7

        wanted = set()
        for byte in range(start, stop):
            for (was, by), when in model[byte].items():
                if when > known[by] and (was != kind or kind == WRITE):
                    wanted.add((byte, was, by, when))
            if kind == WRITE:
                model[byte].clear()
            if recorded:
                model[byte][kind, component] = tick

        made = access(component, tick, kind)
        conflicts = shadow.check(made, start, stop, own, clock, recorded)
        assert wanted == {
            (byte, rival.kind, rival.component, rival.tick)
            for rival, low, high in conflicts
            for byte in range(low, high)
        }


def test_a_write_merges_the_intervals_under_it():
    shadow, clock = Shadow(), [10**6] * WIDTH
    for at in range(0, 1000, 2):
        shadow.check(access(0, at, READ), at, at + 1, clock, clock, True)
    shadow.check(access(0, 1000, WRITE), 0, 1 << 40, clock, clock, True)
    assert shadow.starts[:-1] == [0, 1 << 40]
