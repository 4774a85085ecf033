"""Checks what the passes made against the hardware's rules. It shares no code with them."""

from __future__ import annotations

from ascgen.hw.arch import CoreKind
from ascgen.hw.parts import UB, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, HazardError, Label, Loc
from ascgen.ir.kernel_usage import reached
from ascgen.ops.table import OPS, called_as, form_of
from ascgen.passes.verify_scalar_loads import unordered_load


def verify(module: n.Module) -> None:
    """Raises HazardError. The passes refuse what is the kernel's fault, so this finds only theirs."""
    core = module.arch.core
    for kernel in module.kernels:
        reachable = reached(module, kernel.body)
        forms = (form_of(s, module.arch) for s in reachable if isinstance(s, n.Op))
        scratch = max((form.scratch for form in forms), default=0)
        for stmt in reachable:
            if isinstance(stmt, n.Buffer):
                _check_buffer(stmt, core, scratch)
            elif isinstance(stmt, (n.Event, n.Sync)):
                _check_event(stmt, core)
            elif isinstance(stmt, n.Handoff):
                last = module.arch.handoff_ids - stmt.type.slots
                if stmt.id is None or stmt.id > last:
                    message = f"{stmt.name} has no id that it may use"
                    raise _fault("event-misuse", message, stmt.loc)
        if found := unordered_load(module, kernel):
            op, pipe, load = found
            message = f"{called_as(OPS[op.name])} needs an event from S to {pipe} after a scalar load"
            raise _fault("pipe-race", message, op.loc, Label(load, "loaded here, by S"))


def _check_buffer(buffer: n.Buffer, core: CoreKind, scratch: int) -> None:
    name, space = buffer.ref.name, buffer.ref.type.space
    if buffer.offset is None or buffer.offset % space.alignment:
        message = f"{name} has no place on {space.alignment} bytes of {space}"
        raise _fault("misaligned", message, buffer.loc)
    room = core.memories[space] - (scratch if space is UB else 0)
    if buffer.offset + buffer.size > room:
        message = f"{name} ends after the {room} bytes of {space} that buffers may use"
        raise _fault("ub-overflow", message, buffer.loc)


def _check_event(stmt: n.Event | n.Sync, core: CoreKind) -> None:
    kind = stmt.type if isinstance(stmt, n.Event) else n.EventType(stmt.src, stmt.dst)
    event = f"event from {kind.src} to {kind.dst}"
    if (kind.src, kind.dst) not in core.events:
        raise _fault("event-misuse", f"the {core.name} core has no {event}", stmt.loc)
    # Id 0 of a pair with S is for events that are waited for at once.
    lowest = 1 if isinstance(stmt, n.Event) and S in (kind.src, kind.dst) else 0
    if stmt.id is None or not lowest <= stmt.id <= core.event_ids - kind.slots:
        raise _fault(
            "event-misuse", f"this {event} has no id that it may use", stmt.loc
        )


def _fault(code: str, message: str, loc: Loc, *related: Label) -> HazardError:
    note = "this is a fault of ascgen and not of the kernel; please report it"
    return HazardError([Diagnostic(code, message, loc, related=related, notes=(note,))])
