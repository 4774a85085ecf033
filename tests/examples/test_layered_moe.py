"""Layered MoE in the interpreter: a worked example, many sizes, and the bugs it must not have."""

import shutil

import numpy as np
import pytest
from layered_runs import run
from support import EXAMPLES, example, source_line

import ascgen as asc
from ascgen.driver.loader import load

cases, reference = example("common.layered_cases"), example("common.layered_reference")
combine_cases = example("common.layered_combine_cases")
combine_reference = example("common.layered_combine_reference")
SOURCE = EXAMPLES / "common" / "layered_dispatch.py"
DISPATCH, INT8, COMBINE = "layered_dispatch", "layered_dispatch_int8", "layered_combine"


@pytest.fixture(scope="module")
def layered():
    with load(str(EXAMPLES / "layered_moe.py")) as compiled:
        return compiled


def worked_inputs(nums_type):
    routes = [([[30, 28, 26]], [[0.5, 0.25, 0.25]])] * 16
    routes[0] = (
        [[17, 2, 3], [3, 1, 2], [16, 19, 17]],
        [[0.5, 0.25, 0.125], [1, 0.5, 0.25], [0.75, 0.5, 0.25]],
    )
    routes[9] = [[3, 17, 18], [2, 0, 3]], [[0.5, 1, 0.25], [0.125, 0.25, 0.75]]
    return [
        {
            "x": np.float16([[10 * rank + t + 1] * 32 for t in range(len(ids))]),
            "expert_ids": np.int32(ids),
            "expert_scales": np.float32(weights),
            "expert_token_nums_type": nums_type,
        }
        for rank, (ids, weights) in enumerate(routes)
    ]


# By rank: the rows' values, their scales, and the running totals as (value, repeats).
WORKED_ROWS = {
    0: ([92, 2], [0.25, 0.5], [(0, 9), (1, 7), (2, 16)]),
    1: (
        [1, 2, 92, 1, 2, 91, 92],
        [0.25, 0.25, 0.125, 0.125, 1, 0.5, 0.75],
        [(2, 9), (3, 7), (5, 9), (7, 7)],
    ),
    8: ([3, 1, 3, 91], [0.75, 0.5, 0.25, 1], [(1, 16), (3, 9), (4, 7)]),
    9: ([91, 3], [0.25, 0.5], [(0, 9), (1, 7), (2, 16)]),
}
WORKED_NUMS = {0: [[1, 2], [3, 7], [1, 4], [1, 2]], 1: [[1, 1], [3, 4], [1, 3], [1, 1]]}
# By rank: counts and offsets of inner block 0, of inner block 1, and of the outer tables.
WORKED_TABLES = {
    0: [
        ([3, 2, 3, 0], [96, 144, -1, 48, 97, 145, -1, -1, -1]),
        ([1, 0], [-1, -1, -1]),
        ([2, 1, 1], [0, 3, 1, -1, 4, -1]),
    ],
    1: [([1, 0], [-1, -1, -1]), ([2, 1, 3], [144, -1, -1, 0, 96, 145]), ([1], [1, -1])],
    8: [
        ([3, 1, 0, 3], [48, -1, -1, -1, -1, -1, 0, 49, 144]),
        ([1, 3], [480, 576, 672]),
        ([1], [1, -1]),
    ],
    9: [
        ([1, 3], [480, 576, 672]),
        ([2, 2, 0], [48, 96, -1, -1, -1, -1]),
        ([2, 1], [0, 2, 1, -1]),
    ],
}


def worked_counts(rank):
    """All bytes of ep_recv_counts, from offsets that are written out."""
    data = bytearray(4 * (32 + 2 * 48 * 3 * 2))

    def put(at, values, dtype):
        values = np.array(values, dtype).tobytes()
        data[at : at + len(values)] = values

    put(0, np.repeat(*zip(*WORKED_ROWS[rank][2], strict=True)), "i4")
    *inner, (counts, offsets) = WORKED_TABLES[rank]
    for block, (inner_counts, inner_offsets) in enumerate(inner):
        put(128 + 96 * block, inner_counts, "i2")
        put(320 + 576 * block, inner_offsets, "i4")
    put(1472, counts + offsets, "i4")
    return data


@pytest.mark.slow
@pytest.mark.parametrize("nums_type", [0, 1])
def test_the_worked_example(nums_type):
    kernels, ranks = example("layered_moe"), asc.Simulator(16)
    inputs = worked_inputs(nums_type)
    got = ranks.launch(kernels.layered_dispatch, inputs, experts_per_rank=2, cores=5)
    for outputs in got, reference.dispatch(inputs, 2, 3):
        for rank, nums in zip(WORKED_ROWS, WORKED_NUMS[nums_type], strict=True):
            own, (values, scales, _) = outputs[rank], WORKED_ROWS[rank]
            untouched = [0] * (96 - len(values))
            assert own["expand_x"].tolist() == [[v] * 32 for v in values + untouched]
            assert own["expand_scales"].tolist() == scales + untouched
            assert own["expert_token_nums"].tolist() == nums
            assert own["ep_recv_counts"].tobytes() == worked_counts(rank)

    results = combine_reference.run_experts(got, combine_cases.scaled)
    sizes = [len(own["x"]) for own in inputs]
    back = ranks.launch(kernels.layered_combine, results, bs=sizes, topk=3, cores=3)
    for outputs in back, combine_reference.combine(inputs, 2, combine_cases.scaled):
        assert outputs[0]["x"].tolist() == [[v] * 32 for v in (10.25, 11.5, 81.75)]
        assert outputs[9]["x"].tolist() == [[v] * 32 for v in (2252, 333.5)]


