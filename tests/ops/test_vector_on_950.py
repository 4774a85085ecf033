"""Where the vector operations differ on the Ascend 950, in the interpreter and in the CPU build.

That build flushes subnormals without the vendor's option, and refuses a count of 0 and an offset
that Gather cannot reach. So each launch also shows that the C++ avoids those.
"""

from fractions import Fraction

import numpy as np
import pytest
from both_ways import launch_all, same_bits
from issued import launch_as_costed
from ops.exact import rounded
from support import write_kernel

import ascgen as asc
from ascgen.cli.main import main
from ascgen.driver.loader import load
from ascgen.hw.chips import DAV_C220, DAV_C310

pytestmark = pytest.mark.xdist_group("vector_on_950")

FLOATS = asc.f16, asc.f32
WIDTH = 48
STEPS = {
    **{name: "d, a" for name in "exp ln sqrt rsqrt reciprocal sigmoid".split()},
    "div": "d, a, b",
    "axpy": "d, a, s",
    "copy": "d, a",
    "add": "d, a, b",
}
# These take the vendor's form with a count, and that with repeats.
VIEWS = "[0, :n]", "[:2, :n]"
SUMMED = 1, 64, 65, 128, 130, 200, 256, 257, 400, 512, 513, 4096, 4097, 16385, 60000

ELEMENTWISE = """
@asc.kernel(cores=1, sync="auto")
def each_{name}(x: asc.In[{dtype!r}, 3, 2, 48], y: asc.Out[{dtype!r}, {steps}, 2, 48],
             n: asc.i32, s: {dtype!r}):
    given, made = asc.buffer({dtype!r}, 3, 2, 48), asc.buffer({dtype!r}, {steps}, 2, 48)
    asc.copy(given, x)
    asc.copy(made, given[2])
{body}
    asc.copy(y, made)

@asc.kernel(cores=1, sync="auto")
def sum_{name}(x: asc.In[{dtype!r}, N], y: asc.Out[asc.f32, 1]):
    row = asc.buffer({dtype!r}, N)
    asc.copy(row, x)
    asc.store(y[0], asc.reduce_sum(row))

@asc.kernel(cores=1, sync="auto")
def unequal_{name}(x: asc.In[{dtype!r}, 2, 48], bits: asc.Out[asc.u8, 8],
                y: asc.PartialOut[{dtype!r}, 48], count: asc.Out[asc.i32, 1], n: asc.i32):
    rows, kept = asc.buffer({dtype!r}, 2, 48), asc.buffer({dtype!r}, 48)
    mask = asc.buffer(asc.u8, 32)
    asc.fill(mask.view(asc.i32), 0)
    asc.copy(rows, x)
    asc.compare(mask, rows[0, :n] != rows[1, :n])
    found = asc.gather_mask(kept[:n], rows[0, :n], mask)
    asc.copy(y[:found], kept[:found])
    asc.copy(bits, mask[:8])
    asc.store(count[0], found)
"""
OTHERS = """
@asc.kernel(cores=1, sync="auto")
def cast(x: asc.In[asc.f32, N], y: asc.Out[asc.f16, N]):
    wide, narrow = asc.buffer(asc.f32, 8), asc.buffer(asc.f16, 8)
    asc.copy(wide[:N], x)
    asc.cast(narrow[:N], wide[:N])
    asc.copy(y, narrow[:N])

@asc.kernel(cores=1, sync="auto")
def far(x: asc.In[asc.f16, 20, 5008], order: asc.In[asc.i32, 8], column: asc.Out[asc.f16, 20, 16],
        top: asc.Out[asc.f16, 20, 3], picked: asc.Out[asc.f16, 8]):
    tile, spread = asc.buffer(asc.f16, 20, 5008), asc.buffer(asc.f16, 20, 16)
    values, ids = asc.buffer(asc.f16, 20, 3), asc.buffer(asc.i32, 20, 3)
    indices, found = asc.buffer(asc.i32, 8), asc.buffer(asc.f16, 8)
    asc.copy(tile, x)
    asc.copy(indices, order)
    asc.copy(spread, tile[:, 5:6])
    asc.topk(values, ids, tile[:, :32])
    asc.gather(found, tile.reshape(20 * 5008)[:65536], indices)
    asc.copy(column, spread)
    asc.copy(top, values)
    asc.copy(picked, found)

# Its buffers fill UB, so Select may take none of it.
@asc.kernel(cores=1, sync="auto")
def full(x: asc.In[asc.f32, 63480], y: asc.Out[asc.f32, 63480]):
    row, mask = asc.buffer(asc.f32, 63480), asc.buffer(asc.i32, 8)
    asc.copy(row, x)
    asc.fill(mask, 0x55555555)
    asc.select(row[:256], mask.view(asc.u8), row[:256], -1.0)
    asc.copy(y, row)
"""


