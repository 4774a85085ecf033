"""A Python function as the front end needs it: its AST, its comments and what it can see."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import inspect
import io
import linecache
import re
import textwrap
import tokenize
import weakref
from collections import ChainMap, Counter
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

from ascgen.frontend.api.call_site import parsed, user_frame, user_line
from ascgen.ir.diagnostics import HazardError, Invalid, Loc, shown_name, source_lines

_FOR_TOOLS = re.compile(r"\s*(noqa|type:|fmt:|pyright:|pylint:|ruff:)")
_STRING_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|#.*|\\$""")
_BUILTINS = ChainMap({"__debug__": True}, vars(builtins))  # python -O changes no kernel
_Definition = ast.FunctionDef | ast.AsyncFunctionDef


class _File:
    """What the functions of one file share."""

    def __init__(self, lines: list[str]) -> None:
        self.lines, self._text = lines, "".join(lines)

    @functools.cached_property
    def comments(self) -> dict[int, str]:
        comments = {}
        text = self._text if "#" in self._text else ""
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            words = token.string[1:]
            if token.type == tokenize.COMMENT and not _FOR_TOOLS.match(words):
                comments[token.start[0]] = words.strip()
        return comments

    @functools.cached_property
    def definitions(self) -> dict[tuple[str, int], _Definition]:
        """By its name, with the line of its def or of one of its decorators."""
        found: dict[tuple[str, int], _Definition] = {}
        nodes: list[ast.AST] = [parsed(self._text)]
        for node in nodes:
            if isinstance(node, _Definition):
                for line in node.lineno, *(each.lineno for each in node.decorator_list):
                    found.setdefault((node.name, line), node)
            inner = ast.iter_child_nodes(node)
            nodes += [each for each in inner if not isinstance(each, ast.expr)]
        return found


# The latest version of each file, for as long as it has a function.
_FILES: weakref.WeakValueDictionary[str, _File] = weakref.WeakValueDictionary()


def _file(name: str, lines: list[str]) -> _File:
    file = _FILES.get(name)
    if file is None or file.lines is not lines:
        file = _FILES[name] = _File(lines)
    return file


def module_doc(module: ModuleType, file: str) -> str:
    """As it is written: Python 3.13 strips the margin of `__doc__`, and -OO drops it."""
    written = ast.get_docstring(parsed("".join(source_lines(file))), clean=False)
    doc = written or module.__doc__
    return doc.strip() if isinstance(doc, str) else ""


