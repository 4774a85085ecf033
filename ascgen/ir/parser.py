"""IR text to a module, with the line and column of whatever is wrong."""

from __future__ import annotations

import re

import lark

from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError, Invalid, Loc, listing
from ascgen.ir.lines import Lines, line_parser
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


def parse(text: str, file: str, arch: Arch, checks: Checks) -> n.Module:
    """The module in `text`, with its names resolved and its types checked."""
    header = re.match(r"(\s*)ascgen ir ([0-9]{1,9})\b", text)
    if header and int(header[2]) != n.VERSION:
        raise Invalid(
            f"this is IR version {header[2]}, and this ascgen reads version {n.VERSION}",
            "use the ascgen release that wrote the file, or a later one",
            "syntax",
        ).at(Loc(file, header[1].count("\n") + 1, len("ascgen ir ") + 1))
    try:
        lines = Lines(text, file)
        try:
            return ModuleReader(lines, file, arch, checks).module()
        except HazardError:
            lines.skip_the_rest()  # an error of syntax comes first, wherever it is
            raise
    except lark.UnexpectedInput as error:
        raise syntax_error(line_parser(), error, text, file) from None


def syntax_error(
    parser: lark.Lark, error: lark.UnexpectedInput, text: str, file: str
) -> HazardError:
    if isinstance(error, lark.UnexpectedCharacters):
        message, hint = f"unexpected character {error.char!r}", ""
    else:
        assert isinstance(error, lark.UnexpectedToken)
        token, names = error.token, error.accepts or error.expected
        first_line = token.partition("\n")[0]
        ends = token.type in ("$END", "_NL")
        found = (
            _TERMINALS[token.type].removeprefix("the ") if ends else f"`{first_line}`"
        )
        spelled = {each.name: f"`{each.pattern.value}`" for each in parser.terminals}
        expected = sorted({_TERMINALS.get(name) or spelled[name] for name in names})
        message = f"unexpected {found}"
        hint = f"expected {listing(expected, 'or')}" if len(expected) <= 8 else ""
    return Invalid(message, hint, "syntax").at(_place(error, text, file))


def _place(error: lark.UnexpectedInput, text: str, file: str) -> Loc:
    token = getattr(error, "token", None)
    if getattr(token, "type", "") != "$END" and error.line > 0:
        return Loc(file, error.line, error.column)
    lines = text.rstrip().split("\n")
    return Loc(file, len(lines), len(lines[-1]) + 1)
