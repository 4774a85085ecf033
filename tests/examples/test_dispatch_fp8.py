"""The dispatch that quantises: values worked out apart from its reference, and its use with the others."""

import shutil

import numpy as np
import pytest
from cli.calling import ascgen
from support import EXAMPLES, example, write_kernel

import ascgen as asc

pytestmark = pytest.mark.slow

SOC = "Ascend950PR_9599"
moe = example("common.moe_cases")
dispatch_fp8, combine = example("dispatch_fp8").dispatch_fp8, example("combine").combine


def quantised(x, fp8):
    """The values and the scales of the tokens `x`, which one rank sends to itself."""
    inputs = {"x": x, "expert_ids": np.zeros((len(x), 1), np.int32)}
    got = asc.simulate(
        dispatch_fp8, inputs, experts_per_rank=1, Q=fp8, cores=2, soc=SOC
    )
    return got["expand_x"].astype(np.float64), got["dynamic_scales"]


def restored(values, scales):
    return values.astype(np.float64) * scales.repeat(128, axis=1)[:, : values.shape[1]]


def test_known_values_ties_and_a_short_last_group():
    x = np.zeros((1, 259), np.float16)
    x[0, :6] = 896, -2, 34, 38, 2.0**-9, 3 * 2.0**-9
    x[0, 256:] = 0.5, -7, 0
    values, scales = quantised(x, asc.f8e4m3)
    # 17 and 19 are ties, and so are a half and one and a half of the smallest step.
    assert values[0, :6].tolist() == [448, -1, 16, 20, 0, 2.0**-8]
    assert not values[0, 6:256].any() and values[0, 256:].tolist() == [32, -448, 0]
    np.testing.assert_allclose(scales[0], [2, 2.0**-110 / 448, 1 / 64], rtol=2e-7)


@pytest.mark.parametrize(
    "fp8, largest, bits", [(asc.f8e4m3, 448, 3), (asc.f8e5m2, 57344, 2)], ids=str
)
def test_every_finite_peak_comes_back(fp8, largest, bits):
    """Each positive bf16 is the peak of a group, beside an element that is smaller."""
    peaks = np.arange(0x7F80, dtype=np.uint16).view(asc.bf16.numpy)
    x = np.zeros((len(peaks), 128), peaks.dtype)
    x[:, 5], x[:, 77] = peaks, peaks.astype(np.float32) * -0.3
    values, scales = quantised(x.reshape(-1, 128 * 128), fp8)
    assert np.isfinite(values).all() and (scales >= np.finfo(np.float32).tiny).all()
    is_scaled = peaks.astype(np.float64) >= 2.0**-110
    assert (values.reshape(x.shape)[is_scaled, 5] == largest).all()
    back = restored(values, scales).reshape(x.shape)
    half_step = 2.0 ** -(bits + 1) * 1.001
    np.testing.assert_allclose(back, x.astype(np.float64), half_step, 2.0**-128)


@pytest.mark.parametrize("fp8", [asc.f8e4m3, asc.f8e5m2], ids=str)
def test_nan_and_inf_spoil_their_whole_group_and_no_other(fp8):
    x = np.ones((3, 300), np.float16)
    x[:, 130] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        back = restored(*quantised(x, fp8))
    assert np.isnan(back[:, 128:256]).all()
    np.testing.assert_allclose(np.delete(back, np.s_[128:256], 1), 1, rtol=2e-7)


def test_round_trips_through_combine():
    rng, simulator = np.random.default_rng(1), asc.Simulator(ranks=3, soc=SOC)
    for sizes, cores in ([6, 6, 6], 4), ([0, 5, 2], 1), ([3, 1, 6], 72):
        tokens = moe.random_tokens(rng, sizes, 200, 3, range(-1, 6), asc.bf16)
        launch = {"max_bs": 6, "cores": cores}
        arrived = simulator.launch(
            dispatch_fp8, tokens, experts_per_rank=2, Q=asc.f8e4m3, **launch
        )
        inputs, factors = [], []
        for rank, (own, got) in enumerate(zip(tokens, arrived, strict=True)):
            rows = restored(got["expand_x"], got.pop("dynamic_scales"))
            ids = own["expert_ids"]
            # Expert g multiplies by g + 1.
            experts = (2 * rank + np.arange(2)).repeat(got.pop("expert_token_nums"))
            rows[: len(experts)] *= experts[:, None] + 1
            weights = rng.uniform(0.1, 1, ids.shape).astype(np.float32)
            given = {"expert_ids": ids, "expert_scales": weights}
            inputs.append(got | given | {"expand_x": rows.astype(asc.bf16.numpy)})
            factors.append((weights * (ids + 1)).sum(axis=1, keepdims=True))
        outputs = simulator.launch(combine, inputs, **launch)
        for own, factor, got in zip(tokens, factors, outputs, strict=True):
            wanted = own["x"].astype(np.float64) * factor
            np.testing.assert_allclose(
                got["x_out"].astype(np.float64), wanted, 2**-4 + 2**-7, 2e-4
            )


BOTH = """
from dataclasses import replace
import dispatch as plain, dispatch_fp8 as narrow
from common.moe_cases import random_tokens

dispatch, dispatch_fp8 = plain.dispatch, narrow.dispatch_fp8
dispatch.cases.clear()
dispatch_fp8.cases.clear()

@dispatch_fp8.case()
def in_turn(rng):
    first, second = (random_tokens(rng, [3, 2], 9, 2, 4, asc.f16) for _ in range(2))
    yield narrow.sound_case(first, asc.f8e4m3, 2, cores=2)
    yield replace(plain.sound_case(second, 2, cores=2), kernel=dispatch)
"""


def test_one_file_may_have_both_dispatches_though_they_share_their_flags(tmp_path):
    path = write_kernel(shutil.copytree(EXAMPLES, tmp_path / "examples"), BOTH)
    status, out, err = ascgen("test", path, "--soc", SOC)
    assert status == 0 and "1 case passed" in out, err


def test_an_older_chip_refuses_it():
    status, _, err = ascgen("ir", EXAMPLES / "dispatch_fp8.py", "--soc", "910B1")
    assert status == 1 and "unsupported-chip" in err and "Ascend910B1" in err
