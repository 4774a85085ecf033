"""What a search has tried and skipped, and the lines of the summary that say so."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ascgen.driver.search.tries import Reason, Try
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir.diagnostics import Diagnostic, Loc, listing
from ascgen.sim.launch import Launch


@dataclass
class Tally:
    found: list[Diagnostic] = field(default_factory=list)
    ran: int = 0  # tries
    skipped: Counter[Reason] = field(default_factory=Counter)
    left: int = 0  # planned tries for which the budget was too small
    excuses: dict[str, str] = field(default_factory=dict)  # by case function
    reached: set[Loc] = field(default_factory=set)
    # The values that each dim and the counts of ranks and of cubes have had.
    sizes: dict[str, set[int]] = field(default_factory=dict)
    # Of the dims that may change on one set of windows, whether they did.
    changed: dict[str, bool] = field(default_factory=dict)
    # The pairs of kernels that have run on one set of windows, and those that could.
    met: set[tuple[str, str]] = field(default_factory=set)
    sharing: list[tuple[str, str]] = field(default_factory=list)
    longest: int = 0  # launches in a row
    kinds: set[str] = field(default_factory=set)

    @property
    def has_errors(self) -> bool:
        return any(each.severity == "error" for each in self.found)

    def note_sizes(self, attempt: Try, launches: Sequence[Launch]) -> None:
        """Launches that are refused do not count, since they say nothing of the others."""
        if attempt.calls[0].function.expects_error:
            return
        keeps_state = any(each.code.usage.keeps_state for each in launches)
        kernels = {launch.code.kernel.name for launch in launches}
        self.met.update(itertools.permutations(kernels, 2))
        own: dict[str, set[int]] = {}
        for launch in launches:
            for name in ("ranks", *(dim.name for dim in launch.code.usage.dims)):
                own.setdefault(name, set()).add(launch.sizes[0][name])
                values = self.sizes.setdefault(name, set())
                values.update(each[name] for each in launch.sizes)
            if launch.code.kernel.has_cubes:
                cubes = launch.cores // VECTORS_PER_CUBE
                self.sizes.setdefault("cubes", set()).add(cubes)
        fixed = launches[0].code.program.fixed_sizes
        for name in own.keys() - fixed if keeps_state else ():
            self.changed[name] = self.changed.get(name, False) or len(own[name]) > 1

    def note(self, attempt: Try, launches: Sequence[Launch]) -> None:
        self.ran += 1
        self.note_sizes(attempt, launches)
        self.longest = max(self.longest, len(launches))
        kinds = {
            "bad input": attempt.calls[0].function.expects_error,
            "edge data": attempt.edges,
            "mixed case functions": len({c.function for c in attempt.calls}) > 1,
            "a replayed graph": attempt.graph,
        }
        self.kinds |= {kind for kind, is_so in kinds.items() if is_so}

    def add(self, other: Tally) -> None:
        self.found += other.found
        self.ran, self.left = self.ran + other.ran, self.left + other.left
        self.skipped += other.skipped
        self.excuses |= other.excuses
        self.reached |= other.reached
        self.met |= other.met
        for name, values in other.sizes.items():
            self.sizes.setdefault(name, set()).update(values)
        for name, changed in other.changed.items():
            self.changed[name] = self.changed.get(name, False) or changed
        self.longest = max(self.longest, other.longest)
        self.kinds |= other.kinds

    def lines(self) -> Iterator[str]:
        if self.ran:
            yield f"searched {_tries(self.ran)}: {', '.join(self._searched())}"
        if gaps := list(self._gaps()):
            yield f"not searched: {'; '.join(gaps)}"
        if self.skipped:
            counts = (f"{self.skipped[r]} {r.value}" for r in Reason if self.skipped[r])
            yield f"skipped {_tries(self.skipped.total())}: {', '.join(counts)}"

    def _searched(self) -> list[str]:
        parts = [
            f"{name} from {min(values)} to {max(values)}"
            for name, values in sorted(self.sizes.items())
            if len(values) > 1
        ]
        if self.longest > 3:
            parts.append(f"up to {self.longest} launches in a row")
        if any(self.changed.values()):
            parts.append("sizes that change between launches")
        return [*parts, *sorted(self.kinds)] or ["other random data"]

    def _gaps(self) -> Iterator[str]:
        constant = {k: min(v) for k, v in sorted(self.sizes.items()) if len(v) == 1}
        if constant.get("ranks") == 1:
            del constant["ranks"]
        if constant:
            yield f"other values than {', '.join(f'{k}={v}' for k, v in constant.items())}"
        steady = [
            k for k, v in sorted(self.changed.items()) if not (v or k in constant)
        ]
        if steady:
            yield f"a change of {listing(steady, 'or')} between launches"
        if apart := [
            f"{a} with {b}" for a, b in self.sharing if (a, b) not in self.met
        ]:
            more = [f"{len(apart) - 3} more pairs"] if len(apart) > 4 else apart[3:]
            yield f"{listing(apart[:3] + more)} on one set of windows"
        for excuse in dict.fromkeys(self.excuses.values()):
            names = [name for name, each in self.excuses.items() if each == excuse]
            yield f"{listing(names)} ({excuse})"
        if self.left:
            yield f"{_tries(self.left)} that a higher --effort makes"


def _tries(count: int) -> str:
    return "1 try" if count == 1 else f"{count} tries"
