"""The road that a file's pipelines take, beside its kernels. It is imported only if it has any."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ascgen.driver.compiler import (
    Compiled,
    as_given,
    compile_kernel_ir,
    compile_kernels,
    short_name,
)
from ascgen.emit.plan import Plan
from ascgen.emit.transports import Flavor
from ascgen.frontend.api.kernels import Kernel
from ascgen.hw.arch import Arch, Chip
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.diagnostics import Diagnostic, Invalid, Loc, counted
from ascgen.pipelines import dsl, reports
from ascgen.pipelines.lower import lower
from ascgen.pipelines.nodes import Pipeline, skips
from ascgen.pipelines.rules import check_depths, validate
from ascgen.pipelines.signature import Signature
from ascgen.pipelines.states import Verdict, explore
from ascgen.pipelines.text import parse_pipelines, print_pipelines

if TYPE_CHECKING:
    from ascgen.driver.outcomes import Outcome


def compile_file(
    built: Sequence[dsl.Pipeline],
    kernels: Sequence[Kernel],
    path: str,
    arch: Arch = DEFAULT_CHIP.arch,
    doc: str = "",
) -> Compiled:
    """`kernels` need not hold those that the pipelines serve."""
    served = (each.kernel for each in built if each.kernel)
    all_kernels = list(dict.fromkeys([*kernels, *served]))
    compiled = compile_kernels(all_kernels, path, arch, doc, whole_file=bool(kernels))
    source, paths = compiled.module.source, dict(compiled.paths)
    names = {path: source} | {given: short for short, given in paths.items()}

    def place(loc: Loc) -> Loc:
        if loc.file not in names:
            short = names[loc.file] = short_name(loc.file, path, set())
            paths.setdefault(short, as_given(loc.file, short, path))
        return Loc(names[loc.file], loc.line)

    compiled = replace(compiled, paths=paths, builders=built)
    with compiled.locating():
        lowered = [lower(each, compiled.module, place) for each in built]
        for each in lowered:
            check_depths(each)
        validate(compiled.module, lowered)
        pipelines = parse_pipelines(print_pipelines(lowered, source), source, source)
    return replace(compiled, pipelines=pipelines)


def compile_ir(text: str, start: int, path: str, arch: Arch) -> Compiled:
    """The pipelines begin at `start`."""
    compiled = compile_kernel_ir(text[:start], path, arch, may_be_empty=True)
    [name] = compiled.paths
    with compiled.locating():
        own = re.sub(r"[^\n]", "", text[:start]) + text[start:]
        pipelines = parse_pipelines(own, name, compiled.module.source)
        validate(compiled.module, pipelines)
    return replace(compiled, pipelines=pipelines)


def emit(compiled: Compiled, stem: str, chip: Chip, flavor: Flavor) -> dict[str, str]:
    """The files of the kernels, with those of the pipelines."""
    from ascgen.emit.files import emit as emit_kernels
    from ascgen.pipelines.emit.files import with_pipelines

    if flavor.transport == "hccl":
        raise Invalid(
            "a pipeline launches its kernel through a Context, which an operator does not have",
            "use --transport shmem or ipc",
        ).at(compiled.pipelines[0].loc)
    plan = Plan(compiled.module, stem, chip, flavor)
    files = emit_kernels(compiled.module, stem, chip, flavor)
    return with_pipelines(files, plan, compiled.pipelines)


def check(compiled: Compiled, outcome: Outcome) -> None:
    """The static check. What it cannot rule out is a warning."""
    for pipeline in compiled.pipelines:
        with compiled.locating():
            check_depths(pipeline)
        verdict = explore(pipeline)
        found = verdict.found or _warnings(compiled, pipeline, verdict)
        outcome.diagnostics += map(compiled.locate, found)
        if verdict.complete and not verdict.found:
            outcome.remarks += _statements(pipeline, verdict)


def _warnings(
    compiled: Compiled, pipeline: Pipeline, verdict: Verdict
) -> Iterator[Diagnostic]:
    if not verdict.complete:
        yield reports.too_many_states(pipeline, verdict.states)
    if verdict.wrong_status:
        yield verdict.wrong_status
    for task in filter(skips, pipeline.tasks):
        if not task.args.get("leak_skipped"):
            yield reports.skipped_leak(pipeline, task)
    if pipeline.executor:
        signature = Signature(compiled.module, pipeline.executor)
        for index, port in enumerate(signature.inputs):
            if not pipeline.is_described(index):
                yield reports.unchecked_input(pipeline.prepares[0], port.name)
        for port in signature.outputs:
            if not (port.whole or port.cleared):
                yield reports.uncleared_output(pipeline.executor, port.name)


def _statements(pipeline: Pipeline, verdict: Verdict) -> list[str]:
    status = "" if verdict.wrong_status else "each output has its own status, "
    lines = [
        f"proved for any number of requests, in {counted(verdict.states, 'state')}: "
        f"slots, mbufs and notifies are used rightly, {status}and nothing deadlocks"
    ]
    if any(skips(task) and task.args.get("leak_skipped") for task in pipeline.tasks):
        lines.append(
            "as declared, an mbuf that alignment skips stays allocated until the model is unloaded"
        )
    return [f"{pipeline.name}: {line}" for line in lines]
