"""Puts files on disk, all of them or none."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ascgen.driver.loader import UsageError
from ascgen.emit.files import SIGNATURE

Files = Mapping[Path, bytes]


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4096).lstrip(b"\xef\xbb\xbf")
    if (
        path.suffix == ".ir"
    ):  # its own text has no banner, so it goes by its neighbour's
        return head.startswith(b"ascgen ir ") and _is_ours(
            path.with_name("CMakeLists.txt")
        )
    return SIGNATURE.encode() in head.split(b"\n")[0]


def differing(files: Files) -> list[Path]:
    """The files that are missing or have other contents. A checkout's CRLF is no difference."""
    try:
        return [
            path
            for path, data in files.items()
            if not path.is_file() or path.read_bytes().replace(b"\r\n", b"\n") != data
        ]
    except OSError as error:
        raise UsageError(f"{error.filename}: {error.strerror}") from None


def write_generated(files: Files) -> list[Path]:
    """Replaces the files that differ, and gives their paths. It replaces only ascgen's own."""
    changed = differing(files)
    for path in changed:
        if os.path.lexists(path) and not _is_ours(path):
            raise UsageError(
                f"{path} was not written by ascgen; move it, or use another -o"
            )
    write({path: files[path] for path in changed})
    return changed


def write(files: Files) -> None:
    """On a failure, all the files stay as they were."""
    try:
        with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
            staged = [_stage(path, files[path], cleanup, undo) for path in files]
            for path, new in zip(files, staged, strict=True):
                if path.exists():
                    undo.callback(
                        os.replace, shutil.copy2(path, new.with_name("old")), path
                    )
                else:
                    undo.callback(path.unlink, missing_ok=True)
                os.replace(new, path)
            undo.pop_all()
    except OSError as error:
        raise UsageError(
            f"cannot write {error.filename2 or error.filename or 'the output'}: {error.strerror}"
        ) from None


def _stage(
    path: Path, data: bytes, cleanup: contextlib.ExitStack, undo: contextlib.ExitStack
) -> Path:
    """Writes `data` beside `path`, on the same file system, so that a rename can put it there."""
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir()
            undo.callback(shutil.rmtree, folder, ignore_errors=True)
    scratch = Path(tempfile.mkdtemp(prefix=".ascgen-", dir=path.parent))
    cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
    (scratch / "new").write_bytes(data)
    return scratch / "new"
