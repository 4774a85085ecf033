"""Runs many cases on several targets, in one process or more, with the same results either way."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

from ascgen.driver.compiled import Compiled, PipelineBuilder
from ascgen.driver.running.cases import Launched, compares_nothing, is_settled, run_case
from ascgen.driver.running.targets import Target
from ascgen.frontend.api.kernels import CaseMaker, CaseOwner, Kernel
from ascgen.ir.diagnostics import Diagnostic, Loc

# Takes how many cases are done, how many there are, how many failed, and which one starts.
Progress = Callable[[int, int, int, str], None]
Task = tuple[int, int]  # a case, and a share of the targets


class _Result(NamedTuple):
    found: list[Diagnostic] | None
    launched: set[Launched]
    unreached: list[Loc]  # if a worker ran it
    granule_writes: set[Loc]


def run_either(
    compiled: Compiled,
    owner: CaseOwner,
    maker: CaseMaker,
    targets: Sequence[Target],
    launched: set[Launched],
) -> list[Diagnostic] | None:
    """As `run_case`, for a case of a kernel or of a pipeline."""
    if isinstance(owner, PipelineBuilder):
        return owner.stages.run_case(compiled, owner, maker, targets, launched)
    assert isinstance(owner, Kernel)
    return run_case(compiled, owner, maker, targets, launched)


class Sweep:
    """What it holds is true at any moment, so an interrupted one can still be reported."""

    def __init__(
        self, compiled: Compiled, targets: Sequence[Target], jobs: int
    ) -> None:
        self.compiled = compiled
        self.cases = [(o, maker) for o in compiled.case_owners for maker in o.cases]
        self.jobs = min(jobs, len(self.cases) * len(targets))
        # One process makes a case's data once, for all targets.
        self._shares = [[each] for each in targets] if self.jobs > 1 else [targets]
        # The reports of each finished case, or None if it was skipped.
        self.verdicts: dict[int, list[Diagnostic] | None] = {}
        self.launched: set[Launched] = set()
        self.granule_writes: set[Loc] = set()  # the copies that a pass relies on
        self.uncompared: set[int] = set()  # the cases that expect no value and no error
        self.settled: set[int] = set()  # those that needed only the first target
        self._parts: dict[Task, list[Diagnostic] | None] = {}
        self._failed = 0
        self._reached: set[Loc] = set()  # by the launches of workers

    def run(self, progress: Progress | None) -> None:
        def tasks(shares: range) -> Iterator[Task]:
            for task in itertools.product(range(len(self.cases)), shares):
                if task[0] not in self.verdicts:
                    if progress:
                        counts = len(self.verdicts), len(self.cases), self._failed
                        progress(*counts, self._name(task))
                    yield task

        # The first share of a case tells whether it needs the others.
        for shares in range(1), range(1, len(self._shares)):
            with contextlib.closing(self._results(tasks(shares))) as results:
                for task, result in results:
                    self._note(task, result)

    def unreached(self) -> list[Loc]:
        """The lines that no launch has reached, here or in a worker."""
        here = self.compiled.program.unreached()
        return [loc for loc in here if loc not in self._reached]

    def _results(self, tasks: Iterator[Task]) -> Generator[tuple[Task, _Result]]:
        if self.jobs <= 1:
            yield from ((task, self._work(task)) for task in tasks)
            return
        from ascgen.driver.running.processes import spread

        # Compiled before the fork, so that the workers share it.
        _ = self.compiled.program
        yield from spread(self._work, tasks, self.jobs, self._name)

    def _name(self, task: Task) -> str:
        return self.cases[task[0]][1].label

    def _work(self, task: Task) -> _Result:
        launched: set[Launched] = set()
        (owner, maker), targets = self.cases[task[0]], self._shares[task[1]]
        found = run_either(self.compiled, owner, maker, targets, launched)
        unreached = self.compiled.program.unreached() if self.jobs > 1 else []
        return _Result(
            found, launched, unreached, self.compiled.program.granule_writes()
        )

    def _note(self, task: Task, result: _Result) -> None:
        """A case's verdict is that of its first target that has one, whichever ended first."""
        self.launched |= result.launched
        self.granule_writes |= result.granule_writes
        if compares_nothing(result.launched):
            self.uncompared.add(task[0])
        if self.jobs > 1:
            self._reached |= set(self.unreached()) - set(result.unreached)
        case, self._parts[task] = task[0], result.found
        if case in self.verdicts:
            return
        if not task[1] and is_settled(result.launched):
            self.settled.add(case)
        for share in range(1 if case in self.settled else len(self._shares)):
            if (case, share) not in self._parts:
                return
            if (found := self._parts[case, share]) != []:
                break
        self.verdicts[case] = found
        self._failed += bool(found)
