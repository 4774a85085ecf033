"""Each command is the function of its name: it calls the driver, prints, and gives the exit status."""

from __future__ import annotations

import argparse
import dataclasses
import io
import json
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ascgen.cli.printing import remarks, report, results, stdout_kept_clean, summary
from ascgen.cli.progress import progress
from ascgen.driver import UsageError, commands
from ascgen.driver.commands import counted
from ascgen.driver.compiled import PipelineStages
from ascgen.driver.options import LAYOUTS, Options
from ascgen.driver.outcomes import Outcome
from ascgen.driver.project import output
from ascgen.driver.project.run_outputs import LISTS
from ascgen.driver.project.settings import settings_for
from ascgen.driver.project.sources import sources_of

if TYPE_CHECKING:
    from ascgen.driver.project.generated import Folder


def _options(args: argparse.Namespace) -> Options:
    """An argument goes to the field of its own name. [tool.ascgen] gives the missing ones."""
    if "file" in args:
        settings = settings_for([args.file])
    elif args.files:
        sources = sources_of(args.files)  # folders and patterns become kernel files
        for note in sources.notes:
            print(note, file=sys.stderr)
        args.files, settings = sources.files, settings_for(sources.files)
    else:
        settings = settings_for([])
        args.configured = settings.sources()
        args.files = args.configured.files
    names = {each.name for each in dataclasses.fields(Options)}
    given = {k: v for k, v in vars(args).items() if k in names and v is not None}
    if "layout" in given and len(only := LAYOUTS[given["layout"]].transports) == 1:
        given.setdefault("transport", only[0].name)
    values = {k: v for k, v in settings.values.items() if k in args} | given
    if "soc" not in given:
        values["per_file_soc"] = settings.per_file_soc
    options = Options(**values, pipeline_stages=_pipeline_stages)
    if "file" in args:
        return options.for_file(args.file)
    for path in args.files:  # so that no file is refused after others have run
        options.for_file(path)
    return options


def _pipeline_stages() -> PipelineStages:
    from ascgen.pipelines.driver.stages import STAGES  # most files have no pipeline

    return STAGES


def _outcomes(
    command: Callable[..., Iterable[Outcome]],
    args: argparse.Namespace,
    options: Options,
) -> Iterator[Outcome]:
    """What `command` finds in each file. A terminal shows the progress in between."""
    with progress() as show:
        yield from command(args.files, options, show)


def ir(args: argparse.Namespace) -> int:
    with stdout_kept_clean():
        outcome = commands.ir(args.file, _options(args))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(outcome.ir, end="", flush=True)
    return int(report(outcome))


def explain(args: argparse.Namespace) -> int:
    from ascgen.driver.explain import explanation

    print(explanation(args.code).text, end="")
    return 0


def check(args: argparse.Namespace) -> int:
    options = _options(args)
    if args.json:
        with stdout_kept_clean():
            outcomes = list(_outcomes(commands.check, args, options))
        found = [each.as_json() for outcome in outcomes for each in outcome.diagnostics]
        print(json.dumps({"diagnostics": found}, indent=2))
        return int(any(outcome.fails(options.strict) for outcome in outcomes))
    failed = False
    for outcome in _outcomes(commands.check, args, options):
        failed |= report(outcome, options.strict)
        print(summary(outcome), flush=True)
        remarks(outcome)
    if not failed:
        print("What is not proved was checked only in the launches that ran.")
    return int(failed)


def test(args: argparse.Namespace) -> int:
    failed, ran, skipped = False, 0, 0
    for outcome in _outcomes(commands.test, args, _options(args)):
        failed |= report(outcome)
        ran += outcome.passed + outcome.uncompared
        skipped += outcome.skipped
        print(summary(outcome), flush=True)
    if not (failed or ran):
        advice = "use --on sim" if skipped else "add one with @kernel.case(...)"
        raise UsageError(f"there is no case to run; {advice}")
    return int(failed)


