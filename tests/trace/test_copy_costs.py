"""Copies between a core and its own GM, against times that are worked out by hand."""

import numpy as np
import pytest
from hand_timing import CYCLE, LOAD_RATE, SIZE, STORE_RATE, Bytes, X, about, run, time

import ascgen as asc
from ascgen.hw.chips import CHIPS


@asc.kernel(cores=1)
def load(x: Bytes, start: asc.i32, size: asc.i32):
    tile = asc.buffer(asc.u8, SIZE)
    _ = asc.core()  # any number of cores may make the same load
    asc.copy(tile[:size], x[start : start + size])


WHOLE = X | {"start": 0, "size": SIZE}


def test_a_copy_takes_its_bytes_at_the_core_s_rate_and_one_latency():
    got = time(load, WHOLE, dma_ns=100, launch_ns=700)
    assert got == about(700 + SIZE / LOAD_RATE + 100)


def test_a_store_has_its_own_rate_and_latency():
    @asc.kernel(cores=1)
    def back(x: asc.InOut[asc.u8, SIZE]):
        tile = asc.buffer(asc.u8, SIZE)
        asc.copy(tile, x)
        asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(x, tile)

    assert time(back, write_ns=70) == about(SIZE / LOAD_RATE + SIZE / STORE_RATE + 70)


@pytest.mark.parametrize(
    "start, size, served",
    [
        (0, 0, 0),
        (0, 1, 128),
        (127, 2, 256),
        (512, 512, 512),
        (511, 2, 768),
        (128, 512, 1024),
    ],
)
def test_hbm_serves_whole_lines_and_a_granule_more_for_a_misaligned_row(
    start, size, served
):
    assert time(load, X | {"start": start, "size": size}, hbm_gbps=1) == about(served)


@asc.kernel(cores=1)
def column(x: Bytes):
    rows = asc.buffer(asc.u8, 16, 32)
    asc.copy(rows, x.reshape(16, 256)[:, :32])


def test_each_row_of_a_strided_copy_is_served_apart():
    assert time(column, hbm_gbps=1) == about(16 * 128)
    assert time(column, row_ns=7) == about(16 * 7)
    assert time(column, copy_cycles=1000) == about(1000 * CYCLE)


@pytest.mark.parametrize(
    "outer, inner, calls", [(1, 4095, 1), (1, 4096, 2), (50, 3, 50)]
)
def test_a_copy_takes_an_instruction_for_each_outer_index_and_4095_rows(
    outer, inner, calls
):
    @asc.kernel(cores=1)
    def gather(x: asc.In[asc.u8, outer, inner + 1, 64]):
        rows = asc.buffer(asc.u8, outer, inner, 32)
        asc.copy(rows, x[:, :inner, :32])

    inputs = {"x": np.zeros((outer, inner + 1, 64), np.uint8)}
    assert time(gather, inputs, copy_cycles=1e5) == about(calls * 1e5 * CYCLE)
    assert time(gather, inputs, issue_cycles=1e6) == pytest.approx(
        calls * 1e6 * CYCLE, rel=0.01
    )
    assert run(gather, inputs).traffic() == {(0, 0, False): outer * inner * 32}


@asc.kernel(cores=8)
def own_rows(x: asc.In[asc.u8, 48, SIZE], passes: asc.i32):
    tile = asc.buffer(asc.u8, SIZE)
    for _ in range(passes):
        asc.copy(tile, x[asc.core()])
        asc.barrier(asc.MTE2)


def passes(count):
    return {"x": np.zeros((48, SIZE), np.uint8), "passes": count}


def test_cores_share_the_hbm_of_their_rank_alone():
    assert time(own_rows, passes(1)) == about(SIZE / LOAD_RATE)
    assert time(own_rows, passes(1), ranks=2, hbm_gbps=100) == about(8 * SIZE / 100)


def test_a_transfer_speeds_up_when_another_ends():
    @asc.kernel(cores=2)
    def uneven(x: Bytes):
        tile = asc.buffer(asc.u8, SIZE)
        size = 3072 if asc.core() else 1024
        asc.copy(tile[:size], x[asc.core() * 1024 : asc.core() * 1024 + size])

    ends = [run(uneven, hbm_gbps=8).lanes[0, core, "MTE2"][0].end for core in (0, 1)]
    assert ends == [about(1024 / 4), about(1024 / 4 + 2048 / 8)]


