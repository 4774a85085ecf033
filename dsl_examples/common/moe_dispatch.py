"""The phases of classic MoE dispatch, for rows of any dtype.

A token crosses to a rank once, however many of its experts live there, and each route adds an
entry to a list. The receiver's cores cut the lists into equal parts and sort them by counting.
"""

import ascgen as asc
from common.moe import (
    BS,
    COUNT,
    EXPERTS,
    MAX_BS,
    MAX_EXPERTS,
    MAX_RANKS,
    NOTE,
    PADDING,
    SLOTS,
    TILE,
    TOPK,
    H,
    count_routes,
    exchange,
    move_row,
    require_good_ids,
    rows_received,
    share_of,
    sum_over_cores,
)

asc.constrain(asc.RANKS <= MAX_RANKS)

BATCH = 128  # entries of a list in UB at a time
PACK = 16  # entries that go to a rank in one copy
TEAMS = 8  # as many as a server has ranks: an Atlas A2 has a link to each

# Launches use the two sides in turn, as a fast rank may send while a slow one still reads.
# Within a side, each source has its own part. An inbox is laid out in the same way.
# An entry is route * MAX_EXPERTS + local expert. A list is in the order of its routes.
LISTS = asc.window(asc.i64, 2, asc.RANKS, MAX_BS * TOPK)
DISPATCH_NOTES = asc.window(asc.i64, 2, asc.RANKS, NOTE)
DISPATCH_TURN = asc.flags(asc.RANKS)


@asc.func
def send_entries(entries, peer, next_entry, side):
    start = next_entry[peer]
    stop = start + len(entries)
    next_entry[peer] = stop
    asc.copy(LISTS.at(peer)[side, asc.rank(), start:stop], entries)


@asc.func
def send_routes(ids, next_entry, side):
    """Adds this core's share of the routes to the lists, after those of earlier cores."""
    # GM serves 512 bytes at a time, so a pack of entries costs a link no more than one does.
    packs = asc.buffer(asc.i64, asc.RANKS, PACK)
    filled = asc.buffer(asc.i32, asc.RANKS)
    asc.fill(filled, 0)
    asc.sync(asc.V, asc.S)
    first, last = share_of(len(ids))
    for route in range(first, last):
        expert = ids[route]
        if expert == PADDING:
            continue
        peer = expert // EXPERTS
        count = filled[peer]
        if count == PACK:
            asc.sync(asc.S, asc.MTE3)
            send_entries(packs[peer], peer, next_entry, side)
            asc.sync(asc.MTE3, asc.S)
            count = 0
        packs[peer, count] = route * MAX_EXPERTS + expert - peer * EXPERTS
        filled[peer] = count + 1
    asc.sync(asc.S, asc.MTE3)
    # Each core starts at another peer, so that all links are in use at once.
    for step in range(asc.RANKS):
        peer = (asc.core() + step) % asc.RANKS
        send_entries(packs[peer, : filled[peer]], peer, next_entry, side)
    asc.barrier()


@asc.func
def send_tokens(x, expert_ids, inbox, side):
    """Each team of cores serves its own peers, so that no link waits for another."""
    staged = asc.buffer(x.dtype, SLOTS, TILE)
    last_token = asc.buffer(asc.i32, asc.RANKS)
    loaded = asc.event(asc.MTE2, asc.MTE3, slots=SLOTS)
    stored = asc.event(asc.MTE3, asc.MTE2, slots=SLOTS)
    for each in range(SLOTS):
        stored[each].set()
    asc.fill(last_token, -1)
    asc.sync(asc.V, asc.S)

    teams = min(asc.RANKS, asc.CORES, TEAMS)
    member, team = asc.core() // teams, asc.core() % teams
    slot = 0
    for token in range(member, BS, asc.cdiv(asc.CORES - team, teams)):
        for k in range(TOPK):
            peer = expert_ids[token, k] // EXPERTS
            # That leaves out padding, and a bad id that this core has not heard of.
            is_own = 0 <= peer < asc.RANKS and peer % teams == team
            if is_own and last_token[peer] != token:
                last_token[peer] = token
                row = inbox.at(peer)[side, asc.rank(), token]
                slot = move_row(row, x[token], staged, loaded, stored, slot)

    for each in range(SLOTS):
        stored[each].wait()
    asc.barrier()


@asc.func
def load_entries(entries, side, source, start, stop):
    """Loads as much of a list's [start:stop] as fits, once all earlier work is done."""
    count = min(BATCH, stop - start)
    asc.copy(entries[:count], LISTS[side, source, start : start + count])
    asc.barrier()
    return count


@asc.func
def count_arrivals(notes, arrivals, side, counts):
    """Counts by expert this core's share of the lists, which it takes as laid end to end."""
    entries = asc.buffer(asc.i64, BATCH)
    asc.fill(counts, 0)
    asc.sync(asc.V, asc.S)
    first, last = share_of(arrivals)
    for source in range(asc.RANKS):
        length = notes[source, COUNT]
        stop = min(last, length)
        for start in range(max(first, 0), stop, BATCH):
            count = load_entries(entries, side, source, start, stop)
            for index in range(count):
                expert = entries[index] % MAX_EXPERTS
                counts[expert] += 1
        first, last = first - length, last - length


