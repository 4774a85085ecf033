"""Expressions and views as text: for the IR file, and for messages."""

from __future__ import annotations

import itertools
import json
from collections.abc import Container, Iterable

from ascgen.ir import nodes as n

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


def unused_name(name: str, taken: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name}_{i}" for i in itertools.count(2)))
    return next(each for each in candidates if each not in taken)


def quoted(name: str) -> str:
    name = name.partition(MARK)[0]
    return f"`{name}`" if name in KEYWORDS else name


def string(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.replace("\n", "").isprintable())


def readable(size: n.Expr) -> str:
    """A size or a constraint for a message, without the IR's own punctuation."""
    return spell(size).replace("()", "").replace("`", "")


def spell_all(nodes: Iterable[n.Arg | n.Slice]) -> str:
    return ", ".join(map(spell, nodes))


def spell_shape(shape: Iterable[n.Expr]) -> str:
    return f"[{spell_all(shape)}]"


def spell(node: n.Arg | n.Slice, context: int = 0) -> str:
    """`node` with no more parentheses than an operand at level `context` needs."""
    match node:
        case n.Const(value):
            return repr(value).lower()
        case n.EventRef(name, _, slot):
            return quoted(name) + (f"[{spell(slot)}]" if slot else "")
        case n.Named() | n.Var() | n.Dim() | n.Ref():
            return quoted(node.name)
        case n.Builtin(name):
            return f"{name}()"
        case n.Epoch(window):
            return f"epoch({quoted(window or '')})"
        case n.Measure(view, what, axis):
            return f"{what}({quoted(view)}, {axis})"
        case n.Load(view):
            return f"load({spell(view)})"
        case n.Slice(start, stop, step):
            ends = ":".join(spell(end) if end else "" for end in (start, stop))
            return ends if step == 1 else f"{ends}:{step}"
        case n.Index(base, items):
            return f"{spell(base)}[{spell_all(items)}]"
        case n.Reshape(base, shape):
            return f"{spell(base)}.reshape({spell_all(shape)})"
        case n.Reinterpret(base, dtype):
            return f"{spell(base)}.view({dtype})"
        case n.At(base, rank):
            return f"{spell(base)}.at({spell(rank)})"
    if node.op not in _PRECEDENCE:
        return f"{node.op}({spell_all(node.args)})"
    level = _PRECEDENCE[node.op]
    text = _operation(node, level)
    return f"({text})" if level < context else text


def _operation(node: n.Apply, level: int) -> str:
    match node:
        case n.Apply("if", (condition, a, b)):
            return f"{spell(a, 1)} if {spell(condition, 1)} else {spell(b)}"
        case n.Apply("not", (a,)):
            return f"not {spell(a, level)}"
        case n.Apply("neg", (n.Const() as a,)):
            return f"neg({spell(a)})"  # -1 is a literal
        case n.Apply(op, (a,)):
            return ("-" if op == "neg" else op) + spell(a, _UNARY)
    a, b = node.args
    left = level + 1 if level == _COMPARISON else level
    return f"{spell(a, left)} {node.op} {spell(b, level + 1)}"
