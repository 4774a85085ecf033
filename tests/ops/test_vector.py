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
from ascgen.ops.spec import Kind
from ascgen.ops.table import OPS

N = asc.dim("n", max=2048)
FLOATS, ARITHMETIC = "f16 f32", "f16 f32 i16 i32"
BINARY = dict.fromkeys(["add", "sub", "mul", "maximum", "minimum"], ARITHMETIC)
BINARY["div"] = FLOATS
UNARY = {"abs": FLOATS, "exp": FLOATS, "sqrt": FLOATS, "relu": "f16 f32 i32"}
REDUCE = dict.fromkeys(["reduce_sum", "reduce_max", "reduce_min"], FLOATS)
LEGAL = {**BINARY, **UNARY, **REDUCE, "fill": "f16 bf16 f32 i16 u16 i32 u32"}


def legal(table):
    return [(op, getattr(asc, name)) for op in table for name in table[op].split()]


def applier(name, dtype, scalar=False):
    op = getattr(asc, name)
    binary, unary, reduces = name in BINARY, name in UNARY, name in REDUCE

    @asc.kernel(cores=1)
    def kernel(
        x: asc.In[dtype, 2, N], s: dtype, y: asc.Out[dtype, N], r: asc.Out[asc.f32]
    ):
        a = asc.buffer(dtype, 2, N)
        asc.copy(a, x)
        asc.barrier()
        if binary and scalar:
            op(a[0], a[0], s)
        elif binary:
            op(a[0], a[0], a[1])
        elif unary:
            op(a[0], a[1])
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
    if x <= 0 or math.isinf(x):
        return math.nan if x < 0 else x
    return rounded(Fraction(digits.sqrt(Decimal(x))), dtype)


def specials(dtype):
    if dtype.is_float:
        return np.array([0.0, -0.0, 3, -1, math.inf, -math.inf, math.nan], dtype.numpy)
    return np.array([0, 3, -1, *dtype.limits], dtype.numpy)


def test_these_tests_know_every_vector_operation():
    vector = {n for n, op in OPS.items() if op.kind in (Kind.ELEMENTWISE, Kind.REDUCE)}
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


@pytest.mark.parametrize("name, dtype", legal(UNARY), ids=str)
def test_unary(name, dtype):
    x = samples(dtype)
    wanted = [unary_reference(name, each, dtype) for each in numbers(x)]
    assert_same(numbers(x), run(applier(name, dtype), x)["y"], wanted)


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


@pytest.mark.parametrize("name, dtype", legal(REDUCE), ids=str)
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
