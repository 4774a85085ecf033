"""Dims, constraints, windows and dtype variables, and the names that they get."""

import numpy as np
import pytest
from frontend.harness import compiled, kernel_of, kernel_text, run

import ascgen as asc
from ascgen.ir import nodes as n
from ascgen.ir.walk import find


@pytest.mark.parametrize(
    "size",
    [
        "N + 2 * N - 1",
        "(20 - N) // 3 % 4",
        "40 // N + 40 % N",
        "(N << 2) + (N >> 1) + (1 << N)",
        "(N + 7) & ~7",
        "8 | N",
        "-N + 9",
        "np.int64(2) * N",
    ],
)
def test_arithmetic_on_dims(tmp_path, size):
    above = f'N = asc.dim("n")\nSIZE = {size}'
    want = eval(size, {"N": 5, "np": np})
    assert run(tmp_path, "out[0] = SIZE", above, n=5)[0] == want


def test_functions_of_sizes(tmp_path):
    above = """
        N = asc.dim("n", default=asc.CORES + 9)
        SIZES = asc.cdiv(N, 4), asc.align_up(N, 4), asc.min(N, 7, 8), asc.max(3, N)
    """
    body = "out[0], out[1], out[2], out[3] = SIZES"
    assert run(tmp_path, body, above)[:4] == [3, 12, 7, 10]


def test_size_that_guards_its_own_division(tmp_path):
    body = (
        "size = 8 // N if N else 1\nw = asc.workspace(asc.i64, size)\nout[0] = len(w)"
    )
    assert run(tmp_path, body, 'N = asc.dim("n")', n=0)[0] == 1


@pytest.mark.parametrize(
    "constraints, elements",
    [
        ("asc.constrain(N <= 64)", 64),
        ("asc.constrain(65 > N)", 64),
        ("asc.constrain(N <= M, M <= 32)", 32),
        ("asc.constrain((N <= M * 2) & (M < 9))", 16),
        ("asc.constrain(N == asc.RANKS * 4, asc.RANKS <= 4)", 16),
        ("asc.constrain(N <= asc.RANKS)", 128),
    ],
)
def test_buffer_is_laid_out_at_the_bound(tmp_path, constraints, elements):
    above = f'N, M = asc.dim("n"), asc.dim("m")\n{constraints}'
    module = compiled(tmp_path, kernel_text("b = asc.buffer(asc.i32, N)", above)).module
    assert [each.size for each in find(module, n.Buffer)] == [4 * elements]


def test_constraint_in_a_helpers_file_holds_for_earlier_buffers(tmp_path):
    (tmp_path / "few_ranks.py").write_text(
        "import ascgen as asc\nasc.constrain(asc.RANKS <= 8)\n"
        "@asc.func\ndef clear(b):\n    asc.fill(b, 0)\n"
    )
    body = "b = asc.buffer(asc.i32, 2, asc.RANKS)\nclear(b)"
    module = compiled(tmp_path, kernel_text(body, "from few_ranks import clear")).module
    assert [each.size for each in find(module, n.Buffer)] == [2 * 8 * 4]


def test_locals_dims_constants_and_windows_may_share_names(tmp_path):
    above = """
        from types import SimpleNamespace
        SIZE, KEYWORD = asc.dim("a"), asc.dim("let")
        A, B = SimpleNamespace(a=10, out=20, W=30), SimpleNamespace(a=40)
        W = asc.window(asc.i64, 2)
        view = asc.flags(1)

        @asc.func
        def a(W, a, let):
            return W[1] + a + let + SIZE

        @asc.func
        def k_2():
            W = 5
            return W
        helper = a
    """
    body = """
        a, a_2 = 1, 2
        W[0] = 3
        let = x[a : a + a_2]
        out[0], out[1], out[2], out[3] = a + a_2, SIZE, KEYWORD, W[0] + view[0]
        out[4], out[5], out[6], out[7] = A.a, A.out, A.W, B.a
        out[8], out[9], out[10] = helper(x, a, 1000), len(let), k_2()
    """
    want = [3, 100, 200, 3, 10, 20, 30, 40, -7 + 1 + 1000 + 100, 2, 5]
    assert run(tmp_path, body, above, a=100, let=200)[:11] == want


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_window_of_a_dtype_variable(tmp_path, dtype):
    above = 'T = asc.dtype_var("T", asc.i16, asc.f32)\nTOTAL = asc.window(T, 1)'
    body = """
        TOTAL[0] += x[0]
        out[0] = TOTAL[0]
        out[1] = T.itemsize + 10 * asc.epoch(TOTAL) + (100 if T is asc.f32 else 0)
    """
    text = kernel_text(body, above, "x: asc.In[T, 1], out: asc.Out[T, 2]")
    kernel, simulator = kernel_of(tmp_path, text), asc.Simulator()
    for _ in range(2):
        out = simulator.launch(kernel, {"x": np.array([3], dtype)})["out"]
    assert out.tolist() == [6, 22 if dtype is np.int16 else 124]


def test_helper_has_one_function_for_each_dtype_and_not_for_each_shape(tmp_path):
    above = "@asc.func\ndef clear(b):\n    asc.fill(b, 0)"
    body = """
        a = asc.buffer(asc.f16, 64)
        b = asc.buffer(asc.f16, 32)
        c = asc.buffer(asc.i32, 8)
        clear(a)
        clear(b)
        clear(c)
    """
    module = compiled(tmp_path, kernel_text(body, above)).module
    assert [helper.name for helper in module.helpers] == ["clear_f16", "clear_i32"]


def test_helper_sizes_a_buffer_by_each_of_its_views(tmp_path):
    above = "@asc.func\ndef room(t):\n    b = asc.buffer(t.dtype, *t.shape)\n    return len(b)"
    assert run(tmp_path, "out[0], out[1] = room(x), room(x[:3])", above)[:2] == [8, 3]


def test_comments_of_live_code_are_kept(tmp_path):
    body = """
        # before
        a = 1  # beside
        if False:
            a = 2  # dead
        for i in range(2):  # noqa: B007
            # inside
            out[i] = a
    """
    module = compiled(tmp_path, kernel_text(body)).module
    texts = [comment.text for comment in find(module, n.Comment)]
    assert texts == ["before", "beside", "inside"]


@pytest.mark.parametrize("dtype, size", [(np.int16, 2), (np.float32, 4)])
def test_helper_follows_a_dtype_variable_that_only_its_callee_uses(
    tmp_path, dtype, size
):
    above = 'T = asc.dtype_var("T", asc.i16, asc.f32)\n'
    above += "@asc.func\ndef inner():\n    return T.itemsize\n"
    above += "@asc.func\ndef outer():\n    return inner()"
    text = kernel_text(
        "out[0] = inner()\nout[1] = outer()",
        above,
        "x: asc.In[T, 1], out: asc.Out[T, 2]",
    )
    inputs = {"x": np.array([3], dtype)}
    out = asc.Simulator().launch(kernel_of(tmp_path, text), inputs)["out"]
    assert out.tolist() == [size, size]
