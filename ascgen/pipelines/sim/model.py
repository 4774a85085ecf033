"""A loaded model: its state, and what each task does to it."""

from __future__ import annotations

import numpy as np

from ascgen.ir.diagnostics import HazardError
from ascgen.pipelines import reports
from ascgen.pipelines.messages import STATUS
from ascgen.pipelines.nodes import Pipeline, Step
from ascgen.pipelines.sim.gather_cache import GatherCache
from ascgen.pipelines.sim.mbufs import Mbuf, Queues, Request, Suspended, merge_status
from ascgen.pipelines.tasks import BOUNDED, UNBOUNDED

BAD_PARAMETER, DISCARDED = 21001, 21108
_STATUS_BASE = 500_000


class _Failed(Exception):
    """A task's error. The host turns on abnormal handling, so the stream goes on."""

    def __init__(self, code: int, why: str = "") -> None:
        self.code, self.why = code, why


class Model:
    """A task that raises Suspended is run again from its start, so its progress is kept here."""

    def __init__(self, pipeline: Pipeline, queues: Queues) -> None:
        self.pipeline, self.queues = pipeline, queues
        self.now = 0  # in milliseconds
        self.slots: dict[str, Mbuf | None] = {}
        self.owned: set[Mbuf] = set()
        self.displaced: set[Mbuf] = set()
        self.failures: dict[Step, str] = {}
        self._status = dict.fromkeys(STATUS, 0)
        self._step: int | None = None
        self._recorded: set[str] = set()
        self._dequeued: set[int] = set()
        self._enqueued = 0
        self._caches = {t: GatherCache(t) for t in pipeline.tasks_of("gather")}

    def run(self, task: Step) -> None:
        try:
            getattr(self, f"_{task.op}")(task)
        except _Failed as failure:
            self._status["code"] = self._status["code"] or _STATUS_BASE + failure.code
            if failure.why:
                note = f"{task} had failed with {failure.code}: {failure.why}"
                self.failures.setdefault(task, note)

    # Ownership

    def _held(self, task: Step, slot: str, verb: str) -> Mbuf:
        mbuf = self.slots.get(slot)
        if mbuf is None:
            raise HazardError([reports.unfilled(self.pipeline, task, slot)])
        if mbuf.gone:
            raise HazardError([reports.gone(task, verb, slot, mbuf.gone)])
        return mbuf

    def _store(self, task: Step, slot: str, mbuf: Mbuf | None) -> None:
        old, self.slots[slot] = self.slots.get(slot), mbuf
        if old in self.owned and old not in self.displaced:
            if old not in self.slots.values():
                raise HazardError([reports.overwritten(self.pipeline, task, slot)])

    def _own(self, mbuf: Mbuf) -> Mbuf:
        mbuf.gone = None
        self.owned.add(mbuf)
        return mbuf

    def _release(self, task: Step, mbuf: Mbuf) -> None:
        mbuf.gone = task
        self.owned.remove(mbuf)

    # Queues

    def _take(self, queue: str) -> Mbuf:
        # The slots that held it before it was enqueued stay stale, so it is a new object.
        sent = self.queues.take(queue)
        mbuf = self._own(Mbuf(sent.head, sent.tensors))
        merge_status(self._status, mbuf.head)
        if self._step is not None:
            mbuf.head["step"] = self._step
        return mbuf

    def _give(self, task: Step, queue: str, slot: str) -> None:
        mbuf = self._held(task, slot, "enqueue")
        if not mbuf.described:
            raise HazardError([reports.undescribed(task, slot)])
        mbuf.head.update({name: v for name, v in self._status.items() if v})
        self.queues.give(queue, mbuf)
        self._release(task, mbuf)

    def _dequeue(self, task: Step) -> None:
        self._store(task, task.results[0], self._take(task["queue"]))

    def _enqueue(self, task: Step) -> None:
        self._give(task, task["queue"], task["slot"])

    def _batch_enqueue(self, task: Step) -> None:
        for index in range(self._enqueued, len(task["queues"])):
            self._give(task, task["queues"][index], task["slots"][index])
            self._enqueued += 1
        self._enqueued = 0

    def _batch_dequeue(self, task: Step) -> None:
        while True:
            for index, slot in enumerate(task.results):
                if index not in self._dequeued:
                    self._store(task, slot, self._take(task["queues"][index]))
                    self._dequeued.add(index)
            behind = self._behind(task) if task["offsets"] else None
            if behind is None:
                self._dequeued.clear()
                return
            self.displaced.add(self._held(task, task.results[behind], "read"))
            self._dequeued.remove(behind)

    def _behind(self, task: Step) -> int | None:
        """The input to replace, if they are not aligned: the one with the smallest raw time."""
        times, aligned = [], []
        for queue, slot, offset in zip(
            task["queues"], task.results, task["offsets"], strict=True
        ):
            head = self._held(task, slot, "read").head
            time, again = head["time"] % (1 << 32), "and then it takes no new mbufs"
            if head["time"] != head["end_time"]:
                why = f"a message in {queue} has two different times, {again}"
                raise _Failed(BAD_PARAMETER, why)
            if time < offset:
                why = f"the time {time} in {queue} is below its offset, {offset}"
                raise _Failed(BAD_PARAMETER, f"{why}, {again}")
            times.append(time)
            aligned.append(time - offset)
        if max(aligned) - min(aligned) <= task["interval"]:
            return None
        return times.index(min(times))

    def _gather(self, task: Step) -> None:
        cache = self._caches[task]
        while True:
            group = cache.select(self.now)
            if group and (all(group) or not task["drop_out"]):
                break
            for mbuf in filter(None, group or ()):
                self._release(task, mbuf)
            index = cache.emptiest_input
            if not self.queues.held[task["queues"][index]]:
                raise Suspended(*task["queues"])
            cache.store(index, self._take(task["queues"][index]), self.now)
        placeholder = Mbuf(tensors=[np.zeros(0, np.float32)])
        placeholder.head["code"] = _STATUS_BASE + DISCARDED
        for slot, member in zip(task.results, group, strict=True):
            self._store(task, slot, member or self._own(placeholder))
        if not all(group):
            raise _Failed(DISCARDED)

    # Requests

    def _prepare(self, task: Step) -> None:
        inputs = [self._held(task, slot, "read") for slot in task["inputs"]]
        names = dict(zip(inputs, task["inputs"], strict=True))
        outputs: list[Mbuf | None] = []
        for slot, size in zip(task.results, task["sizes"], strict=False):
            output = None
            if size or task["version"] == 1:
                output = self._own(Mbuf(dict(inputs[0].head), described=False))
                names[output] = slot
            outputs.append(output)
            self._store(task, slot, output)
        head = dict(inputs[0].head)
        places = list(zip(inputs, task["offsets"], strict=True))
        for mbuf, offset in places:
            merge_status(head, mbuf.head)
            if offset >= len(mbuf.tensors):
                for output in filter(None, outputs):
                    self._release(task, output)
                why = f"the mbuf in {names[mbuf]} has no tensor at the fusion offset {offset}"
                raise _Failed(BAD_PARAMETER, why)
        request = Mbuf(head, request=Request(places, task["flags"], outputs, names))
        self._store(task, task.results[-1], self._own(request))
        self._status = dict.fromkeys(STATUS, 0)

    def _postprocess(self, task: Step) -> None:
        response = self._held(task, task["response"], "free")
        dynamic, static = iter(response.tensors), iter(task["descriptors"])
        for slot, flag in zip(task["outputs"], task["flags"], strict=True):
            if flag == UNBOUNDED:
                output = Mbuf(dict(response.head), [next(dynamic)])
                self._store(task, slot, self._own(output))
                continue
            output = self._held(task, slot, "write to")
            output.described = True
            if flag == BOUNDED:
                output.tensors = [next(dynamic)]
            else:
                kind = next(static)
                if not output.tensors:
                    output.tensors = [np.zeros(kind.shape, kind.dtype.numpy)]
        for mbuf in {response, *(self._held(task, s, "free") for s in task["inputs"])}:
            self._release(task, mbuf)

    # Control

    def _zero_copy(self, task: Step) -> None:
        for source, copy in zip(task["slots"], task.results, strict=True):
            if source not in self.slots:
                raise HazardError([reports.unfilled(self.pipeline, task, source)])
            self._store(task, copy, self.slots[source])

    def _record(self, task: Step) -> None:
        if task["notify"] in self._recorded:
            raise HazardError([reports.lost_notify(self.pipeline, task)])
        self._recorded.add(task["notify"])
        self.queues.wake(task["notify"])

    def _wait(self, task: Step) -> None:
        if task["notify"] not in self._recorded:
            raise Suspended(task["notify"])
        self._recorded.remove(task["notify"])

    def _repeat(self, task: Step) -> None:
        """The stream makes the jump. Nothing is reset or freed."""

    def _mark_step(self, task: Step) -> None:
        # Only modelRepeat advances the iteration, so it stays 0.
        self._step = (task["index"] - 1) % task["groups"]
