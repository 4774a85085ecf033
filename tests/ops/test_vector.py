"""Every vector operation in every dtype: its exact values, or its refusal."""

import math
import operator
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np
import pytest
from ops.exact import DTYPES, assert_same, numbers, rounded, samples
from support import reports

import ascgen as asc
from ascgen.ops.table import OPS

N = asc.dim("n", max=2048)
FLOATS, ARITHMETIC = "f16 f32", "f16 f32 i16 i32"
BINARY = dict.fromkeys(["add", "sub", "mul", "maximum", "minimum"], ARITHMETIC)
BINARY["div"] = FLOATS
UNARY = dict.fromkeys(["abs", "exp", "ln", "sqrt", "rsqrt", "reciprocal"], FLOATS)
UNARY["relu"] = "f16 f32 i32"
INTEGERS = "i8 u8 i16 u16 i32 u32 i64 u64"
BITWISE = dict.fromkeys(["bitwise_and", "bitwise_or"], INTEGERS)
SHIFTS = dict.fromkeys(["left_shift", "right_shift"], "i16 u16 i32 u32")
REDUCE = dict.fromkeys(["reduce_sum", "reduce_max", "reduce_min"], "f16 f32 i16 i32")
LEGAL = {
    **BINARY,
    **UNARY,
    **REDUCE,
    **BITWISE,
    **SHIFTS,
    "bitwise_not": INTEGERS,
    "sigmoid": FLOATS,
    "axpy": FLOATS,
    "fill": "f16 bf16 f32 i16 u16 i32 u32",
}


def legal(table):
    return [(op, getattr(asc, name)) for op in table for name in table[op].split()]


def applier(name, dtype, scalar=False, scalar_first=False):
    op = getattr(asc, name)
    binary, reduces = name in {**BINARY, **BITWISE, **SHIFTS}, name in REDUCE
    unary = name in (*UNARY, "sigmoid", "bitwise_not")
    scalar = scalar or name in SHIFTS

    @asc.kernel(cores=1)
    def kernel(
        x: asc.In[dtype, 2, N],
        s: dtype,
        y: asc.PartialOut[dtype, N],
        r: asc.PartialOut[asc.f32],
    ):
        a = asc.buffer(dtype, 2, N)
        asc.copy(a, x)
        asc.barrier()
        if scalar_first:
            op(a[0], s, a[0])
        elif binary and scalar:
            op(a[0], a[0], s)
        elif binary:
            op(a[0], a[0], a[1])
        elif unary:
            op(a[0], a[1])
        elif name == "axpy":
            op(a[0], a[1], s)
        elif reduces:
            r[()] = op(a[0])
        else:
            op(a[0], s)
        asc.barrier()
        asc.copy(y, a[0])

    return kernel


def run(kernel, a, b=None, s=0):
    return asc.simulate(kernel, {"x": np.stack([a, a if b is None else b])}, s=s)


def binary_reference(name, a, b, dtype):
    if name in ("maximum", "minimum"):
        if math.isnan(a) or math.isnan(b):
            return math.nan
        pick = max if name == "maximum" else min
        return pick(a, b, key=lambda x: (x, math.copysign(1, x)))
    op = getattr(operator, "truediv" if name == "div" else name)
    if not dtype.is_float:
        half = 1 << (8 * dtype.itemsize - 1)
        return (op(a, b) + half) % (2 * half) - half
    if name == "div" and b == 0:
        return a * math.copysign(math.inf, b)
    if not (math.isfinite(a) and math.isfinite(b)) or op(a, b) == 0:
        return op(a, b)
    return rounded(op(Fraction(a), Fraction(b)), dtype)


