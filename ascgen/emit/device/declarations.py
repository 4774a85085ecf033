"""Which of a function's declarations are used."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from ascgen.base.graphs import closure


class Declarations:
    """A declaration comes before its uses. So the function is written as if all were used, and
    written again if `settle` finds one that is not.
    """

    def __init__(self) -> None:
        self._latest: dict[object, object] = {}  # of each key
        self._all: set[tuple[object, object]] = set()
        self._unused: set[tuple[object, object]] = set()
        # What the code uses, under None; and what the value of each optional declaration does.
        self._uses: dict[object, set[object]] = defaultdict(set)
        self._user: object = None

    def declare(self, key: object, place: object) -> bool:
        """Whether this declaration of `key` is taken to be used. A parameter has no `place`."""
        self._latest[key] = key, place
        self._all.add((key, place))
        return (key, place) not in self._unused

    def use(self, key: object) -> None:
        self._uses[self._user].add(self._latest.get(key))

    @contextlib.contextmanager
    def only_for(self, key: object) -> Iterator[None]:
        """The uses inside count only if `key` is used, since its declaration is left out otherwise."""
        self._user = self._latest[key]
        yield
        self._user = None

    def settle(self) -> bool:
        """Whether the body was written as it should be. Its parameters may have changed."""
        used: set[object] = closure([None], self._uses.__getitem__)
        assumed, self._unused = self._unused, self._all - used
        return all(place is None for _, place in assumed ^ self._unused)
