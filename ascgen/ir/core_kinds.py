"""What each kind of core runs of a module, as a module of its own.

A kernel with cubes has its shared declarations, and then one block for each kind. The module of a
kind has that block alone, and an Arch whose `core` is that kind. So a stage works on one kind of
core at a time, and needs to know of no other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ascgen.base.names import TakenNames
from ascgen.hw.arch import CoreKind
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.walk import remembered, renamed

SHARED = n.Workspace, n.Handoff  # what all kinds of core know


class Part(NamedTuple):
    """What one kind of core runs of a kernel."""

    kind: CoreKind
    module: n.Module
    kernel: n.Kernel


def kinds_of(module: n.Module, kernel: n.Kernel) -> tuple[CoreKind, ...]:
    return module.arch.kinds if kernel.has_cubes else module.arch.kinds[:1]


def has_cubes(module: n.Module) -> bool:
    return any(kernel.has_cubes for kernel in module.kernels)


def block_kind(stmt: n.Stmt) -> str | None:
    """The name of the kind of core whose block this is."""
    is_block = isinstance(stmt, n.If) and isinstance(stmt.condition, n.OnCore)
    return stmt.condition.kind if is_block else None  # type: ignore[union-attr]


def for_kind(module: n.Module, kind: CoreKind) -> n.Module:
    """It shares its statements with `module`, which must not be the module of one kind already."""
    if kind is module.arch.core and not has_cubes(module):
        return module
    known = _by_kind(module)
    if kind not in known:
        own = (each for each in module.kernels if kind in kinds_of(module, each))
        kernels = tuple(_kernel_of(each, kind) for each in own)
        called = {f.name for each in kernels for f in reachable(module, each)[1:]}
        helpers = tuple(each for each in module.helpers if each.name in called)
        arch = module.arch.led_by(kind)
        known[kind] = replace(module, arch=arch, helpers=helpers, kernels=kernels)
    return known[kind]


@remembered
def _by_kind(module: n.Module) -> dict[CoreKind, n.Module]:
    return {}


def _kernel_of(kernel: n.Kernel, kind: CoreKind) -> n.Kernel:
    if not kernel.has_cubes:
        return kernel
    body: list[n.Stmt] = []
    for stmt in kernel.body:
        if not isinstance(stmt, n.If):
            body.append(stmt)
        elif block_kind(stmt) == kind.name:
            body += stmt.then
    return replace(kernel, body=tuple(body))


def parts(module: n.Module, kernel: n.Kernel) -> list[Part]:
    """One for each kind of core that runs `kernel`. That of the vector cores comes first."""
    if not has_cubes(module):
        return [Part(module.arch.core, module, kernel)]
    modules = {kind: for_kind(module, kind) for kind in kinds_of(module, kernel)}
    return [Part(kind, own, _twin(own, kernel)) for kind, own in modules.items()]


def _twin(module: n.Module, kernel: n.Kernel) -> n.Kernel:
    return next(each for each in module.kernels if each.symbol == kernel.symbol)


def for_each_kind(module: n.Module, change: Callable[[n.Module], n.Module]) -> n.Module:
    """`module`, after `change` has been applied to the module of each kind."""
    if not has_cubes(module):
        return change(module)
    changed: dict[CoreKind, n.Module] = {}
    helpers: list[n.Helper] = []
    for kind in module.arch.kinds:
        changed[kind] = _apart_from(helpers, change(for_kind(module, kind)))
        helpers += changed[kind].helpers

    def joined(kernel: n.Kernel) -> n.Kernel:
        twins = {k.name: _twin(changed[k], kernel) for k in kinds_of(module, kernel)}
        first = next(iter(twins.values()))
        if not kernel.has_cubes:
            return first
        body = joined_body({k: twin.body for k, twin in twins.items()}, kernel)
        serial = any(twin.serial for twin in twins.values())
        return replace(first, body=body, serial=serial)

    kernels = tuple(map(joined, module.kernels))
    return replace(module, helpers=tuple(helpers), kernels=kernels)


def _apart_from(others: list[n.Helper], module: n.Module) -> n.Module:
    """A pass may have given a copy of a helper a name that another kind has too."""
    own, used = ({each.name for each in side} for side in (module.helpers, others))
    taken = TakenNames(own | used | {kernel.symbol for kernel in module.kernels})
    new = {name: taken.new(name) for name in sorted(own & used)}
    helpers = tuple(renamed(each, new) for each in module.helpers)
    kernels = tuple(renamed(each, new) for each in module.kernels)
    return replace(module, helpers=helpers, kernels=kernels) if new else module


def joined_body(bodies: dict[str, n.Block], kernel: n.Kernel) -> n.Block:
    """The body of a kernel with cubes, from that of each kind, by its name."""
    shared, blocks = None, []
    for name, body in bodies.items():
        declared, own = split_shared(body)
        shared = declared if shared is None else shared
        blocks.append(n.If(n.OnCore(name), own, (), kernel.loc))
    return (*(shared or ()), *blocks)


def split_shared(body: n.Block) -> tuple[n.Block, n.Block]:
    """The shared declarations with the comments above them, and the other statements."""
    shared: list[n.Stmt] = []
    own: list[n.Stmt] = []
    comments: list[n.Stmt] = []
    for stmt in body:
        if isinstance(stmt, n.Comment):
            comments.append(stmt)
        else:
            (shared if isinstance(stmt, SHARED) else own).extend([*comments, stmt])
            comments = []
    return tuple(shared), (*own, *comments)
