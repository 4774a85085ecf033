"""Ends a launch that this machine cannot hold, before the system ends the whole process.

The sizes tell what the ranks, cores and tensors take. What the signals, accesses and written
pages add to that shows only while the launch runs. So there is a check for each.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.sim.memory.memory import MAPPED
from ascgen.sim.memory.shortage import out_of_memory
from ascgen.sim.to_python.program import KernelCode

# The bytes of the interpreter's own objects. The benchmark row `limits` compares them with a run.
_RANK, _CORE, _TENSOR = 8 << 10, 7 << 10, 1 << 10
_WAITING_CORE = 2 << 10  # more, for a core that is paused
_USABLE = 0.9  # of the machine's memory

SizeOf = Callable[[n.Ref, int], int]  # the bytes of a tensor on a rank


def estimate(code: KernelCode, ranks: int, cores: int, size_of: SizeOf) -> int:
    """The bytes that a launch takes, however little its cores do."""
    needed = ranks * _RANK
    for kind, body in code.bodies.items():
        core = _CORE
        # A core that never waits frees its local memories before the next one starts.
        if code.may_block:
            core += _WAITING_CORE + sum(body.local_bytes.values())
        needed += ranks * core * len(code.cores_of(kind, cores))
    zeroed = [each.ref for each in code.usage.windows]
    zeroed += [each.ref for each in code.kernel.tensors if each.role is not n.Role.IN]
    for ref in zeroed:
        sizes = (size_of(ref, rank) for rank in range(ranks))
        needed += ranks * _TENSOR + sum(size for size in sizes if size < MAPPED)
    return needed + sum(_workspaces(code, ranks, size_of).values())


def _workspaces(
    code: KernelCode, ranks: int, size_of: SizeOf
) -> dict[n.Workspace, int]:
    return {
        stmt: sum(_TENSOR + size_of(stmt.ref, rank) for rank in range(ranks))
        for stmt in code.usage.statements
        if isinstance(stmt, n.Workspace)
    }


def check_room(code: KernelCode, ranks: int, cores: int, size_of: SizeOf) -> None:
    if (needed := estimate(code, ranks, cores, size_of)) <= physical_memory():
        return
    workspaces = _workspaces(code, ranks, size_of).items()
    causes = (stmt.loc for stmt, size in workspaces if 2 * size > needed)
    message = (
        f"this launch needs about {_gib(needed)} for its cores, tensors and race "
        f"detector, and this machine has {_gib(physical_memory())}"
    )
    raise out_of_memory(message).at(next(causes, code.kernel.loc))


class MemoryWatch:
    """Watches one run."""

    def __init__(self) -> None:
        # An earlier peak is not this run's fault, and the machine has held it.
        self._most = max(_USABLE * physical_memory(), peak_memory())

    def refusal(self) -> Invalid | None:
        if (used := peak_memory()) <= self._most:
            return None
        message = (
            f"this launch was stopped when the process had taken {_gib(used)}, "
            f"and this machine has {_gib(physical_memory())}"
        )
        return out_of_memory(message)


def _gib(size: float) -> str:
    return f"{size / 2**30:.1f} GiB"


@functools.cache
def physical_memory() -> float:
    """In bytes. A container may have less than its machine."""
    sizes = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for limit in "memory.max", "memory/memory.limit_in_bytes":
        with contextlib.suppress(ValueError, OSError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(sizes)


def peak_memory() -> int:
    """The most bytes that this process has held. Windows does not tell."""
    if sys.platform == "win32":
        return 0
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak << 10
