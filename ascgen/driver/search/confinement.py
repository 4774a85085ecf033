"""Runs a case function on values that it was not written for: silently, and within limits."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from ascgen.driver.timeout import time_limit
from ascgen.driver.user_imports import OURS

_MEMORY = 1 << 30  # bytes that one call may map
_STANDARD = os.path.dirname(os.__file__) + os.sep


class Endless(BaseException):
    """No Exception, so that the user's code does not catch it."""


@dataclass
class Conduct:
    """What the user's code did."""

    lines: int = 0
    casts_nan: bool = False  # to an integer, which gives an arbitrary value


@contextlib.contextmanager
def confined(conduct: Conduct, path: str, most_lines: int | None) -> Iterator[None]:
    """Raises Endless after `most_lines` of the user's lines. With None, nothing is limited."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_silenced())
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "invalid value encountered in cast")
        stack.enter_context(np.errstate(invalid="warn"))
        if most_lines is not None:
            stack.enter_context(time_limit(path))  # for a loop that catches everything
            stack.enter_context(_memory_limit())
        stack.enter_context(_counting(conduct, most_lines))
        yield
    conduct.casts_nan = bool(caught)


@functools.cache
def _is_users(file: str) -> bool:
    return not (file.startswith((OURS, _STANDARD, "<")) or "-packages" in file)


@contextlib.contextmanager
def _counting(conduct: Conduct, most: int | None) -> Iterator[None]:
    def on_line(frame: FrameType, event: str, arg: object) -> Any:
        conduct.lines += 1
        if most is not None and conduct.lines > most:
            raise Endless
        return on_line

    def on_call(frame: FrameType, event: str, arg: object) -> Any:
        return on_line if _is_users(frame.f_code.co_filename) else None

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)


@contextlib.contextmanager
def _memory_limit() -> Iterator[None]:
    """A larger array raises MemoryError. Only Linux both tells and limits what a process maps."""
    try:
        import resource

        with open("/proc/self/statm") as file:
            mapped = int(file.read().split()[0]) * resource.getpagesize()
    except (ImportError, OSError):
        yield
        return
    before = soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY or soft > mapped + _MEMORY:
        resource.setrlimit(resource.RLIMIT_AS, (mapped + _MEMORY, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Also for a C library, and for a logger that holds one of the streams."""
    streams = sys.stdout, sys.stderr
    with contextlib.ExitStack() as stack:
        null = stack.enter_context(open(os.devnull, "w", errors="replace"))
        for stream in streams:
            stream.flush()
        for number in 1, 2:
            with contextlib.suppress(OSError):  # it may be closed
                saved = os.dup(number)
                stack.callback(os.close, saved)
                stack.callback(os.dup2, saved, number)
                os.dup2(null.fileno(), number)
        for stream in streams:
            stack.callback(stream.flush)
        stack.enter_context(contextlib.redirect_stdout(null))
        stack.enter_context(contextlib.redirect_stderr(null))
        yield
