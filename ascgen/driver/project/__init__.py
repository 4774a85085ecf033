"""The files of a user's project: its settings, and what the commands write there."""

from __future__ import annotations

import os

# In a generated folder, the list of what the last build wrote.
LIST = ".ascgen-files"


def relative(path: str, start: str | os.PathLike[str] = os.curdir) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:  # on another drive
        return path
