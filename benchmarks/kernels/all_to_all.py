"""Each rank sends rows to every other rank, one transfer and one signal for each row."""

import ascgen as asc

ROWS = asc.dim("rows", min=1, max=64)
WIDTH = 128  # 512 bytes
INBOX = asc.window(asc.f32, asc.RANKS, ROWS, WIDTH)
ARRIVED = asc.flags(asc.RANKS, ROWS)


@asc.kernel(cores=1)
def all_to_all(
    x: asc.In[asc.f32, asc.RANKS, ROWS, WIDTH],
    y: asc.PartialOut[asc.f32, asc.RANKS, ROWS, WIDTH],
):
    staged = asc.buffer(asc.f32, WIDTH)
    received = asc.buffer(asc.f32, ROWS, WIDTH)
    me = asc.rank()
    for step in range(1, asc.RANKS):
        peer = (me + step) % asc.RANKS
        for row in range(ROWS):
            asc.copy(staged, x[peer, row])
            asc.sync(asc.MTE2, asc.MTE3)
            asc.copy(INBOX.at(peer)[me, row], staged)
            asc.sync(asc.MTE3, asc.S)
            asc.signal(ARRIVED.at(peer)[me, row], 1)
    for step in range(1, asc.RANKS):
        source = (me - step) % asc.RANKS
        for row in range(ROWS):
            asc.wait_until(ARRIVED[source, row] == 1)
        asc.copy(received, INBOX[source])
        asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(y[source], received)
        asc.sync(asc.MTE3, asc.MTE2)
