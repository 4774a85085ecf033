"""What stops a core or a run: deadlock, requirements, and values out of range."""

import numpy as np
import pytest
from sim.harness import In8, Out8, X, both, clean, runs, summary, trips
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load
from ascgen.sim.units import loops

FLAG = asc.flags(3)
BOX = asc.window(asc.i32, 8)
Out1 = asc.PartialOut[asc.i64, 1]
BIG = 2**63 - 1


@pytest.mark.parametrize("fixed", both)
def test_ranks_that_wait_for_each_other(fixed):
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        if fixed:
            asc.signal(FLAG.at(1 - asc.rank())[1], 4)
        y[0] = asc.wait_until(FLAG[1] >= 4)
        asc.signal(FLAG.at(1 - asc.rank())[1], 4)

    if fixed:
        assert clean(kernel, [[{}, {}]]) == [[[4], [4]]]
        return
    line = "y[0] = asc.wait_until(FLAG[1] >= 4)"
    report = trips(kernel, [[{}, {}]], ("deadlock", line))
    waits = "rank 0 waits for FLAG[1] >= 4, but it is 0"
    assert report.message == f"no core can move: {waits}"
    assert report.label == f"{waits} (1 other core stuck here too)"


@pytest.mark.parametrize("fixed", both)
def test_an_idle_core_may_not_skip_sync_cores(fixed):
    @asc.kernel(cores=4)
    def kernel(y: Out1):
        if asc.core() == 3 and not fixed:
            return
        asc.sync_cores()
        if asc.core() == 0:
            y[0] = 1

    if fixed:
        assert clean(kernel, {}) == [1]
    else:
        report = trips(kernel, {}, ("deadlock", "asc.sync_cores()"))
        assert report.notes == ("core 3 has ended",)


def test_a_deadlock_starts_with_the_core_nearest_its_cause():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        if asc.rank() == 1:
            if asc.core() == 1:
                asc.wait_until(FLAG.at(0)[2] != 0)
            asc.sync_cores()

    lines = "asc.wait_until(FLAG.at(0)[2] != 0)", "asc.sync_cores()"
    report = trips(kernel, [[{}, {}]], ("deadlock", *lines))
    assert report.label == (
        "core 1 of rank 1 waits for FLAG[2] of rank 0 != 0, but it is 0"
    )
    assert report.related[0].message == "core 0 of rank 1 waits for the other cores"
    assert report.notes == ("rank 0 has ended",)


@pytest.mark.parametrize("step", [0, 1])
def test_an_endless_loop_is_reported(step, monkeypatch):
    monkeypatch.setattr(loops, "MAX_STEPS", 1 << 16)

    @asc.kernel(cores=1)
    def kernel(step: asc.i64, y: Out1):
        i = 0
        while i < 5000:
            i += step
        y[0] = i

    if step:
        assert clean(kernel, {"step": 1}) == [5000]
    else:
        trips(kernel, {"step": 0}, ("deadlock", "while i < 5000:"))


def test_a_chain_of_spins_on_plain_loads_races_but_ends(monkeypatch):
    monkeypatch.setattr(loops, "MAX_STEPS", 1 << 16)

    @asc.kernel(cores=4)
    def kernel(y: Out1):
        while asc.core() < 3 and FLAG[asc.core()] == 0:
            pass
        if asc.core() > 0:
            asc.signal(FLAG[asc.core() - 1], 1)

    spin = "while asc.core() < 3 and FLAG[asc.core()] == 0:"
    trips(kernel, {}, ("core-race", spin, "asc.signal(FLAG[asc.core() - 1], 1)"))


def test_a_requirement_ends_its_core_alone_and_settles_its_events():
    @asc.kernel(cores=3)
    def kernel(limit: asc.f32, y: asc.PartialOut[asc.i64, 3, 8]):
        e = asc.event(asc.V, asc.MTE3)
        e.set()
        asc.require(asc.core() < limit, f"core {asc.core()} is past {limit}")
        e.wait()
        y[asc.core(), 0] = 1

    limits = [[{"limit": limit} for limit in (0.5, 9, 0.5, 2)]]
    for (report,), outputs in runs(kernel, limits):
        assert (report.code, report.message) == ("requirement", "core 1 is past 0.5")
        assert summary(report)[1].startswith("asc.require(")
        assert report.notes == (
            "it fails on ranks 0 and 2",
            "on rank 3: core 2 is past 2",
        )
        ran = [[row[0] for row in each["y"]] for each in outputs[0]]
        assert ran == [[1, 0, 0], [1, 1, 1], [1, 0, 0], [1, 1, 0]]


def test_whoever_waits_for_a_failed_core_is_in_deadlock():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        asc.require(asc.core() == 0, "no")
        asc.sync_cores()

    failed = "requirement", 'asc.require(asc.core() == 0, "no")'
    trips(kernel, {}, failed, ("deadlock", "asc.sync_cores()"))
    assert "call asc.require afterwards" in next(runs(kernel, {}))[0][1].help


