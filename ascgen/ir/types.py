"""The types of elements."""

from __future__ import annotations

import functools
import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.sizes.nodes import Scalar

INT_MIN, INT_MAX = -(1 << 63), (1 << 63) - 1


@dataclass(frozen=True)
class DType:
    """The type of a tensor's elements."""

    name: str
    itemsize: int
    numpy_name: str

    @property
    def is_float(self) -> bool:
        return "float" in self.numpy_name

    @property
    def scalar(self) -> Scalar:
        """What a scalar is stored from, or passed as. For a bool, that is 0 or 1."""
        return Scalar.FLOAT if self.is_float else Scalar.INT

    @property
    def loaded(self) -> Scalar:
        """What a scalar load of one element gives. Any byte but 0 is a true bool."""
        return Scalar.BOOL if self == BOOL else self.scalar

    @property
    def limits(self) -> tuple[int, int]:
        """The values of an integer type that a scalar can hold too."""
        if self == BOOL:
            return 0, 1
        bits = 8 * self.itemsize
        if self.name.startswith("u"):
            return 0, min((1 << bits) - 1, INT_MAX)
        return -(1 << (bits - 1)), (1 << (bits - 1)) - 1

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        if self == BF16 or self in FP8:
            # It is slow to import, and most kernels never need it. It registers its names with NumPy.
            importlib.import_module("ml_dtypes")
        return np.dtype(self.numpy_name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"asc.{self.name}"


I8, U8 = DType("i8", 1, "int8"), DType("u8", 1, "uint8")
I16, U16 = DType("i16", 2, "int16"), DType("u16", 2, "uint16")
I32, U32 = DType("i32", 4, "int32"), DType("u32", 4, "uint32")
I64, U64 = DType("i64", 8, "int64"), DType("u64", 8, "uint64")
F16, BF16 = DType("f16", 2, "float16"), DType("bf16", 2, "bfloat16")
F32 = DType("f32", 4, "float32")
# The device has it as uint8_t, since DataCopyPad takes no bool.
BOOL = DType("bool", 1, "bool")
# Only an Arch with `has_fp8` has these. The first has NaN, but no infinity.
F8E4M3, F8E5M2 = DType("f8e4m3", 1, "float8_e4m3fn"), DType("f8e5m2", 1, "float8_e5m2")

FP8 = F8E4M3, F8E5M2
INTEGERS = I8, U8, I16, U16, I32, U32, I64, U64
# The host's DType counts them in this order, so a new one goes last.
DTYPES = {t.name: t for t in (*INTEGERS, F16, BF16, F32, BOOL, *FP8)}


def dtypes_of(arch: Arch) -> list[DType]:
    return [dtype for dtype in DTYPES.values() if arch.has_fp8 or dtype not in FP8]
