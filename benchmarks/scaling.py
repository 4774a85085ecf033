"""How time and memory grow with the tokens and with the launches."""

from __future__ import annotations

import gc
from typing import Any

import numpy as np

import ascgen as asc
from benchmarks.measure import Figure, best_of, example, peak_mib, timed

RANKS, CORES, H, TOPK, EXPERTS = 8, 8, 1024, 8, 4


def _inputs(bs: int) -> list[dict[str, Any]]:
    rng = np.random.default_rng(0)
    ids = rng.random((RANKS, bs, RANKS * EXPERTS)).argsort()[..., :TOPK]
    x = rng.standard_normal((RANKS, bs, H)).astype(np.float16)
    return [
        {"x": rows, "expert_ids": chosen.astype(np.int32)}
        for rows, chosen in zip(x, ids, strict=True)
    ]


def _launch(simulator: Any, inputs: list[dict[str, Any]]) -> None:
    kernel = example("dispatch").dispatch
    simulator.launch(kernel, inputs, experts_per_rank=EXPERTS, cores=CORES)


def tokens() -> list[Figure]:
    def seconds(bs: int, count: int) -> float:
        inputs = _inputs(bs)
        return best_of(count, lambda: _launch(asc.Simulator(RANKS), inputs))

    few, many = seconds(32, 4), seconds(320, 2)
    detail = f"{many:.2f} s for bs 320 against {few:.2f} s for bs 32"
    return [Figure("time of ten times the tokens", many / few, "x", detail, 12)]


def launches() -> list[Figure]:
    inputs = _inputs(4)

    def run(count: int) -> tuple[float, float]:
        gc.collect()
        simulator = asc.Simulator(RANKS)
        seconds = sum(
            timed(lambda: _launch(simulator, inputs))[0] for _ in range(count)
        )
        return seconds, peak_mib()

    run(1)  # it compiles
    (few, small), (many, large) = run(10), run(100)
    times = f"{many:.2f} s for 100 launches against {few:.2f} s for 10"
    sizes = f"a peak of {large:.0f} MiB against {small:.0f} MiB"
    return [
        Figure("time of ten times the launches", many / few, "x", times, 12),
        Figure("their memory", large / small, "x", sizes, 1.1),
    ]
