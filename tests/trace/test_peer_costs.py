"""Links, flags, RDMA and transports, against times that are worked out by hand."""

import pytest
from hand_timing import CYCLE, LOAD_RATE, SIZE, Bytes, X, about, run, time

import ascgen as asc
from ascgen.emit.transports.table import HCCL, IPC, SHMEM
from ascgen.hw.chips import CHIPS
from ascgen.trace.costs import parameters

INBOX = asc.window(asc.u8, 4, SIZE)
FLAG = asc.flags(1)
DONE = asc.flags(asc.RANKS)
A3 = CHIPS["Ascend910_9391"]


@pytest.mark.parametrize(
    "ranks, cores, fan, in_turn", [(2, 1, 1, 1), (2, 3, 1, 3), (4, 3, 3, 1)]
)
def test_each_link_is_shared_and_has_two_directions(ranks, cores, fan, in_turn):
    @asc.kernel(cores=cores)
    def fetch(x: Bytes):
        tile = asc.buffer(asc.u8, SIZE)
        peer = (asc.rank() + 1 + asc.core() % fan) % asc.RANKS
        asc.copy(tile, INBOX.at(peer)[0])

    got = time(fetch, ranks=ranks, link_gbps=10, link_ns=900, dma_ns=100)
    assert got == about(in_turn * SIZE / 10 + 1000)


@asc.kernel(cores=4)
def fetch_from(x: Bytes, first: asc.i32, step: asc.i32):
    tile = asc.buffer(asc.u8, SIZE)
    if asc.rank() == 0:
        asc.copy(tile, INBOX.at(first + step * asc.core())[0])


@pytest.mark.parametrize(
    "first, step, rate, latency",
    [(1, 0, 270, 218), (2, 0, 196, 929), (2, 1, 196, 929), (16, 0, 196, 2500)],
    ids=["other die", "one peer", "four peers share the port", "two switches"],
)
def test_an_a3_has_a_link_to_its_other_die_and_a_port_on_a_switch(
    first, step, rate, latency
):
    usual = {
        p.name: p.default
        for p in parameters(A3)
        if p.name.endswith(("link_ns", "die_ns"))
    }
    got = time(fetch_from, X | {"first": first, "step": step}, 18, chip=A3, **usual)
    assert got == about(4 * SIZE / rate + latency)


def test_a_link_moves_whole_granules():
    @asc.kernel(cores=1)
    def peek(x: Bytes):
        word = asc.buffer(asc.u8, 32)
        asc.copy(word, INBOX.at(1 - asc.rank())[0, :32])

    assert time(peek, ranks=2, link_gbps=2) == about(512 / 2)


@asc.kernel(cores=1)
def relay(x: Bytes):
    if asc.rank():
        asc.wait_until(FLAG[0] >= 1)
    if asc.rank() + 1 < asc.RANKS:
        asc.signal(FLAG.at(asc.rank() + 1)[0], 1)


def test_a_signal_by_s_fetches_the_peer_s_line_and_writes_it_back():
    got = time(relay, ranks=3, link_ns=900, dma_ns=200, write_ns=100, ddr_barrier_ns=7)
    assert got == about(2 * (7 + 1100 + 1000) + 7)


@pytest.mark.parametrize(
    "transport, writes", [(IPC, 2), (HCCL, 0)], ids=["ipc", "hccl"]
)
def test_a_signal_by_dma_crosses_the_link_once(transport, writes):
    """With ipc, core 0 also writes to the communicator's record, at the start and at the end."""
    costs = {"link_ns": 900, "dma_ns": 200, "write_ns": 100, "link_gbps": 16}
    got = time(relay, ranks=3, transport=transport, **costs)
    assert got == about(2 * (512 / 16 + 1000) + writes * 100)


@pytest.mark.parametrize("nonblocking, latencies", [(False, 6), (True, 1)])
def test_nonblocking_signals_share_one_latency(nonblocking, latencies):
    @asc.kernel(cores=1)
    def tell_all(x: Bytes):
        if asc.rank() == 0:
            for peer in range(1, asc.RANKS):
                asc.signal(FLAG.at(peer)[0], 1, nonblocking=nonblocking)

    assert time(tell_all, ranks=4, link_ns=1e5) == pytest.approx(latencies * 1e5, 0.01)


@pytest.mark.parametrize("peers, latencies", [(16, 1), (17, 2)])
def test_s_waits_when_nonblocking_signals_have_used_all_slots(peers, latencies):
    @asc.kernel(cores=1)
    def tell_all(x: Bytes):
        if asc.rank() == 0:
            for peer in range(1, asc.RANKS):
                asc.signal(FLAG.at(peer)[0], 1, nonblocking=True)

    got = time(tell_all, ranks=peers + 1, link_ns=1e6)
    assert got == pytest.approx(latencies * 1e6, 0.01)


