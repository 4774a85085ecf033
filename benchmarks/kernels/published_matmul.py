"""The matmuls and the loads into L1 whose timings the vendor publishes.

The sources are matmul_basic_api_high_performance, matmul_high_performance,
matmul_gelu_high_performance and data_copy, among the examples of asc-devkit. These kernels have
their tiles and their split among the cores. In all matmuls, b is stored as [n, k].
"""

import ascgen as asc

CUBES = 24
SIDE = 8192
BM, BN, BK = 128, 256, 64
STEPS = 4  # of BK, in one load into L1
BLOCKS = SIDE // (STEPS * BK)
COLUMNS = 1536  # of the result, for one core
AHEAD = 8  # results that may wait for their GELU


@asc.func
def load(a1, b1, a, b, block, loaded, moved):
    start, slot = block * STEPS * BK, block % 2
    moved[slot].wait()
    asc.copy(b1[slot], b[:, start : start + STEPS * BK])
    asc.copy(a1[slot], a[:, start : start + STEPS * BK])
    loaded[slot].set()


@asc.func
def multiply(acc, a0, b0, a1, b1, first, used):
    for step in range(STEPS):
        slot = step % 2
        used[slot].wait()
        asc.copy(a0[slot], a1[:, step * BK : step * BK + BK])
        asc.copy(b0[slot], b1[:, step * BK : step * BK + BK], transpose=True)
        asc.sync(asc.MTE1, asc.M)
        asc.matmul(acc, a0[slot], b0[slot], add=not first or step > 0)
        used[slot].set()


