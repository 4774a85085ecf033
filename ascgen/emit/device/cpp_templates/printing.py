"""A merged method as lines of C++."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ascgen.emit.device.cpp_templates.merging import Branch, Column, Common, Item, Line
from ascgen.emit.device.cpp_templates.tokens import plain_casts
from ascgen.emit.text import INDENT, REASON, WIDTH, indented

Spelled = Mapping[Column | Branch, str]


def text_of(line: Line, spelled: Spelled) -> str:
    return "".join(c if isinstance(c, str) else spelled[c] for c in line.cells)


def block_lines(block: list[Item], spelled: Spelled) -> list[str]:
    """Indented, with the comments on lines of their own."""
    lines = [line for item in block for line in _item(item, spelled)]
    return indented(lines[1:] if lines[:1] == [""] else lines)


def finished(lines: list[str]) -> list[str]:
    """With plain casts, and with the reason for a sync after it, where there is room."""
    result: list[str] = []
    for line in lines:
        if not line.lstrip().startswith("//"):
            line, above = plain_casts(line), result[-1].lstrip() if result else ""
            has_room = len(f"{INDENT}{line} {above}") <= WIDTH
            if above.startswith(f"// {REASON}") and line.endswith(";") and has_room:
                line = f"{line} {result.pop().lstrip()}"
        result.append(line)
    return result


def _item(item: Item, spelled: Spelled) -> Iterator[str]:
    if isinstance(item, Common):
        yield from item.comments
        for line in item.lines:
            yield text_of(line, spelled)
            yield from block_lines(line.body or [], spelled)
        if item.lines and item.lines[0].body is not None:
            yield "}"
        return
    yield f"if constexpr ({spelled[item]}) {{"
    yield from block_lines(item.then, spelled)
    match item.otherwise:
        case [Branch() as other]:
            first, *rest = _item(other, spelled)
            yield from (f"}} else {first}", *rest)
        case []:
            yield "}"
        case block:
            yield from ("} else {", *block_lines(block, spelled), "}")
