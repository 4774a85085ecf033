"""What all the hosts and cores of one machine share."""

from __future__ import annotations

from dataclasses import dataclass

from ascgen.hw.arch import Arch
from ascgen.sim.ordering.clocks import Agents
from ascgen.sim.ordering.readings import Readings
from ascgen.sim.ordering.scheduler import Scheduler, Stop
from ascgen.sim.ordering.schedules import Schedule
from ascgen.sim.reports.findings import Findings
from ascgen.sim.reports.races import RaceReports
from ascgen.sim.schedule_watch import ScheduleWatch

# So many elements, or adds to a counter, take about as long as a small operation.
_ELEMENTS, _ADDS = 1024, 8


@dataclass
class Budget:
    """The work that all cores together may still do. At none, a run on generated test input stops.

    An operation or an iteration costs 1. One that takes the interpreter longer costs `extra` too.
    """

    left: int
    extra: int = 0

    def charge(self, cost: int) -> None:
        self.left -= cost
        if self.left < 0:
            raise Stop

    def charge_rows(self, rows: int, elements: int = 0) -> None:
        """For an operation on that many rows, which computes on `elements` in each."""
        self._charge_extra(rows - 1 + rows * elements // _ELEMENTS)

    def charge_adds(self, count: int) -> None:
        """For a wait on a counter, which goes through all of its adds."""
        self._charge_extra(count // _ADDS)

    def _charge_extra(self, cost: int) -> None:
        self.extra += cost
        self.charge(cost)


class Context:
    def __init__(self, arch: Arch, schedule: Schedule) -> None:
        self.arch, self.agents = arch, Agents(arch)
        self.scheduler = Scheduler(schedule)
        self.findings = Findings(self.agents)
        self.races = RaceReports(self.findings, arch)
        self.has_counters = False  # words that cores both add to and wait on
        self.counters: set[str] = set()  # the tensors known to have such a word
        # The machine's user may set the rest.
        self.prints = False  # whether asc.print does
        self.has_generated_data = False  # its scales need not be valid
        self.budget: Budget | None = None
        self.readings: Readings | None = None  # for replays
        self.watch: ScheduleWatch | None = None
        # What each reading of the system counter gave. Runs that share this see the same times.
        self.times: dict[object, int] | None = None
