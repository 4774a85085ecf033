"""The experts' step between MoE dispatch and combine: each group of rows times its own weights.

x is the expand_x of dispatch, and group_sizes its expert_token_nums. The groups lie one after
another. Rows past the last group are not read, and those of y are left untouched.
"""

import numpy as np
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

ROWS, GROUPS = asc.dim("rows", max=2**31 - 1), asc.dim("groups")
N, K = asc.dim("n"), asc.dim("k", min=1)


@asc.func
def first_bad_group(group_sizes):
    """The first group that has a negative size or ends after the rows, or else GROUPS."""
    left = ROWS
    for group in range(GROUPS):
        size = group_sizes[group]
        if not 0 <= size <= left:
            return group
        left -= size
    return GROUPS


@asc.func
def multiply_group(y, x, weights, dealt):
    for tile in range(first_turn(dealt), tile_count(len(x), N), asc.CUBES):
        i, j, rows, columns = tile_at(tile, len(x), N)
        out = y[i : i + rows, j : j + columns]
        multiply(out, x[i : i + rows], weights[:, j : j + columns])


@asc.kernel(cubes=20, sync="auto")
def grouped_matmul(
    x: asc.In[T, ROWS, K],
    weights: asc.In[T, GROUPS, K, N],
    group_sizes: asc.In[asc.i32, GROUPS],
    y: asc.PartialOut[T, ROWS, N],
):
    """The rows of group g are multiplied by weights[g]. After a bad size, nothing is written."""
    bad = first_bad_group(group_sizes)
    with asc.on_vector():
        if asc.core() == 0:
            asc.require(
                bad == GROUPS,
                f"group_sizes[{bad}] is negative, or that group ends after the {ROWS} rows",
            )
    with asc.on_cube():
        if bad < GROUPS:
            return
        start, dealt = 0, 0
        for group in range(GROUPS):
            stop = start + group_sizes[group]
            multiply_group(y[start:stop], x[start:stop], weights[group], dealt)
            dealt += tile_count(stop - start, N)
            start = stop


def random_inputs(rng, sizes, spare, n, k, dtype):
    return {
        "x": random_matrix(rng, dtype, sum(sizes) + spare, k),
        "weights": random_matrix(rng, dtype, len(sizes), k, n),
        "group_sizes": np.array(sizes, np.int32),
    }


def reference(x, weights, group_sizes):
    """The rows that belong to a group."""
    groups = np.split(x, np.cumsum(group_sizes))
    products = [product(rows, own) for rows, own in zip(groups, weights, strict=False)]
    return np.concatenate([np.empty((0, weights.shape[2])), *products]).astype(x.dtype)


@grouped_matmul.case(groups=5, most=140, spare=3, n=270, k=70, dtype=T.choices, cubes=3)
@grouped_matmul.case(groups=3, most=1, spare=0, n=5, k=270, dtype=asc.f16, cubes=1)
def random_groups(rng, groups, most, spare, n, k, dtype, cubes):
    """The sizes include 0, 1 and `most`, as far as there are groups for them."""
    sizes = [most, 0, min(1, most), *rng.integers(most + 1, size=groups)][:groups]
    inputs = random_inputs(rng, rng.permutation(sizes).astype(int), spare, n, k, dtype)
    y = np.ma.masked_all((len(inputs["x"]), n), dtype.numpy)
    y[: sum(sizes)] = reference(**inputs)
    return asc.Case(inputs, {"y": y}, cubes=cubes, **tolerance(dtype, k))


@grouped_matmul.case(size=asc.only(-1, 3, 2**31 - 1), group=asc.only(1, 2))
def bad_size(rng, size, group):
    inputs = random_inputs(rng, [2, 1, 0], 1, 5, 3, asc.f16)
    inputs["group_sizes"][group] = size
    return asc.Case(inputs, error=f"group_sizes[{group}] is negative, or", cubes=1)
