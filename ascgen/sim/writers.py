"""Which statements wrote an element of an output."""

from __future__ import annotations

from typing import Any

from ascgen.ir.diagnostics import Label
from ascgen.sim.clocks import HOST, LANES
from ascgen.sim.host import Collect
from ascgen.sim.launch import Arrays
from ascgen.sim.machine import Machine
from ascgen.sim.memory import Memory


class Outputs(dict[str, Any]):
    """One rank's outputs. Like the arrays, `writers` holds until that rank's next launch."""

    def __init__(self, arrays: Arrays, machine: Machine, rank: int) -> None:
        super().__init__(arrays)
        self._machine, self._rank = machine, rank

    def writers(self, name: str, element: int) -> list[Label]:
        """The last write to the flat index `element`, and the atomic adds after it."""
        machine = self._machine
        arguments = machine.hosts[self._rank].arguments
        memory = next(m for m in arguments if isinstance(m, Memory) and m.name == name)
        size, labels = memory.dtype.itemsize, dict[object, Label]()
        assert memory.shadow
        for access, _, _ in memory.shadow.writers(element * size, (element + 1) * size):
            agent, site = machine.agents[access[0] // LANES], access[2]
            if agent.core != HOST:
                adds = getattr(site.stmt, "mode", "") == "add"
                who = f"{site.pipe} of {machine.reports.who(agent)}"
                text = f"{'added to' if adds else 'written'} here, by {who}"
                labels.setdefault(site.loc, Label(site.loc, text))
        return list(labels.values())


def with_writers(machine: Machine, collect: Collect) -> Collect:
    """`collect`, given Outputs in place of the bare arrays."""
    return lambda launch, rank, arrays: collect(
        launch, rank, Outputs(arrays, machine, rank)
    )
