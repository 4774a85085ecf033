"""What sync="auto" adds, and what it leaves out."""

import re
import textwrap
from dataclasses import replace

import numpy as np
import pytest
from both_ways import launch_all
from support import EXAMPLES, shared, write_kernel

from ascgen.analysis.verdicts import check_module
from ascgen.cli.main import main
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.hw.parts import MTE2, MTE3, S

HEAD = """
N = asc.dim("n", min=1)
BOX = asc.window(asc.f32, 64)
FLAG = asc.flags(1)

@asc.func
def double(row):
    asc.add(row, row, row)

@asc.kernel(cores=1, sync="auto")
def k(x: asc.In[asc.f32, N, 64], y: asc.Out[asc.f32, N, 64]):
    a = asc.buffer(asc.f32, 2, 64)
    b = asc.buffer(asc.f32, 2, 64)
"""


@pytest.fixture
def outline(tmp_path):
    """The kernel's loops, operations and sync after the pass, which must leave it proved."""

    def outline(body, after="", arch=DEFAULT_CHIP.arch):
        source = HEAD + textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    ")
        path = write_kernel(tmp_path, source + textwrap.dedent(after))
        with load(str(path), arch) as compiled:
            assert check_module(compiled.module)[0]["k"].proved
            outline.text = compiled.text
        assert compile_ir(outline.text, "again.ir").text == outline.text
        kernel = outline.text.split("\nkernel k(")[1].split("\n}")[0]
        words = r"^ *(for|while|\}|asc\.\w+|call \w+|sync \w+ -> \w+|barrier(?: \w+)?|set|wait)"
        return ", ".join(re.findall(words, kernel, re.MULTILINE)).replace("asc.", "")

    return outline


def loop_of(path):
    with load(str(path)) as compiled:
        return compiled.text.split("    for ")[1].split("\n    }")[0]


def test_the_sample_has_no_more_sync_in_its_loop_than_the_one_by_hand():
    def instructions(loop):
        words = re.findall(r"^ *(set|wait|sync|barrier)\b", loop, re.MULTILINE)
        return len(words) + words.count("sync")

    sample = shared("samples", "add_auto.py")
    assert sample.read_text() == (EXAMPLES / "add_auto.py").read_text()
    loop = loop_of(sample)
    assert instructions(loop) == instructions(loop_of(EXAMPLES / "add.py")) == 6
    # A load that waited for all earlier stores would end the overlap.
    assert "barrier" not in loop and "sync MTE3" not in loop
    assert main(["check", str(sample)]) == 0


def test_straight_code_gets_one_sync_for_each_dependence(outline):
    assert (
        outline("""
        asc.copy(a[0], x[0])
        asc.copy(a[1], x[0])
        asc.add(b[0], a[0], a[1])
        asc.abs(b[1], a[1])
        asc.mul(b[0], b[0], b[1])
        asc.copy(y[0], b[0])
        """)
        == "copy, copy, sync MTE2 -> V, add, abs, barrier V, mul, sync V -> MTE3, copy"
    )
    assert 'because "V reads a, which asc.copy wrote"' in outline.text


def test_what_precedes_a_loop_is_waited_for_once_and_also_if_it_never_runs(outline):
    assert outline("""
        asc.copy(a[0], x[0])
        for i in range(1, N):
            asc.copy(y[i], a[0])
        asc.copy(y[0], a[0])
        """) == "copy, sync MTE2 -> MTE3, for, copy, }, copy"


@pytest.mark.parametrize("bounds", ["N", "4"])
def test_separate_input_and_output_buffers_each_overlap(outline, bounds):
    assert (
        outline(f"""
        for i in range({bounds}):
            asc.copy(a[i % 2], x[i])
            asc.abs(b[i % 2], a[i % 2])
            asc.copy(y[i], b[i % 2])
        """)
        == (
            "set, set, set, set, for, wait, copy, sync MTE2 -> V, wait, abs, set, "
            "sync V -> MTE3, copy, set, }, wait, wait, wait, wait"
        )
    )


