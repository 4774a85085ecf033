"""The ascgen command, with two more operations. Each is one entry of the op table."""

import sys

import numpy as np

from ascgen.hw.parts import V
from ascgen.ir.types import F32
from ascgen.ir.views import view_type
from ascgen.ops import elementwise
from ascgen.ops.issuing import each_row
from ascgen.ops.shapes import Axis, Rows, broadcast
from ascgen.ops.spec import Operand, OpSpec, Use, always
from ascgen.ops.table import OPS
from ascgen.sizes.nodes import ONE


def product_of_each_row(op):
    products, tile = map(view_type, op.args)
    rows, length = tile.shape
    axis = Axis(rows, (products.strides[0], tile.strides[0]))
    return Rows(length, (ONE, length), (axis,), ((products.shape[0], rows),))


OPS["row_product"] = OpSpec(
    "row_product",
    "products[i] is the product of tile[i].",
    (
        Operand("products", Use.WRITE, aligned=False),
        Operand("tile", Use.READ, whole_row=True),
    ),
    always(V, "RowProduct({products}, {tile}, {count})", each_row("WholeReduceSum")),
    shape=product_of_each_row,
    meaning=np.prod,
    dtypes=(F32,),
)
OPS["square"] = OpSpec(
    "square",
    "dst = src * src.",
    (Operand("dst", Use.WRITE), Operand("src", Use.READ)),
    lambda op, arch: elementwise.form(op, arch, "Mul", "src src"),
    shape=broadcast,
    meaning=np.square,
    dtypes=(F32,),
)

if __name__ == "__main__":
    from ascgen.cli.main import main

    sys.exit(main())
