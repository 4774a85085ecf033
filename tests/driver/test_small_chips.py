"""A kernel whose default is more cores than the chip has is still checked in full."""

import pytest
from cli.calling import ascgen
from support import write_kernel

WAITS = """
N = asc.dim("n", max=64)

@asc.kernel(cores=48)
def first(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, N]):
    row = asc.buffer(asc.i32, N)
    if asc.core() == 0:
        asc.copy(row, x)
        asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(y, row)
    asc.sync_cores()

@first.case(cores=asc.only(2))
def counting(rng, cores):
    x = np.arange(9, dtype=np.int32)
    return asc.Case({"x": x}, {"y": x}, cores=cores)
"""
SMALL = pytest.mark.parametrize("soc, cores", [("910B4", 40), ("950PR_950z", 8)])


@SMALL
def test_a_build_says_that_the_default_cannot_run(tmp_path, soc, cores):
    words = "build", "--strict", "--static", "-o", tmp_path, "--soc", soc
    remark = f"first: each launch must give cores, since the default is 48 and Ascend{soc} has {cores}"
    status, out, _ = ascgen(*words, write_kernel(tmp_path, WAITS))
    assert status == 0 and remark in out
    for fine in "    asc.sync_cores()\n", "cores=48":
        text = WAITS.replace(fine, f"cores={cores}" if "=" in fine else "")
        status, out, _ = ascgen(*words, write_kernel(tmp_path, text))
        assert status == 0 and "each launch" not in out


@SMALL
def test_a_case_with_the_default_is_told_what_to_do(tmp_path, soc, cores):
    path = write_kernel(tmp_path, WAITS.replace(", cores=cores)", ")"))
    status, _, err = ascgen("test", path, "--soc", soc)
    assert status == 1 and f"can have 1 to {cores} cores on Ascend{soc}, not 48" in err
    assert "help: give this launch fewer with cores=" in err


@SMALL
@pytest.mark.parametrize(
    "code, old, new",
    [
        ("uninitialized", "core() == 0:", "core() == 0 and N != 1:"),
        ("pipe-race", "asc.sync(asc.M", "if N != 37:\n            asc.sync(asc.M"),
    ],
    ids=["at a boundary size", "that the analysis suspects"],
)
def test_generated_inputs_find_a_fault(tmp_path, soc, cores, code, old, new):
    path = write_kernel(tmp_path, WAITS.replace(old, new))
    status, _, err = ascgen("check", "--effort", 0, path, "--soc", soc)
    assert status == 1 and f"error[{code}]" in err and f"cores={cores}" in err
