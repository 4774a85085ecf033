"""Inputs for the MoE cases, and the routing tables by their definition, in NumPy."""

import numpy as np

import ascgen as asc
from common.moe import COLUMNS, PADDING, TILE


def random_rows(rng, count, h, dtype):
    if dtype == asc.i32:
        return rng.integers(-(10**6), 10**6, (count, h), dtype=np.int32)
    return rng.standard_normal((count, h)).astype(dtype.numpy)


def random_ids(rng, sizes, topk, choices):
    """expert_ids for each rank, whose bs is in `sizes`. A token may name an expert twice."""
    return [rng.choice(choices, (bs, topk)).astype(np.int32) for bs in sizes]


def random_tokens(rng, sizes, h, topk, choices, dtype):
    """The inputs of a dispatch."""
    return [
        {"x": random_rows(rng, len(ids), h, dtype), "expert_ids": ids}
        for ids in random_ids(rng, sizes, topk, choices)
    ]


def random_scales(rng, ids):
    """The scale of padding is NaN, which would show in any sum that took it."""
    scales = rng.uniform(-2, 2, ids.shape)
    return np.where(ids == PADDING, np.nan, scales).astype(np.float32)


def first_rows(array, count):
    """`array` with all but its first rows masked, so that a case compares only those."""
    unused = np.arange(len(array)) >= count
    # A broadcast mask takes one byte for each row, however long the rows are.
    return np.ma.array(array, mask=np.broadcast_to(unused, array.T.shape).T)


def routing(ids, experts, max_bs=None):
    """For each rank: assist_info, ep_recv_count and expert_token_nums, by their definition."""
    ranks, topk = len(ids), ids[0].shape[1]
    capacity = ranks * (max_bs or max(map(len, ids))) * topk
    routes = [[] for _ in ids]
    for source, table in enumerate(ids):
        for (token, k), expert in np.ndenumerate(table):
            if expert != PADDING:
                routes[expert // experts].append((expert % experts, source, token, k))
    tables = []
    for arrivals in routes:
        assist_info = np.zeros((capacity, 3), np.int32)
        counts = np.zeros((experts, ranks), np.int32)
        for row, (expert, source, token, k) in enumerate(sorted(arrivals)):
            assist_info[row] = source, token, k
            counts[expert, source] += 1
        tables.append(
            {
                "assist_info": assist_info,
                "ep_recv_count": counts.cumsum(dtype=np.int32),
                "expert_token_nums": counts.sum(axis=1, dtype=np.int32),
            }
        )
    return tables


def dispatched(inputs, sent, experts, max_bs=None):
    """Each rank's outputs. Its `sent` has a row for each token, by the output that gets it."""
    outputs = routing([own["expert_ids"] for own in inputs], experts, max_bs)
    for own in outputs:
        valid = own["assist_info"][: own["ep_recv_count"][-1]]
        for name, like in sent[0].items():
            own[name] = np.zeros((len(own["assist_info"]), like.shape[1]), like.dtype)
            for row, (source, token, _) in enumerate(valid):
                own[name][row] = sent[source][name][token]
    return outputs


def dispatch_case(inputs, expect, cores, max_bs=None, **dtypes):
    """It compares only the rows that arrive."""
    for own in expect:
        for name in own.keys() - {"ep_recv_count", "expert_token_nums"}:
            own[name] = first_rows(own[name], own["ep_recv_count"][-1])
    dims = {"experts_per_rank": len(expect[0]["expert_token_nums"]), **dtypes}
    dims |= {"max_bs": max_bs} if max_bs else {}
    return asc.Case(inputs, expect, dims=dims, cores=cores)


def refused_ids(rng, expert, **dtypes):
    """A dispatch that every rank refuses for the id `expert`, and sound inputs of its sizes."""
    bad, good = (random_tokens(rng, [4, 4, 4], 9, 2, 6, asc.f16) for _ in range(2))
    rank, token, k = rng.integers([3, 4, 2])
    bad[rank]["expert_ids"][token, k] = expert
    refused = asc.Case(
        bad,
        dims={"experts_per_rank": 2, **dtypes},
        cores=3,
        error=f"expert_ids[{token}, {k}] of rank {rank} must be from 0 to 5",
        error_ranks=range(3),
        certain=True,
    )
    return refused, good


# Each rank's bs, and the experts that its tokens choose from, of two on each rank.
TRAFFIC = {
    "a rank with no tokens": ([4, 0, 3], range(6)),
    "no tokens at all": ([0, 0, 0], range(6)),
    "a rank with no arrivals": ([4, 4, 4], [0, 1, 4, 5]),
    "all to one expert": ([4, 4, 4], [3]),
    "padding": ([6, 5, 6], [PADDING] * 6 + [*range(6)]),
    "only padding": ([2, 1, 3], [PADDING]),
    "one rank": ([5], range(2)),
}

# Each rank's bs, h, topk, experts per rank, cores.
SHAPES = {
    "one core": ([5, 2, 3], 37, 3, 3, 1),
    "more cores than rows": ([3, 2], 1, 1, 5, 8),
    "more ranks than cores": ([2, 1, 0, 2, 1], 17, 5, 1, 2),
    "long rows": ([2, 3], 2 * TILE + 5, 2, 2, 2),
    "many experts": ([5, 3], 8, 4, COLUMNS + 3, 2),
    "many routes": ([33], 3, 4, 2, 1),
}
