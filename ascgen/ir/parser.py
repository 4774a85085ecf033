"""IR text to a module, with the line and column of whatever is wrong."""

from __future__ import annotations

import functools
import io
import re
from pathlib import Path

import lark

from ascgen.base.cache import cached
from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError, Invalid, Loc, listing
from ascgen.ir.read_module import Checks, ModuleReader

_TERMINALS = {
    "$END": "the end of the file",
    "_NL": "the end of the line",
    "COMMENT": "a comment",
    "FLOAT": "a number",
    "INT": "a number",
    "NAME": "a name",
    "OP": "an operation",
    "_PRINT": "an operation",
    "_DISTINCT": "an operation",
    "STRING": "a string",
}


def lark_parser(grammar: str, name: str, spans: bool = True) -> lark.Lark:
    """`name` is that of its tables in the cache. With `spans`, each tree knows where it stands."""

    def saved() -> bytes:
        data = io.BytesIO()
        lark.Lark(grammar, parser="lalr", propagate_positions=spans).save(data)
        return data.getvalue()

    # Lark's own cache unpickles an entry without checking that it is whole.
    source = lark.__version__, grammar, spans
    return lark.Lark.load(io.BytesIO(cached(name, source, saved)))


@functools.cache
def _parser(spans: bool) -> lark.Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text("utf-8")
    return lark_parser(grammar, "grammar", spans)


def parse(
    text: str, file: str, arch: Arch, checks: Checks, columns: bool = True
) -> n.Module:
    """The module in `text`, with its names resolved and its types checked.

    Without `columns` it is quicker, and only the line of an error is exact.
    """
    header = re.match(r"(\s*)ascgen ir ([0-9]{1,9})\b", text)
    if header and int(header[2]) != n.VERSION:
        raise Invalid(
            f"this is IR version {header[2]}, and this ascgen reads version {n.VERSION}",
            "use the ascgen release that wrote the file, or a later one",
            "syntax",
        ).at(Loc(file, header[1].count("\n") + 1, len("ascgen ir ") + 1))
    try:
        tree = _parser(columns).parse(text + "\n")
        return ModuleReader(file, arch, checks).module(tree)
    except lark.UnexpectedInput as error:
        raise syntax_error(_parser(columns), error, text, file) from None


def syntax_error(
    parser: lark.Lark, error: lark.UnexpectedInput, text: str, file: str
) -> HazardError:
    if isinstance(error, lark.UnexpectedCharacters):
        message, hint = f"unexpected character {error.char!r}", ""
    else:
        assert isinstance(error, lark.UnexpectedToken)
        token, names = error.token, error.accepts or error.expected
        ends = token.type in ("$END", "_NL")
        found = _TERMINALS[token.type].removeprefix("the ") if ends else f"`{token}`"
        spelled = {each.name: f"`{each.pattern.value}`" for each in parser.terminals}
        expected = sorted({_TERMINALS.get(name) or spelled[name] for name in names})
        message = f"unexpected {found}"
        hint = f"expected {listing(expected, 'or')}" if len(expected) <= 8 else ""
    return Invalid(message, hint, "syntax").at(_place(error, text, file))


def _place(error: lark.UnexpectedInput, text: str, file: str) -> Loc:
    token = getattr(error, "token", None)
    if error.line > 0 and getattr(token, "type", "") != "$END":
        return Loc(file, error.line, error.column)
    lines = text.rstrip().split("\n")
    return Loc(file, len(lines), len(lines[-1]) + 1)
