"""Finds the writes that a wait or a poll saw, from the value that it gave."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.sim.memory.memory import Memory
from ascgen.trace.steps import Gate, Step

_PAGE = 4096
_KEPT = 512  # A longer write's bytes are not kept: it is taken to hold any value.


class _Write(NamedTuple):
    start: int
    stop: int
    data: bytes
    adds: bool
    arrival: Step


@dataclass(slots=True)
class _History:
    """Each value of a word, with the count at which a gate stands once the word has it.

    A plain write starts a gate, and the adds after it count on that gate in any order.
    """

    read: int = 0  # writes of its page
    values: list[tuple[int | None, Gate, int]] = field(default_factory=list)


class Flags:
    def __init__(self, awaited: Container[str]) -> None:
        self.awaited = awaited  # the tensors with a word that some kernel waits on
        self._pages: dict[tuple[Memory, int], list[_Write]] = {}
        self._words: dict[tuple[Memory, int, int], _History] = {}

    def written(
        self, memory: Memory, start: int, size: int, arrival: Step, adds: bool = False
    ) -> None:
        """Call it once the interpreter has made the write."""
        if memory.name in self.awaited:
            stop = start + size
            data = bytes(memory.data[start:stop]) if size <= _KEPT else b""
            write = _Write(start, stop, data, adds, arrival)
            for page in range(start // _PAGE, (stop - 1) // _PAGE + 1):
                self._pages.setdefault((memory, page), []).append(write)

    def hold(self, wait: Step, memory: Memory, at: int, size: int, seen: int) -> None:
        """Keeps `wait` from starting before the word has come to hold `seen`."""
        seen %= 1 << 8 * size
        found = None
        for value, gate, count in reversed(self._history(memory, at, size).values):
            if value == seen:
                found = gate, count
            elif found or value is None:
                found = found or (gate, count)
                break
        if found:
            found[0].hold(wait, found[1])

    def _history(self, memory: Memory, at: int, size: int) -> _History:
        history = self._words.setdefault((memory, at, size), _History())
        writes, values = self._pages.get((memory, at // _PAGE), []), history.values
        for start, stop, data, adds, arrival in writes[history.read :]:
            if start < at + size and at < stop:
                word = data[at - start : at + size - start] if start <= at else b""
                value = int.from_bytes(word, "little") if len(word) == size else None
                gate, count = values[-1][1:] if adds and values else (Gate(), 0)
                arrival.opens += (gate,)
                values.append((value, gate, count + 1))
        history.read = len(writes)
        return history
