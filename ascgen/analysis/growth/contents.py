"""What the parts of tensors hold, and which words of windows count up from launch to launch."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ascgen.analysis.growth.values import DATA, LAUNCHES, Value, all_hold, attempt
from ascgen.analysis.places import Place, Span
from ascgen.sizes.nodes import CORE, RANK

_SAMPLE = range(17, 81)  # the launches over which a counter's rate is averaged
_KEPT = 64  # parts of one tensor that is no window


class Part(NamedTuple):
    place: Place[Value]
    value: Value


@dataclass(frozen=True, eq=False)
class Loop:
    iterations: int
    sizes: frozenset[tuple[str, int]]


class Contents:
    """The parts that have been written, oldest first. Whatever else a tensor holds is data."""

    def __init__(self) -> None:
        self._parts: dict[object, list[Part]] = {}

    def put(self, place: Place[Value], value: Value) -> None:
        parts = self._parts.setdefault(place.key, [])
        parts[:] = [each for each in parts if not place.contains(each.place)][-_KEPT:]
        parts.append(Part(place, value))

    def parts(self, place: Place[Value]) -> list[Part]:
        return [p for p in self._parts.get(place.key, ()) if p.place.overlaps(place)]


def held(place: Place[Value], parts: Sequence[Part]) -> Value:
    """What a read of `place` gives. Of several elements, one that grows."""
    for part in reversed(parts):
        alike = part.place.dtype == place.dtype
        if alike and part.value.grows:
            return part.value
        if part.place.contains(place):
            return replace(part.value, certain=False) if alike else DATA
    return DATA


class Write(NamedTuple):
    """To a window. `path` has the kernel, and the conditions around the write."""

    place: Place[Value]
    value: Value
    adds: bool
    path: tuple[Value, ...]
    loops: tuple[Loop, ...]


T = TypeVar("T", Part, Write)


class ByPlace(Generic[T]):
    """Finds the parts or the writes that meet a place, in their order."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items: dict[object, list[T]] = defaultdict(list)
        for item in items:
            self._items[item.place.key].append(item)
        self._boxes = {
            key: np.array([_spans(each.place) for each in own], float)
            for key, own in self._items.items()
        }
        self._found: dict[object, list[T]] = {}

    def meeting(self, place: Place[Value]) -> list[T]:
        if (boxes := self._boxes.get(place.key)) is None:
            return []
        if (key := (place.key, place.box)) not in self._found:
            # As floats, this only rules out the many that are far away.
            low, high = np.array(_spans(place), float).T
            near = ((boxes[..., 0] <= high) & (low <= boxes[..., 1])).all(axis=1)
            items = map(self._items[place.key].__getitem__, np.flatnonzero(near))
            self._found[key] = [each for each in items if each.place.overlaps(place)]
        return self._found[key]


def _spans(place: Place[Value]) -> tuple[Span, ...]:
    return place.box or ((0, 1),)  # of a tensor without axes


class Load(NamedTuple):
    place: Place[Value]
    loops: tuple[Loop, ...]


class _Rate(NamedTuple):
    step: float
    amount: float  # in each launch
    sizes: frozenset[tuple[str, int]]


class _Word:
    """What all the writes that meet one place do to it."""

    def __init__(self, writes: Iterable[tuple[Write, _Rate | None]]) -> None:
        self._signs: set[bool] = set()  # for each amount, whether it is positive
        self._resets: list[Write] = []
        # The sum of the rates on each path.
        self._amounts: dict[tuple[Value, ...], float] = defaultdict(int)
        self._sizes: dict[tuple[Value, ...], set[tuple[str, int]]] = defaultdict(set)
        for write, rate in writes:
            if not rate:
                self._resets.append(write)
                continue
            if rate.amount:
                self._signs.add(rate.amount > 0)
            self._amounts[write.path] += rate.amount
            self._sizes[write.path] |= rate.sizes
        self._depths = sorted(set(map(len, self._amounts)))

    @functools.cached_property
    def counts(self) -> bool:
        """Whether it moves one way only, and nothing resets it."""
        return len(self._signs) < 2 and not any(map(_recurs, self._resets))

    def along(
        self, path: tuple[Value, ...]
    ) -> tuple[float, frozenset[tuple[str, int]]]:
        """What a launch that takes `path` adds, and the typical sizes that this rests on."""
        starts = (path[:depth] for depth in self._depths if depth <= len(path))
        taken = [each for each in starts if each in self._amounts]
        sizes = frozenset().union(*(self._sizes[each] for each in taken))
        return sum(self._amounts[each] for each in taken), sizes


