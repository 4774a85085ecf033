"""The order of the tries. Each kind gets about the same work, so that a costly one starves no other."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from ascgen.driver.search.steering import Steering
from ascgen.driver.search.tries import Try

_RANDOM = 12  # tries after the plan, at the default effort with nothing to aim at


class Turns:
    """A try with a `delay` comes after all planned ones that have none, or a smaller one."""

    def __init__(
        self, kinds: Sequence[Sequence[Try]], delay: Callable[[Try], int]
    ) -> None:
        delays = {attempt: delay(attempt) for kind in kinds for attempt in kind}
        self._kinds = [deque(t for t in kind if not delays[t]) for kind in kinds]
        late = (each for each in delays if delays[each])
        self._late = deque(sorted(late, key=delays.__getitem__))
        self.planned = set(delays)

    def tries(
        self, steering: Steering, work: Callable[[], int], is_open_ended: bool
    ) -> Iterator[Try]:
        """Planned and aimed tries, and then random ones. `work` tells the operations so far."""
        spent = [0] * (len(self._kinds) + steering.turns)
        while any(self._kinds):
            for turn in sorted(range(len(spent)), key=spent.__getitem__):
                if attempt := self._take(turn, steering):
                    before = work()
                    yield attempt
                    spent[turn] += work() - before
                    break
        for attempt in self._late:
            yield attempt
            if aimed := steering.aimed():
                yield aimed
        for count in itertools.count():
            aimed = steering.aimed()
            if not (aimed or count < _RANDOM or is_open_ended or steering.has_goal):
                return
            yield aimed or steering.varied()

    def _take(self, turn: int, steering: Steering) -> Try | None:
        if turn >= len(self._kinds):
            return steering.aimed()
        return self._kinds[turn].popleft() if self._kinds[turn] else None
