"""`run` and `trace` replace and delete only what they wrote."""

import os
from pathlib import Path

import numpy as np
import pytest
from cli.calling import BUMP, ascgen, tree
from support import write_kernel

DOUBLE = """
@asc.kernel(cores=1)
def double(v: asc.InOut[asc.i32, 1]):
    v[0] = 2 * v[0]
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_kernel(".", BUMP, "bump.py")
    write_kernel(".", DOUBLE, "double.py")
    np.save("x.npy", np.int32([3]))


def run(words):
    status, out, err = ascgen("run", *words.split())
    assert status == 0, err
    return out


def refusal(*words):
    before = tree(".")
    status, _, err = ascgen(*words)
    assert status == 2 and tree(".") == before
    return err


def outputs():
    return sorted(path.name for path in Path("output").glob("[!.]*"))


@pytest.mark.parametrize("given", ["v.npy", "./link.npy", "here/v.npy"])
def test_an_input_is_not_replaced(given):
    os.rename("x.npy", "v.npy")
    os.symlink("v.npy", "link.npy")
    os.symlink(".", "here")
    assert "v.npy is an input" in refusal("run", "double.py", f"v={given}", "-o", ".")


def test_nor_is_an_earlier_output_that_is_an_input_now():
    run("double.py v=x.npy --ranks 2")
    words = "run double.py v=output/v_{rank}.npy --ranks 2".split()
    assert "output/v_0.npy is an input" in refusal(*words)


def test_a_file_of_the_users_is_not_replaced():
    np.save("y.npy", np.int32([7]))
    err = refusal("run", "bump.py", "x=x.npy", "-o", ".")
    assert "y.npy is not an output of an earlier run" in err


def test_an_earlier_output_is_replaced():
    run("bump.py x=x.npy -o .")
    np.save("x.npy", np.int32([8]))
    run("bump.py x=x.npy -o .")
    assert np.load("y.npy").tolist() == [9]


@pytest.mark.slow
def test_no_output_of_another_number_of_ranks_stays():
    run("bump.py x=x.npy --ranks 4 --format bin")
    assert "removed 2 files of an earlier run" in run("bump.py x=x.npy --ranks 2")
    assert outputs() == ["y_0.bin", "y_0.npy", "y_1.bin", "y_1.npy"]
    run("bump.py x=x.npy")
    assert outputs() == ["y.npy"]
    run("bump.py x=x.npy --ranks 2")
    assert outputs() == ["y_0.npy", "y_1.npy"]


def test_inputs_changed_files_and_other_outputs_stay():
    run("double.py v=x.npy")
    run("bump.py x=x.npy --ranks 3")
    for name in "y_1", "y_7":
        np.save(f"output/{name}.npy", np.int32([0]))
    run("bump.py x=output/y_2.npy")
    assert outputs() == ["v.npy", "y.npy", "y_1.npy", "y_2.npy", "y_7.npy"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.json", "out.html"])
def test_a_trace_replaces_only_a_trace(name):
    Path(name).touch()
    for size in 3, 9:
        assert ascgen("trace", "bump.py", f"n={size}", "-o", name).status == 0
        assert f"counting(n={size})" in Path(name).read_text()
    Path(name).write_text('{"traceEvents": []}')
    assert f"{name} is not a trace of ascgen" in refusal("trace", "bump.py", "-o", name)
    os.remove(name)
    os.symlink("bump.py", name)
    assert "is not a trace" in refusal("trace", "bump.py", "-o", name)
