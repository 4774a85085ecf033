"""The ranks of one simulation: their lasting memory, and the loop that runs their cores."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ascgen.base.garbage import seldom_collected
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Invalid
from ascgen.sim import memory_reports
from ascgen.sim.clocks import LANES, NIC, Agent, Clock, resized
from ascgen.sim.core import Core
from ascgen.sim.fabric import QueuePair
from ascgen.sim.host import Collect, Host
from ascgen.sim.launch import Launch
from ascgen.sim.memory import Memory, zeroed
from ascgen.sim.ordering import Pipes, Stop
from ascgen.sim.readings import Readings
from ascgen.sim.reports import Reports
from ascgen.sim.schedules import IN_STEP, Schedule
from ascgen.sim.shadow import Shadow
from ascgen.sim.steps import Budget
from ascgen.sim.undefined import Undecided
from ascgen.sim.words import Watch


class Machine:
    """If `open_ended`, later runs may wait on any symmetric tensor of integers."""

    def __init__(
        self, ranks: int, schedule: Schedule = IN_STEP, open_ended: bool = False
    ) -> None:
        self.agents: list[Agent] = []
        self.reports = Reports(self.agents)
        self.has_counters = False
        self.prints = False  # whether asc.print does
        self.halted = False  # in the middle of a launch, as by a fault or a deadlock
        self.budget: Budget | None = None
        self.readings: Readings | None = None  # for replays
        # What each reading of the system counter gave. Runs that share this see the same times.
        self.times: dict[object, int] | None = None
        self.moves = 0  # how often a task has been woken, or has ended
        self.writes = 0  # to GM
        # The cores in a loop that changes nothing, each with the writes that it has allowed for.
        self.idle: dict[Pipes, int] = {}
        self.schedule, self.deliver = schedule, schedule.delivery()
        self.open_ended, self._waits_on_peers = open_ended, False
        self._agents: dict[tuple[int, int], Agent] = {}
        self._queues: dict[tuple[int, int], QueuePair] = {}
        self.lanes = 0  # of a clock; there may be room for more agents
        self._symmetric: dict[object, list[Memory]] = {}
        self._awaited: set[str] = set()
        self._added: set[str] = set()
        self._priority = schedule.start()
        self._ready: list[tuple[float, int, Pipes]] = []
        self._tasks: dict[Pipes, Iterator[None]] = {}
        self._turn = itertools.count()
        self.hosts = [Host(self, rank) for rank in range(ranks)]

    def agent(self, rank: int, core: int) -> Agent:
        if (rank, core) not in self._agents:
            self._agents[rank, core] = self._new_agent(rank, core)
        return self._agents[rank, core]

    def _new_agent(self, rank: int, core: int) -> Agent:
        self.agents.append(Agent(rank, core, len(self.agents) * LANES))
        self.lanes = max(self.lanes, len(self.agents) * LANES)
        return self.agents[-1]

    def queue(self, rank: int, peer: int) -> QueuePair:
        """Made on first use: most pairs of ranks never talk, and lanes cost in every clock."""
        if (rank, peer) not in self._queues:
            if self.lanes == len(self.agents) * LANES:
                self.lanes += max(len(self.hosts), len(self._queues) // 4) * LANES
                self._make_room()
            self._queues[rank, peer] = QueuePair(self, self._new_agent(rank, NIC))
        return self._queues[rank, peer]

    def _make_room(self) -> None:
        """Lengthens every clock in use. Those that were shared stay so."""
        users: list[Pipes] = [*self.hosts, *self._queues.values()]
        users += [core for host in self.hosts for core in host.cores]
        clocks: dict[int, Clock] = {id(user.clock): user.clock for user in users}
        longer = {key: resized(clock, self.lanes) for key, clock in clocks.items()}
        for user in users:
            user.clock = longer[id(user.clock)]
            user.others = user.clock.data

    # Memory

    def allocate(
        self, ref: n.Ref, launch: Launch, rank: int, make: Callable[[int], memoryview]
    ) -> Memory:
        kind, (shape, strides, size) = ref.type, launch.layout(ref, rank)
        data, shadow = make(size), Shadow() if kind.writable else None
        memory = Memory(ref.name, kind.dtype, shape, strides, rank, data, shadow)
        if ref.name in self._awaited:
            memory.watch = Watch(memory)
        return memory

    def symmetric(self, ref: n.Ref, launch: Launch) -> list[Memory]:
        """A window or a shared tensor on every rank. It is zeroed before anyone uses it."""
        kind = ref.type
        key = launch.file, ref.name, kind.dtype, launch.layout(ref, 0)
        peers = self._symmetric.setdefault(key, [])
        if not peers:
            peers += [
                self.allocate(ref, launch, host.rank, zeroed) for host in self.hosts
            ]
        for memory in peers:
            memory.peers = peers
            if ref.name in self._awaited or (
                self.open_ended and not kind.dtype.is_float
            ):
                memory.watch = memory.watch or Watch(memory)
        return peers

    def forget(self, host: Host) -> None:
        """Keeps the logs of `host`'s windows from growing with the launches."""
        floor = host.clock
        if self._waits_on_peers:
            floor = np.minimum.reduce([each.clock for each in self.hosts])
        for peers in self._symmetric.values():
            if watch := peers[host.rank].watch:
                watch.forget(floor)

    # Scheduling

    def start(self, task: Pipes, steps: Iterator[None]) -> None:
        self._tasks[task] = steps
        self.wake(task)

    def wake(self, task: Pipes, last: bool = False) -> None:
        agent = task.agent
        self.moves += not last
        priority = (
            math.inf if last else self._priority(agent.rank, agent.core, task.launch)
        )
        heapq.heappush(self._ready, (priority, next(self._turn), task))

    def rouse(self, core: Pipes) -> None:
        if self.idle.pop(core, None) is not None:
            self.wake(core)

    def rouse_idle(self) -> bool:
        """A loop may also read GM by other means than polls, so any write can end it."""
        for core, writes in list(self.idle.items()):
            if writes != self.writes:
                self.rouse(core)
        return bool(self._ready)

    def run(
        self, launches: Sequence[Launch], collect: Collect, last: bool = False
    ) -> list[tuple[Diagnostic, int]]:
        """Runs `launches` on every rank, with no barrier between them.

        Gives the reports, each with the number of its launch on this machine.
        The `last` run frees the windows, which would else wait for the cycle collector.
        """
        for launch in launches:
            self._prepare(launch)
        self._make_room()
        for host in self.hosts:
            self.start(host, host.run(launches, collect))
        self.halted = True  # it stays so if the run is interrupted
        with np.errstate(all="ignore"), seldom_collected(500_000):
            self.halted = not self._run_tasks()
            self._tasks.clear()
            if last:
                for memory in itertools.chain(*self._symmetric.values()):
                    memory.release()
        if not self.halted:
            self.reports.check_uniform(len(self.hosts))
        if self.readings:
            self.readings.operations = sum(agent.tick for agent in self.agents)
        return self.reports.take()

    def _prepare(self, launch: Launch) -> None:
        code = launch.code
        for host, core in itertools.product(self.hosts, range(launch.cores)):
            self.agent(host.rank, core)
        self._awaited |= code.awaited
        self._waits_on_peers |= code.program.waits_on_peers
        self._added |= code.added
        self.has_counters = bool(
            self._added if self.open_ended else self._added & self._awaited
        )

    def _run_tasks(self) -> bool:
        """Whether everything ran to its end."""
        ready, tasks = self._ready, self._tasks
        undecided = False
        while ready or self.rouse_idle():
            task = heapq.heappop(ready)[2]
            try:
                next(tasks[task])
            except StopIteration:
                del tasks[task]
                self.moves += 1
            except Stop:
                return False
            except Undecided as error:
                # The others go on: a late writer would show that this is really a race.
                undecided = True
                self._undecided(task, error)
            except (Invalid, ZeroDivisionError) as error:
                self._fault(task, error)
                return False
        if tasks and not undecided:
            cores = [core for host in self.hosts for core in host.cores]
            ended: list[Pipes] = [host for host in self.hosts if host not in tasks]
            ended += [core for core in cores if core not in tasks]
            stuck = [core for core in cores if core in tasks]
            symmetric = list(itertools.chain(*self._symmetric.values()))
            module = self.hosts[stuck[0].agent.rank].code.program.module
            agents = [each.agent for each in ended]
            self.reports.deadlock(stuck, agents, symmetric, module)
        return not tasks

    def _undecided(self, core: Pipes, error: Undecided) -> None:
        loc = self.hosts[core.agent.rank].code.program.place_of(error.__traceback__)
        message = f"{error.what} depends on {{}}, which is undefined"
        label = f"used here, on {self.reports.who(core.agent)}"
        memory_reports.uninitialized(
            core, error.origin, loc, message, label, core.launch
        )

    def _fault(self, task: Pipes, error: Exception) -> None:
        code = self.hosts[task.agent.rank].code
        loc = caller = code.kernel.loc
        if isinstance(task, Core):
            loc = code.program.place_of(error.__traceback__)
            caller = code.program.place_of(error.__traceback__, library=False)
        if not isinstance(error, Invalid):
            error = Invalid("this divides an integer by zero", code="int-overflow")
        self.reports.fault(task, error, loc, caller)
