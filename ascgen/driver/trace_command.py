"""`ascgen trace`: one estimate, or with --sweep a table of them."""

from __future__ import annotations

import contextlib
import difflib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ascgen.base.garbage import seldom_collected
from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.constants import Constants
from ascgen.driver.options import CHOICES, Options
from ascgen.driver.outcomes import Outcome, each_file
from ascgen.driver.running.run_files import pairs_of
from ascgen.driver.trace_inputs import (
    Inputs,
    chosen_case,
    constants_of,
    one_round,
    with_value,
)
from ascgen.driver.tracing import estimate
from ascgen.hw.arch import Chip
from ascgen.ir.diagnostics import HazardError, listing
from ascgen.trace.costs import Costs, costs_of, parameters
from ascgen.trace.html import html
from ascgen.trace.perfetto import perfetto
from ascgen.trace.report import Report, SweepRow, sweep_table

_FORMATS: dict[str, Callable[[Report], bytes]] = {".html": html, ".json": perfetto}
_SIGNATURES = b"<title>ascgen trace</title>", b'"ascgen_trace_version"'
_MIN, _MAX = 1e-3, 1e9  # of a parameter of the cost model
_MAX_ROWS = 1000
_SWEPT_OPTIONS = "soc", "transport"

# The file, the rows that are done, all rows, those that have failed, and the next.
Progress = Callable[[str, int, int, int, str], None]


@dataclass(frozen=True)
class _Run:
    """All that one estimate depends on."""

    options: Options
    inputs: Inputs
    costs: Costs
    constants: Constants
    changes: list[str]  # the constants, as they were written


def _costs(chip: Chip, assignments: Sequence[str]) -> Costs:
    names = [each.name for each in parameters(chip)]
    values: dict[str, float] = {}
    for name, text in pairs_of(assignments, names).items():
        least = 0 if name.endswith(("_ns", "_cycles", "_mib")) else _MIN
        with contextlib.suppress(ValueError):
            if least <= float(text) <= _MAX:
                values[name] = float(text)
        if name not in values:
            raise UsageError(
                f"{name}={text}: expected a number from {least:g} to {_MAX:g}"
            )
    return costs_of(chip, **values)


def _split(text: str) -> Iterator[str]:
    """At each comma that no bracket encloses."""
    depth = start = 0
    for at, char in enumerate(text + ","):
        depth += (char in "([") - (char in ")]")
        if char == "," and (depth <= 0 or at == len(text)):
            yield text[start:at].strip()
            start = at + 1


