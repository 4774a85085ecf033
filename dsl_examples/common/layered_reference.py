"""Layered MoE in plain NumPy: what each rank must end up with, and nothing of how."""

import numpy as np

LANES = 8


def quantised(x):
    """Each row as int8, and its scale."""
    wide = x.astype(np.float32)
    largest = np.abs(wide).max(axis=1, initial=0)
    # Without their common exponent, f32 holds every step for rows of any size.
    fraction, exponent = np.frexp(largest)
    with np.errstate(divide="ignore"):
        factor = np.float32(127) / fraction
    wide = np.ldexp(wide, -exponent[:, None])
    rows = np.rint(wide * np.where(largest > 0, factor, 0)[:, None])
    return rows.astype(np.int8), np.ldexp(np.float32(1) / factor, exponent)


def masked_ids(own):
    """A rank's expert_ids, with -1 for each route that a mask hides."""
    active = np.reshape(own.get("x_active_mask", True), (-1, 1))
    return np.where(active & own.get("route_mask", True), own["expert_ids"], -1)


def routes_of(inputs, experts):
    """(expert, source rank, token, k) of every route, sorted. Padding and bad ids have none."""
    return sorted(
        (int(expert), source, t, k)
        for source, own in enumerate(inputs)
        for t, ids in enumerate(masked_ids(own))
        for k, expert in enumerate(ids)
        if 0 <= expert < experts * len(inputs) and expert not in ids[:k]
    )


def tables(inputs, routes, rank, experts, largest_bs, untouched):
    """ep_recv_counts: the running totals, the inner tables and the outer tables."""
    ranks, (bs, topk) = len(inputs), inputs[rank]["expert_ids"].shape
    servers, global_bs, per_server = ranks // LANES, largest_bs * ranks, experts * LANES
    lengths = np.zeros((experts, ranks), np.int32)
    inner_count = np.full((servers, global_bs), untouched, np.int16)
    inner_offset = np.full((servers, global_bs, topk), untouched, np.int32)
    for server in range(servers):
        theirs = len(inputs[server * LANES + rank % LANES]["x"])
        inner_count[server, : 1 + theirs] = 0
        inner_count[server, 0], inner_offset[server, :theirs] = theirs, -1
    earlier = np.zeros((ranks * experts, ranks), int)
    reaches = np.zeros((bs, servers), bool)
    for expert, source, t, _ in routes:
        if expert // experts == rank:
            lengths[expert % experts, source] += 1
        if source == rank:
            reaches[t, expert // per_server] = True
        if (expert // per_server, source % LANES) == divmod(rank, LANES):
            block = source // LANES
            offset = expert % per_server * global_bs + earlier[expert, source]
            inner_offset[block, t, inner_count[block, 1 + t]] = offset
            inner_count[block, 1 + t] += 1
            earlier[expert, source] += 1
    outer_offset = np.full((bs, servers), -1, np.int32)
    for t, reached in enumerate(reaches):
        for j, server in enumerate(np.flatnonzero(reached)):
            outer_offset[t, j] = server * bs + reaches[:t, server].sum()
    ends, outer_count = lengths.cumsum(dtype="i4"), reaches.sum(axis=1, dtype="i4")
    parts = ends, inner_count, inner_offset, outer_count, outer_offset
    used = np.frombuffer(b"".join(p.tobytes() for p in parts), "i4")
    size = ranks * experts + 2 * global_bs * topk * servers
    return np.pad(used, (0, size - len(used)), constant_values=untouched)


def unwritten_words(inputs, rank, experts, largest_bs):
    """True for each word of ep_recv_counts that dispatch does not write whole."""
    ranks, (bs, topk) = len(inputs), inputs[rank]["expert_ids"].shape
    servers, global_bs = ranks // LANES, largest_bs * ranks
    theirs = np.array([[len(own["x"])] for own in inputs[rank % LANES :: LANES]])
    inner_count = np.arange(global_bs) > theirs  # two in a word
    inner_offset = np.arange(global_bs * topk) >= theirs * topk
    unwritten = np.ones(ranks * experts + 2 * global_bs * topk * servers, bool)
    parts = [
        np.zeros(ranks * experts, bool),
        inner_count.reshape(-1, 2).any(axis=1),
        inner_offset.reshape(-1),
        np.zeros(bs + bs * servers, bool),
    ]
    unwritten[: sum(map(len, parts))] = np.concatenate(parts)
    return unwritten


def dispatch(inputs, experts, largest_bs, int8=False, untouched=0):
    """Each rank's outputs. What the kernel does not write is zero, or `untouched` in its tables."""
    routes = routes_of(inputs, experts)
    topk, h = inputs[0]["expert_ids"].shape[1], inputs[0]["x"].shape[1]
    rows = largest_bs * len(inputs) * min(experts, topk)
    sent = [quantised(own["x"]) if int8 else (own["x"], None) for own in inputs]
    outputs = []
    for rank, own in enumerate(inputs):
        nums = np.zeros(experts, np.int64)
        found = {
            "expand_x": np.zeros((rows, h), sent[0][0].dtype),
            "expand_scales": np.zeros(rows, np.float32),
            "ep_recv_counts": tables(
                inputs, routes, rank, experts, largest_bs, untouched
            ),
        } | ({"dynamic_scales": np.zeros(rows, np.float32)} if int8 else {})
        arrivals = (route for route in routes if route[0] // experts == rank)
        for row, (expert, source, t, k) in enumerate(arrivals):
            found["expand_x"][row] = sent[source][0][t]
            found["expand_scales"][row] = inputs[source]["expert_scales"][t, k]
            if int8:
                found["dynamic_scales"][row] = sent[source][1][t]
            nums[expert % experts] += 1
        plain = own["expert_token_nums_type"]
        outputs.append(found | {"expert_token_nums": nums if plain else nums.cumsum()})
    return outputs
