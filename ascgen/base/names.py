"""New names that clash with no others."""

from __future__ import annotations

import itertools
from collections.abc import Container


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3` and so on that is not taken."""
    candidates = itertools.chain([name], (f"{name}_{i}" for i in itertools.count(2)))
    return next(each for each in candidates if each not in taken)
