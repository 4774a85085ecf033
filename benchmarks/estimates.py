"""The cost model against published timings, and the examples in the cost model. Nothing is timed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ascgen.driver.compiler import compile_kernels
from ascgen.driver.loader import load
from ascgen.driver.trace_inputs import Inputs
from ascgen.driver.tracing import Tracer, estimate
from ascgen.emit.transports.table import SHMEM, Transport
from ascgen.frontend.api.kernels import Kernel
from ascgen.hw.arch import Chip
from ascgen.hw.chips import CHIPS, DEFAULT_CHIP
from ascgen.ir.diagnostics import HazardError
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request
from ascgen.trace.costs import Costs, costs_of
from ascgen.trace.timeline import Timeline
from benchmarks.kernels.published_add import SIDE, published_add, scalar_add
from benchmarks.kernels.published_loads import HALF, narrow_loads, wide_loads
from benchmarks.measure import Figure, example

COSTS = Costs()
# The vendor names no model. This is the 950PR with its 64 cores, 1.65 GHz and 128 MiB of L2.
TIMED_950 = CHIPS["Ascend950PR_9589"]
MATRIX = 12288  # the side of the matrix that the loads read


def estimated(
    kernel: Kernel,
    ranks: Sequence[Mapping[str, Any]],
    cores: int | None = None,
    costs: Costs | None = None,
    chip: Chip = DEFAULT_CHIP,
    transport: Transport = SHMEM,
) -> Timeline:
    """One launch, with race detection on. The kernel's file is compiled as by `ascgen build`."""
    names = kernel.source.function.__globals__.values()
    kernels = dict.fromkeys(each for each in names if isinstance(each, Kernel))
    together = list(kernels) if kernel in kernels else [kernel]
    compiled = compile_kernels(together, kernel.source.file, chip.arch, whole_file=True)
    variants = compiled.variants(kernel.name)
    launches = Binder(len(ranks), chip).bind([Request(variants, ranks, cores)])
    tracer = Tracer(chip, costs or costs_of(chip), transport)
    if found := tracer.run(launches, lambda launch, rank, outputs: None)[0]:
        raise HazardError(diagnostic for diagnostic, _ in found)
    assert tracer.timeline
    return tracer.timeline


def estimated_us(*args: Any, **named: Any) -> float:
    return estimated(*args, **named).time / 1000


Shaped = tuple[Kernel, tuple[int, ...]]  # with the shape of each input


class Published(NamedTuple):
    """The work is `parts` equal parts, and `build` gives a kernel that does so many of them.

    Each part repeats one pattern on new bytes, so it adds the same time. Two runs give that time.
    """

    what: str
    build: Callable[[int], Shaped]
    cores: int
    us: float  # the vendor's "Task Duration"
    fits: str = ""  # the parameter that is fitted on it
    parts: int = 1
    chip: Chip = DEFAULT_CHIP

    def estimate(self, costs: Costs) -> float:
        one = self._estimate(1, costs)
        if self.parts == 1:
            return one
        return one + (self.parts - 1) * (self._estimate(2, costs) - one)

    def _estimate(self, parts: int, costs: Costs) -> float:
        kernel, shape = self.build(parts)
        names = "xy" if kernel.name == "add" else "x"
        inputs = dict.fromkeys(names, np.zeros(shape, np.float16))
        return estimated_us(kernel, [inputs], self.cores, costs, self.chip)


def _on_s(tiles: int) -> Shaped:
    return scalar_add(tiles), (tiles, 4096)


def _add_on_s(chip: Chip, us: float) -> Published:
    tiles = SIDE * SIDE // 4096
    return Published("add, on S", _on_s, 1, us, "access_cycles", tiles, chip)


def _add(
    chip: Chip, what: str, cores: int, tile: int, slots: int, us: float
) -> Published:
    def build(parts: int) -> Shaped:
        return published_add(tile, slots), (SIDE * SIDE,)

    return Published(f"add, {what}", build, cores, us, chip=chip)


def _narrow(
    chip: Chip, what: str, tile_rows: int, us: float, fits: str = ""
) -> Published:
    """In each part, a core fills half of its buffer."""
    columns, cores = HALF // tile_rows, chip.cores

    def build(parts: int) -> Shaped:
        shape = parts * cores, tile_rows, columns // 64, 64
        return narrow_loads(cores, parts * cores * tile_rows, columns, tile_rows), shape

    parts = MATRIX * MATRIX // (cores * HALF)
    return Published(f"loads, {what}", build, cores, us, fits, parts, chip)


