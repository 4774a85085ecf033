"""`asc.Pipeline`: its declarations, and the standard chain of tasks around a kernel."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ascgen.driver.compiled import PipelineBuilder
from ascgen.frontend.api.call_site import user_line
from ascgen.frontend.api.kernels import Kernel
from ascgen.frontend.api.tensors import TensorAnnotation
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import listing, suggestion
from ascgen.ir.types import DType
from ascgen.pipelines import nodes
from ascgen.pipelines.driver.stages import STAGES
from ascgen.pipelines.dsl.handles import (
    Handle,
    Notify,
    Queue,
    Scope,
    as_integer,
    as_list,
    as_name,
    refused,
)
from ascgen.pipelines.dsl.stream import Stream
from ascgen.pipelines.nodes import Name, Step


class Pipeline(PipelineBuilder):
    """A model that the AICPU feeds from queues. `serve` builds the usual one."""

    stages = STAGES

    def __init__(self, name: str) -> None:
        super().__init__(as_name(name))
        self._loc, self._scope = user_line(), Scope(name)
        self._declarations: list[Step] = []
        self._streams: list[Stream] = []

    def __repr__(self) -> str:
        return f"<pipeline {self.name}>"

    def draft(self) -> nodes.Pipeline:
        """Its IR so far, without the arguments that follow from the kernel."""
        streams = (nodes.Stream(s.name, tuple(s.tasks), s.loc) for s in self._streams)
        declarations = tuple(self._declarations)
        return nodes.Pipeline(self.name, declarations, tuple(streams), self._loc)

    def _declare(self, op: str, *results: Handle, **args: Any) -> None:
        names = tuple(each.name for each in results)
        self._declarations.append(Step(op, args, names, user_line()))

    def queue(self, name: str, depth: int = 2) -> Queue:
        """It holds `depth` messages.

        It is an input if no task enqueues to it, and an output if none dequeues it.
        """
        depth = as_integer("depth", depth)
        self._declare("queue", queue := self._scope.new(Queue, name), depth=depth)
        return queue

    def notify(self, name: str, id: int | None = None) -> Notify:
        """Without an `id`, it takes a free one when the model is loaded."""
        args = {} if id is None else {"id": as_integer("id", id)}
        self._declare("notify", notify := self._scope.new(Notify, name), **args)
        return notify

    def stream(self, name: str) -> Stream:
        """The first stream is the model's head."""
        self._streams.append(stream := self._scope.new(Stream, name))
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
        roles, names = _roles(kernel), tuple(map(as_name, as_list("local", local)))
        if self.kernel:
            raise refused(f"{self.name} has an executor already")
        if not (values is None or isinstance(values, Mapping)):
            raise refused(f"values must be a dict by name, not {values!r}")
        given = {as_name(k): _constant(k, v) for k, v in (values or {}).items()}
        self.kernel, scope = kernel, self._scope
        scope.outputs = [k for k in roles if roles[k] is n.Role.OUT and k not in names]
        requests = scope.new(Queue, scope.unused("requests"))
        responses = scope.new(Queue, scope.unused("responses"))
        args = {"kernel": Name(kernel.name), "local": names, "values": given}
        self._declare("executor", requests, responses, **args)
        return requests, responses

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
            if as_integer(what, value) < 0:
                raise refused(f"{what} cannot be negative")
        if cache and aligns:
            raise refused("inputs are either aligned by time or gathered, not both")
        if not cache and (timeout_ms or drop_out):
            message = "timeout_ms and drop_out are for a gather, which needs a cache"
            raise refused(message)
        requests, responses = self.executor(kernel, local=local, values=values)
        ready, taken = (self.notify(self._scope.unused(k)) for k in ("ready", "taken"))
        entry, after = (self.stream(self._scope.unused(k)) for k in ("entry", "next"))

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
            raise refused(f"queues must be a dict by the names {listing(list(roles))}")
        for name in queues:
            if name not in roles:
                hint = suggestion(str(name), roles)
                raise refused(f"{kernel.name} has no tensor {name}", hint)
        for name, role in roles.items():
            if name not in queues:
                raise refused(f"{name} has no queue", "give it one, or None")
            if (route := queues[name]) is None:
                continue
            is_pair = isinstance(route, tuple) and len(route) == 2
            queue, offset = route if is_pair and role is not n.Role.OUT else (route, 0)
            self._scope.name_of(Queue, queue)
            if role is n.Role.OUT:
                outputs.append(queue)
            else:
                inputs.append((queue, offset))
        if not inputs:
            raise refused(f"{kernel.name} needs an input that comes from a queue")
        return inputs, outputs, [name for name in roles if queues[name] is None]


def _roles(kernel: Any) -> dict[str, n.Role]:
    if not isinstance(kernel, Kernel):
        raise refused(f"expected a function marked @asc.kernel, not {kernel!r}")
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
    raise refused(f"{name} must be a finite number or a dtype, not {value!r}")
