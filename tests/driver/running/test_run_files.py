"""`ascgen run`: arrays from files, and to files."""

import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cli.calling import RACY, ascgen, tree
from support import write_kernel

KERNELS = """
T = asc.dtype_var("T", asc.i32, asc.f16, asc.bf16)
ROWS = asc.dim("rows")
COLS = asc.dim("cols", max=64)

@asc.kernel(cores=2)
def flip(x: asc.In[T, ROWS, COLS], y: asc.Out[T, ROWS, COLS]):
    row = asc.buffer(T, COLS)
    for i in range(asc.core(), ROWS, asc.CORES):
        asc.copy(row, x[i])
        asc.barrier()
        asc.copy(y[ROWS - 1 - i], row)
        asc.barrier()

@asc.kernel(cores=1)
def scale(v: asc.InOut[asc.f32, ROWS], by: asc.f32, plus: asc.i8):
    if asc.core() == 0:
        for i in range(ROWS):
            v[i] = v[i] * by + plus + 100 * asc.CORES
    asc.require(plus != 13, "unlucky")
"""
X = np.arange(6, dtype=np.int32).reshape(2, 3)
FLIPPED = [[3, 4, 5], [0, 1, 2]]
DTYPES = {"i32": np.int32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
targets = pytest.mark.parametrize(
    "on", ["sim", pytest.param("cpu", marks=pytest.mark.native)]
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_kernel(".", KERNELS)
    np.save("x.npy", X)
    X.tofile("x.bin")
    np.save("v.npy", np.float32([1, 2]))


def run(words):
    return ascgen("run", "kernel.py", "--kernel", *words.split())


def succeed(words):
    status, _, err = run(words)
    assert (status, err) == (0, "")


@pytest.mark.slow
@targets
@pytest.mark.parametrize("name", DTYPES)
def test_each_dtype_in_both_formats(name, on):
    x, wanted = X.astype(DTYPES[name]), np.array(FLIPPED).astype(DTYPES[name])
    np.save("x.npy", x)
    x.tofile("x.bin")
    succeed(f"flip x=x.npy --on {on} --format bin")
    succeed(f"flip x=x.bin T={name} cols=3 --on {on}")
    assert Path("output/y.bin").read_bytes() == wanted.tobytes()
    saved = np.load("output/y.npy")
    assert saved.dtype == ("V2" if name == "bf16" else x.dtype)
    assert saved.view(x.dtype).tolist() == FLIPPED


@targets
def test_each_rank_has_its_own_files_sizes_and_scalars(on):
    np.float32([1, 2]).tofile("输入0.bin")
    np.float32([]).tofile("输入1.bin")
    np.float32([4]).tofile("输入2.bin")
    succeed(f"scale --ranks 3 v=输入{{rank}}.bin by=.5 plus=1,2,-3 cores=2 --on {on}")
    assert {
        path.name: np.load(path).tolist() for path in Path("output").glob("*.npy")
    } == {
        "v_0.npy": [201.5, 202],
        "v_1.npy": [],
        "v_2.npy": [199],
    }


@pytest.mark.slow
@targets
@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">i4")], ids=["F", "big"])
def test_the_layout_of_an_npy_file_does_not_matter(x, on):
    np.save("x.npy", x)
    succeed(f"flip x=x.npy --on {on}")
    assert np.load("output/y.npy").tolist() == FLIPPED


def test_an_npy_file_is_known_by_its_contents():
    os.replace("x.npy", "x.bin")
    succeed("flip x=x.bin")
    assert np.load("output/y.npy").tolist() == FLIPPED


def test_ir_runs_too():
    Path("k.ir").write_text(ascgen("ir", "kernel.py").out)
    words = "run k.ir --kernel flip x=x.bin T=i32 rows=3 -o out".split()
    assert ascgen(*words) == (0, "k.ir: wrote 1 file to out\n", "")
    assert np.load("out/y.npy").tolist() == [[4, 5], [2, 3], [0, 1]]


