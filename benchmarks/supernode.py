"""One classic dispatch on many ranks, against the baseline."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import ascgen as asc
from benchmarks.baseline import COMMIT, baseline, with_partial_outputs
from benchmarks.measure import Figure, example, peak_mib, timed
from benchmarks.processes import called

BS, H, TOPK, EXPERTS = 4, 32, 8, 2


class Cost(NamedTuple):
    seconds: float
    gib: float


def dispatched(ranks: int, cores: int) -> Cost:
    """One launch, whose outputs must be those of the example's reference."""
    module, rng = example("dispatch"), np.random.default_rng(0)
    choices = rng.random((ranks, BS, ranks * EXPERTS)).argsort()
    tokens = rng.integers(0x7C00, size=(ranks, BS, H), dtype=np.int16).view("f2")
    inputs = [
        {"x": x, "expert_ids": ids[:, :TOPK].astype(np.int32)}
        for x, ids in zip(tokens, choices, strict=True)
    ]
    # A launch of one small rank compiles the kernel.
    first = {**inputs[0], "expert_ids": np.zeros((BS, TOPK), np.int32)}
    asc.simulate(module.dispatch, first, cores=1, experts_per_rank=EXPERTS)
    seconds, outputs = timed(
        lambda: asc.simulate(
            module.dispatch, inputs, cores=cores, experts_per_rank=EXPERTS
        )
    )
    cost = Cost(seconds, peak_mib() / 1024)
    for got, expected in zip(outputs, module.reference(inputs, EXPERTS), strict=True):
        rows = expected["ep_recv_count"][-1]
        for name, values in expected.items():
            count = rows if name in ("expand_x", "assist_info") else len(values)
            assert got[name][:count].tobytes() == values[:count].tobytes(), name
    return cost


def dispatch() -> list[Figure]:
    function = f"{__name__}:dispatched"
    with baseline() as tree:
        examples = tree / "dsl_examples"
        declared = with_partial_outputs(tree, "dispatch.py", "expand_x", "assist_info")
        old = called(function, 128, 40, path=[tree, examples])
        new = called(function, 128, 40, path=[declared])
    wide = called(function, 384, 8)
    return [
        Figure(
            f"128 ranks of 40 cores: speed against {COMMIT}",
            old.seconds / new.seconds,
            "x",
            f"{new.seconds:.1f} s against {old.seconds:.1f} s",
            at_least=2,
        ),
        Figure("its peak memory", new.gib, " GiB", f"{COMMIT}: {old.gib:.2f} GiB", 2),
        Figure(
            "384 ranks of 8 cores: time against 128 of 40",
            wide.seconds / new.seconds,
            "x",
            f"{wide.seconds:.1f} s against {new.seconds:.1f} s",
            10,
        ),
        Figure("its peak memory", wide.gib, " GiB", at_most=4),
    ]
