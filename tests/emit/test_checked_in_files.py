"""generated/ is what the examples build to, and stays readable."""

import pytest
from support import EXAMPLES, ROOT

from ascgen.cli.main import main

KERNELS = sorted(str(path) for path in EXAMPLES.glob("*.py"))


@pytest.mark.slow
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
            const int32_t size = static_cast<int32_t>(Min(TILE, n - start));
            WaitFlag<HardEvent::MTE3_MTE2>(STORED + slot);
            CopyIn(a[slot * TILE], x[start], size);
            CopyIn(b[slot * TILE], y[start], size);
            SetFlag<HardEvent::MTE2_V>(LOADED + slot);
            WaitFlag<HardEvent::MTE2_V>(LOADED + slot);
            Add(a[slot * TILE], a[slot * TILE], b[slot * TILE], size);
"""
    assert expected in cpp
    assert "// Both slots start out free." in cpp
