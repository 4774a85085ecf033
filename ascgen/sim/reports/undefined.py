"""The reports about undefined bytes."""

from __future__ import annotations

from ascgen.ir.diagnostics import Diagnostic, Label, Loc
from ascgen.sim.memory.memory import Memory
from ascgen.sim.memory.undefined import Origin, Source
from ascgen.sim.reports.findings import Findings, labelled


def not_whole(findings: Findings, launch: int, output: Memory, kernel: Loc) -> None:
    gaps = output.unwritten()
    name, size = output.name, output.dtype.itemsize
    missing = -(-sum(stop - start for start, stop in gaps) // size)
    found = Diagnostic(
        "uninitialized",
        f"the kernel does not write {output.describe(*gaps[0], element=True)}",
        kernel,
        notes=(
            f"on rank {output.rank}, {missing} of the {len(output.data) // size} elements "
            f"of {name} keep what the caller's memory held",
        ),
        help=f"write all of {name}, or declare it as asc.PartialOut",
    )
    findings.add_unless_raced(found, launch, output)


def uninitialized(
    findings: Findings, launch: int, origin: Origin, what: str, label: Label
) -> None:
    """`what` is the message, with {} for the bytes at their origin."""
    if not findings.is_new("uninitialized", origin.loc, label.loc, launch):
        return
    assert origin.first_read
    memory, start, stop = origin.first_read
    name = memory.name
    why, advice = {
        Source.BUFFER: (
            f"{name} is undefined from here until it is written",
            "write those elements first, as with asc.fill, or slice them off",
        ),
        Source.WORKSPACE: (
            f"{name} is undefined at each launch",
            "write those elements first, or use an asc.window, which starts as zeros",
        ),
        Source.OUTPUT: (
            f"{name} is undefined at each launch",
            f"write those elements first, or declare {name} as asc.InOut and pass its values",
        ),
        Source.PADDING: (
            f"this load leaves the rest of each row's last {memory.space.alignment} bytes undefined",
            "use only the elements that were loaded, or write the others after the load",
        ),
        Source.NOT_KEPT: (
            "this leaves its destination undefined after the elements that it kept",
            "slice the destination to the number that it returns",
        ),
    }[origin.source]
    message = what.format(memory.describe(start, stop, element=True))
    labels = label, Label(origin.loc, why)
    found = labelled("uninitialized", message, labels, (), advice)
    findings.add_unless_raced(found, launch, memory)
