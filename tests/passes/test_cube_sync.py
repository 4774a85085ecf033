"""What the passes add on a cube core, and before a hand-off."""

import re
import textwrap

import pytest
from support import write_kernel

from ascgen.analysis.verdicts import check_module
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load

HEAD = """
N = asc.dim("n", min=1)

@asc.func
def product(dst, x):
    l1 = asc.buffer(asc.i8, 2, 32, 32, at=asc.L1)
    a0 = asc.buffer(asc.i8, 2, 32, 32, at=asc.L0A)
    b0 = asc.buffer(asc.i8, 2, 32, 32, at=asc.L0B)
    acc = asc.buffer(asc.i32, 32, 32, at=asc.L0C)
    for i in range(N):
        asc.copy(l1[i % 2], x[i])
        asc.copy(a0[i % 2], l1[i % 2])
        asc.copy(b0[i % 2], l1[i % 2])
        asc.matmul(acc, a0[i % 2], b0[i % 2], add=i > 0)
    asc.copy(dst, acc)

@asc.kernel(cubes=1, sync="auto")
def k(x: asc.In[asc.i8, N, 32, 32], y: asc.InOut[asc.i32, N, 32, 32]):
    w = asc.workspace(asc.i8, 32, 32)
"""
TILES = """
l1 = asc.buffer(asc.i8, 2, 32, 64, at=asc.L1)
a0 = asc.buffer(asc.i8, 2, 32, 32, at=asc.L0A)
b0 = asc.buffer(asc.i8, 2, 32, 32, at=asc.L0B)
acc = asc.buffer(asc.i32, 32, 32, at=asc.L0C)
"""
WORDS = (
    r"^ *(for|if(?! on_)|\}|asc\.\w+|call|sync \w+ -> \w+|barrier(?: \w+)?|set|wait)"
)


def on_cube(*parts):
    body = "\n".join(map(textwrap.dedent, parts))
    return "with asc.on_cube():\n" + textwrap.indent(body, "    ")


@pytest.fixture
def outline(tmp_path):
    """The loops, operations and sync of each function after the passes, which must leave it proved."""

    def outline(body):
        source = HEAD + textwrap.indent(textwrap.dedent(body), "    ")
        with load(str(write_kernel(tmp_path, source))) as compiled:
            assert check_module(compiled.module)[0]["k"].proved
            text = compiled.text
        assert compile_ir(text, "again.ir").text == text
        text = re.sub(r"(?s)\n    if on_\w+\(\) \{(.*?)\n    \}", r"\1", text)
        functions = re.findall(r"(?ms)^(?:func|kernel) (.*?)^\}", text)
        words = (re.findall(WORDS, each, re.M) for each in functions)
        return [", ".join(each).replace("asc.", "") for each in words]

    return outline


def test_the_slots_of_a_helper_stay_set_from_one_call_to_the_next(outline):
    helper, kernel = outline(on_cube("for t in range(N):\n    product(y[t], x)"))
    assert helper == (
        "sync FIX -> M, for, wait, tile_load, sync MTE2 -> MTE1, wait, operand_load, "
        "operand_load, set, sync MTE1 -> M, matmul, set, }, sync M -> FIX, tile_store"
    )
    assert kernel == "set, set, set, set, for, call, }, wait, wait, wait, wait"


def test_a_helper_keeps_its_events_if_its_caller_may_return_between_calls(outline):
    loop = """
        for t in range(N):
            product(y[t], x)
            if x[t, 0, 0] > 0:
                return
    """
    found = outline(on_cube(loop))
    assert "set" not in found[-1] and found[0].count("set") == 6


def test_blocks_are_loaded_ahead_of_the_steps_that_fill_the_queues(outline):
    loops = """
        for t in range(N):
            for i in range(N):
                asc.copy(l1[i % 2, :, :32], x[i])
                for j in range(N):
                    asc.copy(a0[j % 2], l1[i % 2, :, :32])
                    asc.copy(b0[j % 2], l1[i % 2, :, :32])
                    asc.matmul(acc, a0[j % 2], b0[j % 2], add=i + j > 0)
            asc.copy(y[t], acc)
    """
    [kernel] = outline(on_cube(TILES, loops))
    steps = "for, wait, operand_load, operand_load, sync MTE1 -> M, matmul, set, }"
    assert (
        f"for, sync MTE2 -> MTE1, wait, if, tile_load, }}, {steps}, set, }}" in kernel
    )
    assert kernel.startswith("set, set, for") and kernel.endswith("}, wait, wait")


@pytest.mark.parametrize(
    "pipe, source, sync",
    [("FIX", "w", "sync MTE2 -> FIX, "), ("MTE2", "w", ""), ("FIX", "x[0]", "")],
)
def test_a_handoff_waits_for_reads_of_what_can_be_written(outline, pipe, source, sync):
    body = f"done = asc.handoff(asc.{pipe}, to='vector')\n" + on_cube(
        TILES, f"asc.copy(l1[0, :, :32], {source})\ndone.set()"
    )
    assert outline(body) == [f"tile_load, {sync}set"]


def test_a_handoff_of_the_vector_cores_waits_for_their_other_pipes(outline):
    assert outline("""
        done = asc.handoff(asc.MTE2, to="cube")
        with asc.on_vector():
            row = asc.buffer(asc.i8, 32)
            asc.copy(w[asc.core()], row)
            done.set()
        """) == ["copy, sync MTE3 -> MTE2, set"]


def test_a_store_that_vector_cores_wait_on_is_a_flag(outline):
    stores = "asc.copy(l1[0, :, :32], w)\nasc.copy(y[0], acc)\n"
    assert outline(on_cube(TILES, stores)) == ["tile_load, tile_store"]
    waits = "\nwith asc.on_vector():\n    asc.wait_until(y[0, 0, 0] >= 1)"
    [kernel] = outline(on_cube(TILES, stores) + waits)
    assert kernel == "wait_until, tile_load, sync MTE2 -> FIX, tile_store"


@pytest.mark.parametrize(
    "code, expected",
    [
        ("asc.copy(y[0], acc)\nfirst = y[0, 0, 0]", "tile_store, barrier"),
        ("asc.matmul(acc, a0[0], b0[0], add=x[0, 0, 0] > 0)", "barrier, matmul"),
    ],
)
def test_s_is_ordered_by_a_barrier_since_it_has_no_events(outline, code, expected):
    assert outline(on_cube(TILES, code)) == [expected]
