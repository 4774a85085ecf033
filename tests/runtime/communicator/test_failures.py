"""Whatever goes wrong, every surviving rank hears why, ends, and holds nothing."""

import re
import signal

import pytest
from runtime.communicator.comm_jobs import INTERNAL, PARAMETER, RUNTIME, TIMEOUT, traced

pytestmark = pytest.mark.native

SHORT = 1.5  # seconds, for the waits that are meant to run out


@pytest.mark.parametrize(
    "mode, soc, victim, least",
    [
        ("local", "Ascend910B1", 2, 22),
        ("local", "Ascend910_9391", 0, 23),
        ("thread", "Ascend910B1", 1, 14),
    ],
)
def test_each_runtime_call_fails_in_turn(job, mode, soc, victim, least):
    def run(**env):
        return job.run(3, mode=mode, ASCGEN_CPU_SOC=soc, **env)

    own = victim if mode == "local" else 0
    log = run(ASCGEN_CPU_TRACE=1)[own].passed().log
    bootstrap = list(traced(log.split(f"rank {victim} destroys")[0], victim))
    every = [each for each in traced(log, victim) if each[0] != "aclrtResetDevice"]
    assert len(every) >= least
    for name, count in every:
        all_ended = run(ASCGEN_CPU_FAIL=f"{name}:{count}@{victim}")
        ended = all_ended[own]
        assert f"{name}: fails as" in ended.log
        if name == "rtGetPairDevicesInfo":  # only warns
            assert all(each.passed() for each in all_ended)
        elif (name, count) in bootstrap:
            for each in all_ended:
                each.refused(RUNTIME, f"on rank {victim}, {name}", "failed with 507000")
        elif name == "aclrtGetDevice":  # the teardown then selects the device itself
            assert all(each.passed() for each in all_ended)
        else:
            said = ended.ranks[victim]
            assert (ended.status, said["destroy"]) == (0, RUNTIME), ended.log
            assert f"{name} failed" in said["error"]
            assert re.fullmatch(r"1 [A-Za-z ]+( 1 files)?", ended.held)
            assert all(each.passed() for each in all_ended if each is not ended)


@pytest.mark.parametrize(
    "call", ["aclrtSetDevice:2", "aclrtMalloc@1", "aclrtMemcpy@2", "aclrtMemset@0"]
)
def test_a_failure_in_init_all_releases_every_device(job, call):
    [ended] = job.run(3, mode="all", ASCGEN_CPU_FAIL=call)
    ended.refused(RUNTIME, re.match(r"\w+", call)[0])


@pytest.mark.parametrize(
    "call",
    ["rtGetC2cCtrlAddr", "aclrtMalloc:3", "aclrtMemset:2"]
    + [f"aclrtMemcpy:{n}" for n in (2, 77, 78)],
)
def test_a_failure_of_profiling_leaves_the_communicator_whole(job, call):
    [said] = job.passes(1, "profile", "record", ASCGEN_CPU_FAIL=call)
    assert said["profile"] == RUNTIME and call.split(":")[0] in said["error"]
    assert said["host"] == said["record"]
    assert not any(bytes.fromhex(said["record"])[132520:132528])


@pytest.mark.parametrize("victim", [0, 2])
def test_a_rank_is_killed_at_each_message_of_the_bootstrap(job, victim):
    sends = job.passes(3)[victim]["sends"]
    assert sends >= 8
    # Before its first messages a rank is simply missing. With its last, it is through.
    for send in range(3, sends) if victim == 0 else range(2, sends + 1):
        ended = job.run(3, only={victim: {"TEST_DIE_AT_SEND": send}})
        assert ended.pop(victim).status == -signal.SIGKILL
        for each in ended:
            each.refused(INTERNAL, f"rank {victim} has gone")


@pytest.mark.parametrize(
    "victim, send, words",
    [(2, 4, "rank 2 did not reach the exchange of links"), (0, 7, "rank 0 did not")],
)
def test_a_frozen_rank_is_named_by_all(job, victim, send, words):
    # Only rank 1 runs out of time, and it has no connection to rank 2.
    frozen = job.add("local", 3, victim, TEST_FREEZE_AT_SEND=send)
    others = [job.add("local", 3, 1, ASCGEN_COMM_TIMEOUT=SHORT)]
    others.append(job.add("local", 3, 2 - victim))
    job.release(frozen, *others)
    for ended in job.finish(*(others if victim else others[:1])):
        ended.refused(TIMEOUT, words)


@pytest.mark.parametrize("hasty", [0, 2])
def test_missing_ranks_are_named_by_all(job, hasty):
    job.add("local", 4, hasty, ASCGEN_COMM_TIMEOUT=SHORT)
    job.add("local", 4, 2 - hasty)
    for ended in job.finish():
        ended.refused(TIMEOUT, f"ranks 1, 3 did not arrive at 127.0.0.1:{job.port}")


