"""Runs launches again, so that waits and polls give the later values that they could have seen.

A replay holds a core back until the later write has been made, so it is a run that the hardware
allows. A kernel for which any of the values serves passes it. Other replays hold back one part of
what a polling load reads.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ascgen.ir.diagnostics import Diagnostic, Label, counted
from ascgen.ops.table import is_poll
from ascgen.sim.ordering.access import Access, Agent
from ascgen.sim.ordering.readings import (
    LAST,
    Delay,
    OldPart,
    Reading,
    Readings,
    ReadKey,
    Swap,
)
from ascgen.sim.ordering.schedules import Schedule, leading
from ascgen.sim.site import Site

Found = list[tuple[Diagnostic, int]]  # each with the number of its launch
Goals = dict[ReadKey, int]  # as in `Readings`
Run = Callable[[Schedule, Readings], Found]

_LEAST, _MOST = 8, 64  # replays
_OPERATIONS = 50_000  # after these, only the least number of replays is made
_ADVICE = (
    "let the writer wait for an answer before it writes again, "
    "or give each value a word of its own"
)
_CHECK_ALL = (
    "check a flag in every granule that you use, "
    "or load the data with a second copy, after a flag that was sent after it"
)


@dataclass
class Replays:
    """The replays of one sequence of launches, which `run` makes and judges."""

    run: Run
    schedule: Schedule
    most: int = _MOST
    _made: int = field(default=0, init=False)
    _operations: int = field(default=0, init=False)

    def search(self, contested: Sequence[Reading]) -> Found:
        """The reports of the first replay that has any, each with its cause."""
        if found := self._with_old_parts(contested):
            return found
        contested = [each for each in contested if each.later]
        for goals, readings, found in self._with_later_values(contested):
            if found:
                return self._narrowed(goals, readings.swaps, found)
            if self._is_spent():
                break
        # A wait on a counter sees the adds that come first, and they need not be alike.
        leaders = {
            adder: reading
            for reading in reversed(contested)
            for adder in reading.adders.values()
            if len(reading.adders) > 1
        }
        for core, reading in itertools.islice(leaders.items(), self.most):
            if found := self.run(leading(core), Readings()):
                return [(_with_order(d, reading.read, core), at) for d, at in found]
        return []

    def _with_old_parts(self, contested: Sequence[Reading]) -> Found:
        """Keeps one part of a polling load old while all else arrives, in case nothing checks it."""
        schedule, operations = replace(self.schedule, polls_last=True), 0
        for made, delay in enumerate(itertools.islice(_delays(contested), self.most)):
            if made >= _LEAST and operations > _OPERATIONS:
                break
            if found := self.run(schedule, readings := Readings(delay=delay)):
                old = list(readings.old_parts.values())
                return [(_with_old_part(d, old, at), at) for d, at in found]
            operations += readings.operations
        return []

    def _is_spent(self) -> bool:
        return self._made >= self.most or (
            self._made >= _LEAST and self._operations > _OPERATIONS
        )

    def _replay(self, goals: Goals) -> tuple[Goals, Readings, Found]:
        polls = any(is_poll(read.site.stmt) for read in goals if read.site.stmt)
        readings = Readings(polls, goals)
        found = self.run(self.schedule, readings)
        self._made += 1
        self._operations += readings.operations
        return goals, readings, found

    def _with_later_values(
        self, contested: Sequence[Reading]
    ) -> Iterator[tuple[Goals, Readings, Found]]:
        """First all reads at once, which takes few runs. Then each alone, as two may cancel out."""
        left = [each.read for each in contested]
        while left:
            yield (replay := self._replay(dict.fromkeys(left, 1)))
            if len(left) == len(contested):
                yield self._replay(dict.fromkeys(left, LAST))
            # Of two cores that are held for each other's next write, only one gets it.
            reached = {swap.read for swap in replay[1].swaps}
            left = [read for read in left if reached and read not in reached]
        for number in itertools.count(2):
            goals = {
                each.read: number for each in contested if len(each.later) >= number
            }
            if len(goals) < 2 or self._made >= self.most // 2:
                break
            yield self._replay(goals)
        for read, number in _one_by_one(contested):
            yield self._replay({read: number})

    def _narrowed(self, goals: Goals, swaps: list[Swap], found: Found) -> Found:
        """Halves the later values for as long as the fault stays."""
        while len(swaps) > 1:
            middle = len(swaps) // 2
            for half in swaps[:middle], swaps[middle:]:
                fewer = {swap.read: goals[swap.read] for swap in half}
                _, readings, again = self._replay(fewer)
                if again and readings.swaps:
                    swaps, found = readings.swaps, again
                    break
            else:
                break
        return [(_with_cause(each, swaps), launch) for each, launch in found]


def _one_by_one(contested: Sequence[Reading]) -> list[tuple[ReadKey, int]]:
    """Each read with each of its values. Every line and core comes once before any comes again."""
    seen: Counter[object] = Counter()
    ranked = []
    for each in contested:
        read, count = each.read, len(each.later)
        seen[place := (read.site, read.rank, read.core)] += 1
        numbers = [1, LAST, *range(2, count)][:count]
        ranked += [(order, read, k) for order, k in enumerate(numbers, seen[place])]
    return [(read, k) for _, read, k in sorted(ranked, key=lambda each: each[0])]


def _delays(contested: Sequence[Reading]) -> Iterator[Delay]:
    """Each part of each polling load. The lines take turns."""
    arrived: dict[Site, set[int]] = {}
    for each in contested:
        arrived.setdefault(each.read.site, set()).update(*each.arrived)
    queues = []
    for site, starts in arrived.items():
        choices = sorted(starts)
        # If not all may get their turn, the ends come first: a loop most often leaves out those.
        ends = [choices[:1], choices[-1:]] if len(choices) > _LEAST else []
        turns = (Delay(site, choices, turn) for turn in range(len(choices)))
        singles = [*(Delay(site, end) for end in ends), *turns]
        # Unchecked flags may each give the order that is missing, and so cover for each other.
        rests = [each._replace(with_rest=True) for each in singles if len(choices) > 1]
        queues.append(singles + rests)
    return (each for turn in itertools.zip_longest(*queues) for each in turn if each)


def _with_old_part(
    fault: Diagnostic, old: Sequence[OldPart], launch: int
) -> Diagnostic:
    if not old:  # letting the others go first was enough
        return fault
    load, words, reader, write = min(old, key=lambda o: abs(o.load.launch - launch))
    labels = (
        Label(load.site.loc, f"this may still load the old {words}", True),
        Label(write.site.loc, "because this write need not have arrived there", True),
    )
    note = f"{reader} polls in launch {load.launch}, and each part of a load may be old or new"
    return _explained(fault, labels, [note, _parts_of(write)], _CHECK_ALL)


def _parts_of(write: Access) -> str:
    name, granule = write.memory.name, write.memory.granule
    if not granule:
        return f"{name} is no window or workspace, so its elements arrive one by one"
    if write.arrives_in_granules:
        return f"a copy arrives in aligned granules of {granule} bytes, in any order"
    return "only a plain copy arrives in granules, and this write arrives element by element"


def _with_cause(fault: Diagnostic, swaps: Sequence[Swap]) -> Diagnostic:
    if not swaps:  # holding a core back was enough
        return fault
    read, effect, word, reader, writer, write = swaps[0]
    labels = (
        Label(read.site.loc, f"this may {effect}", True),
        Label(write.site.loc, "because this write need not come after it", True),
    )
    notes = [
        f"{reader} reads {word} in launch {read.launch}, "
        f"and may see what {writer} writes in launch {write.launch}"
    ]
    if len(swaps) > 1:
        notes.append(f"{counted(len(swaps) - 1, 'more read')} gave a later value too")
    return _explained(fault, labels, notes)


def _with_order(fault: Diagnostic, read: ReadKey, core: Agent) -> Diagnostic:
    label = Label(read.site.loc, "the value depends on which adds come first", True)
    note = f"in this run, {core.name} of rank {core.rank} ran ahead of the others"
    return _explained(fault, [label], [note])


def _explained(
    fault: Diagnostic,
    labels: Sequence[Label],
    notes: Sequence[str],
    advice: str = _ADVICE,
) -> Diagnostic:
    return replace(
        fault,
        related=(*fault.related, *labels),
        notes=(*fault.notes, *notes),
        help=fault.help if fault.code.endswith("-race") else advice,
    )
