"""A sparse map from ranges of bytes to values."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
END = 1 << 63  # beyond every byte


class Intervals(Generic[T]):
    """`starts` has one more item than the others, `END`, so a search needs no test for the end."""

    __slots__ = ("starts", "stops", "values")

    def __init__(self) -> None:
        self.starts: list[int] = [END]
        self.stops: list[int] = []
        self.values: list[T] = []

    def get(self, start: int, stop: int) -> Sequence[tuple[int, int, T]]:
        """The parts of `start` to `stop` that have a value."""
        starts, stops = self.starts, self.stops
        if starts[first := bisect_right(stops, start)] >= stop:
            return ()
        if starts[first + 1] >= stop:
            low, high = starts[first], stops[first]
            low, high = start if low < start else low, stop if high > stop else high
            return ((low, high, self.values[first]),)
        last = bisect_left(starts, stop, first)
        lows, highs = starts[first:last], stops[first:last]
        lows[0], highs[-1] = max(lows[0], start), min(highs[-1], stop)
        return list(zip(lows, highs, self.values[first:last], strict=True))

    def clear(self, start: int, stop: int) -> int:
        """Gives the index at which the range would now be inserted."""
        starts, stops = self.starts, self.stops
        if starts[first := bisect_right(stops, start)] >= stop:
            return first
        values = self.values
        if starts[first] < start:
            end, stops[first] = stops[first], start
            first += 1
            if end > stop:
                starts.insert(first, stop)
                stops.insert(first, end)
                values.insert(first, values[first - 1])
                return first
        elif stops[first] > stop:
            starts[first] = stop
            return first
        last = bisect_right(stops, stop, first)
        del starts[first:last], stops[first:last], values[first:last]
        if starts[first] < stop:
            starts[first] = stop
        return first

    def put(self, start: int, stop: int, value: T) -> None:
        if start < stop:
            index = self.clear(start, stop)
            self.starts.insert(index, start)
            self.stops.insert(index, stop)
            self.values.insert(index, value)

    def replace(
        self, start: int, stop: int, parts: Sequence[tuple[int, int, T]]
    ) -> None:
        """Of `start` to `stop`, only `parts` keep a value. They ascend, and do not overlap."""
        if len(parts) == 1:
            starts, stops, [(low, high, value)] = self.starts, self.stops, parts
            index = bisect_right(stops, start)
            # A buffer that takes record after record has its padding in the same place.
            is_same = starts[index] == low and stops[index] == high
            if is_same and starts[index + 1] >= stop:
                self.values[index] = value
                return
            index = self.clear(start, stop)
            starts.insert(index, low)
            stops.insert(index, high)
            self.values.insert(index, value)
            return
        index = self.clear(start, stop)
        if parts:
            at = slice(index, index)
            self.starts[at], self.stops[at], self.values[at] = zip(*parts, strict=True)

    def overlay(self, spans: Sequence[tuple[int, int, T | None]]) -> None:
        """Puts each of `spans`, or clears it for None. They ascend, and do not overlap."""
        start, stop = spans[0][0], spans[-1][1]
        old, at = self.get(start, stop), start
        new: list[tuple[int, int, T]] = []
        index = 0
        for low, high, value in spans:
            while at < low and index < len(old) and old[index][0] < low:
                a, b, kept = old[index]
                if b > at:
                    new.append((max(a, at), min(b, low), kept))
                if b > low:
                    break
                index += 1
            if value is not None:
                new.append((low, high, value))
            at = high
        self.replace(start, stop, new)
