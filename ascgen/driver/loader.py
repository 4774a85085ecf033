"""Reads a kernel file, which is Python and is run, or an IR file, which is only parsed."""

from __future__ import annotations

import codecs
import contextlib
import linecache
import os
import re
import sys
import tokenize
import traceback
import types
from collections.abc import Iterator
from pathlib import Path

from ascgen.driver.compiler import Compiled, compile_ir, compile_kernels
from ascgen.frontend.functions import Kernel
from ascgen.ir.diagnostics import HazardError, Invalid, Loc, suggestion

_PACKAGE = str(Path(__file__).parent.parent) + os.sep
_AS_UTF8 = "save the file as UTF-8"
_STANDARD = Path(os.__file__).resolve().parent


class UsageError(Exception):
    """The command is wrong, or this machine cannot carry it out. The kernel may be fine."""


@contextlib.contextmanager
def load(path: str) -> Iterator[Compiled]:
    """Compiles `path`. Inside the block, its cases can import the files beside it."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".py", ".ir"):
        raise UsageError(f"{path}: expected a .py or .ir file")
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    linecache.checkcache()
    if suffix == ".ir":
        data = re.sub(rb"\r\n?", b"\n", data)
        yield compile_ir(_decoded(data, path, "utf-8-sig", _AS_UTF8), path)
        return
    _check_encoding(data, path)
    with importing_beside(path):
        module = _run(data, path)
        found = {id(v): v for v in vars(module).values() if isinstance(v, Kernel)}
        # The package is loaded only if some file has asked for asc.Pipeline.
        kind = getattr(sys.modules.get("ascgen.pipelines.dsl"), "Pipeline", ())
        built = dict.fromkeys(v for v in vars(module).values() if isinstance(v, kind))
        if built:
            from ascgen.driver.pipelines import compile_file

            doc = (module.__doc__ or "").strip()
            yield compile_file(list(built), list(found.values()), path, doc)
            return
        if not found:
            raise Invalid(
                "this file has no kernel", "mark a function with @asc.kernel"
            ).at(Loc(path, 1))
        yield compile_kernels(
            list(found.values()), path, (module.__doc__ or "").strip(), whole_file=True
        )


def _decoded(data: bytes, path: str, encoding: str, hint: str) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Invalid("this file is UTF-16", _AS_UTF8, "syntax").at(Loc(path, 1, 1))
    if b"\0" in data:
        above = data[: data.index(b"\0")].split(b"\n")
        wrong = Invalid(
            "this line has a NUL byte", f"remove it, or {_AS_UTF8}", "syntax"
        )
        raise wrong.at(
            Loc(path, len(above), len(above[-1].decode(errors="replace")) + 1)
        )
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].decode(encoding).split("\n")
        name = encoding.removesuffix("-sig").upper()
        wrong = Invalid(f"this line is not {name}", hint, "syntax")
        raise wrong.at(Loc(path, len(lines), len(lines[-1]) + 1)) from None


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


@contextlib.contextmanager
def importing_beside(path: str) -> Iterator[None]:
    """Afterwards, the neighbours are forgotten: the next file's may have the same names."""
    folder = Path(path).resolve().parent
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # the file may have changed sys.path
            sys.path.remove(str(folder))
        sys.path_importer_cache.pop(str(folder), None)
        for name in set(sys.modules) - before:
            file = getattr(sys.modules[name], "__file__", None) or ""
            home = str(folder / name.split(".")[0])
            if file == path or file == f"{home}.py" or file.startswith(home + os.sep):
                if not file.startswith(_PACKAGE):
                    del sys.modules[name]


def _run(data: bytes, path: str) -> types.ModuleType:
    module = types.ModuleType("__ascgen_file__")
    module.__file__ = path
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with users_code(Loc(path, 1)):
        exec(compile(data, path, "exec", dont_inherit=True), vars(module))
    return module


def _is_neighbour(file: str, folder: Path) -> bool:
    """Whether `file` is the user's: in `folder` or below, and not installed there."""
    path = Path(file).resolve()
    installed = "site-packages" in path.parts or file.startswith(_PACKAGE)
    below = path.is_relative_to(folder) and not path.is_relative_to(_STANDARD)
    return os.path.isfile(file) and (path.parent == folder or below and not installed)


def users_line(error: BaseException, file: str) -> Loc | None:
    """The innermost line of `file`, or of a file beside it, that `error` came through."""
    folder = Path(file).resolve().parent
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == file or _is_neighbour(frame.filename, folder):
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
        loc = Loc(
            error.filename or start.file,
            max(error.lineno or 1, 1),
            max(error.offset or 0, 0),
        )
        raise Invalid(error.msg or "invalid syntax", code="syntax").at(loc) from None
    except (Exception, SystemExit) as error:
        hint = ""
        if isinstance(error, AttributeError) and error.name and error.obj is not None:
            hint = suggestion(error.name, dir(error.obj))
        message = f"{type(error).__name__}: {error}"
        if missing := re.search(r"cannot import name '(\w+)' from 'ascgen'", message):
            try:  # Python drops what the package said about the name
                getattr(sys.modules["ascgen"], missing[1])
            except AttributeError as reason:
                message = str(reason)
                hint = suggestion(missing[1], dir(sys.modules["ascgen"]))
        raise Invalid(message, hint).at(
            users_line(error, start.file) or start
        ) from None
