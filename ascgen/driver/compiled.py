"""A compiled file, and the interface through which pipelines plug into the driver.

`ascgen.pipelines` builds on the driver, so the driver never imports it. The `asc.Pipeline`
objects of a Python file bring its stages along. For an IR file, the command line passes them.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from ascgen.emit.options import EmitOptions
from ascgen.frontend.api.kernels import CaseMaker, CaseOwner, Kernel
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, HazardError, Loc
from ascgen.ir.printer import print_module

if TYPE_CHECKING:
    from ascgen.sim.to_python.program import KernelCode, Program


@dataclass(frozen=True)
class Compiled:
    """A module that is ready to run or emit.

    The IR names files without this machine's folders, and `paths` says where they are.
    """

    module: n.Module
    paths: Mapping[str, str]
    kernels: Sequence[Kernel] = ()
    pipelines: Sequence[Any] = ()  # their IR; the driver reads `name` and `loc`
    builders: Sequence[PipelineBuilder] = ()  # of those pipelines, with their cases
    pipeline_stages: PipelineStages | None = None  # if it has pipelines

    @property
    def text(self) -> str:
        stages = self.pipeline_stages
        return print_module(self.module) + (stages.text(self) if stages else "")

    @property
    def path(self) -> str:
        """Of the file that was loaded."""
        return next(iter(self.paths.values()))

    @property
    def case_owners(self) -> list[CaseOwner]:
        return [*self.kernels, *self.builders]

    @functools.cached_property
    def program(self) -> Program:
        # A static build never needs it.
        from ascgen.sim.to_python.program import Program

        return Program(self.module)

    def variants(self, name: str) -> list[KernelCode]:
        return [code for code in self.program.kernels if code.kernel.name == name]

    def place(self, loc: Loc) -> str:
        return f"{self.paths.get(loc.file, loc.file)}:{loc.line}"

    def locate(self, diagnostic: Diagnostic) -> Diagnostic:
        return diagnostic.with_paths(lambda file: self.paths.get(file, file))

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        try:
            yield
        except HazardError as error:
            raise HazardError(map(self.locate, error.diagnostics)) from None


class PipelineBuilder(CaseOwner):
    """What the driver knows of an `asc.Pipeline`."""

    stages: PipelineStages
    kernel: Kernel | None = None  # that it serves

    def draft(self) -> Any:
        """Its IR so far, which only `stages` reads."""
        raise NotImplementedError


class PipelineStages(Protocol):
    """The stages of a file that has pipelines."""

    def add_built(
        self, compiled: Compiled, builders: Sequence[PipelineBuilder], path: str
    ) -> Compiled:
        """`compiled`, which has the kernels of the file at `path`, with its pipelines."""

    def add_parsed(self, compiled: Compiled, text: str, file: str) -> Compiled:
        """`compiled`, which has the kernels of an IR `file`, with the pipelines in `text`."""

    def text(self, compiled: Compiled) -> str:
        """The IR that follows that of the kernels."""

    def check(self, compiled: Compiled) -> Iterator[tuple[list[Diagnostic], list[str]]]:
        """For each pipeline, what the static check finds and what it proves."""

    def emit(
        self, compiled: Compiled, stem: str, chip: Chip, options: EmitOptions
    ) -> dict[str, str]:
        """The files of the kernels, with those of the pipelines."""

    def run_case(
        self,
        compiled: Compiled,
        builder: PipelineBuilder,
        maker: CaseMaker,
        targets: Sequence[Any],
        launched: set[Any],
    ) -> list[Diagnostic]:
        """As `running.cases.run_case`, for a pipeline."""

    def simulate(self, builder: PipelineBuilder, inputs: Any, chip: Chip) -> Any:
        """What `asc.simulate` does with a pipeline."""
