"""What `ascgen check` proves and finds in kernels with cube cores that have no case, or a weak one."""

import re
import shlex

import pytest
from cli.calling import ascgen
from support import EXAMPLES, write_kernel

from ascgen.driver.loader import load
from ascgen.driver.probing.study import study_kernel
from ascgen.hw.chips import DEFAULT_CHIP

pytestmark = pytest.mark.slow

TURNS = """
N = asc.dim("n", max=24)

@asc.kernel(cubes=2)
def k(x: asc.In[asc.i32, N]):
    made, free = asc.handoff(asc.FIX), asc.handoff(asc.MTE3)
    for t in range(asc.cube(), N, asc.CUBES):
        with asc.on_cube():
            if t >= 2 * asc.CUBES:
                free.wait()
            made.set()
        with asc.on_vector():
            made.wait()
            if t + 2 * asc.CUBES < N:
                free.set()
"""
PRODUCT = """
M, K = asc.dim("m", max=32), asc.dim("k", min=1, max=96)

@asc.kernel(cubes=2, sync="auto")
def k(a: asc.In[asc.i8, M, K], b: asc.In[asc.i8, K, 32], c: asc.Out[asc.i32, M, 32]):
    with asc.on_cube():
        a1, b1 = asc.buffer(asc.i8, 32, 32, at=asc.L1), asc.buffer(asc.i8, 32, 32, at=asc.L1)
        a0, b0 = asc.buffer(asc.i8, 32, 32, at=asc.L0A), asc.buffer(asc.i8, 32, 32, at=asc.L0B)
        acc = asc.buffer(asc.i32, 32, 32, at=asc.L0C)
        if asc.cube() == 0:
            for p in range(0, K, 32):
                d = min(32, K - p)
                asc.copy(a1[:M, :d], a[:, p : p + d])
                asc.copy(b1[:d], b[p : p + d])
                asc.copy(a0[:M, :d], a1[:M, :d])
                asc.copy(b0[:d], b1[:d])
                asc.matmul(acc[:M], a0[:M, :d], b0[:d], add=p > 0)
            asc.copy(c, acc[:M])
"""
PAIRED = "hand-offs have as many waits as sets"
SHAPED = "tiles are read at the shape of their last write"


@pytest.fixture
def check(tmp_path):
    def check(text, *changes):
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        status, out, err = ascgen("check", "--strict", write_kernel(tmp_path, text))
        return status, out + err

    return check


def test_handoffs_that_match_for_all_sizes_are_proved(check):
    status, out = check(TURNS)
    assert status == 0 and PAIRED in out and SHAPED not in out


def test_a_full_counter_is_found_with_few_cubes_and_is_replayed(check):
    unpaced = [("t >= 2 * asc.CUBES", "N < 0"), ("t + 2 * asc.CUBES < N", "N < 0")]
    status, out = check(TURNS, *unpaced)
    assert status == 1 and "error[handoff-misuse]" in out
    assert (
        "k(cubes=1, n=16)" in out and "cubes=1)" in out.split("as a case to paste")[1]
    )
    _, *words = shlex.split(re.search("replay: (.*)", out)[1])
    assert "generated; k(n=16); cubes=1" in words
    status, out, err = ascgen(*words)
    assert status == 1 and "error[handoff-misuse]" in out + err


TILES = """
M, N = asc.dim("m"), asc.dim("n")
asc.constrain(asc.CUBES == 2)

@asc.kernel(cubes=2)
def k(x: asc.In[asc.i32, M, N]):
    made = asc.handoff(asc.FIX)
    for _ in range(asc.cube(), asc.cdiv(M, 1000) * asc.cdiv(N, 1000), asc.CUBES):
        with asc.on_cube():
            made.set()
        with asc.on_vector():
            made.wait()
"""
WIDE = 'asc.dim("n")', "1000"


def test_a_full_counter_is_found_with_one_long_dim(check):
    status, out = check(TILES)
    assert status == 1 and "error[handoff-misuse]" in out


def test_a_setter_that_nothing_holds_back_is_reported_without_a_launch(check):
    status, out = check(TILES, WIDE)
    assert status == 1 and "warning[handoff-misuse]: made may count past 15" in out
    assert check(TILES, WIDE, ('"m"', '"m", max=30000'))[0] == 0


def test_the_summary_names_counters_that_no_launch_could_fill(check):
    answered = (
        (
            "made = asc.handoff(asc.FIX)",
            "made, free = asc.handoff(asc.FIX), asc.handoff(asc.V)",
        ),
        ("made.set()", "made.set(); free.wait()"),
        ("made.wait()", "made.wait(); free.set()"),
    )
    status, out = check(TILES, WIDE, *answered)
    assert status == 0 and "not proved that the counts of made and free stay" in out


def test_the_solver_finds_the_size_at_which_a_set_is_left(check):
    rare = "    with asc.on_vector():\n        if N * N == 9 * N + 22:\n            free.set()\n"
    status, out = check(TURNS + rare)
    assert status == 1 and "error[handoff-misuse]" in out and "n=11" in out


