"""The folder where ascgen keeps what it can make again."""

from __future__ import annotations

import contextlib
import marshal
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

T = TypeVar("T")


def cache_dir(*inside: str) -> Path | None:
    """The user's own cache folder, or one `inside` it; or None if it cannot be written."""
    try:
        base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(os.environ.get("ASCGEN_CACHE") or Path(base, "ascgen"), *inside)
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None


def cached(name: str, source: str, make: Callable[[], T]) -> T:
    """`make()`, which depends only on `source` and can be marshalled, from an earlier run if possible.

    An entry starts with its checksum, so one that is damaged or half written is made again.
    """
    if not (folder := cache_dir()):
        return make()
    path = folder / f"{name}-{marshal.version}-{_checksum(source.encode()).hex()}"
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:4] == _checksum(entry[4:]) and entry[4:]:
            made_of, stored = marshal.loads(entry[4:])
            if made_of == source:
                return cast(T, stored)
    data = marshal.dumps((source, value := make()))  # type: ignore[arg-type]
    with contextlib.suppress(OSError):
        path.write_bytes(_checksum(data) + data)
    return value


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "big")
