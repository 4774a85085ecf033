"""Parsed lines to a module: its declarations, its functions' signatures and its hosts' settings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.buffers import BufferLayouts
from ascgen.ir.diagnostics import Invalid, Loc
from ascgen.ir.expr_printer import as_text
from ascgen.ir.limits import ExpansionLimit
from ascgen.ir.lines import Lines, Node
from ascgen.ir.read_statements import OpCheck, StatementReader
from ascgen.ir.read_values import ValueReader, name_of, number, text_of
from ascgen.ir.scalars import BOOL, INT, is_size
from ascgen.ir.walk import falls_through
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import Scalar

# Whether the kernel has auto sync, and whether that fell back to barriers.
_SYNC_MODES = {"auto": (True, False), "serial": (True, True), "manual": (False, False)}
_DECLARATIONS = "dim", "constant", "constraint", "window", "flags"


class Checks(NamedTuple):
    """The rules that later stages own. Each raises Invalid, which the reader puts on its line."""

    op: OpCheck
    hosts: Callable[[n.Module], None]  # the settings of programs and operators


class ModuleReader:
    def __init__(self, lines: Lines, file: str, arch: Arch, checks: Checks) -> None:
        self._lines = lines
        self._values, self._checks = ValueReader(lines, file, arch), checks
        self._source = ""  # the file that a bare `@line` refers to
        self._dims: list[n.DimDecl] = []
        self._constants: list[n.Named] = []
        self._constraints: list[n.Constraint] = []
        self._helpers: dict[str, n.Helper] = {}
        self._kernels: dict[str, n.Kernel] = {}
        self._expansion = ExpansionLimit()

    def module(self) -> n.Module:
        values, lines = self._values, self._lines
        [source] = (line.children[0] for line in lines.each("source"))
        with values.at(source):
            self._source = text_of(source)
        doc, uses_counter_rate = self._doc(), self._counter()
        for node in lines.each(*_DECLARATIONS, "remark"):
            with values.at(node):
                if node.data == "constant":
                    self._constant(node)
                elif node.data != "remark":
                    self._declaration(node)
        for node in lines.each("helper", "kernel", "remark"):
            if node.data != "remark":
                with values.at(node), values.scope():
                    (self._kernel if node.data == "kernel" else self._helper)(node)
        module = n.Module(
            self._source,
            values.arch,
            doc,
            tuple(self._dims),
            tuple(self._constants),
            tuple(self._constraints),
            tuple(values.windows.values()),
            tuple(self._helpers.values()),
            tuple(self._kernels.values()),
            uses_counter_rate=uses_counter_rate,
        )
        hosts: dict[str, list[n.Program]] = {"program": [], "operator": []}
        for node in lines.each(*hosts):
            with values.at(node):
                program = self._program(node)
                if node.data == "program":
                    if any(each.kernel == program.kernel for each in hosts["program"]):
                        raise Invalid(f"{node.children[0]} has a program already")
                    self._checks.hosts(replace(module, programs=(program,)))
            hosts[node.data].append(program)
        # Operators are checked together, and blame their own lines.
        module = replace(module, operators=tuple(hosts["operator"]))
        self._checks.hosts(module)
        return replace(module, programs=tuple(hosts["program"]))

    def _program(self, node: Node) -> n.Program:
        token, mark = node.children
        settings = tuple(
            n.Setting(str(line.children[0]), tuple(map(text_of, line.children[1:])))
            for line in self._lines.each("setting")
        )
        return n.Program(name_of(token), settings, self._loc(mark, node))

    def _doc(self) -> str:
        texts = []
        for line in self._lines.each("doc"):
            with self._values.at(line):
                texts.append(text_of(line.children[0]))
        return "\n".join(texts)

    def _counter(self) -> bool:
        """Whether the file names a rate of the system counter. It must be the chip's."""
        if not (line := self._lines.take("counter")):
            return False
        with self._values.at(line):
            arch, mhz = self._values.arch, number(line.children[0])
            if mhz != arch.counter_mhz:
                raise Invalid(
                    f"this file was made with asc.CYCLES_PER_US = {mhz}, "
                    f"but on {arch.name} it is {arch.counter_mhz}",
                    "build its Python source for this chip, or give the --soc that it was made for",
                )
        return True

    def _record(self, line: Node) -> n.Record:
        token, *fields, view = line.children
        with self._values.at(line):
            layout = tuple(map(self._field, fields))
            return n.Record(name_of(token), layout, view and text_of(view))

    def _field(self, node: Node) -> n.Field:
        token, dtype, shape, offset = node.children
        sizes = tuple(self._size(each, INT) for each in shape.children[0].children)
        element = self._values.dtype(dtype)
        return n.Field(name_of(token), element, sizes, self._size(offset, INT))

    def _loc(self, mark: Node | None, node: Node) -> Loc:
        return self._values.loc(mark, node, self._source)

    def _size(self, node: Node, kind: Scalar | None = None) -> n.Expr:
        expr = self._values.expr(node, kind)
        if not is_size(expr):
            raise Invalid(f"{as_text(expr)} is not known before the launch")
        return expr

    def _constant(self, node: Node) -> None:
        token, value = node.children
        named = n.Named(name_of(token), self._size(value))
        self._expansion.constant(named.name, named.value)
        self._constants.append(named)
        self._values.declare(token, named)

    def _declaration(self, node: Node) -> None:
        values, loc = self._values, self._loc(node.children[-1], node)
        match node.data, node.children:
            case "dim", [token, low, high, multiple, uniform, default, _]:
                step = 1 if multiple is None else int(multiple)
                name, limits = name_of(token), (number(low) or 0, number(high), step)
                validation.check_dim(name, *limits)
                if default := default and self._size(default, INT):
                    validation.check_default(default, *limits)
                self._dims.append(n.DimDecl(name, loc, *limits, default, bool(uniform)))
                values.declare(token, n.Dim(name))
            case "constraint", [condition, _]:
                self._constraints.append(n.Constraint(self._size(condition, BOOL), loc))
            case "flags", [token, shape, _]:
                kind = views.flags_type(values.arch, values.shape(shape))
                ref = values.declare_view(token, kind)
                values.windows[ref.name] = n.Window(ref, True, loc)
            case "window", [token, dtype, shape, variable, _]:
                element, sizes = values.dtype(dtype), values.shape(shape)
                kind = views.gm_type(element, sizes, n.Role.SHARED)
                ref = values.declare_view(token, kind)
                variable = variable and name_of(variable)
                values.windows[ref.name] = n.Window(ref, False, loc, variable)

    def _body_reader(self, head: Node, loc: Loc) -> StatementReader:
        buffers = BufferLayouts(self._values.arch, self._dims, self._constraints)
        check = self._checks.op
        return StatementReader(
            self._lines, head, self._values, check, self._helpers, buffers, loc.file
        )

    def _helper(self, node: Node) -> None:
        token, given, params, types, mark = node.children
        name, loc = name_of(token), self._loc(mark, node)
        if name in self._helpers:
            raise Invalid(f"{token} is already defined")
        results = tuple(map(self._values.scalar_type, types.children if types else []))
        signature = tuple(map(self._helper_param, params.children))
        pairs = [each.children for each in given.children] if given else []
        constants = tuple((name_of(key), text_of(text)) for key, text in pairs)
        doc = self._doc()
        records = tuple(map(self._record, self._lines.each("record")))
        body = replace(self._body_reader(node, loc), results=results).block()
        if results and falls_through(body):
            raise Invalid(f"{token} can end without returning a value")
        helper = n.Helper(name, signature, results, body, loc, doc, constants, records)
        self._expansion.function(helper)
        self._helpers[name] = helper

    def _helper_param(self, node: Node) -> n.Var | n.Ref | n.EventRef:
        token, first, *_ = node.children
        param: n.Var | n.Ref | n.EventRef
        if node.data == "scalar_param":
            param = n.Var(name_of(token), self._values.scalar_type(first))
        elif node.data == "event_param":
            param = n.EventRef(name_of(token), self._values.event_type(first))
        else:
            param = self._view_param(node)
        self._values.declare(token, param)
        return param

    def _view_param(self, node: Node) -> n.Ref:
        values = self._values
        token, memory, dtype, shape, strides, rows, readonly, symmetric = node.children
        values.parameter = name = name_of(token)
        sizes = values.shape(shape)
        steps = values.shape(strides) if strides else views.dense_strides(sizes)
        values.parameter = None
        space, element = values.space(memory), values.dtype(dtype)
        kind = n.ViewType(space, element, sizes, steps, not readonly, bool(symmetric))
        param = n.Ref(name, replace(kind, tile_rows=number(rows) or 0))
        if not _describes_a_view(param):
            message = f"the shape and strides of {token} do not describe a view"
            raise values.error(node, message)
        return param

    def _kernel(self, node: Node) -> None:
        values = self._values
        token, bindings, params, unit, count, servers, extras, sync, mark = (
            node.children
        )
        loc = self._loc(mark, node)
        has_cubes, cores = unit.children[0] == "cubes", int(count)
        if has_cubes:
            validation.need_cubes(values.arch)
            cores = validation.cores_of(cubes=cores)
        validation.check_launch(cores, number(servers))
        pairs = [each.children for each in bindings.children] if bindings else []
        dtypes = tuple((name_of(name), values.dtype(dtype)) for name, dtype in pairs)
        signature, doc = tuple(map(self._kernel_param, params.children)), self._doc()
        records = tuple(map(self._record, self._lines.each("record")))
        kernel = n.Kernel(
            name_of(token),
            dtypes,
            signature,
            replace(self._body_reader(node, loc), in_kernel=True).block(),
            loc,
            cores,
            number(servers),
            doc,
            *(
                values.choice(sync, _SYNC_MODES, "a sync mode")
                if sync
                else (False, False)
            ),
            records=records,
            has_cubes=has_cubes,
            extras=tuple(map(text_of, extras.children if extras else ())),
        )
        if kernel.symbol in self._kernels:
            raise Invalid(f"{kernel.symbol} is already defined")
        self._expansion.function(kernel)
        self._kernels[kernel.symbol] = kernel
        values.optional.clear()

    def _kernel_param(self, node: Node) -> n.TensorParam | n.ScalarParam:
        values = self._values
        token, *rest = node.children
        if node.data == "scalar_param":
            dtype = values.dtype(rest[0])
            values.declare(token, n.Var(name_of(token), dtype.scalar))
            return n.ScalarParam(name_of(token), dtype)
        word, element, shape, optional, whole = rest
        role = n.Role(str(word.children[0]))
        with values.at(node):
            kind = views.gm_type(values.dtype(element), values.shape(shape), role)
            if optional:
                validation.check_optional(role)
                values.optional.add(name_of(token))
            if whole and role is not n.Role.OUT:
                raise Invalid(
                    f"only an out tensor can be whole, and {token} is {role.value}"
                )
        ref = values.declare_view(token, kind)
        return n.TensorParam(ref, role, bool(optional), bool(whole))


def _describes_a_view(param: n.Ref) -> bool:
    kind = param.type
    if len(kind.strides) != len(kind.shape) or kind.space.is_tiled != bool(
        kind.tile_rows
    ):
        return False
    if kind.tile_rows and not (kind.shape[1:] and all(map(constant, kind.strides))):
        return False
    return validation.accepts(param, param)
