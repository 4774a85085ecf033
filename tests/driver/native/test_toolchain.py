"""The cache of builds, missing tools, and the generated CMake project on the CPU and a mock NPU."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cli.calling import BUMP, ascgen, script, spawn, succeed
from support import write_kernel

from ascgen.driver.native import NativeError, toolchain
from ascgen.runtime import CPU_SOURCES

pytestmark = pytest.mark.native
CMAKE = shutil.which("cmake")
# Only a file that has to do with other ranks needs SHMEM.
WINDOWED = "W = asc.window(asc.i64, 128)\n" + BUMP.replace(
    "    row =", "    W[0] = 1\n    row ="
)


@pytest.fixture(autouse=True)
def kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ASCEND_HOME_PATH", "SHMEM_HOME_PATH", "VIRTUAL_ENV", "CXX":
        monkeypatch.delenv(name, raising=False)
    write_kernel(".", BUMP)


# It notes each build, and makes the products at once. It fails while a file `fail` exists.
MOCK_CMAKE = """#!/bin/sh
[ "$1" = --build ] || exit 0
echo "$2" >> builds
mkdir -p "$2/cpu"
echo code | tee "$2/runner" "$2/ascgen_cpu.cmake" > "$2/cpu/libascgen_cpu.a"
chmod +x "$2/runner"
[ ! -e fail ] || { echo noise; echo "a.cpp:1: error: no"; exit 1; }
"""


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Builds a runner with a mock CMake and a cache of its own. Gives what had to be built."""
    script(tmp_path / "bin/cmake", MOCK_CMAKE)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("ASCGEN_CACHE", "my cache")

    def builds(text="a", target="cpu"):
        Path("builds").write_text("")
        runner = toolchain.build_runner({"a.cpp": text}, target)
        assert runner.is_absolute() and runner.exists()
        return [
            Path(line).parts[-3] for line in Path("builds").read_text().splitlines()
        ]

    return builds


def test_a_build_is_reused_until_its_source_changes(builds):
    assert builds() == ["runtime", "runners"]
    assert builds() == []
    assert builds("b") == ["runners"]
    assert builds() == []


@pytest.mark.parametrize("name, value", [("CXXFLAGS", "-O3"), ("LDFLAGS", "-s")])
def test_other_flags_build_everything_again(builds, monkeypatch, name, value):
    builds()
    monkeypatch.setenv(name, value)
    assert builds() == ["runtime", "runners"]


def test_an_upgraded_compiler_behind_a_launcher_builds_everything_again(
    builds, tmp_path, monkeypatch
):
    monkeypatch.setenv("CXX", "env mock++")
    for version in "1", "2":
        script(tmp_path / "bin/mock++", f"#!/bin/sh\necho {version}\n")
        assert builds() == ["runtime", "runners"]


def test_a_changed_runtime_builds_everything_again(builds, tmp_path, monkeypatch):
    monkeypatch.setattr(
        toolchain, "CPU_SOURCES", shutil.copytree(CPU_SOURCES, tmp_path / "cpu")
    )
    builds()
    (tmp_path / "cpu/include/shmem.h").write_text("// changed")
    assert builds() == ["runtime", "runners"]


def test_a_moved_cache_builds_everything_again(builds, monkeypatch):
    builds()
    os.rename("my cache", "moved")
    monkeypatch.setenv("ASCGEN_CACHE", "moved")
    assert builds() == ["runtime", "runners"]


def test_an_upgraded_toolkit_builds_the_runner_again(builds, tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    monkeypatch.setenv("SHMEM_HOME_PATH", str(tmp_path))
    for release in "8.1", "9.0.0":
        script(tmp_path / "bin/bisheng", release)
        assert builds(target="npu") == ["runners"]
        assert builds(target="npu") == []


def test_a_failed_or_deleted_build_is_not_trusted(builds):
    builds()
    Path("fail").touch()
    with pytest.raises(
        NativeError, match="^the C.. build failed:\na.cpp:1: error: no$"
    ):
        builds("b")
    os.remove("fail")
    assert builds("b") == ["runners"]
    for runner in Path("my cache").glob("*/runners/*/build/runner"):
        runner.unlink()
    assert builds("b") == ["runners"]


DAMAGE = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "flipped": lambda path: path.write_bytes(
        bytes([path.read_bytes()[0] ^ 1]) + path.read_bytes()[1:]
    ),
    "mode": lambda path: path.chmod(0o400),
}


@pytest.mark.parametrize(
    "pattern, damage",
    [
        ("runners/*/build/runner", "cut"),
        ("runners/*/build/runner", "flipped"),
        ("runners/*/build/runner", "mode"),
        ("runners/*/done", "cut"),
        ("runtime/*/build/cpu/libascgen_cpu.a", "flipped"),
        ("runtime/*/build/ascgen_cpu.cmake", "cut"),
        ("runtime/*/source/cpu/include/shmem.h", "flipped"),
    ],
)
def test_a_damaged_build_is_made_again(builds, pattern, damage):
    builds()
    [path] = Path("my cache").glob(f"*/{pattern}")
    whole = path.read_bytes(), path.stat().st_mode
    DAMAGE[damage](path)
    assert builds() == [pattern.partition("/")[0]]
    assert (path.read_bytes(), path.stat().st_mode) == whole
    assert builds() == []


