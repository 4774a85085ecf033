"""Two kernels that do little, so that a launch costs what its ranks and cores cost."""

import ascgen as asc

WIDTH = 8
INBOX = asc.window(asc.i32, asc.CORES, WIDTH)
ARRIVED = asc.flags(asc.CORES)


@asc.kernel
def alone(y: asc.Out[asc.i32, asc.CORES, WIDTH]):
    """Each core writes the number of its rank."""
    row = asc.buffer(asc.i32, WIDTH)
    asc.fill(row, asc.rank())
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y[asc.core()], row)


@asc.kernel
def ring(y: asc.Out[asc.i32, asc.CORES, WIDTH]):
    """Each core gets the number of the rank before its own, from that rank."""
    core, right = asc.core(), (asc.rank() + 1) % asc.RANKS
    row = asc.buffer(asc.i32, WIDTH)
    asc.fill(row, asc.rank())
    asc.sync(asc.V, asc.MTE3)
    asc.copy(INBOX.at(right)[core], row)
    asc.sync(asc.MTE3, asc.S)
    asc.signal(ARRIVED.at(right)[core], asc.epoch())
    asc.wait_until(ARRIVED[core] >= asc.epoch())
    asc.copy(row, INBOX[core])
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(y[core], row)
