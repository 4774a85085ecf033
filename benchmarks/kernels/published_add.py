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


def scalar_add(tiles):
    """The first `tiles` tiles of the same sum, on one core, and element by element on S."""
    tile = 4096

    @asc.kernel(cores=1)
    def add(
        x: asc.In[asc.f16, tiles, tile],
        y: asc.In[asc.f16, tiles, tile],
        z: asc.Out[asc.f16, tiles, tile],
    ):
        a, b = asc.buffer(asc.f16, tile), asc.buffer(asc.f16, tile)
        total = asc.buffer(asc.f16, tile)
        for row in range(tiles):
            asc.copy(a, x[row])
            asc.copy(b, y[row])
            asc.barrier()
            for i in range(tile):
                total[i] = a[i] + b[i]
            asc.barrier()
            asc.copy(z[row], total)

    return add
