"""All-reduce, residual add and RMS norm in one kernel, for ranks that can reach each other.

Each tile of tokens has an owner. All ranks send it their part, and fetch the sum from it.
A rank ends only when it has every sum, so by then all its parts are read, and it can launch again.
An owner sums only when it has every part, so by then all ranks have fetched its earlier sums.
"""

import numpy as np

import ascgen as asc
from ascgen import f32

T = asc.dtype_var("T", asc.bf16, asc.f16)
TOKENS = asc.dim("tokens", uniform=True)
MAX_TOKENS = asc.dim("max_tokens", min=1, default=asc.max(TOKENS, 1))
H = asc.dim("h", min=16, max=8192, multiple_of=16)
asc.constrain(TOKENS <= MAX_TOKENS)
TILE = asc.min(8192 // H, 8)  # tokens
TILES = asc.cdiv(MAX_TOKENS, TILE)
OWNED = asc.cdiv(TILES, asc.RANKS)  # tile i belongs to rank i % RANKS

PARTS = asc.window(T, OWNED, asc.RANKS, TILE, H)
PART_SENT = asc.flags(OWNED, asc.RANKS)
SUMS = asc.window(T, OWNED, TILE, H)
SUM_SENT = asc.flags(TILES)
# Each rank's launch number * BATCHES + its tokens. Launches use the two sides in turn.
TOLD, BATCHES = asc.flags(2, asc.RANKS), MAX_TOKENS + 1


@asc.func
def tell_tokens():
    for peer in range(asc.CORES - 1 - asc.core(), asc.RANKS, asc.CORES):
        told = TOLD.at(peer)[asc.epoch() % 2]
        asc.signal(told[asc.rank()], asc.epoch() * BATCHES + TOKENS, nonblocking=True)


@asc.func
def require_same_tokens():
    """Compiled hosts do not compare a uniform dim. If it differs, every core of every rank ends here."""
    theirs, base = TOKENS, asc.epoch() * BATCHES
    for peer in range(asc.RANKS):
        asc.wait_until(TOLD[asc.epoch() % 2, peer] >= base)
        tokens = TOLD[asc.epoch() % 2, peer] - base
        theirs = tokens if tokens != TOKENS else theirs
    same = theirs == TOKENS
    asc.require(
        same, f"tokens is {TOKENS} on this rank, but {theirs} on another", uniform=True
    )


@asc.func
def send_parts(x, tiles):
    for i in range(asc.core(), tiles, asc.CORES):
        n, owner = min(TILE, TOKENS - i * TILE), i % asc.RANKS
        part = asc.buffer(T, TILE, H)[:n]
        asc.copy(part, x[i * TILE : i * TILE + n])
        asc.copy(PARTS.at(owner)[i // asc.RANKS, asc.rank(), :n], part)
        sent = PART_SENT.at(owner)[i // asc.RANKS]
        asc.signal(sent[asc.rank()], asc.epoch(), nonblocking=True)


@asc.func
def sum_parts(tiles, wide, loaded):
    """The parts are added in the order of the ranks, so the bits do not depend on the timing."""
    for i in range(asc.core() * asc.RANKS + asc.rank(), tiles, asc.CORES * asc.RANKS):
        n = min(TILE, TOKENS - i * TILE)
        total, term, rounded = wide[0, :n], wide[1, :n], asc.buffer(T, TILE, H)[:n]
        asc.fill(total, 0.0)
        for peer in range(asc.RANKS):
            asc.wait_until(PART_SENT[i // asc.RANKS, peer] >= asc.epoch())
            asc.copy(loaded[peer % 2, :n], PARTS[i // asc.RANKS, peer, :n])
            asc.cast(term, loaded[peer % 2, :n])
            asc.add(total, total, term)
        asc.cast(rounded, total)
        asc.copy(SUMS[i // asc.RANKS, :n], rounded)
        for peer in range(asc.RANKS):
            asc.signal(SUM_SENT.at(peer)[i], asc.epoch(), nonblocking=True)


@asc.kernel(cores=48, sync="auto")
def all_reduce_norm(
    x: asc.In[T, TOKENS, H],
    residual: asc.InOut[T, TOKENS, H],
    gamma: asc.In[T, H],
    y: asc.Out[T, TOKENS, H],
    eps: f32,
):
    """residual gains the sum of every rank's x, and y is the RMS norm of that, times gamma."""
    wide, loaded = asc.buffer(f32, 2, TILE, H), asc.buffer(T, 2, TILE, H)
    weights, tiles = asc.buffer(f32, H), asc.cdiv(TOKENS, TILE)
    tell_tokens()
    send_parts(x, tiles)
    asc.copy(loaded[0, 0], gamma)
    asc.cast(weights, loaded[0, 0])
    require_same_tokens()
    sum_parts(tiles, wide, loaded)
    for i in range(asc.core(), tiles, asc.CORES):
        t, n = i * TILE, min(TILE, TOKENS - i * TILE)
        total, term, rms = wide[0, :n], wide[1, :n], asc.buffer(f32, TILE)[:n]
        stored = asc.buffer(T, 2, TILE, H)
        asc.copy(loaded[0, :n], residual[t : t + n])
        asc.cast(term, loaded[0, :n])
        asc.wait_until(SUM_SENT[i] >= asc.epoch())
        asc.copy(loaded[1, :n], SUMS.at(i % asc.RANKS)[i // asc.RANKS, :n])
        asc.cast(total, loaded[1, :n])
        asc.add(total, total, term)
        asc.cast(stored[0, :n], total)
        asc.copy(residual[t : t + n], stored[0, :n])
        asc.mul(term, total, total)
        asc.reduce_sum(term, axis=-1, out=rms)
        asc.mul(rms, rms, 1 / H)
        asc.add(rms, rms, eps)
        asc.sqrt(rms, rms)
        asc.div(rms, 1.0, rms)
        asc.mul(total, total, rms[:, None])
        asc.mul(total, total, weights)
        asc.cast(stored[1, :n], total)
        asc.copy(y[t : t + n], stored[1, :n])


@all_reduce_norm.case(
    dtype=T.choices, shape=[(70, 256), (5, 7168), (1, 16), (0, 64)], ranks=[3]
)
def random_rows(rng, dtype, shape, ranks):
    x = rng.standard_normal((ranks, *shape)).astype(dtype.numpy)
    residual = rng.standard_normal(shape).astype(dtype.numpy)
    gamma = rng.normal(1, 0.2, shape[1]).astype(dtype.numpy)
    summed = np.add.accumulate(x.astype(np.float32))[-1].astype(dtype.numpy)
    total = summed.astype(np.float32) + residual.astype(np.float32)
    rms = np.sqrt((total.astype(np.float64) ** 2).mean(axis=1, keepdims=True) + 1e-6)
    y = total / rms * gamma.astype(np.float64)
    return asc.Case(
        inputs=[
            {"x": own, "residual": residual, "gamma": gamma, "eps": 1e-6} for own in x
        ],
        expect={"residual": total.astype(dtype.numpy), "y": y.astype(dtype.numpy)},
        rtol={"y": 1e-2},  # the last bit may round either way
        cores=2,
    )
