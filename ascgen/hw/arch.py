"""What the stages need to know about a chip."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ascgen.hw.parts import Pipe, Space


@dataclass(frozen=True, eq=False)
class CoreKind:
    """A kind of core, such as the vector core."""

    name: str
    pipes: tuple[Pipe, ...]  # S comes first
    events: frozenset[tuple[Pipe, Pipe]]  # each from one pipe to another
    event_ids: int  # that a kernel may use, for each of those pairs
    memories: Mapping[Space, int]  # the bytes of each local memory
    cache_line: int  # bytes, in the cache through which S reaches GM
    cache_bytes: int


@dataclass(frozen=True, eq=False)
class Arch:
    """An architecture: all that its chips have in common."""

    name: str
    kinds: tuple[CoreKind, ...]
    max_cores: int  # of any of its chips; the host keeps a record for each
    counter_mhz: int  # how often the system counter counts in a microsecond
    gm_granule: int  # GM serves requests in aligned pieces of so many bytes
    max_copy_rows: int  # of one copy instruction
    rdma_fragment: int  # the first bytes of an RDMA write, which land in order
    # What tells the vendor's compiler the target, by the language that it compiles.
    compiler_flags: Mapping[str, str]

    @property
    def core(self) -> CoreKind:
        """The kind of core that runs a kernel's statements."""
        return self.kinds[0]


@dataclass(frozen=True)
class Family:
    """Chips that differ only in their number of cores and their clock rate."""

    name: str  # CANN's Short_SoC_version, with which the name of each chip starts
    product: str  # in the vendor's Atlas series
    arch: Arch
    # A copy reaches or leaves GM in whole aligned pieces of so many bytes.
    copy_granule: int
    dies: int = 1  # of a card. Each is a rank, and has a link of its own to the others
    # The ranks on one switch. With none, each pair of ranks in a server has a link.
    switch_ranks: int = 0


@dataclass(frozen=True)
class Chip:
    name: str
    family: Family
    cores: int  # of the kind `arch.core`
    mhz: int
    l2_mib: int

    @property
    def arch(self) -> Arch:
        return self.family.arch
