"""Vector clocks.

An agent numbers what it issues with ticks. It has a component of the clocks for each pipe, and
a last one for its scalar loads, which are complete as soon as they are issued. A clock holds, in
each component, the tick up to which that work is known to be complete.

A core's knowledge of its own components changes all the time, and is a short list for each pipe.
Its knowledge of others changes only when S waits. That is one `Clock`, which is never modified,
so cores and publications share it. What a polling load learns is kept beside that clock, and counts
only for the pipes that have waited for the load, until S is one of them.

In the interpreter, a `pipe` that is an int is an index into the pipes of the kind of core.
"""

from __future__ import annotations

import bisect
import operator
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

from ascgen.hw.arch import Arch
from ascgen.sim.ordering.access import (
    PER_KIND,
    Access,
    AccessKind,
    Agent,
    Knows,
    kind_of,
)
from ascgen.sim.ordering.sparse_clock import CHUNK, EMPTY, Advanced, Clock
from ascgen.sim.site import Site
from ascgen.sim.tensor import Tensor

SCALAR, LOADS = 0, -1  # among an agent's components: pipe S, and its loads
# A queue pair has no pipes. It uses these for the first fragment of a write, for the read of
# that fragment, and for both the read and the write of the rest.
HEAD, HEAD_READ, BODY = 1, 2, 3
_ALWAYS = 2**31 - 1
_TRAIL = 64  # the most publications that stand in for a clock


@dataclass(eq=False, slots=True)
class Publication:
    """What is ordered before a write: whoever sees that write gains it."""

    others: Clock
    base: int
    own: Sequence[int]

    def covers(self, access: Access) -> bool:
        return bool(_knows((self.base, self.own, self.others), access))

    def joined(self, clock: Clock) -> Clock:
        """A new clock, of this and `clock`."""
        return clock.joined((self.others,), ((self.base, self.own),))


def all_of(publications: Sequence[Publication], clock: Clock = EMPTY) -> Clock:
    """A new clock, of `publications` and `clock`."""
    others = {each.others for each in publications}
    return clock.joined(others, [(each.base, each.own) for each in publications])


def _knows(clocks: tuple[int, Sequence[int], Clock], access: Access) -> bool:
    """Bound to its clocks as a method, which is fewer objects than a closure."""
    base, own, others = clocks
    if access.agent.base == base:
        return access.tick <= own[access.component - base]
    return access.tick <= others[access.component]


def _knows_with_gains(state: tuple[Any, Sequence[Publication]], access: Access) -> bool:
    clocks, gained = state
    return _knows(clocks, access) or any(each.covers(access) for each in gained)


def _knew(state: tuple[Any, ...], access: Access) -> bool:
    """Asks the clock while it lives, and after that the parts that it was joined from."""
    base, own, clock, earlier, trail = state
    if (others := clock()) is not None:
        return _knows((base, own, others), access)
    return _knows_with_gains(((base, own, earlier), trail), access)


class Gain(NamedTuple):
    """What a polling load has learnt from one write."""

    load: Access
    publication: Publication


