"""MoE dispatch and combine in the interpreter: upstream's data, round trips, errors and sizes."""

import json

import numpy as np
import pytest
from support import EXAMPLES, example, shared

import ascgen as asc
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load
from ascgen.driver.running.targets import target
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.views import byte_size
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request
from ascgen.sizes.evaluator import evaluate

pytestmark = pytest.mark.slow

DTYPES = {"int32_t": asc.i32, "float16_t": asc.f16, "bfloat16_t": asc.bf16}


moe, dispatch, combine = map(example, ["common.moe_cases", "dispatch", "combine"])


class Golden:
    def __init__(self, kernel, case):
        (self.folder,) = shared("golden", kernel, case, "golden").iterdir()
        self.meta = json.loads((self.folder / "meta.json").read_text())
        self.dtype = DTYPES[self.meta["dtype"]].numpy

    def inputs(self, **formats):
        """Each format is a dtype and the sizes of the axes after the first."""
        return [
            {
                name: np.fromfile(self.path(rank, name), dtype).reshape(-1, *shape)
                for name, (dtype, *shape) in formats.items()
            }
            for rank in range(self.meta["pe_size"])
        ]

    def path(self, rank, name):
        return self.folder / f"rank_{rank}" / f"{name}.bin"

    def check(self, outputs, *names):
        assert len(outputs) == self.meta["pe_size"]
        for rank, own in enumerate(outputs):
            for name in names:
                wanted = self.path(rank, f"golden_{name}").read_bytes()
                assert own[name].tobytes() == wanted, f"{name} of rank {rank}"


@pytest.mark.parametrize(
    "case",
    [
        "i32_p2_bs8_h16_k2_e2",
        "f16_p4_bs7_h37_k3_e3",
        "bf16_p8_bs8_h96_k4_e8",
        "f16_p2_bs4_h7168_k2_e4",
    ],
)
def test_dispatch_reproduces_upstream(case):
    golden = Golden("dispatch", case)
    meta = golden.meta
    inputs = golden.inputs(
        x=(golden.dtype, meta["h"]), expert_ids=(np.int32, meta["topk"])
    )
    outputs = asc.simulate(
        dispatch.dispatch, inputs, experts_per_rank=meta["expert_per_pe"]
    )
    golden.check(
        outputs, "expand_x", "assist_info", "ep_recv_count", "expert_token_nums"
    )


@pytest.mark.parametrize("case", ["i32_p2_bs8_h64_k2_e2", "f16_p4_bs6_h100_k8_e2"])
def test_combine_reproduces_upstream(case):
    golden = Golden("combine", case)
    inputs = golden.inputs(
        expand_x=(golden.dtype, golden.meta["h"]),
        assist_info=(np.int32, 3),
        ep_recv_count=(np.int32,),
        expert_ids=(np.int32, golden.meta["topk"]),
        expert_scales=(np.float32, golden.meta["topk"]),
    )
    golden.check(asc.simulate(combine.combine, inputs), "x_out")


def apply_expert(expert, rows):
    return (rows.astype(np.float32) * (expert % 5 + 2) - expert).astype(rows.dtype)


def round_trip(simulator, rng, sizes, experts, dtype, padding=0, **launch):
    """Holds dispatch, the experts and combine against a sum that knows nothing of ranks."""
    h, topk = 21, 3
    choices = [-1] * padding + [*range(len(sizes) * experts)]
    tokens = moe.random_tokens(rng, sizes, h, topk, choices, dtype)
    arrived = simulator.launch(
        dispatch.dispatch, tokens, experts_per_rank=experts, **launch
    )
    inputs = []
    for rank, (own, got) in enumerate(zip(tokens, arrived, strict=True)):
        hosted = rank * experts + np.arange(experts)
        for row, expert in enumerate(hosted.repeat(got.pop("expert_token_nums"))):
            got["expand_x"][row] = apply_expert(int(expert), got["expand_x"][row])
        scales = rng.uniform(-2, 2, own["expert_ids"].shape).astype(np.float32)
        inputs.append({**got, "expert_ids": own["expert_ids"], "expert_scales": scales})
    outputs = simulator.launch(combine.combine, inputs, **launch)

    for own, given, got in zip(tokens, inputs, outputs, strict=True):
        total = np.zeros(own["x"].shape, np.float32)
        for (token, k), expert in np.ndenumerate(own["expert_ids"]):
            if expert == -1:
                continue
            row = apply_expert(int(expert), own["x"][token]).astype(np.float32)
            total[token] += row * given["expert_scales"][token, k]
        assert got["x_out"].tobytes() == total.astype(dtype.numpy).tobytes()


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_round_trips_on_the_same_windows(dtype):
    rng, simulator = np.random.default_rng(1), asc.Simulator(ranks=3)
    for sizes, cores in ([6, 6, 6], 4), ([0, 5, 2], 1), ([0, 0, 0], 2), ([3, 1, 6], 7):
        round_trip(simulator, rng, sizes, 3, dtype, max_bs=6, cores=cores)


def test_padding_adds_no_row_of_an_earlier_launch():
    rng, simulator = np.random.default_rng(7), asc.Simulator(ranks=3)
    for padding in 0, 6, 60:
        round_trip(simulator, rng, [6, 6, 6], 2, asc.f16, padding, cores=4)


