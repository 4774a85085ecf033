"""What the matmul examples share: the product of one tile, and random matrices for their cases."""

import numpy as np

import ascgen as asc

T = asc.dtype_var("T", asc.f16, asc.bf16)
# The vendor's recommended tile. Its sums fill L0C, and two of its right operands fill L0B.
BM, BN = 128, 256
BK, BK_INT8 = 64, 128
STEPS = 4  # of BK, in one load into L1


@asc.func
def tile_count(m, n):
    return asc.cdiv(m, BM) * asc.cdiv(n, BN)


@asc.func
def tile_at(tile, m, n):
    """The first row and column of a tile of an [m, n] matrix, and how many of each it has."""
    across = asc.cdiv(n, BN)
    i, j = tile // across * BM, tile % across * BN
    return i, j, min(BM, m - i), min(BN, n - j)


@asc.func
def first_turn(dealt):
    """The cubes take tiles in turn. This cube's first of the next ones, after `dealt` tiles."""
    return (asc.cube() - dealt) % asc.CUBES


@asc.func
def multiply(c, a, b, transposed: asc.Const = False, scales=None):
    """c = a @ b, for a c of at most [BM, BN]. If transposed, b is [n, k]."""
    (rows, k), columns = a.shape, c.shape[1]
    bk = BK if a.dtype.is_float else BK_INT8
    a1 = asc.buffer(a.dtype, 2, BM, STEPS * bk, at=asc.L1)
    if transposed:
        b1 = asc.buffer(b.dtype, 2, BN, STEPS * bk, at=asc.L1)
    else:
        b1 = asc.buffer(b.dtype, 2, STEPS * bk, BN, at=asc.L1)
    a0 = asc.buffer(a.dtype, 2, BM, bk, at=asc.L0A)
    b0 = asc.buffer(b.dtype, 2, bk, BN, at=asc.L0B)
    wide = asc.f32 if a.dtype.is_float else asc.i32
    acc = asc.buffer(wide, BM, BN, at=asc.L0C)[:rows, :columns]

    for block in range(asc.cdiv(k, STEPS * bk)):
        start, slot = block * STEPS * bk, block % 2
        depth = min(STEPS * bk, k - start)
        asc.copy(a1[slot, :rows, :depth], a[:, start : start + depth])
        if transposed:
            asc.copy(b1[slot, :columns, :depth], b[:, start : start + depth])
        else:
            asc.copy(b1[slot, :depth, :columns], b[start : start + depth])
        for step in range(asc.cdiv(depth, bk)):
            size = min(bk, depth - step * bk)
            left, right = a0[step % 2, :rows, :size], b0[step % 2, :size, :columns]
            asc.copy(left, a1[slot, :rows, step * bk : step * bk + size])
            if transposed:
                stored = b1[slot, :columns]
                asc.copy(right, stored[:, step * bk : step * bk + size], transpose=True)
            else:
                asc.copy(right, b1[slot, step * bk : step * bk + size, :columns])
            asc.matmul(acc, left, right, add=block + step > 0)

    if scales is None:
        asc.copy(c, acc)
    else:
        factors = asc.buffer(asc.u64, 1, BN, at=asc.L1)[:, :columns]
        asc.copy(factors, scales[None])
        asc.copy(c, acc, scale=factors)


def random_matrix(rng, dtype, *shape):
    if dtype == asc.i8:
        return rng.integers(-128, 128, shape, np.int8)
    return rng.standard_normal(shape, np.float32).astype(dtype.numpy)


def product(a, b):
    """In f64, which is exact for i8."""
    return a.astype(np.float64) @ b.astype(np.float64)


def last_place(dtype):
    """The largest relative distance between two neighbours in f16 or bf16."""
    return 2.0**-10 if dtype == asc.f16 else 2.0**-7


def tolerance(dtype, k):
    """The result may round either way, and the order of the k additions in f32 is not specified."""
    return {"rtol": last_place(dtype), "atol": k * 2.0**-21}
