"""A NumPy generator that favours the edges of the distribution that it is asked for.

Every value is one that the distribution can give or approach, so a case function stays valid.
"""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from ascgen.ir.diagnostics import listing

KINDS = "zero_rows", "some_zeros", "low", "high", "repeats", "ends", "zeros", "mixed"
# A kind, or the numbers that most elements become. None is the plain distribution.
Edges = str | tuple[float, ...] | None

# Far enough from 1 that a float32 does not round it up.
_BELOW_ONE = 1 - 2.0**-20
_SIGMAS = 6  # how far from its mean a normal distribution is taken to reach


class EdgeGenerator(np.random.Generator):
    """With no `edges`, it draws what `np.random.default_rng(seed)` draws."""

    def __init__(self, seed: int | np.random.BitGenerator, edges: Edges = None) -> None:
        # NumPy's methods call each other, and must then get plain draws. The edges are
        # chosen from the same stream, so that a saved state gives the same data again.
        self._plain: Any = np.random.default_rng(seed)
        super().__init__(self._plain.bit_generator)
        self._edges = edges
        self.drawn = 0  # elements, of the distributions whose edges it knows

    def __reduce__(self) -> Any:
        return EdgeGenerator, (self.bit_generator, self._edges)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        values = self._plain.random(size, dtype, out)
        return values if out is not None else self._shaped(values, 0, _BELOW_ONE)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        values = self._plain.uniform(low, high, size)
        return self._shaped(values, low, low + np.subtract(high, low) * _BELOW_ONE)

    def standard_normal(
        self, size: Any = None, dtype: Any = np.float64, out: Any = None
    ) -> Any:
        values = self._plain.standard_normal(size, dtype, out)
        return values if out is not None else self._bell(values, 0.0, 1.0)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._bell(self._plain.normal(loc, scale, size), loc, scale)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        values = self._plain.integers(low, high, size, dtype, endpoint)
        if not np.size(values):
            return values
        first, stop = (0, low) if high is None else (low, high)
        # As Python's integers, since the end of a range may lie outside its dtype.
        last = np.asarray(stop).astype(object) - (0 if endpoint else 1)
        ends = (np.asarray(end).astype(np.dtype(dtype)) for end in (first, last))
        return self._shaped(values, *ends)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        values = self._plain.choice(a, size, replace, p, axis, shuffle)
        if self._edges is None or not np.size(values):
            self.drawn += np.size(values)
            return values
        pool = np.asarray(a)
        count = pool.shape[axis] if pool.ndim else int(pool)
        possible = None if p is None else np.flatnonzero(p)
        count = count if possible is None else len(possible)
        if replace or size is None:
            places = self.integers(count, size=size)
        elif (order := self._in_order(count, int(np.prod(size)))) is not None:
            places = order.reshape(size)
        else:
            return values
        places = places if possible is None else possible[places]
        if pool.ndim:
            return pool.take(places, axis)
        return int(places) if size is None else places

    def permutation(self, x: Any, axis: int = 0) -> Any:
        values = self._plain.permutation(x, axis)
        self.drawn += values.size
        order = self._in_order(values.shape[axis], values.shape[axis])
        if order is None:
            return values
        return np.take(x, order, axis) if np.ndim(x) else order

    def _kind(self) -> Edges:
        if self._edges != "mixed":
            return self._edges
        return (None, None, *KINDS[:-1])[self._plain.integers(len(KINDS) + 1)]

    def _in_order(self, count: int, taken: int) -> Any:
        """The first or the last places among `count`, each once. None for a plain draw."""
        kind = self._kind()
        if kind in ("low", "zeros"):
            return np.arange(taken)
        if kind == "high":
            return count - 1 - np.arange(taken)
        if kind == "ends":
            steps = np.arange(taken)
            return np.where(steps % 2, steps // 2, count - 1 - steps // 2)
        return None

    def _bell(self, values: Any, mean: Any, scale: Any) -> Any:
        """A normal distribution has no ends. In their place, all values lie on one side."""
        if self._edges is None:
            return self._shaped(values, mean, mean)
        away, reach = abs(np.subtract(values, mean)), np.multiply(scale, _SIGMAS)
        return self._shaped(
            values, mean - away, mean + away, (mean - reach, mean + reach)
        )

    def _shaped(self, values: Any, low: Any, high: Any, reach: Any = None) -> Any:
        """`values` with its edges. `reach` is its range, if that is more than `low` to `high`."""
        plain, kind, dice = np.asarray(values), self._kind(), self._plain
        self.drawn += plain.size
        # A loop that draws single values until they differ has to end.
        if kind is None or not plain.size or (plain.size == 1 and dice.random() < 0.25):
            return values
        least, most = reach or (low, high)

        def put(number: float, where: Any, into: Any = plain) -> Any:
            fits = np.less_equal(least, number) & np.greater_equal(most, number)
            if not np.any(fits) or (plain.dtype.kind != "f" and number % 1):
                return into
            return np.where(where & fits, plain.dtype.type(number), into)

        if isinstance(kind, tuple):
            result, picks = plain, dice.integers(len(kind) + 1, size=plain.shape)
            for index, number in enumerate(kind):
                result = put(number, picks == index, result)
        elif kind == "zeros":
            result = put(0, True)
        elif kind == "zero_rows" and plain.ndim:
            result = put(0, self._some(plain.shape[:-1])[..., None])
        elif kind in ("zero_rows", "some_zeros"):
            result = put(0, self._some(plain.shape))
            if plain.dtype.kind == "f":  # a small negative number rounds to -0.0
                result = np.copysign(result, plain)
        elif kind == "repeats":
            one = plain.flat[dice.integers(plain.size)]
            result = put(one, dice.random(plain.shape) < 0.75)
        elif kind == "ends":
            result = np.where(dice.random(plain.shape) < 0.5, low, high)
        else:
            result = np.broadcast_to(low if kind == "low" else high, plain.shape)
        result = np.array(result, plain.dtype)
        return result if isinstance(values, np.ndarray) else type(values)(result)

    def _some(self, shape: tuple[int, ...]) -> Any:
        """True for about a third of the places, and for at least one."""
        chosen = np.array(self._plain.random(shape) < 0.3)
        chosen.flat[self._plain.integers(chosen.size)] = True
        return chosen


def generator(seed: int, edges: Edges = None) -> EdgeGenerator:
    """A NumPy generator as the search passes it to a case function.

    `edges` is a kind of edge data, such as "zero_rows", or a tuple of numbers to favour.
    """
    if isinstance(edges, tuple):
        known = edges and all(isinstance(each, numbers.Real) for each in edges)
    else:
        known = edges is None or edges in KINDS
    if not known:
        kinds = listing([*KINDS, "a tuple of numbers"], "or")
        raise ValueError(f"edges must be {kinds}, not {edges!r}")
    return EdgeGenerator(seed, edges)
