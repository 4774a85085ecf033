"""Helpers with many copies, which differ in all the ways that a template has to take up."""

import numpy as np

import ascgen as asc

N = asc.dim("n", max=64)
T = asc.dtype_var("T", asc.f16, asc.bf16, asc.f32, asc.i32)


@asc.func
def scaled(dst, src, factor: asc.Const, twice: asc.Const):
    row = asc.buffer(src.dtype, N)
    wide = asc.buffer(asc.f32, N)
    asc.copy(row, src)
    if src.dtype == asc.f32:
        asc.mul(wide, row, float(factor))
    else:
        asc.cast(wide, row)
        asc.mul(wide, wide, float(factor))
    if twice:
        asc.add(wide, wide, wide)
    asc.copy(dst, wide)


@asc.func
def weigh(value, by: asc.Const, rank: asc.Const):
    """Only some copies have `extra`, and they use it after lines that all copies have."""
    if rank:
        extra = value * 3
    value = value * by + 1
    value += 5
    if rank:
        value += extra
    return value


@asc.func
def power(value, exponent: asc.Const):
    return value * value if exponent == 2 else value * value * value


@asc.kernel(cores=1, sync="auto")
def variants(
    x: asc.In[T, N],
    y: asc.Out[asc.f32, 3, 64],
    marks: asc.Out[T, 1],
    sums: asc.Out[asc.i64, 7],
    seed: asc.i32,
):
    zeros = asc.buffer(asc.f32, 3, 64)
    asc.fill(zeros, 0)
    asc.copy(y, zeros)
    scaled(y[0, :N], x, 2, False)
    scaled(y[1, :N], x, 2, True)
    scaled(y[2, :N], x, 3, False)
    marks[0] = 3
    sums[0] = weigh(seed, 1, False)
    sums[1] = weigh(seed, 7, False)
    sums[2] = weigh(seed, 7, True)
    sums[3] = weigh(seed, 1 << 31, True)
    sums[4] = power(seed % 1000, 2)
    sums[5] = power(seed % 1000, 3)
    sums[6] = seed * x.dtype.itemsize


@variants.case(dtype=T.choices, seed=[-3, 2**31 - 1])
def small_integers(rng, dtype, seed):
    x = rng.integers(-9, 9, 21)
    y = np.zeros((3, 64), np.float32)
    y[:, :21] = np.outer([2, 4, 3], x)
    sums = [seed + 6, 7 * seed + 6, 10 * seed + 6, (2**31 + 3) * seed + 6]
    sums += [(seed % 1000) ** 2, (seed % 1000) ** 3, seed * dtype.itemsize]
    return asc.Case(
        {"x": x.astype(dtype.numpy), "seed": seed},
        {"y": y, "marks": np.array([3], dtype.numpy), "sums": np.array(sums)},
    )


@asc.kernel(cores=1)
def guarded(x: asc.In[asc.i32, N], y: asc.Out[asc.i64, 4]):
    """Each repeated load is in bounds only behind its guard, or changes between iterations."""
    inside, squares = 0, 0
    for i in range(N + 900):
        if i < N and 0 <= x[i] < 5:
            inside += 1
        squares += x[i] * x[i] if i < N else 0
    y[0], y[1], y[2], y[3] = inside, squares, 1, 0
    while y[2] * y[2] < 1000:
        y[2] += 1
        if y[2] % 2:
            continue
        y[3] += 1


@guarded.case(n=[0, 9])
def counts(rng, n):
    x = rng.integers(-3, 8, n, dtype=np.int32)
    y = np.array([((x >= 0) & (x < 5)).sum(), (x * x).sum(), 32, 16])
    return asc.Case({"x": x}, {"y": y})
