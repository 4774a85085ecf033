"""The intervals of shadow state, against a model with an entry for each byte."""

import random

import pytest

from ascgen.hw.chips import VECTOR_CORE
from ascgen.sim.memory.shadow import Shadow
from ascgen.sim.ordering.access import ADD, READ, WRITE, Access, Agent

SIZE, AGENTS, WIDTH = 48, 3, 5
EVERYONE = [Agent(0, core, core * WIDTH, WIDTH, VECTOR_CORE) for core in range(AGENTS)]


def access(component, tick, kind):
    return Access(EVERYONE[component // WIDTH], component, tick, 1, kind, None, None)


@pytest.mark.parametrize("seed", range(20))
def test_conflicts_are_those_of_a_per_byte_model(seed, monkeypatch):
    monkeypatch.setattr("ascgen.sim.memory.shadow.POSTPONED", 1 + seed % 4 * 3)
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


@pytest.mark.parametrize("kind", [WRITE, ADD])
@pytest.mark.parametrize("reads_before", [0, 1, 20])
def test_many_reads_with_one_clock_still_meet_a_write_that_it_lacks(kind, reads_before):
    shadow, own, clock = Shadow(), [0] * WIDTH, [5] * AGENTS * WIDTH

    def read(at):
        conflicts = shadow.check(access(0, 9, READ), at, at + 1, own, clock, True)
        return [each.access for each in conflicts]

    shadow.add(access(WIDTH, 5, WRITE), 0, 8)
    assert not any(read(0) for _ in range(reads_before))
    assert (shadow.covering_clock is clock) == (reads_before == 20)
    shadow.add(late := access(WIDTH, 6, kind), 4, 5)
    assert not any(read(0) for _ in range(20))
    assert read(4) == [late]


def test_a_write_meets_each_row_of_an_earlier_read():
    shadow, clock = Shadow(), [0] * AGENTS * WIDTH
    shadow.record(access(0, 1, READ), range(4, 4 + 2 * 10 + 3, 10), 3)
    conflicts = shadow.check(access(WIDTH, 1, WRITE), 0, 99, clock, clock, False)
    assert [each[1:] for each in conflicts] == [(4, 7), (14, 17), (24, 27)]
