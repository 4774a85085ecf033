"""A node is a value: it cannot change, and equal nodes are interchangeable."""

import math
import pickle
from dataclasses import FrozenInstanceError, replace

import pytest

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.walk import walk


def test_a_node_is_a_frozen_value():
    node = n.Slice(stop=n.Dim("n"))
    assert node == n.Slice(None, n.Dim("n"), 1) != replace(node, step=2)
    assert n.Dim("core") != n.Builtin("core")
    assert len(list(walk(node))) == 2
    assert {node: 1}[pickle.loads(pickle.dumps(node))] == 1
    assert repr(node) == "Slice(start=None, stop=Dim(name='n'), step=1)"
    with pytest.raises(FrozenInstanceError):
        node.step = 2


def test_literals_are_equal_only_if_they_are_written_alike():
    values = 1, 1.0, True, 0.0, -0.0, math.nan, float("nan")
    assert len({n.Const(value) for value in values}) == 6


def test_two_constants_with_one_name_differ_by_their_values():
    assert len({n.Named("N", n.Const(value)) for value in (1, 2, 2)}) == 2


def test_a_walk_tells_equal_statements_apart():
    inner = [n.Break(Loc("k.py", 2)) for _ in range(2)]
    loops = [n.While(n.Const(True), (each,), Loc("k.py", 1)) for each in inner]
    for loop, stmt in zip(loops, inner, strict=True):
        assert list(walk(loop))[-1] is stmt
