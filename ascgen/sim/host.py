"""One rank's host: it writes the inputs, starts the cores, and reads the outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ascgen.ir import nodes as n
from ascgen.sim import memory_reports
from ascgen.sim.clocks import HOST, Site, joined
from ascgen.sim.core import Core
from ascgen.sim.launch import Launch
from ascgen.sim.memory import Absent, Memory, poisoned, zeroed
from ascgen.sim.ordering import Pipes, S
from ascgen.sim.pycode import KernelCode
from ascgen.sim.request import Arrays
from ascgen.sim.shadow import READ
from ascgen.sim.undefined import Origin, Source, unwritten

if TYPE_CHECKING:
    from ascgen.sim.machine import Machine

# Takes the index of a launch, a rank, and arrays that are valid until that rank's next launch.
Collect = Callable[[int, int, Arrays], None]


class Host(Pipes):
    code: KernelCode
    current: Launch

    def __init__(self, machine: Machine, rank: int) -> None:
        agent = machine.agent(rank, HOST)
        super().__init__(machine, agent, 0, np.zeros(machine.lanes, np.int32))
        self.rank = rank
        self.cores: list[Core] = []
        self.sizes: dict[str, int] = {}
        self.tensors: dict[object, Memory] = {}
        self.epochs: dict[str | None, int] = {}
        self.arguments: list[Any] = []
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._arrived: list[Core] = []
        self._running = 0
        self.requirement_failed = False  # on a core of this launch

    def run(self, launches: Sequence[Launch], collect: Collect) -> Iterator[None]:
        for index, launch in enumerate(launches):
            self.launch += 1
            self.machine.wake(self)
            yield
            outputs = self._prepare(launch)
            self._join()
            self.machine.forget(self)
            agents = (
                self.machine.agent(self.rank, core) for core in range(launch.cores)
            )
            self.cores = [Core(self, agent) for agent in agents]
            self._running = launch.cores
            for core in self.cores:
                self.machine.start(core, core.run())
            yield
            self._join()
            self.cores = []
            self.tick += 1
            for memory in outputs:
                if memory.peers and memory.data:
                    self.touch(memory, 0, len(memory.data), READ, self._site, S)
                self._check_defined(memory)
            if not self.requirement_failed:
                self._check_whole(outputs)
            collect(
                index, self.rank, {memory.name: memory.array() for memory in outputs}
            )
            for memory in (*outputs, *self.tensors.values()):
                if not memory.peers:
                    memory.release()

    def _check_defined(self, output: Memory) -> None:
        """Reports the undefined bytes that the kernel has put there."""
        for start, stop, origin in output.undefined.get(0, len(output.data)):
            if loc := origin.last_moved:
                what = output.describe(start, stop, element=True)
                message = f"the output {what} comes from {{}}, which is undefined"
                memory_reports.uninitialized(
                    self, origin, loc, message, "written here", self.launch
                )

    def _check_whole(self, outputs: Sequence[Memory]) -> None:
        params = self.code.kernel.params
        whole = {p.name for p in params if isinstance(p, n.TensorParam) and p.whole}
        for output in outputs:
            if output.name in whole and (gaps := unwritten(output)):
                memory_reports.not_whole(self, output, gaps, self._site.loc)

    def _join(self) -> None:
        """The host and its cores learn all that any of them knows."""
        self.agent.tick = self.tick
        everyone: list[Pipes] = [self, *self.cores]
        self.gain(
            joined([each.clock for each in everyone], [each.agent for each in everyone])
        )

    def _prepare(self, launch: Launch) -> list[Memory]:
        """Sets up one launch, and gives the tensors that it writes."""
        code, machine = launch.code, self.machine
        self.code, self.sizes = code, launch.sizes[self.rank]
        self.current, self.requirement_failed = launch, False
        self.derived = code.program.derived(self.sizes)
        self.given = launch.inputs[self.rank].keys()
        self._site = Site(code.kernel.loc)
        self.tensors, self.arguments, outputs = {}, [], []
        self.epochs = {None: self._count(launch.file, "kernel", code.kernel.name)}
        for window in code.usage.windows:
            name = window.ref.name
            self.epochs[name] = self._count(launch.file, "window", name)
            self.tensors[name] = machine.symmetric(window.ref, launch)[self.rank]
        for stmt in code.usage.statements:
            if isinstance(stmt, n.Workspace):
                memory = machine.allocate(stmt.ref, launch, self.rank, poisoned)
                memory.start_undefined(Origin(Source.WORKSPACE, stmt.loc))
                self.tensors[stmt] = memory
        for param in code.kernel.params:
            given = launch.inputs[self.rank].get(param.name)
            if isinstance(param, n.ScalarParam):
                self.arguments.append(given)
                continue
            if param.optional and given is None:
                self.arguments += Absent(param.name), 0
                continue
            memory = self._tensor(param, launch, given)
            self.arguments += memory, 0
            if param.role is not n.Role.IN:
                outputs.append(memory)
        return outputs

    def _count(self, *key: str) -> int:
        self._counts[key] += 1
        return self._counts[key]

    def _tensor(self, param: n.TensorParam, launch: Launch, given: Any) -> Memory:
        data = b"" if given is None else given.reshape(-1).view(np.uint8).data
        if param.role is n.Role.SHARED:
            memory = self.machine.symmetric(param.ref, launch)[self.rank]
            if data:
                self.tick += 1
                self.write(memory, 0, data, self._site, S)
                memory.undefined.clear(0, len(data))
            return memory
        # Only this rank reaches the others, and its launches are ordered, so each launch
        # can have new ones. An input is never written, so it needs no copy.
        if param.role is n.Role.IN:
            return self.machine.allocate(
                param.ref, launch, self.rank, lambda _: memoryview(data)
            )
        memory = self.machine.allocate(param.ref, launch, self.rank, zeroed)
        memory.data[: len(data)] = data
        if param.role is n.Role.OUT:  # even if given: another caller passes old memory
            memory.start_undefined(Origin(Source.OUTPUT, self._site.loc))
        return memory

    def arrive(self, core: Core) -> None:
        self._arrived.append(core)
        if len(self._arrived) == len(self.cores):
            self._arrived = []
            clock = joined(
                [each.clock for each in self.cores], [each.agent for each in self.cores]
            )
            for each in self.cores:
                each.gain(clock)
                self.machine.wake(each)

    def core_ended(self) -> None:
        self._running -= 1
        if not self._running:
            self.machine.wake(self)
