"""Which statements wrote an element of an output, and which elements none wrote."""

from __future__ import annotations

from typing import Any

import numpy as np

from ascgen.ir.diagnostics import Label
from ascgen.sim.host import Collect
from ascgen.sim.machine import Machine
from ascgen.sim.memory.memory import Memory
from ascgen.sim.ordering.access import HOST
from ascgen.sim.request import Arrays


class Outputs(dict[str, Any]):
    """One rank's outputs. Like the arrays, its answers hold until that rank's next launch."""

    def __init__(self, arrays: Arrays, machine: Machine, rank: int) -> None:
        super().__init__(arrays)
        self._machine, self._rank = machine, rank

    def _memory(self, name: str) -> Memory:
        arguments = self._machine.hosts[self._rank].current.arguments
        return next(m for m in arguments if isinstance(m, Memory) and m.name == name)

    def unwritten(self, name: str) -> np.ndarray[Any, Any] | None:
        """True for each element of which the kernel left a byte unwritten. None if there is none."""
        memory = self._memory(name)
        if not (gaps := memory.unwritten()):
            return None
        mask, size = np.zeros(memory.shape, bool), memory.dtype.itemsize
        for start, stop in gaps:
            mask.reshape(-1)[start // size : -(-stop // size)] = True
        return mask

    def writers(self, name: str, element: int) -> list[Label]:
        """The last write to the flat index `element`, and the atomic adds after it."""
        machine, memory = self._machine, self._memory(name)
        size, labels = memory.dtype.itemsize, dict[object, Label]()
        assert memory.shadow
        for access, _, _ in memory.shadow.writers(element * size, (element + 1) * size):
            if access.agent.core != HOST:
                site, who = access.site, machine.context.findings.who(access.agent)
                text = f"{access.kind.done} here, by {site.pipe} of {who}"
                labels.setdefault(site.loc, Label(site.loc, text))
        return list(labels.values())


def with_writers(machine: Machine, collect: Collect) -> Collect:
    """`collect`, given Outputs in place of the bare arrays."""
    return lambda launch, rank, arrays: collect(
        launch, rank, Outputs(arrays, machine, rank)
    )
