"""MoE dispatch that quantises each token to fp8, with an f32 scale for each 128 elements.

The rows and the tables are those of dispatch.py. An element of expand_x, times the scale of its
group in dynamic_scales, is the element of x. A token is quantised once, by its sender, and
its scales travel behind its values.
"""

import ml_dtypes
import numpy as np
from common.moe import BS, EXPERTS, MAX_BS, MAX_ROWS, TOPK, H
from common.moe_cases import (
    SHAPES,
    TRAFFIC,
    dispatch_case,
    dispatched,
    random_tokens,
    refused_ids,
)
from common.moe_dispatch import dispatch_rows

import ascgen as asc

T = asc.dtype_var("T", asc.f16, asc.bf16)
Q = asc.dtype_var("Q", asc.f8e4m3, asc.f8e5m2)

GROUP = 128  # elements that share a scale
GROUPS = asc.cdiv(H, GROUP)
TILE_GROUPS = 64  # that are quantised at a time
SENT = H + 4 * GROUPS  # bytes of a token
PITCH = asc.align_up(SENT, 512)  # GM serves 512 bytes at a time
# From this peak up, the factor is finite and the scale is a normal number, in both dtypes.
SMALLEST = 2.0**-110

# By side, source and token.
INBOX = asc.window(Q, 2, asc.RANKS, MAX_BS, PITCH)


@asc.func
def quantise_groups(values, scales, groups):
    """Scales each row of `groups`, so that its peak becomes the largest number of `values`."""
    count = len(groups)
    wide = asc.buffer(asc.f32, TILE_GROUPS, GROUP)[:count]
    magnitudes = asc.buffer(asc.f32, TILE_GROUPS, GROUP)[:count]
    peaks = asc.buffer(asc.f32, TILE_GROUPS)[:count]
    factors = asc.buffer(asc.f32, TILE_GROUPS)[:count]
    asc.cast(wide, groups)
    asc.barrier(asc.V)
    asc.abs(magnitudes, wide)
    asc.barrier(asc.V)
    asc.reduce_max(magnitudes, axis=-1, out=peaks)
    asc.barrier(asc.V)
    asc.maximum(peaks, peaks, SMALLEST)
    asc.barrier(asc.V)
    largest = 448.0 if values.dtype == asc.f8e4m3 else 57344.0
    asc.div(factors, largest, peaks)
    asc.mul(scales, peaks, 1 / largest)
    asc.barrier(asc.V)
    asc.mul(wide, wide, factors[:, None])
    asc.barrier(asc.V)
    asc.cast(values, wide)
    asc.barrier(asc.V)


@asc.func
def quantise_tokens(rows, x):
    """The cores take tiles in turn. The next one loads, and the last one stores, while V works."""
    staged = asc.buffer(T, 2, TILE_GROUPS * GROUP)
    values = asc.buffer(Q, 2, TILE_GROUPS * GROUP)
    scales = asc.buffer(asc.f32, 2, TILE_GROUPS)
    used = asc.event(asc.V, asc.MTE2, slots=2)
    stored = asc.event(asc.MTE3, asc.V, slots=2)
    for each in range(2):
        used[each].set()
        stored[each].set()

    tiles, slot = asc.cdiv(GROUPS, TILE_GROUPS), 0
    for job in range(asc.core(), BS * tiles, asc.CORES):
        token, first = job // tiles, job % tiles * TILE_GROUPS
        count, start = min(TILE_GROUPS, GROUPS - first), first * GROUP
        size = min(count * GROUP, H - start)
        groups, own = staged[slot, : count * GROUP], scales[slot, :count]
        used[slot].wait()
        # Zeros fill up a short last group, and leave its peak as it is.
        asc.copy(groups, x[token, start : start + size], pad=0)
        asc.sync(asc.MTE2, asc.V)
        asc.barrier(asc.V)
        stored[slot].wait()
        narrow = values[slot, : count * GROUP].reshape(count, GROUP)
        quantise_groups(narrow, own, groups.reshape(count, GROUP))
        used[slot].set()
        asc.sync(asc.V, asc.MTE3)
        asc.copy(rows[token, start : start + size], values[slot, :size])
        asc.copy(rows[token, H + 4 * first : H + 4 * (first + count)], own.view(Q))
        stored[slot].set()
        slot = 1 - slot

    for each in range(2):
        used[each].wait()
        stored[each].wait()
    asc.barrier()


@asc.kernel(cores=56)
def dispatch_fp8(
    x: asc.In[T, BS, H],
    expert_ids: asc.In[asc.i32, BS, TOPK],
    expand_x: asc.PartialOut[Q, MAX_ROWS, H],
    dynamic_scales: asc.PartialOut[asc.f32, MAX_ROWS, GROUPS],
    assist_info: asc.PartialOut[asc.i32, MAX_ROWS, 3],
    ep_recv_count: asc.Out[asc.i32, EXPERTS * asc.RANKS],
    expert_token_nums: asc.Out[asc.i32, EXPERTS],
):
    """Gathers the tokens of this rank's experts. After a bad id, no rank writes an output."""
    rows = asc.workspace(Q, BS, PITCH)[:, :SENT]
    verdicts = asc.workspace(asc.i64, asc.CORES)
    by_rank = asc.workspace(asc.i32, asc.CORES, asc.RANKS)
    by_expert = asc.workspace(asc.i32, asc.CORES, EXPERTS)
    with asc.profile("quantise"):
        quantise_tokens(rows, x)
    with asc.distinct(dynamic_scales):
        dispatch_rows(
            rows,
            expert_ids,
            INBOX,
            expand_x,
            dynamic_scales.view(Q),
            assist_info,
            ep_recv_count,
            expert_token_nums,
            verdicts,
            by_rank,
            by_expert,
        )


