"""Kernels that reach the corners of the emitter. Their cases hold in every target.

A backslash at the end of a comment must not swallow the next line: \\
"""

import numpy as np

import ascgen as asc

N = asc.dim("n", min=1, max=5000)
TWICE = 2 * N + 1
NULL, PIPE_V, 步长 = 3, 4, 5
SCALE = 0.1
T = asc.dtype_var("T", asc.f16, asc.i32)

STAMPS = asc.flags(1)
COUNTER = asc.window(asc.i32, 2, 16)
TYPED = asc.window(T, 8)


@asc.func
def template(int, this, unused):
    # ??/
    return int * NULL + this, int < this, SCALE * this


@asc.kernel(cores=1)
def names(
    new: asc.In[asc.i64, 2], half: asc.Out[asc.f32, 5], stream: asc.i8, 偏移: asc.f16
):
    """Names that C++ or the vendor own. */ #include <nothing> \\"""
    Add, block_idx, ub = new[0], new[1], stream  # and one more: \
    rank, core = 7, asc.core()
    errno, _Flag, a__b = template(Add, block_idx, half)
    template(1, 2, half)
    half[0], half[1], half[2] = errno + PIPE_V + 步长, _Flag, a__b
    half[3] = ub + rank + core + asc.rank()
    half[4] = 偏移


@names.case()
def reserved_words(rng):
    a, b = rng.integers(100, size=2)
    f32 = np.float32
    expected = [a * 3 + b + 9, a < b, f32(0.1) * f32(b), 2, np.float16(0.3)]
    inputs = {"new": np.array([a, b]), "stream": -5, "偏移": 0.3}
    return asc.Case(inputs, {"half": np.array(expected, f32)})


@asc.kernel(cores=1)
def wide(x: asc.In[asc.i32, 2], out: asc.Out[asc.i64, 8], shift: asc.i32):
    """Nothing is computed in 32 bits."""
    out[0] = x[0] * x[1]
    out[1] = 1 << shift
    out[2] = (100000 if shift else 1) * (100000 if x[0] else 1)
    out[3] = -x[0] << 20
    out[4] = (-(1 << 63) + shift) // 3
    out[5] = TWICE
    out[6] = int(x[0] > 0) << shift
    out[7] = int(float(x[0]) / 3.0)


@wide.case()
def large_values(rng):
    a, b = map(int, rng.integers(1 << 30, 1 << 31, 2))
    third = int(np.float32(a) / np.float32(3))
    expected = [
        a * b,
        1 << 40,
        10**10,
        -a << 20,
        (40 - (1 << 63)) // 3,
        19,
        1 << 40,
        third,
    ]
    return asc.Case(
        {"x": np.array([a, b], np.int32), "shift": 40},
        {"out": np.array(expected)},
        dims={"n": 9},
    )


@asc.kernel(cores=1)
def column(x: asc.In[asc.i16, N, 3], y: asc.InOut[asc.i16, N, 5]):
    """More rows than one instruction takes."""
    rows = asc.buffer(asc.i16, N, 1)
    asc.copy(rows[:, 0], x[:, 1])
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(y[:, 3:4], rows)


@column.case(n=[4097, 4095, 1])
def strided_rows(rng, n):
    x, y = (rng.integers(999, size=(n, width), dtype=np.int16) for width in (3, 5))
    expected = y.copy()
    expected[:, 3] = x[:, 1]
    return asc.Case({"x": x, "y": y}, {"y": expected})


@asc.func
def checked(value, ready):
    own = asc.event(asc.V, asc.MTE3, slots=2)
    own[value % 2].set()
    ready.set()
    asc.require(
        value < 10, f'"{value}" is over {SCALE * value}, é {value > 0} ??/ 100%'
    )
    own[value % 2].wait()
    return value + 1


@asc.kernel(cores=2)
def settles(out: asc.Out[asc.i64, 2], value: asc.i64):
    """A failed requirement leaves no event set, and ends its own core alone."""
    ready = asc.event(asc.MTE2, asc.S)
    result = checked(value * asc.core(), ready)
    ready.wait()
    asc.store(out[asc.core()], result)


@settles.case(value=[25, 26])
def failing_then_sound(rng, value):
    error = f'"{value}" is over {value / 10}, é True ??/ 100%'
    only_core_0 = np.ma.array([1, 0], mask=[False, True])
    return [
        asc.Case({"value": value}, {"out": only_core_0}, error=error),
        asc.Case({"value": 4}, {"out": np.array([1, 5])}),
    ]


@asc.kernel(cores=3)
def epochs(out: asc.PartialOut[asc.i64, 48, 2]):
    asc.store(out[asc.core(), 0], asc.epoch())
    asc.store(out[asc.core(), 1], asc.epoch(STAMPS))


@asc.kernel(cores=1)
def stamps():
    asc.signal(STAMPS[0], 1)


LAUNCHED = {}


@epochs.case()
def changing_core_counts(rng):
    """Each round has three launches of epochs and one of stamps."""
    done = LAUNCHED[rng] = LAUNCHED.get(rng, -1) + 1
    cases = [asc.Case({}, kernel=stamps)]
    for index, cores in enumerate([1, 48, 5]):
        expected = np.ma.masked_all((48, 2), np.int64)
        expected[:cores] = 3 * done + index + 1, 4 * done + index + 2
        cases.append(asc.Case({}, {"out": expected}, cores=cores))
    return cases


@asc.kernel(cores=4)
def count(out: asc.Out[asc.i32, 1]):
    """Every core of every rank adds to every rank's counter."""
    half = asc.epoch() % 2
    for peer in range(asc.RANKS):
        asc.store(COUNTER.at(peer)[half, 0], 1, atomic="add")
    rounds = (asc.epoch() + 1) // 2
    seen = asc.wait_until(COUNTER[half, 0] >= rounds * asc.RANKS * asc.CORES)
    if asc.core() == 0:
        asc.store(out[0], seen // rounds)


@count.case(ranks=[3])
def everyone_arrives(rng, ranks):
    return asc.Case([{}] * ranks, {"out": np.array([4 * ranks], np.int32)})


@asc.kernel(cores=1, ranks_per_server=2)
def typed(x: asc.In[T, 8], y: asc.Out[T, 8], place: asc.Out[asc.i64, 2]):
    """A window of the launch's dtype, and two workspaces."""
    first, second = asc.workspace(T, N), asc.workspace(T, 8)
    row = asc.buffer(T, 8)
    asc.copy(row, x)
    asc.barrier()
    asc.copy(TYPED, row)
    asc.copy(second, row)
    asc.store(first[N - 1], 0)
    asc.barrier()
    asc.copy(row, TYPED)
    asc.barrier()
    asc.copy(second, row, atomic="add")
    asc.barrier()
    asc.copy(row, second)
    asc.barrier()
    asc.copy(y, row)
    with asc.profile("place"):
        place[0], place[1] = asc.server(), asc.RANKS_PER_SERVER


@typed.case(dtype=[np.float16, np.int32])
def growing_workspace(rng, dtype):
    x = rng.integers(99, size=8).astype(dtype)
    expect = [{"y": 2 * x, "place": np.array([rank // 2, 2])} for rank in range(4)]
    return [asc.Case([{"x": x}] * 4, expect, dims={"n": n}) for n in (1, 5000)]
