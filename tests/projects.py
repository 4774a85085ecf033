"""Builds CMake projects on generated folders, and starts their programs as ranks."""

import os
import socket
import subprocess

from ascgen.driver.native.toolchain import build_runtime
from ascgen.runtime import CPU_SOURCES

# Its headers are not the system's, so their warnings count.
PREBUILT = """set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
if(NOT TARGET ascgen_cpu)
    find_package(Threads REQUIRED)
    include("%s")
endif()
"""
# Optimising the library with sanitizers takes most of a build, and the shared one has both.
QUICK = """string(APPEND CMAKE_CXX_FLAGS " -fno-sanitize=all")
"""


def cmake_build(source, build, own_library=False):
    """The whole run shares one build of the CPU library. A user's project makes its own."""
    build.mkdir(parents=True, exist_ok=True)
    hook = build / "library.cmake"
    if own_library:
        hook.write_text(QUICK)
        options = [f"-DASCGEN_CPU_DIR={CPU_SOURCES}", "-DCMAKE_BUILD_TYPE=None"]
        options.append(f"-DCMAKE_PROJECT_ascgen_cpu_INCLUDE={hook}")
    else:
        hook.write_text(PREBUILT % build_runtime())
        options = [f"-DCMAKE_PROJECT_INCLUDE={hook}"]
    steps = (
        ["-S", source, "-B", build, "-DASCGEN_TARGET=cpu", *options],
        ["--build", build, "--parallel", "2"],
    )
    for step in steps:
        done = subprocess.run(["cmake", *step], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    return build


def run_ranks(program, ranks, *args, cwd=None, **env):
    """The status, stdout and stderr of `program ranks rank address args...`, for each rank."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        options = dict(cwd=cwd, env=os.environ | env, text=True)
        options |= dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        processes = [
            subprocess.Popen(
                list(map(str, [program, ranks, rank, address, *args])), **options
            )
            for rank in range(ranks)
        ]
        try:
            outputs = [process.communicate(timeout=300) for process in processes]
        finally:
            for process in processes:
                process.kill()
    return [
        (p.returncode, *output) for p, output in zip(processes, outputs, strict=True)
    ]
