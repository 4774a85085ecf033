"""The `.json` trace. test_perfetto_import.py loads it in Perfetto's trace processor."""

import itertools
import json
import re
from collections import defaultdict

import pytest
from cli.calling import ascgen
from support import EXAMPLES, write_kernel

RING = EXAMPLES / "ring.py"
LOADS = """
@asc.kernel(cores=1)
def loads(x: asc.In[asc.i32, 3, 128]):
    rows = asc.buffer(asc.i32, 3, 128)
    for i in range(3):
        asc.copy(rows[i], x[i])

@loads.case()
def zeros(rng):
    return asc.Case({"x": np.zeros((3, 128), np.int32)})
"""


def traced(folder, *words):
    status, out, err = ascgen("trace", *words, "-o", folder / "trace.json")
    assert status == 0, err
    return out, json.loads((folder / "trace.json").read_text())


def test_the_perfetto_file_has_lanes_lines_arrows_and_the_path(tmp_path):
    out, file = traced(tmp_path, RING, "ranks=3", "n=100")
    events, about = file["traceEvents"], file["otherData"]
    assert about["ascgen_trace_version"] == 1
    printed = float(re.search(r"Estimated time: ([\d.]+) us", out)[1])
    assert about["estimated_us"] == pytest.approx(printed, abs=0.05)
    between = [(t["from"], t["to"], t["bytes"]) for t in about["traffic"]]
    assert {(0, 1, 400), (1, 2, 400), (2, 0, 400)} < set(between)

    names = {
        (each["pid"], each["tid"]): each["args"]["name"]
        for each in events
        if each["name"] == "thread_name"
    }
    for pid, pipe in itertools.product((1, 2, 3), ("S", "V", "MTE2", "MTE3")):
        assert (pid, f"core 0 {pipe}") in {
            (key[0], name) for key, name in names.items()
        }

    lines, lanes, flows = RING.read_text().splitlines(), defaultdict(list), {}
    for each in (each for each in events if each["ph"] == "X"):
        file_name, line = each["args"]["line"].rsplit(":", 1)
        assert file_name.endswith("ring.py")
        assert each["args"]["source"] == lines[int(line) - 1].strip()
        if "bind_id" in each:
            flows.setdefault(each["bind_id"], []).append(each)
        else:
            start, length = round(1000 * each["ts"]), round(1000 * each["dur"])
            lanes[each["pid"], each["tid"]].append((start, start + length))
    assert set(lanes) <= set(names)
    for slices in lanes.values():
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(slices))
    assert sum(b - a for a, b in lanes[0, 0]) == round(1000 * about["estimated_us"])
    assert all(
        a["flow_out"] and b["flow_in"] and a["ts"] <= b["ts"] for a, b in flows.values()
    )
    crossing = [(a, b) for a, b in flows.values() if a["pid"] != b["pid"]]
    assert {(a["name"], b["name"]) for a, b in crossing} == {("signal", "wait_until")}


def test_transfers_that_overlap_are_whole_and_on_threads_of_their_own(tmp_path):
    _, file = traced(tmp_path, write_kernel(tmp_path, LOADS), "--cost", "dma_ns=900")
    events = file["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    copies = [e for e in events if e["name"] == "copy" and e["cat"] == "work"]
    threads = [names[each["tid"]] for each in copies]
    assert threads == ["core 0 MTE2", "core 0 MTE2 #2", "core 0 MTE2 #3"]
    for each in copies:
        args = each["args"]
        assert args["latency_us"] == 0.9 and args["moving_us"] > 0
        assert each["dur"] == pytest.approx(0.9 + args["moving_us"], abs=0.0011)
        whole = each["dur"] + args["queued_us"]
        assert args["issue_to_arrival_us"] == pytest.approx(whole, abs=0.0012)
