"""How the layered dispatch's time and memory grow with the tokens and with the launches."""

from __future__ import annotations

import ascgen as asc
from benchmarks.layered import Dispatch, Size
from benchmarks.measure import Figure, best_of, peak_mib, timed

# Few cores and experts, so that fixed costs do not hide what grows.
SMALL = Size(cores=4, h=1024, topk=4, experts_per_rank=2)


def tokens() -> list[Figure]:
    def seconds(bs: int) -> float:
        work = Dispatch(SMALL._replace(bs=bs))
        work.check(work.interpreted())
        return best_of(3, work.interpreted)

    few, many = seconds(32), seconds(320)
    detail = f"{many:.2f} s for bs 320 against {few:.2f} s for bs 32"
    return [Figure("time of ten times the tokens", many / few, "x", detail, 12)]


def launches() -> list[Figure]:
    work = Dispatch(SMALL._replace(bs=2))
    work.check(work.interpreted())
    simulator = asc.Simulator(SMALL.ranks)
    seconds, peaks = [], {}
    for count in range(1, 201):
        seconds.append(timed(lambda: work.interpreted(simulator))[0])
        peaks[count] = peak_mib()
    few, many = sum(seconds[:20]), sum(seconds)
    times = f"{many:.2f} s for 200 launches against {few:.2f} s for 20"
    sizes = ", ".join(f"{peaks[at]:.0f} MiB after {at}" for at in (2, 20, 100, 200))
    return [
        Figure("time of ten times the launches", many / few, "x", times, 12),
        Figure("their peak memory", peaks[200] / peaks[20], "x", sizes, 1.1),
    ]
