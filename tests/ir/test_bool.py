"""asc.bool, from the kernel's text to each host."""

import builtins

import numpy as np
import pytest
from frontend.harness import compiled, kernel_of, kernel_text, refusal
from projects import cmake_build, run_ranks
from support import ROOT

import ascgen as asc
from ascgen.cli.main import main

KERNELS = str(ROOT / "tests/emit/kernels/bools.py")


@pytest.mark.parametrize(
    "options",
    [
        pytest.param([], id="sim"),
        pytest.param(
            ["--on", "cpu", "--layout", "aclnn"], marks=pytest.mark.native, id="aclnn"
        ),
    ],
)
def test_the_cases_pass(options, capsys):
    assert main(["test", *options, KERNELS]) == 0, capsys.readouterr().err
    assert capsys.readouterr().out.endswith(": 7 cases passed\n")


@pytest.mark.parametrize(
    "word, chosen", [("true", [False, True]), ("0", [True, False])]
)
def test_run_takes_files_and_words(tmp_path, word, chosen):
    np.array([True, False]).tofile(active := tmp_path / "active.bin")
    np.save(x := tmp_path / "x.npy", np.float16([2, 3]))
    given = f"active={active}", f"x={x}", f"invert={word}"
    assert main(["run", KERNELS, "--kernel=masked", *given, f"-o{tmp_path}"]) == 0
    got = np.load(tmp_path / "chosen.npy")
    assert got.dtype == np.bool_ and got.tolist() == chosen


@pytest.mark.parametrize(
    "inputs, message",
    [
        ({"m": np.uint8([1]), "on": True}, "m must have dtype bool, not uint8"),
        ({"m": [2], "on": True}, "m must be a NumPy array of bool"),
        ({"m": [True], "on": 2}, "on: 2 does not fit bool"),
    ],
)
def test_a_number_is_not_taken_for_a_bool(tmp_path, inputs, message):
    text = kernel_text("pass", "", "m: asc.In[asc.bool, 1], on: asc.bool")
    with pytest.raises(asc.HazardError, match=message):
        asc.simulate(kernel_of(tmp_path, text), inputs)


def test_no_tolerance_hides_a_wrong_bool(tmp_path, capsys):
    case = "@k.case()\ndef c(rng):\n    return asc.Case({}, {'m': np.array([True])}, atol=1)"
    compiled(
        tmp_path,
        kernel_text("asc.store(m[0], False)", "", "m: asc.Out[asc.bool, 1]") + case,
    )
    assert main(["test", str(tmp_path / "kernel.py")]) == 1
    assert "m[0] is False" in capsys.readouterr().err


@pytest.mark.parametrize(
    "line, advice",
    [
        ("asc.add(m, m, m)", "asc.cast from bool to f16"),
        ("asc.bitwise_and(m, m, m)", ".view(asc.u8)"),
        ("asc.fill(m, True)", ".view(asc.u8)"),
        ("asc.cast(m, h)", ".view(asc.u8)"),
        ("asc.signal(W[0], True)", ".view(dtype)"),
        ("asc.copy(W, m, atomic='add')", "use i8"),
    ],
)
def test_what_the_hardware_lacks_is_refused_with_a_way(tmp_path, line, advice):
    body = f"m, h = asc.buffer(asc.bool, 32), asc.buffer(asc.f16, 32)\n{line}"
    found = refusal(tmp_path, kernel_text(body, "W = asc.window(asc.bool, 32)"))
    assert advice in found.help


def test_a_star_import_leaves_pythons_bool():
    names = {}
    exec("from ascgen import *\nfound = bool, f16", names)
    assert names["found"] == (builtins.bool, asc.f16)


@pytest.mark.native
def test_the_program_reads_and_writes_files(tmp_path):
    assert main(["build", "--static", KERNELS, "-o", str(tmp_path)]) == 0
    program = cmake_build(tmp_path / "bools", tmp_path / "build") / "masked"
    np.array([True, False, True]).tofile(tmp_path / "active_0.bin")
    np.float16([2, 3, 4]).tofile(tmp_path / "x_0.bin")
    [(status, _, err)] = run_ranks(program, 1, tmp_path, 3, 1)
    assert status == 0, err
    assert np.fromfile(tmp_path / "chosen_out_0.bin", np.uint8).tolist() == [0, 1, 0]
    [(status, _, err)] = run_ranks(program, 1, tmp_path, 3, 2)
    assert status == 1 and "invert" in err
