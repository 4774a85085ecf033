"""The IR of a pipeline. Every line of it is a `Step`: results, an operation and named arguments."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ascgen.ir.diagnostics import Loc
from ascgen.ir.types import DType


class Name(str):
    """A queue, a notify, a slot, a kernel or a parameter, as opposed to a text."""


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True, eq=False)
class Step:
    """A declaration, or a task of `stream`. A task's results are its slots.

    An argument is a number, a text, a Name, a TensorType, or a tuple or a dict of those.
    """

    op: str
    args: Mapping[str, Any]
    results: tuple[str, ...]
    loc: Loc
    stream: str = ""

    def __getitem__(self, name: str) -> Any:
        return self.args[name]

    def __str__(self) -> str:
        return f"{self.stream}'s {self.op}" if self.stream else self.op


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    tasks: tuple[Step, ...]
    loc: Loc

    @property
    def repeats(self) -> bool:
        return any(task.op == "repeat" for task in self.tasks)


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The first stream is the head of the model."""

    name: str
    declarations: tuple[Step, ...]
    streams: tuple[Stream, ...]
    loc: Loc

    def _declared(self, op: str) -> dict[str, Step]:
        return {each.results[0]: each for each in self.declarations if each.op == op}

    @functools.cached_property
    def queues(self) -> dict[str, Step]:
        """The data queues. The executor's two are not among them."""
        return self._declared("queue")

    @functools.cached_property
    def notifies(self) -> dict[str, Step]:
        return self._declared("notify")

    @functools.cached_property
    def executor(self) -> Step | None:
        return next(iter(self._declared("executor").values()), None)

    @property
    def requests(self) -> str | None:
        return self.executor.results[0] if self.executor else None

    @property
    def responses(self) -> str | None:
        return self.executor.results[1] if self.executor else None

    @functools.cached_property
    def tasks(self) -> tuple[Step, ...]:
        return tuple(task for stream in self.streams for task in stream.tasks)

    @functools.cached_property
    def homes(self) -> dict[str, Step]:
        """The task whose blob holds each slot."""
        return {slot: task for task in self.tasks for slot in task.results}

    @functools.cached_property
    def wired(self) -> set[str]:
        """The slots that some task is given."""
        return {slot for task in self.tasks for slot in slots_used(task)}

    def readers(self, queue: str) -> list[Step]:
        return [task for task in self.tasks if queue in taken_from(task)]

    def writers(self, queue: str) -> list[Step]:
        return [task for task in self.tasks if queue in given_to(task)]

    @functools.cached_property
    def inputs(self) -> list[str]:
        """The queues that only the outside world fills."""
        return [name for name in self.queues if not self.writers(name)]

    @functools.cached_property
    def outputs(self) -> list[str]:
        """The queues that only the outside world empties."""
        return [name for name in self.queues if not self.readers(name)]

    @functools.cached_property
    def prepares(self) -> list[Step]:
        return [task for task in self.tasks if task.op == "prepare"]

    def is_described(self, index: int) -> bool:
        """Whether a request has the descriptor of the kernel's input `index`, or only its address."""
        return all(task["flags"][index] for task in self.prepares)

    def origin(self, slot: str) -> str:
        """The slot that `slot` is a copy of, through any number of zero copies."""
        while (task := self.homes[slot]).op == "zero_copy":
            slot = task["slots"][task.results.index(slot)]
        return slot


def taken_from(task: Step) -> tuple[str, ...]:
    """The queues that `task` dequeues, one for each of its slots."""
    if task.op == "dequeue":
        return (task["queue"],)
    return tuple(task["queues"]) if task.op in ("batch_dequeue", "gather") else ()


def skips(task: Step) -> bool:
    """Whether `task` aligns several queues by time, and so may pass over mbufs."""
    return task.op == "batch_dequeue" and len(task["offsets"]) > 1


def given_to(task: Step) -> tuple[str, ...]:
    """The queues that `task` enqueues to, one for each of `slots_used(task)`."""
    if task.op == "enqueue":
        return (task["queue"],)
    return tuple(task["queues"]) if task.op == "batch_enqueue" else ()


def slots_used(task: Step) -> tuple[str, ...]:
    """The slots of other tasks that `task` is wired to."""
    single = [task[name] for name in ("slot", "response") if name in task.args]
    lists = (task.args.get(name, ()) for name in ("slots", "inputs", "outputs"))
    return (*single, *(slot for each in lists for slot in each))
