"""Which statements wrote an element of an output, and which elements none wrote."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascgen.ir.diagnostics import Label
from ascgen.sim.memory.memory import Memory
from ascgen.sim.ordering.access import HOST
from ascgen.sim.reports.findings import Findings


class Outputs(dict[str, Any]):
    """One rank's outputs. Like the arrays, its answers hold until that rank's next launch."""

    def __init__(self, outputs: Sequence[Memory], findings: Findings) -> None:
        super().__init__({each.name: each.array() for each in outputs})
        self._memories, self._who = {each.name: each for each in outputs}, findings.who

    def unwritten(self, name: str) -> np.ndarray[Any, Any] | None:
        """True for each element of which the kernel left a byte unwritten. None if there is none."""
        memory = self._memories[name]
        if not (gaps := memory.unwritten()):
            return None
        mask, size = np.zeros(memory.shape, bool), memory.dtype.itemsize
        for start, stop in gaps:
            mask.reshape(-1)[start // size : -(-stop // size)] = True
        return mask

    def writers(self, name: str, element: int) -> list[Label]:
        """The last write to the flat index `element`, and the atomic adds after it."""
        memory = self._memories[name]
        size, labels = memory.dtype.itemsize, dict[object, Label]()
        assert memory.shadow
        for access, _, _ in memory.shadow.writers(element * size, (element + 1) * size):
            if access.agent.core != HOST:
                site, who = access.site, self._who(access.agent)
                text = f"{access.kind.done} here, by {site.pipe} of {who}"
                labels.setdefault(site.loc, Label(site.loc, text))
        return list(labels.values())
