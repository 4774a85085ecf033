"""What a command found, as words on the terminal."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

from ascgen.driver.commands import by_cause, counted, listing
from ascgen.driver.outcomes import Outcome


@contextlib.contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """What a kernel file prints goes to stderr, even from a C library or a child process."""
    sys.stdout.flush()
    saved = os.dup(1)
    try:
        os.dup2(2, 1)
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def report(outcome: Outcome, strict: bool = False) -> bool:
    """Prints the diagnostics, and tells whether they fail the command."""
    for diagnostic in by_cause(outcome.diagnostics):
        print(diagnostic, end="\n\n", file=sys.stderr)
    return outcome.fails(strict)


def summary(outcome: Outcome) -> str:
    return f"{outcome.path}: {'; '.join(results(outcome)) or 'no kernels'}"


def results(outcome: Outcome) -> list[str]:
    parts = []
    if outcome.failed:
        ran = outcome.failed + outcome.passed + outcome.uncompared
        parts.append(f"{outcome.failed} of {counted(ran, 'case')} failed")
    elif outcome.has_errors:
        errors = [d for d in by_cause(outcome.diagnostics) if d.severity == "error"]
        parts.append(counted(len(errors), "error"))
    elif outcome.passed:
        parts.append(f"{counted(outcome.passed, 'case')} passed{_schedules(outcome)}")
    elif outcome.replayed:
        parts.append("no error in the replay")
    if outcome.uncompared and not outcome.has_errors:
        parts.append(
            f"{counted(outcome.uncompared, 'case')} ran with no report, but compared no output"
        )
    if outcome.boundary_sizes and not outcome.has_errors:
        parts.append(f"no report at {counted(outcome.boundary_sizes, 'boundary size')}")
    if outcome.skipped:
        parts.append(
            f"{outcome.skipped} skipped, as only the interpreter finds their hazards"
        )
    if outcome.not_run and not outcome.failed:
        parts.append(f"not run, for lack of a case: {listing(outcome.not_run)}")
    if warnings := sum(each.severity == "warning" for each in outcome.diagnostics):
        parts.append(counted(warnings, "warning"))
    return parts


def _schedules(outcome: Outcome) -> str:
    """How many schedules the cases that passed have run under."""
    once, others = outcome.settled, outcome.passed - outcome.settled
    if outcome.schedules == 1:
        return ""
    if once and others:
        return f", {once} under 1 schedule and {others} under {outcome.schedules}"
    return f" under {counted(1 if once else outcome.schedules, 'schedule')}"


def remarks(outcome: Outcome) -> None:
    for remark in () if outcome.has_errors else outcome.remarks:
        print(f"  {remark}", flush=True)


def interrupted(outcome: Outcome | None) -> None:
    """Prints what was found before Ctrl-C."""
    if outcome:
        report(outcome)
        done = outcome.passed + outcome.uncompared + outcome.failed + outcome.skipped
        failed = f", {outcome.failed} failed" if outcome.failed else ""
        count = f"stopped after {done} of {counted(outcome.cases, 'case')}{failed}"
        if facts := [count, *outcome.remarks] if outcome.cases else outcome.remarks:
            print(f"{outcome.path}: {'; '.join(facts)}", file=sys.stderr)
    print("ascgen: interrupted", file=sys.stderr)
