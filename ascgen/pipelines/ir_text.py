"""Pipelines as IR text, and back."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import lark

from ascgen.ir.diagnostics import Invalid, Loc, suggestion
from ascgen.ir.lines import Node, lark_parser
from ascgen.ir.parser import syntax_error
from ascgen.ir.printer import place_mark
from ascgen.ir.read_values import text_of
from ascgen.ir.types import DTYPES
from ascgen.pipelines.nodes import Name, Pipeline, Step, Stream, TensorType
from ascgen.pipelines.tasks import GE_DTYPES

_INDENT = "    "


def print_pipelines(pipelines: Iterable[Pipeline], source: str) -> str:
    """The text that follows the kernels of `source`."""
    return "".join(
        "\n" + "".join(f"{line}\n" for line in _lines(each, source))
        for each in pipelines
    )


def _lines(pipeline: Pipeline, source: str) -> Iterator[str]:
    yield f"pipeline {pipeline.name} {{{place_mark(pipeline.loc, source)}"
    for step in pipeline.declarations:
        yield _INDENT + step.text + place_mark(step.loc, source)
    for stream in pipeline.streams:
        yield f"{_INDENT}{stream.name} = stream {{{place_mark(stream.loc, source)}"
        for task in stream.tasks:
            yield 2 * _INDENT + task.text + place_mark(task.loc, source)
        yield _INDENT + "}"
    yield "}"


@functools.cache
def _parser() -> lark.Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text("utf-8")
    return lark_parser(grammar, "pipelines", propagate_positions=True)


def parse_pipelines(text: str, file: str, source: str) -> tuple[Pipeline, ...]:
    """Only the syntax is checked. `file` holds the text, and a bare `@line` is in `source`."""
    try:
        tree: Node = _parser().parse(text + "\n")
    except lark.UnexpectedInput as error:
        raise syntax_error(_parser(), error, text, file) from None
    return tuple(map(_Reader(file, source).pipeline, tree.children))


class _Reader:
    def __init__(self, file: str, source: str) -> None:
        self.file, self.source = file, source

    def pipeline(self, node: Node) -> Pipeline:
        name, mark, *lines = node.children
        return Pipeline(
            str(name),
            tuple(self._step(line) for line in lines if line.data == "step"),
            tuple(self._stream(line) for line in lines if line.data == "stream"),
            self._loc(mark, node),
        )

    def _stream(self, node: Node) -> Stream:
        names, mark, *lines = node.children
        if len(names.children) != 1:
            raise self._refused("a stream has one name", names.children[1])
        name = str(names.children[0])
        tasks = tuple(self._step(line, name) for line in lines)
        return Stream(name, tasks, self._loc(mark, node))

    def _step(self, node: Node, stream: str = "") -> Step:
        names, op, arguments, mark = node.children
        results = tuple(map(str, names.children)) if names else ()
        args = self._arguments(arguments)
        return Step(str(op), args, results, self._loc(mark, node), stream)

    def _arguments(self, node: Node, depth: int = 0) -> dict[str, Any]:
        args: dict[str, Any] = {}
        for name, value in (each.children for each in node.children):
            if name in args:
                raise self._refused(f"{name} is given twice", name)
            args[str(name)] = self._value(value, depth)
        return args

    def _value(self, node: Node, depth: int) -> Any:
        first = node.children[0]
        if depth and node.data in ("values", "table"):
            raise self._refused("a list cannot hold a list", node.meta)
        match node.data:
            case "integer":
                return int(first)
            case "real":
                return float(first)
            case "name":
                return Name(first)
            case "text":
                return self._text(first)
            case "values":
                return tuple(self._value(each, 1) for each in first.children)
            case "table":
                return self._arguments(first, 1)
        if first not in DTYPES:
            hint = suggestion(first, GE_DTYPES)
            raise self._refused(f"there is no dtype {first}", first, hint)
        if first not in GE_DTYPES:
            raise self._refused(
                f"a pipeline cannot pass {first}", first, "pass its bits as u8"
            )
        return TensorType(DTYPES[first], tuple(map(int, node.children[1].children)))

    def _text(self, token: lark.Token) -> str:
        try:
            return text_of(token)
        except Invalid as error:
            raise self._refused(error.message, token) from None

    def _loc(self, mark: Node | None, node: Node) -> Loc:
        if mark is None:
            return Loc(self.file, node.meta.line)
        file, line = mark.children
        if int(line) < 1:
            raise self._refused("lines count from 1", line)
        return Loc(self._text(file) if file else self.source, int(line))

    def _refused(self, message: str, place: Any, hint: str = "") -> Exception:
        loc = Loc(self.file, place.line, place.column)
        return Invalid(message, hint, "syntax").at(loc)
