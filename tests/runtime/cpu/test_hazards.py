"""What `ascgen test --on cpu` makes of kernels with hazards. One file holds all, so C++ is built once."""

import re

import pytest
from cli.calling import ascgen
from support import write_kernel

pytestmark = pytest.mark.native

KERNELS = """
FLAG, STATUS, WORDS = asc.flags(1), asc.window(asc.f32, 8), asc.window(asc.i32, 8)

@asc.kernel(cores=1)
def move(x: asc.In[asc.i32, 8], y: asc.Out[asc.i32, 8]):
    row = asc.buffer(asc.i32, 8)
    asc.copy(row, x)
    asc.copy(y, row)

@asc.kernel(cores=1)
def signal_twice():
    asc.store(FLAG[0], 1)
    asc.signal(FLAG[0], 1)

@asc.kernel(cores=1)
def fill_then_divide(y: asc.Out[asc.f32, 8]):
    row = asc.buffer(asc.f32, 8)
    asc.fill(row, 1.0)
    asc.div(row, row, 2.0)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, row)

@asc.kernel(cores=1)
def clear_own():
    zeros = asc.buffer(asc.i32, 8)
    asc.fill(zeros, 0)
    asc.sync(asc.V, asc.MTE3)
    asc.wait_until(WORDS[0] == 0)
    asc.copy(WORDS, zeros)

@asc.kernel(cores=1)
def nag():
    while asc.poll(FLAG[0]) == 0:
        asc.store(WORDS.at(0)[0], 1)
        asc.barrier(asc.MTE3)

@asc.kernel(cores=1)
def show(y: asc.Out[asc.i32, 8]):
    row = asc.buffer(asc.i32, 8)
    asc.fill(row, 1)
    asc.barrier(asc.V)
    asc.print(row)
    asc.fill(row, 2)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, row)

@asc.kernel(cores=1)
def await_own(parts: asc.i32):
    status = asc.buffer(asc.f32, 8)
    asc.store(STATUS[3], float(asc.epoch()))
    while True:
        asc.copy(status, STATUS, poll=True)
        asc.sync(asc.MTE2, asc.V)
        if asc.reduce_sum(status) >= parts * asc.epoch():
            break

@%s.case()
def only(rng):
    return asc.Case(%s)
"""
ROW = "{'x': np.arange(8, dtype=np.int32)}"


def run(tmp_path, kernel, case, on="cpu"):
    return ascgen("test", write_kernel(tmp_path, KERNELS % (kernel, case)), "--on", on)


def test_a_race_is_reported_with_its_lines_of_cpp(tmp_path):
    status, _, err = run(tmp_path, "move", ROW)
    assert status == 1
    assert "error[pipe-race]: MTE3 may read 32 bytes at UB offset 0 while MTE2" in err
    assert re.search(r"CopyIn\(row, x.*\n.*written by MTE2.*\n.*CopyOut\(y, row", err)


def test_a_case_that_expects_the_race_passes(tmp_path):
    status, out, err = run(tmp_path, "move", f"{ROW}, error='pipe-race'")
    assert (status, err) == (0, "") and "1 case passed" in out


def test_an_expected_race_that_only_the_interpreter_sees_is_skipped(tmp_path):
    """The C++ of the division has a barrier inside."""
    case = "{}, error='pipe-race'"
    assert run(tmp_path, "fill_then_divide", case, on="sim")[0] == 0
    assert "1 skipped" in run(tmp_path, "fill_then_divide", case)[1]


def test_a_signal_races_with_a_store_that_has_not_left(tmp_path):
    status, _, err = run(tmp_path, "signal_twice", "{}")
    assert status == 1 and "error[pipe-race]: S may write 8 bytes" in err
    assert re.search(r"Signal\(FLAG.*\n.* written by S, in a store through a", err)


def test_a_flag_may_be_cleared_after_its_wait(tmp_path):
    status, _, err = run(tmp_path, "clear_own", "{}")
    assert (status, err) == (0, "")


def test_a_poll_that_stores_the_same_word_for_ever_is_a_deadlock(tmp_path):
    status, _, err = run(tmp_path, "nag", "{}")
    assert status == 1 and re.search(r"error\[deadlock\]: .*hang: polls byte", err)


def test_a_print_makes_no_race(tmp_path):
    status, _, err = run(tmp_path, "show", "{}, {'y': np.full(8, 2)}")
    assert (status, err) == (0, "")


def test_a_polling_load_may_meet_a_store_of_its_own_core(tmp_path):
    for on in "sim", "cpu":
        status, out, err = run(tmp_path, "await_own", "{'parts': 1}", on)
        assert (status, err) == (0, "") and "1 case ran with no report" in out


def test_a_polling_load_that_can_never_end_is_a_deadlock(tmp_path):
    status, _, err = run(tmp_path, "await_own", "{'parts': 2}")
    assert status == 1
    assert re.search(r"error\[deadlock\]: .*hang: polls byte .* by DMA", err)
