"""Gives a kernel file's constants other values, as if the lines that set them had been edited."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import os
import symtable
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any, NamedTuple

from ascgen.driver import UsageError
from ascgen.driver.user_imports import is_users_file, root_of


class Constant(NamedTuple):
    """`file` is the real path of the file that sets it, and `name` is what it is called there."""

    file: str
    name: str
    value: Any


Constants = Mapping[str, Constant]  # by their names in the kernel file
_Place = tuple[types.ModuleType, str]


def _imported(module: types.ModuleType) -> dict[str, _Place]:
    """The top-level names that a module has only from an import, each with its source."""
    path, names = module.__file__ or "", vars(module)
    text = importlib.util.decode_source(Path(path).read_bytes())
    symbols = symtable.symtable(text, path, "exec").get_symbols()
    free = names.keys() - {each.get_name() for each in symbols if each.is_assigned()}
    return {
        own: (source, theirs)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.ImportFrom) and (source := _source(module, node))
        for own, theirs in _aliases(source, node)
        if own in free and names[own] is vars(source).get(theirs)
    }


def _source(module: types.ModuleType, node: ast.ImportFrom) -> types.ModuleType | None:
    name = "." * node.level + (node.module or "")
    try:
        return sys.modules.get(importlib.util.resolve_name(name, module.__package__))
    except ImportError:  # the statement has not run, or its error was caught
        return None


def _aliases(source: types.ModuleType, node: ast.ImportFrom) -> list[tuple[str, str]]:
    if node.names[0].name == "*":
        return [(name, name) for name in vars(source)]
    return [(each.asname or each.name, each.name) for each in node.names]


def located(module: types.ModuleType) -> dict[str, Constant]:
    """Follows each top-level name to the file that sets it. Those of a library are left out."""
    folder, imported = root_of(module.__file__ or ""), functools.cache(_imported)

    def home(
        owner: types.ModuleType, name: str, passed: list[_Place]
    ) -> Constant | None:
        file = getattr(owner, "__file__", None) or ""
        if passed and not (file.endswith(".py") and is_users_file(file, folder)):
            return None
        passed = [*passed, (owner, name)]
        # Two files may import all of each other.
        if (source := imported(owner).get(name)) and source not in passed:
            return home(*source, passed)
        return Constant(os.path.realpath(file), name, vars(owner)[name])

    return {name: found for name in vars(module) if (found := home(module, name, []))}


class _Overridden(dict[str, Any]):
    """Stands for a file's top-level names while it runs, and passes each on to its module."""

    def __init__(self, names: dict[str, Any], values: Mapping[str, object]) -> None:
        self._names, self._values = names, values

    def __missing__(self, name: str) -> Any:
        return self._names[name]

    def __setitem__(self, name: str, value: object) -> None:
        self._names[name] = self._values.get(name, value)

    def __delitem__(self, name: str) -> None:
        del self._names[name]


def execute(code: types.CodeType, module: types.ModuleType, changed: Constants) -> None:
    file, names = os.path.realpath(module.__file__ or ""), vars(module)
    values = {each.name: each.value for each in changed.values() if each.file == file}
    exec(code, names, _Overridden(names, values) if values else names)


class _Importer:
    """Finds and runs the files that set one of the constants."""

    def __init__(self, changed: Constants) -> None:
        self._changed, self._files = changed, {each.file for each in changed.values()}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        spec, changed = PathFinder.find_spec(name, path), self._changed
        if not (spec and spec.origin and os.path.realpath(spec.origin) in self._files):
            return None

        class Loader(SourceFileLoader):
            def exec_module(self, module: types.ModuleType) -> None:
                code = self.get_code(name)
                assert code
                execute(code, module, changed)

        spec.loader = Loader(name, spec.origin)
        return spec


@contextlib.contextmanager
def changed_in_imports(changed: Constants) -> Iterator[None]:
    importer = _Importer(changed)
    if changed:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), importer)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(importer)


def check_changed(module: types.ModuleType, changed: Constants) -> None:
    """An estimate must not bear the name of a value that the kernel has not seen."""
    for name, (file, own, value) in changed.items():
        if vars(module).get(name, value) is not value:
            raise UsageError(
                f"{name} cannot be changed: set it only at the top level of "
                f"{os.path.basename(file)}, with no `global {own}`"
            )
