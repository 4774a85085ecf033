"""The static check: it visits every state that a pipeline's streams can reach, in any order.

An input queue may deliver at any time, and an output queue has room sooner or later. Data is
left out, so there are few states, and they cover any number of requests.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ascgen.ir.diagnostics import Diagnostic, HazardError
from ascgen.pipelines import reports
from ascgen.pipelines.nodes import Pipeline, Step
from ascgen.pipelines.tasks import MESSAGE_QUEUE_DEPTH, UNBOUNDED

MAX_STATES = 200_000


class _MbufId(NamedTuple):
    origin: str  # the slot that it was first put in
    serial: int


class _Mbuf(NamedTuple):
    """One that the model owns. A request `needs` the mbufs whose addresses it carries."""

    id: _MbufId
    needs: tuple[_MbufId, ...] = ()
    described: bool = True


class _Move(NamedTuple):
    """What a stream does at once. A batch is not atomic: it takes one move for each queue."""

    task: Step
    position: int = 0  # in the batch
    queue: str = ""


_UNSET, _NULL = "unset", "null"
# A slot holds one of those two, an mbuf, or the task that freed or enqueued its mbuf.
_Content = str | _Mbuf | Step


class _State(NamedTuple):
    places: tuple[int, ...]  # of each stream, among its moves
    slots: tuple[_Content, ...]
    levels: tuple[int, ...]  # of each notify and each queue within the model
    requests: tuple[_Mbuf, ...] = ()
    running: _Mbuf | None = None
    answered: tuple[_Mbuf, ...] = ()  # the requests whose responses are in the queue
    # A model has one status: each dequeue adds to it, each enqueue stamps it on the mbuf, and
    # prepare clears it. These are the mbufs for which it is right, or None while it is clear.
    status: frozenset[_MbufId] | None = None


class Verdict(NamedTuple):
    """`wrong_status` is the warning that an mbuf may leave with a status that is not its own."""

    found: list[Diagnostic]
    states: int
    complete: bool
    wrong_status: Diagnostic | None


def explore(pipeline: Pipeline) -> Verdict:
    return _Explorer(pipeline).run()


def _moves(task: Step) -> list[_Move]:
    if task.op == "batch_enqueue" and not task["queues"]:
        return []
    queues = task.queues_read + task.queues_written or ("",)
    return [_Move(task, position, queue) for position, queue in enumerate(queues)]


class _Explorer:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.moves = [
            [move for task in stream.tasks for move in _moves(task)]
            for stream in pipeline.streams
        ]
        outside = {*pipeline.inputs, *pipeline.outputs}
        self.limits = dict.fromkeys(pipeline.notifies, 1) | {
            name: step["depth"]
            for name, step in pipeline.queues.items()
            if name not in outside
        }
        self.found: dict[str, Diagnostic] = {}
        self.wrong_senders: set[Step] = set()  # that may enqueue a wrong status

    def run(self) -> Verdict:
        slots = (_UNSET,) * len(self.pipeline.slot_owners)
        start = _State((0,) * len(self.moves), slots, (0,) * len(self.limits))
        before: dict[_State, list[_State]] = {start: []}
        can_move: list[list[_State]] = [[] for _ in self.moves]
        work = deque([start])
        while work and len(before) < MAX_STATES:
            state = work.popleft()
            for after in self._successors(state, can_move):
                if after not in before:
                    work.append(after)
                before.setdefault(after, []).append(state)
        if not (work or self.found):
            self._find_deadlock(before, can_move)
        if not self.found:
            for diagnostic in _placeholder_faults(self.pipeline):
                self._report(diagnostic)
        senders = [task for task in self.pipeline.tasks if task in self.wrong_senders]
        warning = reports.wrong_status(self.pipeline, senders[-1]) if senders else None
        return Verdict(list(self.found.values()), len(before), not work, warning)

    def _successors(
        self, state: _State, can_move: list[list[_State]]
    ) -> Iterator[_State]:
        ended = 0
        for stream, moves in enumerate(self.moves):
            if state.places[stream] == len(moves):
                can_move[stream].append(state)  # to end is no deadlock
                ended += 1
                continue
            try:
                if (transition := _Transition(self, state)).move_stream(stream):
                    can_move[stream].append(state)
                    yield transition.state()
            except HazardError as error:
                self._report(error.diagnostics[0])
        if (transition := _Transition(self, state)).move_executor():
            yield transition.state()
        if ended == len(self.moves):
            for slot, content in transition.slots.items():
                if isinstance(content, _Mbuf):
                    self._report(reports.left_at_end(self.pipeline, slot))

    def _report(self, diagnostic: Diagnostic) -> None:
        """Breadth first, so the first of each code is the one with the shortest history."""
        self.found.setdefault(diagnostic.code, diagnostic)

    def _find_deadlock(
        self, before: dict[_State, list[_State]], can_move: list[list[_State]]
    ) -> None:
        """A stream is stuck in a state from which no path leads to a move of its own."""
        stuck: dict[_State, list[int]] = {}
        for stream, movable in enumerate(can_move):
            live, work = set(movable), list(movable)
            while work:
                fresh = [each for each in before[work.pop()] if each not in live]
                live.update(fresh)
                work += fresh
            for state in before.keys() - live:
                stuck.setdefault(state, []).append(stream)
        if stuck:
            state = max(before, key=lambda each: len(stuck.get(each, ())))
            waits = []
            for stream in stuck[state]:
                move = self.moves[stream][state.places[stream]]
                waits.append(reports.Wait(move.task, move.queue or move.task["notify"]))
            self._report(reports.deadlock(self.pipeline, waits))


def _placeholder_faults(pipeline: Pipeline) -> Iterator[Diagnostic]:
    """A gather fills all gaps of a group with one mbuf, which holds one empty tensor."""
    # For each slot that may hold it, what frees or enqueues it.
    releases: dict[str, _Move] = {}
    for task in pipeline.tasks:
        released = {}
        if task.op == "prepare":
            for slot, offset in zip(task["inputs"], task["offsets"], strict=True):
                if offset and _gaps(gather := pipeline.producer(slot)):
                    yield reports.fused_placeholder(gather, task, slot)
        elif task.op == "postprocess":
            released = dict.fromkeys(task["inputs"], _Move(task))
        elif task.queues_written:
            released = dict(zip(task.slots_used, _moves(task), strict=True))
        for slot, move in released.items():
            if _gaps(pipeline.producer(slot)) > 1:
                releases[pipeline.origin(slot)] = move
    if len(moves := list(dict.fromkeys(releases.values()))) > 1:
        gather = pipeline.slot_owners[next(iter(releases))]
        yield reports.shared_placeholder(gather, moves[1].task)


def _gaps(task: Step) -> int:
    """The most mbufs that a group can lack when `task` hands it on."""
    if task.op != "gather" or task["drop_out"]:
        return 0
    return len(task.results) - 1 if task["cache"] or task["timeout_ms"] else 0


class _Transition:
    """A copy of a state, which one move changes."""

    def __init__(self, explorer: _Explorer, state: _State) -> None:
        self.pipeline, self.limits = explorer.pipeline, explorer.limits
        self.moves, self.places = explorer.moves, list(state.places)
        self.slots = dict(zip(self.pipeline.slot_owners, state.slots, strict=True))
        self.levels = dict(zip(self.limits, state.levels, strict=True))
        self.requests, self.running = state.requests, state.running
        self.answered, self.status = state.answered, state.status
        self.wrong_senders = explorer.wrong_senders

    def state(self) -> _State:
        slots, levels = tuple(self.slots.values()), tuple(self.levels.values())
        executor = self.requests, self.running, self.answered
        return _State(tuple(self.places), slots, levels, *executor, self.status)

    def move_executor(self) -> bool:
        """The executor takes a request, or answers the one that it has."""
        if self.running:
            self.answered += (self.running,)
            self.running = None
            return len(self.answered) <= MESSAGE_QUEUE_DEPTH
        if self.requests:
            self.running, self.requests = self.requests[0], self.requests[1:]
        return bool(self.running)

    def move_stream(self, stream: int) -> bool:
        """Whether the stream's next move is possible. Raises HazardError if it is a fault."""
        task, position, queue = self.moves[stream][self.places[stream]]
        self.places[stream] = 0 if task.op == "repeat" else self.places[stream] + 1
        if task.queues_read:
            return self._dequeue(task, queue, position)
        elif queue:
            return self._enqueue(task, queue, task.slots_used[position])
        elif task.op == "wait":
            return self._add(task["notify"], -1)
        elif task.op == "record" and not self._add(task["notify"], 1):
            raise HazardError([reports.lost_notify(self.pipeline, task)])
        elif task.op == "zero_copy":
            for source, copy in zip(task["slots"], task.results, strict=True):
                if self.slots[source] == _UNSET:
                    raise HazardError([reports.unfilled(self.pipeline, task, source)])
                self._store(task, copy, self.slots[source])
        elif task.op == "prepare":
            self._prepare(task)
        elif task.op == "postprocess":
            self._postprocess(task)
        return True

    def _add(self, name: str, change: int) -> bool:
        if name not in self.levels:
            return True
        self.levels[name] += change
        return bool(0 <= self.levels[name] <= self.limits[name])

    def _owned(self, task: Step, slot: str, verb: str) -> _Mbuf:
        content = self.slots[slot]
        if isinstance(content, _Mbuf):
            return content
        if isinstance(content, Step):
            raise HazardError([reports.gone(task, verb, slot, content)])
        raise HazardError([reports.unfilled(self.pipeline, task, slot)])

    def _store(self, task: Step, slot: str, content: _Content) -> None:
        old, self.slots[slot] = self.slots[slot], content
        if isinstance(old, _Mbuf) and old not in self.slots.values():
            raise HazardError([reports.overwritten(self.pipeline, task, slot)])

    def _fill(
        self, task: Step, slot: str, *needs: _MbufId, described: bool = True
    ) -> _Mbuf:
        taken = {each.id for each in self.slots.values() if isinstance(each, _Mbuf)}
        serial = next(i for i in itertools.count() if (slot, i) not in taken)
        self._store(task, slot, mbuf := _Mbuf(_MbufId(slot, serial), needs, described))
        return mbuf

    def _replace(self, mbuf: _Mbuf, content: _Content) -> None:
        self.slots = {k: content if v == mbuf else v for k, v in self.slots.items()}

    def _check_answered(self, task: Step, verb: str, slot: str, mbuf: _Mbuf) -> None:
        for request in (*self.requests, self.running, *self.slots.values()):
            if isinstance(request, _Mbuf) and mbuf.id in request.needs:
                raise HazardError([reports.still_needed(task, verb, slot)])

    def _dequeue(self, task: Step, queue: str, index: int) -> bool:
        """The mbufs of one batch share a status, and so do a response and those of its request."""
        sharing = self.status or frozenset()
        if queue == self.pipeline.responses:
            if not self.answered:
                return False
            sharing = frozenset(self.answered[0].needs)
            self.answered = self.answered[1:]
        elif not self._add(queue, -1):
            return False
        is_own = self.status is None or (
            index > 0 and self._has_status(self.slots[task.results[index - 1]])
        )
        # These two also dequeue mbufs that they skip, or keep for later.
        takes_others = task.op == "gather" or task.may_skip
        mbuf = self._fill(task, task.results[index])
        self.status = frozenset()
        if is_own and not takes_others:
            self.status = sharing | {mbuf.id}
        return True

    def _has_status(self, content: _Content) -> bool:
        """Whether the model's status is that of this mbuf's request, and of no other."""
        return isinstance(content, _Mbuf) and content.id in (self.status or ())

    def _enqueue(self, task: Step, queue: str, slot: str) -> bool:
        mbuf = self._owned(task, slot, "enqueue")
        self._check_answered(task, "enqueue", slot, mbuf)
        if not mbuf.described:
            raise HazardError([reports.undescribed(task, slot)])
        # An output that prepare allocated gets the status of its response from the model alone.
        owner = self.pipeline.slot_owners[mbuf.id.origin]
        needs_status = owner.op == "prepare" and queue != self.pipeline.requests
        if (needs_status or self.status is not None) and not self._has_status(mbuf):
            self.wrong_senders.add(task)
        self._replace(mbuf, task)
        if queue != self.pipeline.requests:
            return self._add(queue, 1)
        self.requests += (mbuf,)
        return len(self.requests) <= MESSAGE_QUEUE_DEPTH

    def _prepare(self, task: Step) -> None:
        needs = [self._owned(task, slot, "read") for slot in task["inputs"]]
        for slot, size in zip(task.results, task["sizes"], strict=False):
            if task["version"] == 2 and size == 0:
                self._store(task, slot, _NULL)
            else:
                needs.append(self._fill(task, slot, described=False))
        self._fill(task, task.results[-1], *(each.id for each in needs))
        self.status = None

    def _postprocess(self, task: Step) -> None:
        for slot, flag in zip(task["outputs"], task["flags"], strict=True):
            if flag == UNBOUNDED:
                mbuf = self._fill(task, slot)
                if self.status and self._has_status(self.slots[task["response"]]):
                    self.status |= {mbuf.id}
            else:
                mbuf = self._owned(task, slot, "write to")
                self._check_answered(task, "write to", slot, mbuf)
                self._replace(mbuf, mbuf._replace(described=True))
        freed = (task["response"], *task["inputs"])
        for mbuf, slot in {self._owned(task, s, "free"): s for s in freed}.items():
            self._check_answered(task, "free", slot, mbuf)
            self._replace(mbuf, task)
