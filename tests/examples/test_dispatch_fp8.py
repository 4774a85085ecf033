"""The dispatch that quantises: values worked out apart from its reference, and its use with the others."""

import numpy as np
import pytest
from cli.calling import ascgen
from support import EXAMPLES, example

import ascgen as asc

pytestmark = pytest.mark.slow

SOC = "Ascend950PR_9599"
moe = example("common.moe_cases")
dispatch, dispatch_fp8, combine = (
    getattr(example(name), name) for name in ("dispatch", "dispatch_fp8", "combine")
)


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


def test_round_trips_through_combine_in_turn_with_the_plain_dispatch():
    """The two dispatches share their lists and flags."""
    rng, simulator = np.random.default_rng(1), asc.Simulator(ranks=3, soc=SOC)
    for kernel, sizes, cores in (
        (dispatch_fp8, [6, 6, 6], 4),
        (dispatch, [2, 6, 1], 3),
        (dispatch_fp8, [0, 5, 2], 1),
        (dispatch_fp8, [3, 1, 6], 72),
    ):
        tokens = moe.random_tokens(rng, sizes, 200, 3, range(-1, 6), asc.bf16)
        launch = {"max_bs": 6, "cores": cores}
        fp8 = {"Q": asc.f8e4m3} if kernel is dispatch_fp8 else {}
        arrived = simulator.launch(kernel, tokens, experts_per_rank=2, **launch, **fp8)
        inputs, factors = [], []
        for rank, (own, got) in enumerate(zip(tokens, arrived, strict=True)):
            rows, ids = got["expand_x"].astype(np.float64), own["expert_ids"]
            if fp8:
                rows = restored(rows, got.pop("dynamic_scales"))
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


def test_an_older_chip_refuses_it():
    status, _, err = ascgen("ir", EXAMPLES / "dispatch_fp8.py", "--soc", "910B1")
    assert status == 1 and "unsupported-chip" in err and "Ascend910B1" in err
