"""Builds emitted code with CMake, for the CPU or the NPU, and keeps the results."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ascgen.ir.cache import cache_dir
from ascgen.native import CPU_SOURCES, NativeError

_KEPT_RUNNERS = 200
_RUNTIME_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(ascgen_runtime LANGUAGES CXX)
add_subdirectory(cpu)
export(TARGETS ascgen_cpu FILE ascgen_cpu.cmake)
"""


def _compiler() -> str:
    wanted = os.environ.get("CXX", "").split()[:1]
    found = next(
        filter(None, map(shutil.which, wanted or ["g++", "c++", "clang++"])), None
    )
    if not found:
        raise NativeError(
            f"no C++ compiler: install {wanted[0] if wanted else 'g++'}, or set CXX"
        )
    return found


def _vendor_paths() -> list[str]:
    """The CMake options that name CANN and SHMEM."""
    options = []
    for variable, package in ("ASCEND_HOME_PATH", "CANN"), ("SHMEM_HOME_PATH", "SHMEM"):
        folder = os.environ.get(variable)
        if not folder or not os.path.isdir(folder):
            problem = f"is {folder}, which is no folder" if folder else "is not set"
            raise NativeError(
                f"--on npu needs {package}, but {variable} {problem}; source its set_env.sh"
            )
        options.append(f"-D{variable}={os.path.realpath(folder)}")
    return options


@functools.cache
def _version(compiler: str) -> str:
    return subprocess.run(
        [compiler, "--version"], capture_output=True, text=True, errors="replace"
    ).stdout


def _key(*parts: object) -> str:
    """Names a build by all that goes into it."""
    settings = [os.environ.get(name) for name in ("CXX", "CXXFLAGS", "LDFLAGS")]
    return hashlib.sha256(
        repr([parts, settings, _version(_compiler())]).encode()
    ).hexdigest()[:24]


def _cmake(*args: object) -> None:
    done = subprocess.run(
        ["cmake", *map(str, args)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = done.stdout.splitlines()
        first = next((i for i, line in enumerate(lines) if "rror" in line), 0)
        raise NativeError(
            "\n".join(["the C++ build failed:", *lines[first : first + 20]])
        )


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _built(folder: Path, files: Mapping[str, str], options: Sequence[str]) -> Path:
    """The build folder of the project `files`. It counts as built only once it is whole."""
    source, build, stamp = folder / "source", folder / "build", folder / "done"
    with _locked(folder):
        if not stamp.exists():
            shutil.rmtree(build, ignore_errors=True)
            for name, text in files.items():
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).write_text(text, encoding="utf-8")
            _cmake("-S", source, "-B", build, *options)
            _cmake("--build", build, "--parallel", min(os.cpu_count() or 1, 4))
        stamp.touch()
    return build


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ascgen-")


def _prune(runners: Path) -> None:
    stamps = []
    for stamp in runners.glob("*/lock"):
        with contextlib.suppress(FileNotFoundError):  # another process is pruning too
            stamps.append((stamp.stat().st_mtime, stamp.parent))
    for _, folder in sorted(stamps)[:-_KEPT_RUNNERS]:
        shutil.rmtree(folder, ignore_errors=True)


def build_runner(files: Mapping[str, str], target: str) -> Path:
    """The program `runner` of the CMake project `files`, for `target`, which is cpu or npu."""
    options = [
        f"-DASCGEN_TARGET={target}",
        *(_vendor_paths() if target == "npu" else []),
    ]
    compiler = [] if os.environ.get("CXX") else [f"-DCMAKE_CXX_COMPILER={_compiler()}"]
    if not (_compiler() and shutil.which("cmake")):
        raise NativeError("no cmake: install CMake 3.16 or later")
    cache = cache_dir() or Path(_scratch().name)
    try:
        if target == "cpu":
            paths = sorted(path for path in CPU_SOURCES.rglob("*") if path.is_file())
            runtime = {
                f"cpu/{p.relative_to(CPU_SOURCES)}": p.read_text("utf-8") for p in paths
            }
            runtime["CMakeLists.txt"] = _RUNTIME_PROJECT
            library = _built(cache / "runtime" / _key(runtime), runtime, compiler)
            options.append(f"-DASCGEN_CPU_EXPORT={library / 'ascgen_cpu.cmake'}")
        build = _built(
            cache / "runners" / _key(files, options), files, options + compiler
        )
        _prune(cache / "runners")
    except OSError as error:
        raise NativeError(f"cannot build in {cache}: {error}") from None
    return build / "runner"
