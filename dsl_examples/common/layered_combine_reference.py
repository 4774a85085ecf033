"""The layered combine in plain NumPy, and the experts that run before it."""

import numpy as np

from common.layered_reference import LANES


def run_experts(dispatched, expert_function):
    """Combine's inputs, if expert e turns its rows into expert_function(e, rows)."""
    inputs = []
    for rank, own in enumerate(dispatched):
        experts, ranks = len(own["expert_token_nums"]), len(dispatched)
        ends = own["ep_recv_counts"][ranks - 1 : experts * ranks : ranks]
        rows = own["expand_x"].copy()
        for local, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
            rows[start:stop] = expert_function(rank * experts + local, rows[start:stop])
        inputs.append(
            {
                "expand_x": rows,
                "ep_send_counts": own["ep_recv_counts"],
                "expand_scales": own["expand_scales"],
            }
        )
    return inputs


def combine(inputs, experts, expert_function):
    """Each rank's x after a round trip, from dispatch's inputs alone."""
    outputs = []
    for own in inputs:
        x = own["x"]
        sums = np.zeros((len(inputs) // LANES, *x.shape), np.float32)
        for t, ids in enumerate(own["expert_ids"]):
            for k in np.argsort(ids):
                row = expert_function(int(ids[k]), x[t]).astype(x.dtype)
                term = row.astype(np.float32) * own["expert_scales"][t, k]
                sums[ids[k] // (experts * LANES), t] += term
        total = np.zeros(x.shape, np.float32)
        for partial in sums:
            total += partial.astype(x.dtype).astype(np.float32)
        outputs.append({"x": total.astype(x.dtype)})
    return outputs
