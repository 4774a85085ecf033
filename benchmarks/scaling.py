"""How the layered dispatch's time and memory grow with the tokens and with the launches."""

from __future__ import annotations

import gc

import ascgen as asc
from benchmarks.layered import Dispatch, Size
from benchmarks.measure import Figure, best_of, peak_mib, timed

# Few cores and experts, so that fixed costs do not hide what grows.
SMALL = Size(cores=4, h=1024, topk=4, experts_per_rank=2)


def tokens() -> list[Figure]:
    def seconds(bs: int, count: int) -> float:
        work = Dispatch(SMALL._replace(bs=bs))
        work.check(work.interpreted())
        return best_of(count, work.interpreted)

    few, many = seconds(32, 5), seconds(320, 2)
    detail = f"{many:.2f} s for bs 320 against {few:.2f} s for bs 32"
    return [Figure("time of ten times the tokens", many / few, "x", detail, 12)]


def launches() -> list[Figure]:
    work = Dispatch(SMALL._replace(bs=2))

    def run(count: int) -> tuple[float, float]:
        gc.collect()
        simulator = asc.Simulator(SMALL.ranks)
        seconds = sum(
            timed(lambda: work.interpreted(simulator))[0] for _ in range(count)
        )
        return seconds, peak_mib()

    work.check(work.interpreted())
    (few, small), (many, large) = run(10), run(100)
    times = f"{many:.2f} s for 100 launches against {few:.2f} s for 10"
    sizes = f"a peak of {large:.0f} MiB against {small:.0f} MiB"
    return [
        Figure("time of ten times the launches", many / few, "x", times, 12),
        Figure("their memory", large / small, "x", sizes, 1.1),
    ]