@asc.func
def activate(tile):
    x, y = asc.buffer(asc.f32, BM // 2, BN), asc.buffer(asc.f32, BM // 2, BN)
    asc.copy(x, tile)
    asc.sync(asc.MTE2, asc.V)
    asc.mul(y, x, x)
    asc.barrier(asc.V)
    asc.mul(y, y, x)
    asc.barrier(asc.V)
    asc.mul(y, y, 0.044715)
    asc.barrier(asc.V)
    asc.add(y, x, y)
    asc.barrier(asc.V)
    asc.mul(y, y, -1.595769)
    asc.barrier(asc.V)
    asc.exp(y, y)
    asc.barrier(asc.V)
    asc.add(y, y, 1.0)
    asc.barrier(asc.V)
    asc.div(y, x, y)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(tile, y)
    asc.barrier()


def tuned_matmul(rows, columns=COLUMNS, gelu=False):
    """L1 and L0 are double-buffered. In each round, a core has `rows` x `columns` of the result.

    The vendor loads 8 steps of a at a time, which fills L1 to the last byte. ascgen leaves 128
    bytes to the vendor's library, so this loads 4. The vendor's cube core never waits for the GELU.
    Here a second hand-off keeps the count below its limit.
    """
    result, n = asc.f32 if gelu else asc.f16, min(CUBES // 4 * columns, SIDE)

    @asc.kernel(cubes=CUBES)
    def matmul(
        a: asc.In[asc.f16, SIDE, SIDE],
        b: asc.In[asc.f16, n, SIDE],
        c: asc.Out[result, SIDE, n],
    ):
        made, taken = asc.handoff(asc.FIX), asc.handoff(asc.MTE3)
        with asc.on_cube():
            a1 = asc.buffer(asc.f16, 2, BM, STEPS * BK, at=asc.L1)
            b1 = asc.buffer(asc.f16, 2, BN, STEPS * BK, at=asc.L1)
            a0 = asc.buffer(asc.f16, 2, BM, BK, at=asc.L0A)
            b0 = asc.buffer(asc.f16, 2, BK, BN, at=asc.L0B)
            acc = asc.buffer(asc.f32, BM, BN, at=asc.L0C)
            loaded = asc.event(asc.MTE2, asc.MTE1, slots=2)
            moved = asc.event(asc.MTE1, asc.MTE2, slots=2)
            used = asc.event(asc.M, asc.MTE1, slots=2)
            for slot in range(2):
                moved[slot].set()
                used[slot].set()
        done, left = 0, asc.cube() // 4 * columns
        for top in range(asc.cube() % 4 * rows, SIDE, 4 * rows):
            for j in range(left, min(left + columns, n), BN):
                for i in range(top, top + rows, BM):
                    with asc.on_cube():
                        lefts, rights = a[i : i + BM], b[j : j + BN]
                        load(a1, b1, lefts, rights, 0, loaded, moved)
                        for block in range(BLOCKS):
                            if block + 1 < BLOCKS:
                                load(a1, b1, lefts, rights, block + 1, loaded, moved)
                            s = block % 2
                            loaded[s].wait()
                            multiply(acc, a0, b0, a1[s], b1[s], block == 0, used)
                            moved[s].set()
                        asc.sync(asc.M, asc.FIX)
                        asc.copy(c[i : i + BM, j : j + BN], acc)
                        asc.sync(asc.FIX, asc.M)
                        if gelu:
                            made.set()
                            if done >= AHEAD:
                                taken.wait()
                        done += 1
                    with asc.on_vector():
                        if gelu:
                            made.wait()
                            low = i + asc.core() % 2 * (BM // 2)
                            activate(c[low : low + BM // 2, j : j + BN])
                            taken.set()
        with asc.on_cube():
            for slot in range(2):
                moved[slot].wait()
                used[slot].wait()
            if gelu:
                for _ in range(AHEAD):
                    taken.wait()

    return matmul


def plain_matmul(rows, columns, cubes):
    """L1 holds one L0 tile of each operand. A core has `rows` x `columns` of the result."""
    down, across = min(cubes, 4), max(cubes // 4, 1)
    m, n = down * rows, across * columns

    @asc.kernel(cubes=cubes)
    def matmul(
        a: asc.In[asc.f16, m, SIDE],
        b: asc.In[asc.f16, n, SIDE],
        c: asc.Out[asc.f16, m, n],
    ):
        with asc.on_cube():
            a1 = asc.buffer(asc.f16, BM, BK, at=asc.L1)
            b1 = asc.buffer(asc.f16, BN, BK, at=asc.L1)
            a0 = asc.buffer(asc.f16, 2, BM, BK, at=asc.L0A)
            b0 = asc.buffer(asc.f16, 2, BK, BN, at=asc.L0B)
            acc = asc.buffer(asc.f32, BM, BN, at=asc.L0C)
            used = asc.event(asc.M, asc.MTE1, slots=2)
            used[0].set()
            used[1].set()
            top, left = asc.cube() % down * rows, asc.cube() // down * columns
            for j in range(left, left + columns, BN):
                for i in range(top, top + rows, BM):
                    for k in range(0, SIDE, BK):
                        s = k // BK % 2
                        asc.copy(a1, a[i : i + BM, k : k + BK])
                        asc.copy(b1, b[j : j + BN, k : k + BK])
                        asc.sync(asc.MTE2, asc.MTE1)
                        used[s].wait()
                        asc.copy(a0[s], a1)
                        asc.copy(b0[s], b1, transpose=True)
                        asc.sync(asc.MTE1, asc.MTE2)
                        asc.sync(asc.MTE1, asc.M)
                        asc.matmul(acc, a0[s], b0[s], add=k > 0)
                        used[s].set()
                    asc.sync(asc.M, asc.FIX)
                    asc.copy(c[i : i + BM, j : j + BN], acc)
                    asc.sync(asc.FIX, asc.M)
            used[0].wait()
            used[1].wait()

    return matmul


def tile_loads(rows, columns, width):
    """Tiles of 64 rows go to L1, and nothing reads them.

    The vendor loads each to the same bytes without waiting, which is a race. This fills two halves
    of L1 in turn, and waits only for the half that it needs, so MTE2 does not pause here either.
    """
    own, group = rows // CUBES, 1024 // width

    @asc.kernel(cubes=CUBES)
    def loads(x: asc.In[asc.f16, rows, columns]):
        with asc.on_cube():
            tiles = asc.buffer(asc.f16, 2, group, 64, width, at=asc.L1)
            loaded = asc.event(asc.MTE2, asc.MTE1, slots=2)
            free = asc.event(asc.MTE1, asc.MTE2, slots=2)
            for half in range(2):
                free[half].set()
            for i in range(asc.cube() * own, (asc.cube() + 1) * own, 64):
                for first in range(0, columns, 1024):
                    half = first // 1024 % 2
                    free[half].wait()
                    for t in range(group):
                        j = first + t * width
                        size = min(width, columns - j)
                        asc.copy(tiles[half, t, :, :size], x[i : i + 64, j : j + size])
                    loaded[half].set()
                    loaded[half].wait()
                    free[half].set()
            for half in range(2):
                free[half].wait()

    return loads
