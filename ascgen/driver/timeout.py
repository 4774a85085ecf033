"""Limits the CPU time that compiling one file may take."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

from ascgen.ir.diagnostics import Invalid, Loc
from ascgen.ir.limits import too_deep

SECONDS = 30.0  # of CPU time, so a busy machine changes nothing
# Python ignores an exception that is raised in a finaliser, so the alarm repeats after so many seconds.
_AGAIN = 1.0


class _TimeIsUp(BaseException):
    """No Exception, since the front end turns those of the user's objects into reports."""


def _time_is_up(*_: object) -> None:
    raise _TimeIsUp


@contextlib.contextmanager
def time_limit(path: str) -> Iterator[None]:
    main = threading.current_thread() is threading.main_thread()
    if not (main and hasattr(signal, "setitimer")):
        yield
        return
    seconds = SECONDS
    with contextlib.suppress(ValueError):
        seconds = min(max(seconds, float(os.environ.get("ASCGEN_TIMEOUT", 0))), 1e6)
    before = signal.signal(signal.SIGVTALRM, _time_is_up)
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds, _AGAIN)
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _TimeIsUp:
        raise Invalid(
            f"compiling this file takes over {seconds:g} s of CPU time",
            "use loops in place of repeated code, or split the file; ASCGEN_TIMEOUT allows more",
            "syntax",
        ).at(Loc(path, 1)) from None
    except RecursionError:
        raise too_deep().at(Loc(path, 1)) from None
    finally:
        signal.signal(signal.SIGVTALRM, before)
