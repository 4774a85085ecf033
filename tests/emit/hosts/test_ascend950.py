"""Projects for the Ascend 950: in the CPU build, and with a mock of the vendor's compiler."""

import os
import shutil
from pathlib import Path

import pytest
from cli.calling import BUMP, ascgen, script, spawn, succeed
from driver.native.test_toolchain import MOCK_BISHENG, WINDOWED
from projects import cmake_build
from support import write_kernel

from ascgen.runtime import CPU_SOURCES

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("ascend950_api")]

PROJECT = Path(__file__).parent / "ascend950_api"
SOC = "Ascend950PR_9599"
OTHER_SOC = "run ascgen build again with --soc"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """It has a folder for each generation."""
    source = tmp_path_factory.mktemp("ascend950_api") / "project"
    shutil.copytree(PROJECT, source)
    build = "build", "--static", "-o", source / "generated"
    options = "--soc", SOC, "--watchdog", 0.3
    assert ascgen(*build, source / "limits.py", *options).status == 0
    assert ascgen(*build, write_kernel(source, BUMP, "older.py")).status == 0
    cmake_build(source, source / "build")
    return source


def steps_of(project, **variables):
    env = {k: v for k, v in os.environ.items() if k != "ASCGEN_CPU_SOC"}
    out = succeed(project / "build/ascend950_api", env=env | variables).out
    return dict(line.split(": ", 1) for line in out.splitlines())


@pytest.fixture(scope="module")
def steps(project):
    return steps_of(project)


def test_240_kib_of_ub_and_the_barrier_and_epochs_of_72_cores():
    result = ascgen("test", PROJECT / "limits.py", "--on", "cpu", "--soc", SOC)
    assert result.status == 0 and "2 cases passed" in result.out, result.err


def test_a_users_build_is_the_chip_without_a_variable(steps):
    assert steps["chip"] == SOC
    assert steps["create"] == steps["all cores"] == steps["no arguments"] == ""
    assert steps["timed cores"] == "72"
    assert "cores is 73, but must be at most 72" in steps["73 cores"]


def test_code_for_one_generation_refuses_a_device_of_the_other(project, steps):
    wrong = "this code was generated for {}, but the device is an {}: " + OTHER_SOC
    assert steps["older"] == wrong.format("Atlas A2 and A3", SOC)
    assert steps_of(project, ASCGEN_CPU_SOC="Ascend910_9391") == {
        "chip": "Ascend910_9391",
        "older": "",
        "create": wrong.format("Ascend 950", "Ascend910_9391"),
    }


def test_a_smaller_chip_of_the_generation_has_its_own_limit(project):
    steps = steps_of(project, ASCGEN_CPU_SOC="Ascend950PR_9579")
    assert "but must be at most 56" in steps["73 cores"]


def test_a_profile_is_in_real_microseconds(steps):
    """At the wrong rate, it would be 20 times too long or too short."""
    assert 0.1 <= float(steps["spin profile"]) <= float(steps["spin seconds"]) < 2


def test_the_watchdog_waits_its_time_and_names_the_last_core(steps):
    assert steps["overdue"].startswith("rank 0, core 71: limits.py:")
    assert steps["overdue"].endswith("waited 0.3 s for word[0] >= 1, but saw 0")
    assert 0.3 <= float(steps["overdue seconds"]) < 6


@pytest.mark.parametrize(
    "name, own, other", [("limits", 3510, 2201), ("older", 2201, 3510)]
)
def test_a_kernel_file_does_not_compile_for_the_other_generation(
    project, tmp_path, name, own, other
):
    (tmp_path / "kernel_operator.h").touch()
    source = project / "generated" / name / "ascgen_device.h"
    preprocess = "c++", "-E", "-xc++", "-I", tmp_path, source
    succeed(*preprocess, f"-D__NPU_ARCH__={own}")
    status, _, err = spawn(*preprocess, f"-D__NPU_ARCH__={other}")
    assert status and OTHER_SOC in err


@pytest.mark.parametrize(
    "date, flag",
    [
        ("2026-03-26", "--cce-aicore-arch=dav-c310"),
        ("2026-03-27", "--npu-arch=dav-3510"),
    ],
)
def test_the_npu_build_has_its_flags_and_nothing_of_ffts(tmp_path, date, flag):
    cann, shmem = tmp_path / "cann", tmp_path / "shmem"
    script(cann / "bin/bisheng", MOCK_BISHENG % date)
    shutil.copytree(CPU_SOURCES / "include", shmem / "shmem/include")
    kernel, folder = write_kernel(tmp_path, WINDOWED), tmp_path / "out"
    assert ascgen("build", kernel, "--static", "--soc", SOC, "-o", folder).status == 0
    paths = f"-DASCEND_HOME_PATH={cann}", f"-DSHMEM_HOME_PATH={shmem}"
    succeed("cmake", "-S", folder / "kernel", "-B", tmp_path / "build", *paths)
    succeed("cmake", "--build", tmp_path / "build", "--target", "ascgen_kernel_kernel")

    options = (cann / "bin/calls").read_text().split("\n")
    assert {option for option in options if "=dav-" in option} == {flag}
    sources = [path.read_text() for path in folder.glob("kernel/*")]
    assert not [text for text in sources if "ffts" in text.lower()]
