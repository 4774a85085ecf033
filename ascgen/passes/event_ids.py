"""How many event ids auto sync may still use, so that allocation never runs out because of it.

A helper's ids follow those of all its callers, in whichever kernel they are.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ascgen.hw.parts import Pipe
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.walk import find, remembered


class Pair(NamedTuple):
    src: Pipe
    dst: Pipe


@remembered
def _numbered(function: n.Function) -> set[Pair]:
    """The pairs for which the IR gives an id."""
    events = [each.type for each in find(function, n.Event) if each.id is not None]
    syncs = [each for each in find(function, n.Sync) if each.id is not None]
    return {Pair(e.src, e.dst) for e in events} | {Pair(s.src, s.dst) for s in syncs}


class EventIds:
    def __init__(self, module: n.Module) -> None:
        self._module = module
        self._callers: dict[str, dict[int, n.Function]] = defaultdict(dict)
        self._events: dict[int, list[n.Event]] = {}
        self._tops: dict[tuple[int, Pair], int] = {}
        self._free: dict[tuple[int, Pair], int] = {}
        for function in module.functions:
            self._events[id(function)] = list(find(function, n.Event))
            for call in find(function, n.Call):
                self._callers[call.name][id(function)] = function
        self._numbered = set[Pair]().union(*map(_numbered, module.functions))

    def events(self, function: n.Function) -> list[n.Event]:
        return self._events[id(function)]

    def declare(self, function: n.Function, event: n.Event) -> None:
        """`event` is going to be the first statement of `function`."""
        self.events(function).insert(0, event)
        self._tops.clear()
        self._free.clear()

    def free(self, function: n.Function, pair: Pair) -> int:
        """The ids that are left in `function` and in all its helpers."""
        core = self._module.arch.core
        if pair not in core.events:
            return 0
        if (key := (id(function), pair)) not in self._free:
            tops = (self._top(f, pair) for f in reachable(self._module, function))
            self._free[key] = core.event_ids - max(tops)
        return self._free[key]

    def free_slots(self, function: n.Function, pair: Pair) -> int:
        """For a new event. One id is kept for plain syncs, and one that is given cannot move."""
        return 0 if pair in self._numbered else self.free(function, pair) - 1

    def _top(self, function: n.Function, pair: Pair) -> int:
        if (key := (id(function), pair)) not in self._tops:
            is_helper = isinstance(function, n.Helper)
            callers = self._callers[function.name].values() if is_helper else ()
            top = max((self._top(each, pair) for each in callers), default=0)
            for event in self.events(function):
                if (event.type.src, event.type.dst) == pair:
                    first = top if event.id is None else event.id
                    top = max(top, first + event.type.slots)
            self._tops[key] = top
        return self._tops[key]
