"""Order within one core. Each kernel has a faulty form and a fixed one."""

import numpy as np
import pytest
from sim.harness import In8, Out8, X, both, clean, trips

import ascgen as asc

ONE = {"x": X}


@pytest.mark.parametrize("order", ["none", "barrier", "event", "all"])
def test_a_store_needs_an_event_from_the_load(order):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        a = asc.buffer(asc.i32, 8)
        asc.copy(a, x)
        if order == "barrier":
            asc.barrier(asc.MTE2)
            asc.barrier(asc.MTE3)
        elif order == "event":
            asc.sync(asc.MTE2, asc.MTE3)
        elif order == "all":
            asc.barrier()
        asc.copy(y, a)

    if order in ("event", "all"):
        assert clean(kernel, ONE) == X.tolist()
        return
    report = trips(kernel, ONE, ("pipe-race", "asc.copy(a, x)", "asc.copy(y, a)"))
    assert report.message == "MTE3 may read a[0:8] while MTE2 is still writing it"
    line = report.related[0].line
    assert report.help == f"add asc.sync(asc.MTE2, asc.MTE3) before line {line}"


@pytest.mark.parametrize("dropped", [None, asc.MTE2, asc.V, asc.MTE3])
def test_a_pipe_does_not_order_its_own_work(dropped):
    loads, sums, stores = (dropped is not p for p in (asc.MTE2, asc.V, asc.MTE3))

    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        a = asc.buffer(asc.i32, 8)
        b = asc.buffer(asc.i32, 8)
        asc.copy(a[:4], x[:4])
        if loads:
            asc.barrier(asc.MTE2)
        asc.copy(a, x)
        asc.sync(asc.MTE2, asc.V)
        asc.add(b, a, 1)
        if sums:
            asc.barrier(asc.V)
        asc.mul(b, b, 2)
        asc.sync(asc.V, asc.MTE3)
        asc.copy(y, a)
        if stores:
            asc.barrier(asc.MTE3)
        asc.copy(y, b)

    if dropped is None:
        assert clean(kernel, ONE) == ((X + 1) * 2).tolist()
        return
    lines = {
        asc.MTE2: ("asc.copy(a[:4], x[:4])", "asc.copy(a, x)"),
        asc.V: ("asc.add(b, a, 1)", "asc.mul(b, b, 2)"),
        asc.MTE3: ("asc.copy(y, a)", "asc.copy(y, b)"),
    }
    report = trips(kernel, ONE, ("pipe-race", *lines[dropped]))
    assert report.help.startswith(f"add asc.barrier(asc.{dropped}) before")


@pytest.mark.parametrize("fixed", both)
def test_an_event_covers_only_the_work_before_its_set(fixed):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        a = asc.buffer(asc.i32, 8)
        loaded = asc.event(asc.MTE2, asc.MTE3)
        if not fixed:
            loaded.set()
        asc.copy(a, x)
        if fixed:
            loaded.set()
        loaded.wait()
        asc.copy(y, a)

    if fixed:
        assert clean(kernel, ONE) == X.tolist()
    else:
        trips(kernel, ONE, ("pipe-race", "asc.copy(a, x)", "asc.copy(y, a)"))


@pytest.mark.parametrize("fixed", both)
@pytest.mark.parametrize("middle", [asc.V, asc.S])
def test_order_passes_through_an_idle_pipe(middle, fixed):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        a = asc.buffer(asc.i32, 8)
        asc.copy(a, x)
        if fixed:
            asc.sync(asc.MTE2, middle)
        asc.sync(middle, asc.MTE3)
        asc.copy(y, a)
        if not fixed:
            asc.sync(asc.MTE2, middle)

    if fixed:
        assert clean(kernel, ONE) == X.tolist()
    else:
        trips(kernel, ONE, ("pipe-race", "asc.copy(a, x)", "asc.copy(y, a)"))


@pytest.mark.parametrize("waiter", [asc.S, asc.V])
def test_only_what_s_waited_for_holds_on_every_pipe(waiter):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        a = asc.buffer(asc.i32, 8)
        asc.copy(a, x)
        asc.sync(asc.MTE2, waiter)
        asc.copy(y, a)

    if waiter is asc.S:
        assert clean(kernel, ONE) == X.tolist()
    else:
        trips(kernel, ONE, ("pipe-race", "asc.copy(a, x)", "asc.copy(y, a)"))


