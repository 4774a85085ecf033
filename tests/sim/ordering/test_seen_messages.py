"""What a core gains from the messages that it sees, against a list with a tick for each component."""

import random

import pytest

from ascgen.sim.ordering.access import Access, Agent
from ascgen.sim.ordering.clocks import SCALAR, Clocks

AGENTS, PIPES = 3, 4
WIDTH = PIPES + 1
EVERY = range(AGENTS * WIDTH)


@pytest.mark.parametrize("seed", range(10))
def test_a_core_knows_the_latest_tick_of_all_that_it_has_seen(seed):
    rng = random.Random(seed)
    cores = [Clocks(Agent(0, core, core * WIDTH, WIDTH)) for core in range(AGENTS)]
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
