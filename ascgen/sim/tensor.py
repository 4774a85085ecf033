"""A tensor's bytes, on one rank or in one core's local memory, and its elements as scalars."""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ascgen.hw.parts import GM, Space
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import BOOL, F32, DType
from ascgen.ops.spec import Array
from ascgen.sim.subscripts import fields_text, index_of, subscript


@dataclass(eq=False, slots=True)
class Tensor:
    """`data` holds it from byte `start`. The buffers of one local memory share their `data`."""

    name: str
    dtype: DType
    shape: Sequence[int]
    strides: Sequence[int]
    rank: int
    data: memoryview
    space: Space = GM
    start: int = 0
    is_local: bool = False  # as `space` says, but quicker
    # The chip's, for a window or a workspace. A caller's tensor may start inside one, and has 0.
    granule: int = 0
    # What its rows hold, with the sizes of the last launch that said so.
    record: tuple[n.Record, Mapping[str, int]] | None = field(
        default=None, kw_only=True
    )

    @property
    def spacing(self) -> int:
        """The bytes from one element to the next. Only flags have gaps: each has a cache line."""
        return self.dtype.itemsize * (self.strides[-1] if self.strides else 1)

    def array(self) -> Array:
        return np.frombuffer(self.data, self.dtype.numpy).reshape(self.shape)

    def describe(self, start: int, stop: int, element: bool = False) -> str:
        """Bytes `start` to `stop` in the user's terms, such as `INBOX[2, 0:3]` or `INBOX[2].tag`."""
        first, last = self._index(start), self._index(stop - 1)
        if self.record and first and first[:-1] == last[:-1]:
            row = first[:-1]
            elements = sum(map(operator.mul, row, self.strides))
            at = self.start + elements * self.dtype.itemsize
            fields = fields_text(*self.record, start - at, stop - at, element)
            if fields is not None:
                return self.name + subscript(row, row, True) + fields
        return self.name + subscript(first, last, element)

    def describe_tile(self, byte: int) -> str:
        """The tile that holds `byte`, such as `a1[0]`."""
        leading = self._index(byte)[:-2]
        return self.name + subscript(leading, leading, True)

    def _index(self, byte: int) -> list[int]:
        return index_of((byte - self.start) // self.dtype.itemsize, self.strides)


@dataclass(frozen=True, eq=False, slots=True)
class Codec:
    """Between an element's bytes and a scalar, which is an int or a NumPy f32."""

    dtype: DType
    size: int
    unpack: Callable[[Any, int], Any]  # gives the scalar as item 0, as `struct` does
    pack: Callable[[Any], bytes]
    # The limits of its integers, and what puts one into memory quicker than `pack` does.
    low: int = 0
    high: int = -1
    pack_into: Any = None

    def read(self, data: Any, at: int) -> Any:
        return self.unpack(data, at)[0]


@functools.cache
def codec(dtype: DType) -> Codec:
    if dtype.is_float:
        is_f32 = dtype == F32

        def unpack_float(data: Any, at: int) -> Any:
            element = np.frombuffer(data, dtype.numpy, 1, at)
            return element if is_f32 else (np.float32(element[0]),)

        def pack_float(value: Any) -> bytes:
            if is_f32 and type(value) is np.float32:
                return bytes(value.data)
            return bytes(np.float32(value).astype(dtype.numpy).tobytes())

        return Codec(dtype, dtype.itemsize, unpack_float, pack_float)

    letter = {1: "b", 2: "h", 4: "i", 8: "q"}[dtype.itemsize]
    letter = (
        "?" if dtype == BOOL else letter.upper() if dtype.name[0] == "u" else letter
    )
    layout = struct.Struct("<" + letter)
    low, high = dtype.limits

    def pack(value: int) -> bytes:
        if not low <= value <= high:
            raise Invalid(f"{value} does not fit {dtype}", code="int-overflow")
        return layout.pack(value)

    return Codec(
        dtype, dtype.itemsize, layout.unpack_from, pack, low, high, layout.pack_into
    )
