"""The words of the C++ that a method is written in."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ascgen.emit.names import element_type
from ascgen.ir.types import DTYPES, FP8

# A scalar's conversion to an element type, and one that has that type already.
AS, AS_IS = "As", "AsIs"
UNUSED = "[[maybe_unused]]"
TYPE_SIZES = {element_type(dtype): dtype.itemsize for dtype in DTYPES.values()}
_FP8_TYPES = tuple(map(element_type, FP8))

_TOKEN = re.compile(
    r' *(?:"(?:\\.|[^"\\])*"|\[\[maybe_unused\]\] |[0-9][\w.]*(?:(?<=e)[-+]\w+)?|(?:RoundMode::)?\w+|.)'
)


def tokens_of(text: str) -> list[str]:
    """Each has the spaces before it, so together they are `text`."""
    return _TOKEN.findall(text)


def spaces_of(token: str) -> str:
    return token[: len(token) - len(token.lstrip())]


def plain_casts(text: str) -> str:
    """`text` without the conversions that do nothing, and with C++'s own where the type is known."""
    return "".join(_plain_casts(tokens_of(text))) if AS in text else text


def _plain_casts(tokens: list[str]) -> Iterator[str]:
    closings, at, lead = [], 0, ""  # what each open parenthesis ends with
    while at < len(tokens):
        token, word = tokens[at], tokens[at].strip()
        at += 1
        if word == AS_IS:
            closings.append("")
            at, lead = at + 4, lead + spaces_of(token)  # past `<T>(`
            continue
        if word == AS and tokens[at + 1] == "bfloat16_t":
            at, token = at + 3, spaces_of(token) + "RoundToBfloat16"
        elif word == AS and tokens[at + 1] in _FP8_TYPES:
            token = spaces_of(token) + "RoundToFp8"
        elif word == AS and tokens[at + 1] in TYPE_SIZES:
            token = spaces_of(token) + "static_cast"
        elif word == "(":
            closings.append(")")
        elif word == ")":
            token = closings.pop()
        yield lead + token
        lead = ""