def test_processes_that_want_the_same_build_make_it_once(builds):
    code = "from ascgen.driver.native.toolchain import *; print(build_runner({'a.cpp': 'a'}, 'cpu'))"
    with ThreadPoolExecutor() as pool:
        outs = set(
            pool.map(lambda _: succeed(sys.executable, "-c", code).out, range(3))
        )
    assert len(outs) == 1
    assert len(Path("builds").read_text().splitlines()) == 2
    assert builds() == []


def test_the_builds_used_longest_ago_are_dropped(builds, monkeypatch):
    monkeypatch.setitem(toolchain._KEPT, "runners", 2)
    builds("a"), builds("b")
    for lock in Path("my cache").glob("*/runners/*/lock"):
        os.utime(lock, (5, 5))
    builds("a"), builds("c")
    assert (builds("a"), builds("b")) == ([], ["runners"])


@pytest.mark.parametrize(
    "tools, line",
    [
        ("cmake make", "no C++ compiler: install g++, or set CXX"),
        ("c++ make", "no cmake: install CMake 3.16 or later"),
        ("c++ cmake", "no build tool: install make or ninja"),
    ],
)
def test_a_missing_tool_is_one_line(tmp_path, monkeypatch, tools, line):
    for tool in tools.split():
        script(tmp_path / "bin" / tool, "#!/bin/sh\n")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert ascgen("test", "kernel.py", "--on", "cpu") == (2, "", f"ascgen: {line}\n")


def test_the_npu_says_which_package_it_lacks(tmp_path, monkeypatch):
    write_kernel(".", WINDOWED)

    def problem():
        status, out, err = ascgen("test", "kernel.py", "--on", "npu")
        assert (status, out, err.count("\n")) == (2, "", 1)
        return err

    assert "needs CANN, but ASCEND_HOME_PATH is not set" in problem()
    monkeypatch.setenv("ASCEND_HOME_PATH", "none")
    assert "ASCEND_HOME_PATH is none, which is no folder" in problem()
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    assert "needs SHMEM, but SHMEM_HOME_PATH is not set" in problem()


MOCK_BISHENG = """#!/bin/sh
[ "$1" != -v ] || { echo "%sT10:00:00+08:00 clang version 15.0.5" >&2; exit; }
printf '%%s\\n' "$@" "" >> "$(dirname "$0")/calls"
while [ "$1" != -o ]; do shift; done
touch "$2"
"""
OLD_FLAGS = {"-xcce", "--cce-aicore-arch=dav-c220"}
NEW_FLAGS = {"-xasc", "--npu-arch=dav-2201"}


@pytest.mark.parametrize(
    "date, flags, others",
    [("2026-03-26", OLD_FLAGS, NEW_FLAGS), ("2026-03-27", NEW_FLAGS, OLD_FLAGS)],
)
def test_the_npu_build_drives_bisheng(tmp_path, monkeypatch, date, flags, others):
    write_kernel(".", WINDOWED)
    cann, shmem = tmp_path / "the cann", tmp_path / "the shmem"
    script(cann / "bin/bisheng", MOCK_BISHENG % date)
    shutil.copytree(CPU_SOURCES / "include", shmem / "shmem/include")
    assert ascgen("build", "kernel.py").status == 0
    configure = CMAKE, "-S", "generated/kernel", "-B", "build"

    # Each attempt goes on in the folder where the one before it failed.
    err = " ".join(spawn(*configure).err.split())
    assert "No bisheng compiler" in err and "use -DASCGEN_TARGET=cpu" in err
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann))
    assert "No SHMEM" in spawn(*configure).err
    monkeypatch.setenv("SHMEM_HOME_PATH", str(shmem))
    succeed(*configure)
    succeed(CMAKE, "--build", "build", "--target", "ascgen_kernel_kernel")

    calls = (cann / "bin/calls").read_text().strip().split("\n\n")
    compiling, linking = (set(call.split("\n")) for call in calls)
    source = str(tmp_path / "generated/kernel/kernel_kernel.cpp")
    assert (
        flags | {"--cce-auto-sync=off", source, f"-I{shmem}/shmem/include"} <= compiling
    )
    assert not others & compiling
    assert {"--cce-fatobj-link", "-shared", f"-L{cann}/lib64"} <= linking


# It compiles as the CPU build does. The mock libshmem.so holds ACL and all the rest.
WORKING_BISHENG = """#!/bin/sh
[ "$1" != -v ] || exit 0
for word; do
    shift
    case "$word" in -xcce|--cce-*|-mllvm|-cce-*|-O2|-Wno-*) ;; *) set -- "$@" "$word" ;; esac
done
exec c++ -DASCENDC_CPU_DEBUG=1 -Wno-attributes "$@"
"""


