"""A wait that lasts too long names its line, on every transport."""

import re
from pathlib import Path

import pytest

from ascgen.cli.main import main

SILENT = Path(__file__).parent / "kernels" / "silent.py"


def place(mark):
    lines = SILENT.read_text().splitlines()
    return f"silent.py:{next(i for i, s in enumerate(lines, 1) if s.endswith(mark))}\n"


@pytest.fixture(params=["shmem", "ipc", "hccl"])
def run(request, tmp_path, capsys):
    def run(kernel, silent):
        options = ["--on", "cpu", "--transport", request.param, "--watchdog", "1.5"]
        options += ["--kernel", kernel, "--ranks", "2", "-o", str(tmp_path)]
        status = main(["run", str(SILENT), *options, f"silent={silent}"])
        return status, capsys.readouterr().err.split("error[deadlock]: ")[1:]

    return run


@pytest.mark.native
@pytest.mark.xdist_group("watchdog")
def test_a_missing_signal_names_the_line_that_waited(run):
    status, (barrier, wait) = run("waits", silent=1)
    assert status == 1
    assert wait.startswith(
        "rank 0, core 1 waited 1.5 s for ARRIVED[1] >= 1, but saw 0\n"
    )
    assert place("# the wait") in wait
    assert barrier.startswith(
        "rank 0, core 0 and 1 more waited 1.5 s in asc.sync_cores() for core 1\n"
    )
    assert place("# the barrier") in barrier

    status, (loop,) = run("polls", silent=1)
    assert loop.startswith(
        "rank 0, core 0 waited 1.5 s in a loop of polls, and last saw 0\n"
    )
    assert status == 1 and place("# the loop") in loop

    status, (loop,) = run("loads", silent=1)
    assert loop.startswith("rank 0, core 0 waited 1.5 s in a loop of polling loads\n")
    assert status == 1 and place("# the loads") in loop

    assert run("waits", silent=-1) == (0, [])


@pytest.mark.native
@pytest.mark.xdist_group("watchdog")
def test_a_full_send_queue_names_the_post(tmp_path, monkeypatch, capsys):
    """The NIC takes 4.5 ms or more for each write."""
    monkeypatch.setenv("ASCGEN_CPU_QUEUE_DEPTH", "2")
    options = "--on cpu --transport hccl --watchdog 0.001 --ranks 2".split()
    flood = SILENT.with_name("flood.py")
    assert main(["run", str(flood), *options, "-o", str(tmp_path)]) == 1
    report = capsys.readouterr().err
    assert "waited 0.001 s for room in the queue to rank 1, behind 1\n" in report
    assert "# the post" in report


def test_without_the_option_no_line_is_in_the_code(tmp_path):
    for folder, options in ("plain", []), ("watched", ["--watchdog", "2"]):
        main(["build", "--static", str(SILENT), "-o", str(tmp_path / folder), *options])
        host = (tmp_path / folder / "silent" / "silent_host.cpp").read_text()
        lines = "".join(re.findall(r"WAIT_LINES\[\] = \{(.*?)\}", host)).split(", ")
        assert (place("# the wait").strip().split(":")[1] in lines) == bool(options)


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "1e9"])
def test_a_senseless_time_is_refused(seconds, capsys):
    assert main(["build", str(SILENT), f"--watchdog={seconds}"]) == 2
    assert "--watchdog must be from" in capsys.readouterr().err
