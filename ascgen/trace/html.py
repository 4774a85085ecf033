"""A timeline as one HTML page that needs nothing else. The page's own files are in page/."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import itertools
import json
import string
from collections import defaultdict
from pathlib import Path
from typing import Any

from ascgen.hw.parts import GM
from ascgen.ir.diagnostics import Loc
from ascgen.ops.moves import COPIES
from ascgen.trace.report import CAVEAT, Report

VERSION = 2  # of the data in the page
_FILES = Path(__file__).with_name("page")
_ROWS = 12  # of a table of lines


def _data(report: Report) -> dict[str, Any]:
    """Bars, arrows and the path are flat lists of numbers, which page.js takes apart."""
    timeline = report.timeline
    # Each new key gets the next number.
    lines = defaultdict[Loc, int](itertools.count().__next__)
    labels = defaultdict[object, int](itertools.count().__next__)
    numbers = {key: number for number, key in enumerate(timeline.lanes)}

    def label(name: str, loc: Loc, stalls: bool = False) -> int:
        return labels[name, lines[loc], stalls]

    lanes = []
    for (rank, core, name), bars in timeline.lanes.items():
        flat: list[float] = []
        for bar in bars:
            what = label(bar.name, bar.statement.loc, bar.stalls)
            peer = -1 if bar.peer is None else bar.peer
            flat += round(bar.start, 1), round(bar.end, 1), what, bar.size, peer
        lanes.append({"rank": rank, "core": core, "name": name, "bars": flat})
    arrows: list[float] = []
    for source, wait in timeline.arrows():
        arrows += numbers[source.lane.key], round(source.end, 1)
        arrows += numbers[wait.lane.key], round(wait.start, 1)
    path: list[float] = []
    for step in timeline.path:
        what = label(step.statement.name, step.statement.loc)
        lane = numbers[step.lane.key]
        path += round(step.start, 1), round(step.end, 1), what, step.size, lane
    stalls = [(lines[loc], *rest) for loc, *rest in timeline.stalls()[:_ROWS]]
    path_lines = [(lines[loc], *rest) for loc, *rest in timeline.path_lines()[:_ROWS]]
    memories = []
    for space, size in timeline.chip.arch.core.memories.items():
        buffers = [(*rest, lines[loc]) for *rest, loc in timeline.buffers(space)]
        memories.append((space.name, size, buffers))
    costs = [
        (p.name, getattr(timeline.costs, p.name), p.default, dict(p.metadata))
        for p in dataclasses.fields(timeline.costs)
    ]
    data = {
        "version": VERSION,
        "title": report.title,
        "setting": report.setting,
        "bound": report.bound,
        "caveat": CAVEAT,
        "time": timeline.time,
        "ranks": timeline.ranks,
        "lanes": lanes,
        "arrows": arrows,
        "path": path,
        "busy": timeline.busy(),
        "stalls": stalls,
        "pathLines": path_lines,
        "traffic": [(*key, size) for key, size in timeline.traffic().items()],
        "loadPipes": [form.pipe.name for (src, _), form in COPIES.items() if src is GM],
        "memories": memories,
        "costs": costs,
        "labels": list(labels),
    }
    data["lines"] = [(f"{loc.file}:{loc.line}", report.source(loc)) for loc in lines]
    return data


def html(report: Report) -> bytes:
    """User text is only in the JSON, which the script puts on the page as text."""
    script, style, frame = (
        (_FILES / name).read_text("utf-8")
        for name in ("page.js", "page.css", "page.html")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = json.dumps(_data(report), separators=(",", ":")).replace("<", "\\u003c")
    parts = {"script": script, "style": style, "digest": digest, "data": data}
    return string.Template(frame).substitute(parts).encode()
