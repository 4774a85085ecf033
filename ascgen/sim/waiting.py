"""A core's waits and polls, and the loops in which it gets nowhere."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ascgen.ir import nodes as n
from ascgen.sim import faults, memory_reports
from ascgen.sim.cache import Cache
from ascgen.sim.clocks import LANES, LOAD, Access, Agent, Clock, Publication, Site
from ascgen.sim.memory import Codec, Memory
from ascgen.sim.ordering import Pipes, S
from ascgen.sim.readings import LAST, Read, Reading, Swap
from ascgen.sim.steps import charge_while
from ascgen.sim.undefined import Undecided, decided
from ascgen.sim.words import Change, Wait, Word, counted_before

if TYPE_CHECKING:
    from ascgen.sim.machine import Machine

LAPS_PER_TURN = 1 << 10
POLLS_PER_TURN = 64
PATIENCE = 8  # how many polls in a row a schedule may keep from seeing a write
_MAX_STATES = 1 << 14
# A replay holds a core for this many turns at most, and for this many in which nobody writes.
_HELD_TURNS, _QUIET_TURNS = 1 << 10, 2 * PATIENCE

# The states that one run of a loop has been in, each with the tick and the machine's writes.
States = dict[object, tuple[int, int]]


class Waiter(Pipes):
    _ub: memoryview
    steps = 0  # the laps of its loops

    def __init__(
        self, machine: Machine, agent: Agent, launch: int, clock: Clock
    ) -> None:
        super().__init__(machine, agent, launch, clock)
        self.cache = Cache(self)
        self._polls = 0
        self._polled: dict[Word, tuple[int, Site]] = {}  # when and where, last
        self._withheld: dict[Word, int] = {}
        self._moves_seen = -1
        self._reads: Counter[tuple[Site, Word, int]] = Counter()

    def _look(
        self, site: Site, memory: Memory, at: int, codec: Codec
    ) -> tuple[Word, Access]:
        """What a wait and a poll start with. Both flush the line, so as to read fresh."""
        assert memory.watch
        self.tick += 1
        self.cache.flush(site, memory, at)
        self.cache.pause()
        word = memory.watch.word(at, codec)
        if self.machine.budget and word.changes and word.changes[-1].write.is_add:
            self.machine.budget.charge_adds(len(word.changes))
        access = self.base + LOAD, self.tick, site, memory, self.launch
        # Only a write that is ordered before it keeps it from seeing the first contents.
        if memory.origin and not word.split(self.knows(S))[0]:
            origin = memory.origin.read(memory, at, at + codec.size, site.loc)
            message = "this may see {} before anything has written it"
            memory_reports.uninitialized(
                self, origin, site.loc, message, "read here, by S", self.launch
            )
        return word, access

    def _saw(self, word: Word, access: Access, changes: Sequence[Change]) -> None:
        """What they end with, once S has gained what came before `changes`."""
        memory, start, stop = word.memory, word.at, word.at + word.codec.size
        for change in changes:
            if store := change.write.store:
                store.awaited(self, access, self.knows(S))
            change.seen_by.setdefault(access[0], access)
        if memory.shadow:
            self.cache.fetch(access, start)
        for _, _, origin in memory.undefined.get(start, stop):
            if origin.first_read:
                raise Undecided(origin, "what this core waits for")

    def _see(self, publication: Publication) -> None:
        _, base, own = publication
        if any(map(operator.lt, self.others[base : base + LANES], own)):
            self.gain(publication.joined(self.clock))

    def _see_forgotten(self, memory: Memory) -> None:
        assert memory.watch
        if memory.rank != self.agent.rank and memory.watch.forgotten is not None:
            own = [0] * LOAD + [self.tick]
            self._see(Publication(memory.watch.forgotten, self.base, own))

    def wait_until(
        self, site: Site, memory: Memory, at: int, codec: Codec, op: str, bound: int
    ) -> Generator[None, None, int]:
        word, access = self._look(site, memory, at, codec)
        wait = Wait(op, decided(bound, "what this core waits for"), access)
        while (outcome := word.settle(wait, self.knows(S))) is None:
            self.waiting = site, word, wait
            word.parked.append((wait, self))
            yield
        source, later = outcome
        seen = [source] if source else []
        self._see_forgotten(memory)
        if source:
            self._see(source.write.publication)
        if wait.adds:
            wait.known_before, wait.credit = self.clock, wait.counted(len(self.clock))
            self.gain(np.maximum(self.clock, wait.credit))
            seen += wait.indispensable()
        self._saw(word, access, seen)
        value = wait.value
        for change in later:
            if not wait.accepts(value := change.applied(value)):
                self.reports.lost_signal(word, wait, change, value)
        for change, value in wait.setbacks() if wait.adds else ():
            self.reports.lost_signal(word, wait, change, value)
        word.remember(wait)
        for add in wait.adds:
            if later and add is later[0]:
                break
            if access[0] not in add.seen_by:
                add.counted_by.setdefault(access[0], access)
        value = wait.value
        if isinstance(site.stmt, n.Op) and site.stmt.target:
            count = counted_before(later, self.knows(S))
            for change in later[:count]:
                value = change.applied(value)
            if self.machine.readings:
                value = yield from self._or_later(
                    word, access, value, later[count:], wait
                )
        return faults.signed(value)

    def poll(
        self, site: Site, memory: Memory, at: int, codec: Codec
    ) -> Generator[None, None, int]:
        """The schedule picks how many of the writes that it need not see have arrived."""
        word, access = self._look(site, memory, at, codec)
        machine = self.machine
        self._polls += 1
        self._polled[word] = self.tick, site
        last = machine.schedule.polls_last or not self._polls % POLLS_PER_TURN
        machine.wake(self, last)
        yield
        source, value, pending = word.split(self.knows(S))
        count = (
            machine.deliver(self._polls, site.detail, len(pending)) if pending else 0
        )
        if machine.has_counters:
            count = max(count, counted_before(pending, self.knows(S)))
        if news := _until_news(value, pending):
            self._withheld[word] = self._withheld.get(word, 0) + 1
            if count >= news or self._withheld[word] > PATIENCE:
                count = max(count, news)
                del self._withheld[word]
                self.progress += 1
        value = self._take(word, access, source, value, pending[:count])
        if machine.readings and machine.readings.polls:
            value = yield from self._or_later(word, access, value, pending[count:])
        return faults.signed(value)

    def _take(
        self,
        word: Word,
        access: Access,
        source: Change | None,
        value: int,
        arrived: Sequence[Change],
    ) -> int:
        """Reads `word` once the changes in `arrived` have followed `source` and its `value`."""
        seen = [source] if source else []
        for change in arrived:
            value = change.applied(value)
            if not change.write.is_add:
                seen = []
            seen.append(change)
        self._see_forgotten(word.memory)
        for change in seen:
            self._see(change.write.publication)
        self._saw(word, access, seen)
        return value

    def _or_later(
        self,
        word: Word,
        access: Access,
        value: int,
        later: Sequence[Change],
        wait: Wait | None = None,
    ) -> Generator[None, None, int]:
        """`value`, unless a replay asks for a later one. An ordinary run notes which there are."""
        readings, site, memory = self.machine.readings, access[2], word.memory
        assert readings
        repeat = self._reads[site, word, value]
        self._reads[site, word, value] += 1
        if repeat and not wait:  # a loop of polls is only spinning
            return value
        place = memory.name, memory.rank, word.at
        agent = self.agent
        read = Read(site, agent.rank, agent.core, self.launch, place, value, repeat)
        if not readings.goals:
            reading = Reading(readings, read, access, self.reports.agent_of, value)
            word.follow(reading)
            for add in wait.adds if wait else ():
                reading.count_add(add.step, add.write.access)
            for change in later:
                change.offer(reading)
        elif read in readings.goals:
            if count := (
                yield from self._hold(word, value, readings.goals[read], wait)
            ):
                _, access = self._look(site, memory, word.at, word.codec)
                source, value, pending = word.split(self.knows(S))
                value = self._take(word, access, source, value, pending[:count])
                write, who = pending[count - 1].write.access, self.reports.who
                names = str(word), who(agent), who(self.reports.agent_of(write))
                readings.swaps.append(Swap(read, value, *names, write))
        return value

    def _hold(
        self, word: Word, given: int, number: int, wait: Wait | None
    ) -> Generator[None, None, int]:
        """Lets the others run until `word` has had `number` values after `given`.

        Gives how many of the pending changes make that value; 0 if it does not come.
        """
        machine, quiet = self.machine, 0
        counts: list[int] = []
        changes = -1
        for _ in range(_HELD_TURNS):
            if changes != len(word.changes):
                changes = len(word.changes)
                counts = _later_values(given, *word.split(self.knows(S))[1:], wait)
            if 0 < number <= len(counts):
                return counts[number - 1]
            if quiet == _QUIET_TURNS:
                break
            writes = machine.writes
            machine.rouse_idle()
            machine.wake(self, last=True)
            yield
            quiet = quiet + 1 if writes == machine.writes else 0
        return counts[-1] if counts and number == LAST else 0

    def lap(
        self, site: Site, count: int, states: States, variables: tuple[Any, ...]
    ) -> Generator[None]:
        """Called by a while loop: on each lap if it polls, and else every so often.

        `variables` are those that the loop both changes and depends on.
        """
        if not count % LAPS_PER_TURN:
            charge_while(self, site, count, LAPS_PER_TURN)
        machine, self.looping = self.machine, True
        if len(states) > _MAX_STATES:
            states.clear()
        state: object = self.progress, repr(variables), tuple(self.pending)
        if site.detail and state in states:  # it writes UB, which is dear to compare
            state = state, hash(bytes(self._ub))
        if state in states:
            since = states[state]
            states.clear()
            yield from self._idle(site, *since)
            return
        states[state] = self.tick, machine.writes
        # Give way only while others get somewhere, or a thousand endless loops would take turns.
        if not count % LAPS_PER_TURN and self._moves_seen != machine.moves:
            self._moves_seen = machine.moves
            machine.wake(self, last=True)
            yield

    def _idle(self, loop: Site, tick: int, writes: int) -> Generator[None]:
        """The loop is back where it was at `tick`, so only another's write can end it."""
        words = [word for word, (last, _) in self._polled.items() if last > tick]
        for word in reversed(words):
            if _until_news(*word.split(self.knows(S))[1:]):
                self._withheld[word] = PATIENCE
                return
        for word in words:
            word.pollers[self] = None
        self.waiting = self._polled[words[0]][1] if words else loop, None, None
        self.spinning = words
        self.machine.idle[self] = writes
        yield
        self.spinning = None


def _until_news(value: int, pending: Sequence[Change]) -> int:
    """How many of `pending` it takes to change `value`; 0 if none does."""
    for count, change in enumerate(pending, 1):
        if change.step if change.write.is_add else change.after != value:
            return count
    return 0


def _later_values(
    given: int, value: int, pending: Sequence[Change], wait: Wait | None
) -> list[int]:
    """For each value other than `given` that a read may see, how many of `pending` make it."""
    counts: dict[int, int] = {}
    for count, change in enumerate(pending, 1):
        value = change.applied(value)
        if value != given and (not wait or wait.accepts(value)):
            counts.setdefault(value, count)
    return list(counts.values())
