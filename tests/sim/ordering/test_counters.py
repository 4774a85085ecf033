"""Atomic adds, and waits on the words that they count up."""

import numpy as np
import pytest
from sim.harness import In8, X, both, clean, runs, summary, trips

import ascgen as asc

COUNT = asc.window(asc.i32, 16)
SLOTS = asc.window(asc.i32, 2, 8)
Out1 = asc.PartialOut[asc.i32, 1]


@pytest.mark.parametrize("fixed", both)
def test_adds_race_with_a_read_but_not_with_each_other(fixed):
    @asc.kernel(cores=4)
    def kernel(x: In8, y: Out1):
        a = asc.buffer(asc.i32, 8)
        asc.copy(a, x)
        asc.barrier()
        asc.copy(COUNT[:8], a, atomic="add")
        asc.barrier()
        if fixed:
            asc.sync_cores()
        if asc.core() == 0:
            y[0] = COUNT[2]

    if fixed:
        assert clean(kernel, {"x": X}) == [12]
    else:
        lines = 'asc.copy(COUNT[:8], a, atomic="add")', "y[0] = COUNT[2]"
        trips(kernel, {"x": X}, ("core-race", *lines))


def gather(sizes, bound, read):
    """Cores 0 to 2 write a slot each and add; core 3 waits, and reads the slot `read`."""
    a, b, c = sizes

    @asc.kernel(cores=4)
    def kernel(y: Out1):
        core = asc.core()
        if core < 3:
            asc.store(SLOTS[0, core], 10 + core)
            asc.barrier(asc.MTE3)
            asc.store(COUNT[0], a if core == 0 else b if core == 1 else c, atomic="add")
        else:
            if bound > 0:
                asc.wait_until(COUNT[0] >= bound)
            else:
                asc.wait_until(COUNT[0] < bound + 1)
            y[0] = SLOTS[0, read]

    return kernel


@pytest.mark.parametrize(
    "sizes, bound", [((1, 1, 1), 3), ((-1, -1, -1), -3), ((2, 5, 2), 8)]
)
@pytest.mark.parametrize("read", [0, 1, 2])
def test_a_full_count_orders_every_adder(sizes, bound, read):
    assert clean(gather(sizes, bound, read), {}) == [10 + read]


@pytest.mark.parametrize(
    "sizes, bound", [((1, 1, 1), 2), ((-1, -1, -1), -2), ((5, 2, 5), 7)]
)
@pytest.mark.parametrize("read", [0, 1, 2])
def test_a_short_count_orders_no_adder_that_it_can_do_without(sizes, bound, read):
    for found, _ in runs(gather(sizes, bound, read), {}):
        assert {each.code for each in found} == {"core-race"}
        assert summary(found[0])[1] == "asc.store(SLOTS[0, core], 10 + core)"


def test_a_short_count_orders_the_adder_that_it_needs():
    @asc.kernel(cores=3)
    def kernel(y: Out1):
        if asc.core() == 0:
            asc.wait_until(COUNT[0] >= 5)
            y[0] = SLOTS[0, 0]
        elif asc.core() == 1:
            asc.store(SLOTS[0, 0], 9)
            asc.barrier(asc.MTE3)
            asc.store(COUNT[0], 5, atomic="add")
        else:
            asc.store(COUNT[0], 1, atomic="add")

    assert clean(kernel, {}) == [9]


@pytest.mark.parametrize("busy", [0, 2000])
def test_a_late_add_undoes_the_credit(busy):
    @asc.kernel(cores=3)
    def kernel(y: asc.PartialOut[asc.i32, 2048]):
        if asc.core() == 0:
            asc.store(SLOTS[0, 0], 9)
            asc.barrier(asc.MTE3)
            asc.store(COUNT[0], 1, atomic="add")
            for i in range(busy):
                asc.store(y[16 + i], i)
        elif asc.core() == 1:
            asc.wait_until(COUNT[0] >= 1)
            y[0] = SLOTS[0, 0]
        else:
            asc.store(COUNT[0], 2, atomic="add")

    results = [found for found, _ in runs(kernel, {})]
    assert [summary(each) for each in results[0]] == [
        (
            "core-race",
            "asc.store(SLOTS[0, 0], 9)",
            "asc.wait_until(COUNT[0] >= 1)",
            'asc.store(COUNT[0], 2, atomic="add")',
        )
    ]
    for found in results:
        assert ("core-race", "asc.store(SLOTS[0, 0], 9)") == summary(found[0])[:2]


def test_a_late_add_undoes_the_credit_for_data_that_was_added():
    @asc.kernel(cores=3)
    def kernel(y: Out1):
        if asc.core() == 0:
            asc.store(SLOTS[0, 0], 9, atomic="add")
            asc.barrier(asc.MTE3)
            asc.store(COUNT[0], 1, atomic="add")
        elif asc.core() == 1:
            asc.wait_until(COUNT[0] >= 1)
            y[0] = SLOTS[0, 0]
        else:
            asc.store(COUNT[0], 2, atomic="add")

    for found, _ in runs(kernel, {}):
        race = "core-race", 'asc.store(SLOTS[0, 0], 9, atomic="add")'
        assert [summary(each)[:2] for each in found] == [race]


