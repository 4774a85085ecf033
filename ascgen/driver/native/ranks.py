"""Starts a process for each rank, and sees to it that none outlives the run."""

from __future__ import annotations

import contextlib
import math
import os
import resource
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ascgen.driver.native import NativeError

# The statuses with which the CPU build ends a rank.
HANG, STOPPED_BY_PEER, NO_SETUP, RACE = 71, 72, 73, 74
NOT_LOADED = 127  # a shared library is missing
MAX_CPU_RANKS = 1024  # as in the CPU build's world.h
_THREADS_OF_A_HOST = 2  # its own, and the one that watches the next rank
_THREAD_LIMITS = (
    "/proc/sys/kernel/pid_max",
    "/proc/sys/kernel/threads-max",
    "/sys/fs/cgroup/pids.max",
)
_GRACE = 2.0  # seconds for the other ranks to say why they stop


@dataclass(frozen=True)
class Failure:
    """Why a run ended early. A `status` of None means that it ran out of time."""

    status: int | None
    message: str


def _timeout() -> float:
    text = os.environ.get("ASCGEN_TIMEOUT", "600")
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise NativeError(f"ASCGEN_TIMEOUT is {text!r}, not a positive number of seconds")


def thread_limit() -> float:
    """How many threads this system lets a user have at most."""
    limits = [math.inf]
    for path in _THREAD_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    own, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    if own != resource.RLIM_INFINITY and os.geteuid() != 0:
        limits.append(own)
    return min(limits)


def check_room(ranks: int, waiting_cores: int) -> None:
    """Refuses a job that the CPU build cannot run. Cores that wait need their threads all at once."""
    if ranks > MAX_CPU_RANKS:
        raise NativeError(
            f"the CPU build takes at most {MAX_CPU_RANKS} ranks, not {ranks}; "
            "use fewer, or --on sim"
        )
    threads = ranks * (waiting_cores + _THREADS_OF_A_HOST)
    if waiting_cores and threads > thread_limit():
        raise NativeError(
            f"{ranks} ranks of {waiting_cores} cores need {threads} threads in the CPU build, "
            f"and this system allows {thread_limit()}; use fewer, or --on sim"
        )


def run_ranks(
    runner: Path,
    folder: Path,
    ranks: int,
    target: str,
    soc: str,
    threads: bool = False,
    per_server: int | None = None,
) -> Failure | None:
    """Rank r reads `folder/r.in`, and writes `folder/r.out`. `threads` share one process."""
    seconds, env = _timeout(), {**os.environ, "ASCGEN_CPU_SOC": soc}
    env["ASCGEN_CPU_RANKS_PER_SERVER"] = str(per_server or ranks)
    if target != "npu":
        env.pop("ASCEND_RT_VISIBLE_DEVICES", None)  # it chooses among the real devices
    with contextlib.ExitStack() as stack:
        # This keeps the number from others, and lets the communicator listen there.
        port = stack.enter_context(socket.socket())
        port.bind(("127.0.0.1", 0))
        port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        address = "threads" if threads else f"tcp://127.0.0.1:{port.getsockname()[1]}"
        if target == "npu":
            port.close()
        processes = []
        for rank in range(1 if threads else ranks):
            command = [str(runner), str(ranks), str(rank), address, str(folder)]
            with (
                open(folder / f"{rank}.log", "wb") as log,
                open(folder / f"{rank}.printed", "wb") as printed,
            ):
                try:
                    process = subprocess.Popen(
                        command,
                        stdin=subprocess.DEVNULL,
                        stdout=printed,
                        stderr=log,
                        env=env,
                    )
                except OSError as error:
                    raise NativeError(
                        f"cannot start rank {rank}: {error.strerror}"
                    ) from None
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(process)
        statuses = _wait(processes, seconds)
    for rank in range(len(processes)):
        _pass_on(folder / f"{rank}.printed", rank if len(processes) > 1 else None)
    failed = [(status, rank) for rank, status in enumerate(statuses) if status]
    if not failed:
        timeout = Failure(
            None, f"the ranks did not end within {seconds:g} s (ASCGEN_TIMEOUT)"
        )
        return timeout if None in statuses else None
    status, rank = min(failed, key=lambda each: each[0] == STOPPED_BY_PEER)
    message = (folder / f"{rank}.log").read_text(errors="replace").strip()
    who = "the ranks' process" if threads else f"rank {rank}"
    if status < 0:
        names = {-each.value: each.name for each in signal.Signals}
        cause = names.get(status, f"signal {-status}")
        message = f"{who} died of {cause}\n{message}".strip()
    return Failure(status, message or f"{who} ended with status {status}")


def _pass_on(printed: Path, rank: int | None) -> None:
    """Prints what a process did. A kernel that has no use for its rank does not know it."""
    with open(printed, encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if rank is not None and line.startswith(("[core ", "[cube ")):
                line = f"[rank {rank} {line[1:]}"
            print(line, end="")


def _wait(
    processes: Sequence[subprocess.Popen[bytes]], seconds: float
) -> list[int | None]:
    deadline = time.monotonic() + seconds
    # Each look is a system call for every rank, and should leave the CPU to them.
    pause = max(0.005, len(processes) / 10_000)
    while True:
        statuses = [process.poll() for process in processes]
        if None not in statuses or time.monotonic() > deadline:
            return statuses
        if any(statuses):
            deadline = min(deadline, time.monotonic() + _GRACE)
        time.sleep(pause)
