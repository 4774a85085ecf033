"""The passes, in the order in which they run."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import for_each_kind, for_kind
from ascgen.passes.allocate import allocate
from ascgen.passes.scalar_loads import order_scalar_loads
from ascgen.passes.shared_helpers import rejoin_helpers, separate_helpers
from ascgen.passes.verify import verify
from ascgen.passes.verify_kinds import verify_kinds


def run_passes(module: n.Module, whole_file: bool) -> n.Module:
    """The module that is checked, run and emitted. With `whole_file`, it has all kernels of its file."""
    verify_kinds(module)
    return for_each_kind(module, lambda own: _on_one_kind(own, module, whole_file))


def _on_one_kind(module: n.Module, of_all: n.Module, whole_file: bool) -> n.Module:
    module, originals = separate_helpers(module)
    if any(kernel.auto_sync for kernel in module.kernels):
        from ascgen.passes.auto_sync import insert_sync
        from ascgen.passes.prefetch import prefetch

        module = allocate(module, events=False)  # sync depends on the addresses
        module = prefetch(module)
        # Only the first kind of core waits for flags, but any kind may write one.
        first = of_all.arch.core
        waiters = module if module.arch.core is first else for_kind(of_all, first)
        module = insert_sync(module, waiters, whole_file)
    module = allocate(module)
    module = order_scalar_loads(module)
    module = rejoin_helpers(module, originals)
    verify(module)
    return module
