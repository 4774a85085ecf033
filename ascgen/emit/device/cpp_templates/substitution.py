"""Gets a copy back from the text of its template, as a C++ compiler would.

It shares nothing with the code that made the template but the splitting into tokens.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from ascgen.emit.device.cpp_templates.tokens import (
    AS,
    AS_IS,
    TYPE_SIZES,
    UNUSED,
    spaces_of,
    tokens_of,
)

_BRANCH = re.compile(r"( *)(?:\} else )?if constexpr \((.*)\) \{")
_SIZE = re.compile(r"\bsizeof\((\w+)\)|\bSizeOf<(\w+)>")
# Arithmetic on numbers alone, which no operator from outside can take apart.
_CONSTANT = re.compile(
    r"(?:(?<=[(\[])|(?<=\w<)|(?<=, )|(?<= = ))[0-9]+(?: [-+*/] [0-9]+)+(?=[,;)\]>])"
)
_BRACKETED = re.compile(r"(?<![\w>])\(([0-9]+)\)")
_TIMES_ONE = re.compile(r" [*/] 1(?![\w.])")


def instance(lines: Iterable[str], values: Mapping[str, str]) -> list[str]:
    """The code of `lines`, where each name of `values` has that value, in a form to compare."""

    @functools.cache
    def new(token: str) -> str:
        word = token.strip()
        if word.startswith('"'):  # nothing in a string is code
            return f"{spaces_of(token)}x{word.encode().hex()}"
        word = {UNUSED: "", AS_IS: AS}.get(word, word)
        word = values.get(word, word)
        # An argument may name a constant.
        return spaces_of(token) + values.get(word, word)

    code = (line for line in lines if line and not line.lstrip().startswith("//"))
    replaced = (_replaced(line, new) for line in code)
    return [_folded(line.strip()) for line in _taken(replaced)]


def _replaced(line: str, new: Callable[[str], str]) -> str:
    text = "".join(map(new, tokens_of(line)))
    return _SIZE.sub(lambda m: str(TYPE_SIZES.get(m[1] or m[2], m[0])), text)


def _taken(lines: Iterable[str]) -> Iterator[str]:
    """Without the branches of `if constexpr` that are not taken."""
    # For each open `if`: its margin, whether this branch is taken, and whether any has been.
    chains: list[tuple[str, bool, bool]] = []
    for line in lines:
        branch, in_chain = _BRANCH.fullmatch(line), False
        if chains and line.startswith(chains[-1][0] + "}"):
            (margin, _, decided), in_chain = chains.pop(), True
        elif branch:
            margin, decided = branch[1], False
        if in_chain and line == margin + "}":
            continue
        if in_chain or branch:
            takes = not decided and (branch is None or _holds(branch[2]))
            chains.append((margin, takes, decided or takes))
        elif all(takes for _, takes, _ in chains):
            yield line


def _holds(condition: str) -> bool:
    if " || " in condition:
        return any(map(_holds, condition.split(" || ")))
    if condition.startswith("!"):
        return not _holds(condition[1:])
    if " != " in condition:
        return not _holds(condition.replace(" != ", " == "))
    if same := re.fullmatch(r"(?:SameType<)?(\w+)(?:,| ==) (\w+)>?", condition):
        return same[1] == same[2]
    return {"true": True, "false": False}[condition]


def _folded(line: str) -> str:
    old = None
    while line != old:
        old, line = line, _CONSTANT.sub(_value, _TIMES_ONE.sub("", line))
        line = _BRACKETED.sub(r"\1", line)
    return line


def _value(found: re.Match[str]) -> str:
    """Nothing is negative before the terms are added, so // is C++'s division."""
    words, terms = ["+", *found[0].split()], list[tuple[str, int]]()
    for operator, number in zip(words[::2], map(int, words[1::2]), strict=True):
        if operator in "+-":
            terms.append((operator, number))
        elif operator == "/" and number == 0:
            return found[0]
        else:
            sign, term = terms.pop()
            terms.append((sign, term * number if operator == "*" else term // number))
    return str(sum(term if sign == "+" else -term for sign, term in terms))
