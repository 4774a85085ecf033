"""Large arrays of a case are copied and compared in blocks, with the same results."""

import tracemalloc

import numpy as np
import pytest

from ascgen.driver.running.compare import Mismatch, compare
from ascgen.driver.running.large_arrays import BLOCK, blocks, copied

SHAPES = [(), (0, 3), (BLOCK + 1,), (7, BLOCK // 3), (2, 2, BLOCK + 5)]


@pytest.mark.parametrize("shape", SHAPES)
def test_blocks_cover_an_array_once(shape):
    counts = np.zeros(shape, np.int8)
    for at in blocks(shape):
        assert counts[at].size <= BLOCK
        counts[at] += 1
    assert (counts == 1).all()


@pytest.mark.parametrize("order", "CF")
def test_a_copy_keeps_negative_zeros_and_shares_nothing(order):
    array = np.zeros((6, BLOCK // 2), np.float16, order)
    array[2, 5], array[5, -1] = -0.0, 3
    before, copy = array.tobytes(), copied(array)
    array[:] = 1
    assert copy.tobytes() == before


@pytest.mark.parametrize("hole", [False, True])
def test_a_copy_keeps_the_mask(hole):
    array = np.ma.masked_all((6, BLOCK // 2), np.int8)
    array[:2] = 7
    if hole:
        array[5, -1] = 9
    before, copy = array.mask.copy(), copied(array)
    array[:] = 1
    assert np.array_equal(copy.mask, before)
    assert copy.sum() == 7 * BLOCK + 9 * hole


def test_one_wrong_element_among_masked_blocks_is_found():
    actual = np.zeros((40, BLOCK // 2), np.float16)
    wanted = np.ma.masked_all_like(actual)
    wanted[0], wanted[37, 9], wanted[39, 1] = 0, 2, 2
    tracemalloc.start()
    with pytest.raises(Mismatch, match=rf"y\[37, 9\] .* \(2 of {actual.size} "):
        compare("y", {"y": actual}, wanted, 0, 0, "")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * actual.nbytes  # one copy in f64 would be twice that
