"""Which of the syncs that reports advise would order a race, so that one cause makes one report."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ascgen.hw.chips import VECTOR_CORE
from ascgen.hw.parts import Pipe, S
from ascgen.ir.diagnostics import SyncFix
from ascgen.sim.clocks import LANES, Access, Agent

if TYPE_CHECKING:
    from ascgen.sim.ordering import Pipes

_REMEMBERED = 64  # races of each core


class Cures:
    def __init__(self) -> None:
        # Each with the tick before which it would have run, and what it would have waited for.
        self._missed: dict[Agent, deque[tuple[SyncFix, int, list[int]]]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )

    def note(self, core: Pipes, early: Access, late: Access) -> None:
        """Takes every race between two pipes of `core`, reported or not."""
        src, dst, missed = early[2].pipe, late[2].pipe, self._missed[core.agent]
        if src is not None and dst is not None:
            cure = SyncFix(late[2].loc, src, dst)
            if not missed or missed[-1][:2] != (cure, late[1]):
                missed.append((cure, late[1], _issued(core, src, late[1])))

    def of(
        self, first: Agent, early: Access, core: Pipes, late: Access
    ) -> Iterator[SyncFix]:
        """Syncs on the way from `early`, by `first`, to `late`, by `core`, that would order the two."""
        src, pipe = early[2].pipe, late[2].pipe
        if src is None or pipe is None or early[:2] == late[:2]:
            return
        lane, alone = early[0] % LANES, first is core.agent

        def follows(dst: Pipe, tick: int) -> bool:
            if alone and dst in (pipe, S):
                return True
            return core.knows(pipe)((first.base + dst, tick, *early[2:]))

        behind = {src}  # the pipes that are ordered after `early`
        for other in VECTOR_CORE.pipes if alone else ():
            if early[1] <= _issued(core, other, late[1])[lane]:
                behind.add(other)
                yield SyncFix(late[2].loc, other, pipe)
        for cure, tick, done in self._missed.get(first, ()):
            if early[1] <= done[lane] and follows(cure.dst, tick):
                yield cure
        for tick, site in first.published:
            if site.pipe is not None and early[1] < tick and follows(site.pipe, tick):
                yield from (SyncFix(site.loc, other, site.pipe) for other in behind)


def _issued(core: Pipes, pipe: Pipe, tick: int) -> list[int]:
    """What a sync from `pipe` just before `tick` would wait for."""
    return [min(each, tick - 1) for each in core.done(pipe)]
