"""Operations along the last axis agree between NumPy, the interpreter and the CPU build.

Each launch loads a stretch of UB, applies one operation to views of it, and stores it again. So a
write to a gap between rows, or past the last one, shows too.
"""

import os
from typing import NamedTuple

import numpy as np
import pytest
from both_ways import ARCH, launch_all, same_bits
from issued import launch_as_costed
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("last_axis")]

SEED = int(os.environ.get("ASCGEN_SEED", 0))
(UB,) = ARCH.core.memories.values()
F16, F32, I16, I32 = asc.f16, asc.f32, asc.i16, asc.i32


class Shape(NamedTuple):
    """`rows` rows of `n` elements with `gap` more blocks after each, and results `step` apart.

    For topk, `step` is k.
    """

    rows: int
    n: int
    gap: int = 0
    step: int = 1


class Use(NamedTuple):
    """A kernel: its call, the bytes that its scratch leaves, and the shapes that it is given."""

    name: str
    dtype: object
    call: str
    room: int
    shapes: list

    def __str__(self):
        return f"{self.name}_{self.dtype}"

    @property
    def op(self):
        return self.call.partition("asc.")[2].partition("(")[0]

    def layout(self, shape):
        """The first byte, the pitch in bytes, the length and the dtype of src, dst and ids."""
        size = self.dtype.itemsize

        def padded(count, size, gap):
            return -(-count * size // 32) * 32 + 32 * gap

        pitch = padded(shape.n, size, shape.gap)
        views = [(0, pitch, shape.n, self.dtype)]
        end = shape.rows * pitch
        if self.op.startswith("reduce"):  # it starts inside a block
            return [*views, (end + 3 * size, shape.step * size, 1, self.dtype)]
        if self.op != "topk":
            in_place = "(src" in self.call
            return [*views, (0 if in_place else end, pitch, shape.n, self.dtype)]
        for dtype in self.dtype, I32:
            pitch = padded(shape.step, dtype.itemsize, shape.gap % 3)
            views.append((end, pitch, shape.step, dtype))
            end += shape.rows * pitch
        return views

    def end(self, shape):
        start, pitch, _, _ = self.layout(shape)[-1]
        return start + shape.rows * pitch

    def source(self):
        lines = []
        for name, (*_, dtype) in zip(NAMES, self.layout(Shape(1, 1)), strict=False):
            flat = f"ub.view({dtype!r})[{name}_at : {name}_at + rows * {name}_pitch]"
            length = {"src": "n", "dst": "m", "ids": "m"}[name]
            lines.append(f"{name} = {flat}.reshape(rows, {name}_pitch)[:, :{length}]")
        scalars = [f"{name}_{part}" for name in NAMES for part in ("at", "pitch")]
        scalars = ", ".join(f"{each}: asc.i32" for each in ("rows", "n", "m", *scalars))
        body = "\n    ".join(lines)
        return f"""
@asc.kernel(cores=1)
def {self}(x: asc.In[asc.u8, N], y: asc.Out[asc.u8, N], {scalars}):
    ub = asc.buffer(asc.u8, {self.room})
    asc.copy(ub[:N], x)
    asc.barrier()
    {body}
    {self.call}
    asc.barrier()
    asc.copy(y, ub[:N])
"""


NAMES = "src", "dst", "ids"
REDUCED = [
    Shape(1, 1),
    Shape(5, 7, 1, 3),
    Shape(300, 8, 0, 8),  # more rows than an instruction repeats, into a column
    Shape(300, 20),
    Shape(3, 64),
    Shape(30, 65, 2, 5),
    Shape(32, 128),
    Shape(50, 256, 0, 16),
    Shape(27, 700, 1),
    Shape(4, 7168),
    Shape(3, 130, 300),  # a pitch of more than 255 blocks
    Shape(9, 5, 0, 4099),  # results too far apart for one Copy
    Shape(0, 9),
]
SORTED = [
    Shape(1, 1),
    Shape(5, 3, 1, 3),
    Shape(32, 8, 0, 8),
    Shape(300, 32, 0, 2),
    Shape(7, 33, 2, 33),
    Shape(9, 256, 0, 8),
    Shape(6, 160, 1, 40),  # the last group has no others to merge with
    Shape(3, 300, 0, 300),
    Shape(2, 100, 300, 5),
    Shape(2, 1024, 0, 512),
    Shape(3, 1025, 0, 7),  # in pieces
    Shape(2, 2500, 1, 512),
    Shape(0, 9, 0, 2),
    Shape(3, 9, 0, 0),
]
SCANNED = [
    *(Shape(1, n) for n in (1, 2, 9, 1024, 1025)),
    Shape(5, 7, 1),
    Shape(300, 8),
    Shape(40, 70, 2),
    Shape(3, 2100),
    Shape(2, 100, 300),
    Shape(0, 9),
    Shape(3, 0),
]


def uses():
    room = UB - 6688
    for dtype, kinds in (
        (F16, "sum max"),
        (F32, "sum max min"),
        (I16, "sum min"),
        (I32, "sum max min"),
    ):
        longest = Shape(1, (room - 32) // dtype.itemsize)
        for kind in kinds.split():
            call = f"asc.reduce_{kind}(src, axis=-1, out=dst[:, 0])"
            yield Use(f"{kind}_rows", dtype, call, room, [*REDUCED, longest])
    for dtype, kind in (F16, "min"), (F32, "max"), (I16, "max"), (I32, "sum"):
        rows = [Shape(1, n, 1) for n in (0, 1, 64, 65, 200, 999, 47000)]
        yield Use(kind, dtype, f"dst[0, 0] = asc.reduce_{kind}(src[0])", room, rows)
    for dtype in F16, F32:
        room = UB - 26368
        most = 65536 if dtype == F16 and ARCH.vector.gathers_by_16_bits else UB
        longest = Shape(1, min((room - 64) // dtype.itemsize, most), 0, 8)
        yield Use("topk", dtype, "asc.topk(dst, ids, src)", room, [*SORTED, longest])
    # Constant sizes choose the scratch.
    for name, dtype, room, shape in (
        ("short", F16, 4096, Shape(3, 8, 0, 8)),
        ("longest_sort", F32, 73024, Shape(1, 6080, 0, 6080)),
        ("many_of_many", F32, 80000, Shape(1, 9001, 0, 1500)),
    ):
        views = [f"{v}[:{shape.rows}, :{shape.step}]" for v in ("dst", "ids")]
        call = f"asc.topk({', '.join(views)}, src[:{shape.rows}, :{shape.n}])"
        yield Use(name, dtype, call, room, [shape])
    for dtype in F16, F32, I16, I32:
        room = UB - 12896
        if dtype == I16:
            call, more = "asc.cumsum(src, src)", [Shape(1, room // 2)]
        else:
            call, more = "asc.cumsum(dst, src)", []
        yield Use("cumsum", dtype, call, room, [*SCANNED, *more])
    for dtype in F32, I16, I32:
        start = "0.1" if dtype.is_float else dtype.limits[1] - 40
        longest = Shape(1, UB // dtype.itemsize)
        yield Use("arange", dtype, f"asc.arange(src, {start})", UB, [*SCANNED, longest])


USES = {str(use): use for use in uses()}


def random_shape(rng, use):
    while True:
        rows, n, step = (int(2 ** rng.uniform(0, top)) for top in (8, 12, 9))
        step = min(step, n) if use.op == "topk" else step % 20 + 1
        shape = Shape(rows, n, int(rng.choice([0, 0, 1, 260])), step)
        if use.end(shape) <= use.room:
            return shape


def data(rng, dtype, shape):
    """Rows of ordinary values, rows with many ties, and rows with NaN, infinities and zeros."""
    if not dtype.is_float:
        low, high = dtype.limits
        return rng.integers(low, high, shape, dtype.numpy, endpoint=True)
    rows = rng.normal(0, 1, shape)
    pools = (
        [0, 1, -2],
        [-np.inf, -np.inf, np.nan, -np.nan, -0.0, 0.0],
        [np.inf, 1],
        [-0.0],
    )
    for row in rows:
        if (choice := rng.integers(2 * len(pools))) < len(pools):
            chosen = rng.random(len(row)) < rng.choice([0.02, 0.5, 1])
            row[chosen] = rng.choice(pools[choice], chosen.sum())
    return rows.astype(dtype.numpy)


def pairwise_sum(numbers):
    half = len(numbers) // 2
    return (
        pairwise_sum(numbers[:half]) + pairwise_sum(numbers[half:])
        if half
        else numbers[0]
    )


def documented_sum(rows):
    lanes, zero = 256 // rows.itemsize, np.zeros(len(rows), rows.dtype)
    if not rows.shape[1]:
        return zero
    columns = [rows[:, lane::lanes] for lane in range(lanes)]
    return pairwise_sum(
        [each.cumsum(1, rows.dtype)[:, -1] if each.size else zero for each in columns]
    )


def documented_cumsum(rows):
    if rows.shape[1] > 1024:
        last = (rows.shape[1] - 1) // 1024 * 1024
        head, tail = documented_cumsum(rows[:, :last]), rows[:, last:].copy()
        tail[:, 0] += head[:, -1]
        return np.hstack([head, documented_cumsum(tail)])
    for power in range(10):
        before = np.roll(rows, 2**power, 1)
        rows = np.where(np.arange(rows.shape[1]) >= 2**power, rows + before, rows)
    return rows


def extreme(rows, sign):
    """The largest of sign * rows. A NaN wins, and 0 is larger than -0."""
    if rows.dtype.kind == "i":
        limits = np.iinfo(rows.dtype)
        if sign > 0:
            return rows.max(1, initial=limits.min)
        return rows.min(1, initial=limits.max)
    rows = sign * rows
    largest = rows.max(1, initial=-np.inf)
    has_zero = ((rows == 0) & ~np.signbit(rows)).any(1)
    return sign * np.where(largest == 0, np.where(has_zero, 0.0, -0.0), largest)


def expected(use, src, k):
    """The contents of each view that is written."""
    is_float = use.dtype.is_float
    if use.op == "topk":
        keys = np.nan_to_num(src.astype(float), nan=-1e300, neginf=-1e300).tolist()
        order = [sorted(range(len(row)), key=lambda i: -row[i])[:k] for row in keys]
        order = np.array(order, int).reshape(len(src), k)
        return [np.take_along_axis(src, order, 1), order]
    if use.op == "cumsum":
        return [documented_cumsum(src) if is_float else src.cumsum(1, src.dtype)]
    if use.op == "arange":
        start = float(np.float32(0.1)) if is_float else use.dtype.limits[1] - 40
        return [(np.arange(src.shape[1]) + start).astype(src.dtype)]
    if use.op == "reduce_sum":
        return [(documented_sum(src) if is_float else src.sum(1, src.dtype))[:, None]]
    return [extreme(src, 1 if use.op == "reduce_max" else -1)[:, None]]


def launch_of(rng, use, shape):
    """The arguments, and the bytes that UB has to hold afterwards."""
    assert use.end(shape) <= use.room, (use, shape)
    size = min(use.end(shape) // 32 * 32 + 512, use.room)
    memory, layout = np.full(size, 0x35, np.uint8), use.layout(shape)
    values = {
        "rows": shape.rows,
        "n": shape.n,
        "m": layout[1][2],
        "ids_at": 0,
        "ids_pitch": 0,
    }
    views = []
    for name, (start, pitch, length, dtype) in zip(NAMES, layout, strict=False):
        values[f"{name}_at"] = start // dtype.itemsize
        values[f"{name}_pitch"] = pitch // dtype.itemsize
        rows = memory[start : start + shape.rows * pitch].view(dtype.numpy)
        views.append(rows.reshape(shape.rows, pitch // dtype.itemsize)[:, :length])
    views[0][:] = data(rng, use.dtype, views[0].shape)
    values["x"] = memory.copy()
    with np.errstate(all="ignore"):
        results = expected(use, views[0].copy(), shape.step)
    for view, result in zip(views[1:], results, strict=True):
        view[:] = result
    return values, memory


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """For each kernel: a shape, and the memory from NumPy, the interpreter and the CPU build."""
    rng, launches = np.random.default_rng(SEED), []
    for name, use in USES.items():
        takes_any = len(use.shapes) > 10
        more = [random_shape(rng, use) for _ in range(4 * takes_any)]
        if use.name.endswith("_rows"):
            more.append(Shape(5, 0, 1, 2))
        for shape in *use.shapes, *more:
            launches.append((name, shape, *launch_of(rng, use, shape)))
    calls = [(name, values) for name, _, values, _ in launches]
    source = 'N = asc.dim("size")' + "".join(use.source() for use in USES.values())
    path = write_kernel(tmp_path_factory.mktemp("rows"), source)
    with load(str(path), ARCH) as compiled:
        in_python = launch_all(compiled, "sim", calls)
        in_cpp, _ = launch_as_costed(compiled, calls)
    found = {name: [] for name in USES}
    for (name, shape, _, wanted), sim, cpu in zip(
        launches, in_python, in_cpp, strict=True
    ):
        found[name].append((shape, wanted, sim["y"], cpu["y"]))
    return found


@pytest.mark.parametrize("name", USES)
def test_numpy_the_interpreter_and_the_cpu_build_agree(results, name):
    use = USES[name]
    assert len(results[name]) >= len(use.shapes)
    for shape, wanted, *outputs in results[name]:
        for where, output in zip(("interpreter", "CPU build"), outputs, strict=True):
            # A sort moves the very bits, even of a NaN.
            dtype = np.uint8 if use.op == "topk" else use.dtype.numpy
            same = same_bits(wanted.view(dtype), output.view(dtype))
            assert same.all(), (where, shape, np.flatnonzero(~same)[:5])
