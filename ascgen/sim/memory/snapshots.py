"""The contents that a polling load may find in some bytes, given the writes that it must see.

A write arrives in parts: granules for a plain copy, and else elements. The load sees each part
or not, whatever it sees of the others. Sets of bytes are masks, with bit 0 for the first byte.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ascgen.sim.memory.flag_history import PAGE, Span, Write
from ascgen.sim.memory.write_log import WriteLog
from ascgen.sim.ordering.access import Knows
from ascgen.sim.site import OpSite


class Sample(NamedTuple):
    """One element of a write that a load saw."""

    at: int
    size: int
    value: int


@dataclass(eq=False, slots=True)
class Layer:
    """A write, with what the bytes from `start` on held before and after it."""

    write: Write
    start: int
    before: bytes
    after: bytes
    known: int  # the load must see this write in these bytes, or a later one
    optional: int  # it may see these, or not


# Which of the optional bytes of a write have arrived.
Choice = Callable[[Layer], int]


class Snapshot:
    """Bytes `start` to `stop`, within one page of the log, loaded as elements of `unit` bytes."""

    def __init__(
        self, log: WriteLog, start: int, stop: int, unit: int, knows: Knows
    ) -> None:
        self.start, self.stop, self._unit = start, stop, unit
        self._granule = log.memory.granule
        self.data = bytearray(log.memory.data[start:stop])
        self.layers: list[Layer] = []  # the newest first
        # `choose` fills these in. The load sees no write at all in the bytes of `unwritten`.
        self.seen: list[tuple[Write, int]] = []
        self.missed: list[tuple[Write, int]] = []
        self.unwritten = undecided = self.mask(start, stop)
        state = self.data.copy()
        for write in reversed(log.page(start)):
            low, high = max(write.start, start), min(write.stop, stop)
            if low >= high:
                continue
            before = write.old[low - write.start : high - write.start]
            before, own = before or bytes(high - low), slice(low - start, high - start)
            after, state[own] = bytes(state[own]), before
            if not (mask := self.mask(low, high) & undecided):
                continue
            known = self._known(write, knows) & mask
            self.layers.append(Layer(write, low, before, after, known, mask & ~known))
            if not write.is_add and not (undecided := undecided & ~known):
                break

    def mask(self, start: int, stop: int) -> int:
        low, high = max(start, self.start), min(stop, self.stop)
        return (1 << high - low) - 1 << low - self.start if low < high else 0

    def spans(self, mask: int) -> Iterator[Span]:
        while mask:
            first = mask & -mask
            beyond = mask + first & ~mask
            yield (
                self.start + first.bit_length() - 1,
                self.start + beyond.bit_length() - 1,
            )
            mask &= -beyond

    def parts(self, write: Write, mask: int) -> int:
        """`mask`, widened to whole parts of `write`."""
        whole = 0
        for start, stop in self.spans(mask):
            whole |= self.mask(*write.part(start, stop, self._unit))
        return whole

    def is_news(self, layer: Layer) -> bool:
        """Whether a write changes any of the bytes in which it need not be seen."""
        at = layer.start
        return any(
            layer.before[a - at : b - at] != layer.after[a - at : b - at]
            for a, b in self.spans(layer.optional)
        )

    def first_news(self) -> set[Write]:
        """The earliest writes that change what the load must see."""
        found, taken = set(), 0
        for layer in reversed(self.layers):
            if not layer.optional & taken and self.is_news(layer):
                found.add(layer.write)
                taken |= layer.optional
        return found

    def held_back(self, at: int) -> dict[Write, int]:
        """The bytes of each write that must not arrive if byte `at` is to stay old."""
        held: dict[Write, int] = {}
        for layer in reversed(self.layers) if self.start <= at < self.stop else ():
            write, mask = layer.write, self.mask(at, at + 1)
            for earlier, missing in held.items():
                if missing & self._ahead(earlier, write):
                    mask |= self._granules(missing)
            if mask := self.parts(write, mask & layer.optional):
                held[write] = mask
        return held

    def choose(self, arrived: Choice, due: Container[Write] = ()) -> None:
        """Makes `data` what the load sees. The writes that are `due` have arrived in full."""
        summed = 0  # the bytes that hold an add which it sees
        for layer in self.layers:
            write = layer.write
            if not (mask := (layer.known | layer.optional) & self.unwritten):
                continue
            visible = layer.known & mask
            if optional := layer.optional & mask:
                new = optional if write in due else arrived(layer) & optional
                if new != optional:
                    new |= self._implied(write, optional)
                    new |= 0 if self._commutes(write) else summed & optional
                if new := self.parts(write, new) & optional:
                    self.seen.append((write, new))
                if optional != new:
                    self.missed.append((write, optional & ~new))
                    self._undo(layer, optional & ~new, summed)
                visible |= new
            if write.is_add:
                summed |= visible
            else:
                self.unwritten &= ~visible

    def needs_whole_granules(self) -> bool:
        """Whether an element that it saw vouches for another, which is read at the same moment."""
        near = 0  # the granules of the later writes
        for index, (write, mask) in enumerate(self.seen):
            spans = self.spans(mask) if write.granule else ()
            if any(stop - start > self._unit for start, stop in spans):
                return True
            for later, own in self.seen[:index] if mask & near else ():
                if mask & self._granules(own) & ~own & self._ahead(write, later):
                    return True
            near |= self._granules(mask)
        return False

    def _known(self, write: Write, knows: Knows) -> int:
        """The bytes of `write` that are sure to be in GM. A store must have left its cache."""
        store = write.store
        if knows(write.access) and (not store or store.is_written_back(knows)):
            return self.mask(write.start, write.stop)
        known = 0
        for part in write.seen(self.start, self.stop, knows):
            known |= self.mask(*part)
        return known

    def _ahead(self, write: Write, later: Write) -> int:
        """The bytes of `write` that reach GM no later than `later`."""
        return self._known(write, later.publication.covers)

    def _granules(self, mask: int) -> int:
        """`mask`, widened to what the load reads at one moment."""
        whole, size = 0, self._granule or self._unit
        for start, stop in self.spans(mask):
            whole |= self.mask(start - start % size, stop + -stop % size)
        return whole

    def _implied(self, write: Write, optional: int) -> int:
        """A write that is seen in a granule brings those that are ordered before it there."""
        implied = 0
        for later, mask in self.seen:
            if near := self._granules(mask) & optional:
                implied |= near & self._ahead(write, later)
        return implied

    def _commutes(self, write: Write) -> bool:
        """Whether `write` is an add that can be taken out from under later ones."""
        site = write.access.site
        return (
            write.is_add and isinstance(site, OpSite) and site.codec.size == self._unit
        )

    def _undo(self, layer: Layer, mask: int, summed: int) -> None:
        at, site = layer.start, layer.write.access.site
        for a, b in self.spans(mask & ~summed):
            self.data[a - self.start : b - self.start] = layer.before[a - at : b - at]
        for a, b in self.spans(mask & summed):
            assert isinstance(site, OpSite)
            own, dtype = slice(a - self.start, b - self.start), site.codec.dtype.numpy
            before = np.frombuffer(layer.before[a - at : b - at], dtype)
            after = np.frombuffer(layer.after[a - at : b - at], dtype)
            total = np.frombuffer(self.data[own], dtype)
            self.data[own] = (total - (after - before)).tobytes()


def snapshots(
    log: WriteLog, start: int, stop: int, unit: int, knows: Knows
) -> Iterator[Snapshot]:
    """Those that make up one row."""
    for page in range(start - start % PAGE, stop, PAGE):
        yield Snapshot(log, max(start, page), min(stop, page + PAGE), unit, knows)
