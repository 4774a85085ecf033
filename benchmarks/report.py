"""Figures as lines for the terminal, and as the table in docs/benchmarks.md."""

from __future__ import annotations

import contextlib
import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.measure import CPU_TIME, ROOT, Figure

PAGE = ROOT / "docs" / "benchmarks.md"
_START, _END = "<!-- python -m benchmarks --page -->", "<!-- end of its table -->"


def conditions() -> str:
    processor = platform.machine()
    with contextlib.suppress(OSError):
        if named := re.search(
            r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()
        ):
            processor = named[1]
    clock = "CPU time" if os.environ.get(CPU_TIME) else "wall time"
    versions = f"Python {platform.python_version()}, NumPy {np.__version__}"
    return (
        f"{processor}, {os.cpu_count()} cores, {platform.system()}; {versions}; {clock}"
    )


def _value(figure: Figure) -> str:
    digits = 0 if isinstance(figure.value, int) or abs(figure.value) >= 100 else 2
    return f"{figure.value:.{digits}f}{figure.unit}"


def _target(figure: Figure) -> str:
    limits = ("at most", figure.at_most), ("at least", figure.at_least)
    target = " and ".join(
        f"{words} {limit:g}{figure.unit}"
        for words, limit in limits
        if limit is not None
    )
    return target and f"{target}: {'MISSED' if figure.missed else 'met'}"


def line(figure: Figure) -> str:
    target, detail = _target(figure), figure.detail and f"\n      {figure.detail}"
    return f"  {figure.what}: {_value(figure)}{target and f' ({target})'}{detail}"


def with_table(page: str, rows: Mapping[str, Sequence[Figure]]) -> str:
    """`page`, with `rows` in place of its table. Each row's name links to its method."""
    before, start, rest = page.partition(_START)
    _, end, after = rest.partition(_END)
    if not (start and end):
        raise ValueError(f"it needs the lines {_START} and {_END}")
    lines = ["| Row | Measure | Result | Target | From |", "|---|---|--:|---|---|"]
    for name, figures in rows.items():
        for index, figure in enumerate(figures):
            row = "" if index else f"[{name}](#{name})"
            cells = row, figure.what, _value(figure), _target(figure), figure.detail
            lines.append(f"| {' | '.join(cells)} |")
    table = "\n".join(lines)
    return f"{before}{start}\n\n{conditions()}.\n\n{table}\n\n{end}{after}"
