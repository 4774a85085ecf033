"""Order between agents whose components lie in different chunks of the clocks."""

import gc
import random

import numpy as np
import pytest
from support import reports

import ascgen as asc
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.ordering.access import READ, Access
from ascgen.sim.ordering.clocks import SCALAR, Agents, Clocks, Gain, joined
from ascgen.sim.ordering.scheduler import CoreBarrier
from ascgen.sim.ordering.sparse_clock import Clock

RANKS = 210  # their hosts fill the first chunk, and their cores go beyond the second
ARRIVED = asc.flags(asc.RANKS)
SUM = asc.window(asc.i32, 8)
W = asc.window(asc.i32, asc.RANKS, 8)
Y = asc.PartialOut[asc.i32, 8]


@pytest.mark.slow
@pytest.mark.parametrize("barriers", [0, 0.02])
@pytest.mark.parametrize("seed", range(3))
def test_what_a_core_knew_is_what_a_table_of_ticks_says(seed, barriers):
    """Only S works here, so an agent needs one tick. Some publications arrive by polling loads."""
    rng, agents = random.Random(seed), Agents(DEFAULT_CHIP.arch)
    cores = [Clocks(agents.add(rank, 0)) for rank in range(600)][::100]
    table = np.zeros((len(cores), len(cores)), int)
    sent, moments = [], []
    for _ in range(1500):
        own = rng.randrange(len(cores))
        core = cores[own]
        core.tick = table[own, own] = core.tick + 1
        if rng.random() < barriers:
            group = rng.sample(range(len(cores)), 3)
            clock = joined([cores[each] for each in group])
            table[group] = table[group].max(axis=0)
            for each in group:
                cores[each].gain(clock)
        elif not sent or rng.random() < 0.4:
            sent.append((core.publish(SCALAR, None), table[own].copy()))
        else:
            (first, one), (second, other) = rng.choices(sent[-4:], k=2)
            load = Access(core.agent, core.base + 1, core.tick, 0, READ, None, None)
            core.gains.append(Gain(load, first))
            core.see(second)
            core.learn(SCALAR, core.done(1))
            table[own] = np.max([table[own], one, other], axis=0)
        moments.append((core.knows_now(), table[own].tolist()))
    for knew, ticks in moments[::3]:
        for core, tick in zip(cores, ticks, strict=True):
            when = core.agent, core.agent.loads
            assert knew(Access(*when, tick, 0, READ, None, None))
            assert not knew(Access(*when, tick + 1, 0, READ, None, None))


@pytest.mark.slow
@pytest.mark.parametrize("gap", [-1, 1, RANKS - 2])
def test_a_chain_of_signals_orders_its_ends_unless_a_link_is_missing(gap):
    @asc.kernel(cores=1)
    def chain(y: Y):
        row = asc.buffer(asc.i32, 8)
        if asc.rank() == 0:
            asc.fill(row, 7)
            asc.barrier()
            asc.copy(W[0], row)
            asc.barrier()
        elif asc.rank() != gap:
            asc.wait_until(ARRIVED[0] == 1)
        if asc.rank() + 1 < asc.RANKS:
            asc.signal(ARRIVED.at(asc.rank() + 1)[0], 1)
        else:
            asc.copy(row, W.at(0)[0])
            asc.barrier()
            asc.copy(y, row)

    if gap < 0:
        assert asc.simulate(chain, [{}] * RANKS)[-1]["y"].tolist() == [7] * 8
    else:
        assert [each.code for each in reports(chain, [{}] * RANKS)] == ["rank-race"]


@pytest.mark.slow
@pytest.mark.parametrize("spared", [0, 1])
def test_a_counter_orders_the_last_rank_only_if_every_add_is_needed(spared):
    @asc.kernel(cores=1)
    def gather(y: Y):
        row = asc.buffer(asc.i32, 8)
        asc.fill(row, asc.rank())
        asc.barrier()
        asc.copy(W.at(0)[asc.rank()], row)
        asc.barrier()
        asc.store(SUM.at(0)[0], 1, atomic="add")
        if asc.rank() == 0:
            asc.wait_until(SUM[0] >= asc.RANKS - spared)
            asc.copy(row, W[asc.RANKS - 1])
            asc.barrier()
            asc.copy(y, row)

    if spared:
        assert {each.code for each in reports(gather, [{}] * RANKS)} == {"rank-race"}
    else:
        assert asc.simulate(gather, [{}] * RANKS)[0]["y"].tolist() == [RANKS - 1] * 8


@pytest.mark.slow
def test_a_core_keeps_no_clock_for_each_of_its_waits(monkeypatch):
    @asc.kernel(cores=1)
    def meet(y: Y):
        for peer in range(asc.RANKS):
            asc.signal(ARRIVED.at(peer)[asc.rank()], 1)
        for peer in range(asc.RANKS):
            asc.wait_until(ARRIVED[peer] == 1)
        asc.sync_cores()

    def clocks():
        return sum(type(each) is Clock for each in gc.get_objects())

    ranks, alive, arrive = 24, [], CoreBarrier.arrive

    def counting(barrier):
        alive.append(clocks() if len(alive) == ranks - 1 else 0)
        arrive(barrier)

    monkeypatch.setattr(CoreBarrier, "arrive", counting)
    gc.collect()
    before = clocks()
    asc.simulate(meet, [{}] * ranks)
    assert ranks <= alive[-1] - before <= 5 * ranks
