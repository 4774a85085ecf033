"""Clocks that share their chunks, against plain arrays."""

import itertools
import random

import numpy as np
import pytest

from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.ordering.clocks import Agents
from ascgen.sim.ordering.sparse_clock import CHUNK, EMPTY, common, quorum

SIZE, WIDTH = 3 * CHUNK, 5
# Few enough that joins meet, and at both ends of chunks of several lengths.
FIRSTS = [
    chunk * CHUNK + at for chunk in range(3) for at in (0, 5, 125, 300, CHUNK - WIDTH)
]


def dense(clock):
    whole = np.zeros(SIZE, np.int64)
    for number, chunk in clock.chunks.items():
        whole[number * CHUNK :][: len(chunk)] = chunk
    return whole


def random_clocks(rng, count):
    """Each is a join of earlier ones, and comes with its array."""
    made = [(EMPTY, np.zeros(SIZE, np.int64))]
    for step in range(count):
        (clock, array), *others = rng.choices(made, k=rng.randint(1, 3))
        runs = [
            (first, [rng.randrange(step + 2) for _ in range(WIDTH)])
            for first in rng.choices(FIRSTS, k=rng.randrange(4))
        ]
        array = np.max([array, *(each for _, each in others)], axis=0)
        for first, ticks in runs:
            array[first : first + WIDTH] = np.maximum(array[first:][:WIDTH], ticks)
        made.append((clock.joined([each for each, _ in others], runs), array))
    return made


@pytest.mark.parametrize("seed", range(10))
def test_joins_are_those_of_arrays_and_change_no_earlier_clock(seed):
    for clock, array in random_clocks(random.Random(seed), 60):
        assert np.array_equal(dense(clock), array)
        for first in FIRSTS:
            wanted = array[first : first + WIDTH].tolist()
            assert clock.ticks(first, WIDTH) == wanted
            assert [clock[first + each] for each in range(WIDTH)] == wanted
        assert clock[10 * SIZE] == 0


@pytest.mark.parametrize("seed", range(10))
def test_comparisons_are_those_of_arrays(seed):
    rng = random.Random(seed)
    made = random_clocks(rng, 40)
    for _ in range(40):
        clocks, arrays = zip(*rng.choices(made, k=rng.randint(2, 4)), strict=True)
        assert np.array_equal(dense(common(clocks)), np.min(arrays, axis=0))
        ahead = np.flatnonzero(arrays[0] > arrays[1]).tolist()
        assert list(clocks[0].ahead_of(clocks[1])) == ahead


@pytest.mark.parametrize("seed", range(10))
def test_a_quorum_is_what_every_heavy_enough_subset_covers(seed):
    rng = random.Random(seed)
    made = random_clocks(rng, 12)
    for _ in range(20):
        clocks, arrays = zip(*rng.choices(made, k=rng.randint(1, 5)), strict=True)
        weights = [rng.randint(1, 3) for _ in clocks]
        needed = rng.randint(1, sum(weights))
        joins = [
            np.max(list(itertools.compress(arrays, taken)), axis=0)
            for taken in itertools.product((0, 1), repeat=len(clocks))
            if sum(itertools.compress(weights, taken)) >= needed
        ]
        found = quorum(clocks, weights, needed)
        assert np.array_equal(dense(found), np.min(joins, axis=0))


def test_a_join_shares_each_chunk_that_one_side_has_already():
    early = EMPTY.joined([], [(0, [1]), (CHUNK, [5])])
    late = EMPTY.joined([], [(0, [2]), (CHUNK, [4]), (2 * CHUNK, [1])])
    for both in early.joined([late]), late.joined([early]):
        assert both.chunks[0] is late.chunks[0]
        assert both.chunks[1] is early.chunks[1]
        assert both.chunks[2] is late.chunks[2]


def test_each_agent_has_components_of_its_own_in_one_chunk():
    agents = Agents(DEFAULT_CHIP.arch)
    for core in range(CHUNK):
        agent = agents.of(0, core)
        assert agent.base // CHUNK == agent.loads // CHUNK
        assert agents.owner(agent.base) is agents.owner(agent.loads) is agent
