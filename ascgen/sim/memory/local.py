"""One core's local memories, and the buffers in them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ascgen.hw.parts import Space
from ascgen.ir import nodes as n
from ascgen.sim.memory.intervals import Intervals
from ascgen.sim.memory.memory import Memory, poisoned
from ascgen.sim.memory.shadow import Shadow
from ascgen.sim.memory.undefined import Origin

Layouts = Callable[[n.Ref, int], tuple[Sequence[int], Sequence[int], int]]


class LocalMemories:
    """`layout` gives a buffer's shape, strides and size on a rank."""

    def __init__(self, sizes: Mapping[Space, int], layout: Layouts, rank: int) -> None:
        self._sizes, self._layout, self._rank = sizes, layout, rank
        self._states: dict[str, tuple[memoryview, Shadow, Intervals[Origin]]] = {}
        self._buffers: dict[int, Memory] = {}  # by the id of the declaration

    def declare(self, stmt: n.Buffer, origin: Origin) -> Memory:
        """Each time, the buffer's bytes become undefined."""
        memory = self._buffers.get(id(stmt)) or self._new_buffer(stmt)
        memory.undefined.put(memory.start, memory.start + stmt.size, origin)
        return memory

    def _new_buffer(self, stmt: n.Buffer) -> Memory:
        ref, space = stmt.ref, stmt.ref.type.space
        if space.name not in self._states:
            fresh = poisoned(self._sizes[space])
            self._states[space.name] = fresh, Shadow(), Intervals()
        data, shadow, undefined = self._states[space.name]
        shape, strides, _ = self._layout(ref, self._rank)
        tensor = ref.name, ref.type.dtype, shape, strides, self._rank, data, space
        memory = Memory(*tensor, stmt.offset or 0, True, 0, shadow, undefined)
        self._buffers[id(stmt)] = memory
        return memory

    def contents_hash(self) -> int:
        return hash(tuple(bytes(data) for data, _, _ in self._states.values()))

    def release(self) -> None:
        for memory in self._buffers.values():
            memory.release()
        self._states, self._buffers = {}, {}