def stops(kernel, inputs, code, line):
    return trips(kernel, inputs, (code, line)).message


@asc.kernel(cores=1)
def pick(x: asc.In[asc.i32, 2, 4], i: asc.i64, j: asc.i64, y: Out1):
    y[0] = x[i, j]


@pytest.mark.parametrize(
    "i, j, message",
    [
        (2, 0, "index 2 is outside x, which has length 2"),
        (-1, 0, "index -1 is outside x, which has length 2"),
        (0, 4, "index 4 is outside axis 1 of x, which has length 4"),
        (BIG, 0, f"index {BIG} is outside x, which has length 2"),
    ],
)
def test_each_index_stays_within_its_own_axis(i, j, message):
    x = X.reshape(2, 4)
    assert clean(pick, {"x": x, "i": 1, "j": 3}) == [8]
    inputs = {"x": x, "i": i, "j": j}
    assert stops(pick, inputs, "out-of-bounds", "y[0] = x[i, j]") == message


@asc.kernel(cores=1)
def piece(x: In8, start: asc.i64, stop: asc.i64, to: asc.i64, n: asc.i64, y: Out8):
    a = asc.buffer(asc.i32, 16)
    asc.copy(a[to : to + n], x[start:stop])
    asc.barrier()
    asc.copy(y[:n], a[to : to + n])


@pytest.mark.parametrize(
    "start, stop, to, n, code, message",
    [
        (6, 9, 0, 3, "out-of-bounds", "slice 6:9 is outside x, which has length 8"),
        (5, 3, 0, 0, "out-of-bounds", "slice 5:3 of x ends before it starts"),
        (0, 3, 16, 3, "out-of-bounds", "slice 16:19 is outside a, which has length 16"),
        (0, 3, 0, 2, "out-of-bounds", "one has length 2 where another has 3"),
        (0, 3, 2, 3, "misaligned", "a[2] lies 8 bytes into a 32-byte block"),
    ],
)
def test_a_copy_checks_its_slices(start, stop, to, n, code, message):
    good = {"x": X, "start": 5, "stop": 8, "to": 8, "n": 3}
    assert clean(piece, good) == [6, 7, 8, 0, 0, 0, 0, 0]
    bad = {"x": X, "start": start, "stop": stop, "to": to, "n": n}
    assert message in stops(piece, bad, code, "asc.copy(a[to : to + n], x[start:stop])")


@asc.kernel(cores=1)
def operand(which: asc.i64, at: asc.i64, y: asc.PartialOut[asc.f32, 16]):
    a = asc.buffer(asc.f32, 32)
    asc.fill(a, 2)
    asc.barrier()
    if which == 0:
        asc.fill(a[at : at + 4], 3)
    elif which == 1:
        asc.add(a[24:28], a[:4], a[at : at + 4])
    elif which == 2:
        asc.copy(y[:4], a[at : at + 4])
    elif which == 3:
        y[0] = asc.reduce_sum(a[at : at + 4])
    elif which == 4:
        asc.copy(a[24:28], a[at : at + 4])
    elif which == 5:
        asc.copy(a.view(asc.u8)[32 : 32 + at], a.view(asc.u8)[:at])
    else:
        y[0] = a.view(asc.u8)[at : at + 4].view(asc.f32)[0]
    asc.flush()
    asc.barrier()
    asc.copy(y[8:], a[24:])


@pytest.mark.parametrize(
    "which, line",
    list(
        enumerate(
            [
                "asc.fill(a[at : at + 4], 3)",
                "asc.add(a[24:28], a[:4], a[at : at + 4])",
                "asc.copy(y[:4], a[at : at + 4])",
                "y[0] = asc.reduce_sum(a[at : at + 4])",
                "asc.copy(a[24:28], a[at : at + 4])",
                "asc.copy(a.view(asc.u8)[32 : 32 + at], a.view(asc.u8)[:at])",
                "y[0] = a.view(asc.u8)[at : at + 4].view(asc.f32)[0]",
            ]
        )
    ),
)
def test_every_ub_operand_is_aligned(which, line):
    y = clean(operand, {"which": which, "at": 8})
    assert (y[0], y[8]) == {1: (0, 4), 2: (2, 2), 3: (8, 2), 6: (2, 2)}.get(
        which, (0, 2)
    )
    trips(operand, {"which": which, "at": 3}, ("misaligned", line))


@asc.kernel(cores=1)
def arithmetic(which: asc.i64, a: asc.i64, b: asc.i64, y: Out1):
    if which == 0:
        y[0] = a + b
    elif which == 1:
        y[0] = a * b // 2
    elif which == 2:
        y[0] = a // b
    elif which == 3:
        y[0] = a % b
    elif which == 4:
        y[0] = a << b
    elif which == 5:
        y[0] = int(a / b)
    elif which == 6:
        y.view(asc.i8)[0] = a
    elif which == 7:
        asc.store(y.view(asc.u16)[0], a)
    else:
        y[0] = -a


