"""What main.cpp holds: a function for each kernel's program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ascgen.emit.expressions import UNARY, Code, literal, operation
from ascgen.emit.hosts.checks import checked_operation
from ascgen.emit.hosts.context import ContextCode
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
from ascgen.sizes import algebra
from ascgen.sizes.nodes import BUILTIN_SIZES

_SHOWN = {INT: "{}", FLOAT: "Decimals({})", BOOL: "AsBool({})"}


class FormulaCode:
    """A program's formulas and texts. Integers are checked, as sizes are, and floats are doubles."""

    def __init__(self, context: ContextCode, program: HostProgram) -> None:
        self._sizes, self._names = context.sizes, Names(
            [], context.plan.names, context.plan.names.ours
        )
        self._kernels = {*program.dims, *program.scalars}
        self._arguments = {argument.name for argument in program.arguments}
        self._ours = {
            program.own[name]: name
            for name in ("ranks", "rank", "cores", program.unit.name)
        }

    def variable(self, name: str) -> str:
        """What holds the value that a formula calls `name`."""
        if name in self._ours:
            return self._ours[name]
        if name in self._kernels:
            return self._names.of(name)
        if name in self._arguments:
            return self._names.of(name, ("argument", name))
        return f"row_.{name}"

    def value(self, expr: n.Expr) -> str:
        """`expr` as a plain number. The program stops if it has none."""
        code = self._code(expr)
        is_plain = code.narrow or type_of(expr) is FLOAT
        return code.text if is_plain else f"Exact({code.text})"

    def joined(self, text: Text) -> str:
        parts = []
        for part in text:
            if isinstance(part, str):
                parts.append(string(part))
            elif isinstance(part, Word):
                parts.append(self.variable(part.name))
            else:
                parts.append(_SHOWN[type_of(part)].format(self.value(part)))
        plain = len(text) == 1 and isinstance(text[0], str)
        return parts[0] if plain else f"Join({', '.join(parts or [string('')])})"

    def _code(self, expr: n.Expr) -> Code:
        match expr:
            case n.Const(float() as value):
                return literal(value)._replace(text=repr(value))
            case n.Var(path, kind):
                name, dot, attribute = path.partition(".")
                return Code(self.variable(name) + dot + attribute, narrow=kind is INT)
            case n.Apply(_, args):
                return self._operation(expr, list(map(self._code, args)))
        return self._sizes.code(expr)

    def _operation(self, expr: n.Apply, args: list[Code]) -> Code:
        if expr.op == "float":
            return Code(f"static_cast<double>({self.value(expr.args[0])})")
        if type_of(expr.args[-1]) is not FLOAT:
            return checked_operation(expr, args)
        if expr.op in ("min", "max", "abs"):
            return Code(f"std::{expr.op}({', '.join(arg.text for arg in args)})")
        if expr.op == "if":
            args[0] = Code(self.value(expr.args[0]), UNARY)
        return operation(expr, args, "Size", by_function=True)


class ArgumentCode(NamedTuple):
    """A variable that is read from the command line or the environment."""

    source: Argument
    name: str
    kind: str  # choice, text, real, dim or integer
    default: str
    limits: str


class TensorCode(NamedTuple):
    name: str
    label: str
    element: str
    elements: str  # how many
    shared: bool
    optional: bool
    # The paths of its files.
    read: str | None
    write: str | None
    compare: str | None


