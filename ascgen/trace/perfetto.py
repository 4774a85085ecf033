"""A timeline in the Trace Event format, which Perfetto opens: a process for each rank."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

from ascgen.sim.ordering.access import PER_KIND
from ascgen.trace.bars import Bar
from ascgen.trace.links import Links
from ascgen.trace.report import CAVEAT, Report
from ascgen.trace.steps import LaneKey, Statement

VERSION = 1

Event = dict[str, Any]


def _slice(name: str, start: float, end: float, **more: Any) -> Event:
    # In whole nanoseconds, as Perfetto keeps them, or neighbours could overlap.
    first, last = round(start), round(end)
    times = {"ts": first / 1000, "dur": (last - first) / 1000}
    return {"ph": "X", "name": name, **times, **more}


class _Events:
    def __init__(self, report: Report) -> None:
        self._timeline = report.timeline
        self._links = links = Links(report.timeline)
        # Perfetto drops slices that overlap on one thread, so each track of a lane gets its own.
        tracks = (
            (key, track)
            for key, bars in self._timeline.lanes.items()
            for track in range(max((links.tracks[bar] for bar in bars), default=0) + 1)
        )
        self._threads = {track: tid for tid, track in enumerate(tracks, 1)}
        self._text = functools.cache(report.source)

    def _source(self, statement: Statement) -> Event:
        loc = statement.loc
        return {"line": f"{loc.file}:{loc.line}", "source": self._text(loc)}

    def _thread(self, key: LaneKey, bar: Bar) -> Event:
        return {"pid": key.rank + 1, "tid": self._threads[key, self._links.tracks[bar]]}

    def names(self) -> Iterator[Event]:
        def named(what: str, name: str, order: int, **ids: int) -> Iterator[Event]:
            yield {"ph": "M", "name": f"{what}_name", **ids, "args": {"name": name}}
            args = {"sort_index": order}
            yield {"ph": "M", "name": f"{what}_sort_index", **ids, "args": args}

        yield from named("process", "estimated timeline", 0, pid=0)
        yield from named("thread", "critical path", 0, pid=0, tid=0)
        for rank in range(self._timeline.ranks):
            name = f"rank {rank} (estimated)"
            yield from named("process", name, rank + 1, pid=rank + 1)
        for (key, track), tid in self._threads.items():
            name = f"{self._timeline.core_name(key)} {key.name}".lstrip()
            name += f" #{track + 1}" if track else ""
            yield from named("thread", name, tid, pid=key.rank + 1, tid=tid)

    def bars(self) -> Iterator[Event]:
        for key, bars in self._timeline.lanes.items():
            for bar in bars:
                args = self._source(bar.statement)
                if bar.size:
                    args["bytes"] = bar.size
                if bar.peer is not None:
                    args["peer"] = bar.peer
                if parts := bar.parts:
                    times = parts._asdict() | {"issue_to_arrival": sum(parts)}
                    args |= {f"{k}_us": round(ns / 1000, 4) for k, ns in times.items()}
                kind = "stall" if bar.stalls else "work"
                event = _slice(bar.name, bar.start, bar.end, cat=kind, args=args)
                yield event | self._thread(key, bar)

    def arrows(self) -> Iterator[Event]:
        for number, arrow in enumerate(self._links.arrows, 1):
            for bar, time, end in (
                (arrow.source, arrow.leaves, "out"),
                (arrow.target, arrow.arrives, "in"),
            ):
                statement, thread = bar.statement, self._thread(
                    bar.steps[0].lane.key, bar
                )
                flow = {"bind_id": number, f"flow_{end}": True}
                args = self._source(statement)
                event = _slice(statement.name, time, time, cat="order", args=args)
                yield event | thread | flow

    def path(self) -> Iterator[Event]:
        for step in self._timeline.path:
            rank, core, pipe = step.lane.key
            args = self._source(step.statement) | {"rank": rank}
            if kind := self._timeline.kind_name(step.lane.key):
                args[kind], pipe = core and core % PER_KIND, f"{kind} {pipe}"
            else:
                args["core"] = core
            name = f"{pipe}: {step.statement.name}"
            event = _slice(name, step.start, step.end, cat="path", args=args)
            yield event | {"pid": 0, "tid": 0}


def perfetto(report: Report) -> bytes:
    timeline, events = report.timeline, _Events(report)
    about = {
        "ascgen_trace_version": VERSION,
        "title": f"{report.title}; {report.setting}",
        "note": CAVEAT,
        "estimated_us": timeline.time / 1000,
        "costs": dataclasses.asdict(timeline.costs),
        "traffic": [
            {"from": src, "to": dst, "rdma": rdma, "bytes": size}
            for (src, dst, rdma), size in sorted(timeline.traffic().items())
        ],
    }
    for memory in timeline.memories():
        about[memory.name.lower()] = [
            {"function": function, "name": name, "offset": offset, "bytes": size}
            for function, name, offset, size, _ in timeline.buffers(memory)
        ]
    encode = json.JSONEncoder(separators=(",", ":")).encode
    parts = events.names(), events.bars(), events.arrows(), events.path()
    lines = ",\n".join(encode(event) for part in parts for event in part)
    tail = f'"displayTimeUnit":"ns","otherData":{encode(about)}'
    return f'{{"traceEvents":[\n{lines}\n],{tail}}}\n'.encode()