@pytest.mark.parametrize(
    "which, line, good, value, bad",
    [
        (0, "y[0] = a + b", (BIG - 1, 1), BIG, (BIG, 1)),
        (1, "y[0] = a * b // 2", (2**31, 2**31), 2**61, (2**32, 2**31)),
        (2, "y[0] = a // b", (-7, 2), -4, (1, 0)),
        (2, "y[0] = a // b", (7, -2), -4, (-BIG - 1, -1)),
        (3, "y[0] = a % b", (-7, 3), 2, (1, 0)),
        (4, "y[0] = a << b", (1, 62), 2**62, (1, 63)),
        (4, "y[0] = a << b", (-1, 63), -BIG - 1, (0, 64)),
        (5, "y[0] = int(a / b)", (2**24 + 1, 1), 2**24, (1, 0)),
        (6, "y.view(asc.i8)[0] = a", (127, 0), 127, (128, 0)),
        (7, "asc.store(y.view(asc.u16)[0], a)", (65535, 0), 65535, (-1, 0)),
        (8, "y[0] = -a", (BIG, 0), -BIG, (-BIG - 1, 0)),
    ],
)
def test_integers_do_not_overflow_silently(which, line, good, value, bad):
    assert clean(arithmetic, {"which": which, "a": good[0], "b": good[1]}) == [value]
    inputs = {"which": which, "a": bad[0], "b": bad[1]}
    trips(arithmetic, inputs, ("int-overflow", line))


@pytest.mark.parametrize("waits", both)
def test_a_u64_must_fit_a_scalar(waits):
    @asc.kernel(cores=1)
    def kernel(x: asc.In[asc.u64, 1], y: Out1):
        if waits:
            y[0] = asc.wait_until(x[0] > 0) // 4
        else:
            y[0] = x[0] // 4

    assert clean(kernel, {"x": np.array([BIG], np.uint64)}) == [BIG // 4]
    line = "y[0] = asc.wait_until(x[0] > 0) // 4" if waits else "y[0] = x[0] // 4"
    trips(kernel, {"x": np.array([BIG + 1], np.uint64)}, ("int-overflow", line))


@pytest.mark.parametrize(
    "peer, code",
    [(1, None), (2, "unreachable-peer"), (4, "out-of-bounds"), (-1, "out-of-bounds")],
)
def test_a_peer_exists_and_is_on_this_server(peer, code):
    @asc.kernel(cores=1, ranks_per_server=2)
    def kernel(peer: asc.i64, y: Out1):
        y[0] = asc.server()
        if asc.rank() == 0:
            asc.store(BOX.at(peer)[0], 1)

    launches = [[{"peer": peer}] * 4]
    if code is None:
        assert clean(kernel, launches) == [[[0], [0], [1], [1]]]
    else:
        trips(kernel, launches, (code, "asc.store(BOX.at(peer)[0], 1)"))


def test_slots_steps_and_reshapes_are_checked_where_they_are_used():
    @asc.func
    def use(x, slot, step, count):
        e = asc.event(asc.V, asc.MTE3, slots=2)
        e[slot].set()
        e[slot].wait()
        total = 0
        for i in range(2, 0, step):
            total += x[:count].reshape(2, 3)[i - 1, 0]
        return total

    @asc.kernel(cores=1)
    def kernel(x: In8, slot: asc.i64, step: asc.i64, count: asc.i64, y: Out1):
        y[0] = use(x, slot, step, count)

    good = {"x": X, "slot": 1, "step": -1, "count": 6}
    assert clean(kernel, good) == [5]
    trips(kernel, good | {"slot": 2}, ("out-of-bounds", "e[slot].set()"))
    trips(kernel, good | {"step": 0}, ("deadlock", "for i in range(2, 0, step):"))
    line = "total += x[:count].reshape(2, 3)[i - 1, 0]"
    trips(kernel, good | {"count": 5}, ("out-of-bounds", line))


@pytest.mark.parametrize("i, code", [(2**62, "int-overflow"), (2**61, "out-of-bounds")])
def test_an_index_that_overflows_is_not_merely_out_of_bounds(i, code):
    @asc.kernel(cores=1)
    def kernel(i: asc.i64, y: Out1):
        y[2 * i] = 1

    trips(kernel, {"i": i}, (code, "y[2 * i] = 1"))


@pytest.mark.parametrize(
    "start, stop, step", [(-1, 4, 1), (0, 5, 1), (4, 0, -1), (5, 4, -1)]
)
def test_a_loop_variable_is_checked_unless_its_range_is_the_axis(
    start, stop, step, tmp_path
):
    text = f"""
        @asc.kernel(cores=1)
        def kernel(y: asc.PartialOut[asc.i32, 4]):
            for i in range({start}, {stop}, {step}):
                y[i] = 1
        """
    with load(str(write_kernel(tmp_path, text))) as compiled:
        trips(compiled.kernels[0], {}, ("out-of-bounds", "y[i] = 1"))
