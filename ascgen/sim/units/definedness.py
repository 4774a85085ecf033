"""Follows undefined bytes through a core's reads and writes, and reports their use."""

from __future__ import annotations

from typing import Any

from ascgen.hw.parts import L0C
from ascgen.ir.diagnostics import Label, Loc
from ascgen.sim.memory.memory import POISON, Memory
from ascgen.sim.memory.undefined import Holes, Origin, Source, Undefined, moved
from ascgen.sim.ordering.clocks import Clocks
from ascgen.sim.reports.findings import Findings, labelled
from ascgen.sim.site import Site
from ascgen.sim.tensor import Codec
from ascgen.sizes.operators import cdiv

_MANY_HOLES = 8  # from here on, the result of a read is kept for the next


class Definedness:
    def __init__(self, findings: Findings, clocks: Clocks) -> None:
        self._findings, self._clocks = findings, clocks

    def report(self, origin: Origin, what: str, label: Label) -> None:
        """`what` is the message, with {} for the bytes at their origin."""
        launch = self._clocks.launch
        if not self._findings.is_new("uninitialized", origin.loc, label.loc, launch):
            return
        assert origin.first_read
        memory, start, stop = origin.first_read
        name = memory.name
        first_write = "write those elements first, as with asc.fill, or slice them off"
        if memory.space is L0C:
            first_write = "start it with an asc.matmul whose add is false"
        elif memory.space.is_tiled:
            first_write = "write the tile first, with asc.copy"
        why, advice = {
            Source.BUFFER: (
                f"{name} is undefined from here until it is written",
                first_write,
            ),
            Source.WORKSPACE: (
                f"{name} is undefined at each launch",
                "write those elements first, or use an asc.window, which starts as zeros",
            ),
            Source.OUTPUT: (
                f"{name} is undefined at each launch",
                f"write those elements first, or declare {name} as asc.InOut and pass its values",
            ),
            Source.PADDING: (
                f"this load leaves the rest of each row's last {memory.space.alignment} bytes undefined",
                "use only the elements that were loaded, or give the others a value with pad=",
            ),
            Source.NOT_KEPT: (
                "this leaves its destination undefined after the elements that it kept",
                "slice the destination to the number that it returns",
            ),
            Source.REST_OF_TILE: (
                "this write leaves the rest of its tile undefined",
                "read only the rows and columns that were written",
            ),
        }[origin.source]
        message = what.format(memory.describe(start, stop, element=True))
        labels = label, Label(origin.loc, why)
        found = labelled("uninitialized", message, labels, (), advice)
        self._findings.add_unless_raced(found, launch, memory)

    def need_written(self, output: Memory, kernel: Loc) -> None:
        if not (gaps := output.unwritten()):
            return
        name, size = output.name, output.dtype.itemsize
        missing = cdiv(sum(stop - start for start, stop in gaps), size)
        message = f"the kernel does not write {output.describe(*gaps[0], element=True)}"
        note = (
            f"on rank {output.rank}, {missing} of the {len(output.data) // size} elements "
            f"of {name} keep what the caller's memory held"
        )
        advice = f"write all of {name}, or declare it as asc.PartialOut"
        found = labelled("uninitialized", message, [Label(kernel, "")], [note], advice)
        self._findings.add_unless_raced(found, self._clocks.launch, output)

    def read(self, site: Site, memory: Memory, holes: Holes, shift: int = 0) -> Holes:
        """The holes that a read passes on, `shift` bytes further. Those of an unwritten output end here."""
        if len(holes) < _MANY_HOLES:
            holes = moved(holes, memory, site.loc, shift)
        else:
            # Often each core of a rank loads the same table.
            read = site, shift, holes
            if not memory.last_read or memory.last_read[0] != read:
                memory.last_read = read, moved(holes, memory, site.loc, shift)
            holes = memory.last_read[1]
        if not memory.origin:  # only an output has an output's holes
            return holes
        for _, _, origin in holes:
            if origin.source is Source.OUTPUT:
                what = "this reads the output {}, which nothing has written"
                self.report(origin, what, Label(site.loc, f"read here, by {site.pipe}"))
        return [hole for hole in holes if hole[2].source is not Source.OUTPUT]

    def add_to(self, site: Site, memory: Memory, start: int, stop: int) -> None:
        """A sum is undefined where the old value was."""
        memory.spill()
        for low, high, origin in memory.undefined.get(start, stop):
            origin = origin.read(memory, low, high, site.loc)
            if origin.source is Source.OUTPUT:
                what = "this adds to the output {}, which nothing has written"
                self.report(origin, what, Label(site.loc, "added to here"))
                memory.undefined.clear(low, high)
            else:
                memory.undefined.put(low, high, origin)

    def copy(
        self, site: Site, dst: Memory, to: int, src: Memory, at: int, size: int
    ) -> None:
        if src.kept and (kept := src.kept_row(at, at + size)):
            holes = kept.holes.get(at, ())
        else:
            holes = src.undefined.get(at, at + size) if src.undefined.stops else ()
        if site.adds:
            self.add_to(site, dst, to, to + size)
            for hole in self.read(site, src, holes, to - at):
                dst.undefined.put(*hole)
        elif dst.kept and (kept := dst.kept_row(to, to + size)):
            kept.holes[to] = holes and self.read(site, src, holes, to - at)
        elif holes:
            dst.undefined.replace(to, to + size, self.read(site, src, holes, to - at))
        elif dst.undefined.stops:
            dst.undefined.clear(to, to + size)

    def pack(
        self, site: Site, memory: Memory, at: int, codec: Codec, value: Any
    ) -> bytes:
        """The bytes of an element that is about to be written, whose definedness is noted."""
        stop = at + codec.size
        if memory.kept:
            memory.spill()
        if site.adds:
            self.add_to(site, memory, at, stop)
        elif memory.undefined.stops:
            memory.undefined.clear(at, stop)
        if type(value) is not Undefined:
            return codec.pack(value)
        memory.undefined.put(at, stop, value.origin._replace(last_moved=site.loc))
        return POISON * codec.size
