"""A stream of a pipeline, with a method for each AICPU task."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ascgen.frontend.api.call_site import user_line
from ascgen.pipelines.dsl.handles import (
    Handle,
    Notify,
    Queue,
    Scope,
    Slot,
    as_integer,
    as_list,
    refused,
)
from ascgen.pipelines.nodes import Name, Step


class Stream(Handle):
    """Runs its tasks in order. Each method adds one, and gives the slots that it fills."""

    def __init__(self, name: Name, scope: Scope) -> None:
        super().__init__(name, scope)
        self.loc = user_line()
        self.tasks: list[Step] = []

    def _add(self, op: str, fills: Iterable[str] = (), /, **args: Any) -> list[Slot]:
        slots = [self.scope.new(Slot, self.scope.unused(name)) for name in fills]
        names = tuple(slot.name for slot in slots)
        self.tasks.append(Step(op, args, names, user_line(), self.name))
        return slots

    def _kernel_outputs(self, task: str) -> list[str]:
        if self.scope.outputs is None:
            raise refused(f"{task} needs an executor", "call .executor(kernel) first")
        return self.scope.outputs

    def dequeue(self, queue: Queue) -> Slot:
        name = self.scope.name_of(Queue, queue)
        return self._add("dequeue", _slots_for([name]), queue=name)[0]

    def enqueue(self, queue: Queue, slot: Slot) -> None:
        own = self.scope.name_of
        self._add("enqueue", queue=own(Queue, queue), slot=own(Slot, slot))

    def batch_dequeue(
        self,
        queues: Sequence[Queue],
        interval: int | None = None,
        offsets: Sequence[int] | None = None,
        leak_skipped: bool = False,
    ) -> list[Slot]:
        """Takes one mbuf of each queue.

        With `interval` or `offsets`, it skips mbufs until their times, less `offsets`, are within
        `interval`. Only an unload frees those. `leak_skipped` declares that this is acceptable.
        """
        names = self.scope.names_of(Queue, queues)
        given = () if offsets is None else _integers("offsets", offsets)
        if interval is not None and not given:
            given = (0,) * len(names)  # the AICPU aligns only if it has offsets
        args = {"queues": names, **_numbers(interval=interval or 0), "offsets": given}
        if as_integer("leak_skipped", leak_skipped):
            args["leak_skipped"] = 1
        return self._add("batch_dequeue", _slots_for(names), **args)

    def batch_enqueue(self, queues: Sequence[Queue], slots: Sequence[Slot]) -> None:
        own = self.scope.names_of
        self._add("batch_enqueue", queues=own(Queue, queues), slots=own(Slot, slots))

    def gather(
        self,
        queues: Sequence[Queue],
        cache: int = 0,
        timeout_ms: int = 0,
        drop_out: bool = False,
    ) -> list[Slot]:
        """Takes one mbuf of each queue, all with the same transaction id and label.

        A group that lacks one is given up when more than `cache` are waiting, or after
        `timeout_ms`; 0 sets no limit. It then goes on with an error, unless `drop_out` frees it.
        """
        names = self.scope.names_of(Queue, queues)
        args = _numbers(cache=cache, timeout_ms=timeout_ms, drop_out=drop_out)
        return self._add("gather", _slots_for(names), queues=names, **args)

    def prepare(
        self,
        inputs: Sequence[Slot],
        offsets: Sequence[int] | None = None,
        version: int | None = None,
    ) -> tuple[list[Slot], Slot]:
        """Allocates the kernel's outputs and a request, and gives their slots.

        `offsets` pick each input within a fused mbuf. The version is 2 if an output needs it.
        """
        tensors = self._kernel_outputs("prepare")
        if version is not None and as_integer("version", version) not in (1, 2):
            raise refused(f"version must be 1 or 2, not {version}")
        names = self.scope.names_of(Slot, inputs)
        offsets = _integers("offsets", [0] * len(names) if offsets is None else offsets)
        fills = _slots_for([*tensors, "request"])
        version = None if version is None else int(version)
        *outputs, request = self._add(
            "prepare", fills, inputs=names, offsets=offsets, version=version
        )
        return outputs, request

    def postprocess(
        self, response: Slot, inputs: Sequence[Slot], outputs: Sequence[Slot]
    ) -> None:
        """Describes the outputs, and frees the response and the inputs. It has prepare's version."""
        self._kernel_outputs("postprocess")
        self._add(
            "postprocess",
            response=self.scope.name_of(Slot, response),
            inputs=self.scope.names_of(Slot, inputs),
            outputs=self.scope.names_of(Slot, outputs),
        )

    def zero_copy(self, slots: Sequence[Slot]) -> list[Slot]:
        """Copies the handles, so that the slots can be filled again."""
        names = self.scope.names_of(Slot, slots)
        copies = (f"{name.removesuffix('_slot')}_copy" for name in names)
        return self._add("zero_copy", copies, slots=names)

    def record(self, notify: Notify) -> None:
        self._add("record", notify=self.scope.name_of(Notify, notify))

    def wait(self, notify: Notify) -> None:
        self._add("wait", notify=self.scope.name_of(Notify, notify))

    def repeat(self) -> None:
        """Jumps to the stream's first task."""
        self._add("repeat")

    def mark_step(
        self, groups: int = 1, index: int = 0, policy: int = 0, dump_step: str = ""
    ) -> None:
        """Sets the step that dequeued mbufs get, as replica `index` of `groups`."""
        if not isinstance(dump_step, str):
            raise refused(f"dump_step must be a string, not {dump_step!r}")
        args = _numbers(groups=groups, index=index, policy=policy)
        self._add("mark_step", **args, dump_step=str(dump_step))


def _slots_for(names: Iterable[str]) -> list[str]:
    return [f"{name}_slot" for name in names]


def _numbers(**given: Any) -> dict[str, int]:
    return {name: as_integer(name, value) for name, value in given.items()}


def _integers(what: str, values: Any) -> tuple[int, ...]:
    return tuple(as_integer(f"each of {what}", each) for each in as_list(what, values))
