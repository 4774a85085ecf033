"""asc.copy(..., pad=) against np.pad, and what its checks see."""

import numpy as np
import pytest
from both_ways import launch_all
from frontend.harness import compiled, kernel_of, kernel_text, refusal
from support import reports, write_kernel

import ascgen as asc
from ascgen.analysis.verdicts import check_module
from ascgen.driver.loader import load
from ascgen.ir import nodes as n
from ascgen.ir.walk import find

PADS = {
    asc.f32: -np.inf,
    asc.f16: 0.5,
    asc.bf16: -3.0,
    asc.i32: -7,
    asc.u16: 65535,
    asc.i8: -2,
    asc.bool: True,
    asc.i64: 0,
}
DIMS = 'M, N = asc.dim("m", max=20), asc.dim("n", max=70)\n'
KERNEL = """
@asc.kernel(cores=1, sync="auto")
def on_{0}(x: asc.In[{0!r}, M, N], pad: {0!r}, y: asc.Out[{0!r}, 20, 70]):
    tile = asc.buffer({0!r}, 20, 70)
    asc.copy(tile, x, pad={1})
    asc.copy(y, tile)
"""
SOURCE = DIMS + "".join(
    KERNEL.format(t, "0" if t.itemsize == 8 else "pad") for t in PADS
)
SHAPES = (0, 5), (3, 0), (1, 1), (2, 32), (17, 37), (20, 69), (20, 70)


@pytest.mark.slow
@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
def test_the_rest_of_the_view_gets_the_pad(tmp_path, on):
    rng = np.random.default_rng(0)
    calls = [
        (f"on_{t}", {"x": rng.integers(0, 4, shape).astype(t.numpy), "pad": pad})
        for t, pad in PADS.items()
        for shape in SHAPES
    ]
    with load(str(write_kernel(tmp_path, SOURCE))) as made:
        outputs = launch_all(made, on, calls)
    for (name, given), got in zip(calls, outputs, strict=True):
        x = given["x"]
        wanted = np.full((20, 70), given["pad"], x.dtype)
        wanted[: len(x), : x.shape[1]] = x
        assert got["y"].tobytes() == wanted.tobytes(), (name, x.shape)


@pytest.mark.slow
def test_each_dtype_is_proved_for_all_sizes(tmp_path):
    verdicts, warnings = check_module(compiled(tmp_path, SOURCE).module)
    assert not warnings and [each.proved for each in verdicts.values()] == [True] * 8


RAGGED = """
@asc.kernel(cores=1, sync="{sync}")
def k(x: asc.In[asc.f32, asc.dim("n")], y: asc.Out[asc.f32, 1]):
    tile = asc.buffer(asc.f32, 64)
    best = -np.inf
    for start in range(0, len(x), 64):
        asc.copy(tile, x[start : start + min(64, len(x) - start)], pad=-np.inf)
        {ordering}
        best = max(best, asc.reduce_max(tile))
        {after}
    asc.store(y[0], best)
"""


@pytest.mark.parametrize(
    "sync, ordering, after",
    [
        ("auto", "", ""),
        ("manual", "asc.sync(asc.MTE2, asc.V); asc.barrier(asc.V)", "asc.barrier()"),
    ],
)
def test_a_reduction_over_a_ragged_tile_is_proved_and_right(
    tmp_path, sync, ordering, after
):
    text = RAGGED.format(sync=sync, ordering=ordering, after=after)
    verdicts, warnings = check_module(compiled(tmp_path, text).module)
    assert verdicts["k"].proved and not warnings
    x = -np.arange(75, 0, -1, np.float32)
    assert asc.simulate(kernel_of(tmp_path, text), {"x": x})["y"][0] == -1


@pytest.mark.parametrize(
    "ordering, pipe",
    [("asc.sync(asc.MTE2, asc.S)", "V"), ("asc.sync(asc.V, asc.S)", "MTE2")],
)
def test_the_padding_races_with_a_reader_that_does_not_wait(tmp_path, ordering, pipe):
    body = f"""
        tile = asc.buffer(asc.i32, 16)
        asc.copy(tile, x, pad=1)
        {ordering}
        asc.store(y[0], tile[7] + tile[8])
    """
    text = kernel_text(body, "", "x: asc.In[asc.i32, 3], y: asc.Out[asc.i32, 1]")
    [found] = reports(kernel_of(tmp_path, text), {"x": np.int32([1, 2, 3])})
    assert found.code == "pipe-race" and f"{pipe} " in found.message


@pytest.mark.parametrize(
    "line, code",
    [
        ("asc.copy(tile[:3], x, pad=1); j = 8", "uninitialized"),
        ("asc.copy(tile[:3], x, pad=tile[15]); j = 7", "uninitialized"),
        ("asc.copy(tile[: x[1]], x, pad=1); j = 0", "out-of-bounds"),
    ],
)
def test_what_the_load_does_not_define_is_reported(tmp_path, line, code):
    body = f"tile = asc.buffer(asc.i32, 16)\n{line}\nasc.barrier()\nasc.store(y[0], tile[j])"
    text = kernel_text(body, "", "x: asc.In[asc.i32, 3], y: asc.Out[asc.i32, 1]")
    found = reports(kernel_of(tmp_path, text), {"x": np.int32([1, 2, 3])})
    assert [each.code for each in found] == [code]


@pytest.mark.parametrize(
    "copy",
    [
        "tile[:3], x[:3]",
        "tile[:8], x[:3]",
        "tile[:N], x[:N]",
        "tile[: asc.align_up(N, 8)], x[:N]",
    ],
)
def test_within_the_last_block_only_the_load_works(tmp_path, copy):
    body = f"tile = asc.buffer(asc.f32, 72)\nasc.copy({copy}, pad=0)"
    made = compiled(tmp_path, kernel_text(body, DIMS, "x: asc.In[asc.f32, 70]"))
    assert [op.name for op in find(made.module, n.Op)] == ["padded_copy"]


@pytest.mark.parametrize(
    "line, advice",
    [
        ("asc.copy(out, b, pad=0)", "asc.fill on a buffer first"),
        ("asc.copy(b, b[:4], pad=0)", "asc.fill on a buffer first"),
        ("asc.copy(b, x, pad=1)", "only with 0"),
        ("asc.copy(b[:4], x, pad=0)", "slice the source"),
        ("asc.copy(b, x, pad=0, poll=True)", "poll= or pad=, not both"),
        ("asc.copy(b, x, 'add', pad=0)", "pad= or atomic=, not both"),
        ("asc.copy(b, x, pad=b)", "expected a scalar"),
        ("asc.copy(b, x, pad=0.5)", "int(...)"),
        ("asc.copy(b.view(asc.u8), x.view(asc.u8), pad=256)", "does not fit u8"),
        ("asc.copy(b.view(asc.u8)[:99], x.view(asc.u8), pad=0)", "even length"),
        ("asc.copy(b.reshape(2, 8), x, pad=0)", "slice or reshape"),
    ],
)
def test_what_cannot_be_padded_is_refused(tmp_path, line, advice):
    found = refusal(tmp_path, kernel_text(f"b = asc.buffer(asc.i64, 16)\n{line}"))
    assert advice in f"{found.message}; {found.help}"
