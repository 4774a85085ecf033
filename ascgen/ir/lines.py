"""Parses IR text one line at a time. The tree of a whole file would take a thousand times its size."""

from __future__ import annotations

import functools
import io
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import lark

from ascgen.base.cache import cached
from ascgen.ir.diagnostics import Invalid, Loc
from ascgen.ir.limits import MAX_TOKENS


class Node(Protocol):
    """A Lark tree. The grammar says which of its children are tokens, trees or None."""

    data: str
    children: list[Any]

    @property
    def meta(self) -> Any: ...


def lark_parser(grammar: str, name: str, **options: Any) -> lark.Lark:
    """`name` is that of its tables in the cache."""

    def saved() -> bytes:
        data = io.BytesIO()
        lark.Lark(grammar, parser="lalr", **options).save(data)
        return data.getvalue()

    # Lark's own cache unpickles an entry without checking that it is whole.
    source = lark.__version__, grammar, options
    return lark.Lark.load(io.BytesIO(cached(name, source, saved)))


class _Finished(threading.local):
    """The trees that Lark has finished in this thread, and that nobody has taken yet."""

    def __init__(self) -> None:
        self.trees: list[Node] = []


_FINISHED = _Finished()


class _Callbacks:
    """Lark calls these in place of making a tree for the grammar's rule of that name."""

    @staticmethod
    def line(children: list[Node]) -> None:
        _FINISHED.trees += children

    @staticmethod
    def block(_: object) -> None:
        _FINISHED.trees.append(lark.Tree("end", []))


@functools.cache
def line_parser(spans: bool = False) -> lark.Lark:
    """With `spans`, each tree knows its columns."""
    grammar = Path(__file__).with_name("grammar.lark").read_text("utf-8")
    options = {"propagate_positions": spans, "transformer": _Callbacks}
    return lark_parser(grammar, "grammar", **options)


def _trees(parser: lark.Lark, text: str, file: str) -> Iterator[Node]:
    state, trees = parser.parse_interactive(text + "\n"), _FINISHED.trees
    trees.clear()
    line = 1  # the last one that has ended
    count = 0  # of the tokens since then
    try:
        # Each token is parsed after it is yielded here, and a line is finished by the next one's first.
        for token in state.iter_parse():
            if trees:
                yield from _taken(trees, line)
            if token.type == "_NL":
                line, count = token.line or line, 0
            elif (count := count + 1) > MAX_TOKENS:
                raise Invalid(
                    f"this line has over {MAX_TOKENS} tokens",
                    "name parts of a long expression",
                    "syntax",
                ).at(Loc(file, token.line or line))
        state.feed_token(lark.Token("$END", ""))
        yield from _taken(trees, line)
    except lark.UnexpectedInput as error:
        error.interactive_parser = state  # which knows what could have come
        raise


def _taken(trees: list[Node], line: int) -> list[Node]:
    """Empties `trees`: one line, the end of a block, or both."""
    taken, trees[:] = trees[:], []
    for tree in taken:
        tree.meta.line = line
    return taken


class Lines:
    """The tree of each line, and one called `end` after each block. Raises lark.UnexpectedInput.

    The `meta` of a line has only its number.
    """

    def __init__(self, text: str, file: str) -> None:
        self._text, self._file = text, file
        self._trees = _trees(line_parser(), text, file)
        self._next = next(self._trees, None)
        self._last: Any = None

    def take(self, *kinds: str) -> Node | None:
        """The next line, if it is of one of these kinds."""
        if (line := self._next) is None or line.data not in kinds:
            return None
        self._last, self._next = line, next(self._trees, None)
        return line

    def span(self, node: Node) -> Any:
        """The `meta` of `node` with its columns. It is a line, or part of the last one taken.

        To note all columns would slow every file by a quarter, so an error parses the text again.
        """
        line: Any = node if hasattr(node.meta, "line") else self._last
        again: Iterator[Any] = _trees(line_parser(spans=True), self._text, self._file)
        key = line.meta.line, line.data
        same = next(each for each in again if (each.meta.line, each.data) == key)
        pairs = zip(
            *(each.iter_subtrees_topdown() for each in (line, same)), strict=True
        )
        return next(twin.meta for own, twin in pairs if own is node)

    def each(self, *kinds: str) -> Iterator[Node]:
        """The lines up to the first of another kind."""
        while line := self.take(*kinds):
            yield line

    def skip_the_rest(self) -> None:
        deque(self._trees, 0)
