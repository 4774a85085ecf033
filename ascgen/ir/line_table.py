"""IR text with all its `@line` marks in one table, on its last line.

A new line in the Python source moves every statement below it. In this form, that changes one line
of the text. The table also has a short checksum of each line, so after an edit by hand each mark
still finds its statement.
"""

from __future__ import annotations

import base64
import itertools
import re
import zlib
from collections.abc import Iterator

from ascgen.base.sequences import matches
from ascgen.ir.diagnostics import Invalid, Loc
from ascgen.ir.printer import MARK

_NONE = "-"  # in the table, for a line without a mark
_ENTRY = r'(?:"(?:[^"\\]|\\.)*":)?[0-9]+|-'
_TABLE = re.compile(r'lines "([A-Za-z0-9+/]*)"(.*)')
_NEVER_MARKED = re.compile(r"\s*($|[#}]|(ascgen ir|source \"|doc \"|const \S+ =))")
_LONGEST_SEARCH = 4000  # lines from the first edit to the last


def without_marks(text: str) -> str:
    """`text` without its marks, and without its comments."""
    lines = (line for line in text.split("\n") if not line.lstrip().startswith("#"))
    return "\n".join(MARK.sub("", line) for line in lines)


def with_line_table(text: str) -> str:
    """For the text of the printer."""
    lines, sums, entries = text.split("\n"), [], []
    for index in _markable(lines):
        mark = MARK.search(lines[index])
        lines[index] = lines[index][: mark.start()] if mark else lines[index]
        sums.append(_checksum(lines[index]))
        entries.append(mark[0].removeprefix("  @") if mark else _NONE)
    return "\n".join([*lines, f'lines "{"".join(sums)}" {" ".join(entries)}\n'])


def with_marks(text: str, file: str) -> str:
    """The inverse. Every line keeps its number."""
    lines = text.split("\n")
    tables = [i for i, line in enumerate(lines) if line.startswith('lines "')]
    if not tables:
        return text
    table = _TABLE.match(lines[tables[0]])
    checksums, marks = table.groups() if table else ("", "")
    sums, entries = re.findall("..", checksums), re.findall(_ENTRY, marks)
    is_whole = table and len(sums) == len(entries)
    if tables[1:] or not is_whole or " ".join(entries) != marks.strip():
        raise Invalid(
            "this table of Python lines is damaged, or is not the only one",
            "build the file again, or delete the table: reports then point to this file",
            "syntax",
        ).at(Loc(file, tables[-1] + 1))
    lines[tables[0]] = ""
    places = list(_markable(lines))
    for old, new in _pairs(sums, [_checksum(lines[index]) for index in places]):
        line = lines[places[new]].rstrip()
        if entries[old] != _NONE and not re.search(r"@\S*[0-9]$|:[0-9]+$", line):
            lines[places[new]] = f"{line}  @{entries[old]}"
    return "\n".join(lines)


def _markable(lines: list[str]) -> Iterator[int]:
    return (i for i, line in enumerate(lines) if not _NEVER_MARKED.match(line))


def _checksum(line: str) -> str:
    crc = zlib.crc32(line.strip().encode(errors="replace"))
    return base64.b64encode(crc.to_bytes(4, "big")).decode()[:2]


def _pairs(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """The lines that are unchanged, and those that were changed in their place."""
    same = matches(old, new, _LONGEST_SEARCH)
    yield from same
    for (a, b), (c, d) in itertools.pairwise([(-1, -1), *same, (len(old), len(new))]):
        if c - a == d - b:
            yield from zip(range(a + 1, c), range(b + 1, d), strict=True)