def unary_reference(name, x, dtype):
    if name == "abs" or math.isnan(x):
        return abs(x)
    if name == "relu":
        return x if x > 0 else type(x)(0)
    digits = Context(prec=50)
    if name == "exp":
        return rounded(Fraction(digits.exp(Decimal(min(max(x, -200), 200)))), dtype)
    if name == "reciprocal":
        return binary_reference("div", 1.0, x, dtype)
    if x < 0:
        return math.nan
    if x == 0 or math.isinf(x):
        inverse = 0.0 if x else math.copysign(math.inf, x)
        return {"sqrt": x, "rsqrt": inverse, "ln": x or -math.inf}[name]
    if name == "ln":
        return rounded(Fraction(digits.ln(Decimal(x))), dtype)
    if name == "rsqrt":
        return rounded(1 / Fraction(digits.sqrt(Decimal(x))), dtype)
    return rounded(Fraction(digits.sqrt(Decimal(x))), dtype)


def specials(dtype):
    if dtype.is_float:
        return np.array([0.0, -0.0, 3, -1, math.inf, -math.inf, math.nan], dtype.numpy)
    return np.array([0, 3, -1, *dtype.limits], dtype.numpy)


def test_these_tests_know_every_vector_operation():
    vector = {
        n
        for n, op in OPS.items()
        if op.routine in ("vector.map_rows", "last_axis.reduce")
    }
    assert vector == {*LEGAL, "cast"}


@pytest.mark.parametrize("name, dtype", legal(BINARY), ids=str)
def test_binary(name, dtype):
    x, edge = samples(dtype), specials(dtype)
    a = np.concatenate([x, np.repeat(edge, len(edge))])
    b = np.concatenate(
        [np.random.default_rng(0).permutation(x), np.tile(edge, len(edge))]
    )
    pairs = list(zip(numbers(a), numbers(b), strict=True))
    wanted = [binary_reference(name, *pair, dtype) for pair in pairs]
    assert_same(pairs, run(applier(name, dtype), a, b)["y"], wanted)

    with_scalar = applier(name, dtype, scalar=True)
    for s in numbers(edge):
        wanted = [binary_reference(name, each, s, dtype) for each in numbers(x)]
        assert_same([(a, s) for a in numbers(x)], run(with_scalar, x, s=s)["y"], wanted)

    scalar_first = applier(name, dtype, scalar_first=True)
    x = np.concatenate([x[::8], edge])
    for s in numbers(edge):
        wanted = [binary_reference(name, s, each, dtype) for each in numbers(x)]
        assert_same(
            [(s, b) for b in numbers(x)], run(scalar_first, x, s=s)["y"], wanted
        )


def wrapped(value, dtype):
    limits = np.iinfo(dtype.numpy)
    return (value - limits.min) % 2**limits.bits + limits.min


def bit_patterns(dtype):
    x = np.random.default_rng(1).integers(*dtype.limits, 60, dtype.numpy)
    return np.concatenate([x, np.array([0, 1, *dtype.limits], dtype.numpy)])


@pytest.mark.parametrize("dtype", [getattr(asc, t) for t in INTEGERS.split()], ids=str)
def test_bit_operations(dtype):
    a = bit_patterns(dtype)
    pairs = list(zip(a.tolist(), a[::-1].tolist(), strict=True))
    for name, op in ("bitwise_and", operator.and_), ("bitwise_or", operator.or_):
        y = run(applier(name, dtype), a, a[::-1])["y"]
        assert y.tolist() == [op(*pair) for pair in pairs]
        y = run(applier(name, dtype, scalar=True), a, s=0x5A)["y"]
        assert y.tolist() == [op(each, 0x5A) for each in a.tolist()]
    y = run(applier("bitwise_not", dtype), a)["y"]
    assert y.tolist() == [wrapped(~each, dtype) for each in a.tolist()]


def test_a_bit_operation_takes_pairs_of_bytes():
    x = np.ones((2, 3), np.uint8)
    (report,) = reports(applier("bitwise_and", asc.u8), {"x": x}, s=0)
    assert report.code == "misaligned" and "asc.bitwise_and" in report.message


