"""The program that runs emitted code, for kernels and pipelines alike: its build, its files and its failures."""

from __future__ import annotations

import contextlib
import re
import struct
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ascgen.driver.native import NativeError, ranks
from ascgen.driver.native.toolchain import build_runner
from ascgen.emit.files import communicator_files
from ascgen.emit.transports.table import Transport
from ascgen.ir.diagnostics import Diagnostic, Label, Loc
from ascgen.ir.types import DTYPES, DType

STEM = "kernels"
_RACE = re.compile(r"(rank \d+, (?:cube )?core .+?): race: (.*)((?:\n  .*)*)")
# One of the two accesses of a race: what it is, the vendor's call, and the line that led there.
_ACCESS = re.compile(r"  (.+?) at (.+?):(\d+)(?:, called from (.+):(\d+))?")


def project(generated: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """The runner's `own` files, around those that a build would write."""
    return {**{f"generated/{name}": text for name, text in generated.items()}, **own}


def build(files: Mapping[str, str], target: str, transport: Transport) -> Path:
    return build_runner(
        files, target, transport.has_heap, communicator_files(transport)
    )


def words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def dtype_word(dtype: DType) -> int:
    """Its value in the host's DType."""
    return 1 + list(DTYPES.values()).index(dtype)


@contextlib.contextmanager
def exchange(scripts: Iterable[Iterable[bytes]], reader: str) -> Iterator[Path]:
    """A folder with each rank's script, and an empty file for its results."""
    try:
        with tempfile.TemporaryDirectory(prefix="ascgen-") as name:
            for rank, script in enumerate(scripts):
                with open(Path(name, f"{rank}.in"), "wb") as file:
                    file.writelines(script)
                Path(name, f"{rank}.out").touch()
            yield Path(name)
    except OSError as error:
        raise NativeError(f"cannot pass the data to {reader}: {error}") from None


def explained(
    failure: ranks.Failure, codes: Mapping[str, str], loc: Loc, place: str
) -> Diagnostic:
    """`codes` go by patterns in the first line. `place` is what the interpreter could name.

    Raises NativeError if the runner could not even start.
    """
    message = failure.message.removeprefix("ascgen-cpu: ").removeprefix("[ERROR] ")
    # A sanitizer's report starts with a rule.
    first, *rest = re.sub(r"\A=+\n", "", message).split("\n")
    if failure.status in (ranks.NO_SETUP, ranks.NOT_LOADED):
        raise NativeError(first)
    if failure.status == ranks.RACE and (report := _RACE.search(message)):
        return _race(report, loc)
    code = next((c for each, c in codes.items() if re.search(each, first)), None)
    if failure.status in (None, ranks.HANG):
        code = "deadlock"
    advice = f"ascgen check runs the same case in the interpreter, which can name the {place}"
    notes = tuple(rest[:12])
    return Diagnostic(code or "wrong-value", first, loc, notes=notes, help=advice)


def _race(report: re.Match[str], loc: Loc) -> Diagnostic:
    """Shows each access at the kernel's line of C++, if the report has that."""
    who, what, details = report.groups()
    related, notes = [], [f"on {who}"]
    for detail in details.splitlines()[1:]:
        if not (access := _ACCESS.fullmatch(detail)):
            notes.append(detail.strip())
            continue
        how, file, line, caller, calling_line = access.groups()
        # An operator has its kernels in a header too, whose own lines say more than its caller.
        if caller and Path(file).name == "ascgen_device.h":
            how += f" at {Path(file).name}:{line}"
            file, line = caller, calling_line
        related.append(Label(Loc(file, int(line)), how))
    advice = "run ascgen check, which names the lines of the kernel; if that passes, the fault is in ascgen"
    label = "in the C++ of this kernel"
    return Diagnostic(
        "pipe-race", what, loc, label, tuple(related), tuple(notes), advice
    )
