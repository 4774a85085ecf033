"""Layered MoE combine: the relays add up their servers' rows, and send the sums back.

The kernels have sync="auto", so only the order between cores and ranks is written here.
"""

import ascgen as asc
from ascgen import lib
from common.layered_layout import (
    BS,
    EXPERTS,
    GLOBAL_BS,
    INBOX,
    LANES,
    MAX_BS,
    MODES,
    OUTBOX,
    PLAIN,
    QUANTISED,
    ROW_CAPACITY,
    SEGMENTS,
    SERVERS,
    TABLES,
    TOPK,
    H,
    T,
    add_wait,
    mode_of,
    require_one_mode,
    same_lane,
)
from common.layered_sums import SUM, add_row, add_sum, encode_sum

SUMS_PER_PUT = 4  # a post takes about as long as the NIC needs for one sum
FIRST_SUMS = 20  # begun at once: about three for each link

# What a rank offers to the relays of its server. These have one side, which halves the
# largest window. So combine ends on a barrier.
RESULTS = asc.window(asc.u8, ROW_CAPACITY, 2 * H)  # bytes, so that T may change
WEIGHTS = asc.window(asc.f32, LANES, ROW_CAPACITY)  # a copy at each relay
ENDS = asc.window(asc.i32, LANES, SEGMENTS)  # likewise
# OFFERED and RETURNED hold the launch's number * MODES + the modes that the sender knows of.
OFFERED = asc.flags(LANES)
FETCHED = asc.flags(LANES)

SUMMED = asc.flags(SERVERS * MAX_BS)  # a relay numbers its sums through all servers
RETURNED = asc.flags(2, SERVERS)  # by side: all sums from that server have arrived

# The tokens of one rank that have an expert on this server.
SERVED = asc.record(count=asc.i32, tokens=(asc.i16, MAX_BS))


@asc.func
def meet_server(met, turn, modes, performance_info):
    """One core tells its server that this rank has come, and waits. Gives the modes of all."""
    first, come = asc.server() * LANES, turn * MODES + modes
    for lane in range(LANES):
        asc.signal(met.at(first + lane)[asc.rank() % LANES], come, nonblocking=True)
    start = asc.cycles()
    for lane in range(LANES):
        asc.wait_until(met[lane] >= turn * MODES)
        modes |= met[lane] % MODES
        if first + lane != asc.rank():
            add_wait(performance_info, first + lane, start)
    return modes


@asc.func
def server_at(step):
    """Each server starts with another one, so no NIC gets two streams. Its own is last."""
    return (asc.server() + 1 + step) % SERVERS


@asc.func
def offer_results(expand_x, expand_scales, tables):
    """Phase 1: puts the experts' rows where the relays can read them."""
    rows = tables.ends[SEGMENTS - 1]
    start, stop = lib.share(rows)
    lib.move(RESULTS[start:stop].view(T), expand_x[start:stop])
    for lane in range(asc.core(), LANES, asc.CORES):
        relay, own = asc.server() * LANES + lane, asc.rank() % LANES
        lib.move(WEIGHTS.at(relay)[own, :rows], expand_scales[:rows])
        lib.move(ENDS.at(relay)[own], tables.ends)


@asc.func
def list_tokens(served, counts):
    """Phase 1: `counts` is the source rank's bs, and then each token's routes to this server."""
    found = asc.buffer(SERVED)
    count = 0
    for t in range(counts[0]):
        if counts[1 + t]:
            found.tokens[count] = t
            count += 1
    found.count = count
    asc.copy(served, found)


@asc.func
def add_routes(total, offsets, count, source):
    """Fetches the rows of one token from their experts' ranks, and adds them up."""
    rows = asc.buffer(T, 2, H)
    asc.fill(total, 0)
    for j in range(count):
        expert, place = offsets[j] // GLOBAL_BS, offsets[j] % GLOBAL_BS
        lane, segment = expert // EXPERTS, expert % EXPERTS * asc.RANKS + source
        row = place + (ENDS[lane, segment - 1] if segment else 0)
        asc.copy(rows[j % 2], RESULTS.at(asc.server() * LANES + lane)[row].view(T))
        add_row(total, rows[j % 2], WEIGHTS[lane, row])


