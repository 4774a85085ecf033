"""What the stages need to know about a chip."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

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
    # It may reach other ranks, wait on flags, store scalars and report to the host.
    communicates: bool = True


@dataclass(frozen=True)
class VectorRules:
    """Where the vendor's vector calls differ from one architecture to another."""

    ignores_zero_count: bool = True  # a call on no elements is sure to do nothing
    # Exp, Ln, Sqrt, Rsqrt, Div and Reciprocal take subnormals for 0, unless an option is given.
    flushes_subnormals: bool = False
    fuses_axpy: bool = False  # it is known not to round the product
    nan_is_unequal: bool = False  # != holds for a NaN, as in IEEE 754
    sums_as_tree: bool = False  # ReduceSum does not add its repeats in sequence
    gathers_by_16_bits: bool = False  # Gather's index of a 16-bit element has 16 bits
    counts_kept_bytes: bool = False  # GatherMask's register counts bytes, not elements
    select_scratch: int = 8 * 1024  # the bytes at the top of UB that Select owns


@dataclass(frozen=True, eq=False)
class Arch:
    """An architecture: all that its chips have in common."""

    name: str
    kinds: tuple[CoreKind, ...]
    max_cores: int  # of any of its chips; the host keeps a record for each
    counter_mhz: int  # how often the system counter counts in a microsecond
    gm_granule: int  # GM serves requests in aligned pieces of so many bytes
    max_copy_rows: int  # of one copy instruction
    # The first bytes of an RDMA write, which land in order. With 0, there is no RDMA.
    rdma_fragment: int
    transports: tuple[str, ...]  # the names of those that are written for it
    # What tells the vendor's compiler the target, by the language that it compiles.
    compiler_flags: Mapping[str, str]
    npu_arch: int  # the value of that compiler's macro __NPU_ARCH__
    # Of the counters between a cube core and its vector cores. The vendor's barriers own the rest.
    handoff_ids: int = 8
    handoff_depth: int = 15  # the most sets that one of them holds
    vector: VectorRules = VectorRules()
    # Barriers between cores need the address of FFTS, the scheduler, from the host.
    needs_ffts: bool = True
    has_fp8: bool = False
    # A cast between an integer and a float that may round has to name its round mode.
    casts_name_rounding: bool = False
    # A kernel starts by choosing that a float overflows, and does not saturate.
    sets_overflow_mode: bool = False

    @property
    def core(self) -> CoreKind:
        """The vector core, or in the module of one kind of core, that kind."""
        return self.kinds[0]

    @property
    def has_rdma(self) -> bool:
        return self.rdma_fragment > 0

    @functools.cached_property
    def pipes(self) -> tuple[Pipe, ...]:
        """Those of all kinds of core."""
        return tuple(dict.fromkeys(pipe for kind in self.kinds for pipe in kind.pipes))

    @functools.cached_property
    def memories(self) -> Mapping[Space, int]:
        """Those of all kinds of core."""
        return {s: size for kind in self.kinds for s, size in kind.memories.items()}

    def kind(self, name: str) -> CoreKind | None:
        return next((kind for kind in self.kinds if kind.name == name), None)

    def led_by(self, kind: CoreKind) -> Arch:
        """The same architecture, with `kind` as its `core`."""
        if kind is self.core:
            return self
        others = (each for each in self.kinds if each is not kind)
        return self._led.setdefault(kind, replace(self, kinds=(kind, *others)))

    @functools.cached_property
    def _led(self) -> dict[CoreKind, Arch]:
        return {}


@dataclass(frozen=True)
class Family:
    """Chips that differ only in their number of cores, their clock rate and their memory."""

    name: str  # CANN's Short_SoC_version, with which the name of each chip starts
    product: str  # as messages and the manual call it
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
    hbm_factor: float = 1  # its HBM's rate, against its family's

    @property
    def arch(self) -> Arch:
        return self.family.arch
