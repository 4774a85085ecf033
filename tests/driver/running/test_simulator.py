"""asc.simulate and asc.Simulator as a caller meets them, and how outputs are compared."""

import runpy

import numpy as np
import pytest
from support import reports, source_line, write_kernel

import ascgen as asc
from ascgen.driver.running.compare import compare
from ascgen.ir.diagnostics import Invalid
from ascgen.sim.units.dma import DmaUnit

T = asc.dtype_var("T", asc.i32, asc.f16, asc.bf16)
M = asc.dim("m", max=8)
N = asc.dim("n", min=2, max=64, multiple_of=2)
ROOM = asc.dim("room", default=2 * N)
asc.constrain(N <= ROOM)
KEPT = asc.window(asc.i64, ROOM)
X = np.arange(12, dtype=np.int32).reshape(3, 4)


@asc.kernel(cores=1)
def echo(x: asc.In[T, M, N], y: asc.Out[T, M, N]):
    a = asc.buffer(T, M, N)
    asc.copy(a, x)
    asc.barrier()
    asc.copy(y, a)


@asc.kernel(cores=2)
def sizes(x: asc.In[asc.i32, 2 * N + 1], y: asc.Out[asc.i64, 4]):
    if asc.core() == 0:
        KEPT[0] += 1
        y[0], y[1], y[2], y[3] = N, ROOM, asc.CORES, KEPT[0]


@asc.kernel(cores=1)
def bump(x: asc.InOut[asc.f32, 2], s: asc.Shared[asc.i32, 1], by: asc.i8, f: asc.f16):
    x[0] += f
    s[0] += by


@asc.kernel(cores=1)
def blank(y: asc.PartialOut[T, asc.dim("rows"), asc.dim("columns")]):
    pass


def zeros(count):
    return {"x": np.zeros(count, np.int32)}


BUMP = {"x": np.ones(2, np.float32), "s": np.ones(1, np.int32), "by": 1, "f": 1.0}


@pytest.mark.parametrize("dtype", [asc.i32, asc.f16, asc.bf16], ids=str)
def test_dims_and_dtypes_come_from_the_arrays(dtype):
    y = asc.simulate(echo, {"x": X.astype(dtype.numpy)})["y"]
    assert y.dtype == dtype.numpy and y.tolist() == X.tolist()


@pytest.mark.parametrize("given", [asc.f16, np.float16, "float16", "f16"], ids=repr)
def test_dims_and_dtypes_can_be_named(given):
    y = asc.simulate(blank, {}, T=given, rows=np.int8(2), columns=3)["y"]
    assert y.dtype == np.float16 and y.tolist() == [[0, 0, 0]] * 2


def test_a_dim_is_solved_for_and_a_default_follows_it():
    assert asc.simulate(sizes, zeros(9))["y"].tolist() == [4, 8, 2, 1]
    assert asc.simulate(sizes, zeros(9), room=5, cores=7)["y"].tolist() == [4, 5, 7, 1]


def test_a_fixed_dim_takes_the_largest_default_and_keeps_it():
    simulator = asc.Simulator(ranks=2)
    first = simulator.launch(sizes, [zeros(5), zeros(13)])
    assert [each["y"].tolist() for each in first] == [[2, 12, 2, 1], [6, 12, 2, 1]]
    with pytest.raises(
        asc.HazardError, match="room is 20 on rank 0, but 12 on another"
    ):
        simulator.launch(sizes, zeros(5), room=20)
    # A refused launch has changed nothing.
    assert simulator.launch(sizes, zeros(17))[1]["y"].tolist() == [8, 12, 2, 2]


def test_a_fixed_dim_is_compared_across_ranks():
    (report,) = reports(sizes, [zeros(5)] * 2, room=[4, 6])
    assert report.code == "requirement" and source_line(report).startswith("ROOM =")


def test_outputs_have_the_form_of_the_inputs():
    assert list(asc.simulate(echo, {"x": X})) == ["y"]
    outputs = asc.simulate(echo, ({"x": X}, {"x": X[:0, :2]}))
    assert [each["y"].shape for each in outputs] == [(3, 4), (0, 2)]
    assert [list(each) for each in asc.simulate(echo, [{"x": X}])] == [["y"]]


def test_scalars_may_differ_by_rank_and_take_their_type():
    outputs = asc.simulate(bump, [BUMP, BUMP], by=[-128, np.int64(5)], f=2049)
    assert [each["s"].tolist() for each in outputs] == [[-127], [6]]
    assert outputs[0]["x"].tolist() == [2049, 1]
    assert BUMP["x"].tolist() == [1, 1] and BUMP["s"].tolist() == [1]


