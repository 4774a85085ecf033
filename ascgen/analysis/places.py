"""Which part of which tensor a view is, for the walks that follow values through memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from ascgen.ir import nodes as n
from ascgen.ir.types import DType
from ascgen.ir.views import new_axes

T = TypeVar("T")
Span = tuple[float, float]
MAX_CALLS = 2000  # that a walk follows in one kernel; nested helpers can make millions


@dataclass(frozen=True)
class Place(Generic[T]):
    """`box` has a span of each of the tensor's axes that holds the view. The last counts bytes."""

    tensor: n.Ref
    declaration: int  # tells tensors of one name apart; 0 for a window
    dtype: DType
    box: tuple[Span, ...]
    # For each axis of the view, the tensor's axis whose span starts where it does, if any.
    axes: tuple[int | None, ...]
    indices: tuple[T, ...] = ()  # all that the address depends on, the peer too
    remote: bool = False

    @functools.cached_property
    def key(self) -> tuple[str, str, int]:
        """The same for all parts of a tensor."""
        return self.tensor.name, self.tensor.type.dtype.name, self.declaration

    @property
    def is_window(self) -> bool:
        return not self.declaration

    def overlaps(self, other: Place[T]) -> bool:
        """For two parts of one tensor, as `contains` is."""
        spans = zip(self.box, other.box, strict=False)
        return all(a < d and c < b for (a, b), (c, d) in spans)

    def meets(self, other: Place[T]) -> bool:
        """For parts of any two tensors."""
        return self.key == other.key and self.overlaps(other)

    def contains(self, other: Place[T]) -> bool:
        spans = zip(self.box, other.box, strict=False)
        return all(a <= c and d <= b for (a, b), (c, d) in spans)

    def moved(self, source: Place[T], target: Place[T]) -> Place[T]:
        """Where this part of `source` is after a copy to `target`."""
        if not all(each.axes[-1:] == (len(each.box) - 1,) for each in (source, target)):
            return replace(target, dtype=self.dtype)
        (start, stop), (low, high) = self.box[-1], target.box[-1]
        shift = low - source.box[-1][0]
        span = max(start + shift, low), min(stop + shift, high)
        return replace(target, dtype=self.dtype, box=(*target.box[:-1], span))


def _whole(tensor: n.Ref, declaration: object = None) -> Place[T]:
    count = len(tensor.type.shape)
    box = ((0, math.inf),) * count
    number = 0 if declaration is None else id(declaration)
    return Place(tensor, number, tensor.type.dtype, box, tuple(range(count)))


def tensors_of(kernel: n.Kernel) -> dict[str, Place[T]]:
    return {param.name: _whole(param.ref, param) for param in kernel.tensors}


class Places(Generic[T]):
    """The views of one call of a function. `number` gives an index's value, if it has only one."""

    def __init__(
        self,
        evaluate: Callable[[n.Expr], T],
        number: Callable[[n.Expr, T], int | None],
        params: Mapping[str, Place[T]],
    ) -> None:
        self._evaluate, self._number = evaluate, number
        self.named = dict(params)

    def arguments(
        self, helper: n.Helper, call: n.Call
    ) -> tuple[dict[str, T], dict[str, Place[T]]]:
        """The scalars and the views that `helper` is given."""
        given = list(zip((each.name for each in helper.params), call.args, strict=True))
        scalars = {k: self._evaluate(a) for k, a in given if isinstance(a, n.Expr)}
        return scalars, {k: self.of(a) for k, a in given if isinstance(a, n.View)}

    def declare(self, stmt: n.NameView | n.Buffer | n.Workspace) -> None:
        if isinstance(stmt, n.NameView):
            self.named[stmt.ref.name] = self.of(stmt.view)
        else:
            self.named[stmt.ref.name] = _whole(stmt.ref, stmt)

    def of(self, view: n.View) -> Place[T]:
        if isinstance(view, n.Ref):
            return self.named.get(view.name) or _whole(view)
        base = self.of(view.base)
        match view:
            case n.Reinterpret(_, dtype):
                return replace(base, dtype=dtype)
            case n.Reshape(_, shape):
                indices = *base.indices, *map(self._evaluate, shape)
                return replace(base, axes=(None,) * len(shape), indices=indices)
            case n.At(_, rank):
                indices = *base.indices, self._evaluate(rank)
                return replace(base, indices=indices, remote=True)
        return self._indexed(base, view)

    def _indexed(self, base: Place[T], view: n.Index) -> Place[T]:
        box, indices = list(base.box), list(base.indices)
        axes: list[int | None] = []

        def number(expr: n.Expr) -> int | None:
            indices.append(self._evaluate(expr))
            return self._number(expr, indices[-1])

        for axis, item in zip(base.axes, view.picks, strict=False):
            if isinstance(item, n.Slice):
                start = number(item.start) if item.start else 0
                stop = number(item.stop) if item.stop else None
                axes.append(axis if start is not None and item.step == 1 else None)
            else:
                start = number(item)
                stop = None if start is None else start + 1
            if axis is not None and start is not None:
                unit = base.dtype.itemsize if axis == len(box) - 1 else 1
                low, high = box[axis]
                end = high if stop is None else low + stop * unit
                box[axis] = low + start * unit, end
        axes += base.axes[len(view.picks) :]
        for at in new_axes(view):
            axes.insert(at, None)
        part = tuple(box), tuple(axes), tuple(indices)
        return Place(base.tensor, base.declaration, base.dtype, *part, base.remote)
