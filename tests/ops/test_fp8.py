"""fp8 on the Ascend 950, in the interpreter and in the CPU build. All kernels share one C++ build."""

import math

import ml_dtypes
import numpy as np
import pytest
from both_ways import launch_all, same_bits
from issued import launch_as_costed
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load
from ascgen.hw.chips import DAV_C310

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("fp8")]

TYPES = {"f8e4m3": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2}
each_type = pytest.mark.parametrize("name", TYPES)

KERNELS = """
T = asc.dtype_var("T", asc.f8e4m3, asc.f8e5m2)
ANY = asc.dtype_var("ANY", asc.f8e4m3, asc.f8e5m2, asc.f16, asc.bf16)
N = asc.dim("n", max=4096)
R = asc.dim("r", max=20)
C = asc.dim("c", max=192)
TOKEN = asc.record(scale=asc.f32, row=(T, 40))

@asc.kernel(cores=1, sync="auto")
def narrow(x: asc.In[asc.f32, N], by_v: asc.Out[T, N], by_s: asc.Out[T, N]):
    wide, small = asc.buffer(asc.f32, N), asc.buffer(T, N)
    asc.copy(wide, x)
    asc.cast(small, wide)
    asc.copy(by_v, small)
    for i in range(N):
        by_s[i] = x[i]
    asc.flush()

@asc.kernel(cores=1, sync="auto")
def widen(x: asc.In[T, N], by_v: asc.Out[asc.f32, N], by_s: asc.Out[asc.f32, N]):
    wide, small = asc.buffer(asc.f32, N), asc.buffer(T, N)
    asc.copy(small, x)
    asc.cast(wide, small)
    asc.copy(by_v, wide)
    for i in range(N):
        by_s[i] = x[i]
    asc.flush()

@asc.kernel(cores=1, sync="auto")
def tiles(
    x: asc.In[asc.f32, 20, 192],
    q: asc.In[T, 20, 224],
    narrowed: asc.Out[T, 3, 20, 224],
    widened: asc.Out[asc.f32, 2, 20, 192],
):
    wide, small = asc.buffer(asc.f32, 20, 192), asc.buffer(T, 20, 224)
    other = asc.buffer(T, 20, 224)
    asc.copy(other, q)
    for step in range(3):
        asc.copy(wide, x)
        asc.copy(small, q)
        if step == 0:
            asc.cast(small[:R, :C], wide[:R, :C])
        elif step == 1:
            asc.cast(small[:R, :C], wide[:R, :1])
        else:
            asc.copy(small[:R, : C // 2 * 2], other[:R, 3:4])
        asc.copy(narrowed[step], small)
    for step in range(2):
        asc.copy(wide, x)
        if step == 0:
            asc.cast(wide[:R, :C], other[:R, :C])
        else:
            asc.cast(wide[:R, :C], other[:R, 3:4])
        asc.copy(widened[step], wide)

@asc.kernel(cores=1, sync="auto")
def scalars(s: ANY, v: asc.f32, y: asc.Out[ANY, 3], seen: asc.Out[asc.f32, 1]):
    row = asc.buffer(ANY, 32)
    row[0] = v
    row[1] = 3
    asc.copy(y[:2], row[:2])
    asc.store(y[2], row[0] * 2)
    asc.store(seen[0], s)

@asc.kernel(cores=1, sync="auto")
def moves(x: asc.In[T, 35], row: asc.Out[T, 40], bits: asc.Out[asc.u8, 40]):
    token, copy = asc.buffer(TOKEN), asc.buffer(T, 40)
    asc.copy(token.row, x, pad=-1.3)
    asc.copy(copy, token.row)
    asc.copy(row, copy)
    asc.copy(bits, copy.view(asc.u8))
"""


def every_value(name):
    return np.arange(256, dtype=np.uint8).view(TYPES[name])


