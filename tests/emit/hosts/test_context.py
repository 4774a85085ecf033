"""The generated Context, linked into a project of the user's and run as two ranks."""

import shutil
from pathlib import Path

import pytest
from projects import cmake_build, run_ranks

from ascgen.cli.main import main

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("context_api")]

OK, BAD_ARGUMENT, RUNTIME_FAILED, REQUIREMENT_FAILED = "0123"


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """For each rank, the status and the message of each step."""
    source = tmp_path_factory.mktemp("context_api") / "project"
    shutil.copytree(Path(__file__).parent / "context_api", source)
    # The kernels need not work at every size that the host is to accept.
    options = ["--static", "-o", str(source / "generated")]
    assert main(["build", str(source / "limits.py"), *options]) == 0
    program = cmake_build(source, source / "build", own_library=True) / "context_api"
    steps = []
    for status, out, err in run_ranks(program, 2, ASCGEN_CPU_SOC="Ascend910_9363"):
        assert status == 0, out + err
        lines = (line.split(": ", 1) for line in out.splitlines())
        steps.append({step: (rest[0], rest[2:]) for step, rest in lines})
    return steps


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("before init", "SHMEM is not initialised"),
        ("overflow", "the size of INBOX is undefined or too large"),
        ("before create", "the context has not been created"),
        ("unset", "rows is -1, but must be at least 2"),
        ("too large", "rows is 66, but must be at most 64"),
        ("short base", "the windows need 7168 bytes, but base has 512"),
        ("misaligned base", "base is misaligned"),
        ("base off the heap", "base must lie on the symmetric heap"),
        ("base elsewhere", "the place of base is"),
        ("twice", "the context has been created already"),
        ("negative", "greet: used is -2, but must be at least 0"),
        ("constraint", "greet: used <= rows does not hold, with rows = 4, used = 5"),
        ("division by zero", "greet: the size of x is undefined or too large"),
        ("no cores", "greet: cores is 0, but must be at least 1"),
        ("too many cores", "greet: cores is 41, but must be at most 40"),
        ("null", "greet: out is null"),
        ("not shared", "greet: pool must lie on the symmetric heap"),
        ("same", "total: a and sums overlap, and one is written"),
        ("last element", "total: a and sums overlap"),
        ("first element", "total: b and sums overlap"),
        ("two written", "total: sums and last overlap"),
        ("shared", "greet: pool and x overlap"),
        ("in the windows", "total: a and the windows overlap"),
        ("in the workspace", "total: a and the workspace overlap"),
        ("two cores", "total: cores is 2, but must be 1: the kernel never calls"),
    ],
)
def test_every_rank_refuses(ranks, step, message):
    for steps in ranks:
        assert steps[step][0] == BAD_ARGUMENT
        assert steps[step][1].startswith(message)


def test_the_right_calls_succeed(ranks):
    names = "bytes, create, launch, synchronize, failing, sound, reported once, destroy"
    for steps in ranks:
        for name in [
            *names.split(", "),
            "many cores, no waits",
            "launch again",
            "destroy in a full heap",
        ]:
            assert steps[name] == (OK, ""), name


def test_inputs_may_overlap_and_other_tensors_may_touch(ranks):
    names = "inputs overlap, written just before, empty inside, just after the windows"
    for steps in ranks:
        assert {steps[name] for name in names.split(", ")} == {(OK, "")}
        assert steps["sum"] == (OK, "8")


def test_windows_are_laid_out_on_512_bytes(ranks):
    control, inbox, flags = 2 * 48 * 64, 2048, 512
    assert ranks[0]["window bytes"] == (OK, str(control + inbox + flags))


def test_a_given_base_is_zeroed_and_defaults_apply(ranks):
    assert [steps["seen"] for steps in ranks] == [(OK, "0 4")] * 2


def test_allocated_windows_are_zeroed_to_their_end(ranks):
    assert [steps["seen again"] for steps in ranks] == [(OK, "0 7")] * 2


def test_creation_fails_on_all_ranks_if_one_is_wrong(ranks):
    assert [steps["odd on one rank"] for steps in ranks] == [
        (BAD_ARGUMENT, "rank 1 could not create its context"),
        (BAD_ARGUMENT, "rows is 5, but must be a multiple of 2"),
    ]
    assert ranks[0]["different"] == (BAD_ARGUMENT, "width is 8 here, but 9 on rank 1")
    assert ranks[1]["different"] == (BAD_ARGUMENT, "width is 9 here, but 8 on rank 0")
    for step in "no room", "create in a full heap":
        assert {steps[step][0] for steps in ranks} == {RUNTIME_FAILED}


def test_a_failed_requirement_is_reported_after_later_launches(ranks):
    assert ranks[0]["requirement"] == (OK, "")
    assert ranks[1]["requirement"] == (
        REQUIREMENT_FAILED,
        "rank 1, core 0: rank 1 is not below 1",
    )