def test_a_single_buffer_waits_for_the_last_iteration(outline):
    assert outline("""
        for i in range(N):
            asc.copy(a[0], x[i])
            asc.copy(y[i], a[0])
        """) == "for, sync MTE3 -> MTE2, copy, sync MTE2 -> MTE3, copy, }"


def test_a_single_buffer_is_loaded_again_after_its_last_use(outline):
    assert (
        outline("""
        for i in range(N):
            asc.copy(a[0], x[i])
            asc.abs(b[0], a[0])
            asc.exp(b[0], b[0])
        """)
        == (
            "set, for, wait, copy, sync MTE2 -> V, barrier V, abs, set, barrier V, exp, }, wait"
        )
    )


@pytest.mark.parametrize(
    "part, step, slot",
    [
        ("i % 2", "pass", "i % 2"),
        ("i // 3 % 2", "pass", "i // 3 % 2"),
        ("slot", "slot = 1 - slot", "slot"),
        ("slot", "slot = (slot + 1) % 2", "slot"),
        ("slot", "slot = slot ^ 1", "part"),
        ("i & 1", "pass", "part"),
    ],
)
def test_an_event_has_its_buffers_name_and_if_it_can_its_index(
    outline, part, step, slot
):
    assert "for, wait" in outline(f"""
        slot = 0
        for i in range(N):
            asc.copy(a[{part}], x[i])
            asc.copy(y[i], a[{part}])
            {step}
        """)
    assert f"wait a_free[{slot}]" in outline.text


def test_an_event_for_several_buffers_is_named_after_its_pipes(outline):
    loop = "for i in range(N):\n    asc.copy(a[i % 2], x[i])\n    asc.copy(y[i], a[i % 2])\n"
    outline(loop + loop.replace("a[", "b["))
    assert re.findall(r"event (\w+)", outline.text) == ["mte3_mte2_done"]


def test_a_named_view_may_pick_the_part(outline):
    assert "for, wait" in outline("""
        slot = 0
        for i in range(N):
            part = a[slot]
            asc.copy(part, x[i])
            asc.copy(y[i], part)
            if slot:
                slot = 0
            else:
                slot = 1
        """)


def test_a_loop_that_can_skip_its_last_use_gets_plain_sync(outline):
    assert "set" not in outline("""
        for i in range(N):
            asc.copy(a[i % 2], x[i])
            if x[i, 0] > 0:
                continue
            asc.copy(y[i], a[i % 2])
        """)


@pytest.mark.slow
def test_many_loops_share_the_ids(outline):
    loop = "for i in range(N):\n    asc.copy(a[i % 2], x[i])\n    asc.copy(y[i], a[i % 2])\n"
    assert outline(loop * 5).count("for, wait, copy") == 5
    assert outline.text.count("event ") == 1


def test_with_no_id_left_s_does_the_waiting(outline):
    assert outline("""
        mine = asc.event(asc.MTE2, asc.MTE3, slots=6)
        asc.copy(a[0], x[0])
        asc.copy(y[0], a[0])
        """) == "copy, sync MTE2 -> S, copy"


@pytest.mark.parametrize(
    "missing, sync",
    [({(MTE2, MTE3)}, "sync MTE2 -> S"), ({(MTE2, MTE3), (MTE2, S)}, "barrier")],
)
def test_only_events_that_the_core_has_are_added(outline, missing, sync):
    arch = DEFAULT_CHIP.arch
    arch = replace(arch, kinds=(replace(arch.core, events=arch.core.events - missing),))
    body = "asc.copy(a[0], x[0])\nasc.copy(y[0], a[0])\n"
    assert outline(body, arch=arch) == f"copy, {sync}, copy"


def test_the_users_sync_is_kept_and_counts(outline):
    assert outline("""
        asc.copy(a[0], x[0])
        asc.barrier()
        asc.copy(y[0], a[0])
        """) == "copy, barrier, copy"


