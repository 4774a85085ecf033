"""`ascgen new` and `ascgen doctor`."""

import os
from pathlib import Path

import pytest
from cli.calling import ascgen, script

from ascgen.driver import doctor


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, path",
    [("scale", "scale.py"), ("我的 算子/rms-norm.py", "我的 算子/rms-norm.py")],
)
def test_a_new_kernel_checks_and_builds(name, path):
    assert ascgen("new", name).status == 0
    status, out, err = ascgen("check", path)
    assert (status, err) == (0, "") and "3 cases passed" in out and "proved" in out
    assert ascgen("build", path).status == 0


@pytest.mark.parametrize("pipes", ["MTE2, asc.V", "V, asc.MTE3", "MTE3, asc.MTE2"])
def test_each_of_its_syncs_is_needed_as_it_says(pipes):
    ascgen("new", "k")
    Path("k.py").write_text(
        Path("k.py").read_text().replace(f"asc.sync(asc.{pipes})", "")
    )
    assert "error[pipe-race]" in ascgen("check", "k.py").err


@pytest.mark.parametrize("name", ["mine", "", "3d", "a;b", "for", "np", "random", "a/"])
def test_a_name_that_would_do_harm(name):
    Path("mine.py").write_text("mine")
    assert ascgen("new", name).status == 2
    assert os.listdir() == ["mine.py"] and Path("mine.py").read_text() == "mine"


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no tools, no vendor packages and no device."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(doctor, "_DEVICES", tmp_path)
    for name in "CXX", "ASCEND_HOME_PATH", "SHMEM_HOME_PATH":
        monkeypatch.delenv(name, raising=False)


def test_doctor_names_all_that_is_missing(bare):
    status, out, _ = ascgen("doctor")
    assert status == 0 and "sim: ready" in out and "cpu: not ready" in out
    for what in "a C++ compiler", "CMake 3.16", "make or ninja", "CANN", "a device":
        assert f"  missing: {what}" in out
    assert "SHMEM_HOME_PATH is not set" in out
    assert ascgen("doctor", "--on", "cpu").status == 2


def test_doctor_tries_the_tools(bare, tmp_path, monkeypatch):
    script(tmp_path / "bin/g++", "#!/bin/sh\necho 'error: no c++17' >&2; exit 1\n")
    script(tmp_path / "bin/cmake", "#!/bin/sh\necho cmake version 3.5.1\n")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    out = ascgen("doctor").out
    assert "error: no c++17" in out and "not cmake version 3.5.1" in out
    assert "has no bin/bisheng" in out
    for tool in "g++", "cmake", "ninja", "bisheng":
        script(tmp_path / "bin" / tool, "#!/bin/sh\necho version 3.16.0\n")
    Path("davinci0").touch()
    status, out, _ = ascgen("doctor", "--on", "npu")
    assert status == 0 and "devices: davinci0" in out and "missing" not in out


@pytest.mark.parametrize(
    "call, option, verdict",
    [
        ("put_nbi", "ON", "not for RDMA on shmem, which needs SHMEM 1.3.0 or later"),
        ("quiet", "OFF", "not for RDMA on shmem, which needs SHMEM built with -enable"),
        ("quiet", "ON", "SHMEM is 1.3.0 or later, built with -enable_rdma"),
        ("quiet", None, "check that it was built with -enable_rdma"),
    ],
)
def test_doctor_looks_for_rdma(bare, tmp_path, monkeypatch, call, option, verdict):
    script(tmp_path / "install/shmem/include/shmem.h", "")
    script(tmp_path / "install/shmem/include/device/rdma.h", f"aclshmemx_roce_{call}")
    if option:
        cache = f"//RDMA\nACLSHMEM_RDMA_SUPPORT:BOOL={option}\n"
        script(tmp_path / "build/CMakeCache.txt", cache)
    monkeypatch.setenv("SHMEM_HOME_PATH", str(tmp_path / "install"))
    assert verdict in ascgen("doctor").out


@pytest.mark.native
def test_doctor_accepts_a_real_compiler():
    assert ascgen("doctor", "--on", "cpu").status == 0