@asc.func
def sum_experts(layout, outgoing, served, tables, team, turn):
    """Phase 2: the cores of the team make this server's sums in turn."""
    total, encoded = asc.buffer(asc.f32, H), asc.buffer(layout)
    first = 0  # the number of the first sum for this server
    for step in range(SERVERS):
        server = server_at(step)
        counts, offsets = tables.inner_count[server], tables.inner_offset[server]
        for i in range((asc.core() - first) % team, served[server].count, team):
            # Sums that share the links slow each other down. Few begin at first, so that
            # the NIC gets work soon. Then four begin for each three that end.
            if first + i >= FIRST_SUMS:
                asc.wait_until(SUMMED[(first + i - FIRST_SUMS) * 3 // 4] >= turn)
            t = served[server].tokens[i]
            add_routes(total, offsets[t], counts[1 + t], same_lane(server))
            encode_sum(layout, encoded, total)
            asc.copy(outgoing[server, i], encoded)
            asc.signal(SUMMED[first + i], turn, nonblocking=True)
        first += served[server].count


@asc.func
def send_sums(layout, inbox, outgoing, served, turn, modes):
    """Phase 2: one core sends the sums as they are made. It returns when all are made."""
    first = 0
    for step in range(SERVERS):
        server = server_at(step)
        owner, count = same_lane(server), served[server].count
        for start in range(0, count, SUMS_PER_PUT):
            stop = min(start + SUMS_PER_PUT, count)
            for i in range(start, stop):
                asc.wait_until(SUMMED[first + i] >= turn)
            if server != asc.server():
                sums = outgoing[server, start:stop].view(asc.u8).reshape(-1)
                low, high = start * layout.size, stop * layout.size
                asc.rdma_put(inbox.at(owner)[asc.server(), low:high], sums)
        if server != asc.server():
            done = turn * MODES + modes
            asc.rdma_signal(RETURNED.at(owner)[turn % 2, asc.server()], done)
        first += count


@asc.func
def wait_for_lane(turn, modes, performance_info):
    """Phase 3: waits for the sums of the other servers. Adds their ranks' modes to `modes`."""
    start = asc.cycles()
    for server in range(SERVERS):
        if server != asc.server():
            asc.wait_until(RETURNED[turn % 2, server] >= turn * MODES)
            modes |= RETURNED[turn % 2, server] % MODES
            if asc.core() == 0:
                add_wait(performance_info, same_lane(server), start)
    return modes


@asc.func
def is_active(t, x_active_mask, route_mask):
    """A token is padding if its mask is false, or that of each of its routes."""
    if x_active_mask is not None:
        if not x_active_mask[t]:
            return False
    if route_mask is None:
        return True
    for k in range(TOPK):
        if route_mask[t, k]:
            return True
    return False


@asc.func
def sum_servers(
    layout, x, x_active_mask, route_mask, inbox, outgoing, served, tables, team, turn
):
    """Phase 3: the cores of the team take this rank's tokens in turn, and add their sums."""
    sums, total = asc.buffer(layout, 2), asc.buffer(asc.f32, H)
    rounded = asc.buffer(T, H)
    first = 0  # the number of the first sum for this server
    for step in range(SERVERS - 1):
        first += served[server_at(step)].count
    for t in range(asc.core(), BS, team):
        asc.fill(total, 0)
        active = is_active(t, x_active_mask, route_mask)
        for j in range(tables.outer_count[t] if active else 0):
            server, i = tables.outer_offset[t, j] // BS, tables.outer_offset[t, j] % BS
            if server == asc.server():
                asc.wait_until(SUMMED[first + i] >= turn)
                asc.copy(sums[j % 2], outgoing[server, i])
            else:
                arrived = inbox[server, i * layout.size : (i + 1) * layout.size]
                asc.copy(sums[j % 2], arrived.view(layout))
            add_sum(layout, total, sums[j % 2])
        asc.cast(rounded, total)
        asc.copy(x[t], rounded)


@asc.func
def combine(
    layout,
    expand_x,
    ep_send_counts,
    expand_scales,
    x,
    x_active_mask,
    route_mask,
    performance_info,
    served,
):
    """`layout` is the record in which a sum crosses the network."""
    tables, turn = ep_send_counts.view(TABLES), asc.epoch(INBOX)
    # Sums follow each other without gaps, so that one write carries several.
    size = SERVERS * MAX_BS * layout.size
    outbox = OUTBOX[turn % 2].reshape(-1)[:size]
    outgoing = outbox.reshape(SERVERS, MAX_BS, layout.size).view(layout)
    # A server's sums start at the same byte in every mode, so no two NICs write one byte.
    inbox = INBOX[turn % 2].reshape(SERVERS, MAX_BS * 2 * H)

    offer_results(expand_x, expand_scales, tables)
    asc.sync_cores()
    modes = mode_of(x.dtype, PLAIN if layout is SUM else QUANTISED)
    for server in range(asc.core(), SERVERS, asc.CORES):
        list_tokens(served[server], tables.inner_count[server])
    if asc.core() == asc.CORES - 1:
        modes = meet_server(OFFERED, turn, modes, performance_info)
    asc.sync_cores()

    # The last core sends, and the others add. A single core does one after the other.
    team = max(asc.CORES - 1, 1)
    if asc.core() < team:
        sum_experts(layout, outgoing, served, tables, team, turn)
    if asc.core() == asc.CORES - 1:
        send_sums(layout, inbox, outgoing, served, turn, modes)
        meet_server(FETCHED, turn, 0, None)
    if asc.core() < team:
        modes = wait_for_lane(turn, modes, performance_info)
    require_one_mode(modes)
    if asc.core() < team:
        # The outer tables cannot be read with another bs than the dispatch had.
        bs = tables.inner_count[asc.server(), 0]
        asc.require(bs == BS, f"bs is {BS}, but ep_send_counts is for {bs} tokens")
        sum_servers(
            layout,
            x,
            x_active_mask,
            route_mask,
            inbox,
            outgoing,
            served,
            tables,
            team,
            turn,
        )
