"""Works on a case's arrays in blocks.

An output is often sized for the worst case, so most of its expected array is masked, and lies on
pages that nobody has written. Those take no memory, until the array is copied or converted.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

BLOCK = 1 << 17  # elements


def blocks(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Indices that cover an array of `shape` once. Each gives a view."""
    if math.prod(shape) <= BLOCK:
        yield (...,)
    elif rows := BLOCK // math.prod(shape[1:]):
        yield from ((slice(at, at + rows),) for at in range(0, shape[0], rows))
    else:
        yield from ((row, *at) for row in range(shape[0]) for at in blocks(shape[1:]))


def copied(array: Any) -> Any:
    """A copy to read. A large one takes no memory for its zeros, nor for a mask of whole rows."""
    if array.size <= BLOCK or array.dtype.hasobject or array.dtype.names:
        return array.copy()
    if type(array) is np.ndarray:
        return _without_zeros(array)
    if type(array) is not np.ma.MaskedArray:
        return array.copy()
    return np.ma.array(copied(array.data), mask=_copied_mask(np.ma.getmask(array)))


def _without_zeros(array: Any) -> Any:
    copy = np.zeros(array.shape, array.dtype)
    for at in blocks(array.shape):
        # As bytes, since -0.0 equals 0.
        if np.ascontiguousarray(array[at]).view(np.uint8).max():
            copy[at] = array[at]
    return copy


def _copied_mask(mask: Any) -> Any:
    if mask is np.ma.nomask:
        return mask
    by_rows = np.broadcast_to(mask[..., :1].copy(), mask.shape)
    if all(np.array_equal(mask[at], by_rows[at]) for at in blocks(mask.shape)):
        return by_rows
    return mask.copy()
