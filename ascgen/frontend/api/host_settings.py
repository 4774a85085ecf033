"""What `kernel.program` and `kernel.operator` take, and the IR settings that they make of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypeVar

from ascgen.frontend.api.dtype_vars import DTypeVar
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import DType

_T = TypeVar("_T")


@dataclass(frozen=True)
class Arg:
    """A positional argument, or with `env` an environment variable.

    It is a number, unless it is `address`, names a dtype variable, or has `text=True`.
    `choices` gives a dtype variable's spellings. A `default` that is a string holds a formula
    for a number, and formulas in braces for a text.
    """

    name: str
    default: int | float | str | None = None
    min: int | None = None
    text: bool = False
    choices: Mapping[str, DType] | None = None
    env: str | None = None


@dataclass(frozen=True)
class Perf:
    """If `when` holds, `warmup` launches and then `loops` timed ones replace the usual ones.

    Rank `rank` then appends a row for each of `regions` to the file `csv`, unless that path is
    empty. `columns` maps each heading to its text.
    """

    when: str
    warmup: int | str
    loops: int | str
    csv: str
    regions: Sequence[str]
    columns: Mapping[str, str]
    rank: int | str = 0


@dataclass(frozen=True)
class Attr:
    """An attribute of an operator, which equals `value`: a formula of the kernel's sizes.

    Without a `value` it is the dim or the scalar of its name. The value "group" makes it the
    name of the HCCL group, and a constant chooses among the kernels of one operator. With a
    `default` it is optional, and `unset` is a formula that the default stands for.

    `choices` are the texts or the integers that a call may pass, and `why` says why no others.
    `needs_env` gives the environment variables without which a text is refused. An `ignored`
    attribute may have any value of its default's type.
    """

    name: str
    value: str | int | None = None
    _: KW_ONLY
    default: int | float | str | None = None
    unset: str | None = None
    choices: Sequence[str] | Sequence[int] = ()
    needs_env: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    why: str | None = None
    ignored: bool = False


@dataclass(frozen=True)
class Operand:
    """An input or an output of an operator: the kernel's `tensor`, or else the one of its name.

    With several optional tensors, it is the one with as many axes as the call's. With a `dtype`,
    the kernel need not have the tensor, and `shape` has a formula for each of its axes.
    `optional` is what the prototype says. A call that gives a `refused` input fails with that text.
    """

    name: str
    tensor: str | Sequence[str] | None = None
    _: KW_ONLY
    optional: bool = False
    dtype: DType | DTypeVar | str | None = None
    shape: Sequence[str | int] | None = None
    refused: str | None = None


@dataclass(frozen=True)
class Entry:
    """A version of an operator's C functions, such as "V2", and the arguments that it lacks."""

    version: str
    without: Sequence[str] = ()


def _setting(key: str, *values: object) -> n.Setting:
    for value in values:
        if not isinstance(value, (str, int, float, DType)):
            raise Invalid(f"a program's {key} takes strings and numbers, not {value!r}")
    return n.Setting(key, tuple(map(str, values)))


def _dict_settings(key: str, items: object, *first: str) -> Iterator[n.Setting]:
    if not isinstance(items, Mapping):
        raise Invalid(f"a program's {key} takes a dict, not {items!r}")
    return (_setting(key, *first, name, value) for name, value in items.items())


def _line_settings(key: str, lines: Sequence[str]) -> Iterator[n.Setting]:
    for line in [lines] if isinstance(lines, str) else lines:
        yield _setting(key, line)


def program_settings(
    args: Sequence[str | Arg],
    files: Mapping[str, Mapping[str, str]],
    plain: Mapping[str, object],
    perf: Perf | None,
    success: Sequence[str],
) -> Iterator[n.Setting]:
    for given in args.split() if isinstance(args, str) else args:
        arg = given if isinstance(given, Arg) else Arg(given)
        yield _setting("text" if arg.text else "arg", arg.name)
        for key, value in ("default", arg.default), ("min", arg.min), ("env", arg.env):
            if value is not None:
                yield _setting(key, arg.name, value)
        yield from _dict_settings("choice", arg.choices or {}, arg.name)
    for key, paths in files.items():
        yield from _dict_settings(key, paths)
    yield from (_setting(key, value) for key, value in plain.items())
    if perf is not None:
        if not isinstance(perf, Perf):
            raise Invalid(f"perf takes an asc.Perf, not {perf!r}")
        yield _setting("perf", perf.when, perf.warmup, perf.loops, perf.csv, perf.rank)
        yield from _line_settings("region", perf.regions)
        yield from _dict_settings("column", perf.columns)
    yield from _line_settings("success", success)


