"""compare, select and gather on tiles: NumPy, the interpreter, the CPU build and the costs agree.

A step reads the tiles `a` and `b`, the flat arrays `A` and `B` that they lie in, and the scalar
`s`. `m` is a mask with rows, and `M` a flat one. `i` is a tile of indices.
"""

from typing import NamedTuple

import numpy as np
import pytest
from both_ways import ARCH, launch_all
from issued import launch_as_costed
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("mask_tiles")]

ROOM, BITS = 68 * 1024, 8 * 1024  # bytes of each of the two arrays, and of the masks
COLUMN, PADDED, ROW, ONE = "B[:rows, None]", "b[:, :1]", "b[0]", "B[:1]"

STEPS = [
    (asc.f32, "compare(m, a < b)"),
    (asc.f32, "compare(m, a >= s)"),
    (asc.f32, f"compare(m, a >= {COLUMN})"),
    (asc.f32, f"compare(m, {PADDED} != a)"),
    (asc.f32, f"compare(m, a[0] == {COLUMN})"),
    (asc.f32, f"compare(m, {COLUMN} > s)"),
    (asc.f32, "compare(m, a > B[1 : rows + 1, None])"),
    (asc.f16, f"compare(m, a <= {ROW})"),
    (asc.f16, f"compare(m, a > {COLUMN})"),
    (asc.i32, f"compare(m, a == {COLUMN})"),
    (asc.f16, "compare(M, a[0] != s)"),
    (asc.f32, f"compare(M, {ONE} < a[0])"),
    (asc.f32, "select(a, m, a, s)"),
    (asc.f32, "select(a, m, b, a)"),
    (asc.f32, "select(a, m, s, a)"),
    (asc.f32, f"select(a, m, {COLUMN}, {PADDED})"),
    (asc.f16, f"select(a, m, {ROW}, s)"),
    (asc.f16, "select(a, m, 1, s)"),
    (asc.f16, "select(a, m, B[5 : rows + 5, None], B[1 : 2 * rows : 2, None])"),
    (asc.bf16, "select(a, m, a, s)"),
    (asc.i32, f"select(a, m, a, {COLUMN})"),
    (asc.i32, "select(a[0], M, b[0], -1)"),
    (asc.u16, "select(a[0], M, s, b[0])"),
    (asc.i16, "select(a[0], M, a[0], b[0])"),
    (asc.u32, f"select(a[0], M, {ONE}, a[0])"),
    (asc.f32, "gather(a, B[:9], i)"),
    (asc.bf16, "gather(a, B[:9], i)"),
]


class Shape(NamedTuple):
    """The pitches of a and b count elements, and that of m bytes."""

    rows: int
    n: int
    pa: int
    pb: int
    pm: int


SHAPES = [
    Shape(1, 1, 16, 16, 32),
    Shape(37, 8, 16, 32, 32),  # more rows than are spread, or padded, at a time
    Shape(5, 200, 208, 224, 64),  # a ragged end of several repeats
    Shape(3, 128, 128, 144, 32),  # whole repeats
    Shape(18, 256, 256, 256, 32),  # rows that join up
    Shape(2, 300, 4112, 304, 64),  # whole repeats and a ragged end, at a long pitch
    Shape(2, 1700, 1712, 1712, 224),  # more indices than the scratch holds
    Shape(1, 17001, 17008, 17008, 2144),  # more repeats than one instruction has
    Shape(2, 0, 16, 16, 32),
]
# Those of gather lie behind its table.
INDICES = "room[1, 64:].view(asc.i32)"


def source():
    lines = [
        "@asc.kernel(cores=1)",
        f"def k(x: asc.In[asc.u8, 2, {ROOM}], bits: asc.In[asc.u8, {BITS}],",
        f"      y: asc.Out[asc.u8, {ROOM}], made: asc.Out[asc.u8, {BITS}], which: asc.i32,",
        "      rows: asc.i32, n: asc.i32, pa: asc.i32, pb: asc.i32, pm: asc.i32):",
        f"    room, M = asc.buffer(asc.u8, 2, {ROOM}), asc.buffer(asc.u8, {BITS})",
        "    asc.copy(room, x)",
        "    asc.copy(M, bits)",
        "    asc.barrier()",
        "    m = M[: rows * pm].reshape(rows, pm)",
        f"    i = {INDICES}[: rows * pb].reshape(rows, pb)[:, :n]",
    ]
    for index, (dtype, call) in enumerate(STEPS):
        lines += [
            f"    if which == {index}:",
            f"        A, B = room[0].view({dtype!r}), room[1].view({dtype!r})",
            "        a = A[: rows * pa].reshape(rows, pa)[:, :n]",
            "        b = B[: rows * pb].reshape(rows, pb)[:, :n]",
            "        s = 2",
            f"        asc.{call}",
        ]
    lines += ["    asc.barrier()", "    asc.copy(y, room[0])", "    asc.copy(made, M)"]
    return "\n".join(lines) + "\n"


