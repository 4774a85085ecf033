"""The command that a report of a generated test input prints gives that report again."""

import json
import shlex

import pytest
from cli.calling import ascgen
from support import write_kernel

from ascgen.analysis.inputs import Inputs, Patch
from ascgen.driver.loader import load
from ascgen.driver.running.generated_replay import parse, text_of
from ascgen.ir.types import F32, I32

MANY = """
N, T = asc.dim("n", max=64), asc.dtype_var("T", asc.f16, asc.f32)

@asc.kernel(cores=2)
def k(x: asc.In[T, N], ids: asc.In[asc.i32, 4], bias: asc.In[T, N] | None, by: asc.f32, at: asc.i32):
    if asc.core() == 0:
        asc.print("got", ids[2], at)
    asc.require(at < 9, "too far")
"""
FAULTS = {
    "a size": """
        N = asc.dim("n", max=64)

        @asc.kernel(cores=1)
        def k(y: asc.PartialOut[asc.i32, 40], x: asc.In[asc.i32, N]):
            y[N] = 1
    """,
    "an element": """
        @asc.kernel(cores=1)
        def k(x: asc.In[asc.i32, 8], y: asc.Out[asc.i32, 8]):
            row = asc.buffer(asc.i32, 8)
            asc.copy(row, x)
            if x[3] != 77:
                asc.sync(asc.MTE2, asc.MTE3)
            asc.copy(y, row)
    """,
    "a late launch": """
        @asc.kernel(cores=1)
        def k(y: asc.PartialOut[asc.i32, 40]):
            y[asc.epoch()] = 1
    """,
    "a number of ranks": """
        F = asc.flags(1)

        @asc.kernel(cores=1)
        def k():
            asc.signal(F.at(asc.rank() ^ 1)[0], 1)
    """,
}


def first_report(*words):
    return json.loads(ascgen(*words, "--json").out)["diagnostics"][0]


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_the_command_gives_the_same_report(tmp_path, name):
    path = write_kernel(tmp_path, FAULTS[name], "my kernel.py")
    found = first_report("check", path, "--soc", "Ascend910B3")
    program, *words = shlex.split(found["replay"])
    assert program == "ascgen" and words[-2:] == ["--soc", "Ascend910B3"]
    again = first_report(*words)
    assert found["message"].endswith(again["message"])
    for field in "code", "line", "replay", "paste":
        assert found[field] == again[field]


def test_the_text_holds_all_of_an_input(tmp_path):
    patches = Patch("ids", 8, I32, -3), Patch("x", 4, F32, 1e39)
    every = Inputs({"n": 5}, {"by": -0.5}, ("bias",), None, 2.5, patches, 3, 1, 9)
    with load(str(write_kernel(tmp_path, MANY))) as compiled:
        for code, inputs in zip(
            compiled.variants("k"), [every, Inputs({"n": 0})], strict=True
        ):
            assert parse(text_of(code.kernel, inputs), compiled) == (code, inputs)


def replayed(folder, text):
    return ascgen("check", write_kernel(folder, MANY), "--replay", f"generated; {text}")


def test_a_replay_prints_and_says_how_it_ended(tmp_path):
    status, out, _ = replayed(tmp_path, "k(T=f16, n=2, at=9); ids[8]=i32(7)")
    assert status == 0 and "got 7 9" in out and "a requirement ended it" in out


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("", "takes a text such as"),
        ("j(n=1)", "the kernels are k"),
        ("k(n=1)", "needs T=f16 or T=f32"),
        ("k(T=f16)", "needs n"),
        ("k(T=f16, n=1, m=2)", "not m"),
        ("k(T=f16, n=65)", "the host refuses"),
        ("k(T=f16, n=-1)", "the host refuses"),
        ("k(T=f16, n=1, at=0.5)", "the host refuses"),
        ("k(T=f16, n=1); ids[0]=i8(999)", "the host refuses"),
        ("k(T=f16, n=1, at=exit())", "takes a text such as"),
        ("k(T=f16, n=1, bias=2)", "takes a text such as"),
        ("k(T=f16, n=1); ranks=0", "takes a text such as"),
        ("k(T=f16, n=1); seed=1", "takes a text such as"),
        ("k(T=f16, n=1); z[0]=i32(1)", "has no tensor z"),
    ],
)
def test_a_wrong_text_is_refused(tmp_path, text, complaint):
    status, _, err = replayed(tmp_path, text)
    assert status == 2 and complaint in err
