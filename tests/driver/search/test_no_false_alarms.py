"""What is the fault of a case is skipped and counted, and never blamed on the kernel."""

import re

import pytest
from driver.search import searched
from driver.search.searched import CEILING, check, clean

from ascgen.driver.search import searching

pytestmark = pytest.mark.slow

START = "def rows(rng, n):\n"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("asc.assume(n % 16 == 0)", "that asc.assume rejects"),
        ("assert n % 16 == 0", "in which the case function fails"),
        ("if n % 16: raise SystemExit(3)", "in which the case function fails"),
        ("while n % 16: pass", "in which the case function fails"),
        ("np.ones(n % 16 << 31)", "in which the case function fails"),
        ("if n % 16: return None", "in which the case function fails"),
        ("if n % 16: return asc.Case({})", "that the host refuses"),
    ],
)
def test_a_function_that_is_only_meant_for_some_values(line, reason):
    assert reason in clean(searched.FLOOR.replace(START, f"{START}    {line}\n"))


def test_expected_shapes_that_do_not_fit():
    text = CEILING.replace("table[row]}", "table[row, : n // 16 * 16]}")
    assert "whose expected shapes do not fit" in clean(text)


def test_a_requirement_that_ends_a_try():
    text = searched.FLOOR.replace(
        "    tile =", '    asc.require(N % 16 == 0, "no")\n    tile ='
    )
    assert "that a requirement ends" in clean(text)


def test_only_keeps_a_parameter():
    out = clean(searched.FLOOR.replace("[32, 64]", "asc.only(32, 64)"))
    assert "n from 32 to 64" in out
    status, out, _ = check(searched.COUNT_BY_SIZE.replace("[4]", "asc.only(4, 5)"))
    assert status == 0
    assert "not searched: other values than ranks=2; a change of n between" in out


def test_assume_may_not_reject_a_listed_value():
    status, _, err = check(CEILING.replace(START, f"{START}    asc.assume(n > 32)\n"))
    assert status == 1 and "asc.assume rejects values that are listed" in err
    assert "asc.assume(n > 32)" in err


def test_only_inside_a_list():
    status, _, err = check(CEILING.replace("[32, 64]", "[asc.only(32)]"))
    assert status == 1 and "asc.only takes the place of the list" in err


def test_where_data_chooses_an_index_no_value_is_below_the_listed_ones():
    assert re.search(r"searched \d+ tries: n from 32 to", clean(CEILING))


def test_what_a_function_prints_or_warns_is_not_shown(capfd, recwarn):
    noise = "print('a'); os.write(1, b'b'); warnings.warn('c'); np.float32(1) / 0"
    text = "import os, warnings\n" + CEILING
    out = clean(text.replace(START, f"{START}    if n % 32: {noise}\n"))
    assert out.startswith("kernel.py") and not capfd.readouterr().out and not recwarn


def test_a_reference_that_gives_nan():
    text = """
@asc.kernel(cores=1, sync="auto")
def sign(x: asc.In[asc.f32, 1], y: asc.Out[DTYPE, 1]):
    asc.store(y[0], 1 if x[0] >= 0 else -1)

@sign.case()
def normal(rng):
    x = rng.standard_normal(1, np.float32)
    return asc.Case({"x": x}, {"y": (x / abs(x)).astype(DTYPE.numpy)})
"""
    for dtype in "asc.f32", "asc.i32":
        assert "with NaN or inf" in clean(text.replace("DTYPE", dtype))


SUM = """
N = asc.dim("n", min=1, max=8192)

@asc.kernel(cores=1, sync="auto")
def total(x: asc.In[asc.f16, N], y: asc.Out[asc.f16, 1]):
    row = asc.buffer(asc.f16, N)
    asc.copy(row, x)
    asc.store(y[0], asc.reduce_sum(row))

@total.case(n=[4, 9])
def values(rng, n):
    x = DATA.astype(np.float16)
    return asc.Case({"x": x}, {"y": np.float16([x.astype(float).sum()])}, atol=ATOL)
"""


