"""A range of bytes as the subscripts and fields that a kernel would write for it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.sizes.evaluator import try_evaluate


def index_of(element: int, strides: Sequence[int]) -> list[int]:
    index = []
    for stride in strides:
        position, element = divmod(element, stride or 1)
        index.append(position)
    return index


def subscript(first: Sequence[int], last: Sequence[int], element: bool) -> str:
    """Such as `[2, 0:3]`, between two indices. A single `element` is not shown as a slice."""
    items = []
    for axis, (a, b) in enumerate(zip(first, last, strict=True)):
        if a != b or (axis == len(first) - 1 and not element):
            items.append(f"{a}:{b + 1}")
            break
        items.append(str(a))
    return f"[{', '.join(items)}]" if items else ""


class _Field(NamedTuple):
    """A field at one launch's sizes, from byte `start` of its record."""

    name: str
    start: int
    itemsize: int
    shape: list[int]

    @property
    def stop(self) -> int:
        return self.start + self.itemsize * math.prod(self.shape)

    def index_at(self, byte: int) -> list[int]:
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        inside = min(max(byte, self.start), self.stop - 1)
        return index_of((inside - self.start) // self.itemsize, strides)


def fields_text(
    record: n.Record, sizes: Mapping[str, int], start: int, stop: int, element: bool
) -> str | None:
    """Such as `.row[0:16]`, for these bytes of a record. None if they are in no field."""
    fields = []
    for name, dtype, shape, offset in record.fields:
        at, *lengths = values = [try_evaluate(each, sizes) for each in (offset, *shape)]
        if None not in values and math.prod(lengths) > 0:
            fields.append(_Field(name, at, dtype.itemsize, lengths))
    touched = [each for each in fields if each.start < stop and start < each.stop]
    view = f".view({record.view})" if record.view else ""
    match touched:
        case []:
            return None
        case [field]:
            inside = subscript(field.index_at(start), field.index_at(stop - 1), element)
            return f"{view}.{field.name}{inside}"
    if start <= fields[0].start and fields[-1].stop <= stop:
        return view
    return f"{view}.{touched[0].name} to .{touched[-1].name}"
