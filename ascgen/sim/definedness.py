"""Follows undefined bytes through a core's reads and writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ascgen.ir.types import BLOCK
from ascgen.sim import memory_reports
from ascgen.sim.clocks import Site
from ascgen.sim.memory import POISON, Codec, Memory
from ascgen.sim.undefined import Origin, Source, Undefined
from ascgen.sim.waiting import Waiter

PADDING = bytes([POISON]) * BLOCK

Holes = Sequence[tuple[int, int, Origin]]


class Definedness(Waiter):
    def _taken(self, site: Site, memory: Memory, holes: Holes) -> Holes:
        """The holes that a read passes on. Those of an unwritten output end here."""
        taken = []
        for start, stop, origin in holes:
            origin = origin.read(memory, start, stop, site.loc)
            if origin.source is Source.OUTPUT:
                message = "this reads the output {}, which nothing has written"
                label = f"read here, by {site.pipe}"
                memory_reports.uninitialized(
                    self, origin, site.loc, message, label, self.launch
                )
            else:
                taken.append((start, stop, origin))
        return taken

    def _adding(self, site: Site, memory: Memory, start: int, stop: int) -> None:
        """A sum is undefined where the old value was."""
        for low, high, origin in memory.undefined.get(start, stop):
            origin = origin.read(memory, low, high, site.loc)
            if origin.source is Source.OUTPUT:
                message = "this adds to the output {}, which nothing has written"
                memory_reports.uninitialized(
                    self, origin, site.loc, message, "added to here", self.launch
                )
                memory.undefined.clear(low, high)
            else:
                memory.undefined.put(low, high, origin)

    def _carry_undefined(
        self,
        site: Site,
        dst: Memory,
        to: int,
        src: Memory,
        at: int,
        size: int,
        add: bool = False,
    ) -> None:
        holes = src.undefined.get(at, at + size)
        if add:
            self._adding(site, dst, to, to + size)
        else:
            dst.undefined.clear(to, to + size)
        for low, high, origin in holes and self._taken(site, src, holes):
            dst.undefined.put(low + to - at, high + to - at, origin)

    def _pack(
        self,
        site: Site,
        memory: Memory,
        at: int,
        codec: Codec,
        value: Any,
        add: bool = False,
    ) -> bytes:
        """The bytes of an element that is about to be written, whose definedness is noted."""
        stop = at + codec.size
        if add:
            self._adding(site, memory, at, stop)
        else:
            memory.undefined.clear(at, stop)
        if type(value) is not Undefined:
            return codec.pack(value)
        memory.undefined.put(at, stop, value.origin._replace(last_moved=site.loc))
        return PADDING[: codec.size]
