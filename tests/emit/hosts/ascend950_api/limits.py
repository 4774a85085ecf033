"""Kernels that need the UB, the cores and the counter of an Ascend 950."""

import numpy as np

import ascgen as asc

N = 240 * 1024 // 4
MOST = 72


@asc.kernel(cores=1)
def double(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, N]):
    row = asc.buffer(asc.i32, N)
    asc.copy(row, x)
    asc.sync(asc.MTE2, asc.V)
    asc.add(row, row, row)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, row)


@double.case(ranks=1)
def all_elements(rng, ranks):
    x = rng.integers(-1000, 1000, N, np.int32)
    return asc.Case({"x": x}, {"y": 2 * x})


@asc.kernel(cores=MOST)
def pass_on(lines: asc.InOut[asc.i64, MOST, 8], y: asc.InOut[asc.i64, MOST, 8]):
    asc.store(lines[asc.core(), 0], 100 * ((asc.epoch() - 1) % 3) + asc.core())
    asc.sync_cores()
    y[asc.core(), 0] = lines[(asc.core() + 1) % asc.CORES, 0]


@pass_on.case(ranks=1)
def changing_cores(rng, ranks):
    for launch, cores in enumerate([MOST, 49, MOST]):
        zeros = np.zeros((MOST, 8), np.int64)
        lines, y = zeros.copy(), zeros.copy()
        lines[:cores, 0] = 100 * launch + np.arange(cores)
        y[:cores, 0] = np.roll(lines[:cores, 0], -1)
        inputs = {"lines": zeros, "y": zeros}
        yield asc.Case(inputs, {"lines": lines, "y": y}, cores=cores)


@asc.kernel(cores=MOST)
def last_waits(word: asc.InOut[asc.i64, 1], bound: asc.i64):
    with asc.profile("all"):
        if asc.core() == asc.CORES - 1:
            asc.wait_until(word[0] >= bound)


@asc.kernel(cores=1)
def spin(microseconds: asc.i64):
    with asc.profile("spin"):
        start = asc.cycles()
        while asc.cycles() - start < microseconds * asc.CYCLES_PER_US:
            pass


@asc.kernel(cores=1)
def no_arguments():
    asc.barrier(asc.MTE3)
