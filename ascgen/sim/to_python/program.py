"""A module, compiled to Python once for all its launches."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import TracebackType
from typing import Any, NamedTuple

from ascgen.hw.arch import CoreKind
from ascgen.hw.parts import VECTORS_PER_CUBE, Space
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import for_kind, kinds_of
from ascgen.ir.diagnostics import LIBRARY, Invalid, Loc
from ascgen.ir.kernel_usage import fixed_sizes, usage
from ascgen.ir.origins import with_origins
from ascgen.ir.types import I64
from ascgen.ir.views import view_type
from ascgen.ir.walk import find, head
from ascgen.ops.flags import awaited_words
from ascgen.ops.shapes import view_operands
from ascgen.ops.table import effects_of, is_atomic_add, needs_real_cores, written
from ascgen.sim.observer import Observer
from ascgen.sim.ordering.access import PER_KIND
from ascgen.sim.to_python.statements import FunctionWriter, ModuleSource
from ascgen.sizes.nodes import ONE

_FILE = "<ascgen kernel>"


class Body(NamedTuple):
    """What one kind of core runs of a kernel."""

    # It takes the core, then a scalar, or a memory and a start, for each parameter.
    function: Callable[..., Iterator[None] | None]
    local_bytes: dict[Space, int]


class KernelCode:
    def __init__(self, program: Program, kernel: n.Kernel) -> None:
        module = program.module
        self.program, self.kernel = program, kernel
        self.usage = usage(module, kernel)
        self.bodies = {
            kind: Body(
                program.function(kind, kernel),
                {memory: self.usage.bytes_in(memory) for memory in kind.memories},
            )
            for kind in kinds_of(module, kernel)
        }
        self.handoffs = {  # by the id of each slot
            (stmt.id or 0) + slot: stmt
            for stmt in kernel.body
            if isinstance(stmt, n.Handoff)
            for slot in range(stmt.type.slots)
        }
        self.needs_real_cores = needs_real_cores(self.usage)
        self.may_block = any(effects_of(op).blocks for op in self.usage.ops)
        self.may_block |= bool(self.handoffs)
        self.awaited: set[str] = set()  # the tensors with a word that it waits on
        self.added: set[str] = set()  # those that it adds to atomically
        self.uncached = _uncached_flags(module, kernel, self.usage.windows)
        self.waits_on_peers = False
        for stmt, origins in with_origins(module, kernel):
            for origin in map(origins.of, awaited_words(stmt)):
                self.awaited.add(origin.tensor.name)
                self.waits_on_peers |= origin.remote
            if is_atomic_add(stmt):
                self.added |= {origins.of(dst).tensor.name for dst in written(stmt)}

    def cores_of(self, kind: CoreKind, cores: int) -> range:
        """The `core` of each agent of `kind`, in a launch with so many vector cores."""
        first = self.program.module.arch.kinds.index(kind) * PER_KIND
        return range(first, first + (cores // VECTORS_PER_CUBE if first else cores))


def _uncached_flags(
    module: n.Module, kernel: n.Kernel, windows: Sequence[n.Window]
) -> set[str]:
    """The flags that `kernel` uses only as whole words, and with no plain load or store."""
    names = {
        each.ref.name
        for each in windows
        if each.ref.type.strides[-1:] not in ((), (ONE,))
    }
    for stmt, origins in with_origins(module, kernel) if names else ():
        plain = [load.view for load in find(head(stmt), n.Load)]
        if isinstance(stmt, n.Store):
            plain.append(stmt.view)
        elif isinstance(stmt, n.Op):
            plain += [v for v in view_operands(stmt) if view_type(v).dtype != I64]
        names -= {origins.of(view).tensor.name for view in plain}
    return names


class Program:
    def __init__(self, module: n.Module, observer: Observer | None = None) -> None:
        self.module, self.fixed_sizes = module, fixed_sizes(module)
        self._source = source = ModuleSource(module, observer)
        self.derived_sizes, names = source.derived_sizes, source.names
        kinds = {kind: None for k in module.kernels for kind in kinds_of(module, k)}
        for kind in kinds:
            part = for_kind(module, kind)
            for helper in part.helpers:
                name = names.name("helper", kind.name, helper.name)
                FunctionWriter(source, part, name).write(helper)
            for kernel in part.kernels:
                name = names.name("kernel", kind.name, kernel.symbol)
                FunctionWriter(source, part, name).write(kernel)
        try:
            text = "\n".join(line.text for line in source.lines)
            exec(compile(text, _FILE, "exec"), names.globals)
        except (SyntaxError, RecursionError, MemoryError) as error:
            loc = source.lines[(getattr(error, "lineno", 1) or 1) - 1].loc
            nested = Invalid("this is nested too deeply", "split it up", "syntax")
            raise nested.at(loc) from None
        self.kernels = [KernelCode(self, kernel) for kernel in module.kernels]
        self.waits_on_peers = any(code.waits_on_peers for code in self.kernels)

    def function(self, kind: CoreKind, kernel: n.Kernel) -> Any:
        names = self._source.names
        return names.globals[names.name("kernel", kind.name, kernel.symbol)]

    def granule_writes(self) -> set[Loc]:
        """The copies that a run so far has taken to write or read whole granules."""
        return {site.loc for site in self._source.op_sites if site.needs_granules}

    def unreached(self) -> list[Loc]:
        """The lines that no run so far has reached, in any form of their function."""
        missed: set[Loc] = set()
        reached: set[Loc] = set()
        for lines, ran in zip(self._source.runs, self._source.ran, strict=True):
            (reached if ran else missed).update(lines)
        return sorted(missed - reached, key=lambda loc: (loc.file, loc.line))

    @contextlib.contextmanager
    def recording(self) -> Iterator[set[Loc]]:
        """Gives the lines that the runs inside the block reach, once it has ended."""
        ran, reached = self._source.ran, set[Loc]()
        before, ran[:] = ran[:], [False] * len(ran)
        try:
            yield reached
        finally:
            reached.update(*itertools.compress(self._source.runs, ran))
            ran[:] = before

    def place_of(self, traceback: TracebackType | None, library: bool = True) -> Loc:
        """The kernel's line on which an exception was raised, or which called the library."""
        found = self._source.lines[0].loc
        while traceback:
            code = traceback.tb_frame.f_code
            # A piece of a deep expression stands at the head of its function.
            if code.co_filename == _FILE and code.co_name != "<lambda>":
                loc = self._source.lines[traceback.tb_lineno - 1].loc
                if library or not loc.file.startswith(LIBRARY):
                    found = loc
            traceback = traceback.tb_next
        return found
