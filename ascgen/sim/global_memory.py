"""The tensors in GM. Windows and shared tensors last from one launch to the next."""

from __future__ import annotations

from collections.abc import Callable

from ascgen.ir import nodes as n
from ascgen.sim.launch import Launch
from ascgen.sim.memory.kept_rows import LARGE, KeptRows
from ascgen.sim.memory.memory import Memory, zeroed
from ascgen.sim.memory.shadow import Shadow
from ascgen.sim.memory.write_log import WriteLog
from ascgen.sim.ordering.sparse_clock import Clock


class GlobalMemory:
    """If `open_ended`, later runs may wait on any symmetric tensor of integers."""

    def __init__(self, ranks: int, open_ended: bool) -> None:
        self._ranks, self.open_ended = ranks, open_ended
        self.awaited: set[str] = set()  # the tensors with a word that a kernel waits on
        self.waits_on_peers = False
        self._symmetric: dict[object, list[Memory]] = {}

    def allocate(
        self, ref: n.Ref, launch: Launch, rank: int, make: Callable[[int], memoryview]
    ) -> Memory:
        shape, strides, size = launch.layout(ref, rank)
        memory = Memory(ref.name, ref.type.dtype, shape, strides, rank, make(size))
        if ref.type.writable:
            memory.shadow = Shadow()
        if ref.name in self.awaited:
            memory.log = WriteLog(memory)
        return memory

    def symmetric(
        self, ref: n.Ref, launch: Launch, rank: int, granule: int = 0
    ) -> Memory:
        """A window or a shared tensor. It is zeroed on every rank before anyone uses it."""
        key = launch.file, ref.name, ref.type.dtype, launch.layout(ref, 0)
        if not (peers := self._symmetric.setdefault(key, [])):
            peers += [
                self.allocate(ref, launch, each, zeroed) for each in range(self._ranks)
            ]
            for memory in peers:
                memory.granule, memory.peers = granule, peers
                # A shared tensor has no granule, and the host takes its `data` as an output.
                if granule and not memory.log and len(memory.data) >= LARGE:
                    memory.kept = KeptRows()
        may_be_awaited = self.open_ended and not ref.type.dtype.is_float
        # All ranks get their logs together, so one of them tells.
        if (may_be_awaited or ref.name in self.awaited) and not peers[0].log:
            for memory in peers:
                memory.spill()
                memory.log = WriteLog(memory)
        return peers[rank]

    def all_symmetric(self) -> list[Memory]:
        return [memory for peers in self._symmetric.values() for memory in peers]

    def forget(self, rank: int, floor: Clock) -> None:
        """Keeps the logs of a rank's windows from growing with the launches."""
        # Until a kernel waits on a peer, `floor` is only what that rank knows.
        for_peers = self.open_ended and not self.waits_on_peers and self._ranks > 1
        for peers in self._symmetric.values():
            if log := peers[rank].log:
                log.forget(floor, peers[rank].shadow, for_peers)
