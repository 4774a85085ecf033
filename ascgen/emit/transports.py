"""How ranks reach each other: what each transport emits, and what it cannot do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Transport:
    """Its templates, in the folder of its name, extend the common ones."""

    name: str
    library: str  # what a program has to initialise
    files: Mapping[str, str]  # each template by its output, in which {} is the stem
    # The first arguments of an entry, each with its scalar type, or None for an address.
    leading: tuple[tuple[str, str | None], ...] = ()
    has_heap: bool = False  # any tensor can be opened to peers, and S can reach them
    has_rdma: bool = True
    # Its windows are an operator's: on A2 only, and RDMA goes from one of two to the other.
    is_operator: bool = False
    # A folder of templates that is the same for all modules, and is emitted under its last name.
    support: str | None = None


def _files(folder: str) -> dict[str, str]:
    return {
        "{}_kernel.cpp": f"{folder}/kernel.cpp.j2",
        "{}_launch.h": "launch.h.j2",
        "{}_host.h": f"{folder}/host.h.j2",
        "{}_host.cpp": f"{folder}/host.cpp.j2",
        "ascgen_device.h": f"{folder}/device.h.j2",
        "ascgen_checks.h": "host/checks.h.j2",
        "ascgen_program.h": f"{folder}/support.h.j2",
        "main.cpp": "program/main.cpp.j2",
        "CMakeLists.txt": "CMakeLists.txt.j2",
    }


_FFTS = "ffts", "uint64_t"
SHMEM = Transport("shmem", "SHMEM", _files("shmem"), (_FFTS,), has_heap=True)
IPC = Transport(
    "ipc",
    "a communicator",
    _files("ipc") | {"ascgen_region.h": "ipc/region.h.j2"},
    (_FFTS, ("comm_", None), ("magic_", "int64_t"), ("count_", "int64_t")),
    has_rdma=False,
    support="ipc/comm",
)
HCCL = Transport("hccl", "HCCL", {}, is_operator=True)
TRANSPORTS = {each.name: each for each in (SHMEM, IPC, HCCL)}


@dataclass(frozen=True)
class Flavor:
    """The options of a build, beside the chip. `watchdog` is in seconds."""

    transport: str = SHMEM.name
    watchdog: float | None = None
    torch: bool = False


PLAIN = Flavor()
