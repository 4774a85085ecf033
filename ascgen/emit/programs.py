"""What main.cpp holds: a function for each kernel's program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ascgen.emit.expressions import UNARY, Code, Expressions
from ascgen.emit.host import Host, Sizes, core_checks
from ascgen.emit.hosts.formulas import Text, Word
from ascgen.emit.hosts.program.settings import Argument, HostProgram
from ascgen.emit.names import Names
from ascgen.emit.plan import Entry
from ascgen.emit.text import string
from ascgen.hw.parts import UB
from ascgen.ir import nodes as n
from ascgen.ir.scalars import BOOL, FLOAT, INT, type_of
from ascgen.ir.types import DType
from ascgen.ir.walk import find
from ascgen.ops.table import needs_real_cores
from ascgen.sizes import algebra


class _Formulas(Sizes):
    """Integers are checked, as sizes are, and floats are doubles."""

    def __init__(self, host: Host, program: HostProgram) -> None:
        super().__init__(Names([], host.plan.names), host.bounds)
        self._kernels = {*program.dims, *program.scalars}
        self._arguments = {argument.name for argument in program.arguments}
        self._ours = {program.own[name]: name for name in ("ranks", "rank", "cores")}

    def variable(self, name: str) -> str:
        """What holds the value that a formula calls `name`."""
        if name in self._ours:
            return self._ours[name]
        if name in self._kernels:
            return self.names.of(name)
        if name in self._arguments:
            return self.names.of(name, ("argument", name))
        return f"row_.{name}"

    def leaf(self, expr: n.Expr) -> Code:
        if not isinstance(expr, n.Var):
            return super().leaf(expr)
        name, dot, attribute = expr.name.partition(".")
        return Code(self.variable(name) + dot + attribute, narrow=expr.type is INT)

    def code(self, expr: n.Expr) -> Code:
        code = super().code(expr)
        if isinstance(expr, n.Const) and code.text.endswith("f"):
            return code._replace(text=repr(expr.value))
        return code

    def operation(self, expr: n.Apply, args: list[Code]) -> Code:
        if expr.op == "float":
            return Code(f"static_cast<double>({self.value(expr.args[0])})")
        if type_of(expr.args[-1]) is not FLOAT:
            return super().operation(expr, args)
        if expr.op in ("min", "max", "abs"):
            return Code(f"std::{expr.op}({', '.join(arg.text for arg in args)})")
        if expr.op == "if":
            args[0] = Code(self.value(expr.args[0]), UNARY)
        return Expressions.operation(self, expr, args)

    def value(self, expr: n.Expr) -> str:
        """`expr` as a plain number. The program stops if it has none."""
        code = self.code(expr)
        return (
            code.text
            if code.narrow or type_of(expr) is FLOAT
            else f"Exact({code.text})"
        )

    def joined(self, text: Text) -> str:
        parts = []
        for part in text:
            if isinstance(part, str):
                parts.append(string(part))
            elif isinstance(part, Word):
                parts.append(self.variable(part.name))
            else:
                shape = {FLOAT: "Decimals({})", BOOL: "AsBool({})", INT: "{}"}[
                    type_of(part)
                ]
                parts.append(shape.format(self.value(part)))
        plain = len(text) == 1 and isinstance(text[0], str)
        return parts[0] if plain else f"Join({', '.join(parts or [string('')])})"


class ProgramCode:
    def __init__(self, host: Host, program: HostProgram) -> None:
        self.host, self.program = host, program
        self.entries = [e for e in host.plan.entries if e.kernel.name == program.name]
        self.formulas = formulas = _Formulas(host, program)
        self.name = formulas.variable
        self.value, self.joined = formulas.value, formulas.joined

    def context(self) -> dict[str, Any]:
        program, kernel = self.program, self.entries[0].kernel
        columns = program.timing.columns if program.timing else {}
        return {
            "program": program,
            "code": self,
            "function": self.host.of(f"run_{program.name}", ("program", program.name)),
            "usage": string(" ".join([program.name, *self._usage()])),
            "servers": kernel.ranks_per_server or "ranks",
            "wraps_devices": kernel.ranks_per_server
            and self.value(program.device) == self.name(program.own["rank"]),
            "arguments": list(self._arguments()),
            "sizes": list(self._sizes()),
            "checks": list(self._checks()),
            "heading": string(",".join(map(_csv_cell, columns))),
            "cells": list(map(self._cell, columns.values())),
            "tensors": list(self._tensors()),
            "launches": [(self._chosen(e), self._call(e)) for e in self.entries],
            "ub_bytes": self._by_variant(
                [str(entry.usage.bytes_in(UB)) for entry in self.entries]
            ),
        }

    def _usage(self) -> Iterator[str]:
        positional = [each for each in self.program.arguments if each.env is None]
        for index, argument in enumerate(positional):
            word = "|".join(argument.choices) or argument.name
            optional = all(each.optional for each in positional[index:])
            yield f"[{word}]" if optional else word

    def _arguments(self) -> Iterator[str]:
        program = self.program
        # Once this rank knows where the others meet, it can tell them of a bad argument.
        meeting = [program.own[name] for name in ("ranks", "rank", "address")]
        names = [argument.name for argument in program.arguments]
        for index, argument in enumerate(program.arguments):
            yield self._argument(argument)
            if index == max(map(names.index, meeting)):
                yield f"session_.Plan({', '.join(map(self.name, meeting))});"
        yield "args_.End();"
        if program.own["cores"] not in names:
            yield f"const int64_t cores = {self.entries[0].kernel.cores};"

    def _checks(self) -> Iterator[str]:
        """What a launch would refuse. No rank must find that out while others wait for it."""
        entry, program = self.entries[0], self.program
        if any(each.name == program.own["cores"] for each in program.arguments):
            real = needs_real_cores(entry.usage)
            yield from core_checks(entry, str(self.host.plan.chip.cores), real)
        if entry.kernel.ranks_per_server:
            yield 'check.Dim("the number of ranks", ranks, 1, INT64_MAX, ranks_per_server);'
        yield from self.host.size_checks(entry)
        for name in program.generic:
            parsed = {self._generic(each, name) for each in self.entries}
            if len(parsed) == 1:
                yield f"{parsed.pop()};"
                continue
            for each in self.entries:
                yield f"if ({self._chosen(each)}) {{"
                yield f"    {self._generic(each, name)};"
                yield "}"

    def _generic(self, entry: Entry, name: str) -> str:
        """A scalar of a dtype variable stays a text until the dtype is known."""
        scalars = find(entry.kernel.params, n.ScalarParam)
        dtype = next(each.dtype for each in scalars if each.name == name)
        word = f"Word{{{string(name)}, {self.name(name)}, args_.usage}}"
        if dtype.is_float:
            return f"{word}.Real()"
        return f"{word}.Integer({self._bounds(dtype.limits)})"

    def _bounds(self, limits: Sequence[int]) -> str:
        return ", ".join(self.formulas.text(n.Const(limit)) for limit in limits)

    def _cell(self, cell: Text) -> str:
        """The times of the cores take a column each, and all else takes one."""
        spreads = Word("core_us") in cell
        texts = any(
            isinstance(part, Word)
            or (isinstance(part, str) and _csv_cell(part) != part)
            for part in cell
        )
        joined = self.joined(cell)
        return f"CsvCell({joined})" if texts and not spreads else joined

    def _argument(self, argument: Argument) -> str:
        label, default = string(argument.name), argument.default
        word = f"args_.Next({label})"
        if argument.env is not None:
            word = f"args_.Environment({string(argument.env)})"
        if default is not None:
            (only,) = default if argument.kind else (None,)
            word += f".Or({self.value(only) if isinstance(only, n.Expr) else self.joined(default)})"
        elif argument.late:
            word += ".Or(DEFAULT)"
        elif argument.optional and (size := self.program.dims[argument.name].default):
            word += f".Or(ValueOf({self.formulas.text(size)}))"
        name = self.name(argument.name)
        if argument.choices:
            table = ", ".join(
                f"{{{string(k)}, {_element(v)}}}" for k, v in argument.choices.items()
            )
            return f"const Choice {name} = {word}.OneOf({{{table}}});"
        if argument.kind is None:
            return f"[[maybe_unused]] const std::string {name} = {word}.Text();"
        if argument.kind is FLOAT:
            least = "" if argument.min is None else argument.min
            return f"[[maybe_unused]] const double {name} = {word}.Real({least});"
        scalar = self.program.scalars.get(argument.name)
        limits = [*scalar.dtype.limits] if scalar else []
        if argument.min is not None:
            limits[:1] = [max([argument.min, *limits[:1]])]
        mark = "" if argument.name in self.program.dims else "[[maybe_unused]] const "
        return f"{mark}int64_t {name} = {word}.Integer({self._bounds(limits)});"

    def _sizes(self) -> Iterator[str]:
        """Gives every dim its value, and fills in the sizes that the windows are created with."""
        program, host = self.program, self.host
        given = {argument.name for argument in program.arguments}
        for name, path in program.read_dims.items():
            yield f"int64_t {self.name(name)} = ReadNumber({self.joined(path)}, {string(name)});"
        for name in program.dims:
            if name not in given and name not in program.read_dims:
                yield f"int64_t {self.name(name)} = DEFAULT;"
        yield from host.dim_checks(
            program.dims.values(), {*program.dims, "ranks", "cores", "ranks_per_server"}
        )
        for name, _ in host.fields:
            yield f"sizes.{name} = {name};"
        for variable in host.variables:
            own = variable in dict(self.entries[0].kernel.dtypes)
            first = next(
                w.ref.type.dtype for w in host.module.windows if w.variable == variable
            )
            element = f"{self.name(variable)}.element" if own else _element(first)
            yield f"sizes.{host.of(variable)} = static_cast<DType>({element});"

    def _chosen(self, entry: Entry) -> str:
        """Whether the arguments have chosen `entry`'s dtypes."""
        dtypes = entry.kernel.dtypes
        return " && ".join(
            f"{self.name(v)}.element == {_element(t)}" for v, t in dtypes
        )

    def _by_variant(self, texts: list[str]) -> str:
        """The one of `texts` that belongs to the dtypes that were chosen."""
        if len(set(texts)) == 1:
            return texts[0]
        for index, (variable, _) in enumerate(self.entries[0].kernel.dtypes):
            if texts == [_element(e.kernel.dtypes[index][1]) for e in self.entries]:
                return f"{self.name(variable)}.element"
        pairs = zip(map(self._chosen, self.entries), texts[:-1], strict=False)
        return "".join(f"{test} ? {text} : " for test, text in pairs) + texts[-1]

    def _tensors(self) -> Iterator[dict[str, Any]]:
        program = self.program
        for index, (name, param) in enumerate(program.tensors.items()):
            forms = [
                [p for p in k.params if isinstance(p, n.TensorParam)][index]
                for k in program.variants
            ]
            counts = [
                self.formulas.text(algebra.product(form.ref.type.shape))
                for form in forms
            ]
            if len(set(counts)) > 1:
                counts = [f"Size({count})" for count in counts]
            paths = {
                key: getattr(program, key).get(name)
                for key in ("read", "write", "compare")
            }
            yield {
                "name": self.host.of(name),
                "label": string(name),
                "element": self._by_variant(
                    [_element(form.ref.type.dtype) for form in forms]
                ),
                "count": self._by_variant(counts),
                "shared": param.role is n.Role.SHARED,
                "optional": param.optional,
                **{
                    key: None if path is None else self.joined(path)
                    for key, path in paths.items()
                },
            }

    def _call(self, entry: Entry) -> str:
        args = ["session_.Stream()"]
        for argument in self.host.given(entry):
            name, source = argument.name, argument.source
            if isinstance(source, n.TensorParam):
                name += ".device"
            elif isinstance(source, n.ScalarParam):
                if source.name in self.program.generic:
                    name = self._generic(entry, source.name)
                name = f"static_cast<{argument.scalar_type}>({name})"
            args.append(name)
        return f"context_.{entry.name}({', '.join([*args, 'cores'])})"


def _csv_cell(text: str) -> str:
    plain = not set(text) & set(',"\r\n')
    return text if plain else '"' + text.replace('"', '""') + '"'


def _element(dtype: DType) -> str:
    return f"Element::{dtype.name.upper()}"