class ProgramCode:
    def __init__(self, context: ContextCode, program: HostProgram) -> None:
        self._context, self.program, own = context, program, program.own
        launches = [e for e in context.launches if e.entry.kernel.name == program.name]
        self._entries = entries = [launch.entry for launch in launches]
        self.first, kernel = launches[0], entries[0].kernel
        self.formulas = formulas = FormulaCode(context, program)
        self.function = context.of(f"run_{program.name}", ("program", program.name))
        self.usage = " ".join([program.name, *self._usage()])
        self.servers = kernel.ranks_per_server
        takes_rank = formulas.value(program.device) == formulas.variable(own["rank"])
        self.wraps_devices = bool(self.servers) and takes_rank
        self.arguments = list(map(self._argument, program.arguments))
        names = [argument.name for argument in program.arguments]
        self.takes_cores = own[program.unit.name] in names
        # Once this rank knows where the others meet, it can tell them of a bad argument.
        meeting = [own[name] for name in ("ranks", "rank", "address")]
        self.meeting = list(map(formulas.variable, meeting))
        self.meets_after = max(map(names.index, meeting))
        given = {*names, *program.read_dims}
        self.unset_dims = [name for name in program.dims if name not in given]
        dims = program.dims.values()
        known = {*program.dims, *(size.name for size in BUILTIN_SIZES)}
        self.ranges = [
            context.range_check(dim, known, *program.variants) for dim in dims
        ]
        self.dtype_fields = dict(map(self._dtype_field, context.dtype_variables))
        self.generic_checks = list(self._generic_checks())
        self.tensors = list(map(self._tensor, program.tensors))
        self.calls = [(self._chosen(entry), self._call(entry)) for entry in entries]
        columns = program.timing.columns if program.timing else {}
        self.heading = ",".join(map(_csv_cell, columns))
        self.cells = list(map(self._cell, columns.values()))
        self.ub_bytes = self._by_variant([str(e.usage.bytes_in(UB)) for e in entries])

    def _usage(self) -> Iterator[str]:
        positional = [each for each in self.program.arguments if each.env is None]
        for index, argument in enumerate(positional):
            word = "|".join(argument.choices) or argument.name
            optional = all(each.optional for each in positional[index:])
            yield f"[{word}]" if optional else word

    def _argument(self, argument: Argument) -> ArgumentCode:
        name, default = self.formulas.variable(argument.name), self._default(argument)
        if argument.kind is None:
            kind = "choice" if argument.choices else "text"
            return ArgumentCode(argument, name, kind, default, "")
        if argument.kind is FLOAT:
            least = "" if argument.min is None else str(argument.min)
            return ArgumentCode(argument, name, "real", default, least)
        scalar = self.program.scalars.get(argument.name)
        limits = [*scalar.dtype.limits] if scalar else []
        if argument.min is not None:
            limits[:1] = [max([argument.min, *limits[:1]])]
        kind = "dim" if argument.name in self.program.dims else "integer"
        return ArgumentCode(argument, name, kind, default, _numbers(limits))

    def _default(self, argument: Argument) -> str:
        match argument.default:
            case [only] if argument.kind and isinstance(only, n.Expr):
                return self.formulas.value(only)
            case [*text]:
                return self.formulas.joined(tuple(text))
        if argument.late:
            return "DEFAULT"
        if argument.optional and (size := self.program.dims[argument.name].default):
            return f"ValueOf({self._context.sizes.text(size)})"
        return ""

    def _dtype_field(self, variable: str) -> tuple[str, str]:
        """A field of Sizes, and the Element that it gets."""
        field, windows = self._context.of(variable), self._context.module.windows
        if variable in dict(self._entries[0].kernel.dtypes):
            return field, f"{self.formulas.variable(variable)}.element"
        first = next(window for window in windows if window.variable == variable)
        return field, _element(first.ref.type.dtype)

    def _generic(self, entry: Entry, name: str) -> str:
        """A scalar of a dtype variable stays a text until the dtype is known."""
        scalars = find(entry.kernel.params, n.ScalarParam)
        dtype = next(each.dtype for each in scalars if each.name == name)
        word = f"Word{{{string(name)}, {self.formulas.variable(name)}, args_.usage}}"
        if dtype.is_float:
            return f"{word}.Real()"
        return f"{word}.Integer({_numbers(dtype.limits)})"

    def _generic_checks(self) -> Iterator[tuple[str, str]]:
        """The calls that parse those scalars, each after the test of the dtypes that it is for."""
        for name in self.program.generic:
            calls = {self._chosen(e): self._generic(e, name) for e in self._entries}
            if len(set(calls.values())) == 1:
                calls = {"": calls.popitem()[1]}
            yield from calls.items()

    def _cell(self, cell: Text) -> str:
        """The times of the cores take a column each, and all else takes one."""
        spreads = Word("core_us") in cell
        texts = any(
            isinstance(part, Word)
            or (isinstance(part, str) and _csv_cell(part) != part)
            for part in cell
        )
        joined = self.formulas.joined(cell)
        return f"CsvCell({joined})" if texts and not spreads else joined

    def _chosen(self, entry: Entry) -> str:
        """Whether the arguments have chosen `entry`'s dtypes."""
        return " && ".join(
            f"{self.formulas.variable(variable)}.element == {_element(dtype)}"
            for variable, dtype in entry.kernel.dtypes
        )

    def _by_variant(self, texts: list[str]) -> str:
        """The one of `texts` that belongs to the dtypes that were chosen."""
        if len(set(texts)) == 1:
            return texts[0]
        choices = [dict(entry.kernel.dtypes) for entry in self._entries]
        for variable in choices[0]:
            if texts == [_element(each[variable]) for each in choices]:
                return f"{self.formulas.variable(variable)}.element"
        pairs = zip(map(self._chosen, self._entries), texts[:-1], strict=False)
        return "".join(f"{test} ? {text} : " for test, text in pairs) + texts[-1]

    def _tensor(self, name: str) -> TensorCode:
        program, param = self.program, self.program.tensors[name]
        variants = find([kernel.params for kernel in program.variants], n.TensorParam)
        kinds = [each.ref.type for each in variants if each.name == name]
        counts = [self._context.sizes.text(algebra.product(k.shape)) for k in kinds]
        if len(set(counts)) > 1:
            counts = [f"Size({count})" for count in counts]
        files = program.read, program.write, program.compare
        return TensorCode(
            self._context.of(name),
            name,
            self._by_variant([_element(kind.dtype) for kind in kinds]),
            self._by_variant(counts),
            param.role is n.Role.SHARED,
            param.optional,
            *(self.formulas.joined(f[name]) if name in f else None for f in files),
        )

    def _call(self, entry: Entry) -> str:
        args = ["session_.Stream()"]
        for argument in entry.given:
            name, source = argument.name, argument.source
            if isinstance(source, n.TensorParam):
                name += ".device"
            elif isinstance(source, n.ScalarParam):
                if source.name in self.program.generic:
                    name = self._generic(entry, source.name)
                name = f"static_cast<{argument.scalar_type}>({name})"
            args.append(name)
        return f"context_.{entry.name}({', '.join([*args, entry.unit.name])})"


def _numbers(numbers: Sequence[int]) -> str:
    return ", ".join(literal(each).text for each in numbers)


def _csv_cell(text: str) -> str:
    plain = not set(text) & set(',"\r\n')
    return text if plain else '"' + text.replace('"', '""') + '"'


def _element(dtype: DType) -> str:
    return f"Element::{dtype.name.upper()}"
