"""The cases of the layered combine."""

import numpy as np

import ascgen as asc
from common import layered_combine_reference as reference
from common.layered_cases import dispatch_case, random_inputs
from common.layered_reference import dispatch as dispatched_by_numpy

GARBAGE = 99  # stands for what was in the words that a dispatch does not write


def scaled(expert, rows):
    """A stand-in for the experts, which run between the two kernels."""
    return (rows.astype(np.float32) * (expert + 1)).astype(rows.dtype)


def combine_case(inputs, experts, max_bs, **more):
    """The way back, after a dispatch of `inputs`. Its tables have garbage in their gaps."""
    topk = inputs[0]["expert_ids"].shape[1]
    dispatched = dispatched_by_numpy(inputs, experts, max_bs, untouched=GARBAGE)
    return asc.Case(
        reference.run_experts(dispatched, scaled),
        reference.combine(inputs, experts, scaled),
        dims={"experts_per_rank": experts, "max_bs": max_bs, "topk": topk},
        **more,
    )


def add_combine_cases(dispatch, combine):
    @dispatch.case(dtype=[asc.f16, asc.bf16])
    def there_and_back(rng, dtype):
        inputs = random_inputs(rng, rng.integers(4, size=16), 32, dtype=dtype)
        return [
            dispatch_case(inputs, 2, 3, cores=int(rng.integers(1, 5))),
            combine_case(inputs, 2, 3, cores=int(rng.integers(1, 5)), kernel=combine),
        ]

    @combine.case(max_bs=2, h=32)
    def combines_in_a_row(rng, max_bs, h):
        """Two cores add up for each server, so one sends what another has written."""
        inputs = random_inputs(rng, rng.integers(max_bs + 1, size=16), 32, h=h)
        return combine_case(inputs, 2, max_bs, cores=4)
