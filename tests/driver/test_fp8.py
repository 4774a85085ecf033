"""fp8 in the commands: files, cases, the search, generated test inputs and IR text."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cli.calling import ascgen
from support import write_kernel

pytestmark = pytest.mark.slow

SOC = "--soc", "Ascend950PR_9599"
TYPES = {"f8e4m3": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2}

DOUBLE = """
T = asc.dtype_var("T", asc.f8e4m3, asc.f8e5m2)
N = asc.dim("n", max=64)

@asc.kernel(cores=1, sync="auto")
def double(x: asc.In[T, N], y: asc.Out[T, N]):
    small, wide = asc.buffer(T, N), asc.buffer(asc.f32, N)
    asc.copy(small, x)
    asc.cast(wide, small)
    asc.add(wide, wide, wide)
    asc.cast(small, wide)
    asc.copy(y, small)
"""
# The kernel multiplies where the reference divides, so the two may differ at a tie.
QUANTISE = """
N = asc.dim("n", min=1, max=256)

@asc.kernel(cores=1, sync="auto")
def quantise(x: asc.In[asc.f32, N], y: asc.Out[asc.f8e4m3, N], peak: asc.Out[asc.f32, 1]):
    row, sizes, small = asc.buffer(asc.f32, N), asc.buffer(asc.f32, N), asc.buffer(asc.f8e4m3, N)
    asc.copy(row, x)
    asc.abs(sizes, row)
    most = max(asc.reduce_max(sizes), 1e-6)
    asc.mul(row, row, 448 / most)
    asc.cast(small, row)
    asc.copy(y, small)
    asc.store(peak[0], most)

@quantise.case(n=[8, 40])
def normal(rng, n):
    x = rng.standard_normal(n, np.float32)
    most = np.maximum(abs(x).max(keepdims=True), np.float32(1e-6))
    return asc.Case({"x": x}, {"y": (x / (most / 448)).astype(asc.f8e4m3.numpy), "peak": most})
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(text, name, *words):
    return ascgen(name, write_kernel(".", text), *SOC, *words)


def succeed(*words):
    status, out, err = command(*words)
    assert (status, err) == (0, ""), err
    return out


@pytest.mark.parametrize("name", TYPES)
def test_run_reads_what_numpy_saves_and_what_it_wrote_itself(name):
    x = np.array([1, -0.375, 56], TYPES[name])
    np.save("x.npy", x)
    succeed(DOUBLE, "run", "x=x.npy", f"T={name}")
    assert np.load("output/y.npy").view(x.dtype).tolist() == [2, -0.75, 112]
    words = "x=output/y.npy", f"T={name}", "--format", "bin", "-o", "again"
    succeed(DOUBLE, "run", *words)
    assert np.fromfile("again/y.bin", x.dtype).tolist() == [4, -1.5, 224]


def test_run_does_not_guess_which_fp8_a_file_holds():
    np.save("x.npy", np.ones(3, TYPES["f8e4m3"]))
    status, _, err = command(DOUBLE, "run", "x=x.npy")
    assert status == 2 and "no dtype of its own; give one, as in T=f8e4m3" in err
    np.save("x.npy", np.ones(3, TYPES["f8e5m2"]))
    succeed(DOUBLE, "run", "x=x.npy")
    status, _, err = command(DOUBLE, "run", "x=x.npy", "T=f8e4m3")
    assert status == 2 and "float8_e5m2" in err


def test_run_refuses_a_file_of_fp8_for_another_dtype():
    np.save("x.npy", np.ones(8, TYPES["f8e4m3"]))
    status, _, err = command(QUANTISE, "run", "x=x.npy")
    assert status == 2 and "x.npy holds fp8 or raw bytes, but x is f32" in err


def test_ir_text_keeps_the_dtypes_and_takes_generated_inputs():
    text = succeed(DOUBLE, "ir")
    assert "x: in f8e4m3[n]" in text and "x: in f8e5m2[n]" in text
    Path("double.ir").write_text(text)
    assert ascgen("ir", "double.ir", *SOC).out == text
    status, out, _ = ascgen("check", "double.ir", *SOC)
    assert status == 0 and "no report at" in out


