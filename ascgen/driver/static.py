"""The static checks. What the analysis suspects is an error only once a launch has shown it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ascgen.analysis.verdicts import Verdict, check_module
from ascgen.driver.compiled import Compiled
from ascgen.emit.plan import unit_of
from ascgen.hw.arch import Chip
from ascgen.ir.diagnostics import Diagnostic, Label
from ascgen.ir.kernel_usage import usage
from ascgen.ir.validation import one_core_only
from ascgen.ops.table import needs_real_cores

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
    compiled: Compiled, chip: Chip, effort: int = 1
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
            found += _shown(compiled, name, verdict, chip, effort)
    return verdicts, found


def defaults_too_large(compiled: Compiled, chip: Chip) -> Iterator[str]:
    """A remark for each kernel whose default launch the host refuses. A launch with fewer cores works."""
    module = compiled.module
    for kernel in {kernel.name: kernel for kernel in module.kernels}.values():
        if kernel.cores > chip.cores and needs_real_cores(usage(module, kernel)):
            unit = unit_of(kernel)
            yield (
                f"{kernel.name}: each launch must give {unit.name}, since the default is "
                f"{kernel.cores // unit.cores} and {chip.name} has {chip.cores // unit.cores}"
            )


def _shown(
    compiled: Compiled, name: str, verdict: Verdict, chip: Chip, effort: int
) -> list[Diagnostic]:
    # A kernel that is proved needs no interpreter.
    from ascgen.driver.probing.suspects import show_suspects
    from ascgen.driver.running.generated_inputs import Launcher

    for code in compiled.variants(name):
        if code.kernel.symbol in verdict.same_as_earlier:
            continue
        if found := show_suspects(Launcher(compiled, code, chip), verdict, effort):
            return [_with_hint(compiled, verdict, each) for each in found]
    return []


def _with_hint(compiled: Compiled, verdict: Verdict, found: Diagnostic) -> Diagnostic:
    """Names the declaration, if `found` is a race that it could rule out."""
    places = {f"{loc.file}:{loc.line}" for loc in found.key[1]}
    if places not in [set(map(compiled.place, each)) for each in verdict.reused_rows]:
        return found
    hint = "data chooses these addresses; if they never repeat, declare that: with asc.distinct(tensor)"
    return replace(found, notes=(*found.notes, hint))


def statement(name: str, verdict: Verdict, more: Sequence[str] = ()) -> str:
    """What is proved of a kernel, in a sentence. It is empty if nothing is."""
    claims = list(more)
    if verdict.uses_tiles and not (verdict.unproved_shapes or verdict.gave_up):
        claims.insert(0, "tiles are read at the shape of their last write")
    if verdict.proved:
        claims[:0] = "no race within a core", "events pair up", "operands are aligned"
    if not claims:
        return ""
    rows = ", if GM rows are distinct where asc.distinct says so"
    proved = f"{name}: proved for all sizes: {', '.join(claims)}"
    return proved + rows if verdict.proved and verdict.assumes_rows else proved


def doubts(compiled: Compiled, name: str, verdict: Verdict) -> Iterator[Diagnostic]:
    """A warning for whatever the analysis could not rule out, and no launch has shown."""
    warning = functools.partial(Diagnostic, severity="warning")
    if verdict.gave_up:
        kernel = next(each for each in compiled.module.kernels if each.name == name)
        message = f"{name} has too many paths to prove anything for all sizes"
        advice = "use fewer branches that set or wait for events, or that pick a slot"
        yield compiled.locate(warning("unchecked", message, kernel.loc, help=advice))
    for code, places in verdict.suspects:
        first, *others = sorted(places, key=lambda loc: (loc.file, loc.line))
        what, advice = _UNPROVED[code]
        doubt = warning(
            code,
            f"{name} may have {what}",
            first,
            related=tuple(map(Label, others)),
            notes=(
                "the static checker cannot rule it out, and no launch has shown it",
            ),
            help=f"{advice}, or write a case that shows the fault",
        )
        yield _with_hint(compiled, verdict, compiled.locate(doubt))
