"""The files of a module that has pipelines."""

from __future__ import annotations

from collections.abc import Sequence

from ascgen.emit.files import Emitter
from ascgen.emit.hosts.table import CONTEXT
from ascgen.emit.names import OURS, Names
from ascgen.emit.rendering import Renderer
from ascgen.emit.transports.table import transports_that
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import DTYPES
from ascgen.pipelines import tasks
from ascgen.pipelines.emit.code import PipelineCode
from ascgen.pipelines.emit.packers import Packer
from ascgen.pipelines.ir_text import print_pipelines
from ascgen.pipelines.nodes import Pipeline

_COPIED = "ascgen_messages.h", "ascgen_model.h", "ascgen_executor.h"


def _renderer(emitter: Emitter, pipelines: Sequence[Pipeline]) -> Renderer:
    names = Names((each.name for each in pipelines), ours={*OURS, "ascgen_pipeline"})
    return emitter.renderer.adding(
        tasks=tasks,
        packers=[Packer(op) for op in tasks.TASKS],
        data_types=[
            (name.upper(), number, DTYPES[name].itemsize)
            for name, number in tasks.GE_DTYPES.items()
        ],
        pipelines=[
            PipelineCode(emitter.context, p, names.of(p.name)) for p in pipelines
        ],
    )


def emit(emitter: Emitter, pipelines: Sequence[Pipeline]) -> dict[str, str]:
    """The files of the kernels, with those of the pipelines."""
    if not emitter.options.host.has_context:
        raise Invalid(
            "a pipeline launches its kernel through a Context, which an operator does not have",
            f"use {transports_that(lambda each: each in CONTEXT.transports)}",
        ).at(pipelines[0].loc)
    plan, renderer = emitter.plan, _renderer(emitter, pipelines)
    files = emitter.files(print_pipelines(pipelines, plan.module.source))
    for name in "pipelines.h", "pipelines.cpp":
        files[f"{plan.stem}_{name}"] = renderer.render(f"pipelines/{name}.j2")
    for name in "mbufs.h", "tasks.h":
        files[f"ascgen_{name}"] = renderer.render(f"pipelines/{name}.j2")
    files |= {name: renderer.copy(f"pipelines/{name}") for name in _COPIED}
    files["CMakeLists.txt"] += renderer.render("pipelines/CMakeLists.txt.j2")
    return files


def emit_runner(emitter: Emitter, pipelines: Sequence[Pipeline]) -> dict[str, str]:
    """A CMake project around generated/ that sends any bursts that it is told to."""
    renderer = _renderer(emitter, pipelines)
    return {
        "runner.cpp": renderer.render("pipelines/runner.cpp.j2"),
        "CMakeLists.txt": renderer.render("runner/CMakeLists.txt.j2"),
    }
