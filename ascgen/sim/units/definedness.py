"""Follows undefined bytes through a core's reads and writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ascgen.ir.diagnostics import Label
from ascgen.sim.memory.memory import POISON, Memory
from ascgen.sim.memory.undefined import Origin, Source, Undefined
from ascgen.sim.ordering.clocks import Clocks
from ascgen.sim.reports.findings import Findings
from ascgen.sim.reports.undefined import uninitialized
from ascgen.sim.site import OpSite, Site
from ascgen.sim.tensor import Codec

Holes = Sequence[tuple[int, int, Origin]]  # ranges of undefined bytes


class Definedness:
    def __init__(self, findings: Findings, clocks: Clocks) -> None:
        self._findings, self._clocks = findings, clocks

    def report(self, origin: Origin, what: str, label: Label) -> None:
        uninitialized(self._findings, self._clocks.launch, origin, what, label)

    def read(self, site: Site, memory: Memory, holes: Holes) -> Holes:
        """The holes that a read passes on. Those of an unwritten output end here."""
        passed = []
        for start, stop, origin in holes:
            origin = origin.read(memory, start, stop, site.loc)
            if origin.source is Source.OUTPUT:
                what = "this reads the output {}, which nothing has written"
                self.report(origin, what, Label(site.loc, f"read here, by {site.pipe}"))
            else:
                passed.append((start, stop, origin))
        return passed

    def scalar(self, site: Site, memory: Memory, holes: Holes) -> Undefined | None:
        """The scalar that a read of bytes with these holes gives, if that is undefined."""
        for _, _, origin in self.read(site, memory, holes):
            return Undefined(origin)
        return None

    def _add_to(self, site: Site, memory: Memory, start: int, stop: int) -> None:
        """A sum is undefined where the old value was."""
        for low, high, origin in memory.undefined.get(start, stop):
            origin = origin.read(memory, low, high, site.loc)
            if origin.source is Source.OUTPUT:
                what = "this adds to the output {}, which nothing has written"
                self.report(origin, what, Label(site.loc, "added to here"))
                memory.undefined.clear(low, high)
            else:
                memory.undefined.put(low, high, origin)

    def copy(
        self, site: OpSite, dst: Memory, to: int, src: Memory, at: int, size: int
    ) -> None:
        holes = src.undefined.get(at, at + size)
        if site.adds:
            self._add_to(site, dst, to, to + size)
        else:
            dst.undefined.clear(to, to + size)
        for low, high, origin in holes and self.read(site, src, holes):
            dst.undefined.put(low + to - at, high + to - at, origin)

    def pack(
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
            self._add_to(site, memory, at, stop)
        else:
            memory.undefined.clear(at, stop)
        if type(value) is not Undefined:
            return codec.pack(value)
        memory.undefined.put(at, stop, value.origin._replace(last_moved=site.loc))
        return POISON * codec.size
