"""Makes a failing try as small as it can be while it fails in the same way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ascgen.driver.search.parameters import Parameter
from ascgen.driver.search.tries import Call, Try

_FEW = 4  # values above the least that are tried in order, before halving


def shrunk(
    attempt: Try, parameters: Sequence[Parameter], fails: Callable[[Try], bool]
) -> Try:
    """The result is `attempt`, or the last try for which `fails` was true."""
    if attempt.edges and fails(plain := replace(attempt, edges=None)):
        attempt = plain
    attempt = _fewer_calls(attempt, fails)
    for parameter in parameters:
        for index in range(len(attempt.variety)):
            if (call := attempt.variety[index]).function is parameter.function:
                attempt = _smaller(attempt, call, parameter, fails)
    return attempt


def _fewer_calls(attempt: Try, fails: Callable[[Try], bool]) -> Try:
    """Drops runs of calls from the end on, first long ones and then single ones."""
    step = max(len(attempt.calls) // 2, 1)
    while step:
        stop = len(attempt.calls)
        while stop >= step < len(attempt.calls):
            calls = attempt.calls[: stop - step] + attempt.calls[stop:]
            if fails(fewer := replace(attempt, calls=calls)):
                attempt = fewer
            elif len(attempt.variety) == 1:
                break  # every run is the same
            stop -= step
        step //= 2
    return attempt


def _smaller(
    attempt: Try, call: Call, parameter: Parameter, fails: Callable[[Try], bool]
) -> Try:
    def at(value: object) -> Try:
        return attempt.replacing(call, parameter.set(call, value))

    high = parameter.of(call)
    if not parameter.sizes:  # a listed value says more than a small one
        is_new = high not in parameter.listed
        return usual if is_new and fails(usual := at(parameter.listed[0])) else attempt
    # An empty tensor is a corner of its own, which could hide the cause.
    low, high, best = max(parameter.least, 1), int(high), attempt
    few = {
        *range(low, low + _FEW),
        *sorted(v for v in parameter.values if v >= low)[:8],
    }
    for value in sorted(each for each in few if each < high):
        if fails(smaller := at(value)):
            best, high = smaller, value
            break
        low = value + 1
    while low < high:
        middle = (low + high) // 2
        if fails(smaller := at(middle)):
            best, high = smaller, middle
        else:
            low = middle + 1
    return best
