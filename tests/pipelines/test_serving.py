"""Requests pass through pipelines alike in the interpreter and in the CPU build."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from cli.calling import ascgen, spawn
from support import EXAMPLES, example, write_kernel

import ascgen as asc
from ascgen.driver.explain import explanation
from ascgen.driver.loader import load
from ascgen.driver.running import targets
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.pipelines.driver.cases import make_bursts, serve
from ascgen.pipelines.messages import HEAD, checked
from ascgen.pipelines.sim.mbufs import Queues, Suspended

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("serving")]

SERVED = Path(__file__).with_name("served.py")
OUTPUTS_LAG = 1


def test_the_corners_hold_under_every_schedule():
    status, out, err = ascgen("check", SERVED)
    assert status == 0 and "25 cases passed under 4 schedules" in out
    assert re.findall(r"warning\[.*?,", err) == ["warning[wrong-value]: in relay,"]


@pytest.mark.native
def test_the_corners_hold_in_the_cpu_build():
    status, out, err = ascgen("test", "--on", "cpu", SERVED)
    assert (status, err) == (0, "") and out.endswith("25 cases passed\n")


@pytest.fixture(scope="module")
def corners():
    with load(str(SERVED)) as compiled:
        return compiled


def both_ways(compiled, pipeline, bursts, seed):
    """What the interpreter gives under one schedule, and what the CPU build gives."""
    [interpreter] = targets.scheduled(compiled, DEFAULT_CHIP, seed)
    for target in interpreter, targets.target(compiled, "cpu", DEFAULT_CHIP):
        yield serve(compiled, pipeline, bursts, target)


def contents(message):
    """A static output of a skipped run holds undefined bytes."""
    data = None if message.code or message.null else message.data.tobytes()
    head = [getattr(message, field) for field in HEAD]
    return head, message.data.dtype, message.data.shape, data


def summary(rests):
    return [
        ([[*map(contents, each)] for each in r.delivered.values()], r.left, r.displaced)
        for r in rests
    ]


def burst(a, b, **options):
    return checked(asc.Burst({"a": a, "b": b}, **options), ["a", "b"], [], [])


@pytest.mark.native
@pytest.mark.parametrize("index", [0, 1], ids=["aligned", "keeping"])
def test_random_traffic_gives_the_same_outputs_both_ways(corners, index):
    rng = np.random.default_rng(int(os.environ.get("ASCGEN_SEED", 0)))

    def messages(number, offset):
        return [
            asc.Message(
                rng.integers(-1, 30, 1 + (rng.random() < 0.1), np.int32),
                trans_id=number + rng.integers(3),
                time=offset + rng.integers(7),
                code=int(rng.random() < 0.1) * rng.integers(1, 9),
                null=rng.random() < 0.1,
                eos=rng.random() < 0.1,
            )
            for _ in range(rng.integers(6))
        ]

    bursts = [
        burst(messages(i, 100), messages(i, 200), after_ms=rng.integers(40))
        for i in range(60)
    ]
    pipeline = corners.pipelines[index]
    interpreted, compiled = map(summary, both_ways(corners, pipeline, bursts, 3))
    assert interpreted == compiled
    assert sum(len(queues[0]) for queues, _, _ in compiled) > 20


@pytest.mark.native
def test_an_alignment_error_makes_the_model_use_freed_mbufs(corners):
    early = [np.int32([1])]  # its time, 0, is below the offset of b
    for rests in both_ways(corners, corners.pipelines[0], [burst(early, early)], 0):
        with pytest.raises(asc.HazardError, match="mbuf-misuse"):
            list(rests)


@pytest.fixture(scope="module")
def model():
    with load(str(EXAMPLES / "queue_model.py")) as compiled:
        return compiled


@pytest.mark.native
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
    interpreted, compiled = map(list, both_ways(model, pipeline, bursts, OUTPUTS_LAG))
    assert summary(interpreted) == summary(compiled)
    assert output in full
    # What alignment skips is freed at the unload, after which the runner counts again.
    skipped = sum(map(len, bursts[0].inputs.values())) - 2000
    assert {(rest.left, rest.displaced) for rest in compiled} == {(0, skipped)}
    assert [len(rest.delivered[output]) for rest in compiled] == [1000, 4]
    last = compiled[1].delivered[output]
    statuses = [(7, False), (0, True), (0, True), (0, False)]
    assert [(each.code, each.eos) for each in last] == statuses


def test_pytest_collects_the_cases_of_a_pipeline(tmp_path):
    text = explanation("mbuf-leak")
    write_kernel(tmp_path, text.fixed, "sound.py")
    write_kernel(tmp_path, text.failing, "leaky.py")
    plugin = "-p", "ascgen.cli.pytest_plugin", "--ascgen"
    env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    out = spawn(sys.executable, "-m", "pytest", *plugin, cwd=tmp_path, env=env).out
    assert "FAILED leaky.py::merge::one_pair" in out and "1 failed, 1 passed" in out


def test_simulate_gives_the_messages_of_each_output():
    query, items = np.ones(16, np.float32), np.ones((3, 16), np.float32)
    inputs = {"queries": [query], "candidates": [asc.Message(items, eos=True)]}
    [result] = asc.simulate(example("queue_model").search, inputs)["ranked"]
    assert result.data.tolist() == [16, 16, 16] and result.eos
