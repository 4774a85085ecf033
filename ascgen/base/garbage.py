"""Keeps Python's cycle collector from taking a third of the time."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def seldom_collected(objects: int = 50_000) -> Iterator[None]:
    """For work that makes many objects which last, and few cycles.

    It collects after so many new `objects`. Python's own figure is 700 or 2,000.
    """
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, objects), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
