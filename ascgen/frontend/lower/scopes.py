"""The names of one function. A block costs as much as it binds, however many names it can see."""

from __future__ import annotations

import contextlib
import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import Generic, TypeVar

from ascgen.base.names import TakenNames

T = TypeVar("T")


class Bindings(Generic[T]):
    """What each of Python's names stands for."""

    def __init__(self) -> None:
        self._current: dict[str, T] = {}
        self._replaced: list[tuple[str, T | None]] = []  # by each binding, oldest first
        self._order: dict[str, int] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._current)

    def get(self, name: str) -> T | None:
        return self._current.get(name)

    def __setitem__(self, name: str, value: T) -> None:
        self._replaced.append((name, self._current.get(name)))
        self._current[name] = value
        self._order.setdefault(name, len(self._order))

    def mark(self) -> int:
        return len(self._replaced)

    def since(self, mark: int) -> dict[str, T]:
        """The names that have been bound since that `mark`."""
        return {name: self._current[name] for name, _ in self._replaced[mark:]}

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Once each, as the function first binds them."""
        return sorted(set(names), key=self._order.__getitem__)

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        mark = self.mark()
        yield
        while len(self._replaced) > mark:
            name, old = self._replaced.pop()
            if old is None:
                del self._current[name]
            else:
                self._current[name] = old


class Spellings:
    """The IR's names. One spelling has one kind in a function, and none hides another.

    Only Python's own name is spelled as one of the function's `stores`.
    """

    def __init__(self, stores: Container[str]) -> None:
        self._taken = TakenNames(outer=stores)
        # Each spelling with its age, and its name and kind.
        self._made: dict[str, tuple[int, object]] = {}
        # For each name and kind, a heap of the spellings whose blocks have ended.
        self._free: dict[object, list[tuple[int, str]]] = defaultdict(list)
        self._visible: dict[str, None] = {}

    def declare(self, name: str, kind: object) -> str:
        free = self._free[name, kind]
        while free and free[0][1] in self._visible:
            heapq.heappop(free)
        if free:
            _, spelling = heapq.heappop(free)
        else:
            spelling = self._taken.new(name) if name in self._made else name
            self._taken.add(spelling)
            self._made[spelling] = len(self._made), (name, kind)
        self.show(spelling)
        return spelling

    def show(self, spelling: str) -> None:
        """It is in scope for the rest of this block."""
        self._visible[spelling] = None

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        outer = len(self._visible)
        yield
        while len(self._visible) > outer:
            spelling, _ = self._visible.popitem()
            age, key = self._made[spelling]
            heapq.heappush(self._free[key], (age, spelling))