@pytest.mark.parametrize("name, dtype", legal(SHIFTS), ids=str)
def test_shifts(name, dtype):
    a, kernel, width = bit_patterns(dtype), applier(name, dtype), 8 * dtype.itemsize
    shift = operator.lshift if name == "left_shift" else operator.rshift
    for bits in 0, 1, width - 1, width, 200, max(-1, dtype.limits[0]):
        count = bits if bits >= 0 else width
        wanted = [wrapped(shift(each, count), dtype) for each in a.tolist()]
        assert run(kernel, a, s=bits)["y"].tolist() == wanted


@pytest.mark.parametrize("bits", [-1, 16])
def test_a_constant_shift_out_of_range_is_refused(bits):
    @asc.kernel(cores=1)
    def kernel():
        a = asc.buffer(asc.i16, 16)
        asc.right_shift(a, a, bits)

    (report,) = reports(kernel, {})
    assert report.message == f"asc.right_shift cannot shift i16 by {bits} bits"


@pytest.mark.parametrize("dtype", [asc.f16, asc.f32], ids=str)
def test_sigmoid(dtype):
    kernel, limits = applier("sigmoid", dtype), np.finfo(dtype.numpy)
    x = np.concatenate([np.linspace(-110, 110, 1000), np.linspace(-12, 12, 1000)])
    x = x.astype(dtype.numpy)
    wanted = [1 / (1 + math.exp(-each)) for each in numbers(x)]
    y = run(kernel, x)["y"].astype(np.float64)
    np.testing.assert_allclose(y, wanted, 2 * float(limits.eps), float(limits.tiny))

    x = np.array([0, -0.0, limits.max, limits.min, np.inf, -np.inf, np.nan], x.dtype)
    assert_same(
        numbers(x), run(kernel, x)["y"], [0.5, 0.5, 1.0, 0.0, 1.0, 0.0, math.nan]
    )


@pytest.mark.parametrize("name, dtype", legal(UNARY), ids=str)
def test_unary(name, dtype):
    x = samples(dtype)
    wanted = [unary_reference(name, each, dtype) for each in numbers(x)]
    assert_same(numbers(x), run(applier(name, dtype), x)["y"], wanted)


def scaled_adder(to, source):
    @asc.kernel(cores=1, sync="auto")
    def kernel(x: asc.In[source, N], s: asc.f32, y: asc.InOut[to, N]):
        a, total = asc.buffer(source, N), asc.buffer(to, N)
        asc.copy(a, x)
        asc.copy(total, y)
        asc.axpy(total, a, s)
        asc.copy(y, total)

    return kernel


@pytest.mark.parametrize(
    "to, source", [(asc.f16, asc.f16), (asc.f32, asc.f32), (asc.f32, asc.f16)], ids=str
)
def test_axpy(to, source):
    x, kernel = samples(source), scaled_adder(to, source)
    y = np.resize(np.random.default_rng(0).permutation(samples(to)), len(x))
    pairs = list(zip(numbers(x), numbers(y), strict=True))
    for s in 0.1, -0.0, -3e4:
        scale = rounded(s, source) if s else s
        wanted = [
            binary_reference("add", b, binary_reference("mul", a, scale, to), to)
            for a, b in pairs
        ]
        assert_same(pairs, asc.simulate(kernel, {"x": x, "y": y}, s=s)["y"], wanted)


def test_axpy_does_not_narrow():
    (report,) = reports(scaled_adder(asc.f16, asc.f32), {})
    assert report.code == "type" and "asc.cast src from f32 to f16" in report.help


def test_axpy_reads_its_destination():
    @asc.kernel(cores=1, sync="auto")
    def kernel(y: asc.PartialOut[asc.f32, 8]):
        a, total = asc.buffer(asc.f32, 8), asc.buffer(asc.f32, 8)
        asc.fill(a, 1)
        asc.fill(total[:5], 0)
        asc.axpy(total, a, 2)
        asc.copy(y, total)

    (report,) = reports(kernel, {})
    assert report.code == "uninitialized" and "total[5" in report.message


