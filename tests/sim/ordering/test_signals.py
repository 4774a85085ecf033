"""Order between cores and ranks: sync_cores, signals, and what a wait gains."""

import pytest
from sim.harness import In8, Out8, X, both, clean, rows, trips

import ascgen as asc

BOX = asc.window(asc.i32, 8)
FULL = asc.flags(1)
FREE = asc.flags(1)
WORDS = asc.window(asc.i32, 8)
Out1 = asc.PartialOut[asc.i32, 1]
ZEROS = [0] * 8


@asc.func
def move(dst, src):
    """Leaves its store in flight."""
    a = asc.buffer(asc.i32, 8)
    asc.copy(a, src)
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(dst, a)


LOAD, STORE = "asc.copy(a, src)", "asc.copy(dst, a)"


@pytest.mark.parametrize("fixed", both)
def test_sync_cores_drains_and_orders_the_cores(fixed):
    @asc.kernel(cores=3)
    def kernel(x: In8, y: Out8):
        if asc.core() == 1:
            move(BOX, x)
        if fixed:
            asc.sync_cores()
        else:
            asc.barrier()
        if asc.core() == 2:
            move(y, BOX)

    if fixed:
        assert clean(kernel, {"x": X}) == X.tolist()
    else:
        report = trips(kernel, {"x": X}, ("core-race", LOAD, STORE))
        assert "asc.sync_cores()" in report.help


def test_sync_cores_does_not_order_ranks():
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        move(BOX.at(1 - asc.rank()), x)
        asc.sync_cores()
        move(y, BOX)

    trips(kernel, rows(2), ("rank-race", LOAD, STORE))


def test_equal_values_race_too():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        asc.store(BOX.at(0)[0], asc.core() * 0)

    line = "asc.store(BOX.at(0)[0], asc.core() * 0)"
    trips(kernel, {}, ("core-race", line))
    with pytest.raises(asc.HazardError) as raised:
        asc.simulate(kernel, [{}, {}], cores=1)
    (report,) = raised.value.diagnostics
    assert report.code == "rank-race"
    assert report.help.startswith("give each rank its own bytes")


@pytest.mark.parametrize("waiter", [asc.S, asc.MTE2])
def test_a_signal_publishes_only_what_s_waited_for(waiter):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        if asc.rank() == 0:
            move(BOX.at(1), x)
            asc.sync(asc.MTE3, waiter)
            asc.signal(FULL.at(1)[0], 1)
        else:
            asc.wait_until(FULL[0] == 1)
            move(y, BOX)

    if waiter is asc.S:
        assert clean(kernel, rows(2)) == [[ZEROS, X.tolist()]]
    else:
        report = trips(kernel, rows(2), ("rank-race", LOAD, STORE))
        assert report.help.startswith("add asc.sync(asc.MTE3, asc.S) before line")


@pytest.mark.parametrize("fixed", both)
def test_a_flag_covers_other_cores_only_after_sync_cores(fixed):
    @asc.kernel(cores=2)
    def kernel(x: In8, y: Out8):
        if asc.rank() == 0 and asc.core() == 1:
            move(BOX, x)
        asc.barrier()
        if fixed:
            asc.sync_cores()
        if asc.core() == 0:
            asc.signal(FULL[0], 1)
            if asc.rank() == 1:
                asc.wait_until(FULL.at(0)[0] == 1)
                move(y, BOX.at(0))

    if fixed:
        assert clean(kernel, rows(2)) == [[ZEROS, X.tolist()]]
    else:
        trips(kernel, rows(2), ("rank-race", LOAD, STORE))


@pytest.mark.parametrize("fixed", both)
def test_order_passes_through_a_third_rank_and_covers_earlier_signals(fixed):
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        if asc.rank() == 0:
            asc.signal(BOX.at(2)[0], 7)
            asc.signal(FULL.at(1)[0], 1)
        elif asc.rank() == 1:
            if fixed:
                asc.wait_until(FULL[0] == 1)
            asc.signal(FULL.at(2)[0], 1)
        else:
            asc.wait_until(FULL[0] == 1)
            y[0] = BOX[0]

    if fixed:
        assert clean(kernel, [[{}] * 3]) == [[[0], [0], [7]]]
    else:
        lines = "asc.signal(BOX.at(2)[0], 7)", "y[0] = BOX[0]"
        trips(kernel, [[{}] * 3], ("rank-race", *lines))


