"""What S and V spend, against times that are worked out by hand."""

import math
import re

import numpy as np
import pytest
from hand_timing import CYCLE, LOAD_RATE, SIZE, Bytes, X, about, run, time
from support import ROOT, shared

import ascgen as asc
from ascgen.driver import tracing
from ascgen.driver.loader import load as load_file
from ascgen.hw.chips import CHIPS, DEFAULT_CHIP
from ascgen.hw.costs import FAMILY_COSTS
from ascgen.trace.core_recorder import CoreRecorder
from ascgen.trace.costs import Costs, parameters

# The vendor's figures for Add: 2 cycles a repeat, 16 for count mode, and 24 to start.
ADD, START = 2 * 100 + 16, 24


def vector_cycles(timeline):
    return timeline.busy()["V"][0] * timeline.time / CYCLE


@pytest.mark.parametrize(
    "between, starts", [("nothing", 1), ("barrier", 4), ("event", 4)]
)
def test_a_run_of_vector_instructions_pays_its_start_up_once(between, starts):
    @asc.kernel(cores=1)
    def sums(x: asc.In[asc.f32, 6400]):
        a, totals = asc.buffer(asc.f32, 6400), asc.buffer(asc.f32, 4, 6400)
        asc.copy(a, x)
        asc.sync(asc.MTE2, asc.V)
        for i in range(4):
            asc.add(totals[i], a, a)
            if between == "barrier":
                asc.barrier(asc.V)
            elif between == "event":
                asc.sync(asc.V, asc.MTE3)

    got = vector_cycles(run(sums, {"x": np.zeros(6400, np.float32)}))
    assert got == about(4 * ADD + starts * START)


@pytest.mark.parametrize("ordered", [0, 1])
def test_pipes_overlap_unless_an_event_orders_them(ordered):
    @asc.kernel(cores=1)
    def both(x: Bytes):
        tile = asc.buffer(asc.u8, SIZE)
        other = asc.buffer(asc.f32, 6400)
        asc.copy(tile, x)
        if ordered:
            asc.sync(asc.MTE2, asc.V)
        asc.fill(other, 0.0)

    copy, fill = SIZE / LOAD_RATE, (100 + 24) * CYCLE
    expected = copy + 10 * CYCLE + fill if ordered else max(copy, fill)
    assert time(both, event_cycles=10) == about(expected)


@pytest.mark.parametrize("depth", [1, 4, 32])
@pytest.mark.parametrize("issue_cycles", [1, 10, 100], ids="issue in {}".format)
def test_many_equal_instructions_take_as_long_as_each_on_its_own(
    monkeypatch, depth, issue_cycles
):
    """S reads and V works afterwards, so it shows when each of them is free again."""

    @asc.kernel(cores=1)
    def planes(x: Bytes, count: asc.i32, reads: asc.i32):
        block, other = asc.buffer(asc.f32, 50, 50, 16), asc.buffer(asc.f32, 64)
        asc.fill(block[:count, :48, :8], 0.0)
        if reads:
            _ = x[0]
        asc.fill(other, 0.0)

    def times():
        costs = {"queue_depth": depth, "issue_cycles": issue_cycles, "dma_ns": 1e4}
        costs["scalar_cycles"] = 1
        return [
            time(planes, X | {"count": count, "reads": reads}, **costs)
            for count in (3, 45)
            for reads in (0, 1)
        ]

    together, many = times(), CoreRecorder._instructions
    counts = []

    def singly(self, pipe, issue, in_loop):
        counts.append(issue.times)
        for _ in range(issue.times):
            many(self, pipe, issue._replace(times=1), in_loop)

    monkeypatch.setattr(CoreRecorder, "_instructions", singly)
    assert together == pytest.approx(times(), rel=1e-6)
    assert max(counts) >= 45


def test_a_loop_over_rows_is_slower_than_one_instruction_for_all():
    def scaling(by_rows):
        @asc.kernel(cores=1)
        def scale(x: Bytes):
            tile = asc.buffer(asc.f32, 256, 64)
            if by_rows:
                for row in range(256):
                    asc.fill(tile[row], 1.0)
            else:
                asc.fill(tile, 1.0)

        return time(scale, scalar_cycles=1, issue_cycles=2, mask_cycles=1) / CYCLE

    # A statement, the operands and four setters; in the loop also its step, its test and an index.
    assert scaling(False) == about(7 + 256 + 24)
    assert scaling(True) == about(1 + 256 * 10 + 1)


@asc.kernel(cores=1)
def read_bytes(x: Bytes, count: asc.i32, step: asc.i32):
    total = 0
    for i in range(count):
        total += x[i * step]


