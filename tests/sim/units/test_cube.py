"""The operations of a cube core: their values, and each check with a kernel that fails it."""

import numpy as np
import pytest
from cube_tools import SIDE, SQUARED, A, Square, square, store_square
from sim.harness import both, clean, summary, trips
from support import reports

import ascgen as asc

X = {"a": A}
Result = asc.Out[asc.f32, SIDE, SIDE]
M, N, K = asc.dim("m", max=40), asc.dim("n", max=70), asc.dim("k", max=1200)
STEP = 64


def product(dtype, result, transposed=False):
    wide = asc.i32 if dtype == asc.i8 else asc.f32
    Right = asc.In[dtype, N, K] if transposed else asc.In[dtype, K, N]

    @asc.kernel(cubes=1)
    def kernel(a: asc.In[dtype, M, K], b: Right, y: asc.Out[result, M, N]):
        with asc.on_cube():
            a1 = asc.buffer(dtype, 40, 1200, at=asc.L1)
            a0 = asc.buffer(dtype, 40, STEP, at=asc.L0A)
            b0 = asc.buffer(dtype, STEP, 70, at=asc.L0B)
            acc = asc.buffer(wide, 40, 70, at=asc.L0C)[:M, :N]
            asc.copy(a1[:M, :K], a)
            if transposed:
                b1 = asc.buffer(dtype, 70, 1200, at=asc.L1)
                asc.copy(b1[:N, :K], b)
            else:
                b1 = asc.buffer(dtype, 1200, 70, at=asc.L1)
                asc.copy(b1[:K, :N], b)
            asc.sync(asc.MTE2, asc.MTE1)
            for i in range(max(asc.cdiv(K, STEP), 1)):
                size = min(STEP, K - i * STEP)
                asc.copy(a0[:M, :size], a1[:M, i * STEP : i * STEP + size])
                if transposed:
                    asc.copy(
                        b0[:size, :N],
                        b1[:N, i * STEP : i * STEP + size],
                        transpose=True,
                    )
                else:
                    asc.copy(b0[:size, :N], b1[i * STEP : i * STEP + size, :N])
                asc.sync(asc.MTE1, asc.M)
                asc.matmul(acc, a0[:M, :size], b0[:size, :N], add=i > 0)
                asc.sync(asc.M, asc.MTE1)
            asc.sync(asc.M, asc.FIX)
            asc.copy(y, acc)

    return kernel


@pytest.mark.parametrize("transposed", both)
@pytest.mark.parametrize(
    "dtype, result",
    [(asc.f16, asc.f16), (asc.bf16, asc.bf16), (asc.f16, asc.f32), (asc.i8, asc.i32)],
)
def test_ragged_products_of_whole_numbers_are_exact(dtype, result, transposed):
    """Their sums fit f32, so only the store rounds, and its ties go to even."""
    kernel, rng = product(dtype, result, transposed), np.random.default_rng(0)
    top = 128 if dtype == asc.i8 else 16
    for m, n, k in (40, 70, 1200), (1, 17, 65), (33, 1, 1), (0, 5, 3):
        a, b = rng.integers(-top, top, (m, k)), rng.integers(-top, top, (k, n))
        right = np.ascontiguousarray(b.T if transposed else b)
        inputs = {"a": a.astype(dtype.numpy), "b": right.astype(dtype.numpy)}
        wanted = (a @ b).astype(np.float64).astype(result.numpy)
        assert np.array_equal(asc.simulate(kernel, inputs)["y"], wanted)


def test_sums_of_int8_stay_exact_beyond_what_f32_holds():
    a, b = np.full((1, 1199), 127, np.int8), np.full((1199, 1), 127, np.int8)
    y = asc.simulate(product(asc.i8, asc.i32), {"a": a, "b": b})["y"]
    assert y.item() == 1199 * 127 * 127 != int(np.float32(y.item()))


def test_a_matmul_with_k_0_is_an_error():
    inputs = {"a": np.zeros((2, 0), np.float16), "b": np.zeros((0, 2), np.float16)}
    [found] = reports(product(asc.f16, asc.f16), inputs)
    assert found.code == "tile-shape" and "k = 0" in found.message


