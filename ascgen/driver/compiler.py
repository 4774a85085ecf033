"""Compiles kernels: to IR text, back through the parser, and through the passes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ascgen.driver.compiled import Compiled, PipelineBuilder, PipelineStages
from ascgen.emit.hosts.aclnn.settings import operators_of
from ascgen.emit.hosts.program.settings import HostProgram
from ascgen.frontend.api.kernels import Kernel
from ascgen.frontend.lower.module import lower
from ascgen.hw.arch import Arch
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import (
    LIBRARY,
    HazardError,
    Invalid,
    Loc,
    blaming,
)
from ascgen.ir.limits import too_deep
from ascgen.ir.parser import parse
from ascgen.ir.printer import origin_of, print_module
from ascgen.ir.read_module import Checks
from ascgen.ir.walk import rewrite
from ascgen.ops.checks import check_op
from ascgen.passes.order import run_passes


def _check_hosts(module: n.Module) -> None:
    for program in module.programs:
        HostProgram(module, program)
    operators_of(module, only_declared=True)


CHECKS = Checks(check_op, _check_hosts)


def compile_kernels(
    kernels: Sequence[Kernel],
    path: str,
    arch: Arch = DEFAULT_CHIP.arch,
    doc: str = "",
    whole_file: bool = False,
) -> Compiled:
    try:
        return _compile_kernels(kernels, path, arch, doc, whole_file)
    except RecursionError:
        raise too_deep().at(kernels[0].source.loc) from None


def _compile_kernels(
    kernels: Sequence[Kernel], path: str, arch: Arch, doc: str, whole_file: bool
) -> Compiled:
    names = {path: os.path.basename(path)}

    def shorten(node: Any) -> Any:
        if not isinstance(loc := getattr(node, "loc", None), Loc):
            return node
        if loc.file.startswith(LIBRARY):
            return replace(node, loc=Loc(loc.file, loc.line))
        if loc.file not in names:
            names[loc.file] = short_name(loc.file, path, set(names.values()))
        return replace(node, loc=Loc(names[loc.file], loc.line))

    module = lower(kernels, names[path], arch, doc)
    if not whole_file:  # a program may name the dims of the file's other kernels
        module = replace(module, programs=(), operators=())
    for program in module.programs:
        with blaming(program.loc):
            HostProgram(module, program)
    operators_of(module, only_declared=True)
    module = rewrite(module, shorten)
    paths = {short: as_given(full, short, path) for full, short in names.items()}
    lowered = Compiled(module, paths, kernels)
    with lowered.locating():
        parsed = _read_back(module)
    return _finish(replace(lowered, module=parsed), whole_file)


def _read_back(module: n.Module) -> n.Module:
    """`module` through its text. What only the parser refuses is put on the user's line."""
    try:
        text = print_module(module)
        return parse(text, module.source, module.arch, CHECKS, columns=False)
    except HazardError as error:
        [found] = error.diagnostics
        loc = origin_of(module, found.line)
        raise HazardError([replace(found, loc=loc)]) from None


def compile_with_pipelines(
    builders: Sequence[PipelineBuilder],
    kernels: Sequence[Kernel],
    path: str,
    arch: Arch = DEFAULT_CHIP.arch,
    doc: str = "",
) -> Compiled:
    """`kernels` need not hold those that the pipelines serve."""
    served = (each.kernel for each in builders if each.kernel)
    all_kernels = list(dict.fromkeys([*kernels, *served]))
    compiled = compile_kernels(all_kernels, path, arch, doc, whole_file=bool(kernels))
    return builders[0].stages.add_built(compiled, builders, path)


def compile_ir(
    text: str,
    path: str,
    arch: Arch = DEFAULT_CHIP.arch,
    pipeline_stages: Callable[[], PipelineStages] | None = None,
) -> Compiled:
    """Without `pipeline_stages`, a pipeline is a syntax error."""
    first = re.search(r"^[ \t]*pipeline[ \t]+\w+[ \t]*\{", text, re.MULTILINE)
    if not (first and pipeline_stages):
        return _compile_kernel_ir(text, path, arch)
    kernels, pipelines = text[: first.start()], text[first.start() :]
    compiled = _compile_kernel_ir(kernels, path, arch, may_be_empty=True)
    same_lines = "\n" * kernels.count("\n") + pipelines
    return pipeline_stages().add_parsed(compiled, same_lines)


def _compile_kernel_ir(
    text: str, path: str, arch: Arch, may_be_empty: bool = False
) -> Compiled:
    name = os.path.basename(path)
    with Compiled(n.Module(name, arch), {name: path}).locating():
        module = parse(text, name, arch, CHECKS)
        if not (module.kernels or may_be_empty):
            lines = text.rstrip().split("\n")
            empty = Invalid("this file has no kernel", "was it cut short?", "syntax")
            raise empty.at(Loc(name, len(lines), len(lines[-1]) + 1))
        return _finish(Compiled(module, {name: path}), whole_file=True)


def _finish(compiled: Compiled, whole_file: bool) -> Compiled:
    with compiled.locating():
        return replace(compiled, module=run_passes(compiled.module, whole_file))


def as_given(file: str, short: str, main: str) -> str:
    """A file beside the main one, spelled as the main one was."""
    beside = os.path.join(os.path.dirname(main), short)
    return (
        beside
        if file != main and os.path.realpath(beside) == os.path.realpath(file)
        else file
    )


def short_name(file: str, main: str, taken: set[str]) -> str:
    """`file` from the main file's folder, or else the end of its path."""
    path, folder = Path(file).resolve(), Path(main).resolve().parent
    options = [Path(*path.parts[-count:]) for count in range(2, len(path.parts))]
    if path.is_relative_to(folder) and "site-packages" not in path.parts:
        options.insert(0, path.relative_to(folder))
    return next((o.as_posix() for o in options if o.as_posix() not in taken), file)
