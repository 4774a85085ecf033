"""A wait may give a later value than the earliest that satisfies it."""

import numpy as np
import pytest
from sim.harness import both
from support import source_line, write_kernel

import ascgen as asc
from ascgen.driver import commands
from ascgen.driver.options import Options

NOTE = asc.flags(1)
TAKEN = asc.flags(1)

# Rank 0 sends x to the last rank, in the low half of a word that has the epoch in its high half.
SEND = """
NOTE = asc.window(asc.i64, 8)
TAKEN = asc.flags(1)

@asc.kernel(cores=1)
def send(x: asc.In[asc.i64, 1], y: asc.Out[asc.i64, 1]):
    last, tag = asc.RANKS - 1, asc.epoch() << 32
    row = asc.buffer(asc.i64, 1)
    if asc.rank() == 0:
        {hold}
        {write}
    if asc.rank() == last:
        {read}
        y[0] = {use}
        asc.signal(TAKEN.at(0)[0], asc.epoch())
    else:
        y[0] = x[0]

@send.case()
def numbers(rng):
    x = np.int64([{x}])
    return asc.Case([{{"x": x}}] * {ranks}, {{"y": x}})
"""
HOLD = "asc.wait_until(TAKEN[0] >= asc.epoch() - 1)"
WAIT = "note = asc.wait_until(NOTE[0] >= tag)"
WRITES = {
    "signal": "asc.signal(NOTE.at(last)[0], tag | x[0])",
    "store": "asc.store(NOTE.at(last)[0], tag | x[0])",
    "copy": "row[0] = tag | x[0]; asc.barrier(); asc.copy(NOTE.at(last)[:1], row)",
    "rdma": "asc.rdma_signal(NOTE.at(last)[0], tag | x[0])",
}


def errors(tmp_path, text, command=commands.test):
    [outcome] = command([str(write_kernel(tmp_path, text))], Options())
    return [each for each in outcome.diagnostics if each.severity == "error"]


def sending(**changes):
    usual = {
        "hold": "pass",
        "write": WRITES["signal"],
        "read": WAIT,
        "use": "note & 0xFFFFFFFF",
        "x": "rng.integers(1, 1000)",
        "ranks": 2,
    }
    return SEND.format(**usual | changes)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_the_next_launch_s_write_may_be_seen_unless_it_is_held_back(tmp_path, write):
    assert not errors(tmp_path, sending(write=write, hold=HOLD))
    [error] = errors(tmp_path, sending(write=write))
    assert error.code == "wrong-value"
    assert list(map(source_line, error.related[-2:])) == [WAIT, write]
    assert error.notes[0].startswith("rank 1 reads NOTE[0] in launch ")
    assert len(error.notes) == 1  # one later value is enough, so no other is named


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"x": "7"},
        {"use": "x[0]"},
        {"use": "x[0] * (note >= tag)"},
        {"use": "x[0] + min(note >> 32, asc.epoch()) - asc.epoch()"},
    ],
    ids=["same", "unused", "compared", "clamped"],
)
def test_a_later_value_that_serves_too_is_no_error(tmp_path, change):
    assert not errors(tmp_path, sending(**change), commands.check)


@pytest.mark.parametrize("fixed", both)
def test_a_counter_may_have_counted_more(tmp_path, fixed):
    text = f"""
    COUNT = asc.window(asc.i32, 1)

    @asc.kernel(cores=1)
    def count(y: asc.Out[asc.i32, 1]):
        y[0] = 0
        if asc.rank() == 0:
            asc.store(COUNT.at(1)[0], 1, atomic="add")
        else:
            seen = asc.wait_until(COUNT[0] >= asc.epoch())
            y[0] = {"min(seen, asc.epoch())" if fixed else "seen"} - asc.epoch()

    @count.case()
    def two(rng):
        return asc.Case([{{}}] * 2, {{"y": [0]}})
    """
    assert len(errors(tmp_path, text)) == (not fixed)


def test_another_add_may_come_first(tmp_path):
    text = """
    BITS = asc.window(asc.i32, 1)

    @asc.kernel(cores=1)
    def first(y: asc.Out[asc.i32, 1]):
        y[0] = 1
        if asc.rank() == 4:
            y[0] = asc.wait_until(BITS[0] > 0) != 4
        elif asc.epoch() == 1:
            asc.store(BITS.at(4)[0], 1 << asc.rank(), atomic="add")

    @first.case()
    def five(rng):
        return asc.Case([{}] * 5, {"y": [1]})
    """
    [error] = errors(tmp_path, text)
    assert error.notes == ("in this run, core 0 of rank 2 ran ahead of the others",)


# A consumer takes all the items that it finds, however many they are.
QUEUE = """
ITEMS = asc.window(asc.i64, 6, 8)
TAIL = asc.flags(1)

@asc.kernel(cores=2)
def drain(y: asc.Out[asc.i64, 1]):
    base = 6 * (asc.epoch() - 1)
    if asc.core() == 0:
        for i in range(6):
            asc.store(ITEMS[i, 0], i + 1)
            asc.barrier()
            asc.signal(TAIL[0], base + i + 1)
        return
    head, total = 0, 0
    while head < 6:
        tail = asc.wait_until(TAIL[0] > base + head) - base
        for i in range({batch}):
            asc.flush(ITEMS[i, 0])
            total += ITEMS[i, 0]
        head = tail
    y[0] = total

@drain.case()
def six(rng):
    return asc.Case({{}}, {{"y": [21]}})
"""


