"""c[r] is rank r's a, times this rank's b. The vector cores gather rows while the cubes multiply.

The rows go through the window in steps of `chunk` from each rank. The steps use its two sides in turn.
"""

from common.same_sizes import other_sizes
from common.tiled_matmul import (
    T,
    first_turn,
    multiply,
    product,
    random_matrix,
    tile_at,
    tile_count,
    tolerance,
)

import ascgen as asc
from ascgen import lib

M, N, K = asc.dim("m", uniform=True), asc.dim("n"), asc.dim("k", min=1)
CHUNK = asc.dim("chunk", min=1, default=256)
GRAIN = 256  # elements: GM serves one core at a time within 512 bytes

GATHERED = asc.window(T, 2, asc.RANKS, CHUNK, K)
MET = asc.flags(asc.RANKS)


@asc.func
def send_to_all(inbox, rows):
    """This core's part of it. Each core gets few peers, so all links work at once."""
    target, source = inbox.reshape(-1), rows.reshape(-1)
    for peer in range(asc.RANKS):
        start, stop = lib.share(len(source), GRAIN, peer, asc.RANKS)
        if start < stop:
            lib.move(target.at(peer)[start:stop], source[start:stop])


@asc.func
def multiply_all(c, gathered, b, step):
    count = gathered.shape[1]
    tiles = tile_count(count, N)
    first = first_turn(step * asc.RANKS * tile_count(CHUNK, N))
    for job in range(first, asc.RANKS * tiles, asc.CUBES):
        source = job // tiles
        i, j, rows, columns = tile_at(job % tiles, count, N)
        out = c[source, i : i + rows, j : j + columns]
        multiply(out, gathered[source, i : i + rows], b[:, j : j + columns])


@asc.kernel(cubes=20, sync="auto")
def all_gather_matmul(
    a: asc.In[T, M, K], b: asc.In[T, K, N], c: asc.Out[T, asc.RANKS, M, N]
):
    """c[r] = (a of rank r) @ b, added in f32 and rounded once."""
    ready, free = asc.handoff(asc.MTE3), asc.handoff(asc.MTE2, to="vector")
    steps = asc.cdiv(M, CHUNK)
    with asc.on_vector():
        # Now no cube of any rank reads the window in an earlier launch.
        m, _ = other_sizes(M, K)
    for step in range(steps):
        start = step * CHUNK
        count = min(CHUNK, M - start)
        gathered = GATHERED[step % 2, :, :count]
        with asc.on_vector():
            if step >= 2:
                free.wait()
            # Ranks that differ in m never meet, and only let their cubes finish.
            if m == M:
                if step >= 2:
                    # Now no cube of any rank reads this side.
                    lib.sync_ranks(MET)
                send_to_all(gathered[asc.rank()], a[start : start + count])
                lib.sync_ranks(MET)
            ready.set()
        with asc.on_cube():
            ready.wait()
            multiply_all(c[:, start : start + count], gathered, b, step)
            if step + 2 < steps:
                free.set()
    with asc.on_vector():
        asc.require(m == M, f"m is {M} on this rank, but {m} on another")


@all_gather_matmul.case(ranks=2, m=150, n=270, k=70, chunk=140, dtype=asc.f16, cubes=3)
@all_gather_matmul.case(ranks=3, m=37, n=20, k=270, chunk=10, dtype=asc.bf16, cubes=2)
@all_gather_matmul.case(ranks=8, m=[5, 1], n=20, k=20, chunk=2, dtype=asc.f16, cubes=1)
@all_gather_matmul.case(ranks=2, m=17, n=2, k=999, chunk=17, dtype=asc.f16, cubes=1)
@all_gather_matmul.case(ranks=2, m=1, n=1, k=1, chunk=1, dtype=asc.f16, cubes=1)
def random_floats(rng, ranks, m, n, k, chunk, dtype, cubes):
    a, b = (random_matrix(rng, dtype, ranks, *shape) for shape in ((m, k), (k, n)))
    return asc.Case(
        [{"a": a[rank], "b": b[rank]} for rank in range(ranks)],
        [{"c": product(a, own).astype(dtype.numpy)} for own in b],
        dims={"chunk": chunk},
        cubes=cubes,
        **tolerance(dtype, k),
    )


@all_gather_matmul.case()
def after_an_empty_launch(rng):
    """It has no step, so only the comparison of the sizes holds a rank back."""
    return [random_floats(rng, 2, m, 3, 5, 2, asc.f16, 1) for m in (0, 2)]
