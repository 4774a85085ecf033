"""Mbufs, and the queues between those who own them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ascgen.pipelines.messages import HEAD, Array
from ascgen.pipelines.nodes import Step


class Suspended(Exception):
    """An actor cannot go on before one of these queues or notifies changes."""

    def __init__(self, *names: str) -> None:
        self.names = names


@dataclass(eq=False)
class Mbuf:
    """`gone` is the task that enqueued or freed it, until the model owns it again."""

    head: dict[str, int] = field(default_factory=lambda: dict.fromkeys(HEAD, 0))
    tensors: list[Array] = field(default_factory=list)
    request: Request | None = None
    described: bool = True
    gone: Step | None = None


@dataclass(frozen=True)
class Request:
    """Each input is an mbuf and a place in it. An output that has no buffer yet is None."""

    inputs: list[tuple[Mbuf, int]]
    described: tuple[int, ...]  # for each input, whether its descriptor comes with it
    outputs: list[Mbuf | None]
    slots: dict[Mbuf, str]


def merge_status(into: dict[str, int], other: dict[str, int]) -> None:
    """The first code wins, and the marks add up."""
    into["code"] = into["code"] or other["code"]
    into["null"] |= other["null"]
    into["eos"] |= other["eos"]


class Queues:
    """The queues, and who sleeps on them. A notify is woken in the same way."""

    def __init__(self, depths: dict[str, int]) -> None:
        self.depths = depths
        self.held: dict[str, deque[Mbuf]] = {name: deque() for name in depths}
        self.asleep: dict[Any, Iterable[str]] = {}

    def wake(self, name: str) -> None:
        for actor in [each for each, names in self.asleep.items() if name in names]:
            del self.asleep[actor]

    def take(self, name: str) -> Mbuf:
        if not self.held[name]:
            raise Suspended(name)
        self.wake(name)
        return self.held[name].popleft()

    def give(self, name: str, mbuf: Mbuf) -> None:
        if len(self.held[name]) == self.depths[name]:
            raise Suspended(name)
        self.wake(name)
        self.held[name].append(mbuf)