@pytest.mark.parametrize(
    ("batch", "codes"),
    [
        ("head, tail", []),
        ("head, head + 1", ["wrong-value"]),
        ("head, tail - (tail - head == 3)", ["wrong-value"]),
        ("head, tail + (tail - head) // 6", ["out-of-bounds"]),
    ],
)
def test_a_later_value_orders_what_came_before_its_write(tmp_path, batch, codes):
    assert [d.code for d in errors(tmp_path, QUEUE.format(batch=batch))] == codes


def test_two_later_values_do_not_cancel_out(tmp_path):
    text = """
    F = asc.flags(2)

    @asc.kernel(cores=1)
    def pair(y: asc.Out[asc.i64, 1]):
        y[0] = 0
        if asc.rank() < 2:
            asc.signal(F.at(2)[asc.rank()], asc.epoch())
        else:
            a = asc.wait_until(F[0] >= asc.epoch())
            y[0] = a - asc.wait_until(F[1] >= asc.epoch())

    @pair.case()
    def three(rng):
        return asc.Case([{}] * 3, {"y": [0]})
    """
    assert [each.code for each in errors(tmp_path, text)] == ["wrong-value"]


@pytest.mark.slow
@pytest.mark.parametrize("read", ["wait", "poll"])
def test_each_of_many_ranks_may_be_the_late_one(tmp_path, read):
    """Rank 5 sees a later value only if it alone lags, for a whole launch of the others."""
    reads = {
        "wait": "note = asc.wait_until(NOTE[5] >= turn)",
        "poll": "note = asc.poll(NOTE[5])",
    }
    text = f"""
    MET = asc.flags(asc.RANKS)
    NOTE = asc.flags(asc.RANKS)

    @asc.kernel(cores=1)
    def meet(y: asc.Out[asc.i64, 1]):
        turn = asc.epoch()
        if asc.rank() == 6 and turn > 1:
            for _ in range(150):
                asc.poll(MET[0])
        if asc.rank() == 6:
            asc.signal(NOTE.at(5)[5], turn)
        for peer in range(asc.RANKS):
            asc.signal(MET.at(peer)[asc.rank()], turn)
        for peer in range(asc.RANKS):
            asc.wait_until(MET[peer] >= turn)
        y[0] = 0
        if asc.rank() == 5:
            {reads[read]}
            y[0] = note - turn

    @meet.case()
    def seven(rng):
        return asc.Case([{{}}] * 7, {{"y": [0]}})
    """
    command = commands.check if read == "poll" else commands.test
    [error] = errors(tmp_path, text, command)
    assert source_line(error.related[-2]) == reads[read]


def tell(held):
    @asc.kernel(cores=1)
    def kernel(x: asc.In[asc.i64, 1], y: asc.Out[asc.i64, 1]):
        y[0] = 0
        if asc.rank() == 0:
            if held:
                asc.wait_until(TAKEN[0] >= asc.epoch() - 1)
            asc.signal(NOTE.at(1)[0], asc.epoch() << 32 | x[0])
        else:
            y[0] = asc.wait_until(NOTE[0] >= asc.epoch() << 32) & 0xFFFF
            asc.signal(TAKEN.at(0)[0], asc.epoch())

    return kernel


@pytest.mark.parametrize("held", both)
def test_a_simulator_reports_an_earlier_output_that_this_launch_could_change(held):
    simulator, kernel, x = asc.Simulator(2), tell(held), np.int64([5])
    for _ in range(3):
        assert simulator.launch(kernel, {"x": x})[1]["y"] == 5
    x[0] = 9  # the earlier launches must be replayed with what it held then
    if held:
        assert simulator.launch(kernel, {"x": x})[1]["y"] == 9
        return
    with pytest.raises(asc.HazardError, match=r"y\[0\] may be 9 or 5 on rank 1"):
        simulator.launch(kernel, {"x": x})


@pytest.mark.parametrize("clamped", both)
def test_simulate_reports_an_output_that_depends_on_timing(clamped):
    @asc.kernel(cores=2)
    def kernel(y: asc.Out[asc.i64, 1]):
        if asc.core() == 0:
            asc.signal(NOTE[0], 1)
            asc.signal(NOTE[0], 2)
        else:
            y[0] = min(asc.wait_until(NOTE[0] >= 1), 1 if clamped else 2)

    if clamped:
        assert asc.simulate(kernel, {})["y"] == 1
    else:
        with pytest.raises(asc.HazardError, match="may give 2 in place of 1"):
            asc.simulate(kernel, {})


TURN = asc.flags(1)


@pytest.mark.parametrize("takes_the_value", [False, True])
def test_a_time_that_the_kernel_measures_is_no_fault_of_a_wait(takes_the_value):
    @asc.kernel(cores=1)
    def timed(took: asc.Out[asc.i64, 1], turn: asc.Out[asc.i64, 1]):
        asc.signal(TURN.at(1 - asc.rank())[0], asc.epoch())
        start = asc.cycles()
        seen = asc.wait_until(TURN[0] >= asc.epoch())
        asc.store(took[0], asc.cycles() - start)
        asc.store(turn[0], seen if takes_the_value else min(seen, asc.epoch()))

    simulator = asc.Simulator(2)
    simulator.launch(timed, [{}, {}])
    if takes_the_value:
        with pytest.raises(asc.HazardError, match=r"turn\[0\] may be 2 or 1"):
            simulator.launch(timed, [{}, {}])
    else:
        outputs = simulator.launch(timed, [{}, {}])
        assert [(own["took"][0], own["turn"][0]) for own in outputs] == [(100, 2)] * 2