def test_a_missing_rank_0_or_thread_is_named(job):
    job.add("local", 2, 1, ASCGEN_COMM_TIMEOUT=0.2)
    job.add("thread", 3, [(0, 0), (2, 2)], ASCGEN_COMM_TIMEOUT=SHORT)
    process, threads = job.finish()
    process.refused(TIMEOUT, "rank 0 did not answer", "Connection refused")
    threads.refused(TIMEOUT, "rank 1 did not reach the meeting")


def test_a_duplicate_rank_stops_all_and_a_latecomer_too(job):
    job.add("local", 3, 0)
    duplicates = job.add("local", 3, 1), job.add("local", 3, 1)
    late = job.add("local", 3, 2)
    job.release(*job.processes[:3])
    for ended in job.finish(*duplicates) + job.finish(late) + job.finish():
        ended.refused(PARAMETER, "two processes claim to be rank 1")


def test_a_duplicate_thread_stops_all(job):
    job.add("thread", 3, [(0, 0), (1, 1), (1, 2)])
    [ended] = job.finish()
    ended.refused(PARAMETER, "two threads claim to be rank 1")
    assert ended.log.count("two threads claim") == 3


def test_a_second_rank_0_finds_the_port_busy(job):
    for _ in range(2):
        job.add("local", 2, 0, ASCGEN_COMM_TIMEOUT=SHORT)
    first, second = sorted(job.finish(), key=lambda each: each.said["init"])
    first.refused(TIMEOUT, "rank 1 did not arrive")
    second.refused(INTERNAL, "Address already in use; is there a second rank 0")


def test_ranks_must_expect_as_many_ranks(job):
    job.add("local", 2, 0, ASCGEN_COMM_TIMEOUT=SHORT)
    job.add("local", 4, 3)
    for ended in job.finish():
        ended.refused(PARAMETER, "rank 3 expects 4 ranks, but rank 0 expects 2")


@pytest.mark.parametrize("mode", ["local", "thread"])
def test_ranks_can_try_again_while_a_failed_meeting_awaits_latecomers(job, mode):
    said = job.passes(2, mode=mode, TEST_FIRST_RANKS=3)
    assert [each["first"] for each in said] == [PARAMETER] * 2


@pytest.mark.parametrize(
    "setting, words",
    [
        ({"TEST_MIB": 300}, "the buffer size is 300 on rank 2, but 200 on rank 0"),
        ({"LCCL_DETERMINISTIC": 1}, "LCCL_DETERMINISTIC is 1 on rank 2, but 0"),
        ({"TILEXR_ENABLE_UDMA": 0}, "TILEXR_ENABLE_UDMA is 0 on rank 2, but 1"),
        ({"ASCGEN_CPU_SOC": "Ascend910B3"}, "the chip is Ascend910B3 on rank 2"),
    ],
)
def test_ranks_must_agree_on_their_settings(job, setting, words):
    for ended in job.run(3, mode="sized", TEST_MIB=200, only={2: setting}):
        ended.refused(PARAMETER, words)


def test_the_teardown_releases_all_without_a_dead_rank(job):
    for ended in job.run(3, "vanish")[::2]:
        assert ended.clean().said["destroy"] == INTERNAL
        assert "rank 1 has gone during the teardown" in ended.said["error"]


@pytest.mark.parametrize("mode", ["local", "thread"])
def test_the_teardown_names_a_late_rank(job, mode):
    ended = job.run(2, "dawdle", mode=mode, ASCGEN_COMM_TIMEOUT=SHORT)[0]
    assert ended.status == 0 and ended.ranks[0]["destroy"] == TIMEOUT
    assert "rank 1 did not reach the teardown" in ended.ranks[0]["error"]


@pytest.mark.parametrize("mode, quitter", [("local", 0), ("local", 2), ("thread", 1)])
def test_a_rank_that_aborts_is_named_and_holds_nothing(job, mode, quitter):
    for ended in job.run(3, "gather", mode=mode, TEST_ABORT=quitter):
        for rank, said in ended.clean().ranks.items():
            if rank == quitter:
                assert said["destroy"] == 0
            else:
                assert said["gather"] == INTERNAL
                assert f"rank {quitter} has given up" in said["error"]


def test_the_teardown_has_its_order(job):
    log = job.run(2, ASCGEN_CPU_TRACE=1)[0].passed().log.split("destroys")[1]
    names = [name for name, _ in traced(log, 0) if "etDevice" not in name]
    assert names == [
        "aclrtFree",  # the record
        "rtIpcCloseMemory",
        "rtIpcDestroyMemoryName",
        "aclrtFree",
        "aclrtDeviceDisablePeerAccess",
    ]
