"""What all the hosts and cores of one machine share."""

from __future__ import annotations

from ascgen.hw.arch import Arch
from ascgen.sim.budget import Budget
from ascgen.sim.ordering.clocks import Agents
from ascgen.sim.ordering.readings import Readings
from ascgen.sim.ordering.scheduler import Scheduler
from ascgen.sim.ordering.schedules import Schedule
from ascgen.sim.reports.findings import Findings
from ascgen.sim.reports.races import RaceReports


class Context:
    def __init__(self, arch: Arch, schedule: Schedule) -> None:
        self.arch, self.agents = arch, Agents(arch)
        self.scheduler = Scheduler(schedule)
        self.findings = Findings(self.agents)
        self.races = RaceReports(self.findings, arch)
        self.has_counters = False  # words that cores both add to and wait on
        # The machine's user may set the rest.
        self.prints = False  # whether asc.print does
        self.budget: Budget | None = None
        self.readings: Readings | None = None  # for replays
        # What each reading of the system counter gave. Runs that share this see the same times.
        self.times: dict[object, int] | None = None
