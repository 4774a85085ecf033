"""Buffers whose sizes depend on each other take the room of their largest product."""

import numpy as np
import pytest
from both_ways import launch_all
from frontend.harness import compiled, kernel_of, kernel_text, refusal
from support import reports, shared, write_kernel

import ascgen as asc
from ascgen.analysis.verdicts import check_module
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import shape_text
from ascgen.ir.walk import find

DIMS = """
N, FREE = asc.dim("n", max=16), asc.dim("free", min=1)
H = asc.dim("h", min=64, max=2048, multiple_of=64)
W = asc.dim("w", min=9, max=2048)
A, B = asc.dim("a", max=512), asc.dim("b", max=512, multiple_of=8)
asc.constrain(A * B <= 4096)
R = 4096 // H
"""


def layout(module):
    [buffer] = find(module, n.Buffer)
    return shape_text(buffer.ref.type.strides), buffer.size


@pytest.mark.parametrize(
    "shape, strides, elements",
    [
        ("R, H", "[h, 1]", 4096),
        ("2, R, 2 * H", "[8192, 2 * h, 1]", 16384),
        ("R, 2, H", "[2 * h, h, 1]", 8192),
        ("asc.max(1024 // H, 1), H", "[h, 1]", 2048),
        ("min(R, 4), H", "[h, 1]", 4096),
        ("R, H // 8", "[h // 8, 1]", 512),
        ("R, H // 32", "[align_up(h // 32, 8), 1]", 512),
        ("2, R * H", "[4096, 1]", 8192),
        ("4096 // W, W", "[align_up(w, 8), 1]", 455 * 16),
        ("A, B", "[b, 1]", 4096),
        ("512 // FREE, 8 * FREE", "[8 * free, 1]", 4096),
        # Nothing is gained from a run-time stride.
        ("R", "[1]", 64),
        ("R, 3", "[8, 1]", 512),
        ("4, H", "[2048, 1]", 8192),
        ("N, H", "[2048, 1]", 32768),
    ],
)
def test_the_strides_and_the_size(tmp_path, shape, strides, elements):
    made = compiled(tmp_path, kernel_text(f"t = asc.buffer(asc.f32, {shape})", DIMS))
    assert layout(made.module) == (strides, 4 * elements)
    assert layout(compile_ir(made.text, "k.ir").module) == (strides, 4 * elements)


def test_a_tile_rests_on_no_constraint_that_its_launch_does_not_check(tmp_path):
    above = """
        A, B, C = (asc.dim(name, max=512) for name in "abc")
        asc.constrain(A * B <= C)
    """
    found = refusal(tmp_path, kernel_text("t = asc.buffer(asc.f32, A, B)", above))
    assert found.code == "ub-overflow"


IR = """ascgen ir 1
source "k.py"
dim h min 8 max 64 multiple_of 4
kernel k() cores 1 {{
    buffer t: f32[2, 64 // h, h] {}
}}
"""


def test_stored_ir_without_strides_keeps_its_layout():
    assert layout(compile_ir(IR.format("at 0"), "k.ir").module) == (
        "[512, 64, 1]",
        4096,
    )


@pytest.mark.parametrize(
    "strides",
    [
        "72, align_up(h, 8), 1",
        "512, h, 1",
        "512, 32, 1",
        "516, 64, 1",
        "1024, 128, 2",
        "1",
    ],
)
def test_strides_that_overlap_or_leave_a_row_unaligned_are_refused(strides):
    compile_ir(IR.format("strides [80, align_up(h, 8), 1]"), "k.ir")
    with pytest.raises(asc.HazardError, match="strides"):
        compile_ir(IR.format(f"strides [{strides}]"), "k.ir")


TILES = """
N = asc.dim("n")
H, W = asc.dim("h", min=16, max=512, multiple_of=16), asc.dim("w", min=1, max=100)
R = 512 // H

@asc.func
def double(rows):
    asc.add(rows, rows, rows)

@asc.kernel(cores=1, sync="auto")
def halves(x: asc.In[asc.i32, N, H], y: asc.Out[asc.i32, N, H]):
    tiles = asc.buffer(asc.i32, 2, R, 2 * H)
    for i in range(asc.cdiv(N, R)):
        n = min(R, N - i * R)
        asc.copy(tiles[i % 2, :n, :H], x[i * R : i * R + n])
        asc.add(tiles[i % 2, :n, H:], tiles[i % 2, :n, :H], 1)
        double(tiles[i % 2, :n].reshape(-1))
        asc.copy(y[i * R : i * R + n].view(asc.u8), tiles[i % 2, :n, H:].view(asc.u8))

@asc.kernel(cores=1, sync="auto")
def ragged(x: asc.In[asc.i32, N, W], y: asc.Out[asc.i32, N, W]):
    rows = max(64 // W, 1)
    tiles = asc.buffer(asc.i32, 2, rows, W)
    for i in range(asc.cdiv(N, rows)):
        n = min(rows, N - i * rows)
        asc.copy(tiles[i % 2, :n], x[i * rows : i * rows + n])
        asc.add(tiles[i % 2, :n], tiles[i % 2, :n], 1)
        double(tiles[i % 2, :n])
        asc.copy(y[i * rows : i * rows + n], tiles[i % 2, :n])
"""


@pytest.mark.slow
@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
def test_tiles_give_the_right_values(tmp_path, on):
    widths = {"halves": (16, 48, 512), "ragged": (1, 9, 64, 100)}
    calls = [
        (name, {"x": np.arange(70 * width, dtype=np.int32).reshape(70, width)})
        for name in widths
        for width in widths[name]
    ]
    with load(str(write_kernel(tmp_path, TILES))) as made:
        for (_, given), got in zip(calls, launch_all(made, on, calls), strict=True):
            assert np.array_equal(got["y"], 2 * (given["x"] + 1))


@pytest.mark.slow
def test_tiles_keep_their_proofs_and_their_double_buffering(tmp_path):
    module = compiled(tmp_path, TILES).module
    for kernel in module.kernels:
        assert {each.type.slots for each in find(kernel, n.Event)} == {2}
    verdicts, warnings = check_module(module)
    assert not warnings and [each.proved for each in verdicts.values()] == [True, True]


def test_a_report_counts_rows_by_the_stride_of_its_launch(tmp_path):
    body = """
        tile = asc.buffer(asc.f32, R, H)
        asc.copy(tile[3], x)
        asc.copy(x, tile[3])
    """
    text = kernel_text(body, DIMS, "x: asc.InOut[asc.f32, H]")
    found = reports(kernel_of(tmp_path, text), {"x": np.zeros(128, np.float32)})
    assert any("tile[3, 0:128]" in each.message for each in found)


def test_the_sample_fits_in_32_kib():
    with load(str(shared("cases/tiles/tile_rows.py"))) as made:
        assert layout(made.module) == ("[h, 1]", 32768)
