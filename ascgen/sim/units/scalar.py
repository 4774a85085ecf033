"""What pipe S does by itself, apart from waiting."""

from __future__ import annotations

import os
from bisect import bisect_right
from typing import Any

from ascgen.ops.moves import DETERMINISTIC
from ascgen.sim.memory.memory import Memory, Place
from ascgen.sim.memory.undefined import Undefined, decided
from ascgen.sim.ordering.access import READ
from ascgen.sim.ordering.clocks import SCALAR
from ascgen.sim.site import OpSite, Site
from ascgen.sim.tensor import Codec
from ascgen.sim.units.access_checker import AccessChecker, Unit


class ScalarUnit(Unit):
    def __init__(self, checker: AccessChecker) -> None:
        super().__init__(checker)
        self._timings: dict[Site, int] = {}  # how often each line has read the time
        self._time = 0
        self._local = checker.local

    def load(self, site: Site, memory: Memory, at: int, codec: Codec) -> Any:
        if memory.shadow:
            self.clocks.tick += 1
            stop = at + codec.size
            access = self.checker.touch(site, SCALAR, READ, memory, at, stop)
            self.cache.load(access, memory, at, stop)
            if memory.kept:
                memory.spill()
            if memory.undefined.stops:
                if (value := self._hole(site, memory, at, stop)) is not None:
                    return value
        return codec.unpack(memory.data, at)[0]

    def load_local(self, site: Site, memory: Memory, at: int, codec: Codec) -> Any:
        self.clocks.tick += 1
        stop, holes = at + codec.size, memory.undefined
        if stop > self._local.high or at < self._local.low:
            self._local.load(site, memory, at, stop)
        # No operation is more frequent, so it looks for a hole before it asks for one.
        if holes.starts[bisect_right(holes.stops, at)] < stop:
            return self._hole(site, memory, at, stop)
        return codec.unpack(memory.data, at)[0]

    def _hole(self, site: Site, memory: Memory, at: int, stop: int) -> Undefined | None:
        if holes := memory.undefined.get(at, stop):
            for _, _, origin in self.definedness.read(site, memory, holes):
                return Undefined(origin)
        return None

    def store(
        self, site: Site, memory: Memory, at: int, codec: Codec, value: Any
    ) -> None:
        self.clocks.tick += 1
        data = self.definedness.pack(site, memory, at, codec, value)
        self.checker.write(site, SCALAR, memory, at, data, cached=True)

    def store_local(
        self, site: Site, memory: Memory, at: int, codec: Codec, value: Any
    ) -> None:
        self.clocks.tick += 1
        stop, holes = at + codec.size, memory.undefined
        if type(value) is int and codec.low <= value <= codec.high:
            if holes.starts[bisect_right(holes.stops, at)] < stop:
                holes.clear(at, stop)
            codec.pack_into(memory.data, at, value)
        else:
            memory.data[at:stop] = self.definedness.pack(site, memory, at, codec, value)
        self._local.store(site, memory, at, stop)

    def signal(self, site: OpSite, dst: Place, value: Any) -> None:
        memory, at = dst
        if type(value) is Undefined:
            decided(value, "this signal")
        if memory.name in self.cache.bypassed:
            self.clocks.tick += 1
            data = self.definedness.pack(site, memory, at, site.codec, value)
            self.checker.write(site, SCALAR, memory, at, data)
            return
        self.store(site, memory, at, site.codec, value)
        # With the tick of the store, so that whoever sees the one knows of the other.
        self.cache.flush(site, memory, at)

    def flush(self, site: Site, element: Place | None = None) -> None:
        self.clocks.tick += 1
        if element:
            self.cache.flush(site, *element)
        else:
            self.cache.flush_all(site)

    def cycles(self, site: Site) -> int:
        """No time passes here: the counter gains a microsecond with each operation."""
        clocks = self.clocks
        clocks.tick += 1
        self.checker.progress += 1
        now = clocks.tick * self.context.arch.counter_mhz
        if (times := self.context.times) is not None:
            self._timings[site] = count = self._timings.get(site, 0) + 1
            key = site, clocks.agent.rank, clocks.agent.core, clocks.launch, count
            now = self._time = max(times.setdefault(key, now), self._time)
        return now

    def comm_flags(self, site: Site) -> int:
        """The switch is on unless its variable turns it off, so both branches can be checked."""
        on = os.environ.get("LCCL_DETERMINISTIC", "1") in ("1", "true")
        return DETERMINISTIC if on else 0
