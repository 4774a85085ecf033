"""Says what differs between copies in terms of template parameters: as few as it can, well named."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ascgen.base.names import TakenNames
from ascgen.emit.device.cpp_templates.constants import (
    Constants,
    Reason,
    numbers,
    reason_for,
)
from ascgen.emit.device.cpp_templates.lines import MODE, NUMBER, TRUTH, TYPE, Reader
from ascgen.emit.device.cpp_templates.merging import (
    Branch,
    Column,
    Common,
    Item,
    items_in,
)
from ascgen.emit.device.cpp_templates.tokens import TYPE_SIZES
from ascgen.emit.names import safe

_DECLARED = {TYPE: "typename", NUMBER: "int32_t", TRUTH: "bool", MODE: "RoundMode"}
_OFFSET, _COUNT = "_AT", "_COUNT"  # end the names of a buffer's figures
# Numbers that only by chance follow the size of a type, by the call that they are in.
_IDS = {
    "SetAndWait": "EVENT",
    "Fail": "MESSAGE",
    "Watch": "WAIT",
    "PollsTooLong": "WAIT",
}
_UNNAMED = "VALUE", "FACTOR", "DIVISOR"  # hints for a number that no line names
_OF_SYNC = (
    r"\W|[0-9]+|(Set|Wait)(Flag|Tracked|AndWait)|PipeBarrier|HardEvent|[A-Z0-9_]+"
)
_NOT_NAMES = "const constexpr if else for while return static_cast maybe_unused".split()


_MOST_PARAMETERS = 12


class TooManyParameters(Exception):
    """The copies would be easier to read than their template."""


@dataclass
class Parameter:
    kind: str
    name: str
    hint: str
    values: dict[int, str]  # for each copy
    unused_by: set[int]  # the copies that never reach its uses

    @property
    def declaration(self) -> str:
        return f"{_DECLARED[self.kind]} {self.name}"


class _Use(NamedTuple):
    """A column, with the text of its line before and after it."""

    column: Column
    before: str
    after: str


class Parameters:
    """`spelled` has the text for each column, and the condition of each branch.

    `templates` has the parameters' names of the templates that may be called.
    """

    def __init__(
        self,
        method: Common,
        constants: Constants,
        reader: Reader,
        taken: Container[str],
        templates: Mapping[str, Sequence[str]],
    ) -> None:
        self._constants, self._reader, self._templates = constants, reader, templates
        self._names = TakenNames(outer=taken)
        self.all: list[Parameter] = []
        self.spelled: dict[Column | Branch, str] = {}
        items = list(items_in([method]))
        # What all copies have comes first, and the lowest offsets: the rest may follow from those.
        uses = sorted(_uses(items), key=lambda use: -len(use.column.values))
        for use in (each for each in uses if each.column.kind == TYPE):
            self.spelled[use.column] = self._type(use)
        for column in (each.column for each in uses if each.column.kind == MODE):
            self.spelled[column] = self._equal_to(column) or self._new(
                MODE, "ROUNDING", column.values
            )
        figures = (each for each in uses if each.column.kind == NUMBER)
        for use in sorted(figures, key=self._order):
            self.spelled[use.column] = self._number(use)
        for use in (each for each in uses if each.column.kind == TRUTH):
            truths = {key: text == "true" for key, text in use.column.values.items()}
            told = self._by_constant(truths)
            self.spelled[use.column] = told or self._flag(truths, self._hint(use))
        branches = [each for each in items if isinstance(each, Branch)]
        self.unexplained: list[Branch] = []  # by a dtype or by a constant argument
        for branch in branches:
            told = self._by_constant(branch.takes) or self._by_type(branch.takes)
            if not told:
                self.unexplained.append(branch)
                alike = (each for each in branches if each.takes == branch.takes)
                told = self._flag(branch.takes, self._flag_name(alike))
            self.spelled[branch] = told

    def _of(self, kind: str) -> list[Parameter]:
        return [each for each in self.all if each.kind == kind]

    def _new(self, kind: str, hint: str, values: Mapping[int, str]) -> str:
        """A copy that never reaches its uses takes another's value."""
        if len(self.all) == _MOST_PARAMETERS:
            raise TooManyParameters
        filler = "false" if kind == TRUTH else next(iter(values.values()))
        every = {key: values.get(key, filler) for key in self._constants}
        name = self._names.new(hint if kind == TYPE else safe(hint))
        self.all.append(Parameter(kind, name, hint, every, every.keys() - values))
        return name

    def _equal_to(self, column: Column) -> str | None:
        """A parameter with these values. One that only other copies use can be given them."""
        known = self._of(column.kind)
        for each in known:
            if column.values.items() <= each.values.items():
                each.unused_by -= column.values.keys()
                return each.name
        for each in known:
            if column.values.keys() <= each.unused_by:
                each.values |= column.values
                each.unused_by -= column.values.keys()
                return each.name
        return None

    def _type(self, use: _Use) -> str:
        if name := self._equal_to(use.column):
            return name
        hint = "T"
        if self._of(TYPE):
            holder = re.match(r">? &?(\w+)", use.after)
            hint = self._passed_as(use) or "T"
            hint = holder[1].title().replace("_", "") + "T" if holder else hint
            hint = "U" if hint == "T" else hint
        return self._new(TYPE, hint, use.column.values)

    def _values(self, texts: Mapping[int, str]) -> dict[int, int]:
        return {key: self._reader.value(text) or 0 for key, text in texts.items()}

    def _order(self, use: _Use) -> tuple[int, int]:
        return -len(use.column.values), sum(self._values(use.column.values).values())

    def _number(self, use: _Use) -> str:
        values, hint = self._values(use.column.values), self._hint(use)
        if len(set(values.values())) == 1:
            return next(iter(use.column.values.values()))
        for reason in numbers(self._constants):
            is_id = hint.endswith((_OFFSET, "_ID", *_IDS.values()))
            if not is_id and values.items() <= self._values(reason.values).items():
                return self._parameter_for(reason)
        formula = next(self._formulas(values, hint), None)
        if formula is None:
            return self._new(NUMBER, hint, use.column.values)
        stands_alone = re.search(r"([(\[,]|\w<| =) ?$", use.before) and re.match(
            r"[,;)\]>]", use.after
        )
        return formula if stands_alone or " " not in formula else f"({formula})"

    def _formulas(self, values: dict[int, int], hint: str) -> Iterator[str]:
        """Ways to say `values` with the parameters that there are."""
        is_offset = hint.endswith(_OFFSET)
        # sizeof is unsigned, so it is only for the figures of a buffer.
        size = "sizeof({})" if hint.endswith((_OFFSET, _COUNT)) else "SizeOf<{}>"
        sized = {
            size.format(each.name): {
                key: TYPE_SIZES[each.values[key]] for key in values
            }
            for each in self._of(TYPE)
            if not hint.endswith(("_ID", *_IDS.values()))
        }
        for size, sizes in sized.items():
            if len(products := {v * sizes[key] for key, v in values.items()}) == 1:
                yield f"{products.pop()} / {size}"
            if (line := _line(values, sizes)) and (is_offset or line[0] == 0):
                yield _sum("", *line, size)
        for each in self._of(NUMBER):
            base = self._values(each.values)
            rest = {key: value - base[key] for key, value in values.items()}
            gaps = set(rest.values())
            is_plain = not each.hint.endswith((_OFFSET, _COUNT, "_ID", *_IDS.values()))
            if gaps == {0} and (each.hint == hint or (hint in _UNNAMED and is_plain)):
                yield each.name
            if is_offset and each.hint.endswith(_OFFSET) and min(gaps) >= 0:
                if len(gaps) == 1:
                    yield _sum(each.name, gaps.pop(), 0, "")
                for size, sizes in sized.items():
                    if line := _line(rest, sizes):
                        yield _sum(each.name, *line, size)

    def _passed_as(self, use: _Use) -> str | None:
        """The parameter of another template that a column is the argument for."""
        if called := re.search(r"(\w+)<((?:[^<>(),]*, )*)$", use.before):
            names = self._templates.get(called[1], ())
            if (index := called[2].count(",")) < len(names):
                return names[index]
        return None

    def _hint(self, use: _Use) -> str:
        """A name for a column, from the line that it is in."""
        if name := self._passed_as(use):
            return name
        texts = list(use.column.values.values())
        if all(map(str.isidentifier, texts)) and use.column.kind == NUMBER:
            start = os.path.commonprefix([text.split("_") for text in texts])
            end = os.path.commonprefix([text.split("_")[::-1] for text in texts])
            if words := dict.fromkeys([*start, *end[::-1]]):
                return "_".join([*words, "VALUE"]).upper()
        if target := re.search(r"(\w+) [-+*/&|^]?= ", use.before):
            name = target[1].upper()
            if ".GetWithOffset<" in use.before:
                return name + (_OFFSET if use.after == ");" else _COUNT)
            if use.before.endswith("= ") and use.after == ";":
                return f"{name}_ID" if "constexpr " in use.before else name
        if first := re.match(r"(?:if \()?(\w+)(?:<.*>)?\($", use.before):
            return _IDS.get(first[1], "VALUE")
        if use.column.kind == TRUTH:
            return "FLAG"
        return {"* ": "FACTOR", "/ ": "DIVISOR"}.get(use.before[-2:], "VALUE")

    def _parameter_for(self, reason: Reason) -> str:
        for each in self._of(reason.kind):
            if (each.hint, each.values) == (reason.name, reason.values):
                return each.name
        return self._new(reason.kind, reason.name, reason.values)

    def _by_constant(self, truths: Mapping[int, bool]) -> str | None:
        reason = reason_for(truths, self._constants)
        return reason.test.format(self._parameter_for(reason)) if reason else None

    def _by_type(self, truths: Mapping[int, bool]) -> str | None:
        for each in self._of(TYPE):
            yes, no = (
                {each.values[key] for key in truths if truths[key] == side}
                for side in (True, False)
            )
            if yes & no:
                continue
            tests = [f"SameType<{each.name}, {name}>" for name in sorted(yes)]
            sizes = {TYPE_SIZES[name] for name in yes}
            if len(yes) == 1:
                return tests[0]
            if len(no) == 1:
                return f"!SameType<{each.name}, {no.pop()}>"
            if len(sizes) == 1 and sizes.isdisjoint(TYPE_SIZES[name] for name in no):
                return f"sizeof({each.name}) == {sizes.pop()}"
            return " || ".join(tests)
        return None

    def _flag_name(self, branches: Iterable[Branch]) -> str:
        """After a helper that only these branches call, or else the first thing that only they have."""
        words = [word for branch in branches for word in branch.words]
        if words and all(re.fullmatch(_OF_SYNC, word) for word in words):
            return "WITH_SYNC"
        for word in sorted(words, key=lambda word: word not in self._templates):
            plain = word in _NOT_NAMES or word in TYPE_SIZES or word.endswith("Tensor")
            if word.isidentifier() and not plain:
                return "WITH_" + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).upper()
        return "WITH_BRANCH"

    def _flag(self, truths: Mapping[int, bool], hint: str) -> str:
        for each, sign in itertools.product(self._of(TRUTH), ("", "!")):
            wanted = "false" if sign else "true"
            if all((each.values[key] == wanted) == truths[key] for key in truths):
                return sign + each.name
        texts = {key: str(truth).lower() for key, truth in truths.items()}
        return self._new(TRUTH, hint, texts)


