"""Puts files on disk, all of them or none."""

from __future__ import annotations

import contextlib
import errno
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
        head = file.read(4096).removeprefix(b"\xef\xbb\xbf")
    if path.suffix != ".ir":
        return SIGNATURE.encode() in head.split(b"\n")[0]
    # The IR has no banner, so it goes by those of its neighbours.
    neighbours = "CMakeLists.txt", f"{path.stem}_kernel.cpp"
    return head.startswith(b"ascgen ir ") and any(
        _is_ours(path.with_name(name)) for name in neighbours
    )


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
        with contextlib.ExitStack() as folders:
            with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
                staged = {}
                for path, data in files.items():
                    _make_folders(path, folders)
                    staged[path] = _stage(path, data, cleanup)
                for path, scratch in staged.items():
                    undo.callback(_restore, path, scratch)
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


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _stage(path: Path, data: bytes, cleanup: contextlib.ExitStack) -> Path:
    """A folder with the new file and the old one. It is beside `path`, so a rename reaches there."""
    scratch = Path(tempfile.mkdtemp(prefix=".ascgen-", dir=path.parent))
    cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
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
