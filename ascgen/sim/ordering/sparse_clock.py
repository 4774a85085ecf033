"""A vector clock that costs memory only for what it does not share with other clocks.

Its components are cut into chunks. Neither a clock nor a chunk is ever modified, so a join keeps
each chunk that it does not change, and skips those that both sides share. Zeros are left out: a
chunk may be absent, or shorter than the rest. So a clock does not depend on the number of agents.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

# Smaller chunks share more. But NumPy's time for a call is about that for so many components.
_BITS = 10
CHUNK = 1 << _BITS
_WITHIN = CHUNK - 1
_GROWTH = 128  # a chunk's length is a multiple of this, as equal lengths join faster

Chunk = np.ndarray[Any, np.dtype[np.int32]]
# The first of some components that lie in one chunk, and a tick for each.
Run = tuple[int, Sequence[int]]


class Clock:
    __slots__ = ("chunks", "__weakref__")

    def __init__(self, chunks: dict[int, Chunk]) -> None:
        self.chunks = chunks

    def __getitem__(self, component: int) -> int:
        chunk, at = self.chunks.get(component >> _BITS), component & _WITHIN
        return 0 if chunk is None or at >= len(chunk) else chunk.item(at)

    def ticks(self, first: int, count: int) -> list[int]:
        """Those of `count` components, which lie in one chunk."""
        chunk, at = self.chunks.get(first >> _BITS), first & _WITHIN
        found: list[int] = [] if chunk is None else chunk[at : at + count].tolist()
        return found if len(found) == count else found + [0] * (count - len(found))

    def joined(self, others: Iterable[Clock], runs: Sequence[Run] = ()) -> Clock:
        """In each component, the latest tick of this clock, `others` and `runs`."""
        chunks = self.chunks.copy()
        # The chunk of the first run cannot stay shared, so its join serves as its copy.
        changing = runs[0][0] >> _BITS if runs else None
        copy = None  # a chunk that no other clock has
        for other in others:
            for number, theirs in other.chunks.items():
                if (own := chunks.setdefault(number, theirs)) is theirs:
                    continue
                if number == changing and len(own) == len(theirs):
                    chunks[number] = copy = np.maximum(own, theirs)
                else:
                    chunks[number] = _maximum(own, theirs)
        for first, ticks in runs:
            number, at = first >> _BITS, first & _WITHIN
            chunk, end = chunks.get(number, _ZEROS), at + len(ticks)
            if chunk is not copy or end > len(chunk):
                chunks[number] = copy = chunk = _padded(chunk, end)
            known = chunk.data
            for tick in ticks:
                if known[at] < tick:
                    known[at] = tick
                at += 1
        return Clock(chunks)

    def ahead_of(self, other: Clock) -> Iterator[int]:
        """The components in which it has a later tick than `other`, in ascending order."""
        for number, own in sorted(self.chunks.items()):
            if own is not (theirs := other.chunks.get(number, _ZEROS)):
                later = own > _padded(theirs, len(own))[: len(own)]
                yield from (np.flatnonzero(later) + number * CHUNK).tolist()


class Advanced(Clock):
    """A clock with later ticks in one run. Most are soon replaced, so its chunks are made on first use."""

    __slots__ = ("clock", "_first", "_ticks")

    def __init__(self, clock: Clock, first: int, ticks: Sequence[int]) -> None:
        self.clock, self._first, self._ticks = clock, first, ticks

    def __getitem__(self, component: int) -> int:
        if 0 <= (at := component - self._first) < len(self._ticks):
            return self._ticks[at]
        return self.clock[component]

    def __getattr__(self, name: str) -> dict[int, Chunk]:
        if name != "chunks":
            raise AttributeError(name)
        self.chunks = self.clock.joined((), ((self._first, self._ticks),)).chunks
        return self.chunks


_ZEROS: Chunk = np.zeros(0, np.int32)
EMPTY = Clock({})


def _padded(chunk: Chunk, length: int) -> Chunk:
    """A copy with at least `length` components."""
    if length <= len(chunk):
        return chunk.copy()
    longer = np.zeros(length + -length % _GROWTH, np.int32)
    longer[: len(chunk)] = chunk
    return longer


def _maximum(one: Chunk, other: Chunk) -> Chunk:
    """If one of the two is the result, it is that very chunk, so that it stays shared."""
    if len(one) > len(other):
        one, other = other, one
    short = one if len(one) == len(other) else _padded(one, len(other))
    both: Chunk = np.maximum(short, other)
    data = both.tobytes()  # which compare faster than arrays do
    if data == other.tobytes():
        return other
    return one if data == short.tobytes() else both


def common(clocks: Sequence[Clock]) -> Clock:
    """In each component, the earliest tick of `clocks`."""
    chunks = {}
    for number, least in clocks[0].chunks.items():
        for clock in clocks:
            if (chunk := clock.chunks.get(number)) is None:
                break
            if chunk is not least:
                least = np.minimum(least[: len(chunk)], chunk[: len(least)])
        else:
            chunks[number] = least
    return Clock(chunks)


def quorum(clocks: Sequence[Clock], weights: Sequence[int], needed: int) -> Clock:
    """What the join of any of `clocks` covers, if their weights add up to `needed` or more."""
    spare = sum(weights) - needed
    # For each place, the different chunks there by their ids, and the weight of each.
    found: dict[int, dict[int, tuple[Chunk, int]]] = {}
    for clock, weight in zip(clocks, weights, strict=True):
        for number, chunk in clock.chunks.items():
            rows = found.setdefault(number, {})
            rows[id(chunk)] = chunk, rows.get(id(chunk), (chunk, 0))[1] + weight
    chunks = {}
    for number, rows in found.items():
        different, sizes = zip(*rows.values(), strict=True)
        if sum(sizes) > spare:  # or else the clocks without this chunk are enough
            chunks[number] = _unavoidable(different, sizes, spare)
    return Clock(chunks)


def _unavoidable(chunks: Sequence[Chunk], weights: Sequence[int], spare: int) -> Chunk:
    """In each component, the latest tick that remains if the latest `spare` by weight are left out."""
    if len(chunks) == 1:
        return chunks[0]
    table = np.zeros((len(chunks), max(map(len, chunks))), np.int32)
    for row, chunk in zip(table, chunks, strict=True):
        row[: len(chunk)] = chunk
    order = np.argsort(table, axis=0)[::-1]
    first = np.argmax(np.cumsum(np.array(weights)[order], axis=0) > spare, axis=0)
    every = np.arange(table.shape[1])
    return np.asarray(table[order[first, every], every])
