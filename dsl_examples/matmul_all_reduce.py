"""c is the sum of every rank's a @ b. The vector cores sum one tile while the cube makes the next.

A cube stores each tile in its rank's window. Each of its vector cores takes half of the rows, and
works with the same core of the other ranks: it sums one piece of that half, and fetches the other
pieces. So all ranks get the same bits, and no core waits for another cube of its own rank.
"""

import numpy as np
from common.same_sizes import other_sizes
from common.tiled_matmul import (
    BM,
    BN,
    T,
    last_place,
    multiply,
    product,
    random_matrix,
    tile_at,
    tile_count,
)

import ascgen as asc
from ascgen import lib

M, N = asc.dim("m", uniform=True), asc.dim("n", uniform=True)
K = asc.dim("k", min=1)
HALF = BM // 2

PARTS = asc.window(T, asc.CUBES, 2, BM * BN)
SUMS = asc.window(T, asc.CORES, HALF * BN)
MET = asc.flags(asc.CORES, asc.RANKS)


@asc.func
def piece(rows, rank):
    """The rows of a tile that this vector core sums on `rank`."""
    pieces, own = 2 * asc.RANKS, 2 * rank + asc.core() % 2
    size = asc.cdiv(rows, pieces)
    start = min(own * size, rows)
    return start, min(size, rows - start)


@asc.func
def sum_piece(part):
    rows, columns = part.shape
    # Now all ranks have this tile, and have fetched the sums of the one before.
    lib.sync_peers(MET)
    start, size = piece(rows, asc.rank())
    sums = SUMS[asc.core(), : size * columns]
    lib.sum_ranks(sums, part[start : start + size], first=asc.core())
    # Now all sums are there, and no rank reads this tile any more.
    lib.sync_peers(MET)


@asc.func
def fetch_sums(out):
    rows, columns = out.shape
    staged = asc.buffer(T, 2, HALF, BN)
    # Each core starts at another peer, so that all links work at once.
    for step in range(asc.RANKS):
        peer = (asc.core() + step) % asc.RANKS
        start, size = piece(rows, peer)
        sums = SUMS.at(peer)[asc.core(), : size * columns].reshape(size, columns)
        asc.copy(staged[step % 2, :size, :columns], sums)
        asc.copy(out[start : start + size], staged[step % 2, :size, :columns])


@asc.kernel(cubes=20, sync="auto")
def matmul_all_reduce(a: asc.In[T, M, K], b: asc.In[T, K, N], c: asc.Out[T, M, N]):
    """Each rank's product is rounded to T. They are added in f32, and rounded again."""
    made, free = asc.handoff(asc.FIX), asc.handoff(asc.MTE2, to="cube")
    tiles = tile_count(M, N)
    with asc.on_vector():
        m, n = other_sizes(M, N)
    for tile in range(asc.cube(), tiles, asc.CUBES):
        i, j, rows, columns = tile_at(tile, M, N)
        turn = tile // asc.CUBES
        part = PARTS[asc.cube(), turn % 2, : rows * columns].reshape(rows, columns)
        with asc.on_cube():
            if turn >= 2:
                free.wait()
            multiply(part, a[i : i + rows], b[:, j : j + columns])
            made.set()
        with asc.on_vector():
            made.wait()
            # Ranks that differ in their sizes never meet, and only let their cubes finish.
            if m == M and n == N:
                sum_piece(part)
            if tile + 2 * asc.CUBES < tiles:
                free.set()
            if m == M and n == N:
                fetch_sums(c[i : i + rows, j : j + columns])
    with asc.on_vector():
        asc.require(m == M, f"m is {M} on this rank, but {m} on another")
        asc.require(n == N, f"n is {N} on this rank, but {n} on another")


@matmul_all_reduce.case(ranks=2, m=300, n=270, k=270, dtype=asc.f16, cubes=1)
@matmul_all_reduce.case(ranks=3, m=130, n=260, k=40, dtype=asc.bf16, cubes=3)
@matmul_all_reduce.case(ranks=8, m=[21, 1], n=40, k=20, dtype=asc.f16, cubes=1)
def random_floats(rng, ranks, m, n, k, dtype, cubes):
    a, b = (random_matrix(rng, dtype, ranks, *shape) for shape in ((m, k), (k, n)))
    parts = product(a, b)
    # Each part may be off by half of its last place, and so may the sum.
    error = last_place(dtype) * np.abs(parts).sum(axis=0).max(initial=0)
    return asc.Case(
        [{"a": a[rank], "b": b[rank]} for rank in range(ranks)],
        {"c": parts.sum(axis=0).astype(dtype.numpy)},
        rtol=last_place(dtype),
        atol=error / 2 + ranks * k * 2.0**-21,
        cubes=cubes,
    )


@matmul_all_reduce.case()
def after_an_empty_launch(rng):
    """It has no tile, so only the comparison of the sizes holds a rank back."""
    return [random_floats(rng, 2, m, 3, 5, asc.f16, 1) for m in (0, 2)]
