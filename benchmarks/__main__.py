"""Runs each row in a process of its own, and prints its figures beside their targets."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import pkgutil
import platform
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.measure import CPU_TIME, Figure, Unavailable

# Each is a function that gives a list of figures.
ROWS = {
    "all-to-all": "benchmarks.all_to_all:against_pallas",
    "layered": "benchmarks.layered:production",
    "tokens": "benchmarks.scaling:tokens",
    "launches": "benchmarks.scaling:launches",
    "build-add": "benchmarks.builds:add",
    "build-layered": "benchmarks.builds:layered",
}


def line(figure: Figure) -> str:
    limits = ("at most", figure.at_most), ("at least", figure.at_least)
    target = " and ".join(
        f"{words} {limit:g}{figure.unit}"
        for words, limit in limits
        if limit is not None
    )
    verdict = target and f" ({target}: {'MISSED' if figure.missed else 'met'})"
    detail = figure.detail and f"\n      {figure.detail}"
    return f"  {figure.what}: {figure.value:.2f}{figure.unit}{verdict}{detail}"


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description="Measures ascgen. The status is 1 if a target is missed.",
    )
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; all by default"
    )
    parser.add_argument(
        "--cpu-time", action="store_true", help="count CPU time, for a busy machine"
    )
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    os.environ[CPU_TIME] = "1" * args.cpu_time
    print(
        f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores,",
        "CPU time" if args.cpu_time else "wall time",
    )
    missed, fresh = False, multiprocessing.get_context("spawn")
    for name in args.rows or ROWS:
        print(name, flush=True)
        try:
            with ProcessPoolExecutor(1, fresh) as process:
                figures = process.submit(pkgutil.resolve_name(ROWS[name])).result()
        except Unavailable as reason:
            print(f"  not measured: {reason}")
            continue
        print(*map(line, figures), sep="\n", flush=True)
        missed |= any(figure.missed for figure in figures)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
