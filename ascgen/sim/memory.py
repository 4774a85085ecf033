"""A tensor's bytes, on one rank or in one core's UB, and its elements as scalars."""

from __future__ import annotations

import functools
import mmap
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import DType
from ascgen.sim.intervals import Intervals
from ascgen.sim.shadow import Shadow
from ascgen.sim.undefined import Origin

if TYPE_CHECKING:
    from ascgen.sim.cache import Stores
    from ascgen.sim.words import Watch

# What undefined bytes hold: NaN as a float and -1 as an integer, so that using them shows.
POISON = 0xFF


@dataclass(eq=False, slots=True)
class Memory:
    """`data` holds the tensor from byte `start`. In UB, buffers share all their state."""

    name: str
    dtype: DType
    shape: Sequence[int]
    strides: Sequence[int]
    rank: int
    data: memoryview
    shadow: Shadow | None  # None if nothing ever writes it
    start: int = 0
    in_ub: bool = False
    undefined: Intervals[Origin] = field(default_factory=Intervals)
    origin: Origin | None = None  # for a tensor in GM that starts undefined
    stores: Stores | None = None
    peers: Sequence[Memory] = ()
    watch: Watch | None = None

    def start_undefined(self, origin: Origin) -> None:
        self.origin = origin
        self.undefined.put(0, len(self.data), origin)

    def release(self) -> None:
        """Its launch has ended. Its accesses refer back to it, so only this frees its bytes at once."""
        self.data = memoryview(b"")
        if self.stores:
            self.stores.release()
        self.shadow = self.stores = self.watch = None

    def on(self, rank: int) -> Memory:
        if not 0 <= rank < len(self.peers):
            raise Invalid(
                f"there is no rank {rank}: the ranks are 0 to {len(self.peers) - 1}",
                code="out-of-bounds",
            )
        return self.peers[rank]

    def array(self) -> np.ndarray[Any, Any]:
        return np.frombuffer(self.data, self.dtype.numpy).reshape(self.shape)

    def describe(self, start: int, stop: int, element: bool = False) -> str:
        """Bytes `start` to `stop` in the user's terms, such as `INBOX[2, 0:3]`."""
        first, last = self._index(start), self._index(stop - 1)
        items = []
        for axis, (a, b) in enumerate(zip(first, last, strict=True)):
            if a != b or (axis == len(first) - 1 and not element):
                items.append(f"{a}:{b + 1}")
                break
            items.append(str(a))
        return f"{self.name}[{', '.join(items)}]" if items else self.name

    def _index(self, byte: int) -> list[int]:
        rest, index = (byte - self.start) // self.dtype.itemsize, []
        for stride in self.strides:
            position, rest = divmod(rest, stride or 1)
            index.append(position)
        return index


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
    if size < 1 << 17:  # where malloc starts to map, too
        return memoryview(bytearray(size))
    try:
        if hasattr(mmap, "MAP_PRIVATE"):
            return memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))
        return memoryview(mmap.mmap(-1, size))
    except (OSError, OverflowError):
        message = f"this machine cannot provide the {size} bytes that a tensor needs"
        raise Invalid(message, "use smaller sizes", "requirement") from None


def poisoned(size: int) -> memoryview:
    if size < 1 << 20:  # as UB is; fresh pages would cost more than filling them
        return memoryview(bytearray([POISON]) * size)
    data = zeroed(size)
    np.frombuffer(data, np.uint8)[:] = POISON
    return data


@dataclass(frozen=True, eq=False, slots=True)
class Codec:
    """Between an element's bytes and a scalar, which is an int or a NumPy f32."""

    dtype: DType
    size: int
    read: Callable[[Any, int], Any]
    pack: Callable[[Any], bytes]


@functools.cache
def codec(dtype: DType) -> Codec:
    if dtype.is_float:

        def read_float(data: Any, at: int) -> Any:
            return np.float32(np.frombuffer(data, dtype.numpy, 1, at)[0])

        def pack_float(value: Any) -> bytes:
            return bytes(np.float32(value).astype(dtype.numpy).tobytes())

        return Codec(dtype, dtype.itemsize, read_float, pack_float)

    letter = {1: "b", 2: "h", 4: "i", 8: "q"}[dtype.itemsize]
    layout = struct.Struct("<" + (letter.upper() if dtype.name[0] == "u" else letter))
    low, high = dtype.limits

    def read(data: Any, at: int) -> int:
        value: int = layout.unpack_from(data, at)[0]
        return value

    def pack(value: int) -> bytes:
        if not low <= value <= high:
            raise Invalid(f"{value} does not fit {dtype}", code="int-overflow")
        return layout.pack(value)

    return Codec(dtype, dtype.itemsize, read, pack)
