"""Rounding in exact rationals, and sample values, for the tests of the operations."""

import math
from fractions import Fraction

import numpy as np

import ascgen as asc

DTYPES = [
    getattr(asc, name) for name in "i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32".split()
]
# Bits of precision, and the exponents of the smallest and the largest normal number.
FORMATS = {asc.f16: (11, -14, 15), asc.bf16: (8, -126, 127), asc.f32: (24, -126, 127)}


def whole(x, mode):
    low = math.floor(x)
    if low == x:
        return low
    inward, outward = (low, low + 1) if x > 0 else (low + 1, low)
    return {
        "even": round(x),
        "away": inward if abs(x - inward) < Fraction(1, 2) else outward,
        "floor": low,
        "ceil": low + 1,
        "trunc": inward,
        "odd": low if low % 2 else low + 1,
    }[mode]


def rounded(x, dtype, mode="even"):
    """The float of `dtype` for `x`. It overflows to infinity in every mode."""
    if isinstance(x, float) and (x == 0 or not math.isfinite(x)):
        return x
    x = Fraction(x)
    bits, lowest, highest = FORMATS[dtype]
    exponent = x.numerator.bit_length() - x.denominator.bit_length()
    exponent -= abs(x) < Fraction(2) ** exponent
    ulp = Fraction(2) ** (max(exponent, lowest) - bits + 1)
    size = abs(whole(x / ulp, mode) * ulp)
    size = math.inf if size >= 2 ** (highest + 1) else float(size)
    return -size if x < 0 else size


def samples(dtype, count=60):
    """Edge values, ties of every narrower type, and random bits."""
    rng = np.random.default_rng(dtype.itemsize)
    noise = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype.numpy)
    edges = [0, 1, 2, 3, 127, 128, 129, 255, 256, 32767, 32768, 65504, 65519, 65520]
    for bits in 8, 11, 24:
        for shift in 0, 3, 30, 38:
            ties = (((1 << bits) + odd) << shift for odd in (1, 3))
            edges += [tie + off for tie in ties for off in (-1, 0, 1)]
    edges += [2**n + off for n in (31, 53, 63) for off in (-1, 0, 1)]
    if dtype.is_float:
        edges = [float(edge) for edge in edges] + [math.inf, math.nan, 3.4028234e38]
        edges += [0.3, 0.49999997, 0.5, 1.5, 2.5, 126.5, 127.5, 254.5, 255.5, 32766.5]
        edges += [k * 2.0**n for n in (-14, -24, -26, -134, -149) for k in (1, 2, 3, 6)]
    edges += [-edge for edge in edges]
    if not dtype.is_float:
        info = np.iinfo(dtype.numpy)
        edges = [edge for edge in edges if info.min <= edge <= info.max]
    with np.errstate(all="ignore"):
        return np.concatenate(
            [
                (
                    np.array(edges).astype(dtype.numpy)
                    if dtype.is_float
                    else np.array(edges, dtype.numpy)
                ),
                noise,
            ]
        )


def numbers(array):
    """Python's numbers for the elements, exactly."""
    with np.errstate(all="ignore"):
        return (array if array.dtype.kind in "iu" else array.astype(float)).tolist()


def assert_same(inputs, actual, wanted):
    """By their text, so that NaN equals NaN and 0.0 differs from -0.0."""
    triples = zip(inputs, numbers(actual), wanted, strict=True)
    assert [each for each in triples if repr(each[1]) != repr(each[2])] == []
