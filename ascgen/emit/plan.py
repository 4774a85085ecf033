"""What the device code and the host code of a file must agree on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from ascgen.emit import watchdog
from ascgen.emit.names import (
    OURS,
    OURS_FOR_CUBES,
    Names,
    element_type,
    identifier,
    safe,
)
from ascgen.emit.peers import asks_ranks, rdma_writes
from ascgen.emit.text import one_line
from ascgen.emit.transports.refusals import refusals
from ascgen.emit.transports.table import Parameter, Transport
from ascgen.hw.arch import Chip
from ascgen.hw.chips import CHIPS, DEFAULT_CHIP
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import has_cubes
from ascgen.ir.diagnostics import HazardError, distinct
from ascgen.ir.kernel_usage import Usage, as_declared, fixed_sizes, reachable, usage
from ascgen.ir.types import BOOL, FP8, DType
from ascgen.ir.walk import contains, find, statements
from ascgen.ops.table import effects_of, form_of


@dataclass(frozen=True)
class Argument:
    """One argument of a kernel's entry. `source` is what it stands for."""

    name: str
    scalar_type: str | None  # None for an address in GM
    source: n.TensorParam | n.ScalarParam | n.Window | n.Workspace | n.DimDecl


class Unit(NamedTuple):
    """What a caller counts the size of a launch in. Each is one block, with so many vector cores."""

    name: str
    cores: int

    def of_cores(self, cores: str | int = "cores") -> str:
        """Their number, as C++."""
        if isinstance(cores, int):
            return str(cores // self.cores)
        return cores if self.cores == 1 else f"{cores} / {self.cores}"


IN_CORES, IN_CUBES = Unit("cores", 1), Unit("cubes", VECTORS_PER_CUBE)


def unit_of(kernel: n.Kernel) -> Unit:
    return IN_CUBES if kernel.has_cubes else IN_CORES


@dataclass(frozen=True)
class Entry:
    """The function that a launch starts: one for each kernel and choice of dtypes."""

    kernel: n.Kernel
    usage: Usage
    name: str  # of its method on the host
    symbol: str
    arguments: list[Argument]
    given: list[Argument]  # those that the caller of a launch supplies
    counters: dict[n.Epoch, int]  # those that a launch advances
    watched: bool  # it has a wait that the watchdog times

    @property
    def unit(self) -> Unit:
        return unit_of(self.kernel)

    @property
    def blocks(self) -> int:
        """Of a launch that does not say."""
        return self.kernel.cores // self.unit.cores

    @property
    def touches_peers(self) -> bool:
        return contains(self.usage.functions, n.At)

    @property
    def joins_ranks(self) -> bool:
        return asks_ranks(self.usage.functions) or self.touches_peers

    @property
    def has_control(self) -> bool:
        return (
            bool(self.counters)
            or self.watched
            or any(effects_of(op).posted for op in self.usage.ops)
            or self.usage.has(n.Require)
            or self.usage.has(n.Profile)
        )


class ControlArea:
    """The tables in GM through which the cores keep state and report to the host.

    The failed requirements come first. Then there is one table for each launch counter, one for
    each timed region, and the watchdog's.
    A table has a cache line for each core. With the watchdog, hand-offs go through a table for
    each kind of core, and the cube cores have a table for their own overdue waits.
    """

    def __init__(
        self, module: n.Module, entries: list[Entry], counters: int, watched: bool
    ) -> None:
        regions = dict.fromkeys(mark.name for mark in find(module, n.Profile))
        is_used = counters or regions or any(entry.has_control for entry in entries)
        self.tables = 1 + counters if is_used else 0
        self.regions = {name: self._add() for name in regions}
        self.watch_table = self._add() if watched else None
        hands_off = watched and any(e.usage.has(n.WaitHandoff) for e in entries)
        self.cube_watch_table = self._add() if hands_off else None
        self.handoff_tables = (self._add(), self._add()) if hands_off else None
        overdue = self.watch_table, self.cube_watch_table
        self.record_tables = [0, *filter(None, overdue)]  # those that a host reports
        self.line_words = module.arch.core.cache_line // 8
        self.bytes = self.tables * module.arch.max_cores * module.arch.core.cache_line

    def _add(self) -> int:
        self.tables += 1
        return self.tables - 1


class Plan:
    """Raises HazardError for what `transport` cannot do. `seconds` is the watchdog's limit."""

    def __init__(
        self,
        module: n.Module,
        stem: str,
        chip: Chip,
        transport: Transport,
        seconds: float | None = None,
    ) -> None:
        self.module, self.stem, self.chip = module, stem, chip
        self.transport, self.watchdog = transport, seconds or 0.0
        self.rdma_writes = rdma_writes(module)
        if refused := list(refusals(module, self.rdma_writes, transport, chip)):
            raise HazardError(distinct(refused))
        self.namespace = safe(stem)
        # The CPU build must be told a chip that is not of its default's generation.
        self.names_chip = chip.arch is not DEFAULT_CHIP.arch
        alike = (each for each in (*CHIPS.values(), chip) if each.arch is chip.arch)
        self.family_names = list(dict.fromkeys(each.family.name for each in alike))
        self.sends_rdma_signals = any(
            effects_of(write.op).signals for write in self.rdma_writes
        )
        # Of the record for each peer that follows the control area, and the entry that reads them.
        self.queue_bytes = transport.queue_bytes if self.rdma_writes else 0
        self.quiet_symbol = f"ascgen_{identifier(stem)}_quiet"
        self.source = one_line(PurePosixPath(module.source).name)
        self.dims = as_declared(module.dims)
        self.fixed = fixed_sizes(module)
        self.has_cubes = has_cubes(module)
        self.names = Names(
            [dim.name for dim in module.dims]
            + [each.name for each in module.constants]
            + [window.ref.name for window in module.windows]
            + [param.name for kernel in module.kernels for param in kernel.params],
            ours=OURS | OURS_FOR_CUBES if self.has_cubes else OURS,
        )
        stmts = [s for function in module.functions for s in statements(function.body)]
        requires = dict.fromkeys(s for s in stmts if isinstance(s, n.Require))
        self.messages = {require: i for i, require in enumerate(requires, 1)}
        timed = watchdog.waits(module, stmts, transport) if self.watchdog else ()
        self.waits = {wait: i for i, wait in enumerate(dict.fromkeys(timed), 1)}
        # Their lines stand in one table, since a new line in the source moves them all.
        places = dict.fromkeys(wait.loc for wait in self.waits)
        self.wait_places = {loc: index for index, loc in enumerate(places)}
        # The watchdog counts launches too, with the first counter.
        self._counters: dict[object, int] = {watchdog: 0} if self.waits else {}
        self.entries = [self._entry(kernel) for kernel in module.kernels]
        self._stopping: set[str] = set()
        for helper in module.helpers:  # each stands before its callers
            if any(map(self.may_stop, statements(helper.body))):
                self._stopping.add(helper.name)
        counters = len(self._counters)
        self.control = ControlArea(module, self.entries, counters, bool(self.waits))

    def may_stop(self, stmt: n.Stmt) -> bool:
        """Whether `stmt` can end its core, by itself or in the helper that it calls."""
        if isinstance(stmt, n.Call):
            return stmt.name in self._stopping
        return isinstance(stmt, n.Require) or (bool(self.waits) and stmt in self.waits)

    def line_of(self, wait: watchdog.Wait) -> str:
        """As C++."""
        return f"WAIT_LINES[{self.wait_places[wait.loc]}]"

    def workspace_name(self, workspace: n.Workspace) -> str:
        key = "workspace", workspace.ref.name, workspace.loc
        return self.names.of(f"{workspace.ref.name}_memory", key)

    def signature(self, entry: Entry) -> list[Parameter]:
        """The parameters of an entry that <<<>>> launches."""
        control = [Parameter("control")] if entry.has_control else []
        own = [Parameter(each.name, each.scalar_type) for each in entry.arguments]
        ffts = [Parameter("ffts", "uint64_t")] if self.module.arch.needs_ffts else []
        return [*ffts, *self.transport.leading, *control, *own]

    def _entry(self, kernel: n.Kernel) -> Entry:
        used = usage(self.module, kernel)
        arguments = self._arguments(kernel, used)
        free = [dim for dim in self.dims if dim.name not in self.fixed]
        given = [each for each in arguments if each.source in (*kernel.params, *free)]
        counters = {}
        for epoch in self._epochs(kernel, used):
            owner = epoch if epoch.window else kernel.name
            counters[epoch] = self._counters.setdefault(owner, len(self._counters))
        name = self.names.of(kernel.symbol, ("kernel", kernel.symbol))
        prefix = f"{identifier(self.stem)}_"
        symbol = prefix + f"{name}_kernel".removeprefix(prefix)
        symbol = self.names.of(symbol, ("entry", name))
        watched = bool(self.waits) and any(s in self.waits for s in used.statements)
        return Entry(kernel, used, name, symbol, arguments, given, counters, watched)

    def _arguments(self, kernel: n.Kernel, used: Usage) -> list[Argument]:
        arguments, of = [], self.names.of
        for param in kernel.params:
            scalar = None
            if isinstance(param, n.ScalarParam):
                scalar = _passed_as(param.dtype)
            arguments.append(Argument(of(param.name), scalar, param))
        arguments += [Argument(of(each.ref.name), None, each) for each in used.windows]
        for stmt in used.statements:
            if isinstance(stmt, n.Workspace):
                arguments.append(Argument(self.workspace_name(stmt), None, stmt))
        dims = (dim for dim in self.dims if dim in used.dims)
        return arguments + [Argument(of(dim.name), "int64_t", dim) for dim in dims]

    def _epochs(self, kernel: n.Kernel, used: Usage) -> list[n.Epoch]:
        """Those that a launch advances. All dtype variants of a kernel share its own."""
        read = set(find(self.module, n.Epoch))
        of_windows = (n.Epoch(window.ref.name) for window in used.windows)
        epochs = [epoch for epoch in of_windows if epoch in read]
        variants = (k for k in self.module.kernels if k.name == kernel.name)
        own = find([reachable(self.module, each) for each in variants], n.Epoch)
        return [n.Epoch(), *epochs] if n.Epoch() in own else epochs


def support_parts(module: n.Module) -> set[str]:
    """The optional parts of the device's support header that the operations need."""
    forms = (form_of(op, module.arch) for op in find(module.functions, n.Op))
    parts = {part for form in forms for part in form.support}
    if _uses_fp8(module):
        parts |= {"fp8", "vector/fp8_columns"} if "vector/columns" in parts else {"fp8"}
    return parts


def _uses_fp8(module: n.Module) -> bool:
    if not module.arch.has_fp8:
        return False
    dtypes = {ref.type.dtype for ref in find(module, n.Ref)}
    dtypes |= {view.dtype for view in find(module, n.Reinterpret)}
    dtypes |= {param.dtype for param in find(module, n.ScalarParam)}
    return not dtypes.isdisjoint(FP8)


def passed_instructions(module: n.Module) -> list[str]:
    """The vendor's calls that the operations pass to routines as types."""
    forms = (form_of(op, module.arch) for op in find(module.functions, n.Op))
    return sorted({name for form in forms for name in form.passes})


def _passed_as(dtype: DType) -> str:
    """A C++ bool cannot be 2, and the proofs rely on that."""
    return (
        "bool" if dtype == BOOL else "float" if dtype.is_float else element_type(dtype)
    )
