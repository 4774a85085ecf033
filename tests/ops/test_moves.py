"""Copies and stores against NumPy's indexing, and the uses that the op table refuses."""

import runpy
from fractions import Fraction

import numpy as np
import pytest
from ops.exact import DTYPES, assert_same, numbers, rounded, samples
from support import reports, source_line, write_kernel

import ascgen as asc
from ascgen.hw.chips import find_chip

N = asc.dim("n", max=512)
ATOMIC = [asc.i8, asc.i16, asc.i32, asc.f16, asc.bf16, asc.f32]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_copies_keep_every_bit(dtype):
    @asc.kernel(cores=1)
    def kernel(
        x: asc.In[dtype, N], y: asc.PartialOut[dtype, N], z: asc.PartialOut[dtype, 2]
    ):
        a = asc.buffer(dtype, 2, N)
        asc.copy(a[0], x)
        asc.barrier()
        asc.copy(a[1], a[0])
        asc.barrier()
        asc.copy(y, a[1])
        asc.store(z[1], a[1, 3])

    x = samples(dtype)
    x = x[: len(x) // 2 * 2]
    outputs = asc.simulate(kernel, {"x": x})
    assert outputs["y"].dtype == dtype.numpy and outputs["y"].tobytes() == x.tobytes()
    assert numbers(outputs["z"]) == [0, 3]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("whole", [True, False])
def test_atomic_adds_round_and_wrap_or_are_refused(dtype, whole):
    @asc.kernel(cores=1)
    def kernel(x: asc.In[dtype, N], y: asc.InOut[dtype, N]):
        if whole:
            a = asc.buffer(dtype, N)
            asc.copy(a, x)
            asc.barrier()
            asc.copy(y, a, atomic="add")
        else:
            for i in range(N):
                asc.store(y[i], x[i], atomic="add")

    if dtype not in ATOMIC:
        (report,) = reports(kernel, {})
        assert report.message == f"the hardware has no atomic add of {dtype}"
        assert source_line(report).endswith('atomic="add")')
        return
    x = np.array(
        [v for v in numbers(samples(dtype)) if 0 < abs(v) < np.inf], dtype.numpy
    )
    y = np.roll(x, 1)
    pairs = list(zip(numbers(x), numbers(y), strict=True))
    half = 1 << (8 * dtype.itemsize - 1)
    wanted = [
        (
            rounded(Fraction(a) + Fraction(b), dtype)
            if dtype.is_float
            else (a + b + half) % (2 * half) - half
        )
        for a, b in pairs
    ]
    assert_same(pairs, asc.simulate(kernel, {"x": x, "y": y})["y"], wanted)


@pytest.mark.parametrize(
    "source, staged, target",
    [
        ("[:, :, :]", "[:, :, :21]", "[:, :, :]"),
        ("[1:3, 2:5, 3:10]", "[:2, :3, 16:23]", "[2:, :3, 14:]"),
        ("[::2, 1::3, :5]", "[1::2, ::4, :5]", "[:2, 4:, 1:6]"),
        ("[:, 2, :n]", "[3, :4, :n]", "[1, 1:5, 21 - n :]"),
        ("[:n, :, 4:5]", "[:n, :, :1]", "[:n, :, 20:]"),
        ("[1:2, :n, :]", "[0, :n, :21]", "[:n, 3, :]"),
        ("[-1, -2:, -3:]", "[0, :2, :3]", "[0, :2, :3]"),
        ("[: n - 3, :, :]", "[:0, :, :21]", "[:0, :, :]"),
        ("[1:3].reshape(252)[5:197]", "[1].reshape(192)", ".reshape(504)[7:199]"),
        (
            "[2].view(asc.u8)[:, 1:8]",
            "[0].view(asc.u8)[:, :7]",
            "[1].view(asc.u8)[:, 3:10]",
        ),
    ],
)
def test_a_copy_moves_the_elements_that_numpy_names(tmp_path, source, staged, target):
    text = f"""
        @asc.kernel(cores=1)
        def kernel(x: asc.In[asc.i16, 4, 6, 21], y: asc.InOut[asc.i16, 4, 6, 21], n: asc.i64):
            a = asc.buffer(asc.i16, 4, 6, 32)
            asc.copy(a{staged}, x{source})
            asc.barrier()
            asc.copy(y{target}, a{staged})

        def reference(x, y, n):
            target = y{target.replace("asc.u8", "np.uint8")}
            target[...] = x{source.replace("asc.u8", "np.uint8")}.reshape(target.shape)
    """
    names = runpy.run_path(str(write_kernel(tmp_path, text)))
    x, y = np.random.default_rng(0).integers(30000, size=(2, 4, 6, 21), dtype=np.int16)
    actual = asc.simulate(names["kernel"], {"x": x, "y": y}, n=3)["y"]
    names["reference"](x, y, 3)
    assert np.array_equal(actual, y)


@pytest.mark.parametrize(
    "line, code, message",
    [
        ("asc.copy(y, x)", "type", "cannot copy from GM to GM"),
        ("asc.copy(x, a)", "type", "x is an input, which cannot be written"),
        ("asc.copy(a, x[:8])", "type", "a has shape [16], but x[:8] has shape [8]"),
        ("asc.copy(f, x)", "type", "f holds f32, but x holds i32"),
        ('asc.copy(a, x, atomic="add")', "type", "only a copy to GM can be atomic"),
        ('asc.copy(y, a, atomic="max")', "type", "has no atomic mode 'max'"),
        ("asc.copy(a[:8], x[::2])", "misaligned", "pieces that lie 4 bytes apart"),
        ("asc.add(a[::2], a[::2], 1)", "misaligned", "pieces that lie 8 bytes apart"),
        ("asc.add(y, a, a)", "type", "asc.add works in UB, but y is in GM"),
        ("asc.add(a, a, 2**31)", "int-overflow", "2147483648 does not fit i32"),
        ("asc.fill(a, a)", "type", "value of asc.fill must be a scalar"),
        ("v = asc.reduce_sum(f.reshape(2, 8)[:, :4])", "type", "gaps between its rows"),
        ("asc.store(a[0], 1)", "type", "asc.store works on GM, but a[0] is in UB"),
        ("asc.store(y, 1)", "type", "where one element is needed"),
        ("asc.signal(y.view(asc.f32)[0], 1)", "type", "asc.signal does not take f32"),
        ("asc.wait_until(a[0] > 0)", "type", "asc.wait_until works on GM"),
        ("asc.flush(a[0])", "type", "asc.flush works on GM"),
    ],
)
def test_refusals(tmp_path, line, code, message):
    text = f"""
        @asc.kernel(cores=1)
        def kernel(x: asc.In[asc.i32, 16], y: asc.PartialOut[asc.i32, 16]):
            a = asc.buffer(asc.i32, 16)
            f = asc.buffer(asc.f32, 16)
            {line}
    """
    kernel = runpy.run_path(str(write_kernel(tmp_path, text)))["kernel"]
    (report,) = reports(kernel, {})
    assert (report.code, source_line(report)) == (code, line)
    assert message in report.message


@pytest.mark.parametrize(
    "name, cores",
    [("Ascend910B1", 48), ("910b3", 40), ("ascend910_9391", 48), ("910B4-1", 40)],
)
def test_chips(name, cores):
    assert find_chip(name).cores == cores


def test_the_9363_is_an_a3_with_40_cores():
    chip = find_chip("910_9363")
    assert (chip.family.name, chip.cores, chip.mhz) == ("Ascend910_93", 40, 1500)
    assert find_chip("910B4-1").family.name == "Ascend910B"


def test_the_older_910_is_not_an_a2():
    assert find_chip("Ascend910B") is None
