"""The folder that `ascgen run` writes to: which files a run may replace or delete.

Each output has a list of the files that were written for it, with their digests.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ascgen.driver import UsageError

LISTS = ".ascgen-outputs"


def changes(
    folder: Path, outputs: Mapping[str, Mapping[str, bytes]], inputs: Iterable[str]
) -> dict[Path, bytes | None]:
    """The files to write, and None for those to delete. `outputs` has each output's files by name."""
    kept = set(map(os.path.realpath, inputs))
    changed: dict[Path, bytes | None] = {}
    for output, files in outputs.items():
        changed |= _changes_of(folder, output, files, kept)
    return changed


def _changes_of(
    folder: Path, output: str, files: Mapping[str, bytes], inputs: Collection[str]
) -> dict[Path, bytes | None]:
    listed = folder / LISTS / output
    earlier = _as_written(folder, listed)
    for name, data in files.items():
        path = folder / name
        if os.path.realpath(path) in inputs:
            raise UsageError(f"{path} is an input of this run; use another -o")
        is_ours = name in earlier or _digest_at(path) == _digest(data)
        if os.path.lexists(path) and not is_ours:
            raise UsageError(
                f"{path} is not an output of an earlier run; move it, or use another -o"
            )
    stems = {Path(name).stem for name in files}  # the other format of each may stay
    stale = [
        folder / name
        for name in earlier
        if Path(name).stem not in stems
        and os.path.realpath(folder / name) not in inputs
    ]
    # The list goes first and has the old files too, so it is right wherever a kill strikes.
    entries = {*earlier.items(), *((name, _digest(d)) for name, d in files.items())}
    lines = "".join(f"{digest} {name}\n" for name, digest in sorted(entries))
    return {
        listed: lines.encode(),
        **dict.fromkeys(stale),
        **{folder / name: data for name, data in files.items()},
    }


def _as_written(folder: Path, listed: Path) -> dict[str, str]:
    """The digests of the listed files that nobody has changed, by name."""
    text = listed.read_text("utf-8", "replace") if listed.is_file() else ""
    entries = re.findall(r"^([0-9a-f]{64}) ([^/\\:\0\n]+)$", text, re.MULTILINE)
    return {
        name: digest for digest, name in entries if _digest_at(folder / name) == digest
    }


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digest_at(path: Path) -> str | None:
    is_plain = path.is_file() and not path.is_symlink()
    return _digest(path.read_bytes()) if is_plain else None
