"""What the CPU build enforces and notices among ranks that a communicator has joined."""

import os
import subprocess

import pytest

pytestmark = pytest.mark.native

REFUSED, HANG, PEER, SETUP = 70, 71, 72, 73
A3 = {"ASCGEN_CPU_SOC": "Ascend910_9391"}
DENIED = "the owner has not allowed this process and device"
ONE_WAY = "memory of device 0, which has not enabled peer access back to device 1"
UNMAPPED = "unmapped because its owner has destroyed its name"


@pytest.mark.parametrize(
    "scenario, env, status, words",
    [
        ("allowed", {}, 0, ""),
        ("unnamed", {}, 1, DENIED),
        ("plain_pid", {}, 1, DENIED),
        ("destroyed", {}, 1, "the name has been destroyed"),
        ("pod", A3, 0, ""),
        ("other_pod", A3, 1, DENIED),
        ("no_pods", {}, 1, "only a 910_93 has super pods"),
        ("allowed", {"ASCGEN_CPU_LINKS": "sio,0-1=none"}, 1, "no link to device 0"),
        ("peer", {}, 0, ""),
        ("no_access", {}, REFUSED, "to which device 1 has not enabled peer access"),
        ("no_access_ipc", {}, REFUSED, "to which device 1 has not enabled peer access"),
        ("one_way", {}, REFUSED, ONE_WAY),
        ("one_way_ipc", {}, REFUSED, ONE_WAY),
        ("disabled_ipc", {}, REFUSED, ONE_WAY),
        ("unmapped", {}, REFUSED, UNMAPPED),
        ("pod", A3 | {"ASCEND_RT_VISIBLE_DEVICES": "3,6"}, 0, ""),
        (
            "no_access",
            {"ASCEND_RT_VISIBLE_DEVICES": "3,6"},
            REFUSED,
            "device 3, to which device 6",
        ),
        ("allowed", {"ASCGEN_CPU_LINKS": "0-1=wifi"}, SETUP, "has '0-1=wifi'"),
        ("allowed", {"ASCGEN_CPU_FAIL": "aclrtMalloc:x"}, SETUP, "not NAME[:N]"),
    ],
)
def test_access_to_a_peer_needs_its_permission(programs, scenario, env, status, words):
    command = [programs / "runtime", scenario]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == status and words in done.stderr, done.stderr
    assert "expected" not in done.stderr


@pytest.mark.parametrize("mode", ["local", "thread"])
def test_a_wait_for_a_rank_that_has_finished_is_a_hang(job, mode):
    ended = job.run(3, "mute", "sync", mode=mode)
    assert [each.status for each in ended] == [HANG, PEER, PEER][: len(ended)]
    for each in ended:
        assert "rank 0, core 0 of Greet: hang: polls byte 64 of" in each.log


@pytest.mark.parametrize("mode", ["local", "thread"])
def test_a_slow_host_is_no_hang(job, mode):
    assert len(job.passes(2, "dawdle", "greet", "sync", mode=mode)) == 2


def test_a_wait_for_a_dead_rank_names_it(job):
    for ended in job.run(3, "vanish", "greet")[::2]:
        assert ended.status == PEER and "rank 1 died" in ended.log


def test_an_abort_unmaps_the_buffer_in_the_other_processes(job):
    quitter, peer = job.run(2, "outlive", "touch", TEST_ABORT=0)
    assert quitter.status == 0 and quitter.said["destroy"] == 0
    assert peer.status == REFUSED and UNMAPPED in peer.log


def test_an_abort_leaves_the_buffer_to_the_other_threads(job):
    [ended] = job.run(2, "outlive", "touch", "sync", mode="thread", TEST_ABORT=0)
    assert ended.clean().ranks[1]["touched"] == 0


def test_a_destroy_leaves_the_buffer_to_a_late_peer(job):
    assert job.passes(2, "dawdle", "touch")[1]["touched"] == 0


def test_a_refusal_stops_the_other_ranks(job):
    ended = job.run(2, "overrun")
    assert [each.status for each in ended] == [PEER, REFUSED]
    for each in ended:
        assert "rank 1, core 0 of Overrun" in each.log and "rtIpcOpenMemory" in each.log