@asc.func
def find_rows(verdict, notes, side, table, next_row, expert_token_nums):
    """Finds the row of expand_x for this core's first arrival at each expert."""
    counts = asc.buffer(asc.i32, EXPERTS)
    totals = asc.buffer(asc.i32, EXPERTS)
    # After a bad id there are no lists to count. The cores still meet, in the sum.
    count_arrivals(notes, 0 if verdict else rows_received(notes), side, counts)
    sum_over_cores(counts, table, next_row, totals)
    if asc.core() == 0 and not verdict:
        asc.copy(expert_token_nums, totals)
    rows = 0
    for expert in range(EXPERTS):
        next_row[expert] += rows
        rows += totals[expert]
    asc.barrier()


@asc.func
def write_column(column, values):
    # A strided store takes each of its pieces from a block of its own.
    spread = asc.buffer(asc.i32, EXPERTS, 1)
    for expert in range(EXPERTS):
        spread[expert, 0] = values[expert]
    asc.sync(asc.S, asc.MTE3)
    asc.copy(column, spread)
    asc.sync(asc.MTE3, asc.S)


@asc.func
def spread_token(output, rows, arrival, staged, loaded, stored, slot):
    """Queues one load of each tile, and a store to each of `rows`. Gives the next slot."""
    for start in range(0, output.shape[1], TILE):
        size = min(TILE, output.shape[1] - start)
        stored[slot].wait()
        asc.copy(staged[slot, :size], arrival[start : start + size])
        loaded[slot].set()
        loaded[slot].wait()
        for index in range(len(rows)):
            asc.copy(output[rows[index], start : start + size], staged[slot, :size])
        stored[slot].set()
        slot = (slot + 1) % SLOTS
    return slot


@asc.func
def place_arrivals(
    notes, inbox, side, next_row, expand_x, tails, assist_info, segment_ends
):
    """Moves the arrivals that this core counted to their rows."""
    staged = asc.buffer(inbox.dtype, SLOTS, TILE)
    entries = asc.buffer(asc.i64, BATCH)
    triples = asc.buffer(asc.i32, BATCH, 3)
    rows = asc.buffer(asc.i32, BATCH)
    loaded = asc.event(asc.MTE2, asc.MTE3, slots=SLOTS)
    stored = asc.event(asc.MTE3, asc.MTE2, slots=SLOTS)
    for each in range(SLOTS):
        stored[each].set()

    slot = 0
    first, last = share_of(rows_received(notes))
    for source in range(asc.RANKS):
        length = notes[source, COUNT]
        stop = min(last, length)
        for start in range(max(first, 0), stop, BATCH):
            count = load_entries(entries, side, source, start, stop)
            placed = 0
            for index in range(count):
                route = entries[index] // MAX_EXPERTS
                expert = entries[index] % MAX_EXPERTS
                token, row = route // TOPK, next_row[expert]
                next_row[expert] = row + 1
                rows[index] = row
                triples[index, 0] = source
                triples[index, 1] = token
                triples[index, 2] = route - token * TOPK
                asc.sync(asc.S, asc.MTE3)
                asc.copy(assist_info[row], triples[index])
                # A token's routes follow each other in the list, and share one load.
                after, next_token = index + 1, (token + 1) * TOPK * MAX_EXPERTS
                if after == count or entries[after] >= next_token:
                    arrival, own = inbox[side, source, token], rows[placed:after]
                    slot = spread_token(
                        expand_x, own, arrival, staged, loaded, stored, slot
                    )
                    if tails is not None:
                        slot = spread_token(
                            tails, own, arrival[H:], staged, loaded, stored, slot
                        )
                    placed = after
        # The core in whose share a list ends knows where all of that source's segments end.
        if length <= last and (first < length or asc.core() == 0):
            write_column(segment_ends[:, source : source + 1], next_row)
        first, last = first - length, last - length

    for each in range(SLOTS):
        stored[each].wait()
    asc.barrier()


@asc.func
def dispatch_rows(
    x,
    expert_ids,
    inbox,
    expand_x,
    tails,
    assist_info,
    ep_recv_count,
    expert_token_nums,
    verdicts,
    by_rank,
    by_expert,
):
    """Sends the rows of x, and places those that arrive.

    expand_x gets the first h elements of a row, and tails, unless it is None, gets the rest.
    The cores meet before they read x, so any of them may have written it.
    """
    next_entry = asc.buffer(asc.i32, asc.RANKS)
    sent = asc.buffer(asc.i32, asc.RANKS)
    notes = asc.buffer(asc.i64, asc.RANKS, NOTE)
    next_row = asc.buffer(asc.i32, EXPERTS)
    ids = expert_ids.reshape(BS * TOPK)
    segment_ends = ep_recv_count.reshape(EXPERTS, asc.RANKS)
    # Kernels of one file that share these phases share their flags too, and so their turns.
    turn = asc.epoch(DISPATCH_TURN)
    side = turn % 2

    with asc.profile("full_op"):
        with asc.profile("comm_only"):
            verdict = count_routes(ids, by_rank, next_entry, sent)
            if not verdict:
                send_routes(ids, next_entry, side)
                # A token goes to a rank once, whatever the ids are.
                with asc.distinct(inbox):
                    send_tokens(x, expert_ids, inbox, side)
        verdict = exchange(
            turn, verdict, sent, notes, verdicts, DISPATCH_NOTES, DISPATCH_TURN
        )
        find_rows(verdict, notes, side, by_expert, next_row, expert_token_nums)
        if not verdict:
            # The counting gives each arrival a row of its own.
            with asc.distinct(expand_x, assist_info):
                place_arrivals(
                    notes,
                    inbox,
                    side,
                    next_row,
                    expand_x,
                    tails,
                    assist_info,
                    segment_ends,
                )
    if asc.core() == 0:
        require_good_ids(verdict)
