"""Small kernels, against times that are worked out by hand. Times are in nanoseconds."""

import dataclasses
import re

import numpy as np
import pytest
from support import ROOT
from trace_tools import timeline

import ascgen as asc
from ascgen.hw.chips import CHIPS, DEFAULT_CHIP
from ascgen.trace.costs import Costs

CYCLE = 1 / 1.85
CORE_RATE = 32 / CYCLE
SIZE = 4096
NAMES = [each.name for each in dataclasses.fields(Costs)]
NO_LATENCY = {name: 0 for name in NAMES if name.endswith(("_ns", "_cycles"))}

Bytes = asc.In[asc.u8, SIZE]
X = {"x": np.zeros(SIZE, np.uint8)}
INBOX = asc.window(asc.u8, 4, SIZE)
FLAG = asc.flags(1)


def time(kernel, inputs=X, ranks=1, launches=1, cores=None, chip=DEFAULT_CHIP, **costs):
    """With no latency but those that are named."""
    costs = Costs(**NO_LATENCY | costs)
    return timeline(kernel, [inputs] * ranks, launches, cores, chip, costs).time


def about(ns):
    return pytest.approx(ns, rel=1e-6)


@asc.kernel(cores=1)
def load(x: Bytes, start: asc.i32, size: asc.i32):
    tile = asc.buffer(asc.u8, SIZE)
    _ = asc.core()  # any number of cores may make the same load
    asc.copy(tile[:size], x[start : start + size])


WHOLE = X | {"start": 0, "size": SIZE}


def test_a_copy_takes_its_bytes_at_the_core_s_rate_and_one_latency():
    got = time(load, WHOLE, dma_ns=100, launch_ns=700)
    assert got == about(700 + SIZE / CORE_RATE + 100)


@pytest.mark.parametrize(
    "start, size, served", [(0, 0, 0), (0, 1, 512), (511, 2, 1024), (512, 512, 512)]
)
def test_gm_serves_whole_granules(start, size, served):
    assert time(load, X | {"start": start, "size": size}) == about(served / CORE_RATE)


def test_each_row_of_a_strided_copy_is_served_apart():
    @asc.kernel(cores=1)
    def column(x: Bytes):
        rows = asc.buffer(asc.u8, 16, 32)
        asc.copy(rows, x.reshape(16, 256)[:, :32])

    assert time(column) == about(16 * 512 / CORE_RATE)


def test_cores_share_the_hbm_of_their_rank_alone():
    assert time(load, WHOLE, cores=8) == about(SIZE / CORE_RATE)
    assert time(load, WHOLE, cores=8, ranks=2, hbm_gbps=100) == about(8 * SIZE / 100)


def test_a_transfer_speeds_up_when_another_ends():
    @asc.kernel(cores=2)
    def uneven(x: Bytes):
        tile = asc.buffer(asc.u8, SIZE)
        size = SIZE if asc.core() else 1024
        asc.copy(tile[:size], x[:size])

    assert time(uneven, hbm_gbps=80) == about(1024 / 40 + 3072 / CORE_RATE)


def test_the_chip_gives_the_clock_and_the_cores_that_run_at_once():
    got = time(load, WHOLE, cores=41, chip=CHIPS["Ascend910B4"], hbm_gbps=1e6)
    assert got == about(2 * SIZE / (32 * 1.5))


def test_launches_follow_each_other():
    got = time(load, WHOLE, launches=3, launch_ns=700)
    assert got == about(3 * (700 + SIZE / CORE_RATE))


def test_each_launch_has_the_same_bars():
    one, three = (timeline(load, [WHOLE], n).lanes[0, 0, "S"] for n in (1, 3))
    assert [bar.name for bar in one] == ["scalar", "end of the kernel"]
    assert [bar.name for bar in three] == 3 * [bar.name for bar in one]


@asc.kernel(cores=1)
def loads(x: Bytes, apart: asc.i32):
    tiles = asc.buffer(asc.u8, 4, SIZE)
    for i in range(4):
        asc.copy(tiles[i], x)
        if apart:
            asc.barrier(asc.MTE2)


@pytest.mark.parametrize("apart, latencies", [(0, 1), (1, 4)])
def test_latencies_overlap_unless_a_barrier_parts_them(apart, latencies):
    got = time(loads, X | {"apart": apart}, dma_ns=100)
    assert got == about(4 * SIZE / CORE_RATE + latencies * 100)


def test_s_stalls_on_a_full_queue():
    def stalled(depth):
        costs = Costs(**NO_LATENCY, queue_depth=depth)
        bars = timeline(loads, [X | {"apart": 0}], costs=costs).lanes[0, 0, "S"]
        return sum(bar.end - bar.start for bar in bars if bar.name == "queue full")

    assert (stalled(4), stalled(1)) == (0, about(3 * SIZE / CORE_RATE))


@pytest.mark.parametrize("ordered", [0, 1])
def test_pipes_overlap_unless_an_event_orders_them(ordered):
    @asc.kernel(cores=1)
    def both(x: Bytes):
        tile = asc.buffer(asc.u8, SIZE)
        other = asc.buffer(asc.f32, 6400)
        asc.copy(tile, x)
        if ordered:
            asc.sync(asc.MTE2, asc.V)
        asc.fill(other, 0.0)

    copy, fill = SIZE / CORE_RATE, (100 + 7) * CYCLE
    expected = copy + 10 * CYCLE + fill if ordered else max(copy, fill)
    assert time(both, event_cycles=10, vector_cycles=7) == about(expected)


