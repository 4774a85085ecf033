"""The cache in which a gather collects the mbufs of each transaction."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

from ascgen.pipelines.nodes import Step
from ascgen.pipelines.sim.mbufs import Mbuf


@dataclass
class _Group:
    started: int  # in milliseconds
    inputs: list[deque[Mbuf]]


class GatherCache:
    def __init__(self, task: Step) -> None:
        self.limit, self.timeout = task["cache"], task["timeout_ms"]
        self.counts = [0] * len(task.results)
        self._groups: dict[tuple[int, int], _Group] = {}

    @property
    def emptiest_input(self) -> int:
        return self.counts.index(min(self.counts))

    def store(self, index: int, mbuf: Mbuf, now: int) -> None:
        key = mbuf.head["trans_id"], mbuf.head["label"]
        if key not in self._groups:
            self._groups[key] = _Group(now, [deque() for _ in self.counts])
        self._groups[key].inputs[index].append(mbuf)
        self.counts[index] += 1

    def select(self, now: int) -> list[Mbuf | None] | None:
        """The mbufs of a group that is complete or given up, with None for those that it lacks."""
        groups = self._groups
        if complete := [key for key, group in groups.items() if all(group.inputs)]:
            key = min(complete)
        elif 0 < self.limit < len(groups):
            key = min(groups)
        elif late := [k for k in groups if 0 < self.timeout < now - groups[k].started]:
            key = max(late)
        else:
            return None
        taken = [each.popleft() if each else None for each in groups[key].inputs]
        for index, mbuf in enumerate(taken):
            if mbuf:
                self.counts[index] -= 1
        if not any(groups[key].inputs):
            del groups[key]
        return taken
