"""`--jobs`, the progress line, and Ctrl-C."""

import contextlib
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest
from cli.calling import BUMP, COMMAND, ascgen
from support import write_kernel

# Its value is wrong only under a schedule in which the poll misses the signal.
POLLING = """
FLAG = asc.flags(1)

@asc.kernel(cores=2)
def peek(mode: asc.i32, y: asc.Out[asc.i32, 1]):
    if asc.core() == 0:
        asc.signal(FLAG[0], asc.epoch())
    elif mode == 0:
        y[0] = 1
    elif mode == 1:
        y[0] = 2 - 1
    elif mode == 2:
        seen = asc.poll(FLAG[0])
        y[0] = 1 if seen == asc.epoch() else 0
    else:
        y[0] = 3

@peek.case(mode=MODES)
def modes(rng, mode):
    return asc.Case({"mode": mode}, {"y": np.int32([1])})
"""


def with_step(step):
    """Four cases, the function of each of which begins with `step`."""
    text = BUMP.replace("[3, 9]", "[1, 2, 3, 4]")
    text = text.replace("    x = np.arange", f"    {step}\n    x = np.arange")
    return write_kernel(".", f"import os, signal, time\n{text}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "modes, status, shows",
    [([0, 1], 0, "inputs reached kernel.py:"), ([0, 2, 1, 3], 1, "--seed")],
)
def test_jobs_change_nothing_in_the_output(modes, status, shows):
    path = write_kernel(".", POLLING.replace("MODES", str(modes)))
    alone = ascgen("check", path)
    assert alone.status == status and shows in alone.out + alone.err
    assert ascgen("check", path, "--jobs", 3) == alone
    assert ascgen("test", path, "-j", 0) == ascgen("test", path)


def test_the_cases_run_side_by_side():
    meet = "open(f'{os.getpid()}.pid', 'w').close(); wait_for_two()"
    with with_step(meet).open("a") as file:
        file.write(
            "import glob\ndef wait_for_two():\n    for _ in range(3000):\n"
            "        if len(glob.glob('*.pid')) == 2: return\n"
            "        time.sleep(0.01)\n    raise TimeoutError\n"
        )
    assert ascgen("test", "kernel.py", "-j", 2).out == "kernel.py: 4 cases passed\n"
    workers = {int(path.stem) for path in Path().glob("*.pid")}
    assert len(workers) == 2 and not any(map(alive, workers))


def test_a_worker_that_dies_is_named_by_its_case():
    path = with_step("n == 3 and os.kill(os.getpid(), signal.SIGKILL)")
    status, _, err = ascgen("test", path, "-j", 2)
    assert status == 2
    assert err.startswith("ascgen: the process that ran counting(n=3) died of SIGKILL")


def test_a_wrong_call_in_a_worker_is_one_line(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    status, _, err = ascgen("test", with_step("pass"), "-j", 2, "--on", "cpu")
    assert status == 2 and err.startswith("ascgen: no C++ compiler")
    assert ascgen("test", "kernel.py", "--jobs=-1").status == 2


def alive(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize("jobs, whole_group", [(1, True), (2, True), (2, False)])
def test_ctrl_c_shows_what_was_found_and_leaves_no_process(jobs, whole_group):
    hang = "n > 2 and (open(f'{os.getpid()}.pid', 'w').close(), time.sleep(60))"
    path = with_step(hang)
    path.write_text(path.read_text().replace("x + 1", "x + n"))
    with subprocess.Popen(
        [*COMMAND, "test", path, "-j", str(jobs)],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while len(hung := list(Path().glob("*.pid"))) < jobs and process.poll() is None:
            time.sleep(0.02)
        if whole_group:
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.terminate()
        err = process.communicate(timeout=30)[1]
    assert process.returncode == 130 and "Traceback" not in err
    assert "case: counting(n=2)" in err
    assert "kernel.py: stopped after 2 of 4 cases, 1 failed" in err
    assert ("Python was at kernel.py:" in err) == (jobs == 1)
    assert not any(alive(int(each.stem)) for each in hung)


@pytest.mark.slow
def test_a_terminal_shows_progress_and_keeps_only_the_results(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    path, (ours, theirs) = with_step("n == 2 and print('hello')"), pty.openpty()
    subprocess.run([*COMMAND, "test", path], stdout=theirs, stderr=theirs, timeout=60)
    os.close(theirs)
    text = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 4096):
            text += chunk
    os.close(ours)
    assert b"kernel.py: 2 of 4 cases; counting(n=3)" in text
    screen = [line.split(b"\r\x1b[K")[-1] for line in text.split(b"\r\n")]
    assert screen == [b"hello"] * 3 + [b"kernel.py: 4 cases passed", b""]
    assert ascgen("test", path).err == ""