@pytest.mark.parametrize("step, misses", [(1, 1), (32, 4), (64, 8)])
def test_s_pays_a_latency_for_each_line_that_it_misses(step, misses):
    got = time(read_bytes, X | {"count": 8, "step": step}, dma_ns=100, access_cycles=3)
    assert got == about(100 * misses + 8 * 3 * CYCLE)


def test_s_pays_for_each_statement_operator_and_index():
    few, more = (
        time(read_bytes, X | {"count": count, "step": 1}, scalar_cycles=1)
        for count in (8, 9)
    )
    # The loop's step and test; then the statement, +, * and the index.
    assert more - few == about(6 * CYCLE)


SMALL = asc.dim("small", min=1, max=1000)


@pytest.mark.parametrize(
    "kind, cycles",
    [
        ("product", 1),
        ("power of two", 1),
        ("constant", 4),
        ("32 bits", 20),
        ("64 bits, any sign", 40 + 4),
        ("floats", 30),
        ("root", 30),
    ],
)
def test_a_division_costs_what_the_emitter_makes_of_it(kind, cycles):
    @asc.kernel(cores=1)
    def divide(x: asc.In[asc.u8, SMALL], wide: asc.i64, real: asc.f32):
        for i in range(100):
            if kind == "product":
                _ = i * wide
            elif kind == "power of two":
                _ = i % 8
            elif kind == "constant":
                _ = i // 7
            elif kind == "32 bits":
                _ = i % SMALL
            elif kind == "64 bits, any sign":
                _ = wide // SMALL
            elif kind == "floats":
                _ = 1.0 / real
            else:
                _ = math.sqrt(real)

    inputs = {"x": np.zeros(5, np.uint8), "wide": 5, "real": 2.0}
    costs = {"divide32_cycles": 20, "divide64_cycles": 40, "divide_float_cycles": 30}
    got = time(divide, inputs, scalar_cycles=1, **costs)
    assert got == about((1 + 100 * (3 + cycles)) * CYCLE)


def test_scalar_time_goes_to_the_line_that_spends_it():
    @asc.kernel(cores=1)
    def loops(x: Bytes):
        total = 0
        for i in range(300):
            total += i
        for i in range(100):
            total += i * i + 1

    timeline, first = run(loops, scalar_cycles=1), loops.source.node.lineno
    lines = {loc.line - first: ns / CYCLE for loc, _, ns in timeline.path_lines()}
    assert lines == pytest.approx({1: 1, 2: 601, 3: 600, 4: 201, 5: 400})


def traced(name, kernel=None):
    with load_file(str(shared("cases", "estimates", name))) as compiled:
        inputs = tracing.Inputs(kernel)
        return tracing.estimate(compiled, inputs, DEFAULT_CHIP, Costs()).timeline


def test_three_equal_loops_get_a_third_each():
    timeline = traced("trace_blame.py")
    times = {loc.line: ns for loc, pipe, ns in timeline.path_lines() if pipe == "S"}
    for body in 12, 14, 16:
        share = (times[body - 1] + times[body]) / timeline.time
        assert share == pytest.approx(1 / 3, abs=0.025)


def test_rows_of_a_run_time_length_cost_about_as_much_as_a_flat_tile():
    dynamic, flat = (traced("row_loop.py", name).time for name in ("dynamic", "flat"))
    assert dynamic == pytest.approx(flat, rel=0.05)


def test_the_manual_lists_what_differs_for_each_family():
    page = (ROOT / "docs" / "trace.md").read_text("utf-8")
    listed = re.findall(r"^\| (A[\w ]+) \| `(\w+)` \| ([\d.]+) \| (.*) \|$", page, re.M)
    assert listed == [
        (family.product, name, f"{value:g}", origin)
        for family, own in FAMILY_COSTS.items()
        for name, (value, origin) in own.items()
    ]


def test_a_value_that_another_architecture_borrows_is_assumed():
    timed, faster = (
        {each.name: (each.default, each.origin) for each in parameters(CHIPS[name])}
        for name in ("Ascend950PR_9589", "Ascend950DT_9581")
    )
    assert timed["launch_ns"] == (6470, "assumed")
    assert timed["hbm_gbps"] == (1661, "fitted")
    assert faster["hbm_gbps"] == (round(1661 * 80 / 31), "assumed")


def test_the_manual_lists_every_parameter_with_its_value_and_origin():
    page = (ROOT / "docs" / "trace.md").read_text("utf-8")
    listed = re.findall(r"^\| `(\w+)` \| ([\d.]+) \| ([\w ]+) \| (.*) \|$", page, re.M)
    assert listed == [
        (name, f"{default:g}", origin, meaning)
        for name, default, origin, meaning in parameters(DEFAULT_CHIP)
    ]
