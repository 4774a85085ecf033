"""The settings of one command."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ascgen.driver import UsageError
from ascgen.driver.compiled import PipelineStages
from ascgen.emit.hosts.table import ACLNN, CONTEXT, TORCH, Host
from ascgen.emit.options import EmitOptions
from ascgen.emit.transports.table import SHMEM, TRANSPORTS, transports_that
from ascgen.hw.arch import Chip
from ascgen.hw.chips import DEFAULT_CHIP, find_chip, names_like
from ascgen.ir.diagnostics import listing

MAX_EFFORT = 10_000
# The hosts, by the words of --layout and of --emit.
LAYOUTS = {"library": CONTEXT, "aclnn": ACLNN}
_EMITTED = {"torch": TORCH}
# The words that a field may hold, where they are few.
CHOICES = {
    "on": ("sim", "cpu", "npu"),
    "transport": tuple(TRANSPORTS),
    "layout": tuple(LAYOUTS),
    "emit": tuple(_EMITTED),
    "ipc_mode": ("process", "thread"),
}


def layout_of(transport: str) -> str:
    wanted = TRANSPORTS[transport]
    return next(name for name, host in LAYOUTS.items() if wanted in host.transports)


def layout_fault(layout: str, transport: str, dashes: str = "--") -> str:
    """Why the two do not go together, or nothing. It names the layout that has the least choice."""
    if TRANSPORTS[transport] in LAYOUTS[layout].transports:
        return ""
    layout = min(layout, layout_of(transport), key=lambda k: len(LAYOUTS[k].transports))
    names = listing([each.name for each in LAYOUTS[layout].transports], "or")
    return f"{dashes}layout {layout} and {dashes}transport {names} go only together"


@dataclass(frozen=True)
class Options:
    """Each field has the name of the command-line argument that sets it."""

    soc: str = DEFAULT_CHIP.name
    transport: str = SHMEM.name
    layout: str | None = None  # the transport's own
    watchdog: float | None = None
    emit: str | None = None
    drop_in: bool = False
    ipc_mode: str = "process"
    on: str = "sim"
    folder: str = "generated"
    static: bool = False
    strict: bool = False
    seed: int | None = None
    jobs: int = 1
    effort: int = 1  # of the search; 0 switches it off
    replay: str | None = None  # one try or generated test input, in place of all checks
    license_header: str = ""
    # From the settings, unless there is a --soc: the chips of some files, by their real paths.
    per_file_soc: Mapping[str, str] = field(default_factory=dict)
    # No argument sets this. It is called only for an IR file that has pipelines.
    pipeline_stages: Callable[[], PipelineStages] | None = None

    def __post_init__(self) -> None:
        if not (chip := find_chip(self.soc)):
            chips = listing(names_like(self.soc))
            raise UsageError(f"unknown --soc {self.soc}; the chips are {chips}")
        if not self.per_file_soc:  # or else `for_file` knows the chip
            self._check_transport(chip)
        if self.watchdog is not None and not 0.001 <= self.watchdog <= 86400:
            raise UsageError("--watchdog must be from 0.001 to 86400 seconds")
        transport = TRANSPORTS[self.transport]
        if self.ipc_mode == "thread" and not transport.has_communicator:
            others = transports_that(lambda each: each.has_communicator)
            raise UsageError(f"--ipc-mode thread needs {others}")
        layout = self.layout or layout_of(self.transport)
        if fault := layout_fault(layout, self.transport):
            raise UsageError(fault)
        if self.on == "npu" and not LAYOUTS[layout].has_context:
            raise UsageError(
                f"--on npu cannot install an operator: build it with --layout {layout}, or use --on cpu"
            )
        if self.drop_in and LAYOUTS[layout].has_context:
            raise UsageError("--drop-in needs --layout aclnn")
        if transport not in self._host.transports:
            others = transports_that(lambda each: each in self._host.transports)
            raise UsageError(f"--emit {self.emit} needs {others}")
        if self.jobs < 0:
            raise UsageError("--jobs must be 1 or more, or 0 for one per CPU")
        if not 0 <= self.effort <= MAX_EFFORT:
            raise UsageError(f"--effort must be from 0 to {MAX_EFFORT}")

    def _check_transport(self, chip: Chip) -> None:
        if self.transport in chip.arch.transports:
            return
        given = f"--transport {self.transport}"
        others = transports_that(lambda each: each.name in chip.arch.transports)
        layout = layout_of(chip.arch.transports[0])
        if self.layout and self.layout != layout:
            given, others = f"--layout {self.layout}", f"--layout {layout}"
        raise UsageError(f"{given} is not supported on {chip.name}; use {others}")

    def for_file(self, path: str) -> Options:
        soc = self.per_file_soc.get(os.path.realpath(path), self.soc)
        try:
            return replace(self, soc=soc, per_file_soc={})
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None

    @property
    def _host(self) -> Host:
        return _EMITTED[self.emit] if self.emit else LAYOUTS[layout_of(self.transport)]

    @property
    def emit_options(self) -> EmitOptions:
        transport, flags = TRANSPORTS[self.transport], []
        if self.chip != DEFAULT_CHIP:
            flags.append(f"--soc {self.chip.name}")
        if transport is not SHMEM:
            flags.append(f"--transport {transport.name}")
        if self.watchdog:
            flags.append(f"--watchdog {self.watchdog:g}")
        if self.emit:
            flags.append(f"--emit {self.emit}")
        if self.drop_in:
            flags.append("--drop-in")
        return EmitOptions(
            transport, self._host, self.watchdog, tuple(flags), self.drop_in
        )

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
