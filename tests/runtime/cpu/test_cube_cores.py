"""The CPU build's cube cores, driven by cube_program/ and not by the compiler."""

import re
import subprocess
from pathlib import Path

import pytest
from projects import cmake_build

REFUSED, HANG, RACE = 70, 71, 74

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("cube program")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    source = Path(__file__).with_name("cube_program")
    program = cmake_build(source, tmp_path_factory.mktemp("cube")) / "cube"

    def run(scenario, number=64):
        command = [program, scenario, str(number)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stdout + done.stderr

    return run


def test_a_block_is_a_cube_and_two_vector_cores_for_one_launch(run):
    status, text = run("places", 2)
    *mixed, plain = text.splitlines()
    cubes = [f"cube {b} of 2, 0 of 1" for b in range(2)]
    vectors = [f"vector {v} of 2, {v % 2} of 2" for v in range(4)]
    assert (status, sorted(mixed), plain) == (
        0,
        cubes + vectors,
        "vector 0 of 1, 0 of 1",
    )


@pytest.mark.parametrize(
    "scenario, m, outcome",
    [
        ("sound", 64, "right, seen"),
        ("sound", 2, "right, seen"),
        ("sound", 1, "wrong, seen"),  # a single row is not read as fractals
        ("wrong stride", 64, "wrong, seen"),
        ("no barrier", 48, "right, seen"),  # 12 fractals
        ("wrong pipe", 64, "right, not seen"),
        ("count of 15", 64, "right, seen"),
    ],
)
def test_the_values_show_what_was_done(run, scenario, m, outcome):
    assert run(scenario, m) == (0, outcome + "\n")


FAILURES = [
    (
        "no barrier",
        47,
        RACE,
        r"M may write .* L0C offset 0 (?s:.*)no PipeBarrier<PIPE_M>",
    ),
    (
        "no MTE2_MTE1",
        64,
        RACE,
        r"cube core 0 of Multiply: race: MTE1 may read .* L1 offset",
    ),
    ("no M_FIX", 64, RACE, "no M_FIX event orders the two"),
    ("no pitch", 64, REFUSED, "srcDValue is 0, outside 1 to 65535"),
    ("long k", 64, REFUSED, "Mmad: k is 4096, outside 0 to 4095"),
    ("misaligned", 64, REFUSED, "L0A offset 32 is no multiple of 512"),
    ("overlapping squares", 64, REFUSED, "fractal 1 of dst is written twice"),
    ("swapped operands", 64, REFUSED, "Mmad: fm is in L0B, not in L0A"),
    ("wrong mode", 64, REFUSED, "this quantPre does not turn"),
    ("large l0c", 64, REFUSED, "but L0C has 131072"),
    ("living pipe", 64, REFUSED, r"SetFlag<M_MTE1>\(0\): set twice"),
    ("UB on a cube", 64, REFUSED, "a cube core has no UB"),
    ("MTE3 on a cube", 64, REFUSED, "a cube core has no pipe MTE3"),
    ("S on a cube", 64, REFUSED, "a cube core has no such event"),
    ("SyncAll on a cube", 64, REFUSED, "only vector cores meet in it"),
    ("L1 on a vector", 64, REFUSED, "a vector core has no L1"),
    ("Mmad on a vector", 64, REFUSED, "a vector core has no pipe M"),
    ("M_FIX on a vector", 64, REFUSED, "a vector core has no such event"),
    ("no cubes", 64, REFUSED, "this launch has no cube cores"),
    ("no ffts", 64, REFUSED, "no ffts address"),
    ("places", 25, REFUSED, "on 25 cube cores, but Ascend910B1 has 24"),
    ("id of SyncAll", 64, REFUSED, "only the ids 0 to 10"),
    ("count of 16", 64, REFUSED, "more than 15 sets that core 0 has not waited for"),
    (
        "count at exit",
        64,
        REFUSED,
        "flag 2 has a count of 1 at exit, from cube core 0 to core 0",
    ),
    ("skipped turn", 64, HANG, r"CrossCoreWaitFlag\(1\) for core 1, which has ended"),
    ("both wait", 64, HANG, r"core 0 .* CrossCoreWaitFlag\(0\) for cube core 0"),
]


@pytest.mark.parametrize("scenario, number, status, message", FAILURES)
def test_a_fault_ends_the_rank(run, scenario, number, status, message):
    got, text = run(scenario, number)
    assert got == status and re.search(message, text), text