@pytest.mark.parametrize(
    ("ranks", "experts", "cores"), [(64, 1, 1), (3, 1024, 2), (2, 2, 48)]
)
def test_round_trips_at_scale(ranks, experts, cores):
    rng, simulator = np.random.default_rng(2), asc.Simulator(ranks=ranks)
    round_trip(simulator, rng, [2] * ranks, experts, asc.f16, cores=cores)


def test_combine_takes_a_segment_in_any_order():
    rng = np.random.default_rng(3)
    inputs = combine.random_inputs(rng, moe.random_ids(rng, [4], 2, 1), 5, 1, asc.f16)
    inputs[0]["assist_info"] = rng.permutation(inputs[0]["assist_info"])
    (got,), (wanted,) = asc.simulate(combine.combine, inputs), combine.reference(inputs)
    assert got["x_out"].tobytes() == wanted["x_out"].tobytes()


def assert_all_ranks_fail(simulator, kernel, inputs, message, **launch):
    with pytest.raises(asc.HazardError) as raised:
        simulator.launch(kernel, inputs, **launch)
    (report,) = raised.value.diagnostics
    assert report.code == "requirement"
    assert message in report.message
    assert report.notes == ("it fails on ranks 0, 1 and 2",)


@pytest.mark.parametrize("expert", [6, -2, 2**31 - 1, -(2**31)])
def test_a_bad_id_fails_on_every_rank(expert):
    rng, simulator = np.random.default_rng(4), asc.Simulator(ranks=3)
    sizes, launch = [0, 3, 4], {"experts_per_rank": 2, "cores": 5}
    tokens = moe.random_tokens(rng, sizes, 21, 3, 6, asc.f16)
    ids = [own["expert_ids"] for own in tokens]
    results = combine.random_inputs(rng, ids, 21, 2, asc.f16)
    ids[2][3, 1] = expert

    message = "expert_ids[3, 1] of rank 2 must be from 0 to 5"
    assert_all_ranks_fail(simulator, dispatch.dispatch, tokens, message, **launch)
    assert_all_ranks_fail(simulator, combine.combine, results, message, **launch)
    round_trip(simulator, rng, sizes, 2, asc.f16, cores=5)


@pytest.mark.parametrize("name", ["dispatch", "combine"])
@pytest.mark.parametrize("fault", ["a bad id", "other experts"])
def test_after_a_fault_no_rank_has_written_an_output(name, fault):
    """Without `uniform`, as on a device, where nothing compares dims before the launch."""
    with load(str(EXAMPLES / f"{name}.py")) as compiled:
        compiled = compile_ir(compiled.text.replace(" uniform", ""), f"{name}.ir")
    rng, experts = np.random.default_rng(6), [2, 3 if fault == "other experts" else 2]
    inputs = moe.random_tokens(rng, [3, 2], 9, 2, 4, asc.f16)
    if name == "combine":
        ids = [own["expert_ids"] for own in inputs]
        inputs = [
            combine.random_inputs(rng, ids, 9, count, asc.f16)[rank]
            for rank, count in enumerate(experts)
        ]
    message = "experts_per_rank is 3 on rank 1, but not on rank 0"
    if fault == "a bad id":
        inputs[1]["expert_ids"][0, 0], message = 4, "expert id out of range"
    for own, count in zip(inputs, experts, strict=True):
        own["experts_per_rank"] = count
    untouched = []

    def collect(launch, rank, outputs):
        untouched.extend(outputs.unwritten(each).all() for each in outputs)

    launches = Binder(2, DEFAULT_CHIP).bind(
        [Request(compiled.variants(name), inputs, 2)]
    )
    [(found, _)], _ = target(compiled, "sim", DEFAULT_CHIP).run(launches, collect)
    assert found.message.startswith(message) and found.ranks == (0, 1)
    assert untouched and all(untouched)


@pytest.mark.parametrize("table", ["assist_info", "ep_recv_count"])
def test_a_corrupt_table_fails_on_every_rank(table):
    rng, simulator = np.random.default_rng(5), asc.Simulator(ranks=3)
    sizes = [4, 2, 3]
    for _ in range(30):
        ids = moe.random_ids(rng, sizes, 3, 6)
        inputs = combine.random_inputs(rng, ids, 21, 2, asc.f16)
        own = inputs[rng.integers(3)]
        valid = own[table][: own["ep_recv_count"][-1] if own[table].ndim > 1 else None]
        valid.flat[rng.integers(valid.size)] += rng.choice([-1, 1, 2, -(2**30), 2**30])
        assert_all_ranks_fail(simulator, combine.combine, inputs, "of rank", cores=3)
    round_trip(simulator, rng, sizes, 2, asc.f16, cores=3)


@pytest.mark.parametrize("name", ["dispatch", "combine"])
def test_windows_do_not_grow_with_the_experts(name):
    with load(str(EXAMPLES / f"{name}.py")) as compiled:
        windows = [each.ref.type for each in compiled.module.windows]
    windows = [each for each in windows if each.dtype not in (asc.f16, asc.bf16)]
    sizes = {"ranks": 64, "max_bs": 256, "topk": 8, "h": 7168}
    few, many = (
        sum(
            evaluate(byte_size(each), {**sizes, "experts_per_rank": experts})
            for each in windows
        )
        for experts in (1, 1024)
    )
    assert few == many < 64 * 256 * 8 * 7168 * 4
