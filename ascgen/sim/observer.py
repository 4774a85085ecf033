"""What a tool such as the trace can learn of a run.

Only a `Program` that is given an observer compiles these calls in, so other runs pay nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ascgen.ops.row_layout import RowLayout
from ascgen.sim.memory.memory import Memory, Place
from ascgen.sim.memory.tiles import Matrix
from ascgen.sim.site import OpSite, Site


class CoreObserver(Protocol):
    """Follows one core through one launch. A pipe is given as its index in the core's pipes.

    Unless it says otherwise, a method is called once the interpreter has done the thing.
    """

    def statement(self, site: Site) -> None:
        """Before any part of a statement runs, and before each iteration of a loop."""

    def enter(self, site: Site) -> None:
        """Before a call, or at the start of a profile region. `leave` marks the end."""

    def leave(self, site: Site) -> None: ...

    def load(self, memory: Memory, at: int) -> None:
        """Before S reads an element. One statement may read it several times."""

    def store(self, place: Place, size: int) -> None: ...

    def set_event(self, key: int, src: int) -> None: ...

    def wait_event(self, key: int, dst: int) -> None: ...

    def set_handoff(self, flag: int, pipe: int) -> None: ...

    def wait_handoff(self, flag: int) -> None: ...

    def sync(self, src: int, dst: int) -> None: ...

    def barrier(self, pipe: int) -> None: ...

    def drain(self) -> object: ...

    def operation(
        self, site: OpSite, views: Sequence[Place], rows: RowLayout | None, result: Any
    ) -> None:
        """It has no `rows` if all its views are single elements."""

    def tile_operation(self, site: OpSite, views: Sequence[Matrix]) -> None: ...


# From the number of a launch, a rank and an agent's `core`. It gives the same object each time.
Observer = Callable[[int, int, int], CoreObserver]


def observed_load(observer: CoreObserver, memory: Memory, at: int) -> Place:
    observer.load(memory, at)
    return memory, at
