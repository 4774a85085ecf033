"""Runs launches again, so that waits and polls give the later values that they could have seen.

A replay holds a core back until the later write has been made, so it is a run that the hardware
allows. A kernel for which any of the values serves passes it.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ascgen.ir.diagnostics import Diagnostic, Label, counted
from ascgen.ops.table import is_poll
from ascgen.sim.ordering.readings import LAST, Reading, Readings, ReadKey, Swap
from ascgen.sim.ordering.schedules import Schedule, leading

Found = list[tuple[Diagnostic, int]]  # each with the number of its launch
Goals = dict[ReadKey, int]  # as in `Readings`
Run = Callable[[Schedule, Readings], Found]

_LEAST, _MOST = 8, 64  # replays
_OPERATIONS = 50_000  # after these, only the least number of replays is made
_ADVICE = (
    "let the writer wait for an answer before it writes again, "
    "or give each value a word of its own"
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
        for (rank, core), reading in itertools.islice(leaders.items(), self.most):
            if found := self.run(leading(rank, core), Readings()):
                return [
                    (_with_order(d, reading.read, rank, core), at) for d, at in found
                ]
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


def _with_cause(fault: Diagnostic, swaps: Sequence[Swap]) -> Diagnostic:
    if not swaps:  # holding a core back was enough
        return fault
    read, value, word, reader, writer, write = swaps[0]
    labels = (
        Label(read.site.loc, f"this may give {value} in place of {read.value}", True),
        Label(write.site.loc, "because this write need not come after it", True),
    )
    notes = [
        f"{reader} reads {word} in launch {read.launch}, "
        f"and may see what {writer} writes in launch {write.launch}"
    ]
    if len(swaps) > 1:
        notes.append(f"{counted(len(swaps) - 1, 'more read')} gave a later value too")
    return _explained(fault, labels, notes)


def _with_order(fault: Diagnostic, read: ReadKey, rank: int, core: int) -> Diagnostic:
    label = Label(read.site.loc, "the value depends on which adds come first", True)
    note = f"in this run, core {core} of rank {rank} ran ahead of the others"
    return _explained(fault, [label], [note])


def _explained(
    fault: Diagnostic, labels: Sequence[Label], notes: Sequence[str]
) -> Diagnostic:
    return replace(
        fault,
        related=(*fault.related, *labels),
        notes=(*fault.notes, *notes),
        help=fault.help if fault.code.endswith("-race") else _ADVICE,
    )
