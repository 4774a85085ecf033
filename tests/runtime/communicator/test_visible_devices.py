"""ASCEND_RT_VISIBLE_DEVICES gives each process its own numbers for the devices."""

import re

import pytest
from runtime.communicator.comm_jobs import INTERNAL, PARAMETER

pytestmark = pytest.mark.native


def seeing(*lists):
    return {
        rank: {"ASCEND_RT_VISIBLE_DEVICES": text} for rank, text in enumerate(lists)
    }


def test_a_peer_that_is_not_visible_is_refused_on_all_ranks(job):
    for ended in job.run(2, devices=[0, 0], only=seeing("4,5", "5")):
        words = "on rank 1, the device of rank 0 (physical id 4) is not visible"
        ended.refused(PARAMETER, words, "ASCEND_RT_VISIBLE_DEVICES")


def test_one_visible_device_each_is_refused(job):
    for ended in job.run(2, devices=[0, 0], only=seeing("0", "1")):
        ended.refused(PARAMETER, "is not visible")


@pytest.mark.parametrize("soc", ["Ascend910B1", "Ascend910_9391"])
def test_ranks_with_one_index_on_two_devices_get_peer_access(job, soc):
    """Rank 0 is on the physical device 2, and rank 1 on 6."""
    options = dict(
        only=seeing("1,2,4,6", "2,6"), ASCGEN_CPU_SOC=soc, ASCGEN_CPU_TRACE=1
    )
    ended = job.run(2, "greet", "sync", devices=[1, 1], **options)
    pattern = r"device (\d) calls aclrtDeviceEnablePeerAccess\((\d)\)"
    enabled = [re.findall(pattern, each.passed().log) for each in ended]
    assert enabled == [[("2", "3")], [("6", "0")]]


def test_ranks_with_two_indices_on_one_device_need_no_peer_access(job):
    options = dict(devices=[1, 0], only=seeing("2,5", "5"), ASCGEN_CPU_TRACE=1)
    for ended in job.run(2, "greet", **options):
        assert "EnablePeerAccess" not in ended.passed().log


def test_another_node_need_not_be_visible(job):
    only = {k: v | {"TEST_NODE": k} for k, v in seeing("0", "1").items()}
    options = dict(devices=[0, 0], only=only, ASCGEN_CPU_SOC="Ascend910_9391")
    assert [each["linked"] for each in job.passes(2, "greet", **options)] == ["yy"] * 2


@pytest.mark.parametrize("mode", ["local", "thread", "all"])
def test_the_links_are_those_of_the_physical_devices(job, mode):
    options = dict(ASCEND_RT_VISIBLE_DEVICES="1,2,9", ASCGEN_CPU_SOC="Ascend910B2C")
    said = job.passes(3, "greet", "sync", mode=mode, **options)
    assert [each["linked"] for each in said] == ["yyy", "yyn", "yny"]
    options = dict(ASCEND_RT_VISIBLE_DEVICES="4,5,7", ASCGEN_CPU_LINKS="5-7=pix")
    ended = job.run(3, mode=mode, **options)[0]
    assert ended.ranks[0]["init"] == INTERNAL
    assert "ranks 1 and 2 are linked by PCIe" in ended.ranks[0]["error"]


@pytest.mark.parametrize(
    "text, count",
    [
        ("3,5", 2),
        ("3,5,x,7", 2),
        ("3, 5", 1),
        ("3,5000", 1),
        ("5,3", 0),
        ("3,3", 0),
        ("", 0),
    ],
)
def test_how_the_list_is_read(job, text, count):
    [ended] = job.run(1, mode="all", devices=[2], ASCEND_RT_VISIBLE_DEVICES=text)
    assert f"no device 2, as ASCEND_RT_VISIBLE_DEVICES leaves {count}" in ended.log
