"""The HCCL group of Atlas A3, in the CPU build."""

from pathlib import Path

import pytest
from cli.calling import ascgen

from ascgen.driver.native import ranks

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("groups")]

KERNELS = Path(__file__).parents[1] / "kernels"
ON_CPU = "--on", "cpu", "--layout", "aclnn"


def on_a3():
    path = KERNELS / "neighbours.py"
    status, out, err = ascgen("test", path, *ON_CPU, "--soc", "910_9391")
    return status, out + err


def test_an_a3_reaches_more_than_one_machine():
    status, report = on_a3()
    assert status == 0 and ": 3 cases passed" in report, report


def test_an_a3_traps_if_its_machines_talk_by_roce(monkeypatch):
    monkeypatch.setenv("HCCL_INTER_HCCS_DISABLE", "TRUE")
    status, report = on_a3()
    assert status == 1 and "1 of 3 cases failed" in report
    assert "all 18 ranks" in report and "HCCL_INTER_HCCS_DISABLE is set" in report


def test_an_a2_refuses_an_operator_that_asks_as_on_an_a3(monkeypatch):
    run = ranks.run_ranks

    def on_a2(runner, folder, count, target, _, *more):
        return run(runner, folder, count, target, "Ascend910B1", *more)

    monkeypatch.setattr(ranks, "run_ranks", on_a2)
    status, report = on_a3()
    assert status == 1 and "Ascend910B1 takes HcclServerType::AICPU" in report
