"""UDMA, on a stand-in for a SHMEM library that has it."""

import re

import pytest

pytestmark = pytest.mark.native

UDMA = 1 << 10
STEPS = ["get_uniqueid", "set_attr_uniqueid_args", "init_attr", "get_udma_info"]


def outcome(job, **options):
    """For each rank: the bit, the pointer, and how often SHMEM was finalised."""
    ended = [each.passed() for each in job.run(3, program="with_udma", **options)]
    return ended, [
        (e.said["flags"] & UDMA, e.said["udma"], e.log.count("aclshmem_finalize"))
        for e in ended
    ]


def test_udma_is_published_and_finalised_once(job):
    assert outcome(job)[1] == [(UDMA, 0x1234, 1)] * 3


@pytest.mark.parametrize(
    "step, rank, finalised",
    [
        (STEPS[0], 0, [0, 0, 0]),
        (STEPS[1], 1, [0, 0, 0]),
        (STEPS[2], 2, [1, 1, 0]),
        (STEPS[3], 1, [1, 1, 1]),
    ],
)
def test_a_failure_on_one_rank_clears_the_bit_on_all(job, step, rank, finalised):
    ended, got = outcome(job, only={rank: {"TEST_SHMEM_FAIL": f"aclshmemx_{step}"}})
    assert got == [(0, 0, count) for count in finalised]
    for each in ended:
        assert f"no UDMA, because on rank {rank} aclshmemx_{step} failed" in each.log


@pytest.mark.parametrize(
    "options",
    [
        dict(only={1: {"program": "runner"}}),
        dict(only={1: {"TEST_SHMEM_FAIL": "aclshmemx_init_status"}}),
        dict(TILEXR_ENABLE_UDMA=0),
        dict(mode="thread"),
    ],
    ids=["no library", "in use", "switched off", "threads"],
)
def test_no_rank_starts_it_unless_all_can(job, options):
    for ended in job.run(3, program="with_udma", **options):
        assert not any(each["flags"] & UDMA for each in ended.passed().ranks.values())
        assert not re.search("|".join(STEPS), ended.log)


def test_a_later_failure_finalises_it(job):
    for ended in job.run(2, program="with_udma", ASCGEN_CPU_FAIL="aclrtMemcpy@1"):
        ended.refused(-2, "on rank 1, aclrtMemcpy")
        assert ended.log.count("aclshmem_finalize") == 1
