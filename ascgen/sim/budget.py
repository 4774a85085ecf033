"""A limit on the work of a whole run, for generated test inputs."""

from __future__ import annotations

from dataclasses import dataclass

from ascgen.sim.ordering.scheduler import Stop

# So many elements, or adds to a counter, take about as long as a small operation.
_ELEMENTS, _ADDS = 1024, 8


@dataclass
class Budget:
    """The work that all cores together may still do. At none, the run is stopped.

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
