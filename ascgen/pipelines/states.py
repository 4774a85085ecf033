"""The static check: it visits every state that a pipeline's streams can reach, in any order.

An input queue may deliver at any time, and an output queue has room sooner or later. Data is
left out, so there are few states, and they cover any number of requests.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ascgen.ir.diagnostics import Diagnostic, HazardError
from ascgen.pipelines import reports
from ascgen.pipelines.nodes import (
    Pipeline,
    Step,
    given_to,
    skips,
    slots_used,
    taken_from,
)
from ascgen.pipelines.tasks import MESSAGE_QUEUE_DEPTH, UNBOUNDED

MOST_STATES = 200_000


_Key = tuple[str, int]  # an mbuf's origin and serial


class _Mbuf(NamedTuple):
    """One that the model owns. A request `needs` the mbufs whose addresses it carries."""

    origin: str
    serial: int
    needs: tuple[_Key, ...] = ()
    described: bool = True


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
    status: frozenset[_Key] | None = None


@dataclass(frozen=True)
class Verdict:
    """`wrong_status` is the warning that an mbuf may leave with a status that is not its own."""

    found: list[Diagnostic]
    states: int
    complete: bool
    wrong_status: Diagnostic | None


def explore(pipeline: Pipeline) -> Verdict:
    return _Explorer(pipeline).run()


def _moves(task: Step) -> list[tuple[Step, int]]:
    """A batch is not atomic: it takes one move for each queue."""
    count = len(taken_from(task) + given_to(task))
    return [(task, index) for index in range(count or task.op != "batch_enqueue")]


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
        self.misstamping: set[Step] = set()

    def run(self) -> Verdict:
        start = _State(
            (0,) * len(self.moves),
            (_UNSET,) * len(self.pipeline.homes),
            (0,) * len(self.limits),
        )
        before: dict[_State, list[_State]] = {start: []}
        can_move: list[list[_State]] = [[] for _ in self.moves]
        work = deque([start])
        while work and len(before) < MOST_STATES:
            state = work.popleft()
            for after in self._successors(state, can_move):
                if after not in before:
                    work.append(after)
                before.setdefault(after, []).append(state)
        if not (work or self.found):
            self._find_deadlock(before, can_move)
        if not self.found:
            self._check_stand_in()
        warning = None
        if tasks := [task for task in self.pipeline.tasks if task in self.misstamping]:
            warning = reports.wrong_status(self.pipeline, tasks[-1])
        return Verdict(list(self.found.values()), len(before), not work, warning)

    def _tasks(self, state: _State) -> Iterator[Step]:
        for moves, place in zip(self.moves, state.places, strict=True):
            if place < len(moves):
                yield moves[place][0]

    def _successors(
        self, state: _State, can_move: list[list[_State]]
    ) -> Iterator[_State]:
        for stream, moves in enumerate(self.moves):
            move = _Move(self, state)
            if state.places[stream] == len(moves):
                can_move[stream].append(state)  # to end is no deadlock
                continue
            try:
                if move.make(stream):
                    can_move[stream].append(state)
                    yield move.state()
            except HazardError as error:
                self._report(error.diagnostics[0])
        move = _Move(self, state)
        if move.execute():
            yield move.state()
        if not any(self._tasks(state)):
            for slot, content in move.slots.items():
                if isinstance(content, _Mbuf):
                    self._report(reports.left_at_end(self.pipeline, slot))

    def _report(self, diagnostic: Diagnostic) -> None:
        """Breadth first, so the first of each code is the one with the shortest history."""
        self.found.setdefault(diagnostic.code, diagnostic)

    def _check_stand_in(self) -> None:
        """A gather fills all gaps of a group with one mbuf, which holds one empty tensor."""
        pipeline, ends = self.pipeline, dict[str, tuple[Step, int]]()
        for task in pipeline.tasks:
            if task.op == "prepare":
                for slot, offset in zip(task["inputs"], task["offsets"], strict=True):
                    home = pipeline.homes[pipeline.origin(slot)]
                    if offset and _gaps(home):
                        self._report(reports.fused_stand_in(home, task, slot))
            freed = task["inputs"] if task.op == "postprocess" else ()
            for index, slot in enumerate(slots_used(task) if given_to(task) else freed):
                if _gaps(pipeline.homes[origin := pipeline.origin(slot)]) > 1:
                    ends[origin] = task, 0 if freed else index
        if len(users := list(dict.fromkeys(ends.values()))) > 1:
            gather = pipeline.homes[next(iter(ends))]
            self._report(reports.shared_stand_in(gather, users[1][0]))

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
                task, index = self.moves[stream][state.places[stream]]
                names = taken_from(task) + given_to(task) or (task["notify"],)
                waits.append((task, names[index]))
            self._report(reports.deadlock(self.pipeline, waits))


def _gaps(task: Step) -> int:
    """The most mbufs that a group can lack when `task` hands it on."""
    if task.op != "gather" or task["drop_out"]:
        return 0
    return len(task.results) - 1 if task["cache"] or task["timeout_ms"] else 0


class _Move:
    """One state, open to change."""

    def __init__(self, explorer: _Explorer, state: _State) -> None:
        self.pipeline, self.limits = explorer.pipeline, explorer.limits
        self.moves, self.places = explorer.moves, list(state.places)
        self.slots = dict(zip(self.pipeline.homes, state.slots, strict=True))
        self.levels = dict(zip(self.limits, state.levels, strict=True))
        self.requests, self.running = state.requests, state.running
        self.answered, self.status = state.answered, state.status
        self.misstamping = explorer.misstamping

    def state(self) -> _State:
        slots, levels = tuple(self.slots.values()), tuple(self.levels.values())
        executor = self.requests, self.running, self.answered
        return _State(tuple(self.places), slots, levels, *executor, self.status)

    def execute(self) -> bool:
        """The executor takes a request, or answers the one that it has."""
        if self.running:
            self.answered += (self.running,)
            self.running = None
            return len(self.answered) <= MESSAGE_QUEUE_DEPTH
        if self.requests:
            self.running, self.requests = self.requests[0], self.requests[1:]
        return bool(self.running)

    def make(self, stream: int) -> bool:
        """Whether the stream's next move is possible. Raises HazardError if it is a fault."""
        task, index = self.moves[stream][self.places[stream]]
        self.places[stream] = 0 if task.op == "repeat" else self.places[stream] + 1
        if queues := taken_from(task):
            return self._dequeue(task, queues[index], index)
        elif queues := given_to(task):
            return self._enqueue(task, queues[index], slots_used(task)[index])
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
        self,
        task: Step,
        slot: str,
        needs: tuple[_Key, ...] = (),
        described: bool = True,
    ) -> _Mbuf:
        taken = {each[:2] for each in self.slots.values() if isinstance(each, _Mbuf)}
        serial = next(i for i in itertools.count() if (slot, i) not in taken)
        self._store(task, slot, mbuf := _Mbuf(slot, serial, needs, described))
        return mbuf

    def _replace(self, mbuf: _Mbuf, content: _Content) -> None:
        self.slots = {k: content if v == mbuf else v for k, v in self.slots.items()}

    def _check_answered(self, task: Step, verb: str, slot: str, mbuf: _Mbuf) -> None:
        for request in (*self.requests, self.running, *self.slots.values()):
            if isinstance(request, _Mbuf) and mbuf[:2] in request.needs:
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
        takes_others = task.op == "gather" or skips(task)
        mbuf = self._fill(task, task.results[index])
        self.status = frozenset()
        if is_own and not takes_others:
            self.status = sharing | {mbuf[:2]}
        return True

    def _has_status(self, content: _Content) -> bool:
        """Whether the model's status is that of this mbuf's request, and of no other."""
        return isinstance(content, _Mbuf) and content[:2] in (self.status or ())

    def _enqueue(self, task: Step, queue: str, slot: str) -> bool:
        mbuf = self._owned(task, slot, "enqueue")
        self._check_answered(task, "enqueue", slot, mbuf)
        if not mbuf.described:
            raise HazardError([reports.undescribed(task, slot)])
        # An output that prepare allocated gets the status of its response from the model alone.
        home = self.pipeline.homes[mbuf.origin]
        needs_status = home.op == "prepare" and queue != self.pipeline.requests
        if (needs_status or self.status is not None) and not self._has_status(mbuf):
            self.misstamping.add(task)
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
        self._fill(task, task.results[-1], tuple(each[:2] for each in needs))
        self.status = None

    def _postprocess(self, task: Step) -> None:
        for slot, flag in zip(task["outputs"], task["flags"], strict=True):
            if flag == UNBOUNDED:
                mbuf = self._fill(task, slot)
                if self.status and self._has_status(self.slots[task["response"]]):
                    self.status |= {mbuf[:2]}
            else:
                mbuf = self._owned(task, slot, "write to")
                self._check_answered(task, "write to", slot, mbuf)
                self._replace(mbuf, mbuf._replace(described=True))
        freed = (task["response"], *task["inputs"])
        for mbuf, slot in {self._owned(task, s, "free"): s for s in freed}.items():
            self._check_answered(task, "free", slot, mbuf)
            self._replace(mbuf, task)