# The vendor's table of elements in a cycle.
@pytest.mark.parametrize(
    "op, dtype, per_cycle",
    [
        ("add", asc.f16, 128),
        ("add", asc.f32, 64),
        ("exp", asc.f16, 32),
        ("cast", asc.f16, 64),
        ("reduce_sum", asc.f32, 64 / 7),
        ("compare", asc.f16, 128),
        ("select", asc.f32, 64),
        ("gather", asc.f16, 5),
        ("gather_mask", asc.f16, 64),
    ],
    ids=str,
)
def test_a_vector_operation_runs_at_its_peak(op, dtype, per_cycle):
    count = 1280

    @asc.kernel(cores=1)
    def compute(x: Bytes, wanted: asc.i32):
        a, b = asc.buffer(dtype, count), asc.buffer(dtype, count)
        wide, indices = asc.buffer(asc.f32, count), asc.buffer(asc.i32, count)
        mask = asc.buffer(asc.u8, 256)
        asc.fill(b, 1.0)
        asc.fill(indices, 0)
        asc.fill(mask.view(asc.i32), 0)
        asc.barrier()
        if wanted:
            if op == "add":
                asc.add(a, b, b)
            elif op == "exp":
                asc.exp(a, b)
            elif op == "cast":
                asc.cast(wide, b)
            elif op == "reduce_sum":
                asc.reduce_sum(b)
            elif op == "compare":
                asc.compare(mask, b > 0.0)
            elif op == "select":
                asc.select(a, mask, b, 0.0)
            elif op == "gather":
                asc.gather(a, b[:16], indices)
            else:
                asc.gather_mask(a, b, mask)

    without, whole = (time(compute, X | {"wanted": wanted}) for wanted in (0, 1))
    assert whole - without == about(count / per_cycle * CYCLE)


@asc.kernel(cores=1)
def read_bytes(x: Bytes, count: asc.i32, step: asc.i32):
    total = 0
    for i in range(count):
        total += x[i * step]


@pytest.mark.parametrize("step, misses", [(1, 1), (32, 4), (64, 8)])
def test_s_pays_a_latency_for_each_line_that_it_misses(step, misses):
    got = time(read_bytes, X | {"count": 8, "step": step}, dma_ns=100, access_cycles=3)
    assert got == about(100 * misses + 8 * 3 * CYCLE)


def test_s_pays_for_each_statement_operator_and_index():
    few, more = (
        time(read_bytes, X | {"count": count, "step": 1}, scalar_cycles=1)
        for count in (8, 9)
    )
    # The loop's step and test; then the statement, +, * and the index.
    assert more - few == about(6 * CYCLE)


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


def test_a_wait_ends_after_the_signal_that_it_saw():
    @asc.kernel(cores=1)
    def relay(x: Bytes):
        tile = asc.buffer(asc.u8, SIZE)
        if asc.rank():
            asc.wait_until(FLAG[0] >= 1)
        asc.copy(tile, x)
        asc.sync(asc.MTE2, asc.S)
        if asc.rank() + 1 < asc.RANKS:
            asc.signal(FLAG.at(asc.rank() + 1)[0], 1)

    # A signal fetches the peer's line, and writes it back.
    got = time(relay, ranks=3, link_ns=900)
    assert got == about(3 * SIZE / CORE_RATE + 2 * 2 * 900)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_wait_on_a_counter_needs_so_many_adds_whichever_they_are(count):
    """Core 0 adds first in the interpreter, and last in time."""
    total = asc.window(asc.i32, 1)

    @asc.kernel(cores=4)
    def tally(x: Bytes):
        work = asc.buffer(asc.f32, 3 * 6400)
        if asc.core() < count:
            asc.fill(work[: (count - asc.core()) * 6400], 0.0)
            asc.sync(asc.V, asc.S)
            asc.store(total[0], 1, atomic="add")
        elif asc.core() == 3:
            asc.wait_until(total[0] >= count)
            asc.fill(work, 0.0)

    assert time(tally) == about((count * 100 + 300) * CYCLE + 512 / CORE_RATE)


def test_sync_cores_waits_for_the_slowest_core():
    @asc.kernel(cores=2)
    def in_turn(x: Bytes):
        tile = asc.buffer(asc.u8, SIZE)
        if asc.core() == 0:
            asc.copy(tile, x)
        asc.sync_cores()
        if asc.core() == 1:
            asc.copy(tile, x)

    assert time(in_turn, sync_cores_ns=300) == about(2 * SIZE / CORE_RATE + 300)


@asc.kernel(cores=1, ranks_per_server=1)
def incast(x: Bytes):
    if asc.rank():
        asc.rdma_put(INBOX.at(0)[asc.rank()], INBOX[0])
        asc.rdma_signal(DONE.at(0)[asc.rank()], 1)
    else:
        for peer in range(1, asc.RANKS):
            asc.wait_until(DONE[peer] >= 1)


DONE = asc.flags(asc.RANKS)


@pytest.mark.parametrize("senders", [1, 3])
def test_rdma_writes_queue_up_and_share_the_nic(senders):
    got = time(incast, ranks=senders + 1, rdma_gbps=8, rdma_ns=3000, rdma_post_ns=50)
    assert got == about(50 + senders * (SIZE + 8) / 8 + 3000)


def test_the_manual_lists_every_parameter_with_its_value_and_origin():
    page = (ROOT / "docs" / "trace.md").read_text("utf-8")
    listed = re.findall(r"^\| `(\w+)` \| ([\d.]+) \| (\w+) \| (.*) \|$", page, re.M)
    assert listed == [
        (each.name, f"{each.default:g}", *each.metadata.values())
        for each in dataclasses.fields(Costs)
    ]
