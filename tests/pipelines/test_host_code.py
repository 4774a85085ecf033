"""Loading, serving and unloading, from a program of the user's."""

import re
from collections import Counter

import pytest

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("pipeline_host")]

RELEASES = {
    "aclrtMalloc": "aclrtFree",
    "aclrtCreateStream": "aclrtDestroyStream",
    "aclmdlRIBindStream": "aclmdlRIUnbindStream",
    "aclmdlRIBuildBegin": "aclmdlRIDestroy",
    "rtMemQueueCreate": "rtMemQueueDestroy",
}
NOTHING_LEFT = "0 mbufs, 2 queues, 0 models"  # but the two data queues


def traced(host_program, **env):
    """The steps, and the calls before the load, in it, and in the unload."""
    steps, trace = host_program("load", ASCGEN_CPU_TRACE="1", **env)
    phases = re.split(r"(?m)^(?:load|unload|again)\n", trace)[:3]
    return steps, *(re.findall(r"calls (\w+)\((.*)\)", each) for each in phases)


def test_the_order_of_loading_and_unloading(host_program):
    steps, _, load, unload = traced(host_program)
    assert steps[:2] == [["load", "ok"], ["after", NOTHING_LEFT]]
    plain = "rtMemQueueInit|aclrt(Malloc|Mem|CreateStream$|StreamGetId)"
    calls = [
        detail if name.startswith("rtCpuKernel") else f"{name}({detail})"
        for name, detail in load
        if not re.match(plain, name)
    ]
    assert calls == [
        "rtMemQueueCreate(queue.executor_req_0_1, 3, 2)",  # for 2 messages, in pull mode
        "rtMemQueueCreate(queue.executor_resp_0_1, 3, 2)",
        "aclmdlRIBuildBegin()",
        "rtModelGetId()",
        "AicpuModelConfig",
        "aclrtSynchronizeStream()",
        "aclrtDestroyStream()",
        "aclrtCreateStreamWithConfig(0x14)",
        "aclmdlRIBindStream(head)",
        "aclrtCreateStreamWithConfig(0x14)",
        "aclmdlRIBindStream()",
        "rtModelBindQueue(input)",
        "rtModelBindQueue(output)",
        *"markStep modelBatchDequeue prepareDynamicInputOutput modelEnqueue".split(),
        *"recordNotify waitNotify streamRepeat".split(),
        *"waitNotify cpuZeroCpy cpuZeroCpy modelDequeue postprocessDynamicOutput".split(),
        *"modelBatchEnqueue recordNotify streamRepeat".split(),
        "aclrtCreateStreamWithConfig(0x4)",
        "aclmdlRIBindStream()",
        "aclmdlRIEndTask()",
        "aclmdlRIBuildEnd()",
    ]
    assert [name for name, _ in unload] == [
        *["aclmdlRIUnbindStream", "aclrtDestroyStream"] * 3,
        *["aclrtFree"] * 15,
        "aclmdlRIDestroy",
        *["rtMemQueueDestroy"] * 2,
        "aclrtFree",  # the step
    ]


def test_a_failure_of_any_call_releases_everything(host_program):
    _, before, load, _ = traced(host_program)
    seen = Counter(name for name, _ in before)
    assert len(load) > 60
    for name, _ in load:
        seen[name] += 1
        steps, _, calls, _ = traced(
            host_program, ASCGEN_CPU_FAIL=f"{name}:{seen[name]}"
        )
        assert re.match(rf"{name}\w* failed with", dict(steps)["load"]), name
        assert (dict(steps)["after"], dict(steps)["again"]) == (NOTHING_LEFT, "ok")
        made = Counter(each for each, _ in calls)
        for take, release in RELEASES.items():
            assert made[take] - (take == name) == made[release], (name, seen[name])
        records = [rest for _, rest in steps if rest.startswith("recordNotify")]
        assert [rest.split()[-1][:4] for rest in records] == ["0100", "0200"]


