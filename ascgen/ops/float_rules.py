"""The values of the vector instructions, where NumPy's own functions give others."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ascgen.ops.spec import Array

Unary = Callable[[Array], Array]


# NumPy leaves open which zero wins a tie. On the hardware, Max(0, -0) is 0.
def maximum(a: Array, b: Array) -> Array:
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def minimum(a: Array, b: Array) -> Array:
    return np.where((a == 0) & (b == 0), -(-a - b), np.minimum(a, b))


def precise(function: Unary) -> Unary:
    """Through f64, so that the result does not depend on the CPU's SIMD routines."""
    return lambda src: function(src.astype(np.float64)).astype(np.float32)


def sigmoid(src: Array) -> Array:
    """Each step rounds to the dtype, as in the C++."""
    one = src.dtype.type(1)
    result: Array = one / (precise(np.exp)(-src).astype(src.dtype) + one)
    return result


def without_largest_subnormal(function: Unary) -> Unary:
    """`function` as the vendor's option that keeps subnormals computes Sqrt and Ln.

    That scales up all values below the largest subnormal, so this one alone is taken for 0.
    See kernel_reg_compute_vec_unary_impl.h for dav_3510 in asc-devkit.
    """

    def meaning(src: Array) -> Array:
        info = np.finfo(src.dtype)
        lost = src == info.smallest_normal - info.smallest_subnormal
        return function(np.where(lost, src.dtype.type(0), src))

    return meaning


def fused_axpy(dst: Array, src: Array, scale: Array) -> Array:
    """dst + src * scale, as an f64 that rounds to the dtype of dst as the exact value does."""
    product, addend = src.astype(np.float64) * scale, dst.astype(np.float64)
    total = product + addend
    part = total - product
    error = (product - (total - part)) + (addend - part)
    # An inexact sum is rounded to odd, so that the second rounding sees no false tie.
    moves = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)