def _wide(
    chip: Chip,
    what: str,
    columns: int,
    ranges: int,
    passes: int,
    us: float,
    fits: str = "",
) -> Published:
    def build(parts: int) -> Shaped:
        shape = MATRIX // 64, 2, 32, columns
        return wide_loads(chip.cores, MATRIX, columns, ranges, passes), shape

    return Published(f"loads, {what}", build, chip.cores, us, fits, chip=chip)


def _loads(chip: Chip, *us: float) -> tuple[Published, ...]:
    wide, misaligned, single, narrow, all_4_times, quarters = us
    return (
        _wide(chip, "rows of 2 KiB", MATRIX, 1, 1, wide, "hbm_gbps"),
        _wide(chip, "rows of 2 KiB, misaligned", MATRIX - 1, 1, 1, misaligned),
        _narrow(chip, "128 bytes each", 1, single, "copy_cycles"),
        _narrow(chip, "64 rows of 128 bytes each", 64, narrow),
        _wide(chip, "all 4 times", MATRIX, 1, 4, all_4_times),
        _wide(chip, "each quarter 4 times", MATRIX, 4, 4, quarters),
    )


ADDS = (
    _add_on_s(DEFAULT_CHIP, 1239689.1),
    _add(DEFAULT_CHIP, "1 core, tiles of 4096", 1, 4096, 1, 6909.6),
    _add(DEFAULT_CHIP, "48 cores, tiles of 4096", 48, 4096, 1, 306.58),
    _add(DEFAULT_CHIP, "48 cores, tiles of 16384", 48, 16384, 1, 268.5),
    _add(DEFAULT_CHIP, "48 cores, double-buffered", 48, 16384, 2, 264.02),
)
LOADS = _loads(DEFAULT_CHIP, 215.82, 275.3, 564.84, 233.54, 828.06, 365.74)
PUBLISHED = ADDS + LOADS
PUBLISHED_950 = (
    _add_on_s(TIMED_950, 1228475.435),
    _add(TIMED_950, "1 core, tiles of 4096", 1, 4096, 1, 8924.021),
    _add(TIMED_950, "64 cores, tiles of 4096", 64, 4096, 1, 310.489),
    _add(TIMED_950, "64 cores, tiles of 21760", 64, 21760, 1, 251.684),
    # The vendor's six tiles of 21760 take 255 KiB, which is more than a kernel may use.
    _add(TIMED_950, "64 cores, double-buffered", 64, 20992, 2, 247.665),
    *_loads(TIMED_950, 188.52, 192.07, 884.06, 208.64, 741.58, 354.95),
)


def fit(runs: Sequence[Published] = PUBLISHED) -> Costs:
    """The fitted parameters afresh, by secants. The model has them rounded."""
    costs = costs_of(runs[0].chip)
    for run in (each for each in runs if each.fits):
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


def _errors(runs: Sequence[Published]) -> list[Figure]:
    estimates = [run.estimate(costs_of(run.chip)) for run in runs]
    figures = [
        Figure(
            f"error of the estimate: {run.what}",
            100 * (us / run.us - 1),
            "%",
            f"{us:,.1f} us against {run.us:,} us; "
            + (f"{run.fits} is fitted on this" if run.fits else "not fitted on"),
            *((1, -1) if run.fits else (15, -15)),
        )
        for run, us in zip(runs, estimates, strict=True)
    ]
    both = sorted(zip((run.us for run in runs), estimates, strict=True))
    swapped = sum(a >= b for (_, a), (_, b) in itertools.combinations(both, 2))
    return [*figures, Figure("pairs estimated in the wrong order", swapped, "", "", 0)]


def adds() -> list[Figure]:
    return _errors(ADDS)


def loads() -> list[Figure]:
    return _errors(LOADS)


def on_the_950() -> list[Figure]:
    return _errors(PUBLISHED_950)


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
        _dispatch(8, 1.3),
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


def deepep() -> list[Figure]:
    """Other kernels than ours were timed, so this only shows whether the A3's links are plausible."""
    chip, figures = CHIPS["Ascend910_9391"], []
    sizes = "ranks=8 bs=128 h=7168 topk=8 experts=32 cores=48".split()
    for name, published in ("dispatch", 132), ("combine", 126):
        with load(example(name).__file__) as compiled:
            inputs = Inputs(case="even_load", values=sizes)
            us = estimate(compiled, inputs, chip, costs_of(chip)).timeline.time / 1000
        what = f"estimated time of {name} against DeepEP's, 8 ranks of A3"
        detail = f"{us:.1f} us against {published} us"
        figures.append(Figure(what, us / published, "x", detail))
    return figures
