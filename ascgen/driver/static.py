"""The static checks. What the analysis suspects is an error only once a launch has shown it."""

from __future__ import annotations

from ascgen.check.static import Verdict, check_module
from ascgen.driver.compiler import Compiled
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic
from ascgen.ir.walk import contains
from ascgen.ops.chips import Chip

_UNPROVED = {
    "pipe-race": "a race",
    "event-misuse": "a misused event",
    "misaligned": "a misaligned operand",
    "deadlock": "a sync_cores that only some cores reach",
}


def check_statically(
    compiled: Compiled, chip: Chip
) -> tuple[dict[str, Verdict], list[Diagnostic]]:
    verdicts, warnings = check_module(compiled.module)
    found = list(map(compiled.locate, warnings))
    for name, verdict in verdicts.items():
        if not verdict.proved:
            found += _shown(compiled, name, verdict, chip)
    return verdicts, found


def _shown(
    compiled: Compiled, name: str, verdict: Verdict, chip: Chip
) -> list[Diagnostic]:
    # A kernel that is proved needs no interpreter.
    from ascgen.driver.running.probes import probe, rank_counts

    for code in compiled.variants(name):
        if code.kernel.symbol in verdict.twins:
            continue
        found, _ = probe(
            compiled, code, chip, rank_counts(code), verdict.foresees, verdict.steered
        )
        if found:
            return found
    return []


def _sizes_alone(kernel: n.Kernel, functions: object) -> bool:
    """Whether no made-up value goes into the kernel's scalar arithmetic."""
    given = any(isinstance(param, n.ScalarParam) for param in kernel.params)
    return not (given or contains(functions, n.Load))


def _whatever(diagnostic: Diagnostic) -> bool:
    return True


def _not_of_values(diagnostic: Diagnostic) -> bool:
    """A kernel can bound its dims, but not its scalars and inputs: a made-up one may be to blame."""
    return diagnostic.code != "int-overflow"


def check_edges(
    compiled: Compiled, name: str, chip: Chip, ranks: int | None
) -> tuple[list[Diagnostic], int]:
    """The reports of sizes at the edges, and how many ran, for a kernel that no data steers.

    None runs if another kernel shares its windows: it may be only one step of a protocol.
    """
    from ascgen.driver.running.probes import probe, rank_counts

    others = [code for code in compiled.program.kernels if code.kernel.name != name]
    total = 0
    for code in compiled.variants(name):
        if any(
            window in other.usage.windows
            for other in others
            for window in code.usage.windows
        ):
            break
        found, ran = probe(
            compiled,
            code,
            chip,
            [ranks] if ranks else rank_counts(code),
            (
                _whatever
                if _sizes_alone(code.kernel, code.usage.functions)
                else _not_of_values
            ),
            False,
        )
        total += ran
        if found:
            return found, total
    return [], total


def statement(compiled: Compiled, name: str, verdict: Verdict) -> str:
    """What is and what is not proved of a kernel, in a sentence."""
    if verdict.gave_up:
        return f"{name}: too many paths to prove anything for all sizes"
    rows = ", if GM rows that data chooses are distinct" * verdict.assumes_rows
    if verdict.proved:
        return f"{name}: proved for all sizes: no race within a core, events pair up, operands are aligned{rows}"
    doubts = []
    for code, places in verdict.suspects:
        lines = sorted(map(compiled.place, places))
        doubts.append(f"{_UNPROVED[code]} at {' and '.join(lines)}")
    more = f"; and {len(doubts) - 4} more" * (len(doubts) > 4)
    return f"{name}: neither shown nor ruled out: {'; '.join(sorted(doubts)[:4])}{more}"
