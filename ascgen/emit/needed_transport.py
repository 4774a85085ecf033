"""Whether a file needs the transport that was chosen for it."""

from __future__ import annotations

from ascgen.emit.peers import has_ranks
from ascgen.emit.plan import support_parts
from ascgen.emit.transports.table import NO_TRANSPORT, Transport
from ascgen.ir import nodes as n
from ascgen.ir.walk import contains


def needed_transport(module: n.Module, chosen: Transport) -> Transport:
    """The chosen one, or none if the kernels ask nothing of it."""
    reads_flags = chosen.has_communicator and "comm_flags" in support_parts(module)
    counts_launches = chosen.has_group and contains(module, n.Epoch)
    is_needed = has_ranks(module) or reads_flags or counts_launches
    return chosen if is_needed else NO_TRANSPORT
