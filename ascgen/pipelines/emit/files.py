"""The files of a module that has pipelines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ascgen.emit.files import emit as emit_kernels
from ascgen.emit.files import render, template_context
from ascgen.emit.names import OURS, Names
from ascgen.emit.plan import Plan
from ascgen.emit.transports import Flavor
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import DTYPES
from ascgen.pipelines import tasks
from ascgen.pipelines.emit.code import PipelineCode
from ascgen.pipelines.emit.packers import Packer
from ascgen.pipelines.nodes import Pipeline
from ascgen.pipelines.text import print_pipelines

_TEMPLATES = {
    "{}_pipelines.h": "pipelines.h.j2",
    "{}_pipelines.cpp": "pipelines.cpp.j2",
    "ascgen_mbufs.h": "mbufs.h.j2",
    "ascgen_messages.h": "messages.h.j2",
    "ascgen_tasks.h": "tasks.h.j2",
    "ascgen_model.h": "model.h.j2",
    "ascgen_executor.h": "executor.h.j2",
}


def _context(plan: Plan, pipelines: Sequence[Pipeline]) -> dict[str, Any]:
    context = template_context(plan)
    names = Names((each.name for each in pipelines), ours={*OURS, "ascgen_pipeline"})
    return context | {
        "tasks": tasks,
        "packers": [Packer(op) for op in tasks.TASKS],
        "data_types": [
            (name.upper(), number, DTYPES[name].itemsize)
            for name, number in tasks.GE_DTYPES.items()
        ],
        "pipelines": [
            PipelineCode(context["host"], each, names.of(each.name))
            for each in pipelines
        ],
    }


def emit(
    module: n.Module,
    pipelines: Sequence[Pipeline],
    stem: str,
    chip: Chip,
    flavor: Flavor,
) -> dict[str, str]:
    """The files of the kernels, with those of the pipelines."""
    if flavor.transport == "hccl":
        raise Invalid(
            "a pipeline launches its kernel through a Context, which an operator does not have",
            "use --transport shmem or ipc",
        ).at(pipelines[0].loc)
    plan = Plan(module, stem, chip, flavor)
    files = emit_kernels(module, stem, chip, flavor)
    context, ir = _context(plan, pipelines), f"{plan.stem}.ir"
    added = {
        name.format(plan.stem): render(f"pipelines/{template}", context)
        for name, template in _TEMPLATES.items()
    }
    cmake = files["CMakeLists.txt"] + render("pipelines/CMakeLists.txt.j2", context)
    text = files[ir] + print_pipelines(pipelines, plan.module.source)
    return {**files, **added, "CMakeLists.txt": cmake, ir: text}


def emit_runner(plan: Plan, pipelines: Sequence[Pipeline]) -> dict[str, str]:
    """A CMake project around generated/ that sends any bursts that it is told to."""
    context = _context(plan, pipelines)
    return {
        "runner.cpp": render("pipelines/runner.cpp.j2", context),
        "CMakeLists.txt": render("runner/CMakeLists.txt.j2", context),
    }
