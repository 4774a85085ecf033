"""Tells a kernel file from a project's other Python files, without running any of them."""

from __future__ import annotations

import ast
import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

from ascgen.driver.loader import MAX_BYTES
from ascgen.driver.user_imports import root_of

_MAKERS = {"kernel", "Pipeline"}
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


def declares_kernels(path: Path) -> bool:
    """Whether running the file would make a kernel or a pipeline with its own code.

    A file that cannot be parsed counts if it names ascgen, so that its error is reported.
    """
    if (tree := _parsed(path)) is None:
        return b"ascgen" in _read(path).replace(b"\0", b"")
    makers = _makers(tree)
    bodies = {each.name: each for each in tree.body if isinstance(each, _DEFINITIONS)}
    todo = [part for stmt in tree.body for part in _run_on_import(stmt)]
    while todo:
        used = _names(todo.pop())
        if used & makers:
            return True
        todo += [bodies.pop(name) for name in used & bodies.keys()]
    return False


def imports_kernels(path: Path) -> bool:
    """Whether it imports a file of the user's that has kernels, or functions that make them."""
    seen, todo = {path.resolve()}, [path]
    while todo:
        for other in set(_imported(todo.pop())) - seen:
            if (tree := _parsed(other)) and _names(tree) & _makers(tree):
                return True
            seen.add(other)
            todo.append(other)
    return False


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES[".py"] + 1)


def _parsed(path: Path) -> ast.Module | None:
    errors = SyntaxError, ValueError, RecursionError, MemoryError
    with warnings.catch_warnings(), contextlib.suppress(*errors):
        warnings.simplefilter("ignore")
        if len(data := _read(path)) <= MAX_BYTES[".py"]:
            return ast.parse(data)
    return None


def _makers(tree: ast.Module) -> set[str]:
    """How this file spells `asc.kernel` and `asc.Pipeline`."""
    packages, names = {"asc", "ascgen"}, set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            packages |= {a.asname or a.name for a in node.names if a.name == "ascgen"}
        elif isinstance(node, ast.ImportFrom) and node.module == "ascgen":
            names |= {a.asname or a.name for a in node.names if a.name in _MAKERS}
            names |= _MAKERS if node.names[0].name == "*" else set()
    return names | {f"{package}.{name}" for package in packages for name in _MAKERS}


def _names(tree: ast.AST) -> set[str]:
    """The names that `tree` uses, as `a` and as `a.b`."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name):
                names.add(name)
            case ast.Attribute(ast.Name(name), attribute):
                names.add(f"{name}.{attribute}")
    return names


def _run_on_import(stmt: ast.stmt) -> list[ast.AST]:
    if isinstance(stmt, _DEFINITIONS):
        return [*stmt.decorator_list]
    match stmt:
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()])):
            return [*stmt.orelse]
    return [stmt]


def _imported(path: Path) -> Iterator[Path]:
    folder, root = path.resolve().parent, root_of(str(path))
    for node in ast.walk(_parsed(path) or ast.Module([], [])):
        homes = [folder, root]
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            modules = [module, *(f"{module}.{alias.name}" for alias in node.names)]
            if node.level:
                homes = [folder, *folder.parents][node.level - 1 : node.level]
        else:
            continue
        for base in (home.joinpath(*m.split(".")) for home in homes for m in modules):
            yield from filter(Path.is_file, [Path(f"{base}.py"), base / "__init__.py"])