def within_range(name):
    """Every value, each tie between two of them, and the f32 on either side of all those."""
    values = every_value(name)[:128].astype(np.float32)
    values = values[np.isfinite(values)]
    marks = np.concatenate([values, (values[:-1] + values[1:]) / 2])
    near = [np.nextafter(marks, np.float32(way)) for way in (0, np.inf)]
    sizes = np.concatenate([marks, *near, np.float32([1e-40, 2.0**-126, 1e-20])])
    return np.concatenate([sizes, -sizes])


def after(number, way):
    return float(np.nextafter(np.float32(number), np.float32(way)))


MOST, INF, NAN = 3.4028235e38, math.inf, math.nan
# From the vendor's table of boundary values for Cast on the 950, in its column for Inf/NaN mode.
# The second line of each has the last f32 that rounds into range, and the first that does not.
BEYOND_RANGE = {
    "f8e4m3": [(MOST, NAN), (-MOST, NAN), (INF, NAN), (-INF, NAN), (NAN, NAN)]
    + [(464, 448), (-464, -448), (after(464, INF), NAN), (480, NAN), (-512, NAN)],
    "f8e5m2": [(MOST, INF), (-MOST, -INF), (INF, INF), (-INF, -INF), (NAN, NAN)]
    + [(after(61440, 0), 57344), (61440, INF), (-61440, -INF), (65536, INF)],
}
SHAPES = [(20, 192), (17, 70), (3, 1), (1, 33), (0, 5), (5, 0)]
SCALAR_TYPES = TYPES | {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def calls():
    rng = np.random.default_rng(8)
    for name, dtype in TYPES.items():
        beyond = np.float32([x for x, _ in BEYOND_RANGE[name]])
        yield ("within", name), ("narrow", {"x": within_range(name), "T": name})
        yield ("beyond", name), ("narrow", {"x": beyond, "T": name})
        yield ("widen", name), ("widen", {"x": every_value(name)})
        yield ("moves", name), ("moves", {"x": every_value(name)[30:65]})
        for r, c in SHAPES:
            x = rng.normal(0, 50, (20, 192)).astype(np.float32)
            q = rng.normal(0, 50, (20, 224)).astype(dtype)
            yield ("tiles", name, r, c), ("tiles", {"x": x, "q": q, "r": r, "c": c})
    for name in SCALAR_TYPES:
        yield ("scalars", name), ("scalars", {"s": 0.3, "v": -1.3, "ANY": name})


CALLS = dict(calls())


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    path = write_kernel(tmp_path_factory.mktemp("fp8"), KERNELS)
    with load(str(path), DAV_C310) as found:
        yield found


@pytest.fixture(
    scope="module", params=["sim", pytest.param("cpu", marks=pytest.mark.native)]
)
def on(request):
    return request.param


@pytest.fixture(scope="module")
def outputs(compiled, on):
    listed = list(CALLS.values())
    if on == "sim":
        return dict(zip(CALLS, launch_all(compiled, on, listed), strict=True))
    return dict(zip(CALLS, launch_as_costed(compiled, listed)[0], strict=True))


def assert_same(got, wanted):
    assert got.dtype == wanted.dtype and got.shape == wanted.shape
    wrong = ~same_bits(got, wanted)
    assert not wrong.any(), (np.argwhere(wrong)[:3], got[wrong][:3], wanted[wrong][:3])


@each_type
@pytest.mark.parametrize("by", ["by_v", "by_s"])
def test_every_value_widens_as_in_ml_dtypes(outputs, name, by):
    assert_same(outputs["widen", name][by], every_value(name).astype(np.float32))


@each_type
@pytest.mark.parametrize("by", ["by_v", "by_s"])
def test_every_value_and_tie_within_range_rounds_as_in_ml_dtypes(outputs, name, by):
    got = outputs["within", name][by]
    assert_same(got, within_range(name).astype(TYPES[name]))
    finite = np.flatnonzero(np.isfinite(every_value(name).astype(np.float32)))
    assert np.unique(got.view(np.uint8)).tolist() == finite.tolist()


@each_type
@pytest.mark.parametrize("by", ["by_v", "by_s"])
def test_overflow_follows_the_vendors_table(outputs, name, by):
    got = outputs["beyond", name][by].astype(np.float32)
    assert_same(got, np.float32([y for _, y in BEYOND_RANGE[name]]))


@each_type
@pytest.mark.parametrize("r, c", SHAPES)
def test_tiles_and_columns_change_only_their_own_elements(outputs, name, r, c):
    given, got = CALLS["tiles", name, r, c][1], outputs["tiles", name, r, c]
    x, q = given["x"], given["q"]
    narrowed, widened = np.stack([q, q, q]), np.stack([x, x])
    narrowed[0, :r, :c] = x[:r, :c].astype(q.dtype)
    narrowed[1, :r, :c] = x[:r, :1].astype(q.dtype)
    narrowed[2, :r, : c // 2 * 2] = q[:r, 3:4]
    widened[0, :r, :c] = q[:r, :c].astype(np.float32)
    widened[1, :r, :c] = q[:r, 3:4].astype(np.float32)
    assert_same(got["narrowed"], narrowed)
    assert_same(got["widened"], widened)


@pytest.mark.parametrize("name", SCALAR_TYPES)
def test_scalars_are_rounded_to_the_dtype(outputs, name):
    dtype, got = SCALAR_TYPES[name], outputs["scalars", name]
    v = float(dtype(-1.3))
    assert_same(got["y"], np.array([v, 3, 2 * v], dtype))
    assert got["seen"].tolist() == [float(dtype(0.3))]


@each_type
def test_a_padded_load_into_a_record_and_a_copy_keep_the_bits(outputs, name):
    wanted = np.concatenate([every_value(name)[30:65], np.full(5, -1.3, TYPES[name])])
    assert_same(outputs["moves", name]["row"], wanted)
    assert_same(outputs["moves", name]["bits"], wanted.view(np.uint8))


@pytest.mark.parametrize(
    "line, message, advice",
    [
        ("asc.cast(q, h)", "no cast from f16 to f8e4m3", "f16 to f32 to f8e4m3"),
        ("asc.cast(q, h.view(asc.bf16))", "no cast from bf16", "bf16 to f32 to f8e4m3"),
        ("asc.cast(h, q)", "no cast from f8e4m3 to f16", "f8e4m3 to f32 to f16"),
        ("asc.cast(q, q.view(asc.f8e5m2))", "no cast", "f8e5m2 to f32 to f8e4m3"),
        ('asc.cast(q, f, round="floor")', 'no round mode "floor"', 'use "even"'),
        ("asc.add(q, q, q)", "does not take f8e4m3", "from f8e4m3 to f32 first"),
        ("asc.compare(m, q > q)", "does not take f8e4m3", "from f8e4m3 to f32 first"),
        ("asc.select(q, m, q, q)", "does not take f8e4m3", "from f8e4m3 to f32 first"),
        ("asc.fill(q, 1)", "does not take f8e4m3", "then asc.cast from f32 to f8e4m3"),
        ("asc.left_shift(q, q, 1)", "does not take", ".view(asc.u8) it, and asc.cast"),
        ('asc.copy(x, q, atomic="add")', "no atomic add of f8e4m3", "bf16 or f32"),
        ("asc.signal(x[0], 1)", "does not take f8e4m3", "keep the bits with .view"),
        ("asc.buffer(asc.float8_e5m2, 8)", "has no name", "it is asc.f8e5m2"),
    ],
)
def test_what_fp8_lacks_is_refused_with_a_way_out(tmp_path, line, message, advice):
    source = f"""
        @asc.kernel(cores=1)
        def k(x: asc.InOut[asc.f8e4m3, 64]):
            q, m = asc.buffer(asc.f8e4m3, 64), asc.buffer(asc.u8, 64)
            f, h = asc.buffer(asc.f32, 64), asc.buffer(asc.f16, 64)
            {line}
    """
    path = write_kernel(tmp_path, source)
    with pytest.raises(asc.HazardError) as raised, load(str(path), DAV_C310):
        pass
    [found] = raised.value.diagnostics
    assert message in found.message and advice in found.help
