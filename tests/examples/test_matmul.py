"""The matmul examples beyond their own cases, and the worked example of docs/cube.md."""

import re

import numpy as np
import pytest
from support import ROOT, example

import ascgen as asc
from ascgen.cli.main import main
from ascgen.driver.compiler import compile_kernels
from ascgen.driver.running.targets import target
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

pytestmark = pytest.mark.slow

dispatch, combine = map(example, ["dispatch", "combine"])
grouped, reduced, gathered = (
    getattr(example(name), name)
    for name in ("grouped_matmul", "matmul_all_reduce", "all_gather_matmul")
)


def whole_numbers(rng, *shape):
    """Their products are exact in f16, in any order."""
    return rng.integers(-2, 3, shape).astype(np.float16)


def test_dispatch_grouped_matmul_and_combine_make_a_moe_layer():
    rng, ranks, experts, h, n = np.random.default_rng(0), 3, 2, 37, 21
    weights = rng.standard_normal((ranks * experts, h, n)).astype(np.float16)
    # Expert 1 gets no token, expert 4 gets one, and expert 0 gets more than a tile has rows.
    ids = [rng.choice([0, 0, 0, 2, 3, 5, -1], (bs, 3)) for bs in (70, 0, 55)]
    ids[0][0, 0] = 4
    tokens = [
        {
            "x": rng.standard_normal((len(own), h)).astype(np.float16),
            "expert_ids": own.astype(np.int32),
        }
        for own in ids
    ]
    gates = [rng.uniform(0, 1, own.shape).astype(np.float32) for own in ids]

    arrived = asc.simulate(dispatch.dispatch, tokens, experts_per_rank=experts, cores=2)
    sizes = [own.pop("expert_token_nums") for own in arrived]
    assert (sizes[0][1], sizes[2][0]) == (0, 1) and sizes[0][0] > 128
    for own, hosted, counts in zip(
        arrived, np.split(weights, ranks), sizes, strict=True
    ):
        inputs = {"x": own["expand_x"], "weights": hosted, "group_sizes": counts}
        own["expand_x"] = asc.simulate(grouped, inputs, cubes=2)["y"]
    returned = [
        {**own, "expert_ids": given["expert_ids"], "expert_scales": scales}
        for own, given, scales in zip(arrived, tokens, gates, strict=True)
    ]
    outputs = asc.simulate(combine.combine, returned, cores=2)

    for own, scales, got in zip(tokens, gates, outputs, strict=True):
        chosen = weights[own["expert_ids"]].astype(np.float64)
        used = np.where(own["expert_ids"] < 0, 0, scales)
        terms = np.einsum("th,tkhn,tk->tkn", own["x"].astype(np.float64), chosen, used)
        # Each term is rounded to f16, and so is their sum.
        limit = 2.0**-10 * np.abs(terms).sum(axis=1) + 1e-4
        assert (np.abs(got["x_out"] - terms.sum(axis=1)) <= limit).all()


def test_after_a_bad_group_size_nothing_is_written():
    rng, untouched = np.random.default_rng(1), []
    inputs = {"x": whole_numbers(rng, 4, 3), "weights": whole_numbers(rng, 3, 3, 5)}
    compiled = compile_kernels([grouped], grouped.source.file)

    def collect(launch, rank, outputs):
        untouched.extend(outputs.unwritten(each).all() for each in outputs)

    for sizes, bad in ([2, -1, 1], 1), ([2, 1, 2], 2), ([2**31 - 1, 1, 1], 0):
        inputs["group_sizes"] = np.array(sizes, np.int32)
        request = Request(compiled.variants(grouped.name), [inputs], 2)
        launches = Binder(1, DEFAULT_CHIP).bind([request])
        [(report, _)], _ = target(compiled, "sim", DEFAULT_CHIP).run(launches, collect)
        assert report.message.startswith(f"group_sizes[{bad}] is negative")
    assert untouched == [True] * 3


def test_matmul_all_reduce_takes_other_sizes_on_the_same_windows():
    rng, simulator = np.random.default_rng(2), asc.Simulator(ranks=3)
    for m, n in (2, 1100), (0, 5), (129, 3):
        depths = rng.integers(1, 20, 3)
        a = [whole_numbers(rng, m, k) for k in depths]
        b = [whole_numbers(rng, k, n) for k in depths]
        inputs = [{"a": left, "b": right} for left, right in zip(a, b, strict=True)]
        for got in simulator.launch(reduced, inputs, cubes=1):
            assert np.array_equal(got["c"], np.hstack(a) @ np.vstack(b))


def test_all_gather_matmul_takes_other_sizes_on_the_same_windows():
    rng, simulator = np.random.default_rng(3), asc.Simulator(ranks=2)
    # 18 steps are more than a hand-off can count.
    for m, cubes in (35, 1), (0, 1), (3, 2):
        a, b = whole_numbers(rng, 2, m, 9), [whole_numbers(rng, 9, n) for n in (4, 7)]
        inputs = [{"a": left, "b": right} for left, right in zip(a, b, strict=True)]
        outputs = simulator.launch(gathered, inputs, chunk=2, cubes=cubes)
        for got, right in zip(outputs, b, strict=True):
            assert np.array_equal(got["c"], a @ right)


def test_the_manuals_example_passes_and_its_mistake_is_reported(tmp_path, capsys):
    page = (ROOT / "docs" / "cube.md").read_text("utf-8")
    source, diff = re.findall(r"^```\w+\n(.*?)^```", page, re.M | re.S)
    (path := tmp_path / "linear_relu.py").write_text(source)
    assert main(["test", str(path)]) == 0
    assert capsys.readouterr().out.endswith("2 cases passed\n")

    old, new = (
        "".join(line[1:] for line in diff.splitlines(True) if line[0] == sign)
        for sign in "-+"
    )
    path.write_text(source.replace(old, new))
    assert main(["test", str(path)]) == 1
    assert "error[handoff-misuse]" in capsys.readouterr().err
