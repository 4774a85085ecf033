"""Which characters may stand as they are in what ascgen writes.

`str.isprintable` and `repr` go by the Unicode version of the running Python, so they would give
other bytes on another one. Here, a character that Python does not know yet is plain text.
"""

from __future__ import annotations

import re
from unicodedata import ucd_3_2_0  # the same in every Python

_NOT_PLAIN = "Cc", "Cf", "Cs", "Co", "Zs", "Zl", "Zp"
# The controls of writing direction that came after Unicode 3.2, and two that are never characters.
_ALSO_NOT_PLAIN = "\u061c\u2066\u2067\u2068\u2069\ufffe\uffff"


def is_plain(text: str) -> bool:
    """Whether `text` has no control character, and no white space but the space."""
    if text.isascii():
        return text.isprintable()
    return not any(
        c in _ALSO_NOT_PLAIN or ucd_3_2_0.category(c) in _NOT_PLAIN
        for c in text.replace(" ", "")
    )


def plain_repr(value: object) -> str:
    """As `repr`, but it escapes only what is not plain."""

    def unescaped(escape: re.Match[str]) -> str:
        code = int(escape[1][1:] or "0", 16)
        return chr(code) if is_plain(chr(code)) else escape[0]

    escapes = r"\\(\\|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"
    return re.sub(escapes, unescaped, ascii(value))
