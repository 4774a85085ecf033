"""The folder where ascgen keeps what it can make again."""

from __future__ import annotations

import contextlib
import hashlib
import marshal
import os
import shutil
import stat
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

T = TypeVar("T")

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_dir() -> Path | None:
    """A folder that only this user can write, or None if there can be none.

    What it holds is run, and the folder around it may be shared, as /tmp is.
    """
    user = os.geteuid() if hasattr(os, "geteuid") else None
    try:
        base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        around = Path(os.environ.get("ASCGEN_CACHE") or Path(base, "ascgen"))
        folder = around.expanduser() / ("user" if user is None else f"user-{user}")
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        if user is not None and not _is_private(folder, user):
            if folder.lstat().st_uid != user:
                return None
            shutil.rmtree(folder)  # anyone may have written its entries
            folder.mkdir(0o700)
            if not _is_private(folder, user):  # a file system without modes
                return None
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None


def _is_private(folder: Path, user: int) -> bool:
    facts = folder.lstat()
    is_open = facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISDIR(facts.st_mode) and facts.st_uid == user and not is_open


def cached(name: str, source: object, make: Callable[[], T]) -> T:
    """`make()`, from an earlier run if possible. It depends only on `repr(source)`, and can be marshalled.

    An entry starts with a digest of its source and its data, so one that is damaged, half written
    or in another's place is made again.
    """
    if not (folder := cache_dir()):
        return make()
    key = hashlib.sha256(ascii((sys.version, source)).encode()).digest()
    path = folder / f"{name}-{key[:8].hex()}"
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        digest, data = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if digest == hashlib.sha256(key + data).digest():
            return cast(T, marshal.loads(data))
    data = marshal.dumps(value := make())  # type: ignore[arg-type]
    with contextlib.suppress(OSError):
        path.write_bytes(hashlib.sha256(key + data).digest() + data)
    return value
