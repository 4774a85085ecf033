"""What each diagnostic code means: its rule, a kernel that breaks it, and one that does not."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass
from importlib import resources

from ascgen.driver import UsageError
from ascgen.ir.diagnostics import CODES, listing, suggestion


@dataclass(frozen=True)
class Explanation:
    code: str
    summary: str
    rule: str
    failing: str  # a whole kernel file
    fix: str
    fixed: str  # the same file after the fix
    change: str  # the lines that differ, as a diff

    @property
    def text(self) -> str:
        """What `ascgen explain` prints."""
        failing = textwrap.indent(self.failing, "    ")
        fixed = textwrap.indent(self.fixed, "    ")
        return (
            f"{self.code}: {self.summary}\n\n{self.rule}\n\n"
            f"This kernel breaks the rule:\n\n{failing}\n{self.fix}\n\n{fixed}"
        )


def explanation(code: str) -> Explanation:
    """Reads `explanations/<code>.txt`.

    Lines of `---` separate the summary, the rule, the fix and a kernel file. Each line of that
    starts with a mark, as in a diff: `-` for the failing kernel only, `+` for the fixed one only.
    """
    if code not in CODES:
        advice = suggestion(code.lower(), CODES) or f"the codes are {listing(CODES)}"
        raise UsageError(f"unknown code {code!r}; {advice}")
    file = resources.files("ascgen.driver") / "explanations" / f"{code}.txt"
    summary, rule, fix, both = re.split(r"\n---\n", file.read_text(encoding="utf-8"))
    lines = both.splitlines()

    def without(mark: str) -> str:
        return "".join(f"{line[1:]}\n" for line in lines if line[:1] != mark)

    marked = [at for at, line in enumerate(lines) if line.startswith(("+", "-"))]
    near = lines[max(marked[0] - 1, 0) : marked[-1] + 2]
    change = "".join(f"{line}\n" for line in near if line)
    return Explanation(code, summary, rule, without("+"), fix, without("-"), change)