def test_a_loop_with_no_formula_leaves_its_handoffs_unproved(check):
    loop = "t = asc.cube() - asc.CUBES\n    while t + asc.CUBES < N:\n        t += asc.CUBES"
    status, out = check(TURNS, ("for t in range(asc.cube(), N, asc.CUBES):", loop))
    assert status == 0 and PAIRED not in out
    assert "not proved that there are as many waits as sets of made and free" in out


@pytest.mark.parametrize("returns", [False, True])
def test_a_requirement_must_not_leave_the_cube_waiting(check, returns):
    start = "    for t in range("
    guard = "    if N > 20:\n        with asc.on_vector():\n            asc.require(False, 'long')\n"
    status, out = check(TURNS, (start, guard + "        return\n" * returns + start))
    assert ("the cube core may wait for ever" in out) == bool(status) == (not returns)


def test_a_number_of_cubes_that_fails_gets_a_warning(check):
    steps = "if asc.cube() == 0:", "if asc.cube() == 1:"
    status, out = check(PRODUCT, steps)
    assert status == 1 and "k fails with 1 cube: " in out
    assert "add asc.constrain(asc.CUBES >= 2)" in out
    assert check("asc.constrain(asc.CUBES >= 2)" + PRODUCT, steps)[0] == 0


def test_a_loop_over_the_tiles_of_a_matrix_is_in_bounds():
    with load(str(EXAMPLES / "matmul.py")) as compiled:
        studies = study_kernel(compiled.module, "matmul", DEFAULT_CHIP, effort=1)
    assert not any(study.unproved for study in studies.values())


def test_ragged_tiles_are_proved(check):
    status, out = check(PRODUCT)
    assert status == 0 and f"{SHAPED}, accesses are in bounds" in out


def test_the_counter_of_a_loop_may_start_a_part_of_a_tile(check):
    case = """
@k.case()
def ragged(rng):
    a, b = (rng.integers(-9, 9, shape, np.int8) for shape in ((5, 70), (70, 32)))
    return asc.Case({"a": a, "b": b}, {"c": a.astype(np.int32) @ b})
"""
    status, out = check(
        PRODUCT + case,
        ("a1, b1 = asc.buffer(asc.i8, 32, 32,", "a1, b1 = asc.buffer(asc.i8, 32, 96,"),
        ("a1[:M, :d], a[:, p : p + d]", "a1[:M, :K], a"),
        ("a0[:M, :d], a1[:M, :d]", "a0[:M, :d], a1[:M, p : p + d]"),
    )
    assert status == 0 and f"{SHAPED}, accesses are in bounds" in out


def test_generated_scales_hide_no_fault(check):
    """As a u64, a generated 1 is a subnormal scale."""
    load = "s1 = asc.buffer(asc.u64, 1, 32, at=asc.L1); asc.copy(s1, s)"
    scaled = (
        ("c: asc.Out[asc.i32", "s: asc.In[asc.u64, 1, 32], c: asc.Out[asc.f16"),
        ("asc.copy(c, acc[:M])", f"{load}; asc.copy(c, acc[:M], scale=s1)"),
    )
    assert check(PRODUCT, *scaled)[0] == 0
    status, out = check(PRODUCT, *scaled, ("asc.cube() == 0", "asc.cube() < 2"))
    assert status == 1 and "error[core-race]" in out


def test_adding_to_a_new_tile_is_told_to_start_it(check):
    status, out = check(PRODUCT, ("add=p > 0", "add=True"))
    assert status == 1 and "an asc.matmul whose add is false" in out


def test_the_advised_flush_compiles_on_a_cube_core(check):
    text = """
@asc.kernel(cubes=1, sync="auto")
def k():
    ws, ready = asc.workspace(asc.i32, asc.CUBES, 16), asc.handoff(asc.MTE3)
    with asc.on_vector():
        if asc.core() % 2:
            asc.store(ws[asc.cube(), 1], 1)
        ready.set()
    with asc.on_cube():
        _ = ws[asc.cube(), 0]
        ready.wait()
        _ = ws[asc.cube(), 1]
"""
    flush = re.search(r"add (asc.flush\(.*\)) before", check(text)[1])[1]
    assert check(text, ("ready.wait()", f"ready.wait(); {flush}"))[0] == 0


@pytest.mark.parametrize(
    "change",
    [
        ("asc.copy(b0[:d], b1[:d])", "asc.copy(b0, b1)"),
        ("range(0, K, 32)", "range(0, K + 1, 32)"),
    ],
    ids=["a tail that is read from a whole tile", "a product with k = 0"],
)
def test_a_tail_at_the_wrong_shape_is_found(check, change):
    status, out = check(PRODUCT, change)
    assert status == 1 and "error[tile-shape]" in out


def test_a_shape_that_only_a_run_can_compare_is_not_called_proved(check):
    status, out = check(PRODUCT, ("acc[:M])\n", "acc[: (2 * M + 1) % 128 // 2])\n"))
    assert status == 0 and SHAPED not in out
    assert "not proved that tiles have the shape of their last write at" in out


def test_a_race_between_the_pipes_of_a_cube_needs_no_case(check):
    status, out = check(PRODUCT, (', sync="auto"', ""))
    assert status == 1 and "error[pipe-race]" in out and "MTE1" in out
