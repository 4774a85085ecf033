"""`asc.Pipeline`: each call on it, or on one of its streams, adds a line of IR."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np

from ascgen.base.names import unused_name
from ascgen.frontend.api.call_site import line_of
from ascgen.frontend.api.kernels import CaseMaker, Kernel, register_cases
from ascgen.frontend.api.tensors import TensorAnnotation
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError, Invalid, Loc, listing, suggestion
from ascgen.ir.types import DType
from ascgen.pipelines.nodes import Name, Step

F = TypeVar("F", bound=Callable[..., Any])


def _here() -> Loc:
    """The user's line."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") == __name__:
        frame = frame.f_back
    return line_of(frame)


def _refused(message: str, help: str = "") -> HazardError:
    return Invalid(message, help).at(_here())


def _whole(what: str, value: Any) -> int:
    if not isinstance(value, (numbers.Integral, np.bool_)):
        raise _refused(f"{what} must be an integer, not {value!r}")
    return int(value)


def _listed(what: str, values: Any) -> list[Any]:
    if isinstance(values, (str, Mapping)) or not isinstance(values, Iterable):
        raise _refused(f"{what} must be a list, not {values!r}")
    return list(values)


def _wholes(what: str, values: Any) -> tuple[int, ...]:
    return tuple(_whole(f"each of {what}", each) for each in _listed(what, values))


def _name(name: Any) -> Name:
    if not (isinstance(name, str) and name.isidentifier()):
        raise _refused(f"{name!r} is not a name", "use letters, digits and underscores")
    return Name(name)


@dataclass(frozen=True, eq=False, repr=False)
class _Handle:
    name: Name
    pipeline: Pipeline

    def __repr__(self) -> str:
        return f"the {type(self).__name__.lower()} {self.name}"


class Queue(_Handle):
    """A bounded FIFO of mbufs."""


class Notify(_Handle):
    """A one-bit latch between two streams."""


class Slot(_Handle):
    """A cell in a task's blob, which holds an mbuf's handle at run time."""


H = TypeVar("H", bound=_Handle)


