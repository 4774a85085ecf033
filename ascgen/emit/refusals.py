"""What ipc and hccl cannot do. It is refused before any code is written."""

from __future__ import annotations

from collections.abc import Iterator

from ascgen.emit.peers import Step, steps
from ascgen.emit.transports import Transport
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, HazardError, distinct
from ascgen.ir.spell import readable
from ascgen.ir.usage import usage
from ascgen.ir.walk import find
from ascgen.ops.chips import STORE_SCRATCH, UB_BYTES, Chip

_BY_SCALAR = ("wait_until", "poll", "flush")
_POSTS = ("rdma_put", "rdma_signal")


def refuse_what_is_missing(module: n.Module, transport: Transport, chip: Chip) -> None:
    if transport.has_heap:
        return
    found = [
        each
        for kernel in module.kernels
        for each in _faults(module, kernel, transport, chip)
    ]
    if found:
        raise HazardError(distinct(found))


def _faults(
    module: n.Module, kernel: n.Kernel, transport: Transport, chip: Chip
) -> Iterator[Diagnostic]:
    lead = f"--transport {transport.name}"
    if not (transport.on_a3 or chip.name.startswith("Ascend910B")):
        yield Diagnostic(
            "type",
            f"{lead} is for Atlas A2, and {chip.name} is an A3",
            kernel.loc,
            help="use --transport shmem or ipc",
        )
    for param in find(kernel.params, n.TensorParam):
        if param.role is n.Role.SHARED:
            yield Diagnostic(
                "unreachable-peer",
                f"with {lead} peers reach only windows, but {param.name} is asc.Shared",
                kernel.loc,
                help="pass the data through an asc.window, or use --transport shmem",
            )
    crowded = usage(module, kernel).ub_bytes - (UB_BYTES - STORE_SCRATCH)
    for step in steps(module, kernel):
        stmt = step.stmt
        if isinstance(stmt, n.Comment):
            continue
        for view in _scalar_accesses(step):
            yield Diagnostic(
                "unreachable-peer",
                f"with {lead} a peer is reached by DMA only, but S accesses {readable(view)}",
                stmt.loc,
                help="use asc.copy, asc.store or asc.signal, and wait on this rank's own flags",
            )
        name = stmt.name if isinstance(stmt, n.Op) else ""
        if name in _POSTS and not transport.has_rdma:
            yield Diagnostic(
                "unreachable-peer",
                f"{lead} has no RDMA, which asc.{name} needs",
                stmt.loc,
                help="use --transport shmem or hccl",
            )
        elif name in ("signal", *_POSTS) and crowded > 0:
            yield Diagnostic(
                "ub-overflow",
                f"with {lead} asc.{name} needs the last {STORE_SCRATCH} bytes of UB",
                stmt.loc,
                help=f"make the buffers {crowded} bytes smaller",
            )


def _scalar_accesses(step: Step) -> list[n.View]:
    """The elements of peers that S reads or writes, apart from a signal's."""
    stmt, views = step.stmt, [load.view for load in find(step.stmt, n.Load)]
    if isinstance(stmt, n.Store):
        views.append(stmt.view)
    elif isinstance(stmt, n.Op) and stmt.name in _BY_SCALAR:
        views += [arg for arg in stmt.args if isinstance(arg, n.View)]
    return [view for view in views if step.origin(view)[1]]
