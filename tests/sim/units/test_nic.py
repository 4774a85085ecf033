"""RDMA between two servers of one rank each. Rank 0 sends, and rank 1 receives."""

import numpy as np
import pytest
from sim.harness import In8, Out8, X, both, clean, rows, runs, trips

import ascgen as asc

OUT, IN = asc.window(asc.i32, 2, 8), asc.window(asc.i32, 2, 8)
DONE, TAKEN = asc.flags(1), asc.flags(1)
across = asc.kernel(cores=1, ranks_per_server=1)
PUT = "asc.rdma_put(IN.at(1)[0], OUT[0])"
READ = "asc.copy(tile, src)"
WRITE = "asc.copy(dst, tile)"


@asc.func
def move(dst, src):
    tile = asc.buffer(asc.i32, 8)
    asc.copy(tile, src)
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(dst, tile)
    asc.sync(asc.MTE3, asc.S)


def exchange(answered):
    @across
    def send(x: In8, y: Out8):
        epoch = asc.epoch()
        if asc.rank() == 0:
            move(OUT[0], x)
            asc.rdma_put(IN.at(1)[0], OUT[0])
            asc.rdma_signal(DONE.at(1)[0], epoch)
            if answered:
                asc.wait_until(TAKEN[0] >= epoch)
        else:
            asc.wait_until(DONE[0] >= epoch)
            move(y, IN[0])
            asc.rdma_signal(TAKEN.at(0)[0], epoch)

    return send


def test_a_signal_follows_the_put_before_it_and_an_answer_frees_the_source():
    got = clean(exchange(True), rows(2, 3))
    assert [launch[1] for launch in got] == [list(X + 100 * i) for i in range(3)]


def test_the_end_of_a_kernel_does_not_complete_its_writes():
    assert clean(exchange(False), rows(2))[0][1] == list(X)
    for found, _ in runs(exchange(False), rows(2, 2)):
        assert {each.code for each in found} == {"rank-race"}
        assert any(
            "may write OUT[0, 0:2] while the NIC of rank 0 is still reading it"
            in each.message
            for each in found
        )


@pytest.mark.parametrize("own", both)
def test_the_start_of_a_write_vouches_for_the_write_before_it_and_not_for_its_own(own):
    @across
    def send(x: In8, y: Out8):
        if asc.rank() == 0:
            move(OUT[0], x)
            asc.rdma_put(IN.at(1)[0], OUT[0])
            asc.rdma_put(IN.at(1)[1], OUT[0])
        else:
            asc.wait_until(IN[0 if own else 1, 0] != 0)
            move(y, IN[0])

    if own:
        report = trips(send, rows(2), ("rank-race", READ, PUT))
        assert "the NIC of rank 0" in report.message
    else:
        assert clean(send, rows(2))[0][1] == list(X)


def test_the_rest_of_a_write_may_overtake_the_write_before_it():
    @across
    def send(x: In8, y: Out8):
        if asc.rank() == 0:
            move(OUT[0], x)
            asc.rdma_put(IN.at(1)[0], OUT[0])
            asc.rdma_put(IN.at(1)[1], OUT[0])
        else:
            asc.wait_until(IN[1, 2] != 0)
            move(y, IN[0])

    trips(send, rows(2), ("rank-race", READ, PUT))


@pytest.mark.parametrize("length", [2, 3])
def test_two_writes_to_one_place_are_ordered_only_in_their_first_fragment(length):
    @across
    def send(x: In8, y: Out8):
        if asc.rank() == 0:
            move(OUT[0], x)
            for _ in range(2):
                asc.rdma_put(IN.at(1)[0, :length], OUT[0, :length])

    line = "asc.rdma_put(IN.at(1)[0, :length], OUT[0, :length])"
    if length == 2:
        clean(send, rows(2))
    else:
        assert "IN[0, 2:3]" in trips(send, rows(2), ("rank-race", line)).message


@pytest.mark.parametrize("sync", ["manual", "auto"])
def test_a_put_waits_for_no_pipe(sync):
    @asc.kernel(cores=1, ranks_per_server=1, sync=sync)
    def send(x: In8, y: Out8):
        tile = asc.buffer(asc.i32, 8)
        if asc.rank() == 0:
            asc.copy(tile, x)
            asc.sync(asc.MTE2, asc.MTE3)
            asc.copy(OUT[0], tile)
            asc.rdma_put(IN.at(1)[0], OUT[0])

    if sync == "auto":
        clean(send, rows(2))
    else:
        report = trips(send, rows(2), ("pipe-race", "asc.copy(OUT[0], tile)", PUT))
        assert report.help.startswith("add asc.sync(asc.MTE3, asc.S) before line")


def test_a_flush_shows_the_nic_a_scalar_store():
    @across
    def send(x: In8, y: Out8):
        if asc.rank() == 0:
            OUT[0, 3] = x[0]
            asc.flush(OUT[0, 3])
            asc.rdma_put(IN.at(1)[0], OUT[0])

    clean(send, rows(2))


