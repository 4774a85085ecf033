"""Starts the ranks of a communicator, and reads what each has seen."""

import collections
import os
import re
import subprocess
from dataclasses import dataclass

PATIENCE = 120  # seconds; only a broken communicator gets near it
RUNTIME, PARAMETER, INTERNAL, TIMEOUT = -2, -3, -4, -5


def traced(log, device):
    """Each runtime call on that device, as its name and its number among its namesakes."""
    counts = collections.Counter()
    for name in re.findall(rf"device {device} calls (\w+)", log):
        counts[name] += 1
        yield name, counts[name]


@dataclass
class Ended:
    status: int
    log: str
    ranks: dict  # by rank, what it said under each key

    @property
    def said(self):
        [only] = self.ranks.values()
        return only

    @property
    def held(self):
        [held] = [each["held"] for each in self.ranks.values() if "held" in each]
        return held

    def clean(self):
        """It ended of its own accord, and neither it nor a sanitizer found a leak."""
        assert (self.status, self.held) == (0, ""), self.log
        return self

    def passed(self):
        for said in self.clean().ranks.values():
            assert (said.get("init", 0), said.get("destroy")) == (0, 0), self.log
        return self

    def refused(self, status, *words):
        for said in self.clean().ranks.values():
            assert said["init"] == status, self.log
            assert all(word in said["error"] for word in words), self.log


class Job:
    """Processes that meet at a port which the test has reserved."""

    def __init__(self, programs, port):
        self.programs, self.port, self.processes = programs, port, []

    def add(self, mode, ranks, seats, *steps, program="runner", **env):
        """`seats` is a rank on the device of its number, or pairs of rank and device."""
        seats = [(seats, seats)] if isinstance(seats, int) else seats
        ours = (
            "ASCEND_RT_",
            "ASCGEN_CPU_",
            "ASCGEN_COMM_",
            "TILEXR_",
            "LCCL_",
            "TEST_",
        )
        env = {
            **{k: v for k, v in os.environ.items() if not k.startswith(ours)},
            "TILEXR_COMM_ID": f"127.0.0.1:{self.port}",
            "ASCGEN_COMM_TIMEOUT": PATIENCE / 2,
            **env,
        }
        places = ",".join(f"{rank}:{device}" for rank, device in seats)
        self.processes.append(
            subprocess.Popen(
                [self.programs / program, mode, str(ranks), places, *steps],
                env={k: str(v) for k, v in env.items() if v is not None},
                text=True,
                pipesize=1
                << 20,  # the ranks are read in turn, and none may wait for that
                **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
            )
        )
        return self.processes[-1]

    def release(self, *processes):
        """They start together, however long each took to load."""
        waiting = [each for each in processes or self.processes if each.stdin]
        for process in waiting:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
        for process in waiting:
            process.stdin.close()
            process.stdin = None

    def finish(self, *processes):
        self.release(*processes)
        results = []
        for process in processes or list(self.processes):
            out, log = process.communicate(timeout=PATIENCE)
            self.processes.remove(process)
            ranks = collections.defaultdict(dict)
            for line in out.splitlines():
                rank, key, value = line.split(" ", 2)
                number = value.lstrip("-").isdigit() and len(value) < 20
                ranks[int(rank)][key] = int(value) if number else value
            results.append(Ended(process.returncode, log, dict(ranks)))
        return results

    def run(self, ranks, *steps, mode="local", devices=None, only=None, **env):
        """All ranks, to their end. `only` has more options for some of them."""
        seats = list(enumerate(devices or range(ranks)))
        if mode in ("thread", "all"):
            self.add(mode, ranks, seats, *steps, **env)
        else:
            for seat in seats:
                own = (only or {}).get(seat[0], {})
                self.add(mode, ranks, [seat], *steps, **env | own)
        return self.finish()

    def passes(self, *args, **options):
        """What each rank said, of a run that must succeed."""
        ended = [each.passed() for each in self.run(*args, **options)]
        said = {rank: said for each in ended for rank, said in each.ranks.items()}
        return [said[rank] for rank in range(len(said))]

    def stop(self):
        while self.processes:
            process = self.processes.pop()
            process.kill()
            process.communicate()
