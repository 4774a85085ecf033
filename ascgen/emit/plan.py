"""What the device code and the host code of a file must agree on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from ascgen.emit import watchdog
from ascgen.emit.names import Names, element_type, identifier, safe
from ascgen.emit.peers import posts
from ascgen.emit.publishing import Publishing
from ascgen.emit.refusals import refuse_what_is_missing
from ascgen.emit.text import one_line
from ascgen.emit.transports import PLAIN, TRANSPORTS, Flavor
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import Usage, as_declared, fixed_sizes, usage
from ascgen.ir.types import CACHE_LINE
from ascgen.ir.walk import find, statements
from ascgen.ops.chips import MAX_CORES


@dataclass(frozen=True)
class Argument:
    """One argument of a kernel's entry. `source` is what it stands for."""

    name: str
    scalar_type: str | None  # None for an address in GM
    source: n.TensorParam | n.ScalarParam | n.Window | n.Workspace | n.DimDecl


@dataclass(frozen=True)
class Entry:
    kernel: n.Kernel
    usage: Usage
    name: str  # of its method, on the host and on the device
    symbol: str
    arguments: list[Argument]
    counters: dict[n.Epoch, int]  # those that a launch advances
    watched: bool  # it has a wait that the watchdog times

    @property
    def has_control(self) -> bool:
        return (
            bool(self.counters)
            or self.watched
            or any(op.name == "rdma_signal" for op in self.usage.ops)
            or self.usage.has(n.Require)
            or self.usage.has(n.Profile)
        )


class Plan:
    """The control area holds one table of failed requirements, then one for each epoch counter,
    one for each timed region, the watchdog's, and one that rdma_signal sends its values from.
    A table has a cache line for each core.
    """

    def __init__(
        self, module: n.Module, stem: str, chip: Chip, flavor: Flavor = PLAIN
    ) -> None:
        self.module, self.stem, self.chip = module, stem, chip
        self.transport, self.watchdog = TRANSPORTS[flavor.transport], flavor.watchdog
        self.torch = flavor.torch and bool(module.kernels)
        writes = list(posts(module))
        refuse_what_is_missing(module, writes, self.transport, chip)
        self.has_posts = bool(writes)
        self._rdma_sources = {source for _, _, source in writes if source}
        self.namespace = safe(stem)
        self.source = one_line(PurePosixPath(module.source).name)
        self.dims = as_declared(module.dims)
        self.fixed = fixed_sizes(module)
        self.names = Names(
            [dim.name for dim in module.dims]
            + [each.name for each in module.constants]
            + [window.ref.name for window in module.windows]
            + [param.name for kernel in module.kernels for param in kernel.params]
        )
        requires = (
            s
            for f in module.functions
            for s in statements(f.body)
            if isinstance(s, n.Require)
        )
        self.messages = {m: i for i, m in enumerate(dict.fromkeys(requires), 1)}
        own_queues = self.transport.is_operator
        timed = watchdog.waits(module, own_queues) if self.watchdog else ()
        self.waits = {wait: i for i, wait in enumerate(dict.fromkeys(timed), 1)}
        # The watchdog counts launches too, with the first counter.
        self._counters: dict[object, int] = {watchdog: 0} if self.waits else {}
        self.entries = [self._entry(kernel) for kernel in module.kernels]
        for helper in module.helpers:
            self.helper_name(helper.name)
        regions = dict.fromkeys(mark.name for mark in find(module, n.Profile))
        self.regions = {
            name: i for i, name in enumerate(regions, 1 + len(self._counters))
        }
        tables = len(self._counters) + len(regions)
        tables += any(entry.has_control for entry in self.entries)
        self.watch_table, tables = tables, tables + bool(self.waits)
        self.has_rdma_signal = any(op.name == "rdma_signal" for op, _, _ in writes)
        self.signal_table, tables = tables, tables + self.has_rdma_signal
        self.control_bytes = tables * MAX_CORES * CACHE_LINE

    @cached_property
    def publishing(self) -> Publishing:
        return Publishing(self.module)

    def may_stop(self, stmt: n.Stmt) -> bool:
        """Whether `stmt` itself can end its core."""
        return isinstance(stmt, n.Require) or (bool(self.waits) and stmt in self.waits)

    def side_of(self, window: n.Window) -> str:
        """Which of an operator's two windows holds `window`. RDMA reads only the output one."""
        return "output_" if window.ref.name in self._rdma_sources else "input_"

    def helper_name(self, name: str) -> str:
        return self.names.of(name, ("helper", name))

    def signature(self, entry: Entry) -> list[tuple[str, str | None]]:
        """The names and scalar types of the arguments of an entry that <<<>>> launches."""
        control = [("control", None)] * entry.has_control
        own = [(each.name, each.scalar_type) for each in entry.arguments]
        return [*self.transport.leading, *control, *own]

    def _entry(self, kernel: n.Kernel) -> Entry:
        used, of = usage(self.module, kernel), self.names.of
        arguments = []
        for param in kernel.params:
            scalar = None
            if isinstance(param, n.ScalarParam):
                scalar = "float" if param.dtype.is_float else element_type(param.dtype)
            arguments.append(Argument(of(param.name), scalar, param))
        arguments += [Argument(of(each.ref.name), None, each) for each in used.windows]
        for stmt in used.statements:
            if isinstance(stmt, n.Workspace):
                arguments.append(Argument(self.workspace_name(stmt), None, stmt))
        arguments += [
            Argument(of(dim.name), "int64_t", dim)
            for dim in self.dims
            if dim in used.dims
        ]

        read = set(find(self.module, n.Epoch))
        epochs = [
            n.Epoch(w.ref.name) for w in used.windows if n.Epoch(w.ref.name) in read
        ]
        forms = [k for k in self.module.kernels if k.name == kernel.name]
        if any(
            n.Epoch() in find(usage(self.module, k).functions, n.Epoch) for k in forms
        ):
            epochs.insert(0, n.Epoch())
        counters = {
            epoch: self._counters.setdefault(
                epoch if epoch.window else kernel.name, len(self._counters)
            )
            for epoch in epochs
        }
        name = of(kernel.symbol, ("kernel", kernel.symbol))
        prefix = f"{identifier(self.stem)}_"
        symbol = prefix + f"{name}_kernel".removeprefix(prefix)
        return Entry(
            kernel,
            used,
            name,
            self.names.of(symbol, ("entry", name)),
            arguments,
            counters,
            bool(self.waits) and any(each in self.waits for each in used.statements),
        )

    def workspace_name(self, workspace: n.Workspace) -> str:
        key = "workspace", workspace.ref.name, workspace.loc
        return self.names.of(f"{workspace.ref.name}_memory", key)
