"""What ascgen tells the user about a kernel, and how that is printed."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ascgen.hw.parts import Pipe

CODES = (
    "pipe-race",
    "core-race",
    "rank-race",
    "deadlock",
    "lost-signal",
    "event-misuse",
    "handoff-misuse",
    "stale-cache",
    "false-sharing",
    "uninitialized",
    "out-of-bounds",
    "misaligned",
    "tile-shape",
    "not-distinct",
    "ub-overflow",
    "int-overflow",
    "unreachable-peer",
    "unsupported-chip",
    "slot-race",
    "mbuf-leak",
    "mbuf-misuse",
    "requirement",
    "wrong-value",
    "unchecked",
    "type",
    "syntax",
)

LIBRARY = "ascgen/lib/"
_MAX_SHOWN = 16 << 20  # bytes of a file that reports quote
_LIBRARY_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "lib")


@dataclass(frozen=True, slots=True)
class Loc:
    """A place in a file. Columns count characters from 1; 0 means the whole line."""

    file: str
    line: int
    column: int = field(default=0, compare=False)
    width: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Label:
    """An `aside` only may explain the finding, so it does not tell two findings apart."""

    loc: Loc
    message: str = ""
    aside: bool = False

    @property
    def file(self) -> str:
        return self.loc.file

    @property
    def line(self) -> int:
        return self.loc.line


class SyncFix(NamedTuple):
    """A sync, or a barrier, that a kernel lacks before `loc`."""

    loc: Loc
    src: Pipe
    dst: Pipe


@dataclass(frozen=True)
class Diagnostic:
    """One finding. `loc` is the main place, and `related` holds the others."""

    code: str
    message: str
    loc: Loc
    label: str = ""
    related: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    help: str = ""
    case: str = ""
    severity: str = "error"
    ranks: tuple[int, ...] = ()  # on which a requirement failed
    # For a finding of the search: the command that repeats it, and a case that does.
    replay: str = ""
    paste: str = ""
    # For a race: the sync that `help` advises, and all that are known to end it.
    fix: SyncFix | None = field(default=None, repr=False, compare=False)
    fixed_by: frozenset[SyncFix] = field(default=frozenset(), repr=False, compare=False)
    # The only files whose lines it may show, if its places come from an IR file.
    quotable: frozenset[str] | None = field(default=None, repr=False, compare=False)

    def on_chip(self, name: str, *advice: str) -> Diagnostic:
        """Names the chip that lacks something, since the stages know only its architecture."""
        if self.code != "unsupported-chip":
            return self
        note = "; ".join([f"the chip is {name}", *advice])
        return replace(self, notes=(*self.notes, note))

    @property
    def file(self) -> str:
        return self.loc.file

    @property
    def line(self) -> int:
        return self.loc.line

    @property
    def key(self) -> tuple[str, frozenset[Loc]]:
        """Findings with one key are one report: the same code and pair of lines."""
        places = [self.loc, *(each.loc for each in self.related[:1] if not each.aside)]
        return self.code, frozenset(places)

    def with_paths(self, path_of: Callable[[str], str]) -> Diagnostic:
        def move(loc: Loc) -> Loc:
            return replace(loc, file=path_of(loc.file))

        related = tuple(replace(each, loc=move(each.loc)) for each in self.related)
        return replace(self, loc=move(self.loc), related=related)

    def as_json(self) -> dict[str, Any]:
        repeats = {"replay": self.replay, "paste": self.paste}
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "file": self.file,
            "line": self.line,
            "related": [
                {"file": each.file, "line": each.line, "message": each.message}
                for each in self.related
            ],
        } | {key: text for key, text in repeats.items() if text}

    def __str__(self) -> str:
        labels = [Label(self.loc, self.label), *self.related]
        margin = max(len(str(label.line)) for label in labels)
        lines = [f"{self.severity}[{self.code}]: {self.message}"]
        file = None
        for label in labels:
            source = quoted_line(label.loc, self.quotable).rstrip()
            if label.file != file or not source:
                file = label.file
                column = f":{label.loc.column}" if label.loc.column else ""
                tail = f": {label.message}" if label.message and not source else ""
                lines.append(f"{' ' * margin}--> {file}:{label.line}{column}{tail}")
            if source:
                lines += _excerpt(source, label, margin)
        lines += [f"note: {note}" for note in self.notes]
        if self.help:
            lines.append(f"help: {self.help}")
        if self.case:
            lines.append(f"case: {self.case}")
        if self.replay:
            lines.append(f"replay: {self.replay}")
        if self.paste:
            lines += ["as a case to paste:", self.paste]
        return "\n".join(lines)


def shown_name(file: str) -> str:
    """`file`, or for one of the library, a name that is the same wherever ascgen is installed."""
    folder, name = os.path.split(file)
    return LIBRARY + name if folder == _LIBRARY_FOLDER else file


def is_library(file: str) -> bool:
    return bool(re.fullmatch(rf"{LIBRARY}\w+\.py", file))


def quoted_line(loc: Loc, quotable: Container[str] | None = None) -> str:
    """The text at `loc`. With `quotable`, only in those files and in the library."""
    if quotable is None or loc.file in quotable or is_library(loc.file):
        return "".join(source_lines(loc.file)[max(loc.line - 1, 0) : loc.line])
    return ""


def source_lines(file: str, home: dict[str, Any] | None = None) -> list[str]:
    """The lines of `file`, or none if it is not text. `home` is its module's globals."""
    if is_library(file):
        file = os.path.join(_LIBRARY_FOLDER, file.removeprefix(LIBRARY))
    try:
        # An IR file can name any path as its source, and a pipe or a device may never end.
        if os.path.exists(file):
            if not os.path.isfile(file) or os.path.getsize(file) > _MAX_SHOWN:
                return []
        return linecache.getlines(file, home)
    except (SyntaxError, ValueError, LookupError):
        return []