@pytest.mark.parametrize(
    "name, dtype, advice",
    [
        ("ln", asc.bf16, "asc.cast from bf16 to f32 first"),
        ("add", asc.bf16, "asc.cast from bf16 to f32 first"),
        ("mul", asc.i8, "asc.cast from i8 to f16 first"),
        ("add", asc.i64, "asc.cast from i64 to i32 first"),
        ("rsqrt", asc.i16, "asc.cast from i16 to f32 first"),
        ("add", asc.u32, ".view(asc.i32) it, if the values fit"),
        ("abs", asc.u16, "fit, and asc.cast from i16 to f32 first"),
        ("fill", asc.i8, "use f16, and then asc.cast from f16 to i8"),
    ],
    ids=str,
)
def test_a_refusal_names_the_cast_to_insert(name, dtype, advice):
    (report,) = reports(applier(name, dtype), {})
    assert report.help.endswith(advice)


@pytest.mark.parametrize("name, dtype", legal({"fill": LEGAL["fill"]}), ids=str)
def test_fill(name, dtype):
    kernel = applier(name, dtype)
    for value in (-0.0, 0.1, math.inf) if dtype.is_float else dtype.limits:
        wanted = rounded(value, dtype) if dtype.is_float else value
        y = run(kernel, np.ones(37, dtype.numpy), s=value)["y"]
        assert_same(range(37), y, [wanted] * 37)


def tree_sum(values, dtype):
    """Pairwise within each 256 bytes, and then in sequence, as ReduceSum is documented."""
    total, width = 0.0, 256 // dtype.itemsize
    for start in range(0, len(values), width):
        level = values[start : start + width]
        while len(level) > 1:
            pairs = (level[i : i + 2] for i in range(0, len(level), 2))
            level = [rounded(sum(map(Fraction, pair)), dtype) for pair in pairs]
        total = rounded(Fraction(total) + Fraction(level[0]), dtype)
    return total


@pytest.mark.parametrize("name, dtype", legal(dict.fromkeys(REDUCE, FLOATS)), ids=str)
def test_reductions(name, dtype):
    kernel = applier(name, dtype)
    for count in 0, 1, 5, 64, 129, 700:
        x = np.random.default_rng(count).normal(-9, 3, count).astype(dtype.numpy)
        wanted = {
            "reduce_sum": tree_sum(numbers(x), dtype),
            "reduce_max": max(numbers(x), default=-math.inf),
            "reduce_min": min(numbers(x), default=math.inf),
        }
        assert run(kernel, x)["r"].item() == wanted[name]
    x[300] = math.nan
    assert math.isnan(run(kernel, x)["r"])


@pytest.mark.parametrize("name", LEGAL)
def test_the_other_dtypes_are_refused(name):
    for dtype in DTYPES:
        if dtype.name not in LEGAL[name].split():
            (report,) = reports(applier(name, dtype), {})
            assert report.code == "type"
            assert report.message == f"asc.{name} does not take {dtype}"


def test_a_strided_operation_touches_only_the_elements_named():
    @asc.kernel(cores=1)
    def kernel(x: asc.InOut[asc.i32, 4, 6, 20], n: asc.i64):
        a = asc.buffer(asc.i32, 4, 6, 20)
        asc.copy(a, x)
        asc.barrier()
        asc.sub(a[:2, ::2, 8 : 8 + n], a[2:, 3:, :n], a[2:, 1::2, 16 : 16 + n])
        asc.fill(a[:2, 1, :n], -1)
        asc.barrier()
        asc.copy(x, a)

    for n in 0, 1, 4:
        x = np.random.default_rng(n).integers(1000, size=(4, 6, 20), dtype=np.int32)
        wanted = x.copy()
        wanted[:2, ::2, 8 : 8 + n] = x[2:, 3:, :n] - x[2:, 1::2, 16 : 16 + n]
        wanted[:2, 1, :n] = -1
        assert np.array_equal(asc.simulate(kernel, {"x": x}, n=n)["x"], wanted)
