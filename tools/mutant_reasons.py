"""The table of reasons why a mutant that survives is harmless."""

from __future__ import annotations

import functools
from pathlib import Path

from ascgen.ir.diagnostics import source_lines

REASONS = Path(__file__).with_name("mutant_reasons.txt")


def site_of(file: str, line: int, call: str = "") -> str:
    """`file function: statement`, and which one if the function has it twice.

    If the line does not show the `call` that is mutated, as when the compiler added it, it is named.
    """
    source, name = source_lines(file)[:line], Path(file).name
    lines = [text.strip() for text in source]
    if not source[-1].startswith((" ", "\t", "def ")):
        return f"{name}: {lines[-1]}"
    start = max(at for at, text in enumerate(lines) if text.startswith("def "))
    count = lines[start:].count(lines[-1])
    which = f" #{count}" if count > 1 else ""
    if call and f".{call}(" not in lines[-1]:
        which += f" [{call}]"
    return f"{name} {lines[start][4:].split('(')[0]}: {lines[-1]}{which}"


def site_in(path: str, site: str) -> str:
    """A site of a shared module, as one file uses it."""
    return f"{site} (in {Path(path).name})"


@functools.cache
def reasons() -> dict[tuple[str, str], str]:
    """By site and change."""
    table, site = {}, ""
    for line in REASONS.read_text(encoding="utf-8").splitlines():
        if line.startswith(" "):
            changes, reason = line.strip().split(": ", 1)
            table.update({(site, change): reason for change in changes.split(", ")})
        elif not line.startswith("#"):
            site = line
    return table