def quantised(x, fp8):
    """The values and the scales. Each step is rounded to f32, as in the vendor's dispatch."""
    largest, h = np.float32(ml_dtypes.finfo(fp8.numpy).max), x.shape[1]
    values = np.zeros(x.shape, fp8.numpy)
    scales = np.zeros((len(x), -(-h // GROUP)), np.float32)
    for index, start in enumerate(range(0, h, GROUP)):
        group = x[:, start : start + GROUP].astype(np.float32)
        with np.errstate(invalid="ignore"):
            peak = np.maximum(abs(group).max(axis=1), np.float32(SMALLEST))
            values[:, start : start + GROUP] = group * (largest / peak)[:, None]
        scales[:, index] = peak * (np.float32(1) / largest)
    return {"expand_x": values, "dynamic_scales": scales}


def sound_case(inputs, fp8, experts, cores, max_bs=None):
    sent = [quantised(own["x"], fp8) for own in inputs]
    expect = dispatched(inputs, sent, experts, max_bs)
    return dispatch_case(inputs, expect, cores, max_bs, Q=fp8)


@dispatch_fp8.case(dtype=[asc.f16, asc.bf16], fp8=[asc.f8e4m3, asc.f8e5m2])
def random_routes(rng, dtype, fp8):
    return sound_case(random_tokens(rng, [5, 3, 4], 300, 3, 6, dtype), fp8, 2, cores=4)


@dispatch_fp8.case(ranks=2, bs=4, h=256, topk=2, experts=2, cores=8)
def even_load(rng, ranks, bs, h, topk, experts, cores):
    """For ascgen trace, which can set these sizes."""
    inputs = random_tokens(rng, [bs] * ranks, h, topk, ranks * experts, asc.bf16)
    return sound_case(inputs, asc.f8e4m3, experts, cores)


@dispatch_fp8.case(dtype=[asc.f16, asc.bf16], fp8=[asc.f8e4m3, asc.f8e5m2])
def extreme_groups(rng, dtype, fp8):
    """Each token has one such group, among ordinary ones. It may be the short last one."""
    info = ml_dtypes.finfo(dtype.numpy)
    finite = [0, info.smallest_subnormal, info.tiny, SMALLEST / 2, SMALLEST, info.max]
    inputs = random_tokens(rng, [9], 2 * GROUP + 37, 1, 2, dtype)
    for token, peak in zip(
        inputs[0]["x"], [*finite, -np.inf, np.inf, np.nan], strict=True
    ):
        group = token[rng.integers(3) * GROUP :][:GROUP]
        if np.isfinite(peak):
            group[:] = rng.uniform(-1, 1, len(group)) * float(peak)
        group[rng.integers(len(group))] = peak
    return sound_case(inputs, fp8, 2, cores=2)


@dispatch_fp8.case(traffic=list(TRAFFIC))
def uneven_traffic(rng, traffic):
    sizes, choices = TRAFFIC[traffic]
    inputs = random_tokens(rng, sizes, 9, 2, choices, asc.f16)
    return sound_case(inputs, asc.f8e4m3, 2, cores=3)


@dispatch_fp8.case(shape=list(SHAPES))
def odd_sizes(rng, shape):
    sizes, h, topk, experts, cores = SHAPES[shape]
    inputs = random_tokens(rng, sizes, h, topk, len(sizes) * experts, asc.bf16)
    return sound_case(inputs, asc.f8e4m3, experts, cores)


@dispatch_fp8.case(h=[7941, 8193])
def one_past_a_tile(rng, h):
    """A last tile has one element: of a token as it is sent, or as it is quantised."""
    inputs = random_tokens(rng, [2], h, 1, 1, asc.f16)
    return sound_case(inputs, asc.f8e5m2, 1, cores=1)


@dispatch_fp8.case()
def changing_batches(rng):
    """The dtype of x may change too, since no window has it."""
    dtype = (asc.f16, asc.bf16)[rng.integers(2)]
    inputs = random_tokens(rng, rng.integers(7, size=3), GROUP + 1, 2, 6, dtype)
    return sound_case(inputs, asc.f8e5m2, 2, cores=int(rng.integers(1, 6)), max_bs=8)


@dispatch_fp8.case(expert=asc.only(6, -2))
def bad_ids(rng, expert):
    """Every rank refuses, and the next launch is sound."""
    bad, good = refused_ids(rng, expert, Q=asc.f8e4m3)
    return [bad, sound_case(good, asc.f8e4m3, 2, cores=3)]
