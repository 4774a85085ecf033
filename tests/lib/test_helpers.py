"""The helpers of ascgen.lib, each on its own."""

import numpy as np
import pytest
from support import reports, source_line, write_kernel

import ascgen as asc
from ascgen import lib
from ascgen.driver.loader import load

N, M = asc.dim("n"), asc.dim("m")
T = asc.dtype_var("T", asc.u8, asc.i32)
MET = asc.flags(asc.RANKS)
TERMS = asc.window(asc.f16, N)
NOTES = asc.window(asc.i32, asc.CORES, 16)


@asc.kernel(cores=5)
def parts(y: asc.Out[asc.i64, asc.CORES, M, 2], count: asc.i64, multiple: asc.i64):
    for row in range(M):
        start, stop = lib.share(count, multiple, row, M)
        asc.store(y[asc.core(), row, 0], start)
        asc.store(y[asc.core(), row, 1], stop)


@pytest.mark.parametrize("rows", [1, 3, 7])
@pytest.mark.parametrize("count, multiple", [(0, 1), (3, 1), (100, 8), (1000, 7)])
def test_shares_cover_each_row_once_and_are_even(count, multiple, rows):
    y = asc.simulate(parts, {}, m=rows, count=count, multiple=multiple)["y"]
    for row in y.swapaxes(0, 1):
        assert [i for part in row for i in range(*part)] == list(range(count))
    assert not (y[y < count] % multiple).any()
    pieces = (-((y[..., 0] - y[..., 1]) // multiple)).sum(axis=1)
    assert pieces.max() - pieces.min() <= 1


@asc.kernel(cores=1, sync="auto")
def moved(x: asc.In[T, 2, N], y: asc.Out[T, M]):
    lib.move(y, x)


@asc.kernel(cores=3)
def added(x: asc.In[asc.i32, N], y: asc.InOut[asc.i32, N]):
    if asc.core() > 0:
        lib.move(y, x, atomic="add")


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
@pytest.mark.parametrize("n", [0, 1, 8192, 25_001])
def test_move_takes_any_size_and_shape(n, dtype):
    x = np.random.default_rng(n).integers(0, 200, (2, n)).astype(dtype)
    assert np.array_equal(asc.simulate(moved, {"x": x}, m=2 * n)["y"], x.ravel())


def test_cores_may_add_to_the_same_elements():
    x = np.arange(9000, dtype=np.int32)
    assert np.array_equal(asc.simulate(added, {"x": x, "y": x})["y"], 3 * x)


@pytest.mark.parametrize("m", [9, 11])
def test_a_move_between_unequal_sizes_names_the_library_and_the_caller(m):
    (found,) = reports(moved, {"x": np.ones((2, 5), np.int32)}, m=m)
    assert (found.code, found.file) == ("out-of-bounds", "ascgen/lib/moves.py")
    assert "asc.copy(" in str(found) and found.help
    assert list(map(source_line, found.related)) == ["lib.move(y, x)"]


@asc.kernel(cores=3)
def neighbours(y: asc.Out[asc.i32, asc.CORES, 16]):
    note = asc.buffer(asc.i32, 16)
    asc.fill(note, 100 * lib.sync_ranks(MET) + 10 * asc.rank() + asc.core())
    asc.sync(asc.V, asc.MTE3)
    asc.copy(NOTES[asc.core()], note)
    lib.sync_ranks(MET)
    theirs = NOTES.at((asc.rank() + 1) % asc.RANKS)
    lib.move(y[asc.core()], theirs[(asc.core() + 1) % asc.CORES])


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2, 7])
def test_a_meeting_orders_every_core_of_every_rank_launch_after_launch(ranks):
    simulator = asc.Simulator(ranks=ranks)
    for meeting in 1, 3, 5:
        for rank, output in enumerate(simulator.launch(neighbours, [{}] * ranks)):
            first = 100 * meeting + 10 * ((rank + 1) % ranks)
            assert output["y"][:, 0].tolist() == [first + 1, first + 2, first]


@asc.kernel(cores=1)
def summed(x: asc.In[asc.f16, N], y: asc.Out[asc.f16, N]):
    lib.move(TERMS, x)
    lib.sync_ranks(MET)
    lib.sum_ranks(y, TERMS)


def test_a_sum_is_wide_in_rank_order_and_keeps_the_sign_of_zero():
    x = np.array(
        [[2048, 6e4, 32768, -0.0], [1, 6e4, 2**-14, -0.0], [1, -6e4, -32768, -0.0]],
        np.float16,
    )
    wanted = np.array([2050, 6e4, 0, -0.0], np.float16)
    for output in asc.simulate(summed, [{"x": row} for row in x]):
        assert output["y"].tobytes() == wanted.tobytes()


def test_the_ir_names_the_library_wherever_it_is_installed(tmp_path):
    source = """
    from ascgen import lib

    @asc.kernel(cores=1)
    def k(x: asc.In[asc.f32, 9], y: asc.Out[asc.f32, 9]):
        lib.move(y, x)
    """
    with load(str(write_kernel(tmp_path, source))) as compiled:
        assert '"ascgen/lib/moves.py"' in compiled.text


PEERS_MET = asc.flags(asc.CORES, asc.RANKS)


@asc.kernel(cores=2, sync="auto")
def passed_right(x: asc.In[asc.i32, asc.CORES, 16], y: asc.Out[asc.i32, asc.CORES, 16]):
    lib.move(NOTES.at((asc.rank() + 1) % asc.RANKS)[asc.core()], x[asc.core()])
    lib.sync_peers(PEERS_MET)
    lib.move(y[asc.core()], NOTES[asc.core()])
    lib.sync_peers(PEERS_MET)


@pytest.mark.parametrize("ranks", [1, 3])
def test_sync_peers_orders_one_core_of_every_rank_in_every_launch(ranks):
    simulator = asc.Simulator(ranks=ranks)
    for x in np.arange(3 * ranks * 32, dtype=np.int32).reshape(3, ranks, 2, 16):
        outputs = simulator.launch(passed_right, [{"x": own} for own in x])
        assert np.array_equal([own["y"] for own in outputs], np.roll(x, 1, axis=0))


@asc.kernel(cores=2, sync="auto")
def passed_across(x: asc.In[asc.i32, 2, 16], y: asc.Out[asc.i32, 2, 16]):
    lib.move(NOTES[asc.core()], x[asc.core()])
    lib.sync_peers(PEERS_MET)
    lib.move(y[asc.core()], NOTES[1 - asc.core()])


def test_sync_peers_waits_for_no_other_core_of_the_rank():
    found = reports(passed_across, {"x": np.ones((2, 16), np.int32)})
    assert "core-race" in {each.code for each in found}


@asc.kernel(cores=1)
def summed_from(x: asc.In[asc.f16, N], y: asc.Out[asc.f16, N], first: asc.i32):
    lib.move(TERMS, x)
    lib.sync_ranks(MET)
    lib.sum_ranks(y, TERMS, first)
    lib.sync_ranks(MET)


@pytest.mark.parametrize("first, kept", [(0, False), (1, False), (2, True), (5, True)])
def test_sum_ranks_starts_at_the_rank_that_is_given(first, kept):
    """In f32, the small term survives only if the large ones cancel before it comes."""
    terms = np.float16([[32768], [2.0**-14], [-32768]])
    inputs = [{"x": own, "first": first} for own in terms]
    sums = [own["y"][0] for own in asc.simulate(summed_from, inputs)]
    assert sums == [terms[1, 0] * kept] * 3