def test_a_signal_waits_for_the_pipes_that_use_gm(outline):
    assert (
        outline("""
        asc.copy(a[0], BOX)
        asc.fill(b[0], 1)
        asc.copy(y[0], b[0])
        asc.signal(FLAG[0], 1)
        """)
        == "copy, fill, sync V -> MTE3, copy, sync MTE3 -> S, sync MTE2 -> S, signal"
    )


def test_a_load_in_a_loops_condition_is_ordered_in_every_iteration(outline):
    assert outline("""
        asc.fill(a[0], 1)
        while a[0, 0] < 100:
            asc.add(a[0], a[0], 2)
        """).count("sync V -> S") == 2


def test_a_manual_kernel_gets_nothing_through_a_shared_helper(outline):
    manual = """
        @asc.kernel(cores=1)
        def by_hand(x: asc.In[asc.f32, 64]):
            row = asc.buffer(asc.f32, 64)
            asc.copy(row, x)
            double(row)
        """
    assert (
        outline("asc.copy(a[0], x[0])\ndouble(a[0])\n", manual)
        == "copy, call double_auto"
    )
    plain, auto = (
        outline.text.split(f"func {name}(")[1].split("}")[0]
        for name in ("double", "double_auto")
    )
    assert "sync" in auto and "sync" not in plain


def test_a_shared_helper_that_needs_no_sync_is_not_copied(outline):
    manual = """
        @asc.func
        def clear(row):
            asc.fill(row, 0)

        @asc.func
        def start(row):
            clear(row)

        @asc.kernel(cores=1)
        def by_hand(x: asc.In[asc.f32, 64]):
            row = asc.buffer(asc.f32, 64)
            start(row)
        """
    assert outline("start(a[0])\n", manual) == "call start"
    assert "_auto" not in outline.text


SCATTER = """
    for i in range(N):
        asc.copy(a[i % 2], x[i])
        asc.copy(y[int(x[i, 0])], a[i % 2])
"""


def test_stores_to_rows_that_data_chooses_are_ordered_and_loads_still_overlap(outline):
    assert outline(SCATTER) == (
        "set, set, for, wait, copy, sync MTE2 -> MTE3, barrier MTE3, copy, set, }, wait, wait"
    )


def test_stores_to_rows_that_are_declared_distinct_overlap(outline):
    assert outline("with asc.distinct(y):" + SCATTER).replace("distinct", "") == (
        ", set, set, for, wait, copy, sync MTE2 -> MTE3, copy, set, }, wait, wait, "
    )


@pytest.mark.slow
@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
def test_rows_that_repeat_give_right_values(tmp_path, on):
    source = """
        Ids, Rows = asc.In[asc.i32, 4], asc.InOut[asc.i32, 4, 8]

        @asc.kernel(cores=1, sync="auto")
        def count(ids: Ids, table: Rows):
            row = asc.buffer(asc.i32, 2, 8)
            for i in range(4):
                asc.copy(row[i % 2], table[ids[i]])
                asc.add(row[i % 2], row[i % 2], 1)
                asc.copy(table[ids[i]], row[i % 2])

        @asc.kernel(cores=1, sync="auto")
        def write_then_read(ids: Ids, table: Rows, y: asc.Out[asc.i32, 8]):
            row = asc.buffer(asc.i32, 2, 8)
            asc.fill(row[0], 7)
            with asc.distinct(table):
                asc.copy(table[ids[0]], row[0])
            asc.copy(row[1], table[ids[1]])
            asc.copy(y, row[1])
        """
    values = {"ids": np.int32([3, 3, 1, 3]), "table": np.zeros((4, 8), np.int32)}
    with load(str(write_kernel(tmp_path, source))) as compiled:
        calls = [("count", values), ("write_then_read", values)]
        counted, read = launch_all(compiled, on, calls)
    assert counted["table"].tolist() == [[times] * 8 for times in (0, 1, 0, 3)]
    assert read["y"].tolist() == [7] * 8