def test_a_kept_tensor_tells_its_dtype_and_an_untold_one_is_named():
    other = asc.dtype_var("U", asc.i8, asc.i16)

    @asc.kernel(cores=1)
    def kernel(s: asc.Shared[T, 1], y: asc.PartialOut[other, 1]):
        s[0] += 1

    simulator = asc.Simulator()
    with pytest.raises(asc.HazardError, match="no array tells the dtype U"):
        simulator.launch(kernel, {"s": np.float16([1])})
    simulator.launch(kernel, {"s": np.float16([1])}, U=asc.i8)
    s = simulator.launch(kernel, {}, U=asc.i16)["s"]
    assert s.dtype == np.float16 and s.tolist() == [3]


def test_a_shared_tensor_is_kept_and_earlier_outputs_are_not_changed():
    simulator = asc.Simulator()
    first = simulator.launch(bump, BUMP)
    second = simulator.launch(bump, {"x": BUMP["x"]}, by=3, f=0)
    assert (first["s"].tolist(), second["s"].tolist()) == ([2], [5])


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X.astype(">i4"),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        np.frombuffer(b"." + X.tobytes(), np.int32, offset=1).reshape(3, 4),
        X.tolist(),
    ],
    ids=["fortran", "big-endian", "strided", "reversed", "read-only", "list"],
)
def test_any_layout_will_do(x):
    assert asc.simulate(echo, {"x": x}, T=asc.i32)["y"].tolist() == X.tolist()


