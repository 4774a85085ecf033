"""Names for what a pass adds. Each function has its own, so the variants of one get the same."""

from __future__ import annotations

from ascgen.base.names import TakenNames
from ascgen.ir import nodes as n
from ascgen.ir.walk import names_in


class NewNames:
    def __init__(self, module: n.Module) -> None:
        declared = module.dims, module.constants, module.windows
        self._of_file = names_in(declared) | {each.name for each in module.functions}
        self._taken: dict[int, tuple[TakenNames, n.Function]] = {}

    def make(self, function: n.Function, stem: str) -> str:
        if id(function) not in self._taken:
            taken = TakenNames(names_in(function), outer=self._of_file)
            self._taken[id(function)] = taken, function  # so that no other gets its id
        return self._taken[id(function)][0].new(stem)