@pytest.mark.parametrize("fixed", both)
def test_a_scalar_store_needs_an_event_from_s(fixed):
    @asc.kernel(cores=1)
    def kernel(y: Out8):
        a = asc.buffer(asc.i32, 8)
        for i in range(8):
            a[i] = i
            a[i] = a[i] * i
        if fixed:
            asc.sync(asc.S, asc.MTE3)
        asc.copy(y, a)

    if fixed:
        assert clean(kernel, {}) == [0, 1, 4, 9, 16, 25, 36, 49]
    else:
        trips(kernel, {}, ("pipe-race", "a[i] = a[i] * i", "asc.copy(y, a)"))


@pytest.mark.parametrize("fixed", both)
def test_a_scalar_load_needs_an_event_before_it_but_none_after(fixed):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        a = asc.buffer(asc.i32, 8)
        asc.copy(a, x)
        asc.sync(asc.MTE2, asc.S if fixed else asc.V)
        third = a[2]
        asc.fill(a, third)
        asc.sync(asc.V, asc.MTE3)
        asc.copy(y, a)

    if fixed:
        assert clean(kernel, ONE) == [3] * 8
    else:
        trips(kernel, ONE, ("pipe-race", "asc.copy(a, x)", "third = a[2]"))


@pytest.mark.parametrize("fixed", both)
def test_pipes_race_through_gm(fixed):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        spill = asc.workspace(asc.i32, 8)
        a = asc.buffer(asc.i32, 2, 8)
        asc.copy(a[0], x)
        asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(spill, a[0])
        if fixed:
            asc.sync(asc.MTE3, asc.MTE2)
        asc.copy(a[1], spill)
        asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(y, a[1])

    if fixed:
        assert clean(kernel, ONE) == X.tolist()
    else:
        lines = "asc.copy(spill, a[0])", "asc.copy(a[1], spill)"
        trips(kernel, ONE, ("pipe-race", *lines))


@pytest.mark.parametrize("index", [5, 8])
def test_the_padding_of_a_load_is_a_write(index):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: asc.PartialOut[asc.i32, 1]):
        a = asc.buffer(asc.i32, 16)
        a[index] = 42
        asc.copy(a[:3], x[:3])
        y[0] = a[8] if index == 8 else 0

    if index == 8:
        assert clean(kernel, ONE) == [42]
        return
    lines = "a[index] = 42", "asc.copy(a[:3], x[:3])"
    report = trips(kernel, ONE, ("pipe-race", *lines))
    assert report.message == "MTE2 may write a[5:6] while S is still writing it"
    assert report.related[0].message == "written here as padding, by MTE2"
    assert "the rest of each row's last 32 bytes" in report.notes[0]


def test_a_store_has_no_padding():
    @asc.kernel(cores=1)
    def kernel(x: In8, y: asc.InOut[asc.i32, 2, 8]):
        a = asc.buffer(asc.i32, 8)
        asc.fill(a, 77)
        asc.barrier()
        asc.copy(a[:3], x[:3])
        asc.barrier()
        asc.copy(y[0, :2], a[:2])
        asc.copy(y[1, :3], a[:3])

    first, second = clean(kernel, {"x": X, "y": np.full((2, 8), 9, np.int32)})
    assert first == [1, 2, 9, 9, 9, 9, 9, 9]
    assert second == [1, 2, 3, 9, 9, 9, 9, 9]


@pytest.mark.parametrize("to, at", [(0, 0), (16, 0), (0, 8), (8, 0)])
def test_operands_coincide_or_lie_apart(to, at):
    @asc.kernel(cores=1)
    def kernel(y: asc.PartialOut[asc.i32, 16]):
        a = asc.buffer(asc.i32, 32)
        asc.fill(a, 1)
        asc.barrier()
        asc.add(a[to : to + 16], a[at : at + 16], 2)
        asc.barrier()
        asc.copy(y, a[to : to + 16])

    if abs(to - at) != 8:
        assert clean(kernel, {}) == [3] * 16
        return
    line = "asc.add(a[to : to + 16], a[at : at + 16], 2)"
    report = trips(kernel, {}, ("pipe-race", line))
    assert report.message == "this operation writes a[8:16], which it also reads"


def test_rows_and_widening_casts_may_not_shift_onto_their_source():
    @asc.kernel(cores=1)
    def kernel(y: Out8):
        a = asc.buffer(asc.f32, 3, 16)
        asc.copy(a[1:, :8], a[:2, :8])
        asc.barrier()
        asc.cast(a[0], a[0].view(asc.f16)[:16])

    trips(
        kernel,
        {},
        ("pipe-race", "asc.copy(a[1:, :8], a[:2, :8])"),
        ("pipe-race", "asc.cast(a[0], a[0].view(asc.f16)[:16])"),
    )


