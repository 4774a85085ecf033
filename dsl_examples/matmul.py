"""c = a @ b on the cube cores, with every event written by hand."""

import numpy as np

import ascgen as asc

T = asc.dtype_var("T", asc.f16, asc.bf16)
M, N, K = asc.dim("m"), asc.dim("n"), asc.dim("k", min=1)
BM, BN, BK = 128, 256, 64
STEPS = 4  # of BK, in one load into L1


@asc.kernel(cubes=20)
def matmul(a: asc.In[T, M, K], b: asc.In[T, K, N], c: asc.Out[T, M, N]):
    with asc.on_cube():
        a1 = asc.buffer(T, 2, BM, STEPS * BK, at=asc.L1)
        b1 = asc.buffer(T, 2, STEPS * BK, BN, at=asc.L1)
        a0 = asc.buffer(T, 2, BM, BK, at=asc.L0A)
        b0 = asc.buffer(T, 2, BK, BN, at=asc.L0B)
        acc = asc.buffer(asc.f32, BM, BN, at=asc.L0C)
        moved = asc.event(asc.MTE1, asc.MTE2, slots=2)
        used = asc.event(asc.M, asc.MTE1, slots=2)
        for slot in range(2):
            moved[slot].set()
            used[slot].set()

        s1, s0, across = 0, 0, asc.cdiv(N, BN)
        for tile in range(asc.cube(), asc.cdiv(M, BM) * across, asc.CUBES):
            i, j = tile // across * BM, tile % across * BN
            rows, columns = min(BM, M - i), min(BN, N - j)
            for start in range(0, K, STEPS * BK):
                depth = min(STEPS * BK, K - start)
                moved[s1].wait()
                asc.copy(a1[s1, :rows, :depth], a[i : i + rows, start : start + depth])
                asc.copy(
                    b1[s1, :depth, :columns], b[start : start + depth, j : j + columns]
                )
                asc.sync(asc.MTE2, asc.MTE1)
                for step in range(asc.cdiv(depth, BK)):
                    size = min(BK, depth - step * BK)
                    left, right = a0[s0, :rows, :size], b0[s0, :size, :columns]
                    used[s0].wait()
                    asc.copy(left, a1[s1, :rows, step * BK : step * BK + size])
                    asc.copy(right, b1[s1, step * BK : step * BK + size, :columns])
                    asc.sync(asc.MTE1, asc.M)
                    asc.matmul(acc[:rows, :columns], left, right, add=start + step > 0)
                    used[s0].set()
                    s0 = 1 - s0
                moved[s1].set()
                s1 = 1 - s1
            asc.sync(asc.M, asc.FIX)
            asc.copy(c[i : i + rows, j : j + columns], acc[:rows, :columns])
            asc.sync(asc.FIX, asc.M)

        for slot in range(2):
            moved[slot].wait()
            used[slot].wait()


@matmul.case(m=[130, 1], n=270, k=330, dtype=T.choices)
def ragged(rng, m, n, k, dtype):
    a, b = (rng.standard_normal(s).astype(dtype.numpy) for s in ((m, k), (k, n)))
    c = (a.astype(np.float64) @ b.astype(np.float64)).astype(dtype.numpy)
    return asc.Case({"a": a, "b": b}, {"c": c}, rtol=2**-7, atol=1e-3, cubes=2)
