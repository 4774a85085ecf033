"""Tensors, buffers and scalars of asc.bool."""

import numpy as np

import ascgen as asc

N = asc.dim("n", max=100)


@asc.kernel(cores=1, sync="auto")
def masked(
    active: asc.In[asc.bool, N],
    x: asc.In[asc.f16, N],
    y: asc.Out[asc.f16, N],
    chosen: asc.Out[asc.bool, N],
    count: asc.Out[asc.i32, 1],
    any_active: asc.Out[asc.bool, 1],
    invert: asc.bool,
):
    flags, kept = asc.buffer(asc.bool, N), asc.buffer(asc.bool, N)
    ones, row = asc.buffer(asc.f16, N), asc.buffer(asc.f16, N)
    asc.copy(flags, active)
    total = 0
    for i in range(N):
        kept[i] = not flags[i] if invert else active[i]
        total += active[i]
    asc.cast(ones, kept)
    asc.copy(row, x)
    asc.mul(row, row, ones)
    asc.copy(y, row)
    asc.copy(chosen, kept)
    asc.store(count[0], total)
    asc.store(any_active[0], total * 256)  # any number but 0 is true


@masked.case(n=[0, 1, 33], invert=[False, True])
def random_mask(rng, n, invert):
    active, x = rng.random(n) < 0.6, rng.integers(1, 9, n).astype(np.float16)
    chosen = active != invert
    expect = {"y": x * chosen, "chosen": chosen, "count": np.int32([active.sum()])}
    inputs = {"active": active, "x": x, "invert": np.bool_(invert)}
    return asc.Case(inputs, expect | {"any_active": active.any(keepdims=True)})


@asc.kernel(cores=1)
def count_bytes(raw: asc.In[asc.u8, 4], count: asc.Out[asc.i32, 1]):
    bits = raw.view(asc.bool)
    asc.store(count[0], bits[0] + bits[1] + bits[2] + bits[3])


@count_bytes.case()
def any_byte_but_0_is_true(rng):
    return asc.Case({"raw": np.uint8([0, 1, 2, 255])}, {"count": np.int32([3])})
