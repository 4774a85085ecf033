"""The rules for an operation's operands follow its rows, whatever its shape rule is."""

import textwrap
from dataclasses import replace

import pytest
from support import write_kernel

from ascgen.analysis.verdicts import check_module
from ascgen.driver.loader import load
from ascgen.hw.parts import V
from ascgen.ir.views import view_type
from ascgen.ops.shapes import Axis, Rows
from ascgen.ops.spec import Operand, Use, always
from ascgen.ops.table import OPS
from ascgen.sizes.nodes import ONE, ZERO

HEAD = """
M = asc.dim("m", min=1, max=16)

@asc.kernel(cores=1)
def k(x: asc.In[asc.f32, 64], rows: asc.i32):
    tile, other = asc.buffer(asc.f32, 4, 8), asc.buffer(asc.f32, 4, 8)
    flat, small = asc.buffer(asc.f32, 4 * M), asc.buffer(asc.f32, 16)
    u, v = asc.buffer(asc.u8, 2, 32), asc.buffer(asc.u8, 2, 32)
"""


def row_sums(op):
    sums, tile = map(view_type, op.args)
    count, length = tile.shape
    axis = Axis(count, (sums.strides[0], tile.strides[0]))
    return Rows(length, (ONE, length), (axis,), ((sums.shape[0], count),))


def broadcast(op):
    """An operand with one row has the stride 0, and one with one column has rows of one element."""
    kinds = list(map(view_type, op.args))
    count, length = kinds[0].shape if kinds[0].shape[0] != ONE else kinds[1].shape
    strides = tuple(ZERO if k.shape[0] == ONE else k.strides[0] for k in kinds)
    return Rows(length, tuple(k.shape[1] for k in kinds), (Axis(count, strides),), ())


def first_row_of_b(op):
    """The operands have one shape, but only the first row of the last is read."""
    dst, a, _ = map(view_type, op.args)
    count, length = dst.shape
    axis = Axis(count, (dst.strides[0], a.strides[0], ZERO))
    return Rows(length, (length,) * 3, (axis,), ())


@pytest.fixture
def suspects(tmp_path, monkeypatch):
    """Here asc.abs sums each row, and asc.maximum and asc.minimum broadcast."""
    sums = Operand("dst", Use.WRITE, aligned=False), Operand("src", Use.READ)
    for name, changes in (
        ("abs", {"shape": row_sums, "operands": sums}),
        ("maximum", {"shape": broadcast}),
        ("minimum", {"shape": first_row_of_b}),
    ):
        entry = replace(OPS[name], form=always(V, ""), **changes)
        monkeypatch.setitem(OPS, name, entry)

    def suspects(body):
        path = write_kernel(tmp_path, HEAD + textwrap.indent(body, "    "))
        with load(str(path)) as compiled:
            return {code for code, _ in check_module(compiled.module)[0]["k"].suspects}

    return suspects


@pytest.mark.parametrize(
    "body",
    [
        "asc.fill(tile[:, 0], 0)",
        "asc.copy(u[:, :2], v[:, :2])",
        "asc.abs(small[1:5], tile)",
        "asc.maximum(tile, tile, other[:1])",
        "asc.minimum(tile, tile, other)",
        "asc.maximum(tile[:1], tile[:1], other[:1])",
        "asc.maximum(tile[1:], tile[1:], tile[:1])",
        "a, b = tile[:rows], tile[:rows]\nasc.add(a, b, 1)",
        "asc.copy(small[:3], x[:3])\nasc.abs(small[8:12], tile)",
        "asc.mul(tile[:rows], tile[:rows], small[:rows, None])",
        "asc.mul(tile, other[:, :1], tile)",
        "asc.mul(tile[1:], tile[1:], tile[0])",
        "asc.copy(u, v[:, :1])",
        "asc.mul(tile, tile, small[1:5, None])",
        "asc.mul(tile, tile, flat.reshape(4, M)[:, :1])",
    ],
)
def test_right_operands_are_proved(suspects, body):
    assert suspects(body) == set()


@pytest.mark.parametrize(
    "body",
    [
        # With m = 1, the elements lie 4 bytes apart.
        "asc.fill(flat.reshape(4, M)[:, 0], 0)",
        # Each row is one byte, and V copies pairs of bytes.
        "asc.copy(u[:, 0], v[:, 0])",
        "asc.abs(small[:4], flat.reshape(4, M))",
        "asc.bitwise_not(u[:, :3], v[:, :3])",
    ],
)
def test_each_row_has_to_be_aligned(suspects, body):
    assert suspects(body) == {"misaligned"}


@pytest.mark.parametrize(
    "body",
    [
        # These start where dst does, and have its strides, but are not its elements.
        "asc.maximum(tile, tile, tile[:1])",
        "asc.maximum(tile, tile, tile[:, :1])",
        "asc.abs(tile[0, :4], tile)",
        # One view, of which every row reads what the first row writes.
        "asc.minimum(tile, tile, tile)",
        "asc.mul(tile, tile, tile[0])",
        "asc.mul(tile, tile[:, :1], tile)",
        "asc.copy(tile, tile[0, :4, None])",
        # A column is read to the end of its block.
        "small[5] = 0\nasc.mul(tile, tile, small[:4, None])",
        # Every row writes the same bytes.
        "asc.maximum(tile[:1], other, other)",
        # The load also writes the rest of its block.
        "asc.copy(small[:3], x[:3])\nasc.abs(small[4:8], tile)",
        "asc.mul(tile, tile, small[4:8, None])\nasc.copy(small[:3], x[:3])",
        "asc.mul(tile, tile, other[:, 5:6])\nasc.copy(other[1, :3], x[:3])",
    ],
)
def test_operands_that_overlap_may_race(suspects, body):
    assert suspects(body) == {"pipe-race"}
