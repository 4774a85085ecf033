"""`ascgen doctor`: what each target needs, and whether this machine has it."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from ascgen import __version__
from ascgen.base.cache import cache_dir
from ascgen.driver.native import NativeError
from ascgen.emit.transports.table import transports_that

_DEVICES = Path("/dev")
_TRIAL = (
    "#include <optional>\n#include <thread>\nint main() { return *std::optional(0); }\n"
)


@dataclass
class Finding:
    target: str
    found: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def need(self, *probes: Callable[[], str]) -> Finding:
        """A probe says what it found, or raises NativeError with what to do."""
        for probe in probes:
            try:
                self.found.append(probe())
            except NativeError as error:
                self.missing.append(str(error))
        return self


def versions() -> str:
    system = f"{platform.system()} {platform.machine()}"
    cache = cache_dir() or "none can be written, so every run compiles anew"
    return f"ascgen {__version__}, Python {platform.python_version()}, {system}\ncache: {cache}"


def examine() -> Iterator[Finding]:
    yield Finding("sim").need(_packages)
    if not sys.platform.startswith("linux"):
        yield from (Finding(each, missing=["Linux"]) for each in ("cpu", "npu"))
        return
    cpu = Finding("cpu").need(_compiler, _cmake, _build_tool)
    yield cpu
    npu = Finding("npu", missing=["the tools of cpu"] if cpu.missing else [])
    npu.need(_bisheng, _devices)
    on_shmem = transports_that(lambda each: each.has_heap)
    for probe, use in (_shmem, on_shmem), (_rdma, "RDMA on shmem"):
        try:
            npu.found.append(probe())
        except NativeError as error:
            npu.found.append(f"not for {use}, which needs {error}")
            break
    yield npu


def _packages() -> str:
    try:
        names = "numpy", "ml_dtypes", "lark", "jinja2", "black", "z3-solver"
        return ", ".join(f"{name} {metadata.version(name)}" for name in names)
    except metadata.PackageNotFoundError as error:
        raise NativeError(f"the package {error.name}: install ascgen again") from None


def _output(*command: str) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NativeError(f"a {command[0]} that runs: {error}") from None
    if done.returncode:
        lines = done.stderr.splitlines() or [f"status {done.returncode}"]
        cause = next((line for line in lines if "rror" in line), lines[0])
        raise NativeError(f"a {command[0]} that works: {cause}")
    return done.stdout.partition("\n")[0]


def _compiler() -> str:
    from ascgen.driver.native.toolchain import compiler_command

    try:
        command = compiler_command()
    except NativeError as error:
        raise NativeError(str(error).replace("no ", "a ", 1)) from None
    flags = " ".join(os.environ.get(name, "") for name in ("CXXFLAGS", "LDFLAGS"))
    with tempfile.TemporaryDirectory(prefix="ascgen-") as folder:
        (source := Path(folder, "trial.cpp")).write_text(_TRIAL)
        build = "-std=c++17", "-pthread", str(source), "-o", f"{folder}/trial"
        _output(*command, *build, *flags.split())
    return _output(*command, "--version")


def _cmake() -> str:
    text = _output("cmake", "--version") if shutil.which("cmake") else ""
    if [int(number) for number in re.findall(r"\d+", text)] < [3, 16]:
        raise NativeError(
            f"CMake 3.16 or later, not {text}" if text else "CMake 3.16 or later"
        )
    return text


def _build_tool() -> str:
    if found := shutil.which("make") or shutil.which("ninja"):
        return found
    raise NativeError("make or ninja")


def _installed(package: str, variable: str, *places: str) -> Path:
    """The first of `places` in the folder that `variable` names."""
    folder = os.environ.get(variable)
    for place in places if folder else ():
        for path in Path(folder or "").glob(place):
            return path
    fault = f"{folder} has no {places[0]}" if folder else f"{variable} is not set"
    raise NativeError(f"{package}: {fault}; source its set_env.sh")


def _bisheng() -> str:
    places = "bin/bisheng", "*/ccec_compiler/bin/bisheng"
    return str(_installed("CANN", "ASCEND_HOME_PATH", *places))


def _shmem() -> str:
    return str(_installed("SHMEM", "SHMEM_HOME_PATH", "shmem/include/shmem.h"))


def _rdma() -> str:
    """SHMEM's version macros say 1.1 in later releases too, so a call of 1.3.0 tells."""
    include = Path(_shmem()).parent
    # An installed library shows no trace of the option. Only its build folder does.
    cache = include / "../../../build/CMakeCache.txt"
    try:
        headers = [path.read_bytes() for path in include.rglob("*.h")]
        options = cache.read_bytes() if cache.is_file() else b""
    except OSError as error:
        raise NativeError(f"a SHMEM that can be read: {error}") from None
    if not any(b"aclshmemx_roce_quiet" in header for header in headers):
        raise NativeError(
            f"SHMEM 1.3.0 or later: {include} has no aclshmemx_roce_quiet"
        )
    option = re.search(rb"(?m)^ACLSHMEM_RDMA_SUPPORT:\w+=(\w*)", options)
    if not option:
        return "RDMA on shmem: SHMEM is 1.3.0 or later; check that it was built with -enable_rdma"
    if option[1].upper() not in (b"ON", b"1", b"TRUE", b"YES"):
        raise NativeError(
            f"SHMEM built with -enable_rdma: it is off in {cache.resolve()}"
        )
    return "RDMA on shmem: SHMEM is 1.3.0 or later, built with -enable_rdma"


def _devices() -> str:
    devices = sorted(_DEVICES.glob("davinci[0-9]*"))
    if usable := [each.name for each in devices if os.access(each, os.R_OK | os.W_OK)]:
        return f"devices: {', '.join(usable)}"
    if devices:
        raise NativeError(f"the right to read and write {devices[0]}")
    raise NativeError(f"a device: there is no {_DEVICES}/davinci0")
