"""Reads a kernel file, which is Python and is run, or an IR file, which is only parsed."""

from __future__ import annotations

import codecs
import contextlib
import linecache
import os
import re
import stat
import sys
import tokenize
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ascgen.driver import UsageError, compiler
from ascgen.driver.compiled import Compiled, PipelineBuilder, PipelineStages
from ascgen.driver.constants import (
    Constants,
    changed_in_imports,
    check_changed,
    execute,
    located,
)
from ascgen.driver.ir_sources import sources_of_ir
from ascgen.driver.timeout import time_limit
from ascgen.driver.user_imports import importing_beside, is_users_file, root_of
from ascgen.frontend.api.kernels import Kernel
from ascgen.frontend.api.source import module_doc
from ascgen.frontend.lower.unsupported import attribute_advice
from ascgen.hw.arch import Arch
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.diagnostics import HazardError, Invalid, Loc
from ascgen.ir.limits import too_deep

MAX_BYTES = {".py": 1 << 20, ".ir": 4 << 20}
_AS_UTF8 = "save the file as UTF-8"


@contextlib.contextmanager
def load(
    path: str,
    arch: Arch = DEFAULT_CHIP.arch,
    pipeline_stages: Callable[[], PipelineStages] | None = None,
    constants: Constants | None = None,
) -> Iterator[Compiled]:
    """Compiles `path`. Inside the block, its cases can import the files beside it.

    The assignments that set `constants` give those values instead.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in MAX_BYTES:
        raise UsageError(f"{path}: expected a .py or .ir file")
    data = _read(path, MAX_BYTES[suffix])
    linecache.checkcache()
    if suffix == ".ir":
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        with time_limit(path):
            text = _decoded(data, path, "utf-8-sig", _AS_UTF8)
            compiled = compiler.compile_ir(text, path, arch, pipeline_stages)
        sources = {file: file for file in sources_of_ir(compiled)}
        yield replace(compiled, paths={**sources, **compiled.paths})
        return
    _check_encoding(data, path)
    constants = constants or {}
    with importing_beside(path) as package, changed_in_imports(constants):
        module = _run(data, path, package, constants)
        check_changed(module, constants)
        with time_limit(path):
            compiled = _compile(module, path, arch)
        yield compiled


def _kernels(module: types.ModuleType) -> list[Kernel]:
    values = vars(module).values()
    return list(dict.fromkeys(each for each in values if isinstance(each, Kernel)))


def _compile(module: types.ModuleType, path: str, arch: Arch) -> Compiled:
    values, kernels = vars(module).values(), _kernels(module)
    doc = module_doc(module, path)
    members = (each for value in values for each in _members(value))
    if builders := [each for each in members if isinstance(each, PipelineBuilder)]:
        builders = list(dict.fromkeys(builders))
        return compiler.compile_with_pipelines(builders, kernels, path, arch, doc)
    if not kernels:
        none = Invalid("this file has no kernel", "mark a function with @asc.kernel")
        raise none.at(Loc(path, 1))
    return compiler.compile_kernels(kernels, path, arch, doc, whole_file=True)


def _members(value: object) -> Iterable[Any]:
    """Pipelines have names of their own, so a loop may gather them in a list or a dict."""
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, (list, tuple)) else [value]


def _read(path: str, most: int) -> bytes:
    try:
        if stat.S_ISFIFO(os.stat(path).st_mode):  # reports read the lines again
            raise UsageError(f"{path}: expected a file, not a pipe")
        with open(path, "rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if len(data) > most:
        raise UsageError(
            f"{path} is over the limit of {most >> 20} MiB; "
            "split it, and keep data in files of its own"
        )
    return data


def _decoded(data: bytes, path: str, encoding: str, hint: str) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Invalid("this file is UTF-16", _AS_UTF8, "syntax").at(Loc(path, 1, 1))
    if b"\0" in data:
        above = data[: data.index(b"\0")].decode(errors="replace")
        wrong = Invalid(
            "this line has a NUL byte", f"remove it, or {_AS_UTF8}", "syntax"
        )
        raise wrong.at(compiler.end_of(above, path))
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        above = error.object[: error.start].decode(encoding)
        name = encoding.removesuffix("-sig").upper()
        wrong = Invalid(f"this line is not {name}", hint, "syntax")
        raise wrong.at(compiler.end_of(above, path)) from None


def _check_encoding(data: bytes, path: str) -> None:
    """Some Pythons run a file with undecodable comments, but none can read its source."""
    lines = iter(re.sub(rb"[\x80-\xff]", b"", data).splitlines(keepends=True))
    try:
        encoding = tokenize.detect_encoding(lambda: next(lines, b""))[0]
        b" ".decode(encoding, "ignore")
    except (SyntaxError, LookupError) as error:
        raise Invalid(str(error), code="syntax").at(Loc(path, 1)) from None
    hint = f"{_AS_UTF8}, or name its encoding on line 1, as in # coding: gbk"
    _decoded(data, path, encoding, hint)


def _run(
    data: bytes, path: str, package: str, constants: Constants | None = None
) -> types.ModuleType:
    module = types.ModuleType("__ascgen_file__")
    module.__file__, module.__package__ = path, package
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with users_code(Loc(path, 1)):
        try:
            code = compile(data, path, "exec", dont_inherit=True, optimize=0)
        except (RecursionError, MemoryError):
            # Python's parser says neither why nor where.
            lengths = [len(line) for line in data.splitlines()]
            longest = Loc(path, lengths.index(max(lengths)) + 1)
            raise too_deep().at(longest) from None
        execute(code, module, constants or {})
    return module


def top_level_names(path: str) -> tuple[list[Kernel], Constants]:
    """Runs a kernel file, without compiling its kernels. An IR file has no such names."""
    if Path(path).suffix.lower() != ".py":
        return [], {}
    _check_encoding(data := _read(path, MAX_BYTES[".py"]), path)
    with importing_beside(path) as package:
        module = _run(data, path, package)
        return _kernels(module), located(module)


def run_again(path: str, package: str) -> dict[str, Any]:
    """The names of a kernel file that has been loaded, from a new run of it."""
    return vars(_run(_read(path, MAX_BYTES[".py"]), path, package))


def users_line(error: BaseException, file: str) -> Loc | None:
    """The innermost line of `file`, or of a file beside it, that `error` came through."""
    folder = root_of(file)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == file or is_users_file(frame.filename, folder):
            return Loc(frame.filename, frame.lineno or 1)
    return None


@contextlib.contextmanager
def users_code(start: Loc) -> Iterator[None]:
    """Turns an exception in the user's Python into a diagnostic on the user's line."""
    try:
        yield
    except HazardError:
        raise
    except SyntaxError as error:
        line, column = max(error.lineno or 1, 1), max(error.offset or 0, 0)
        loc = Loc(error.filename or start.file, line, column)
        raise Invalid(error.msg or "invalid syntax", code="syntax").at(loc) from None
    except (Exception, SystemExit) as error:
        hint = ""
        if isinstance(error, AttributeError) and error.name and error.obj is not None:
            hint = attribute_advice(error.obj, error.name)
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
        if missing := re.search(r"cannot import name '(\w+)' from 'ascgen'", message):
            try:  # Python drops what the package said about the name
                getattr(sys.modules["ascgen"], missing[1])
            except AttributeError as reason:
                message = str(reason)
                hint = attribute_advice(sys.modules["ascgen"], missing[1])
        loc = users_line(error, start.file) or start
        raise Invalid(message, hint).at(loc) from None
