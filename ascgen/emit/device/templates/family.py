"""The copies of one Python function, as few C++ methods as stay readable."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ascgen.emit.device.templates import printing
from ascgen.emit.device.templates.lines import (
    TRUTH,
    Reader,
    Source,
    Statement,
    flat,
    outline,
    sink_constants,
)
from ascgen.emit.device.templates.merging import Branch, common, items_in
from ascgen.emit.device.templates.parameters import Parameter, Parameters
from ascgen.emit.device.templates.substitution import instance

_MOST_FLAGS = 3  # of one template
_MOST_TRIES = 8  # to add a copy to a template that it differs from in more than tokens
_LINES_FOR_A_BRANCH = (
    6  # A template has 3 branches, and one more for each so many lines.
)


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
        reader: Reader,
        templates: Mapping[str, Sequence[str]],
    ) -> None:
        self._sources, self._reader = sources, reader
        self._templates = templates

    def templates(self) -> list[Template]:
        if len(self._sources) == 1:
            return [self._plain(0)]
        alike: dict[object, dict[object, list[int]]] = defaultdict(dict)
        for copy, source in enumerate(self._sources):
            method = self._reader.method(source)
            alike[method.shape].setdefault(outline(method), []).append(copy)
        found = []
        for groups in alike.values():  # of one signature
            own: list[Template] = []
            for copies in groups.values():
                self._add(own, copies, _MOST_TRIES if len(groups) <= _MOST_TRIES else 0)
            found += own
        return sorted(found, key=lambda each: each.copies)

    def _add(self, templates: list[Template], copies: list[int], tries: int) -> None:
        for index, old in enumerate(templates[:tries]):
            if new := self._merged(sorted(old.copies + copies)):
                templates[index] = new
                return
        alone = self._merged(copies)
        templates += [alone] if alone else map(self._plain, copies)

    def _plain(self, copy: int) -> Template:
        comments, result, params, body = self._sources[copy]
        return Template([copy], [], comments, f"{result} ({', '.join(params)})", body)

    def _merged(self, copies: list[int]) -> Template | None:
        if len(copies) == 1:
            return self._plain(copies[0])
        methods = {copy: self._reader.method(self._sources[copy]) for copy in copies}
        words = [method.words for method in methods.values()]
        for method in methods.values():
            sink_constants(method.parts[0].body or [], set.intersection(*words))
        merged = common(methods)
        taken = set.union(*words)
        named = Parameters(merged, copies, self._reader, taken, self._templates)
        [head] = merged.lines
        template = Template(
            copies,
            named.all,
            merged.comments,
            printing.text_of(head, named.spelled),
            printing.block_lines(head.body or [], named.spelled),
        )
        branches = sum(isinstance(each, Branch) for each in items_in([merged]))
        flags = sum(each.kind == TRUTH for each in named.all)
        longest = max(len(self._sources[copy].body) for copy in copies)
        if flags > _MOST_FLAGS or branches > 3 + longest // _LINES_FOR_A_BRANCH:
            return None
        is_exact = all(self._gives(template, *each) for each in methods.items())
        return template if is_exact else None

    def _gives(self, template: Template, copy: int, method: Statement) -> bool:
        """Whether `template`, with the arguments of `copy`, is `method`."""
        lines, constants = [
            template.signature,
            *template.body,
            "}",
        ], self._reader.constants
        given = instance(lines, ChainMap(template.arguments(copy), constants))
        return given == instance(flat([method]), constants)
