"""Kernels whose fault is easy to prove away: the analysis must suspect what a run shows."""

import textwrap

import numpy as np
import pytest
from support import write_kernel

from ascgen.analysis.one_core.budget import Budget
from ascgen.analysis.verdicts import check_module
from ascgen.driver.loader import load
from ascgen.driver.running.targets import target
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

HEAD = """
ROW, BOX = asc.flags(1), asc.window(asc.i32, 2, 8)

@asc.func
def parity():
    if asc.core() % 2:
        return 1
    return 0

@asc.func
def meet(row, slot):
    asc.fill(row[slot], 1)
    if slot:
        asc.sync_cores()

@asc.func
def put(dst, src):
    with asc.distinct(dst):
        asc.copy(dst, src)

@asc.kernel(cores=2, sync="SYNC")
def k(pick: asc.In[asc.i32, 8], y: asc.InOut[asc.i32, 2, 16, 8], p: asc.i32, q: asc.i32):
    a = asc.buffer(asc.i32, 2, 8)
    b = asc.buffer(asc.i32, 2, 8)
    own = y[asc.core()]
    asc.copy(a[0], pick)
    asc.copy(a[1], pick)
    asc.barrier()
"""
PICK = np.arange(2, 10, dtype=np.int32)

RACES = {
    "scalar parameters": """
        asc.copy(own[p], a[0])
        asc.copy(b[0], own[q])
        """,
    "loops that data ends": """
        for i in range(pick[0]):
            asc.copy(own[i], a[0])
        for j in range(pick[1]):
            asc.copy(own[j], a[1])
        """,
    "a row that a branch may change": """
        row = pick[0]
        asc.copy(own[row], a[0])
        if p > 5:
            row = pick[1]
        asc.copy(b[0], own[row])
        """,
    "a row that is counted up from data": """
        row = pick[0]
        for i in range(p):
            asc.copy(own[row : row + 2], a)
            row += 1
        """,
    "indices that are used twice": """
        for j in range(q):
            for i in range(p):
                asc.copy(own[pick[i]], a[0])
        """,
    "a gather of what was scattered": """
        for i in range(p):
            asc.copy(own[a[0, i]], a[1])
        for j in range(min(p, 2)):
            asc.copy(b[j], own[a[0, j]])
        """,
    "two entries of a table": """
        asc.copy(own[pick[0] // 2], a[0])
        asc.copy(own[pick[1] // 2], a[1])
        """,
    "two tables": """
        asc.copy(own[pick[0]], a[0])
        asc.copy(b[0], own[a[1, 0]])
        """,
    "an entry that two turns share": """
        for i in range(p):
            asc.copy(own[pick[i // 2]], a[0])
        """,
    "an index that stays in UB": """
        for i in range(p):
            asc.copy(own[a[1, 0]], a[0])
        """,
    "rows that overlap": """
        for i in range(p):
            asc.copy(own[pick[i] : pick[i] + 2], a)
        """,
    "polled rows": """
        for i in range(p):
            asc.copy(own[asc.poll(ROW[0])], a[0])
        """,
    "rows that waits give": """
        for i in range(p):
            asc.copy(own[asc.wait_until(ROW[0] >= 0)], a[0])
        """,
    "rows that reductions give": """
        weights = asc.buffer(asc.f32, 8)
        asc.fill(weights, 1)
        asc.barrier()
        for i in range(p):
            asc.copy(own[int(asc.reduce_max(weights))], a[0])
        """,
    "peers that data chooses": """
        for i in range(p):
            asc.copy(BOX.at(pick[i] // 10)[asc.core()], a[0])
        """,
    "a store before a declaration": """
        asc.copy(own[pick[0]], a[0])
        with asc.distinct(own):
            asc.copy(own[a[1, 0]], a[0])
        """,
    "a store after a declaration": """
        with asc.distinct(own):
            asc.copy(own[pick[0]], a[0])
        asc.copy(own[a[1, 0]], a[0])
        """,
    "a declaration for each iteration": """
        for i in range(p):
            with asc.distinct(own):
                asc.copy(own[pick[i // 2]], a[0])
                if q:
                    continue
        """,
    "a declaration of another tensor": """
        with asc.distinct(BOX):
            for i in range(p):
                asc.copy(own[pick[i // 2]], a[0])
        """,
    "a load before a declared store": """
        with asc.distinct(own):
            asc.copy(b[0], own[pick[0]])
            asc.copy(own[a[1, 0]], a[0])
        """,
    "a loop that waits on UB": """
        while a[0, 0] < 4:
            asc.add(a[0], a[0], 1)
        """,
}
DEADLOCKS = {
    "a slot that the core picks": """
        slot = asc.core() % 2
        asc.fill(b[slot], 1)
        if slot == 1:
            asc.sync_cores()
        """,
    "a slot that a branch picks": """
        slot = 0
        if asc.core() == 0:
            slot = 1
        asc.fill(b[slot], 1)
        for i in range(slot):
            asc.sync_cores()
        """,
    "a slot that a helper returns": """
        slot = parity()
        asc.fill(b[slot], 1)
        if slot:
            asc.sync_cores()
        """,
    "a word that changes while one core waits": """
        if asc.core() == 1:
            asc.wait_until(ROW[0] > 0)
            asc.store(BOX[0, 0], 1)
            asc.barrier()
        first = BOX[0, 0] == 0
        if asc.core() == 0:
            asc.signal(ROW[0], 1)
        if first:
            asc.sync_cores()
        """,
    "a word of each core": """
        asc.store(own[0, 0], asc.core())
        asc.sync_cores()
        if own[0, 0]:
            asc.sync_cores()
        """,
    "a slot that a helper takes": "meet(b, asc.core() % 2)\n",
}


