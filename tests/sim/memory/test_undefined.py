"""Undefined bytes may travel and be computed on, but decide nothing and reach no output."""

import random

import numpy as np
import pytest
from sim.harness import In8, Out8, X, both, clean, trips
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load
from ascgen.sim.memory.intervals import Intervals

BOX = asc.window(asc.i32, 8)
FLAG = asc.flags(1)
Out1 = asc.PartialOut[asc.i32, 1]
BUFFER = "a = asc.buffer(asc.i32, 8)"

USES = {
    "if v > 3: y[0] = 1": "a branch or an address",
    "while v > 3: break": "a branch or an address",
    "for i in range(v): y[0] = 1": "a branch or an address",
    "y[0] = x[v]": "a branch or an address",
    "y[0] = 1 if v else 2": "a branch or an address",
    "asc.store(FLAG.at(v - 4)[0], 1)": "a branch or an address",
    "asc.signal(FLAG[0], v)": "this signal",
    "asc.wait_until(FLAG[0] <= v)": "what this core waits for",
    "asc.require(v == 4)": "this requirement",
    "y[0] = v": "the output y[0]",
    "asc.store(y[0], v)": "the output y[0]",
}


@pytest.mark.parametrize("use", USES)
def test_what_an_undefined_scalar_may_not_do(use, tmp_path):
    text = f"""
        FLAG = asc.flags(1)

        @asc.kernel(cores=1)
        def kernel(x: asc.In[asc.i32, 8], at: asc.i64, y: asc.PartialOut[asc.i32, 1]):
            {BUFFER}
            a[0] = 2
            v = max(min(-a[at] * -2, 9), 1) << 1 >> 1
            v = asc.cdiv(int(2.0 * float(v)), 2) % 7 + int(not v)
            {use}
    """
    with load(str(write_kernel(tmp_path, text))) as compiled:
        (kernel,) = compiled.kernels
        assert clean(kernel, {"x": X, "at": 0})[0] in (0, 1, 4, 5)
        report = trips(kernel, {"x": X, "at": 3}, ("uninitialized", BUFFER, use))
    assert report.message.startswith(USES[use]) and "a[3]" in report.message


@pytest.mark.parametrize("count", [3, 4])
def test_padding_travels_through_vectors_casts_and_another_rank(count):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        a = asc.buffer(asc.i32, 8)
        wide = asc.buffer(asc.i64, 8)
        asc.fill(a, 0)
        asc.barrier()
        asc.copy(a[:3], x[:3])
        asc.barrier()
        asc.add(a, a, 10)
        asc.barrier()
        asc.cast(wide, a)
        asc.barrier()
        asc.cast(a, wide)
        asc.barrier()
        asc.copy(BOX.at(1 - asc.rank()), a)
        asc.barrier()
        asc.signal(FLAG.at(1 - asc.rank())[0], 1)
        asc.wait_until(FLAG[0] == 1)
        asc.copy(a, BOX)
        asc.barrier()
        asc.copy(y[:count], a[:count])

    if count == 3:
        assert clean(kernel, [[{"x": X}] * 2]) == [[[11, 12, 13, 0, 0, 0, 0, 0]] * 2]
    else:
        lines = "asc.copy(a[:3], x[:3])", "asc.copy(y[:count], a[:count])"
        report = trips(kernel, [[{"x": X}] * 2], ("uninitialized", *lines))
        assert report.message.startswith("the output y[3] comes from a[3:8]")


@pytest.mark.parametrize("filled", [12, 16])
def test_counters_that_are_cleared_only_in_part(filled):
    @asc.kernel(cores=1)
    def kernel(y: asc.InOut[asc.i32, 16]):
        counts = asc.buffer(asc.i32, 16)
        asc.fill(counts[:filled], 1)
        asc.barrier()
        asc.copy(y, counts, atomic="add")

    inputs = {"y": np.ones(16, np.int32)}
    if filled == 16:
        assert clean(kernel, inputs) == [2] * 16
    else:
        lines = "counts = asc.buffer(asc.i32, 16)", 'asc.copy(y, counts, atomic="add")'
        assert "y[12:16]" in trips(kernel, inputs, ("uninitialized", *lines)).message


@pytest.mark.parametrize("count", [4, 5])
def test_a_reduction_and_a_scalar_operand_spread_it(count):
    @asc.kernel(cores=1)
    def kernel(y: asc.PartialOut[asc.f32, 2]):
        a = asc.buffer(asc.f32, 8)
        asc.fill(a[:4], 1)
        asc.barrier()
        total = asc.reduce_sum(a[:count])
        asc.fill(a, total)
        asc.barrier()
        asc.copy(y, a[:2])

    if count == 4:
        assert clean(kernel, {}) == [4, 4]
    else:
        lines = "a = asc.buffer(asc.f32, 8)", "asc.copy(y, a[:2])"
        trips(kernel, {}, ("uninitialized", *lines))


