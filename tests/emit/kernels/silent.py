"""Kernels that wait for what never comes, when `silent` names a rank."""

import numpy as np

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
    pending = asc.event(asc.V, asc.MTE3)
    pending.set()
    greet(silent)
    if asc.core() == 1:
        await_all()
    asc.sync_cores()  # the barrier
    pending.wait()
    asc.store(y[asc.core()], asc.epoch(ARRIVED))


@asc.kernel(cores=1)
def polls(silent: asc.i64, y: asc.Out[asc.i64, 1]):
    greet(silent)
    while asc.poll(ARRIVED[1]) < asc.epoch(ARRIVED):  # the loop
        pass
    asc.store(y[0], 7)


@polls.case()
def all_come(rng):
    return asc.Case([{"silent": -1}] * 2, [{"y": np.array([7])}] * 2)
