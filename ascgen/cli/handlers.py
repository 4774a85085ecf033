"""One function for each command: it calls the driver, prints, and gives the exit status."""

from __future__ import annotations

import argparse
import dataclasses
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ascgen.cli.printing import remarks, report, stdout_kept_clean, summary
from ascgen.cli.progress import progress
from ascgen.driver import commands
from ascgen.driver.commands import Outcome, UsageError, counted, listing
from ascgen.driver.options import Options


def _options(args: argparse.Namespace) -> Options:
    """An argument goes to the field of its own name."""
    names = {each.name for each in dataclasses.fields(Options)}
    given = {k: v for k, v in vars(args).items() if k in names and v is not None}
    return Options(**given)


def _outcomes(
    command: Callable[..., Iterable[Outcome]], args: argparse.Namespace
) -> Iterator[Outcome]:
    """What `command` finds in each file. A terminal shows the progress in between."""
    with progress() as show:
        yield from command(args.files, _options(args), show)


def _ir(args: argparse.Namespace) -> int:
    with stdout_kept_clean():
        outcome = commands.ir(args.file)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(outcome.ir, end="", flush=True)
    return int(report(outcome))


def _explain(args: argparse.Namespace) -> int:
    from ascgen.driver.explain import explain

    print(explain(args.code), end="")
    return 0


def _check(args: argparse.Namespace) -> int:
    if args.json:
        with stdout_kept_clean():
            outcomes = list(_outcomes(commands.check, args))
        found = [each.as_json() for outcome in outcomes for each in outcome.diagnostics]
        print(json.dumps({"diagnostics": found}, indent=2))
        return int(any(outcome.has_errors for outcome in outcomes))
    failed = False
    for outcome in _outcomes(commands.check, args):
        failed |= report(outcome)
        print(summary(outcome), flush=True)
        remarks(outcome)
    if not failed:
        print(
            "Bounds, and the order between cores and ranks, were checked on those launches only."
        )
    return int(failed)


def _test(args: argparse.Namespace) -> int:
    failed, ran, skipped = False, 0, 0
    for outcome in _outcomes(commands.test, args):
        failed |= report(outcome)
        ran += outcome.passed
        skipped += outcome.skipped
        print(summary(outcome), flush=True)
    if not (failed or ran):
        advice = "use --on sim" if skipped else "add one with @kernel.case(...)"
        raise UsageError(f"there is no case to run; {advice}")
    return int(failed)


def _build(args: argparse.Namespace) -> int:
    from ascgen.driver import output

    options = _options(args)
    outcomes = list(_outcomes(commands.build, args))
    if any([report(outcome) for outcome in outcomes]):
        print("ascgen: nothing was written", file=sys.stderr)
        return 1
    files = {path: text for outcome in outcomes for path, text in outcome.files.items()}
    if args.check:
        stale = output.differing(files)
        for path in stale:
            print(
                f"{path} is {'stale' if path.exists() else 'missing'}", file=sys.stderr
            )
        print(
            "run ascgen build without --check"
            if stale
            else "the generated files are current"
        )
        return int(bool(stale))
    changed = set(output.write_generated(files))
    for outcome in outcomes:
        folder = Path(options.folder, Path(outcome.path).stem)
        done = (
            f"wrote {folder}"
            if changed & set(outcome.files)
            else f"{folder} is current"
        )
        unrun = (
            f" (not run, for lack of a case: {listing(outcome.not_run)})"
            if outcome.not_run
            else ""
        )
        print(f"{outcome.path}: {done}{unrun}")
        remarks(outcome)
    return 0


def _run(args: argparse.Namespace) -> int:
    from ascgen.driver import output

    outcome = commands.run(
        args.file, _options(args), args.kernel, args.ranks, args.values, args.format
    )
    if report(outcome):
        return 1
    output.write(outcome.files)
    print(
        f"{outcome.path}: wrote {counted(len(outcome.files), 'file')} to {Path(args.folder)}"
    )
    return 0


COMMANDS = {
    "build": _build,
    "check": _check,
    "test": _test,
    "run": _run,
    "ir": _ir,
    "explain": _explain,
}
