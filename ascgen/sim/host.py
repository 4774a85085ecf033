"""One rank's host: it writes the inputs, starts the cores, and reads the outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Label
from ascgen.sim.core import Core, RankLaunch
from ascgen.sim.global_memory import GlobalMemory
from ascgen.sim.launch import Launch
from ascgen.sim.memory.memory import Absent, Memory, poisoned, zeroed
from ascgen.sim.memory.undefined import Origin, Source
from ascgen.sim.ordering.access import HOST, READ
from ascgen.sim.ordering.clocks import SCALAR, Clocks, joined
from ascgen.sim.ordering.handoffs import core_groups
from ascgen.sim.ordering.scheduler import CoreBarrier
from ascgen.sim.ordering.sparse_clock import EMPTY, Clock, common
from ascgen.sim.outputs import Outputs
from ascgen.sim.request import Arrays
from ascgen.sim.site import Site
from ascgen.sim.units.access_checker import AccessChecker
from ascgen.sim.units.context import Context
from ascgen.sim.units.nic import QueuePairs

# Takes the index of a launch, a rank, and arrays that are valid until that rank's next launch.
Collect = Callable[[int, int, Arrays], None]


class CommonPast:
    """A clock that every host has reached."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts, self._clock, self._asked = hosts, EMPTY, 0

    def clock(self) -> Clock:
        # An older answer stays true, so one for each round of the hosts is enough.
        if not self._asked % len(self._hosts):
            self._clock = common([host.clocks.others for host in self._hosts])
        self._asked += 1
        return self._clock


class Host:
    current: RankLaunch

    def __init__(self, context: Context, gm: GlobalMemory, rank: int) -> None:
        self._context, self._gm, self.rank = context, gm, rank
        self._queues: QueuePairs = {}
        self.clocks = Clocks(context.agents.of(rank, HOST))
        self.cores: list[Core] = []
        self._checker = AccessChecker(context, self.clocks)
        self._counts: Counter[tuple[str, ...]] = Counter()

    def run(
        self, launches: Sequence[Launch], collect: Collect, past: CommonPast
    ) -> Iterator[None]:
        clocks = self.clocks
        for index, launch in enumerate(launches):
            clocks.launch += 1
            self._context.scheduler.wake(clocks)
            yield
            self.current = RankLaunch(launch, clocks, self._queues)
            self._site = Site(launch.code.kernel.loc)
            outputs = self._prepare(launch)
            clocks.gain(joined([clocks]))
            floor = past.clock() if self._gm.waits_on_peers else clocks.others
            self._gm.forget(self.rank, floor)
            yield from self._run_cores(launch)
            self._check(outputs)
            collect(index, self.rank, Outputs(outputs, self._context.findings))
            for memory in (*outputs, *self.current.tensors.values()):
                if not memory.peers:
                    memory.release()

    def _run_cores(self, launch: Launch) -> Iterator[None]:
        context, clocks, agents = self._context, self.clocks, self._context.agents
        cores = [
            Clocks(agents.of(self.rank, core), clocks.launch, clocks.others)
            for core in launch.all_cores()
        ]
        vectors, cubes = cores[: launch.cores], cores[launch.cores :]
        barrier = CoreBarrier(context.scheduler, vectors)
        groups = core_groups(vectors, cubes, launch.code.handoffs, context.arch)
        self.cores = [
            Core(context, each, self.current, barrier, groups.get(each))
            for each in cores
        ]
        for core in self.cores:
            context.scheduler.start(core.clocks, core.run())
        yield
        clocks.gain(joined([clocks, *cores]))
        self.cores = []

    def _check(self, outputs: Sequence[Memory]) -> None:
        """Reads the outputs, and reports the bytes in them that are undefined or unwritten."""
        checker, site, kernel = self._checker, self._site, self.current.code.kernel
        self.clocks.tick += 1
        for output in outputs:
            if output.peers and output.data:
                checker.touch(site, SCALAR, READ, output, 0, len(output.data))
            for start, stop, origin in output.undefined.get(0, len(output.data)):
                if loc := origin.last_moved:
                    name = output.describe(start, stop, element=True)
                    what = f"the output {name} comes from {{}}, which is undefined"
                    checker.definedness.report(origin, what, Label(loc, "written here"))
        whole = {param.name for param in kernel.tensors if param.whole}
        for output in () if self.current.requirement_failed else outputs:
            if output.name in whole:
                checker.definedness.need_written(output, site.loc)

    def _prepare(self, launch: Launch) -> list[Memory]:
        """Sets up one launch, and gives the tensors that it writes."""
        code, current, outputs = launch.code, self.current, []
        current.epochs[None] = self._count(launch.file, "kernel", code.kernel.name)
        for window in code.usage.windows:
            name = window.ref.name
            current.epochs[name] = self._count(launch.file, "window", name)
            current.tensors[name] = self._gm.symmetric(
                window.ref, launch, self.rank, launch.granule
            )
        for stmt in code.usage.statements:
            if isinstance(stmt, n.Workspace):
                memory = self._gm.allocate(stmt.ref, launch, self.rank, poisoned)
                memory.granule = launch.granule
                memory.start_undefined(Origin(Source.WORKSPACE, stmt.loc))
                current.tensors[stmt] = memory
        for param in code.kernel.params:
            given = current.inputs.get(param.name)
            if isinstance(param, n.ScalarParam):
                current.arguments.append(given)
            elif param.optional and given is None:
                current.arguments += Absent(param.name), 0
            else:
                memory = self._tensor(param, launch, given)
                current.arguments += memory, 0
                if param.role is not n.Role.IN:
                    outputs.append(memory)
        if code.kernel.records:
            self._name_fields(code.kernel.records, current.sizes)
        return outputs

    def _name_fields(self, records: Sequence[n.Record], sizes: dict[str, int]) -> None:
        """Peers' copies too, since this rank may reach them before their own hosts start."""
        everything = *self.current.tensors.values(), *self.current.arguments
        tensors = {each.name: each for each in everything if isinstance(each, Memory)}
        for record in records:
            if memory := tensors.get(record.name):
                unnamed = () if memory.record else memory.peers
                for each in memory, *unnamed:
                    each.record = record, sizes

    def _count(self, *key: str) -> int:
        self._counts[key] += 1
        return self._counts[key]

    def _tensor(self, param: n.TensorParam, launch: Launch, given: Any) -> Memory:
        ref, gm = param.ref, self._gm
        data = b"" if given is None else given.reshape(-1).view(np.uint8).data
        if param.role is n.Role.SHARED:
            memory = gm.symmetric(ref, launch, self.rank)
            if data:
                self.clocks.tick += 1
                self._checker.write(self._site, SCALAR, memory, 0, data)
                memory.undefined.clear(0, len(data))
            return memory
        # Only this rank reaches the others, and its launches are ordered, so each launch
        # can have new ones. An input is never written, so it needs no copy.
        if param.role is n.Role.IN:
            return gm.allocate(ref, launch, self.rank, lambda _: memoryview(data))
        memory = gm.allocate(ref, launch, self.rank, zeroed)
        memory.data[: len(data)] = data
        if param.role is n.Role.OUT:  # even if given: another caller passes old memory
            memory.start_undefined(Origin(Source.OUTPUT, self._site.loc))
        return memory
