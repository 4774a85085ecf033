"""The settings of one command."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

from ascgen.driver import UsageError
from ascgen.driver.compiled import PipelineStages
from ascgen.emit.transports import TRANSPORTS, Flavor
from ascgen.hw.arch import Chip
from ascgen.hw.chips import CHIPS, DEFAULT_CHIP, find_chip
from ascgen.ir.diagnostics import listing

# The words that a field may hold, where they are few.
CHOICES = {
    "on": ("sim", "cpu", "npu"),
    "transport": tuple(TRANSPORTS),
    "layout": ("library", "aclnn"),
    "emit": ("torch",),
    "ipc_mode": ("process", "thread"),
}


@dataclass(frozen=True)
class Options:
    """Each field has the name of the command-line argument that sets it."""

    soc: str = DEFAULT_CHIP.name
    transport: str = "shmem"
    layout: str | None = None  # the transport's own
    watchdog: float | None = None
    emit: str | None = None
    ipc_mode: str = "process"
    on: str = "sim"
    folder: str = "generated"
    static: bool = False
    strict: bool = False
    seed: int | None = None
    jobs: int = 1
    license_header: str = ""
    # No argument sets this. It is called only for an IR file that has pipelines.
    pipeline_stages: Callable[[], PipelineStages] | None = None

    def __post_init__(self) -> None:
        if not find_chip(self.soc):
            chips = listing(sorted(CHIPS))
            raise UsageError(f"unknown --soc {self.soc}; the chips are {chips}")
        if self.watchdog is not None and not 0.001 <= self.watchdog <= 86400:
            raise UsageError("--watchdog must be from 0.001 to 86400 seconds")
        if self.ipc_mode == "thread" and self.transport != "ipc":
            raise UsageError("--ipc-mode thread needs --transport ipc")
        if self.layout and (self.layout == "aclnn") != (self.transport == "hccl"):
            raise UsageError("--layout aclnn and --transport hccl go only together")
        if self.transport == "hccl" and self.on == "npu":
            raise UsageError(
                "--on npu cannot install an operator: build it with --layout aclnn, or use --on cpu"
            )
        if self.emit and self.transport == "hccl":
            raise UsageError("--emit torch needs --transport shmem or ipc")
        if self.jobs < 0:
            raise UsageError("--jobs must be 1 or more, or 0 for one per CPU")

    @property
    def flavor(self) -> Flavor:
        return Flavor(self.transport, self.watchdog, self.emit == "torch")

    @property
    def processes(self) -> int:
        if self.on == "npu":  # rank r of every case uses device r
            return 1
        if hasattr(os, "sched_getaffinity"):
            return self.jobs or len(os.sched_getaffinity(0))
        return self.jobs or os.cpu_count() or 1

    @property
    def chip(self) -> Chip:
        chip = find_chip(self.soc)
        assert chip
        return chip
