"""What MoE dispatch and combine share: sizes, counting, and the exchange of notes.

Expert g lives on rank g // experts_per_rank. A route is one entry of expert_ids that
is not padding, and is numbered token * topk + k.
"""

import ascgen as asc

MAX_EXPERTS = 1024  # on one rank
MAX_RANKS = 1024  # UB holds a note for each
PADDING = -1  # an entry of expert_ids that names no expert

T = asc.dtype_var("T", asc.i32, asc.f16, asc.bf16)
BS = asc.dim("bs")
H = asc.dim("h", min=1)
TOPK = asc.dim("topk", min=1)
EXPERTS = asc.dim("experts_per_rank", min=1, max=MAX_EXPERTS, uniform=True)
MAX_BS = asc.dim("max_bs", default=BS)
MAX_ROWS = asc.RANKS * MAX_BS * TOPK
# The outputs count rows in i32.
asc.constrain(BS <= MAX_BS, MAX_ROWS < 2**31)

TILE = 8192  # elements of a row in one copy
SLOTS = 3
COLUMNS = 256  # of a table of counts, summed at a time

# The note that one rank sends another: its verdict, its routes to that rank, its bs, and its experts.
VERDICT, COUNT, TOKENS, HOSTED = 0, 1, 2, 3
NOTE = 4

# A verdict is 0, or one of these with the rank and the entry at fault.
BAD_EXPERT, BAD_COUNT, BAD_TOTAL, BAD_ROUTE, MISPLACED, REPEATED = 1, 2, 3, 4, 5, 6
OTHER_EXPERTS = 7  # its entry is that rank's experts_per_rank
FAULTS = 8


@asc.func
def blame_rank(fault, rank, entry):
    return (entry * asc.RANKS + rank) * FAULTS + fault


@asc.func
def blame(fault, entry):
    return blame_rank(fault, asc.rank(), entry)


@asc.func
def explain(verdict):
    """The fault, the rank and the entry that a verdict names."""
    place = verdict // FAULTS
    return verdict % FAULTS, place % asc.RANKS, place // asc.RANKS


@asc.func
def require_good_ids(verdict):
    fault, culprit, route = explain(verdict)
    asc.require(
        fault != OTHER_EXPERTS,
        f"experts_per_rank is {route} on rank {culprit}, but not on rank 0",
    )
    asc.require(
        fault != BAD_EXPERT,
        f"expert id out of range: expert_ids[{route // TOPK}, {route % TOPK}] of rank "
        f"{culprit} must be from 0 to {asc.RANKS * EXPERTS - 1}, or -1 for padding",
    )


@asc.func
def share_of(count):
    """This core's part of range(count)."""
    return count * asc.core() // asc.CORES, count * (asc.core() + 1) // asc.CORES


@asc.func
def sum_over_cores(counts, table, earlier, total):
    """Adds up the cores' counts: those of the cores before this one, and those of all."""
    rows = asc.buffer(asc.i32, asc.CORES, COLUMNS)
    asc.sync(asc.S, asc.MTE3)
    asc.copy(table[asc.core()], counts)
    asc.sync_cores()
    for start in range(0, len(counts), COLUMNS):
        width = min(COLUMNS, len(counts) - start)
        running = total[start : start + width]
        asc.copy(rows[:, :width], table[:, start : start + width])
        asc.fill(running, 0)
        asc.barrier()
        for other in range(asc.CORES):
            if earlier is not None and other == asc.core():
                asc.add(earlier[start : start + width], running, 0)
                asc.barrier(asc.V)
            asc.add(running, running, rows[other, :width])
            asc.barrier(asc.V)
        asc.barrier()


@asc.func
def count_routes(ids, table, earlier, total):
    """Counts the routes to each rank, and gives the verdict on this core's share of them."""
    counts = asc.buffer(asc.i32, asc.RANKS)
    asc.fill(counts, 0)
    asc.sync(asc.V, asc.S)
    verdict = 0
    first, last = share_of(len(ids))
    for route in range(first, last):
        expert = ids[route]
        if 0 <= expert < asc.RANKS * EXPERTS:
            peer = expert // EXPERTS
            counts[peer] += 1
        elif expert != PADDING:
            verdict = blame(BAD_EXPERT, route)
            break
    sum_over_cores(counts, table, earlier, total)
    return verdict


@asc.func
def first_verdict(verdicts):
    found = asc.buffer(asc.i64, asc.CORES)
    asc.copy(found, verdicts)
    asc.sync(asc.MTE2, asc.S)
    for other in range(asc.CORES):
        if found[other]:
            return found[other]
    return 0


@asc.func
def exchange(turn, verdict, counts, notes, verdicts, mailbox, arrived):
    """Swaps notes with every rank, and gives all cores of all ranks the same verdict.

    What any rank stored before this call has arrived after it. No rank can get two turns
    ahead of another, so two mailboxes are enough.
    """
    asc.store(verdicts[asc.core()], verdict)
    # This drains every core's stores, so no signal can overtake the data.
    asc.sync_cores()
    if asc.core() < asc.RANKS:
        verdict = first_verdict(verdicts)
        for peer in range(asc.core(), asc.RANKS, asc.CORES):
            notes[peer, VERDICT] = verdict
            notes[peer, COUNT] = counts[peer]
            notes[peer, TOKENS] = BS
            notes[peer, HOSTED] = EXPERTS
            asc.sync(asc.S, asc.MTE3)
            asc.copy(mailbox.at(peer)[turn % 2, asc.rank()], notes[peer])
        asc.sync(asc.MTE3, asc.S)
        for peer in range(asc.core(), asc.RANKS, asc.CORES):
            asc.signal(arrived.at(peer)[asc.rank()], turn)
        for peer in range(asc.core(), asc.RANKS, asc.CORES):
            asc.wait_until(arrived[peer] >= turn)
    asc.sync_cores()

    asc.copy(notes, mailbox[turn % 2])
    asc.sync(asc.MTE2, asc.S)
    for peer in range(asc.RANKS):
        if notes[peer, HOSTED] != notes[0, HOSTED]:
            return blame_rank(OTHER_EXPERTS, peer, notes[peer, HOSTED])
    for peer in range(asc.RANKS):
        if notes[peer, VERDICT]:
            return notes[peer, VERDICT]
    return 0


@asc.func
def rows_received(notes):
    total = 0
    for source in range(asc.RANKS):
        total += notes[source, COUNT]
    return total


@asc.func
def move_row(dst, src, staged, loaded, stored, slot):
    """Queues a row's tiles, so that later ones load while one stores. Gives the next slot."""
    for start in range(0, len(src), TILE):
        size = min(TILE, len(src) - start)
        stored[slot].wait()
        asc.copy(staged[slot, :size], src[start : start + size])
        loaded[slot].set()
        loaded[slot].wait()
        asc.copy(dst[start : start + size], staged[slot, :size])
        stored[slot].set()
        slot = (slot + 1) % SLOTS
    return slot