@asc.kernel(cubes=1)
def dequantised(
    a: asc.In[asc.i8, 1, 4],
    words: asc.In[asc.u64, 1, 4],
    scale: asc.f32,
    y: asc.Out[asc.f16, 2, 1, 4],
):
    """Column j of the sums is a[0] * a[j]."""
    with asc.on_cube():
        a1, scales = asc.buffer(asc.i8, 1, 4, at=asc.L1), asc.buffer(
            asc.u64, 1, 4, at=asc.L1
        )
        a0, b0 = asc.buffer(asc.i8, 1, 1, at=asc.L0A), asc.buffer(
            asc.i8, 1, 4, at=asc.L0B
        )
        acc = asc.buffer(asc.i32, 1, 4, at=asc.L0C)
        asc.copy(a1, a)
        asc.copy(scales, words)
        asc.sync(asc.MTE2, asc.MTE1)
        asc.copy(a0, a1[:, :1])
        asc.copy(b0, a1)
        asc.sync(asc.MTE1, asc.M)
        asc.matmul(acc, a0, b0)
        asc.sync(asc.M, asc.FIX)
        asc.copy(y[0], acc, scale=scale)
        asc.copy(y[1], acc, scale=scales)


def scaled(scale, *columns):
    words = np.float32([columns]).view(np.uint32).astype(np.uint64)
    return {"a": np.int8([[100, -100, 3, 1]]), "words": words, "scale": scale}


def test_a_scale_loses_its_low_13_bits_and_the_result_saturates():
    just_below = 1 + 2.0**-10 - 2.0**-23  # it counts as 1
    y = asc.simulate(dequantised, scaled(just_below, 7, 7, 1 + 2.0**-10, 0))["y"]
    assert y[:, 0].tolist() == [[10000, -10000, 300, 100], [65504, -65504, 300.25, 0]]


@pytest.mark.parametrize("bad", [np.inf, np.nan, 1e-40])
def test_a_scale_that_the_manual_rules_out_is_refused(bad):
    for inputs in scaled(bad, 1, 1, 1, 1), scaled(1, 1, bad, 1, 1):
        [found] = reports(dequantised, inputs)
        assert "a scale must be 0 or a normal f32" in found.message


def test_the_upper_half_of_a_scale_s_word_must_be_0():
    inputs = scaled(1, 1, 1, 1, 1)
    inputs["words"][0, 2] |= np.uint64(1 << 32)
    assert "0x13f800000" in reports(dequantised, inputs)[0].message


LOAD, LEFT, RIGHT = "asc.copy(a1, a)", "asc.copy(a0, a1)", "asc.copy(b0, a1)"
MATMUL, STORE = "asc.matmul(acc, a0, b0)", "asc.copy(y, acc)"


@pytest.mark.parametrize(
    "missing, races, advice",
    [
        (None, [], ""),
        (0, [(LOAD, LEFT), (LOAD, RIGHT)], "asc.sync(asc.MTE2, asc.MTE1)"),
        (1, [(LEFT, MATMUL), (RIGHT, MATMUL)], "asc.sync(asc.MTE1, asc.M)"),
        (2, [(MATMUL, STORE)], "asc.sync(asc.M, asc.FIX)"),
        (3, [(MATMUL, STORE)], "asc.sync(asc.FIX, asc.M)"),
    ],
)
def test_each_pipe_needs_its_event(missing, races, advice):
    @asc.kernel(cubes=1)
    def kernel(a: Square, y: Result):
        with asc.on_cube():
            a1 = asc.buffer(asc.f16, SIDE, SIDE, at=asc.L1)
            a0 = asc.buffer(asc.f16, SIDE, SIDE, at=asc.L0A)
            b0 = asc.buffer(asc.f16, SIDE, SIDE, at=asc.L0B)
            acc = asc.buffer(asc.f32, SIDE, SIDE, at=asc.L0C)
            asc.copy(a1, a)
            if missing != 0:
                asc.sync(asc.MTE2, asc.MTE1)
            asc.copy(a0, a1)
            asc.copy(b0, a1)
            if missing != 1:
                asc.sync(asc.MTE1, asc.M)
            # Neither two matmuls nor two stores need anything between them.
            for _ in range(2):
                for _ in range(2):
                    asc.matmul(acc, a0, b0)
                if missing != 2:
                    asc.sync(asc.M, asc.FIX)
                for _ in range(2):
                    asc.copy(y, acc)
                if missing != 3:
                    asc.sync(asc.FIX, asc.M)

    if missing is None:
        assert clean(kernel, X) == SQUARED.tolist()
        return
    found = reports(kernel, X)
    assert {summary(each) for each in found} <= {("pipe-race", *each) for each in races}
    assert advice in found[0].help


