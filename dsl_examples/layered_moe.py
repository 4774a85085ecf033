"""Layered MoE dispatch and combine, for servers of 8 ranks.

A token crosses the network once for each server that hosts one of its experts. It goes by RDMA
to the relay, the rank with the sender's lane on that server, from where the experts' ranks
fetch it. Combine runs the path backwards, and adds up at the relay. bs may differ by rank and
by launch, in any order of kernels. docs/layered-moe.md walks through it.
"""

from common.layered_cases import add_dispatch_cases
from common.layered_combine import SERVED, combine
from common.layered_combine_cases import add_combine_cases
from common.layered_dispatch import (
    fetch_all,
    pack_rows,
    plan_routes,
    require_good_input,
    send_and_count,
    send_and_relay,
)
from common.layered_layout import (
    BS,
    EXPERTS,
    LANES,
    LARGEST_BS,
    MODES,
    PLAIN,
    QUANTISED,
    ROWS,
    SERVERS,
    TABLE_WORDS,
    TABLES,
    TOPK,
    H,
    T,
    mode_of,
)
from common.layered_operator import add_operators
from common.layered_sums import SUM, SUM_INT8

import ascgen as asc

EXTRAS = ["x_active_mask", "route_mask", "largest_bs"]
COMBINE_EXTRAS = [*EXTRAS, "performance_info"]


@asc.kernel(cores=16, ranks_per_server=LANES, extras=EXTRAS)
def layered_dispatch(
    x: asc.In[T, BS, H],
    expert_ids: asc.In[asc.i32, BS, TOPK],
    expert_scales: asc.In[asc.f32, BS, TOPK],
    expand_x: asc.PartialOut[T, ROWS, H],
    expand_scales: asc.PartialOut[asc.f32, ROWS],
    expert_token_nums: asc.Out[asc.i64, EXPERTS],
    ep_recv_counts: asc.PartialOut[asc.i32, TABLE_WORDS],
    expert_token_nums_type: asc.i32,
    performance_info: asc.InOut[asc.i64, asc.RANKS] | None = None,
    x_active_mask: asc.In[asc.bool, BS] | None = None,
    route_mask: asc.In[asc.bool, BS, TOPK] | None = None,
):
    """Gathers the tokens of this rank's experts, by (local expert, source rank, token)."""
    call = LARGEST_BS * MODES + mode_of(x.dtype, PLAIN)
    bad = plan_routes(expert_ids, expert_scales, x_active_mask, route_mask, call)
    pack_rows(x, expand_x.dtype)
    tables, nums_type = ep_recv_counts.view(TABLES), expert_token_nums_type
    theirs = send_and_count(expand_x.dtype, performance_info, call)
    send_and_relay(
        expand_x.dtype, tables, expert_token_nums, nums_type, performance_info
    )
    with asc.distinct(expand_x, expand_scales):
        fetch_all(expand_x, expand_scales, None, call)
    require_good_input(expert_ids, bad, call, theirs, nums_type)


@asc.kernel(cores=16, ranks_per_server=LANES, extras=EXTRAS)
def layered_dispatch_int8(
    x: asc.In[T, BS, H],
    expert_ids: asc.In[asc.i32, BS, TOPK],
    expert_scales: asc.In[asc.f32, BS, TOPK],
    expand_x: asc.PartialOut[asc.i8, ROWS, H],
    expand_scales: asc.PartialOut[asc.f32, ROWS],
    expert_token_nums: asc.Out[asc.i64, EXPERTS],
    ep_recv_counts: asc.PartialOut[asc.i32, TABLE_WORDS],
    dynamic_scales: asc.PartialOut[asc.f32, ROWS],
    expert_token_nums_type: asc.i32,
    performance_info: asc.InOut[asc.i64, asc.RANKS] | None = None,
    x_active_mask: asc.In[asc.bool, BS] | None = None,
    route_mask: asc.In[asc.bool, BS, TOPK] | None = None,
):
    """Like layered_dispatch, with each token quantised once, by its sender."""
    call = LARGEST_BS * MODES + mode_of(x.dtype, QUANTISED)
    bad = plan_routes(expert_ids, expert_scales, x_active_mask, route_mask, call)
    pack_rows(x, expand_x.dtype)
    tables, nums_type = ep_recv_counts.view(TABLES), expert_token_nums_type
    theirs = send_and_count(expand_x.dtype, performance_info, call)
    send_and_relay(
        expand_x.dtype, tables, expert_token_nums, nums_type, performance_info
    )
    with asc.distinct(expand_x, expand_scales, dynamic_scales):
        fetch_all(expand_x, expand_scales, dynamic_scales, call)
    require_good_input(expert_ids, bad, call, theirs, nums_type)


@asc.kernel(cores=16, ranks_per_server=LANES, sync="auto", extras=COMBINE_EXTRAS)
def layered_combine(
    expand_x: asc.In[T, ROWS, H],
    ep_send_counts: asc.In[asc.i32, TABLE_WORDS],
    expand_scales: asc.In[asc.f32, ROWS],
    x: asc.Out[T, BS, H],
    x_active_mask: asc.In[asc.bool, BS] | None = None,
    route_mask: asc.In[asc.bool, BS, TOPK] | None = None,
    performance_info: asc.InOut[asc.i64, asc.RANKS] | None = None,
):
    """Each token's weighted sum of its experts' rows. ep_send_counts is from a dispatch."""
    served = asc.workspace(SERVED, SERVERS)
    combine(
        SUM,
        expand_x,
        ep_send_counts,
        expand_scales,
        x,
        x_active_mask,
        route_mask,
        performance_info,
        served,
    )


@asc.kernel(cores=16, ranks_per_server=LANES, sync="auto", extras=COMBINE_EXTRAS)
def layered_combine_int8(
    expand_x: asc.In[T, ROWS, H],
    ep_send_counts: asc.In[asc.i32, TABLE_WORDS],
    expand_scales: asc.In[asc.f32, ROWS],
    x: asc.Out[T, BS, H],
    x_active_mask: asc.In[asc.bool, BS] | None = None,
    route_mask: asc.In[asc.bool, BS, TOPK] | None = None,
    performance_info: asc.InOut[asc.i64, asc.RANKS] | None = None,
):
    """Like layered_combine, with each server's sums quantised for the network."""
    served = asc.workspace(SERVED, SERVERS)
    combine(
        SUM_INT8[x.dtype],
        expand_x,
        ep_send_counts,
        expand_scales,
        x,
        x_active_mask,
        route_mask,
        performance_info,
        served,
    )


add_dispatch_cases(layered_dispatch, layered_dispatch_int8)
add_combine_cases(layered_dispatch, layered_combine, layered_combine_int8)
add_operators(
    layered_dispatch, layered_dispatch_int8, layered_combine, layered_combine_int8
)