def counters(writes: Sequence[Write], cores: int, ranks: int) -> Iterator[Part]:
    """Each word that launches add to and that nothing resets, as a launch finds it."""
    rates = {id(write): _rate(write, cores, ranks) for write in writes}
    by_place, words = ByPlace(writes), dict[object, _Word]()
    for write in writes:
        if not (rate := rates[id(write)]) or not rate.amount:
            continue
        if (key := (write.place.key, write.place.box)) not in words:
            words[key] = _Word((w, rates[id(w)]) for w in by_place.meeting(write.place))
        if words[key].counts:
            amount, sizes = words[key].along(write.path)
            # What a launch loads for its last increment lacks that increment.
            lag = 0 if write.adds else rate.step
            yield Part(write.place, _counting(amount, lag, sizes))


def _counting(rate: float, lag: float, sizes: frozenset[tuple[str, int]]) -> Value:
    step = int(rate) if rate == int(rate) else rate
    return Value(lambda launch: int(step * launch - lag), True, False, sizes=sizes)


def is_kept(own: Sequence[Write]) -> bool:
    """Whether a word has writes of its `own`, and nothing resets it launch after launch to a value that does not grow."""
    resets = (write for write in own if not (write.adds or write.value.grows))
    return bool(own) and not any(map(_recurs, resets))


def _recurs(write: Write) -> bool:
    """Whether it is more than the first launches' initialisation."""
    later = (all_hold(write.path, launch) for launch in (*_SAMPLE, *LAUNCHES[-8:]))
    return not all_hold(write.path, 1) or any(later)


def _rate(write: Write, cores: int, ranks: int) -> _Rate | None:
    """What `write` adds to one word in a launch. None if it replaces the word."""
    place, value = write.place, write.value
    if write.adds:
        step, loops = attempt(value.at, 1), write.loops
    else:
        step, loops = _increment(write)
    if step is None or not math.isfinite(step):
        return None
    is_payload = value.of_data and (place.dtype.is_float or place.axes)
    if is_payload or (write.adds and value.loads):
        return _Rate(0, 0, frozenset())  # a sum of data
    spread = frozenset().union(*(index.varies for index in place.indices))
    times, sizes = 1, set(value.sizes)
    if not any(index.of_data for index in place.indices):
        for loop in loops:
            if loop not in spread:
                times *= loop.iterations
                sizes |= loop.sizes
        spread = spread.union(*(each.varies for each in write.path))
        if write.adds and CORE not in spread and cores > 1:
            times *= cores
            sizes.add(("cores", cores))
        if write.adds and RANK not in spread and place.remote:
            times *= ranks
            sizes.add(("ranks", ranks))
    moving = [index for index in place.indices if index.grows and index.decides]
    words = {tuple(attempt(index.at, k) for index in moving) for k in _SAMPLE}
    share = sum(all_hold(write.path, launch) for launch in _SAMPLE) / len(_SAMPLE)
    return _Rate(step, step * times * share / len(words), frozenset(sizes))


def _increment(write: Write) -> tuple[float | None, tuple[Loop, ...]]:
    """For `word = word + step`: the step, and the loops around both the load and the store."""
    if len(write.value.loads) != 1:
        return None, ()
    [(source, loops)] = write.value.loads
    if not source.meets(write.place):
        return None, ()
    # A value that wraps, flips or stops at a bound falls behind a word that is large enough.
    steps = [attempt(lambda k: write.value.at(k) - k, k) for k in LAUNCHES if k < 2**40]
    if None in steps or min(steps) <= 0 <= max(steps) or steps[-1] < steps[0]:
        return None, ()
    return steps[0], tuple(loop for loop in loops if loop in write.loops)