@pytest.mark.parametrize(
    ("data", "atol"),
    [("rng.standard_normal(n)", "0.01"), ("rng.integers(8, size=n)", "0")],
)
def test_a_tolerance_that_was_set_for_small_sums(data, atol):
    text = SUM.replace("DATA", data).replace("ATOL", atol)
    assert "n from 1 to 8192" in clean(text)
    short = text.replace("reduce_sum(row)", "reduce_sum(row[: min(N, 16)])")
    assert "error[wrong-value]" in check(short).err


def test_ids_do_not_repeat_under_distinct():
    text = """
@asc.kernel(cores=2, sync="auto")
def mark(ids: asc.In[asc.i32, 2], y: asc.PartialOut[asc.i32, 512, 8]):
    row = asc.buffer(asc.i32, 8)
    asc.fill(row, 1)
    with asc.distinct(y):
        asc.copy(y[ids[asc.core()]], row)

@mark.case()
def some(rng):
    ids, y = rng.integers(512, size=2).astype(np.int32), np.ma.masked_all((512, 8), np.int32)
    y[ids] = 1
    return asc.Case({"ids": ids}, {"y": y})
"""
    assert "whose data breaks an asc.distinct" in clean(text)


COUNTER = """
@asc.kernel(cores=1)
def number(y: asc.Out[asc.i64, 1]):
    asc.store(y[0], asc.epoch())

import itertools
calls = itertools.count(1)

@number.case()
def counted(rng):
    return asc.Case({}, {"y": np.int64([next(calls)])})
"""


def test_a_function_with_state_starts_anew_in_each_try():
    assert "up to 9 launches in a row" in clean(COUNTER)
    late = COUNTER.replace("asc.epoch())", "min(asc.epoch(), 6))")
    assert "case: 7 * counted()" in check(late).err


def test_a_function_that_ignores_rng_is_not_searched():
    text = CEILING.replace(START, f"{START}    rng = np.random.default_rng()\n")
    assert "rows (its data does not follow from rng" in clean(text)


STEPS = """
NOTE = asc.window(asc.i32, 4, 8)

@asc.kernel(cores=1, sync="auto")
def put(x: asc.In[asc.i32, 8]):
    row = asc.buffer(asc.i32, 8)
    asc.copy(row, x)
    asc.copy(NOTE[asc.epoch() % 4], row)

@asc.kernel(cores=1, sync="auto")
def get(y: asc.Out[asc.i32, 8]):
    row = asc.buffer(asc.i32, 8)
    asc.copy(row, NOTE[asc.epoch() % 4])
    asc.copy(y, row)

@put.case()
def alone(rng):
    return asc.Case({"x": rng.integers(1, 99, 8, np.int32)})

@put.case()
def in_order(rng):
    x = rng.integers(1, 99, 8, np.int32)
    return [asc.Case({"x": x}), asc.Case({}, {"y": x}, kernel=get)]
"""


def test_the_steps_of_a_protocol_keep_their_order():
    assert "mixed case functions" not in clean(STEPS)


def test_a_value_that_another_case_leaves_is_only_a_warning():
    text = (
        STEPS
        + '@get.case()\ndef fresh(rng):\n    return asc.Case({}, {"y": np.zeros(8, np.int32)})\n'
    )
    status, _, err = check(text)
    assert status == 0 and "warning[wrong-value]" in err


def test_a_fixed_dim_keeps_its_value_in_a_sequence():
    text = """
N = asc.dim("n", min=1, max=64)
ROOM = asc.dim("room", max=64, default=N)
KEPT = asc.window(asc.i32, ROOM)

@asc.kernel(cores=1)
def room(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, 1]):
    asc.store(KEPT[0], 1)
    asc.store(y[0], ROOM)

asc.constrain(ROOM >= N)

@room.case(n=[3, 5])
def sizes(rng, n):
    return asc.Case({"x": np.zeros(n, np.int32)}, {"y": np.int32([n])})
"""
    assert "a change of n between launches" in clean(text)


def test_right_protocols_pass_long_and_mixed_sequences():
    assert "up to 42 launches in a row" in clean(searched.CREDITS)
    one_epoch = searched.OWN_EPOCHS.replace("asc.epoch()", "asc.epoch(SENT)")
    assert "mixed case functions" in clean(one_epoch)