def test_a_helper_s_buffer_does_not_keep_its_values():
    @asc.func
    def keep(value):
        a = asc.buffer(asc.i32, 8)
        if value:
            a[0] = value
        return a[0]

    @asc.kernel(cores=1)
    def kernel(second: asc.i64, y: Out1):
        y[0] = keep(1) + keep(second)

    assert clean(kernel, {"second": 2}) == [3]
    line = "y[0] = keep(1) + keep(second)"
    trips(kernel, {"second": 0}, ("uninitialized", BUFFER, line))


@pytest.mark.parametrize("written", both)
@pytest.mark.parametrize("adds", both)
def test_an_output_is_written_before_it_is_read_or_added_to(written, adds):
    @asc.kernel(cores=1)
    def kernel(y: asc.PartialOut[asc.i32, 2]):
        if written:
            asc.store(y[0], 1)
            asc.barrier()
        if adds:
            asc.store(y[0], 2, atomic="add")
        else:
            y[0] += 2

    if written:
        assert clean(kernel, {}) == [3, 0]
    else:
        line = 'asc.store(y[0], 2, atomic="add")' if adds else "y[0] += 2"
        head = "def kernel(y: asc.PartialOut[asc.i32, 2]):"
        assert "asc.InOut" in trips(kernel, {}, ("uninitialized", head, line)).help


def test_an_output_may_be_undefined_for_a_while():
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        a = asc.buffer(asc.i32, 8)
        y[0] = a[0]
        y[0] = 4

    assert clean(kernel, {}) == [4]


@pytest.mark.parametrize("cleared", both)
def test_a_flag_in_a_workspace_has_to_be_cleared(cleared):
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        flag = asc.workspace(asc.i32, 1)
        if cleared and asc.core() == 0:
            asc.signal(flag[0], 0)
        asc.sync_cores()
        if asc.core() == 0:
            asc.signal(flag[0], 3)
        else:
            y[0] = asc.wait_until(flag[0] > 0)

    if cleared:
        assert clean(kernel, {}) == [3]
    else:
        lines = "flag = asc.workspace(asc.i32, 1)", "y[0] = asc.wait_until(flag[0] > 0)"
        trips(kernel, {}, ("uninitialized", *lines))


def test_a_read_that_comes_too_early_is_only_a_race():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        box = asc.workspace(asc.i32, 1)
        if asc.core() == 1:
            asc.store(box[0], 1)
        elif box[0]:
            y[0] = 1

    trips(kernel, {}, ("core-race", "asc.store(box[0], 1)", "elif box[0]:"))


def test_intervals_agree_with_a_value_for_each_byte():
    rng, intervals, model = random.Random(0), Intervals(), [None] * 40
    for step in range(2000):
        start, stop = sorted(rng.sample(range(41), 2))
        stop = min(stop, start + rng.choice([2, 6, 40]))
        found = {
            at: value
            for low, high, value in intervals.get(start, stop)
            for at in range(low, high)
        }
        assert found == {at: model[at] for at in range(start, stop) if model[at]}
        value = rng.choice([None, step + 1])
        model[start:stop] = [value] * (stop - start)
        if value and step % 2:
            intervals.put(start, stop, value)
        elif value:
            edges = sorted(rng.choices(range(start, stop + 1), k=rng.choice([2, 2, 6])))
            pairs = zip(edges[::2], edges[1::2], strict=True)
            parts = [(low, high, value) for low, high in pairs if low < high]
            intervals.replace(start, stop, parts)
            for at in range(start, stop):
                model[at] = value if any(a <= at < b for a, b, _ in parts) else None
        else:
            intervals.clear(start, stop)


TABLE = asc.window(asc.i32, 32)


@pytest.mark.parametrize("spoiled", both)
def test_each_load_of_a_table_gets_the_holes_that_it_has_then(spoiled):
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        a, b = asc.buffer(asc.i32, 32), asc.buffer(asc.i32, 32)
        for i in range(16):
            a[2 * i] = i
        for turn in range(2):
            if turn and spoiled:
                a[0] = a[1]
            asc.barrier()
            asc.copy(TABLE, a)
            asc.barrier()
            asc.copy(b, TABLE)
            asc.barrier()
        y[0] = b[0] + b[30]

    if spoiled:
        trips(kernel, {}, ("uninitialized", "y[0] = b[0] + b[30]"), places=1)
    else:
        assert clean(kernel, {}) == [15]
