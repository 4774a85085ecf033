"""What ranks and cores cost by themselves, up to the limits of a launch."""

from __future__ import annotations

import tracemalloc
from typing import Any, NamedTuple

import numpy as np

import ascgen as asc
from ascgen.driver.compiler import compile_kernels
from ascgen.driver.running.simulator import MAX_RANKS
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim import memory_guard
from ascgen.sim.launch import Binder
from ascgen.sim.limits import MAX_CORES_IN_ALL
from ascgen.sim.request import Request
from benchmarks.kernels import many_ranks
from benchmarks.measure import Figure, peak_mib, timed
from benchmarks.processes import called

FEW, MANY = 410, 4096
_SHIFTS = {"alone": 0, "ring": 1}  # how far each kernel moves a rank's number


def launched(name: str, ranks: int, cores: int) -> float:
    """The seconds of one launch, whose outputs must be right."""
    kernel = getattr(many_ranks, name)
    seconds, outputs = timed(lambda: asc.simulate(kernel, [{}] * ranks, cores=cores))
    for rank, own in enumerate(outputs):
        assert np.all(own["y"] == (rank - _SHIFTS[name]) % ranks), rank
    return seconds


def allocated_mib(name: str, ranks: int, cores: int) -> float:
    """The peak of a launch. Unlike the resident size, it does not depend on what was freed before."""
    tracemalloc.start()
    try:
        launched(name, ranks, cores)
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def estimated_mib(name: str, ranks: int, cores: int) -> float:
    kernel: Any = getattr(many_ranks, name)
    variants = compile_kernels([kernel], kernel.source.file).program.kernels
    request = Request(variants, [{}] * ranks, cores)
    (launch,) = Binder(ranks, DEFAULT_CHIP).bind([request])
    return memory_guard.estimate(launch.code, ranks, cores, launch.size_of) / 2**20


class Cost(NamedTuple):
    seconds: float
    added_mib: float  # to the peak of the process
    peak_mib: float


def cost(name: str, ranks: int, cores: int) -> Cost:
    launched(name, 2, 1)  # it compiles the kernel
    before = peak_mib()
    seconds = launched(name, ranks, cores)
    return Cost(seconds, peak_mib() - before, peak_mib())


def _cost_in_new_process(name: str, ranks: int, cores: int) -> Any:
    return called(f"{__name__}:cost", name, ranks, cores)


def growth() -> list[Figure]:
    few, many = (
        min(_cost_in_new_process("alone", ranks, 1) for _ in range(5))
        for ranks in (FEW, MANY)
    )
    launched("alone", 2, 1)
    small, large = (allocated_mib("alone", ranks, 1) for ranks in (FEW, MANY))
    times = f"{many.seconds:.2f} s for {MANY} ranks against {few.seconds:.3f} s"
    sizes = f"{large:.0f} MiB against {small:.1f} MiB; the process takes {many.peak_mib:.0f} MiB"
    return [
        Figure(
            "time of ten times the ranks", many.seconds / few.seconds, "x", times, 12
        ),
        Figure("their memory", large / small, "x", sizes, 12),
    ]


def limits() -> list[Figure]:
    most_cores = DEFAULT_CHIP.cores
    launches = [
        ("alone", MAX_RANKS, MAX_CORES_IN_ALL // MAX_RANKS),
        ("ring", MAX_RANKS, MAX_CORES_IN_ALL // MAX_RANKS),
        ("ring", MAX_CORES_IN_ALL // most_cores, most_cores),
    ]
    # Before the estimates, as a new process starts with the peak of this one.
    costs = [_cost_in_new_process(*launch) for launch in launches]
    figures = []
    for (name, ranks, cores), taken in zip(launches, costs, strict=True):
        estimate = estimated_mib(name, ranks, cores)
        what = f"memory against the estimate, {name} on {ranks} ranks of {cores} cores"
        detail = f"{taken.added_mib:.0f} MiB against {estimate:.0f} MiB, in {taken.seconds:.0f} s"
        figures.append(Figure(what, taken.added_mib / estimate, "x", detail, 2, 1))
    return figures
