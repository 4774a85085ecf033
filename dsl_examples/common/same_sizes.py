"""Compares a matrix's sizes between the ranks. Compiled hosts do not compare uniform dims."""

import ascgen as asc
from ascgen import lib

# Launches use the two sides in turn. No rank gets two launches ahead, since all meet in each.
SIZES = asc.flags(2, asc.RANKS, 2)
TOLD = asc.flags(asc.RANKS)


@asc.func
def other_sizes(rows, columns):
    """For each size, gives a rank's value that differs, or else this one. All vector cores call it.

    If any two ranks differ, every core of every rank learns it. Afterwards, all ranks have
    finished their earlier launches.
    """
    # Kernels of one file that call this share the flags, and so their turns.
    sizes = SIZES[asc.epoch(SIZES) % 2]
    for peer in range(asc.core(), asc.RANKS, asc.CORES):
        asc.signal(sizes.at(peer)[asc.rank(), 0], rows)
        asc.signal(sizes.at(peer)[asc.rank(), 1], columns)
    lib.sync_ranks(TOLD)
    other_rows, other_columns = rows, columns
    for peer in range(asc.RANKS):
        their_rows, their_columns = sizes[peer, 0], sizes[peer, 1]
        other_rows = their_rows if their_rows != rows else other_rows
        other_columns = their_columns if their_columns != columns else other_columns
    return other_rows, other_columns
