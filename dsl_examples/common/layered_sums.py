"""The arithmetic of the layered combine, and the records in which its sums cross the network."""

import ascgen as asc
from common.layered_layout import H, T

SUM = asc.record(row=(T, H))

# With comm_quant_mode 2, each group of elements is int8 with one scale.
GROUP = {asc.f16: 16, asc.bf16: 8}
SUM_INT8 = {
    dtype: asc.record(row=(asc.i8, H), scales=(dtype, H // group))
    for dtype, group in GROUP.items()
}
# 1 / 127 in f16. It is a little less, so 127 times the scale of a finite group is finite.
SCALE_PER_PEAK = 129 / 2**14
# A scale is neither 0 nor infinite, so no quotient and no product is NaN.
LEAST_SCALE = {asc.f16: 2.0**-24, asc.bf16: 2.0**-126}
MOST_SCALE = {asc.f16: 65504.0, asc.bf16: 2.0**128 - 2.0**120}


@asc.func
def add_row(total, row, weight):
    term = asc.buffer(asc.f32, H)
    asc.cast(term, row)
    if weight is not None:
        asc.mul(term, term, weight)
    asc.add(total, total, term)


@asc.func
def quantise_sum(encoded, total):
    """Quantises the sum that mode 0 would send. It overwrites `total`."""
    dtype = encoded.scales.dtype
    group = GROUP[dtype]
    rounded, magnitudes = asc.buffer(dtype, H), asc.buffer(asc.f32, H)
    scales = asc.buffer(asc.f32, H // group)
    asc.cast(rounded, total)
    asc.cast(total, rounded)
    asc.abs(magnitudes, total)
    asc.reduce_max(magnitudes.reshape(H // group, group), axis=-1, out=scales)
    asc.mul(scales, scales, SCALE_PER_PEAK)
    asc.maximum(scales, scales, LEAST_SCALE[dtype])
    asc.minimum(scales, scales, MOST_SCALE[dtype])
    asc.cast(encoded.scales, scales)
    asc.cast(scales, encoded.scales)
    groups = total.reshape(H // group, group)
    asc.div(groups, groups, scales[:, None])
    # No cast goes from f32 to i8. The last one saturates, but at -128.
    quotients = rounded.view(asc.f16)
    asc.cast(quotients, total)
    asc.maximum(quotients, quotients, -127)
    asc.cast(encoded.row, quotients)


@asc.func
def add_quantised(total, encoded):
    group = GROUP[encoded.scales.dtype]
    quotients, term = asc.buffer(asc.f16, H), asc.buffer(asc.f32, H)
    scales = asc.buffer(asc.f32, H // group)
    asc.cast(quotients, encoded.row)
    asc.cast(scales, encoded.scales)
    asc.cast(term, quotients)
    groups = term.reshape(H // group, group)
    asc.mul(groups, groups, scales[:, None])
    asc.add(total, total, term)


@asc.func
def encode_sum(layout, encoded, total):
    if layout is SUM:
        asc.cast(encoded.row, total)
    else:
        quantise_sum(encoded, total)


@asc.func
def add_sum(layout, total, encoded):
    if layout is SUM:
        add_row(total, encoded.row, None)
    else:
        add_quantised(total, encoded)
