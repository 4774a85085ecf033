"""Field bugs that the language cannot express. Each kernel is written as the faulty one was."""

import numpy as np

import ascgen as asc

R = asc.dim("r", min=1, max=16)
PITCH = asc.dim("pitch", min=1024)
AREA_ROWS = asc.dim("area_rows", default=24)
TOKENS = asc.dim("tokens")
asc.constrain(3 * TOKENS <= AREA_ROWS)
AREA = asc.window(asc.i32, AREA_ROWS)


@asc.kernel(cores=1)
def f14(x: asc.In[asc.f32, 3, R], y: asc.InOut[asc.f32, 4 * R]):
    """Rows that are not whole blocks."""
    rows = asc.buffer(asc.f32, 3, R)
    asc.copy(rows, x)
    asc.sync(asc.MTE2, asc.MTE3)
    for i in range(3):
        asc.copy(y[i * R : (i + 1) * R], rows[i])


@f14.case(r=[4, 8, 12, 16])
def short_rows(rng, r):
    x, y = rng.random((3, r), np.float32), rng.random(4 * r, np.float32)
    return asc.Case({"x": x, "y": y}, {"y": np.append(x, y[3 * r :])})


@asc.kernel(cores=1)
def f17(y: asc.Out[asc.i64, 2], megabytes: asc.u32, reserved: asc.u32):
    """Offsets past 4 GiB, from arguments of 32 bits."""
    size = megabytes * 1024 * 1024
    for parity in range(2):
        y[parity] = parity * (size // 2) + reserved


@f17.case(megabytes=[4098, 16384])
def large_windows(rng, megabytes):
    inputs = {"megabytes": megabytes, "reserved": 512}
    return asc.Case(inputs, {"y": np.int64([512, megabytes * 2**19 + 512])})


@asc.kernel(cores=1)
def f18(x: asc.In[asc.i32, 2, PITCH], y: asc.Out[asc.i32, 2, 1024]):
    """Two bursts of 128 blocks, far apart."""
    tile = asc.buffer(asc.i32, 2, 1024)
    asc.copy(tile, x[:, :1024])
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(y, tile)


@f18.case(gap=[65408, 65536])
def wide_gaps(rng, gap):
    x = np.arange(2 * 8 * (128 + gap), dtype=np.int32).reshape(2, -1)
    return asc.Case({"x": x}, {"y": x[:, :1024]})


@asc.kernel(cores=1)
def f20_add(y: asc.InOut[asc.i32, 8]):
    """Ends with an atomic add."""
    row = asc.buffer(asc.i32, 8)
    asc.fill(row, 5)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, row, atomic="add")


@asc.kernel(cores=1)
def f20(y: asc.InOut[asc.i32, 8]):
    """An ordinary store, on the same core."""
    row = asc.buffer(asc.i32, 8)
    asc.fill(row, 7)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, row)


@f20.case()
def after_an_atomic_add(rng):
    y = rng.integers(1, 100, 8, dtype=np.int32)
    return [
        asc.Case({"y": y}, {"y": y + 5}, kernel=f20_add),
        asc.Case({"y": y}, {"y": np.full(8, 7, np.int32)}),
    ]


@asc.kernel(cores=1)
def f21(x: asc.In[asc.f32, 4], y: asc.Out[asc.i32, 4]):
    """A cast that names no round mode."""
    row = asc.buffer(asc.f32, 4)
    whole = asc.buffer(asc.i32, 4)
    asc.copy(row, x)
    asc.sync(asc.MTE2, asc.V)
    asc.cast(whole, row)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, whole)


@f21.case()
def ties(rng):
    return asc.Case({"x": np.float32([0.5, 1.5, 2.5, -2.5])}, {"y": [0, 2, 2, -2]})


@asc.kernel(cores=1)
def f22(y: asc.Out[asc.i32, TOKENS]):
    """Uses three words of the window for each token."""
    for token in range(TOKENS):
        AREA[2 * TOKENS + token] = token
        y[token] = AREA[2 * TOKENS + token]


@f22.case()
def the_largest_batch(rng):
    return asc.Case({}, {"y": np.arange(8, dtype=np.int32)})
