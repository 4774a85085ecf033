"""The kernel files that a command's arguments stand for: files, folders and patterns."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ascgen.driver import UsageError
from ascgen.driver.loader import MAX_BYTES
from ascgen.driver.project import LIST
from ascgen.driver.project.kernel_detection import declares_kernels, imports_kernels
from ascgen.ir.diagnostics import listing

_NOT_THE_USERS = "__pycache__", "site-packages", "node_modules"
# A folder with one of these is generated, a virtual environment, or CMake's.
_MARKS = LIST, "pyvenv.cfg", "conda-meta", "CMakeCache.txt"


@dataclass
class Sources:
    """`notes` name the skipped files that the user may have meant."""

    files: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_named(self, path: str) -> None:
        """One of several, as a shell gives them for `*.py`. The loader reports a missing one."""
        if _lacks_kernels(path) and not imports_kernels(Path(path)):
            self.skipped.append(path)
            self.notes.append(f"{path}: skipped, since it has no kernel")
        else:
            self.files.append(path)

    def add_found(self, path: str) -> None:
        """A test or a script may import kernels too, and must not be run."""
        if not _lacks_kernels(path):
            self.files.append(path)
            return
        self.skipped.append(path)
        if imports_kernels(Path(path)):
            self.notes.append(
                f"{path}: skipped, since it only imports kernels; name it to include it"
            )


def sources_of(words: Sequence[str]) -> Sources:
    sources = Sources()
    for word in map(os.path.expanduser, words):
        if is_pattern(word) or os.path.isdir(word):
            if not (found := matches(word)):
                raise UsageError(f"{word}: no .py or .ir file there")
            for path in found:
                sources.add_found(path)
        elif len(words) > 1:
            sources.add_named(word)
        else:
            sources.files.append(word)
    if not sources.files:
        problem = f"no kernel in {listing(words, 'or')}"
        raise UsageError("\n".join([problem, *sources.notes]))
    return sources


def is_pattern(word: str, start: str = "") -> bool:
    exists = os.path.lexists(os.path.join(start, word))
    return bool(re.search(r"[*?[]", word)) and not exists


def matches(word: str, start: str = "") -> list[str]:
    """The .py and .ir files of a pattern, a folder or a file, whose path starts from `start`."""
    pattern = word if is_pattern(word, start) else glob.escape(word)
    # What ** finds below this folder is chosen as a folder's files are.
    top = Path(start, word.partition("**")[0]) if "**" in word else None
    found: list[Path] = []
    for name in glob.glob(pattern, root_dir=start or None, recursive=True):
        path = Path(start, name)
        if not any(top in p.parents and _is_foreign(p) for p in (path, *path.parents)):
            found += _files_in(path) if path.is_dir() else [path]
    return sorted(
        {str(p) for p in found if p.suffix.lower() in MAX_BYTES and p.is_file()}
    )


def _files_in(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"{error.filename}: {error.strerror}")

    for folder, inner, names in os.walk(top, onerror=refuse):
        inner[:] = [name for name in inner if not _is_foreign(Path(folder, name))]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def _is_foreign(folder: Path) -> bool:
    by_name = folder.name.startswith(".") or folder.name in _NOT_THE_USERS
    return by_name or any(os.path.exists(folder / mark) for mark in _MARKS)


def _lacks_kernels(path: str) -> bool:
    is_python = path.lower().endswith(".py") and os.path.isfile(path)
    return is_python and not declares_kernels(Path(path))
