"""The operations in which pipe S waits for other cores."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Sequence

from ascgen.ir.diagnostics import Label, Loc
from ascgen.ir.types import INT_MAX
from ascgen.sim import faults
from ascgen.sim.memory.flag_history import Change, Wait, Word, counted_before
from ascgen.sim.memory.memory import Place, WordRead
from ascgen.sim.memory.polled_rows import PolledRows
from ascgen.sim.memory.undefined import Undecided, decided
from ascgen.sim.ordering.access import READ, Knows
from ascgen.sim.ordering.clocks import SCALAR
from ascgen.sim.ordering.readings import LAST, Reading, ReadKey, Swap
from ascgen.sim.ordering.scheduler import CoreBarrier
from ascgen.sim.reports.deadlocks import Blocked
from ascgen.sim.schedule_watch import Cause
from ascgen.sim.site import OpSite, Site
from ascgen.sim.units.access_checker import AccessChecker, Unit

_POLLS_PER_TURN = 64
WITHHELD = 8  # how many polls in a row a schedule may keep from seeing a write
# A replay holds a core for this many turns at most, and for this many in which nobody writes.
_HELD_TURNS, _QUIET_TURNS = 1 << 10, 2 * WITHHELD
_AWAITED = "what this core waits for"

Waiting = Generator[None, None, int]


class WaitUnit(Unit):
    def __init__(self, checker: AccessChecker, barrier: CoreBarrier) -> None:
        super().__init__(checker)
        self._barrier = barrier
        self.blocked: Blocked | None = None  # where it last stopped
        self.polls = 0  # of both kinds
        self._polled: dict[Word, WordRead] = {}  # the last poll of each
        self._withheld: dict[Word, int] = {}
        self._reads: dict[tuple[Site, Word, int], int] = {}

    def sync_cores(self, site: Site) -> Generator[None]:
        self.cache.pause()
        self.checker.progress += 1
        self.blocked = Blocked(self.clocks, site.loc)
        self._barrier.arrive()
        yield

    def wait_until(self, site: OpSite, place: Place, bound: int) -> Waiting:
        clocks, read = self.clocks, self._start_read(site, place)
        word = read.word
        if type(bound) is not int:
            decided(bound, _AWAITED)
        assert site.op.mode
        if watch := self.context.watch:
            watch.note_wait(site, read.memory, word)
        wait = read.wait = Wait(site.op.mode, bound, read.access)
        while (outcome := word.settle(wait, clocks.knows(SCALAR))) is None:
            self.blocked = Blocked(clocks, site.loc, [read])
            word.park(wait, clocks)
            yield
        source, later = outcome
        seen = [source] if source else []
        self._gain(read, seen)
        if wait.adds:
            wait.known_before, wait.credit = clocks.others, wait.counted()
            clocks.gain(clocks.others.joined([wait.credit]))
            seen += wait.indispensable()
        self._end_read(read, seen)
        if later or wait.adds:
            self._meet_others(word, wait, later)
        word.remember(wait)
        value = wait.value
        if site.uses_result:
            count = counted_before(later, clocks.knows(SCALAR))
            for change in later[:count]:
                value = change.applied(value)
            if self.context.readings:
                value = yield from self._or_later(site, read, value, later[count:])
        return value if value <= INT_MAX else faults.signed(value)

    def _meet_others(self, word: Word, wait: Wait, later: Sequence[Change]) -> None:
        """Checks a wait against the other writes that it may see, and notes the adds in its value."""
        races, access, value = self.context.races, wait.access, wait.value
        for change in later:
            if not wait.accepts(value := change.applied(value)):
                races.lost_signal(word, wait, change, value)
        for change, value in wait.setbacks():
            races.lost_signal(word, wait, change, value)
        for add in wait.adds:
            if later and add is later[0]:
                break
            if access.component not in add.seen_by:
                add.counted_by.setdefault(access.component, access)

    def poll(self, site: OpSite, place: Place) -> Waiting:
        """The schedule picks how many of the writes that it need not see have arrived."""
        context, clocks = self.context, self.clocks
        read = self._start_read(site, place)
        word, schedule = read.word, context.scheduler.schedule
        self._polled[word] = read
        self.give_way()
        yield
        source, value, pending = word.split(clocks.knows(SCALAR))
        count = 0
        if pending:
            count = schedule.deliver(self.polls, site.poll_line, len(pending))
            if context.has_counters:
                count = max(count, counted_before(pending, clocks.knows(SCALAR)))
            if news := _until_news(value, pending):
                self._withheld[word] = self._withheld.get(word, 0) + 1
                if count >= news or self._withheld[word] > WITHHELD:
                    count = max(count, news)
                    del self._withheld[word]
                    self.checker.progress += 1
        value = self._take(read, source, value, pending[:count])
        if context.readings and context.readings.polls:
            value = yield from self._or_later(site, read, value, pending[count:])
        return faults.signed(value)

    def give_way(self) -> None:
        """Counts a poll. The caller yields, so that the schedule may run others first."""
        scheduler = self.context.scheduler
        self.polls += 1
        if watch := self.context.watch:
            watch.note(Cause.POLL)
        ends_turn = not self.polls % _POLLS_PER_TURN
        scheduler.wake(self.clocks, last=scheduler.schedule.polls_last or ends_turn)

    def idle(
        self, loop: Loc, tick: int, writes: int, loads: Sequence[PolledRows]
    ) -> Generator[None]:
        """A loop is back where it was at `tick`, so only another's write can end it."""
        polled = [each for each in self._polled.values() if each.access.tick > tick]
        for each in reversed(polled):
            _, value, pending = each.word.split(self.clocks.knows(SCALAR))
            if _until_news(value, pending):
                self._withheld[each.word] = WITHHELD
                return
        for each in polled:
            each.word.pollers = each.word.pollers or {}
            each.word.pollers[self.clocks] = None
        reads = [each.access for each in polled] + [each.access for each in loads]
        loc = reads[0].site.loc if reads else loop
        self.blocked = Blocked(self.clocks, loc, polled, spins=True, loads=loads)
        self.context.scheduler.idle[self.clocks] = writes
        yield

    # The steps that waits and polls share

    def _start_read(self, site: OpSite, place: Place) -> WordRead:
        """Both flush the line, so as to read fresh."""
        memory, at = place
        assert memory.log
        self.clocks.tick += 1
        if memory.name not in self.cache.bypassed:
            self.cache.flush(site, memory, at)
        if self.cache.awaitable:
            self.cache.pause()
        word, budget = memory.log.word(at, site.codec), self.context.budget
        if budget and word.changes and word.changes[-1].write.is_add:
            budget.charge_adds(len(word.changes))
        if memory.origin:
            # Only a write that is ordered before it keeps it from seeing the first contents.
            source, _, _ = word.split(self.clocks.knows(SCALAR))
            if not source:
                origin = memory.origin.read(memory, at, word.stop, site.loc)
                what = "this may see {} before anything has written it"
                label = Label(site.loc, "read here, by S")
                self.definedness.report(origin, what, label)
        return WordRead(self.clocks.scalar_access(READ, site, memory), memory, word)

    def _gain(self, read: WordRead, seen: Sequence[Change]) -> None:
        """S learns what came before the changes in `seen`.

        Without a plain write among them, it has also seen what the dropped writes left.
        """
        clocks, memory = self.clocks, read.memory
        assert memory.log
        if memory.rank != clocks.agent.rank and (not seen or seen[0].write.is_add):
            # If the initial zero ends a wait, no write gives it order.
            if not (read.wait and read.wait.accepts(0)):
                for publication in memory.log.dropped(read.word.at, read.word.stop):
                    clocks.see(publication)
        for change in seen:
            clocks.see(change.write.publication)

    def _end_read(self, read: WordRead, seen: Sequence[Change]) -> None:
        access, memory, word = read.access, read.memory, read.word
        assert memory.log
        for change in seen:
            memory.log.seen[change.write.access] = change.write
            if store := change.write.store:
                self.cache.saw(store, access)
            change.seen_by.setdefault(access.component, access)
        if memory.shadow and memory.name not in self.cache.bypassed:
            self.cache.fetch(access, memory, word.at)
        if memory.undefined.stops:
            for _, _, origin in memory.undefined.get(word.at, word.stop):
                if origin.first_read:
                    raise Undecided(origin, _AWAITED)

    def _take(
        self,
        read: WordRead,
        source: Change | None,
        value: int,
        arrived: Sequence[Change],
    ) -> int:
        """Reads the word once the changes in `arrived` have followed `source` and its `value`."""
        seen = [source] if source else []
        for change in arrived:
            value = change.applied(value)
            if not change.write.is_add:
                seen = []
            seen.append(change)
        self._gain(read, seen)
        self._end_read(read, seen)
        return value

    # Replays

    def _or_later(
        self, site: OpSite, read: WordRead, value: int, later: Sequence[Change]
    ) -> Waiting:
        """`value`, unless a replay asks for a later one. An ordinary run notes which there are."""
        access, memory, word, wait = read.access, read.memory, read.word, read.wait
        readings, agent = self.context.readings, access.agent
        assert readings
        repeat = self._reads.get((site, word, value), 0)
        self._reads[site, word, value] = repeat + 1
        if repeat and not wait:  # a loop of polls is only spinning
            return value
        place = memory.name, memory.rank, word.at
        key = ReadKey(site, agent.rank, agent.core, access.launch, place, value, repeat)
        if not readings.goals:
            reading = Reading(readings, key, access, value)
            word.follow(reading)
            for add in wait.adds if wait else ():
                reading.count_add(add.step, add.write.access)
            for change in later:
                change.offer(reading)
        elif key in readings.goals:
            given, knows = value, self.clocks.knows(SCALAR)
            # The values are worked out again only when the word has been written.
            values = functools.cache(lambda _: _later_values(word, knows, given, wait))
            count = yield from self.hold(
                lambda: values(len(word.changes)), readings.goals[key]
            )
            if count:
                read = self._start_read(site, (memory, word.at))
                source, value, pending = word.split(self.clocks.knows(SCALAR))
                value = self._take(read, source, value, pending[:count])
                write, who = pending[count - 1].write.access, self.context.findings.who
                effect = f"give {value} in place of {given}"
                swap = Swap(key, effect, str(word), who(agent), who(write.agent), write)
                readings.swaps.append(swap)
        return value

    def hold(self, later: Callable[[], Sequence[int]], number: int) -> Waiting:
        """Lets the others run until a read has `number` later values.

        `later` gives, for each value so far, how many writes make it. This gives that count for
        the one that is wanted, or 0 if it does not come.
        """
        scheduler, quiet = self.context.scheduler, 0
        counts: Sequence[int] = ()
        for _ in range(_HELD_TURNS):
            counts = later()
            if 0 < number <= len(counts):
                return counts[number - 1]
            if quiet == _QUIET_TURNS:
                break
            writes = scheduler.writes
            scheduler.wake_idle()
            scheduler.wake(self.clocks, last=True)
            yield
            quiet = quiet + 1 if writes == scheduler.writes else 0
        return counts[-1] if counts and number == LAST else 0


def _until_news(value: int, pending: Sequence[Change]) -> int:
    """How many of `pending` it takes to change `value`; 0 if none does."""
    for count, change in enumerate(pending, 1):
        if change.applied(value) != value:
            return count
    return 0


def _later_values(word: Word, knows: Knows, given: int, wait: Wait | None) -> list[int]:
    """For each value other than `given` that a read may see, how many pending changes make it."""
    _, value, pending = word.split(knows)
    counts: dict[int, int] = {}
    for count, change in enumerate(pending, 1):
        value = change.applied(value)
        if value != given and (not wait or wait.accepts(value)):
            counts.setdefault(value, count)
    return list(counts.values())
