"""A timeline with the words that describe it, and the summary and the sweep's table for a terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ascgen.ir.diagnostics import Loc, counted, quoted_line
from ascgen.trace.costs import parameters
from ascgen.trace.timeline import Timeline

CAVEAT = "Every time is an estimate of ascgen's cost model, and none was measured."
_LINES = 8
_WIDTH = 72  # of a source line


def microseconds(ns: float) -> str:
    return f"{ns / 1000:,.{3 if ns < 1e3 else 2 if ns < 1e4 else 1}f} us"


def _bytes(size: int) -> str:
    for unit, factor in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if size >= factor:
            return f"{size / factor:.3g} {unit}"
    return counted(size, "byte")


def _printable(text: str) -> str:
    """A file's name or text must not act on a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _table(rows: Sequence[Sequence[str]], numbers: int) -> list[str]:
    """The first `numbers` columns are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            ["", *map(str.rjust, row[:numbers], widths)]
            + list(map(str.ljust, row[numbers:], widths[numbers:]))
        ).rstrip()
        for row in rows
    ]


@dataclass(frozen=True)
class Report:
    title: str
    timeline: Timeline
    paths: Mapping[str, str]  # from the IR's names of files

    def source(self, loc: Loc) -> str:
        found = Loc(self.paths.get(loc.file, loc.file), loc.line)
        return quoted_line(found, self.paths.values()).strip()

    @property
    def setting(self) -> str:
        timeline = self.timeline
        cores = max(launch.cores for launch in timeline.launches)
        parts = [f"{counted(timeline.ranks, 'rank')} of {counted(cores, 'core')}"]
        if cubes := max(
            len(each.all_cores()) - each.cores for each in timeline.launches
        ):
            both = f"{counted(cubes, 'cube core')} and {counted(cores, 'vector core')}"
            parts = [f"{counted(timeline.ranks, 'rank')} of {both}"]
        if len(timeline.launches) > 1:
            parts.append(f"{len(timeline.launches)} launches")
        parts.append(timeline.chip.name)
        if timeline.transport:
            parts.append(f"transport {timeline.transport}")
        for name, default, _, _ in parameters(timeline.chip):
            if (value := getattr(timeline.costs, name)) != default:
                parts.append(f"{name}={value:g}")
        return ", ".join(parts)

    @property
    def bound(self) -> str:
        if not (bound := self.timeline.bound()):
            return "It moves no bytes."
        return (
            f"Its bytes alone take an estimated {microseconds(bound.time)}: "
            f"{_bytes(bound.size)} through the {bound.port}."
        )

    def _line(self, loc: Loc) -> list[str]:
        text = self.source(loc)
        text = text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."
        return [_printable(f"{loc.file}:{loc.line}"), _printable(text)]

    def summary(self) -> str:
        timeline = self.timeline
        busy = [
            [f"{sum(shares) / len(shares):.0%}", f"{max(shares):.0%}", pipe]
            for pipe, shares in timeline.busy().items()
        ]
        stalls = [
            [microseconds(time), counted(cores, "core"), pipe, *self._line(loc)]
            for loc, pipe, time, cores in timeline.stalls()[:_LINES]
        ]
        path = [
            [microseconds(time), f"{time / timeline.time:.0%}", pipe, *self._line(loc)]
            for loc, pipe, time in timeline.path_lines()[:_LINES]
        ]
        lines = [
            _printable(f"{self.title}; {self.setting}"),
            f"Estimated time: {microseconds(timeline.time)}. {self.bound}",
        ]
        for heading, rows in (
            ("Lines on the critical path:", path),
            ("Pipes busy, on average and on the busiest core:", busy),
            ("Lines that stall most (the time is for one core):", stalls),
        ):
            lines += ["", heading, *_table(rows, 2)] if rows else []
        return "\n".join([*lines, "", CAVEAT])


@dataclass
class SweepRow:
    """It has a `time` or a `failure`. `parameters` are those of its case."""

    values: Mapping[str, str]
    parameters: Mapping[str, object] = field(default_factory=dict)
    time: float | None = None
    failure: str = ""


def _without_effect(rows: Sequence[SweepRow]) -> Iterator[str]:
    """Such a name may be one that the traced kernel does not read."""
    for name in rows[0].values:
        times: dict[tuple[str, ...], set[float | None]] = defaultdict(set)
        for row in rows:
            times[tuple(v for k, v in row.values.items() if k != name)].add(row.time)
        if len(times) < len(rows) and all(len(each) == 1 for each in times.values()):
            yield f"{name} has no effect on the estimate."


def sweep_table(rows: Sequence[SweepRow], best: Report | None) -> str:
    """A parameter that follows a swept constant gets a column too, since it changes the work."""
    shown = [{k: repr(v) for k, v in row.parameters.items()} for row in rows]
    following = [
        name
        for name in dict.fromkeys(name for each in shown for name in each)
        if name not in rows[0].values
        and len({each[name] for each in shown if name in each}) > 1
    ]
    table = [[*rows[0].values, *following, "Estimated time", "Against the best", ""]]
    for row, own in zip(rows, shown, strict=True):
        cells = [*row.values.values(), *(own.get(k, "") for k in following)]
        if best and row.time is not None:
            least = best.timeline.time
            ratio = f"{row.time / least:.2f}x" if least else ""
            cells += microseconds(row.time), ratio, "best" if row.time == least else ""
        else:
            cells += "failed", "", row.failure
        table.append(list(map(_printable, cells)))
    lines = _table(table, len(table[0]) - 1)
    if best:
        lines += "", _printable(f"The best is {best.title}; {best.setting}")
        lines += [*map(_printable, _without_effect(rows)), CAVEAT]
    return "\n".join(lines)