def test_a_second_read_has_the_rate_and_the_latency_of_l2():
    got = time(own_rows, passes(2), hbm_gbps=10, l2_gbps=40, dma_ns=300, l2_ns=100)
    assert got == about(8 * SIZE / 10 + 300 + 8 * SIZE / 40 + 100)


def test_cores_evict_each_other_s_lines_though_the_interpreter_runs_them_in_turn():
    def with_room_for(rows):
        return time(own_rows, passes(3), hbm_gbps=1, l2_mib=rows * SIZE / 2**20)

    assert with_room_for(7) == about(3 * 8 * SIZE)
    assert with_room_for(8) == about(8 * SIZE + 2 * SIZE / LOAD_RATE)


def test_a_store_costs_hbm_time_only_when_its_lines_are_evicted():
    @asc.kernel(cores=1)
    def spread(x: Bytes, y: asc.Out[asc.u8, 4, SIZE]):
        tile = asc.buffer(asc.u8, SIZE)
        asc.copy(tile, x)
        asc.sync(asc.MTE2, asc.MTE3)
        for i in range(4):
            asc.copy(y[i], tile)

    assert time(spread, hbm_gbps=1) == about(SIZE + 4 * SIZE / STORE_RATE)
    got = time(spread, hbm_gbps=1, l2_mib=3 * SIZE / 2**20)
    assert got == about(SIZE + 3 * SIZE / STORE_RATE + SIZE)


def test_a_hit_does_not_overtake_a_miss():
    @asc.kernel(cores=1)
    def twice(x: Bytes):
        tiles = asc.buffer(asc.u8, 2, 128)
        asc.copy(tiles[0], x[:128])
        asc.copy(tiles[1], x[:128])

    assert time(twice, dma_ns=300, l2_ns=100) == about(128 / LOAD_RATE + 300)


def test_the_chip_gives_the_clock_and_the_cores_that_run_at_once():
    chip = CHIPS["Ascend910B4"]
    got = time(own_rows, passes(1), cores=41, chip=chip, hbm_gbps=1e6)
    assert got == about(2 * SIZE / (59 * 1.5))


def test_launches_follow_each_other():
    got = time(load, WHOLE, launches=3, launch_ns=700)
    assert got == about(3 * (700 + SIZE / LOAD_RATE))


def test_each_launch_has_the_same_bars():
    one, three = (
        run(load, WHOLE, launches=n, scalar_cycles=1).lanes[0, 0, "S"] for n in (1, 3)
    )
    assert [bar.name for bar in one] == ["scalar", "end of the kernel"]
    assert [bar.name for bar in three] == 3 * [bar.name for bar in one]


@asc.kernel(cores=1)
def loads(x: asc.In[asc.u8, 4, SIZE], apart: asc.i32):
    tiles = asc.buffer(asc.u8, 4, SIZE)
    for i in range(4):
        asc.copy(tiles[i], x[i])
        if apart:
            asc.barrier(asc.MTE2)


ROWS = {"x": np.zeros((4, SIZE), np.uint8)}


@pytest.mark.parametrize("apart, latencies", [(0, 1), (1, 4)])
def test_latencies_overlap_unless_a_barrier_parts_them(apart, latencies):
    got = time(loads, ROWS | {"apart": apart}, dma_ns=100)
    assert got == about(4 * SIZE / LOAD_RATE + latencies * 100)


def test_s_stalls_on_a_full_queue():
    def stalled(depth):
        bars = run(loads, ROWS | {"apart": 0}, queue_depth=depth).lanes[0, 0, "S"]
        return sum(bar.end - bar.start for bar in bars if bar.name == "queue full")

    assert (stalled(4), stalled(1)) == (0, about(3 * SIZE / LOAD_RATE))


@pytest.mark.parametrize("size", [0, 5, 64])
def test_a_padded_load_moves_only_its_source(size):
    @asc.kernel(cores=1)
    def padded(x: Bytes, size: asc.i32):
        tile = asc.buffer(asc.i32, 64)
        asc.copy(tile, x.view(asc.i32)[:size], pad=0)

    assert run(padded, X | {"size": size}).traffic()[0, 0, False] == 4 * size
