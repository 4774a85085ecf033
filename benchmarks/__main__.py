"""Runs each row in a process of its own, and prints its figures beside their targets."""

from __future__ import annotations

import argparse
import os
import sys

from benchmarks.measure import CPU_TIME, Figure, Unavailable
from benchmarks.processes import called
from benchmarks.report import PAGE, conditions, line, with_table

# Each is a function that gives a list of figures.
ROWS = {
    "all-to-all": "benchmarks.all_to_all:against_pallas",
    "layered": "benchmarks.layered:production",
    "tokens": "benchmarks.scaling:tokens",
    "launches": "benchmarks.scaling:launches",
    "supernode": "benchmarks.supernode:dispatch",
    "ranks": "benchmarks.ranks:growth",
    "limits": "benchmarks.ranks:limits",
    "check": "benchmarks.checks:examples",
    "search": "benchmarks.search:examples",
    "build-add": "benchmarks.builds:add",
    "build-layered": "benchmarks.builds:layered",
    "build-auto": "benchmarks.build_growth:stripped_dispatch",
    "build-long": "benchmarks.build_growth:long_kernels",
    "build-nested": "benchmarks.build_growth:nests",
    "build-padded": "benchmarks.large_inputs:padded",
    "build-largest": "benchmarks.large_inputs:at_the_limits",
    "trace": "benchmarks.large_inputs:trace",
    "cpu-ranks": "benchmarks.cpu_ranks:ring",
    "published-add": "benchmarks.estimates:adds",
    "published-loads": "benchmarks.estimates:loads",
    "published-950": "benchmarks.estimates:on_the_950",
    "published-matmul": "benchmarks.cube_estimates:matmul",
    "published-cube": "benchmarks.cube_estimates:others",
    "deepep": "benchmarks.estimates:deepep",
    "estimates": "benchmarks.estimates:examples",
    "layered-dispatch": "benchmarks.layered_estimates:dispatch",
    "layered-combine": "benchmarks.layered_estimates:combine",
    "matmul-all-reduce": "benchmarks.cube_estimates:fused",
    "auto-sync": "benchmarks.estimates:auto_sync",
    "gating": "benchmarks.tiles:gating",
    "swiglu": "benchmarks.tiles:swiglu",
    "all-reduce-norm": "benchmarks.tiles:all_reduce_norm",
}


def _arguments() -> argparse.Namespace:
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
    parser.add_argument(
        "--page", action="store_true", help="put the figures in docs/benchmarks.md"
    )
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    if args.page and args.rows:
        parser.error("the page shows one run of every row, so --page takes no rows")
    if args.page:
        try:
            with_table(PAGE.read_text("utf-8"), {})
        except (OSError, ValueError) as error:
            parser.error(f"cannot update {PAGE}: {error}")
    return args


def main() -> int:
    args = _arguments()
    os.environ[CPU_TIME] = "1" * args.cpu_time
    print(conditions())
    rows: dict[str, list[Figure]] = {}
    for name in args.rows or ROWS:
        print(name, flush=True)
        try:
            rows[name] = called(ROWS[name])
        except Unavailable as reason:
            print(f"  not measured: {reason}")
            if args.page:
                print("the page needs every row, and is unchanged", file=sys.stderr)
                return 2
        else:
            print(*map(line, rows[name]), sep="\n", flush=True)
    if args.page:
        PAGE.write_text(with_table(PAGE.read_text("utf-8"), rows), "utf-8")
    return int(any(figure.missed for row in rows.values() for figure in row))


if __name__ == "__main__":
    sys.exit(main())
