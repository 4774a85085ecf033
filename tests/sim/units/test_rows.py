"""Operations take their arguments from the declared operands and rows."""

from dataclasses import replace

import numpy as np
import pytest
from sim.harness import clean, runs

import ascgen as asc
import ascgen.frontend.lower.intrinsics  # noqa: F401 (made from the real entries)
from ascgen.driver.compiler import compile_kernels
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.hw.parts import V
from ascgen.ir.nodes import Op
from ascgen.ir.types import F32
from ascgen.ir.views import view_type
from ascgen.ir.walk import rewrite
from ascgen.ops.shapes import Axis, Rows
from ascgen.ops.spec import Operand, OpSpec, Use, always
from ascgen.ops.table import OPS
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Request
from ascgen.sim.to_python.program import Program
from ascgen.sizes.nodes import ONE


@pytest.fixture
def redefine(monkeypatch):
    """Gives one of the operations another entry."""

    def add(name, operands, **more):
        spec = OpSpec(name, "", operands, always(V, ""), dtypes=(F32,), **more)
        monkeypatch.setitem(OPS, name, spec)

    return add


def test_a_scalar_keeps_its_place_among_the_operands(redefine):
    @asc.kernel(cores=1, sync="auto")
    def kernel(x: asc.In[asc.f32, 3], y: asc.Out[asc.f32, 3]):
        a = asc.buffer(asc.f32, 3)
        asc.copy(a, x)
        asc.sub(a, a, 10)
        asc.copy(y, a)

    def swapped(node):
        if isinstance(node, Op) and node.name == "sub":
            dst, a, b = node.args
            return replace(node, args=(dst, b, a))
        return node

    module = rewrite(compile_kernels([kernel], __file__).module, swapped)
    dst, a, b = OPS["sub"].operands
    redefine("sub", (dst, b, a), meaning=np.subtract)
    request = Request(Program(module).kernels, [{"x": np.float32([1, 2, 3])}])
    outputs = []
    assert not Machine(module.arch, 1).run(
        Binder(1, DEFAULT_CHIP).bind([request]),
        lambda launch, rank, arrays: outputs.extend(arrays["y"]),
    )
    assert outputs == [9, 8, 7]


@pytest.mark.parametrize("count, sums", [(0, [0, 0]), (2, [1, 17])])
def test_each_view_has_its_own_row_length(redefine, count, sums):
    def sum_of_each_row(op):
        dst, src = map(view_type, op.args)
        rows, length = src.shape
        axis = Axis(rows, (dst.strides[0], src.strides[0]))
        return Rows(length, (ONE, length), (axis,), ())

    operands = Operand("dst", Use.WRITE, aligned=False), Operand("src", Use.READ)
    redefine("abs", operands, shape=sum_of_each_row, meaning=np.sum)

    @asc.kernel(cores=1, sync="auto")
    def kernel(x: asc.In[asc.f32, 2, 8], y: asc.Out[asc.f32, 2], n: asc.i32):
        tile, total = asc.buffer(asc.f32, 2, 8), asc.buffer(asc.f32, 2)
        asc.copy(tile, x)
        asc.abs(total, tile[:, :n])
        asc.copy(y, total)

    x = np.arange(16, dtype=np.float32).reshape(2, 8)
    assert clean(kernel, {"x": x, "n": count}) == sums


def test_an_undefined_element_spoils_all_of_a_row_that_depends_on_it(redefine):
    operands = Operand("dst", Use.WRITE), Operand("src", Use.READ, whole_row=True)
    redefine("abs", operands, meaning=np.flip)

    @asc.kernel(cores=1, sync="auto")
    def kernel(y: asc.Out[asc.f32, 1]):
        a, b = asc.buffer(asc.f32, 8), asc.buffer(asc.f32, 8)
        asc.fill(a[:7], 1)
        asc.abs(b, a)
        asc.copy(y, b[:1])

    for found, _ in runs(kernel, {}):
        assert [each.code for each in found] == ["uninitialized"]