def test_a_wrong_element_is_reported_by_its_value():
    status, _, err = command(QUANTISE.replace("448 / most", "224 / most"), "test")
    assert status == 1 and "wrong-value" in err and "y[0] is " in err


def test_the_search_allows_for_ties():
    succeed(QUANTISE, "check", "--strict")


@pytest.mark.parametrize(
    "right, wrong, output",
    [
        ("peak[0], most)", "peak[0], most * (1.01 if N > 40 else 1.0))", "peak[0]"),
        ("448 / most", "(320 if N > 40 else 448) / most", "y["),
    ],
)
def test_the_coarse_steps_of_fp8_hide_no_error_from_the_search(right, wrong, output):
    text = QUANTISE.replace(right, wrong)
    succeed(text, "test")
    status, _, err = command(text, "check")
    assert status == 1 and "wrong-value" in err and output in err


def test_an_epoch_in_fp8_soon_stops_being_exact():
    text = """
    W = asc.window(asc.f8e4m3, 32)

    @asc.kernel(cores=1, sync="auto")
    def stamp(y: asc.Out[asc.i32, 1]):
        asc.store(W[0], asc.epoch())
        asc.store(y[0], 1 if W[0] == asc.epoch() else 0)
    """
    err = command(text, "check").err
    assert "no longer exact in f8e4m3" in err and "launch 17" in err


def test_sum_ranks_adds_in_f32_and_rounds_once():
    text = """
    from ascgen import lib

    W, MET = asc.window(asc.f8e5m2, 32), asc.flags(asc.RANKS)

    @asc.kernel(cores=1, sync="auto")
    def total(x: asc.In[asc.f8e5m2, 32], y: asc.Out[asc.f8e5m2, 32]):
        row = asc.buffer(asc.f8e5m2, 32)
        asc.copy(row, x)
        asc.copy(W, row)
        lib.sync_ranks(MET)
        lib.sum_ranks(y, W)
        lib.sync_ranks(MET)

    @total.case()
    def ones(rng):
        x = [np.full(32, each, asc.f8e5m2.numpy) for each in (8, 1, 1)]  # 9 would round to 8
        return asc.Case([{"x": own} for own in x], {"y": np.full(32, 10.0)})
    """
    succeed(text, "test")


def test_a_pipeline_takes_fp8_only_as_bytes():
    text = DOUBLE.replace("[T, N]", "[asc.f8e4m3, N]").replace(
        "(T, N)", "(asc.f8e4m3, N)"
    )
    text += """
line = asc.Pipeline("line")
line.serve(double, {"x": line.queue("given"), "y": line.queue("made")}, values={"n": 8})
"""
    status, _, err = command(text, "check")
    assert status == 1 and "x holds f8e4m3, which a pipeline cannot pass" in err
    assert "declare it as asc.u8, and .view(asc.f8e4m3) it" in err
    text = text.replace("[asc.f8e4m3, N]", "[asc.u8, N]")
    text = text.replace("(small, x)", "(small, x.view(asc.f8e4m3))")
    text = text.replace("(y, small)", "(y.view(asc.f8e4m3), small)")
    assert command(text, "check").status == 0


def test_ir_text_for_older_chips_does_not_offer_fp8():
    Path("typo.ir").write_text('ascgen ir 1\nsource "a.py"\nwindow W: f9[8]\n')
    assert "f32, bool\n" in ascgen("check", "typo.ir").err
    assert "bool, f8e4m3, f8e5m2\n" in ascgen("check", "typo.ir", *SOC).err


def test_the_hosts_of_older_chips_do_not_name_fp8():
    text = DOUBLE.replace("asc.f8e4m3, asc.f8e5m2", "asc.f16, asc.bf16")
    path = write_kernel(".", text)
    assert ascgen("build", "--static", "--emit", "torch", path, "-o", "out").status == 0
    files = [each for each in Path("out").rglob("*") if each.is_file()]
    written = "".join(each.read_text() for each in files).lower()
    assert "torch.bfloat16" in written and "e4m3" not in written
