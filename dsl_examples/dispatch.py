"""MoE dispatch: sends each token to the ranks that host its experts.

A rank's arrivals are packed in expand_x in the order (local expert, source rank, token, k), and
assist_info holds the last three of those. ep_recv_count is the running total of rows for each
(local expert, source rank). Rows past its last entry are left untouched.

An id of -1 is padding, and is skipped. bs may differ by rank, and launches need no barrier
between ranks. The phases are in common/moe_dispatch.py.
"""

from common.moe import BS, EXPERTS, MAX_BS, MAX_ROWS, TOPK, H, T
from common.moe_cases import (
    SHAPES,
    TRAFFIC,
    dispatch_case,
    dispatched,
    random_tokens,
    refused_ids,
)
from common.moe_dispatch import dispatch_rows
from common.moe_program import declare_program

import ascgen as asc

# By side, source and token.
INBOX = asc.window(T, 2, asc.RANKS, MAX_BS, H)


@asc.kernel(cores=40)
def dispatch(
    x: asc.In[T, BS, H],
    expert_ids: asc.In[asc.i32, BS, TOPK],
    expand_x: asc.PartialOut[T, MAX_ROWS, H],
    assist_info: asc.PartialOut[asc.i32, MAX_ROWS, 3],
    ep_recv_count: asc.Out[asc.i32, EXPERTS * asc.RANKS],
    expert_token_nums: asc.Out[asc.i32, EXPERTS],
):
    """Gathers the tokens of this rank's experts. After a bad id, no rank writes an output."""
    verdicts = asc.workspace(asc.i64, asc.CORES)
    by_rank = asc.workspace(asc.i32, asc.CORES, asc.RANKS)
    by_expert = asc.workspace(asc.i32, asc.CORES, EXPERTS)
    dispatch_rows(
        x,
        expert_ids,
        INBOX,
        expand_x,
        None,
        assist_info,
        ep_recv_count,
        expert_token_nums,
        verdicts,
        by_rank,
        by_expert,
    )


declare_program(
    dispatch,
    ["x", "expert_ids"],
    ["expand_x", "assist_info", "ep_recv_count", "expert_token_nums"],
)


def reference(inputs, experts, max_bs=None):
    sent = [{"expand_x": own["x"]} for own in inputs]
    return dispatched(inputs, sent, experts, max_bs)


def sound_case(inputs, experts, cores, max_bs=None):
    return dispatch_case(inputs, reference(inputs, experts, max_bs), cores, max_bs)


@dispatch.case(dtype=[asc.f16, asc.i32, asc.bf16])
def random_routes(rng, dtype):
    return sound_case(random_tokens(rng, [5, 3, 4], 20, 3, 6, dtype), 2, cores=4)


@dispatch.case(ranks=2, bs=4, h=32, topk=2, experts=2)
def even_load(rng, ranks, bs, h, topk, experts):
    """For ascgen trace, which can set these sizes."""
    inputs = random_tokens(rng, [bs] * ranks, h, topk, ranks * experts, asc.f16)
    return sound_case(inputs, experts, cores=40)


@dispatch.case(traffic=list(TRAFFIC))
def uneven_traffic(rng, traffic):
    sizes, choices = TRAFFIC[traffic]
    return sound_case(random_tokens(rng, sizes, 9, 2, choices, asc.f16), 2, cores=3)


@dispatch.case(shape=list(SHAPES))
def odd_sizes(rng, shape):
    sizes, h, topk, experts, cores = SHAPES[shape]
    inputs = random_tokens(rng, sizes, h, topk, len(sizes) * experts, asc.f16)
    return sound_case(inputs, experts, cores)


@dispatch.case()
def changing_batches(rng):
    inputs = random_tokens(rng, rng.integers(7, size=3), 9, 2, 6, asc.i32)
    return sound_case(inputs, 2, cores=int(rng.integers(1, 6)), max_bs=8)


@dispatch.case(expert=asc.only(6, -2))
def bad_ids(rng, expert):
    """Every rank refuses, and the next launch is sound."""
    bad, good = refused_ids(rng, expert)
    return [bad, sound_case(good, 2, cores=3)]
