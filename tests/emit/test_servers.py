"""RDMA between servers, and optional tensors, in the emitted code."""

from pathlib import Path

import numpy as np
import pytest
from projects import run_ranks
from support import needs_compiler

from ascgen.cli.main import main
from ascgen.driver.loader import load
from ascgen.emit.files import emit
from ascgen.native.toolchain import build_runner
from ascgen.ops.chips import DEFAULT_CHIP

pytestmark = [needs_compiler, pytest.mark.xdist_group("servers")]

SERVERS = str(Path(__file__).parent / "kernels" / "servers.py")
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(program LANGUAGES CXX)
find_package(Threads REQUIRED)
include("${ASCGEN_CPU_EXPORT}")
add_subdirectory(generated)
add_executable(runner generated/main.cpp)
target_link_libraries(runner PRIVATE ascgen::servers)
"""


@pytest.mark.parametrize("on", ["sim", "cpu"])
def test_every_case_holds(on, capsys):
    assert main(["test", "--on", on, SERVERS]) == 0, capsys.readouterr().err
    assert capsys.readouterr().out.endswith(": 4 cases passed\n")


@pytest.fixture(scope="module")
def program():
    with load(SERVERS) as compiled:
        files = emit(compiled.module, "servers", DEFAULT_CHIP)
    files = {f"generated/{name}": text for name, text in files.items()}
    return build_runner(files | {"CMakeLists.txt": PROJECT}, "cpu")


def start(program, folder):
    return run_ranks(program, 4, folder, 3, ASCGEN_CPU_RANKS_PER_SERVER="2")


def test_a_program_passes_an_optional_input_if_its_file_exists(program, tmp_path):
    for rank in range(4):
        np.full(3, rank, np.int32).tofile(tmp_path / f"x_{rank}.bin")
    np.full(3, 10, np.int32).tofile(tmp_path / "bias_1.bin")
    assert [each[0] for each in start(program, tmp_path)] == [0] * 4
    rows = [np.fromfile(tmp_path / f"y_out_{rank}.bin", np.int32) for rank in range(4)]
    assert [list(row) for row in rows] == [[2] * 3, [3] * 3, [0] * 3, [11] * 3]


def test_a_rank_that_cannot_start_stops_the_other_server_too(program, tmp_path):
    for rank in range(3):
        np.zeros(3, np.int32).tofile(tmp_path / f"x_{rank}.bin")
    for status, _, error in start(program, tmp_path)[:3]:
        assert (status, error) == (1, "[ERROR] rank 3 could not start\n")