class Pipeline:
    """A model that the AICPU feeds from queues. `serve` builds the usual one."""

    def __init__(self, name: str) -> None:
        self.name, self.loc = _name(name), _here()
        self.cases: list[CaseMaker] = []
        self.kernel: Kernel | None = None
        self.declarations: list[Step] = []
        self.streams: list[Stream] = []
        self._names: set[str] = set()
        self._outputs: list[str] = []

    def __repr__(self) -> str:
        return f"<pipeline {self.name}>"

    def _new(self, kind: type[H], name: str, exact: bool = True) -> H:
        if exact and _name(name) in self._names:
            raise _refused(f"{self.name} has something called {name} already")
        handle = kind(Name(unused_name(name, self._names)), self)
        self._names.add(handle.name)
        return handle

    def _own(self, kind: type[H], value: Any) -> Name:
        if not isinstance(value, kind):
            raise _refused(f"expected a {kind.__name__.lower()}, not {value!r}")
        if value.pipeline is not self:
            raise _refused(f"{value!r} belongs to {value.pipeline.name}")
        return value.name

    def _all(self, kind: type[H], values: Any) -> tuple[Name, ...]:
        what = f"the {kind.__name__.lower()}s"
        return tuple(self._own(kind, each) for each in _listed(what, values))

    def _declare(self, op: str, *results: _Handle, **args: Any) -> None:
        names = tuple(each.name for each in results)
        self.declarations.append(Step(op, args, names, _here()))

    def queue(self, name: str, depth: int = 2) -> Queue:
        """It holds `depth` messages.

        It is an input if no task enqueues to it, and an output if none dequeues it.
        """
        depth = _whole("depth", depth)
        self._declare("queue", queue := self._new(Queue, name), depth=depth)
        return queue

    def notify(self, name: str, id: int | None = None) -> Notify:
        """Without an `id`, it takes a free one when the model is loaded."""
        args = {} if id is None else {"id": _whole("id", id)}
        self._declare("notify", notify := self._new(Notify, name), **args)
        return notify

    def stream(self, name: str) -> Stream:
        """The first stream is the model's head."""
        self.streams.append(stream := self._new(Stream, name))
        return stream

    def executor(
        self,
        kernel: Kernel,
        *,
        local: Sequence[str] = (),
        values: Mapping[str, Any] | None = None,
    ) -> tuple[Queue, Queue]:
        """Has the host run `kernel` for each request, and gives the request and response queues.

        `local` names the tensors that are on no queue. `values` gives the scalars, the dtype
        variables, `cores`, and the dims that are the same for all requests.
        """
        roles, names = _roles(kernel), tuple(map(_name, _listed("local", local)))
        if self.kernel:
            raise _refused(f"{self.name} has an executor already")
        if not (values is None or isinstance(values, Mapping)):
            raise _refused(f"values must be a dict by name, not {values!r}")
        given = {_name(k): _constant(k, v) for k, v in (values or {}).items()}
        self.kernel = kernel
        self._outputs = [k for k in roles if roles[k] is n.Role.OUT and k not in names]
        queues = [self._new(Queue, name, False) for name in ("requests", "responses")]
        name = Name(kernel.name)
        self._declare("executor", *queues, kernel=name, local=names, values=given)
        return queues[0], queues[1]

    def serve(
        self,
        kernel: Kernel,
        queues: Mapping[str, Queue | tuple[Queue, int] | None],
        *,
        values: Mapping[str, Any] | None = None,
        interval: int | None = None,
        offsets: Sequence[int] | None = None,
        leak_skipped: bool = False,
        cache: int = 0,
        timeout_ms: int = 0,
        drop_out: bool = False,
        version: int | None = None,
        mark_step: bool = True,
        overlap: bool = False,
    ) -> None:
        """Builds the standard two-stream chain around `kernel`.

        `queues` gives each tensor its queue, a queue and a fusion offset, or None. Several inputs
        are gathered if there is a `cache`, and otherwise dequeued as a batch. With `overlap`,
        a request is prepared before the one before it has left, and may get its status.
        """
        inputs, outputs, local = self._routes(kernel, queues)
        sources = list(dict.fromkeys(queue for queue, _ in inputs))
        aligns = interval is not None or offsets is not None
        for what, value in ("cache", cache), ("timeout_ms", timeout_ms):
            if _whole(what, value) < 0:
                raise _refused(f"{what} cannot be negative")
        if cache and aligns:
            raise _refused("inputs are either aligned by time or gathered, not both")
        if not cache and (timeout_ms or drop_out):
            raise _refused(
                "timeout_ms and drop_out are for a gather, which needs a cache"
            )
        requests, responses = self.executor(kernel, local=local, values=values)
        ready, taken = (
            self.notify(unused_name(k, self._names)) for k in ("ready", "taken")
        )
        entry, after = (
            self.stream(unused_name(k, self._names)) for k in ("entry", "next")
        )

        if mark_step:
            entry.mark_step()
        if cache and len(sources) > 1:
            slots = entry.gather(sources, cache, timeout_ms, drop_out)
        else:
            slots = entry.batch_dequeue(sources, interval, offsets, leak_skipped)
        given = [slots[sources.index(queue)] for queue, _ in inputs]
        results, request = entry.prepare(given, [at for _, at in inputs], version)
        entry.enqueue(requests, request)
        entry.record(ready)
        entry.wait(taken)
        entry.repeat()

        after.wait(ready)
        given, results = after.zero_copy(given), after.zero_copy(results)
        if overlap:
            after.record(taken)
        after.postprocess(after.dequeue(responses), given, results)
        after.batch_enqueue(outputs, results)
        if not overlap:
            after.record(taken)
        after.repeat()

    def _routes(
        self, kernel: Kernel, queues: Any
    ) -> tuple[list[tuple[Queue, int]], list[Queue], list[str]]:
        """The inputs with their fusion offsets, the outputs, and the tensors on no queue."""
        roles, inputs, outputs = _roles(kernel), [], []
        if not isinstance(queues, Mapping):
            raise _refused(f"queues must be a dict by the names {listing(list(roles))}")
        for name in queues:
            if name not in roles:
                hint = suggestion(str(name), roles)
                raise _refused(f"{kernel.name} has no tensor {name}", hint)
        for name, role in roles.items():
            if name not in queues:
                raise _refused(f"{name} has no queue", "give it one, or None")
            if (route := queues[name]) is None:
                continue
            fused = (
                role is not n.Role.OUT and isinstance(route, tuple) and len(route) == 2
            )
            queue, offset = route if fused else (route, 0)
            self._own(Queue, queue)
            if role is n.Role.OUT:
                outputs.append(queue)
            else:
                inputs.append((queue, offset))
        if not inputs:
            raise _refused(f"{kernel.name} needs an input that comes from a queue")
        return inputs, outputs, [name for name in roles if queues[name] is None]

    @overload
    def case(self, function: F, /) -> F: ...

    @overload
    def case(self, /, **params: Any) -> Callable[[F], F]: ...

    def case(self, function: Any = None, /, **params: Any) -> Any:
        """Registers a function of `rng` and each combination of `params` that gives Bursts."""
        register = register_cases(self.cases, params, _here())
        return register if function is None else register(function)


def _roles(kernel: Any) -> dict[str, n.Role]:
    if not isinstance(kernel, Kernel):
        raise _refused(f"expected a function marked @asc.kernel, not {kernel!r}")
    source = kernel.source
    declared = {arg.arg: source.annotation(arg) for arg in source.parameters}
    return {k: v.role for k, v in declared.items() if isinstance(v, TensorAnnotation)}


