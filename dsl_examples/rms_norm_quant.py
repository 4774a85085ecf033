"""RMS norm of each row, quantised to int8 with a scale for each row."""

import math

import numpy as np

import ascgen as asc

T = asc.dtype_var("T", asc.f16, asc.bf16)
ROWS = asc.dim("rows")
H = asc.dim("h", min=1, max=8192)
SLOTS = 2


@asc.func
def normalise(row, work):
    """Divides the row by its largest magnitude, and gives that. A row of zeros stays zeros."""
    asc.abs(work, row)
    largest = asc.reduce_max(work)
    asc.div(row, row, largest if largest > 0 else 1)
    return largest


@asc.func
def gain(largest, mean_square, eps):
    """largest / sqrt(largest**2 * mean_square + eps), with no square above 1."""
    if largest == 0:
        return 0.0
    unit = max(largest, math.sqrt(eps))
    ratio = largest / unit
    return ratio / math.sqrt(ratio * ratio * mean_square + eps / unit / unit)


@asc.kernel(cores=8, sync="auto")
def rms_norm_quant(
    x: asc.In[T, ROWS, H],
    gamma: asc.In[T, H],
    y: asc.Out[asc.i8, ROWS, H],
    scale: asc.Out[asc.f32, ROWS],
    eps: asc.f32,
):
    """y * scale is x / sqrt(mean(x * x) + eps) * gamma. A row's largest magnitude becomes 127."""
    loaded, stored = asc.buffer(T, SLOTS, H), asc.buffer(asc.i8, SLOTS, H)
    row, work = asc.buffer(asc.f32, H), asc.buffer(asc.f32, H)
    weights = asc.buffer(asc.f32, H)
    narrow = work.view(asc.f16)[:H]
    asc.copy(loaded[0], gamma)
    asc.cast(weights, loaded[0])

    slot = 0
    for r in range(asc.core(), ROWS, asc.CORES):
        asc.copy(loaded[slot], x[r])
        asc.cast(row, loaded[slot])
        # Squares of the row itself could overflow or vanish in f32.
        largest = normalise(row, work)
        asc.mul(work, row, row)
        mean_square = asc.reduce_sum(work) / H
        asc.mul(row, row, weights)
        peak = normalise(row, work)
        asc.mul(row, row, 127)
        # The way to i8 leads through f16, which holds whole numbers exactly.
        asc.cast(row, row, round="even")
        asc.cast(narrow, row)
        asc.cast(stored[slot], narrow)
        asc.copy(y[r], stored[slot])
        asc.store(scale[r], peak / 127 * gain(largest, mean_square, eps))
        slot = (slot + 1) % SLOTS


@rms_norm_quant.case(dtype=T.choices, shape=[(19, 1000), (3, 8192), (1, 1), (0, 64)])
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
    )