def _axes(sweeps: Sequence[str], fixed: Sequence[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for sweep in sweeps:
        name, _, text = sweep.partition("=")
        values = list(dict.fromkeys(_split(text)))
        if not (name and all(values)):
            raise UsageError(
                f"--sweep {sweep}: expected NAME=A,B,..., as in cores=8,16,32"
            )
        if name in axes or any(each.partition("=")[0] == name for each in fixed):
            raise UsageError(f"{name} is given twice")
        axes[name] = values
    return axes


class _Command:
    """`constants` are those that the file has, with their own values."""

    def __init__(
        self,
        path: str,
        options: Options,
        inputs: Inputs,
        costs: Sequence[str],
        constants: Constants,
        axes: Mapping[str, Sequence[str]],
    ) -> None:
        self._path, self._options, self._inputs = path, options, inputs
        self._costs, self._constants, self._axes = costs, constants, axes
        self._cost_names = [each.name for each in parameters(options.chip)]
        self._settings = [*self._cost_names, *_SWEPT_OPTIONS]

    def plan(self, swept: Mapping[str, str]) -> _Run:
        options, costs, values = self._options, [*self._costs], [*self._inputs.values]
        for name, text in swept.items():
            if name in self._constants:
                values.append(f"{name}={text}")
            elif name in self._cost_names:
                costs.append(f"{name}={text}")
            elif name in _SWEPT_OPTIONS:
                if text not in (choices := CHOICES.get(name, (text,))):
                    expected = listing(choices, "or")
                    raise UsageError(f"{name}={text}: expected {expected}")
                change: dict[str, Any] = {name: text}
                options = replace(options, **change)
            else:
                values.append(f"{name}={text}")
        changes = [v for v in values if v.partition("=")[0] in self._constants]
        constants = {
            name: with_value(self._constants[name], name, text)
            for name, text in pairs_of(changes, list(self._constants)).items()
        }
        inputs = replace(self._inputs, values=[v for v in values if v not in changes])
        return _Run(options, inputs, _costs(options.chip, costs), constants, changes)

    def _parameters(self, compiled: Compiled, run: _Run) -> dict[str, Any]:
        """Those of the case. Raises UsageError for a value that it cannot take."""
        if not (chosen := chosen_case(compiled, run.inputs)):
            return {}
        others = list(self._constants)
        # There are too many costs to list them all.
        for name in self._axes.keys() - self._settings:
            others += difflib.get_close_matches(name, self._settings, 1, 0.8)
        return one_round(compiled, *chosen, run.inputs.values, others).params

    def estimate(self, run: _Run) -> tuple[Outcome, Report | None]:
        reports = []

        @seldom_collected()
        def work(compiled: Compiled, outcome: Outcome) -> None:
            self._parameters(compiled, run)
            reports.append(_report(compiled, run))

        outcome = next(each_file([self._path], run.options, work, run.constants))
        return outcome, next(iter(reports), None)

    def sweep(self, progress: Progress | None) -> tuple[Outcome, Report | None]:
        """The table, and the best row's report. If every row fails, the first one's outcome."""
        axes = self._axes
        products = itertools.islice(itertools.product(*axes.values()), _MAX_ROWS + 1)
        points = [dict(zip(axes, each, strict=True)) for each in products]
        if len(points) > _MAX_ROWS:
            raise UsageError(f"--sweep gives more than {_MAX_ROWS} rows")
        runs = [self.plan(point) for point in points]
        rows: list[SweepRow] = []
        reports: list[Report] = []  # the best so far
        errors: list[UsageError | Outcome] = []
        unchecked = runs[:]

        @seldom_collected()
        def work(compiled: Compiled, outcome: Outcome) -> None:
            while unchecked:  # a bad value ends the command before any long run
                self._parameters(compiled, unchecked.pop(0))
            row, run = rows[-1], runs[len(rows) - 1]
            row.parameters = self._parameters(compiled, run)
            try:
                report = _report(compiled, run)
            except UsageError as error:
                row.failure = str(error)
                errors.append(error)
            else:
                row.time = report.timeline.time
                if not reports or row.time < reports[0].timeline.time:
                    reports[:] = [report]

        for point, run in zip(points, runs, strict=True):
            if progress:
                label = " ".join(map("=".join, point.items()))
                progress(self._path, len(rows), len(runs), len(errors), label)
            rows.append(SweepRow(point))
            outcome = next(each_file([self._path], run.options, work, run.constants))
            if outcome.has_errors:
                first = outcome.diagnostics[0]
                place = f"{os.path.basename(first.loc.file)}:{first.loc.line}"
                rows[-1].failure = f"error[{first.code}] at {place}: {first.message}"
                errors.append(outcome)
        best = next(iter(reports), None)
        outcome = Outcome(self._path)
        if not best:
            if isinstance(errors[0], UsageError):
                raise errors[0]
            outcome = errors[0]
        outcome.remarks.append(sweep_table(rows, best))
        return outcome, best


def _report(compiled: Compiled, run: _Run) -> Report:
    chip, transport = run.options.chip, run.options.emit_options.transport
    report = estimate(compiled, run.inputs, chip, run.costs, transport)
    return replace(report, title=", ".join([report.title, *run.changes]))


def _may_replace(path: Path) -> bool:
    """Only an earlier trace, or an empty file, as mktemp makes."""
    if path.is_symlink() or not path.is_file():
        return False
    data = path.read_bytes()
    return not data or any(each in data for each in _SIGNATURES)


def trace(
    path: str,
    options: Options,
    inputs: Inputs,
    costs: Sequence[str],
    sweeps: Sequence[str],
    out: str | None,
    progress: Progress | None = None,
) -> Outcome:
    """The outcome holds the summary or the table, and the file. Nothing is written yet."""
    suffix = Path(out or "").suffix.lower()
    axes = _axes(sweeps, [*inputs.values, *costs])
    if out is not None and suffix not in _FORMATS:
        raise UsageError(
            f"-o {out}: expected a .html file, or a .json one for Perfetto"
        )
    if out and os.path.lexists(out) and not _may_replace(Path(out)):
        raise UsageError(f"{out} is not a trace of ascgen; move it, or use another -o")
    try:
        constants = constants_of(path) if axes or inputs.values else {}
    except HazardError as error:
        return Outcome(path, list(error.diagnostics))
    command = _Command(path, options, inputs, costs, constants, axes)
    if axes:
        outcome, report = command.sweep(progress)
    else:
        outcome, report = command.estimate(command.plan({}))
    with seldom_collected():
        if report and not axes:
            outcome.remarks.append(report.summary())
        if report and out:
            outcome.files[Path(out)] = _FORMATS[suffix](report)
    return outcome
