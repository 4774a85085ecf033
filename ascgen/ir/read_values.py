"""Parse trees to expressions, views and events, in a scope of names."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from lark import Token

from ascgen.hw.arch import Arch
from ascgen.hw.parts import GM, Pipe, Space
from ascgen.ir import nodes as n
from ascgen.ir import scalars, validation, views
from ascgen.ir.diagnostics import HazardError, Invalid, Loc, suggestion
from ascgen.ir.expr_printer import as_text
from ascgen.ir.limits import MAX_NESTING, too_deep
from ascgen.ir.lines import Lines, Node
from ascgen.ir.types import DTYPES, DType, dtypes_of
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import BUILTINS, Scalar
from ascgen.sizes.operators import OPERATORS

T = TypeVar("T")
# The lines that open a block. An error about all of it marks only where it starts.
_HEADS = "helper", "kernel", "program", "operator", "branch", "for_loop", "while_loop"


def name_of(token: Token) -> str:
    return token.strip("`")


def number(token: Token | None) -> int | None:
    return None if token is None else int(scalars.literal(int(token)).value)


def text_of(token: str) -> str:
    try:
        text: str = json.loads(token, strict=False)
        text.encode()  # half of a surrogate pair
    except ValueError:
        raise Invalid("this string has an invalid escape", code="syntax") from None
    return text


class ValueReader:
    """Knows the names that are in scope, and where in `file` each node stands."""

    def __init__(self, lines: Lines, file: str, arch: Arch) -> None:
        self._lines, self.file, self.arch = lines, file, arch
        self._names: dict[str, n.Arg] = {}
        self.windows: dict[str, n.Window] = {}
        self.parameter: str | None = None  # whose type is being read
        self.optional: set[str] = set()  # tensors of the kernel that is being read
        self._pipes = {pipe.name: pipe for pipe in arch.pipes}
        self._dtypes = {dtype.name: dtype for dtype in dtypes_of(arch)}
        self._depth = 0

    def place(self, node: Node | Token) -> Loc:
        span: Any = node if isinstance(node, str) else self._lines.span(node)
        is_head = not isinstance(node, str) and node.data in _HEADS
        is_whole = not is_head and span.end_line == span.line
        width = span.end_column - span.column if is_whole else 1
        return Loc(self.file, span.line, span.column, width)

    def loc(self, mark: Node | None, node: Node, source: str) -> Loc:
        """Where `mark` points, or else the place of `node` in the IR file itself."""
        if mark is None:
            return Loc(self.file, node.meta.line)
        file, line = mark.children
        return Loc(text_of(file) if file else source, int(line))

    def error(self, node: Node | Token, message: str, help: str = "") -> HazardError:
        return Invalid(message, help).at(self.place(node))

    @contextlib.contextmanager
    def at(self, node: Node | Token) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            raise error.at(self.place(node)) from None

    def nested(self, read: Callable[[Node], T], node: Node) -> T:
        """`read(node)`, one level of blocks and operators deeper."""
        try:  # as `self.at`, which would take most of the reading time here
            if self._depth >= MAX_NESTING:
                raise too_deep()
            self._depth += 1
            return read(node)
        except Invalid as error:
            raise error.at(self.place(node)) from None
        finally:
            self._depth -= 1

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        outer = len(self._names)
        yield
        # No name hides another, so the new ones are last.
        while len(self._names) > outer:
            self._names.popitem()

    def declare(self, token: Token, value: n.Arg) -> None:
        if name_of(token) in self._names:
            raise self.error(token, f"{token} is already defined")
        self._names[name_of(token)] = value

    def declare_view(self, token: Token, kind: n.ViewType) -> n.Ref:
        self.declare(token, ref := n.Ref(name_of(token), kind))
        return ref

    def lookup(self, token: Token) -> n.Arg:
        if (name := name_of(token)) not in self._names:
            hint = suggestion(token, self._names)
            raise self.error(token, f"{token} is not defined", hint)
        return self._names[name]

    def choice(self, token: Token, choices: Mapping[str, T], what: str) -> T:
        if token not in choices:
            hint = f"use {', '.join(choices)}"
            raise self.error(token, f"{token} is not {what}", hint)
        return choices[token]

    def dtype(self, token: Token) -> DType:
        if token in DTYPES and token not in self._dtypes:
            with self.at(token):
                validation.need_dtype(self.arch, DTYPES[token])
        return self.choice(token, self._dtypes, "a dtype")

    def pipe(self, token: Token) -> Pipe:
        return self.choice(token, self._pipes, "a pipe")

    def space(self, token: Token) -> Space:
        spaces = {each.name.lower(): each for each in (GM, *self.arch.memories)}
        return self.choice(token, spaces, "a memory")

    def scalar_type(self, token: Token) -> Scalar:
        return self.choice(token, {s.value: s for s in Scalar}, "a scalar type")

    def event_type(self, node: Node) -> n.EventType:
        src, dst, slots = node.children
        count = 1 if slots is None else int(slots)
        if self.arch.kind(dst):
            return validation.handoff_type(self.arch, self.pipe(src), str(dst), count)
        return validation.event_type(self.arch, self.pipe(src), self.pipe(dst), count)

    def shape(self, node: Node) -> tuple[n.Expr, ...]:
        return tuple(map(self.expr, node.children[0].children))

    def expr(self, node: Node, kind: Scalar | None = None) -> n.Expr:
        value = self.value(node)
        if not isinstance(value, n.Expr):
            raise self.error(node, f"{as_text(value)} is not a scalar")
        if kind and scalars.type_of(value) is not kind:
            with self.at(node):
                validation.need_type(value, kind)
        return value

    def view(self, node: Node) -> n.View:
        value = self.value(node)
        if not isinstance(value, n.View):
            raise self.error(node, f"{as_text(value)} is not a view")
        return value

    def value(self, node: Node) -> n.Arg:
        return self.nested(self._value, node)

    def _value(self, node: Node) -> n.Arg:
        match node.data, node.children:
            case "name", [token]:
                return self.lookup(token)
            case "literal", [token]:
                return scalars.literal(_literal(token))
            case "unary", [op, operand]:
                symbol = str(op.children[0])
                if symbol == "-" and operand.data == "literal":
                    if not isinstance(size := _literal(operand.children[0]), bool):
                        return scalars.literal(-size)
                symbol = "neg" if symbol == "-" else symbol
                return scalars.apply(symbol, self.expr(operand))
            case "binary", [a, op, b]:
                return scalars.apply(str(op.children[0]), self.expr(a), self.expr(b))
            case "select", [a, condition, b]:
                return scalars.apply("if", *map(self.expr, (condition, a, b)))
            case "function", [token, args]:
                return self._function(str(token), args.children)
            case "method", [base, token, args]:
                return _checked(
                    self._method(self.view(base), str(token), args.children)
                )
        base, items = node.children
        value = self.value(base)
        indices = tuple(map(self._item, items.children))
        match value, indices:
            case n.EventRef(), [slot] if isinstance(slot, n.Expr):
                return validation.event_slot(value, slot)
        if not isinstance(value, n.View):
            raise Invalid(f"{as_text(value)} cannot be indexed like this")
        return _checked(n.Index(value, indices))

    def _item(self, node: Node) -> n.Item:
        if node.data == "function" and node.children[0] == "newaxis":
            if node.children[1].children:
                raise Invalid("newaxis() takes no arguments")
            return None
        if node.data != "slice":
            return self.expr(node)
        start, stop = (end and self.expr(end) for end in node.children[:2])
        step = number(node.children[2])
        return n.Slice(start, stop, 1 if step is None else step)

    def _function(self, name: str, args: list[Node]) -> n.Expr:
        names = [name_of(arg.children[0]) for arg in args if arg.data == "name"]
        if name in BUILTINS and not args:
            return BUILTINS[name]
        if name.startswith("on_") and self.arch.kind(name[3:]) and not args:
            return n.OnCore(name[3:])
        if name == "epoch" and len(args) == len(names) < 2:
            if names and names[0] not in self.windows:
                raise Invalid(f"{names[0]} is not a window")
            return n.Epoch(*names)
        if name == "given" and len(args) == len(names) == 1:
            if names[0] not in self.optional:
                raise Invalid(f"{names[0]} is not an optional tensor of this kernel")
            return n.Given(names[0])
        if name == "load" and len(args) == 1:
            views.element(view := self.view(args[0]))
            return n.Load(view)
        if name in ("shape", "stride") and len(args) == 2 and args[0].data == "name":
            axis = constant(self.expr(args[1]))
            measure = n.Measure(names[0], name, -1 if axis is None else axis)
            if names[0] != self.parameter:
                if measure not in views.measures(views.root(self.view(args[0]))):
                    raise Invalid(f"{names[0]} has no run-time {name} on that axis")
            return measure
        if name in OPERATORS:
            return scalars.apply(name, *map(self.expr, args))
        raise Invalid(f"there is no function {name} with these arguments")

    def _method(self, base: n.View, name: str, args: list[Node]) -> n.View:
        if name == "reshape":
            return n.Reshape(base, tuple(map(self.expr, args)))
        if name == "at" and len(args) == 1:
            return n.At(base, self.expr(args[0]))
        if name == "view" and len(args) == 1 and args[0].data == "name":
            return n.Reinterpret(base, self.dtype(args[0].children[0]))
        raise Invalid(f"a view has no method {name} with these arguments")


def _checked(view: n.View) -> n.View:
    views.layout(view)
    return view


def _literal(token: Token) -> int | float | bool:
    if token.type in ("TRUE", "FALSE"):
        return token.type == "TRUE"
    return int(token) if token.type == "INT" else float(token)
