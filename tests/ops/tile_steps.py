"""Element-wise calls on tiles of any shape, as DSL text and as NumPy computes them.

A step reads the tiles `a` and `b`, the flat arrays `A` and `B` that they lie in, and the
scalar `s`. It writes the tile `d`. The text of an operand is the same in both languages.
"""

from typing import NamedTuple

import numpy as np
from both_ways import ARCH

import ascgen as asc

ROOM = 60 * 1024  # bytes of each of the three arrays
COLUMN, PADDED, ROW, ONE = "B[:rows, None]", "b[:, :1]", "b[0]", "B[:1]"
# Columns whose elements do not start a block.
SHIFTED, LAST, SPACED = (
    "B[3 : rows + 3, None]",
    "b[:, n - 1 : n]",
    "B[: 3 * rows : 3, None]",
)


class Step(NamedTuple):
    op: str
    operands: str
    dtype: object
    result: object = None  # the dtype of d, if it differs

    def __str__(self):
        to = f"->{self.result}" if self.result else ""
        return f"{self.op}({self.operands}):{self.dtype}{to}"


def _steps(op, dtype, *operands, result=None):
    return [Step(op, each, dtype, result) for each in operands]


STEPS = [
    *_steps("sub", asc.f32, "a, b", "d, b", "a, d", "a, s", "s, a", "s, d"),
    *_steps("sub", asc.f32, f"d, {ROW}", f"{ROW}, a", f"d, {COLUMN}", f"{COLUMN}, a"),
    *_steps("sub", asc.f32, f"a, {PADDED}", f"a, {ONE}", f"a[0], {COLUMN}"),
    *_steps("sub", asc.f32, f"a[:, :1], {COLUMN}", f"A[:rows, None], {PADDED}"),
    *_steps("sub", asc.i16, "a, b", f"a, {COLUMN}", f"a[:, :1], {PADDED}", "s, a"),
    *_steps("sub", asc.f32, f"a, {SHIFTED}", f"{LAST}, a", "a, B[rows : rows + 1]"),
    *_steps("sub", asc.i16, f"a, {LAST}", f"{SPACED}, a", f"a[:, :1], {SHIFTED}"),
    *_steps("cast", asc.i64, LAST, result=asc.f32),
    *_steps("div", asc.f32, f"s, {SHIFTED}"),
    *_steps("div", asc.f32, "a, s", "s, a", f"s, {COLUMN}", f"{PADDED}, s"),
    *_steps("div", asc.f16, "d, s", f"a, {COLUMN}", f"a, {ROW}"),
    *_steps("add", asc.i32, f"a, {COLUMN}", "s, a"),
    *_steps("mul", asc.f16, f"{PADDED}, d", f"s, {ROW}"),
    *_steps("maximum", asc.f32, f"a, {ROW}", "s, a"),
    *_steps("minimum", asc.i32, f"{COLUMN}, a", "a, s"),
    *_steps("abs", asc.f32, "a", ROW, COLUMN),
    *_steps("sqrt", asc.f16, "d", PADDED),
    *_steps("relu", asc.i32, "a"),
    *_steps("sigmoid", asc.f32, "a", "d", COLUMN),
    *_steps("sigmoid", asc.f16, "d", ROW),
    *_steps("fill", asc.f32, "s"),
    *_steps("fill", asc.bf16, "s"),
    *_steps("axpy", asc.f32, "a, s", f"{COLUMN}, s"),
    *_steps("axpy", asc.f16, "a, s", f"{ROW}, s", f"{COLUMN}, s", result=asc.f32),
    *_steps("cast", asc.f32, "a", COLUMN, result=asc.f16),
    *_steps("cast", asc.bf16, "a", ROW, PADDED, result=asc.f32),
    *_steps("cast", asc.i32, "a", COLUMN, result=asc.f16),
    *_steps("cast", asc.i8, "a", COLUMN, result=asc.f16),
    *_steps("cast", asc.f16, "a", result=asc.i8),
    *_steps("cast", asc.i32, "a", COLUMN, result=asc.i64),
    *_steps("cast", asc.i64, "a", PADDED, result=asc.i32),
    *_steps("copy", asc.f32, "a", ROW, COLUMN, PADDED, ONE),
    *_steps("copy", asc.bf16, COLUMN),
    *_steps("copy", asc.u8, "a", COLUMN, PADDED),
    *_steps("copy", asc.i64, ROW, COLUMN),
    *_steps("bitwise_and", asc.i32, "a, b", f"d, {COLUMN}", "a, s"),
    *_steps("bitwise_and", asc.i8, "s, a", f"a, {ROW}"),
    *_steps("bitwise_or", asc.u16, f"a, {PADDED}", "a, s"),
    *_steps("bitwise_or", asc.i64, "a, s", f"{COLUMN}, s"),
    *_steps("bitwise_not", asc.u32, "d", COLUMN),
    *_steps("left_shift", asc.i32, "a, 7", f"{COLUMN}, s"),
    *_steps("right_shift", asc.i16, "d, s"),
    *_steps("right_shift", asc.u32, f"{ROW}, 31"),
]


