"""Finds the user's line that called into the DSL."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
import sys
import warnings
from collections.abc import Iterator
from types import FrameType

from ascgen.ir.diagnostics import Invalid, Loc, source_lines

_THE_DSL = ("ascgen.frontend", "ascgen.pipelines.dsl", "contextlib")


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_THE_DSL):
        frame = frame.f_back
    return frame


def user_line() -> Loc:
    return line_of(user_frame())


def line_of(frame: FrameType) -> Loc:
    """Where the call that `frame` is making starts.

    If `.method(` is on a later line than its object, Pythons differ in which of the two they give.
    """
    file, line = frame.f_code.co_filename, frame.f_lineno
    lines = source_lines(file)
    if re.search(r"^\s*\.|[)\]]\.", "".join(lines[line - 1 : line])):
        starts = _starts("".join(lines))
        while line in starts:
            line = starts[line]
    return Loc(file, line)


@functools.lru_cache(maxsize=16)
def parsed(text: str) -> ast.Module:
    with warnings.catch_warnings():  # Python has shown them already
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError):  # the file changed after it was imported
            return ast.Module([], [])


@functools.lru_cache(maxsize=16)
def _starts(text: str) -> dict[int | None, int]:
    """The line on which each attribute's object starts, by the later line of its name."""
    return {
        node.end_lineno: node.lineno
        for node in ast.walk(parsed(text))
        if isinstance(node, ast.Attribute) and node.end_lineno != node.lineno
    }


@contextlib.contextmanager
def blame_user() -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise error.at(user_line()) from None
