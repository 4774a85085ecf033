"""asc.poll, the loops around it, and the schedules that explore them."""

import pytest
from sim.harness import both, clean, runs, summary, trips

import ascgen as asc
from ascgen.driver.compiler import compile_kernels
from ascgen.sim.ordering.schedules import IN_STEP, SCHEDULES, schedule, seeds

BOX = asc.window(asc.i32, 4)
FLAG = asc.flags(4)
END = asc.flags(1)
COUNT = asc.window(asc.i32, 1)
Out1 = asc.PartialOut[asc.i32, 1]


def outcomes(kernel, launches):
    """The values of rank 0's y in the last launch, over all schedules, with no report."""
    results = list(runs(kernel, launches))
    assert not any(found for found, _ in results)
    return {outputs[-1][0]["y"][0] for _, outputs in results}


@pytest.mark.parametrize("drained", both)
def test_a_poll_gains_what_came_before_the_write_that_it_sees(drained):
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        if asc.rank():
            asc.store(BOX.at(0)[asc.rank()], 10 * asc.rank())
            if drained:
                asc.sync(asc.MTE3, asc.S)
            asc.signal(FLAG.at(0)[asc.rank()], 1)
            return
        taken, total, peer = 0, 0, 0
        while taken != 0b1110:
            peer = peer % 3 + 1
            if asc.poll(FLAG[peer]) and not taken >> peer & 1:
                taken |= 1 << peer
                asc.flush(BOX[peer])
                total += BOX[peer]
        y[0] = total

    if drained:
        assert outcomes(kernel, [[{}] * 4]) == {60}
    else:
        store = "asc.store(BOX.at(0)[asc.rank()], 10 * asc.rank())"
        trips(kernel, [[{}] * 4], ("rank-race", store, "total += BOX[peer]"))


@pytest.mark.parametrize("ordered", both)
def test_a_poll_sees_any_write_that_is_not_overwritten_before_it(ordered):
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        if asc.core() == 1:
            asc.signal(FLAG[0], 1)
        if ordered:
            asc.sync_cores()
        if asc.core() == 1:
            asc.signal(FLAG[0], 2)
        else:
            first = asc.poll(FLAG[0])
            asc.require(asc.poll(FLAG[0]) >= first, "it went back")
            y[0] = first

    assert outcomes(kernel, {}) - {1} == ({2} if ordered else {0, 2})


@pytest.mark.parametrize("marker_first", both)
@pytest.mark.parametrize("producer", [0, 1])
def test_an_end_marker_is_sampled_before_the_headers(marker_first, producer):
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        if asc.core() == producer:
            for i in range(4):
                asc.signal(FLAG[i], 1)
            asc.signal(END[0], 1)
            return
        taken, ended = 0, 0
        while not ended:
            if marker_first:
                ended = asc.poll(END[0])
            while taken < 4:
                if not asc.poll(FLAG[taken]):
                    break
                taken += 1
            if not marker_first:
                ended = asc.poll(END[0])
        y[0] = taken

    assert (outcomes(kernel, {}) == {4}) == marker_first


def test_a_flag_of_the_last_launch_shows():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        if asc.core() == 0:
            asc.store(BOX[0], asc.epoch())
            asc.barrier()
            asc.signal(FLAG[0], asc.epoch())
        else:
            while asc.poll(FLAG[0]) == 0:
                pass
            y[0] = BOX[0]

    race = "core-race", "asc.store(BOX[0], asc.epoch())", "y[0] = BOX[0]"
    assert any(race in map(summary, found) for found, _ in runs(kernel, [[{}]] * 2))


def test_a_polled_counter_gains_each_add_that_it_counts():
    @asc.kernel(cores=4)
    def kernel(y: Out1):
        asc.store(BOX[asc.core()], asc.core())
        asc.barrier()
        asc.store(COUNT[0], 1, atomic="add")
        if asc.core() == 0:
            while asc.poll(COUNT[0]) < 4:
                pass
            y[0] = BOX[1] + BOX[2] + BOX[3]

    assert clean(kernel, {}) == [6]


@pytest.mark.parametrize("senders", [1, 2])
def test_a_loop_that_changes_nothing_parks(senders):
    """Neither the count of spins nor stores of the same values hide that."""

    @asc.func
    def look(seen, i):
        seen[i] = asc.poll(FLAG[i])

    @asc.kernel(cores=3)
    def kernel(y: Out1):
        seen = asc.buffer(asc.i64, 2)
        if asc.core() < senders:
            asc.signal(FLAG[asc.core()], 1)
        if asc.core() == 2:
            spins = 0
            while True:
                spins += 1
                asc.signal(END[0], 1)
                look(seen, 0)
                look(seen, 1)
                if seen[0] + seen[1] == 2:
                    break
            y[0] = min(spins, 1)

    if senders == 2:
        assert clean(kernel, {}) == [1]
    else:
        report = trips(kernel, {}, ("deadlock", "seen[i] = asc.poll(FLAG[i])"))
        assert report.label == (
            "core 2 keeps polling FLAG[0] (which is 1) and FLAG[1] (which is 0)"
        )


@pytest.mark.parametrize("in_ub", both)
def test_a_loop_with_a_time_limit_is_no_deadlock(in_ub):
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        kept = asc.buffer(asc.i32, 1)
        kept[0], tries = 0, 0
        while asc.poll(FLAG[0]) == 0 and kept[0] + tries < 40:
            if in_ub:
                kept[0] += 1
            else:
                tries += 1
        y[0] = kept[0] + tries

    assert clean(kernel, {}) == [40]


def test_a_busy_poller_neither_starves_its_writer_nor_misses_it():
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        if asc.rank() == 1:
            asc.signal(FLAG.at(0)[0], 7)
        else:
            for _ in range(200):
                y[0] = asc.poll(FLAG[0])

    assert outcomes(kernel, [[{}, {}]]) == {7}


def test_a_plain_loop_that_repeats_a_state_is_reported_without_running_long():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        i, iterations = asc.core(), 0
        while i < 5:
            i = (i + 1) % 3
            iterations += 1

    assert "changes nothing" in trips(kernel, {}, ("deadlock", "while i < 5:")).label


def test_polls_call_for_more_seeds_and_each_seed_names_one_schedule():
    @asc.kernel(cores=1)
    def plain(y: Out1):
        y[0] = 1

    @asc.kernel(cores=1)
    def polling(y: Out1):
        y[0] = asc.poll(FLAG[0])

    few, many = (
        seeds(compile_kernels([each], __file__).module) for each in (plain, polling)
    )
    assert list(few) == [each.seed for each in SCHEDULES] and IN_STEP.seed == 0
    assert len({schedule(seed).name for seed in many}) == len(many) > 4 * len(few)
    # A seed in an old report has to mean the same schedule for ever.
    deliver, priority = schedule(7).deliver, schedule(7).priority
    assert [deliver(1, 0, 2) for _ in range(6)] == [2, 0, 2, 0, 2, 0]
    assert round(priority(0, 0, 1), 6) == 0.106829
    used = schedule(7)
    used.priority(0, 0, 1)
    assert round(used.restarted().priority(0, 0, 1), 6) == 0.106829
    with pytest.raises(ValueError, match="negative"):
        schedule(-1)
