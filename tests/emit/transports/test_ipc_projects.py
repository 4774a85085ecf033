"""Whole CMake projects on ipc, each built from nothing. `.ci/transports` runs this."""

from pathlib import Path

import numpy as np
import pytest
from cli.calling import script, succeed
from driver.native.test_toolchain import mock_cann
from projects import cmake_build, run_ranks
from runtime.communicator.comm_jobs import traced
from support import EXAMPLES, ROOT

from ascgen.cli.main import main

pytestmark = pytest.mark.optional


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    """The generated program, built from its folder alone, and inputs for three ranks."""
    folder = tmp_path_factory.mktemp("ring")
    options = ["--transport", "ipc", "-o", str(folder)]
    assert main(["build", str(EXAMPLES / "ring.py"), *options]) == 0
    for rank in range(3):
        np.full(2, rank, np.float32).tofile(folder / f"x_{rank}.bin")
    return cmake_build(folder / "ring", folder / "build") / "shift", folder


def test_a_program_on_ipc(ring):
    program, folder = ring
    assert [each[0] for each in run_ranks(program, 3, folder, 2)] == [0] * 3
    assert list(np.fromfile(folder / "y_out_0.bin", np.float32)) == [2, 2]

    # The fourth rank has no file, and tells the others.
    for status, _, error in run_ranks(program, 4, folder, 2)[:3]:
        assert status == 1 and "[ERROR] rank 3 could not start" in error


def test_each_runtime_call_of_a_program_fails_in_turn(ring):
    program, folder = ring
    log = run_ranks(program, 3, folder, 2, ASCGEN_CPU_TRACE="1")[1][2]
    calls = list(traced(log, 1))
    assert len(calls) > 30
    for name, count in calls:
        env = {"ASCGEN_CPU_FAIL": f"{name}:{count}@1", "ASCGEN_COMM_TIMEOUT": "60"}
        ended = run_ranks(program, 3, folder, 2, **env)
        assert f"{name}: fails as" in ended[1][2]
        for status, _, error in ended:
            assert "Sanitizer" not in error and "in time" not in error, (name, error)
            assert status == 0 or name in error or "rank 1" in error, (name, error)
        harmless = name in ("rtGetPairDevicesInfo", "aclrtGetDevice")
        assert ended[1][0] == 1 or harmless, (name, ended[1])


def test_a_rank_whose_device_fails_tells_the_others(ring):
    program, folder = ring
    # No thread has a device yet, so the rank that fails is chosen by a wrapper.
    wrapper, choice = (
        folder / "sh",
        "[ $2 != 1 ] || export ASCGEN_CPU_FAIL=aclrtSetDevice",
    )
    script(wrapper, f'#!/bin/sh\n{choice}\nexec "{program}" "$@"\n')
    for status, _, error in run_ranks(wrapper, 3, folder, 2):
        assert status == 1 and "on rank 1, aclrtGetDevice" in error


USER_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(user LANGUAGES CXX)
add_subdirectory(generated/pairs)
add_subdirectory(generated/ring)
add_subdirectory(generated/add)
add_subdirectory(generated/kv_shuffle)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE ascgen::pairs ascgen::ring ascgen::add ascgen::kv_shuffle)
"""


def test_folders_of_two_transports_in_a_project_that_has_nothing_else(tmp_path):
    api, out = Path(__file__).parent / "ipc_api", ["-o", str(tmp_path / "generated")]
    kernels = str(api / "pairs.py"), str(EXAMPLES / "ring.py")
    assert main(["build", "--static", *kernels, "--transport", "ipc", *out]) == 0
    others = str(EXAMPLES / "add.py"), str(EXAMPLES / "kv_shuffle.py")
    assert main(["build", "--static", *others, *out]) == 0
    (tmp_path / "CMakeLists.txt").write_text(USER_PROJECT)
    headers = '#include "add_host.h"\n#include "kv_shuffle_host.h"\n#include "ascgen_tilexr.h"\n'
    (tmp_path / "main.cpp").write_text(headers + (api / "main.cpp").read_text())
    program = cmake_build(tmp_path, tmp_path / "build") / "user"
    for rank, (status, printed, error) in enumerate(run_ranks(program, 2, 1)):
        assert status == 0 and f"\nout: 0 {101 - rank} " in printed, error


@pytest.fixture
def cann(tmp_path, monkeypatch):
    mock_cann(tmp_path, monkeypatch)


def test_the_npu_build_needs_cann_alone(cann, capsys):
    options = "--on npu --transport ipc".split()
    status = main(["test", str(EXAMPLES / "ring.py"), *options])
    assert status == 0, capsys.readouterr().err


@pytest.mark.parametrize("has_udma", [False, True])
def test_the_npu_build_takes_udma_where_shmem_has_it(cann, tmp_path, has_udma):
    header = (ROOT / "tests/runtime/communicator/programs/udma/shmem.h").read_text()
    include = tmp_path / "shmem/include"
    include.mkdir(parents=True)
    name = "get_udma_info" if has_udma else "get_other_info"
    (include / "shmem.h").write_text(header.replace("get_udma_info", name))
    options = ["--static", "--transport", "ipc", "-o", str(tmp_path)]
    assert main(["build", str(EXAMPLES / "ring.py"), *options]) == 0
    build = tmp_path / "build"
    succeed(
        "cmake", "-S", tmp_path / "ring", "-B", build, f"-DSHMEM_HOME_PATH={tmp_path}"
    )
    succeed("cmake", "--build", build, "--target", "ascgen_comm")
    library = (build / "comm/libascgen_comm.a").read_bytes()
    assert (b"aclshmemx_init_attr" in library) == has_udma
