"""The examples on every transport, at 1, 2, 8 and 16 ranks. `.ci/transports` runs this."""

import shutil

import numpy as np
import pytest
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


def test_a_program_on_ipc_builds_from_its_folder_alone(tmp_path):
    options = ["--transport", "ipc", "-o", str(tmp_path)]
    assert main(["build", str(EXAMPLES / "ring.py"), *options]) == 0
    program = cmake_build(tmp_path / "ring", tmp_path / "build") / "shift"
    for rank in range(3):
        np.full(2, rank, np.float32).tofile(tmp_path / f"x_{rank}.bin")
    assert [each[0] for each in run_ranks(program, 3, tmp_path, 2)] == [0] * 3
    assert list(np.fromfile(tmp_path / "y_out_0.bin", np.float32)) == [2, 2]

    # The fourth rank has no file, and tells the others.
    for status, _, error in run_ranks(program, 4, tmp_path, 2)[:3]:
        assert status == 1 and "[ERROR] rank 3 could not start" in error
