"""The layered operators in the CPU build, called through the vendor's entries as torch_npu calls them."""

import itertools
import re
from typing import NamedTuple

import numpy as np
import pytest
from operator_programs import BF16, BOOL, F16, F32, I8, I32, I64, programs_folder
from projects import run_ranks
from support import example
from unlike_ranks import OTHER_DTYPE, OTHER_ROWS

import ascgen as asc

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("operators")]

cases = example("common.layered_cases")
reference = example("common.layered_reference")
combine_reference = example("common.layered_combine_reference")
scaled = example("common.layered_combine_cases").scaled

NULL, INVALID, TILING = 161001, 161002, 561002
CODES = dict(
    float32=F32, float16=F16, int8=I8, int32=I32, int64=I64, bool=BOOL, bfloat16=BF16
)
POISON = 0x7F


class Earlier(NamedTuple):
    """A tensor of the call before, as it is on the device."""

    name: str


class Shape(NamedTuple):
    """A tensor without memory, for a call that is not launched."""

    dtype: int
    dims: tuple
    strides: tuple = ()


def vendor_megabytes(ranks, experts, bs, h, topk):
    """The HCCL_BUFFSIZE that the vendor's tiling function asks for."""
    tokens = -(-bs * (2 * h + 16 * -(-topk // 8) * 8) // 512) * 512
    return -(-(experts * ranks + ranks // 4) * tokens // 2**20) + 8


def word(name, value, path):
    if isinstance(value, Earlier):
        return f"{name}<{value.name}"
    if isinstance(value, np.ndarray):
        whole = value if value.flags.c_contiguous else value.base
        path.write_bytes(whole.tobytes())
        strides = [each // value.itemsize for each in value.strides]
        value = Shape(CODES[value.dtype.name], value.shape, strides)
    if not isinstance(value, Shape):
        return f"{name}={value}"
    lists = (",".join(map(str, each)) for each in value[1:] if each)
    return ":".join([name, str(value.dtype), *lists])


def run(folder, calls, megabytes, cores=2, **env):
    """`calls` has an entry and its arguments for each call of each rank. Gives how each rank ended."""
    for rank, own in enumerate(calls):
        with open(folder / f"{rank}.txt", "w") as script:
            for number, (entry, arguments) in enumerate(own):
                words = (
                    word(name, value, folder / f"{rank}.{number}.{name}")
                    for name, value in arguments.items()
                    if value is not None
                )
                print(entry, *words, file=script)
    program = programs_folder() / "entries"
    return run_ranks(program, len(calls), folder, megabytes, cores, **env)


def poisoned(dtype, dims):
    return (
        np.full(np.prod(dims) * np.dtype(dtype).itemsize, POISON, "u1")
        .view(dtype)
        .reshape(dims)
    )


def without_memory(dtype, dims):
    return Shape(CODES[np.dtype(dtype).name], dims)


def group_arguments(ranks, rank, experts, global_bs):
    """What vllm-ascend passes to both operators, with the defaults of torch_npu for the rest."""
    return dict(
        group_ep="ep",
        ep_world_size=ranks,
        ep_rank_id=rank,
        moe_expert_num=experts * ranks,
        group_tp="",
        shared_expert_num=1,
        global_bs=global_bs,
        comm_alg="hierarchy",
    )


def dispatch_outputs(group, dtype, h, topk, empty=poisoned):
    """The seven tensors that torch_npu allocates."""
    ranks, global_bs = group["ep_world_size"], group["global_bs"]
    experts = group["moe_expert_num"] // ranks
    rows = global_bs * min(experts, topk)
    words = ranks * experts + 2 * global_bs * topk * (ranks // 8)
    return dict(
        expand_x=empty(dtype, (rows, h)),
        dynamic_scales=empty("f4", (rows,)),
        assist_info_for_combine=empty("i4", (rows * 128,)),
        expert_token_nums=empty("i8", (experts,)),
        ep_recv_counts=empty("i4", (words,)),
        tp_recv_counts=empty("i4", (0,)),
        expand_scales=empty("f4", (rows,)),
    )


class RoundTrip:
    """A dispatch and its combine on all ranks, and what NumPy makes of them."""

    def __init__(
        self,
        rng,
        sizes,
        version=4,
        mask_axes=0,
        largest=None,
        int8=False,
        dtype=asc.f16,
        h=32,
    ):
        self.ranks, self.experts, self.h, self.topk = len(sizes), 2, h, 3
        self.version, self.int8, self.largest = version, int8, largest or sizes[0]
        self.inputs = cases.random_inputs(rng, sizes, 2 * self.ranks, h=h, dtype=dtype)
        self.masks = [
            rng.random((bs, self.topk)[:mask_axes]) < 0.8 if mask_axes else None
            for bs in sizes
        ]
        # For the reference, a masked route is one with the id -1.
        routed = [
            (
                own
                if mask is None
                else own | {"expert_ids": np.where(mask.T, own["expert_ids"].T, -1).T}
            )
            for own, mask in zip(self.inputs, self.masks, strict=True)
        ]
        self.dispatched = reference.dispatch(routed, 2, self.largest, int8)
        # The experts get the rows as they were before quantisation.
        plain = reference.dispatch(routed, 2, self.largest) if int8 else self.dispatched
        self.results = combine_reference.run_experts(plain, scaled)
        self.combined = combine_reference.combine(routed, 2, scaled, int8)

    def calls(self, rank):
        own = self.inputs[rank]
        group = group_arguments(self.ranks, rank, 2, self.largest * self.ranks)
        both = group | {key: own[key] for key in ("expert_ids", "expert_scales")}
        both["x_active_mask"] = self.masks[rank]
        if self.version == 4:
            both["performance_info"] = np.zeros(self.ranks, np.int64)
        dtype = np.int8 if self.int8 else own["x"].dtype
        dispatch = both | own | dispatch_outputs(group, dtype, self.h, self.topk)
        combine = both | dict(
            expand_x=self.results[rank]["expand_x"],
            assist_info_for_combine=Earlier("assist_info_for_combine"),
            ep_send_counts=Earlier("ep_recv_counts"),
            expand_scales=Earlier("expand_scales"),
            x=poisoned(own["x"].dtype, own["x"].shape),
        )
        return [
            (f"DispatchV{self.version}", dispatch | {"quant_mode": 2 * self.int8}),
            (f"CombineV{self.version}", combine | {"comm_quant_mode": 2 * self.int8}),
        ]

    def check(self, folder, rank, number):
        def written(call, name, like):
            data = (folder / f"{rank}.{call}.{name}").read_bytes()
            return np.frombuffer(data, like.dtype).reshape(like.shape)

        expected = self.dispatched[rank]
        rows = expected["ep_recv_counts"][self.experts * self.ranks - 1]
        tables = ~reference.unwritten_words(self.inputs, rank, 2, self.largest)
        parts = {"ep_recv_counts": tables, "expert_token_nums": slice(None)}
        for name, array in expected.items():
            part = parts.get(name, slice(rows))
            found = written(number, name, array)[part]
            assert found.tobytes() == array[part].tobytes(), (rank, number, name)
        x = self.combined[rank]["x"]
        np.testing.assert_array_equal(
            written(number + 1, "x", x).astype("f4"), x.astype("f4")
        )


def run_trips(folder, trips, megabytes, **options):
    ranks = range(trips[0].ranks)
    calls = [[call for trip in trips for call in trip.calls(rank)] for rank in ranks]
    for status, out, error in run(folder, calls, megabytes, **options):
        assert (status, out) == (0, "0\n0\n" * len(trips)), error
    for rank, (index, trip) in itertools.product(ranks, enumerate(trips)):
        trip.check(folder, rank, 2 * index)


def test_the_batch_changes_on_one_group_within_the_vendors_buffer(tmp_path):
    """The variable is wrong on purpose: the group's own size counts."""
    rng = np.random.default_rng(0)
    trips = [RoundTrip(rng, [bs] * 16, mask_axes=1) for bs in (32, 1, 64)]
    trips.append(RoundTrip(rng, [5, 0, *rng.integers(1, 8, 14)], largest=8))
    run_trips(tmp_path, trips, vendor_megabytes(16, 2, 64, 32, 3), HCCL_BUFFSIZE="1")


def test_older_entries_quantisation_and_a_mask_of_routes(tmp_path):
    rng = np.random.default_rng(1)
    trips = [
        RoundTrip(rng, [2] * 16, version=2, mask_axes=2),
        RoundTrip(rng, [3] * 16, version=3, int8=True),
        RoundTrip(rng, [1] * 16, mask_axes=1, int8=True, dtype=asc.bf16),
    ]
    for own in trips[0].inputs:  # aclnn copies an input with gaps
        own["x"] = np.repeat(own["x"], 2, axis=1).copy()[:, ::2]
    run_trips(tmp_path, trips, 2)


def test_the_capacity_is_the_largest_that_fits_on_every_call(tmp_path):
    """With a small buffer it is below the dim's max, and the trap on other fixed dims stays quiet."""
    lines = refusals(
        tmp_path, [dispatch_call(bs, 8, 2, 2048, 3) for bs in range(1, 17)]
    )
    capacity = [status for status, _ in lines].count(0)
    assert 1 < capacity < 16 and {status for status, _ in lines[capacity:]} == {TILING}
    needed = int(
        re.search(r"need (\d+) bytes, but the group has 1 MB", lines[capacity][1])[1]
    )
    assert 2**20 < needed < 2**20 * (capacity + 2) / capacity
    rng = np.random.default_rng(2)
    full = RoundTrip(rng, [capacity] + [1] * 7, h=2048, largest=capacity)
    run_trips(tmp_path, [RoundTrip(rng, [1] * 8, h=2048), full], 1)


def test_a_failed_requirement_ends_the_launch_with_its_message(tmp_path):
    trip = RoundTrip(np.random.default_rng(3), [1] * 8)
    trip.inputs[5]["expert_ids"][0, 1] = 16
    ended = run(tmp_path, [trip.calls(rank)[:1] for rank in range(8)], 1)
    status, _, error = ended[5]
    assert status == 70 and "expert_ids[0, 1] is 16, but must be from -1 to 15" in error


@pytest.mark.parametrize("call", [0, 1], ids=["dispatch", "combine"])
@pytest.mark.parametrize(
    "change, message",
    [({"dtype": asc.bf16}, OTHER_DTYPE), ({"int8": True}, OTHER_ROWS)],
    ids=["dtype", "quant_mode"],
)
def test_the_launch_traps_if_one_rank_has_another_mode(tmp_path, call, change, message):
    usual, other = (
        RoundTrip(np.random.default_rng(4), [2] * 16, **each) for each in ({}, change)
    )
    calls = [usual.calls(rank)[: call + 1] for rank in range(16)]
    calls[9][call] = other.calls(9)[call]
    ended = run(tmp_path, calls, 1)
    # In the CPU build, the first trap stops the other ranks with the status 72. A hang has 71.
    assert 70 in (statuses := {each[0] for each in ended}) and statuses <= {70, 72}
    assert all(message in error for status, _, error in ended if status == 70)


def dispatch_call(bs=3, ranks=16, experts=2, h=64, topk=4):
    group = group_arguments(ranks, 3, experts, bs * ranks)
    inputs = dict(x=Shape(F16, (bs, h)), expert_ids=Shape(I32, (bs, topk)))
    inputs["expert_scales"] = Shape(F32, (bs, topk))
    return "DispatchV4", group | inputs | dispatch_outputs(
        group, "f2", h, topk, without_memory
    )


def combine_call(**sizes):
    _, arguments = dispatch_call(**sizes)
    return "CombineV4", arguments | {"ep_send_counts": arguments["ep_recv_counts"]}


def refusals(folder, calls, **env):
    """The status and the message of the first step of each call, on a group of 1 MB."""
    calls = [(entry, arguments | {"only_prepare": 1}) for entry, arguments in calls]
    # The executors are never launched, so nothing frees them.
    [(status, out, error)] = run(
        folder, [calls], 1, ASAN_OPTIONS="detect_leaks=0", **env
    )
    assert status == 0, error
    messages = re.split(r"call \d+\n", error)[1:]
    return list(zip(map(int, out.split()), map(str.strip, messages), strict=True))


def test_no_shape_needs_more_than_the_vendors_buffer(tmp_path):
    shapes = [
        (bs, ranks, experts, h, topk)
        for ranks in (16, 32, 64)
        for experts in (1, 256 // ranks, 512 // ranks)
        for bs, h, topk in itertools.product(
            (1, 256, 512), (32, 7168, 10240), (1, 8, 16)
        )
    ]
    found = refusals(tmp_path, [dispatch_call(*each) for each in shapes])
    for (bs, ranks, experts, h, topk), (status, message) in zip(
        shapes, found, strict=True
    ):
        needed = (
            int(re.search(r"HCCL_BUFFSIZE to (\d+) or more$", message)[1])
            if status
            else 1
        )
        assert needed <= vendor_megabytes(ranks, experts, bs, h, topk), (
            bs,
            ranks,
            experts,
            h,
            topk,
        )


ANY = Shape(F32, (1,))
ROUTED = "the layered kernels have only routed experts"
BOTH = [
    ({}, 0, ""),
    (dict(group_tp="tp", tp_world_size=1, tp_rank_id=5, shared_expert_num=0), 0, ""),
    (dict(group_tp=None, global_bs=0), 0, ""),
    (dict(group_ep=None), NULL, "the attribute group_ep is missing"),
    (dict(expert_ids=None), NULL, "the input expert_ids is missing"),
    (dict(expert_ids=Shape(I64, (3, 4))), INVALID, "no such combination of dtypes"),
    (
        dict(comm_alg="fullmesh"),
        TILING,
        "comm_alg is 'fullmesh', but must be 'hierarchy'",
    ),
    (dict(comm_alg=None), TILING, "is '', which needs HCCL_INTRA_PCIE_ENABLE=1 and"),
    (dict(comm_alg="0"), TILING, "is '0', which needs HCCL_INTRA_PCIE_ENABLE=1 and"),
    (dict(ep_world_size=4), TILING, "ranks is 4, but must be a multiple of 8"),
    (dict(tp_world_size=2), TILING, "must be 0 or 1: there is no tensor parallelism"),
    (dict(shared_expert_rank_num=1), TILING, f"rank_num is 1, but must be 0: {ROUTED}"),
    (dict(zero_expert_num=1), TILING, f"zero_expert_num is 1, but must be 0: {ROUTED}"),
    (dict(copy_expert_num=2), TILING, f"copy_expert_num is 2, but must be 0: {ROUTED}"),
    (
        dict(const_expert_num=3),
        TILING,
        f"const_expert_num is 3, but must be 0: {ROUTED}",
    ),
    (dict(elastic_info=ANY), TILING, "elastic_info must be null: no rank can leave"),
    (dict(x_active_mask=Shape(BOOL, (4,))), TILING, "must be bool[3] or bool[3, 4]"),
    (
        dict(x_active_mask=Shape(I8, (3,))),
        TILING,
        "x_active_mask is i8[3], but must be",
    ),
    (
        dict(performance_info=Shape(I64, (16,), (2,))),
        INVALID,
        "info is written, so it must be",
    ),
]
DISPATCH = [
    (dict(expand_x=Shape(F16, (99, 64)), expand_scales=Shape(F32, (99,))), 0, ""),
    (dict(dynamic_scales=Shape(F32, (0,)), tp_recv_counts=Shape(I32, (1,))), 0, ""),
    (dict(expand_x=Shape(F16, (95, 64))), TILING, "rows >= largest_bs * ranks"),
    (dict(expand_x=Shape(F16, (96, 64), (128, 1))), INVALID, "expand_x is written, so"),
    (dict(expand_scales=None), NULL, "the output expand_scales is missing"),
    (
        dict(expert_scales=None),
        TILING,
        "expert_scales is null, but layered_dispatch needs",
    ),
    (dict(global_bs=32), TILING, "bs <= largest_bs does not hold, with bs = 3"),
    (dict(scales=ANY), TILING, "scales must be null: rows are not smoothed"),
    (dict(quant_mode=1), TILING, "quant_mode is 1, but must be 0 or 2"),
    (dict(quant_mode=2), TILING, "expand_x is f16[96, 64], but must be i8[96, 64]"),
    (dict(expert_token_nums_type=2), TILING, "type is 2, but must be 0 or 1"),
]
COMBINE = [
    (dict(tp_send_counts=Shape(I32, (1,)), ori_x=Shape(F16, (3, 64))), 0, ""),
    (
        dict(expand_scales=None),
        TILING,
        "expand_scales is null, but layered_combine needs",
    ),
    (dict(expert_scales=ANY), TILING, "f32[1], but must have the shape [bs, topk]"),
    (dict(x=Shape(F16, (2, 64))), TILING, "x is f16[2, 64], but must be f16[3, 64]"),
    (dict(global_bs=64), TILING, "global_bs is 64, but largest_bs * ranks is 48"),
    (dict(comm_quant_mode=1), TILING, "comm_quant_mode is 1, but must be 0 or 2"),
    (dict(out_dtype=1), TILING, "out_dtype is 1, but must be 0"),
    *(
        ({name: ANY}, TILING, f"{name} must be null: ")
        for name in "activation_scale weight_scale group_list shared_expert_x const_expert_alpha_1 const_expert_alpha_2 const_expert_v".split()
    ),
]


@pytest.mark.parametrize(
    "call, changes",
    [(dispatch_call, BOTH + DISPATCH), (combine_call, BOTH + COMBINE)],
    ids=["dispatch", "combine"],
)
def test_what_this_mode_lacks_is_refused_with_the_cause(tmp_path, call, changes):
    entry, arguments = call()
    calls = [(entry, arguments | change) for change, _, _ in changes]
    found = refusals(
        tmp_path, calls, HCCL_INTRA_PCIE_ENABLE="1", HCCL_INTRA_ROCE_ENABLE="1"
    )
    for (change, status, cause), (given, message) in zip(changes, found, strict=True):
        assert given == status and cause in message, (change, message)
        assert message.startswith("[ERROR] MoeDistribute") == bool(status)


def test_an_empty_comm_alg_is_the_hierarchy_if_the_environment_says_so(tmp_path):
    entry, arguments = dispatch_call()
    calls = [(entry, arguments | {"comm_alg": each}) for each in (None, "", "0")]
    found = refusals(
        tmp_path, calls, HCCL_INTRA_PCIE_ENABLE="1", HCCL_INTRA_ROCE_ENABLE="0"
    )
    assert found == [(0, "")] * 3


def test_the_variable_stands_in_for_a_group_that_is_not_made_yet(tmp_path):
    entry, arguments = dispatch_call(bs=64, h=7168)
    calls = [(entry, arguments | {"group_ep": "later"})]
    [(_, message)] = refusals(tmp_path, calls, HCCL_BUFFSIZE="2")
    needed = int(
        re.search(r"has 2 MB: set HCCL_BUFFSIZE to (\d+) or more$", message)[1]
    )
    less, enough = (
        refusals(tmp_path, calls, HCCL_BUFFSIZE=str(each))[0]
        for each in (needed - 1, needed)
    )
    assert less[1].endswith(f"to {needed} or more") and enough == (0, "")
