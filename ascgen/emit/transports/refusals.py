"""What a transport cannot do. It is refused before any code is written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ascgen.emit.peers import RdmaWrite
from ascgen.emit.transports.table import Transport, transports_that
from ascgen.hw.arch import Chip
from ascgen.hw.parts import UB
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic
from ascgen.ir.expr_printer import as_text
from ascgen.ir.kernel_usage import usage
from ascgen.ir.origins import with_origins
from ascgen.ir.walk import find, head
from ascgen.ops.scratch import STORE_SCRATCH
from ascgen.ops.table import effects_of, watched


def refusals(
    module: n.Module, writes: Sequence[RdmaWrite], transport: Transport, chip: Chip
) -> Iterator[Diagnostic]:
    yield from _of_rdma(writes, transport, chip)
    for kernel in module.kernels:
        yield from _of_scratch(module, kernel, transport)
        if not transport.has_heap:
            yield from _of_peers(module, kernel, transport)


def _of_rdma(
    writes: Sequence[RdmaWrite], transport: Transport, chip: Chip
) -> Iterator[Diagnostic]:
    written_at = {write.dst: write.op.loc for write in writes}
    for op, _, src in writes:
        if not transport.has_rdma_on(chip):
            where = f" on {chip.family.product}" if transport.has_rdma else ""
            yield Diagnostic(
                "unreachable-peer",
                f"--transport {transport.name} has no RDMA{where}, which asc.{op.name} needs",
                op.loc,
                help=f"use {transports_that(lambda each: each.has_rdma_on(chip))}",
            )
        elif transport.drives_nic and src in written_at:
            yield Diagnostic(
                "unreachable-peer",
                f"with --transport {transport.name} RDMA cannot both read and write {src}",
                op.loc,
                notes=(f"it is written on line {written_at[src].line}",),
                help="send from a window of its own",
            )


def _of_scratch(
    module: n.Module, kernel: n.Kernel, transport: Transport
) -> Iterator[Diagnostic]:
    used = usage(module, kernel)
    excess = used.bytes_in(UB) + STORE_SCRATCH - module.arch.core.memories[UB]
    for op in used.ops if excess > 0 else ():
        effects = effects_of(op)
        if effects.posted or (effects.signals and transport.signals_by_dma):
            yield Diagnostic(
                "ub-overflow",
                f"with --transport {transport.name} asc.{op.name} needs the last {STORE_SCRATCH} bytes of UB",
                op.loc,
                help=f"make the buffers {excess} bytes smaller",
            )


def _of_peers(
    module: n.Module, kernel: n.Kernel, transport: Transport
) -> Iterator[Diagnostic]:
    lead = f"with --transport {transport.name}"
    for param in find(kernel.params, n.TensorParam):
        if param.role is n.Role.SHARED:
            others = transports_that(lambda each: each.has_heap)
            yield Diagnostic(
                "unreachable-peer",
                f"{lead} peers reach only windows, but {param.name} is asc.Shared",
                kernel.loc,
                help=f"pass the data through an asc.window, or use {others}",
            )
    for stmt, origins in with_origins(module, kernel):
        for view in _scalar_accesses(stmt):
            if origins.of(view).remote and not isinstance(stmt, n.Comment):
                yield Diagnostic(
                    "unreachable-peer",
                    f"{lead} a peer is reached by DMA only, but S accesses {as_text(view)}",
                    stmt.loc,
                    help="use asc.copy, asc.store or asc.signal, and wait on this rank's own flags",
                )


def _scalar_accesses(stmt: n.Stmt) -> list[n.View]:
    """The elements that S reads or writes, apart from a signal's."""
    views = [load.view for load in find(head(stmt), n.Load)]
    if isinstance(stmt, n.Store):
        views.append(stmt.view)
    elif isinstance(stmt, n.Op):
        views += watched(stmt)
    return views
