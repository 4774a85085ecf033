"""The examples on every transport, at 1, 2, 8 and 16 ranks, and whole programs on ipc. `.ci/transports` runs this."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from communicator.comm_jobs import traced
from projects import cmake_build, run_ranks
from support import EXAMPLES

from ascgen.cli.main import main

# Each example keeps its kernels and its own cases, and gains one.
MORE_RANKS = {
    "ring": "shift.case(ranks=[8, 16], n=[100])(lambda rng, ranks, n: random_rows(rng, ranks, n))",
    "collectives": "",
    "dispatch": """
@dispatch.case(ranks=[1, 2, 8, 16])
def many_ranks(rng, ranks):
    inputs = random_inputs(rng, [5] * ranks, 20, 2, 2 * ranks, asc.f16)
    return sound_case(inputs, 2, cores=3)
""",
}
WAYS = {
    "shmem": "--transport shmem",
    "ipc-process": "--transport ipc --soc 910_9391",
    "ipc-thread": "--transport ipc --soc 910_9391 --ipc-mode thread",
    "hccl": "--transport hccl",
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("example", MORE_RANKS)
def test_an_example(example, way, tmp_path, capsys):
    path = shutil.copytree(EXAMPLES, tmp_path / "examples") / f"{example}.py"
    path.write_text(f"{path.read_text()}\n{MORE_RANKS[example]}\n")
    status = main(["test", str(path), "--on", "cpu", *WAYS[way].split()])
    assert status == 0, capsys.readouterr().err


@pytest.mark.parametrize("way", WAYS)
def test_the_watchdog_leaves_a_sound_kernel_alone(way, capsys):
    options = ["--on", "cpu", "--watchdog", "60", *WAYS[way].split()]
    status = main(["test", str(EXAMPLES / "dispatch.py"), *options])
    assert status == 0, capsys.readouterr().err


def test_a_case_that_needs_a_missing_link_is_refused(tmp_path, capsys):
    path = shutil.copy(EXAMPLES / "ring.py", tmp_path)
    with open(path, "a") as file:
        file.write(f"\n{MORE_RANKS['ring']}\n")
    options = "--on cpu --transport ipc --soc 910B2C".split()
    assert main(["test", path, *options]) == 1
    out, err = capsys.readouterr()
    assert out.endswith(": 1 of 8 cases failed\n")
    assert "error[unreachable-peer]: shift: rank 15 needs rank 0, but their" in err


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
    wrapper = folder / "shift.sh"
    wrapper.write_text(
        f'#!/bin/sh\n[ $2 != 1 ] || export ASCGEN_CPU_FAIL=aclrtSetDevice\nexec "{program}" "$@"\n'
    )
    wrapper.chmod(0o755)
    for status, _, error in run_ranks(wrapper, 3, folder, 2):
        assert status == 1 and "on rank 1, aclrtGetDevice" in error


USER_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(user LANGUAGES CXX)
add_subdirectory(generated/pairs)
add_subdirectory(generated/ring)
add_subdirectory(generated/add)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE ascgen::pairs ascgen::ring ascgen::add)
"""


def test_folders_of_two_transports_in_a_project_that_has_nothing_else(tmp_path):
    api, out = Path(__file__).parent / "ipc_api", ["-o", str(tmp_path / "generated")]
    kernels = str(api / "pairs.py"), str(EXAMPLES / "ring.py")
    assert main(["build", "--static", *kernels, "--transport", "ipc", *out]) == 0
    assert main(["build", "--static", str(EXAMPLES / "add.py"), *out]) == 0
    (tmp_path / "CMakeLists.txt").write_text(USER_PROJECT)
    headers = '#include "add_host.h"\n#include "ascgen_tilexr.h"\n'
    (tmp_path / "main.cpp").write_text(headers + (api / "main.cpp").read_text())
    program = cmake_build(tmp_path, tmp_path / "build") / "user"
    for rank, (status, printed, error) in enumerate(run_ranks(program, 2, 1)):
        assert status == 0 and f"\nout: 0 {101 - rank} " in printed, error
