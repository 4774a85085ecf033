"""Puts generated files on disk, all of them or none."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ascgen.driver.loader import UsageError
from ascgen.emit.files import SIGNATURE

Files = Mapping[Path, str]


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
            for path, text in files.items()
            if not path.is_file()
            or path.read_bytes().replace(b"\r\n", b"\n") != text.encode()
        ]
    except OSError as error:
        raise UsageError(f"{error.filename}: {error.strerror}") from None


def write(files: Files) -> list[Path]:
    """Replaces the files that differ, and gives their paths. On a failure, all stay as they were."""
    changed = differing(files)
    try:
        for path in changed:
            if path.exists() and not _is_ours(path):
                raise UsageError(
                    f"{path} was not written by ascgen; move it, or use another -o"
                )
        with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
            staged = [_stage(path, files[path], cleanup, undo) for path in changed]
            for path, new in zip(changed, staged, strict=True):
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
    return changed


def _stage(
    path: Path, text: str, cleanup: contextlib.ExitStack, undo: contextlib.ExitStack
) -> Path:
    """Writes `text` beside `path`, on the same file system, so that a rename can put it there."""
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir()
            undo.callback(shutil.rmtree, folder, ignore_errors=True)
    scratch = Path(tempfile.mkdtemp(prefix=".ascgen-", dir=path.parent))
    cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
    (scratch / "new").write_bytes(text.encode())
    return scratch / "new"
