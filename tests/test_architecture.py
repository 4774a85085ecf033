"""Rules of the design that import-linter cannot see."""

import ast
import importlib
import inspect
import pkgutil

import pytest
from support import ROOT

import ascgen
from ascgen.hw.chips import CHIPS
from ascgen.ops.table import OPS

pytestmark = pytest.mark.slow


def sources(*skipped):
    for path in (ROOT / "ascgen").rglob("*.py"):
        if path.relative_to(ROOT / "ascgen").parts[0] not in skipped:
            yield path, ast.parse(path.read_text("utf-8"))


def strings(node):
    constants = (each for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {each.value for each in constants if isinstance(each.value, str)}


def op_names_tested(tree):
    """As in `stmt.name == "poll"`, `case n.Op("poll")` and `OPS["poll"]`."""
    for node in ast.walk(tree):
        match node:
            case (
                ast.Compare(left=ast.Attribute(attr="name"))
                | ast.MatchClass(cls=ast.Attribute(attr="Op"))
                | ast.Subscript(value=ast.Name("OPS"))
            ):
                yield from strings(node) & set(OPS)


def test_no_stage_knows_an_op_by_name():
    sample = (
        'if s.name in ("poll", "x") or OPS["add"]:\n match s:\n  case n.Op("cast"): ...'
    )
    assert set(op_names_tested(ast.parse(sample))) == {"poll", "add", "cast"}
    found = {path: set(op_names_tested(tree)) for path, tree in sources("ops")}
    assert {path: names for path, names in found.items() if names} == {}


def test_no_stage_knows_a_chip_by_name():
    families = {chip.family.name for chip in CHIPS.values()}
    naming = [
        path
        for path, tree in sources("hw")
        if any(family in text for family in families for text in strings(tree))
    ]
    assert naming == []


def test_no_class_has_more_than_two_ancestors_of_ours():
    names = (each.name for each in pkgutil.walk_packages(ascgen.__path__, "ascgen."))
    modules = [importlib.import_module(n) for n in names if n != "ascgen.__main__"]
    ancestors = {
        kind: [
            base for base in kind.__mro__[1:] if base.__module__.startswith("ascgen")
        ]
        for module in modules
        for _, kind in inspect.getmembers(module, inspect.isclass)
    }
    assert len(ancestors) > 100
    assert {kind: bases for kind, bases in ancestors.items() if len(bases) > 2} == {}
