"""What the operations of one cube core cost."""

from __future__ import annotations

from collections.abc import Sequence

from ascgen.hw.parts import L0A
from ascgen.sim.memory.tiles import Matrix
from ascgen.sim.site import OpSite
from ascgen.sizes.operators import cdiv
from ascgen.trace.copies import Copies
from ascgen.trace.graph import Graph
from ascgen.trace.pipes import Pipes
from ascgen.trace.statement_costs import LOOP_OPERATORS

# A fractal has so many rows, of so many bytes.
_ROWS, _ROW_BYTES = 16, 32


class TileOperations:
    def __init__(self, graph: Graph, pipes: Pipes, copies: Copies) -> None:
        self._pipes, self._copies = pipes, copies
        self._costs, self._cycle = graph.costs, graph.cycle

    def record(self, site: OpSite, views: Sequence[Matrix]) -> None:
        dst, src = views[0], views[-1]
        if not (dst.rows and dst.columns):
            return
        if site.spec.effects.accumulates:
            self._multiply(site, dst, src.rows)
        elif dst.memory.is_local and src.memory.is_local:
            self._load_operand(site, dst)
        else:
            if site.form.follows_own_pipe:
                self._pipes.barrier(site.pipe_index)
            writes = src.memory.is_local
            self._copies.matrix(site, dst if writes else src, writes)

    def _multiply(self, site: OpSite, acc: Matrix, k: int) -> None:
        """One cycle multiplies a fractal of each operand."""
        products = cdiv(acc.rows, _ROWS) * cdiv(acc.columns, _ROWS)
        products *= cdiv(k * site.dtypes[-1].itemsize, _ROW_BYTES)
        self._issue(site, 1, products + self._costs.matmul_cycles)

    def _load_operand(self, site: OpSite, dst: Matrix) -> None:
        """As in the emitted code, one instruction fills one row of fractals."""
        costs, itemsize = self._costs, site.codec.size
        if dst.memory.space is L0A:  # a fractal's rows run along k
            count = cdiv(dst.rows, _ROWS)
            fractals = cdiv(dst.columns * itemsize, _ROW_BYTES)
            rate = costs.l0a_bytes_per_cycle
        else:
            count = cdiv(dst.rows * itemsize, _ROW_BYTES)
            fractals, rate = cdiv(dst.columns, _ROWS), costs.l0b_bytes_per_cycle
        self._issue(site, count, fractals * _ROWS * _ROW_BYTES / rate)

    def _issue(self, site: OpSite, times: int, cycles: float) -> None:
        scalar = self._costs.issue_cycles
        if times > 1:
            scalar += LOOP_OPERATORS * self._costs.scalar_cycles
        work = self._pipes.burst(site.pipe_index, times, scalar * self._cycle)
        work.duration = times * cycles * self._cycle
