"""Reports lead to the cause: the sync that is missing, or the misdirected signal."""

import json
import re

import pytest
from cli.calling import ascgen
from sim.harness import In8, Out8, X, both, rows, runs
from support import reports, source_line, write_kernel

import ascgen as asc
from ascgen.ir.diagnostics import by_cause

EXCHANGE = """
BOX, COUNT, READY = asc.window(asc.i32, 8), asc.window(asc.i32, 1), asc.flags(1)

@asc.kernel(cores=1)
def swap(x: asc.In[asc.i32, 2, 8], y: asc.PartialOut[asc.i32, 8]):
    peer = 1 - asc.rank()
    row = asc.buffer(asc.i32, 8)
    if asc.epoch() > 1:
        return
    if peer:
        asc.copy(row, x[0])
    else:
        asc.copy(row, x[1])
    asc.sync(asc.MTE2, asc.MTE3)  # loaded
    asc.copy(BOX.at(peer), row)
    asc.store(COUNT.at(peer)[0], 8)
    asc.sync(asc.MTE3, asc.S)  # sent
    asc.signal(READY.at(peer)[0], 1)
    asc.wait_until(READY[0] >= 1)
    count = COUNT[0]
    asc.copy(row[:count], BOX[:count])
    asc.sync(asc.MTE2, asc.MTE3)  # received
    asc.copy(y, row)

@swap.case()
def pair(rng):
    return asc.Case([{"x": np.ones((2, 8), np.int32)}] * 2, {})
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "missing", [["loaded"], ["sent"], ["received"], ["loaded", "received"]]
)
def test_each_missing_sync_is_one_report_that_advises_it(tmp_path, missing):
    lines, wanted = EXCHANGE.lstrip().splitlines(), []
    for index, line in enumerate(lines):
        sync, _, name = line.strip().partition("  # ")
        if name in missing:
            lines[index] = ""
            wanted.append(f"add {sync} before line {index + 4}")
    path = write_kernel(tmp_path, "\n".join(lines))
    err = ascgen("check", path).err
    assert sorted(re.findall("help: (.*)", err)) == sorted(wanted), err
    races = json.loads(ascgen("check", path, "--json").out)["diagnostics"]
    pairs = {frozenset([each["line"], each["related"][0]["line"]]) for each in races}
    more = sum(map(int, re.findall(r"(\d+) more race", err)))
    assert len(pairs) == len(wanted) + more


def test_a_race_that_the_advice_would_leave_keeps_its_report():
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        a, b = asc.buffer(asc.i32, 8), asc.buffer(asc.i32, 8)
        asc.copy(a, x)
        asc.copy(y, a)
        asc.copy(b, x)
        asc.barrier(asc.MTE3)
        asc.copy(y, b)

    assert len(by_cause(reports(kernel, {"x": X}))) == 2


def test_a_gather_is_not_advised_to_work_in_place():
    @asc.kernel(cores=1, sync="auto")
    def kernel(y: Out8):
        a = asc.buffer(asc.i32, 8)
        asc.fill(a, 0)
        asc.gather(a, a, a)

    assert "cannot work in place" in reports(kernel, {})[0].help


FULL, FREE, UNUSED = asc.flags(3), asc.flags(3), asc.flags(3)


def deadlock_of(kernel, ranks):
    """The report, and the lines of the signals that it suspects."""
    [report], _ = next(runs(kernel, rows(ranks)))
    assert report.code == "deadlock"
    return report, [source_line(each) for each in report.related if each.aside]


@pytest.mark.parametrize("polls", both)
@pytest.mark.parametrize(
    ("fault", "word"),
    [
        ("rank", "FULL[0] of rank 2"),
        ("index", "FULL[1] of rank 1"),
        ("flag", "FREE[0] of rank 1"),
        ("unused", "UNUSED[0] of rank 1"),
    ],
)
def test_a_deadlock_points_at_the_misdirected_signal(fault, word, polls):
    flags = {"flag": FREE, "unused": UNUSED}.get(fault, FULL)
    peer, index = 1 + (fault == "rank"), int(fault == "index")
    polls = polls and fault != "index"  # a loop might yet come to another index

    @asc.kernel(cores=1)
    def kernel(x: In8):
        asc.wait_until(FREE[0] >= asc.epoch() - 1)
        if asc.rank() == 0:
            asc.signal(flags.at(peer)[index], 1)
        elif asc.rank() == 1 and polls:
            while asc.poll(FULL[0]) < 1:
                pass
        elif asc.rank() == 1:
            asc.wait_until(FULL[0] >= 1)

    report, suspects = deadlock_of(kernel, 3)
    assert suspects == ["asc.signal(flags.at(peer)[index], 1)"]
    assert f"rank 0 set {word} to 1 here, but nobody has waited" in str(report)


def test_signals_that_a_loop_has_yet_to_wait_for_are_not_suspected():
    @asc.kernel(cores=1)
    def kernel(x: In8):
        if asc.rank() != 1:
            for peer in range(3):
                asc.signal(FULL.at(peer)[asc.rank()], 1)
        for peer in range(3):
            asc.wait_until(FULL[peer] >= 1)

    assert deadlock_of(kernel, 3)[1] == []


def test_a_deadlock_names_the_write_that_fell_short():
    @asc.kernel(cores=1)
    def kernel(x: In8):
        asc.signal(FULL.at(1 - asc.rank())[0], 1)
        asc.wait_until(FULL[0] >= 2)

    report, suspects = deadlock_of(kernel, 2)
    assert not suspects
    assert (
        f"rank 1 wrote FULL[0] on line {report.line - 1}, in launch 1" in report.notes
    )
