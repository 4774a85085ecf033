"""The C++ of a kernel has what it needs, and no more."""

import re

import pytest
from support import write_kernel

from ascgen.driver.loader import load
from ascgen.emit.files import emit
from ascgen.hw.chips import DEFAULT_CHIP


def kernel_cpp(folder, source):
    with load(str(write_kernel(folder, source))) as compiled:
        return emit(compiled.module, "kernel", DEFAULT_CHIP)["kernel_kernel.cpp"]


@pytest.mark.parametrize(
    ("python", "cpp"),
    [
        ("(a + b) * a", "(a + b) * a"),
        ("a - (b - a)", "a - (b - a)"),
        ("(a * b) + a", "a * b + a"),
        ("a & b | a >> 1", "(a & b) | (a >> 1)"),
        ("-(-a)", "-(-a)"),
        ("a // b", "FloorDiv(a, b)"),
        ("asc.core() // 2 % asc.CORES", "core / 2 % cores"),
        ("(asc.core() - 1) % asc.CORES", "FloorMod(core - 1, cores)"),
        ("1 << a", "static_cast<int64_t>(1) << a"),
        ("a if a < 0 or b < 0 and a < b else b", "a < 0 || (b < 0 && a < b) ? a : b"),
    ],
)
def test_expressions_have_the_parentheses_and_helpers_that_they_need(
    tmp_path, python, cpp
):
    source = f"""
    @asc.kernel
    def k(a: asc.i64, b: asc.i64, out: asc.Out[asc.i64, 1]):
        out[0] = {python}
    """
    assert f"Put(out, 0, {cpp});" in kernel_cpp(tmp_path, source)


def test_event_ids_are_reserved_and_id_0_with_s_stays_free(tmp_path):
    cpp = kernel_cpp(
        tmp_path,
        """
        @asc.kernel
        def k():
            loaded = asc.event(asc.MTE2, asc.V, slots=2)
            told = asc.event(asc.V, asc.S)
            asc.sync(asc.MTE2, asc.V)
            asc.sync(asc.MTE3, asc.S)
        """,
    )
    assert re.findall(r"program\.(Reserve.*);", cpp) == [
        "ReserveScalarEvents<HardEvent::V_S>(2)",
        "ReserveEvents<HardEvent::MTE2_V>(3)",
    ]


def test_a_constant_that_only_sizes_a_buffer_is_left_out(tmp_path):
    cpp = kernel_cpp(
        tmp_path,
        """
        ROWS, WIDTH = 3, 64

        @asc.kernel
        def k():
            rows = asc.buffer(asc.f32, ROWS, WIDTH)
            asc.fill(rows[1], 0)
        """,
    )
    assert "int32_t WIDTH = 64;" in cpp and "ROWS" not in cpp


SIZES = """
N, H = asc.dim("n", max=1 << 20), asc.dim("h", min=1, max=4096)
BIG = asc.dim("big")

@asc.func
def advanced(slot, out):
    for _ in range(out[1]):
        slot = (slot + 1) % 3
    return slot

@asc.kernel
def k(x: asc.In[asc.i32, N, H], out: asc.Out[asc.i64, 8], a: asc.i64, b: asc.i32):
    row = asc.buffer(asc.i32, H)
"""


def code_of(folder, *lines):
    """The C++ of a kernel with these lines, on one line."""
    source = SIZES + "".join(f"    {line}\n" for line in lines)
    return " ".join(kernel_cpp(folder, source).split())