@pytest.mark.parametrize("fixed", both)
def test_the_next_iteration_races_with_this_one(fixed):
    @asc.kernel(cores=3)
    def kernel(x: In8, y: asc.PartialOut[asc.i32, 3, 4, 8]):
        a = asc.buffer(asc.i32, 8)
        for i in range(4):
            asc.copy(a, x)
            asc.sync(asc.MTE2, asc.MTE3)
            asc.copy(y[asc.core(), i], a)
            asc.barrier(asc.MTE2)
            if fixed:
                asc.sync(asc.MTE3, asc.MTE2)

    if fixed:
        assert clean(kernel, ONE) == [[X.tolist()] * 4] * 3
    else:  # one report, though three cores meet it three times on two ranks
        lines = "asc.copy(a, x)", "asc.copy(y[asc.core(), i], a)"
        trips(kernel, [[ONE, ONE]] * 2, ("pipe-race", *lines))


@pytest.mark.parametrize("fixed", both)
def test_a_helper_finishes_with_its_buffers(fixed):
    @asc.func
    def first(y):
        a = asc.buffer(asc.i32, 8)
        asc.fill(a, 1)
        asc.barrier()
        asc.copy(y, a)
        if fixed:
            asc.barrier()

    @asc.func
    def second():
        b = asc.buffer(asc.i32, 8)
        asc.fill(b, 2)

    @asc.kernel(cores=1)
    def kernel(y: Out8):
        first(y)
        second()

    if fixed:
        assert clean(kernel, {}) == [1] * 8
    else:
        report = trips(kernel, {}, ("pipe-race", "asc.copy(y, a)", "asc.fill(b, 2)"))
        assert report.notes[0].startswith("b reuses the UB of a")


@pytest.mark.parametrize("fault", [None, "twice", "never", "left", "other slot"])
def test_an_event_is_one_bit(fault):
    @asc.kernel(cores=2)
    def kernel(y: asc.PartialOut[asc.i32, 2, 16]):
        e = asc.event(asc.V, asc.MTE3, slots=2)
        if fault != "never":
            e[0].set()  # first
        if fault == "twice":
            e[0].set()  # second
        if fault != "left":
            e[int(fault == "other slot")].wait()
        y[asc.core(), 0] = 5

    first, wait = "e[0].set()  # first", 'e[int(fault == "other slot")].wait()'
    if fault is None:
        assert clean(kernel, {}) == [[5] + [0] * 15] * 2
        return
    lines, message = {
        "twice": ((first, "e[0].set()  # second"), "is set again"),
        "never": ((wait,), "is waited for, but it is not set"),
        "other slot": ((wait,), "is waited for, but it is not set"),
        "left": ((first,), "is still set when the kernel ends"),
    }[fault]
    assert message in trips(kernel, {}, ("event-misuse", *lines)).message


@pytest.mark.parametrize("early", [0, 1])
def test_a_helper_balances_its_events_on_every_path(early):
    @asc.func
    def phase(leave):
        e = asc.event(asc.V, asc.MTE3)
        e.set()
        if leave:
            return 1
        e.wait()
        return 2

    @asc.kernel(cores=1)
    def kernel(leave: asc.i32, y: asc.PartialOut[asc.i32, 1]):
        y[0] = phase(leave) + phase(0)

    if not early:
        assert clean(kernel, {"leave": 0}) == [4]
    else:
        report = trips(kernel, {"leave": 1}, ("event-misuse", "e.set()"))
        assert report.message == "e is still set when phase ends"


@pytest.mark.parametrize("fixed", both)
def test_an_atomic_add_follows_a_plain_store_only_by_a_barrier(fixed):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        a = asc.buffer(asc.i32, 8)
        asc.copy(a, x)
        asc.barrier()
        asc.copy(y, a)
        if fixed:
            asc.barrier(asc.MTE3)
        for _ in range(2):
            asc.copy(y, a, atomic="add")

    if fixed:
        assert clean(kernel, ONE) == (3 * X).tolist()
    else:
        lines = "asc.copy(y, a)", 'asc.copy(y, a, atomic="add")'
        trips(kernel, ONE, ("pipe-race", *lines))
