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
