"""Every form of the cube's operations, and what may stand around them in a launch."""

import numpy as np

import ascgen as asc

T = asc.dtype_var("T", asc.f16, asc.bf16)
M, N = asc.dim("m", max=64), asc.dim("n", max=96)
K, PITCH = asc.dim("k", min=1, max=160), asc.dim("pitch")
TURNS = asc.dim("turns", max=64)
STEP = 64


@asc.func
def product(acc, a, b, transposed: asc.Const):
    """In steps along k, the last of which may be short."""
    (m, k), n = a.shape, acc.shape[1]
    a1 = asc.buffer(a.dtype, 64, 160, at=asc.L1)[:m, :k]
    b1 = asc.buffer(a.dtype, 160, 160, at=asc.L1)[: len(b), : b.shape[1]]
    a0 = asc.buffer(a.dtype, 64, STEP, at=asc.L0A)
    b0 = asc.buffer(a.dtype, STEP, 96, at=asc.L0B)
    asc.copy(a1, a)
    asc.copy(b1, b)
    asc.sync(asc.MTE2, asc.MTE1)
    for step in range(asc.cdiv(k, STEP)):
        size = min(STEP, k - step * STEP)
        left, right = a0[:m, :size], b0[:size, :n]
        asc.copy(left, a1[:, step * STEP : step * STEP + size])
        if transposed:
            asc.copy(right, b1[:, step * STEP : step * STEP + size], transpose=True)
        else:
            asc.copy(right, b1[step * STEP : step * STEP + size])
        asc.sync(asc.MTE1, asc.M)
        asc.matmul(acc, left, right, add=step > 0)
        asc.matmul(acc, left, right, add=True)  # with no event between the two
        asc.sync(asc.M, asc.MTE1)
    asc.sync(asc.M, asc.FIX)
    asc.sync(asc.MTE1, asc.MTE2)


@asc.kernel(cubes=1)
def floats(
    a: asc.In[T, M, PITCH],
    b: asc.In[T, K, N],
    bt: asc.In[T, N, K],
    sums: asc.Out[asc.f32, M, N],
    rounded: asc.Out[T, M, N],
    added: asc.InOut[asc.f32, M, N + 3],
):
    with asc.on_cube():
        if asc.cube() == 0 and PITCH >= K:
            acc = asc.buffer(asc.f32, 64, 96, at=asc.L0C)[:M, :N]
            product(acc, a[:, :K], b, False)
            asc.copy(sums, acc)
            asc.sync(asc.FIX, asc.M)
            product(acc, a[:, :K], bt, True)
            asc.copy(rounded, acc)
            asc.copy(added[:, 1 : N + 1], acc, atomic="add")


@asc.kernel(cubes=1)
def integers(
    a: asc.In[asc.i8, M, K],
    b: asc.In[asc.i8, K, N],
    bt: asc.In[asc.i8, N, K],
    scale: asc.f32,
    scales: asc.In[asc.u64, N],
    sums: asc.Out[asc.i32, M, N],
    scaled: asc.Out[asc.f16, M, N],
    by_column: asc.Out[asc.f16, M, N],
    added: asc.InOut[asc.i32, M, N + 3],
):
    with asc.on_cube():
        if asc.cube() == 0:
            acc = asc.buffer(asc.i32, 64, 96, at=asc.L0C)[:M, :N]
            factors = asc.buffer(asc.u64, 1, 96, at=asc.L1)[:, :N]
            asc.copy(factors, scales[None])
            asc.sync(asc.MTE2, asc.FIX)
            product(acc, a, b, False)
            asc.copy(sums, acc)
            asc.copy(scaled, acc, scale=scale)
            asc.sync(asc.FIX, asc.M)
            product(acc, a, bt, True)
            asc.copy(by_column, acc, scale=factors)
            asc.copy(added[:, 1 : N + 1], acc, atomic="add")


