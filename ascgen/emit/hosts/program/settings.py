"""What a host program's settings mean, and the program that a kernel has by default."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ascgen.base.names import unused_name
from ascgen.emit.hosts.formulas import Formulas, Text, check_value_counts
from ascgen.emit.plan import unit_of
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing, suggestion
from ascgen.ir.kernel_usage import (
    as_declared,
    floors_of,
    has_default,
    needed_dims,
    reachable,
    size_names,
)
from ascgen.ir.scalars import BOOL, FLOAT, INT
from ascgen.ir.types import DTYPES, DType
from ascgen.ir.walk import find
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import BUILTIN_SIZES, Scalar
from ascgen.sizes.solver import default_sources

_VALUE_COUNTS = {
    **dict.fromkeys("arg text device atol launches region success".split(), 1),
    **dict.fromkeys("default min env read write compare column".split(), 2),
    "choice": 3,
    "perf": 5,
}
# What only the columns of the CSV can name.
ROW_NAMES = {"region": None, "core_us": None, "slowest_us": FLOAT, "ub_bytes": INT}


@dataclass
class Argument:
    name: str
    kind: Scalar | None  # None for a text, which a dtype's name is too
    default: Text | None = None
    min: int | None = None
    env: str | None = None
    choices: dict[str, DType] = field(default_factory=dict)
    optional: bool = False
    late: bool = False  # a dim whose default needs values that come after it


@dataclass
class Timing:
    when: n.Expr
    warmup: n.Expr
    loops: n.Expr
    csv: Text
    rank: n.Expr
    regions: list[str]
    columns: dict[str, Text]


def _dims_of(module: n.Module, variants: list[n.Kernel]) -> dict[str, n.DimDecl]:
    return {dim.name: dim for each in variants for dim in needed_dims(module, each)}


def _own_names(module: n.Module, variants: list[n.Kernel]) -> dict[str, str]:
    """What a program calls its own values. They give way to the kernel's numbers and dtypes."""
    taken = list(_dims_of(module, variants))
    taken += [param.name for param in variants[0].scalars]
    taken += dict(variants[0].dtypes)
    ours = "ranks", "rank", "cores", unit_of(variants[0]).name, "address", "folder"
    return {name: unused_name(name, taken) for name in ours}


def _has_default(dim: n.DimDecl, known: Iterable[str]) -> bool:
    return has_default(dim, [*known, *(size.name for size in BUILTIN_SIZES)])


def default_program(module: n.Module, name: str) -> n.Program:
    """`ranks rank address folder`, the dtypes, dims and scalars, and then dims with a default."""
    variants = [kernel for kernel in module.kernels if kernel.name == name]
    kernel, own = variants[0], _own_names(module, variants)
    found = _dims_of(module, variants)
    dims = as_declared(found.values())
    names = [variable for variable, _ in kernel.dtypes]
    names += [dim.name for dim in dims if not _has_default(dim, found)]
    names += [param.name for param in kernel.scalars]
    optional = [dim.name for dim in dims if _has_default(dim, found)]
    names += sorted(optional, key=kernel.extras.__contains__)
    folder, rank = own["folder"], own["rank"]
    settings = [n.Setting("arg", (own[each],)) for each in ("ranks", "rank", "address")]
    settings.append(n.Setting("text", (folder,)))
    settings += [n.Setting("arg", (each,)) for each in names]
    for param in kernel.tensors:
        stem = f"{{{folder}}}/{param.name}"
        if param.role is not n.Role.OUT:
            settings.append(n.Setting("read", (param.name, f"{stem}_{{{rank}}}.bin")))
        if param.role is not n.Role.IN:
            settings.append(
                n.Setting("write", (param.name, f"{stem}_out_{{{rank}}}.bin"))
            )
    return n.Program(name, tuple(settings), kernel.loc)


