"""The quick reader gives Lark's trees."""

import pickle
import random
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import pytest
from ir.random_modules import Modules

from ascgen.driver.compiler import CHECKS
from ascgen.hw.chips import DAV_C220
from ascgen.ir import nodes as n
from ascgen.ir import parser, tables
from ascgen.ir.diagnostics import HazardError
from ascgen.ir.printer import print_module

VERSION_1 = Path(__file__).with_name("version_1.ir").read_text(encoding="utf-8")


def plain(node):
    if node is None or isinstance(node, str):
        return node and (node.type, "".join(node))
    return str(node.data), [plain(child) for child in node.children]


def test_the_trees_are_larks():
    texts = [print_module(Modules(random.Random(seed)).module()) for seed in range(12)]
    for text in VERSION_1, *texts:
        quick = tables.read(parser._tables(), text)
        assert plain(quick) == plain(parser._parser().parse(text))


@pytest.mark.parametrize(
    "old, new",
    [("kernel ", "kernel kernel "), ("let ", "let $"), ("= ", "= nowhere + ")],
)
def test_an_error_is_explained_as_for_a_file(old, new):
    reports = []
    for read in parser.parse, parser.parse_printed:
        with pytest.raises(HazardError) as caught:
            read(VERSION_1.replace(old, new), "k.ir", DAV_C220, CHECKS)
        reports.append(caught.value.diagnostics)
    assert reports[0] == reports[1]


def test_a_node_is_a_frozen_value():
    node = n.Slice(stop=n.Dim("n"))
    assert node == n.Slice(None, n.Dim("n"), 1) != replace(node, step=2)
    assert n.Dim("core") != n.Builtin("core")
    assert {node: 1}[pickle.loads(pickle.dumps(node))] == 1
    assert repr(node) == "Slice(start=None, stop=Dim(name='n'), step=1)"
    with pytest.raises(FrozenInstanceError):
        node.step = 2