def build(args: argparse.Namespace) -> int:
    from ascgen.driver.project.generated import Folder, orphans

    options = _options(args)
    outcomes = list(_outcomes(commands.build, args, options))
    if any([report(outcome, options.strict) for outcome in outcomes]):
        print("ascgen: nothing was written", file=sys.stderr)
        return 1
    folders = [
        Folder(Path(options.folder, Path(each.path).stem), each.files, each.path)
        for each in outcomes
    ]
    out, lost = Path(options.folder), {}
    if "configured" in args:
        lost = orphans(out, args.files, args.configured.skipped)
    for path, reason in lost.items():
        print(f"{path} is left over: {reason}; delete the folder", file=sys.stderr)
    if args.check:
        is_current = _compare(folders)
        if is_current and not lost:
            print("the generated files are current")
        return int(bool(lost) or not is_current)
    changes = [folder.changes() for folder in folders]
    files = {path: data for each in changes for path, data in each.items()}
    output.write(out, files, [folder.path for folder in folders])
    for outcome, folder, changed in zip(outcomes, folders, changes, strict=True):
        done = f"wrote {folder.path}" if changed else f"{folder.path} is current"
        print(f"{outcome.path}: {'; '.join([done, *results(outcome)])}")
        if folder.lost_source:
            print(f"  it replaces the output of {folder.lost_source}, which is gone")
        remarks(outcome)
    return 0


def _compare(folders: list[Folder]) -> bool:
    """Prints what a build would change, and tells whether that is nothing."""
    faults = [
        f"{path} is {'stale' if path.exists() else 'missing'}"
        for folder in folders
        for path in folder.differing()
    ]
    faults += [f"{p} is left over" for folder in folders for p in folder.left_over()]
    for fault in faults:
        print(fault, file=sys.stderr)
    advice = "run ascgen build without --check"
    for folder in folders:
        if differ := folder.commands():
            print(f"{folder.path} was built by `{differ[0]}`, not `{differ[1]}`")
            advice = "give the same options, here or in [tool.ascgen]; to change them, build without --check"
    if faults:
        print(advice)
    return not faults


def run(args: argparse.Namespace) -> int:
    outcome = commands.run(
        args.file, _options(args), args.kernel, args.ranks, args.values, args.format
    )
    if report(outcome):
        return 1
    folder = Path(args.folder)
    output.write(folder, outcome.changes, [folder / LISTS])
    outputs = [data for path, data in outcome.changes.items() if path.parent == folder]
    stale = outputs.count(None)
    print(f"{outcome.path}: wrote {counted(len(outputs) - stale, 'file')} to {folder}")
    if stale:
        print(f"  removed {counted(stale, 'file')} of an earlier run")
    return 0


def new(args: argparse.Namespace) -> int:
    from ascgen.driver.project.new import write_starter

    path = shlex.quote(str(write_starter(args.name)))
    print(f"wrote {path}; next:")
    for command in f"check {path}", f"test {path} --on cpu", f"build {path}":
        print(f"  ascgen {command}")
    return 0


def doctor(args: argparse.Namespace) -> int:
    from ascgen.driver.doctor import examine, versions

    print(versions(), flush=True)
    status = 0
    for finding in examine():
        print(f"{finding.target}: {'not ready' if finding.missing else 'ready'}")
        for line in finding.found + [f"missing: {each}" for each in finding.missing]:
            print(f"  {line}", flush=True)
        if finding.missing and finding.target == args.target:
            status = 2
    return status


def trace(args: argparse.Namespace) -> int:
    from ascgen.driver import trace_command, trace_inputs

    inputs = trace_inputs.Inputs(args.kernel, args.case, args.ranks, args.values)
    with progress() as show:
        outcome = trace_command.trace(
            args.file, _options(args), inputs, args.cost, args.sweep, args.out, show
        )
    failed = report(outcome)
    if outcome.files:
        output.write(Path(args.out).parent, outcome.files)
    for line in *outcome.remarks, *(f"Wrote {path}" for path in outcome.files):
        print(line)
    return int(failed)
