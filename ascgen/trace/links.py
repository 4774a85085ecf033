"""How the bars of a timeline hang together: what each follows, and the arrows between them."""

from __future__ import annotations

import bisect
from typing import NamedTuple

from ascgen.trace.bars import Bar, tracks_of
from ascgen.trace.steps import LaneKey, Step, StepKind
from ascgen.trace.timeline import Timeline


class Arrow(NamedTuple):
    source: Bar
    leaves: float
    target: Bar
    arrives: float


class Links:
    """A *mark* stands for a step that has no bar: a set, or a wait that does not stall."""

    def __init__(self, timeline: Timeline) -> None:
        self._lanes = timeline.lanes
        self.marks: dict[LaneKey, list[Bar]] = {key: [] for key in self._lanes}
        self.tracks: dict[Bar, int] = {}
        self._bars: dict[Step, Bar] = {}  # in which each step ends
        self._causes: dict[Bar, Bar] = {}  # of the later bars of one step
        for bars in self._lanes.values():
            for bar, track in zip(bars, tracks_of(bars), strict=True):
                self.tracks[bar] = track
                if bar.steps and bar.steps[0] in self._bars:
                    self._causes[bar] = self._bars[bar.steps[0]]
                self._bars.update(dict.fromkeys(bar.steps, bar))
        self.arrows = [
            Arrow(self._shown(source), source.end, self._shown(wait), wait.start)
            for source, wait in timeline.arrows()
        ]
        self.path = [(step, self._on_path(step)) for step in timeline.path]

    def _shown(self, step: Step) -> Bar:
        if step in self._bars:
            return self._bars[step]
        cause, bar = step.cause, None
        if cause and cause.lane is step.lane:
            bar = self._bars.get(cause)
        # A signal arrives where its bar ends, so it needs no mark.
        arrives = step.kind is StepKind.SET and not step.duration
        if not (arrives and bar and bar.statement is step.statement):
            track = self.tracks[bar] if bar and step.kind is StepKind.SET else 0
            bar = Bar(step.end, step.end, step.statement, step.kind, [step])
            self.marks[step.lane.key].append(bar)
            self.tracks[bar] = track
        self._bars[step] = bar
        return bar

    def _on_path(self, step: Step) -> Bar:
        if step.kind is not StepKind.SCALAR:
            return self._shown(step)
        # The path has one line's share of a step, which only its time can find.
        bars, middle = self._lanes[step.lane.key], (step.start + step.end) / 2
        return bars[bisect.bisect(bars, middle, key=lambda bar: bar.start) - 1]

    def cause(self, bar: Bar) -> Bar | None:
        """What ended a stall, or what work had to wait for last."""
        if bar in self._causes or not bar.steps:
            return self._causes.get(bar)
        step = bar.steps[0].cause
        while step and not self._takes_part(step):
            step = step.cause
        return self._bars[step] if step else None

    def _takes_part(self, step: Step) -> bool:
        """A wait that shows no stall only hands on its own cause."""
        bar = self._bars.get(step)
        return bar is not None and not (bar.stalls and bar.start == bar.end)