class Clocks:
    """What each pipe of an agent is ordered after, in one launch.

    `own[pipe]` covers the agent's own components, and `others` everyone else's.
    """

    def __init__(self, agent: Agent, launch: int = 0, others: Clock = EMPTY) -> None:
        self.agent, self.base, self.launch = agent, agent.base, launch
        self.tick = agent.tick
        self.others = others
        # The same knowledge, as an earlier clock and the publications seen since.
        self._earlier = others
        self._trail: tuple[Publication, ...] = ()
        self._heard: list[int] = []  # what `others` has told it of its own pipes
        self._pipes = range(agent.loads - agent.base)
        self._async_pipes = self._pipes[1:]  # all but S
        self.own: list[list[int]] = []
        # The tick at which each pipe last learnt what S did not.
        self._learnt: list[int] = []
        self.gains: list[Gain] = []  # that S has not waited for
        self.drain()

    def scalar_access(self, kind: AccessKind, site: Site, memory: Tensor) -> Access:
        """An access that S has completed when it issues anything else, as it has a load."""
        agent = self.agent
        return Access(agent, agent.loads, self.tick, self.launch, kind, site, memory)

    def knows(self, pipe: int) -> Knows:
        clocks = self.base, self.own[pipe], self.others
        if self.gains:
            return MethodType(_knows_with_gains, (clocks, self._gained(pipe)))
        return MethodType(_knows, clocks)

    def _gained(self, pipe: int) -> list[Publication]:
        return [p for load, p in self.gains if self._has_awaited(pipe, load)]

    def _has_awaited(self, pipe: int, own: Access) -> bool:
        return own.tick <= self.own[pipe][own.component - self.base]

    def _take_gains(self) -> None:
        """S learns from the polling loads that it has waited for."""
        gained = self._gained(SCALAR)
        self.gains = [g for g in self.gains if not self._has_awaited(SCALAR, g.load)]
        for publication in gained:
            self.see(publication)

    def knows_now(self) -> Knows:
        """What S knows, unaffected by what it learns later."""
        own = self.own[SCALAR][:]
        own[LOADS] = self.tick
        if not self._trail:
            return MethodType(_knows, (self.base, own, self.others))
        # A core may wait for every rank in turn. Its cache must not keep a clock for each wait.
        clock = weakref.ref(self.others)
        return MethodType(_knew, (self.base, own, clock, self._earlier, self._trail))

    # Order within the agent

    def drain(self) -> None:
        own = [self.tick] * len(self._pipes) + [_ALWAYS]
        self.own = [own[:] for _ in self._pipes]
        self.own[SCALAR][SCALAR] = _ALWAYS
        self._learnt = [-1] * len(self._pipes)
        if self.gains:
            self._take_gains()

    def barrier(self, pipe: int) -> None:
        self.own[pipe][pipe] = self._learnt[pipe] = self.tick

    def done(self, pipe: int) -> list[int]:
        """What is complete once `pipe` has finished its work so far."""
        clock = self.own[pipe].copy()
        clock[pipe] = self.tick
        return clock

    def learn(self, pipe: int, done: Sequence[int]) -> None:
        """`pipe` has waited until `done` was complete."""
        own = self.own[pipe]
        if pipe != SCALAR:
            self._learnt[pipe] = self.tick
            for other in self._pipes:
                if own[other] < done[other]:
                    own[other] = done[other]
            return
        for other in self._pipes:
            tick = done[other]
            # What S has waited for holds for everything that it issues afterwards.
            if own[other] < tick or other == SCALAR:
                for each in self.own:
                    if each[other] < tick:
                        each[other] = tick
        if self.gains:
            self._take_gains()

    def sync(self, src: int, dst: int) -> None:
        """As `learn(dst, done(src))`, but with no comparison where none can matter.

        Each pipe knows all that S does. And if `src` has waited for a pipe since that pipe last
        learnt anything else, it knows all that the pipe does.
        """
        own, learnt = self.own, self._learnt
        done = own[src].copy()
        done[src] = self.tick
        if dst != SCALAR:
            if done[dst] > learnt[dst]:
                own[dst], learnt[dst] = done, self.tick
            else:
                self.learn(dst, done)
            return
        for pipe in self._async_pipes:
            if done[pipe] > learnt[pipe]:
                own[pipe] = done.copy()
            else:
                self.learn(pipe, done)
        own[SCALAR], done[SCALAR] = done, _ALWAYS
        if self.gains:
            self._take_gains()

    # Order between agents

    def publish(self, pipe: int, site: Site) -> Publication:
        """What is ordered before a write that `pipe` makes at this tick."""
        own = self.own[pipe].copy()
        own[LOADS] = self.tick
        if pipe == SCALAR:
            own[SCALAR] = self.tick
        self.agent.published.append((self.tick, site))
        others = self.others
        if self.gains and (gained := self._gained(pipe)):
            others = all_of(gained, others)
        return Publication(others, self.base, own)

    def publish_done(self, pipe: int, site: Site) -> Publication:
        """As `publish`, for a set, which also follows the earlier work of its own pipe."""
        own = self.own[pipe]
        before, own[pipe] = own[pipe], self.tick
        publication = self.publish(pipe, site)
        own[pipe] = before
        return publication

    def has_heard(self, pipe: int, component: int, tick: int) -> bool:
        """Whether `pipe` is ordered after that tick of another agent."""
        others = all_of(self._gained(pipe), self.others) if self.gains else self.others
        return tick <= others[component]

    def see(self, publication: Publication) -> None:
        """S learns what is ordered before a write that it has seen."""
        own, base = publication.own, publication.base
        # Most often it is the same sender's next message, and only that sender has moved on.
        if self._trail and (last := self._trail[0]).others is publication.others:
            if last is publication:
                return
            clock = self.others
            if last.base == base != self.base:
                if type(clock) is Advanced:
                    clock, known = clock.clock, last.own
                else:
                    known = clock.ticks(base, len(own))
                if all(map(operator.le, known, own)):
                    self._trail = (publication,) + self._trail[1:]
                    self.others = Advanced(clock, base, own)
                    return
        if not any(map(operator.lt, self.others.ticks(base, len(own)), own)):
            return
        clock = publication.joined(self.others)
        if len(self._trail) == _TRAIL:
            self.gain(clock)
        else:
            self._trail = publication, *self._trail
            self._adopt(clock)

    def gain(self, clock: Clock) -> None:
        """S learns `clock`, which covers all that it knew before."""
        self._earlier, self._trail = clock, ()
        self._adopt(clock)

    def _adopt(self, clock: Clock) -> None:
        self.others = clock
        if (heard := clock.ticks(self.base, len(self._pipes))) != self._heard:
            self._heard = heard
            self.learn(SCALAR, heard)


def joined(group: Sequence[Clocks]) -> Clock:
    """A new clock: all that any of `group` knows, and all that they have issued."""
    for each in group:
        if each.gains:
            each.drain()
        each.agent.tick = each.tick
    first, *rest = dict.fromkeys(each.others for each in group)
    issued = [(each.base, (each.tick,) * (len(each.own) + 1)) for each in group]
    return first.joined(rest, issued)


class Agents(list[Agent]):
    """All agents of a machine, in the order of their components."""

    def __init__(self, arch: Arch) -> None:
        self._arch = arch
        self._by_place: dict[tuple[int, int], Agent] = {}
        # Whether there are several ranks, several cores on a rank, and several kinds of core.
        self.has_ranks = self.has_cores = self.has_kinds = False

    def of(self, rank: int, core: int) -> Agent:
        """The agent of a core or a host, which is added on first use."""
        if (rank, core) not in self._by_place:
            self._by_place[rank, core] = self.add(rank, core)
        return self._by_place[rank, core]

    def add(self, rank: int, core: int) -> Agent:
        kind = kind_of(self._arch, core)
        base, width = self[-1].loads + 1 if self else 0, len(kind.pipes) + 1
        if core < 0:
            width = max(width, BODY + 2)
        if base % CHUNK + width > CHUNK:  # no agent lies in two chunks of a clock
            base += -base % CHUNK
        self.append(Agent(rank, core, base, width, kind))
        self.has_kinds |= core >= PER_KIND
        self.has_ranks |= rank > 0
        self.has_cores |= core > 0
        return self[-1]

    def owner(self, component: int) -> Agent:
        return self[bisect.bisect(self, component, key=lambda agent: agent.base) - 1]