@pytest.mark.parametrize(
    "words, cause",
    [
        ("flop x=x.npy", "--kernel must name flip or scale"),
        ("flip", "T"),
        ("flip T=i32", "the input x is missing"),
        ("flip x.npy", "x.npy: expected NAME=VALUE"),
        ("flip x=x.npy row=2", "did you mean rows?"),
        ("flip x=x.npy x=x.bin", "x is given twice"),
        ("flip x=x.npy y=x.npy", "y is an output; -o names the folder"),
        ("flip x=none.npy", "none.npy: No such file or directory"),
        ("flip x=x{rank}.npy --ranks 2", "x0.npy: No such file or directory"),
        ("flip x=cut.npy", "cut.npy is not a whole .npy file"),
        ("flip x=empty.npy", "empty.npy is not a whole .npy file"),
        ("flip x=objects.npy", "objects.npy is not a whole .npy file of numbers"),
        ("flip x=x.csv T=i32 cols=1", "x.csv: expected a .npy file, or raw bytes"),
        ("flip x=wide.npy", "x must have dtype int32, float16 or bfloat16, not int64"),
        ("flip x=flat.npy", "x must have 2 axes"),
        ("flip x=x.npy T=f16", "float16"),
        ("flip x=x.npy T=f32", "T=f32: expected bf16, f16 or i32"),
        ("flip x=x.npy rows=3", "x must have shape [3, 3], not [2, 3]"),
        ("flip x=x.bin cols=3", "the file of x has no dtype of its own"),
        ("flip x=x.bin T=i32", "give all but one of cols and rows"),
        (
            "flip x=x.bin T=i32 rows=3 cols=3",
            "x.bin has 24 bytes, but i32[3, 3] takes 36",
        ),
        (
            "flip x=x.bin T=i32 rows=1 cols=3",
            "x.bin has 24 bytes, but i32[1, 3] takes 12",
        ),
        ("flip x=x.bin T=i32 cols=4", "takes a multiple of 16"),
        ("flip x=x.bin T=i32 cols=0", "x.bin has 24 bytes"),
        ("flip x=x.bin T=i32 cols=-2 rows=-3", "x.bin has 24 bytes"),
        ("flip x=x.bin T=i32 cols=1.5", "cols=1.5: expected a whole number"),
        ("flip x=x.bin T=i32 cols=nan", "cols=nan: expected a whole number"),
        ("flip x=x.npy cores=0", "cores"),
        ("flip x=x.npy cores=1,2 --ranks 2", "cores must be the same on all ranks"),
        ("scale v=v.npy by=2", "the input plus is missing"),
        ("scale v=v.npy by=0,5 plus=1", "by=0,5: expected a number"),
        ("scale v=v.npy by=1 plus=1,2 --ranks 3", "one for each rank"),
        ("scale v=v.npy by=1 plus=128", "plus"),
    ],
)
def test_a_wrong_call_is_one_line_and_writes_nothing(words, cause):
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    Path("empty.npy").touch()
    Path("x.csv").write_text("1,2\n3,4\n")
    np.save("objects.npy", np.array([{}]))
    np.save("wide.npy", X.astype(np.int64))
    np.save("flat.npy", X.ravel())
    status, out, err = run(words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not os.path.exists("output")


@targets
def test_a_failure_on_one_rank_keeps_the_old_output(on):
    succeed("scale v=v.npy by=1 plus=1 --ranks 2")
    before = tree(".")
    status, _, err = run(f"scale v=v.npy by=2 plus=1,13 --ranks 2 --on {on}")
    assert status == 1
    assert err.startswith("error[requirement]: unlucky") and "rank 1" in err
    assert tree(".") == before


def test_a_race_writes_nothing():
    np.save("x.npy", X[0])
    assert ascgen("run", write_kernel(".", RACY), "x=x.npy").status == 1
    assert not os.path.exists("output")


ODD = """
N = asc.dim("n")

@asc.kernel(cores=1)
def odd(y: asc.Out[asc.i64, N], cores: asc.In[asc.i32, 2, 3]):
    y[0] = cores[1, 2]
"""


def test_a_tensor_may_be_called_cores():
    assert ascgen("run", write_kernel(".", ODD), "n=1", "cores=x.npy").status == 0
    assert np.load("output/y.npy").tolist() == [5]


@pytest.mark.parametrize("n", [2**58, 2**62, 2**70])
def test_an_output_larger_than_memory_is_no_traceback(n):
    status, _, err = ascgen("run", write_kernel(".", ODD), f"n={n}", "cores=x.npy")
    assert status in (1, 2) and err.startswith(("ascgen: ", "error["))
    assert not os.path.exists("output")
