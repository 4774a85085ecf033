"""The hosts, each with what it supports. Each also gets the programs of hosts/program."""

from __future__ import annotations

from dataclasses import dataclass

from ascgen.emit.transports.table import HCCL, IPC, SHMEM, Transport


@dataclass(frozen=True)
class Host:
    """`module` has the function `files` that writes it. It is imported only by a build."""

    module: str
    transports: tuple[Transport, ...]  # the first is its default
    # On the NPU too, the class Context launches the kernels and keeps memory between launches.
    has_context: bool = True


CONTEXT = Host("ascgen.emit.hosts.context", (SHMEM, IPC))
TORCH = Host("ascgen.emit.hosts.torch.package", (SHMEM, IPC))
ACLNN = Host("ascgen.emit.hosts.aclnn.project", (HCCL,), has_context=False)
