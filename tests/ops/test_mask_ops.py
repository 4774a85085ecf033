"""compare, select, gather and gather_mask: their values, their hazards and their refusals."""

import math
import operator
import runpy
import textwrap

import numpy as np
import pytest
from both_ways import launch_all
from ops.exact import DTYPES
from support import reports, write_kernel

import ascgen as asc
from ascgen.cli.main import main
from ascgen.driver.loader import load
from ascgen.ops.table import callable_ops

MOVABLE = "f16 bf16 f32 i16 u16 i32 u32"
LEGAL = {
    "compare": ("f16 f32 i32", "asc.compare(mask, a == b)"),
    "select": (MOVABLE, "asc.select(d, mask, a, b)"),
    "gather": (MOVABLE, "asc.gather(d, a, at)"),
    "gather_mask": (MOVABLE, "asc.gather_mask(d, a, mask)"),
}
RELATIONS = dict(
    zip("< <= > >= == !=".split(), "lt le gt ge eq ne".split(), strict=True)
)
LENGTHS = 0, 1, 13, 64, 257, 2000

SOURCE = """
N = asc.dim("n", max=2048)

@asc.kernel(cores=1, sync="{sync}")
def k(
    x: asc.In[{dtype!r}, 2, N], bits: asc.In[asc.u8, 256], order: asc.In[asc.i32, N],
    y: asc.PartialOut[{dtype!r}, N], made: asc.PartialOut[asc.u8, 256], kept: asc.PartialOut[asc.i64],
):
    rows, d = asc.buffer({dtype!r}, 2, N), asc.buffer({dtype!r}, N)
    mask, at = asc.buffer(asc.u8, 256), asc.buffer(asc.i32, N)
    a, b = rows[0], rows[1]
    asc.copy(rows, x)
    asc.copy(mask, bits)
    asc.copy(at, order)
    asc.barrier()
{body}
"""


@pytest.fixture
def written(tmp_path):
    def write(*lines, dtype=asc.f32, sync="auto"):
        body = textwrap.indent("\n".join(lines), "    ")
        return write_kernel(tmp_path, SOURCE.format(**locals()))

    return write


@pytest.fixture
def kernel(written):
    return lambda *lines, **named: runpy.run_path(str(written(*lines, **named)))["k"]


def data(n, dtype=asc.f32):
    rng = np.random.default_rng(n)
    pool = [-0.0, 0.0, 1, 2, -math.inf, math.nan] if dtype.is_float else [0, 1, 2, 300]
    return {
        "x": rng.choice(pool, (2, n)).astype(dtype.numpy),
        "bits": rng.integers(0, 256, 256, np.uint8),
        "order": rng.integers(0, n or 1, n, np.int32),
    }