def test_cases_run_on_an_npu_that_is_the_cpu_build_in_disguise(tmp_path, monkeypatch):
    cann, shmem = tmp_path / "cann", tmp_path / "shmem"
    script(cann / "bin/bisheng", WORKING_BISHENG)
    (cann / "lib64").mkdir()
    for name in "runtime ascendcl tiling_api platform c_sec nnopbase".split():
        (cann / f"lib64/lib{name}.a").write_text("!<arch>\n")
    shutil.copytree(CPU_SOURCES / "include", shmem / "include")
    (shmem / "lib").mkdir()
    runtime = toolchain.build_runtime().parent / "cpu/libascgen_cpu.a"
    whole = "-Wl,--whole-archive", runtime, "-Wl,--no-whole-archive"
    succeed("c++", "-shared", *whole, "-o", shmem / "lib/libshmem.so")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann))
    monkeypatch.setenv("SHMEM_HOME_PATH", str(tmp_path))
    monkeypatch.setenv("ASCGEN_CACHE", "我的 cache")
    write_kernel(".", WINDOWED.replace("x + 1", "x + (1 if n == 3 else 2)"))
    status, out, err = ascgen("test", "kernel.py", "--on", "npu")
    assert (status, out) == (1, "kernel.py: 1 of 2 cases failed\n"), err
    assert "case: counting(n=9), launch 1, on the NPU" in err


def mock_cann(tmp_path, monkeypatch):
    """A CANN that is the CPU build in disguise, and no SHMEM."""
    cann = tmp_path / "cann"
    script(cann / "bin/bisheng", WORKING_BISHENG)
    shutil.copytree(CPU_SOURCES / "include", cann / "include")
    (cann / "include/shmem.h").unlink()
    (cann / "lib64").mkdir()
    for name in "ascendcl tiling_api platform c_sec nnopbase".split():
        (cann / f"lib64/lib{name}.a").write_text("!<arch>\n")
    runtime = toolchain.build_runtime().parent / "cpu/libascgen_cpu.a"
    whole = "-Wl,--whole-archive", runtime, "-Wl,--no-whole-archive"
    succeed("c++", "-shared", *whole, "-o", cann / "lib64/libruntime.so")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann))
    monkeypatch.delenv("SHMEM_HOME_PATH", raising=False)


def test_a_file_with_no_ranks_runs_on_an_npu_that_has_cann_alone(tmp_path, monkeypatch):
    mock_cann(tmp_path, monkeypatch)
    status, out, err = ascgen("test", "kernel.py", "--on", "npu")
    assert (status, out) == (0, "kernel.py: 2 cases passed\n"), err


def test_the_cpu_build_finds_ascgen_in_the_projects_venv(tmp_path, monkeypatch):
    assert ascgen("build", "kernel.py").status == 0
    path = os.environ["PATH"].split(":")
    monkeypatch.setenv(
        "PATH", ":".join(p for p in path if not Path(p, "ascgen").exists())
    )
    # Nor may CMake find one that is installed on this machine.
    isolated = "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF"
    configure = CMAKE, "-B", "build", "-DASCGEN_TARGET=cpu", isolated
    status, _, err = spawn(*configure, cwd="generated/kernel")
    assert status and "Put ascgen on PATH, or set -DASCGEN_CPU_DIR" in err

    script(
        tmp_path / ".venv/bin/ascgen",
        f'#!/bin/sh\nexec "{sys.executable}" -m ascgen "$@"\n',
    )
    succeed(*configure, cwd="generated/kernel")
    shutil.rmtree(".venv")
    succeed(*configure, cwd="generated/kernel")
    assert Path("generated/kernel/build/ascgen_cpu").is_dir()


PROJECT = """cmake_minimum_required(VERSION 3.16)
project(both LANGUAGES CXX)
find_package(Threads REQUIRED)
include("%s")
add_subdirectory("生 成/kernel")
add_subdirectory("生 成/other one")
add_executable(both both.cpp)
target_link_libraries(both ascgen::kernel ascgen::other_one)
"""
BOTH = r"""#include <cstdio>
#include "kernel_host.h"
#include "other one_host.h"
int main()
{
    size_t a = 1, b = 1;
    const bool ok = ascgen::kernel::Context::WindowBytes({}, 2, &a).ok() &&
        ascgen::other_one::Context::WindowBytes({}, 2, &b).ok();
    std::printf("%d %zu %zu", ok, a, b);
}
"""


def test_two_generated_folders_in_one_project():
    other = write_kernel(".", WINDOWED, "other one.py")
    assert ascgen("build", "kernel.py", other, "-o", "生 成").status == 0
    Path("CMakeLists.txt").write_text(PROJECT % toolchain.build_runtime(), "utf-8")
    Path("both.cpp").write_text(BOTH)
    succeed(CMAKE, "-B", "build", "-DASCGEN_TARGET=cpu")
    succeed(CMAKE, "--build", "build", "--parallel", 2)
    assert succeed("build/both").out == "1 0 1024"
