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


def through_int8(sums):
    """16-bit sums in f32, after comm_quant_mode 2 has quantised each group of elements."""
    from ml_dtypes import finfo  # slow to import, and a build needs no reference

    dtype, limits = sums.dtype, finfo(sums.dtype)
    if dtype == np.float16:
        group, least = 16, limits.smallest_subnormal
    else:
        group, least = 8, limits.smallest_normal
    groups = sums.astype(np.float32).reshape(-1, group)
    scales = np.abs(groups).max(axis=1, keepdims=True) * np.float16(1 / 127)
    scales = scales.clip(float(least), float(limits.max)).astype(dtype).astype("f4")
    whole = np.rint((groups / scales).astype(np.float16)).clip(-127, 127)
    return (whole * scales).reshape(sums.shape)


def routed(own):
    """Whether each route of a rank is no padding."""
    kept = (own["expert_ids"] >= 0) & own.get("route_mask", True)
    return kept & np.reshape(own.get("x_active_mask", True), (-1, 1))


@np.errstate(over="ignore")
def combine(inputs, experts, expert_function, int8=False):
    """Each rank's x after a round trip, from dispatch's inputs alone."""
    outputs = []
    for own in inputs:
        x, kept = own["x"], routed(own)
        sums = np.zeros((len(inputs) // LANES, *x.shape), np.float32)
        for t, ids in enumerate(own["expert_ids"]):
            for k in sorted(np.flatnonzero(kept[t]), key=ids.item):
                row = expert_function(int(ids[k]), x[t]).astype(x.dtype)
                term = row.astype(np.float32) * own["expert_scales"][t, k]
                sums[ids[k] // (experts * LANES), t] += term
        total = np.zeros(x.shape, np.float32)
        for partial in sums.astype(x.dtype):
            total += through_int8(partial) if int8 else partial.astype(np.float32)
        outputs.append({"x": total.astype(x.dtype)})
    return outputs
