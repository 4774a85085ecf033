"""MoE gating as in DeepSeek-V3: each token picks its best groups, and its best experts in those."""

import numpy as np

import ascgen as asc
from ascgen import f32, i32, lib

TOKENS, TILE = asc.dim("tokens"), 16
E, K, GROUPS, KEPT = 256, 8, 8, 4  # the top K of E experts, from KEPT of the GROUPS


@asc.func
def drop_weak_groups(groups, n):
    """Sets all but the best groups to -inf. A group scores the sum of its best two."""
    top, at = asc.buffer(f32, TILE * GROUPS, GROUPS), asc.buffer(
        i32, TILE * GROUPS, GROUPS
    )
    score, penalty = asc.buffer(f32, TILE, GROUPS)[:n], asc.buffer(f32, GROUPS)
    asc.topk(top[: n * GROUPS, :2], at[: n * GROUPS, :2], groups)
    asc.reduce_sum(top[: n * GROUPS, :2], axis=-1, out=score.reshape(-1))
    # Sorting the order gives each group its place. A threshold would keep all that tie.
    asc.topk(top[:n], at[:n], score)
    asc.cast(score, at[:n])
    asc.mul(score, score, -1.0)
    asc.topk(top[:n], at[:n], score)
    asc.fill(penalty, -np.inf)
    asc.fill(penalty[:KEPT], 0.0)
    asc.gather(score, penalty, at[:n])
    asc.add(groups, groups, score.reshape(-1, 1))


@asc.kernel(cores=48, sync="auto")
def moe_gating(
    x: asc.In[f32, TOKENS, E],
    bias: asc.In[f32, E],  # it counts only for the choice
    weights: asc.Out[f32, TOKENS, K],  # each token's add up to factor
    ids: asc.Out[i32, TOKENS, K],
    softmax: i32,  # or else the sigmoid
    factor: f32,
):
    shift, row_starts = asc.buffer(f32, E), asc.buffer(i32, TILE)
    asc.copy(shift, bias)
    asc.arange(row_starts)
    asc.mul(row_starts, row_starts, E)
    first, stop = lib.share(TOKENS)
    for t in range(first, stop, TILE):
        n = min(TILE, stop - t)
        s, choice = asc.buffer(f32, TILE, E)[:n], asc.buffer(f32, TILE, E)[:n]
        w, experts = asc.buffer(f32, TILE, K)[:n], asc.buffer(i32, TILE, K)[:n]
        each = asc.buffer(f32, TILE)[:n]
        asc.copy(s, x[t : t + n])
        if softmax:
            asc.reduce_max(s, axis=-1, out=each)
            asc.sub(s, s, each[:, None])
            asc.exp(s, s)
            asc.reduce_sum(s, axis=-1, out=each)
            asc.div(s, s, each[:, None])
        else:
            asc.sigmoid(s, s)
        asc.add(choice, s, shift)
        drop_weak_groups(choice.reshape(n * GROUPS, E // GROUPS), n)
        asc.topk(w, experts, choice)
        asc.copy(ids[t : t + n], experts)
        asc.add(experts, experts, row_starts[:n, None])
        asc.gather(w, s.reshape(-1), experts)
        asc.reduce_sum(w, axis=-1, out=each)
        asc.add(each, each, 1e-20)
        asc.div(w, w, each[:, None])
        asc.mul(w, w, factor)
        asc.copy(weights[t : t + n], w)


@moe_gating.case(tokens=[37, 1, 0], softmax=[0, 1])
def random_logits(rng, tokens, softmax):
    return expected(rng.standard_normal((tokens, E)), rng.normal(0, 0.01, E), softmax)


@moe_gating.case(softmax=[0, 1])
def many_ties(rng, softmax):
    """Among equal groups or experts, the first one wins."""
    return expected(rng.integers(0, 30, (20, E)) / 8, np.zeros(E), softmax)


def expected(x, bias, softmax, factor=2.5):
    x, bias = x.astype(np.float32), bias.astype(np.float32)
    s = np.exp(x.astype(np.float64))
    s /= s.sum(axis=1, keepdims=True) if softmax else 1 + s
    groups = (s + bias).reshape(-1, GROUPS, E // GROUPS)
    score = np.sort(groups)[..., -2:].sum(axis=-1)
    weak = np.argsort(-score, kind="stable")[:, KEPT:]
    np.put_along_axis(groups, weak[..., None], -np.inf, axis=1)
    choice = groups.reshape(-1, E)
    ids = np.argsort(-choice, kind="stable")[:, :K]
    w = np.take_along_axis(s, ids, axis=1)
    w *= factor / (w.sum(axis=1, keepdims=True) + 1e-20)
    # Where two scores nearly tie, the rounding of f32 decides, and either choice is right.
    gaps = np.hstack([np.diff(np.sort(score)), np.diff(np.sort(choice)[:, -K - 1 :])])
    unsure = np.repeat(((gaps > 0) & (gaps < 1e-6)).any(axis=1, keepdims=True), K, 1)
    return asc.Case(
        inputs={"x": x, "bias": bias, "softmax": softmax, "factor": factor},
        expect={
            "ids": np.ma.array(ids, np.int32, mask=unsure),
            "weights": np.ma.array(w, np.float32, mask=unsure),
        },
        rtol={"weights": 1e-5},
        cores=2,
    )
