"""The cases of the layered dispatch."""

import numpy as np

import ascgen as asc
from common import layered_reference as reference
from common.moe_cases import first_rows

# The smallest and the largest normal number.
EXTREMES = {asc.f16: (2.0**-14, 65504.0), asc.bf16: (2.0**-126, 2.0**128 - 2.0**120)}


def random_inputs(rng, sizes, choices, topk=3, h=32, dtype=asc.f16):
    """Each rank's tokens, routed to experts out of `choices`."""
    nums_type = int(rng.integers(2))
    return [
        {
            "x": rng.standard_normal((bs, h)).astype(dtype.numpy),
            "expert_ids": np.array(
                [rng.choice(choices, topk, replace=False) for _ in range(bs)], np.int32
            ).reshape(bs, topk),
            "expert_scales": rng.random((bs, topk), np.float32),
            "expert_token_nums_type": nums_type,
        }
        for bs in sizes
    ]


def pad(rng, own, mask):
    """Adds a mask of that name, with any ids behind it, and makes some other ids -1."""
    ids = own["expert_ids"]
    ids[rng.random(ids.shape) < 0.1] = -1
    own[mask] = rng.random(ids.shape if mask == "route_mask" else len(ids)) < 0.8
    ids[~own[mask]] = rng.choice([0, 9, -7, 2**31 - 1], ids[~own[mask]].shape)


def dispatch_case(inputs, experts, largest_bs, int8=False, max_bs=None, **more):
    expect = reference.dispatch(inputs, experts, largest_bs, int8)
    for rank, own in enumerate(expect):
        tables = own["ep_recv_counts"]
        for name in own.keys() & {"expand_x", "expand_scales", "dynamic_scales"}:
            own[name] = first_rows(own[name], tables[experts * len(inputs) - 1])
        unwritten = reference.unwritten_words(inputs, rank, experts, largest_bs)
        own["ep_recv_counts"] = np.ma.array(tables, mask=unwritten)
    dims = {"experts_per_rank": experts, "largest_bs": largest_bs}
    dims["max_bs"] = max_bs or largest_bs
    return asc.Case(inputs, expect, dims=dims, **more)


def add_dispatch_cases(dispatch, dispatch_int8):
    @dispatch.case()
    def one_busy_rank_of_three_servers(rng):
        """Dispatches in a row, with every token for one server and none for the others."""
        inputs = random_inputs(rng, [2] * 24, [18, 19], topk=2)
        for own in inputs:
            own["performance_info"] = np.zeros(24, np.int64)
        return dispatch_case(inputs, 2, 2, cores=2)

    @dispatch.case(bs=26)
    def padded_batches_that_change(rng, bs):
        """A batch of several chunks, and then a small one of int8 rows in the same windows."""
        for kernel, largest_bs in (dispatch, bs), (dispatch_int8, min(bs, 2)):
            inputs = random_inputs(rng, [largest_bs, 0, 0, 0] * 2 + [1, 0] * 4, 16)
            pad(rng, inputs[0], "x_active_mask")
            pad(rng, inputs[4], "route_mask")
            int8 = kernel is dispatch_int8
            yield dispatch_case(inputs, 1, largest_bs, int8, bs, cores=3, kernel=kernel)

    @dispatch.case()
    def bad_ids(rng):
        """The bad route is left out, and only its own rank reports it."""
        for repeats in False, True:
            inputs = random_inputs(rng, [1] * 16, 16, topk=2)
            rank, k = rng.integers(16), 1 if repeats else rng.integers(2)
            ids = inputs[rank]["expert_ids"][0]
            if repeats:
                ids[k], fault = ids[0], f"repeats expert {ids[0]} of that token"
            else:
                ids[k] = rng.choice([-2, 16])
                fault = f"is {ids[k]}, but must be from -1 to 15"
            refused = {"error": f"expert_ids[0, {k}] {fault}", "error_ranks": [rank]}
            yield dispatch_case(inputs, 1, 1, cores=1, certain=True, **refused)

    @dispatch_int8.case(dtype=[asc.f16, asc.bf16], h=576, topk=2, experts=1)
    def with_extreme_rows(rng, dtype, h, topk, experts):
        inputs = random_inputs(rng, [3] + [1] * 15, 16 * experts, topk, h, dtype)
        for t, largest in enumerate([0, *EXTREMES[dtype]]):
            inputs[0]["x"][t] = rng.uniform(-1, 1, h) * largest
        return dispatch_case(inputs, experts, 3, int8=True, cores=2)
