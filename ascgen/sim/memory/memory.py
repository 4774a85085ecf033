"""A tensor with all that the checks keep about its bytes."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from ascgen.ir.diagnostics import Invalid
from ascgen.sim.memory.cached_stores import Stores
from ascgen.sim.memory.flag_history import Wait, Word
from ascgen.sim.memory.intervals import Intervals
from ascgen.sim.memory.kept_rows import KeptRows
from ascgen.sim.memory.shadow import Shadow
from ascgen.sim.memory.shortage import out_of_memory
from ascgen.sim.memory.undefined import Holes, Origin
from ascgen.sim.memory.write_log import WriteLog
from ascgen.sim.ordering.access import Access
from ascgen.sim.tensor import Tensor

# What undefined bytes hold: NaN as a float and -1 as an integer, so that using them shows.
POISON = b"\xff"
MAPPED = 1 << 17  # bytes, from which on `zeroed` maps them, as malloc does too


@dataclass(eq=False, slots=True)
class Memory(Tensor):
    """The buffers of one local memory share `shadow` and `undefined` too."""

    shadow: Shadow | None = None  # None if nothing ever writes it
    undefined: Intervals[Origin] = field(default_factory=Intervals)
    origin: Origin | None = None  # for a tensor in GM that starts undefined
    stores: Stores | None = None
    peers: Sequence[Memory] = ()
    log: WriteLog | None = None  # if a core may wait on it
    kept: KeptRows | None = None  # rows that only `spill` puts in `data`
    # The last read of many undefined ranges, and its result, for the next core to reuse.
    last_read: tuple[Any, Holes] | None = None

    def kept_row(self, start: int, stop: int) -> KeptRows | None:
        """`kept`, if these bytes are one of its rows. For any other bytes, it spills the rows."""
        if self.kept and not self.kept.is_row(start, stop):
            self.spill()
        return self.kept

    def read(self, start: int, stop: int) -> bytes | memoryview:
        kept = self.kept_row(start, stop)
        return kept and kept.rows.get(start) or self.data[start:stop]

    def spill(self) -> None:
        """From here on, `data` and `undefined` are complete."""
        if self.kept:
            self.kept.spill(self.data, self.undefined)
            self.kept = None

    def start_undefined(self, origin: Origin) -> None:
        self.origin = origin
        self.undefined.put(0, len(self.data), origin)

    def unwritten(self) -> list[tuple[int, int]]:
        """The ranges of an output's bytes that still hold what they held before the launch."""
        holes = self.undefined.get(0, len(self.data))
        return [(start, stop) for start, stop, origin in holes if not origin.last_moved]

    def is_blank(self, start: int, stop: int) -> bool:
        """Whether these bytes of a window are unwritten, and so zero. This touches no page."""
        return bool(self.peers and self.shadow and not self.shadow.writers(start, stop))

    def release(self) -> None:
        """Its launch has ended. Its accesses refer back to it, so only this frees its bytes at once."""
        self.data, self.undefined, self.peers = memoryview(b""), Intervals(), ()
        if self.stores:
            self.stores.release()
        self.shadow = self.stores = self.log = self.kept = self.last_read = None

    def on(self, rank: int) -> Memory:
        if not 0 <= rank < len(self.peers):
            raise Invalid(
                f"there is no rank {rank}: the ranks are 0 to {len(self.peers) - 1}",
                code="out-of-bounds",
            )
        return self.peers[rank]


Place = tuple[Memory, int]  # where a view starts, in bytes


@dataclass(eq=False, slots=True)
class WordRead:
    """One execution of a `wait`, or of a poll."""

    access: Access
    memory: Memory
    word: Word
    wait: Wait | None = None


class Absent:
    """Stands for an optional tensor that a launch does not have."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __getattr__(self, _: str) -> NoReturn:
        raise Invalid(
            f"this uses {self.name}, which this launch does not have",
            code="out-of-bounds",
        )


def zeroed(size: int) -> memoryview:
    """Zeroed bytes. Large ones are mapped, so that pages that nobody writes cost nothing."""
    if size < MAPPED:
        return memoryview(bytearray(size))
    try:
        if hasattr(mmap, "MAP_PRIVATE"):
            return memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))
        return memoryview(mmap.mmap(-1, size))
    except (OSError, OverflowError):
        message = f"this machine cannot provide the {size} bytes that a tensor needs"
        raise out_of_memory(message) from None


def poisoned(size: int) -> memoryview:
    if size < 1 << 20:  # fresh pages would cost more than filling them
        return memoryview(bytearray(POISON) * size)
    data = zeroed(size)
    np.frombuffer(data, np.uint8)[:] = ord(POISON)
    return data
