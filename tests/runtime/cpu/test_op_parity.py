"""Every entry of the op table gives the same bits in the interpreter and in the CPU build.

tests/emit/test_cube.py does that for the entries of cube cores.
"""

import itertools

import numpy as np
import pytest
from both_ways import ARCH, launch_all, same_bits
from issued import launch_as_costed
from support import write_kernel

from ascgen.driver.loader import load
from ascgen.ir.types import BOOL, DTYPES, F32, FP8, U8
from ascgen.ops import cube
from ascgen.ops.casts import CASTS
from ascgen.ops.moves import ATOMIC_DTYPES
from ascgen.ops.spec import Use
from ascgen.ops.table import OPS

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("op_parity")]

NUMBERS = [dtype for dtype in DTYPES.values() if dtype not in (BOOL, *FP8)]
MOST = 3200
LENGTHS = [MOST, 0, 2, 66, 130, 518]
ROW = 8 * MOST + 64


def edges(dtype):
    if not dtype.is_float:
        low, high = dtype.limits
        near = [
            2**k + d for k in (7, 8, 11, 15, 16, 24, 25, 31, 53) for d in (-1, 0, 1, 3)
        ]
        values = [0, 1, -1, low, high, 65519, 65520, *near, *(-v for v in near)]
        return np.array([v for v in values if low <= v <= high], dtype.numpy)
    values = [
        0,
        0.5,
        1.5,
        2.5,
        127.5,
        255.5,
        32767.5,
        65504,
        65520,
        3.4e38,
        np.inf,
        np.nan,
    ]
    values += [2.0**e for e in (-149, -133, -25, -24, 31, 63)]
    values += [1 + k * 2.0**e for e in (-8, -11) for k in (1, 3)]
    with np.errstate(all="ignore"):
        return np.array([*values, *(-float(v) for v in values)]).astype(dtype.numpy)


def operands(rng, dtype, length):
    """Two rows: every pair of edge values if there is room, and ordinary ones."""
    rows = rng.normal(0, 30, (2, length))
    rows = (
        (rows if dtype.name[0] != "u" else abs(rows))
        .clip(-127, 127)
        .astype(dtype.numpy)
    )
    if length == MOST:
        pairs = np.array(list(itertools.product(edges(dtype), repeat=2)), dtype.numpy)
        rows[:] = np.resize(pairs[rng.permutation(len(pairs))], (MOST, 2)).T
    return rows


def steps(spec, dtype):
    """Each use of `spec` on `dtype`: the dtype of its result, and its lines.

    It reads the views `a` and `b` and the scalar `s`, and writes `d` in UB or `g` in GM.
    """
    call, uses = f"asc.{spec.name}", [operand.use for operand in spec.operands]
    modes = ["", ', atomic="add"'][: 1 + (dtype in ATOMIC_DTYPES)]
    if spec.converts:
        for (src, dst), legal in CASTS.items():
            for mode in (
                {*legal, None} - ({None} if src == dst else set())
                if src == dtype and dst not in FP8
                else ()
            ):
                yield dst, [f"{call}(d, a, round={mode!r})"]
    elif spec.routine == "vector.map_rows":
        choices = {
            Use.WRITE: "d",
            Use.READ: "a",
            Use.SCALAR: "s",
            Use.READ_OR_SCALAR: "bs",
        }
        options = [choices[use] for use in uses]
        if uses[1] is Use.READ_OR_SCALAR:
            options[1] = "as"
        for args in itertools.product(*options):
            if args.count("s") < 2:
                yield dtype, [f"{call}({', '.join(args)})"]
        if spec.effects.accumulates:
            yield F32, ["asc.fill(d, 0.3)", "asc.barrier()", f"{call}(d, a, s)"]
    elif spec.name == "compare":
        for op in spec.modes if dtype.is_float else ["=="]:
            for other in "bs":
                yield U8, [f"{call}(whole, a {op} {other})"]
    elif spec.name == "select":
        for other in "bs":
            yield dtype, [f"{call}(d, b.view(asc.u8), a, {other})"]
    elif spec.routine == "masks.apply" and spec.name.endswith("_rows"):
        return  # these need tiles, and tests/ops/test_mask_tiles.py compares them
    elif spec.name == "gather":
        yield dtype, [f"{call}(d, a, indices)"]
    elif spec.name == "gather_mask":
        yield dtype, [
            f"kept = {call}(d, a, b.view(asc.u8))",
            "asc.barrier()",
            "asc.copy(g[:kept], d[:kept])",
        ]
    elif spec.routine == "last_axis.reduce":
        result = F32 if dtype.is_float else dtype
        yield result, [f"whole.view({result!r})[0] = {call}(a)"]
    elif spec.routine == "last_axis.apply":
        return  # these need tiles, and tests/ops/test_last_axis.py compares them
    elif spec.routine == "dma.copy":
        yield dtype, [f"{call}(d, a)"]
        for mode in modes:
            yield dtype, [f"{call}(g, a)", "asc.barrier()", f"{call}(g, b{mode})"]
    elif spec.name == "padded_copy":
        pad = "s" if dtype.itemsize < 8 else "0"
        yield dtype, [f"asc.copy(d, x[0], pad={pad})"]
    elif spec.routine == "polling.load":
        yield dtype, [
            "asc.copy(b, x[0], poll=True)",
            "asc.barrier()",
            "asc.copy(g, b)",
            "asc.barrier()",
            "asc.copy(b, x[1])",
        ]
    elif spec.name == "store":
        for mode in modes:
            yield dtype, [
                "for i in range(min(N, 40)):",
                f"    {call}(g[i], b[i])",
                "    asc.barrier(asc.MTE3)",
                f"    {call}(g[i], a[i]{mode})",
            ]
    elif spec.name in ("signal", "flush"):
        word = "asc.signal(g[i], a[i])" if spec.name == "signal" else "g[i] = a[i]"
        after = f"{call}(g[i])" if spec.name == "flush" else "pass"
        yield dtype, ["for i in range(min(N, 40)):", f"    {word}", f"    {after}"]
        yield dtype, ["for i in range(min(N, 40)):", "    d[i] = b[i]", "asc.flush()"]
    elif spec.name == "nonblocking_signal":
        send = "asc.signal(g[i], a[i], nonblocking=True)"
        yield dtype, ["for i in range(min(N, 40)):", f"    {send}"]
    elif spec.name == "wait_until":
        for op in spec.modes:
            yield dtype, [
                "for i in range(min(N, 40)):",
                f"    if x[0, i] {op} s:",
                f"        d[i] = {call}(x[0, i] {op} s)",
            ]
    elif spec.name == "poll":
        yield dtype, ["for i in range(min(N, 40)):", f"    d[i] = {call}(x[0, i])"]
    elif spec.effects.posted or spec.name in ("cycles", "comm_flags"):
        return  # one needs a peer, and the other gives no two runs the same value
    else:
        assert spec.name == "sync_cores", f"add a step for {call}"
        yield dtype, ["asc.copy(d, b)", f"{call}()"]