@pytest.mark.parametrize("fixed", both)
def test_an_access_covers_its_whole_tile_and_no_other(fixed):
    @asc.kernel(cubes=1)
    def kernel(a: Square):
        with asc.on_cube():
            a1 = asc.buffer(asc.f16, 2, 32, 32, at=asc.L1)
            a0 = asc.buffer(asc.f16, SIDE, SIDE, at=asc.L0A)
            # As rows, these lie apart. As fractals, the one lies between parts of the other.
            asc.copy(a0, a1[1, SIDE:, :SIDE])
            asc.copy(a1[0 if fixed else 1, :SIDE, :SIDE], a)

    if fixed:
        assert asc.simulate(kernel, X) == {}
    else:
        [found] = reports(kernel, X)
        assert found.message == "MTE2 may write a1[1] while MTE1 is still reading it"


@pytest.mark.parametrize("fixed", both)
def test_s_of_a_cube_core_waits_only_with_a_barrier(fixed):
    @asc.kernel(cubes=1)
    def kernel(a: Square, y: Result):
        with asc.on_cube():
            store_square(y, a)
            if fixed:
                asc.barrier()
            _ = y[0, 0]

    if fixed:
        assert clean(kernel, X) == SQUARED.tolist()
    else:
        assert reports(kernel, X)[0].help.startswith("add asc.barrier() before")


@pytest.mark.parametrize("column", [SIDE - 1, SIDE])
def test_a_store_touches_its_rows_and_nothing_between_them(column):
    @asc.kernel(cubes=2)
    def kernel(a: Square, y: asc.PartialOut[asc.f32, SIDE, 2 * SIDE]):
        with asc.on_cube():
            first = asc.cube() * column
            store_square(y[:, first : first + SIDE], a)

    if column == SIDE:
        assert clean(kernel, X) == np.hstack([SQUARED, SQUARED]).tolist()
        return
    found = trips(kernel, X, ("core-race", "asc.copy(dst, acc)"))
    assert "y[0, 15:16]" in found.message and "each cube core its own" in found.help


@pytest.mark.parametrize("fixed", both)
def test_an_event_of_a_cube_core_must_not_stay_set(fixed):
    @asc.kernel(cubes=1)
    def kernel():
        with asc.on_cube():
            used = asc.event(asc.M, asc.MTE1)
            used.set()
            if fixed:
                used.wait()

    if fixed:
        assert asc.simulate(kernel, {}) == {}
    else:
        assert trips(kernel, {}, ("event-misuse", "used.set()")).notes == (
            "on cube core 0",
        )


@asc.kernel(cubes=1)
def sliced(
    a: Square,
    y: asc.PartialOut[asc.f32, SIDE, SIDE],
    loaded: asc.i32,
    moved: asc.i32,
    multiplied: asc.i32,
    added: asc.i32,
    stored: asc.i32,
):
    """Each scalar is the rows of one step."""
    with asc.on_cube():
        a1 = asc.buffer(asc.f16, 2, SIDE, SIDE, at=asc.L1)
        a0 = asc.buffer(asc.f16, SIDE, SIDE, at=asc.L0A)
        b0 = asc.buffer(asc.f16, SIDE, SIDE, at=asc.L0B)
        acc = asc.buffer(asc.f32, SIDE, SIDE, at=asc.L0C)
        asc.copy(a1[0], a)
        asc.copy(a1[1], a)
        asc.barrier()
        asc.copy(a1[0, :loaded], a[:loaded])
        asc.barrier()
        asc.copy(a0[:moved], a1[0, :moved])
        asc.copy(b0, a1[1])
        asc.barrier()
        asc.matmul(acc[:multiplied], a0[:multiplied], b0)
        asc.matmul(acc[:added], a0[:added], b0, add=True)
        asc.barrier()
        asc.copy(y[:stored], acc[:stored])


def with_rows(rows=9, **others):
    names = "loaded", "moved", "multiplied", "added", "stored"
    return X | dict.fromkeys(names, rows) | others


@pytest.mark.parametrize("loaded", [9, SIDE])
def test_any_part_of_a_tile_in_l1_may_be_read(loaded):
    y = asc.simulate(sliced, with_rows(loaded=loaded))["y"]
    assert np.array_equal(y[:9], 2 * SQUARED[:9])


