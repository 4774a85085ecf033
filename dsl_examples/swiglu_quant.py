"""The step between an expert's two int8 matmuls: dequantise, SwiGLU, and quantise again."""

import numpy as np

import ascgen as asc
from ascgen import f32, i32, lib

ROWS = asc.dim("rows", max=2**32)
H = asc.dim("h", min=8, max=4096, multiple_of=8)
TILE = asc.min(6144 // asc.align_up(H, 32), 64)  # rows
SMALLEST = 2.0**-120  # 127 / SMALLEST is finite


@asc.kernel(cores=48, sync="auto")
def swiglu_quant(
    x: asc.In[i32, ROWS, 2 * H],
    w_scale: asc.In[f32, 2 * H],
    a_scale: asc.In[f32, ROWS],
    y: asc.Out[asc.i8, ROWS, H],
    scale: asc.Out[f32, ROWS],
):
    """y * scale is silu(gate) * up, where the two are the halves of x * w_scale * a_scale."""
    loaded, stored = asc.buffer(i32, 2, TILE, 2 * H), asc.buffer(asc.i8, 2, TILE, H)
    scales_in, scales_out = asc.buffer(f32, 2, TILE), asc.buffer(f32, 2, TILE)
    columns = asc.buffer(f32, 2 * H)
    asc.copy(columns, w_scale)
    first, stop = lib.share(ROWS)
    slot = 0
    for r in range(first, stop, TILE):
        n = min(TILE, stop - r)
        both, act = loaded[slot, :n].view(f32), asc.buffer(f32, TILE, H)[:n]
        narrow, peaks = asc.buffer(asc.f16, TILE, H)[:n], asc.buffer(f32, TILE)[:n]
        gate, up = both[:, :H], both[:, H:]
        asc.copy(loaded[slot, :n], x[r : r + n])
        asc.copy(scales_in[slot, :n], a_scale[r : r + n])
        asc.cast(both, loaded[slot, :n])
        asc.mul(both, both, columns)
        # The factor of a row does not change how up is quantised, so it goes into the scale.
        asc.mul(gate, gate, scales_in[slot, :n, None])
        asc.sigmoid(act, gate)
        asc.mul(act, act, gate)
        asc.mul(act, act, up)
        asc.abs(gate, act)
        asc.reduce_max(gate, axis=-1, out=peaks)
        asc.maximum(peaks, peaks, SMALLEST)
        asc.div(peaks, 127.0, peaks)
        asc.div(scales_out[slot, :n], scales_in[slot, :n], peaks)
        asc.mul(act, act, peaks[:, None])
        # The way to i8 leads through f16. Rounding to odd makes the two casts round as one.
        asc.cast(narrow, act, round="odd")
        asc.cast(stored[slot, :n], narrow)
        asc.copy(y[r : r + n], stored[slot, :n])
        asc.copy(scale[r : r + n], scales_out[slot, :n])
        slot = 1 - slot


@swiglu_quant.case(shape=[(150, 128), (20, 2048), (5, 200), (1, 8), (0, 64)])
def random_rows(rng, shape):
    rows, h = shape
    x = rng.integers(-1000, 1000, (rows, 2 * h), np.int32)
    x[1:2] = 0
    w_scale = rng.random(2 * h, np.float32) / 30
    a_scale = rng.uniform(0.01, 0.1, rows).astype(np.float32)
    gate, up = np.hsplit(x * w_scale.astype(np.float64) * a_scale[:, None], 2)
    act = gate / (1 + np.exp(-gate)) * up
    scale = abs(act).max(axis=1) / 127
    return asc.Case(
        inputs={"x": x, "w_scale": w_scale, "a_scale": a_scale},
        expect={
            "y": np.rint(act / np.where(scale, scale, 1)[:, None]).astype(np.int8),
            "scale": scale.astype(np.float32),
        },
        rtol={"scale": 1e-5},
        atol={"y": 1, "scale": SMALLEST},  # a value near a tie may round either way
        cores=2,
    )