@pytest.fixture(scope="module")
def refusals(host_program):
    return dict(host_program("refusals")[0])


@pytest.mark.parametrize(
    ("step", "result"),
    [
        ("load twice", "standard is loaded already"),
        ("still loaded", "0 mbufs, 4 queues, 1 models"),
        ("unload first", "standard is not loaded"),
        ("no queues", "the queue x0 is not given"),
        ("queues twice", "the queues exist already"),
        ("one queue for two", "x0 and d0 are the same queue"),
        ("the 521st load", "ok"),
        ("a notify in use", "the notify id 1023 is in use"),
        ("no notify left", "the loaded models use all notify ids"),
        ("uninitialised", "a task is launched uninitialised"),
        ("no stream", "a task is launched without a stream"),
        ("task twice", "a task is initialised twice"),
        ("offsets", "modelBatchDequeue needs as many offsets as queues"),
        ("slots", "modelBatchEnqueue needs as many slots as queues"),
        ("flags", "needs as many inputs as flags"),
        ("fusion", "needs as many offsets as flags"),
        ("output flags", "needs as many flags as outputs"),
        ("descriptors", "needs a descriptor for each static output"),
        ("dump step", "dump_step has more than 1023 characters"),
    ],
)
def test_the_host_refuses_a_wrong_call(refusals, step, result):
    assert refusals[step].endswith(result)


@pytest.fixture(scope="module")
def queues(host_program):
    """On a device whose index is not its physical id."""
    return dict(host_program("queues", ASCEND_RT_VISIBLE_DEVICES="5")[0])


QUEUE_FULL = 207014
EXACTLY = "the queue inner must hold exactly 2 messages, so create it with a depth of 3"
HELD = "a loaded model holds this end of the queue"


@pytest.mark.parametrize(
    ("step", "result"),
    [
        ("swapped", "21"),
        ("swapped after a reload", "21"),
        ("own queue 2", EXACTLY),
        ("own queue 3", "ok"),
        ("own queue 4", EXACTLY),
        ("8191 messages", "ok"),
        ("8192 messages", "rtMemQueueCreate failed with 100000"),
    ],
)
def test_a_queue_holds_as_many_messages_as_the_check_assumes(queues, step, result):
    assert queues[step] == result


@pytest.mark.parametrize(
    ("step", "result"),
    [
        ("two waiters", f"0 {QUEUE_FULL}"),
        ("waiting beside a model", f"{QUEUE_FULL}"),
        ("sum", f"{sum(range(200))}"),  # four threads send, and four receive
        ("send to an output", HELD),
        ("receive from an input", HELD),
        ("two models send", "another model or thread sends to the queue d0"),
        ("two models receive", "another model or thread receives from the queue x0"),
        ("one after the other", "ok"),
    ],
)
def test_one_thread_waits_at_each_end_of_a_queue(queues, step, result):
    assert queues[step] == result


@pytest.mark.parametrize(
    ("step", "result"),
    [
        ("two tensors", "needs 3 tensors in each message of this queue"),
        ("three tensors", "ok"),
        ("two times", "must equal end_time, and its low 32 bits must be at least 0"),
        ("early", "must be at least 1000"),
        ("early in 32 bits", "must be at least 1000"),
        ("in time", "ok"),
        ("after the unload", "ok"),
    ],
)
def test_send_refuses_a_message_that_would_make_a_task_fail(queues, step, result):
    assert queues[step].endswith(result)


def test_a_full_output_queue_holds_the_inputs_back_and_loses_none(host_program):
    steps = dict(host_program("serving")[0])
    assert steps == {
        "serve first": "the pipeline is not loaded",
        "held": "5",  # two in each data queue, and one in the model
        "received": " ".join(map(str, range(1, 41))),
        "refused": "spread: n is 6, but must be at most 5",
        "code": "600001",
        "serve": "ok",
        "unloaded while busy": "0 mbufs, 0 queues, 0 models",
    }
