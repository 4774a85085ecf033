"""Puts files on disk, all of them or none."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ascgen.driver import UsageError


def write(files: Mapping[Path, bytes | None]) -> None:
    """None deletes a file. On a failure, all the files stay as they were."""
    try:
        with contextlib.ExitStack() as folders:
            with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
                staged = {}
                for path, data in files.items():
                    _make_folders(path, folders)
                    staged[path] = _stage(path, data, cleanup)
                for path, scratch in staged.items():
                    undo.callback(_restore, path, scratch)
                    if files[path] is None:
                        path.unlink()
                    else:
                        os.replace(scratch / "new", path)
                undo.pop_all()
            folders.pop_all()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    for path in (path for path, data in files.items() if data is None):
        for folder in path.parents:
            if not _remove_if_empty(folder):
                break


def _make_folders(path: Path, undo: contextlib.ExitStack) -> None:
    """Another build may be making the same folders, and putting its own files there."""
    for folder in reversed(path.parents):
        if not folder.is_dir():
            if folder.is_file():
                raise OSError(errno.ENOTDIR, f"{folder} is not a folder")
            folder.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.rmdir()
        return True
    return False


def _stage(path: Path, data: bytes | None, cleanup: contextlib.ExitStack) -> Path:
    """A folder with the new file and the old one. It is beside `path`, so a rename reaches there."""
    scratch = Path(tempfile.mkdtemp(prefix=".ascgen-", dir=path.parent))
    cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
    if data is not None:
        (scratch / "new").write_bytes(data)
    if os.path.lexists(path):
        shutil.copy2(path, scratch / "old", follow_symlinks=False)
    return scratch


def _restore(path: Path, scratch: Path) -> None:
    if (scratch / "new").exists():  # it was never put in place
        return
    try:
        if os.path.lexists(scratch / "old"):
            os.replace(scratch / "old", path)
        else:
            path.unlink()
    except OSError as error:
        raise UsageError(
            f"a write failed, and {path} could not be put back: {error.strerror}"
        ) from None
