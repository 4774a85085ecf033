"""Names, comments and strings stay in their place, and the code stays readable."""

import re

import pytest
from support import EXAMPLES, ROOT, write_kernel

from ascgen.cli.main import main
from ascgen.driver.loader import load
from ascgen.emit import text
from ascgen.emit.files import emit
from ascgen.emit.names import Names, safe
from ascgen.hw.chips import DEFAULT_CHIP

KERNELS = sorted(str(path) for path in EXAMPLES.glob("*.py"))


def kernel_cpp(folder, source):
    with load(str(write_kernel(folder, source))) as compiled:
        return emit(compiled.module, "kernel", DEFAULT_CHIP)["kernel_kernel.cpp"]


def test_the_checked_in_sources_are_current(capsys):
    status = main(
        ["build", "--static", "--check", "-o", str(ROOT / "generated"), *KERNELS]
    )
    assert status == 0, capsys.readouterr().err
    folders = sorted(path.name for path in (ROOT / "generated").iterdir())
    assert folders == sorted(path.stem for path in EXAMPLES.glob("*.py"))


def test_checked_in_cpp_has_120_columns_and_names_its_source():
    for path in (ROOT / "generated").glob("*/*.[ch]*"):
        lines = path.read_text().splitlines()
        assert f"ascgen build {path.parent.name}.py" in lines[0]
        assert [line for line in lines if len(line) > 120] == [], path


def test_the_add_loop_reads_like_the_python():
    cpp = (ROOT / "generated" / "add" / "add_kernel.cpp").read_text()
    expected = """
        for (int64_t start = core * TILE; start < n; start += cores * TILE) {
            const int64_t size = Min(TILE, n - start);
            WaitFlag<HardEvent::MTE3_MTE2>(STORED + slot);
            CopyIn(a[slot * TILE], x[start], size);
            CopyIn(b[slot * TILE], y[start], size);
            SetFlag<HardEvent::MTE2_V>(LOADED + slot);
            WaitFlag<HardEvent::MTE2_V>(LOADED + slot);
            Add(a[slot * TILE], a[slot * TILE], b[slot * TILE], static_cast<int32_t>(size));
"""
    assert expected in cpp
    assert "// Both slots start out free." in cpp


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


@pytest.mark.parametrize(
    "name", ["slot", "TILE", "head_dim", "T", "x2", "MAX_BS", "EXPERTS"]
)
def test_an_ordinary_name_is_kept(name):
    assert safe(name) == name


@pytest.mark.parametrize(
    "name",
    [
        "new",
        "half",
        "NULL",
        "block_idx",
        "Add",
        "PIPE_V",
        "INT_MAX",
        "size_t",
        "__x",
        "int8_t",
    ],
)
def test_a_name_that_cpp_or_the_vendor_owns_is_changed(name):
    assert safe(name).startswith("my_") and "__" not in safe(name)


def test_a_changed_name_never_takes_another():
    names = Names(["new", "my_new", "步", "u6b65"])
    assert [names.of(n) for n in ("my_new", "new", "u6b65", "步")] == [
        "my_new",
        "my_new_2",
        "u6b65",
        "u6b65_2",
    ]


def test_a_comment_cannot_reach_the_next_line():
    assert text.comment("a\\\nb ??/\rc\u2028d") == ["// a\\.", "// b ?? / c d"]
    long = text.wrap("// " + "word\\ " * 60 + "\n").splitlines()
    assert len(long) > 1 and all(re.fullmatch(r"// .*[^\\]", line) for line in long)


def test_a_string_holds_only_plain_ascii():
    assert text.string('"é"\n\\??/') == r'"\"\303\251\"\012\\\?\?/"'


def test_wrapping_never_breaks_inside_a_string():
    literal = '"' + "a, (b " * 12 + '"'
    wrapped = text.wrap(f"    Call({literal}, {literal}, {literal});\n")
    assert wrapped.count(literal) == 3 and wrapped.count("\n") == 3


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
    assert "int64_t WIDTH = 64;" in cpp and "ROWS" not in cpp
