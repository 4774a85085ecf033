"""What the rows share: a figure with its target, clocks, and the examples."""

from __future__ import annotations

import importlib
import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "dsl_examples"
CPU_TIME = "ASCGEN_BENCHMARK_CPU_TIME"  # how --cpu-time reaches a row's process


class Figure(NamedTuple):
    """`detail` has the measurements that `value` comes from. Some figures have no target."""

    what: str
    value: float
    unit: str
    detail: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and not self.value <= self.at_most
        return too_high or self.at_least is not None and not self.value >= self.at_least


class Unavailable(Exception):
    """A row needs something that is not installed."""


def now() -> float:
    """Seconds on the wall; or those of CPU, of this process and the children that have ended."""
    if not os.environ.get(CPU_TIME):
        return time.perf_counter()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = now()
    result = work()
    return now() - start, result


def best_of(count: int, work: Callable[[], object]) -> float:
    return min(timed(work)[0] for _ in range(count))


def mib(usage: resource.struct_rusage) -> float:
    """The most memory that a process has had."""
    return usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def peak_mib() -> float:
    return mib(resource.getrusage(resource.RUSAGE_SELF))


def example(name: str) -> Any:
    """A file of dsl_examples/, as a module. Another such folder on the path comes first."""
    if str(EXAMPLES) not in sys.path:
        sys.path.append(str(EXAMPLES))
    return importlib.import_module(name)