def bit(mask, index):
    return int(mask[index // 8]) >> index % 8 & 1


def same(array, wanted):
    return array.tobytes() == np.array(wanted, array.dtype).tobytes()


def test_these_tests_know_every_such_operation():
    assert {op.name for op in callable_ops() if op.routine == "masks.apply"} == set(
        LEGAL
    )


@pytest.mark.parametrize("shape", ["a {} b", "a {} 1", "1 {} a"])
@pytest.mark.parametrize(
    "dtype, symbol",
    [(asc.i32, "=="), *((t, s) for t in (asc.f16, asc.f32) for s in RELATIONS)],
    ids=str,
)
def test_compare(kernel, dtype, symbol, shape):
    condition, relation = shape.format(symbol), getattr(operator, RELATIONS[symbol])
    k = kernel(f"asc.compare(mask, {condition})", "asc.copy(made, mask)", dtype=dtype)
    lanes = 256 // dtype.itemsize
    for n in LENGTHS:
        given = data(n, dtype)
        a, b = given["x"].tolist()
        sides = [{"a": a, "b": b, "1": [1] * n}[side] for side in (shape[0], shape[-1])]
        wanted = [
            relation(p, q) and p == p and q == q for p, q in zip(*sides, strict=True)
        ]
        wanted += [False] * (-n % lanes)
        wanted += [bit(given["bits"], i) for i in range(len(wanted), 2048)]
        made = asc.simulate(k, given)["made"]
        assert [bit(made, i) for i in range(2048)] == wanted


@pytest.mark.parametrize("dst, other", [("d", "b"), ("a", "7"), ("b", "b")])
@pytest.mark.parametrize("dtype", [asc.f16, asc.f32], ids=str)
def test_select(kernel, dtype, dst, other):
    lines = f"asc.select({dst}, mask, a, {other})", f"asc.copy(y, {dst})"
    k = kernel(*lines, dtype=dtype)
    for n in LENGTHS:
        given = data(n, dtype)
        a, b = given["x"][0], given["x"][1] if other == "b" else [7] * n
        wanted = [a[i] if bit(given["bits"], i) else b[i] for i in range(n)]
        assert same(asc.simulate(k, given)["y"], wanted)


@pytest.mark.parametrize("name", MOVABLE.split())
def test_gather_reads_a_table_of_another_length(kernel, name):
    dtype = getattr(asc, name)
    lines = (
        "asc.gather(d[: N // 2], a, at[: N // 2])",
        "asc.copy(y[: N // 2], d[: N // 2])",
    )
    k = kernel(*lines, dtype=dtype)
    for n in LENGTHS:
        given = data(n, dtype)
        wanted = [given["x"][0, i] for i in given["order"][: n // 2]]
        assert same(asc.simulate(k, given)["y"][: n // 2], wanted)


@pytest.mark.parametrize("name", MOVABLE.split())
def test_gather_mask(kernel, name):
    dtype = getattr(asc, name)
    k = kernel(
        "count = asc.gather_mask(d, a, mask)",
        "kept[()] = count",
        "asc.copy(y[:count], d[:count])",
        dtype=dtype,
    )
    for n in LENGTHS:
        given = data(n, dtype)
        wanted = [v for i, v in enumerate(given["x"][0]) if bit(given["bits"], i)]
        outputs = asc.simulate(k, given)
        assert outputs["kept"] == len(wanted)
        assert same(outputs["y"][: len(wanted)], wanted)


@pytest.mark.slow
@pytest.mark.parametrize("name", LEGAL)
def test_the_other_dtypes_are_refused_with_a_cast(kernel, name):
    legal, line = LEGAL[name]
    for dtype in DTYPES:
        if dtype.name not in legal.split():
            (report,) = reports(kernel(line, dtype=dtype), {})
            assert report.message == f"asc.{name} does not take {dtype}"
            assert "asc.cast from" in report.help or ".view(asc.i" in report.help


HALF = "u = asc.buffer(asc.f32, N)\nasc.copy(u[:8], a[:8])\n"
ROWS = "m = asc.buffer(asc.u8, 2, 256)\n"
NO_MASK = "m = asc.buffer(asc.u8, 256)\n"


@pytest.mark.parametrize(
    "body, code, text",
    [
        ("asc.compare(mask, at < 3)", "type", "asc.cast from i32 to f32"),
        ("asc.compare(mask, a)", "syntax", "one comparison"),
        ("asc.compare(mask, 0 < a < 1)", "syntax", "one comparison"),
        ("asc.compare(mask, 1 < 2)", "type", "expected a view"),
        ("asc.compare(d, a < b)", "type", "must hold u8"),
        ("asc.compare(mask, a < at)", "type", "holds i32"),
        ("asc.compare(mask, rows[:, :8] < 1)", "type", "a row of bits for each row"),
        ("asc.compare(mask, a[:8] < b[:9])", "type", "has shape"),
        ("asc.compare(mask, a[:8] < b)", "out-of-bounds", "shapes differ"),
        ("asc.compare(mask[:2], a[:16] < 1)", "out-of-bounds", "needs 8 for 16"),
        ("asc.compare(mask[:2], a < 1)", "out-of-bounds", "needs 8 for 20"),
        ("asc.compare(mask[8:], a < 1)", "misaligned", "mask[8]"),
        ("asc.compare(a.view(asc.u8), a < 1)", "pipe-race", "rows"),
        ("asc.select(d, mask[:2], a, b)", "out-of-bounds", "needs 3 for 20"),
        ("asc.select(d, bits, a, b)", "type", "is in GM"),
        ("asc.compare(mask, rows < a)", "type", "a row of bits for each row"),
        ("asc.compare(mask, a[:8] < b[:2, None])", "type", "a source is repeated"),
        (ROWS + "asc.compare(m, a[:3, None] < rows)", "type", "has shape"),
        (ROWS + "asc.compare(m[:, :2], rows < 1)", "out-of-bounds", "needs 8 for 20"),
        (ROWS + "asc.compare(m[:N], rows < 1)", "out-of-bounds", "m"),
        ("asc.compare(mask.reshape(16, 16)[:2], rows < 1)", "misaligned", "16 bytes"),
        (ROWS + "asc.compare(m, m < 1)", "type", "asc.compare does not take u8"),
        (ROWS + "asc.select(d, m, rows, 0)", "type", "has shape"),
        (ROWS + "asc.select(rows, m, a, 0)", "pipe-race", "rows"),
        (ROWS + "asc.select(rows, m, rows[:, :1], 0)", "pipe-race", "rows"),
        (ROWS + "asc.select(rows, m, 1, 0)\nasc.copy(y, a)", "uninitialized", "m["),
        (ROWS + "asc.gather_mask(rows, rows, m)", "type", "one row at a time"),
        ("asc.gather(d, rows, at)", "type", "one row at a time"),
        (
            "t = asc.buffer(asc.i32, 2, 3)\nasc.fill(t, 0)\nt[1, 2] = 20\n"
            "asc.gather(rows[:, :3], d, t)",
            "out-of-bounds",
            "element 2 of row 1 of t is 20",
        ),
        (
            "big = asc.buffer(asc.u8, 152 * 1024)\nasc.select(d, mask, a, b)",
            "ub-overflow",
            "UB",
        ),
        ("asc.gather(d, a[:3], at)", "out-of-bounds", "outside a[:3], of length 3"),
        ("at[4] = -1\nasc.gather(d, a, at)", "out-of-bounds", "element 4 of at is -1"),
        ("asc.gather(d, a, b)", "type", "asc.cast from f32 to i32"),
        ("asc.gather(a, a, at)", "pipe-race", "rows"),
        ("asc.gather_mask(a, a, mask)", "pipe-race", "rows"),
        ("asc.gather_mask(d, a, mask)\nasc.copy(y, d)", "uninitialized", "it kept"),
        (HALF + "asc.gather(d, a, u.view(asc.i32))", "uninitialized", "an address"),
        (HALF + "asc.gather(d, u, at)\nasc.copy(y, d)", "uninitialized", "u[8"),
        (HALF + "asc.select(d, mask, a, u)\nasc.copy(y, d)", "uninitialized", "u[8"),
        (
            HALF + "asc.compare(mask, u < 1)\nasc.copy(made, mask)",
            "uninitialized",
            "u[8",
        ),
        (NO_MASK + "asc.select(d, m, a, b)\nasc.copy(y, d)", "uninitialized", "m[0"),
        (NO_MASK + "kept[()] = asc.gather_mask(d, a, m)", "uninitialized", "m[0"),
    ],
)
def test_misuse(kernel, body, code, text):
    (report,) = reports(kernel(body), data(20))
    assert report.code == code and text in str(report)


@pytest.mark.parametrize(
    "line",
    [
        "asc.select(d, mask, u, 0)",
        "asc.gather(d, u, at)",
        "asc.gather_mask(d, u, mask)",
    ],
)
def test_what_is_not_picked_may_be_undefined(kernel, line):
    given = data(20)
    given["bits"][:3], given["order"] = (255, 0, 0), np.arange(20, dtype=np.int32) % 8
    size = 8 if "gather_mask" in line else 20
    k = kernel(HALF + line, f"asc.copy(y[:{size}], d[:{size}])")
    assert same(asc.simulate(k, given)["y"][:8], given["x"][0, :8])


@pytest.mark.parametrize(
    "body, races",
    [
        ("asc.compare(mask, a < b)\nasc.select(d, mask, a, b)", True),
        (
            "asc.compare(mask, a < b)\nasc.barrier(asc.V)\nasc.select(a, mask, a, b)",
            False,
        ),
        ("asc.gather(d, a, at)\nasc.copy(at, order)", True),
        ("asc.gather(a, a, at)", True),
        ("asc.gather_mask(d, a, mask)\nasc.copy(mask, bits)", False),
    ],
)
def test_the_static_checker_knows_them(written, tmp_path, capsys, body, races):
    path = written(body, sync="manual")
    assert main(["build", "--static", "-o", str(tmp_path), str(path)]) == races
    out, err = capsys.readouterr()
    assert "error[pipe-race]" in err if races else "proved for all sizes" in out


TILES = """
R, N = asc.dim("r", max=6), asc.dim("n", max=300)

@asc.kernel(cores=1, sync="{sync}")
def k(x: asc.In[asc.f32, 2, R, N], limits: asc.In[asc.f32, R], y: asc.Out[asc.f32, 2, R, N]):
    tile, column = asc.buffer(asc.f32, 2, R, N), asc.buffer(asc.f32, R)
    mask = asc.buffer(asc.u8, 2, R, asc.align_up(N, 128) // 8)
    asc.copy(tile, x)
    asc.copy(column, limits)
    asc.barrier()
    asc.compare(mask, tile >= column[:, None])
    asc.select(tile, mask, tile, 0.0)
    asc.barrier()
    asc.copy(y, tile)
"""


@pytest.mark.parametrize("rows, n", [(1, 1), (5, 37), (6, 300), (0, 3)])
def test_a_mask_may_have_several_axes_of_rows(tmp_path, rows, n):
    k = runpy.run_path(str(write_kernel(tmp_path, TILES.format(sync="auto"))))["k"]
    rng = np.random.default_rng(n)
    x, limits = rng.normal(size=(2, rows, n)).astype("f4"), rng.random(rows, "f4")
    y = asc.simulate(k, {"x": x, "limits": limits})["y"]
    assert same(y, np.where(x >= limits[:, None], x, 0))


@pytest.mark.slow
@pytest.mark.parametrize("sync", ["auto", "manual"])
def test_the_static_checker_knows_masks_with_rows(tmp_path, capsys, sync):
    path = write_kernel(tmp_path, TILES.format(sync=sync))
    status = main(["build", "--static", "-o", str(tmp_path), str(path)])
    out, err = capsys.readouterr()
    if sync == "auto":
        assert status == 0 and "proved for all sizes" in out
    else:
        assert status == 1 and "error[pipe-race]" in err


# Written by a release in which every mask was one run of bits.
STORED = """\
ascgen ir 1
source "old.py"

kernel k(x: in f32[2, 64], made: out u8[2, 32] whole, y: out f32[2, 64] whole, kept: out i64[] whole) cores 1 {  @4
    buffer tile: f32[2, 64] at 0  @5
    buffer rest: f32[2, 64] at 512  @5
    buffer mask: u8[2, 32] at 1024  @6
    asc.copy(tile, x)  @7
    asc.fill(mask.view(i32), 0)  @8
    barrier  @9
    asc.compare(mask, tile, 0.0) ">"  @10
    barrier  @11
    let gather_mask_value = asc.gather_mask(rest, tile, mask)  @12
    store kept[] = gather_mask_value  @12
    barrier  @13
    asc.select(tile, mask, tile, 0.0)  @14
    barrier  @15
    asc.copy(made, mask)  @16
    asc.copy(y, tile)  @17
}
"""


def test_a_stored_mask_of_two_axes_is_still_one_run_of_bits(tmp_path):
    (path := tmp_path / "old.ir").write_text(STORED)
    x = np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32)
    with load(str(path)) as compiled:
        [outputs] = launch_all(compiled, "sim", [("k", {"x": x})])
    bits = np.packbits(x.ravel() > 0, bitorder="little")
    assert same(outputs["made"].ravel(), np.pad(bits, (0, 48)))
    assert same(outputs["y"], np.where(x > 0, x, 0))
    assert outputs["kept"] == (x > 0).sum()


def test_the_ir_names_a_mask_with_rows(written, capsys):
    path = written(ROWS + "asc.compare(m, rows < 1)", "asc.select(rows, m, rows, 0)")
    assert main(["ir", str(path)]) == 0
    text = capsys.readouterr().out
    assert "asc.compare_rows(m, " in text and "asc.select_rows(rows, m, " in text