def inputs(rng, dtype, call):
    """Comparisons get many ties. The others get any bits, so NaNs with a payload too."""
    x = rng.integers(0, 256, (2, ROOM), np.uint8)
    if call.startswith("compare"):
        pool = [-0.0, 0.0, 1, 2, 3, -np.inf, np.nan] if dtype.is_float else [0, 1, 2]
        x = rng.choice(np.array(pool, dtype.numpy), (2, ROOM // dtype.itemsize))
    elif call.startswith("gather"):
        x[1, 64:].view(np.int32)[:] = rng.integers(0, 9, ROOM // 4 - 16)
    return {"x": x.view(np.uint8), "bits": rng.integers(0, 256, BITS, np.uint8)}


def expected(dtype, call, shape, given):
    """The first array and the masks, after the step."""
    room, flat = given["x"].copy(), given["bits"].copy()
    rows, n, pa, pb, pm = shape
    A, B = room.view(dtype.numpy)

    def compare(mask, holds):
        lanes, holds = 256 // dtype.itemsize, np.asarray(holds)
        padded = np.zeros(
            (*mask.shape[:-1], -(-holds.shape[-1] // lanes) * lanes), bool
        )
        padded[..., : holds.shape[-1]] = holds
        mask[..., : padded.shape[-1] // 8] = np.packbits(padded, -1, "little")

    def select(dst, mask, a, b):
        bits = f"u{dtype.itemsize}"
        a, b = (np.asarray(each).astype(dst.dtype).view(bits) for each in (a, b))
        chosen = np.unpackbits(mask, -1, bitorder="little")[..., :n]
        dst.view(bits)[...] = np.where(chosen, a, b)

    def gather(dst, src, indices):
        dst[...] = src[indices]

    def tile(array, pitch):
        return array[: rows * pitch].reshape(rows, pitch)[:, :n]

    names = dict(
        compare=compare, select=select, gather=gather, rows=rows, s=2, A=A, B=B
    )
    names |= dict(a=tile(A, pa), b=tile(B, pb), i=tile(room[1, 64:].view("i4"), pb))
    names |= dict(M=flat, m=flat[: rows * pm].reshape(rows, pm))
    if "!=" in call and not ARCH.vector.nan_is_unequal:
        mask, left, right = (
            call[:-1].replace(" != ", "|").replace(", ", "|", 1).split("|")
        )
        call = f"{mask}, ({left} < {right}) | ({left} > {right}))"
    eval(call, names)
    return {"y": room[0], "made": flat}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    rng, launches, calls = np.random.default_rng(0), [], []
    for which, (dtype, call) in enumerate(STEPS):
        given = inputs(rng, dtype, call)
        for shape in SHAPES:
            if shape.n or PADDED not in call:
                launches.append(((dtype, call), shape, given))
                calls.append(("k", {**given, **shape._asdict(), "which": which}))
    path = write_kernel(tmp_path_factory.mktemp("masks"), source())
    with load(str(path), ARCH) as compiled:
        simulated = launch_all(compiled, "sim", calls)
        native, _ = launch_as_costed(compiled, calls)
    return list(zip(launches, simulated, native, strict=True))


@pytest.mark.parametrize("step", STEPS, ids=lambda step: f"{step[1]}:{step[0]}")
def test_all_agree_bit_for_bit(results, step):
    own = [each for each in results if each[0][0] == step]
    assert len(own) >= len(SHAPES) - 1
    for (_, shape, given), *outputs in own:
        for name, wanted in expected(*step, shape, given).items():
            for where, output in zip(("sim", "cpu"), outputs, strict=True):
                assert output[name].tobytes() == wanted.tobytes(), (where, name, shape)