def steps_of(dtype):
    specs = (s for s in OPS.values() if dtype in s.dtypes and s not in cube.OPS)
    return [
        (spec.name, *step)
        for spec in specs
        for step in sorted(steps(spec, dtype), key=str)
    ]


def kernel_for(dtype):
    """Step k leaves its bytes, and those just past them, in row k of `out`."""
    found = steps_of(dtype)
    lines = [
        f"rows = asc.buffer({dtype!r}, 2, N)",
        f"whole = asc.buffer(asc.u8, {ROW})",
        "indices = asc.buffer(asc.i32, N)",
        "asc.copy(rows, x)",
        "asc.copy(indices, order)",
        "a, b = rows[0], rows[1]",
    ]
    for index, (_, result, step) in enumerate(found):
        lines += [
            "asc.fill(whole.view(asc.i32), 0x01020304)",
            "asc.barrier()",
            f"d, g = whole.view({result!r})[:N], out[{index}].view({result!r})[:N]",
            *step,
            "asc.barrier()",
        ]
        if not any("(g" in line or "g[i]" in line for line in step):
            lines += [f"asc.copy(out[{index}], whole)", "asc.barrier()"]
    params = f"x: asc.In[{dtype!r}, 2, N], order: asc.In[asc.i32, N], s: {dtype!r}, out: asc.PartialOut[asc.u8, {len(found)}, {ROW}]"
    body = "".join(f"    {line}\n" for line in lines)
    return f"@asc.kernel(cores=1)\ndef on_{dtype}({params}):\n{body}\n"


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    rng, calls = np.random.default_rng(5), []
    for dtype in NUMBERS:
        some = rng.permutation(edges(dtype))[:4].tolist()
        for length, scalar in [*((n, 3) for n in LENGTHS), *((MOST, s) for s in some)]:
            x = operands(rng, dtype, length)
            order = rng.integers(0, length or 1, length, np.int32)
            calls.append((f"on_{dtype}", {"x": x, "order": order, "s": scalar}))
    source = f'N = asc.dim("n", max={MOST})\n' + "".join(map(kernel_for, NUMBERS))
    path = write_kernel(tmp_path_factory.mktemp("ops"), source)
    with load(str(path), ARCH) as compiled:
        simulated = launch_all(compiled, "sim", calls)
        native, costed = launch_as_costed(compiled, calls)
    return list(zip(calls, simulated, native, strict=True)), costed


@pytest.fixture
def results(launched):
    return launched[0]


def test_every_operation_of_v_issues_what_it_is_charged_for(launched):
    """The launches have compared the two. tests/ops/ does so for those that need tiles."""
    units = {name: spec.routine.partition(".")[0] for name, spec in OPS.items()}
    on_v = {name for name in OPS if units[name] in ("vector", "masks", "last_axis")}
    need_tiles = {name for name in OPS if OPS[name].routine == "last_axis.apply"}
    need_tiles |= {name for spec in OPS.values() for name in spec.variants}
    assert launched[1] == on_v - need_tiles | {"copy"}


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        (op, dtype)
        for dtype in NUMBERS
        for op in dict.fromkeys(s[0] for s in steps_of(dtype))
    ],
    ids=str,
)
def test_interpreter_and_cpu_build_agree(results, op, dtype):
    compared = 0
    for (kernel, inputs), sim, cpu in results:
        for index, (name, result, lines) in enumerate(steps_of(dtype)):
            if (kernel, name) == (f"on_{dtype}", op):
                a, b = (each["out"][index].view(result.numpy) for each in (sim, cpu))
                wrong = np.flatnonzero(~same_bits(a, b))[:3]
                given = inputs["x"][:, wrong[wrong < inputs["x"].shape[1]]], inputs["s"]
                assert not len(wrong), (lines, wrong, given, a[wrong], b[wrong])
                compared += bool(a.view(np.uint8).any())
    assert compared
