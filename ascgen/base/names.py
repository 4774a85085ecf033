"""New names that clash with no others."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3` and so on that is not taken."""
    return next(each for each in _candidates(name) if each not in taken)


def _candidates(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}_{i}" for i in itertools.count(2)))


class TakenNames:
    """Gives names as `unused_name` does, and takes them. No candidate is tried twice.

    It also avoids the `outer` names, without a copy of them.
    """

    def __init__(self, names: Iterable[str] = (), outer: Container[str] = ()) -> None:
        self._names, self._outer = set(names), outer
        self._untried: dict[str, Iterator[str]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._names or name in self._outer

    def add(self, name: str) -> None:
        self._names.add(name)

    def new(self, name: str) -> str:
        if name in self:
            untried = self._untried.setdefault(name, _candidates(name))
            name = next(each for each in untried if each not in self)
        self.add(name)
        return name
