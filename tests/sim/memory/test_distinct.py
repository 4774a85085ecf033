"""The interpreter checks asc.distinct in program order."""

import numpy as np
import pytest
from sim.harness import In8, clean, trips

import ascgen as asc

Table = asc.InOut[asc.i32, 32, 8]
BOX = asc.window(asc.i32, 2, 8)


def given(*ids):
    return {"x": np.resize(np.int32(ids), 8), "y": np.zeros((32, 8), np.int32)}


@asc.kernel(cores=1)
def count(x: In8, y: Table):
    row = asc.buffer(asc.i32, 8)
    with asc.distinct(y):
        for i in range(3):
            asc.copy(row, y[x[i]])
            asc.barrier()
            asc.add(row, row, 1)
            asc.barrier()
            asc.copy(y[x[i]], row)
            asc.barrier()


def test_a_row_may_be_read_and_then_written():
    assert [row[0] for row in clean(count, given(2, 0, 3))[:4]] == [1, 0, 1, 1]


def test_sync_does_not_excuse_a_repeated_row():
    lines = "with asc.distinct(y):", "asc.copy(row, y[x[i]])", "asc.copy(y[x[i]], row)"
    found = trips(count, given(2, 0, 2), ("not-distinct", *lines))
    assert found.message.startswith("y[2, 0:8] is used again after it was written")


@pytest.mark.parametrize("second", [15, 16])
def test_a_strided_copy_counts_with_each_of_its_rows(second):
    @asc.kernel(cores=1)
    def columns(x: In8, y: Table):
        part = asc.buffer(asc.i32, 16, 4)
        asc.fill(part, 1)
        asc.barrier()
        with asc.distinct(y):
            asc.copy(y[:16, :4], part)
            asc.barrier()
            asc.copy(y[:16, 4:], part)
            asc.barrier()
            asc.copy(y[x[0] : x[0] + 16, 3:7], part)

    if second == 16:
        assert np.sum(clean(columns, given(second))) == 3 * 16 * 4
    else:
        with pytest.raises(asc.HazardError, match=r"y\[15, 3:4\] is used again"):
            asc.simulate(columns, given(second))


def test_adds_may_repeat_but_not_be_read():
    @asc.kernel(cores=1)
    def adds(x: In8, y: Table):
        with asc.distinct(y):
            for i in range(2):
                asc.store(y[x[i], 0], 1, atomic="add")
            asc.barrier()
            asc.store(y[31, 0], y[x[2], 0])

    assert clean(adds, given(4, 4, 8))[4][0] == 2
    with pytest.raises(asc.HazardError, match="first added to here"):
        asc.simulate(adds, given(4, 4, 4))


def test_an_inner_block_does_not_end_the_outer_one():
    @asc.func
    def mark(row):
        with asc.distinct(row):
            asc.store(row[0], 1)
            asc.barrier()
            return

    @asc.kernel(cores=1)
    def marks(x: In8, y: Table):
        mark(y[x[0]])
        mark(y[x[0]])
        with asc.distinct(y):
            mark(y[x[0]])
            mark(y[x[1]])

    assert np.sum(clean(marks, given(0, 1))) == 2
    with pytest.raises(asc.HazardError, match="not-distinct"):
        asc.simulate(marks, given(1, 1))


def test_each_ranks_copy_has_bytes_of_its_own():
    @asc.kernel(cores=1)
    def spread(x: In8, y: Table):
        with asc.distinct(BOX):
            for i in range(2):
                asc.store(BOX.at(x[i])[asc.rank(), 0], 1)

    clean(spread, [[given(0, 1)] * 2])
    with pytest.raises(asc.HazardError, match=r"BOX\[0, 0:1\] of rank 1 is used again"):
        asc.simulate(spread, [given(1, 1), given(0, 1)])


def test_the_source_of_an_rdma_write_is_a_use():
    @asc.kernel(cores=1, ranks_per_server=1)
    def put(x: In8, y: Table):
        with asc.distinct(BOX):
            asc.store(BOX[0, 0], 1)
            asc.barrier()
            asc.rdma_put(BOX.at(1 - asc.rank())[1], BOX[0])

    with pytest.raises(asc.HazardError, match="read here, by the NIC"):
        asc.simulate(put, [given(0)] * 2)
