"""A timeline as one HTML page that needs nothing else. The page's own files are in page/."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import itertools
import json
import string
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ascgen.hw.parts import GM, VECTORS_PER_CUBE
from ascgen.ir.diagnostics import Loc
from ascgen.ops.moves import COPIES
from ascgen.sim.ordering.access import PER_KIND
from ascgen.trace.bars import Bar
from ascgen.trace.costs import parameters
from ascgen.trace.links import Links
from ascgen.trace.report import CAVEAT, Report
from ascgen.trace.timeline import Timeline

VERSION = 4  # of the data in the page
_FILES = Path(__file__).with_name("page")
# Joined into one script, in this order.
_SCRIPTS = "text trace view choice arrows draw describe follow input tables start"
_ROWS = 12  # of a table of lines
_TICKS = 10  # in a nanosecond


def _ticks(ns: float) -> int:
    return round(ns * _TICKS)


class _Bars:
    """Bars, arrows and the path as flat lists of whole numbers, which trace.js takes apart."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._links = timeline, Links(timeline)
        links = self._links
        # Each new key gets the next number.
        self.lines = defaultdict[Loc, int](itertools.count().__next__)
        self.labels = defaultdict[object, int](itertools.count().__next__)
        self._lanes = {
            key: bars + links.marks[key] for key, bars in timeline.lanes.items()
        }
        every = itertools.chain.from_iterable(self._lanes.values())
        self._numbers = {bar: number for number, bar in enumerate(every)}

    def _label(self, bar: Bar, is_mark: bool = False) -> int:
        kind = "stall" if bar.stalls else "reply" if bar.acknowledges else "work"
        line = self.lines[bar.statement.loc]
        return self.labels[
            bar.name, line, "mark" if is_mark else kind, bar.size, bar.peer
        ]

    def lanes(self) -> Iterator[dict[str, Any]]:
        links, numbers = self._links, self._numbers
        for key, bars in self._lanes.items():
            flat: list[int] = []
            last, first_mark = 0, len(bars) - len(links.marks[key])
            for i, bar in enumerate(bars):
                start, cause = _ticks(bar.start), links.cause(bar)
                flat += start - last, _ticks(bar.end) - start
                flat += self._label(bar, i >= first_mark), links.tracks[bar]
                flat.append(numbers[cause] - numbers[bar] if cause else 0)
                if parts := bar.parts:
                    flat += map(_ticks, (parts.posting, parts.queued, parts.latency))
                last = start
            yield {
                "rank": key.rank,
                "kind": self._timeline.kind_name(key),
                "core": key.core and key.core % PER_KIND,
                "name": key.name,
                "bars": flat,
            }

    def arrows(self) -> Iterator[int]:
        for source, leaves, target, arrives in self._links.arrows:
            yield from (self._numbers[source], _ticks(leaves))
            yield from (self._numbers[target], _ticks(arrives))

    def path(self) -> Iterator[int]:
        """Each step starts where the one before has ended."""
        for step, bar in self._links.path:
            label = self._label(
                dataclasses.replace(bar, statement=step.statement, size=0)
            )
            yield from (_ticks(step.end), label, self._numbers[bar])


def _data(report: Report) -> dict[str, Any]:
    timeline = report.timeline
    bars = _Bars(timeline)
    lines = bars.lines
    stalls = [(lines[loc], *rest) for loc, *rest in timeline.stalls()[:_ROWS]]
    path_lines = [(lines[loc], *rest) for loc, *rest in timeline.path_lines()[:_ROWS]]
    memories = []
    for space, size in timeline.memories().items():
        buffers = [(*rest, lines[loc]) for *rest, loc in timeline.buffers(space)]
        memories.append((space.name, size, buffers))
    costs = [
        (getattr(timeline.costs, each.name), *each)
        for each in parameters(timeline.chip)
    ]
    data = {
        "version": VERSION,
        "title": report.title,
        "setting": report.setting,
        "bound": report.bound,
        "caveat": CAVEAT,
        "time": timeline.time,
        "ranks": timeline.ranks,
        "vectorsPerCube": VECTORS_PER_CUBE,
        "ticks": _TICKS,
        "lanes": list(bars.lanes()),
        "arrows": list(bars.arrows()),
        "path": list(bars.path()),
        "busy": timeline.busy(),
        "stalls": stalls,
        "pathLines": path_lines,
        "traffic": [(*key, size) for key, size in timeline.traffic().items()],
        "loadPipes": [form.pipe.name for (src, _), form in COPIES.items() if src is GM],
        "memories": memories,
        "costs": costs,
        "labels": list(bars.labels),
    }
    data["lines"] = [(f"{loc.file}:{loc.line}", report.source(loc)) for loc in lines]
    return data


def html(report: Report) -> bytes:
    """User text is only in the JSON, which the script puts on the page as text."""
    names = "page.html", "page.css", *(f"{name}.js" for name in _SCRIPTS.split())
    frame, style, *scripts = ((_FILES / name).read_text("utf-8") for name in names)
    script = "\n".join(['"use strict";', *scripts])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = json.dumps(_data(report), separators=(",", ":")).replace("<", "\\u003c")
    parts = {"script": script, "style": style, "digest": digest, "data": data}
    return string.Template(frame).substitute(parts).encode()
