"""Which of the syncs that reports advise would order a race, so that one cause makes one report."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ascgen.hw.parts import Pipe, S
from ascgen.ir.diagnostics import SyncFix
from ascgen.sim.ordering.access import Access, Agent
from ascgen.sim.ordering.clocks import Clocks

_REMEMBERED = 64  # races of each core


class _Missed(NamedTuple):
    fix: SyncFix
    tick: int  # before which it would have run
    done: list[int]  # what it would have waited for


class MissingSyncs:
    """In each method, `core` has made the `late` access."""

    def __init__(self) -> None:
        self._missed: dict[Agent, deque[_Missed]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )

    def note(self, core: Clocks, early: Access, late: Access) -> None:
        """Takes every race between two pipes of `core`, reported or not."""
        src, dst, missed = early.site.pipe, late.site.pipe, self._missed[core.agent]
        if src is not None and dst is not None:
            fix = SyncFix(late.site.loc, src, dst)
            if not missed or (missed[-1].fix, missed[-1].tick) != (fix, late.tick):
                missed.append(_Missed(fix, late.tick, self._done(core, src, late.tick)))

    def fixes(self, core: Clocks, early: Access, late: Access) -> Iterator[SyncFix]:
        """The syncs on the way from `early` to `late` that would order the two."""
        first, src, dst = early.agent, early.site.pipe, late.site.pipe
        if src is None or dst is None or early.is_same_operation(late):
            return
        component, alone = early.component - first.base, first is core.agent
        knows = core.knows(core.agent.kind.pipes.index(dst))

        def follows(pipe: Pipe, tick: int) -> bool:
            if alone and pipe in (dst, S):
                return True
            there = first.base + first.kind.pipes.index(pipe)
            return knows(replace(early, component=there, tick=tick))

        behind = {src}  # the pipes that are ordered after `early`
        for other in first.kind.pipes if alone else ():
            if early.tick <= self._done(core, other, late.tick)[component]:
                behind.add(other)
                yield SyncFix(late.site.loc, other, dst)
        for fix, tick, done in self._missed.get(first, ()):
            if early.tick <= done[component] and follows(fix.dst, tick):
                yield fix
        for tick, site in first.published:
            if site.pipe is not None and early.tick < tick and follows(site.pipe, tick):
                yield from (SyncFix(site.loc, other, site.pipe) for other in behind)

    def _done(self, core: Clocks, pipe: Pipe, tick: int) -> list[int]:
        """What a sync from `pipe` just before `tick` would wait for."""
        done = core.done(core.agent.kind.pipes.index(pipe))
        return [min(each, tick - 1) for each in done]