@pytest.mark.parametrize(
    ("python", "cpp"),
    [
        (
            ["slot = 0", "for i in range(BIG):", "    slot = (slot + 1) % 2"],
            "int32_t slot = 0; for (int64_t i = 0; i < big; ++i) { slot = (slot + 1) % 2; }",
        ),
        (
            ["slot = 0", "for i in range(BIG):", "    slot = advanced(slot, out)"],
            "slot = (slot + 1) % 3;",
        ),
        (
            ["for i in range(asc.rank(), N, asc.CORES // 2):", "    out[0] = i // H"],
            "for (int32_t i = rank; i < n; i += cores / 2) { Put(out, 0, i / h); }",
        ),
        (
            ["asc.require(0 <= a < N)", "out[0] = a % H"],
            "Put(out, 0, static_cast<int32_t>(a) % h);",
        ),
        (
            ["if b >= 0:", "    out[0] = b // H", "else:", "    out[0] = b % H"],
            "{ Put(out, 0, b / h); } else { Put(out, 0, FloorMod(b, h)); }",
        ),
        # 2**20 rows of 4096 elements pass 2**31.
        (["asc.copy(row, x[N - 1])"], "x[static_cast<int64_t>(n - 1) * h]"),
        (
            ["for i in range(N):", "    asc.copy(row, x[i])"],
            "for (int64_t i = 0; i < n; ++i) { CopyIn(row, x[i * h], h); }",
        ),
        # The step after the last one would overflow.
        (["for i in range(0, b, 2):", "    out[0] = i"], "for (int64_t i = 0;"),
    ],
)
def test_integers_have_32_bits_where_that_is_proved(tmp_path, python, cpp):
    assert cpp in code_of(tmp_path, *python)


@pytest.mark.parametrize(
    ("python", "cpp"),
    [
        (
            ["if 0 <= out[a] < 4:", "    out[0] = out[a]"],
            "const int64_t out_value = Get(out, a); "
            "if (0 <= out_value && out_value < 4) { Put(out, 0, Get(out, a)); }",
        ),
        (
            ["asc.copy(row[out[0] :], x[0, out[0] :])"],
            "CopyIn(row[out_value], x[out_value], h - out_value);",
        ),
        (
            ["if a < 8 and 0 <= out[a] < 4:", "    return"],
            "if (a < 8 && (out_value = Get(out, a), 0 <= out_value && out_value < 4))",
        ),
        (
            ["if a >= 8:", "    return", "elif out[a] * out[a] > 9:", "    return"],
            "} else { const int64_t out_value = Get(out, a); if (out_value * out_value > 9)",
        ),
        (
            ["while 0 < out[0] < 9:", "    out[0] = a"],
            "while (true) { const int64_t out_value = Get(out, 0); if (!(0 < out_value",
        ),
    ],
)
def test_a_statement_loads_an_element_once_and_only_behind_its_guards(
    tmp_path, python, cpp
):
    assert cpp in code_of(tmp_path, *python)


def test_a_call_without_a_variable_loads_once_too(tmp_path):
    cpp = code_of(tmp_path, "out[0] = advanced(out[1] * out[1] if a else 0, out)")
    assert "int64_t out_value{}; Put(out, 0, advanced(a != 0 ? (out_value = Get(" in cpp


def test_a_constant_part_of_a_condition_is_left_out(tmp_path):
    cpp = code_of(tmp_path, "if 2 in (a, 0, 1):", "    out[0] = 1")
    assert "if (2 == a) {" in cpp


def test_a_requirement_that_always_fails_has_no_condition(tmp_path):
    cpp = code_of(tmp_path, "if a:", '    asc.require(False, "no")')
    assert "if (a != 0) { // no Fail(1); return; }" in cpp


def test_the_result_of_a_call_needs_no_variable_unless_a_load_could_overtake_it(
    tmp_path,
):
    cpp = code_of(
        tmp_path, "out[0] = advanced(a, out) + 1", "out[0] = advanced(a, out) + out[2]"
    )
    assert "Put(out, 0, advanced(a, out) + 1);" in cpp
    assert re.search(r"(\w+) = advanced\(a, out\); Put\(out, 0, \1 \+ Get", cpp)


def test_a_buffer_with_one_view_and_a_named_size_keep_the_names_of_the_python(tmp_path):
    cpp = kernel_cpp(
        tmp_path,
        """
        H = asc.dim("h", min=8, max=64, multiple_of=8)
        ROWS = asc.min(512 // H, 16)

        @asc.kernel(cores=1, sync="auto")
        def k(y: asc.InOut[asc.f32, 2, ROWS, H], i: asc.i32):
            part = asc.buffer(asc.f32, ROWS, H)[: ROWS - 1]
            asc.fill(part, 0)
            # Sent at last.
            asc.copy(y[i % 2, 1:], part)
        """,
    )
    assert "part = ub.GetWithOffset" in cpp and "part_buffer" not in cpp
    assert cpp.count("512 /") == 1  # where ROWS gets its value
    assert re.search(r"// Added because .*\s+// Sent at last.\s+CopyOut", cpp)
