"""Runs a command, and prints what it found."""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from ascgen.cli.arguments import parser
from ascgen.driver import commands
from ascgen.driver.commands import Outcome, UsageError, counted, listing


def main(argv: Sequence[str] | None = None) -> int:
    # Python gives None for one that is closed, as by `>&-`.
    sys.stdout = sys.stdout or open(os.devnull, "w")
    sys.stderr = sys.stderr or open(os.devnull, "w")
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    top = parser()
    args, more = top.parse_known_args(argv)
    # argparse takes positional arguments only up to the first option.
    words = getattr(args, "files", getattr(args, "values", None))
    if more and (words is None or any(word.startswith("-") for word in more)):
        top.error(f"unrecognized arguments: {' '.join(more)}")
    if words is not None:
        words += more
    if not (args.command or args.cpu_dir):
        top.error("a command is needed: build, check, test, run, ir or explain")
    try:
        if args.cpu_dir:
            print(commands.CPU_SOURCES)
            return 0
        with _ending_tidily():
            status = _COMMANDS[args.command](args)
        sys.stdout.flush()
        return status
    except UsageError as error:
        print(f"ascgen: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("ascgen: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as in `ascgen ir kernel.py | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MemoryError, OSError) as error:
        cause = "out of memory" if isinstance(error, MemoryError) else error
        print(f"ascgen: {cause}", file=sys.stderr)
        return 2


@contextlib.contextmanager
def _ending_tidily() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C does, so it leaves no rank, temporary folder or half an output."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


@contextlib.contextmanager
def _stdout_kept_clean() -> Iterator[None]:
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


def _report(outcome: Outcome) -> bool:
    """Prints the diagnostics, and tells whether any is an error."""
    for diagnostic in outcome.diagnostics:
        print(diagnostic, end="\n\n", file=sys.stderr)
    return outcome.has_errors


def _summary(outcome: Outcome) -> str:
    parts = []
    if outcome.failed:
        parts.append(
            f"{outcome.failed} of {counted(outcome.failed + outcome.passed, 'case')} failed"
        )
    elif outcome.has_errors:
        errors = [each for each in outcome.diagnostics if each.severity == "error"]
        parts.append(counted(len(errors), "error"))
    elif outcome.passed:
        under = f" under {outcome.schedules} schedules" if outcome.schedules > 1 else ""
        parts.append(f"{counted(outcome.passed, 'case')} passed{under}")
    if outcome.edges and not outcome.has_errors:
        parts.append(f"no report at {counted(outcome.edges, 'boundary size')}")
    if outcome.skipped:
        parts.append(
            f"{outcome.skipped} skipped, as only the interpreter finds their hazards"
        )
    if outcome.not_run and not outcome.failed:
        parts.append(f"not run, for lack of a case: {listing(outcome.not_run)}")
    return f"{outcome.path}: {'; '.join(parts) or 'no kernels'}"


def _ir(args: argparse.Namespace) -> int:
    with _stdout_kept_clean():
        outcome = commands.ir(args.file)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(outcome.ir, end="", flush=True)
    return int(_report(outcome))


def _explain(args: argparse.Namespace) -> int:
    from ascgen.driver.explain import explain

    print(explain(args.code), end="")
    return 0


def _check(args: argparse.Namespace) -> int:
    if args.json:
        with _stdout_kept_clean():
            outcomes = list(commands.check(args.files, args.soc, args.seed))
        found = [each.as_json() for outcome in outcomes for each in outcome.diagnostics]
        print(json.dumps({"diagnostics": found}, indent=2))
        return int(any(outcome.has_errors for outcome in outcomes))
    failed = False
    for outcome in commands.check(args.files, args.soc, args.seed):
        failed |= _report(outcome)
        print(_summary(outcome), flush=True)
        _remark(outcome)
    if not failed:
        print(
            "Bounds, and the order between cores and ranks, were checked on those launches only."
        )
    return int(failed)


def _remark(outcome: Outcome) -> None:
    for remark in () if outcome.has_errors else outcome.remarks:
        print(f"  {remark}", flush=True)


def _test(args: argparse.Namespace) -> int:
    failed, ran, skipped = False, 0, 0
    for outcome in commands.test(args.files, args.on, args.soc):
        failed |= _report(outcome)
        ran += outcome.passed
        skipped += outcome.skipped
        print(_summary(outcome), flush=True)
    if not (failed or ran):
        advice = "use --on sim" if skipped else "add one with @kernel.case(...)"
        raise UsageError(f"there is no case to run; {advice}")
    return int(failed)


def _build(args: argparse.Namespace) -> int:
    from ascgen.driver import output

    outcomes = commands.build(args.files, args.folder, args.soc, args.static)
    if any([_report(outcome) for outcome in outcomes]):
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
        folder = Path(args.folder, Path(outcome.path).stem)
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
        _remark(outcome)
    return 0


def _run(args: argparse.Namespace) -> int:
    from ascgen.driver import output

    outcome = commands.run(
        args.file,
        args.on,
        args.soc,
        args.kernel,
        args.ranks,
        args.values,
        args.folder,
        args.format,
    )
    if _report(outcome):
        return 1
    output.write(outcome.files)
    print(
        f"{outcome.path}: wrote {counted(len(outcome.files), 'file')} to {Path(args.folder)}"
    )
    return 0


_COMMANDS = {
    "build": _build,
    "check": _check,
    "test": _test,
    "run": _run,
    "ir": _ir,
    "explain": _explain,
}
