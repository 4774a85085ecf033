"""Which record the rows of each tensor hold, so that a report can name a field in place of its bytes."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ascgen.frontend.api.dtype_vars import resolve_dtype
from ascgen.frontend.api.records import Record
from ascgen.frontend.lower.module_builder import ModuleBuilder
from ascgen.ir import nodes as n
from ascgen.ir.types import DType
from ascgen.ir.views import view_type


@dataclass
class RecordRows:
    """What one function, and the helpers that it calls, take the rows of tensors for."""

    module: ModuleBuilder
    named_views: dict[str, n.View] = field(default_factory=dict)
    found: dict[n.Record, None] = field(default_factory=dict)

    def declare(self, ref: n.Ref, record: Record, dtypes: Mapping[str, DType]) -> None:
        self.found[n.Record(ref.name, self._fields(record, dtypes))] = None

    def view(self, view: n.View, record: Record, dtypes: Mapping[str, DType]) -> None:
        self._note(view, n.Record("", self._fields(record, dtypes), record.name))

    def call(self, inner: Iterable[n.Record], views: Mapping[str, n.View]) -> None:
        """Takes over what a helper found in windows, and in the `views` that it is given."""
        for record in inner:
            if record.name in views:
                self._note(views[record.name], record)
            else:
                self.found[record] = None

    def _note(self, view: n.View, record: n.Record) -> None:
        while not isinstance(view, n.Ref) or view.name in self.named_views:
            if isinstance(view, n.Ref):
                view = self.named_views[view.name]
            elif _keeps_row_starts(view):
                view = view.base
            else:
                return
        self.found[replace(record, name=view.name)] = None

    def _fields(self, record: Record, dtypes: Mapping[str, DType]) -> n.Fields:
        on_chip = functools.partial(self.module.on_chip, by_name=False)
        return tuple(
            n.Field(
                name,
                resolve_dtype(each.dtype, dtypes),
                tuple(on_chip(size.expr) for size in each.shape),
                on_chip(each.offset.expr),
            )
            for name, each in record.fields.items()
        )


def _keeps_row_starts(view: n.View) -> bool:
    """Whether each row of `view` starts where a row of its base does."""
    if not isinstance(view, n.Index):
        return not isinstance(view, n.Reshape)
    if len(view.picks) < len(view_type(view.base).shape):
        return True
    last = view.picks[-1] if view.picks else None
    return isinstance(last, n.Slice) and last.start is None and last.step == 1


def settled(records: Iterable[n.Record]) -> tuple[n.Record, ...]:
    """One for each tensor. A view overrules a declaration, and different views leave it as bytes."""
    by_tensor: dict[str, set[n.Record]] = defaultdict(set)
    for record in records:
        by_tensor[record.name].add(record)
    choices = ({r for r in each if r.view} or each for each in by_tensor.values())
    return tuple(each.pop() for each in choices if len(each) == 1)
