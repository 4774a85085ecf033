"""How the time of `ascgen build --static` grows with a kernel, and what auto sync adds to it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

from benchmarks import generated_kernels as kernels
from benchmarks.measure import EXAMPLES, Figure
from benchmarks.processes import Commands, commands


def _seconds(run: Commands, file: Path, rounds: int) -> float:
    """The best time. The fallback to barriers and an analysis that gives up would both warn."""
    builds = [run.build(file) for _ in range(rounds)]
    for each in builds:
        is_proved = "proved for all sizes" in each.output
        assert is_proved and "warning" not in each.output, each.output
    return min(each.seconds for each in builds)


def _source_seconds(run: Commands, source: str, rounds: int) -> float:
    (file := run.scratch / "kernel.py").write_text(source, "utf-8")
    return _seconds(run, file, rounds)


def stripped_dispatch() -> list[Figure]:
    with commands() as run:
        manual = _seconds(run, EXAMPLES / "dispatch.py", 3)
        auto = _seconds(run, kernels.stripped_examples(run.scratch) / "dispatch.py", 3)
    detail = f"{auto:.2f} s against {manual:.2f} s"
    return [Figure("auto sync against sync by hand", auto / manual, "x", detail, 3)]


def long_kernels() -> list[Figure]:
    with commands() as run:
        one = _source_seconds(run, kernels.long_kernel("statements", "manual", 1), 5)

        def growth(what: str, source: Callable[[int], str], count: int) -> Figure:
            few = _source_seconds(run, source(count), 3)
            many = _source_seconds(run, source(10 * count), 2)
            detail = f"{many:.2f} s for {10 * count}, {few:.2f} s for {count}, {one:.2f} s for 1"
            ratio = (many - one) / (few - one)
            return Figure(f"ten times the {what}", ratio, "x", detail, 15)

        figures = [
            growth(
                f"{kind}, {sync}",
                functools.partial(kernels.long_kernel, kind, sync),
                100,
            )
            for kind in kernels.KINDS
            for sync in ("manual", "auto")
        ]
        figures.append(
            growth("double-buffered loops", kernels.double_buffered_loops, 30)
        )
    return figures


def nests() -> list[Figure]:
    bodies = {"counting": None, "DMA, manual": "manual", "DMA, auto": "auto"}
    figures = []
    with commands() as run:
        for what, sync in bodies.items():
            shallow, deep = (
                _source_seconds(run, kernels.nested_loops(depth, sync), 3)
                for depth in (10, 20)
            )
            detail = f"{deep:.2f} s against {shallow:.2f} s"
            name = f"20 loops deep against 10, {what}"
            figures.append(Figure(name, deep / shallow, "x", detail, 5))
    return figures
