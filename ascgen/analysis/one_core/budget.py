"""Limits the analysis by a count of operations, so that it gives up alike on every machine."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

# For all kernels of a file. Auto sync has this many, and so have the static checks.
MAX_OPERATIONS = 800_000
# In a very long file, the static checks have this many for each statement, to pass it once.
PER_STATEMENT = 12

# One operation is a statement on one set of paths. Other work counts by the time that it takes.
ITERATION = 6
NEW_VALUE = 2
NEW_OPERATION = 5
NEW_ACCESS = 2
AGED_ACCESS = 8
COMPARISON = 2
PROOF_STEP = 3
# A statement counts once more for each so many accesses of its kernel, and pairs of masks in flight.
MANY_ACCESSES = 8192
MANY_PAIRS = 256
MANY_NAMES = 64  # that a join compares


class TooComplex(Exception):
    """The analysis gave up."""


class Budget:
    def __init__(self, operations: int = MAX_OPERATIONS) -> None:
        self.left = operations

    def spend(self, operations: int = 1) -> None:
        self.left -= operations
        if self.left < 0:
            raise TooComplex

    @contextlib.contextmanager
    def sharing(self, others: int) -> Iterator[None]:
        """For a task that `others` follow: it cannot use up what they need."""
        kept = max(self.left, 0) * min(others, 2) // 4
        self.left -= kept
        try:
            yield
        finally:
            self.left += kept
