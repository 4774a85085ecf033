"""A stored IR file still opens if one of its names has become a word of the IR since."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from ascgen.cli.main import main
from ascgen.driver.compiler import compile_ir
from ascgen.ir.line_table import with_marks
from ascgen.ops.table import OPS
from ascgen.sizes.nodes import BUILTINS
from ascgen.sizes.operators import OPERATORS

HERE = Path(__file__).parent
STORED = HERE / "old_names.ir"  # as release 0.1 printed it
WORDS = "operator print pipeline given attr rdma_put cycles".split()
# What release 0.1 put in backquotes, or allowed as no dim's name.
TAKEN = """and ascgen at barrier because break buffer call const constrain continue cores default
dim doc else event false flags for func gm id if in inf inout ir kernel let max min multiple_of nan
not or out profile program range ranks_per_server readonly require return set shared source store
strides symmetric sync true ub view wait while window workspace core rank ranks server""".split()


def todays_words():
    grammars = "".join(p.read_text("utf-8") for p in ROOT.glob("ascgen/**/*.lark"))
    words = {*re.findall(r'"([a-z_]+)"', grammars), *WORDS, *BUILTINS, *OPERATORS, *OPS}
    return sorted(filter(str.isidentifier, words - set(TAKEN)))


@pytest.mark.parametrize("index", range(len(WORDS)), ids=WORDS)
def test_the_stored_file_keeps_its_meaning(index, tmp_path):
    kernel, tensor, scalar = (WORDS * 2)[index : index + 3]
    np.save(given := tmp_path / "x.npy", np.int64([5, 0]))
    words = f"--kernel={kernel}", f"{tensor}={given}", f"{scalar}=3", f"-o{tmp_path}"
    assert main(["run", str(STORED), *words]) == 0
    assert np.load(tmp_path / f"{tensor}.npy").tolist() == [5, 16]


def test_the_stored_file_builds_and_prints_as_it_is(tmp_path):
    assert main(["build", "--static", str(STORED), "-o", str(tmp_path)]) == 0
    written = (tmp_path / "old_names/old_names.ir").read_text()
    assert with_marks(written, "old_names.ir").rstrip() == STORED.read_text().rstrip()


EVERY_PLACE = """ascgen ir 1
source "k.py"

dim {dim} max 8  @1
const {const} = {dim} + 1
window {window}: i64[{const}]  @2

func {helper}({parameter}: int) -> int {{  @3
    {parameter} = {parameter} + 1  @4
    return {parameter}  @5
}}

kernel {kernel}[{dtype} = i64]({tensor}: out i64[1]) cores 1 {{  @6
    buffer {buffer}: i64[{dim}] at 0  @7
    event {event}: V -> MTE3 id 0  @8
    let {variable} = epoch({window})  @9
    for {counter} in range(0, {const}, 1) {{  @10
        {variable} = call {helper}({counter})  @11
    }}
    {variable} = {variable} * 2  @12
    store {tensor}[0] = {variable}  @13
}}
"""
PLACES = sorted(set(re.findall(r"\{(\w+)\}", EVERY_PLACE)))


def test_each_of_todays_words_in_each_place():
    words = todays_words()
    for first in range(len(words)):
        names = dict(zip(PLACES, (words * 2)[first:], strict=False))
        text = EVERY_PLACE.format(**names)
        assert compile_ir(text, "k.ir").text.replace("`", "") == text
