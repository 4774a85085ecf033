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

from ascgen.base.cache import cache_dir
from ascgen.driver.native import NativeError
from ascgen.runtime import CPU_SOURCES

_KEPT = {"runners": 200, "runtime": 20}
# A new release in the same folder changes some of these.
_VENDOR_FILES = "bin/bisheng", "*/ccec_compiler/bin/bisheng", "shmem/lib/*"
_RUNTIME_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(ascgen_runtime LANGUAGES CXX)
add_subdirectory(cpu)
export(TARGETS ascgen_cpu FILE ascgen_cpu.cmake)
"""
_COMM_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(ascgen_communicator LANGUAGES CXX)
find_package(Threads REQUIRED)
include("${ASCGEN_CPU_EXPORT}")
add_subdirectory(comm)
export(TARGETS ascgen_comm FILE ascgen_comm.cmake)
"""


def compiler_command() -> tuple[str, ...]:
    """CXX may hold a launcher or options as well."""
    first, *rest = os.environ.get("CXX", "").split() or [""]
    for name in [first] if first else ["g++", "c++", "clang++"]:
        if found := shutil.which(name):
            return found, *rest
    raise NativeError(f"no C++ compiler: install {first or 'g++'}, or set CXX")


def _tools() -> list[str]:
    """The CMake options that name the compiler and the build tool."""
    compiler = compiler_command()[0]
    options = [] if os.environ.get("CXX") else [f"-DCMAKE_CXX_COMPILER={compiler}"]
    if not shutil.which("cmake"):
        raise NativeError("no cmake: install CMake 3.16 or later")
    for tool, generator in ("make", "Unix Makefiles"), ("ninja", "Ninja"):
        if shutil.which(tool):
            return [*options, f"-G{generator}"]
    raise NativeError("no build tool: install make or ninja")


def _vendor_folders(shmem: bool) -> dict[str, Path]:
    """CANN and SHMEM, by their variables."""
    folders, needed = {}, {"ASCEND_HOME_PATH": "CANN"}
    if shmem:
        needed["SHMEM_HOME_PATH"] = "SHMEM"
    for variable, package in needed.items():
        folder = os.environ.get(variable)
        if not folder or not os.path.isdir(folder):
            problem = f"is {folder}, which is no folder" if folder else "is not set"
            raise NativeError(
                f"--on npu needs {package}, but {variable} {problem}; source its set_env.sh"
            )
        folders[variable] = Path(folder).resolve()
    return folders


def _release(folder: Path) -> list[tuple[int, int]]:
    paths = sorted(path for each in _VENDOR_FILES for path in folder.glob(each))
    facts = [path.stat() for path in paths if path.exists()]
    return [(each.st_mtime_ns, each.st_size) for each in facts]


def _key(*parts: object) -> str:
    """Names a build by all that goes into it."""
    settings = [os.environ.get(name) for name in ("CXX", "CXXFLAGS", "LDFLAGS")]
    version = subprocess.run(
        [*compiler_command(), "--version"], capture_output=True
    ).stdout
    return hashlib.sha256(repr([parts, settings, version]).encode()).hexdigest()[:24]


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


def _digest(*folders: Path) -> bytes:
    """Of a build's products, and of its sources: other builds include their headers."""
    digest = hashlib.sha256()
    for top in folders:
        for folder, inner, names in os.walk(top):
            inner[:] = sorted(set(inner) - {"CMakeFiles"})  # used only while building
            for path in (Path(folder, name) for name in sorted(names)):
                facts = path.stat()
                digest.update(ascii((str(path), facts.st_mode, facts.st_size)).encode())
                digest.update(path.read_bytes())
    return digest.digest()


def _is_whole(stamp: Path, *folders: Path) -> bool:
    try:
        return stamp.read_bytes() == _digest(*folders)
    except OSError:
        return False


def _build(folder: Path, files: Mapping[str, str], options: Sequence[str]) -> Path:
    """The build folder of the project `files`. One that is not as it was left is made again."""
    source, build, stamp = folder / "source", folder / "build", folder / "done"
    with _locked(folder):
        if not _is_whole(stamp, source, build):
            stamp.unlink(missing_ok=True)
            for each in source, build:
                shutil.rmtree(each, ignore_errors=True)
            for name, text in files.items():
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).write_text(text, encoding="utf-8")
            _cmake("-S", source, "-B", build, *options)
            _cmake("--build", build, "--parallel", min(os.cpu_count() or 1, 4))
            stamp.write_bytes(_digest(source, build))
    _prune(folder.parent)
    return build


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ascgen-")


def _prune(builds: Path) -> None:
    """Keeps those that were used last."""
    stamps = []
    for stamp in builds.glob("*/lock"):
        with contextlib.suppress(FileNotFoundError):  # another process is pruning too
            stamps.append((stamp.stat().st_mtime, stamp.parent))
    for _, folder in sorted(stamps)[: -_KEPT[builds.name]]:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _cache() -> Iterator[Path]:
    cache = (cache_dir() or Path(_scratch().name)).resolve()
    try:
        yield cache
    except OSError as error:
        raise NativeError(f"cannot build in {cache}: {error}") from None


def build_runtime() -> Path:
    """The CMake file that imports the CPU build's library as `ascgen_cpu`."""
    tools, files = _tools(), {"CMakeLists.txt": _RUNTIME_PROJECT}
    with _cache() as cache:
        for path in sorted(filter(Path.is_file, CPU_SOURCES.rglob("*"))):
            if path.suffix in (".h", ".cpp", ".txt"):
                files[f"cpu/{path.relative_to(CPU_SOURCES)}"] = path.read_text("utf-8")
        # That file has absolute paths, so it is of no use in a cache that has moved.
        folder = cache / "runtime" / _key(files, str(cache))
        return _build(folder, files, tools) / "ascgen_cpu.cmake"


def build_communicator(files: Mapping[str, str]) -> Path:
    """The CMake file that imports `ascgen_comm`, built for the CPU from `files` in comm/."""
    options = [f"-DASCGEN_CPU_EXPORT={build_runtime()}", *_tools()]
    files = {**files, "CMakeLists.txt": _COMM_PROJECT}
    with _cache() as cache:
        folder = cache / "runtime" / _key(files, options)
        return _build(folder, files, options) / "ascgen_comm.cmake"


def build_runner(
    files: Mapping[str, str],
    target: str,
    shmem: bool = True,
    comm: Mapping[str, str] | None = None,
) -> Path:
    """The program `runner` of the CMake project `files`, for `target`, which is cpu or npu.

    All runners share one build of `comm`, the communicator's files.
    """
    if target == "cpu":
        paths = {"ASCGEN_CPU_EXPORT": build_runtime()}
        if comm:
            paths["ASCGEN_SUPPORT_EXPORT"] = build_communicator(comm)
    else:
        paths = _vendor_folders(shmem)
    options = [f"-D{k}={v}" for k, v in {"ASCGEN_TARGET": target, **paths}.items()]
    options += _tools()
    with _cache() as cache:
        key = _key(files, options, [_release(path) for path in paths.values()])
        return _build(cache / "runners" / key, files, options) / "runner"
