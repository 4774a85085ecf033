"""Which of the files that an IR file names are its sources. Reports quote only those.

An IR file can name any path, and whoever sent it may get to see the report.
"""

from __future__ import annotations

import functools
import os
import re

from ascgen.driver.compiled import Compiled
from ascgen.ir.diagnostics import Loc, source_lines


def sources_of_ir(compiled: Compiled) -> set[str]:
    """The files that define one of its functions or pipelines, on the line that it says."""
    found, lines_of = set(), functools.cache(_lines)

    def line(loc: Loc) -> str:
        return "".join(lines_of(loc.file)[loc.line - 1 : loc.line])

    for function in compiled.module.functions:
        defined = re.match(r"\s*def\s+(\w+)", line(function.loc))
        # A helper's name gains an ending for each of its variants.
        if defined and f"{function.name}_".startswith(f"{defined[1]}_"):
            found.add(function.loc.file)
    for pipeline in compiled.pipelines:
        if re.search(r"\bPipeline\(", line(pipeline.loc)):
            found.add(pipeline.loc.file)
    return found


def _lines(file: str) -> list[str]:
    """Empty unless the file is Python that uses ascgen."""
    if not (file.lower().endswith(".py") and (lines := source_lines(file))):
        return []
    is_python = os.path.realpath(file).lower().endswith(".py")
    return lines if is_python and re.search(r"\basc(gen)?\b", "".join(lines)) else []
