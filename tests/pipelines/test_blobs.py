"""The bytes that the emitted code hands to rtCpuKernelLaunchWithFlag.

The offsets here are written out from the vendor's sched_task_info.cc, and owe nothing to our layouts.
"""

import struct
from typing import NamedTuple

import pytest

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("pipeline_host")]

# The outputs and the version of each pipeline of host/counts.py. Its name ends in the number of inputs.
CHAINS = {
    "plain1": ("s0", 1),
    "plain2": ("d0 s0", 2),
    "plain3": ("s0 s1 s2", 1),
    "aligned1": ("d0 s1", 1),
    "aligned2": ("d0 s0 s2", 2),
    "aligned3": ("d0", 1),
    "gather1": ("d0 s1 s2", 1),
    "gather2": ("d0", 2),
    "gather3": ("s0 s1", 2),
}
DEVICE = 2
# GE's number of the dtype, the shape, and the bytes.
STATIC = {"s0": (0, [2, 3], 24), "s1": (9, [7], 56), "s2": (4, [1], 1)}


class Launched(NamedTuple):
    kernel: str
    stream: int
    address: int
    blob: bytes

    def at(self, offset, count=1):
        """The addresses of 8-byte cells."""
        return [self.address + offset + 8 * j for j in range(count)]

    def expect(self, kernel, size, *fields):
        """Each field is an offset, a format and its values. All other bytes are zero."""
        wanted = bytearray(size)
        for offset, kind, values in fields:
            struct.pack_into(f"<{len(values)}{kind}", wanted, offset, *values)
        assert (self.kernel, self.blob.hex(" ", -4)) == (kernel, wanted.hex(" ", -4))


@pytest.fixture(scope="module")
def loads(host_program):
    """For each pipeline: the address of its step, its queues' ids, and its launches."""
    found = {}
    for kind, rest in host_program("blobs")[0]:
        name, number, *more = rest.split()
        if kind == "pipeline":
            _, queues, tasks = found[name] = int(number), {}, []
        elif kind == "queue":
            queues[name] = int(number)
        else:
            tasks.append(
                Launched(name, int(number), int(more[0]), bytes.fromhex(more[1]))
            )
    return found


def descriptor(start, name):
    dtype, shape, size = STATIC[name]
    return [
        (start + 16, "q", [dtype]),
        (start + 24, "q", [len(shape), *shape]),
        (start + 288, "q", [len(shape), *shape]),
        (start + 552, "q", [2]),
        (start + 568, "Q", [size]),
    ]


def expect_batch_dequeue(task, queues, offsets):
    n = len(queues)
    task.expect(
        "modelBatchDequeue",
        {1: 56, 2: 80, 3: 104}[n] if offsets else {1: 52, 2: 72, 3: 92}[n],
        (0, "I", [n]),
        (4, "I", [9 if offsets else 0]),
        (8, "Q", task.at(32 + 20 * n) if offsets else [0]),
        (16, "Q", task.at(32 + 16 * n)),
        (24, "Q", task.at(32)),
        (32, "Q", task.at(32 + 8 * n, n)),
        (32 + 16 * n, "I", queues),
        (32 + 20 * n, "I", offsets),
    )
    return task.at(32 + 8 * n, n)


def expect_gather(task, queues):
    n = len(queues)
    task.expect(
        "gatherDequeue",
        {1: 76, 2: 104, 3: 132}[n],
        (0, "I", [n]),
        (4, "i", [300]),
        (8, "I", [17]),
        (12, "I", [1]),
        (16, "Q", task.at(48)),
        (24, "Q", task.at(48 + 4 * n)),
        (32, "Q", task.at(48 + 12 * n)),
        (40, "Q", task.at(48 + 16 * n)),
        (48, "I", queues),
        (48 + 4 * n, "Q", task.at(48 + 20 * n, n)),
        (48 + 12 * n, "I", [DEVICE] * n),
    )
    return task.at(48 + 20 * n, n)


def expect_prepare(task, inputs, outputs, version):
    i, o = len(inputs), len(outputs)
    dynamic = {1: 20, 2: 0}[version]
    task.expect(
        "prepareDynamicInputOutput" + "V2" * (version == 2),
        64 + 16 * i + 24 * o,
        (0, "I", [i, o]),
        (8, "Q", task.at(56)),
        (16, "Q", task.at(56 + 4 * i)),
        (24, "Q", task.at(56 + 4 * i + 8 * o)),
        (32, "Q", task.at(56 + 12 * i + 8 * o)),
        (40, "Q", task.at(56 + 12 * i + 24 * o)),
        (48, "Q", task.at(56 + 16 * i + 24 * o)),
        (56, "I", [1] * i),
        (56 + 4 * i, "q", [STATIC[k][2] if k in STATIC else dynamic for k in outputs]),
        (56 + 4 * i + 8 * o, "Q", inputs),
        (56 + 12 * i + 8 * o, "Q", task.at(56 + 12 * i + 16 * o, o)),
        (56 + 12 * i + 24 * o, "i", [0, 4, 6][:i]),
    )
    return task.at(56 + 12 * i + 16 * o, o), task.at(56 + 16 * i + 24 * o)


