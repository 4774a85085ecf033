"""The journal of local accesses, against a model with an entry for each byte."""

import random
from types import SimpleNamespace

import pytest

from ascgen.hw.chips import VECTOR_CORE
from ascgen.sim.memory.shadow import Shadow
from ascgen.sim.ordering.access import READ, WRITE, Agent
from ascgen.sim.ordering.clocks import SCALAR, Clocks
from ascgen.sim.units import local_checker

SIZE, PIPES = 64, 4


class Buffer:
    def __init__(self):
        self.shadow = Shadow()


class Checked:
    """Makes each access in the checker and in the model, which must find the same races."""

    def __init__(self):
        self.clocks, self.memory = (
            Clocks(Agent(0, 0, 0, PIPES + 1, VECTOR_CORE)),
            Buffer(),
        )
        self.model, self.found = [{} for _ in range(SIZE)], set()
        context = SimpleNamespace(races=self)
        self.checker = local_checker.LocalChecker(context, self.clocks)

    def race(self, clocks, late, conflict):
        early, start, stop = conflict
        self.found |= {(at, early.kind, early.tick) for at in range(start, stop)}

    def rivals(self, pipe, kind, start, stop):
        return {
            (at, was, tick)
            for at in range(start, stop)
            for (was, by), tick in self.model[at].items()
            if tick > self.clocks.own[pipe][by] and WRITE in (was, kind)
        }

    def enter(self, pipe, kind, start, stop):
        for accesses in self.model[start:stop]:
            if kind is WRITE:
                accesses.clear()
            accesses[kind, pipe] = self.clocks.tick

    def access(self, pipe, kind, start, stop):
        checker, wanted = self.checker, self.rivals(pipe, kind, start, stop)
        self.found.clear()
        if pipe == SCALAR and kind is WRITE:
            checker.store(None, self.memory, start, stop)
            self.enter(pipe, kind, start, stop)
        elif pipe != SCALAR:
            checker.touch(None, pipe, kind, self.memory, start, stop)
            self.enter(pipe, kind, start, stop)
        elif start < checker.low or stop > checker.high:
            checker.load(None, self.memory, start, stop)
        assert self.found == wanted

    def rows(self, pipe, kind, start, stop):
        is_quiet = self.checker.is_quiet(None, pipe, kind, self.memory, start, stop)
        assert is_quiet == (not self.rivals(pipe, kind, start, stop))
        if is_quiet:
            spans = [(at, at + 1, None) for at in range(start, stop, 2)]
            self.checker.record(pipe, kind, self.memory, spans)
            for low, high, _ in spans:
                self.enter(pipe, kind, low, high)


@pytest.mark.parametrize("syncs", [0.03, 0.4, 0.8])
@pytest.mark.parametrize("seed", range(8))
def test_races_are_those_of_a_per_byte_model(seed, syncs, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(local_checker, "JOURNAL", 5)
    rng, core = random.Random(seed), Checked()
    clocks, pipes = core.clocks, rng.sample(range(PIPES), rng.randint(2, PIPES))
    for _ in range(1200):
        pipe, other = rng.choice(pipes), rng.choice([*pipes, SCALAR])
        if rng.random() >= syncs:
            start = rng.randrange(SIZE)
            stop = min(SIZE, start + rng.choice([1, 1, 1, 2, 12]))
            # The operands of one operation have the same tick.
            clocks.tick += 1
            for _ in range(1 if pipe == SCALAR else rng.choice([1, 1, 2])):
                in_bulk = pipe != SCALAR and rng.random() < 0.1
                make = core.rows if in_bulk else core.access
                make(pipe, rng.choice([READ, WRITE]), start, stop)
        elif rng.random() < 0.03:
            clocks.drain()
            core.checker.forget()
        elif pipe != other:
            clocks.sync(other, pipe)
        elif pipe != SCALAR:
            clocks.barrier(pipe)


def test_a_core_whose_accesses_are_ordered_leaves_the_shadow_alone():
    core = Checked()
    for at in range(SIZE):
        for pipe, kind, then in (2, WRITE, 3), (3, READ, 2):
            core.clocks.tick += 1
            core.access(pipe, kind, at, at + 1)
            core.clocks.learn(then, core.clocks.done(pipe))
    assert not core.memory.shadow.writers(0, SIZE)
