"""`ascgen build --static`, as a whole process, against a process that only imports NumPy."""

from __future__ import annotations

import statistics

from benchmarks.measure import EXAMPLES, Figure
from benchmarks.processes import commands


def _against_numpy(name: str, target: float, rounds: int) -> list[Figure]:
    with commands() as run:

        def build(cache: str) -> float:
            return run.build(EXAMPLES / f"{name}.py", cache=cache).seconds

        def import_numpy() -> float:
            return run.python("-c", "import numpy").seconds

        build("warm")
        pairs = [(build("warm"), import_numpy()) for _ in range(rounds)]
        warm, baseline = map(statistics.median, zip(*pairs, strict=True))
        cold = statistics.median(build(f"cold{index}") for index in range(3))
    detail = f"{warm:.3f} s against {baseline:.3f} s, medians of {rounds}"
    return [
        Figure("with a warm cache", warm / baseline, "x", detail, target),
        Figure("with an empty cache", cold / baseline, "x", f"{cold:.3f} s"),
    ]


def add() -> list[Figure]:
    return _against_numpy("add", 3.5, 15)


def layered() -> list[Figure]:
    return _against_numpy("layered_moe", 20, 5)
