"""Two servers of two ranks swap rows by RDMA, with optional tensors and the cycle counter."""

import numpy as np

import ascgen as asc

N = asc.dim("n", min=1, max=1024)
OUTBOX = asc.window(asc.i32, N)
INBOX = asc.window(asc.i32, N)
ARRIVED = asc.flags(1)
TAKEN = asc.window(asc.i16, 1)
SIGNALS = 300
WORDS, STEPS = asc.window(asc.i64, SIGNALS), asc.flags(1)


@asc.kernel(cores=1, ranks_per_server=2)
def swap(
    x: asc.In[asc.i32, N],
    y: asc.Out[asc.i32, N],
    bias: asc.In[asc.i32, N] | None,
    place: asc.Out[asc.i64, 2] | None,
):
    start = asc.cycles()
    peer = (asc.rank() + 2) % 4
    row = asc.buffer(asc.i32, N)
    more = asc.buffer(asc.i32, N)
    asc.copy(row, x)
    if bias is not None:
        asc.copy(more, bias)
        asc.barrier()
        asc.add(row, row, more)
    asc.barrier()
    asc.copy(OUTBOX, row)
    asc.barrier()
    asc.rdma_put(INBOX.at(peer), OUTBOX)
    asc.rdma_signal(ARRIVED.at(peer)[0], asc.epoch())
    asc.wait_until(ARRIVED[0] >= asc.epoch())
    asc.copy(row, INBOX)
    asc.barrier()
    asc.copy(y, row)
    asc.rdma_signal(TAKEN.at(peer)[0], asc.epoch())
    asc.wait_until(TAKEN[0] >= asc.epoch())
    if place is not None:
        asc.store(place[0], asc.server())
        asc.store(place[1], int(asc.cycles() > start))


@asc.kernel(cores=2, ranks_per_server=2)
def burst(y: asc.Out[asc.i64, SIGNALS]):
    """The cores take turns on one queue, with more signals than there are slots."""
    peer = (asc.rank() + 2) % 4
    for turn in range(2):
        if asc.core() == turn:
            for i in range(turn * SIGNALS // 2, (turn + 1) * SIGNALS // 2):
                asc.rdma_signal(WORDS.at(peer)[i], asc.epoch() * SIGNALS + i)
        asc.sync_cores()
    if asc.core() == 0:
        asc.rdma_signal(STEPS.at(peer)[0], 2 * asc.epoch())
        asc.wait_until(STEPS[0] >= 2 * asc.epoch())
        for i in range(SIGNALS):
            y[i] = asc.poll(WORDS[i]) - asc.epoch() * SIGNALS
        asc.rdma_signal(STEPS.at(peer)[0], 2 * asc.epoch() + 1)
        asc.wait_until(STEPS[0] >= 2 * asc.epoch() + 1)


@burst.case()
def numbers(rng):
    return asc.Case([{}] * 4, [{"y": np.arange(SIGNALS)}] * 4)


@swap.case(n=[1, 1024], extras=[False, True])
def rows(rng, n, extras):
    x = rng.integers(0, 99, (4, n), np.int32)
    inputs = [{"x": row} for row in x]
    expect = [{"y": row + x[0] * extras} for row in np.roll(x, 2, axis=0)]
    for rank in range(4 * extras):
        inputs[rank] |= {"bias": x[0], "place": np.zeros(2, np.int64)}
        expect[rank]["place"] = np.array([rank // 2, 1])
    return asc.Case(inputs, expect)
