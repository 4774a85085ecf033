"""What the search tries: calls of case functions, whose launches run on one set of windows."""

from __future__ import annotations

import enum
import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ascgen.driver.compiled import Compiled
from ascgen.driver.search.edges import Edges
from ascgen.frontend.api.kernels import CaseMaker, Kernel
from ascgen.ir.types import DType


@dataclass(eq=False)
class CaseFunction:
    """A case function of one kernel, with all its listed combinations of parameters."""

    name: str  # unlike any other of the file
    kernel: Kernel
    listed: list[CaseMaker]
    # It stands for the calls that expect a requirement to fail, and not for the others.
    expects_error: bool = False

    @property
    def kept(self) -> set[str]:
        """The parameters that were given with asc.only."""
        return {name for maker in self.listed for name in maker.kept}

    @property
    def home(self) -> dict[str, Any]:
        """The names of the file that gives the kernel this case."""
        names = getattr(self.listed[0].function, "__globals__", {})
        if any(value is self.kernel for value in names.values()):
            return names
        return self.kernel.source.function.__globals__

    def position(self, maker: CaseMaker) -> int:
        """Of `maker` among the kernel's cases."""
        return next(i for i, each in enumerate(self.kernel.cases) if each is maker)


def case_functions(compiled: Compiled) -> list[CaseFunction]:
    found, seen = [], Counter[str]()
    for kernel in compiled.kernels:
        groups: dict[object, list[CaseMaker]] = {}
        for maker in kernel.cases:
            key = id(maker.function), frozenset(maker.params)
            groups.setdefault(key, []).append(maker)
        for listed in groups.values():
            name = listed[0].name
            name = name if name.isidentifier() else "case"  # as for a lambda
            seen[name] += 1
            number = f"[{seen[name]}]" if seen[name] > 1 else ""
            found.append(CaseFunction(name + number, kernel, listed))
    return found


class Call(NamedTuple):
    function: CaseFunction
    params: dict[str, Any]


def is_whole(value: object) -> bool:
    """Not for a bool or a member of an enum."""
    return type(value) is int or isinstance(value, np.integer)


def literal(value: Any) -> str | None:
    """Short Python that gives the value of a parameter, if there is any."""
    if is_whole(value):
        return str(value)
    if type(value) in (tuple, list) and len(value) <= 8:
        items = [text for each in value if (text := literal(each))]
        if len(items) < len(value):
            return None
        inner = ", ".join(items)
        return (
            f"[{inner}]"
            if type(value) is list
            else f"({inner}{',' * (len(items) == 1)})"
        )
    is_plain = type(value) in (str, bool, type(None), DType) or (
        type(value) is float and math.isfinite(value)
    )
    return repr(value) if is_plain and len(repr(value)) < 80 else None


@dataclass(frozen=True, eq=False)
class Try:
    """All calls draw from one generator, which `seed` and `edges` make.

    With `graph`, every call has the scalars of the first, as in a graph that is replayed.
    """

    calls: tuple[Call, ...]
    seed: int = 0
    edges: Edges = None
    graph: bool = False

    @property
    def variety(self) -> list[Call]:
        """The different calls. Equal ones are one object, since not every value can be compared."""
        return list({id(call): call for call in self.calls}.values())

    def replacing(self, old: Call, new: Call) -> Try:
        return replace(self, calls=tuple(new if c is old else c for c in self.calls))


class Reason(enum.Enum):
    """Why a try says nothing about the kernel. Each follows a count in the summary."""

    REJECTED = "that asc.assume rejects"
    RAISES = "in which the case function fails"
    REFUSED = "that the host refuses"
    SHAPES = "whose expected shapes do not fit"
    NOT_FINITE = "with NaN or inf in the case"
    EXPECTS_ERROR = "in which the case expects an error"
    ACCEPTED = "whose input may no longer be bad"
    REQUIREMENT = "that a requirement ends"
    FIXED_DIM = "in which a fixed dim changes"
    REPEATS = "whose data breaks an asc.distinct"
    OUT_OF_RANGE = "in which a value that is no size is out of range"
    TOO_LARGE = "with too much work"


class Skip(Exception):
    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail
