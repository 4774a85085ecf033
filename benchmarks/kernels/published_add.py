"""The add whose timings the vendor publishes: 8192 x 8192 halves, with whole rows for each core.

The source is add_high_performance, among the examples of asc-devkit.
"""

import ascgen as asc

SIDE = 8192


def published_add(tile, slots):
    @asc.kernel
    def add(
        x: asc.In[asc.f16, SIDE * SIDE],
        y: asc.In[asc.f16, SIDE * SIDE],
        z: asc.Out[asc.f16, SIDE * SIDE],
    ):
        a = asc.buffer(asc.f16, slots, tile)
        b = asc.buffer(asc.f16, slots, tile)
        total = asc.buffer(asc.f16, slots, tile)
        added = asc.event(asc.V, asc.MTE2, slots=slots)
        stored = asc.event(asc.MTE3, asc.V, slots=slots)
        for each in range(slots):
            added[each].set()
            stored[each].set()

        rows, spare = SIDE // asc.CORES, SIDE % asc.CORES
        first = SIDE * (asc.core() * rows + min(asc.core(), spare))
        last = first + SIDE * (rows + 1 if asc.core() < spare else rows)
        slot = 0
        for start in range(first, last, tile):
            size = min(tile, last - start)
            added[slot].wait()
            asc.copy(a[slot, :size], x[start : start + size])
            asc.copy(b[slot, :size], y[start : start + size])
            asc.sync(asc.MTE2, asc.V)
            stored[slot].wait()
            asc.add(total[slot, :size], a[slot, :size], b[slot, :size])
            added[slot].set()
            asc.sync(asc.V, asc.MTE3)
            asc.copy(z[start : start + size], total[slot, :size])
            stored[slot].set()
            slot = (slot + 1) % slots

        for each in range(slots):
            added[each].wait()
            stored[each].wait()

    return add
