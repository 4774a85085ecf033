"""The layered dispatch in vectorised NumPy, as the measure of what the work itself costs.

It makes every output of every rank, the tables too. The rows go straight to an array that the caller
has allocated and touched, so it is as quick as NumPy can be.
"""

from __future__ import annotations

from typing import Any

import numpy as np

LANES = 8

Array = np.ndarray[Any, Any]


def dispatch(
    x: Array, ids: Array, scales: Array, experts: int, rows: Array
) -> list[dict[str, Array]]:
    """The first axis of `x`, `ids` and `scales` is the rank. `rows` has one for each route."""
    ranks, bs, topk = ids.shape
    flat = ids.ravel()
    order = np.argsort(flat.astype(np.int16), kind="stable")
    np.take(x.reshape(ranks * bs, -1), order // topk, axis=0, out=rows, mode="clip")
    weights = scales.ravel()[order]

    segments = flat * ranks + np.arange(flat.size) // (bs * topk)
    lengths = np.bincount(segments, minlength=experts * ranks * ranks)
    earlier = np.empty_like(flat)
    earlier[order] = (
        np.arange(flat.size) - (lengths.cumsum() - lengths)[segments[order]]
    )
    lengths = lengths.reshape(ranks, experts * ranks)
    tables = _tables(ids, earlier.reshape(ids.shape), lengths, experts)
    cuts = lengths.sum(axis=1).cumsum()[:-1]
    nums = lengths.reshape(ranks, experts, ranks).sum(axis=2)
    names = "expand_x", "expand_scales", "expert_token_nums", "ep_recv_counts"
    outputs = np.split(rows, cuts), np.split(weights, cuts), nums, tables
    return [dict(zip(names, own, strict=True)) for own in zip(*outputs, strict=True)]


def _tables(ids: Array, earlier: Array, lengths: Array, experts: int) -> Array:
    ranks, bs, topk = ids.shape
    servers, global_bs, unused = ranks // LANES, ranks * bs, np.iinfo(np.int32).max
    home, local = np.divmod(ids, experts * LANES)
    there = (
        home == np.arange(servers)[:, None, None, None]
    )  # by server, source, t and k

    def ascending(offsets: Array, used: Array) -> Array:
        offsets = np.sort(np.where(used, offsets, unused))
        return np.where(offsets == unused, -1, offsets).astype(np.int32)

    def by_relay(values: Array) -> Array:
        """From (target server, source rank) to (relay, source server)."""
        split = values.reshape(servers, servers, LANES, *values.shape[2:])
        return split.swapaxes(1, 2).reshape(ranks, servers, *values.shape[2:])

    inner_count = np.zeros((ranks, servers, global_bs), np.int16)
    inner_count[..., 0], inner_count[..., 1 : 1 + bs] = bs, by_relay(there.sum(axis=3))
    inner_offset = np.zeros((ranks, servers, global_bs, topk), np.int32)
    inner_offset[:, :, :bs] = by_relay(ascending(local * global_bs + earlier, there))
    reaches = there.any(axis=3).transpose(1, 2, 0)
    places = np.arange(servers) * bs + reaches.cumsum(axis=1) - 1
    parts = (
        lengths.cumsum(axis=1, dtype=np.int32),
        inner_count,
        inner_offset,
        reaches.sum(axis=2, dtype=np.int32),
        ascending(places, reaches),
    )
    return np.hstack([part.reshape(ranks, -1).view(np.int32) for part in parts])
