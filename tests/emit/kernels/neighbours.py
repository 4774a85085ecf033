"""Each rank reads its left neighbour's row, and writes it to its right neighbour. It declares no servers."""

import numpy as np

import ascgen as asc

WORDS = 8
SHOWN, INBOX = asc.window(asc.i32, WORDS), asc.window(asc.i32, WORDS)
READY, ARRIVED, TAKEN = asc.flags(1), asc.flags(1), asc.flags(1)


@asc.kernel(cores=1, sync="auto")
def pass_on(x: asc.In[asc.i32, WORDS], y: asc.Out[asc.i32, WORDS]):
    left, right = (asc.rank() - 1) % asc.RANKS, (asc.rank() + 1) % asc.RANKS
    row = asc.buffer(asc.i32, WORDS)
    asc.copy(row, x)
    asc.copy(SHOWN, row)
    asc.signal(READY.at(right)[0], asc.epoch())
    asc.wait_until(READY[0] >= asc.epoch())
    asc.copy(row, SHOWN.at(left))
    asc.copy(INBOX.at(right), row)
    asc.signal(ARRIVED.at(right)[0], asc.epoch())
    asc.wait_until(ARRIVED[0] >= asc.epoch())
    asc.copy(row, INBOX)
    asc.copy(y, row)
    asc.signal(TAKEN.at(left)[0], asc.epoch())
    asc.wait_until(TAKEN[0] >= asc.epoch())


@pass_on.case(ranks=[1, 3, 18])
def rows(rng, ranks):
    x = rng.integers(0, 99, (ranks, WORDS), np.int32)
    expected = np.roll(x, 2, axis=0)
    return asc.Case([{"x": row} for row in x], [{"y": row} for row in expected])