def _uses(items: list[Item]) -> Iterator[_Use]:
    for line in (line for i in items if isinstance(i, Common) for line in i.lines):
        texts = [
            cell if isinstance(cell, str) else next(iter(cell.values.values()))
            for cell in line.cells
        ]
        for at, cell in enumerate(line.cells):
            if isinstance(cell, Column):
                # Only what is near matters, and a line can be very long.
                before, after = texts[max(at - 80, 0) : at], texts[at + 1 : at + 9]
                yield _Use(cell, "".join(before), "".join(after))


def _line(values: dict[int, int], sizes: dict[int, int]) -> tuple[int, int] | None:
    """`a` and `b`, if each value is `a + b * size`, and neither is negative."""
    points = sorted({(sizes[key], value) for key, value in values.items()})
    (x, y), (far_x, far_y) = points[0], points[-1]
    b = (far_y - y) // (far_x - x) if far_x > x else 0
    a = y - b * x
    fits = all(value == a + b * size for size, value in points)
    return (a, b) if fits and a >= 0 and b > 0 else None


def _sum(base: str, a: int, b: int, size: str) -> str:
    scaled = "" if b == 0 else size if b == 1 else f"{b} * {size}"
    return " + ".join(filter(None, [base, str(a) if a else "", scaled]))
