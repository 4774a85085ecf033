"""A method's C++ as a tree of statements, with what may differ between copies set apart."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.emit.device.cpp_templates.tokens import (
    AS,
    AS_IS,
    TYPE_SIZES,
    UNUSED,
    spaces_of,
    tokens_of,
)

# The kinds of token that a template parameter can stand for.
TYPE, NUMBER, TRUTH, MODE = "<type>", "<number>", "<truth>", "<mode>"
_DECLARATION = re.compile(
    r"(?!return\b)(?:\[\[\w+\]\] )?(?:\w+ )*\w+(?:<[^=]*?>)? &?(\w+)(?: =|[{(;\[])"
)


class Source(NamedTuple):
    """A method without its name. `body` has indented lines."""

    comments: list[str]
    result: str
    params: list[str]
    body: list[str]
    constants: dict[str, str]  # as a Helper has them

    @property
    def signature(self) -> str:
        return f"{self.result} ({', '.join(self.params)})"


@dataclass
class Slot:
    """A token, with the constants that it is multiplied or divided by: `n` is like `n * 2`."""

    text: str
    kind: str  # with the spaces before it
    unused: bool = False
    factors: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Part:
    """One line, and the block that it opens."""

    text: str
    slots: list[Slot]
    body: list[Statement] | None


@dataclass
class Statement:
    """An `if` has a part for each `else`. `comments` stand before it, with empty lines."""

    comments: list[str]
    parts: list[Part]

    @functools.cached_property
    def shape(self) -> tuple[tuple[str, ...], ...]:
        """Equal for statements that one line of a template can stand for, whatever their blocks."""
        return tuple(tuple(slot.kind for slot in part.slots) for part in self.parts)

    @property
    def declares(self) -> str | None:
        found = self.parts and _DECLARATION.match(self.parts[0].text)
        return found[1] if found else None

    @functools.cached_property
    def words(self) -> set[str]:
        """Of its blocks too."""
        own = {slot.text for part in self.parts for slot in part.slots}
        own |= {f for part in self.parts for s in part.slots for _, f in s.factors}
        return own.union(*(s.words for part in self.parts for s in part.body or ()))


def outline(statement: Statement) -> object:
    """The shapes of `statement` and of all in it."""
    blocks = (tuple(map(outline, part.body or ())) for part in statement.parts)
    return statement.shape, *blocks


def flat(block: Iterable[Statement]) -> Iterator[str]:
    """The lines of code, without comments and margins."""
    for statement in block:
        for part in statement.parts:
            yield part.text
            yield from flat(part.body or ())
        if statement.parts and statement.parts[0].body is not None:
            yield "}"


class Reader:
    """`constants` has the values of the file's named 32-bit integers that are not negative."""

    def __init__(self, constants: dict[str, str]) -> None:
        self.constants = constants
        self._read: dict[str, list[Slot]] = {}  # by line; copies share most lines

    def method(self, source: Source) -> Statement:
        """Its one part is the signature, without a name."""
        head = source.signature
        body, _ = self._block(map(str.strip, source.body))
        return Statement(source.comments, [Part(head, self._slots(head), body)])

    def value(self, word: str) -> int | None:
        word = self.constants.get(word, word)
        return int(word) if word.isdigit() and int(word) < 1 << 31 else None

    def _block(self, lines: Iterator[str]) -> tuple[list[Statement], str]:
        """The statements up to the line that closes their block, and that line."""
        block, comments, end = [], list[str](), "}"
        for line in lines:
            if line.startswith("}"):
                end = line
                break
            if not line or line.startswith("//"):
                comments.append(line)
                continue
            parts = []
            while line != "}":
                body, following = self._block(lines) if line[-1] == "{" else (None, "}")
                parts.append(Part(line, self._slots(line), body))
                line = following
            block.append(Statement(comments, parts))
            comments = []
        return [*block, Statement(comments, [])] if comments else block, end

    def _slots(self, line: str) -> list[Slot]:
        if line in self._read:
            return self._read[line]
        slots = self._read[line] = []
        mark = None  # the spaces before an attribute that the next token has
        for token in tokens_of(line):
            word, spaces = token.strip(), spaces_of(token)
            if word == UNUSED:
                mark = spaces
                continue
            is_member = bool(slots) and slots[-1].kind in (":", ".")
            kind = word if is_member else self._kind(word)
            if kind == NUMBER and len(slots) > 1 and slots[-1].kind in (" *", " /"):
                operator = slots.pop().text
                slots[-1].factors.append((operator, word))
            else:
                slots.append(Slot(word, (mark or spaces) + kind, mark is not None))
            mark = None
        return slots

    def _kind(self, word: str) -> str:
        if self.value(word) is not None:
            return NUMBER
        if word in ("true", "false"):
            return TRUTH
        if word.startswith("RoundMode::"):
            return MODE
        return TYPE if word in TYPE_SIZES else AS if word == AS_IS else word


def sink_constants(block: list[Statement], shared: set[str]) -> None:
    """Moves each buffer and event that is not in `shared` to just before its first use.

    Only some copies have it. So it has to be in the branch that only they take, with its uses.
    """
    for statement in list(block):
        for part in statement.parts:
            sink_constants(part.body or [], shared)
        name = statement.declares
        if name and name not in shared and _is_constant(statement.parts[0].text):
            del block[next(i for i, each in enumerate(block) if each is statement)]
            _declare_before_use(block, statement, name)


def _is_constant(declaration: str) -> bool:
    return bool(re.search(r"^constexpr |= \w+\.GetWithOffset<", declaration))


def _declare_before_use(block: list[Statement], new: Statement, name: str) -> None:
    users = [index for index, each in enumerate(block) if name in each.words]
    if len(users) == 1:
        parts = block[users[0]].parts
        bodies = [p.body for p in parts if any(name in s.words for s in p.body or ())]
        in_head = any(slot.text == name for part in parts for slot in part.slots)
        if len(bodies) == 1 and bodies[0] and not in_head:
            _declare_before_use(bodies[0], new, name)
            return
    block.insert(users[0] if users else 0, new)