@pytest.mark.slow
def test_the_worked_quantisation(layered):
    row = [1, -2, 0.5, 3, -4, 0, 2.5, -0.25] * 4
    inputs = cases.random_inputs(np.random.default_rng(0), [1] + [0] * 7, [3], topk=1)
    inputs[0]["x"][0] = row
    found, ((*_, own, _, _, _, _),) = run(
        layered, [(INT8, cases.dispatch_case(inputs, 1, 1, int8=True, cores=1))]
    )
    assert not found
    assert own["expand_x"][0].tolist() == [32, -64, 16, 95, -127, 0, 79, -8] * 4
    assert own["dynamic_scales"].view(np.uint32)[0] == 0x3D010204


def check_outputs(compiled, launches, seed=0):
    found, outputs = run(compiled, launches, seed)
    assert not found, "\n".join(map(str, found))
    for (_, case), got in zip(launches, outputs, strict=True):
        for wanted, own in zip(case.expect, got, strict=True):
            assert {name: array.tobytes() for name, array in own.items()} == {
                name: np.ma.getdata(array).tobytes() for name, array in wanted.items()
            }


# Seeds 0 to 3 are the kinds of schedule that a kernel without polls can tell apart.
@pytest.mark.slow
@pytest.mark.parametrize(
    "ranks, seed", [(16, 0), (16, 1), (16, 2), (16, 3), (24, 1), (32, 2)]
)
def test_rounds_of_random_and_skewed_routes_match_the_reference(layered, ranks, seed):
    rng = np.random.default_rng([ranks, seed])
    dtype, experts = (asc.f16, asc.bf16)[seed % 2], 2
    launches = []
    for choices in ranks * experts, rng.choice(ranks * experts, 4, replace=False):
        sizes = rng.integers(3, size=ranks)
        inputs = cases.random_inputs(rng, sizes, choices, dtype=dtype)
        cores = int(rng.integers(1, 2 + 64 // ranks))
        launches += [
            (DISPATCH, cases.dispatch_case(inputs, experts, 2, cores=cores)),
            (COMBINE, combine_cases.combine_case(inputs, experts, 2, cores=cores)),
        ]
    launches.append((INT8, cases.dispatch_case(inputs, experts, 2, True, cores=1)))
    check_outputs(layered, launches, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_batch_the_dtype_and_the_masks_change_from_launch_to_launch(layered, seed):
    """Every byte of the rows is 0x7B, so a row that was taken for a flag would end a wait."""
    rng, launches = np.random.default_rng(seed), []
    for largest, kernel in zip(
        (27, 1, 9, 3), rng.permutation([DISPATCH, INT8] * 2), strict=True
    ):
        sizes = rng.choice([0, 0, 0, 1, largest], size=16)
        dtype = (asc.f16, asc.bf16)[rng.integers(2)]
        inputs = cases.random_inputs(rng, sizes, 32, dtype=dtype)
        for own in inputs:
            own["x"][:, :16].view(np.uint8)[...] = 0x7B
            for mask in "x_active_mask", "route_mask":
                if rng.integers(2):
                    cases.pad(rng, own, mask)
        case = cases.dispatch_case(inputs, 2, largest, kernel == INT8, 30, cores=2)
        launches.append((kernel, case))
    check_outputs(layered, launches, seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel, sizes, h, topk, experts, cores",
    [
        (DISPATCH, [7] * 8, 32, 5, 2, 27),  # teams of three
        (DISPATCH, [512] + [0] * 15, 32, 2, 1, 1),
        (INT8, [1] * 8, 10240, 16, 64, 1),
        (DISPATCH, [1] * 64, 32, 2, 1, 1),
    ],
)
def test_the_largest_sizes(layered, kernel, sizes, h, topk, experts, cores):
    rng = np.random.default_rng(0)
    inputs = cases.random_inputs(rng, sizes, len(sizes) * experts, topk, h)
    case = cases.dispatch_case(inputs, experts, sizes[0], kernel == INT8, cores=cores)
    check_outputs(layered, [(kernel, case)])


@pytest.mark.slow
def test_padding_is_neither_sent_nor_counted_and_combines_to_zeros(layered):
    inputs = cases.random_inputs(np.random.default_rng(0), [4] + [0] * 15, 16, topk=2)
    inputs[0].update(
        x=np.float16([[1], [2], [3], [4]]).repeat(32, axis=1),
        expert_ids=np.int32([[9, 9], [-1, 9], [-1, -1], [9, 77]]),
        expert_scales=np.float32([[1, 1], [7, 0.5], [1, 1], [2, 7]]),
        x_active_mask=np.array([False, True, True, True]),
        route_mask=np.array([[True, True]] * 3 + [[True, False]]),
        expert_token_nums_type=1,
    )
    found, (got,) = run(layered, [(DISPATCH, cases.dispatch_case(inputs, 1, 4))])
    assert not found
    assert [own["expert_token_nums"][0] for own in got] == [0] * 9 + [2] + [0] * 6
    assert got[9]["expand_x"][:3, 0].tolist() == [2, 4, 0]
    back = combine_cases.combine_case(inputs, 1, 4, cores=1)
    back.inputs[:] = combine_reference.run_experts(got, combine_cases.unchanged)
    found, (sums,) = run(layered, [(COMBINE, back)])
    assert not found
    assert sums[0]["x"].tolist() == [[value] * 32 for value in (0, 1, 0, 8)]


def test_waits_are_added_for_the_lane_and_the_server_alone(layered):
    inputs = cases.random_inputs(np.random.default_rng(0), [1] * 24, [0, 9], topk=2)
    start = (7 << 32) + 100
    for own in inputs:
        own["performance_info"] = np.full(24, start)
    case = cases.dispatch_case(inputs, 1, 1, cores=2)
    found, (outputs,) = run(layered, [(DISPATCH, case)])
    assert not found
    for rank, others in (3, {*range(8), 11, 19}), (19, {*range(16, 24), 3, 11}):
        info = outputs[rank]["performance_info"]
        assert set(np.flatnonzero(info > start)) == others - {rank}
        assert set(info >> 32) == {7}


def changed(folder, file, changes):
    """A copy of the examples, with other text in one of the modules."""
    examples = shutil.copytree(EXAMPLES, folder / "examples")
    text = (path := examples / "common" / file).read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    kernels = (examples / "layered_moe.py").read_text()
    dispatch_alone = "@asc.kernel".join(kernels.split("@asc.kernel")[:2])
    (examples / "layered_moe.py").write_text(dispatch_alone)
    return load(str(examples / "layered_moe.py"))


@pytest.mark.slow
def test_all_ranks_end_and_report_it_if_largest_bs_differs(tmp_path):
    """The interpreter refuses such a launch, but compiled host code cannot."""
    inputs = cases.random_inputs(np.random.default_rng(0), [2] * 15 + [20], 16)
    for own in inputs:
        own["largest_bs"] = len(own["x"])
    case = asc.Case(inputs, dims={"experts_per_rank": 1, "max_bs": 20}, cores=2)
    with changed(tmp_path, "layered_layout.py", {", uniform=True": ""}) as compiled:
        found, _ = run(compiled, [(DISPATCH, case)])
    assert {each.code for each in found} == {"requirement"}
    assert {rank for each in found for rank in each.ranks} == set(range(16))
    assert "largest_bs is 2, but 20 on another rank" in found[0].message


PUT = "asc.rdma_put(inbox.at(relay)[first * H : t * H], run)"
PACK = "asc.copy(inbox[t * H : (t + 1) * H], row)"
FETCH = "asc.copy(token[slot], inbox[t * H : (t + 1) * H])"
# What is changed, the launches that it takes to show, and the report's code and lines.
MISTAKES = {
    "fetching a token before its chunk has arrived": (
        {"READY[source] > progress(t)": "READY[source] >= progress(0)"},
        1,
        ("rank-race", PUT, FETCH),
    ),
    "a dropped barrier after the counts": (
        {"asc.sync_cores()\n    return theirs": "return theirs"},
        1,
        (
            "core-race",
            "asc.copy(LENGTHS[:, source : source + 1], lengths)",
            "asc.copy(ends, LENGTHS.reshape(SEGMENTS))",
        ),
    ),
    "an inbox with one side": (
        {"asc.epoch(INBOX) % 2": "0"},
        2,
        ("rank-race", PACK, FETCH),
    ),
    "fetching from the source itself": (
        {"INBOX.at(asc.server() * LANES + source % LANES)": "INBOX.at(source)"},
        1,
        ("unreachable-peer", "inboxes = INBOX.at(source)[asc.epoch(INBOX) % 2]"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_checker_catches(mistake, tmp_path):
    changes, count, (code, *lines) = MISTAKES[mistake]
    inputs = cases.random_inputs(np.random.default_rng(0), [1] * 16, 16)
    launch = DISPATCH, cases.dispatch_case(inputs, 1, 1, cores=7)
    with changed(tmp_path, SOURCE.name, changes) as compiled:
        assert not (count > 1 and run(compiled, [launch] * (count - 1))[0])
        found = run(compiled, [launch] * count)[0]
        assert (code, {*lines}) in [
            (each.code, set(map(source_line, (each, *each.related)))) for each in found
        ]


def test_dispatch_with_its_helpers_fits_in_400_lines():
    assert len(SOURCE.read_text().splitlines()) <= 400
