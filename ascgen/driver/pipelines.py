"""The road that a file's pipelines take, beside its kernels. It is imported only if it has any."""

from __future__ import annotations

import re
from collections.abc import Sequence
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
from ascgen.frontend.functions import Kernel
from ascgen.ir.diagnostics import Invalid, Loc, counted
from ascgen.ops.chips import Chip
from ascgen.pipelines import dsl
from ascgen.pipelines.lower import lower
from ascgen.pipelines.nodes import Pipeline
from ascgen.pipelines.rules import validate
from ascgen.pipelines.states import Verdict, explore
from ascgen.pipelines.text import parse_pipelines, print_pipelines

if TYPE_CHECKING:
    from ascgen.driver.outcomes import Outcome

SHARED_STATUS = (
    "its streams share one status, so a code, a null or an eos can land on a neighbouring "
    "request, or be lost"
)


def compile_file(
    built: Sequence[dsl.Pipeline], kernels: Sequence[Kernel], path: str, doc: str = ""
) -> Compiled:
    """`kernels` need not hold those that the pipelines serve."""
    served = (each.kernel for each in built if each.kernel)
    all_kernels = list(dict.fromkeys([*kernels, *served]))
    compiled = compile_kernels(all_kernels, path, doc, whole_file=bool(kernels))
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
        validate(compiled.module, lowered)
        pipelines = parse_pipelines(print_pipelines(lowered, source), source, source)
    return replace(compiled, pipelines=pipelines)


def compile_ir(text: str, start: int, path: str) -> Compiled:
    """The pipelines begin at `start`."""
    compiled = compile_kernel_ir(text[:start], path, may_be_empty=True)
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


def check(compiled: Compiled, outcome: Outcome, remark: bool = True) -> None:
    """The static check."""
    for pipeline in compiled.pipelines:
        verdict = explore(pipeline)
        outcome.diagnostics += map(compiled.locate, verdict.found)
        outcome.remarks += _statements(pipeline, verdict) if remark else ()


def _statements(pipeline: Pipeline, verdict: Verdict) -> list[str]:
    states = counted(verdict.states, "state")
    lines = [
        (
            f"proved for any number of requests, in {states}: slots, mbufs and notifies are "
            "used rightly, and nothing deadlocks"
            if verdict.complete
            else f"too many states to prove anything; no fault in the first {states}"
        )
    ]
    if verdict.shares_status:
        lines.append(SHARED_STATUS)
    if any(t.op == "batch_dequeue" and t["offsets"] for t in pipeline.tasks):
        lines.append(
            "an mbuf that alignment skips stays allocated until the model is unloaded"
        )
    return [f"{pipeline.name}: {line}" for line in lines]
