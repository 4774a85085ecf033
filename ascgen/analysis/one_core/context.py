"""What the parts of one kernel's analysis share, and what they find."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ascgen.analysis.one_core.accesses import Accesses
from ascgen.analysis.one_core.aging import Aging
from ascgen.analysis.one_core.blocks import Blocks
from ascgen.analysis.one_core.budget import PROOF_STEP, Budget
from ascgen.analysis.one_core.conflicts import Conflicts
from ascgen.analysis.one_core.operands import OperandRules
from ascgen.analysis.one_core.regions import Region, Root
from ascgen.analysis.one_core.state import State
from ascgen.analysis.symbols import Symbols, Trail
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.sizes.nodes import CORE, CORES, RANK, RANKS
from ascgen.sizes.polynomial import Term
from ascgen.sizes.ranges import Bounds

Node = TypeVar("Node")
T = TypeVar("T")
_COUNT_OF: dict[n.Expr, n.Expr] = {CORE: CORES, RANK: RANKS}


@dataclass
class Findings:
    """What the analysis could not rule out. All else cannot happen, for any sizes."""

    # Each is a code with its lines.
    suspects: dict[tuple[str, frozenset[Loc]], None] = field(default_factory=dict)
    # The lines of the races that asc.distinct could rule out.
    reused_rows: set[frozenset[Loc]] = field(default_factory=set)
    assumes_rows: bool = False  # it took asc.distinct to rule out a race
    data_dependent: bool = False  # data decides an address or a branch
    uses_tiles: bool = False  # of L0
    # The lines that may read a tile of L0 at another shape than it was written at.
    unproved_shapes: set[Loc] = field(default_factory=set)


class Tables:
    """What is worked out for a kernel and does not depend on its sync. Auto sync's rounds share it."""

    def __init__(self, module: n.Module, budget: Budget) -> None:
        self.budget = budget
        self.symbols = Symbols(functools.partial(budget.spend, PROOF_STEP))
        self.accesses = Accesses(budget)
        self.conflicts = Conflicts(self.symbols, self.accesses, budget)
        self.aging = functools.cache(
            functools.partial(Aging, self.symbols, self.accesses, budget)
        )
        self.blocks = Blocks()
        self.roots: dict[object, Root] = {}
        self.values: dict[object, Any] = {}  # the evaluator's
        self.iterations: dict[object, tuple[Term, Term]] = {}  # the loop walker's
        self.indexed = functools.cache(Region.indexed)
        self._arch, self._rules = module.arch, dict[int, OperandRules]()
        self._bounds = Bounds(module.dims, module.constraints)
        self._multiples = {n.Dim(dim.name): dim.multiple_of for dim in module.dims}

    def rules(self, op: n.Op) -> OperandRules:
        if id(op) not in self._rules:
            self._rules[id(op)] = OperandRules(op, self._arch)
        return self._rules[id(op)]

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


class Context:
    """One walk of a kernel.

    Unless it is `thorough`, it takes short cuts that keep its time in step with the kernel's size.
    It drops a variable after its last use, remembers only the latest conditions, and merges the
    iterations of a deep nest's outer loops. Each adds paths, so it can only add suspects.
    """

    def __init__(
        self, module: n.Module, kernel: n.Kernel, tables: Tables, thorough: bool = False
    ) -> None:
        self.module, self.kernel, self.thorough = module, kernel, thorough
        self.tables, self.symbols, self.budget = tables, tables.symbols, tables.budget
        self.findings = Findings()
        # By the id of each sync, barrier and wait: whether it orders anything.
        self.syncs: dict[int, bool] = {}
        self.awaited: dict[Region, None] = {}  # the words that it waits on or polls
        self.trail: Trail = ()  # of the statement that is being run
        self.statements: dict[int, n.Stmt] = {}  # for each key in a trail
        self._all_pipes = sum(1 << pipe for pipe in module.arch.core.pipes)
        self._bits: dict[object, int] = {}
        self._results: dict[object, Any] = {}

    def new_state(self) -> State:
        return State(self.tables.accesses, self._all_pipes)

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

    def bit(self, key: object) -> int:
        """The bit of an event or a tensor in the masks of `State.in_flight`."""
        if key not in self._bits:
            self._bits[key] = 1 << self._all_pipes.bit_length() + len(self._bits)
        return self._bits[key]
