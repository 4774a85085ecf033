"""The cost model against published timings, and the examples in the cost model. Nothing is timed."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ascgen.driver.compiler import compile_kernels
from ascgen.driver.tracing import Tracer
from ascgen.frontend.api.kernels import Kernel
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.diagnostics import HazardError
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request
from ascgen.trace.costs import Costs
from benchmarks.kernels.published_add import SIDE, published_add
from benchmarks.measure import Figure, example

COSTS = Costs()


def estimated_us(
    kernel: Kernel,
    ranks: Sequence[Mapping[str, Any]],
    cores: int | None = None,
    costs: Costs = COSTS,
) -> float:
    """One launch, with race detection on."""
    variants = compile_kernels([kernel], kernel.source.file).program.kernels
    launches = Binder(len(ranks), DEFAULT_CHIP).bind([Request(variants, ranks, cores)])
    tracer = Tracer(DEFAULT_CHIP, costs)
    if found := tracer.run(launches, lambda launch, rank, outputs: None)[0]:
        raise HazardError(diagnostic for diagnostic, _ in found)
    assert tracer.timeline
    return tracer.timeline.time / 1000


class Published(NamedTuple):
    what: str
    cores: int
    tile: int
    slots: int
    us: float  # the vendor's "Task Duration"
    fits: str = ""  # the parameter that is fitted on it

    def estimate(self, costs: Costs) -> float:
        zeros = np.zeros(SIDE * SIDE, np.float16)
        kernel = published_add(self.tile, self.slots)
        return estimated_us(kernel, [{"x": zeros, "y": zeros}], self.cores, costs)


PUBLISHED = (
    Published("1 core, tiles of 4096", 1, 4096, 1, 6909.6, "dma_ns"),
    Published("48 cores, tiles of 4096", 48, 4096, 1, 306.58),
    Published("48 cores, tiles of 16384", 48, 16384, 1, 268.5),
    Published("48 cores, double-buffered", 48, 16384, 2, 264.02, "hbm_gbps"),
)


def fit() -> Costs:
    """The fitted parameters afresh, by secants. `Costs` holds them, rounded."""
    costs = COSTS
    for run in (each for each in PUBLISHED if each.fits):
        values, errors = [getattr(costs, run.fits) * k for k in (0.9, 1.1)], []
        for value in values:
            costs = replace(costs, **{run.fits: value})
            errors.append(run.estimate(costs) / run.us - 1)
            if abs(errors[-1]) < 1e-4:
                break
            if len(errors) > 1:
                slope = (errors[-1] - errors[-2]) / (value - values[-2])
                values.append(value - errors[-1] / slope)
    return costs


def published() -> list[Figure]:
    estimates = [run.estimate(COSTS) for run in PUBLISHED]
    figures = [
        Figure(
            f"error of the estimate, {run.what}",
            100 * (us / run.us - 1),
            "%",
            f"{us:.1f} us against {run.us} us; "
            + (f"{run.fits} is fitted on this" if run.fits else "not fitted on"),
            *((0.5, -0.5) if run.fits else (10, -10)),
        )
        for run, us in zip(PUBLISHED, estimates, strict=True)
    ]
    swapped = sum(a <= b for a, b in itertools.combinations(estimates, 2))
    return [*figures, Figure("pairs estimated in the wrong order", swapped, "", "", 0)]


def _against_bound(
    what: str, us: float, moved: np.ndarray[Any, Any], at_most: float | None
) -> Figure:
    """`moved[a, b]` is the bytes that rank a must send to rank b, or read and write if b is a."""
    between = moved - np.diag(moved.diagonal())
    hbm = moved.diagonal().max() / COSTS.hbm_gbps
    bound = max(between.max() / COSTS.link_gbps, hbm) / 1000
    detail = f"{us:.1f} us against {bound:.1f} us"
    return Figure(f"estimated time of {what}", us / bound, "x", detail, at_most)


def _kv_shuffle(moves: int, at_most: float | None) -> Figure:
    module, rng = example("kv_shuffle"), np.random.default_rng(0)
    cache = np.zeros((80, 8, 128, 128), np.int8)
    inputs = {
        "k_cache": cache,
        "v_cache": cache,
        "pair_list": np.array([[1, module.SEND], [0, module.RECEIVE]]),
        "src_block_table": rng.permutation(len(cache))[:moves],
        "dst_block_table": rng.permutation(len(cache))[:moves],
    }
    us = estimated_us(module.kv_shuffle, [inputs, inputs])
    moved = 2 * moves * cache[0].nbytes * np.array([[1, 1], [0, 1]])
    return _against_bound(f"the KV shuffle, {moves} of 80 blocks", us, moved, at_most)


def _dispatch(ranks: int, at_most: float | None) -> Figure:
    bs, h, topk, experts = 256, 7168, 8, 256 // ranks
    rng, x = np.random.default_rng(0), np.zeros((bs, h), np.float16)
    ids = rng.random((ranks, bs, 256)).argsort()[..., :topk].astype(np.int32)
    inputs = [{"x": x, "expert_ids": own, "experts_per_rank": experts} for own in ids]
    us = estimated_us(example("dispatch").dispatch, inputs)
    # A token crosses to a rank once. A rank reads its tokens, and writes a row for each route.
    routes = ids[..., None] // experts == np.arange(ranks)
    rows = routes.any(axis=2).sum(axis=1)
    np.fill_diagonal(rows, bs + routes.sum(axis=(0, 1, 2)))
    return _against_bound(f"dispatch, {ranks} ranks", us, rows * x[0].nbytes, at_most)


def examples() -> list[Figure]:
    return [
        _kv_shuffle(40, 1.25),
        _kv_shuffle(4, None),
        _kv_shuffle(1, None),
        _dispatch(8, 2),
        _dispatch(2, None),
    ]


def auto_sync() -> list[Figure]:
    figures = []
    for n, cores in (1 << 16, 8), (1 << 24, 8), (1 << 24, 48):
        inputs = [dict.fromkeys("xy", np.zeros(n, np.float16))]
        auto, by_hand = (
            estimated_us(getattr(example(name), name), inputs, cores)
            for name in ("add_auto", "add")
        )
        what = f"estimated time of add_auto against add, n = {n}, {cores} cores"
        detail = f"{auto:.2f} us against {by_hand:.2f} us"
        figures.append(Figure(what, auto / by_hand, "x", detail, 1.02))
    return figures