def test_the_bound_is_below_the_estimate_even_if_hbm_is_slower_than_the_links():
    @asc.kernel(cores=1)
    def push(x: Bytes):
        tile = asc.buffer(asc.u8, SIZE)
        asc.copy(tile, x)
        asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(INBOX.at(0)[asc.rank()], tile)

    timeline = run(push, ranks=4, hbm_gbps=1)
    assert SIZE <= timeline.bound().time <= timeline.time


def test_stores_to_a_peer_are_published_before_sync_cores_and_at_the_end():
    @asc.kernel(cores=1)
    def push(x: Bytes, meets: asc.i32):
        asc.store(INBOX.at(1 - asc.rank())[0, 0], 1)
        if meets:
            asc.sync_cores()

    for meets in 0, 1:
        inputs = X | {"meets": meets}
        added = time(push, inputs, 2, ddr_barrier_ns=40) - time(push, inputs, 2)
        assert added == about((1 + meets) * 40)


@pytest.mark.parametrize("cores, reads", [(1, 1), (5, 2), (48, 2)])
def test_a_launch_is_counted_in_the_cores_own_line_and_that_of_core_0(cores, reads):
    @asc.kernel(cores=cores)
    def counting(x: Bytes):
        _ = asc.epoch() + asc.core()

    got = time(counting, l2_ns=100, write_ns=20, ddr_barrier_ns=3)
    assert got == about(reads * 100 + 20)


@pytest.mark.parametrize("transport, updates", [(IPC, 2), (SHMEM, 0)])
def test_reading_the_flag_bits_needs_the_communicator_even_with_no_ranks(
    transport, updates
):
    @asc.kernel(cores=1)
    def asking(x: Bytes):
        _ = asc.comm_flags()

    assert time(asking, transport=transport, write_ns=20) == about(updates * 20)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_wait_on_a_counter_needs_so_many_adds_whichever_they_are(count):
    """Core 0 adds first in the interpreter, and last in time."""
    total = asc.window(asc.i32, 1)

    @asc.kernel(cores=4)
    def tally(x: Bytes):
        tiles = asc.buffer(asc.u8, 32)
        if asc.core() < count:
            for _ in range(count - asc.core()):
                asc.copy(tiles, x[:32])
                asc.sync(asc.MTE2, asc.S)
            asc.store(total[0], 1, atomic="add")
        elif asc.core() == 3:
            asc.wait_until(total[0] >= count)
            asc.copy(tiles, x[:32])

    assert time(tally, copy_cycles=1000) == about((count + 2) * 1000 * CYCLE)


def test_sync_cores_waits_for_the_slowest_core():
    @asc.kernel(cores=2)
    def in_turn(x: Bytes):
        tile = asc.buffer(asc.u8, SIZE)
        if asc.core() == 0:
            asc.copy(tile, x)
        asc.sync_cores()
        if asc.core() == 1:
            asc.copy(tile, x)

    assert time(in_turn, sync_cores_ns=300) == about(2 * SIZE / LOAD_RATE + 300)


OUTBOX = asc.window(asc.u8, SIZE)


@asc.kernel(cores=1, ranks_per_server=1)
def incast(x: Bytes):
    if asc.rank():
        asc.rdma_put(INBOX.at(0)[asc.rank()], OUTBOX)
        asc.rdma_signal(DONE.at(0)[asc.rank()], 1)
    else:
        for peer in range(1, asc.RANKS):
            asc.wait_until(DONE[peer] >= 1)


RDMA = {"rdma_gbps": 8, "rdma_ns": 3000, "rdma_post_ns": 50}


@pytest.mark.parametrize("senders", [1, 3])
def test_rdma_writes_queue_up_and_share_the_nic(senders):
    got = time(incast, ranks=senders + 1, transport=HCCL, **RDMA)
    assert got == about(50 + senders * (SIZE + 8) / 8 + 3000)


def test_shmem_does_not_wait_for_a_put():
    got = time(incast, ranks=2, transport=SHMEM, **RDMA)
    assert got == about(50 + (SIZE + 8) / 8 + 3000)


@pytest.mark.parametrize("signals, waits", [(61, 0), (62, 1), (124, 2)])
def test_shmem_waits_when_the_signals_to_one_peer_have_used_all_slots(signals, waits):
    @asc.kernel(cores=1, ranks_per_server=1)
    def chatter(x: Bytes):
        if asc.rank() == 0:
            for peer in range(1, 3):
                for count in range(signals if peer == 1 else 10):
                    asc.rdma_signal(DONE.at(peer)[0], count)

    got = time(chatter, ranks=3, transport=SHMEM, rdma_ns=1e6)
    assert got == pytest.approx(2 * waits * 1e6, abs=1e4)
