"""The cases of the layered combine."""

import numpy as np

import ascgen as asc
from common import layered_combine_reference as reference
from common.layered_cases import EXTREMES, dispatch_case, random_inputs
from common.layered_reference import dispatch as dispatched_by_numpy

GARBAGE = 99  # stands for what was in the words that a dispatch does not write


def scaled(expert, rows):
    """A stand-in for the experts, which run between the two kernels."""
    return (rows.astype(np.float32) * (expert + 1)).astype(rows.dtype)


def unchanged(expert, rows):
    return rows


def combine_case(
    inputs, experts, largest_bs, int8=False, max_bs=None, function=scaled, **more
):
    """The way back, after a dispatch of `inputs`. Its tables have garbage in their gaps."""
    dispatched = dispatched_by_numpy(inputs, experts, largest_bs, untouched=GARBAGE)
    return asc.Case(
        reference.run_experts(dispatched, function),
        reference.combine(inputs, experts, function, int8),
        dims={
            "experts_per_rank": experts,
            "largest_bs": largest_bs,
            "max_bs": max_bs or largest_bs,
            "topk": inputs[0]["expert_ids"].shape[1],
        },
        **more,
    )


def add_combine_cases(dispatch, combine, combine_int8):
    @dispatch.case(dtype=[asc.f16, asc.bf16])
    def there_and_back(rng, dtype):
        inputs = random_inputs(rng, rng.integers(4, size=16), 32, dtype=dtype)
        return [
            dispatch_case(inputs, 2, 3, cores=int(rng.integers(1, 5))),
            combine_case(inputs, 2, 3, cores=int(rng.integers(1, 5)), kernel=combine),
        ]

    @combine.case(max_bs=2, h=32)
    def combines_in_a_row(rng, max_bs, h):
        """The batch and the mode change. Two cores add, and a third sends their sums."""
        for kernel, largest_bs in (combine, max_bs), (combine_int8, 1):
            inputs = random_inputs(rng, rng.integers(largest_bs + 1, size=16), 32, h=h)
            int8 = kernel is combine_int8
            yield combine_case(
                inputs, 2, largest_bs, int8, max_bs, cores=3, kernel=kernel
            )

    @combine.case(bs=14)
    def one_padded_batch(rng, bs):
        """Two ranks get several writes of sums. The masks hide tokens that were dispatched."""
        inputs = random_inputs(rng, [bs] + [0] * 7 + [bs] + [0] * 7, 16, topk=4)
        inputs[0]["expert_ids"][:1] = -1
        inputs[8]["expert_ids"][:, rng.integers(4)] = -1
        case = combine_case(inputs, 1, bs, cores=3)
        active, routes = rng.random(bs) < 0.7, rng.random((bs, 4)) < 0.3
        case.inputs[0]["x_active_mask"], case.inputs[8]["route_mask"] = active, routes
        case.expect[0]["x"][~active] = case.expect[8]["x"][~routes.any(axis=1)] = 0
        for own in case.inputs:
            own["performance_info"] = np.zeros(16, np.int64)
        return case

    @combine.case(max_bs=1)
    def all_to_one_expert(rng, max_bs):
        """Its rank fills the whole window of results."""
        inputs = random_inputs(rng, [max_bs] * 16, 16, topk=1)
        for own in inputs:
            own["expert_ids"][:] = 9
        return combine_case(inputs, 1, max_bs, cores=1)

    @combine_int8.case(dtype=[asc.f16, asc.bf16], h=64)
    def with_extreme_sums(rng, dtype, h):
        """Rows of zeros, of the smallest and of the largest numbers, and one that overflows."""
        inputs = random_inputs(rng, [4] + [1] * 15, 16, 2, h, dtype)
        own, (smallest, largest) = inputs[0], EXTREMES[dtype]
        for t, peak in enumerate([0, smallest, largest, largest]):
            own["x"][t] = rng.uniform(-1, 1, h) * peak
            own["x"][t, :2] = peak, -peak
        own["expert_ids"][:], own["expert_scales"][:] = (8, 9), 0.5
        own["expert_scales"][3] = 1
        return combine_case(inputs, 1, 4, True, function=unchanged, cores=1)
