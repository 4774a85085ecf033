"""Transport ipc: the cases in both modes, and the Context in a project of the user's."""

from pathlib import Path

import pytest
from projects import run_ranks
from support import EXAMPLES

from ascgen.cli.main import main
from ascgen.driver.native.toolchain import build_runner
from ascgen.emit.files import communicator_files
from ascgen.emit.transports.table import IPC

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("ipc")]

PROJECT = Path(__file__).parent / "ipc_api"
OK, BAD_ARGUMENT, REQUIREMENT_FAILED, TIMED_OUT = "0134"
BUFFER = 5 << 20


@pytest.mark.parametrize("mode", ["process", "thread"])
def test_the_ring_passes_with_processes_and_with_threads(mode, capsys):
    options = ["--on", "cpu", "--transport", "ipc", "--ipc-mode", mode]
    assert (
        main(["test", str(EXAMPLES / "ring.py"), *options]) == 0
    ), capsys.readouterr().err
    assert capsys.readouterr().out.endswith(": 6 cases passed\n")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ipc_api")
    kernels = str(PROJECT / "pairs.py"), str(EXAMPLES / "ring.py")
    options = ["--static", "--transport", "ipc", "-o", str(folder / "generated")]
    assert main(["build", *kernels, *options]) == 0
    files = {str(p.relative_to(folder)): p for p in folder.rglob("*") if p.is_file()}
    files |= {name: PROJECT / name for name in ("CMakeLists.txt", "main.cpp")}
    files = {name: path.read_text() for name, path in files.items()}
    return build_runner(files, "cpu", comm=communicator_files(IPC))


def steps_of(program, ranks, stride=1, **env):
    """For each rank, the status and the message of each step."""
    steps = []
    for status, out, err in run_ranks(program, ranks, stride, **env):
        assert status == 0, out + err
        lines = (line.split(": ", 1) for line in out.splitlines())
        steps.append({step: (rest[0], rest[2:]) for step, rest in lines})
    return steps


@pytest.fixture(scope="module")
def two(program):
    return steps_of(program, 2, ASCGEN_CPU_SOC="Ascend910B3", LCCL_DETERMINISTIC="0")


@pytest.fixture(scope="module")
def sixteen(program):
    """Two groups of eight, in which each rank has one link to the other group."""
    return steps_of(program, 16, ASCGEN_CPU_SOC="Ascend910B2C", LCCL_DETERMINISTIC="1")


def test_the_right_calls_succeed(two):
    names = (
        "create, a second file, partner, synchronize, ring, destroy, destroy the second"
    )
    for rank, steps in enumerate(two):
        assert {steps[name] for name in names.split(", ")} == {(OK, "")}
        assert steps["out"] == (OK, f"{100 + (rank ^ 1)} 0")


@pytest.mark.parametrize(
    "step, message",
    [
        ("no communicator", ""),
        ("different offset", "the offset is "),
        ("dirty", "the region at offset 4194304 is not zeroed"),
        ("no record", "commArgs is no record of a communicator"),
        ("in place", "shift: x and y overlap, and one is written"),
        ("in the region", "with_partner: out and the windows overlap"),
        ("two cores", "with_partner: cores is 2, but must be 1"),
    ],
)
def test_every_rank_refuses(two, step, message):
    for steps in two:
        assert steps[step][0] == BAD_ARGUMENT and steps[step][1].startswith(message)


def test_an_odd_offset_on_one_rank_stops_all(two):
    assert [steps["odd offset"] for steps in two] == [
        (BAD_ARGUMENT, "offset is 100, but must be a multiple of 512"),
        (BAD_ARGUMENT, "rank 0 could not create its context"),
    ]


@pytest.mark.parametrize("step, offset", [("same region", 0), ("overlap", 512)])
def test_two_contexts_cannot_share_a_region(two, step, offset):
    for code, message in (steps[step] for steps in two):
        assert code == BAD_ARGUMENT
        assert f"from offset {offset} overlap another context's" in message


def test_a_buffer_that_is_too_small_is_refused_with_the_size_needed(two):
    needed = two[0]["needed"][1]
    assert 8 << 20 < int(needed) < 9 << 20
    message = (
        f"the windows need {needed} bytes, but the buffer has {BUFFER} from offset 0"
    )
    assert [steps["too small"] for steps in two] == [(BAD_ARGUMENT, message)] * 2


def test_creation_fails_even_on_ranks_with_no_link_to_the_culprit(sixteen):
    for step in "bad on the last rank", "different", "attached different":
        assert {steps[step][0] for steps in sixteen} == {BAD_ARGUMENT}
    assert sixteen[1]["different"][1] == "width is 4 here, but 5 on rank 0"
    assert (
        sixteen[7]["bad on the last rank"][1] == "rank 15 could not create its context"
    )


def test_ranks_agree_even_with_no_path_between_their_devices(program):
    message = "with_partner: rank 1 needs rank 0, but their devices have no link"
    for steps in steps_of(program, 2, stride=9, ASCGEN_CPU_SOC="Ascend910B2C"):
        assert steps["different"][1].startswith("width is ")
        assert steps["partner"] == (BAD_ARGUMENT, message)


def test_a_rank_that_stays_away_is_named(two):
    message = "rank 1 did not come to the region at offset 2097152 within 0.05 s"
    assert two[0]["alone"] == (TIMED_OUT, message)


def test_a_kernel_that_needs_a_missing_link_is_refused_on_all_ranks(sixteen):
    message = "round_the_ring: rank 15 needs rank 0, but their devices have no link"
    for step in "ring", "attached ring":
        assert {steps[step] for steps in sixteen} == {(BAD_ARGUMENT, message)}


def test_a_kernel_that_keeps_to_its_links_runs_and_reads_the_flags(sixteen):
    flags = 1 << 1 | 1 << 3 | 1 << 16
    for rank, steps in enumerate(sixteen):
        assert steps["out"] == (OK, f"{100 + (rank ^ 1)} {flags}")


def test_the_dfx_words_hold_the_magic_the_count_and_the_end(two):
    assert two[0]["dfx"] == (OK, f"1 2 {0xDEAD}")
    assert two[0]["stopped"][0] == REQUIREMENT_FAILED
    assert two[0]["dfx when stopped"] == (OK, f"3 0 {0xBEEF}")


def test_profile_regions_fill_the_dump_area(two):
    assert two[1]["dump"] == (OK, f"{5 * 32} send send receive receive")
    assert two[1]["full dump"] == (OK, "0 32")


def test_a_foreign_record_is_read_no_further_than_its_peers(two):
    for rank, steps in enumerate(two):
        for step in "attach", "attached launch", "attached destroy":
            assert steps[step] == (OK, "")
        assert steps["attached out"] == (OK, f"{100 + (rank ^ 1)} 0")
