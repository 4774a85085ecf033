"""The operations that reduce elements to their sum, their largest or their smallest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ascgen.hw.parts import V
from ascgen.ir.types import F16, F32
from ascgen.ops.issuing import Issues, Order, Steps, by_count
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.scratch import vector_scratch
from ascgen.ops.shapes import one_row, view_operands
from ascgen.ops.spec import Array, Form, Operand, OpSpec, Use
from ascgen.ops.vector import maximum, minimum
from ascgen.sizes.nodes import Scalar


def _reduction(cpp: str) -> Issues:
    def issues(rows: RowLayout, size: int) -> Steps:
        yield Order.BARRIER
        yield by_count("WholeReduce" + cpp.removesuffix("Of"), rows.length, size)
        yield from (Order.TO_SCALAR, Order.FROM_SCALAR)

    return issues


def _reduce(name: str, doc: str, meaning: Callable[[Array], Any], cpp: str) -> OpSpec:
    return OpSpec(
        name,
        doc,
        (Operand("src", Use.READ),),
        lambda op, arch: Form(
            V,
            cpp + "({src}, {extent})",
            vector_scratch(arch),
            support=("vector/reductions",),
            issues=_reduction(cpp),
        ),
        shape=lambda op: one_row(op, view_operands(op), "reduce"),
        routine="vector.reduce",
        meaning=meaning,
        dtypes=(F16, F32),
        returns=Scalar.FLOAT,
        result_name=name.removeprefix("reduce_"),
    )


def _tree(src: Array, combine: Callable[[Array, Array], Array], empty: float) -> Any:
    """A pairwise tree inside each 256 bytes, and then those results in sequence."""
    width = 256 // src.itemsize
    rows = np.full((max(-(-src.size // width), 1), width), empty, src.dtype)
    rows.reshape(-1)[: src.size] = src
    while rows.shape[1] > 1:
        rows = combine(rows[:, ::2], rows[:, 1::2])
    total = rows[0]
    for row in rows[1:]:
        total = combine(total, row)
    return total[0]


OPS = (
    _reduce(
        "reduce_sum",
        "The sum, rounded to the dtype at each step; 0 if src is empty.",
        lambda src: _tree(src, np.add, 0),
        "SumOf",
    ),
    _reduce(
        "reduce_max",
        "The largest element; -inf if src is empty.",
        lambda src: _tree(src, maximum, -np.inf),
        "MaxOf",
    ),
    _reduce(
        "reduce_min",
        "The smallest element; inf if src is empty.",
        lambda src: _tree(src, minimum, np.inf),
        "MinOf",
    ),
)
