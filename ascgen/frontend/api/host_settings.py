"""What `kernel.program` and `kernel.operator` take, and the IR settings that they make of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import DType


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
    `default` it is optional, and `unset` is a formula that the default stands for. With
    `choices` it is a text that is only checked.
    """

    name: str
    value: str | int | None = None
    _: KW_ONLY
    default: int | float | str | None = None
    unset: str | None = None
    choices: Sequence[str] = ()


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


def operator_settings(name: str, attrs: Sequence[str | Attr]) -> Iterator[n.Setting]:
    def setting(key: str, *values: object) -> n.Setting:
        for value in values:
            if not isinstance(value, (str, int, float)) or isinstance(value, bool):
                message = (
                    f"an operator's {key} takes strings and numbers, not {value!r}"
                )
                raise Invalid(message)
        return _setting(key, *values)

    yield setting("name", name)
    if not isinstance(attrs, (list, tuple)):
        raise Invalid(f"attrs takes a list of asc.Attr, not {attrs!r}")
    for given in attrs:
        attr = given if isinstance(given, Attr) else Attr(given)
        formula = attr.name if attr.value is None else attr.value
        yield setting("attr", attr.name, formula)
        for key, value in ("default", attr.default), ("unset", attr.unset):
            if value is not None:
                yield setting(key, attr.name, value)
        if not isinstance(attr.choices, (list, tuple)):
            raise Invalid(f"choices takes a list of texts, not {attr.choices!r}")
        yield from (setting("choice", attr.name, each) for each in attr.choices)
