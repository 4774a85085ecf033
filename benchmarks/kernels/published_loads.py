"""The loads whose timings the vendor publishes: all cores read a matrix of halves, tile by tile.

The source is data_copy, among the examples of asc-devkit. It loads every tile to the same 128 KiB
without waiting, which is a race. These kernels fill its two halves in turn. They wait only for
the half that they need, so MTE2 does not pause here either.
"""

import ascgen as asc

HALF = 32768  # elements


def narrow_loads(cores, rows, columns, tile_rows):
    """Each row of a tile has 128 bytes."""
    own, group = rows // cores // tile_rows, HALF // (64 * tile_rows)

    @asc.kernel(cores=cores)
    def loads(x: asc.In[asc.f16, rows // tile_rows, tile_rows, columns // 64, 64]):
        tiles = asc.buffer(asc.f16, 2, group, tile_rows, 64)
        loaded = asc.event(asc.MTE2, asc.S, slots=2)
        loaded[0].set()
        loaded[1].set()
        half = 0
        for row in range(asc.core() * own, (asc.core() + 1) * own):
            for first in range(0, columns // 64, group):
                dst, src = tiles[half], x[row, :, first : first + group]
                loaded[half].wait()
                for i in range(group):
                    asc.copy(dst[i], src[:, i])
                loaded[half].set()
                half = 1 - half
        loaded[0].wait()
        loaded[1].wait()

    return loads


def wide_loads(cores, rows, columns, ranges=1, passes=1):
    """Tiles of 64 rows of 2 KiB. The columns form `ranges`, and each is read `passes` times."""
    own, width = rows // cores, columns // ranges

    @asc.kernel(cores=cores)
    def loads(x: asc.In[asc.f16, rows // 64, 2, 32, columns]):
        tile = asc.buffer(asc.f16, 2, 32, 1024)
        loaded = asc.event(asc.MTE2, asc.S, slots=2)
        loaded[0].set()
        loaded[1].set()
        for left in range(0, columns, width):
            for _ in range(passes):
                for row in range(asc.core() * own // 64, (asc.core() + 1) * own // 64):
                    for start in range(left, left + width, 1024):
                        size = min(1024, columns - start)
                        for half in range(2):
                            loaded[half].wait()
                            piece = x[row, half, :, start : start + size]
                            asc.copy(tile[half, :, :size], piece)
                            loaded[half].set()
        loaded[0].wait()
        loaded[1].wait()

    return loads
