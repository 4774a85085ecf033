"""The ascgen command, with two more operations. Each is one entry of the op table."""

import sys

import numpy as np

from ascgen.hw.parts import V
from ascgen.ir.types import F32
from ascgen.ir.views import view_type
from ascgen.ops.issuing import each_row
from ascgen.ops.shapes import Axis, Rows
from ascgen.ops.spec import Operand, OpSpec, Use, always
from ascgen.ops.table import OPS
from ascgen.sizes.nodes import ONE, ZERO


def sum_of_each_row(op):
    sums, tile = map(view_type, op.args)
    rows, length = tile.shape
    axis = Axis(rows, (sums.strides[0], tile.strides[0]))
    return Rows(length, (ONE, length), (axis,), ((sums.shape[0], rows),))


def same_row_for_all(op):
    dst, tile, row = map(view_type, op.args)
    rows, length = dst.shape
    axis = Axis(rows, (dst.strides[0], tile.strides[0], ZERO))
    equal = (*zip(dst.shape, tile.shape, strict=True), (length, row.shape[0]))
    return Rows(length, (length,) * 3, (axis,), equal)


OPS["row_sum"] = OpSpec(
    "row_sum",
    "sums[i] is the sum of tile[i].",
    (
        Operand("sums", Use.WRITE, aligned=False),
        Operand("tile", Use.READ, whole_row=True),
    ),
    always(V, "RowSum({sums}, {tile}, {count})", each_row("WholeReduceSum")),
    shape=sum_of_each_row,
    meaning=np.sum,
    dtypes=(F32,),
)
OPS["add_row"] = OpSpec(
    "add_row",
    "dst[i] = tile[i] + row.",
    (Operand("dst", Use.WRITE), Operand("tile", Use.READ), Operand("row", Use.READ)),
    always(V, "Add({dst}, {tile}, {row}, {count})", each_row("Add")),
    shape=same_row_for_all,
    meaning=np.add,
    dtypes=(F32,),
)

if __name__ == "__main__":
    from ascgen.cli.main import main

    sys.exit(main())