def _operator_setting(key: str, *values: object) -> n.Setting:
    for value in values:
        if not isinstance(value, (str, int, float)) or isinstance(value, bool):
            raise Invalid(
                f"an operator's {key} takes strings and numbers, not {value!r}"
            )
    return _setting(key, *values)


def _listed(key: str, items: Sequence[_T], of: str) -> Sequence[_T]:
    if not isinstance(items, (list, tuple)):
        raise Invalid(f"{key} takes a list of {of}, not {items!r}")
    return items


def _given_settings(name: str, **values: object) -> Iterator[n.Setting]:
    for key, value in values.items():
        if value is not None:
            yield _operator_setting(key, name, value)


def _attr_settings(attr: Attr) -> Iterator[n.Setting]:
    name = attr.name
    yield _operator_setting("attr", name, name if attr.value is None else attr.value)
    yield from _given_settings(
        name, default=attr.default, unset=attr.unset, why=attr.why
    )
    for each in _listed("choices", attr.choices, "texts or of integers"):
        key = "choice" if isinstance(each, str) else "integer_choice"
        yield _operator_setting(key, name, each)
    if attr.ignored:
        kinds = {str: "text", float: "float"}
        yield _operator_setting("ignored", name, kinds.get(type(attr.default), "int"))
    needs = attr.needs_env
    if not (
        isinstance(needs, Mapping)
        and all(isinstance(each, Mapping) for each in needs.values())
    ):
        raise Invalid(
            f"needs_env takes a dict of variables for each choice, not {needs!r}"
        )
    for choice, variables in needs.items():
        for variable, value in variables.items():
            yield _operator_setting("needs_env", name, choice, variable, value)


def _operand_settings(direction: str, operand: Operand) -> Iterator[n.Setting]:
    """What is said of an operand follows it, since an input and an output may share a name."""
    yield _operator_setting(direction, operand.name)
    tensors = [operand.tensor] if isinstance(operand.tensor, str) else operand.tensor
    if tensors is not None:
        yield _operator_setting("tensor", *_listed("tensor", tensors, "names"))
    if operand.optional:
        yield _operator_setting("optional")
    if (dtype := operand.dtype) is not None:
        name = dtype.name if isinstance(dtype, (DType, DTypeVar)) else dtype
        yield _operator_setting("dtype", name)
    if operand.shape is not None:
        yield _operator_setting("shape", *_listed("shape", operand.shape, "formulas"))
    if operand.refused is not None:
        yield _operator_setting("refused", operand.refused)


def operator_settings(
    names: Mapping[str, str | None],
    attrs: Sequence[str | Attr],
    operands: Mapping[str, Sequence[str | Operand] | None],
    entries: Sequence[Entry],
    all_cores: bool,
) -> Iterator[n.Setting]:
    for key, name in names.items():
        if name is not None or key == "name":
            yield _operator_setting(key, name)
    if any(each is not None for each in operands.values()):
        yield _operator_setting("whole_prototype")
    if all_cores:
        yield _operator_setting("all_cores")
    for direction, listed in operands.items():
        for each in (
            () if listed is None else _listed(f"{direction}s", listed, "asc.Operand")
        ):
            operand = each if isinstance(each, Operand) else Operand(each)
            yield from _operand_settings(direction, operand)
    for attr in _listed("attrs", attrs, "asc.Attr"):
        yield from _attr_settings(attr if isinstance(attr, Attr) else Attr(attr))
    for entry in _listed("entries", entries, "asc.Entry"):
        if not isinstance(entry, Entry):
            raise Invalid(f"entries takes a list of asc.Entry, not {entry!r}")
        yield _operator_setting("entry", entry.version)
        for name in _listed("without", entry.without, "names"):
            yield _operator_setting("without", entry.version, name)
