"""What the static check says of pipelines: errors, warnings, and what it has proved."""

from __future__ import annotations

from collections.abc import Iterator

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, counted
from ascgen.pipelines import reports
from ascgen.pipelines.nodes import Pipeline
from ascgen.pipelines.signature import signature_of
from ascgen.pipelines.state_search import Verdict, explore
from ascgen.pipelines.validation import check_depths


def check_statically(
    module: n.Module, pipeline: Pipeline
) -> tuple[list[Diagnostic], list[str]]:
    """The findings, and the statements of what is proved. What is not ruled out is a warning."""
    check_depths(pipeline)
    if (verdict := explore(pipeline)).found:
        return verdict.found, []
    proved = _statements(pipeline, verdict) if verdict.complete else []
    return list(_warnings(module, pipeline, verdict)), proved


def _warnings(
    module: n.Module, pipeline: Pipeline, verdict: Verdict
) -> Iterator[Diagnostic]:
    if not verdict.complete:
        yield reports.too_many_states(pipeline, verdict.states)
    if verdict.wrong_status:
        yield verdict.wrong_status
    for task in pipeline.tasks:
        if task.may_skip and not task.args.get("leak_skipped"):
            yield reports.skipped_leak(pipeline, task)
    if signature := signature_of(module, pipeline):
        for index, port in enumerate(signature.inputs):
            if not pipeline.is_described(index):
                prepare = pipeline.tasks_of("prepare")[0]
                yield reports.unchecked_input(prepare, port.name)
        for port in signature.outputs:
            if not (port.whole or port.cleared):
                yield reports.uncleared_output(signature.executor, port.name)


def _statements(pipeline: Pipeline, verdict: Verdict) -> list[str]:
    status = "" if verdict.wrong_status else "each output has its own status, "
    lines = [
        f"proved for any number of requests, in {counted(verdict.states, 'state')}: "
        f"slots, mbufs and notifies are used correctly, {status}and nothing deadlocks"
    ]
    if any(task.may_skip and task.args.get("leak_skipped") for task in pipeline.tasks):
        lines.append(
            "as declared, an mbuf that alignment skips stays allocated until the model is unloaded"
        )
    return [f"{pipeline.name}: {line}" for line in lines]