@asc.kernel(cubes=2)
def in_turns(
    x: asc.In[asc.f16, TURNS, 2, 16],
    ones: asc.In[asc.f16, 16, 16],
    y: asc.Out[asc.f32, TURNS, 2, 16],
    places: asc.Out[asc.i64, asc.CORES, 4],
):
    """Each turn takes the one stage from the cube to its vector cores, which give it back."""
    stage = asc.workspace(asc.f32, asc.CUBES, 2, 16)
    made, free = asc.handoff(asc.FIX), asc.handoff(asc.MTE2, to="cube")
    cube = asc.cube()
    asc.print("has", asc.CUBES)
    for turn in range(cube, TURNS, asc.CUBES):
        with asc.on_cube():
            acc = asc.buffer(asc.f32, 64, 96, at=asc.L0C)[:2, :16]
            product(acc, x[turn], ones, False)
            asc.copy(stage[cube], acc)
            made.set()
            free.wait()
            asc.sync(asc.FIX, asc.M)
        with asc.on_vector():
            row = asc.buffer(asc.f32, 16)
            with asc.profile("turn"):
                made.wait()
                asc.copy(row, stage[cube, asc.core() % 2])
                free.set()
                asc.sync(asc.MTE2, asc.MTE3)
                asc.copy(y[turn, asc.core() % 2], row)
                asc.sync(asc.MTE3, asc.MTE2)
    with asc.on_vector():
        asc.sync_cores()
        asc.require(TURNS != 13, f"{TURNS} turns are unlucky")
        asc.store(places[asc.core(), 0], cube)
        asc.store(places[asc.core(), 1], asc.CUBES)
        asc.store(places[asc.core(), 2], asc.CORES)
        asc.store(places[asc.core(), 3], min(asc.epoch(), 1))


@asc.kernel(cores=3)
def without_cubes(places: asc.Out[asc.i64, asc.CORES]):
    asc.store(places[asc.core()], 10 * asc.CORES + asc.core())


def quarters(rng, dtype, *shape):
    """Any order of their products' sum gives the same f32."""
    return (rng.integers(-31, 32, shape) / 4).astype(dtype.numpy)


SIZES = [
    (1, 40, 150),
    (17, 1, 65),
    (64, 96, 160),
    (33, 81, 1),
    (16, 48, 96),
    (0, 5, 5),
    (5, 0, 5),
]


@floats.case(sizes=[(3, 20, 70)], pitch=[65535, 65536], dtype=asc.f16)
@floats.case(sizes=SIZES, pitch=163, dtype=T.choices)
def ragged_floats(rng, sizes, pitch, dtype):
    m, n, k = sizes
    a, b = quarters(rng, dtype, m, pitch), quarters(rng, dtype, k, n)
    bt, before = quarters(rng, dtype, n, k), quarters(rng, asc.f32, m, n + 3)
    first, second = (
        2 * a[:, :k].astype(np.float32) @ each.astype(np.float32) for each in (b, bt.T)
    )
    return asc.Case(
        {"a": a, "b": b, "bt": bt, "added": before},
        {
            "sums": first,
            "rounded": second.astype(dtype.numpy),
            "added": before + np.pad(second, ((0, 0), (1, 2))),
        },
        rtol=0,
        atol=0,
    )


def dequantised(sums, scale):
    """The hardware keeps 11 significant bits of a scale, and saturates."""
    fraction, exponent = np.frexp(np.float32(scale))
    kept = np.ldexp(np.trunc(fraction * 2048) / 2048, exponent).astype(np.float32)
    return np.clip(sums.astype(np.float32) * kept, -65504, 65504).astype(np.float16)


@integers.case(sizes=SIZES)
def ragged_integers(rng, sizes):
    m, n, k = sizes
    a, b, bt = (
        rng.integers(-128, 128, each, np.int8) for each in ((m, k), (k, n), (n, k))
    )
    scales, before = rng.uniform(-1, 1, n).astype(np.float32), rng.integers(
        0, 99, (m, n + 3), np.int32
    )
    first, second = (
        2 * a.astype(np.int32) @ each.astype(np.int32) for each in (b, bt.T)
    )
    words = scales.view(np.uint32).astype(np.uint64)
    return asc.Case(
        {"a": a, "b": b, "bt": bt, "scale": 0.3, "scales": words, "added": before},
        {
            "sums": first,
            "scaled": dequantised(first, 0.3),
            "by_column": dequantised(second, scales),
            "added": before + np.pad(second, ((0, 0), (1, 2))),
        },
        rtol=0,
        atol=0,
    )


@in_turns.case(turns=[40, 1])
def three_cubes(rng, turns):
    x, ones = quarters(rng, asc.f16, turns, 2, 16), np.ones((16, 16), np.float16)
    places = np.array([[core // 2, 3, 6, 1] for core in range(6)])
    y = 2 * x.astype(np.float32) @ ones.astype(np.float32)
    return asc.Case({"x": x, "ones": ones}, {"y": y, "places": places}, cubes=3)


@without_cubes.case()
def three_cores(rng):
    return asc.Case({}, {"places": np.array([30, 31, 32])})