def source():
    text = 'N = asc.dim("size", max=60000)\n' + OTHERS
    for dtype in FLOATS:
        lines = []
        for index, (view, name) in enumerate((v, s) for v in VIEWS for s in STEPS):
            lines += [
                f"    d, a, b = made[{index}]{view}, given[0]{view}, given[1]{view}",
                f"    asc.{name}({STEPS[name]})",
            ]
        steps, body = len(lines) // 2, "\n".join(lines)
        text += ELEMENTWISE.format(name=dtype, dtype=dtype, steps=steps, body=body)
    return text


def operands(dtype):
    """a, b and d, with two equal rows each, and s. Operands or results are subnormal."""
    info, rng = np.finfo(dtype.numpy), np.random.default_rng(0)
    least, tiny, most = map(float, (info.smallest_subnormal, info.tiny, info.max))
    x = rng.normal(0, 2, (3, 1, WIDTH))
    edges = [least, tiny / 4, -tiny / 4, tiny - 2 * least, tiny - least, tiny, most]
    edges += [np.log(tiny / 8), np.log(tiny / 2), 0, -0.0, np.inf, np.nan]
    x[0, 0, : len(edges)] = edges
    x[:2, 0, 20] = least, 2 * least
    # The product is a tie, which only the exact sum breaks.
    x[::2, 0, 21] = 1 + 3 * float(info.eps), least
    return x.repeat(2, 1).astype(dtype.numpy), 1.5


def expected(name, dtype, a, b, d, s):
    def nearest(values):
        return values.astype(np.float32).astype(dtype.numpy)

    info, wide = np.finfo(dtype.numpy), a.astype(float)
    # The vendor's option misses the largest subnormal.
    seen = np.where(wide == float(info.tiny) - float(info.smallest_subnormal), 0, wide)
    if name == "axpy":
        sums = (
            Fraction(x) * Fraction(s) + Fraction(y) if np.isfinite(x) else x
            for x, y in zip(wide.tolist(), d.tolist(), strict=True)
        )
        return np.array([rounded(each, dtype) for each in sums], dtype.numpy)
    return {
        "exp": nearest(np.exp(wide)),
        "ln": nearest(np.log(seen)),
        "sqrt": nearest(np.sqrt(seen)),
        "rsqrt": 1 / nearest(np.sqrt(seen)),
        "reciprocal": 1 / a,
        "sigmoid": 1 / (1 + nearest(np.exp(-wide))),
        "div": a / b,
        "copy": a,
        "add": a + b,
    }[name]


def pairwise(terms):
    if len(terms) == 1:
        return terms[0]
    half = 1 << (len(terms) - 1).bit_length() - 1
    return pairwise(terms[:half]) + pairwise(terms[half:])


def documented_sum(row):
    lanes = 256 // row.itemsize
    if len(row) <= 4 * lanes:
        return pairwise([pairwise(row[i::lanes]) for i in range(min(lanes, len(row)))])
    return pairwise(row)


def calls():
    rng = np.random.default_rng(1)
    for dtype in FLOATS:
        x, s = operands(dtype)
        for n in 40, 0:
            yield ("each", dtype, n), (f"each_{dtype}", {"x": x, "n": n, "s": s})
            pairs = rng.choice([1, 2, np.nan], (2, WIDTH)).astype(dtype.numpy)
            yield ("unequal", dtype, n), (f"unequal_{dtype}", {"x": pairs, "n": n})
        for n in 0, *SUMMED:
            row = rng.normal(0, 1, n).astype(dtype.numpy)
            yield ("sum", dtype, n), (f"sum_{dtype}", {"x": row})
    yield "cast", ("cast", {"x": np.zeros(0, np.float32)})
    order = np.array([65535, 0, 65534, 32768, 7, 7, 40000, 1], np.int32)
    x = rng.normal(0, 9, (20, 5008)).astype(np.float16)
    yield "far", ("far", {"x": x, "order": order})
    yield "full", ("full", {"x": np.arange(63480, dtype=np.float32)})


@pytest.fixture(
    scope="module", params=["sim", pytest.param("cpu", marks=pytest.mark.native)]
)
def results(request, tmp_path_factory):
    """The inputs and the outputs of each launch."""
    keys, launches = zip(*calls(), strict=True)
    path = write_kernel(tmp_path_factory.mktemp("on_950"), source())
    with load(str(path), DAV_C310) as compiled:
        if request.param == "cpu":
            outputs, _ = launch_as_costed(compiled, launches)
        else:
            outputs = launch_all(compiled, "sim", launches)
    inputs = (given for _, given in launches)
    return dict(zip(keys, zip(inputs, outputs, strict=True), strict=True))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", STEPS)
