"""Loads an element once, where the C++ of a statement would load it several times.

A load that the statement always makes moves to a variable before it. One behind `and`, `or` or
`if` stays behind its guard, which may be what keeps it in bounds.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from ascgen.emit.device import integers
from ascgen.emit.device.values import Values
from ascgen.emit.expressions import Code
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.scalars import type_of
from ascgen.ir.walk import children, find, head


class Loads:
    def __init__(self, values: Values) -> None:
        self._values = values
        self.live: list[str] = []  # the variables of the blocks that are open
        self._declared: dict[str, str] = {}  # for the guarded loads of one statement

    def once(
        self, stmt: n.Stmt, write: Callable[[], list[str]]
    ) -> tuple[list[str], list[str]]:
        """The lines that have to come first, and those of `write`, for `stmt` without its blocks."""
        values, lines = self._values, write()
        if not (loads := list(find(head(stmt), n.Load))):
            return [], lines
        first = [self._hoisted(each) for each in self._repeated(stmt, lines)]
        repeats = Counter(each for each in loads if each not in values.spelled)
        if guarded := max(repeats.values(), default=0) > 1:
            values.lazily = self._lazily
        if first or guarded:
            lines = write()
        words = set(re.findall(r"\w+", " ".join(lines))) if self._declared else ()
        first += [line for name, line in self._declared.items() if name in words]
        self._declared = {}
        values.lazily = values.applied
        for load in loads:
            values.spelled.pop(load, None)
        return first, lines

    def _repeated(self, stmt: n.Stmt, lines: list[str]) -> list[list[n.Load]]:
        """Those that are always made and are in `lines` twice, or in a loop. Inner ones come first.

        The text decides, since a view's offset and its length can both have one load of the IR.
        """
        by_text: dict[str, list[n.Load]] = defaultdict(list)
        for load in find(head(stmt), n.Load):
            by_text[self._values.text(load)].append(load)
        certain, text, found = set(_certain(head(stmt))), "\n".join(lines), []
        if isinstance(stmt, n.Op) and any(line.startswith("for (") for line in lines):
            text *= 2
        for own in sorted(by_text, key=len, reverse=True):
            if text.count(own) > 1 and not certain.isdisjoint(by_text[own]):
                text = text.replace(own, "") + own
                found.append(by_text[own])
        return found[::-1]

    def _hoisted(self, same: list[n.Load]) -> str:
        kind, name, value = self._variable(same[0])
        self._values.spelled |= dict.fromkeys(same, self._values.spelled[same[0]])
        return f"const {kind} {name} = {value};"

    def _variable(self, load: n.Load) -> tuple[str, str, str]:
        """The type, name and value of a new variable, which stands for `load` from now on."""
        values, hint, count = self._values, f"{views.root(load.view).name}_value", 0
        while (name := values.names.of(hint, ("loaded", hint, count))) in self.live:
            count += 1
        self.live.append(name)
        code = values.code(load)
        values.spelled[load] = Code(name, narrow=code.narrow)
        return integers.scalar_type(type_of(load), code.narrow), name, code.text

    def _lazily(self, expr: n.Apply) -> Code:
        first, *rest = expr.args
        # In `a and b and c`, what b loads is there for c.
        while expr.op != "if" and isinstance(first, n.Apply) and first.op == expr.op:
            rest = [n.Apply(expr.op, (first.args[1], rest[0]))]
            first = first.args[0]
        values = self._values
        args = [values.code(first), *map(self._guarded, rest)]
        whole = n.Apply(expr.op, (first, *rest))
        return integers.applied(whole, args, values.facts, values.casts)

    def _guarded(self, operand: n.Expr) -> Code:
        """An operand that may not be evaluated. It starts by loading what it needs twice."""
        values, counts, own = self._values, Counter(find(operand, n.Load)), {}
        for load in dict.fromkeys(_certain(operand)):
            if counts[load] > 1 and load not in values.spelled:
                kind, name, value = self._variable(load)
                self._declared[name] = f"{kind} {name}{{}};"
                own[load] = f"{name} = {value}"
        code = values.code(operand)
        for load in own:
            del values.spelled[load]
        if not own:
            return code
        return Code(f"({', '.join([*own.values(), code.text])})", narrow=code.narrow)


def _certain(node: object) -> Iterator[n.Load]:
    """The loads that every evaluation of `node` makes, inner ones first."""
    parts = list(children(node))
    if isinstance(node, n.Apply) and node.op in ("and", "or", "if"):
        parts = parts[:1]
    elif isinstance(node, n.Require):
        parts = [node.condition]
    for part in parts:
        yield from _certain(part)
    if isinstance(node, n.Load):
        yield node
