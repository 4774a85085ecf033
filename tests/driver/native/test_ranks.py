"""However a native run ends, it says why and leaves nothing behind."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from cli.calling import COMMAND, ascgen, script
from support import write_kernel

from ascgen.driver.native import NativeError, ranks

KERNEL = """
NEVER = asc.flags(1)
SOUND, HANG, STRAY, BUSY = range(4)

@asc.kernel(cores=1)
def trouble(y: asc.Out[asc.i64, 1], mode: asc.i64):
    y[0] = 7
    if mode == HANG:
        asc.wait_until(NEVER[0] >= 1)
    elif mode == STRAY:
        asc.signal(NEVER.at(asc.rank() + 5)[0], 1)
    elif mode == BUSY:
        for turn in range(1 << 60):
            asc.signal(NEVER[0], turn)
"""
RUN = "run kernel.py --on cpu --ranks 3".split()


def alive(folder):
    """The ranks that work in `folder`, which only this test's do: each pid, by its rank."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            words = path.read_bytes().split(b"\0")
            if len(words) > 4 and words[4].startswith(bytes(folder) + b"/"):
                found[int(words[2])] = int(path.parent.name)
    return found


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(autouse=True)
def temp(tmp_path, monkeypatch):
    """The folder for temporary files. The heaps have no name, so they go with the processes."""
    monkeypatch.chdir(tmp_path)
    write_kernel(".", KERNEL)
    (folder := tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    left = alive(folder)
    for pid in left.values():
        os.kill(pid, signal.SIGKILL)
    assert (left, os.listdir(folder)) == ({}, [])
    assert not list(Path("/dev/shm").glob("*ascgen*"))


@pytest.mark.native
def test_a_sound_run(monkeypatch):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "3")  # it is for the real devices
    assert ascgen(*RUN, "mode=0", "--format", "bin").status == 0
    assert Path("output/y_2.bin").read_bytes() == (7).to_bytes(8, "little")


@pytest.mark.native
@pytest.mark.parametrize(
    "modes, start, cause",
    [
        ("0,1,0", "error[deadlock]: rank 1, core 0", "hang"),
        ("3,3,2", "error[out-of-bounds]: rank 2, core 0", "there is no rank 7 among 3"),
    ],
)
def test_one_ranks_trouble_ends_them_all(modes, start, cause):
    status, _, err = ascgen(*RUN, f"mode={modes}")
    assert status == 1 and err.startswith(start) and cause in err
    assert not os.path.exists("output")


@pytest.mark.native
def test_a_run_that_never_ends_meets_the_timeout(monkeypatch):
    monkeypatch.setenv("ASCGEN_TIMEOUT", "0.5")
    status, _, err = ascgen(*RUN, "mode=3")
    assert status == 1
    assert err.startswith("error[deadlock]: the ranks did not end within 0.5 s")


@pytest.mark.native
def test_a_machine_that_cannot_start_the_ranks_gives_2(monkeypatch):
    monkeypatch.setenv("ASCGEN_CPU_INIT_TIMEOUT", "soon")
    status, _, err = ascgen(*RUN, "mode=0")
    assert status == 2 and "ASCGEN_CPU_INIT_TIMEOUT is soon" in err


def test_too_many_ranks_are_refused_before_the_build(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    status, _, err = ascgen(*RUN[:-1], "1025", "mode=0")
    assert status == 2 and "the CPU build takes at most 1024 ranks, not 1025" in err
    ranks.check_room(1024, 0)


@pytest.mark.parametrize("limit, refused", [("8", True), ("9", False), ("max", False)])
def test_cores_that_wait_need_their_threads(tmp_path, monkeypatch, limit, refused):
    (tmp_path / "pids.max").write_text(limit)
    monkeypatch.setattr(ranks, "_THREAD_LIMITS", [tmp_path / "pids.max"])
    monkeypatch.setenv("CXX", "no-such-compiler")
    status, _, err = ascgen(*RUN, "mode=0")
    cause = "need 9 threads in the CPU build, and this system allows 8"
    assert status == 2 and (cause if refused else "no C++ compiler") in err


def test_cores_that_never_wait_may_take_turns(monkeypatch):
    write_kernel(".", KERNEL.replace("asc.wait_until(NEVER[0] >= 1)", "pass"))
    monkeypatch.setattr(ranks, "thread_limit", lambda: 8)
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "no C++ compiler" in ascgen(*RUN, "mode=0").err


@pytest.fixture
def busy(temp):
    """The command, once all its ranks are there."""
    with subprocess.Popen(
        [*COMMAND, *RUN, "mode=3"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            until(lambda: len(alive(temp)) == 3 or process.poll() is not None)
            yield process
        finally:
            process.kill()


@pytest.mark.native
def test_a_killed_rank_is_named(busy, temp):
    os.kill(alive(temp)[1], signal.SIGKILL)
    err = busy.communicate(timeout=300)[1]
    assert busy.returncode == 1 and "rank 1 died of SIGKILL" in err


@pytest.mark.native
def test_a_terminated_command_takes_its_ranks_along(busy):
    busy.terminate()
    assert busy.communicate(timeout=300)[1] == "ascgen: interrupted\n"
    assert busy.returncode == 130


def mock_ranks(folder, body):
    """Rank 1 runs `body`, and rank 0 stops as it does when a peer has failed."""
    runner = script(folder / "runner", f'#!/bin/sh\n[ "$2" = 1 ] || exit 72\n{body}\n')
    for rank in range(2):
        (folder / f"{rank}.in").touch()
    return ranks.run_ranks(runner, folder, 2, "cpu", "Ascend910B4")


@pytest.mark.parametrize(
    "body, status, message",
    [
        ("exit 3", 3, "rank 1 ended with status 3"),
        ("echo $ASCGEN_CPU_SOC $1 >&2; exit 70", 70, "Ascend910B4 2"),
        ("kill -40 $$", -40, "rank 1 died of signal 40"),
    ],
)
def test_the_rank_at_fault_speaks(tmp_path, monkeypatch, body, status, message):
    monkeypatch.setenv("ASCGEN_CPU_SOC", "Ascend910B2")
    assert mock_ranks(tmp_path, body) == ranks.Failure(status, message)


@pytest.mark.parametrize("text", ["soon", "0", "nan"])
def test_a_bad_timeout_is_refused(tmp_path, monkeypatch, text):
    monkeypatch.setenv("ASCGEN_TIMEOUT", text)
    with pytest.raises(NativeError, match="not a positive number of seconds"):
        mock_ranks(tmp_path, "")
