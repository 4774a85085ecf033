"""Generated inputs aim at the static checker's suspects, and at lines that nothing has reached."""

import re

import pytest
from cli.calling import ascgen
from support import write_kernel

pytestmark = pytest.mark.slow

KERNEL = """
N = asc.dim("n", min=1, max=64)

@asc.kernel(cores=1)
def k(x: asc.In[asc.f32, N, 8], ids: asc.In[asc.i32, 8], y: asc.PartialOut[asc.f32, N, 8], gain: asc.f32, mode: asc.i32):
    row, table = asc.buffer(asc.f32, 8), asc.buffer(asc.i32, 8)
    asc.copy(table, ids)
    asc.copy(row, x[0])
    asc.barrier()
    peak = asc.reduce_max(row)
    for i in range(N):
        asc.barrier()
        asc.copy(row, x[i])
        {}
        asc.copy(y[i], row)
"""
SYNC = "asc.sync(asc.MTE2, asc.MTE3)"
# When the sync is there, and what the report must say of an input that has none.
GUARDS = {
    "a float scalar": ("not 0.25 < gain < 0.375", "gain=0.3"),
    "a float that is no short fraction": ("gain != 0.1", "gain=0.1"),
    "a negative scalar": ("mode * 3 != -1221", "mode=-407"),
    "two elements": ("ids[2] - ids[5] != 40", "ids[5] = -39"),
    "an element of a buffer": ("table[3] <= table[4]", "ids[4] = 0"),
    "a float element in a later row": ("i < 5 or x[i, 2] >= -7.5", "x[5, 2] = -"),
    "a reduction": ("peak < 1000", "in every float input"),
    "data and sizes": ("N != 3 * mode + 20", "n=2, mode=-6"),
}


@pytest.mark.parametrize("name", GUARDS)
def test_a_suspect_is_shown_with_an_input_that_can_be_pasted(tmp_path, name):
    guard, words = GUARDS[name]
    path = write_kernel(tmp_path, KERNEL.format(f"if {guard}: {SYNC}"))
    status, _, err = ascgen("build", "--static", "-o", tmp_path, path)
    assert status == 1 and "error[pipe-race]" in err
    label, case = err.split("\ncase: ")[1].split("\nas a case to paste:\n")
    assert words in label
    path.write_text(path.read_text() + case.split("\n\n")[0])
    assert ascgen("test", path).err.startswith("error[pipe-race]")


def test_all_syncs_that_would_do_are_skipped_at_once(tmp_path):
    syncs = (f"if ids[{k}] != {10 + k}: {SYNC}" for k in range(4))
    path = write_kernel(tmp_path, KERNEL.format("\n        ".join(syncs)))
    status, _, err = ascgen("check", path)
    assert (
        status == 1 and "ids[0] = 10, ids[1] = 11, ids[2] = 12 and ids[3] = 13" in err
    )


RARE = """
N = asc.dim("n", max=500)

@asc.kernel(cores=2, sync="auto")
def k(x: asc.In[asc.i32, N], y: asc.PartialOut[asc.i32, asc.CORES, 8], gain: asc.f32):
    row = asc.buffer(asc.i32, 8)
    asc.fill(row, asc.core())
    if {}:
        asc.copy(y[{}], row)

@k.case()
def plain(rng):
    return asc.Case({{"x": np.int32([1, 2]), "gain": 1.0}}, dims={{"n": 2}})
"""


def test_a_line_that_only_a_rare_size_reaches_is_run(tmp_path):
    path = write_kernel(tmp_path, RARE.format("N * 7 - 500 == 81", 0))
    status, _, err = ascgen("check", "--effort", 0, path)
    assert status == 1 and "error[core-race]" in err and "case: k(n=83)" in err


def test_the_summary_tells_lines_that_no_case_reached(tmp_path):
    path = write_kernel(tmp_path, RARE.format("gain < -3", "asc.core()"))
    status, out, err = ascgen("check", "--effort", 0, path)
    assert (status, err) == (0, "") and "no launch reached" not in out
    assert f"only generated test inputs reached {path}:10\n" in out


SWITCHED = """
ROWS, H = asc.dim("rows"), asc.dim("h", min=1, max=4096)

@asc.kernel(cores=1)
def k(x: asc.In[asc.i32, ROWS, H], mode: asc.In[asc.i32, 1]):
    row = asc.buffer(asc.i32, 4096)
    for i in range(ROWS):
        for again in range(2):
            asc.barrier()
            asc.copy(row[:H], x[i])
    asc.barrier()
    if mode[0] == {}:
        asc.fill(row, 0)
"""


def boundary_sizes(folder, mode, effort):
    path = write_kernel(folder, SWITCHED.format(mode), f"mode{mode}.py")
    out = ascgen("check", "--effort", effort, path).out
    return int(re.search(r"no report at (\d+) boundary", out)[1])


def test_a_steered_launch_is_no_boundary_size(tmp_path):
    assert boundary_sizes(tmp_path, 1, 1) == boundary_sizes(tmp_path, -1, 1)


def test_more_effort_tries_no_fewer_boundary_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr("ascgen.driver.probing.kernel._BRIEF", 300)
    monkeypatch.setattr("ascgen.driver.running.generated_inputs._MAX_OPERATIONS", 1500)
    assert boundary_sizes(tmp_path, 1, 10) >= boundary_sizes(tmp_path, 1, 1) > 6
