"""MoE dispatch: sends each token to the ranks that host its experts.

A rank's arrivals are packed in expand_x in the order (local expert, source rank, token, k), and
assist_info holds the last three of those. ep_recv_count is the running total of rows for each
(local expert, source rank). Rows past its last entry are left untouched.

A token crosses to a rank once, however many of its experts live there, and each route adds an
entry to a list. The receiver's cores cut the lists into equal parts and sort them by counting.
An id of -1 is padding, and is skipped. bs may differ by rank, and launches need no barrier
between ranks.
"""

import numpy as np
from common.moe import (
    BS,
    COUNT,
    EXPERTS,
    MAX_BS,
    MAX_EXPERTS,
    MAX_RANKS,
    MAX_ROWS,
    NOTE,
    PADDING,
    SLOTS,
    TILE,
    TOPK,
    H,
    T,
    count_routes,
    exchange,
    move_row,
    require_good_ids,
    rows_received,
    share_of,
    sum_over_cores,
)
from common.moe_cases import (
    SHAPES,
    TRAFFIC,
    first_rows,
    random_ids,
    random_rows,
    routing,
)
from common.moe_program import declare_program

import ascgen as asc

asc.constrain(asc.RANKS <= MAX_RANKS)

BATCH = 128  # entries of a list in UB at a time
PACK = 16  # entries that go to a rank in one copy
TEAMS = 8  # as many as a server has ranks: an Atlas A2 has a link to each

# Launches use the two sides in turn, as a fast rank may send while a slow one still reads.
# Within a side, each source has its own part.
INBOX = asc.window(T, 2, asc.RANKS, MAX_BS, H)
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
def send_tokens(x, expert_ids, side):
    """Each team of cores serves its own peers, so that no link waits for another."""
    staged = asc.buffer(T, SLOTS, TILE)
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
                row = INBOX.at(peer)[side, asc.rank(), token]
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
def spread_token(expand_x, rows, arrival, staged, loaded, stored, slot):
    """Queues one load of each tile, and a store to each of `rows`. Gives the next slot."""
    for start in range(0, H, TILE):
        size = min(TILE, H - start)
        stored[slot].wait()
        asc.copy(staged[slot, :size], arrival[start : start + size])
        loaded[slot].set()
        loaded[slot].wait()
        for index in range(len(rows)):
            asc.copy(expand_x[rows[index], start : start + size], staged[slot, :size])
        stored[slot].set()
        slot = (slot + 1) % SLOTS
    return slot


@asc.func
def place_arrivals(notes, side, next_row, expand_x, assist_info, segment_ends):
    """Moves the arrivals that this core counted to their rows."""
    staged = asc.buffer(T, SLOTS, TILE)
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
                    arrival, own = INBOX[side, source, token], rows[placed:after]
                    slot = spread_token(
                        expand_x, own, arrival, staged, loaded, stored, slot
                    )
                    placed = after
        # The core in whose share a list ends knows where all of that source's segments end.
        if length <= last and (first < length or asc.core() == 0):
            write_column(segment_ends[:, source : source + 1], next_row)
        first, last = first - length, last - length

    for each in range(SLOTS):
        stored[each].wait()
    asc.barrier()


@asc.kernel(cores=40)
def dispatch(
    x: asc.In[T, BS, H],
    expert_ids: asc.In[asc.i32, BS, TOPK],
    expand_x: asc.PartialOut[T, MAX_ROWS, H],
    assist_info: asc.PartialOut[asc.i32, MAX_ROWS, 3],
    ep_recv_count: asc.Out[asc.i32, EXPERTS * asc.RANKS],
    expert_token_nums: asc.Out[asc.i32, EXPERTS],
):
    """Gathers the tokens of this rank's experts. After a bad id, no rank writes an output."""
    verdicts = asc.workspace(asc.i64, asc.CORES)
    by_rank = asc.workspace(asc.i32, asc.CORES, asc.RANKS)
    by_expert = asc.workspace(asc.i32, asc.CORES, EXPERTS)
    next_entry = asc.buffer(asc.i32, asc.RANKS)
    sent = asc.buffer(asc.i32, asc.RANKS)
    notes = asc.buffer(asc.i64, asc.RANKS, NOTE)
    next_row = asc.buffer(asc.i32, EXPERTS)
    ids = expert_ids.reshape(BS * TOPK)
    segment_ends = ep_recv_count.reshape(EXPERTS, asc.RANKS)
    turn = asc.epoch()
    side = turn % 2

    with asc.profile("full_op"):
        with asc.profile("comm_only"):
            verdict = count_routes(ids, by_rank, next_entry, sent)
            if not verdict:
                send_routes(ids, next_entry, side)
                # A token goes to a rank once, whatever the ids are.
                with asc.distinct(INBOX):
                    send_tokens(x, expert_ids, side)
        verdict = exchange(
            turn, verdict, sent, notes, verdicts, DISPATCH_NOTES, DISPATCH_TURN
        )
        find_rows(verdict, notes, side, by_expert, next_row, expert_token_nums)
        if not verdict:
            # The counting gives each arrival a row of its own.
            with asc.distinct(expand_x, assist_info):
                place_arrivals(
                    notes, side, next_row, expand_x, assist_info, segment_ends
                )
    if asc.core() == 0:
        require_good_ids(verdict)


