"""The static checks. What the analysis suspects is an error only once a launch has shown it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ascgen.analysis.verdicts import Verdict, check_module
from ascgen.driver.compiled import Compiled
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Label
from ascgen.ir.kernel_usage import usage
from ascgen.ir.validation import one_core_only
from ascgen.ir.walk import contains

if TYPE_CHECKING:
    from ascgen.driver.running.generated_inputs import Tried

# What each kind of suspect is, and how to settle it.
_UNPROVED = {
    "pipe-race": ("a race", "order the two accesses on every path"),
    "event-misuse": ("a misused event", "pair each set with one wait on every path"),
    "misaligned": ("a misaligned operand", "start it on a multiple of 32 bytes"),
    "deadlock": (
        "a sync_cores that only some cores reach",
        "call it outside the branch or loop that may differ between cores",
    ),
}


def check_kernels(
    compiled: Compiled, chip: Chip
) -> tuple[dict[str, Verdict], list[Diagnostic]]:
    module = compiled.module
    verdicts, warnings = check_module(module)
    found = list(map(compiled.locate, warnings))
    for kernel in module.kernels:
        if kernel.cores > 1 and not usage(module, kernel).asks_core:
            refusal = one_core_only(kernel.name, kernel.cores).at(kernel.loc)
            found += map(compiled.locate, refusal.diagnostics)
    for name, verdict in verdicts.items():
        if not verdict.proved:
            found += _shown(compiled, name, verdict, chip)
    return verdicts, found


def _shown(
    compiled: Compiled, name: str, verdict: Verdict, chip: Chip
) -> list[Diagnostic]:
    # A kernel that is proved needs no interpreter.
    from ascgen.driver.running.generated_inputs import rank_counts, try_inputs

    for code in compiled.variants(name):
        if code.kernel.symbol in verdict.same_as_earlier:
            continue
        found = try_inputs(
            compiled,
            code,
            chip,
            rank_counts(code),
            verdict.foresees,
            verdict.data_dependent,
        ).found
        if found:
            return [_with_hint(compiled, verdict, each) for each in found]
    return []


def _with_hint(compiled: Compiled, verdict: Verdict, found: Diagnostic) -> Diagnostic:
    """Names the declaration, if `found` is a race that it could rule out."""
    places = {f"{loc.file}:{loc.line}" for loc in found.key[1]}
    if places not in [set(map(compiled.place, each)) for each in verdict.reused_rows]:
        return found
    hint = "data chooses these addresses; if they never repeat, declare that: with asc.distinct(tensor)"
    return replace(found, notes=(*found.notes, hint))


def _sizes_alone(kernel: n.Kernel, functions: object) -> bool:
    """Whether no generated value goes into the kernel's scalar arithmetic."""
    given = any(isinstance(param, n.ScalarParam) for param in kernel.params)
    return not (given or contains(functions, n.Load))


def _whatever(diagnostic: Diagnostic) -> bool:
    return True


def _not_of_values(diagnostic: Diagnostic) -> bool:
    """A kernel can bound its dims, but not its scalars and inputs: a generated one may be to blame."""
    return diagnostic.code != "int-overflow"


def at_boundary_sizes(
    compiled: Compiled, name: str, chip: Chip, ranks: int | None
) -> Iterator[tuple[str, Tried]]:
    """What each dtype variant of a kernel does at boundary sizes, by its symbol.

    None runs if another kernel shares its windows: it may be only one step of a protocol.
    """
    from ascgen.driver.running.generated_inputs import rank_counts, try_inputs

    others = [code for code in compiled.program.kernels if code.kernel.name != name]
    for code in compiled.variants(name):
        if any(
            window in other.usage.windows
            for other in others
            for window in code.usage.windows
        ):
            break
        tried = try_inputs(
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
        yield code.kernel.symbol, tried
        if tried.found:
            break


def statement(name: str, verdict: Verdict) -> str:
    """What is proved of a kernel, in a sentence."""
    rows = ", if GM rows are distinct where asc.distinct says so" * verdict.assumes_rows
    return f"{name}: proved for all sizes: no race within a core, events pair up, operands are aligned{rows}"


def doubts(compiled: Compiled, name: str, verdict: Verdict) -> Iterator[Diagnostic]:
    """A warning for whatever the analysis could not rule out, and no launch has shown."""
    if verdict.gave_up:
        kernel = next(each for each in compiled.module.kernels if each.name == name)
        yield compiled.locate(
            Diagnostic(
                "unchecked",
                f"{name} has too many paths to prove anything for all sizes",
                kernel.loc,
                help="use fewer branches that set or wait for events, or that pick a slot",
                severity="warning",
            )
        )
    for code, places in verdict.suspects:
        first, *others = sorted(places, key=lambda loc: (loc.file, loc.line))
        what, advice = _UNPROVED[code]
        warning = compiled.locate(
            Diagnostic(
                code,
                f"{name} may have {what}",
                first,
                related=tuple(map(Label, others)),
                notes=(
                    "the static checker cannot rule it out, and no launch has shown it",
                ),
                help=f"{advice}, or write a case that shows the fault",
                severity="warning",
            )
        )
        yield _with_hint(compiled, verdict, warning)
