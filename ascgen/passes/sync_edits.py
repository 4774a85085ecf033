"""Adds statements to a module. All others keep their keys, so what is known of them stays valid."""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ascgen.analysis.one_core.blocks import Blocks, uses
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.walk import find, head, inner_blocks, rewrite
from ascgen.passes.event_ids import Pair
from ascgen.passes.new_names import NewNames

Function = TypeVar("Function", n.Kernel, n.Helper)


def added_because(why: str) -> n.Comment:
    return n.Comment(f"Added because {why}.")


def plain_sync(pair: Pair | None, loc: Loc, why: str) -> list[n.Stmt]:
    """No pair stands for a barrier of all pipes."""
    if pair and pair.src is not pair.dst:
        return [n.Sync(pair.src, pair.dst, loc, why=why)]
    return [added_because(why), n.Barrier(pair.src if pair else None, loc)]


class Edits:
    """What to put before and after the statement with each key, and which statements to drop."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self.before: dict[int, list[n.Stmt]] = defaultdict(list)
        self.after: dict[int, list[n.Stmt]] = defaultdict(list)
        self.dropped: set[int] = set()

    def applied(self, module: n.Module, *kernels: n.Kernel) -> n.Module:
        """The statements are in `kernels` or in their helpers."""
        own = {id(each) for kernel in kernels for each in reachable(module, kernel)}

        def edited(function: Function) -> Function:
            body = self._block(function.body) if id(function) in own else function.body
            return function if body is function.body else replace(function, body=body)

        helpers = tuple(map(edited, module.helpers))
        return replace(
            module, helpers=helpers, kernels=tuple(map(edited, module.kernels))
        )

    def _block(self, block: n.Block) -> n.Block:
        new: list[n.Stmt] = []
        for stmt in block:
            new += self.before.get(key := self._blocks.key(stmt), ())
            if key not in self.dropped:
                new.append(self._statement(stmt))
            new += self.after.get(key, ())
        is_same = len(new) == len(block) and all(map(operator.is_, new, block))
        return block if is_same else tuple(new)

    def _statement(self, stmt: n.Stmt) -> n.Stmt:
        inside = list(map(self._block, inner_blocks(stmt)))
        if all(map(operator.is_, inside, inner_blocks(stmt))):
            return stmt
        if isinstance(stmt, n.If):
            new: n.Stmt = replace(stmt, then=inside[0], otherwise=inside[1])
        else:
            assert isinstance(stmt, (n.For, n.While))
            new = replace(stmt, body=inside[0])
        self._blocks.note_rebuilt(stmt, new)
        return new


def _are_private(module: n.Module, functions: Sequence[n.Function]) -> bool:
    """Whether no other function calls one of them."""
    names = {each.name for each in functions if isinstance(each, n.Helper)}
    ids = set(map(id, functions))
    others = [each for each in module.functions if id(each) not in ids]
    return not any(call.name in names for call in find(others, n.Call))


def copied_sync(
    blocks: Blocks, old: n.Module, new: n.Module, source: int, target: int
) -> n.Module:
    """`new`, in which the kernel at `target` has the sync that the one at `source` got since `old`.

    In `old` they are alike. Nothing is copied if a helper that they do not share has other users.
    """
    own, done, other = (
        reachable(module, module.kernels[index])
        for module, index in ((old, source), (new, source), (old, target))
    )
    copies = [(a, b, c) for a, b, c in zip(own, done, other, strict=True) if c is not a]
    sources, _, targets = zip(*copies, strict=True)
    if not (_are_private(old, sources) and _are_private(old, targets)):
        return new
    edits, unused = Edits(blocks), NewNames(new)
    refs = zip(find(own, n.Ref), find(other, n.Ref), strict=True)
    names = {a.name: b.name for a, b in refs}

    own_names = [
        {x.name: y.name for x, y in zip(find(a, n.Var), find(c, n.Var), strict=True)}
        for a, _, c in copies
    ]

    def renamed(text: str) -> str:
        return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)

    @functools.cache
    def new_name(index: int, name: str) -> str:
        return unused.make(targets[index], name)

    def copy(index: int, node: Any) -> Any:
        """For a node of an added statement. An event's slot may be a variable of the user's."""
        if isinstance(node, n.Comment):
            return n.Comment(renamed(node.text))
        if isinstance(node, n.Sync):
            return replace(node, why=renamed(node.why))
        if isinstance(node, (n.Event, n.EventRef, n.Var)):
            name = own_names[index].get(node.name) or new_name(index, node.name)
            return replace(node, name=name)
        return node

    def follow(index: int, before: n.Block, after: n.Block, twin: n.Block) -> None:
        """Adds to `twin` what `after` has more than `before`."""
        twins = {blocks.key(a): (a, c) for a, c in zip(before, twin, strict=True)}
        place = edits.before[blocks.key(twin[0])] if twin else []
        for stmt in after:
            if blocks.key(stmt) not in twins:
                place.append(rewrite(stmt, functools.partial(copy, index)))
                continue
            original, same = twins[blocks.key(stmt)]
            place = edits.after[blocks.key(same)]
            for each in zip(*map(inner_blocks, (original, stmt, same)), strict=True):
                follow(index, *each)

    for index, (a, b, c) in enumerate(copies):
        follow(index, a.body, b.body, c.body)
    return edits.applied(new, new.kernels[target])


def serial(module: n.Module, index: int) -> n.Module:
    """The fallback. It drains the pipes before every access, which needs no analysis to be right."""
    kernel, blocks = module.kernels[index], Blocks()
    why = f"{kernel.name} has too many paths to find what it needs"
    edits = Edits(blocks)
    todo: list[Sequence[n.Stmt]] = [each.body for each in reachable(module, kernel)]
    for block in todo:
        for last, stmt in itertools.pairwise([None, *block]):
            assert stmt
            todo += inner_blocks(stmt)
            is_drained = isinstance(last, n.Barrier) and last.pipe is None
            if is_drained or isinstance(stmt, n.Comment):
                continue
            if (
                isinstance(stmt, (n.Op, n.Store, n.SetHandoff))
                or uses(head(stmt)).loads
            ):
                edits.before[blocks.key(stmt)] = plain_sync(None, stmt.loc, why)
    module = edits.applied(module, kernel)
    kernels = list(module.kernels)
    kernels[index] = replace(kernels[index], serial=True)
    return replace(module, kernels=tuple(kernels))
