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


def test_a_dropped_set_fails(monkeypatch, capsys):
    report = run_edited(monkeypatch, capsys, ADD, r"SetFlag<HardEvent::MTE2_V>\(.*", "")
    assert "error[event-misuse]" in report and "MTE2_V" in report


def test_a_dropped_event_is_a_race_at_the_kernels_lines(monkeypatch, capsys):
    pattern = r"\w+Flag<HardEvent::V_MTE3>\((.*)\);"
    report = run_edited(monkeypatch, capsys, ADD, pattern, r"static_cast<void>(\1);")
    assert re.search(r"error\[pipe-race\]: MTE3 may read .* while V is still", report)
    assert re.search(r"\| +Add\(.*\n.* written by V, in Add\n", report)
    store = r"\| +CopyOut\(z.*\n.* read by MTE3, in DataCopyPad at ascgen_device.h:\d+"
    assert re.search(store, report)
    assert "note: no V_MTE3 event orders the two" in report


HALVED = """
import numpy as np
import ascgen as asc

@asc.kernel(cores=1, sync="auto")
def halve(x: asc.In[asc.f32, 2, 8], y: asc.Out[asc.f32, 2, 8]):
    rows = asc.buffer(asc.f32, 2, 8)
    asc.copy(rows, x)
    asc.div(rows[0], rows[0], 2.0)
    asc.div(rows[1], rows[1], 2.0)
    asc.copy(y, rows)

@halve.case()
def counting(rng):
    x = np.arange(16, dtype=np.float32).reshape(2, 8)
    return asc.Case({"x": x}, {"y": x / 2})
"""


def test_a_race_in_the_support_header_is_found_though_the_values_are_right(
    tmp_path, monkeypatch, capsys
):
    """The second division fills the scratch with the divisor that the first still reads."""
    path = tmp_path / "halved.py"
    path.write_text(HALVED)
    pattern = r"PipeBarrier<PIPE_V>\(\);(\s+Spread\(first)"
    report = run_edited(monkeypatch, capsys, path, pattern, r"\1")
    assert re.search(
        r"Map<DivOp>\(1, 8, Row\(rows\),.*\n.* read by V, in Div at", report
    )
    assert re.search(r"Row\(rows\[8\]\).*\n.* written by V, in Duplicate", report)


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


def test_a_count_that_is_read_before_v_has_run_races(tmp_path, monkeypatch, capsys):
    path = tmp_path / "counted.py"
    path.write_text(COUNTED)
    assert main(["test", str(path)]) == 0
    pattern = r"SetAndWait<HardEvent::V_S>\(0\);(\s+const int64_t kept)"
    report = run_edited(monkeypatch, capsys, path, pattern, r"\1")
    assert "error[pipe-race]: S may read the count of GatherMask while V" in report
    assert re.search(r"GatherWhere\(.*\n.* read by S, in GetGatherMaskRemain", report)
