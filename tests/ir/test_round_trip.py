"""The text of a module parses to that module."""

import random
import typing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ir.random_modules import Modules
from support import EXAMPLES

from ascgen.driver.compiler import CHECKS, compile_ir
from ascgen.driver.loader import load
from ascgen.frontend.lower.module import lower
from ascgen.hw.chips import DAV_C220, DEFAULT_CHIP
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.parser import parse
from ascgen.ir.printer import origin_of, print_module
from ascgen.ir.walk import find, walk
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Request
from ascgen.sizes.operators import OPERATORS

VERSION_1 = Path(__file__).with_name("version_1.ir").read_text(encoding="utf-8")
# A stored file is never edited, so syntax that came later has a file of its own.
MORE = Path(__file__).with_name("version_1_more.ir").read_text(encoding="utf-8")
CUBE = Path(__file__).with_name("version_1_cube.ir").read_text(encoding="utf-8")
KINDS = {*typing.get_args(n.Stmt | n.View), *n.Expr.__subclasses__()}
OF_CUBES = {n.OnCore, n.Handoff, n.SetHandoff, n.WaitHandoff}


def read(text):
    return parse(text, "test.ir", DAV_C220, CHECKS)


@pytest.mark.slow
def test_random_modules():
    modules = [Modules(random.Random(seed)).module() for seed in range(40)]
    for module in modules:
        assert read(print_module(module)) == module
    assert KINDS - OF_CUBES <= {type(node) for node in walk(modules)}
    assert {node.op for node in find(modules, n.Apply)} == set(OPERATORS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["add", "ring", "kv_shuffle", "grouped_matmul"])
def test_example_before_and_after_the_passes(name):
    with load(path := str(EXAMPLES / f"{name}.py")) as compiled:
        before = lower(compiled.kernels, path, DAV_C220)
    assert read(print_module(before)) == before
    assert compile_ir(compiled.text, "again.ir").module == compiled.module


def test_version_1_has_every_kind_of_node_and_prints_as_it_is():
    modules = [read(VERSION_1), read(MORE), read(CUBE)]
    assert KINDS <= {type(node) for node in walk(modules)}
    assert list(map(print_module, modules)) == [VERSION_1, MORE, CUBE]


def test_version_1_keeps_its_meaning():
    x, outputs = np.arange(1, 9, dtype=np.float32), {}
    values = {"x": x, "out": np.zeros(4, np.int64), "k": 1}
    request = Request(compile_ir(VERSION_1, "every.ir").program.kernels, [values], None)

    def collect(launch, rank, arrays):
        outputs.update({name: array.tolist() for name, array in arrays.items()})

    assert not Machine(DEFAULT_CHIP.arch, 1).run(
        Binder(1, DEFAULT_CHIP).bind([request]), collect
    )
    assert outputs == {"y": (x / 2).tolist(), "out": [18 + 8, -751, 127, 1]}


@pytest.mark.parametrize(
    "old, new",
    [
        ("\n", "\r\n"),
        ("    ", "\t"),
        ("}\n", "}  \n\n"),
        ("\nfunc", "\n# a note\nfunc"),
        ("\nkernel", "\n# a note\n# and more\nkernel"),
    ],
)
def test_layout_does_not_matter(old, new):
    assert read(VERSION_1.replace(old, new).rstrip()) == read(VERSION_1)


def test_a_statement_without_a_mark_is_placed_in_the_ir_file():
    module = read('ascgen ir 1\nsource "k.py"\nkernel k() cores 1 {\n\n  barrier\n}')
    assert module.kernels[0].body == (n.Barrier(None, Loc("test.ir", 5)),)


@pytest.mark.parametrize(
    "text, origin",
    [
        ("barrier V", Loc("lib/parts.py", 4)),
        ("return load", Loc("every.py", 10)),
        ("# Halve", Loc("every.py", 15)),
    ],
)
def test_a_line_of_the_text_leads_back_to_the_source(text, origin):
    line = VERSION_1[: VERSION_1.index(text)].count("\n") + 1
    assert origin_of(read(VERSION_1), line) == origin


def test_program_settings_round_trip():
    text = 'ascgen ir 1\nsource "k.py"\nkernel k(v: i32) cores 1 {  @2\n}\n'
    args = [n.Setting("arg", (name,)) for name in ("ranks", "rank", "address", "v")]
    settings = *args, n.Setting("default", ("v", "3"))
    program = n.Program("k", settings, Loc("k.py", 4))
    module = replace(read(text), programs=(program,))
    assert read(print_module(module)) == module
