"""Whether a write may set a flag: a word that some kernel of the file waits on or polls.

The waiter is another core, and may be on another rank, in another launch or in another kernel. So its
addresses share only the sizes with the writer's that the two must agree on.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container

from ascgen.analysis.one_core.accesses import Access
from ascgen.analysis.one_core.addresses import AddressIndex
from ascgen.analysis.one_core.bit_sets import members
from ascgen.analysis.one_core.budget import COMPARISON, Budget, TooComplex
from ascgen.analysis.one_core.context import Context, Tables
from ascgen.analysis.one_core.races import RaceChecker
from ascgen.analysis.one_core.regions import Region, Root, apart
from ascgen.analysis.one_core.state import State
from ascgen.analysis.one_core.walker import walk_kernel
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import fixed_sizes, size_names
from ascgen.ops.flags import awaited_tensors, may_be_one
from ascgen.sizes.operators import OPERATORS
from ascgen.sizes.polynomial import Atom, Term


class _NoRaces(RaceChecker):
    """For a walk that only looks for the awaited words. Its kernel may have no sync yet."""

    def check(self, state: State, access: Access) -> None:
        pass


class _Words:
    """The flags in one tensor, in the symbols of a kernel that writes it."""

    def __init__(self, words: list[Region], tables: Tables) -> None:
        self._words, self._tables, self._index = words, tables, AddressIndex()
        for word in words:
            self._index.append(word)

    def may_meet(self, region: Region) -> bool:
        near = (1 << len(self._words)) - 1 & ~self._index.far_from(region)
        for word in map(self._words.__getitem__, members(near)):
            self._tables.budget.spend(COMPARISON)
            # It may be on any rank's copy of the tensor.
            here = word.root.region(region.rank, word.levels, word.axes, word.offset)
            if not apart(self._tables.symbols, region, here):
                return True
        return False


class FlagWords:
    """Unless `whole_file`, a kernel that is not in `module` may wait on any word that it can reach."""

    def __init__(self, module: n.Module, whole_file: bool, budget: Budget) -> None:
        self._module, self._whole_file, self._budget = module, whole_file, budget
        self._tensors = awaited_tensors(module)
        self._words: dict[str, list[Region] | None] = {}

    def test_for(self, kernel: n.Kernel, tables: Tables) -> Callable[[Region], bool]:
        """Tells whether a region that `kernel` writes may hold a flag."""
        flags_in = functools.cache(functools.partial(self._flags_in, kernel, tables))

        @functools.cache
        def may_hold_flag(region: Region) -> bool:
            words = flags_in(region.root)
            return words is None or words.may_meet(region)

        return may_hold_flag

    def _flags_in(self, writer: n.Kernel, tables: Tables, root: Root) -> _Words | None:
        """None if any word may be one."""
        ref = root.ref
        if ref.type.symmetric and not self._whole_file:
            return None
        found = []
        for kernel, tensor in self._tensors:
            if may_be_one(self._module, (writer, ref), (kernel, tensor)):
                if (words := self._words_of(kernel)) is None:
                    return None
                found += [word for word in words if word.root.name == tensor.name]
        if not found:
            return _Words([], tables)
        agreed = fixed_sizes(self._module)
        if not ref.type.symmetric:  # only the cores of one launch on one rank reach it
            agreed |= size_names(self._module)
        translate = _translator(tables, agreed)
        own = (word.mapped(translate) for word in found)
        return _Words(
            [root.region(w.rank, w.levels, w.axes, w.offset) for w in own], tables
        )

    def _words_of(self, kernel: n.Kernel) -> list[Region] | None:
        """None if it has too many paths to tell."""
        if kernel.symbol not in self._words:
            waiter = Context(self._module, kernel, Tables(self._module, self._budget))
            try:
                with self._budget.sharing(others=2):
                    walk_kernel(waiter, _NoRaces(waiter))
                self._words[kernel.symbol] = list(waiter.awaited)
            except TooComplex:
                self._words[kernel.symbol] = None
        return self._words[kernel.symbol]


def _translator(writer: Tables, agreed: Container[str]) -> Callable[[Term], Term]:
    """Turns a term of the waiter's analysis into one of the writer's."""

    def translate(value: Term) -> Term:
        return value.replaced(translate_atom)

    @functools.cache
    def translate_atom(atom: Atom) -> Term:
        if isinstance(atom.tag, (n.Dim, n.Builtin)) and atom.tag.name in agreed:
            return writer.size(atom.tag)
        if atom.kind in OPERATORS:
            return writer.symbols.apply(atom.kind, *map(translate, atom.args))
        facts = {"range": atom.range, "multiple": atom.multiple}
        lows = [list(map(translate, each)) for each in atom.lows]
        highs = [list(map(translate, each)) for each in atom.highs]
        return writer.symbols.atom("opaque", (), atom, lows=lows, highs=highs, **facts)

    return translate