def test_the_nic_does_not_see_the_scalar_cache():
    @across
    def send(x: In8, y: Out8):
        if asc.rank() == 0:
            OUT[0, 3] = x[0]
            asc.rdma_put(IN.at(1)[0], OUT[0])

    trips(send, rows(2), ("stale-cache", "OUT[0, 3] = x[0]", PUT))


@pytest.mark.parametrize("in_turn", both)
def test_cores_take_turns_at_a_queue(in_turn):
    @asc.kernel(cores=2, ranks_per_server=1)
    def send(x: In8, y: Out8):
        core = asc.core()
        for turn in range(2):
            if asc.rank() == 0 and turn == core:
                asc.rdma_put(IN.at(1)[core], OUT[core])
            if in_turn:
                asc.sync_cores()

    if in_turn:
        clean(send, rows(2))
    else:
        trips(send, rows(2), ("core-race", "asc.rdma_put(IN.at(1)[core], OUT[core])"))


def test_queues_to_different_peers_are_unordered():
    @across
    def send(x: In8, y: Out8):
        if asc.rank() == 0:
            move(OUT[0], x)
            asc.rdma_put(IN.at(1)[0], OUT[0])
            asc.rdma_signal(DONE.at(2)[0], 1)
        elif asc.rank() == 2:
            asc.wait_until(DONE[0] >= 1)
            asc.rdma_signal(DONE.at(1)[0], 1)
        else:
            asc.wait_until(DONE[0] >= 1)
            move(y, IN[0])

    trips(send, rows(3), ("rank-race", READ, PUT))


def test_all_pairs_talk_although_their_queues_appear_in_mid_run():
    heard = asc.flags(asc.RANKS)

    @asc.kernel(cores=2, ranks_per_server=2)
    def talk(x: In8, y: Out8):
        rank = asc.rank()
        asc.sync_cores()
        for peer in range(asc.core(), asc.RANKS, 2):
            if peer != rank:
                asc.rdma_signal(heard.at(peer)[rank], 10 * rank + peer)
                asc.store(y[peer], asc.wait_until(heard[peer] > 0))

    got = clean(talk, rows(6))[0]
    for rank in range(6):
        assert got[rank][:6] == [(10 * p + rank) * (p != rank) for p in range(6)]


@pytest.mark.parametrize("peer, code", [(0, "unreachable-peer"), (2, "out-of-bounds")])
def test_a_write_needs_another_rank(peer, code):
    @across
    def send(x: In8, y: Out8):
        asc.rdma_signal(DONE.at(peer)[0], 1)

    trips(send, rows(2), (code, "asc.rdma_signal(DONE.at(peer)[0], 1)"))


def test_undefined_bytes_cross_the_network():
    @across
    def send(x: In8, y: Out8):
        junk = asc.buffer(asc.i32, 8)
        if asc.rank() == 0:
            asc.copy(OUT[0], junk)
            asc.sync(asc.MTE3, asc.S)
            asc.rdma_put(IN.at(1)[0], OUT[0])
            asc.rdma_signal(DONE.at(1)[0], 1)
        else:
            asc.wait_until(DONE[0] >= 1)
            move(y, IN[0])

    trips(send, rows(2), ("uninitialized", WRITE, "junk = asc.buffer(asc.i32, 8)"))


def test_the_cycle_counter_moves_on_so_a_timed_loop_ends():
    @asc.kernel(cores=1)
    def pause(y: asc.Out[asc.i64, 1]):
        start = asc.cycles()
        while asc.cycles() - start < 5000:
            pass
        asc.store(y[0], asc.cycles() - start)

    assert 5000 <= np.asarray(clean(pause, {}))[0] < 6000


STREAM = asc.window(asc.i64, 4, 4)  # records that start with a header


def streaming(marker_first):
    """The receiver is not told how many records come, only that the last has been sent."""

    @across
    def stream(x: In8, y: Out8):
        record = asc.buffer(asc.i32, 8)
        if asc.rank() == 0:
            move(OUT[0], x)
            for i in range(2):
                asc.rdma_put(STREAM.at(1)[i], OUT[0].view(asc.i64))
            asc.rdma_signal(DONE.at(1)[0], 1)
            return
        count = 0
        while True:
            ended = asc.poll(DONE[0]) if marker_first else 0
            this, following = asc.poll(STREAM[count, 0]), asc.poll(STREAM[count + 1, 0])
            ended = ended if marker_first else asc.poll(DONE[0])
            if following or (ended and this):
                asc.copy(record, STREAM[count].view(asc.i32))
                asc.barrier()
                count += 1
            elif ended:
                break
        asc.store(y[0], count)
        asc.require(count == 2, f"only {count} records came")

    return stream


def test_an_end_marker_that_is_sampled_before_the_headers_misses_no_record():
    assert clean(streaming(True), rows(2))[0][1][0] == 2


def test_an_end_marker_that_is_sampled_after_the_headers_loses_records():
    reports = [each for found, _ in runs(streaming(False), rows(2)) for each in found]
    assert "only 0 records came" in {each.message for each in reports}
    assert {each.code for each in reports} == {"requirement"}