class HostProgram:
    """A program with its formulas parsed and every name accounted for."""

    def __init__(self, module: n.Module, program: n.Program) -> None:
        self.name, self._program, self._module = program.kernel, program, module
        self.variants = [each for each in module.kernels if each.name == self.name]
        if not self.variants:
            raise Invalid(f"there is no kernel called {self.name}")
        check_value_counts(program, _VALUE_COUNTS, "a program")
        kernel, self._formulas = self.variants[0], Formulas()
        self.tensors = {p.name: p for p in kernel.tensors}
        self.scalars = {p.name: p for p in kernel.scalars}
        needed = _dims_of(module, self.variants)
        self.dims = {dim.name: dim for dim in module.dims if dim.name in needed}
        self.own, self.unit = _own_names(module, self.variants), unit_of(kernel)
        # The scalars whose type is a dtype variable.
        self.generic = [
            name
            for name, param in self.scalars.items()
            if any(param not in each.params for each in self.variants)
        ]
        self.arguments: list[Argument] = []
        for setting in program.settings:
            if setting.key in ("arg", "text"):
                self.arguments.append(self._argument(setting))
        self._check_arguments()
        self.device = self._formulas.number(self._last("device", self.own["rank"]))
        self.read_dims = self._read_dims()
        self._check_values()
        self.read, self.write = self._files("read"), self._files("write")
        self.compare = self._files("compare")
        for name, param in self.tensors.items():
            if param.role is not n.Role.OUT and name not in self.read:
                raise Invalid(
                    f"the program reads no file for the input {name}", "add it to read="
                )
        self.atol = self._tolerance()
        self.launches = self._formulas.number(self._last("launches", "1"))
        self.success = [
            self._formulas.text(line) for (line,) in self._program.values("success")
        ]
        self.timing = self._timing(module)

    def _may_rise(self, dim: n.DimDecl, argument: Argument) -> bool:
        """Whether a caller can leave `dim` out, and still give a dim that it must make room for."""
        settings = self._program.settings
        names = [each.values[0] for each in settings if each.key in ("arg", "read")]
        listed = [name for (name,) in self._program.values("arg")]
        after = listed[listed.index(dim.name) :] if argument.env is None else []
        # To leave out a positional argument is to leave out those after it.
        gone = {name for name in after if not self._program.option("env", name=name)}
        return not self._is_needed_early(dim) and any(
            size_names(floor).isdisjoint(gone)
            and not size_names(floor).isdisjoint(names)
            for floor in floors_of(self._module, dim, self.variants)
        )

    def _is_needed_early(self, dim: n.DimDecl) -> bool:
        """Whether `dim` or a dependant stands in a formula that is computed before the dims are settled."""
        program, size = self._program, n.Dim(dim.name)
        early = [*program.values("default"), *program.values("device")]
        early += [each for each in program.values("read") if each[0] in self.dims]
        words = {word for each in early for word in re.findall(r"\w+", each[-1])}
        sources = default_sources(self._module.dims)
        return any(size in {d, *sources.get(d, ())} for d in map(n.Dim, words))

    def _last(self, key: str, default: str) -> str:
        return [(default,), *self._program.values(key)][-1][0]

    def _argument(self, setting: n.Setting) -> Argument:
        name, formulas = setting.values[0], self._formulas
        if not name.isidentifier() or name in (each.name for each in self.arguments):
            raise Invalid(f"{name!r} cannot name an argument", "use a new identifier")
        option = functools.partial(self._program.option, name=name)
        argument = Argument(name, self._kind(name, setting.key), env=option("env"))
        dtypes = [dict(kernel.dtypes).get(name) for kernel in self.variants]
        if dtypes[0]:
            argument.choices = self._choices(name, list(filter(None, dtypes)))
        elif option("choice") is not None:
            raise Invalid(f"{name} is no dtype variable, so it cannot have choices")
        if (default := option("default")) is not None:
            argument.default = self._default(argument, default)
            argument.optional = True
        elif name in self.dims and _has_default(dim := self.dims[name], self.dims):
            needs = {self.own.get(each, each) for each in size_names(dim.default)}
            argument.optional, argument.late = True, not needs <= set(formulas.names)
            argument.late |= self._may_rise(dim, argument)
        if (least := option("min")) is not None:
            if argument.kind is None:
                raise Invalid(f"{name} is a text, so it cannot have a min")
            argument.min = constant(Formulas().number(least))
        if argument.choices:
            formulas.names[f"{name}.itemsize"] = INT
        if not argument.late:
            formulas.names[name] = argument.kind
        return argument

    def _kind(self, name: str, key: str) -> Scalar | None:
        if name in (self.own["address"], *self.generic, *dict(self.variants[0].dtypes)):
            return None
        counts = [self.own[each] for each in ("ranks", "rank", self.unit.name)]
        if name == self.own["cores"] and name not in counts:
            raise Invalid(
                f"{self.name} is launched in cubes, so {name} cannot be an argument",
                f'call it "{self.own[self.unit.name]}"',
            )
        if key == "text" and name in (*self.scalars, *self.dims, *counts):
            raise Invalid(f"{name} is a number, so it cannot be a text")
        if name in self.scalars:
            return self.scalars[name].dtype.scalar
        return None if key == "text" else INT

    def _default(self, argument: Argument, source: str) -> Text:
        if argument.kind:
            return (self._formulas.number(source, argument.kind),)
        if argument.choices and "{" not in source and source not in argument.choices:
            raise Invalid(
                f"the default of {argument.name} must be "
                f"{listing(list(argument.choices), 'or')}, not {source!r}"
            )
        return self._formulas.text(source)

    def _choices(self, name: str, dtypes: list[DType]) -> dict[str, DType]:
        choices = {}
        for owner, word, dtype in self._program.values("choice"):
            if owner == name:
                if DTYPES.get(dtype) not in dtypes:
                    raise Invalid(
                        f"{name} can be {listing(list(dict.fromkeys(dtypes)), 'or')}, but not {dtype}"
                    )
                choices[word] = DTYPES[dtype]
        return choices or {dtype.name: dtype for dtype in dtypes}

    def _check_arguments(self) -> None:
        names = [argument.name for argument in self.arguments]
        for key in "default", "min", "env", "choice":
            for name, *_ in self._program.values(key):
                if name not in names:
                    raise Invalid(f"there is no argument {name} for this {key}")
        needed = [self.own[each] for each in ("ranks", "rank", "address")]
        needed += [*self.scalars, *dict(self.variants[0].dtypes)]
        if missing := [name for name in needed if name not in names]:
            raise Invalid(
                f"the program has no argument for {listing(missing)}", "add it to args="
            )
        last_optional = ""
        for argument in (each for each in self.arguments if each.env is None):
            if last_optional and not argument.optional:
                raise Invalid(
                    f"{argument.name} needs a default, since {last_optional} before it has one"
                )
            if argument.default is not None:
                last_optional = argument.name
        for each in "cores", self.unit.name:
            self._formulas.names[self.own[each]] = INT

    def _read_dims(self) -> dict[str, Text]:
        """The dims that stand in a file, as one int64."""
        found = {}
        for name, path in self._program.values("read"):
            if name in self.dims:
                if name in (each.name for each in self.arguments):
                    raise Invalid(f"{name} is both an argument and read from a file")
                found[name] = self._formulas.text(path)
                self._formulas.names[name] = INT
        return found

    def _check_values(self) -> None:
        known = self._formulas.names
        for name, dim in self.dims.items():
            if name not in known and not _has_default(dim, self.dims):
                raise Invalid(
                    f"the program has no value for the dim {name}",
                    "add it to args= or read=",
                )
            known[name] = INT

    def _files(self, key: str) -> dict[str, Text]:
        paths = {}
        for name, path in self._program.values(key):
            if key == "read" and name in self.dims:
                continue
            if name not in self.tensors:
                raise Invalid(
                    f"{self.name} has no tensor {name} to {key}",
                    suggestion(name, self.tensors),
                )
            paths[name] = self._formulas.text(path)
        return paths

    def _tolerance(self) -> float:
        try:
            atol = float(self._last("atol", "0"))
        except ValueError:
            atol = math.nan
        if not 0 <= atol < math.inf:
            raise Invalid("atol must be a number that is not negative")
        return atol

    def _timing(self, module: n.Module) -> Timing | None:
        if not self._program.values("perf"):
            return None
        when, warmup, loops, csv, rank = self._program.values("perf")[-1]
        if not self._program.values("column"):
            raise Invalid("perf= needs at least one column")
        functions = [reachable(module, kernel) for kernel in self.variants]
        marks = {mark.name for mark in find(functions, n.Profile)}
        regions = [region for (region,) in self._program.values("region")]
        for region in regions or [""]:
            if region not in marks:
                hint = (
                    suggestion(region, marks)
                    or f'time it with `with asc.profile("{region or "name"}"):`'
                )
                raise Invalid(f"{self.name} has no region {region!r}", hint)
        number, text = self._formulas.number, self._formulas.text
        counts = number(when, BOOL), number(warmup), number(loops)
        timing = Timing(*counts, text(csv), number(rank), regions, columns={})
        if clash := [name for name in ROW_NAMES if name in self._formulas.names]:
            raise Invalid(
                f"a program with perf= gives {listing(clash)} a meaning of its own",
                "use another name",
            )
        self._formulas.names |= ROW_NAMES
        timing.columns = {
            heading: text(cell) for heading, cell in self._program.values("column")
        }
        return timing


def programs_of(module: n.Module) -> list[HostProgram]:
    declared = {program.kernel: program for program in module.programs}
    names = dict.fromkeys(kernel.name for kernel in module.kernels)
    return [
        HostProgram(module, declared.get(name) or default_program(module, name))
        for name in names
    ]
