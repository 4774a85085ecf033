"""Finds the user's line that called into the DSL."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType

from ascgen.ir.diagnostics import Invalid, Loc


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("ascgen.frontend", "contextlib")
    ):
        frame = frame.f_back
    return frame


def user_line() -> Loc:
    frame = user_frame()
    return Loc(frame.f_code.co_filename, frame.f_lineno)


@contextlib.contextmanager
def blame_user() -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise error.at(user_line()) from None
