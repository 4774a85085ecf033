"""What a core gains from messages and syncs, against a list with a tick for each component."""

import random

import pytest

from ascgen.hw.chips import VECTOR_CORE
from ascgen.sim.ordering.access import Access, Agent
from ascgen.sim.ordering.clocks import SCALAR, Clocks

AGENTS, PIPES = 3, 4
WIDTH = PIPES + 1
EVERY = range(AGENTS * WIDTH)


@pytest.mark.parametrize("seed", range(10))
def test_a_core_knows_the_latest_tick_of_all_that_it_has_seen(seed):
    rng = random.Random(seed)
    cores = [
        Clocks(Agent(0, core, core * WIDTH, WIDTH, VECTOR_CORE))
        for core in range(AGENTS)
    ]
    models, sent, snapshots = {core: [0] * len(EVERY) for core in cores}, [], []
    for _ in range(40):
        sender, reader = rng.choices(cores, k=2)
        for _ in range(rng.randint(1, 5)):
            sender.tick += 1
            pipe, other = rng.sample(range(PIPES), 2)
            sender.learn(pipe, sender.done(other))
            sent.append(sender.publish(rng.choice([SCALAR, pipe]), None))
        # Most are the sender's last few, in any order.
        for message in rng.choices([*sent[-4:], rng.choice(sent)], k=5):
            ticks = [message.others[each] for each in EVERY]
            for each, tick in enumerate(message.own, message.base):
                ticks[each] = max(ticks[each], tick)
            models[reader] = list(map(max, models[reader], ticks))
            reader.see(message)
            assert [reader.others[each] for each in EVERY] == models[reader]
            snapshots.append((reader, reader.knows_now(), models[reader]))
    for reader, knew, model in snapshots:
        for each in EVERY:
            if (agent := cores[each // WIDTH].agent) is not reader.agent:
                for tick in model[each], model[each] + 1:
                    access = Access(agent, each, tick, 0, None, None, None)
                    assert knew(access) == (tick == model[each])


@pytest.mark.parametrize("seed", range(10))
def test_a_sync_is_a_set_and_a_wait(seed):
    rng = random.Random(seed)
    quick, plain = (Clocks(Agent(0, 0, 0, WIDTH, VECTOR_CORE)) for _ in range(2))
    events, sent = [quick.done(SCALAR)], [quick.publish(SCALAR, None)]
    for _ in range(1000):
        src, dst = rng.sample(range(PIPES), 2)
        quick.tick = plain.tick = quick.tick + rng.randrange(2)
        step = rng.choices(["sync", "set", "wait", "barrier", "hear"], [8, 2, 2, 2, 1])
        if step == ["sync"]:
            quick.sync(src, dst)
            plain.learn(dst, plain.done(src))
        elif step == ["set"]:
            events.append(plain.done(src))
            sent.append(plain.publish(dst, None))
        done, message = rng.choice(events[-3:]), rng.choice(sent[-3:])
        for core in quick, plain:
            if step == ["wait"]:
                core.learn(dst, done)
            elif step == ["barrier"] and dst != SCALAR:
                core.barrier(dst)
            elif step == ["hear"]:
                core.see(message)
        assert quick.own == plain.own