@pytest.mark.parametrize("bound", [0, 1, 2])
def test_a_wait_is_credited_with_the_earliest_write_that_would_do(bound):
    @asc.kernel(cores=2)
    def kernel(x: In8, y: Out8):
        if asc.core() == 0:
            asc.signal(FULL[0], 1)
            move(BOX, x)
            asc.barrier()
            asc.signal(FULL[0], 2)
        else:
            asc.wait_until(FULL[0] >= bound)
            move(y, BOX)

    if bound == 2:
        assert clean(kernel, {"x": X}) == X.tolist()
    else:
        trips(kernel, {"x": X}, ("core-race", LOAD, STORE))


def test_a_wait_gives_the_earliest_value_that_is_not_known_to_be_gone():
    @asc.kernel(cores=2)
    def kernel(y: asc.PartialOut[asc.i32, 4]):
        if asc.core() == 0:
            for value in range(10, 50, 10):
                asc.signal(FULL[0], value)
        else:
            y[0] = asc.wait_until(FULL[0] >= 0)
            y[1] = asc.wait_until(15 < FULL[0])
            y[2] = asc.wait_until(FULL[0] != 0)
            y[3] = asc.wait_until(FULL[0] == 40)

    assert clean(kernel, {}) == [0, 20, 20, 40]


@pytest.mark.parametrize("fixed", both)
def test_the_last_launch_s_flag_is_stale(fixed):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        if asc.rank() == 0:
            asc.wait_until(FREE[0] >= asc.epoch())
            move(BOX.at(1), x)
            asc.barrier()
            asc.signal(FULL.at(1)[0], asc.epoch())
        else:
            asc.signal(FREE.at(0)[0], asc.epoch())
            asc.wait_until(FULL[0] >= (asc.epoch() if fixed else 1))
            move(y, BOX)

    assert clean(kernel, rows(2)) == [[ZEROS, X.tolist()]]
    if fixed:
        wanted = [[ZEROS, (X + 100 * launch).tolist()] for launch in range(3)]
        assert clean(kernel, rows(2, 3)) == wanted
    else:
        trips(kernel, rows(2, 2), ("rank-race", LOAD, STORE))


@pytest.mark.parametrize("fixed", both)
def test_a_flag_by_dma_needs_a_barrier_after_the_data(fixed):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        if asc.rank() == 0:
            move(BOX.at(1), x)
            if fixed:
                asc.barrier(asc.MTE3)
            asc.store(FULL.at(1)[0], 1)
        else:
            asc.wait_until(FULL[0] == 1)
            move(y, BOX)

    if fixed:
        assert clean(kernel, rows(2)) == [[ZEROS, X.tolist()]]
    else:
        report = trips(kernel, rows(2), ("rank-race", LOAD, STORE))
        assert report.help.startswith("add asc.barrier(asc.MTE3) before line")


LONG = asc.window(asc.i32, 12)


@pytest.mark.parametrize("index", [11, 8, 7])
def test_a_wait_gains_the_rest_of_that_write_within_its_granule(index):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out1):
        if asc.rank() == 0:
            move(LONG.at(1)[4:], x)
        else:
            asc.wait_until(LONG[11] != 0)
            y[0] = LONG[index]

    if index >= 8:
        assert clean(kernel, rows(2)) == [[[0], [index - 3]]]
    else:
        report = trips(kernel, rows(2), ("rank-race", STORE, "y[0] = LONG[index]"))
        assert "one aligned granule of 32 bytes" in report.notes[0]


def test_a_later_write_of_the_flag_does_not_take_the_granule_away():
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out1):
        if asc.rank() == 0:
            move(WORDS.at(1), x)
            asc.barrier()
            asc.store(WORDS.at(1)[7], 99)
        else:
            asc.wait_until(WORDS[7] != 0)
            y[0] = WORDS[0]

    assert clean(kernel, rows(2)) == [[[0], [1]]]


@pytest.mark.parametrize("index", [7, 6])
def test_a_callers_tensor_has_no_granules(index):
    @asc.kernel(cores=2)
    def kernel(x: In8, words: asc.InOut[asc.i32, 8], y: Out1):
        if asc.core() == 0:
            move(words, x)
        else:
            asc.wait_until(words[7] != 0)
            y[0] = words[index]

    if index == 7:
        assert clean(kernel, {"x": X, "words": 0 * X}) == [8]
    else:
        race = "core-race", STORE, "y[0] = words[index]"
        report = trips(kernel, {"x": X, "words": 0 * X}, race)
        assert "only a window or a workspace starts on a granule" in report.notes[0]