def expect_zero_copy(task, slots):
    n = len(slots)
    task.expect(
        "cpuZeroCpy",
        {1: 48, 2: 72, 3: 96}[n],
        (0, "I", [n]),
        (8, "Q", task.at(24)),
        (16, "Q", task.at(24 + 8 * n)),
        (24, "Q", slots),
        (24 + 8 * n, "Q", task.at(24 + 16 * n, n)),
    )
    return task.at(24 + 16 * n, n)


def expect_postprocess(task, response, inputs, results, outputs, version):
    i, o, static = len(inputs), len(outputs), [k for k in outputs if k in STATIC]
    first = 48 + 8 * i + 12 * o
    task.expect(
        "postprocessDynamicOutput" + "V2" * (version == 2),
        first + 1024 * len(static),
        (0, "I", [i, o]),
        (8, "Q", response),
        (16, "Q", task.at(48)),
        (24, "Q", task.at(48 + 8 * i)),
        (32, "Q", task.at(48 + 8 * i + 8 * o)),
        (40, "Q", task.at(first)),
        (48, "Q", inputs),
        (48 + 8 * i, "Q", results),
        (48 + 8 * i + 8 * o, "I", [0 if k in STATIC else version for k in outputs]),
        *(f for j, k in enumerate(static) for f in descriptor(first + 1024 * j, k)),
    )


def expect_batch_enqueue(task, queues, slots):
    n = len(queues)
    task.expect(
        "modelBatchEnqueue",
        {1: 44, 2: 56, 3: 68}[n],
        (0, "I", [n]),
        (16, "Q", task.at(32)),
        (24, "Q", task.at(32 + 4 * n)),
        (32, "I", queues),
        (32 + 4 * n, "Q", slots),
    )


@pytest.mark.parametrize("name", CHAINS)
def test_every_blob_of_the_chain(loads, name):
    step, queues, (config, *tasks) = loads[name]
    entry, after, n = tasks[:7], tasks[7:], int(name[-1])
    outputs, version = CHAINS[name][0].split(), CHAINS[name][1]
    requests = queues[f"queue.executor_req_{DEVICE}_77"]
    responses = queues[f"queue.executor_resp_{DEVICE}_77"]
    sources = [queues[f"x{j}"] for j in range(n)]
    model = 1001 + list(CHAINS).index(name)  # as the CPU build numbers them

    fields = [0, 77, model, 0, 1, requests, responses]
    config.expect("AicpuModelConfig", 20 + 64, (0, "I", [84]), (20, "I", fields))

    marks = (0, "I", [5, 3, 2]), (16, "Q", [step]), (280, "B", b"1|5-10")
    entry[0].expect("markStep", 1304, *marks)
    if name.startswith("gather"):
        inputs = expect_gather(entry[1], sources)
    else:
        offsets = [11, 12, 13][:n] * name.startswith("aligned")
        inputs = expect_batch_dequeue(entry[1], sources, offsets)
    results, request = expect_prepare(entry[2], inputs, outputs, version)
    entry[3].expect("modelEnqueue", 16, (0, "I", [requests]), (8, "Q", request))
    entry[4].expect("recordNotify", 8, (0, "I", [1]))
    entry[5].expect("waitNotify", 8, (0, "I", [1023]))
    entry[6].expect("streamRepeat", 8, (0, "I", [model, entry[0].stream]))

    after[0].expect("waitNotify", 8, (0, "I", [1]))
    inputs = expect_zero_copy(after[1], inputs)
    results = expect_zero_copy(after[2], results)
    after[3].expect("recordNotify", 8, (0, "I", [1023]))
    response = after[4].at(16)
    after[4].expect("modelDequeue", 24, (0, "I", [responses]), (8, "Q", response))
    expect_postprocess(after[5], response, inputs, results, outputs, version)
    expect_batch_enqueue(after[6], [queues[k] for k in outputs], results)
    after[7].expect("streamRepeat", 8, (0, "I", [model, after[0].stream]))

    streams = [task.stream for task in tasks]
    assert streams == streams[:1] * 7 + streams[-1:] * 8 and len(set(streams)) == 2
