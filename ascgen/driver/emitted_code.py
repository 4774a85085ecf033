"""Asks the emitter what it would add to a module, so that the cost model can charge it."""

from __future__ import annotations

from ascgen.emit.device.publishing import Publishing
from ascgen.emit.needed_transport import needed_transport
from ascgen.emit.plan import Plan
from ascgen.emit.transports.table import NO_TRANSPORT, Transport
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.trace.emitted import Emitted, Entry


def emitted_code(module: n.Module, chip: Chip, transport: Transport) -> Emitted:
    """Raises HazardError for what `transport` cannot do."""
    transport = needed_transport(module, transport)
    name = "" if transport is NO_TRANSPORT else transport.name
    publishing = Publishing(module)
    entries = {
        entry.kernel.symbol: Entry(
            entry.joins_ranks,
            len(entry.counters),
            publishing.ends_with_barrier(entry.kernel),
        )
        for entry in Plan(module, "kernel", chip, transport).entries
    }

    return Emitted(name, transport.actions_on(chip), entries, publishing.needs_barrier)
