"""The IR of a pipeline. Every line of it is a `Step`: results, an operation and named arguments."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascgen.ir.diagnostics import Invalid, Loc
from ascgen.ir.expr_printer import string
from ascgen.ir.types import DType


class Name(str):
    """A queue, a notify, a slot, a kernel or a parameter, as opposed to a text."""


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


def _arguments_text(args: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value_text(value)}" for name, value in args.items())


def value_text(value: Any) -> str:
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, Mapping):
        return f"{{{_arguments_text(value)}}}"
    return string(value) if type(value) is str else str(value)


def check_integer(
    what: str, value: Any, low: int, high: int, show: Callable[[Any], str] = value_text
) -> int:
    if isinstance(value, (numbers.Integral, np.bool_)) and low <= int(value) <= high:
        return int(value)
    raise Invalid(f"{what} must be an integer from {low} to {high}, not {show(value)}")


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

    @property
    def text(self) -> str:
        call = f"{self.op}({_arguments_text(self.args)})"
        return f"{', '.join(self.results)} = {call}" if self.results else call

    def _named(self, *arguments: str) -> tuple[str, ...]:
        """The names in those of `arguments` that it has, each of which is one name or a list."""
        given = (self.args.get(argument, ()) for argument in arguments)
        lists = (each if isinstance(each, tuple) else (each,) for each in given)
        return tuple(name for names in lists for name in names)

    @functools.cached_property
    def queues_read(self) -> tuple[str, ...]:
        """One for each of its own slots."""
        reads = self.op in ("dequeue", "batch_dequeue", "gather")
        return self._named("queue", "queues") if reads else ()

    @functools.cached_property
    def queues_written(self) -> tuple[str, ...]:
        """One for each of `slots_used`."""
        return () if self.queues_read else self._named("queue", "queues")

    @functools.cached_property
    def slots_used(self) -> tuple[str, ...]:
        """The slots of other tasks that it is wired to."""
        return self._named("slot", "response", "slots", "inputs", "outputs")

    @property
    def may_skip(self) -> bool:
        """Whether it aligns several queues by time, and so may pass over mbufs."""
        return self.op == "batch_dequeue" and len(self["offsets"]) > 1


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
    def slot_owners(self) -> dict[str, Step]:
        """The task whose blob holds each slot."""
        return {slot: task for task in self.tasks for slot in task.results}

    def readers(self, queue: str) -> list[Step]:
        return [task for task in self.tasks if queue in task.queues_read]

    def writers(self, queue: str) -> list[Step]:
        return [task for task in self.tasks if queue in task.queues_written]

    @functools.cached_property
    def inputs(self) -> list[str]:
        """The queues that only the outside world fills."""
        return [name for name in self.queues if not self.writers(name)]

    @functools.cached_property
    def outputs(self) -> list[str]:
        """The queues that only the outside world empties."""
        return [name for name in self.queues if not self.readers(name)]

    def tasks_of(self, op: str) -> list[Step]:
        return [task for task in self.tasks if task.op == op]

    def is_described(self, index: int) -> bool:
        """Whether a request has the descriptor of the kernel's input `index`, or only its address."""
        return all(task["flags"][index] for task in self.tasks_of("prepare"))

    def origin(self, slot: str) -> str:
        """The slot that `slot` is a copy of, through any number of zero copies."""
        while (task := self.slot_owners[slot]).op == "zero_copy":
            slot = task["slots"][task.results.index(slot)]
        return slot

    def producer(self, slot: str) -> Step:
        """The task that dequeued or allocated the mbuf in `slot`."""
        return self.slot_owners[self.origin(slot)]
