"""Whether a write may set a flag: a word that some kernel of the file waits on or polls.

The waiter is another core, and may be on another rank, in another launch or in another kernel. So its
addresses share only the sizes with the writer's that the two must agree on.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container

from ascgen.analysis.one_core.context import Context, Findings, TooComplex
from ascgen.analysis.one_core.regions import Region, apart
from ascgen.analysis.one_core.walker import walk_kernel
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import fixed_sizes, size_names
from ascgen.ops.flags import awaited_tensors, may_be_one
from ascgen.sizes.operators import OPERATORS
from ascgen.sizes.polynomial import Atom, Term


class FlagWords:
    """Unless `whole_file`, a kernel that is not in `module` may wait on any word that it can reach."""

    def __init__(self, module: n.Module, whole_file: bool) -> None:
        self._module, self._whole_file = module, whole_file
        self._tensors = awaited_tensors(module)
        self._words: dict[str, list[Region] | None] = {}

    def may_meet(self, writer: Context, region: Region) -> bool:
        ref = region.root.ref
        if ref.type.symmetric and not self._whole_file:
            return True
        agreed = fixed_sizes(self._module)
        if not ref.type.symmetric:  # only the cores of one launch on one rank reach it
            agreed |= size_names(self._module)
        translate = _translator(writer, agreed)
        for kernel, tensor in self._tensors:
            if not may_be_one(self._module, (writer.kernel, ref), (kernel, tensor)):
                continue
            if (words := self._words_of(kernel)) is None:
                return True
            for word in (
                w.mapped(translate) for w in words if w.root.name == tensor.name
            ):
                # It may be on any rank's copy of the tensor.
                here = region.root.region(
                    region.rank, word.levels, word.axes, word.offset
                )
                if not apart(writer.symbols, region, here):
                    return True
        return False

    def _words_of(self, kernel: n.Kernel) -> list[Region] | None:
        """None if it has too many paths to tell."""
        if kernel.symbol not in self._words:
            try:
                walk_kernel(waiter := Context(self._module, kernel, Findings()))
                self._words[kernel.symbol] = list(waiter.awaited)
            except TooComplex:
                self._words[kernel.symbol] = None
        return self._words[kernel.symbol]


def _translator(writer: Context, agreed: Container[str]) -> Callable[[Term], Term]:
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
