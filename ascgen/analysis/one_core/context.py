"""What the parts of one kernel's analysis share, and what they find."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ascgen.analysis.one_core.regions import Region
from ascgen.analysis.symbols import Symbols, Trail
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.sizes.nodes import CORE, CORES, RANK, RANKS
from ascgen.sizes.polynomial import Term
from ascgen.sizes.ranges import Bounds

Node = TypeVar("Node")
T = TypeVar("T")
_COUNT_OF: dict[n.Expr, n.Expr] = {CORE: CORES, RANK: RANKS}


class TooComplex(Exception):
    """The analysis gave up."""


@dataclass
class Findings:
    """What the analysis could not rule out. All else cannot happen, for any sizes."""

    # Each is a code with its lines.
    suspects: dict[tuple[str, frozenset[Loc]], None] = field(default_factory=dict)
    # The lines of the races that asc.distinct could rule out.
    reused_rows: set[frozenset[Loc]] = field(default_factory=set)
    assumes_rows: bool = False  # it took asc.distinct to rule out a race
    data_dependent: bool = False  # data decides an address or a branch


class Context:
    def __init__(self, module: n.Module, kernel: n.Kernel, findings: Findings) -> None:
        self.module, self.kernel, self.findings = module, kernel, findings
        self.symbols = Symbols()
        # By the id of each sync, barrier and wait: whether it orders anything.
        self.syncs: dict[int, bool] = {}
        self.awaited: dict[Region, None] = {}  # the words that it waits on or polls
        self.trail: Trail = ()  # of the statement that is being run
        self.statements: dict[int, n.Stmt] = {}  # for each id in a trail
        self.all_pipes = sum(1 << pipe for pipe in module.arch.core.pipes)
        self._bounds = Bounds(module.dims, module.constraints)
        self._multiples = {n.Dim(dim.name): dim.multiple_of for dim in module.dims}
        self._bits: dict[object, int] = {}
        self._results: dict[object, Any] = {}

    def loc(self, trail: Trail) -> Loc:
        stmt = self.statements[trail[-1]]
        assert not isinstance(stmt, n.Comment)
        return stmt.loc

    def suspect(self, code: str, *trails: Trail) -> None:
        """The statements at `trails`, or else the current one, may have the fault `code`."""
        lines = frozenset(map(self.loc, trails or [self.trail]))
        self.findings.suspects[code, lines] = None

    def once(self, function: Callable[[Node], T], node: Node) -> T:
        """`function(node)` for a node of the module, which the analysis meets many times."""
        if (key := (function, id(node))) not in self._results:
            self._results[key] = function(node)
        found: T = self._results[key]
        return found

    def size(self, expr: n.Expr) -> Term:
        """The symbol for a dim, or for another value that is fixed during a launch."""
        count = _COUNT_OF.get(expr)
        return self.symbols.atom(
            "size",
            (),
            expr,
            range=self._bounds.of(expr),
            highs=[[self.size(count) - 1]] if count else [],
            multiple=self._multiples.get(expr, 1) if isinstance(expr, n.Dim) else 1,
            varying=expr == CORE,
        )

    def bit(self, key: object) -> int:
        """The bit of an event or a tensor in the masks of `State.in_flight`."""
        above_pipes = self.all_pipes.bit_length()
        return self._bits.setdefault(key, 1 << above_pipes + len(self._bits))
