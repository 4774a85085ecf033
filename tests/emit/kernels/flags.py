"""Each way to tell a peer that a row has come. Rank 0 sends, and rank 1 keeps what it reads."""

import numpy as np

import ascgen as asc

WORDS = 8
INBOX = asc.window(asc.i32, WORDS)
ARRIVED, TAKEN, PASSED_ON = asc.flags(1), asc.flags(1), asc.flags(1)
COUNT = asc.window(asc.i32, 16)
Sent, Kept = asc.In[asc.i32, WORDS], asc.InOut[asc.i32, WORDS]


@asc.func
def send(x):
    row = asc.buffer(asc.i32, WORDS)
    asc.copy(row, x)
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(INBOX.at(1), row)


@asc.func
def finish(y, flag):
    if asc.rank() == 0:
        asc.wait_until(TAKEN[0] >= asc.epoch())
    elif asc.core() == 0:
        row = asc.buffer(asc.i32, WORDS)
        asc.wait_until(flag[0] >= asc.epoch())
        asc.copy(row, INBOX)
        asc.barrier()
        asc.copy(y, row)
        asc.signal(TAKEN.at(0)[0], asc.epoch())


@asc.kernel(cores=1)
def by_signal(x: Sent, y: Kept):
    if asc.rank() == 0:
        send(x)
        asc.sync(asc.MTE3, asc.S)
        asc.signal(ARRIVED.at(1)[0], asc.epoch())
    finish(y, ARRIVED)


@asc.kernel(cores=1)
def by_store(x: Sent, y: Kept):
    if asc.rank() == 0:
        send(x)
        asc.barrier(asc.MTE3)
        asc.store(ARRIVED.at(1)[0], asc.epoch())
    finish(y, ARRIVED)


@asc.kernel(cores=1)
def by_atomic_copy(x: Sent, y: Kept):
    one = asc.buffer(asc.i32, 1)
    one[0] = 1
    if asc.rank() == 0:
        send(x)
        asc.barrier()
        asc.copy(COUNT.at(1)[:1], one, atomic="add")
    finish(y, COUNT)


@asc.kernel(cores=2)
def by_sync_cores(x: Sent, y: Kept):
    if asc.rank() == 0:
        if asc.core() == 1:
            send(x)
        asc.sync_cores()
        if asc.core() == 0:
            asc.signal(ARRIVED.at(1)[0], asc.epoch())
    finish(y, ARRIVED)


@asc.kernel(cores=2)
def by_scalar_store(x: Sent, y: Kept):
    """To the other core, which tells the peer."""
    if asc.rank() == 0 and asc.core() == 1:
        send(x)
        asc.sync(asc.MTE3, asc.S)
        PASSED_ON[0] = asc.epoch()
        asc.flush(PASSED_ON[0])
    elif asc.rank() == 0:
        asc.wait_until(PASSED_ON[0] >= asc.epoch())
        asc.signal(ARRIVED.at(1)[0], asc.epoch())
    finish(y, ARRIVED)


@asc.kernel(cores=1)
def by_a_later_launch(x: Sent, y: Kept):
    """Nobody reads the row yet."""
    if asc.rank() == 0:
        send(x)
    else:
        for i in range(WORDS):
            y[i] = x[i]


def rows(rng):
    """Many, since a busy machine can make the receiver too slow to see an old row."""
    for x in rng.integers(1, 999, (24, WORDS), np.int32):
        yield asc.Case([{"x": x, "y": 0 * x}] * 2, [{"y": 0 * x}, {"y": x}])