def test_an_atomic_add_has_no_granules():
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out1):
        row = asc.buffer(asc.i32, 8)
        if asc.rank() == 0:
            asc.copy(row, x)
            asc.barrier()
            asc.copy(WORDS.at(1), row, atomic="add")
        else:
            asc.wait_until(WORDS[7] != 0)
            y[0] = WORDS[6]

    add = 'asc.copy(WORDS.at(1), row, atomic="add")'
    trips(kernel, rows(2), ("rank-race", add, "y[0] = WORDS[6]"))


def test_a_word_stays_seen_after_its_history_is_dropped():
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        if asc.rank() == 0 and asc.epoch() == 1:
            asc.store(WORDS.at(1)[0], 1)
            asc.barrier()
            asc.signal(FULL.at(1)[0], 1)
        elif asc.rank() == 1 and asc.epoch() == 1:
            asc.wait_until(WORDS[0] >= 1)
            asc.signal(FREE.at(2)[0], 1)
            asc.wait_until(FULL[0] == 1)
        elif asc.rank() == 2 and asc.epoch() == 3:
            asc.wait_until(FREE[0] == 1)
            y[0] = WORDS.at(1)[0]

    assert clean(kernel, [[{}] * 3] * 3)[2] == [[0], [0], [1]]


@pytest.mark.parametrize("fixed", both)
def test_a_signal_that_is_overwritten_may_be_lost(fixed):
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        if asc.core() == 0:
            asc.signal(FULL[0], 1)
            asc.wait_until(FREE[0] >= (2 if fixed else 1))
            asc.signal(FULL[0], 2)
        else:
            asc.signal(FREE[0], 1)
            y[0] = asc.wait_until(FULL[0] == 1)
            asc.signal(FREE[0], 2)

    if fixed:
        assert clean(kernel, {}) == [1]
        return
    # The overwrite runs before the wait under some schedules, and after it under others.
    lines = "asc.signal(FULL[0], 2)", "y[0] = asc.wait_until(FULL[0] == 1)"
    assert trips(kernel, {}, ("lost-signal", *lines)).message == (
        "core 1 waits for FULL[0] == 1, but core 0 may change it to 2 before the wait reads it"
    )


@pytest.mark.parametrize("writer", [0, 1])
def test_a_lost_signal_is_found_behind_many_later_waits(writer):
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        if asc.core() == writer:
            asc.signal(FULL[0], 1)
        else:
            asc.wait_until(FULL[0] == 0)
            for _ in range(10):
                asc.wait_until(FULL[0] >= 0)

    lines = "asc.signal(FULL[0], 1)", "asc.wait_until(FULL[0] == 0)"
    trips(kernel, {}, ("lost-signal", *lines))


@pytest.mark.parametrize("fixed", both)
def test_equality_with_the_epoch_is_lost_to_a_fast_rank(fixed):
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        asc.signal(FULL.at(1 - asc.rank())[0], asc.epoch())
        if fixed:
            y[0] = asc.wait_until(FULL[0] >= asc.epoch())
        else:
            asc.wait_until(FULL[0] == asc.epoch())

    if fixed:
        assert clean(kernel, [[{}, {}]] * 3) == [[[n], [n]] for n in (1, 2, 3)]
    else:
        signal = "asc.signal(FULL.at(1 - asc.rank())[0], asc.epoch())"
        wait = "asc.wait_until(FULL[0] == asc.epoch())"
        trips(kernel, [[{}, {}]] * 3, ("lost-signal", signal, wait))


def test_a_helper_can_wait_on_a_named_view_of_a_workspace():
    @asc.func
    def await_one(words):
        tail = words[4:]
        return asc.wait_until(tail[0] == 5)

    @asc.kernel(cores=2)
    def kernel(y: Out1):
        words = asc.workspace(asc.i32, 8)
        if asc.core() == 1:
            asc.store(words[4], 0)
        asc.sync_cores()
        if asc.core() == 1:
            asc.signal(words[4], 5)
        else:
            y[0] = await_one(words)

    assert clean(kernel, [[{}]] * 2) == [[[5]], [[5]]]
