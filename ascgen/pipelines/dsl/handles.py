"""The queues, notifies and slots that a file holds, and the checks of the arguments it gives."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ascgen.base.names import unused_name
from ascgen.frontend.api.call_site import user_line
from ascgen.ir.diagnostics import HazardError, Invalid
from ascgen.pipelines.nodes import Name


def refused(message: str, help: str = "") -> HazardError:
    return Invalid(message, help).at(user_line())


def as_integer(what: str, value: Any) -> int:
    if not isinstance(value, (numbers.Integral, np.bool_)):
        raise refused(f"{what} must be an integer, not {value!r}")
    return int(value)


def as_list(what: str, values: Any) -> list[Any]:
    if isinstance(values, (str, Mapping)) or not isinstance(values, Iterable):
        raise refused(f"{what} must be a list, not {values!r}")
    return list(values)


def as_name(name: Any) -> Name:
    if not (isinstance(name, str) and name.isidentifier()):
        raise refused(f"{name!r} is not a name", "use letters, digits and underscores")
    return Name(name)


class Handle:
    def __init__(self, name: Name, scope: Scope) -> None:
        self.name, self.scope = name, scope

    def __repr__(self) -> str:
        return f"the {type(self).__name__.lower()} {self.name}"


class Queue(Handle):
    """A bounded FIFO of mbufs."""


class Notify(Handle):
    """A one-bit latch between two streams."""


class Slot(Handle):
    """A cell in a task's blob, which holds an mbuf's handle at run time."""


H = TypeVar("H", bound=Handle)


@dataclass(eq=False)
class Scope:
    """What a pipeline and its streams share while they are built."""

    pipeline: str
    names: set[str] = field(default_factory=set)
    outputs: list[str] | None = None  # the executor's on queues, once there is one

    def new(self, kind: type[H], name: str) -> H:
        if as_name(name) in self.names:
            raise refused(f"{self.pipeline} has something called {name} already")
        self.names.add(name)
        return kind(Name(name), self)

    def unused(self, name: str) -> str:
        return unused_name(name, self.names)

    def name_of(self, kind: type[H], value: Any) -> Name:
        if not isinstance(value, kind):
            raise refused(f"expected a {kind.__name__.lower()}, not {value!r}")
        if value.scope is not self:
            raise refused(f"{value!r} belongs to {value.scope.pipeline}")
        return value.name

    def names_of(self, kind: type[H], values: Any) -> tuple[Name, ...]:
        what = f"the {kind.__name__.lower()}s"
        return tuple(self.name_of(kind, each) for each in as_list(what, values))
