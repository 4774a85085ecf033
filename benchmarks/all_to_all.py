"""The interpreter against Pallas's TPU interpret mode, both with race detection on."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable
from typing import Any

import numpy as np

import ascgen as asc
from benchmarks.kernels.all_to_all import WIDTH, all_to_all
from benchmarks.measure import Figure, Unavailable, best_of

RANKS, ROWS = 8, 16
TRANSFERS = RANKS * (RANKS - 1) * ROWS


def sent() -> Any:
    return np.random.default_rng(0).random((RANKS, RANKS, ROWS, WIDTH), np.float32)


def interpreted(x: Any) -> Any:
    outputs = asc.simulate(all_to_all, [{"x": each} for each in x])
    return np.stack([each["y"] for each in outputs])


def check(x: Any, y: Any) -> None:
    remote = ~np.eye(RANKS, dtype=bool)
    np.testing.assert_array_equal(y[remote], x.swapaxes(0, 1)[remote])


def _rate(x: Any, run: Callable[[], Any]) -> float:
    check(x, run())  # it compiles, too
    return TRANSFERS / best_of(5, run)


def against_pallas() -> list[Figure]:
    if not importlib.util.find_spec("jax"):
        raise Unavailable("Pallas is missing; pip install -e '.[benchmarks]'")
    x = sent()
    ours = _rate(x, lambda: interpreted(x))
    os.environ["JAX_PLATFORMS"], os.environ["JAX_NUM_CPU_DEVICES"] = "cpu", str(RANKS)
    from benchmarks.kernels.pallas_all_to_all import prepared

    theirs = {mode: _rate(x, prepared(x, mode)) for mode in ("on_wait", "eager")}
    rates = ", ".join(f"{rate:.0f} with {mode} DMA" for mode, rate in theirs.items())
    detail = f"transfers a second: ascgen {ours:.0f}; Pallas {rates}"
    ratio = ours / max(theirs.values())
    return [Figure("speed against Pallas", ratio, "x", detail, at_least=120)]
