"""Keeps Python's cycle collector from taking a third of the time."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_YOUNG = (
    50_000  # new objects between two collections; Python's own figure is 700 or 2,000
)


@contextlib.contextmanager
def seldom_collected() -> Iterator[None]:
    """For work that makes many objects which last, and few cycles."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, _YOUNG), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
