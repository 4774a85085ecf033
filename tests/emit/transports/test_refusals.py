"""What a transport cannot do is refused at build, and which peers a kernel needs."""

import pytest
from support import source_line, write_kernel

import ascgen as asc
from ascgen.driver.loader import load
from ascgen.driver.options import Options
from ascgen.emit.files import Emitter
from ascgen.emit.peers import peer_ranks
from ascgen.emit.transports.table import TRANSPORTS
from ascgen.hw.chips import find_chip
from ascgen.sizes.evaluator import evaluate

KERNEL = """
W = asc.window(asc.i64, 8)
V = asc.window(asc.i64, 8)
N = asc.dim("n")

@asc.func
def peek(words):
    return words[1]  # in peek

@asc.func
def poke(peer):
    asc.signal(W.at(peer)[0], 1)

@asc.kernel(cores=1)
def kernel(y: asc.{role}[asc.i64, 8]):
    {body}
"""


def module_of(folder, body, role="InOut"):
    text = KERNEL.format(body=body.replace("\n", "\n    "), role=role)
    with load(str(write_kernel(folder, text))) as compiled:
        return compiled


def refusals(compiled, soc="910B1"):
    """The one report of each transport that refuses."""
    found = {}
    for name in TRANSPORTS:
        try:
            with compiled.locating():
                Emitter(
                    compiled.module,
                    "kernel",
                    find_chip(soc),
                    Options(transport=name).emit_options,
                )
        except asc.HazardError as error:
            (found[name],) = error.diagnostics
    return found


@pytest.mark.parametrize(
    "body, line",
    [
        ("y[0] = W.at(1)[0]", None),
        ("W.at(1)[0] = 3", None),
        ("asc.wait_until(W.at(1)[0] > 0)", None),
        ("asc.poll(W.at(1)[0])", None),
        ("asc.flush(W.at(1)[0])", None),
        ("if W.at(1).view(asc.i32)[0]:\n    y[0] = 1", "if W.at(1).view(asc.i32)[0]:"),
        ("theirs = W.at(1)[2:]\ny[0] = theirs[0]", "y[0] = theirs[0]"),
        ("y[0] = peek(W) + peek(W.at(1))", "return words[1]  # in peek"),
    ],
)
def test_scalar_access_to_a_peer_needs_shmem(tmp_path, body, line):
    found = refusals(module_of(tmp_path, body))
    assert list(found) == ["ipc", "hccl"]
    for each in found.values():
        assert each.code == "unreachable-peer" and "by DMA only" in each.message
        assert source_line(each) == (line or body)


def test_dma_and_signals_to_a_peer_go_anywhere(tmp_path):
    body = "asc.store(W.at(1)[1], peek(W))\npoke(1)\nasc.wait_until(W[0] > 0)"
    assert refusals(module_of(tmp_path, body)) == {}


def test_a_shared_tensor_needs_shmem(tmp_path):
    found = refusals(module_of(tmp_path, "pass", "Shared"))
    assert list(found) == ["ipc", "hccl"] and "y is asc.Shared" in found["ipc"].message


@pytest.mark.parametrize(
    "body", ["asc.rdma_put(W.at(1), V)", "asc.rdma_signal(W.at(1)[0], 1)"]
)
def test_ipc_has_no_rdma(tmp_path, body):
    found = refusals(module_of(tmp_path, body))
    assert list(found) == ["ipc"] and source_line(found["ipc"]) == body


def test_on_hccl_a_window_is_a_source_or_a_destination(tmp_path):
    body = (
        "part = V[:4]\nasc.rdma_put(W.at(1)[:4], part)\nasc.rdma_signal(V.at(1)[7], 1)"
    )
    compiled = module_of(tmp_path, body)
    Emitter(compiled.module, "kernel", find_chip("910B1"))
    with pytest.raises(asc.HazardError, match="cannot both read and write V"):
        Emitter(
            compiled.module,
            "kernel",
            find_chip("910B1"),
            Options(transport="hccl").emit_options,
        )


def test_hccl_has_windows_on_a3_but_no_rdma(tmp_path):
    assert refusals(module_of(tmp_path, "poke(1)"), "910_9391") == {}
    found = refusals(module_of(tmp_path, "asc.rdma_put(W.at(1), V)"), "910_9391")
    assert list(found) == ["ipc", "hccl"]
    assert "no RDMA on Atlas A3, which asc.rdma_put needs" in found["hccl"].message
    assert {each.help for each in found.values()} == {"use --transport shmem"}


@pytest.mark.parametrize("spare, refusing", [(512, []), (480, ["ipc", "hccl"])])
def test_a_signal_by_dma_needs_room_in_ub(tmp_path, spare, refusing):
    body = f"big = asc.buffer(asc.u8, 192 * 1024 - {spare})\nbig[0] = 1\npoke(1)"
    found = refusals(module_of(tmp_path, body))
    assert list(found) == refusing
    assert all(
        each.help == "make the buffers 32 bytes smaller" for each in found.values()
    )


@pytest.mark.parametrize(
    "body, peers",
    [
        ("y[0] = 1", []),
        ("right = asc.rank() + 1\npoke(right % asc.RANKS)\npoke(right - 2)", [6, 4]),
        ("for i in range(2):\n    poke(asc.rank() ^ 1)", [4]),
        ("for i in range(2):\n    poke(i)", None),
        ("peer = 1\nwhile y[0]:\n    poke(peer)\n    peer = 2", None),
        (
            "if y[0]:\n    peer = 1\n    poke(peer)\nelse:\n    peer = y[1]\n    poke(peer)",
            None,
        ),
        ("poke(asc.core())", None),
        ("poke(N)", None),
    ],
)
def test_peers_are_known_if_the_rank_and_the_fixed_sizes_decide(tmp_path, body, peers):
    module = module_of(tmp_path, body).module
    found = peer_ranks(module, module.kernels[0], {"ranks"})
    sizes = {"rank": 5, "ranks": 8}
    assert (found and [evaluate(each, sizes) for each in found]) == peers
