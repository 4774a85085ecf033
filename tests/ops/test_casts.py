"""Every pair of dtypes in every round mode: its exact values, or its refusal."""

import math
from fractions import Fraction

import numpy as np
import pytest
from ops.exact import DTYPES, assert_same, numbers, rounded, samples, whole
from support import reports, source_line

import ascgen as asc

N = asc.dim("n", max=512)
R5 = "even floor ceil away trunc"
MODES = [*R5.split(), "odd"]
# The round modes that can be named, from the vendor's Cast reference for A2 and A3.
LEGAL = {
    "f32": {"f16": R5 + " odd", "bf16": R5, "i16": R5, "i32": R5, "i64": R5, "f32": R5},
    "f16": {"f32": "", "i8": R5, "u8": R5, "i16": R5, "i32": R5},
    "bf16": {"f32": "", "i32": R5},
    "i8": {"f16": ""},
    "u8": {"f16": ""},
    "i16": {"f16": R5, "f32": ""},
    "i32": {"f32": R5, "i16": "", "i64": "", "f16": ""},
    "i64": {"i32": "", "f32": R5},
}
PAIRS = [(getattr(asc, a), getattr(asc, b)) for a in LEGAL for b in LEGAL[a]]


def caster(src, dst, mode):
    @asc.kernel(cores=1)
    def kernel(x: asc.In[src, N], y: asc.Out[dst, N]):
        a = asc.buffer(src, N)
        b = asc.buffer(dst, N)
        asc.copy(a, x)
        asc.barrier()
        asc.cast(b, a, round=mode)
        asc.barrier()
        asc.copy(y, b)

    return kernel


def refusal(src, dst, mode):
    (report,) = reports(caster(src, dst, mode), {"x": np.zeros(1, src.numpy)})
    assert (report.code, source_line(report)) == ("type", "asc.cast(b, a, round=mode)")
    return report


def reference(x, src, dst, mode):
    if src == dst:
        return float(whole(Fraction(x), mode)) if math.isfinite(x) else x
    if dst.is_float:
        return rounded(x, dst, mode)
    if math.isnan(x):
        return 0
    info = np.iinfo(dst.numpy)
    return min(
        max(x if math.isinf(x) else whole(Fraction(x), mode), info.min), info.max
    )


@pytest.mark.slow
@pytest.mark.parametrize("src, dst", PAIRS, ids=str)
def test_each_mode_is_exact_or_refused(src, dst):
    x = samples(src)
    legal = LEGAL[src.name][dst.name].split() + [None] * (src != dst)
    for mode in (None, *MODES, "nearest"):
        if mode not in legal:
            assert "round" in refusal(src, dst, mode).message
            continue
        y = asc.simulate(caster(src, dst, mode), {"x": x})["y"]
        wanted = [reference(each, src, dst, mode or "even") for each in numbers(x)]
        assert_same([(mode, each) for each in numbers(x)], y, wanted)


@pytest.mark.parametrize("src", DTYPES, ids=str)
def test_the_other_pairs_are_refused(src):
    for dst in DTYPES:
        if (src, dst) not in PAIRS:
            message = refusal(src, dst, None).message
            assert message == f"there is no cast from {src} to {dst}"


@pytest.mark.parametrize(
    "src, dst, advice",
    [
        (asc.i16, asc.i32, "cast in steps: i16 to f32 to i32"),
        (asc.bf16, asc.f16, "cast in steps: bf16 to f32 to f16"),
        (asc.f32, asc.i8, "cast in steps: f32 to f16 to i8"),
        (asc.i32, asc.i32, "use asc.copy"),
        (
            asc.u32,
            asc.f32,
            "u16, u32 and u64 have no casts; .view() them as a signed type",
        ),
    ],
)
def test_a_refusal_gives_the_way_round(src, dst, advice):
    assert refusal(src, dst, None).help == advice


@pytest.mark.parametrize(
    "src, dst, mode, x, y",
    [
        (asc.f32, asc.i32, "even", [2.5, 3.5, -2.5], [2, 4, -2]),
        (asc.f32, asc.i32, "away", [2.5, 0.49999997, -2.5], [3, 0, -3]),
        (asc.f32, asc.f16, "odd", [2048.5, 2050, 2051], [2050.0, 2050.0, 2050.0]),
        (asc.f32, asc.f16, None, [65519, 65520, 2**-25], [65504.0, math.inf, 0.0]),
        (asc.f32, asc.f32, "ceil", [-0.0, -0.3, 0.3], [0.0, 0.0, 1.0]),
        (asc.f16, asc.u8, None, [-1, 300, math.nan], [0, 255, 0]),
        # Through f64, this would land on the tie and go down.
        (asc.i64, asc.f32, "even", [2**62 + 2**38 + 1], [2.0**62 + 2.0**39]),
    ],
)
def test_written_out_values(src, dst, mode, x, y):
    outputs = asc.simulate(caster(src, dst, mode), {"x": np.array(x, src.numpy)})
    assert_same(x, outputs["y"], y)