def _constant(name: str, value: Any) -> Name | int | float:
    if isinstance(value, DType):
        return Name(value.name)
    if isinstance(value, (numbers.Integral, np.bool_)):
        return int(value)
    if isinstance(value, numbers.Real) and np.isfinite(float(value)):
        return float(value)
    raise _refused(f"{name} must be a finite number or a dtype, not {value!r}")


class Stream(_Handle):
    """Runs its tasks in order. Each method adds one, and gives the slots that it fills."""

    def __init__(self, name: Name, pipeline: Pipeline) -> None:
        super().__init__(name, pipeline)
        self.loc = _here()
        self.tasks: list[Step] = []

    def _add(self, op: str, fills: Iterable[str] = (), /, **args: Any) -> list[Slot]:
        slots = [self.pipeline._new(Slot, name, False) for name in fills]
        names = tuple(slot.name for slot in slots)
        self.tasks.append(Step(op, args, names, _here(), self.name))
        return slots

    def dequeue(self, queue: Queue) -> Slot:
        name = self.pipeline._own(Queue, queue)
        return self._add("dequeue", [f"{name}_slot"], queue=name)[0]

    def enqueue(self, queue: Queue, slot: Slot) -> None:
        own = self.pipeline._own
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
        names = self.pipeline._all(Queue, queues)
        given = () if offsets is None else _wholes("offsets", offsets)
        # The AICPU aligns only if it has offsets.
        given = given or (0,) * len(names) * (interval is not None)
        return self._add(
            "batch_dequeue",
            (f"{name}_slot" for name in names),
            queues=names,
            interval=_whole("interval", interval or 0),
            offsets=given,
            **({"leak_skipped": 1} if _whole("leak_skipped", leak_skipped) else {}),
        )

    def batch_enqueue(self, queues: Sequence[Queue], slots: Sequence[Slot]) -> None:
        own = self.pipeline._all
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
        names = self.pipeline._all(Queue, queues)
        return self._add(
            "gather",
            (f"{name}_slot" for name in names),
            queues=names,
            cache=_whole("cache", cache),
            timeout_ms=_whole("timeout_ms", timeout_ms),
            drop_out=_whole("drop_out", drop_out),
        )

    def prepare(
        self,
        inputs: Sequence[Slot],
        offsets: Sequence[int] | None = None,
        version: int | None = None,
    ) -> tuple[list[Slot], Slot]:
        """Allocates the kernel's outputs and a request, and gives their slots.

        `offsets` pick each input within a fused mbuf. The version is 2 if an output needs it.
        """
        if not self.pipeline.kernel:
            raise _refused("prepare needs an executor", "call .executor(kernel) first")
        if version is not None and _whole("version", version) not in (1, 2):
            raise _refused(f"version must be 1 or 2, not {version}")
        names = self.pipeline._all(Slot, inputs)
        *outputs, request = self._add(
            "prepare",
            (f"{name}_slot" for name in (*self.pipeline._outputs, "request")),
            inputs=names,
            offsets=_wholes(
                "offsets", [0] * len(names) if offsets is None else offsets
            ),
            version=None if version is None else int(version),
        )
        return outputs, request

    def postprocess(
        self, response: Slot, inputs: Sequence[Slot], outputs: Sequence[Slot]
    ) -> None:
        """Describes the outputs, and frees the response and the inputs. It has prepare's version."""
        if not self.pipeline.kernel:
            raise _refused(
                "postprocess needs an executor", "call .executor(kernel) first"
            )
        self._add(
            "postprocess",
            response=self.pipeline._own(Slot, response),
            inputs=self.pipeline._all(Slot, inputs),
            outputs=self.pipeline._all(Slot, outputs),
        )

    def zero_copy(self, slots: Sequence[Slot]) -> list[Slot]:
        """Copies the handles, so that the slots can be filled again."""
        names = self.pipeline._all(Slot, slots)
        copies = (f"{name.removesuffix('_slot')}_copy" for name in names)
        return self._add("zero_copy", copies, slots=names)

    def record(self, notify: Notify) -> None:
        self._add("record", notify=self.pipeline._own(Notify, notify))

    def wait(self, notify: Notify) -> None:
        self._add("wait", notify=self.pipeline._own(Notify, notify))

    def repeat(self) -> None:
        """Jumps to the stream's first task."""
        self._add("repeat")

    def mark_step(
        self, groups: int = 1, index: int = 0, policy: int = 0, dump_step: str = ""
    ) -> None:
        """Sets the step that dequeued mbufs get, as replica `index` of `groups`."""
        if not isinstance(dump_step, str):
            raise _refused(f"dump_step must be a string, not {dump_step!r}")
        self._add(
            "mark_step",
            groups=_whole("groups", groups),
            index=_whole("index", index),
            policy=_whole("policy", policy),
            dump_step=str(dump_step),
        )