def _excerpt(source: str, label: Label, margin: int) -> list[str]:
    source = "".join(c if c.isprintable() or c == "\u3000" else " " for c in source)
    if label.loc.column:
        start = label.loc.column - 1
        marked = source[start : start + max(label.loc.width, 1)]
    else:
        start = len(source) - len(source.lstrip())
        marked = source[start:].split("  #")[0].rstrip()
    carets = " " * _cells(source[:start]) + "^" * max(_cells(marked), 1)
    return [
        f"{label.line:>{margin}} | {source}",
        f"{'':>{margin}} | {carets} {label.message}".rstrip(),
    ]


def _cells(text: str) -> int:
    """How wide a terminal draws `text`."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


class HazardError(Exception):
    """Something is wrong with a kernel or its inputs. `diagnostics` says what."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, by_cause(self.diagnostics)))


class Invalid(Exception):
    """A broken rule, raised by code that does not know where in the source it is."""

    def __init__(self, message: str, help: str = "", code: str = "type") -> None:
        super().__init__(message)
        self.message, self.help, self.code = message, help, code

    def at(self, loc: Loc) -> HazardError:
        return HazardError([Diagnostic(self.code, self.message, loc, help=self.help)])


@contextlib.contextmanager
def blaming(loc: Loc) -> Iterator[None]:
    """A rule that is broken inside the block is reported at `loc`."""
    try:
        yield
    except Invalid as error:
        raise error.at(loc) from None


def distinct(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    first: dict[object, Diagnostic] = {}
    for diagnostic in diagnostics:
        first.setdefault(diagnostic.key, diagnostic)
    return list(first.values())


def by_cause(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """For a reader: a race that the advice of another report ends too is only a note of that one."""
    shown = dict(enumerate(diagnostics))
    fixes: dict[SyncFix | None, set[int]] = {}
    for index, each in shown.items():
        for fix in each.fixed_by:
            fixes.setdefault(fix, set()).add(index)
    left = set(shown)
    while leaders := sorted(i for i in left if shown[i].fix):
        first = max(leaders, key=lambda index: len(fixes[shown[index].fix] & left))
        leader = shown[first]
        same = sorted(fixes[leader.fix] & left - {first})
        left -= {first, *same}
        pairs = dict.fromkeys(_pair(shown.pop(index), leader.file) for index in same)
        pairs.pop(_pair(leader, leader.file), None)
        if pairs:
            lines = "; ".join(pairs)
            note = f"the same cause gives {counted(len(pairs), 'more race')}, between {lines}"
            shown[first] = replace(leader, notes=(*leader.notes, note))
    return list(shown.values())


def _pair(race: Diagnostic, home: str) -> str:
    places = [race.loc, *(label.loc for label in race.related[:1])]
    lines = [
        str(each.line) if each.file == home else f"{each.line} of {each.file}"
        for each in sorted(places, key=lambda loc: loc.line)
    ]
    if len(set(lines)) == 1:
        return f"line {lines[0]} and itself"
    return f"lines {listing(lines)}"


def listing(items: Sequence[object], last: str = "and") -> str:
    """`a, b and c`."""
    words = [str(item) for item in items]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("is"):
        return f"{count} {noun[:-2]}es"
    return f"{count} {noun}{'es' if noun.endswith(('ch', 'x')) else 's'}"


def suggestion(word: str, choices: Iterable[str], prefix: str = "") -> str:
    """Only for a typo: other capitals, one slip, or two slips in a long word."""
    most, found = 2 if len(word) >= 8 else 1, []
    for name in choices:
        if abs(len(name) - len(word)) <= most:
            slips = _slips(word.lower(), name.lower(), most)
            if slips <= most and 2 * slips < max(len(name), len(word)):
                found.append((slips, _slips(word, name, most), name))
    return f"did you mean {prefix}{min(found)[-1]}?" if found else ""


def _slips(a: str, b: str, most: int) -> int:
    """The letters to add, drop, change or swap to get from `a` to `b`, or else `most + 1`."""
    same = len(os.path.commonprefix([a, b]))
    a, b = a[same:], b[same:]
    if a == b or not most:
        return int(a != b)
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:])]
    if a[:2] == b[:2][::-1]:
        rests.append((a[2:], b[2:]))
    return 1 + min(_slips(*each, most - 1) for each in rests)
