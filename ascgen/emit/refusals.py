"""What a transport cannot do. It is refused before any code is written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ascgen.emit.hosts.aclnn.settings import needs_group
from ascgen.emit.peers import POSTS, Post, Step, steps
from ascgen.emit.transports import Transport
from ascgen.hw.arch import Chip
from ascgen.hw.chips import A2
from ascgen.hw.parts import UB
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, HazardError, distinct
from ascgen.ir.expr_printer import as_text
from ascgen.ir.kernel_usage import usage
from ascgen.ir.walk import find
from ascgen.ops.chips import STORE_SCRATCH, UB_BYTES

_BY_SCALAR = ("wait_until", "poll", "flush")


def refuse_what_is_missing(
    module: n.Module, writes: Sequence[Post], transport: Transport, chip: Chip
) -> None:
    found = list(_of_posts(writes, transport))
    for kernel in module.kernels:
        found += _of_scratch(module, kernel, transport)
        found += () if transport.has_heap else _of_peers(module, kernel, transport)
    if transport.is_operator and needs_group(module) and chip.family != A2:
        message = (
            f"--transport {transport.name} is for Atlas A2, and {chip.name} is an A3"
        )
        found.append(
            Diagnostic(
                "type",
                message,
                (module.windows or module.kernels)[0].loc,
                help="use --transport shmem or ipc",
            )
        )
    if found:
        raise HazardError(distinct(found))


def _of_posts(writes: Sequence[Post], transport: Transport) -> Iterator[Diagnostic]:
    destinations = {dst: op.loc for op, dst, _ in writes}
    for op, _, src in writes:
        if not transport.has_rdma:
            yield Diagnostic(
                "unreachable-peer",
                f"--transport {transport.name} has no RDMA, which asc.{op.name} needs",
                op.loc,
                help="use --transport shmem or hccl",
            )
        elif transport.is_operator and src in destinations:
            yield Diagnostic(
                "unreachable-peer",
                f"with --transport {transport.name} RDMA cannot both read and write {src}",
                op.loc,
                notes=(f"it is written on line {destinations[src].line}",),
                help="send from a window of its own",
            )


def _of_scratch(
    module: n.Module, kernel: n.Kernel, transport: Transport
) -> Iterator[Diagnostic]:
    used = usage(module, kernel)
    excess = used.bytes_in(UB) - (UB_BYTES - STORE_SCRATCH)
    for op in used.ops if excess > 0 else ():
        if op.name in POSTS or (op.name == "signal" and not transport.has_heap):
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
            yield Diagnostic(
                "unreachable-peer",
                f"{lead} peers reach only windows, but {param.name} is asc.Shared",
                kernel.loc,
                help="pass the data through an asc.window, or use --transport shmem",
            )
    for step in steps(module, kernel):
        for view in _scalar_accesses(step):
            assert not isinstance(step.stmt, n.Comment)
            yield Diagnostic(
                "unreachable-peer",
                f"{lead} a peer is reached by DMA only, but S accesses {as_text(view)}",
                step.stmt.loc,
                help="use asc.copy, asc.store or asc.signal, and wait on this rank's own flags",
            )


def _scalar_accesses(step: Step) -> list[n.View]:
    """The elements of peers that S reads or writes, apart from a signal's."""
    stmt, views = step.stmt, [load.view for load in find(step.stmt, n.Load)]
    if isinstance(stmt, n.Store):
        views.append(stmt.view)
    elif isinstance(stmt, n.Op) and stmt.name in _BY_SCALAR:
        views += [arg for arg in stmt.args if isinstance(arg, n.View)]
    return [view for view in views if step.origin(view)[1]]
