"""asc.signal(..., nonblocking=True): signals to many peers travel at the same time."""

import runpy

import numpy as np
import pytest
from support import reports, source_line, write_kernel
from trace_tools import timeline

import ascgen as asc
from ascgen.cli.main import main

ALL_GATHER = """
asc.constrain(asc.RANKS <= 16)
ROWS, ARRIVED = asc.window(asc.i32, 2, asc.RANKS, 8), asc.flags(asc.RANKS)

@asc.kernel(cores=1, sync={sync!r})
def gather(x: asc.In[asc.i32, 8], y: asc.Out[asc.i32, asc.RANKS, 8]):
    row, rows = asc.buffer(asc.i32, 8), asc.buffer(asc.i32, asc.RANKS, 8)
    turn, me = asc.epoch(), asc.rank()
    asc.copy(row, x)
    asc.sync(asc.MTE2, asc.MTE3)
    for peer in range(asc.RANKS):
        asc.copy(ROWS.at(peer)[turn % 2, me], row)
    {drain}
    for peer in range(asc.RANKS):
        asc.signal(ARRIVED.at(peer)[me], turn, nonblocking=True)
    for peer in range(asc.RANKS):
        asc.wait_until(ARRIVED[peer] >= turn)
    asc.copy(rows, ROWS[turn % 2])
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(y, rows)

@gather.case(ranks=[1, 3])
def random_rows(rng, ranks):
    x = rng.integers(0, 99, (ranks, 8)).astype(np.int32)
    return asc.Case([{{"x": own}} for own in x], {{"y": x}})
"""


def gather_file(folder, sync="auto", drain=""):
    text = ALL_GATHER.format(sync=sync, drain=drain)
    return write_kernel(folder, text)


def gather(*args, **named):
    return runpy.run_path(str(gather_file(*args, **named)))["gather"]


def rows(ranks):
    return [{"x": np.full(8, rank, np.int32)} for rank in range(ranks)]


@pytest.mark.parametrize(
    "sync, drain", [("auto", ""), ("manual", "asc.barrier(asc.MTE3)")]
)
def test_the_data_arrives_first_if_it_is_ordered_first(tmp_path, sync, drain):
    outputs = asc.simulate(gather(tmp_path, sync, drain), rows(4))
    for own in outputs:
        assert own["y"][:, 0].tolist() == [0, 1, 2, 3]


def test_it_waits_for_no_copy_by_itself(tmp_path):
    found = reports(gather(tmp_path, "manual"), rows(2))
    assert "rank-race" in {each.code for each in found}


TELL_ALL = """
CAME = asc.flags(asc.RANKS)

@asc.kernel(cores=1, sync="auto")
def k():
    for peer in range(asc.RANKS):
        asc.signal(CAME.at(peer)[asc.rank()], asc.epoch(), nonblocking={nonblocking})
"""


def test_six_more_peers_cost_less_than_one_plain_signal(tmp_path):
    def added_by_six_peers(nonblocking):
        text = TELL_ALL.format(nonblocking=nonblocking)
        kernel = runpy.run_path(str(write_kernel(tmp_path, text, f"{nonblocking}.py")))[
            "k"
        ]
        return timeline(kernel, [{}] * 8).time - timeline(kernel, [{}] * 2).time

    assert added_by_six_peers(True) < added_by_six_peers(False) / 6


ONE_AFTER_ANOTHER = """
NOTE, READY = asc.flags(1), asc.flags(1)

@asc.kernel(cores=1, sync="auto")
def k(y: asc.PartialOut[asc.i64, 1]):
    if asc.rank() == 0:
        asc.signal(NOTE.at(1)[0], 7, nonblocking=True)
        asc.signal(READY.at(1)[0], 1, nonblocking={nonblocking})
    else:
        asc.wait_until(READY[0] >= 1)
        asc.store(y[0], NOTE[0])
"""


def test_they_have_no_order_among_themselves(tmp_path):
    path = write_kernel(tmp_path, ONE_AFTER_ANOTHER.format(nonblocking=True))
    found = reports(runpy.run_path(str(path))["k"], [{}, {}])
    assert found[0].code == "rank-race"
    assert "NOTE" in source_line(found[0].loc)


def test_auto_sync_orders_one_before_a_plain_signal(tmp_path):
    path = write_kernel(tmp_path, ONE_AFTER_ANOTHER.format(nonblocking=False))
    assert asc.simulate(runpy.run_path(str(path))["k"], [{}, {}])[1]["y"][0] == 7


@pytest.mark.native
def test_the_cpu_build_runs_them_behind_one_ddr_barrier(tmp_path):
    path = gather_file(tmp_path)
    assert main(["test", str(path), "--on", "cpu"]) == 0
    assert main(["build", "--static", str(path), "-o", str(tmp_path / "out")]) == 0
    [source] = tmp_path.glob("out/*/*_kernel.cpp")
    lines = [line.strip() for line in source.read_text().splitlines()]
    [send] = [i for i, line in enumerate(lines) if line.startswith("StoreElement(")]
    assert lines[send - 2] == "Publish();" and lines[send + 1] == "}"
