"""Runs bursts through a pipeline: its streams, the executor and its clients move one at a time."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from ascgen.ir.diagnostics import HazardError
from ascgen.pipelines import reports
from ascgen.pipelines.messages import HEAD, Burst, BurstResult, Message, delivered
from ascgen.pipelines.nodes import Pipeline, Stream
from ascgen.pipelines.sim.executor import Executor
from ascgen.pipelines.sim.mbufs import Mbuf, Queues, Suspended
from ascgen.pipelines.sim.model import Model
from ascgen.pipelines.tasks import MESSAGE_QUEUE_DEPTH

Actor = Callable[[], None]  # makes one move, or raises Suspended

_SCHEDULES = "round robin", "outputs lag", "inputs lag"


def schedule_name(seed: int) -> str:
    return _SCHEDULES[seed] if seed < len(_SCHEDULES) else "random order"


class Scheduler:
    """One load of `pipeline`."""

    def __init__(
        self, pipeline: Pipeline, executor: Executor | None, seed: int
    ) -> None:
        depths = {name: step["depth"] for name, step in pipeline.queues.items()}
        if pipeline.executor:
            depths |= dict.fromkeys(pipeline.executor.results, MESSAGE_QUEUE_DEPTH)
        self.pipeline, self.executor, self.seed = pipeline, executor, seed
        self._delivered: dict[str, list[Message]] = {}
        self._queues = Queues(depths)
        self._model = Model(pipeline, self._queues)
        self._unsent = {name: deque[Message]() for name in pipeline.inputs}
        self._places = dict.fromkeys(pipeline.streams, 0)
        self._streams = {self._stream(each): each for each in pipeline.streams}
        # From the source of the data to its sink.
        self._actors = [
            *map(self._producer, pipeline.inputs),
            *self._streams,
            *([self._host(executor)] if executor else []),
            *map(self._consumer, pipeline.outputs),
        ]
        self._draw = random.Random(seed).random

    def feed(self, burst: Burst) -> BurstResult:
        """Raises HazardError at the first hazard."""
        model = self._model
        try:
            self._burst(burst)
            waits = self._check_rest()
        except HazardError as error:
            notes = tuple(model.failures.values())
            raise HazardError(
                replace(d, notes=(*notes, *d.notes)) for d in error.diagnostics
            ) from None
        queued = sum(map(len, self._queues.held.values()))
        queued += sum(map(len, self._unsent.values()))
        left = queued + len(model.owned) - len(model.displaced)
        refusals = self.executor.take_refusals() if self.executor else []
        return BurstResult(self._delivered, left, len(model.displaced), refusals, waits)

    def _burst(self, burst: Burst) -> None:
        self._delivered = {name: [] for name in self.pipeline.outputs}
        self._model.now += burst.after_ms
        for name, given in burst.inputs.items():
            if name in self._unsent:
                self._unsent[name] += given
                self._queues.wake(f"{name} has more")
            elif self.executor:
                self.executor.residents[name] = given
        asleep = self._queues.asleep
        while awake := [actor for actor in self._actors if actor not in asleep]:
            for actor in self._choose(awake):
                try:
                    actor()
                except Suspended as suspended:
                    asleep[actor] = suspended.names

    def _choose(self, awake: list[Actor]) -> list[Actor]:
        match schedule_name(self.seed):
            case "round robin":
                return awake
            case "outputs lag":
                return awake[:1]
            case "inputs lag":
                return awake[-1:]
        return [awake[int(self._draw() * len(awake))]]

    def _check_rest(self) -> list[str]:
        """Nothing can move. That is no fault if a stream is waiting for input, or all have ended."""
        waits: list[reports.Wait] = []
        for actor, stream in self._streams.items():
            for name in list(self._queues.asleep[actor])[:1]:
                waits.append(reports.Wait(stream.tasks[self._places[stream]], name))
        if waits and not any(wait.name in self._unsent for wait in waits):
            raise HazardError([reports.deadlock(self.pipeline, waits)])
        for slot, mbuf in self._model.slots.items():
            if not waits and mbuf in self._model.owned:
                raise HazardError([reports.left_at_end(self.pipeline, slot)])
        ended = [s.name for s, at in self._places.items() if at == len(s.tasks)]
        return [*map(str, waits), *map(reports.ends, ended)]

    def _stream(self, stream: Stream) -> Actor:
        def move() -> None:
            if (place := self._places[stream]) == len(stream.tasks):
                raise Suspended()
            self._model.run(task := stream.tasks[place])
            self._places[stream] = 0 if task.op == "repeat" else place + 1

        return move

    def _producer(self, name: str) -> Actor:
        def move() -> None:
            if not (unsent := self._unsent[name]):
                raise Suspended(f"{name} has more")
            head = {field: getattr(unsent[0], field) for field in HEAD}
            self._queues.give(name, Mbuf(head, unsent[0].tensors))
            unsent.popleft()

        return move

    def _consumer(self, name: str) -> Actor:
        def move() -> None:
            mbuf = self._queues.take(name)
            self._delivered[name].append(delivered(mbuf.tensors, mbuf.head))

        return move

    def _host(self, executor: Executor) -> Actor:
        requests, responses = executor.signature.executor.results
        mbuf: Mbuf | None = None

        def move() -> None:
            nonlocal mbuf
            if mbuf is None:
                mbuf = self._queues.take(requests)
            elif mbuf.request:
                mbuf = executor.answer(mbuf)
            else:
                self._queues.give(responses, mbuf)
                mbuf = None

        return move