def test_a_late_add_may_take_the_place_of_adds_to_counters():
    @asc.kernel(cores=1)
    def count(y: Out1):
        if asc.rank() == 0:
            for _ in range(3):
                asc.store(COUNT.at(1)[0], 1, atomic="add")
                asc.barrier(asc.MTE3)

    @asc.kernel(cores=1)
    def wait(y: Out1):
        if asc.rank() == 1:
            asc.wait_until(COUNT[0] >= 3)

    @asc.kernel(cores=1)
    def late(y: Out1):
        if asc.rank() == 2:
            asc.store(COUNT.at(1)[0], 3, atomic="add")

    simulator = asc.Simulator(ranks=3)
    for kernel in count, wait, late:
        assert len(simulator.launch(kernel, {})) == 3


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize("fixed", both)
def test_a_counter_barrier_over_several_launches(ranks, fixed):
    @asc.kernel(cores=1)
    def kernel(value: asc.i32, y: Out1):
        half = asc.epoch() % 2
        for peer in range(asc.RANKS):
            asc.store(SLOTS.at(peer)[half, asc.rank()], value)
        if fixed:
            asc.barrier(asc.MTE3)
        for peer in range(asc.RANKS):
            asc.store(COUNT.at(peer)[0], 1, atomic="add")
        asc.wait_until(COUNT[0] >= asc.epoch() * asc.RANKS)
        total = 0
        for peer in range(asc.RANKS):
            total += SLOTS[half, peer]
        y[0] = total

    values = np.random.default_rng(ranks).integers(1000, size=(5, ranks)).tolist()
    launches = [[{"value": value} for value in launch] for launch in values]
    if fixed:
        assert clean(kernel, launches) == [[[sum(each)]] * ranks for each in values]
        return
    store = "asc.store(SLOTS.at(peer)[half, asc.rank()], value)"
    codes = ["pipe-race", "rank-race"][: min(ranks, 2)]
    lines = store, "total += SLOTS[half, peer]"
    trips(kernel, launches[:1], *((code, *lines) for code in codes))


def test_the_next_launch_s_add_cannot_stand_in_for_a_slow_rank_s():
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        if asc.rank() == 2:
            asc.wait_until(COUNT[0] >= 2 * asc.epoch())
            if asc.epoch() == 1:
                y[0] = SLOTS[0, 0] + SLOTS[0, 1]
        else:
            if asc.epoch() == 1:
                asc.store(SLOTS.at(2)[0, asc.rank()], 1)
            asc.barrier(asc.MTE3)
            asc.store(COUNT.at(2)[0], 1, atomic="add")

    assert clean(kernel, [[{}] * 3]) == [[[0], [0], [2]]]
    for found, _ in runs(kernel, [[{}] * 3] * 2):
        assert {summary(each)[0] for each in found} == {"rank-race"}
        assert "asc.store(SLOTS.at(2)[0, asc.rank()], 1)" in summary(found[0])


def test_a_counter_can_be_reset_by_the_core_that_saw_it_full():
    @asc.kernel(cores=4)
    def kernel(y: Out1):
        asc.store(COUNT[0], 1, atomic="add")
        if asc.core() == 0:
            y[0] = asc.wait_until(COUNT[0] == asc.CORES)
            asc.store(COUNT[0], 0)

    assert clean(kernel, [[{}]] * 3, cores=[4, 2, 5]) == [[[4]], [[2]], [[5]]]


def test_one_add_too_many_loses_an_equality():
    @asc.kernel(cores=4)
    def kernel(y: Out1):
        if asc.core() == 2:
            asc.wait_until(COUNT[0] == 2)
        else:
            asc.store(COUNT[0], 1, atomic="add")

    lines = "asc.wait_until(COUNT[0] == 2)", 'asc.store(COUNT[0], 1, atomic="add")'
    trips(kernel, {}, ("lost-signal", *lines))


@pytest.mark.parametrize("taker", [0, 2])
@pytest.mark.parametrize("fixed", both)
def test_an_add_away_from_the_bound_can_lose_the_signal(taker, fixed):
    @asc.kernel(cores=3)
    def kernel(y: Out1):
        if asc.core() == taker:
            asc.store(COUNT[0], -1, atomic="add")
        if fixed:
            asc.sync_cores()
        if asc.core() == 1:
            y[0] = asc.wait_until(COUNT[0] >= 1)
        elif asc.core() != taker:
            for _ in range(2):
                asc.store(COUNT[0], 1, atomic="add")

    if fixed:
        assert clean(kernel, {}) == [1]
    else:
        take = 'asc.store(COUNT[0], -1, atomic="add")'
        wait = "y[0] = asc.wait_until(COUNT[0] >= 1)"
        trips(kernel, {}, ("lost-signal", take, wait))


def test_adding_zero_does_not_end_a_wait_for_a_change():
    @asc.kernel(cores=3)
    def kernel(y: Out1):
        if asc.core() == 0:
            asc.store(COUNT[0], 0, atomic="add")
        elif asc.core() == 1:
            asc.store(SLOTS[0, 0], 9)
            asc.barrier(asc.MTE3)
            asc.store(COUNT[0], 1, atomic="add")
        else:
            asc.wait_until(COUNT[0] != 0)
            y[0] = SLOTS[0, 0]

    assert clean(kernel, {}) == [9]


@pytest.mark.parametrize("polls", both)
def test_a_counter_is_never_seen_to_go_back(polls):
    """Any two of the three adds end the first wait, so it is ordered after none of them."""

    @asc.kernel(cores=4)
    def kernel(y: Out1):
        if asc.core() < 3:
            asc.store(COUNT[0], 1, atomic="add")
        else:
            asc.wait_until(COUNT[0] >= 2)
            seen = asc.poll(COUNT[0]) if polls else asc.wait_until(COUNT[0] >= 1)
            y[0] = min(seen, 2)

    assert clean(kernel, {}) == [2]


def test_an_add_that_ran_before_the_waiter_s_own_does_not_lower_the_counter():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        for _ in range(1 + asc.core()):
            asc.store(COUNT[0], 1, atomic="add")
        asc.barrier()
        if asc.core() == 1:
            y[0] = min(asc.wait_until(COUNT[0] >= 2), 2)

    assert clean(kernel, {}) == [2]
