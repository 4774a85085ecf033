"""What a run of a kernel on symbols has found: conditions to prove, and how each line is reached."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.analysis.bounds.formulas import Formula, Junction
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.types import DType
from ascgen.sizes.polynomial import Atom, Term

Conditions = tuple[Formula, ...]


@dataclass
class State:
    """`path` holds whenever a core is here. `control` has the branches that decide whether it is."""

    variables: dict[str, Term]
    path: Conditions
    control: Conditions = ()

    def branch(self, condition: Formula) -> State:
        path, control = (*self.path, condition), (*self.control, condition)
        return State(dict(self.variables), path, control)


class Site(NamedTuple):
    """A line, and the user's line that runs it. They differ only in the library."""

    loc: Loc
    caller: Loc
    # For its checks of the chip's limits, whose reports have their own code.
    of_chip: bool = False


@dataclass(frozen=True, eq=False)
class Obligation:
    """A check of the interpreter, which passes if `goal` holds.

    An `arithmetic` one says that an integer has a value in 64 bits. All others are bounds.
    """

    site: Site
    goal: Formula
    path: Conditions
    control: Conditions
    arithmetic: bool


class Visit(NamedTuple):
    """A statement, in one call of its function. A branch has its `condition`."""

    stmt: n.Stmt
    path: Conditions
    condition: Formula | None = None


class Candidate(NamedTuple):
    """A guess at a loop's invariant: before some iteration, before the first, and before the next."""

    now: Formula
    first: Formula
    following: Formula


@dataclass(eq=False)
class Loop:
    """The paths in and after the loop hold `invariant`, which is empty until it is proved."""

    entry: Conditions
    invariant: Junction
    end: Conditions = (False,)  # of an iteration that another may follow
    candidates: list[Candidate] = field(default_factory=list)
    refuted: set[int] = field(default_factory=set)  # indices into `candidates`


class Element(NamedTuple):
    """The part of an input that a load is likely to give. `offset` counts bytes."""

    tensor: str
    offset: Term
    dtype: DType


@dataclass
class Unknowns:
    """What a launch chooses."""

    sizes: dict[n.Expr, Term]  # also the rank, the core, epochs and optional tensors
    scalars: dict[str, Term]
    # What the other elements of the inputs hold, by whether they are floats.
    fills: dict[bool, Term]
    elements: dict[Atom, Element] = field(default_factory=dict)


@dataclass
class Paths:
    kernel: n.Kernel
    unknowns: Unknowns
    accepted: Conditions = ()  # the host checks these, so each path starts with them
    addressable: Conditions = ()  # and these, which only a proof of arithmetic needs
    defined: Conditions = ()  # and that shapes and constraints have values
    obligations: list[Obligation] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    # Each outermost loop, followed by those within it.
    nests: list[list[Loop]] = field(default_factory=list)
    # The indices, slots and peers, each with the user's line.
    addresses: list[tuple[Term, Loc]] = field(default_factory=list)
    # What decides whether a core ends, waits, or touches GM that can be written.
    protocol: list[Term | Formula] = field(default_factory=list)
    messages: list[Term] = field(default_factory=list)  # are signalled or waited for
    branches: list[Formula] = field(default_factory=list)
    repeats: list[Term] = field(default_factory=list)  # each loop's count of iterations