def test_subnormals_are_kept_and_axpy_rounds_once(results, name, dtype):
    given, outputs = results["each", dtype, 40]
    with np.errstate(all="ignore"):
        wanted = expected(name, dtype, *given["x"][:, 0, :40], given["s"])
    one_row, tile = outputs["y"][list(STEPS).index(name) :: len(STEPS), :, :40]
    for row in one_row[0], *tile:
        assert same_bits(row, wanted).all(), (row, wanted)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_no_elements_change_nothing(results, dtype):
    given, outputs = results["each", dtype, 0]
    assert (outputs["y"] == given["x"][2]).all()
    assert results["unequal", dtype, 0][1]["count"] == 0
    assert results["sum", dtype, 0][1]["y"] == 0


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_nan_is_unequal_and_gather_mask_counts_elements(results, dtype):
    given, outputs = results["unequal", dtype, 40]
    a, b = given["x"][:, :40]
    bits = np.unpackbits(outputs["bits"], bitorder="little")
    assert bits.tolist() == [*(a != b), *[0] * 24]
    assert outputs["count"] == sum(a != b)
    assert same_bits(outputs["y"][: sum(a != b)], a[a != b]).all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_sum_has_the_documented_order(results, dtype):
    for n in SUMMED:
        given, outputs = results["sum", dtype, n]
        assert outputs["y"] == documented_sum(given["x"]), n


def test_elements_more_than_128_kib_apart_are_gathered(results):
    given, outputs = results["far"]
    x = given["x"]
    assert (outputs["column"] == x[:, 5:6]).all()
    assert (outputs["top"] == np.sort(x[:, :32])[:, :-4:-1]).all()
    assert (outputs["picked"] == x.flat[given["order"]]).all()


def test_select_takes_no_scratch(results):
    given, outputs = results["full"]
    wanted = given["x"].copy()
    wanted[1:256:2] = -1
    assert (outputs["y"] == wanted).all()


PICKING = """
N = asc.dim("n", min=8, max={most})

@asc.kernel(cores=1, sync="auto")
def k(x: asc.In[{dtype!r}, N]):
    row, out = asc.buffer({dtype!r}, 70000), asc.buffer({dtype!r}, 8)
    ids = asc.buffer(asc.i32, 8)
    asc.fill(ids, 0)
    asc.copy(row[:N], x)
    asc.{call}
"""
PICKS = pytest.mark.parametrize(
    "call", ["gather(out, row[:{}], ids)", "topk(out, ids, row[:{}])"]
)


def picking(folder, call, most=70000):
    return str(
        write_kernel(folder, PICKING.format(most=most, dtype=asc.f16, call=call))
    )


@PICKS
def test_a_source_beyond_the_reach_of_gather_does_not_build(tmp_path, call):
    path = picking(tmp_path, call.format(65537))
    with pytest.raises(asc.HazardError) as raised, load(path, DAV_C310):
        pass
    (found,) = raised.value.diagnostics
    assert (found.code, found.loc.line) == ("unsupported-chip", 11)
    assert "65537 elements of row[:65537]" in found.message
    with load(path, DAV_C220) as compiled:
        assert compiled.variants("k")


@PICKS
@pytest.mark.slow
@pytest.mark.parametrize("most", [65536, 65537])
def test_check_finds_the_size_at_which_a_source_is_too_long(
    tmp_path, capsys, call, most
):
    """The kernel has no case, and no index is large."""
    path = picking(tmp_path, call.format("N"), most)
    status = main(["check", path, "--soc", "Ascend950PR_9599"])
    is_reported = "picks from 65537 elements" in "".join(capsys.readouterr())
    assert (status, is_reported) == ((1, True) if most > 65536 else (0, False))


GUARDED = """
N, M = asc.dim("n", max=64), asc.dim("m", min=1, max=64)

@asc.kernel(cores=1, sync="auto")
def k(x: asc.In[asc.f32, N], y: asc.In[asc.f32, M]):
    maybe, surely = asc.buffer(asc.f32, N), asc.buffer(asc.f32, M)
    asc.fill(maybe, 1.0)
    asc.fill(surely, 2.0)
"""


@pytest.mark.parametrize("soc, guards", [("Ascend950PR_9599", 1), ("Ascend910B1", 0)])
def test_only_a_count_that_may_be_zero_is_guarded(tmp_path, soc, guards):
    path = write_kernel(tmp_path, GUARDED)
    assert main(["build", str(path), "--soc", soc, "-o", str(tmp_path / "out")]) == 0
    (kernel,) = tmp_path.glob("out/**/*_kernel.cpp")
    text = " ".join(kernel.read_text().split())
    assert text.count("Duplicate(") == 2 and text.count(" > 0) {") == guards
    assert text.count("if (n > 0) { Duplicate(maybe,") == guards
