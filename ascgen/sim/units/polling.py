"""Loads that poll. The schedule, or a replay, picks which of the outstanding writes one sees."""

from __future__ import annotations

import zlib
from collections import deque
from collections.abc import Generator, Sequence
from typing import NamedTuple

from ascgen.ops.row_layout import RowLayout
from ascgen.sim.memory.flag_history import Write
from ascgen.sim.memory.memory import Memory, Place
from ascgen.sim.memory.polled_rows import PolledRows
from ascgen.sim.memory.snapshots import Choice, Layer, Sample, Snapshot, snapshots
from ascgen.sim.memory.write_log import WriteLog
from ascgen.sim.ordering.access import READ, WRITE, Access
from ascgen.sim.ordering.clocks import Gain
from ascgen.sim.ordering.readings import OldPart, Reading, ReadKey, Swap
from ascgen.sim.ordering.scheduler import UNTIL_STALLED
from ascgen.sim.site import OpSite, Site
from ascgen.sim.units.access_checker import Unit, need_aligned
from ascgen.sim.units.dma import pad
from ascgen.sim.units.waits import WITHHELD, WaitUnit

_FOLLOWED = 64  # loads of one tensor, for each core and line

_Source = tuple[Site, object, Sequence[int], int]  # a line, and the rows that it loads


class _Piece(NamedTuple):
    snapshot: Snapshot
    to: int  # where it goes in the local memory
    offset: int  # of its first byte, among all the bytes of the load


class _Load(NamedTuple):
    """One run of a polling load. Each of `rows` is a start in `dst` and one in `src`."""

    site: OpSite
    dst: Memory
    src: Memory
    log: WriteLog
    rows: Sequence[Sequence[int]]
    polled: PolledRows


def _source(polled: PolledRows) -> _Source:
    return polled.access.site, polled.memory, polled.starts, polled.size


