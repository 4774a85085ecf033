"""Parse trees to declarations and statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.diagnostics import Invalid, Loc, counted, suggestion
from ascgen.ir.expr_printer import as_text
from ascgen.ir.limits import ExpansionLimit
from ascgen.ir.read_values import Node, ValueReader, name_of, number, text_of
from ascgen.ir.scalars import BOOL, INT, is_size, type_of
from ascgen.ir.walk import falls_through
from ascgen.sizes.nodes import Scalar
from ascgen.sizes.ranges import Bounds

if TYPE_CHECKING:
    from lark import Token


def _distinct(
    operands: Sequence[n.Expr | n.View], end: str | None, loc: Loc
) -> n.Distinct:
    if end not in ("start", "stop"):
        raise Invalid('asc.distinct(...) must be followed by "start" or "stop"')
    return n.Distinct(views.distinct_tensors(operands), end == "start", loc)


class Checks(NamedTuple):
    """The rules that later stages own. Each raises Invalid, which the reader puts on its line."""

    op: Callable[[n.Op, Arch], Scalar | None]  # gives the type of the result
    hosts: Callable[[n.Module], None]  # the settings of programs and operators


class ModuleReader(ValueReader):
    def __init__(self, file: str, arch: Arch, checks: Checks) -> None:
        super().__init__(file, arch)
        self.checks = checks
        self.source = ""  # the file that a bare `@line` refers to
        self.dims: list[n.DimDecl] = []
        self.constants: list[n.Named] = []
        self.constraints: list[n.Constraint] = []
        self.helpers: dict[str, n.Helper] = {}
        self.kernels: dict[str, n.Kernel] = {}
        self.results: tuple[Scalar, ...] = ()
        self.in_kernel = False
        self.expansion = ExpansionLimit()
        self.loops: list[n.Var | None] = []

    def module(self, tree: Node) -> n.Module:
        _, source, docs, declarations, functions, programs = tree.children
        with self.at(source):
            self.source = file = text_of(source)
        for node in declarations.children:
            if not isinstance(node, str):
                with self.at(node):
                    self._declaration(node)
        for node in functions.children:
            if isinstance(node, str):  # a comment
                continue
            self.source, self.in_kernel = file, node.data == "kernel"
            with self.at(node), self.scope():
                (self._kernel if self.in_kernel else self._helper)(node)
        self.source = file
        module = n.Module(
            file,
            self.arch,
            self._doc(docs),
            tuple(self.dims),
            tuple(self.constants),
            tuple(self.constraints),
            tuple(self.windows),
            tuple(self.helpers.values()),
            tuple(self.kernels.values()),
        )
        for node in programs.children:
            with self.at(node):
                module = self._with_program(module, node)
                self.checks.hosts(module)
        return module

    def _with_program(self, module: n.Module, node: Node) -> n.Module:
        token, mark, *lines = node.children
        settings = tuple(
            n.Setting(str(line.children[0]), tuple(map(text_of, line.children[1:])))
            for line in lines
        )
        program = n.Program(name_of(token), settings, self._loc(mark, node))
        if node.data == "operator":
            return replace(module, operators=(*module.operators, program))
        if any(other.kernel == program.kernel for other in module.programs):
            raise Invalid(f"{token} has a program already")
        return replace(module, programs=(*module.programs, program))

    def _doc(self, node: Node) -> str:
        with self.at(node):
            return "\n".join(map(text_of, node.children))

    def _loc(self, mark: Node | None, node: Node) -> Loc:
        """Where `mark` points, or else the place of `node` in the IR file itself."""
        if mark is None:
            return Loc(self.file, node.meta.line)
        file, line = mark.children
        return Loc(text_of(file) if file else self.source, int(line))

    def _size(self, node: Node, kind: Scalar | None = None) -> n.Expr:
        expr = self.expr(node, kind)
        if not is_size(expr):
            raise Invalid(f"{as_text(expr)} is not known before the launch")
        return expr

    def _declaration(self, node: Node) -> None:
        if node.data == "constant":
            token, value = node.children
            name, size = name_of(token), self._size(value)
            self.expansion.constant(name, size)
            self.constants.append(n.Named(name, size))
            self.declare(token, self.constants[-1])
            return
        loc = self._loc(node.children[-1], node)
        match node.data, node.children:
            case "dim", [token, low, high, multiple, uniform, default, _]:
                step = 1 if multiple is None else int(multiple)
                name, limits = name_of(token), (number(low) or 0, number(high), step)
                validation.check_dim(name, *limits)
                default = default and self._size(default, INT)
                if default:
                    validation.check_default(default, *limits)
                self.dims.append(n.DimDecl(name, loc, *limits, default, bool(uniform)))
                self.declare(token, n.Dim(name))
            case "constraint", [condition, _]:
                self.constraints.append(n.Constraint(self._size(condition, BOOL), loc))
            case "flags", [token, shape, _]:
                ref = n.Ref(
                    name_of(token), views.flags_type(self.arch, self.shape(shape))
                )
                self.windows.append(n.Window(ref, True, loc))
                self.declare(token, ref)
            case "window", [token, dtype, shape, variable, _]:
                kind = views.gm_type(
                    self.dtype(dtype), self.shape(shape), n.Role.SHARED
                )
                ref = n.Ref(name_of(token), kind)
                self.windows.append(
                    n.Window(ref, False, loc, variable and name_of(variable))
                )
                self.declare(token, ref)

    def _helper(self, node: Node) -> None:
        token, params, results, mark, docs, block = node.children
        name, loc = name_of(token), self._loc(mark, node)
        if name in self.helpers:
            raise Invalid(f"{token} is already defined")
        self.source = loc.file
        self.results = tuple(map(self.scalar_type, results.children if results else []))
        signature = tuple(map(self._helper_param, params.children))
        body = self._block(block)
        if self.results and falls_through(body):
            raise Invalid(f"{token} can end without returning a value")
        doc = self._doc(docs)
        self.helpers[name] = n.Helper(name, signature, self.results, body, loc, doc)
        self.expansion.function(self.helpers[name])

    def _helper_param(self, node: Node) -> n.Var | n.Ref | n.EventRef:
        token, *rest = node.children
        param: n.Var | n.Ref | n.EventRef
        if node.data == "scalar_param":
            param = n.Var(name_of(token), self.scalar_type(rest[0]))
        elif node.data == "event_param":
            param = n.EventRef(name_of(token), self.event_type(rest[0]))
        else:
            space, dtype, shape, strides, readonly, symmetric = rest
            self.parameter = name = name_of(token)
            sizes = self.shape(shape)
            steps = self.shape(strides) if strides else views.dense_strides(sizes)
            self.parameter = None
            where = self.space(space)
            access = not readonly, bool(symmetric)
            param = n.Ref(
                name, n.ViewType(where, self.dtype(dtype), sizes, steps, *access)
            )
            if len(steps) != len(sizes) or not validation.accepts(param, param):
                wrong = Invalid(
                    f"the shape and strides of {token} do not describe a view"
                )
                raise wrong.at(self.place(node))
        self.declare(token, param)
        return param

    def _kernel(self, node: Node) -> None:
        token, bindings, params, cores, servers, sync, mark, docs, block = node.children
        loc = self._loc(mark, node)
        self.source, self.results = loc.file, ()
        validation.check_launch(int(cores), number(servers))
        pairs = [each.children for each in bindings.children] if bindings else []
        kernel = n.Kernel(
            name_of(token),
            tuple((name_of(name), self.dtype(dtype)) for name, dtype in pairs),
            tuple(map(self._kernel_param, params.children)),
            self._block(block),
            loc,
            int(cores),
            number(servers),
            self._doc(docs),
            bool(sync)
            and self.choice(sync, {"auto": True, "manual": False}, "a sync mode"),
        )
        if kernel.symbol in self.kernels:
            raise Invalid(f"{kernel.symbol} is already defined")
        self.expansion.function(kernel)
        self.kernels[kernel.symbol] = kernel
        self.optional.clear()

    def _kernel_param(self, node: Node) -> n.TensorParam | n.ScalarParam:
        token, *rest = node.children
        if node.data == "scalar_param":
            dtype = self.dtype(rest[0])
            self.declare(token, n.Var(name_of(token), dtype.scalar))
            return n.ScalarParam(name_of(token), dtype)
        word, element, shape, optional, whole = rest
        role = n.Role(str(word.children[0]))
        with self.at(node):
            kind = views.gm_type(self.dtype(element), self.shape(shape), role)
            if optional:
                validation.check_optional(role)
                self.optional.add(name_of(token))
            if whole and role is not n.Role.OUT:
                raise Invalid(
                    f"only an out tensor can be whole, and {token} is {role.value}"
                )
        self.declare(token, ref := n.Ref(name_of(token), kind))
        return n.TensorParam(ref, role, bool(optional), bool(whole))

    def _block(self, node: Node) -> n.Block:
        with self.scope():
            return tuple(map(self._statement, node.children))

    def _loop_body(self, node: Node, var: n.Var | None) -> n.Block:
        self.loops.append(var)
        body = self._block(node)
        self.loops.pop()
        return body

    def _statement(self, node: Node) -> n.Stmt:
        with self.nested(node):
            match node.data, node.children:
                case "comment", [token]:
                    return n.Comment(token[1:].strip())
                case "branch", [condition, mark, then, otherwise]:
                    test, loc = self.expr(condition, BOOL), self._loc(mark, node)
                    rest = self._block(otherwise) if otherwise else ()
                    return n.If(test, self._block(then), rest, loc)
                case "while_loop", [condition, mark, block]:
                    test, loc = self.expr(condition, BOOL), self._loc(mark, node)
                    return n.While(test, self._loop_body(block, None), loc)
                case "for_loop", [token, *bounds, mark, block]:
                    start, stop, step = (self.expr(bound, INT) for bound in bounds)
                    validation.check_step(step)
                    with self.scope():
                        self.declare(token, var := n.Var(name_of(token), INT))
                        body = self._loop_body(block, var)
                    return n.For(var, start, stop, step, body, self._loc(mark, node))
            action, mark = node.children
            loc = self._loc(mark, node)
            return self._definition(action, loc) or self._action(action, loc)

    def _targets(
        self, node: Node | None, types: Sequence[Scalar]
    ) -> tuple[n.Target, ...]:
        if node is None:
            return ()
        if len(node.children) != len(types):
            raise Invalid(f"this gives {counted(len(types), 'value')}")
        targets = []
        for target, kind in zip(node.children, types, strict=True):
            new, token = target.children
            var = n.Var(name_of(token), kind)
            if new:
                self.declare(token, var)
            elif var in self.loops:
                raise Invalid(f"{token} counts a loop, so it cannot be assigned")
            elif self.lookup(token) != var:
                raise Invalid(
                    f"{token} cannot be assigned a value of type {kind.value}"
                )
            targets.append(n.Target(var, bool(new)))
        return tuple(targets)

    def _definition(self, node: Node, loc: Loc) -> n.Stmt | None:
        match node.data, node.children:
            case "name_view", [token, value]:
                view, name = self.view(value), name_of(token)
                ref = n.Ref(name, views.named_type(name, views.view_type(view)))
                self.declare(token, ref)
                return n.NameView(ref, view, loc)
            case "buffer", [token, dtype, shape, space, offset]:
                where = self.space(space) if space else UB
                bounds = Bounds(self.dims, self.constraints)
                kind, size = views.buffer_type(
                    self.arch, where, self.dtype(dtype), self.shape(shape), bounds
                )
                self.declare(token, ref := n.Ref(name_of(token), kind))
                return n.Buffer(ref, size, loc, number(offset))
            case "workspace", [token, dtype, shape]:
                if not self.in_kernel:
                    raise Invalid("only a kernel can declare a workspace")
                kind = views.gm_type(self.dtype(dtype), self.shape(shape))
                self.declare(token, ref := n.Ref(name_of(token), kind))
                return n.Workspace(ref, loc)
            case "event", [token, pipes, first]:
                event = n.EventRef(name_of(token), self.event_type(pipes))
                self.declare(token, event)
                return n.Event(event.name, event.type, loc, number(first))
        return None

    def _action(self, node: Node, loc: Loc) -> n.Stmt:
        match node.data, node.children:
            case "assign", [targets, value]:
                expr = self.expr(value)
                return n.Assign(self._targets(targets, [type_of(expr)])[0], expr, loc)
            case "store", [place, value]:
                view, expr = self.view(place), self.expr(value)
                validation.check_store(view, expr)
                return n.Store(view, expr, loc)
            case "op", [targets, token, args, mode]:
                operands = tuple(map(self._operand, args.children))
                name = token.removeprefix("asc.")
                if name == "print":
                    self._targets(targets, [])
                    return n.Print(
                        validation.filled(text_of(mode) if mode else "", operands), loc
                    )
                if name == "distinct":
                    self._targets(targets, [])
                    return _distinct(operands, mode and text_of(mode), loc)
                op = n.Op(name, operands, loc, mode and text_of(mode))
                result = self.checks.op(op, self.arch)
                target = self._targets(targets, [result] if result else [])
                return replace(op, target=target[0]) if target else op
            case "call", [targets, token, args]:
                return self._call(targets, token, args.children, loc)
            case "set_event" | "wait_event", [value]:
                if not isinstance(event := self.value(value), n.EventRef):
                    raise Invalid(f"{as_text(event)} is not an event")
                validation.need_one_slot(event)
                kind = n.SetEvent if node.data == "set_event" else n.WaitEvent
                return kind(event, loc)
            case "sync", [src, dst, first, why]:
                pair = validation.event_type(self.arch, self.pipe(src), self.pipe(dst))
                reason = text_of(why) if why else ""
                return n.Sync(pair.src, pair.dst, loc, number(first), reason)
            case "barrier", [token]:
                validation.check_barrier(self.arch, pipe := token and self.pipe(token))
                return n.Barrier(pipe, loc)
            case "require", [condition, *parts, uniform]:
                message = tuple(
                    text_of(p) if isinstance(p, str) else self.expr(p) for p in parts
                )
                validation.check_message(message)
                return n.Require(
                    self.expr(condition, BOOL), message, loc, bool(uniform)
                )
            case "profile", [end, name]:
                starts = self.choice(
                    end, {"start": True, "stop": False}, "an end of a region"
                )
                return n.Profile(text_of(name), starts, loc)
            case "leave", [values]:
                if len(values.children) != len(self.results):
                    raise Invalid(
                        f"this must return {counted(len(self.results), 'value')}"
                    )
                return n.Return(
                    tuple(map(self.expr, values.children, self.results)), loc
                )
        if not self.loops:
            raise Invalid(f"{node.children[0]} is outside a loop", code="syntax")
        return n.Break(loc) if node.children[0] == "break" else n.Continue(loc)

    def _operand(self, node: Node) -> n.Expr | n.View:
        value = self.value(node)
        if isinstance(value, n.EventRef):
            raise Invalid(f"{as_text(value)} is an event, not a view or a scalar")
        return value

    def _call(
        self, targets: Node | None, token: Token, nodes: list[Node], loc: Loc
    ) -> n.Call:
        helper = self.helpers.get(name_of(token))
        if helper is None:
            hint = suggestion(token, self.helpers)
            raise Invalid(f"no func {token} is defined above", hint)
        if len(nodes) != len(helper.params):
            raise Invalid(f"{token} takes {counted(len(helper.params), 'argument')}")
        args = tuple(map(self.value, nodes))
        for node, arg, param in zip(nodes, args, helper.params, strict=True):
            if not validation.accepts(param, arg):
                wrong = Invalid(
                    f"{as_text(arg)} does not have the type of {param.name}"
                )
                raise wrong.at(self.place(node))
        return n.Call(helper.name, args, self._targets(targets, helper.results), loc)
