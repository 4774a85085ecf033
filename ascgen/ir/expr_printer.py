"""Expressions and views as text: for the IR file, and for messages."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ascgen.base.characters import is_plain
from ascgen.ir import nodes as n
from ascgen.sizes.nodes import CUBE

# A user's name that is one of these is written in backquotes.
KEYWORDS = frozenset(
    """and ascgen at barrier because break buffer call const constrain continue cores
    default dim doc else event false flags for func gm id if in inf inout ir kernel let
    max min multiple_of nan not or out profile program range ranks_per_server readonly require return
    set shared source store strides symmetric sync true ub view wait while window workspace
    """.split()
)
# Until the front end knows every name, those of the file's level end in this and a number.
MARK = "#"
_LEVELS = ["if", "or", "and", "not", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -"]
_LEVELS += ["* / // %", "neg ~"]
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_COMPARISON, _UNARY = _PRECEDENCE["<"], _PRECEDENCE["neg"]


def quoted(name: str) -> str:
    name = name.partition(MARK)[0]
    return f"`{name}`" if name in KEYWORDS else name


def string(text: str) -> str:
    return json.dumps(text, ensure_ascii=not is_plain(text.replace("\n", "")))


class _Notation:
    """How the user wrote it, or with `exact` how the IR file does."""

    def __init__(self, exact: bool) -> None:
        self.exact = exact

    def all(self, nodes: Iterable[n.Arg | n.Item]) -> str:
        return ", ".join(map(self.one, nodes))

    def shape(self, shape: Iterable[n.Expr]) -> str:
        return f"[{self.all(shape)}]"

    def one(self, node: n.Arg | n.Item, context: int = 0) -> str:
        """`node` with no more parentheses than an operand at level `context` needs."""
        match node:
            case n.Const(value):
                return repr(value).lower() if self.exact else repr(value)
            case n.EventRef(name, _, slot):
                return self._name(name) + (f"[{self.one(slot)}]" if slot else "")
            case n.Named() | n.Var() | n.Dim() | n.Ref():
                return self._name(node.name)
            case n.Builtin(name):
                return f"{name}()"
            case n.OnCore(kind):
                return f"on_{kind}()"
            case n.Epoch(window):
                return f"epoch({self._name(window or '')})"
            case n.Given(name):
                own = self._name(name)
                return f"given({own})" if self.exact else f"({own} is not None)"
            case n.Measure(view, what, axis) if self.exact or what != "shape":
                return f"{what}({self._name(view)}, {axis})"
            case n.Measure(view, _, axis):
                return f"{self._name(view)}.shape[{axis}]"
            case n.Load(view):
                return f"load({self.one(view)})" if self.exact else self.one(view)
            case n.Slice(start, stop, step):
                ends = ":".join(self.one(end) if end else "" for end in (start, stop))
                return ends if step == 1 else f"{ends}:{step}"
            case None:
                return "newaxis()" if self.exact else "None"
            case n.Index(base, items):
                return f"{self.one(base)}[{self.all(items)}]"
            case n.Reshape(base, shape):
                return f"{self.one(base)}.reshape({self.all(shape)})"
            case n.Reinterpret(base, dtype):
                return f"{self.one(base)}.view({dtype})"
            case n.At(base, rank):
                return f"{self.one(base)}.at({self.one(rank)})"
        assert isinstance(node, n.Apply)
        if node is CUBE and not self.exact:
            return "cube()"
        if node.op not in _PRECEDENCE:
            return f"{node.op}({self.all(node.args)})"
        level = _PRECEDENCE[node.op]
        text = self._operation(node, level)
        return f"({text})" if level < context else text

    def _name(self, name: str) -> str:
        return quoted(name) if self.exact else name.partition(MARK)[0]

    def _operation(self, node: n.Apply, level: int) -> str:
        match node:
            case n.Apply("if", (test, a, b)):
                return f"{self.one(a, 1)} if {self.one(test, 1)} else {self.one(b)}"
            case n.Apply("not", (a,)):
                return f"not {self.one(a, level)}"
            case n.Apply("neg", (n.Const() as a,)) if self.exact:
                return f"neg({self.one(a)})"  # -1 is a literal
            case n.Apply(op, (a,)):
                return ("-" if op == "neg" else op) + self.one(a, _UNARY)
        a, b = node.args
        left = level + 1 if level == _COMPARISON else level
        return f"{self.one(a, left)} {node.op} {self.one(b, level + 1)}"


EXACT, _PLAIN = _Notation(exact=True), _Notation(exact=False)
as_text, shape_text = _PLAIN.one, _PLAIN.shape


def readable(size: n.Expr) -> str:
    """A size or a constraint for a message, with the names that a launch gives."""
    return as_text(size).replace("()", "")
