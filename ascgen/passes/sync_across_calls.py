"""Lets the overlap in a helper go on from one call to the next.

An event that auto sync has added to a helper is set on entry and waited for on exit, so the first
load of a call waits for all work of the call before. Here the callers declare it instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import reached
from ascgen.ir.walk import expand, find, remembered, statements
from ascgen.passes.event_ids import EventIds, Pair
from ascgen.passes.new_names import NewNames


def span_calls(
    given: n.Module, module: n.Module, is_right: Callable[[n.Module, str], bool]
) -> n.Module:
    """`module` is `given` with its sync. `is_right` judges a trial, in which the named helper has changed."""
    for before in given.helpers:  # a helper stands before its callers
        helper = module.helper(before.name)
        own = {each.name for each in find(before, n.Event)}
        added = [
            each
            for each in helper.body
            if isinstance(each, n.Event) and each.name not in own
            if each.type.slots > 1
        ]
        if added and helper.name in _repeated(given):
            trial = _moved(module, helper, added)
            if trial and is_right(trial, helper.name):
                module = trial
    return module


def _calls(code: object, helper: n.Function) -> bool:
    return any(call.name == helper.name for call in find(code, n.Call))


@remembered
def _repeated(module: n.Module) -> set[str]:
    """The helpers that a loop calls, directly or through other helpers."""
    loops = [*find(module.functions, n.For), *find(module.functions, n.While)]
    found = {call.name for call in find(loops, n.Call)}
    for helper in reversed(module.helpers):
        if helper.name in found:
            found.update(call.name for call in find(helper, n.Call))
    return found


def _moved(
    module: n.Module, helper: n.Helper, events: Sequence[n.Event]
) -> n.Module | None:
    """None if a caller has no ids for `events`, or could end while they are set."""
    names, moved = NewNames(module), {each.name for each in events}

    def without_ends(stmt: n.Stmt) -> Iterator[n.Stmt]:
        match stmt:
            case n.Event(name) if name in moved:
                return
            case n.SetEvent(ref) | n.WaitEvent(ref) if ref.name in moved:
                if isinstance(ref.slot, n.Const):  # in the loop, a variable picks it
                    return
        yield stmt

    params = (n.EventRef(each.name, each.type) for each in events)
    body = expand(helper.body, without_ends)
    inner = replace(helper, params=(*helper.params, *params), body=body)
    callers: dict[int, n.Function] = {}
    for function in (each for each in module.functions if _calls(each, helper)):
        own = [replace(e, name=names.make(function, e.name)) for e in events]
        if not (outer := _around_calls(module, function.body, helper, own)):
            return None
        callers[id(function)] = replace(function, body=outer)
    changed = callers | {id(helper): inner}
    trial = replace(
        module,
        helpers=tuple(changed.get(id(each), each) for each in module.helpers),  # type: ignore[misc]
        kernels=tuple(changed.get(id(each), each) for each in module.kernels),  # type: ignore[misc]
    )
    ids, pairs = EventIds(trial), {Pair(e.type.src, e.type.dst) for e in events}
    left = (ids.free_slots(each, pair) for each in callers.values() for pair in pairs)
    return trial if min(left) >= 0 else None


def _around_calls(
    module: n.Module, body: n.Block, helper: n.Helper, events: Sequence[n.Event]
) -> n.Block | None:
    """`body` declares `events`, and has their slots set from before its first call to after its last."""
    places = [index for index, stmt in enumerate(body) if _calls(stmt, helper)]
    start, stop = places[0], places[-1] + 1
    while start and isinstance(body[start - 1], n.Comment):
        start -= 1
    if any(isinstance(each, n.Require) for each in reached(module, body[start:stop])):
        return None
    refs = [n.EventRef(each.name, each.type) for each in events]
    slots = [replace(r, slot=n.Const(i)) for r in refs for i in range(r.type.slots)]
    loc = next(s.loc for s in statements(body[start:]) if not isinstance(s, n.Comment))

    def passing(stmt: n.Stmt) -> list[n.Stmt]:
        if isinstance(stmt, n.Call) and stmt.name == helper.name:
            return [replace(stmt, args=(*stmt.args, *refs))]
        return [stmt]

    return (
        *(replace(each, loc=loc) for each in events),
        *body[:start],
        *(n.SetEvent(each, loc) for each in slots),
        *expand(body[start:stop], passing),
        *(n.WaitEvent(each, loc) for each in slots),
        *body[stop:],
    )
