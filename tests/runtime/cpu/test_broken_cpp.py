"""The CPU build notices what the emitter could get wrong."""

import re

import pytest
from support import EXAMPLES

from ascgen.cli.main import main
from ascgen.driver.running.native_run import Native

pytestmark = pytest.mark.native

ADD = EXAMPLES / "add.py"


def run_edited(monkeypatch, capsys, path, pattern, replacement):
    """What `ascgen test --on cpu` reports once the C++ has been edited."""
    intact = Native.sources

    def edited(self):
        before = intact(self)
        after = {
            name: re.sub(pattern, replacement, text) for name, text in before.items()
        }
        assert after != before
        return after

    monkeypatch.setattr(Native, "sources", edited)
    assert main(["test", "--on", "cpu", str(path)]) == 1
    return capsys.readouterr().err


def test_a_dropped_wait_fails(monkeypatch, capsys):
    report = run_edited(
        monkeypatch, capsys, ADD, r"WaitFlag<HardEvent::MTE2_V>\(.*", ""
    )
    assert "error[event-misuse]" in report and "MTE2_V" in report


def test_a_dropped_event_gives_wrong_values(monkeypatch, capsys):
    """Sets and waits still balance, so only running the pipes late can show it."""
    pattern = r"\w+Flag<HardEvent::V_MTE3>\((.*)\);"
    report = run_edited(monkeypatch, capsys, ADD, pattern, r"static_cast<void>(\1);")
    assert "error[wrong-value]: z[0] is" in report


STRIDED = """
import numpy as np
import ascgen as asc

@asc.kernel(cores=1)
def corner(x: asc.In[asc.i16, 4, 100], y: asc.Out[asc.i16, 4, 20]):
    rows = asc.buffer(asc.i16, 4, 64)
    asc.copy(rows[:, :20], x[:, :20])
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(y, rows[:, :20])

@corner.case()
def any_values(rng):
    x = rng.integers(999, size=(4, 100), dtype=np.int16)
    return asc.Case({"x": x}, {"y": x[:, :20]})
"""


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (r"\(ubStride - length\) \* size / 32", "(ubStride - length) * size"),
        (r"\? \(gmStride - length\) \* size :", "? (gmStride - length) * size / 32 :"),
    ],
    ids=["UB gap in bytes", "GM gap in blocks"],
)
def test_a_stride_in_the_wrong_unit_fails(tmp_path, monkeypatch, capsys, right, wrong):
    path = tmp_path / "strided.py"
    path.write_text(STRIDED)
    assert main(["test", str(path)]) == 0
    report = run_edited(monkeypatch, capsys, path, right, wrong)
    assert re.search(r"error\[(wrong-value|out-of-bounds)\]", report)


COUNTED = """
import numpy as np
import ascgen as asc

@asc.kernel(cores=1)
def count(bits: asc.In[asc.u8, 4], kept: asc.Out[asc.i64, 1]):
    mask, src, dst = asc.buffer(asc.u8, 4), asc.buffer(asc.i32, 32), asc.buffer(asc.i32, 32)
    asc.copy(mask, bits)
    asc.fill(src, 0)
    asc.barrier()
    kept[0] = asc.gather_mask(dst, src, mask)

@count.case()
def eleven(rng):
    return asc.Case({"bits": np.uint8([255, 0, 7, 0])}, {"kept": np.int64([11])})
"""


def test_a_count_that_is_read_before_v_has_run_is_wrong(tmp_path, monkeypatch, capsys):
    path = tmp_path / "counted.py"
    path.write_text(COUNTED)
    assert main(["test", str(path)]) == 0
    pattern = r"SetAndWait<HardEvent::V_S>\(0\);(\s+const int64_t kept)"
    report = run_edited(monkeypatch, capsys, path, pattern, r"\1")
    assert "error[wrong-value]: kept[0] is" in report
