"""An access to memory, and the agent that makes it: a core, a rank's host, or a queue pair."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ascgen.hw.arch import Arch, CoreKind
from ascgen.hw.parts import S
from ascgen.sim.site import Site
from ascgen.sim.tensor import Tensor

HOST, NIC = -1, -2  # in place of a core's number
# A rank's cores are numbered kind after kind, and each kind starts at a multiple of this.
PER_KIND = 1 << 16
_HISTORY = 256


def kind_of(arch: Arch, core: int) -> CoreKind:
    """A host or a queue pair counts as the first kind."""
    return arch.kinds[max(core, 0) // PER_KIND]


def core_name(kind: CoreKind, core: int) -> str:
    return f"{kind.name} core {core % PER_KIND}" if core >= PER_KIND else f"core {core}"


def _history() -> deque[Use]:
    return deque(maxlen=_HISTORY)


class Agent:
    """What outlives a launch. It has `width` components of each clock, from `base` on."""

    def __init__(
        self, rank: int, core: int, base: int, width: int, kind: CoreKind
    ) -> None:
        self.rank, self.core, self.base, self.kind = rank, core, base, kind
        self.loads = base + width - 1  # the component of its scalar loads
        self.tick = 0
        self.poster: Agent | None = None  # for a queue pair, the core that last used it
        # For reports: its last writes of flags with their ticks, and each component's uses of GM.
        self.published: deque[tuple[int, Site]] = deque(maxlen=_HISTORY)
        self.uses: dict[int, deque[Use]] = defaultdict(_history)

    @property
    def index(self) -> int:
        """For a core: its number among those of its kind."""
        return self.core % PER_KIND

    @property
    def name(self) -> str:
        return core_name(self.kind, self.core)

    def last_uses(self, clock: Sequence[int]) -> list[Use]:
        """Each component's last use of GM that `clock` covers."""
        found = (
            next((use for use in reversed(self.uses[index]) if use.tick <= tick), None)
            for index, tick in enumerate(clock)
        )
        return [use for use in found if use]


class AccessKind(NamedTuple):
    verb: str
    doing: str
    done: str


READ = AccessKind("read", "reading", "read")
WRITE = AccessKind("write", "writing", "written")
ADD = AccessKind("add to", "adding to", "added to")


@dataclass(eq=False, slots=True)
class Access:
    """It is complete for whoever's clock has reached `tick` in `component`."""

    agent: Agent
    component: int
    tick: int
    launch: int
    kind: AccessKind
    site: Site
    memory: Tensor

    @property
    def arrives_in_granules(self) -> bool:
        """For a write: whether it is a vector core's plain one by DMA. The NIC's have pipe S."""
        site = self.site
        return self.kind is WRITE and site.pipe not in (None, S) and not site.on_tiles

    def is_same_operation(self, other: Access) -> bool:
        return self.component == other.component and self.tick == other.tick


@dataclass(eq=False, slots=True)
class Use:
    """An access with only its tensor's name, so that a history keeps no tensor alive."""

    component: int
    tick: int
    site: Site
    name: str


# Whether an access is ordered before some moment.
Knows = Callable[[Access], bool]