@pytest.mark.parametrize(
    "kernel, inputs, named, message",
    [
        (echo, {}, {"T": asc.i32}, "the input x is missing"),
        (echo, {"x": X[0]}, {}, "x must have 2 axes, [m, n], but has shape [4]"),
        (echo, {"x": X}, {"m": 2}, "x must have shape [2, 4], not [3, 4]"),
        (echo, {"x": X * 1.0}, {}, "dtype int32, float16 or bfloat16, not float64"),
        (echo, {"x": X}, {"T": asc.f16}, "T must be int32 here, not float16"),
        (echo, {"x": X}, {"T": "i4,,("}, "is not a dtype"),
        (echo, [{"x": X}, {"x": X.astype("f2")}], {}, "dtype int32, not float16"),
        (echo, {"x": X[:, :3]}, {}, "n is 3, but must be a multiple of 2"),
        (echo, {"x": X[:, :0]}, {}, "n is 0, but must be at least 2"),
        (echo, {"x": np.tile(X, (3, 1))}, {}, "m is 9, but must be at most 8"),
        (echo, {"x": X}, {"n": 4.0}, "n must be an integer, not 4.0"),
        (echo, {"x": X, "z": X}, {}, "echo has no parameter or dim called z"),
        (echo, {"x": X, 3: X}, {}, "echo has no parameter or dim called 3"),
        (echo, {"x": X}, {"ranks": 2}, "a launch cannot set the number of ranks"),
        (echo, {"x": X}, {"cores": 0}, "can have 1 to 65535 cores"),
        (echo, {"x": X}, {"cores": "2"}, "cores must be an integer"),
        (echo, {"x": [[1, 2], [3]]}, {"T": asc.i32}, "x must be a NumPy array"),
        (echo, {"x": [[1.5, 2]]}, {"T": asc.i32}, "x must be a NumPy array"),
        (echo, {"x": [[2**40, 2]]}, {"T": asc.i32}, "x must be a NumPy array"),
        (echo, {"x": [["1", "2"]]}, {"T": asc.f16}, "x must be a NumPy array"),
        (echo, {"x": None}, {"T": asc.f16}, "x must be a NumPy array"),
        (echo, X, {}, "inputs must be a dict by name"),
        (echo, [X], {}, "inputs must be a dict by name"),
        (echo, "x" * 20000, {}, "inputs must be a dict by name"),
        (echo, [], {}, "inputs has 0 values for 1 rank"),
        (blank, {}, {"rows": 1, "columns": 1}, "no array tells the dtype T"),
        (blank, {}, {"T": "i32", "rows": 1}, "no input tells the dim columns"),
        (blank, {}, {"T": "i32", "rows": 0, "columns": 2**62}, "too large to address"),
        (blank, {}, {"T": "i32", "rows": 1, "columns": 2**58}, "cannot provide"),
        (sizes, zeros(9), {"room": 3}, "does not hold, with n = 4, room = 3"),
        (sizes, zeros(9), {"cores": 49}, "can have 1 to 48 cores on Ascend910B1"),
        (bump, BUMP, {"by": 128}, "by: 128 does not fit i8"),
        (bump, BUMP, {"by": [1, 2]}, "by has 2 values for 1 rank"),
        (bump, BUMP, {"f": "1"}, "f must be a number"),
        (bump, BUMP, {"f": np.complex64(1j)}, "f must be a number"),
        (bump, BUMP, {"f": 10**400}, "f is too large for a float"),
        (bump, BUMP | {"f": [[1], [1, 2]]}, {}, "f must be a number"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_bad_launch_is_refused_in_plain_words(kernel, inputs, named, message):
    (report,) = reports(kernel, inputs, **named)
    assert message in report.message
    assert report.file == __file__


@pytest.mark.parametrize("ranks", [0, 16385, 2.5, "2", None])
def test_a_bad_rank_count(ranks):
    with pytest.raises(ValueError, match="ranks must be an integer from 1 to 16384"):
        asc.Simulator(ranks=ranks)


def test_only_a_kernel_can_be_launched():
    with pytest.raises(TypeError, match="marked @asc.kernel"):
        asc.simulate(print, {})


def test_a_simulator_goes_on_after_a_requirement_but_not_after_a_hang():
    @asc.kernel(cores=1)
    def kernel(step: asc.i64, y: asc.Out[asc.i64, 1]):
        asc.require(step != 0, "zero")
        y[0] = asc.wait_until(KEPT[0] <= step) + asc.epoch()

    simulator = asc.Simulator()
    with pytest.raises(asc.HazardError, match="zero"):
        simulator.launch(kernel, {}, step=0, room=2, n=2)
    assert simulator.launch(kernel, {}, step=1, n=2)["y"].tolist() == [2]
    with pytest.raises(asc.HazardError, match="(?s)deadlock.*kernel, launch 3"):
        simulator.launch(kernel, {}, step=-1, n=2)
    with pytest.raises(asc.HazardError, match="that launch never ended"):
        simulator.launch(kernel, {}, step=1, n=2)


def test_an_interrupted_simulator_says_so(monkeypatch):
    def interrupt(*args, **rows):
        raise KeyboardInterrupt

    simulator = asc.Simulator()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DmaUnit, "copy", interrupt)
        simulator.launch(echo, {"x": X})
    with pytest.raises(RuntimeError, match="interrupted"):
        simulator.launch(echo, {"x": X})


def test_two_files_share_no_window_epoch_or_dim(tmp_path):
    text = """
        KEPT = asc.window(asc.i64, asc.dim("n"))

        @asc.kernel(cores=1)
        def kernel(y: asc.Out[asc.i64, 2]):
            KEPT[0] += 10
            y[0], y[1] = KEPT[0], asc.epoch()
    """
    a, b, c = (
        runpy.run_path(str(write_kernel(tmp_path, text, f"{name}.py")))["kernel"]
        for name in "abc"
    )
    simulator = asc.Simulator()
    plan = [(a, 1), (b, 1), (c, 2), (a, 1)]
    seen = [simulator.launch(kernel, {}, n=n)["y"].tolist() for kernel, n in plan]
    assert seen == [[10, 1], [10, 1], [10, 1], [20, 2]]


@pytest.mark.parametrize(
    "actual, expected, rtol, atol",
    [
        (np.float16([np.nan, np.inf, 0]), [np.nan, np.inf, 0], 0, 0),
        (np.float32([100, 0]), [101, 0.4], 0.01, 0.5),
        (np.int64([2**62 + 1]), [2**62], 0, 1),
        (np.uint8([0, 255]), np.uint8([1, 254]), 0, 1),
    ],
)
def test_values_within_the_tolerance_pass(actual, expected, rtol, atol):
    assert compare("y", {"y": actual}, expected, rtol, atol, "") is None


@pytest.mark.parametrize(
    "actual, expected, atol, message",
    [
        (X, X % 7, 0, "y[1, 3] is 7, but the case expects 0 (5 of 12 elements differ)"),
        (np.array(3), 4, 0, "y is 3, but the case expects 4"),
        (np.int64([2**62 + 1]), [2**62], 0, f"y[0] is {2**62 + 1}"),
        (np.int64([2**62 + 9]), [2**62], 1, f"y[0] is {2**62 + 9}"),
        (np.float32([np.nan]), [0.0], 9, "y[0] is nan"),
        (X, X.T, 0, "y has shape [3, 4], but the case expects [4, 3]"),
        (np.float32([np.nan]), [None], 0, "the case's y cannot be compared"),
        (np.float32([1]), ["1"], 0, "the case's y cannot be compared"),
    ],
)
def test_other_values_are_named(actual, expected, atol, message):
    with pytest.raises(Invalid) as raised:
        compare("y", {"y": actual}, expected, 0, atol, "")
    assert raised.value.message.startswith(message)
