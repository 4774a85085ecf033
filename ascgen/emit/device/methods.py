"""All methods of the struct Program: one for each Python function, wherever that reads well."""

from __future__ import annotations

import graphlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ascgen.emit.device.cpp_templates.constants import difference
from ascgen.emit.device.cpp_templates.family import Family, Template
from ascgen.emit.device.cpp_templates.lines import Reader
from ascgen.emit.device.method import Method, Shared
from ascgen.emit.device.temporaries import does_nothing
from ascgen.ir import nodes as n
from ascgen.ir.types import DTYPES
from ascgen.ir.value_ranges.module import source_of
from ascgen.ir.walk import find
from ascgen.sizes.evaluator import constant

# What the front end adds to the names of a helper's copies.
_ENDING = re.compile(rf"(_({'|'.join(DTYPES)}))?(_[0-9]+)*$")
# Methods of one function. More keep the names that they have in the IR.
_MOST_COMPARED = 16


class Methods:
    """`lines` has those of each method. `kernels` says how an entry names its kernel, by symbol."""

    def __init__(self, shared: Shared) -> None:
        self._shared, module = shared, shared.plan.module
        values = {shared.names.of(c.name): constant(c) for c in module.constants}
        self._reader = Reader(
            {
                name: str(v)
                for name, v in values.items()
                if v is not None and 0 <= v < 1 << 31
            }
        )
        self._parameters: dict[str, list[str]] = {}  # of each template, by its name
        self._callers: dict[str, set[str]] = defaultdict(set)
        for function in module.functions:
            for call in find(function, n.Call):
                self._callers[call.name].add(_ENDING.sub("", function.name))
        self._names_by_text: dict[object, str] = {}
        self.kernels: dict[str, str] = {}
        families = _families(module)
        # Kernels come first, since a helper's name matters less.
        names = {
            id(copies): shared.names.of(
                hint := _name_of(copies), _key_of(copies[0], hint)
            )
            for copies in sorted(families, key=lambda f: isinstance(f[0], n.Helper))
        }
        self.lines = [each for f in families for each in self._written(f, names[id(f)])]

    def _written(self, copies: list[n.Function], name: str) -> Iterator[list[str]]:
        sources = [Method(self._shared, each).source() for each in copies]
        templates = Family(
            sources, list(map(_dtypes, copies)), self._reader, self._parameters
        ).templates()
        constants = {copy: each.constants for copy, each in enumerate(sources)}
        counts = [len(sources[each.copies[0]].params) for each in templates]
        with_count = Counter(counts)
        for template, count in zip(templates, counts, strict=True):
            own, first = name, copies[template.copies[0]]
            if with_count[count] > 1:  # or else they are overloads
                hint = first.symbol if isinstance(first, n.Kernel) else first.name
                if len(templates) <= _MOST_COMPARED:
                    words = difference(template.copies, constants)
                    hint = f"{name}_{words or self._difference(copies, template)}"
                own = self._shared.names.of(hint, _key_of(first, hint))
            twin = self._twin(first, template, own)
            own = twin or own
            self._parameters.setdefault(
                own, [each.hint for each in template.parameters]
            )
            for copy in template.copies:
                self._name_in_calls(copies[copy], own, template.arguments(copy))
            if not twin:
                yield template.lines(own)

    def _twin(self, first: n.Function, template: Template, name: str) -> str | None:
        """Each kind of core has its own copy of a helper. The name of an earlier one with the same C++."""
        if not self._shared.plan.has_cubes or isinstance(first, n.Kernel):
            return None
        key = first.loc, tuple(template.lines("twin"))
        earlier = self._names_by_text.get(key)
        self._names_by_text.setdefault(key, name)
        return earlier

    def _name_in_calls(
        self, function: n.Function, name: str, given: dict[str, str]
    ) -> None:
        arguments = list(given.values())
        if isinstance(function, n.Kernel):  # an entry does not see Program's constants
            arguments = [self._reader.constants.get(each, each) for each in arguments]
        text = f"{name}<{', '.join(arguments)}>" if arguments else name
        if isinstance(function, n.Kernel):
            self.kernels[function.symbol] = text
        else:
            self._shared.calls[function.name] = text

    def _difference(self, copies: list[n.Function], template: Template) -> str:
        """What sets the copies of `template` apart from the others: their dtypes, or their callers."""
        own = [copies[index] for index in template.copies]
        others = [each for i, each in enumerate(copies) if i not in template.copies]
        dtypes = list(dict.fromkeys(map(_dtypes, own)))
        if all(dtypes) and set(dtypes).isdisjoint(map(_dtypes, others)):
            return "_".join(dtypes)
        callers = sorted({name for each in own for name in self._callers[each.name]})
        shared = {name for each in others for name in self._callers[each.name]}
        only = [name for name in callers if name not in shared]
        return f"for_{only[0]}" if only else "variant"


def _dtypes(function: n.Function) -> str:
    if isinstance(function, n.Kernel):
        return "_".join(dtype.name for _, dtype in function.dtypes)
    ending = _ENDING.search(function.name)
    return (ending and ending[2]) or ""


def _name_of(copies: Sequence[n.Function]) -> str:
    if isinstance(copies[0], n.Kernel) or len(copies) == 1:
        return copies[0].name
    start = os.path.commonprefix([each.name.split("_") for each in copies])
    return "_".join(start) or copies[0].name


def _key_of(function: n.Function, name: str) -> object:
    """A kernel's method may have the name that the plan has taken for the host's method."""
    if isinstance(function, n.Kernel) and name == function.symbol:
        return "kernel", name
    return "method", id(function), name


def _families(module: n.Module) -> list[list[n.Function]]:
    """The copies of each Python function, after those that they call."""
    functions = [each for each in module.functions if not does_nothing(each)]
    keys: dict[int, object] = {
        id(each): (source_of(each), _ENDING.sub("", each.name)) for each in functions
    }
    while True:
        families: dict[object, list[n.Function]] = defaultdict(list)
        called: dict[object, dict[object, None]] = defaultdict(dict)
        for function in functions:
            families[key := keys[id(function)]].append(function)
            helpers = (module.helper(call.name) for call in find(function, n.Call))
            called[key] |= {
                keys[id(each)]: None for each in helpers if id(each) in keys
            }
        try:
            graphlib.TopologicalSorter(called).prepare()
        except graphlib.CycleError as error:
            # One copy calls another, so they cannot be written at the same time.
            keys |= {
                id(each): id(each) for key in error.args[1] for each in families[key]
            }
        else:
            return [families[key] for key in _callees_first(called)]


def _callees_first(called: dict[object, dict[object, None]]) -> Iterator[object]:
    """In the order of `called`, as far as possible."""
    seen: set[object] = set()
    stack: list[tuple[object, Iterator[object]]] = [(None, iter(called))]
    while stack:
        key, left = stack[-1]
        if (
            following := next((each for each in left if each not in seen), None)
        ) is not None:
            seen.add(following)
            stack.append((following, iter(called[following])))
        else:
            stack.pop()
            if stack:
                yield key
