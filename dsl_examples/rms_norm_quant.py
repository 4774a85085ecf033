"""RMS norm of each row, quantised to int8 with a scale for each row."""

import math

import numpy as np

import ascgen as asc
from ascgen import f32

T = asc.dtype_var("T", asc.f16, asc.bf16)
ROWS = asc.dim("rows")
H = asc.dim("h", min=1, max=8192)
TILE = asc.min(8192 // asc.align_up(H, 32), 64)  # rows
SMALLEST = 2.0**-149  # of f32


@asc.func
def normalise(tile, largest, work):
    """Divides each row by its largest magnitude, and gives those. A row of zeros stays zeros."""
    asc.abs(work, tile)
    asc.reduce_max(work, axis=-1, out=largest)
    asc.maximum(largest, largest, SMALLEST)
    asc.div(tile, tile, largest[:, None])


@asc.func
def turn_into_gain(largest, squares, eps):
    """largest /= sqrt(largest**2 * squares / H + eps), with no square above 1."""
    unit = asc.buffer(f32, TILE)[: len(largest)]
    asc.maximum(unit, largest, math.sqrt(eps))
    asc.div(largest, largest, unit)
    asc.div(unit, math.sqrt(eps), unit)
    asc.mul(unit, unit, unit)
    asc.mul(squares, squares, largest)
    asc.mul(squares, squares, largest)
    asc.axpy(unit, squares, 1 / H)
    asc.maximum(unit, unit, SMALLEST)
    asc.sqrt(unit, unit)
    asc.div(largest, largest, unit)


@asc.kernel(cores=8, sync="auto")
def rms_norm_quant(
    x: asc.In[T, ROWS, H],
    gamma: asc.In[T, H],
    y: asc.Out[asc.i8, ROWS, H],
    scale: asc.Out[f32, ROWS],
    eps: f32,
):
    """y * scale is x / sqrt(mean(x * x) + eps) * gamma. A row's largest magnitude becomes 127."""
    loaded, stored = asc.buffer(T, 2, TILE, H), asc.buffer(asc.i8, 2, TILE, H)
    weights, scales = asc.buffer(f32, H), asc.buffer(f32, 2, TILE)
    asc.copy(loaded[0, 0], gamma)
    asc.cast(weights, loaded[0, 0])
    slot = 0
    for r in range(asc.core() * TILE, ROWS, asc.CORES * TILE):
        n = min(TILE, ROWS - r)
        tile, work = asc.buffer(f32, TILE, H)[:n], asc.buffer(f32, TILE, H)[:n]
        gain, squares = asc.buffer(f32, TILE)[:n], asc.buffer(f32, TILE)[:n]
        narrow, peaks = asc.buffer(asc.f16, TILE, H)[:n], scales[slot, :n]
        asc.copy(loaded[slot, :n], x[r : r + n])
        asc.cast(tile, loaded[slot, :n])
        # Squares of the rows themselves could overflow or vanish in f32.
        normalise(tile, gain, work)
        asc.mul(work, tile, tile)
        asc.reduce_sum(work, axis=-1, out=squares)
        turn_into_gain(gain, squares, eps)
        asc.mul(tile, tile, weights)
        normalise(tile, peaks, work)
        asc.mul(tile, tile, 127)
        # The way to i8 leads through f16. Rounding to odd makes the two casts round as one.
        asc.cast(narrow, tile, round="odd")
        asc.cast(stored[slot, :n], narrow)
        asc.copy(y[r : r + n], stored[slot, :n])
        asc.div(peaks, peaks, 127)
        asc.mul(peaks, peaks, gain)
        asc.copy(scale[r : r + n], peaks)
        slot = 1 - slot


@rms_norm_quant.case(dtype=T.choices, shape=[(19, 1000), (7, 8192), (1, 1), (0, 64)])
def random_rows(rng, dtype, shape):
    x = rng.standard_normal(shape).astype(dtype.numpy)
    x[1:2] = 0
    gamma = rng.normal(1, 0.3, shape[1]).astype(dtype.numpy)
    return expected(x, gamma, 1e-6)


@rms_norm_quant.case(eps=[1e-6, 0.0])
def huge_and_tiny_rows(rng, eps):
    x = rng.uniform(-3, 3, (5, 64)) * [[1e38], [1e20], [1e-3], [1e-25], [1e-37]]
    gamma = rng.normal(1, 0.3, 64)
    return expected(x.astype(asc.bf16.numpy), gamma.astype(asc.bf16.numpy), eps)


def expected(x, gamma, eps):
    wide = x.astype(np.float64)
    normed = (
        wide
        / np.sqrt((wide**2).mean(axis=1, keepdims=True) + eps)
        * gamma.astype(np.float64)
    )
    scale = abs(normed).max(axis=1) / 127
    y = np.rint(normed / np.where(scale, scale, 1)[:, None]).astype(np.int8)
    return asc.Case(
        inputs={"x": x, "gamma": gamma, "eps": eps},
        expect={"y": y, "scale": scale.astype(np.float32)},
        rtol={"scale": 1e-5},
        atol={"y": 1},  # a value near a tie may round either way
        cores=2,
    )
