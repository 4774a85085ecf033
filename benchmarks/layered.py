"""The layered dispatch in the interpreter, race detection on, against NumPy and the baseline."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import ascgen as asc
from benchmarks import numpy_dispatch
from benchmarks.baseline import COMMIT, baseline, with_partial_outputs
from benchmarks.measure import Figure, best_of, example, peak_mib, timed
from benchmarks.processes import called


class Size(NamedTuple):
    ranks: int = 16
    cores: int = 48
    bs: int = 256
    h: int = 7168
    topk: int = 8
    experts_per_rank: int = 16


PRODUCTION = Size()
_PARTIAL = "expand_x", "expand_scales", "ep_recv_counts", "dynamic_scales"
_ROUNDS = 3


class Dispatch:
    """Random tokens, each routed to `topk` experts that are drawn evenly."""

    def __init__(self, size: Size) -> None:
        rng, tokens = np.random.default_rng(0), (size.ranks, size.bs)
        choices = rng.random((*tokens, size.ranks * size.experts_per_rank)).argsort()
        self.ids = choices[..., : size.topk].astype(np.int32)
        self.x = rng.integers(0x7C00, size=(*tokens, size.h), dtype=np.int16).view("f2")
        self.scales = rng.random(self.ids.shape, np.float32)
        self.size = size
        self._rows = np.empty((self.ids.size, size.h), np.float16)

    def interpreted(self, simulator: Any = None) -> Any:
        size = self.size
        inputs = [
            {"x": x, "expert_ids": ids, "expert_scales": scales}
            for x, ids, scales in zip(self.x, self.ids, self.scales, strict=True)
        ]
        return (simulator.launch if simulator else asc.simulate)(
            example("layered_moe").layered_dispatch,
            inputs,
            cores=size.cores,
            experts_per_rank=size.experts_per_rank,
            expert_token_nums_type=1,
        )

    def in_numpy(self) -> Any:
        experts = self.size.experts_per_rank
        return numpy_dispatch.dispatch(
            self.x, self.ids, self.scales, experts, self._rows
        )

    def check(self, outputs: Any) -> None:
        """The kernel's arrays are longer, by the part that it leaves untouched."""
        for got, expected in zip(outputs, self.in_numpy(), strict=True):
            for name, values in expected.items():
                assert got[name][: len(values)].tobytes() == values.tobytes(), name


def first_call() -> float:
    """The seconds for the production size. A small kernel has loaded ascgen's own modules."""
    ones = np.ones(8, np.float16)
    asc.simulate(example("add").add, {"x": ones, "y": ones})
    work = Dispatch(PRODUCTION)
    example("layered_moe")
    seconds, outputs = timed(work.interpreted)
    work.check(outputs)
    return seconds


def _against_baseline() -> Figure:
    """Both sides run the baseline's kernel, in turn."""
    with baseline() as tree:
        examples = tree / "dsl_examples"
        declared = with_partial_outputs(tree, "layered_moe.py", *_PARTIAL)
        rounds = [
            [
                called(f"{__name__}:first_call", path=path)
                for path in ([tree, examples], [declared])
            ]
            for _ in range(_ROUNDS)
        ]
    theirs, ours = map(min, zip(*rounds, strict=True))
    detail = f"{ours:.1f} s against {theirs:.1f} s"
    return Figure(f"speed against {COMMIT}", theirs / ours, "x", detail, at_least=2)


def production() -> list[Figure]:
    work = Dispatch(PRODUCTION)
    ours, outputs = timed(work.interpreted)
    peak = peak_mib()
    work.check(outputs)
    del outputs
    theirs = best_of(5, work.in_numpy)
    detail = f"{ours:.1f} s against {theirs:.3f} s"
    del work
    return [
        Figure("time against NumPy", ours / theirs, "x", detail, 500),
        Figure("peak memory", peak / 1024, " GiB", at_most=3),
        _against_baseline(),
    ]
