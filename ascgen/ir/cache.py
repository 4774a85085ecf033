"""The folder where ascgen keeps what it can make again."""

from __future__ import annotations

import os
from pathlib import Path


def cache_dir() -> Path | None:
    """The user's own cache folder, or None if it cannot be written."""
    try:
        base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(os.environ.get("ASCGEN_CACHE") or Path(base, "ascgen"))
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