declare_program(
    dispatch,
    ["x", "expert_ids"],
    ["expand_x", "assist_info", "ep_recv_count", "expert_token_nums"],
)


def reference(inputs, experts, max_bs=None):
    outputs = routing([each["expert_ids"] for each in inputs], experts, max_bs)
    h, dtype = inputs[0]["x"].shape[1], inputs[0]["x"].dtype
    for own in outputs:
        own["expand_x"] = np.zeros((len(own["assist_info"]), h), dtype)
        valid = own["assist_info"][: own["ep_recv_count"][-1]]
        for row, (source, token, _) in enumerate(valid):
            own["expand_x"][row] = inputs[source]["x"][token]
    return outputs


def random_inputs(rng, sizes, h, topk, choices, dtype):
    return [
        {"x": random_rows(rng, len(ids), h, dtype), "expert_ids": ids}
        for ids in random_ids(rng, sizes, topk, choices)
    ]


def sound_case(inputs, experts, cores, max_bs=None):
    dims = {"experts_per_rank": experts} | ({"max_bs": max_bs} if max_bs else {})
    expect = reference(inputs, experts, max_bs)
    for own in expect:
        for name in "expand_x", "assist_info":
            own[name] = first_rows(own[name], own["ep_recv_count"][-1])
    return asc.Case(inputs, expect, dims=dims, cores=cores)


@dispatch.case(dtype=[asc.f16, asc.i32, asc.bf16])
def random_routes(rng, dtype):
    return sound_case(random_inputs(rng, [5, 3, 4], 20, 3, 6, dtype), 2, cores=4)


@dispatch.case(ranks=2, bs=4, h=32, topk=2, experts=2)
def even_load(rng, ranks, bs, h, topk, experts):
    """For ascgen trace, which can set these sizes."""
    inputs = random_inputs(rng, [bs] * ranks, h, topk, ranks * experts, asc.f16)
    return sound_case(inputs, experts, cores=40)


@dispatch.case(traffic=list(TRAFFIC))
def uneven_traffic(rng, traffic):
    sizes, choices = TRAFFIC[traffic]
    return sound_case(random_inputs(rng, sizes, 9, 2, choices, asc.f16), 2, cores=3)


@dispatch.case(shape=list(SHAPES))
def odd_sizes(rng, shape):
    sizes, h, topk, experts, cores = SHAPES[shape]
    inputs = random_inputs(rng, sizes, h, topk, len(sizes) * experts, asc.f16)
    return sound_case(inputs, experts, cores)


@dispatch.case()
def changing_batches(rng):
    inputs = random_inputs(rng, rng.integers(7, size=3), 9, 2, 6, asc.i32)
    return sound_case(inputs, 2, cores=int(rng.integers(1, 6)), max_bs=8)


@dispatch.case(expert=asc.only(6, -2))
def bad_ids(rng, expert):
    """Every rank refuses, and the next launch is sound."""
    bad, good = (random_inputs(rng, [4, 4, 4], 9, 2, 6, asc.f16) for _ in range(2))
    rank, token, k = rng.integers([3, 4, 2])
    bad[rank]["expert_ids"][token, k] = expert
    error = f"expert_ids[{token}, {k}] of rank {rank} must be from 0 to 5"
    return [
        asc.Case(
            bad,
            dims={"experts_per_rank": 2},
            cores=3,
            error=error,
            error_ranks=range(3),
            certain=True,
        ),
        sound_case(good, 2, cores=3),
    ]
