"""A scalar as a function of the launch's number, and the first launch in which it does not fit."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ascgen.sizes.operators import OPERATORS

# Each power of two with its neighbours. A limit beyond them is thousands of years away.
LAUNCHES = sorted({2**k + d for k in range(1, 51) for d in (-1, 0, 1, 2)})
_PERIOD = 8  # launches within which a value that has outgrown its type shows it
_RARE = 1024  # launches within which a condition such as `epoch % 100 == 0` holds
_MAX_DEPTH = 100


@dataclass(eq=False, slots=True)
class Value:
    """What is not known is given a typical number, so that a limit can be named. It never changes."""

    at: Callable[[int], Any]
    grows: bool = False  # it depends on the launch
    certain: bool = True  # it rests on no typical number
    of_data: bool = False
    sizes: frozenset[tuple[str, int]] = frozenset()  # the typical ones that it rests on
    varies: frozenset[object] = frozenset()  # with the core, the rank, and which loops
    # The loads of window words that it comes from, while nobody knows yet how those grow.
    loads: frozenset[Any] = frozenset()
    depth: int = 0
    shift: int = 0  # the low bits that `<<` has left free for another field

    @property
    def decides(self) -> bool:
        """Whether to believe it as a condition. If not, both branches may run."""
        return not (self.of_data or self.varies) if self.grows else self.certain


def fixed(number: Any, **facts: Any) -> Value:
    return Value(lambda launch: number, **facts)


DATA = fixed(1, certain=False, of_data=True)
EPOCH = Value(lambda launch: launch, grows=True)


def derived(at: Callable[[int], Any], args: Sequence[Value]) -> Value:
    """The value that `at` computes from `args`."""
    first, *rest = args
    grows, certain, of_data = first.grows, first.certain, first.of_data
    sizes, varies, loads, depth = first.sizes, first.varies, first.loads, first.depth
    for arg in rest:
        grows, of_data = grows or arg.grows, of_data or arg.of_data
        certain, depth = certain and arg.certain, max(depth, arg.depth)
        sizes, varies, loads = sizes | arg.sizes, varies | arg.varies, loads | arg.loads
    if depth >= _MAX_DEPTH:
        return DATA
    if grows:
        at = functools.cache(at)
        return Value(at, True, certain, of_data, sizes, varies, loads, depth + 1)
    number = attempt(at, 1)
    if number is None or not abs(number) < 2**64:
        return replace(DATA, varies=varies)
    return Value(lambda launch: number, False, certain, of_data, sizes, varies)


def attempt(at: Callable[[int], Any], launch: int) -> Any:
    try:
        return at(launch)
    except (ArithmeticError, ValueError):
        return None


def applied(op: str, *args: Value) -> Value:
    if op == "if":
        return either(*args)
    meaning, first, last = OPERATORS[op].meaning, args[0], args[-1]
    # Data may take the growth away, as in `epoch - first_epoch` or `epoch // period`.
    if op in ("-", "//", "/", ">>", "cdiv") and last.of_data and not last.grows:
        return replace(DATA, varies=first.varies | last.varies)
    return derived(lambda launch: meaning(*[arg.at(launch) for arg in args]), args)


def either(condition: Value, a: Value, b: Value) -> Value:
    if a is b:
        return a
    if condition.decides:
        if not condition.grows:
            return a if condition.at(1) else b
        args = condition, a, b
        return derived(lambda k: a.at(k) if condition.at(k) else b.at(k), args)
    kept = [each for each in (a, b) if each.grows] or [a, b]
    larger = derived(lambda launch: max((x.at(launch) for x in kept), key=abs), kept)
    return replace(larger, certain=False, varies=larger.varies | condition.varies)


def all_hold(conditions: Iterable[Value], launch: int) -> bool:
    return all(attempt(each.at, launch) for each in conditions if each.decides)


def first_failure(
    value: Value, holds: Callable[[Any], bool], conditions: Sequence[Value]
) -> int | None:
    """The first launch that meets `conditions` with a value for which `holds` is false."""

    def fails(launch: int) -> bool:
        return attempt(lambda k: holds(value.at(k)), launch) is False

    def shows(launch: int) -> bool:
        return fails(launch) and all_hold(conditions, launch)

    # What is wrong from the start has not grown so.
    if shows(1) or (start := _first(fails)) is None:
        return None
    return next(filter(shows, range(start, start + _RARE)), None) or _first(shows)


def first_wrap(value: Value, conditions: Sequence[Value]) -> int | None:
    """The first launch that meets `conditions`, and in which `value` falls after it has risen."""

    def falls(earlier: int, later: int) -> bool:
        return attempt(lambda k: value.at(k) < value.at(earlier), later) is True

    if not (pair := next((p for p in itertools.pairwise(LAUNCHES) if falls(*p)), None)):
        return None
    low, high = pair
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if falls(low, middle) else (middle, high)
    return high if falls(low, 1) and all_hold(conditions, high) else None


def _first(test: Callable[[int], bool]) -> int | None:
    """The first launch that passes `test`, provided that later ones keep passing every few launches."""
    if not (high := next(filter(test, LAUNCHES), 0)):
        return None
    low = max((each for each in LAUNCHES if each < high), default=0)
    while high - low > _PERIOD:
        middle = (low + high) // 2
        near = range(middle, min(middle + _PERIOD, high))
        if found := next(filter(test, near), None):
            high = found
        else:
            low = middle
    return next(filter(test, range(low + 1, high + 1)))