def test_the_summary_names_kernels_that_never_met():
    text = searched.OWN_EPOCHS.replace("asc.constrain(asc.RANKS == 2)", "")
    text = text.replace("1 - asc.rank()", "asc.RANKS - 1 - asc.rank()")
    text = text.replace("size=(2, 8)", "size=(ranks, 8)").replace(
        "**more):", "ranks, **more):"
    )
    text = text.replace(
        "for kernel in ping, pong", "for kernel, ranks in (ping, 2), (pong, 4)"
    )
    text = text.replace(
        "lambda rng: traded(rng)", "lambda rng, k=ranks: traded(rng, k)"
    )
    assert "ping with pong on one set of windows" in clean(text)


def test_which_launches_hold_for_every_schedule():
    every = "send: each launch that passed holds for every schedule"
    assert every in clean(searched.CREDITS, "--effort", 0)
    wait = "asc.wait_until(SENT[0] >= asc.epoch())"
    polling = "while asc.poll(SENT[0]) < asc.epoch():\n            pass"
    out = clean(searched.CREDITS.replace(wait, polling), "--effort", 0)
    assert every not in out and "other schedules may differ, because of a poll" in out


def test_timing_reaches_a_kernel_through_another():
    text = """
A, B = asc.window(asc.i32, 8), asc.window(asc.i32, 8)

@asc.kernel(cores=1)
def stamp():
    asc.store(A[0], asc.cycles() % 2)

@asc.kernel(cores=1)
def relay():
    asc.store(B[0], A[0])

@asc.kernel(cores=1)
def last(y: asc.Out[asc.i32, 1]):
    asc.store(y[0], B[0] // 2)

@stamp.case()
@relay.case()
def nothing(rng):
    return asc.Case({}, {})

@last.case()
def zero(rng):
    return asc.Case({}, {"y": np.int32([0])})
"""
    assert "holds for every schedule" not in clean(text, "--effort", 0)


def test_a_scalar_that_counts_elements_stays_within_its_tensor():
    text = """
N = asc.dim("n", min=1, max=64)

@asc.kernel(cores=1, sync="auto")
def head(x: asc.In[asc.i32, N], y: asc.PartialOut[asc.i32, N], count: asc.i32):
    row = asc.buffer(asc.i32, 64)
    asc.copy(row[:count], x[:count])
    asc.copy(y[:count], row[:count])

@head.case(n=[8], count=[3, 6])
def some(rng, n, count):
    x = rng.integers(99, size=n, dtype=np.int32)
    return asc.Case({"x": x, "count": count}, {"y": np.ma.array(x, mask=np.arange(n) >= count)})
"""
    out = clean(text)
    assert "n from 8 to 64" in out and "a value that is no size is out of range" in out


def test_a_constant_row_magnifies_rounding():
    text = """
import math

@asc.kernel(cores=1, sync="auto")
def norm(x: asc.In[asc.f32, 33], y: asc.Out[asc.f32, 33]):
    row, squares = asc.buffer(asc.f32, 33), asc.buffer(asc.f32, 33)
    asc.copy(row, x)
    asc.sub(row, row, asc.reduce_sum(row) / 33)
    asc.mul(squares, row, row)
    asc.div(row, row, math.sqrt(asc.reduce_sum(squares) / 33 + 1e-5))
    asc.copy(y, row)

@norm.case()
def uniform(rng):
    x = rng.uniform(-3.3, 7.7, 33).astype(np.float32)
    wide = x - x.mean(dtype=float)
    y = np.float32(wide / np.sqrt((wide**2).mean() + 1e-5))
    return asc.Case({"x": x}, {"y": y}, atol=2e-6)
"""
    assert "edge data" in clean(text)


@pytest.mark.parametrize("work", range(1500, 2100, 100))
def test_the_search_ends_wherever_its_budget_does(work, monkeypatch):
    monkeypatch.setattr(searching, "WORK", work)
    assert "that a higher --effort makes" in clean(searched.CREDITS, "--effort", 2)
