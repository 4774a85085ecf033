"""Puts files on disk, all of them or none."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ascgen.driver import UsageError

_SCRATCH = ".ascgen-"


def write(
    root: Path, files: Mapping[Path, bytes | None], own: Iterable[Path] = ()
) -> None:
    """Changes `files`, which are under `root`. None deletes one. On a failure, all stay as they were.

    Then it removes what a killed write left in `root`, or anywhere under the folders `own`.
    """
    _change(root, files)
    left = [*staged_in(root), *(each for top in own for each in staged_in(top, "**/"))]
    with _locked(root, alone=True) as is_alone:
        dead = left if is_alone else []
    for scratch in dead:
        shutil.rmtree(scratch, ignore_errors=True)
    for path in *dead, *(path for path, data in files.items() if data is None):
        for folder in path.parents:
            if not _remove_if_empty(folder):
                break


def staged_in(folder: Path, where: str = "") -> list[Path]:
    """The folders of `_stage`."""
    found = []
    for path in folder.glob(f"{where}{_SCRATCH}*"):
        with contextlib.suppress(OSError):  # it is a file, or its write has just ended
            named = re.fullmatch(r"[a-z0-9_]{8}", path.name.removeprefix(_SCRATCH))
            if named and set(os.listdir(path)) <= {"new", "old"}:
                found.append(path)
    return found


@contextlib.contextmanager
def _locked(root: Path, alone: bool = False) -> Iterator[bool]:
    """Writes share this lock, and the system frees it when one is killed. It never waits."""
    with contextlib.ExitStack() as stack:
        is_held = False
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                stack.callback(os.close, handle := os.open(root, os.O_RDONLY))
                kind = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
                fcntl.flock(handle, kind | fcntl.LOCK_NB)
                is_held = True
        yield is_held


def _change(root: Path, files: Mapping[Path, bytes | None]) -> None:
    try:
        with contextlib.ExitStack() as folders:
            for path in files:
                _make_folders(path, folders)
            with (
                _locked(root),
                contextlib.ExitStack() as cleanup,
                contextlib.ExitStack() as undo,
            ):
                staged = {}
                for path, data in files.items():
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
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=path.parent))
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
