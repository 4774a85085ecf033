"""Requests pass through pipelines alike in the interpreter and in the CPU build."""

from pathlib import Path

import numpy as np
import pytest
from cli.calling import ascgen
from support import EXAMPLES, example, needs_compiler

import ascgen as asc
from ascgen.driver import targets
from ascgen.driver.loader import load
from ascgen.driver.pipeline_cases import make_bursts, serve
from ascgen.ops.chips import DEFAULT_CHIP
from ascgen.pipelines.messages import HEAD
from ascgen.pipelines.sim.mbufs import Queues, Suspended

pytestmark = pytest.mark.xdist_group("serving")

SERVED = Path(__file__).with_name("served.py")


def test_the_corners_hold_under_every_schedule():
    status, out, err = ascgen("check", SERVED)
    assert (status, err) == (0, "") and "22 cases passed under 4 schedules" in out


@needs_compiler
def test_the_corners_hold_in_the_cpu_build():
    status, out, err = ascgen("test", "--on", "cpu", SERVED)
    assert (status, err) == (0, "") and out.endswith("22 cases passed\n")


@pytest.fixture(scope="module")
def model():
    with load(str(EXAMPLES / "queue_model.py")) as compiled:
        return compiled


def contents(message):
    """A static output of a skipped run holds undefined bytes."""
    data = None if message.code or message.null else message.data.tobytes()
    head = [getattr(message, field) for field in HEAD]
    return head, message.data.dtype, message.data.shape, data


@needs_compiler
@pytest.mark.parametrize("index", [0, 1], ids=["fuse", "search"])
def test_a_thousand_requests_give_the_same_outputs_both_ways(model, index, monkeypatch):
    """The examples' test holds the same case against NumPy."""
    full, give = set(), Queues.give

    def watched(queues, name, mbuf):
        try:
            give(queues, name, mbuf)
        except Suspended:
            full.add(name)
            raise

    monkeypatch.setattr(Queues, "give", watched)
    pipeline, cases = model.pipelines[index], model.builders[index].cases
    [maker] = [each for each in cases if each.params == {"requests": 1000}]
    bursts, [output] = make_bursts(model, pipeline, maker), pipeline.outputs
    [outputs_lag] = targets.scheduled(model, DEFAULT_CHIP, 1)
    interpreted, compiled = (
        list(serve(model, pipeline, bursts, target))
        for target in (outputs_lag, targets.target(model, "cpu", DEFAULT_CHIP))
    )
    assert output in full
    sent = sum(len(bursts[0].inputs[name]) for name in pipeline.inputs)
    for one, other in zip(interpreted, compiled, strict=True):
        assert [*map(contents, one.delivered[output])] == [
            *map(contents, other.delivered[output])
        ]
        # What alignment skips is freed at the unload, after which the runner counts again.
        assert (one.left, one.displaced) == (0, sent - 2000)
        assert (other.left, other.displaced) == (0, sent - 2000)
    assert [len(rest.delivered[output]) for rest in compiled] == [1000, 1, 1, 1, 1]
    last = [rest.delivered[output][0] for rest in compiled[1:]]
    statuses = [(7, False), (0, True), (0, True), (0, False)]
    assert [(each.code, each.eos) for each in last] == statuses


def test_simulate_gives_the_messages_of_each_output():
    query, items = np.ones(16, np.float32), np.ones((3, 16), np.float32)
    inputs = {"queries": [query], "candidates": [asc.Message(items, eos=True)]}
    [result] = asc.simulate(example("queue_model").search, inputs)["ranked"]
    assert result.data.tolist() == [16, 16, 16] and result.eos


def test_with_overlap_a_code_can_land_on_a_neighbour(model):
    """The trap that `ascgen check` remarks on is reproduced, and depends on the schedule."""
    row, pipeline = np.ones(16, np.float32), model.pipelines[1]
    head = dict.fromkeys(HEAD, 0)
    inputs = {
        "queries": [asc.Message([row], **head | {"code": c}) for c in (0, 0, 9, 0, 0)],
        "candidates": [asc.Message([row[None]], **head)] * 5,
    }
    seen = set()
    for seed in range(12):
        [target] = targets.scheduled(model, DEFAULT_CHIP, seed)
        [rest] = serve(model, pipeline, [asc.Burst(inputs)], target)
        seen.add(tuple(each.code for each in rest.delivered["ranked"]))
    assert len(seen) > 1 and all(codes[2] == 9 for codes in seen)
