"""What the tests of cube cores in the interpreter and the timeline share."""

import numpy as np

import ascgen as asc

SIDE = 16
Square = asc.In[asc.f16, SIDE, SIDE]
A = (np.arange(SIDE * SIDE).reshape(SIDE, SIDE) % 7 - 3).astype(np.float16)
SQUARED = A.astype(np.float64) @ A.astype(np.float64)


@asc.func
def square(acc, a):
    """acc = a @ a. FIX may store it, and the helper's own tiles are free again."""
    a1 = asc.buffer(asc.f16, SIDE, SIDE, at=asc.L1)
    a0 = asc.buffer(asc.f16, SIDE, SIDE, at=asc.L0A)
    b0 = asc.buffer(asc.f16, SIDE, SIDE, at=asc.L0B)
    asc.copy(a1, a)
    asc.sync(asc.MTE2, asc.MTE1)
    asc.copy(a0, a1)
    asc.copy(b0, a1)
    asc.sync(asc.MTE1, asc.M)
    asc.matmul(acc, a0, b0)
    asc.sync(asc.M, asc.FIX)
    asc.sync(asc.M, asc.MTE2)


@asc.func
def store_square(dst, a):
    acc = asc.buffer(asc.f32, SIDE, SIDE, at=asc.L0C)
    square(acc, a)
    asc.copy(dst, acc)
    asc.sync(asc.FIX, asc.M)


@asc.func
def move_half(dst, src):
    """Each vector core of a pair moves half of the rows."""
    rows, low = asc.buffer(src.dtype, SIDE // 2, SIDE), asc.core() % 2 * (SIDE // 2)
    asc.copy(rows, src[low : low + SIDE // 2])
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(dst[low : low + SIDE // 2], rows)
    asc.sync(asc.MTE3, asc.MTE2)
