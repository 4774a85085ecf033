"""Each topology rule, and the flag bits that follow from it."""

import re

import pytest
from runtime.communicator.comm_jobs import INTERNAL, PARAMETER

pytestmark = pytest.mark.native

B2C, A3, DETERMINISTIC, PCIE, MANY = 1 << 1, 1 << 2, 1 << 3, 1 << 9, 1 << 16


def calls(ended, name):
    """The traced arguments of each call of that name."""
    return re.findall(rf"calls {name}\((.*)\)", ended.passed().log)


@pytest.mark.parametrize(
    "names, flags",
    [
        ("910B1 910B2", MANY),
        ("910B3 910B4 910B4-1", 0),
        ("910B2C", B2C | MANY),
        ("910_9391 910_9381 910_9392 910_9382 910_9399", A3 | MANY),
        ("910_9372 910_9361 910_9362 910_9363", A3),
        ("310P3", 0),
    ],
)
def test_the_chip_sets_its_bits(job, names, flags):
    """Not all of these are in the CPU build, so a chip with as many cores stands in."""
    like = {0: "910B4", MANY: "910B1", A3: "910_9362", A3 | MANY: "910_9391"}
    like = f"Ascend{like[flags & ~B2C]}"
    for name in names.split():
        [ended] = job.run(1, TEST_SOC=f"Ascend{name}", ASCGEN_CPU_SOC=like)
        assert ended.passed().said["flags"] == flags and "warning" not in ended.log


def test_an_unknown_chip_gets_no_topology_bit_and_no_super_pod(job):
    ended = job.run(2, TEST_SOC="Ascend999", ASCGEN_CPU_TRACE=1)[0]
    assert ended.said["flags"] == MANY and "'Ascend999' is unknown" in ended.log
    assert not calls(ended, "rtGetDeviceInfo") and calls(ended, "rtSetIpcMemPid")


@pytest.mark.parametrize("soc, pods", [("Ascend910B1", 0), ("Ascend910_9362", 2)])
def test_a_910_93_allows_its_peers_by_super_pod_id(job, soc, pods):
    ended = job.run(3, ASCGEN_CPU_SOC=soc, ASCGEN_CPU_TRACE=1)[1]
    assert len(calls(ended, "rtSetIpcMemorySuperPodPid")) == pods
    assert len(calls(ended, "rtSetIpcMemPid")) == 2 - pods
    assert calls(ended, "aclrtDeviceEnablePeerAccess") == ["0", "2"]


@pytest.mark.parametrize(
    "text, bit", [("1", DETERMINISTIC), ("true", DETERMINISTIC), ("0", 0), ("on", 0)]
)
def test_the_deterministic_switch(job, text, bit):
    assert job.passes(1, LCCL_DETERMINISTIC=text)[0]["flags"] == MANY | bit


@pytest.mark.parametrize("link", ["hccs", "sio", "hccs_sw"])
def test_these_links_are_not_pcie(job, link):
    said = job.passes(3, mode="thread", ASCGEN_CPU_LINKS=link)
    assert [each["flags"] for each in said] == [MANY] * 3


@pytest.mark.parametrize("link", ["pix", "pib", "phb", "sys"])
def test_pcie_allows_two_ranks_and_no_more(job, link):
    said = job.passes(2, "greet", "sync", mode="thread", ASCGEN_CPU_LINKS=link)
    assert [each["flags"] for each in said] == [MANY | PCIE] * 2
    [ended] = job.run(3, mode="thread", ASCGEN_CPU_LINKS=link)
    ended.refused(INTERNAL, "linked by PCIe, which allows 2 ranks and not 3")


def test_one_pcie_link_among_others_stops_all_ranks(job):
    for ended in job.run(4, ASCGEN_CPU_LINKS="3-2=phb"):
        ended.refused(INTERNAL, "ranks 2 and 3 are linked by PCIe")


def test_a_failed_query_warns_and_counts_as_hccs(job):
    options = dict(ASCGEN_CPU_LINKS="pix", ASCGEN_CPU_FAIL="rtGetPairDevicesInfo")
    for ended in job.run(2, **options):
        assert ended.passed().said["flags"] == MANY
        assert "warning: rtGetPairDevicesInfo failed" in ended.log


@pytest.mark.parametrize("mode", ["local", "thread"])
def test_a_910b2c_links_its_groups_only_by_partners(job, mode):
    options = dict(devices=[1, 9, 2, 15], ASCGEN_CPU_SOC="Ascend910B2C")
    said = job.passes(4, "greet", "sync", mode=mode, **options)
    assert [each["linked"] for each in said] == ["yyyn", "yyny", "ynyn", "nyny"]
    assert {each["flags"] for each in said} == {B2C | MANY}


@pytest.mark.parametrize("link, enabled", [("hccs", []), ("pix", ["1"])])
def test_a_310p_has_its_own_memory_and_peer_access(job, link, enabled):
    options = dict(TEST_SOC="Ascend310P3", ASCGEN_CPU_LINKS=link, ASCGEN_CPU_TRACE=1)
    ended = job.run(2, **options)[0]
    assert calls(ended, "aclrtDeviceEnablePeerAccess") == enabled
    assert calls(ended, "aclrtMalloc")[0] == f"{204 << 20}, 3"


def test_ranks_on_one_device_need_no_peer_access(job):
    ended = job.run(2, "greet", devices=[5, 5], ASCGEN_CPU_TRACE=1)[0]
    assert not calls(ended, "aclrtDeviceEnablePeerAccess")
    assert ended.said["linked"] == "yy"


def on_nodes(nodes):
    return {rank: {"TEST_NODE": node} for rank, node in enumerate(nodes)}


@pytest.mark.parametrize(
    "soc, linked",
    [("Ascend910B1", "yynn yynn nnyy nnyy"), ("Ascend910_9391", "yyyy " * 4)],
)
def test_only_a_super_pod_links_nodes(job, soc, linked):
    options = dict(devices=[0, 1, 0, 1], only=on_nodes("aabb"), ASCGEN_CPU_SOC=soc)
    said = job.passes(4, "greet", **options)
    assert [each["local"] for each in said] == ["0/2", "1/2", "0/2", "1/2"]
    assert [each["linked"] for each in said] == linked.split()


@pytest.mark.parametrize(
    "nodes, words",
    [
        ("aba", "ranks 0 and 2 share one"),
        ("aab", "the first has 2 and the last 1"),
        ("aabc", "ranks 2 and 3 do not share one"),
    ],
)
def test_uneven_or_scattered_nodes_are_refused(job, nodes, words):
    for ended in job.run(len(nodes), only=on_nodes(nodes)):
        ended.refused(PARAMETER, words)


def test_a_node_without_an_id_is_refused(job):
    for ended in job.run(2, only=on_nodes(["a", ""])):
        ended.refused(INTERNAL, "on rank 1, cannot read /proc/sys/kernel/random/boot")
