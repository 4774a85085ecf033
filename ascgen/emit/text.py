"""The layout of C++ text: comments and strings that stay in their place, and 120 columns."""

from __future__ import annotations

import bisect
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ascgen.base.characters import is_plain

WIDTH = 120
INDENT = "    "
REASON = "Added because"  # starts the comment of a sync that the compiler has added

_BREAKS = (", ", " || ", " && ", " ? ", " : ", " = ", " + ", " - ", " * ", '" "')
_NESTING = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


class _Break(NamedTuple):
    """A place where a line may break."""

    depth: int
    tightness: int
    at: int


def indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line if line else "" for line in lines]


def one_line(text: str) -> str:
    """`text`, fit for the middle of a comment."""
    if not is_plain(text):
        text = "".join(c if is_plain(c) else " " for c in text)
    return text.replace("??/", "?? /")


def comment(text: str, mark: str = "//") -> list[str]:
    lines = []
    for line in (one_line(each).rstrip() for each in text.split("\n")):
        # A backslash at the end would pull the next line into the comment.
        end = "." if line.endswith("\\") else ""
        lines.append(f"{mark} {line}{end}".rstrip())
    return lines


def string(text: str) -> str:
    """A literal, in adjacent pieces if it is long, so that `wrap` can break it."""
    data, pieces = text.encode("utf-8", "replace"), [""]
    for byte in data:
        longest = 60 if pieces[-1].endswith(" ") else 90
        if len(data) > 90 and len(pieces[-1]) > longest:
            pieces.append("")
        pieces[-1] += _escaped(byte)
    return " ".join(f'"{piece}"' for piece in pieces)


def _escaped(byte: int) -> str:
    if byte in b'"\\?':
        return f"\\{chr(byte)}"
    return chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}"


def wrap(text: str) -> str:
    return "".join(
        f"{piece}\n" for line in text.split("\n")[:-1] for piece in _wrapped(line)
    )


def _wrapped(line: str) -> Iterator[str]:
    if len(line) <= WIDTH:
        yield line
        return
    body = line.lstrip()
    margin = line[: len(line) - len(body)]
    if body.startswith("//"):
        # To break at a hyphen, textwrap would ask this Python what a letter is.
        width = max(WIDTH - len(margin) - 4, 20)
        for piece in textwrap.wrap(
            body[3:], width, break_long_words=False, break_on_hyphens=False
        ):
            yield margin + comment(piece)[0]
        return
    breaks, start, lead = sorted(_breaks(line), key=lambda each: each.at), 0, ""
    places = [each.at for each in breaks]
    while len(lead) + len(line) - start > WIDTH and not body.startswith("#"):
        reach = start + WIDTH - len(lead)
        first = bisect.bisect(places, start + len(margin) + 8)
        options = breaks[first : bisect.bisect(places, reach)]
        if not options:
            break
        # The outermost and loosest operator, and as late as possible; never a stub of a line.
        late = [each for each in options if each.at > reach - 70] or options
        at = min(late, key=lambda each: (each.depth, each.tightness, -each.at)).at
        yield lead + line[start:at].rstrip()
        start, lead = at, margin + INDENT
    yield lead + line[start:]


def _breaks(line: str) -> Iterator[_Break]:
    bare = re.sub(r'"(\\.|[^"\\])*"', lambda m: f'"{"_" * (len(m[0]) - 2)}"', line)
    bare, depth = bare.partition("//")[0], 0  # the rest of a comment would be code
    for found in re.finditer(r'[][(){}, "]', bare):
        at, char = found.start(), found[0]
        depth += _NESTING.get(char, 0)
        if char == "(" and bare[at + 1 : at + 2] != ")":
            yield _Break(depth, len(_BREAKS), at + 1)
        for rank, mark in enumerate(_BREAKS if bare.startswith(_BREAKS, at) else ()):
            if bare.startswith(mark, at):
                yield _Break(depth, rank, at + mark.rindex(" ") + 1)
