"""Checks and records the accesses of one agent in one launch. All its units go through this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ascgen.ir.diagnostics import Invalid, counted
from ascgen.sim.memory.distinct import DistinctBlocks
from ascgen.sim.memory.flag_history import PAGE, Change, Wait, Word, Write, unordered
from ascgen.sim.memory.memory import Memory
from ascgen.sim.memory.shadow import Conflict
from ascgen.sim.memory.write_log import WriteLog
from ascgen.sim.ordering.access import ADD, READ, WRITE, Access, AccessKind, Knows, Use
from ascgen.sim.ordering.clocks import SCALAR, Clocks
from ascgen.sim.ordering.scheduler import Stop
from ascgen.sim.site import OpSite, Site
from ascgen.sim.units.context import Context
from ascgen.sim.units.definedness import Definedness
from ascgen.sim.units.local_checker import LocalChecker
from ascgen.sim.units.rows import Row
from ascgen.sim.units.scalar_cache import ScalarCache


def need_aligned(memory: Memory, at: int) -> None:
    if into := at % memory.space.alignment:
        block = memory.space.alignment
        raise Invalid(
            f"{memory.describe(at, at + 1, element=True)} lies {counted(into, 'byte')} into "
            f"a {block}-byte block of {memory.space}, and an operand must start on one",
            f"slice at a multiple of {block} bytes, or give each piece a row of its own",
            "misaligned",
        )


class AccessChecker:
    def __init__(self, context: Context, clocks: Clocks) -> None:
        self.context, self.clocks = context, clocks
        self.distinct, self.cache = DistinctBlocks(), ScalarCache(context, clocks)
        self.definedness = Definedness(context.findings, clocks)
        self.local = LocalChecker(context, clocks)
        # Grows with whatever a loop's variables and the local memories do not show.
        self.progress = 0
        self.may_idle = False  # a while loop is being watched for progress

    def touch(
        self,
        site: Site,
        pipe: int,
        kind: AccessKind,
        memory: Memory,
        start: int,
        stop: int,
    ) -> Access:
        """Checks and records an access to GM by the operation with the current tick."""
        clocks, agent = self.clocks, self.clocks.agent
        component = (
            agent.loads if kind is READ and pipe == SCALAR else agent.base + pipe
        )
        access = Access(
            agent, component, clocks.tick, clocks.launch, kind, site, memory
        )
        if (shadow := memory.shadow) is None:
            return access
        if self.distinct.open:
            self.check_distinct(access, memory, start, stop)
        own = clocks.own[pipe]
        if conflicts := shadow.check(access, start, stop, own, clocks.others, True):
            self._report(access, memory, conflicts, clocks.knows(pipe))
        if self.context.has_counters and not self._counts(site, memory.name):
            use = Use(component, clocks.tick, site, memory.name)
            agent.uses[component - agent.base].append(use)
        if stores := memory.stores:
            check = self.cache.check_read if kind is READ else self.cache.check_write
            check(stores, access, start, stop, clocks.knows(pipe))
        return access

    def _counts(self, site: Site, tensor: str) -> bool:
        """Whether `site` adds to a counter. That is no use of data, which a wait has to follow."""
        return site.adds and tensor in self.context.counters

    def _report(
        self,
        access: Access,
        memory: Memory,
        conflicts: Sequence[Conflict],
        knows: Knows,
    ) -> None:
        """A conflict is a race, unless a wait or a poll has ordered it."""
        for conflict in conflicts:
            if self.clocks.gains and knows(conflict.access):
                continue
            if not (memory.log and memory.log.was_seen(*conflict, knows)):
                self.context.races.race(self.clocks, access, conflict)

    def touch_rows(self, site: OpSite, rows: Sequence[Row]) -> None:
        """The first is written. Another must lie apart, or may be the very same bytes."""
        dst, pipe = rows[0], site.pipe_index
        for index, row in enumerate(rows):
            if row.start % row.memory.space.alignment and site.operands[index].aligned:
                need_aligned(row.memory, row.start)
            same = row.start == dst.start and row.stop == dst.stop
            if same and row.memory.data is dst.memory.data:
                if row is dst or site.spec.effects.in_place:
                    continue
            if row.length:
                self.local.touch(site, pipe, READ, row.memory, row.start, row.stop)
        self.local.touch(site, pipe, WRITE, dst.memory, dst.start, dst.stop)

    def check_distinct(
        self, access: Access, memory: Memory, start: int, stop: int
    ) -> None:
        if broken := self.distinct.record(access, memory, start, stop):
            conflict, block = broken
            what = memory.describe(conflict.start, conflict.stop)
            if len(memory.peers) > 1:
                what += f" of rank {memory.rank}"
            self.context.races.not_distinct(access, what, conflict.access, block)
            raise Stop

    def write(
        self,
        site: Site,
        pipe: int,
        memory: Memory,
        start: int,
        data: Any,
        cached: bool = False,
    ) -> None:
        """Puts `data` in GM, or in the scalar cache. For an atomic add, it is the sum."""
        clocks, stop, add = self.clocks, start + len(data), site.adds
        is_blank = memory.log and stop - start > PAGE and memory.is_blank(start, stop)
        access = self.touch(site, pipe, ADD if add else WRITE, memory, start, stop)
        if watch := self.context.watch:
            watch.note_write(access, memory, (start, stop), clocks, pipe)
        store = self.cache.store(access, memory, start, stop) if cached else None
        # Only a loop that may be idle needs to know whether the bytes really change.
        if not self.may_idle or bytes(memory.read(start, stop)) != bytes(data):
            self.progress += 1
            self.context.scheduler.writes += 1
        if (log := memory.log) is None:
            if memory.kept and (kept := memory.kept_row(start, stop)):
                kept.rows[start] = bytes(data)
            else:
                memory.data[start:stop] = data
            return
        target = memory.data[start:stop]
        publication = clocks.publish(pipe, site)
        old = b"" if is_blank else target.tobytes()
        uses = clocks.agent.last_uses(publication.own) if add else ()
        granule = memory.granule if pipe != SCALAR and access.arrives_in_granules else 0
        write = Write(start, stop, old, access, publication, add, uses, store, granule)
        log.add(write)
        if words := log.overlapping(start, stop):
            values = [word.value for word in words]
            target[:] = data
            for word, before in zip(words, values, strict=True):
                self._changed(word, write.change(word, before, word.value), pipe)
        else:
            target[:] = data
        if log.loads:
            self._meet_loads(log, write, (old or bytes(len(target))) != target, pipe)

    def _meet_loads(
        self, log: WriteLog, write: Write, is_news: bool, pipe: int
    ) -> None:
        """Tells the polling loads that may still see `write`, and wakes the loops that wait for it."""
        knows, span = self.clocks.knows(pipe), (write.start, write.stop)
        for load in unordered(log.loads, knows):
            if not (shared := load.overlap(*span)):
                continue
            # A load runs here when it is issued, so no schedule shows it a write that follows from that.
            if knows(load.issue):
                conflict = Conflict(load.access, *shared)
                self.context.races.race(self.clocks, write.access, conflict)
            elif is_news:
                load.offer(write)
        for core, loads in list(log.idle.items()) if is_news else ():
            if any(load.overlap(*span) for load in loads):
                del log.idle[core]
                self.context.scheduler.wake_if_idle(core)

    def _changed(self, word: Word, change: Change, pipe: int) -> None:
        """Checks the waits on `word` that have ended, and wakes those that can end."""
        scheduler = self.context.scheduler
        word.append(change)
        for wait in word.ended_waits(self.clocks.knows(pipe)):
            if not wait.accepts(change.after):
                self.context.races.lost_signal(word, wait, change, change.after)
            elif change.write.is_add and wait.adds:
                self._recount(word, wait, change)
        if word.pollers and change.step:
            for poller in word.pollers:
                scheduler.wake_if_idle(poller)
            word.pollers = None
        parked, word.parked = word.parked, None
        for wait, core in parked or ():
            if wait.accepts(change.after):
                scheduler.wake(core)
            else:
                word.park(wait, core)

    def _recount(self, word: Word, wait: Wait, late: Change) -> None:
        """A late add could have ended `wait` too. Reports what the wait then fails to order."""
        assert wait.credit is not None and wait.known_before is not None
        agents, races, credited = self.context.agents, self.context.races, wait.credit
        wait.adds = [*wait.adds, late]
        for change, value in wait.setbacks():
            races.lost_signal(word, wait, change, value)
        wait.credit = wait.counted()
        left = wait.known_before.joined([wait.credit])
        for lost in credited.ahead_of(left):
            owner = agents.owner(lost)
            if owner is wait.access.agent:
                continue
            published = (use for add in wait.adds for use in add.write.uses)
            for use in (*published, *owner.uses[lost - owner.base]):
                # A later kernel may have been the first to wait on that tensor.
                if self._counts(use.site, use.name):
                    continue
                if use.component == lost and left[lost] < use.tick <= credited[lost]:
                    races.late_add(word, wait, late.write.access, owner, use)
                    return


class Unit:
    """A part of a core."""

    def __init__(self, checker: AccessChecker) -> None:
        self.checker, self.definedness = checker, checker.definedness
        self.context, self.clocks = checker.context, checker.clocks
        self.cache = checker.cache
