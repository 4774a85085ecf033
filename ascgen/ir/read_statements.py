"""Parse trees to the statements of one function."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lark import Token

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.buffers import BufferLayouts
from ascgen.ir.diagnostics import Invalid, Loc, counted, suggestion
from ascgen.ir.expr_printer import as_text
from ascgen.ir.limits import MAX_STATEMENTS, too_many_statements
from ascgen.ir.lines import Lines, Node
from ascgen.ir.read_values import ValueReader, name_of, number, text_of
from ascgen.ir.scalars import BOOL, INT, type_of
from ascgen.ir.walk import contains
from ascgen.sizes.nodes import Scalar

OpCheck = Callable[[n.Op, Arch], Scalar | None]  # gives the type of the result
_STARTS = {"start": True, "stop": False}
_STATEMENTS = "simple", "comment", "branch", "for_loop", "while_loop"


@dataclass
class StatementReader:
    lines: Lines
    head: Node  # of the function
    values: ValueReader
    check_op: OpCheck
    helpers: Mapping[str, n.Helper]
    buffers: BufferLayouts
    source: str  # the file that a bare `@line` refers to
    results: tuple[Scalar, ...] = ()
    in_kernel: bool = False
    _loops: list[n.Var | None] = field(default_factory=list)
    _count: int = 0

    def block(self) -> n.Block:
        values, block = self.values, []
        with values.scope():
            for node in self.lines.each(*_STATEMENTS):
                if node.data == "comment":
                    new = values.nested(_comments, node)
                else:
                    new = [values.nested(self._statement, node)]
                block += new
                self._count += len(new)
                if self._count > MAX_STATEMENTS:
                    name = name_of(self.head.children[0])
                    raise too_many_statements(name).at(values.place(self.head))
        self.lines.take("end")
        return tuple(block)

    def _loop_body(self, var: n.Var | None) -> n.Block:
        self._loops.append(var)
        body = self.block()
        self._loops.pop()
        return body

    def _statement(self, node: Node) -> n.Stmt:
        values = self.values
        match node.data, node.children:
            case "branch", [condition, mark]:
                test, loc = values.expr(condition, BOOL), self._loc(mark, node)
                then = self.block()
                otherwise = self.block() if self.lines.take("otherwise") else ()
                return n.If(test, then, otherwise, loc)
            case "while_loop", [condition, mark]:
                test, loc = values.expr(condition, BOOL), self._loc(mark, node)
                return n.While(test, self._loop_body(None), loc)
            case "for_loop", [token, *bounds, mark]:
                start, stop, step = (values.expr(bound, INT) for bound in bounds)
                validation.check_step(step)
                with values.scope():
                    values.declare(token, var := n.Var(name_of(token), INT))
                    body = self._loop_body(var)
                return n.For(var, start, stop, step, body, self._loc(mark, node))
        simple, mark = node.children
        return self._simple(simple, self._loc(mark, node))

    def _loc(self, mark: Node | None, node: Node) -> Loc:
        return self.values.loc(mark, node, self.source)

    def _simple(self, node: Node, loc: Loc) -> n.Stmt:
        """One case for each alternative of the grammar's `action`."""
        values, arch = self.values, self.values.arch
        match node.data, node.children:
            case "assign", [targets, value]:
                expr = values.expr(value)
                return n.Assign(self._targets(targets, [type_of(expr)])[0], expr, loc)
            case "store", [place, value]:
                view, expr = values.view(place), values.expr(value)
                validation.check_store(view, expr)
                return n.Store(view, expr, loc)
            case "op", [targets, token, args, mode]:
                name, operands = token.removeprefix("asc."), self._operands(args)
                op = n.Op(name, operands, loc, mode and text_of(mode))
                result = self.check_op(op, arch)
                target = self._targets(targets, [result] if result else [])
                return replace(op, target=target[0]) if target else op
            case "call", [targets, token, args]:
                return self._call(targets, token, args.children, loc)
            case "name_view", [token, value]:
                view = values.view(value)
                kind = views.named_type(name_of(token), views.view_type(view))
                return n.NameView(values.declare_view(token, kind), view, loc)
            case "buffer", [token, dtype, shape, strides, memory, offset]:
                space = values.space(memory) if memory else UB
                declared = space, values.dtype(dtype), values.shape(shape)
                if strides:
                    layout = self.buffers.with_strides(*declared, values.shape(strides))
                else:
                    layout = self.buffers.without_strides(*declared)
                ref = values.declare_view(token, layout.type)
                place = number(offset)
                return n.Buffer(ref, layout.size, loc, place, layout.has_strides)
            case "workspace", [token, dtype, shape]:
                if not self.in_kernel:
                    raise Invalid("only a kernel can declare a workspace")
                kind = views.gm_type(values.dtype(dtype), values.shape(shape))
                return n.Workspace(values.declare_view(token, kind), loc)
            case "event", [token, pipes, first]:
                new = n.EventRef(name_of(token), values.event_type(pipes))
                values.declare(token, new)
                declare = n.Handoff if new.type.to else n.Event
                return declare(new.name, new.type, loc, number(first))
            case "set_event" | "wait_event", [value]:
                if not isinstance(event := values.value(value), n.EventRef):
                    raise Invalid(f"{as_text(event)} is not an event")
                return validation.event_use(event, node.data == "set_event", loc)
            case "sync", [src, dst, first, why]:
                pair = validation.event_type(arch, values.pipe(src), values.pipe(dst))
                reason = text_of(why) if why else ""
                return n.Sync(pair.src, pair.dst, loc, number(first), reason)
            case "barrier", [token]:
                validation.check_barrier(arch, pipe := token and values.pipe(token))
                return n.Barrier(pipe, loc)
            case "require", [condition, *parts, uniform]:
                message = tuple(
                    text_of(p) if isinstance(p, str) else values.expr(p) for p in parts
                )
                validation.check_message(message)
                test = values.expr(condition, BOOL)
                return n.Require(test, message, loc, bool(uniform))
            case "print", [args, text]:
                shown = self._operands(args)
                return n.Print(_print_parts(text_of(text) if text else "", shown), loc)
            case "profile", [end, name]:
                starts = values.choice(end, _STARTS, "an end of a region")
                return n.Profile(text_of(name), starts, loc)
            case "distinct", [args, end]:
                tensors = self._operands(args)
                if not end or text_of(end) not in _STARTS:
                    raise Invalid(
                        'asc.distinct(...) must be followed by "start" or "stop"'
                    )
                starts = _STARTS[text_of(end)]
                return n.Distinct(views.distinct_tensors(tensors), starts, loc)
            case "leave", [exprs]:
                if len(exprs.children) != len(self.results):
                    raise Invalid(
                        f"this must return {counted(len(self.results), 'value')}"
                    )
                results = map(values.expr, exprs.children, self.results)
                return n.Return(tuple(results), loc)
        [jump] = node.children
        if not self._loops:
            raise Invalid(f"{jump} is outside a loop", code="syntax")
        return n.Break(loc) if jump == "break" else n.Continue(loc)

    def _targets(
        self, node: Node | None, types: Sequence[Scalar]
    ) -> tuple[n.Target, ...]:
        if node is None:
            return ()
        if len(node.children) != len(types):
            raise Invalid(f"this gives {counted(len(types), 'value')}")
        return tuple(map(self._target, node.children, types))

    def _target(self, node: Node, kind: Scalar) -> n.Target:
        new, token = node.children
        var = n.Var(name_of(token), kind)
        if new:
            self.values.declare(token, var)
        elif var in self._loops:
            raise Invalid(f"{token} counts a loop, so it cannot be assigned")
        elif self.values.lookup(token) != var:
            raise Invalid(f"{token} cannot be assigned a value of type {kind.value}")
        return n.Target(var, bool(new))

    def _operands(self, args: Node) -> tuple[n.Expr | n.View, ...]:
        operands = []
        for value in map(self.values.value, args.children):
            if isinstance(value, n.EventRef):
                raise Invalid(f"{as_text(value)} is an event, not a view or a scalar")
            operands.append(value)
        return tuple(operands)

    def _call(
        self, targets: Node | None, token: Token, nodes: list[Node], loc: Loc
    ) -> n.Call:
        helper = self.helpers.get(name_of(token))
        if helper is None:
            hint = suggestion(token, self.helpers)
            raise Invalid(f"no func {token} is defined above", hint)
        if len(nodes) != len(helper.params):
            raise Invalid(f"{token} takes {counted(len(helper.params), 'argument')}")
        args = tuple(map(self.values.value, nodes))
        for node, arg, param in zip(nodes, args, helper.params, strict=True):
            if not validation.accepts(param, arg):
                message = f"{as_text(arg)} does not have the type of {param.name}"
                raise self.values.error(node, message)
        return n.Call(helper.name, args, self._targets(targets, helper.results), loc)


def _comments(node: Node) -> list[n.Stmt]:
    return [n.Comment(text.strip()) for text in re.findall(r"#(.*)", node.children[0])]


def _print_parts(
    text: str, values: Sequence[n.Expr | n.View]
) -> tuple[str | n.Expr | n.View, ...]:
    """The parts of an asc.print: `text`, with one of `values` for each {} in it."""
    tokens = re.findall(r"\{\{|\}\}|\{\}|[^{}]+|.", text, re.DOTALL)
    if tokens.count("{}") != len(values) or {"{", "}"} & set(tokens):
        raise Invalid(
            "the text of asc.print needs one {} for each operand",
            "write a brace of its own twice",
        )
    if contains(values, n.Load):
        raise Invalid("asc.print cannot load", "give the value a name first, with let")
    rest = iter(values)
    plain = {"{{": "{", "}}": "}"}
    return validation.joined(
        next(rest) if each == "{}" else plain.get(each, each) for each in tokens
    )
