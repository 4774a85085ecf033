"""The stages of a file's pipelines, as the driver's `PipelineStages` asks for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from ascgen.driver.compiled import Compiled, PipelineBuilder
from ascgen.driver.compiler import compile_with_pipelines, short_places
from ascgen.emit.options import EmitOptions
from ascgen.frontend.api.kernels import CaseMaker
from ascgen.hw.arch import Chip
from ascgen.ir.diagnostics import Diagnostic
from ascgen.pipelines.ir_text import parse_pipelines, print_pipelines
from ascgen.pipelines.lower import lower
from ascgen.pipelines.validation import check_depths, validate
from ascgen.pipelines.verdicts import check_statically

# What `simulate` has compiled, with the number of IR lines that the builder had, and its Arch.
_SIMULATED = WeakKeyDictionary[PipelineBuilder, tuple[object, Compiled]]()


class Stages:
    """The emitter and the interpreter are imported on first use, so that commands start quickly."""

    def add_built(
        self, compiled: Compiled, builders: Sequence[PipelineBuilder], path: str
    ) -> Compiled:
        source, paths = compiled.module.source, dict(compiled.paths)
        place = short_places(path, paths)
        compiled = replace(compiled, paths=paths, builders=builders)
        with compiled.locating():
            lowered = [lower(each.draft(), compiled.module, place) for each in builders]
            for each in lowered:
                check_depths(each)
            validate(compiled.module, lowered)
            parsed = parse_pipelines(print_pipelines(lowered, source), source, source)
        return replace(compiled, pipelines=parsed, pipeline_stages=self)

    def add_parsed(self, compiled: Compiled, text: str, file: str) -> Compiled:
        parsed = parse_pipelines(text, file, compiled.module.source)
        validate(compiled.module, parsed)
        return replace(compiled, pipelines=parsed, pipeline_stages=self)

    def text(self, compiled: Compiled) -> str:
        return print_pipelines(compiled.pipelines, compiled.module.source)

    def check(self, compiled: Compiled) -> Iterator[tuple[list[Diagnostic], list[str]]]:
        return (check_statically(compiled.module, each) for each in compiled.pipelines)

    def emit(
        self, compiled: Compiled, stem: str, chip: Chip, options: EmitOptions
    ) -> dict[str, str]:
        from ascgen.emit.files import Emitter
        from ascgen.pipelines.emit.files import emit

        return emit(Emitter(compiled.module, stem, chip, options), compiled.pipelines)

    def run_case(
        self,
        compiled: Compiled,
        builder: PipelineBuilder,
        maker: CaseMaker,
        targets: Sequence[Any],
        launched: set[Any],
    ) -> list[Diagnostic]:
        from ascgen.pipelines.driver.cases import run_case

        pipeline = compiled.pipelines[compiled.builders.index(builder)]
        return run_case(compiled, pipeline, maker, targets, launched)

    def simulate(self, builder: PipelineBuilder, inputs: Any, chip: Chip) -> Any:
        from ascgen.pipelines.driver.cases import simulate

        draft = builder.draft()
        lines = len(draft.declarations) + len(draft.streams) + len(draft.tasks)
        key = lines, chip.arch
        compiled_for, compiled = _SIMULATED.get(builder, (None, None))
        if not compiled or compiled_for != key:  # it may have grown since
            compiled = compile_with_pipelines([builder], [], draft.loc.file, chip.arch)
            _SIMULATED[builder] = key, replace(compiled, kernels=(), builders=())
        return simulate(compiled, inputs, draft.loc, chip)


STAGES = Stages()
