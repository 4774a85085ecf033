"""What a host program's settings mean, and the program that a kernel has by default."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, counted, listing, suggestion
from ascgen.ir.formulas import Formulas, Text
from ascgen.ir.scalars import BOOL, FLOAT, INT, constant
from ascgen.ir.spell import unused_name
from ascgen.ir.types import DTYPES, DType, Scalar
from ascgen.ir.usage import fixed_sizes, size_names, usage
from ascgen.ir.walk import find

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


@dataclass
class Timing:
    when: n.Expr
    warmup: n.Expr
    loops: n.Expr
    csv: Text
    rank: n.Expr
    regions: list[str]
    columns: dict[str, Text]


def needed_dims(module: n.Module, kernel: n.Kernel) -> list[n.DimDecl]:
    """Those of a launch, and those that the windows are created with."""
    used, fixed = usage(module, kernel).dims, fixed_sizes(module)
    return [dim for dim in module.dims if dim in used or dim.name in fixed]


def default_program(module: n.Module, name: str) -> n.Program:
    """`ranks rank address folder`, the dtypes, dims and scalars, and then dims with a default."""
    variants = [kernel for kernel in module.kernels if kernel.name == name]
    kernel = variants[0]
    found = {dim.name: dim for each in variants for dim in needed_dims(module, each)}
    dims = sorted(
        found.values(), key=lambda dim: (dim.loc.file, dim.loc.line, dim.name)
    )
    optional = [
        dim
        for dim in dims
        if dim.default and size_names(dim.default) <= {"ranks", *found}
    ]
    names = [variable for variable, _ in kernel.dtypes] + [
        d.name for d in dims if d not in optional
    ]
    names += [param.name for param in kernel.params if isinstance(param, n.ScalarParam)]
    names += [dim.name for dim in module.dims if dim in optional]
    address, folder = (
        unused_name(each, [*names, *(p.name for p in kernel.params)])
        for each in ("address", "folder")
    )
    lines = [("arg", "ranks"), ("arg", "rank"), ("arg", address), ("text", folder)]
    settings = [
        n.Setting(key, (value,))
        for key, value in lines + [("arg", each) for each in names]
    ]
    for param in find(kernel.params, n.TensorParam):
        stem = f"{{{folder}}}/{param.name}"
        if param.role is not n.Role.OUT:
            settings.append(n.Setting("read", (param.name, stem + "_{rank}.bin")))
        if param.role is not n.Role.IN:
            settings.append(n.Setting("write", (param.name, stem + "_out_{rank}.bin")))
    return n.Program(name, tuple(settings), kernel.loc)


class HostProgram:
    """A program with its formulas parsed and every name accounted for."""

    def __init__(self, module: n.Module, program: n.Program) -> None:
        self.name, self._settings = program.kernel, program.settings
        self.variants = [
            kernel for kernel in module.kernels if kernel.name == self.name
        ]
        if not self.variants:
            raise Invalid(f"there is no kernel called {self.name}")
        for setting in self._settings:
            if len(setting.values) != _VALUE_COUNTS.get(setting.key):
                count = counted(len(setting.values), "value")
                raise Invalid(
                    f"a program has no setting {setting.key} with {count}",
                    code="syntax",
                )
        kernel, self._formulas = self.variants[0], Formulas()
        self.tensors = {
            p.name: p for p in kernel.params if isinstance(p, n.TensorParam)
        }
        self.scalars = {
            p.name: p for p in kernel.params if isinstance(p, n.ScalarParam)
        }
        needed = {
            dim.name for each in self.variants for dim in needed_dims(module, each)
        }
        self.dims = {dim.name: dim for dim in module.dims if dim.name in needed}
        self.arguments = [
            self._argument(s) for s in self._settings if s.key in ("arg", "text")
        ]
        self._check_arguments()
        self.device = self._formulas.number(self._last("device", "rank"))
        self.read_dims = self._read_dims()
        self._check_values()
        self.read, self.write, self.compare = map(
            self._files, ("read", "write", "compare")
        )
        for name, param in self.tensors.items():
            if param.role is not n.Role.OUT and name not in self.read:
                raise Invalid(
                    f"the program reads no file for the input {name}", "add it to read="
                )
        self.atol = self._tolerance()
        self.launches = self._formulas.number(self._last("launches", "1"))
        self.success = [self._formulas.text(line) for (line,) in self._all("success")]
        self.timing = self._timing(module)

    def _all(self, key: str) -> list[tuple[str, ...]]:
        return [setting.values for setting in self._settings if setting.key == key]

    def _last(self, key: str, default: str) -> str:
        return [(default,), *self._all(key)][-1][0]

    def _argument(self, setting: n.Setting) -> Argument:
        name, formulas = setting.values[0], self._formulas
        if not name.isidentifier() or name in formulas.names or name in self.tensors:
            raise Invalid(f"{name!r} cannot name an argument", "use a new identifier")
        options = {
            key: {v[0]: v[1] for v in self._all(key)}.get(name)
            for key in ("default", "min", "env")
        }
        argument = Argument(name, INT, env=options["env"])
        dtypes = [dict(kernel.dtypes).get(name) for kernel in self.variants]
        if dtypes[0]:
            argument.kind, argument.choices = None, self._choices(
                name, list(filter(None, dtypes))
            )
            formulas.names[f"{name}.itemsize"] = INT
        elif name in self.scalars:
            argument.kind = self.scalars[name].dtype.scalar
        elif name not in (*self.dims, "ranks", "rank", "cores") and (
            setting.key == "text" or name == self.address
        ):
            argument.kind = None
        if (default := options["default"]) is not None:
            kind = argument.kind
            argument.default = (
                (formulas.number(default, kind),) if kind else formulas.text(default)
            )
        if options["min"] is not None:
            argument.min = constant(Formulas().number(options["min"]))
        formulas.names[name] = argument.kind
        return argument

    @property
    def address(self) -> str:
        """The argument that holds `tcp://host:port`."""
        return unused_name("address", [*self.dims, *self.tensors, *self.scalars])

    def _choices(self, name: str, dtypes: list[DType]) -> dict[str, DType]:
        choices = {}
        for owner, word, dtype in self._all("choice"):
            if owner == name:
                if DTYPES.get(dtype) not in dtypes:
                    raise Invalid(
                        f"{name} can be {listing(dtypes, 'or')}, but not {dtype}"
                    )
                choices[word] = DTYPES[dtype]
        return choices or {dtype.name: dtype for dtype in dtypes}

    def is_optional(self, argument: Argument) -> bool:
        dim = self.dims.get(argument.name)
        return argument.default is not None or bool(dim and dim.default)

    def _check_arguments(self) -> None:
        names = [argument.name for argument in self.arguments]
        needed = [
            "ranks",
            "rank",
            self.address,
            *self.scalars,
            *dict(self.variants[0].dtypes),
        ]
        if missing := [name for name in needed if name not in names]:
            raise Invalid(
                f"the program has no argument for {listing(missing)}", "add it to args="
            )
        last_optional = ""
        for argument in (each for each in self.arguments if each.env is None):
            if (
                argument.default is None
                and last_optional
                and not self.is_optional(argument)
            ):
                raise Invalid(
                    f"{argument.name} needs a default, since {last_optional} before it has one"
                )
            last_optional = (
                argument.name if argument.default is not None else last_optional
            )
        self._formulas.names["cores"] = INT

    def _read_dims(self) -> dict[str, Text]:
        """The dims that stand in a file, as one int64."""
        found = {}
        for name, path in self._all("read"):
            if name in self.dims:
                if name in self._formulas.names:
                    raise Invalid(f"{name} is both an argument and read from a file")
                found[name] = self._formulas.text(path)
                self._formulas.names[name] = INT
        return found

    def _check_values(self) -> None:
        known = self._formulas.names
        for name, dim in self.dims.items():
            if name not in known and not (
                dim.default and size_names(dim.default) <= set(known)
            ):
                raise Invalid(
                    f"the program has no value for the dim {name}",
                    "add it to args= or read=",
                )
            known[name] = INT

    def _files(self, key: str) -> dict[str, Text]:
        paths = {}
        for name, path in self._all(key):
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
        if not self._all("perf"):
            return None
        when, warmup, loops, csv, rank = self._all("perf")[-1]
        marks = {
            m.name
            for k in self.variants
            for m in find(usage(module, k).functions, n.Profile)
        }
        regions = [region for (region,) in self._all("region")]
        for region in regions or [""]:
            if region not in marks:
                hint = (
                    suggestion(region, marks)
                    or f'time it with `with asc.profile("{region or "name"}"):`'
                )
                raise Invalid(f"{self.name} has no region {region!r}", hint)
        number, text = self._formulas.number, self._formulas.text
        timing = Timing(
            number(when, BOOL),
            number(warmup),
            number(loops),
            text(csv),
            number(rank),
            regions,
            {},
        )
        if clash := [name for name in ROW_NAMES if name in self._formulas.names]:
            raise Invalid(
                f"a program with perf= gives {listing(clash)} a meaning of its own",
                "use another name",
            )
        self._formulas.names |= ROW_NAMES
        timing.columns = {heading: text(cell) for heading, cell in self._all("column")}
        return timing


def programs_of(module: n.Module) -> list[HostProgram]:
    declared = {program.kernel: program for program in module.programs}
    names = dict.fromkeys(kernel.name for kernel in module.kernels)
    return [
        HostProgram(module, declared.get(name) or default_program(module, name))
        for name in names
    ]
