"""The choices of a build, beside the chip."""

from __future__ import annotations

from dataclasses import dataclass

from ascgen.emit.hosts.table import CONTEXT, Host
from ascgen.emit.transports.table import SHMEM, Transport


@dataclass(frozen=True)
class EmitOptions:
    transport: Transport = SHMEM
    host: Host = CONTEXT
    watchdog: float | None = None  # in seconds
    flags: tuple[str, ...] = ()  # those of the command that made these choices
    drop_in: bool = False  # operators take the names of those that they replace


DEFAULT_OPTIONS = EmitOptions()
