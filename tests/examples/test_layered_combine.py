"""The layered combine in the interpreter."""

import itertools
import math
import shutil

import numpy as np
import pytest
from layered_runs import run
from support import EXAMPLES, example, source_line

import ascgen as asc
from ascgen.driver.loader import load
from ascgen.sizes.evaluator import evaluate

cases = example("common.layered_cases")
combine_cases = example("common.layered_combine_cases")
DISPATCH, COMBINE, INT8 = "layered_dispatch", "layered_combine", "layered_combine_int8"
MIB = 1 << 20


@pytest.fixture(scope="module")
def layered():
    with load(str(EXAMPLES / "layered_moe.py")) as compiled:
        return compiled


def sums_of(layered, launches, seed=0):
    """By launch and rank, each combine's x, which has the bytes of the reference."""
    found, outputs = run(layered, launches, seed)
    assert not found, "\n".join(map(str, found))
    sums = []
    for (kernel, case), got in zip(launches, outputs, strict=True):
        if kernel != DISPATCH:
            sums.append([own["x"] for own in got])
            assert [x.tobytes() for x in sums[-1]] == [
                own["x"].tobytes() for own in case.expect
            ]
    return sums


def alone(rows, ids, weights, dtype):
    """Only rank 0 of 16 has tokens. Expert e is on rank e, and changes nothing."""
    inputs = cases.random_inputs(
        np.random.default_rng(0), [0] * 16, 16, len(ids), len(rows[0]), dtype
    )
    inputs[0] |= {
        "x": np.array(rows).astype(dtype.numpy),
        "expert_ids": np.int32([ids] * len(rows)),
        "expert_scales": np.float32([weights] * len(rows)),
    }
    return combine_cases.combine_case(
        inputs, 1, len(rows), True, function=combine_cases.unchanged, cores=1
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_batch_and_the_kernel_change_from_launch_to_launch(layered, seed):
    rng, dtype = np.random.default_rng(seed), (asc.f16, asc.bf16)[seed % 2]
    ranks, launches = (16, 24, 8, 16)[seed], []
    for kernel in rng.permutation([DISPATCH, COMBINE, COMBINE, INT8, INT8]):
        largest, cores = int(rng.integers(1, 6)), int(rng.integers(1, 4))
        sizes = rng.integers(largest + 1, size=ranks)
        inputs = cases.random_inputs(rng, sizes, 2 * ranks, dtype=dtype)
        for own in inputs:
            own["expert_ids"][rng.random(own["expert_ids"].shape) < 0.4] = -1
        if kernel == DISPATCH:
            case = cases.dispatch_case(inputs, 2, largest, cores=cores)
            case.dims.update(largest_bs=largest, max_bs=5)
        else:
            case = combine_cases.combine_case(
                inputs, 2, largest, kernel == INT8, max_bs=5, cores=cores
            )
        launches.append((kernel, case))
    sums_of(layered, launches, seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel, dtype, bs, h, topk, cores",
    [
        (COMBINE, asc.f16, 1, 10240, 16, 48),
        (INT8, asc.f16, 1, 10240, 16, 1),
        (INT8, asc.bf16, 1, 10240, 16, 2),
        (COMBINE, asc.bf16, 512, 32, 1, 24),
    ],
)
def test_the_largest_sizes(layered, kernel, dtype, bs, h, topk, cores):
    sizes = [bs] + [0] * 14 + [1]
    inputs = cases.random_inputs(np.random.default_rng(0), sizes, 16, topk, h, dtype)
    case = combine_cases.combine_case(inputs, 1, bs, kernel == INT8, cores=cores)
    sums_of(layered, [(kernel, case)])


@pytest.mark.parametrize("kernel", [COMBINE, INT8])
def test_padding_gets_zeros_and_other_tokens_do_not(layered, kernel):
    inputs = cases.random_inputs(np.random.default_rng(0), [5] + [0] * 15, 16, topk=2)
    inputs[0]["expert_ids"][0] = -1
    case = combine_cases.combine_case(inputs, 1, 5, kernel == INT8, cores=2)
    case.inputs[0]["x_active_mask"] = np.array([1, 0, 1, 1, 1], bool)
    case.inputs[0]["route_mask"] = np.array(
        [[1, 1], [1, 1], [0, 0], [0, 1], [1, 0]], bool
    )
    case.expect[0]["x"][1:3] = 0
    ((x, *_),) = sums_of(layered, [(kernel, case)])
    assert x.any(axis=1).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize("dtype, group", [(asc.f16, 16), (asc.bf16, 8)])
def test_each_group_of_a_quantised_sum_has_its_own_scale(layered, dtype, group):
    """The peaks are 127 and 127 / 4, so the scales are 1 and 1 / 4. Ties go to even."""
    first, rounded = np.zeros((2, group))
    first[:5], rounded[:5] = (-127, 0.5, 1.5, 2.25, -3.75), (-127, 0, 2, 2, -4)
    row, wanted = (
        np.tile([*each, *each / 4], 16 // group) for each in (first, rounded)
    )
    ((x, *_),) = sums_of(layered, [(INT8, alone([row], [8], [1], dtype))])
    assert x.tolist() == [wanted.tolist()]


@pytest.mark.parametrize("dtype", [asc.f16, asc.bf16])
def test_quantised_sums_of_any_size_are_finite_and_close(layered, dtype):
    smallest, largest = cases.EXTREMES[dtype]
    peaks = np.array([0, smallest / 64, smallest, 1e-3, 1, largest])[:, None]
    case = alone(np.linspace(-1, 1, 32) * peaks, [8], [1], dtype)
    ((x, *_),) = sums_of(layered, [(INT8, case)])
    error = np.abs(x.astype(float) - np.linspace(-1, 1, 32) * peaks)
    # A scale in f16 is a multiple of 2 ** -24. One in bf16 is a normal number.
    floor = 127 * 2.0**-25 if dtype is asc.f16 else smallest / 2
    assert (error <= np.maximum(peaks / 100, floor)).all()
    assert not x[0].any()


@pytest.mark.parametrize("dtype", [asc.f16, asc.bf16])
def test_a_quantised_sum_that_overflows_is_infinite_and_never_nan(layered, dtype):
    largest = cases.EXTREMES[dtype][1]
    case = alone([[largest, -largest, 1, 0] * 8], [8, 9], [1, 1], dtype)
    ((x, *_),) = sums_of(layered, [(INT8, case)])
    assert x.tolist() == [[math.inf, -math.inf, 0, 0] * 8]


def test_waits_are_added_for_the_lane_and_the_server_alone(layered):
    inputs = cases.random_inputs(np.random.default_rng(0), [1] * 24, 24, topk=2)
    case, start = combine_cases.combine_case(inputs, 1, 1, cores=3), (7 << 32) + 100
    for own in case.inputs:
        own["performance_info"] = np.full(24, start)
    found, (outputs,) = run(layered, [(COMBINE, case)])
    assert not found
    for rank, others in (3, {*range(8), 11, 19}), (19, {*range(16, 24), 3, 11}):
        info = outputs[rank]["performance_info"]
        assert set(np.flatnonzero(info != start)) == others - {rank}
        assert set(info >> 32) == {7}


@pytest.mark.parametrize("ranks", [16, 32, 64])
def test_the_windows_of_all_kernels_fit_in_the_vendors_buffer(layered, ranks):
    """Each of a group's two windows has the size of the vendor's formula.

    All windows but the two boxes count for both. 3 MiB are left for the transport's own use.
    """
    windows = {each.ref.name: each for each in layered.module.windows}
    for experts, topk, h, bs in itertools.product(
        [1, 2, 3, 8, 512 // ranks], [1, 2, 8, 9, 16], [32, 7168, 10240], [1, 7, 512]
    ):
        slot = -(-bs * (2 * h + 16 * (-(-topk // 8) * 8)) // 512) * 512
        vendors = (experts * ranks + ranks // 4) * slot + 8 * MIB
        dims = dict(ranks=ranks, experts_per_rank=experts, topk=topk, h=h, max_bs=bs)
        sizes = {
            name: math.prod(evaluate(axis, dims) for axis in each.ref.type.shape)
            * (64 if each.flags else each.ref.type.dtype.itemsize)
            for name, each in windows.items()
        }
        assert sizes["INBOX"] == sizes.pop("OUTBOX")
        assert sum(sizes.values()) + 3 * MIB <= vendors, dims


@pytest.mark.slow
def test_without_its_last_barrier_the_next_combine_overwrites_what_is_read(tmp_path):
    examples = shutil.copytree(EXAMPLES, tmp_path / "examples")
    source = examples / "common" / "layered_combine.py"
    source.write_text(
        source.read_text().replace("meet_server(FETCHED, turn, 0, None)", "")
    )
    inputs = cases.random_inputs(np.random.default_rng(0), [1] * 16, 16)
    launch = COMBINE, combine_cases.combine_case(inputs, 1, 1, cores=1)
    with load(str(examples / "layered_moe.py")) as compiled:
        assert not run(compiled, [launch])[0]
        found = run(compiled, [launch] * 2)[0]
    assert any(
        each.code == "rank-race"
        and any("RESULTS.at(" in source_line(place) for place in (each, *each.related))
        for each in found
    )


def test_combine_refuses_another_bs_than_the_dispatch_had(layered):
    inputs = cases.random_inputs(np.random.default_rng(0), [2] * 16, 16)
    case = combine_cases.combine_case(inputs, 1, 3, cores=1)
    for rank, bs in (3, 1), (12, 3):
        case.inputs[rank]["bs"] = bs
        case.expect[rank]["x"] = np.zeros((bs, 32), np.float16)
    (report,), (outputs,) = run(layered, [(COMBINE, case)])
    assert report.message.endswith("but ep_send_counts is for 2 tokens")
    assert set(report.ranks) == {3, 12}
    for own, wanted in zip(outputs, case.expect, strict=True):
        assert own["x"].tobytes() == wanted["x"].tobytes()


def test_without_max_bs_the_windows_have_room_for_the_batch_of_the_tables(layered):
    inputs = cases.random_inputs(np.random.default_rng(0), [2] + [0] * 7, 8)
    case = combine_cases.combine_case(inputs, 1, 5, cores=1)
    del case.dims["max_bs"], case.dims["largest_bs"]
    for own, wanted in zip(case.inputs, case.expect, strict=True):
        own["bs"] = len(wanted["x"])
    sums_of(layered, [(COMBINE, case)])
