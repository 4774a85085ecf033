"""Kernels that wait for what never comes, when `silent` names a rank."""

import ascgen as asc

ARRIVED = asc.flags(asc.RANKS)


@asc.func
def greet(silent):
    if asc.rank() != silent and asc.core() == 0:
        for peer in range(asc.RANKS):
            asc.signal(ARRIVED.at(peer)[asc.rank()], asc.epoch(ARRIVED))


@asc.func
def await_all():
    total = 0
    for peer in range(asc.RANKS):
        total += asc.wait_until(ARRIVED[peer] >= asc.epoch(ARRIVED))  # the wait
    return total


@asc.kernel(cores=3)
def waits(silent: asc.i64, y: asc.Out[asc.i64, asc.CORES]):
    row = asc.buffer(asc.i32, 8)
    pending = asc.event(asc.V, asc.S)  # a core that gives up must not leave it set
    asc.fill(row, 1)
    pending.set()
    greet(silent)
    if asc.core() == 1:
        await_all()
    asc.sync_cores()  # the barrier
    pending.wait()
    asc.store(y[asc.core()], row[0])


@asc.kernel(cores=1)
def polls(silent: asc.i64, y: asc.Out[asc.i64, 1]):
    greet(silent)
    while asc.poll(ARRIVED[1]) < asc.epoch(ARRIVED):  # the loop
        pass
    asc.store(y[0], 7)


@asc.kernel(cores=1, sync="auto")
def loads(silent: asc.i64, y: asc.Out[asc.i64, 1]):
    greet(silent)
    seen = asc.buffer(asc.i64, 1)
    seen[0] = 0
    while seen[0] < asc.epoch(ARRIVED):  # the loads
        asc.copy(seen, ARRIVED[1:2], poll=True)
    asc.store(y[0], 7)
