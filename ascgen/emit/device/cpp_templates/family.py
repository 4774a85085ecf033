"""The copies of one Python function, as few C++ methods as stay readable."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ascgen.emit.device.cpp_templates import printing
from ascgen.emit.device.cpp_templates.lines import (
    Reader,
    Source,
    Statement,
    flat,
    outline,
    sink_constants,
)
from ascgen.emit.device.cpp_templates.merging import Branch, common, items_in
from ascgen.emit.device.cpp_templates.parameters import (
    Parameter,
    Parameters,
    TooManyParameters,
)
from ascgen.emit.device.cpp_templates.substitution import instance

# Copies stay apart if a template would need more branches than this, and one more for each so many
# lines. That is for all branches, and for those that no dtype and no constant argument explains.
_BRANCHES, _UNEXPLAINED = (6, 3), (2, 12)
_MOST_SPLITS = _MOST_TRIES = 4
_MOST_GROUPS = 32  # of like copies; merging them is quadratic


@dataclass
class Template:
    """One method. With no parameters, it is a plain one."""

    copies: list[int]
    parameters: list[Parameter]
    comments: list[str]
    signature: str  # without the name
    body: list[str]

    def lines(self, name: str) -> list[str]:
        declared = ", ".join(each.declaration for each in self.parameters)
        head = [f"template <{declared}>"] if declared else []
        head.append(f"__aicore__ inline {self.signature.replace(' (', f' {name}(', 1)}")
        return [*self.comments, *head, "{", *printing.finished(self.body), "}"]

    def arguments(self, copy: int) -> dict[str, str]:
        return {each.name: each.values[copy] for each in self.parameters}


class Family:
    """`templates` has the parameters' names of each method that can be called."""

    def __init__(
        self,
        sources: Sequence[Source],
        dtypes: Sequence[str],
        reader: Reader,
        templates: Mapping[str, Sequence[str]],
    ) -> None:
        self._sources, self._dtypes, self._reader = sources, dtypes, reader
        self._templates = templates
        self._group: dict[int, int] = {}  # of each copy: the first one that is like it

    def templates(self) -> list[Template]:
        if len(self._sources) == 1:
            return [self._plain(0)]
        alike: dict[object, dict[object, list[int]]] = defaultdict(dict)
        for copy, source in enumerate(self._sources):
            method = self._reader.method(source)
            (group := alike[method.shape].setdefault(outline(method), [])).append(copy)
            self._group[copy] = group[0]
        found = []
        for groups in alike.values():  # of one signature
            found += self._fewest(list(groups.values()))
        return sorted(found, key=lambda each: each.copies)

    def _fewest(self, groups: list[list[int]]) -> list[Template]:
        """The copies of a group differ only in tokens."""
        copies = sorted(copy for group in groups for copy in group)
        if whole := self._merged(copies):
            return [whole]
        # A split by one dtype or argument gives the methods good names.
        for parts in itertools.islice(self._splits(copies), _MOST_SPLITS):
            if 1 < len(parts) <= _MOST_GROUPS and all(map(self._merged, parts)):
                return self._joined(parts)
        return self._joined(groups)

    def _splits(self, copies: list[int]) -> Iterator[list[list[int]]]:
        traits = {k: self._sources[k].constants | {"": self._dtypes[k]} for k in copies}
        for name in sorted({name for each in traits.values() for name in each}):
            parts = defaultdict(list)
            for copy in copies:
                parts[traits[copy].get(name)].append(copy)
            yield list(parts.values())

    def _joined(self, groups: list[list[int]]) -> list[Template]:
        found: list[Template] = []
        # So many different copies would be no easier to read as dozens of templates.
        tries = _MOST_TRIES if len(groups) <= _MOST_GROUPS else 0
        for group in groups:
            for index in range(max(len(found) - tries, 0), len(found)):
                if new := self._merged(sorted(found[index].copies + group)):
                    found[index] = new
                    break
            else:
                alone = self._merged(group)
                found += [alone] if alone else map(self._plain, group)
        return found

    def _plain(self, copy: int) -> Template:
        source = self._sources[copy]
        return Template([copy], [], source.comments, source.signature, source.body)

    def _merged(self, copies: list[int]) -> Template | None:
        if len(copies) == 1:
            return self._plain(copies[0])
        if len({self._group[copy] for copy in copies}) > _MOST_GROUPS:
            return None
        methods = {copy: self._reader.method(self._sources[copy]) for copy in copies}
        words = [method.words for method in methods.values()]
        shared = set.intersection(*words)
        for method in methods.values():
            sink_constants(method.parts[0].body or [], shared)
        merged = common(methods)
        taken = set.union(*words)
        constants = {copy: self._sources[copy].constants for copy in copies}
        try:
            named = Parameters(merged, constants, self._reader, taken, self._templates)
        except TooManyParameters:
            return None
        [head] = merged.lines
        template = Template(
            copies,
            named.all,
            merged.comments,
            printing.text_of(head, named.spelled),
            printing.block_lines(head.body or [], named.spelled),
        )
        branches = sum(isinstance(each, Branch) for each in items_in([merged]))
        longest = max(len(self._sources[copy].body) for copy in copies)
        limits = (branches, _BRANCHES), (len(named.unexplained), _UNEXPLAINED)
        if any(count > most + longest // lines for count, (most, lines) in limits):
            return None
        is_exact = all(self._gives(template, *each) for each in methods.items())
        return template if is_exact else None

    def _gives(self, template: Template, copy: int, method: Statement) -> bool:
        """Whether `template`, with the arguments of `copy`, is `method`."""
        lines = [template.signature, *template.body, "}"]
        constants = self._reader.constants
        given = instance(lines, constants | template.arguments(copy))
        return given == instance(flat([method]), constants)
