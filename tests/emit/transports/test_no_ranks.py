"""A file with no ranks needs no communication library, and keeps its host interface."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli.calling import ascgen, succeed
from projects import cmake_build
from support import EXAMPLES, write_kernel

PROJECT = Path(__file__).parent / "no_ranks_api"
LIBRARIES = re.compile(r"shmem|hccl|ascgen_?comm(?!and)|comm/", re.IGNORECASE)


def build(path, folder, *options):
    """The text of each file, after the line that names the command."""
    status, _, err = ascgen("build", "--static", path, "-o", folder, *options)
    assert status == 0, err
    files = (p for p in (folder / Path(path).stem).rglob("[!.]*") if p.is_file())
    return {p.name: p.read_text().partition("\n")[2] for p in files}


def libraries(files):
    return {word.lower() for text in files.values() for word in LIBRARIES.findall(text)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", ["shmem", "ipc", "hccl", "shmem --emit torch", "ipc --watchdog 1"]
)
def test_no_file_names_a_library(tmp_path, options):
    files = build(EXAMPLES / "add.py", tmp_path, "--transport", *options.split())
    assert "CMakeLists.txt" in files and libraries(files) == set()


@pytest.mark.parametrize(
    "options, value, transport, is_linked",
    [
        ("", "asc.rank()", "shmem", True),
        ("", "asc.RANKS", "ipc", True),
        ("", "asc.server()", "shmem", True),
        (", ranks_per_server=2", "1", "shmem", True),
        ("", "asc.core() + asc.CORES", "shmem", False),
        # The flags are the communicator's, and a constant without one.
        ("", "asc.comm_flags()", "ipc", True),
        ("", "asc.comm_flags()", "shmem", False),
        # An operator can count its launches only in the windows of a group.
        ("", "asc.epoch()", "hccl", True),
        ("", "asc.epoch()", "shmem", False),
    ],
)
def test_what_makes_a_file_need_its_transport(
    tmp_path, options, value, transport, is_linked
):
    source = f"""
    @asc.kernel(cores=1{options})
    def k(y: asc.Out[asc.i64, 1]):
        y[0] = {value}
    """
    files = build(write_kernel(tmp_path, source), tmp_path, "--transport", transport)
    assert bool(libraries(files)) == is_linked


@pytest.mark.native
def test_the_calls_of_each_transport_work_without_it(tmp_path):
    project = shutil.copytree(PROJECT, tmp_path / "project")
    for transport in "shmem", "ipc":
        path = shutil.copy(project / "counting.py", project / f"on_{transport}.py")
        build(path, project / "generated", "--transport", transport)
    caller = cmake_build(project, tmp_path / "build") / "caller"
    done = subprocess.run([caller], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    # The requirements, the launch counter and the region: a 64-byte line for each of 48 cores.
    size = 3 * 48 * 64
    assert dict(line.rstrip().split(": ", 1) for line in done.stdout.splitlines()) == {
        "bytes": f"0 {size}",
        "plain": "0 3",
        "base": "0 2",
        "small": f"1 0 the windows need {size} bytes, but base has 512",
        "odd": "1 0 base is misaligned",
        "late": "3 3 rank 5, core 0: launch 2 is too late",
        "comm": "0 2",
        "attach": "0 1",
        "all": "0 0",
        "thread 0": "0 50",
        "thread 1": "0 50",
    }


@pytest.mark.native
def test_the_program_of_one_rank_waits_for_no_other(tmp_path):
    build(PROJECT / "counting.py", tmp_path)
    program = cmake_build(tmp_path / "counting", tmp_path / "build") / "count"
    start = program, 4, 3, "tcp://127.0.0.1:8766", tmp_path
    succeed(*start, 1)
    assert list(np.fromfile(tmp_path / "y_out_3.bin", np.int64)) == [1]
    done = subprocess.run(list(map(str, [*start, 0])), capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "[ERROR] rank 3, core 0: launch 1 is too late\n"


@pytest.mark.native
def test_a_refusal_of_the_cpu_build_names_the_rank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """
    @asc.kernel(cores=1)
    def k(y: asc.Out[asc.i64, 1], at: asc.i64):
        y[at] = 1
    """
    path = write_kernel(".", source)
    status, _, err = ascgen("run", path, "--on", "cpu", "--ranks", 3, "at=0,0,99999")
    assert status == 1 and "]: rank 2, core 0 of" in err, err


@pytest.mark.native
def test_all_cores_agree_on_the_epoch_when_their_number_changes():
    path = PROJECT.parents[1] / "kernels" / "launch_counts.py"
    status, _, err = ascgen("test", path, "--on", "cpu")
    assert status == 0, err
