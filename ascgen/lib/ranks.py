"""What all ranks do together."""

from __future__ import annotations

from typing import Any

import ascgen as asc

SUM_TILE = 4096  # elements
SUM_SLOTS = 2


@asc.func
def sync_ranks(met: Any) -> int:
    """Drains every pipe, and waits for all cores of all ranks. Gives the number of meetings so far.

    `met` is asc.flags(asc.RANKS), written by nothing else. Its entry r counts the meetings
    that rank r has come to, over all launches, so it never needs a reset.
    """
    asc.flush(met[asc.rank()])
    meeting: int = met[asc.rank()] + 1
    asc.sync_cores()
    for peer in range(asc.core(), asc.RANKS, asc.CORES):
        asc.signal(met.at(peer)[asc.rank()], meeting)
    for peer in range(asc.core(), asc.RANKS, asc.CORES):
        asc.wait_until(met[peer] >= meeting)
    asc.sync_cores()
    return meeting


@asc.func
def sync_peers(met: Any) -> None:
    """Drains every pipe, and waits for the core with this number on every rank.

    `met` is asc.flags(asc.CORES, asc.RANKS), written by nothing else. It counts the meetings
    of each core over all launches, so it never needs a reset.
    """
    own = met[asc.core()]
    asc.flush(own[asc.rank()])
    meeting = own[asc.rank()] + 1
    asc.barrier()
    for peer in range(asc.RANKS):
        asc.signal(own.at(peer)[asc.rank()], meeting, nonblocking=True)
    for peer in range(asc.RANKS):
        asc.wait_until(own[peer] >= meeting)


@asc.func
def sum_ranks(dst: Any, src: Any, first: int | None = None) -> None:
    """Sets dst to the sum of every rank's src, added in the order of the ranks.

    With `first`, the order starts at that rank. If the cores differ in it, all links work at once.
    f16 and bf16 are added in f32 and rounded once. Both are views of GM without gaps, of one
    dtype and size, and src is in a window. All pipes are drained on return.
    """
    target, source = dst.reshape(-1), src.reshape(-1)
    # The larger size, so that a mismatch either way is reported.
    count = max(len(target), len(source))
    wide = asc.f32 if dst.dtype.is_float else dst.dtype
    terms = asc.buffer(dst.dtype, SUM_SLOTS, SUM_TILE)
    total = asc.buffer(wide, SUM_TILE)
    added = asc.event(asc.V, asc.MTE2, slots=SUM_SLOTS)
    for each in range(SUM_SLOTS):
        added[each].set()

    slot = 0
    for start in range(0, count, SUM_TILE):
        size = min(SUM_TILE, count - start)
        # Only -0.0 leaves the sign of every first term as it is.
        asc.fill(total[:size], -0.0 if wide.is_float else 0)
        for step in range(asc.RANKS):
            peer = step if first is None else (first + step) % asc.RANKS
            added[slot].wait()
            asc.copy(terms[slot, :size], source.at(peer)[start : start + size])
            asc.sync(asc.MTE2, asc.V)
            asc.barrier(asc.V)
            add_term(total[:size], terms[slot, :size])
            added[slot].set()
            slot = (slot + 1) % SUM_SLOTS
        store_total(target[start : start + size], total[:size])

    for each in range(SUM_SLOTS):
        added[each].wait()
    asc.barrier()


@asc.func
def add_term(total: Any, term: Any) -> None:
    if term.dtype == total.dtype:
        asc.add(total, total, term)
    else:
        widened = asc.buffer(total.dtype, SUM_TILE)
        asc.cast(widened[: len(term)], term)
        asc.barrier(asc.V)
        asc.add(total, total, widened[: len(term)])
        asc.barrier(asc.V)


@asc.func
def store_total(dst: Any, total: Any) -> None:
    if dst.dtype == total.dtype:
        asc.sync(asc.V, asc.MTE3)
        asc.copy(dst, total)
    else:
        rounded = asc.buffer(dst.dtype, SUM_TILE)
        asc.cast(rounded[: len(dst)], total)
        asc.sync(asc.V, asc.MTE3)
        asc.copy(dst, rounded[: len(dst)])
    asc.sync(asc.MTE3, asc.V)