@pytest.mark.parametrize(
    "rows, message, written",
    [
        (
            {"moved": 10},
            "a0 is used as 9 x 16, but was written as 10 x 16",
            "a0[:moved]",
        ),
        (
            {"stored": 8},
            "acc is used as 8 x 16, but was written as 9 x 16",
            "acc[:added]",
        ),
    ],
)
def test_a_tile_in_l0_must_be_read_as_it_was_written(rows, message, written):
    [found] = reports(sliced, with_rows(**rows))
    assert (found.code, found.message) == ("tile-shape", message)
    assert written in summary(found)[1]


@pytest.mark.parametrize(
    "rows, message",
    [
        (
            {"loaded": 7},
            "the output y[7, 0:16] comes from a1[0, 7, 0], which is undefined",
        ),
        (
            {"multiplied": 0},
            "the output y[0, 0:16] comes from acc[0, 0], which is undefined",
        ),
    ],
)
def test_undefined_elements_reach_just_the_results_that_use_them(rows, message):
    [found] = reports(sliced, with_rows(**rows))
    assert (found.code, found.message) == ("uninitialized", message)


def test_a_slice_beyond_a_tile_is_out_of_bounds():
    [found] = reports(sliced, with_rows(moved=SIDE + 1))
    assert found.code == "out-of-bounds"


@pytest.mark.parametrize("fixed", both)
def test_undefined_bytes_of_gm_spoil_their_row_and_column(fixed):
    @asc.kernel(cubes=1)
    def kernel(a: Square, y: asc.Out[asc.f32, SIDE - 1]):
        stage = asc.workspace(asc.f16, SIDE, SIDE)
        sums = asc.workspace(asc.f32, SIDE, SIDE)
        ready, made = asc.handoff(asc.MTE3), asc.handoff(asc.FIX)
        with asc.on_cube():
            ready.wait()
            store_square(sums, stage)
            made.set()
        with asc.on_vector():
            if asc.core() == 0:
                row = asc.buffer(asc.f16, SIDE * SIDE)
                asc.copy(row, a.reshape(SIDE * SIDE))
                asc.sync(asc.MTE2, asc.MTE3)
                asc.copy(stage.reshape(SIDE * SIDE)[:-1], row[:-1])
            ready.set()
            made.wait()
            if asc.core() == 0:
                for i in range(SIDE - 1):
                    asc.store(y[i], sums[3, i if fixed else i + 1])

    if fixed:
        assert clean(kernel, X) == SQUARED[3, :-1].tolist()
    else:
        assert "y[14] comes from stage[15, 15]" in reports(kernel, X)[0].message


def test_an_atomic_store_needs_defined_values_to_add_to():
    @asc.kernel(cubes=1)
    def kernel(a: Square, y: Result):
        with asc.on_cube():
            acc = asc.buffer(asc.f32, SIDE, SIDE, at=asc.L0C)
            square(acc, a)
            asc.copy(y, acc, atomic="add")

    assert "this adds to the output y[0, 0:16]" in reports(kernel, X)[0].message


@asc.kernel(cubes=3)
def numbered(y: asc.Out[asc.i32, asc.CUBES, 2]):
    with asc.on_cube():
        asc.print(asc.cube())
    with asc.on_vector():
        asc.store(y[asc.cube(), asc.core() % 2], asc.core())


def test_a_launch_takes_cubes(capsys):
    assert asc.simulate(numbered, {}, cubes=2)["y"].tolist() == [[0, 1], [2, 3]]
    assert capsys.readouterr().out == "[cube core 0] 0\n[cube core 1] 1\n"
    assert len(asc.simulate(numbered, {})["y"]) == 3


@pytest.mark.parametrize(
    "counts, message",
    [
        ({"cubes": 25}, "can have 1 to 24 cube cores on Ascend910B1, not 25"),
        ({"cubes": 0}, "not 0"),
        ({"cubes": 1.5}, "cubes must be an integer"),
        ({"cores": 3}, "2 vector cores for each cube core, so it cannot have 3"),
        ({"cubes": 1, "cores": 2}, "give cubes or cores, not both"),
    ],
)
def test_a_wrong_number_of_cubes_is_refused(counts, message):
    with pytest.raises(asc.HazardError, match=message):
        asc.simulate(numbered, {}, **counts)


def test_a_vector_kernel_takes_no_cubes():
    @asc.kernel(cores=1)
    def kernel():
        pass

    with pytest.raises(asc.HazardError, match="kernel has no cube cores"):
        asc.simulate(kernel, {}, cubes=1)
