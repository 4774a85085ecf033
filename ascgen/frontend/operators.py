"""The parts of an operator's declaration."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid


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
        if not isinstance(value, (str, int, float)) or isinstance(value, bool):
            raise Invalid(
                f"an operator's {key} takes strings and numbers, not {value!r}"
            )
    return n.Setting(key, tuple(map(str, values)))


def operator_settings(name: str, attrs: Sequence[str | Attr]) -> Iterator[n.Setting]:
    yield _setting("name", name)
    if not isinstance(attrs, (list, tuple)):
        raise Invalid(f"attrs takes a list of asc.Attr, not {attrs!r}")
    for given in attrs:
        attr = given if isinstance(given, Attr) else Attr(given)
        yield _setting(
            "attr", attr.name, attr.name if attr.value is None else attr.value
        )
        for key, value in ("default", attr.default), ("unset", attr.unset):
            if value is not None:
                yield _setting(key, attr.name, value)
        if not isinstance(attr.choices, (list, tuple)):
            raise Invalid(f"choices takes a list of texts, not {attr.choices!r}")
        yield from (_setting("choice", attr.name, each) for each in attr.choices)
