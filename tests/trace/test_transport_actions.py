"""The steps that the cost model charges for a transport, against the text of its C++ routines."""

import re

import pytest
from support import ROOT

from ascgen.emit.rendering import SOURCES
from ascgen.emit.transports.table import HCCL, IPC, NO_TRANSPORT, SHMEM
from ascgen.ops.peer_actions import Action

TEMPLATES = ROOT / "templates"
# What orders or waits. Plain reads and writes of control words cannot be told from the text.
STEPS = {
    "DataSyncBarrier<MemDsbT::DDR>": Action.BARRIER,
    "DrainStores(": Action.DRAIN_STORES,
    "PipeBarrier<PIPE_ALL>": "a wait for all pipes, which the model never charges",
    "aclshmemx_roce_put_nbi(": Action.POST,
    "StoreElement(Word<uint64_t>(queue->dbAddr)": Action.POST,
    "aclshmemx_roce_quiet(": Action.AWAIT,
    "StoreElement(word": Action.STORE_BY_DMA,
}
ROUTINE = re.compile(
    r"^( *)__aicore__ inline \S+ (\w+)\([^\n{]*(?: \{([^\n]*)\}$|\n\1\{(.*?)^\1\})",
    re.MULTILINE | re.DOTALL,
)


def routines(transport):
    own = TEMPLATES / "transports" / transport.name
    files = TEMPLATES / "device/core.j2", SOURCES / "device/tensors.inc"
    files += tuple(p for p in own.iterdir() if p.stem in ("device.h", "peers", "rdma"))
    text = "\n".join(file.read_text("utf-8") for file in files)
    for pasted in re.findall(r'paste\("(.*?)"\)', text):
        text += "\n" + (SOURCES / pasted).read_text("utf-8")
    return {name: short or long for _, name, short, long in ROUTINE.findall(text)}


def steps_of(name, bodies):
    """In the order of the text, through the routines that it calls."""
    words = "|".join([*map(re.escape, STEPS), r"\b\w+\("])
    for word in re.findall(words, re.sub(r"//.*", "", bodies[name])):
        if word in STEPS:
            yield STEPS[word]
        elif word[:-1] in bodies.keys() - {name, "StoreElement"}:
            yield from steps_of(word[:-1], bodies)


@pytest.mark.parametrize(
    "transport, field, routine",
    [(each, "signal", "Signal") for each in (NO_TRANSPORT, SHMEM, IPC, HCCL)]
    + [(each, "rdma_put", "RdmaPut") for each in (SHMEM, HCCL)]
    + [(each, "rdma_signal", "RdmaSignal") for each in (SHMEM, HCCL)]
    + [(IPC, "enter", "Enter"), (IPC, "leave", "Leave")],
    ids=lambda each: getattr(each, "name", each),
)
def test_the_model_has_the_barriers_and_waits_of_the_routine(transport, field, routine):
    found = list(steps_of(routine, routines(transport)))
    charged = getattr(transport.actions, field)
    if field == "rdma_signal":
        charged += transport.actions.quiet
    assert [each for each in charged if each in STEPS.values()] == found
