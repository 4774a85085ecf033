"""Compiles kernels: to IR text, back through the parser, and through the passes."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ascgen.driver.compiled import Compiled, PipelineBuilder, PipelineStages
from ascgen.emit.hosts.program.settings import HostProgram
from ascgen.frontend.api.kernels import Kernel
from ascgen.frontend.lower.module import lower
from ascgen.hw.arch import Arch
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import LIBRARY, HazardError, Invalid, Loc, blaming
from ascgen.ir.limits import too_deep
from ascgen.ir.line_table import with_marks
from ascgen.ir.parser import parse
from ascgen.ir.printer import origin_of, print_module
from ascgen.ir.read_module import Checks
from ascgen.ir.walk import rewrite
from ascgen.ops.checks import check_op
from ascgen.passes.order import run_passes


def _check_hosts(module: n.Module) -> None:
    for program in module.programs:
        HostProgram(module, program)
    _check_operators(module)


def _check_operators(module: n.Module) -> None:
    if module.operators:
        from ascgen.emit.hosts.aclnn.settings import operators_of

        operators_of(module, only_declared=True)


CHECKS = Checks(check_op, _check_hosts)


def compile_kernels(
    kernels: Sequence[Kernel],
    path: str,
    arch: Arch = DEFAULT_CHIP.arch,
    doc: str = "",
    whole_file: bool = False,
) -> Compiled:
    source = os.path.basename(path)
    paths = {source: path}
    place = short_places(path, paths)

    def shorten(node: Any) -> Any:
        loc = getattr(node, "loc", None)
        return replace(node, loc=place(loc)) if isinstance(loc, Loc) else node

    try:
        module = lower(kernels, source, arch, doc)
        if not whole_file:  # a program may name the dims of the file's other kernels
            module = replace(module, programs=(), operators=())
        module = rewrite(module, shorten, expressions=False)
        compiled = Compiled(module, paths, kernels)
        with compiled.locating():
            module = _read_back(module)
            for program in module.programs:
                with blaming(program.loc):
                    HostProgram(module, program)
            _check_operators(module)
            module = run_passes(module, whole_file)
    except RecursionError:
        raise too_deep().at(kernels[0].source.loc) from None
    return replace(compiled, module=module)


def _read_back(module: n.Module) -> n.Module:
    """`module` through its text. What only the parser refuses is put on the user's line."""
    try:
        text = print_module(module)
        # The caller checks the hosts, whose errors have their own lines.
        checks = CHECKS._replace(hosts=lambda module: None)
        return parse(text, module.source, module.arch, checks)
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
    name = os.path.basename(path)
    compiled = Compiled(n.Module(name, arch), {name: path})
    with compiled.locating():
        text = with_marks(text, name)
        first = re.search(r"^[ \t]*pipeline[ \t]+\w+[ \t]*\{", text, re.MULTILINE)
        kernels = text[: first.start()] if first and pipeline_stages else text
        module = parse(kernels, name, arch, CHECKS)
        if not (module.kernels or first):
            empty = Invalid("this file has no kernel", "was it cut short?", "syntax")
            raise empty.at(end_of(text.rstrip(), name))
        compiled = replace(compiled, module=run_passes(module, whole_file=True))
        if not (first and pipeline_stages):
            return compiled
        same_lines = "\n" * kernels.count("\n") + text[first.start() :]
        return pipeline_stages().add_parsed(compiled, same_lines, name)


def end_of(text: str, file: str) -> Loc:
    """The place just after `text`, with which `file` starts."""
    lines = text.split("\n")
    return Loc(file, len(lines), len(lines[-1]) + 1)


def short_places(main: str, paths: dict[str, str]) -> Callable[[Loc], Loc]:
    """Gives each place as the IR names it. It adds each new file to `paths`, by its short name."""

    @functools.cache
    def name_of(file: str) -> str:
        if file.startswith(LIBRARY):
            return file
        for short, path in paths.items():
            if os.path.realpath(path) == os.path.realpath(file):
                return short
        short = _short_name(file, main, set(paths))
        # A file beside the main one is spelled as the main one was.
        beside = os.path.join(os.path.dirname(main), short)
        is_beside = os.path.realpath(beside) == os.path.realpath(file)
        paths[short] = beside if is_beside else file
        return short

    return lambda loc: Loc(name_of(loc.file), loc.line)


def _short_name(file: str, main: str, taken: set[str]) -> str:
    """`file` from the main file's folder, or else the end of its path."""
    path, folder = Path(file).resolve(), Path(main).resolve().parent
    options = [Path(*path.parts[-count:]) for count in range(2, len(path.parts))]
    if path.is_relative_to(folder) and "site-packages" not in path.parts:
        options.insert(0, path.relative_to(folder))
    return next((o.as_posix() for o in options if o.as_posix() not in taken), file)
