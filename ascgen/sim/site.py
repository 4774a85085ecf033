"""A statement, with all that is known about it before it runs."""

from __future__ import annotations

from dataclasses import dataclass

from ascgen.hw.arch import Arch
from ascgen.hw.parts import GM, Pipe
from ascgen.ir import nodes as n
from ascgen.ir import tiles
from ascgen.ir.diagnostics import Loc
from ascgen.ir.types import I64
from ascgen.ir.views import view_type
from ascgen.ops import table
from ascgen.sim.tensor import codec


@dataclass(eq=False)
class Site:
    """The host has no pipe.

    A load has a second site for the padding after each row, and a loop for each iteration's start.
    """

    loc: Loc
    pipe: Pipe | None = None
    stmt: n.Stmt | None = None
    view: n.View | None = None  # the element, for an access by S
    is_padding: bool = False
    is_iteration: bool = False
    adds: bool = False  # it is an atomic add
    on_tiles: bool = False  # it is an operation of a cube core

    @property
    def actor(self) -> str:
        """What makes its accesses."""
        if table.effects_of(self.stmt).posted:
            return "the NIC"
        return "the host" if self.pipe is None else str(self.pipe)


class OpSite(Site):
    """`operands` and `dtypes` have an entry for each argument that is a view."""

    def __init__(self, op: n.Op, arch: Arch, poll_line: int, uses_result: bool) -> None:
        self.op, self.spec, self.form = op, table.OPS[op.name], table.form_of(op, arch)
        self.meaning = self.form.meaning or self.spec.meaning
        views, data = table.operand_views(op), table.data_operands(op)
        super().__init__(op.loc, self.form.pipe, op, data[0] if data else None)
        self.pipe_index = arch.core.pipes.index(self.form.pipe)
        self.operands = [operand for operand, _ in views]
        self.dtypes = [view_type(view).dtype for _, view in views]
        self.codec = codec(view_type(data[-1]).dtype if data else I64)  # of its scalars
        if any(view_type(view).space.is_tiled for _, view in views):
            self.on_tiles, self.codec = True, codec(self.dtypes[0])
            self.tile_bytes = [
                tiles.place(view).size if view_type(view).space.is_tiled else 0
                for _, view in views
            ]
        self.columns = table.rows_of(op).columns if self.form.strided else ()
        self.adds = table.is_atomic_add(op)
        # A load from GM writes whole blocks of its local memory.
        spaces = [view_type(view).space for view in data]
        self.block = spaces[0].alignment if GM in spaces[1:] else 1
        self.padding = Site(op.loc, self.pipe, op, is_padding=True)
        self.poll_line = poll_line  # its number among the lines that poll
        self.uses_result = uses_result
        # A run has relied on this copy to write, or to read, whole granules.
        self.needs_granules = False
        self.is_retried = False  # its loop seems to wait for another core's write


@dataclass(frozen=True)
class WhileLoop:
    loc: Loc
    never_ends: bool  # nothing in it can end it, once it has begun
    writes_local: bool
    weight: int  # what an iteration counts as, in deciding that the loop is endless
