"""Ranks on several servers, whose memory faults when another server touches it, and optional tensors."""

from pathlib import Path

import numpy as np
import pytest
from projects import run_ranks
from support import EXAMPLES

from ascgen.cli.main import main
from ascgen.driver.loader import load
from ascgen.driver.native import ranks
from ascgen.driver.native.toolchain import build_runner
from ascgen.emit.files import emit
from ascgen.hw.chips import DEFAULT_CHIP

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("servers")]

HERE = Path(__file__).parent
SERVERS = str(HERE.parent / "kernels/servers.py")
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(program LANGUAGES CXX)
find_package(Threads REQUIRED)
include("${ASCGEN_CPU_EXPORT}")
add_subdirectory(generated)
add_executable(runner generated/main.cpp no_roce.cpp)
target_link_libraries(runner PRIVATE ascgen::%s -Wl,--wrap=aclshmemx_init_attr)
"""


@pytest.mark.parametrize("on", ["sim", "cpu"])
def test_the_cases_of_two_servers_pass(on, capsys):
    assert main(["test", "--on", on, SERVERS]) == 0, capsys.readouterr().err
    assert capsys.readouterr().out.endswith(": 5 cases passed\n")


def test_layered_moe_passes_on_servers_of_eight(monkeypatch, capsys):
    jobs, run = set(), ranks.run_ranks

    def noting(runner, folder, count, target, soc, threads, per_server):
        jobs.add((count, per_server))
        return run(runner, folder, count, target, soc, threads, per_server)

    monkeypatch.setattr(ranks, "run_ranks", noting)
    status = main(["test", "--on", "cpu", str(EXAMPLES / "layered_moe.py")])
    assert status == 0, capsys.readouterr().err
    assert (16, 8) in jobs


def program_of(stem):
    """That of the file's first kernel."""
    with load(str(HERE.parent / f"kernels/{stem}.py")) as compiled:
        files = emit(compiled.module, stem, DEFAULT_CHIP)
    files = {f"generated/{name}": text for name, text in files.items()}
    files["no_roce.cpp"] = (HERE / "no_roce.cpp").read_text()
    return build_runner(files | {"CMakeLists.txt": PROJECT % stem}, "cpu")


@pytest.fixture(scope="module")
def program():
    return program_of("servers")


@pytest.fixture(scope="module")
def without_rdma():
    return program_of("within_server")


@pytest.fixture
def inputs(tmp_path):
    for rank in range(4):
        np.int32([10 + rank]).tofile(tmp_path / f"x_{rank}.bin")
    return tmp_path


def start(program, *words, per_server=2, **env):
    env["ASCGEN_CPU_RANKS_PER_SERVER"] = str(per_server)
    return run_ranks(program, 4, *words, **env)


def test_a_program_passes_an_optional_input_if_its_file_exists(program, tmp_path):
    for rank in range(4):
        np.full(3, rank, np.int32).tofile(tmp_path / f"x_{rank}.bin")
    np.full(3, 10, np.int32).tofile(tmp_path / "bias_1.bin")
    assert [each[0] for each in start(program, tmp_path, 3)] == [0] * 4
    rows = [np.fromfile(tmp_path / f"y_out_{rank}.bin", np.int32) for rank in range(4)]
    assert [list(row) for row in rows] == [[2] * 3, [3] * 3, [0] * 3, [11] * 3]


def test_a_rank_that_cannot_start_stops_the_other_server_too(program, tmp_path):
    for rank in range(3):
        np.zeros(3, np.int32).tofile(tmp_path / f"x_{rank}.bin")
    for status, _, error in start(program, tmp_path, 3)[:3]:
        assert (status, error) == (1, "[ERROR] rank 3 could not start\n")


def test_servers_meet_without_rdma(without_rdma, inputs):
    assert [each[::2] for each in start(without_rdma, inputs)] == [(0, "")] * 4
    got = [np.fromfile(inputs / f"y_out_{rank}.bin", np.int32)[0] for rank in range(4)]
    assert got == [11, 10, 13, 12]


def test_without_rdma_a_rank_that_cannot_start_ends_all_too(without_rdma, inputs):
    (inputs / "x_3.bin").unlink()
    assert all(status != 0 for status, _, _ in start(without_rdma, inputs))
    assert not list(inputs.glob("y_out_*"))


def test_servers_that_are_smaller_than_declared(program, without_rdma, inputs):
    for words in (program, inputs, 1), (without_rdma, inputs):
        for rank, (status, _, error) in enumerate(start(*words, per_server=1)):
            assert status == 1 and f"the heap of rank {rank ^ 1} is not mapped" in error


def test_a_heap_that_only_some_ranks_miss_fails_on_all(program, inputs):
    """Ranks 0 and 1 share a server as declared, but ranks 2 and 3 do not."""
    errors = [error for _, _, error in start(program, inputs, 1, per_server=3)]
    assert all("rank 2 cannot reach its peers" in error for error in errors[:2])
    assert "the heap of rank 3 is not mapped" in errors[2]


def test_rdma_without_the_engine_is_refused_before_a_launch(program, inputs):
    for status, _, error in start(program, inputs, 1, TEST_NO_ROCE="1"):
        assert status == 1 and "initialise SHMEM with ACLSHMEM_DATA_OP_ROCE" in error


@pytest.mark.parametrize("devices, taken", [(2, "0101"), (4, "0123")])
def test_devices_start_again_on_each_machine(program, inputs, devices, taken):
    ended = start(program, inputs, 1, per_server=devices, ASCGEN_CPU_TRACE="1")
    for device, (status, _, log) in zip(taken, ended, strict=True):
        assert status == 0 and f"calls aclrtSetDevice({device})" in log