class PollingUnit(Unit):
    def __init__(self, waits: WaitUnit) -> None:
        super().__init__(waits.checker)
        self._waits = waits
        self._last: dict[_Source, PolledRows] = {}
        # How many loads in a row have been kept from seeing a change.
        self._withheld: dict[_Source, int] = {}
        self._repeats: set[ReadKey] = set()

    def load(
        self, site: OpSite, rows: RowLayout, target: Place, source: Place
    ) -> Generator[None, None, list[Sample]]:
        """Gives an element of each write that it is the first to see."""
        self.cache.pause()
        self._waits.give_way()
        yield
        if not (load := self._start(site, target, source, rows)):
            return []
        pieces = self._scheduled(load)
        self._follow(load, pieces)
        if (readings := self.context.readings) and readings.polls:
            pieces = yield from self._or_later(load, pieces)
        self._fill(load, pieces)
        return self._gain(load, pieces)

    def _start(
        self, site: OpSite, target: Place, source: Place, rows: RowLayout
    ) -> _Load | None:
        (dst, to), (src, at), clocks = target, source, self.clocks
        size = rows.length * site.codec.size
        starts = sorted(rows.starts((to, at)), key=lambda row: row[1]) if size else []
        # It counts as an operation for each row, since that is about what it costs.
        clocks.tick += max(len(starts), 1)
        if not starts:
            return None
        assert src.log
        when = clocks.agent, clocks.base + site.pipe_index, clocks.tick, clocks.launch
        access, issue = Access(*when, READ, site, src), clocks.scalar_access(
            READ, site, src
        )
        ascending = tuple(at for _, at in starts)
        polled = PolledRows(access, issue, ascending, size, site.codec.dtype)
        return _Load(site, dst, src, src.log, starts, polled)

    # What it sees

    def _pieces(self, load: _Load) -> list[_Piece]:
        size, unit = load.polled.size, load.site.codec.size
        knows = self.clocks.knows(load.site.pipe_index)
        return [
            _Piece(each, to + each.start - at, row * size + each.start - at)
            for row, (to, at) in enumerate(load.rows)
            for each in snapshots(load.log, at, at + size, unit, knows)
        ]

    def _scheduled(self, load: _Load) -> list[_Piece]:
        """A change is held back for only so many loads, or a right loop would never end."""
        pieces, key = self._pieces(load), _source(load.polled)
        is_due = self._withheld.get(key, 0) >= WITHHELD
        counted, delayed = self._counted(load), self._delayed(load, pieces)
        for piece in pieces:
            due = piece.snapshot.first_news() if is_due else set()
            piece.snapshot.choose(delayed or self._some(load, piece), counted | due)
        polled, last = load.polled, self._last.get(key)
        polled.data = b"".join(each.snapshot.data for each in pieces)
        is_same = last is not None and last.data == polled.data
        waited = self._withheld.pop(key, 0) if is_same else 0
        self._withheld[key] = waited + 1 if polled.is_outdated() else 0
        self._last[key] = polled
        return pieces

    def _delayed(self, load: _Load, pieces: Sequence[_Piece]) -> Choice | None:
        """What arrives, if this is a replay that holds something back."""
        if not ((readings := self.context.readings) and (delay := readings.delay)):
            return None
        if delay.site is not load.site:
            return lambda layer: -1
        byte = delay.byte(load.polled.access, load.polled.starts[0])
        snapshot, _, offset = next(p for p in reversed(pieces) if p.offset <= byte)
        held = snapshot.held_back(snapshot.start + byte - offset)
        if delay.with_rest:
            return lambda layer: 0 if any(map(layer.write.follows, held)) else -1
        layers = set(snapshot.layers)
        return lambda layer: ~held.get(layer.write, 0) if layer in layers else -1

    def _some(self, load: _Load, piece: _Piece) -> Choice:
        site, snapshot, polls = load.site, piece.snapshot, self._waits.polls

        def some(layer: Layer) -> int:
            """The first bytes of the write in one poll, and the last ones in the next."""
            size, schedule = len(layer.after), self.context.scheduler.schedule
            count = schedule.deliver(polls, site.poll_line, size)
            start = layer.start + (size - count if polls % 2 else 0)
            return snapshot.mask(start, start + count)

        return some

    def _counted(self, load: _Load) -> set[Write]:
        """The adds that it must see, so as not to give less than an earlier wait gave."""
        if not self.context.has_counters:
            return set()
        knows = self.clocks.knows(load.site.pipe_index)
        return {
            change.write
            for word in load.log.overlapping(*load.polled.hull)
            for change in word.changes
            if any(map(knows, change.counted_by.values()))
        }

    # What it does

    def _fill(self, load: _Load, pieces: Sequence[_Piece]) -> None:
        site, dst, src, _, rows, polled = load
        checker, pipe, size = self.checker, site.pipe_index, polled.size
        padding = -size % site.block
        for to, at in rows:
            need_aligned(dst, to)
            if checker.distinct.open:
                checker.check_distinct(polled.access, src, at, at + size)
            checker.local.touch(site, pipe, WRITE, dst, to, to + size)
            if padding:
                pad(checker, site, dst, to + size, to + size + padding)
        for snapshot, to, _ in pieces:
            dst.data[to : to + len(snapshot.data)] = snapshot.data
            self._copy_holes(load, snapshot, to)

    def _copy_holes(self, load: _Load, snapshot: Snapshot, to: int) -> None:
        """Where it misses a write, the bytes are undefined only if nothing wrote them before."""
        site, dst, src, shift = load.site, load.dst, load.src, to - snapshot.start
        missed = 0
        for _, mask in snapshot.missed:
            missed |= mask
        current = snapshot.mask(snapshot.start, snapshot.stop) & ~missed
        holes = [
            h for span in snapshot.spans(current) for h in src.undefined.get(*span)
        ]
        if origin := src.origin:
            holes += [
                (a, b, origin) for a, b in snapshot.spans(missed & snapshot.unwritten)
            ]
        dst.undefined.clear(to, snapshot.stop + shift)
        for start, stop, origin in self.definedness.read(site, src, holes):
            dst.undefined.put(start + shift, stop + shift, origin)

    def _gain(self, load: _Load, pieces: Sequence[_Piece]) -> list[Sample]:
        log, access, unit = load.log, load.polled.access, load.site.codec.size
        clocks, samples = self.clocks, dict[Write, Sample]()
        for snapshot, _, _ in pieces:
            if not load.site.needs_granules:
                load.site.needs_granules = snapshot.needs_whole_granules()
            for write, mask in snapshot.seen:
                spans = list(snapshot.spans(mask))
                for span in spans:
                    write.note_load(access, *span)
                if any(stop - start > unit for start, stop in spans):
                    write.note_reliance()
                at = spans[0][0] - (spans[0][0] - snapshot.start) % unit
                element = snapshot.data[at - snapshot.start :][:unit]
                samples[write] = Sample(at, unit, int.from_bytes(element, "little"))
        for write in samples:
            log.seen[write.access] = write
            clocks.gains.append(Gain(access, write.publication))
            if write.store:
                self.cache.saw(write.store, access)
        for snapshot, _, _ in pieces if load.src.rank != clocks.agent.rank else ():
            for span in snapshot.spans(snapshot.unwritten):
                clocks.gains += (Gain(access, each) for each in log.dropped(*span))
        return list(samples.values())

    def _follow(self, load: _Load, pieces: Sequence[_Piece]) -> None:
        """Lets later writes find it. In a loop that only spins, the first and the last load serve."""
        polled = load.polled
        key = polled.access.component, load.site
        loads = load.log.loads.setdefault(key, deque(maxlen=_FOLLOWED))
        if loads and not loads[-1].reading and _source(loads[-1]) == _source(polled):
            # A write made since may cause another core to write while that load still runs.
            sent = self.clocks.agent.published
            if not sent or sent[-1][0] < loads[-1].access.tick:
                loads.pop()
        loads.append(polled)
        if (readings := self.context.readings) and readings.delay:
            self._note_old_part(load, pieces)

    # Loops that change nothing

    def since(self, tick: int) -> list[PolledRows]:
        return [each for each in self._last.values() if each.access.tick > tick]

    def watch(self, loads: Sequence[PolledRows]) -> None:
        """A write to their sources is to wake this core."""
        for load in loads:
            assert isinstance(load.memory, Memory) and load.memory.log
            load.memory.log.idle[self.clocks] = [
                each for each in loads if each.memory is load.memory
            ]

    def catch_up(self, loads: Sequence[PolledRows]) -> Generator[None]:
        """The loop has missed a change. A replay that delays one first lets all others do what they can."""
        outdated = [each for each in loads if each.is_outdated()]
        if (readings := self.context.readings) and readings.delay:
            counts = [len(each.later) for each in loads]
            self.watch(loads)
            self.context.scheduler.idle[self.clocks] = UNTIL_STALLED
            yield
            if counts != [len(each.later) for each in loads]:
                return
        self._withheld |= dict.fromkeys(map(_source, outdated), WITHHELD)

    # Replays

    def _or_later(
        self, load: _Load, pieces: list[_Piece]
    ) -> Generator[None, None, list[_Piece]]:
        """`pieces`, unless a replay asks for later contents. An ordinary run notes what could differ."""
        readings, polled, agent = self.context.readings, load.polled, self.clocks.agent
        assert readings
        place = load.src.name, load.src.rank, polled.starts[0]
        when = agent.rank, agent.core, self.clocks.launch
        key = ReadKey(load.site, *when, place, zlib.crc32(polled.data), 0)
        if key in self._repeats:  # a loop of polls is only spinning
            return pieces
        self._repeats.add(key)
        if not readings.goals:
            reading = polled.reading = Reading(readings, key, polled.access, key.value)
            reading.arrived = _arrivals(pieces, load.site.codec.size)
            if reading.arrived:
                readings.contested[key] = reading
        elif key in readings.goals:
            later, number = polled.later, readings.goals[key]
            count = yield from self._waits.hold(
                lambda: range(1, len(later) + 1), number
            )
            if count:
                pieces, unseen = self._pieces(load), set(later[count:])
                for piece in pieces:
                    piece.snapshot.choose(
                        lambda layer: 0 if layer.write in unseen else -1
                    )
                polled.data = b"".join(each.snapshot.data for each in pieces)
                self._note_swap(load, key, later[count - 1])
        return pieces

    def _note_swap(self, load: _Load, key: ReadKey, write: Write) -> None:
        who, span = self.context.findings.who, load.polled.overlap(
            write.start, write.stop
        )
        assert span and self.context.readings
        words = load.src.describe(*span, element=True)
        agents = who(self.clocks.agent), who(write.access.agent)
        swap = Swap(key, f"load a later {words}", words, *agents, write.access)
        self.context.readings.swaps.append(swap)

    def _note_old_part(self, load: _Load, pieces: Sequence[_Piece]) -> None:
        """Keeps, for the report, what the last load from each source has missed."""
        readings, access = self.context.readings, load.polled.access
        assert readings
        key = access.component, access.launch, _source(load.polled)
        readings.old_parts.pop(key, None)
        for snapshot, _, _ in pieces:
            for write, mask in snapshot.missed:
                words = load.src.describe(*next(snapshot.spans(mask)), element=True)
                reader = self.context.findings.who(access.agent)
                readings.old_parts[key] = OldPart(access, words, reader, write.access)


def _arrivals(pieces: Sequence[_Piece], unit: int) -> list[range]:
    """A byte of each part of a write that a load need not see."""
    found = []
    for snapshot, _, offset in pieces:
        older = 0
        for layer in reversed(snapshot.layers):
            # A byte stands for the earliest write to it, which holds the later ones back.
            for span in snapshot.spans(layer.optional & ~older):
                found += layer.write.part_starts(span, unit, offset - snapshot.start)
            older |= layer.optional
    return found