class Source:
    """Made when the function is decorated, so later edits to the file do not matter."""

    def __init__(self, function: object, decorator: str) -> None:
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            raise Invalid(
                f"@{decorator} goes on a function made with def",
                "give its options by name, as in @asc.kernel(cores=8)",
            ).at(user_line())
        self.function, self.name = function, function.__name__
        self.file = shown_name(function.__code__.co_filename)
        linecache.checkcache(self.file)
        self.lines = source_lines(self.file, function.__globals__)
        self._file = _file(self.file, self.lines)
        frame = user_frame()
        # Annotations that are strings may name locals which the body does not capture.
        around = {} if frame.f_locals is frame.f_globals else frame.f_locals
        # Like other annotations, they mean what their names meant at the def.
        texts = [a for a in function.__annotations__.values() if isinstance(a, str)]
        seen = ChainMap(dict(around), function.__globals__)
        words = re.findall(r"\w+", " ".join(texts))
        self._around = {word: seen[word] for word in words if word in seen}

    @functools.cached_property
    def node(self) -> ast.FunctionDef:
        first = self.function.__code__.co_firstlineno
        if node := self._file.definitions.get((self.name, first)):
            if isinstance(node, ast.FunctionDef):
                return node
            wrong = Invalid("a kernel cannot be async", "write def", "syntax")
            raise wrong.at(Loc(self.file, node.lineno))
        raise Invalid(
            f"the source of {self.name} cannot be read",
            "put it in a file that is UTF-8, with no decorator between it and ascgen's",
            "syntax",
        ).at(Loc(self.file, first))

    @property
    def loc(self) -> Loc:
        return Loc(self.file, self.node.lineno)

    @property
    def parameters(self) -> list[ast.arg]:
        args = self.node.args
        return [*args.posonlyargs, *args.args, *args.kwonlyargs]

    @property
    def comments(self) -> Mapping[int, str]:
        return self._file.comments

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @property
    def doc(self) -> str:
        """Without its margin. What inspect.cleandoc takes for one differs between Pythons."""
        doc = ast.get_docstring(self.node, clean=False) or ""
        first, _, rest = doc.expandtabs().partition("\n")
        return f"{first.lstrip()}\n{textwrap.dedent(rest)}".strip("\n")

    @functools.cached_property
    def stores(self) -> Counter[str]:
        """How often each local name is given a value."""
        names = stored_names(*self.node.body)
        names.update(self.signature.parameters.keys())
        return names

    @property
    def outside(self) -> Mapping[str, Any]:
        """The names that it can see besides its own."""
        names, cells = self.function.__code__.co_freevars, self.function.__closure__
        captured = {}
        for name, cell in zip(names, cells or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                captured[name] = cell.cell_contents
        return ChainMap(captured, self.function.__globals__, _BUILTINS)

    def annotation(self, arg: ast.arg) -> object:
        value = self.function.__annotations__.get(arg.arg)
        if not isinstance(value, str):
            return value
        try:
            return eval(value, self.function.__globals__, self._around)
        except HazardError as error:
            first = error.diagnostics[0]
            raise Invalid(first.message, first.help).at(self.place(arg)) from None
        except Exception as error:
            wrong = Invalid(f"the annotation of {arg.arg} fails: {error}")
            raise wrong.at(self.place(arg)) from None

    def place(self, node: ast.expr | ast.stmt | ast.arg) -> Loc:
        line = self.lines[node.lineno - 1].encode()  # the AST's columns count bytes
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        before, text = line[: node.col_offset], line[node.col_offset : end].rstrip()
        # Before Python 3.12, a column inside an f-string may fall within a character.
        column, width = (len(each.decode(errors="ignore")) for each in (before, text))
        return Loc(self.file, node.lineno, column + 1, width)

    def text(self, node: ast.expr) -> str:
        """`node` as it is written, on one line. ast.unparse differs between Pythons."""
        rows = [line.encode() for line in self.lines[node.lineno - 1 : node.end_lineno]]
        rows[-1] = rows[-1][: node.end_col_offset]
        rows[0] = rows[0][node.col_offset :]
        lines = (_STRING_OR_COMMENT.sub(r"\1", row.decode()).strip() for row in rows)
        text = "\n".join(filter(None, lines))
        return re.sub(r"(?<=[(\[])\n|\n(?=[)\]])", "", text).replace("\n", " ")

    def is_read_after(self, name: str, stmt: ast.stmt) -> bool:
        return self._last_reads.get(name, 0) > (stmt.end_lineno or stmt.lineno)

    @functools.cached_property
    def _last_reads(self) -> dict[str, int]:
        """The last line that reads each name."""
        lines: dict[str, int] = {}
        for node in ast.walk(self.node):
            if isinstance(node, ast.AugAssign):
                node = node.target
            elif not isinstance(getattr(node, "ctx", None), ast.Load):
                continue
            if isinstance(node, ast.Name):
                lines[node.id] = max(node.lineno, lines.get(node.id, 0))
        return lines


def stored_names(*nodes: ast.AST) -> Counter[str]:
    return Counter(name for node in nodes for name in _stores(node))


@functools.lru_cache(maxsize=4096)
def _stores(node: ast.AST) -> list[str]:
    return [
        each.id
        for each in ast.walk(node)
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    ]
