"""The ranks of one simulation, and the loop that runs their hosts and cores."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ascgen.base.garbage import seldom_collected
from ascgen.hw.arch import Arch
from ascgen.ir.diagnostics import Diagnostic, Invalid, Label
from ascgen.sim.global_memory import GlobalMemory
from ascgen.sim.host import Collect, CommonPast, Host
from ascgen.sim.launch import Launch
from ascgen.sim.memory.undefined import Undecided
from ascgen.sim.memory_guard import MemoryWatch
from ascgen.sim.ordering.access import HOST
from ascgen.sim.ordering.clocks import Clocks
from ascgen.sim.ordering.scheduler import Stop
from ascgen.sim.ordering.schedules import IN_STEP, Schedule
from ascgen.sim.reports.deadlocks import deadlock
from ascgen.sim.units.context import Context
from ascgen.sim.units.definedness import Definedness

_TURNS_PER_CHECK = 16  # of the process's memory


class Machine:
    """If `open_ended`, later runs may wait on any symmetric tensor of integers."""

    def __init__(
        self,
        arch: Arch,
        ranks: int,
        schedule: Schedule = IN_STEP,
        open_ended: bool = False,
    ) -> None:
        self.context, self.gm = Context(arch, schedule), GlobalMemory(ranks, open_ended)
        self.halted = False  # in the middle of a launch, as by a fault or a deadlock
        self._added: set[str] = set()  # the tensors that a kernel adds to atomically
        self.hosts = [Host(self.context, self.gm, rank) for rank in range(ranks)]

    @property
    def operations(self) -> int:
        """How many all the hosts and cores have issued."""
        return sum(agent.tick for agent in self.context.agents)

    def run(
        self, launches: Sequence[Launch], collect: Collect, last: bool = False
    ) -> list[tuple[Diagnostic, int]]:
        """Runs `launches` on every rank, with no barrier between them.

        Gives the reports, each with the number of its launch on this machine.
        The `last` run frees the windows, which would else wait for the cycle collector.
        """
        context, past = self.context, CommonPast(self.hosts)
        for launch in launches:
            self._prepare(launch)
        for host in self.hosts:
            context.scheduler.start(host.clocks, host.run(launches, collect, past))
        self.halted = True  # it stays so if the run is interrupted
        with np.errstate(all="ignore"), seldom_collected(self._usual_objects()):
            self.halted = not self._run_tasks()
            context.scheduler.tasks.clear()
            for memory in self.gm.all_symmetric() if last else ():
                memory.release()
        if not self.halted:
            context.findings.check_uniform(len(self.hosts))
        if context.readings:
            context.readings.operations = self.operations
        return context.findings.take()

    def _usual_objects(self) -> int:
        """About as many as a launch keeps alive. To collect before that would find nothing."""
        return min(max(500_000, 4000 * len(self.context.agents)), 16_000_000)

    def _prepare(self, launch: Launch) -> None:
        code, gm = launch.code, self.gm
        for host, core in itertools.product(self.hosts, launch.all_cores()):
            self.context.agents.of(host.rank, core)
        gm.awaited |= code.awaited
        gm.waits_on_peers |= code.program.waits_on_peers
        self._added |= code.added
        self.context.counters = counters = self._added & gm.awaited
        self.context.has_counters = bool(self._added if gm.open_ended else counters)

    def _run_tasks(self) -> bool:
        """Whether everything ran to its end."""
        scheduler, undecided = self.context.scheduler, False
        watch = MemoryWatch()
        for turn, task in enumerate(iter(scheduler.next_task, None), 1):
            try:
                scheduler.resume(task)
            except Stop:
                return False
            except Undecided as error:
                # The others go on: a late writer would show that this is really a race.
                undecided = True
                self._report_undecided(task, error)
            except (Invalid, ZeroDivisionError) as error:
                self._report_fault(task, error)
                return False
            # A host may not have begun its launch, which the report names.
            if not turn % _TURNS_PER_CHECK and task.agent.core != HOST:
                if refusal := watch.refusal():
                    self._report_refusal(task, refusal)
                    return False
        if scheduler.tasks and not undecided:
            self._report_deadlock()
        return not scheduler.tasks

    def _report_refusal(self, task: Clocks, error: Invalid) -> None:
        labels = [Label(self.hosts[task.agent.rank].current.code.kernel.loc, "")]
        report = self.context.findings.report
        report(task.launch, error.code, error.message, labels, advice=error.help)

    def _report_deadlock(self) -> None:
        tasks = self.context.scheduler.tasks
        cores = [core for host in self.hosts for core in host.cores]
        everyone = [host.clocks for host in self.hosts] + [c.clocks for c in cores]
        ended = [each.agent for each in everyone if each not in tasks]
        stuck = [core for core in cores if core.clocks in tasks]
        blocked = [core.waits.blocked for core in stuck if core.waits.blocked]
        module = stuck[0].shared.code.program.module
        deadlock(self.context.findings, blocked, ended, self.gm.all_symmetric(), module)

    def _report_undecided(self, core: Clocks, error: Undecided) -> None:
        findings, code = self.context.findings, self.hosts[core.agent.rank].current.code
        loc = code.program.place_of(error.__traceback__)
        what = f"{error.what} depends on {{}}, which is undefined"
        label = Label(loc, f"used here, on {findings.who(core.agent)}")
        Definedness(findings, core).report(error.origin, what, label)

    def _report_fault(self, task: Clocks, error: Exception) -> None:
        code = self.hosts[task.agent.rank].current.code
        labels = [Label(code.kernel.loc, "")]
        if task.agent.core != HOST:
            labels = [Label(code.program.place_of(error.__traceback__), "")]
            caller = code.program.place_of(error.__traceback__, library=False)
            if caller != labels[0].loc:
                labels.append(Label(caller, "called from here"))
        if not isinstance(error, Invalid):
            error = Invalid("this divides an integer by zero", code="int-overflow")
        self.context.findings.fault(task, error, labels)
