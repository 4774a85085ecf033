"""What the static checker and auto sync make of posts, the clock, optional tensors and masks."""

import re
import textwrap

import pytest
from support import write_kernel

from ascgen.driver.loader import load
from ascgen.driver.static import check_kernels
from ascgen.hw.chips import DEFAULT_CHIP

HEAD = """
N = asc.dim("n", min=1, max=64)
OUT, IN, DONE = asc.window(asc.f32, 64), asc.window(asc.f32, 64), asc.flags(1)
ROW = asc.record(head=(asc.f32, N), tail=(asc.f32, N))

@asc.kernel(cores=1, ranks_per_server=1, sync="SYNC")
def k(
    x: asc.In[asc.f32, 64],
    y: asc.Out[asc.f32, N, N, 64],
    bias: asc.In[asc.f32, 64] | None = None,
    extra: asc.Out[asc.f32, 64] | None = None,
):
    a, b, c = asc.buffer(asc.f32, 64), asc.buffer(asc.f32, 64), asc.buffer(asc.f32, 64)
    mask, picks = asc.buffer(asc.u8, 32), asc.buffer(asc.i32, 64)
    row = asc.buffer(ROW)
    peer = (asc.rank() + 1) % asc.RANKS
    asc.fill(picks, 1)
    asc.copy(a, x)
    asc.copy(b, x)
    asc.barrier()
"""

# Each is right with its marked line, and has a race within the core without it.
NEEDED = {
    "a put of what was just stored": """
        asc.copy(OUT, a)
        asc.sync(asc.MTE3, asc.S)  # needed
        asc.rdma_put(IN.at(peer), OUT)
        """,
    "the clock orders nothing": """
        asc.copy(c, x)
        start = asc.cycles()
        asc.sync(asc.MTE2, asc.MTE3)  # needed
        asc.copy(y[0, 0], c)
        """,
    "two readings of the clock": """
        first = asc.cycles()
        second = asc.cycles()
        asc.copy(y[0, first // 1000000 % N], a)
        asc.barrier(asc.MTE3)  # needed
        asc.copy(y[0, second // 1000000 % N], b)
        """,
    "an optional input that is given": """
        if bias is not None:
            asc.copy(c, bias)
            asc.sync(asc.MTE2, asc.V)  # needed
            asc.add(a, a, c)
        """,
    "an optional output that is given, without the other": """
        if bias is None and extra is not None:
            asc.add(a, a, a)
            asc.sync(asc.V, asc.MTE3)  # needed
            asc.copy(extra, a)
        """,
    "a mask": """
        asc.compare(mask, a > b)
        asc.barrier(asc.V)  # needed
        asc.select(c, mask, a, b)
        """,
    "indices": """
        asc.gather(c, a, picks)
        asc.sync(asc.V, asc.S)  # needed
        picks[0] = 2
        """,
    "a sum that reads its destination": """
        asc.copy(c, x)
        asc.sync(asc.MTE2, asc.V)  # needed
        asc.axpy(c, a, 2.0)
        """,
    "a quotient without its remainder": """
        for i in range(N * N):
            asc.copy(y[i // N, 0], a)
            asc.barrier(asc.MTE3)  # needed
        """,
    "a remainder by another number": """
        for i in range(N * N):
            asc.copy(y[i // N, i % (N // 2 + 1)], a)
            asc.barrier(asc.MTE3)  # needed
        """,
    "a length that is rounded down": """
        asc.copy(c[:N], x[:N])
        asc.barrier(asc.MTE2)  # needed
        asc.copy(c[N // 8 * 8 :], x[N // 8 * 8 :])
        """,
}
# Each is right as it stands.
ENOUGH = {
    "the count of gather_mask": """
        asc.compare(mask, a > 0.0)
        asc.barrier(asc.V)
        count = asc.gather_mask(c, a, mask)
        asc.copy(y[0, 0, :count], c[:count])
        """,
    "a value from the clock": "asc.fill(picks, asc.cycles() % 7)\n",
    "a quotient and its remainder": """
        for i in range(N * N):
            asc.copy(y[i // N, i % N], a)
        """,
    "the fields of a record": """
        asc.copy(row.head, x[:N])
        asc.copy(row.tail, x[:N])
        """,
}


@pytest.fixture
def checked(tmp_path):
    """The verdict, the reports, and the sync after HEAD's."""

    def checked(body, sync="manual"):
        body = textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    ")
        path = write_kernel(tmp_path, HEAD.replace("SYNC", sync) + body)
        with load(str(path)) as compiled:
            verdicts, found = check_kernels(compiled, DEFAULT_CHIP)
        syncs = re.findall(r"^ +(sync \w+ -> \w+|barrier ?\w*)", compiled.text, re.M)
        return verdicts["k"], found, syncs[1:]

    return checked


@pytest.mark.slow
@pytest.mark.parametrize("name", NEEDED)
def test_a_missing_sync_is_shown_and_auto_sync_puts_it_back(checked, name):
    verdict, found, by_hand = checked(NEEDED[name])
    assert verdict.proved and not found
    broken = re.sub(r".*# needed\n", "", NEEDED[name])
    assert {each.code for each in checked(broken)[1]} == {"pipe-race"}
    verdict, _, added = checked(broken, "auto")
    assert verdict.proved and added == by_hand


@pytest.mark.slow
@pytest.mark.parametrize("name", ENOUGH)
def test_nothing_is_suspected_and_nothing_is_added(checked, name):
    verdict, found, by_hand = checked(ENOUGH[name])
    assert verdict.proved and not verdict.assumes_rows and not found
    assert by_hand == ["barrier V"] * ENOUGH[name].count("barrier")
    assert checked(ENOUGH[name], "auto")[2] == by_hand


def test_a_report_names_the_tensors_that_were_left_out(checked):
    body = NEEDED["an optional output that is given, without the other"]
    [found] = checked(re.sub(r".*# needed\n", "", body))[1]
    assert "bias=None" in found.case and "extra" not in found.case


def test_auto_sync_drains_before_an_rdma_signal(checked):
    body = "asc.copy(c, IN)\nasc.rdma_signal(DONE.at(peer)[0], 1)\n"
    assert checked(body, "auto")[2] == ["sync MTE2 -> S"]


def test_a_gather_cannot_work_in_place(checked):
    assert [each.code for each in checked("asc.gather(a, a, picks)\n")[1]] == [
        "pipe-race"
    ]