@pytest.fixture
def examine(tmp_path):
    """The verdict on a body, and what a run of it reports."""

    def examine(body, sync="manual"):
        body = textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    ")
        path = write_kernel(tmp_path, HEAD.replace("SYNC", sync) + body)
        values = {"pick": PICK, "y": np.zeros((2, 16, 8), np.int32), "p": 3, "q": 3}
        with load(str(path)) as compiled:
            launches = Binder(1, DEFAULT_CHIP).bind(
                [Request(compiled.variants("k"), [values])]
            )
            run = target(compiled, "sim", DEFAULT_CHIP).run(launches, lambda *_: None)
            return check_module(compiled.module)[0]["k"], [d for d, _ in run[0]]

    return examine


@pytest.mark.parametrize("name", [*RACES, *DEADLOCKS])
def test_the_fault_is_suspected(examine, name):
    verdict, found = examine((RACES | DEADLOCKS)[name])
    code = "pipe-race" if name in RACES else "deadlock"
    assert code in {d.code for d in found} & {each for each, _ in verdict.suspects}


@pytest.mark.slow
@pytest.mark.parametrize("name", RACES)
def test_auto_sync_fixes_the_race(examine, name):
    verdict, found = examine(RACES[name], "auto")
    assert verdict.proved and not found


@pytest.mark.parametrize("name", RACES)
def test_auto_sync_is_right_even_if_the_analysis_gives_up(examine, monkeypatch, name):
    for user in "passes.auto_sync", "analysis.verdicts":
        monkeypatch.setattr(f"ascgen.{user}.Budget", lambda *_: Budget(3))
    verdict, found = examine(RACES[name], "auto")
    assert verdict.gave_up and not found


def test_the_rows_of_a_loop_that_data_ends_need_no_assumption(examine):
    verdict, _ = examine("for i in range(a[0, 0]):\n    asc.copy(own[i], a[1])\n")
    assert verdict.proved and verdict.data_dependent and not verdict.assumes_rows


def test_a_slot_of_each_core_leaves_them_together(examine):
    verdict, _ = examine("""
        slot = asc.core() % 2
        asc.fill(b[slot], 1)
        if p > 1:
            asc.sync_cores()
        """)
    assert verdict.proved


def test_a_declaration_reaches_into_helpers_and_outlasts_an_inner_one(examine):
    verdict, found = examine("""
        with asc.distinct(y):
            for i in range(p):
                put(own[pick[i]], a[0])
        """)
    assert verdict.proved and verdict.assumes_rows and not found


def test_a_declaration_that_is_not_needed_is_no_condition_of_the_proof(examine):
    verdict, _ = examine("""
        with asc.distinct(y):
            for i in range(p):
                asc.copy(own[i], a[0])
        """)
    assert verdict.proved and not verdict.assumes_rows


@pytest.mark.parametrize("rank, proved", [("0", True), ("asc.core() // 2", False)])
def test_cores_that_have_just_met_load_the_same_word(examine, rank, proved):
    verdict, found = examine(f"""
        for i in range(p):
            asc.wait_until(ROW[0] >= 0)
            asc.sync_cores()
            if BOX.at({rank})[0, 0]:
                return
        """)
    assert verdict.proved == proved and not found
