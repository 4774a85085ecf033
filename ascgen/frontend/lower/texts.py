"""Lowers the strings and f-strings of asc.require and asc.print."""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable, Iterator

from ascgen.base.characters import plain_repr
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.operands import snapshot
from ascgen.frontend.lower.values import Value, as_scalar, as_view, known
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid

_CONVERSIONS: dict[int, Callable[[object], str]] = {
    ord("r"): plain_repr,
    ord("a"): ascii,
}


def text_pieces(ctx: Context, text: ast.expr) -> Iterator[str | Value]:
    """The parts of an f-string, or else the one value. What is constant becomes text."""
    for piece in text.values if isinstance(text, ast.JoinedStr) else [text]:
        show: Callable[[object], str] = _plain_str
        if isinstance(piece, ast.FormattedValue):
            if piece.format_spec:
                message = "a message cannot have format specs"
                raise Invalid(message, "write {value}", "syntax")
            show, piece = _CONVERSIONS.get(piece.conversion, show), piece.value
        fixed = known(value := ctx.value(piece))
        yield show(fixed.value) if fixed else value


def printed_parts(ctx: Context, value: str | Value) -> Iterator[str | n.Expr | n.View]:
    if isinstance(value, str):
        yield value
    elif fixed := known(value):
        yield repr(fixed.value)
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield ", " if index else "("
            yield from printed_parts(ctx, item)
        yield ",)" if len(value) == 1 else ")"
    elif isinstance(value, n.Expr) and not isinstance(value, n.Load):
        yield as_scalar(snapshot(ctx, value))
    else:
        yield as_view(snapshot(ctx, as_view(value)))


def _plain_str(value: object) -> str:
    """As `str`, but the same on every Python."""
    if isinstance(value, enum.IntEnum):
        return str(value.value)
    return plain_repr(value) if type(value) in (tuple, list, dict) else str(value)