class Shape(NamedTuple):
    """The pitches of d, a and b count elements."""

    rows: int
    n: int
    pd: int
    pa: int
    pb: int


def _pitches(step, shape):
    dtypes = step.result or step.dtype, step.dtype, step.dtype
    return [pitch * t.itemsize for pitch, t in zip(shape[2:], dtypes, strict=True)]


def bytes_used(step, shape):
    """With some after the last row, which have to stay as they are."""
    return shape.rows * max(_pitches(step, shape)) + 256


def fits(step, shape):
    dst = step.result or step.dtype
    moves_pairs = step.op == "copy" or step.op.startswith("bitwise")
    if moves_pairs and shape.n * dst.itemsize % 2:
        return False
    return bytes_used(step, shape) <= ROOM and not any(
        p % 32 for p in _pitches(step, shape)
    )


def source(steps):
    """A kernel `tiles`, which runs the step with the number `which`."""
    lines = [
        "@asc.kernel(cores=1)",
        "def tiles(x: asc.In[asc.u8, 3, USED], y: asc.Out[asc.u8, USED], which: asc.i32,",
        "          rows: asc.i32, n: asc.i32, pd: asc.i32, pa: asc.i32, pb: asc.i32,",
        "          whole: asc.i32, real: asc.f32):",
        "    room = asc.buffer(asc.u8, 3, ROOM)",
        "    asc.copy(room[:, :USED], x)",
        "    asc.barrier()",
    ]
    for index, (op, operands, dtype, result) in enumerate(steps):
        lines += [
            f"    if which == {index}:",
            f"        D = room[0].view({result or dtype!r})",
            f"        A, B = room[1].view({dtype!r}), room[2].view({dtype!r})",
            "        d = D[: rows * pd].reshape(rows, pd)[:, :n]",
            "        a = A[: rows * pa].reshape(rows, pa)[:, :n]",
            "        b = B[: rows * pb].reshape(rows, pb)[:, :n]",
            f"        s = {'real' if dtype.is_float else 'whole'}",
            f"        asc.{op}(d, {operands})",
        ]
    lines += ["    asc.barrier()", "    asc.copy(y, room[0, :USED])"]
    return (
        f"ROOM = {ROOM}\nUSED = asc.dim('used', max=ROOM)\n" + "\n".join(lines) + "\n"
    )


def values(rng, dtype):
    count = ROOM // dtype.itemsize
    if not dtype.is_float:
        low, high = dtype.limits
        return rng.integers(low, high, count, dtype.numpy, endpoint=True)
    found = rng.normal(0, 6, count).astype(np.float32)
    special = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan, 1.5, 200, -200])
    chosen = rng.random(count) < 0.1
    found[chosen] = rng.choice(special, chosen.sum())
    return found.astype(dtype.numpy)


def _cast(src, dtype):
    if dtype.is_float:
        return src.astype(np.float64).astype(dtype.numpy)
    whole = np.rint(np.nan_to_num(src.astype(np.float64)))
    return whole.clip(*dtype.limits).astype(dtype.numpy)


def _extreme(pick, zero):
    """Of two zeros, the maximum is the positive one."""
    return lambda a, b: np.where(
        (a == b) & (np.signbit(a) != np.signbit(b)), zero, pick(a, b)
    )


_NUMPY = {
    "sub": np.subtract,
    "div": np.divide,
    "mul": np.multiply,
    "maximum": _extreme(np.maximum, 0),
    "minimum": _extreme(np.minimum, -0.0),
    "relu": lambda src: np.maximum(src, 0),
    "sigmoid": lambda src: 1 / (1 + np.exp(-src.astype(np.float64))),
    "fill": np.asarray,
    "copy": np.asarray,
    "bitwise_not": np.invert,
}


def expected(step, shape, x, scalar):
    """All of the array that d lies in, after the step."""
    op, operands, dtype, result = step
    flat = x[0].view((result or dtype).numpy).copy(), *x[1:].view(dtype.numpy)
    names = dict(zip("DAB", flat, strict=True), rows=shape.rows, n=shape.n)
    for name, array, pitch in zip("dab", flat, shape[2:], strict=True):
        names[name] = array[: shape.rows * pitch].reshape(-1, pitch)[:, : shape.n]
    names["s"] = np.array(scalar).astype(dtype.numpy)
    d, args = names["d"], eval(f"[{operands}]", names)
    with np.errstate(all="ignore"):
        if op == "cast":
            d[:] = _cast(args[0], result)
        elif op == "axpy" and ARCH.vector.fuses_axpy:
            d[:] = d + args[0].astype(np.longdouble) * args[1]
        elif op == "axpy":
            d += args[0].astype(d.dtype) * args[1].astype(d.dtype)
        else:
            d[:] = (_NUMPY.get(op) or getattr(np, op))(*args)
    return flat[0]
