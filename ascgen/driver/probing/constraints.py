"""The simplest condition on a count of ranks or cores that tells those that pass from those that fail."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple


class Condition(NamedTuple):
    """Each of `parts` is Python with a {0} for the count. All of them have to hold."""

    parts: tuple[str, ...]
    holds: Callable[[int], bool]

    def spelled(self, count: str, joint: str) -> str:
        return joint.join(part.format(count) for part in self.parts)


def fit(
    passed: Collection[int], failed: Collection[int], constants: Collection[int]
) -> Condition:
    """`constants` are the kernel's, which a count may have to divide."""
    for condition in _candidates(passed, constants):
        if all(map(condition.holds, passed)) and not any(map(condition.holds, failed)):
            return condition
    options = " | ".join(f"({{0}} == {count})" for count in sorted(passed))
    return Condition((options,), frozenset(passed).__contains__)


def _candidates(
    passed: Collection[int], constants: Collection[int]
) -> Iterator[Condition]:
    low, high, step = min(passed), max(passed), math.gcd(*passed)
    if low == high:
        yield Condition((f"{{0}} == {low}",), lambda count: count == low)
    least = Condition((f"{{0}} >= {low}",), lambda count: count >= low)
    most = Condition((f"{{0}} <= {high}",), lambda count: count <= high)
    patterns = [
        Condition((f"{{0}} % {step} == 0",), lambda count: count % step == 0),
        Condition(("{0} & ({0} - 1) == 0",), lambda count: count & (count - 1) == 0),
        *map(_divides, sorted(constants)),
    ]
    limits = [most, least, _both(least, most)]
    yield from limits + patterns
    yield from (_both(pattern, limit) for limit in limits for pattern in patterns)


def _divides(constant: int) -> Condition:
    return Condition((f"{constant} % {{0}} == 0",), lambda count: constant % count == 0)


def _both(a: Condition, b: Condition) -> Condition:
    return Condition(a.parts + b.parts, lambda count: a.holds(count) and b.holds(count))
