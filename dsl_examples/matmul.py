"""Matrix products on the cube cores, which take the tiles of the result in turn."""

import numpy as np
from common.tiled_matmul import (
    T,
    multiply,
    product,
    random_matrix,
    tile_at,
    tile_count,
    tolerance,
)

import ascgen as asc

M, N, K = asc.dim("m"), asc.dim("n"), asc.dim("k", min=1)


@asc.kernel(cubes=20, sync="auto")
def matmul(a: asc.In[T, M, K], b: asc.In[T, K, N], c: asc.Out[T, M, N]):
    """c = a @ b, added in f32 and rounded once."""
    with asc.on_cube():
        for tile in range(asc.cube(), tile_count(M, N), asc.CUBES):
            i, j, rows, columns = tile_at(tile, M, N)
            out = c[i : i + rows, j : j + columns]
            multiply(out, a[i : i + rows], b[:, j : j + columns])


@asc.kernel(cubes=20, sync="auto")
def matmul_int8(
    a: asc.In[asc.i8, M, K], b: asc.In[asc.i8, K, N], c: asc.Out[asc.i32, M, N]
):
    """c = a @ b, exactly."""
    with asc.on_cube():
        for tile in range(asc.cube(), tile_count(M, N), asc.CUBES):
            i, j, rows, columns = tile_at(tile, M, N)
            out = c[i : i + rows, j : j + columns]
            multiply(out, a[i : i + rows], b[:, j : j + columns])


@asc.kernel(cubes=20, sync="auto")
def linear_int8(
    x: asc.In[asc.i8, M, K],
    weights: asc.In[asc.i8, N, K],
    scales: asc.In[asc.u64, N],
    y: asc.Out[asc.f16, M, N],
):
    """y = x @ weights.T * scales. Each word of scales has the bits of an f32 in its low half."""
    with asc.on_cube():
        for tile in range(asc.cube(), tile_count(M, N), asc.CUBES):
            i, j, rows, columns = tile_at(tile, M, N)
            out, own = y[i : i + rows, j : j + columns], scales[j : j + columns]
            multiply(out, x[i : i + rows], weights[j : j + columns], True, own)


@matmul.case(m=130, n=270, k=330, dtype=T.choices, cubes=3)
@matmul.case(m=[1, 0], n=17, k=65, dtype=asc.f16, cubes=1)
def random_floats(rng, m, n, k, dtype, cubes):
    a, b = random_matrix(rng, dtype, m, k), random_matrix(rng, dtype, k, n)
    c = product(a, b).astype(dtype.numpy)
    return asc.Case({"a": a, "b": b}, {"c": c}, cubes=cubes, **tolerance(dtype, k))


@matmul_int8.case(m=[130, 1], n=270, k=650, cubes=2)
def random_integers(rng, m, n, k, cubes):
    a, b = random_matrix(rng, asc.i8, m, k), random_matrix(rng, asc.i8, k, n)
    c = product(a, b).astype(np.int32)
    return asc.Case({"a": a, "b": b}, {"c": c}, cubes=cubes)


@linear_int8.case(m=[130, 1], n=270, k=650, cubes=2)
@linear_int8.case(m=130, n=20, k=20, cubes=1)
def random_weights(rng, m, n, k, cubes):
    x, weights = random_matrix(rng, asc.i8, m, k), random_matrix(rng, asc.i8, n, k)
    # The hardware uses as many bits of a scale as f16 has.
    scales = rng.uniform(1e-4, 1e-3, n).astype(np.float16).astype(np.float32)
    y = (product(x, weights.T).astype(np.float32) * scales).astype(np.float16)
    words = scales.view(np.uint32).astype(np.uint64)
    inputs = {"x": x, "weights": weights, "scales": words}
    return asc.Case(inputs, {"y": y}, cubes=cubes)
