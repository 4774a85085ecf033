"""A folder of generated files: which of them a build may replace or delete.

A file with ascgen's banner may be replaced. Each folder has a list of what the last build
wrote, with digests. That covers the files that cannot hold a banner, and only a file that is
still as it was written is ever deleted.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ascgen.driver import UsageError
from ascgen.emit.files import SIGNATURE
from ascgen.emit.text import comment

LIST = ".ascgen-files"
_VERSION = 1
_BANNER = re.compile(rf"^(//|#) {SIGNATURE} (from|for) ", re.MULTILINE)
_COMMAND = re.compile(rf"{SIGNATURE} from .*: `(ascgen build .*)`\. ".encode())
_COMMENTS = re.compile(r"((//|#).*\n|\n)*.*")  # and the line after them


def licensed(text: str, header: str) -> str:
    """`text` with `header` as a comment above its banner. Without a banner, it stays as it is."""
    banner = _BANNER.search(text)
    if not (banner and header.strip()):
        return text
    lines = header.strip("\r\n").splitlines()
    if all(re.match(r"//|#|$", line) for line in lines):  # a comment already
        lines = [re.sub(r"^(//|#) ?", "", line) for line in lines]
    above = "\n".join(comment("\n".join(lines), banner[1]))
    return f"{text[: banner.start()]}{above}\n\n{text[banner.start() :]}"


def _contents(path: Path) -> bytes | None:
    """A checkout's CRLF is no difference."""
    try:
        return path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _has_banner(data: bytes | None) -> bool:
    head = _COMMENTS.match((data or b"").decode("utf-8-sig", "replace"))
    return bool(head and _BANNER.search(head[0]))


class Folder:
    """`files` are what `path` should hold. `source` is the file that they were made from."""

    def __init__(self, path: Path, files: Mapping[Path, bytes], source: str) -> None:
        self.path, self.files, self._source = path, files, source
        self._written = self._read_list()

    def differing(self) -> list[Path]:
        """The files that are missing or have other contents."""
        return [path for path, data in self.files.items() if _contents(path) != data]

    def commands(self) -> tuple[str, str] | None:
        """The commands that the banners name, on disk and in `files`, if they differ."""
        for path in self.differing():
            old = _COMMAND.search(_contents(path) or b"")
            new = _COMMAND.search(self.files[path])
            if old and new and old[1] != new[1]:
                return old[1].decode(errors="replace"), new[1].decode(errors="replace")
        return None

    def left_over(self) -> list[Path]:
        """What an earlier build wrote, nobody has changed, and this one does not need."""
        needed = set(map(os.path.realpath, [*self.files, Path(self._source)]))
        return [
            path
            for path in self._written or ()
            if os.path.realpath(path) not in needed and self._is_as_written(path)
        ]

    def changes(self) -> dict[Path, bytes | None]:
        """The files to write, and None for those to delete."""
        changes: dict[Path, bytes | None] = dict.fromkeys(self.left_over())
        for path in self.differing():
            if os.path.lexists(path) and not self._may_replace(path):
                raise _foreign(path)
            changes[path] = self.files[path]
        lines = [f"ascgen files {_VERSION}"] + [
            f"{_digest(data)} {path.relative_to(self.path).as_posix()}"
            for path, data in sorted(self.files.items())
        ]
        listed = "".join(f"{line}\n" for line in lines).encode()
        if _contents(self.path / LIST) != listed:
            if self._written is None and os.path.lexists(self.path / LIST):
                raise _foreign(self.path / LIST)
            changes[self.path / LIST] = listed
        return changes

    def _read_list(self) -> dict[Path, set[str]] | None:
        """The digests of each file. A merge may have left several, among other lines."""
        text = (_contents(self.path / LIST) or b"").decode("utf-8-sig", "replace")
        if not (version := re.match(r"ascgen files (\d{1,9})\n", text)):
            return None
        if int(version[1]) != _VERSION:
            raise UsageError(
                f"{self.path} was written by a later ascgen; use that, or delete the folder"
            )
        written: dict[Path, set[str]] = {}
        for digest, name in re.findall(r"^([0-9a-f]{16}) ([^\\:\0\n]+)$", text, re.M):
            if not name.startswith("/") and ".." not in PurePosixPath(name).parts:
                written.setdefault(self.path / name, set()).add(digest)
        return written

    def _is_as_written(self, path: Path) -> bool:
        direct = self.path.resolve() / path.relative_to(self.path)
        data = _contents(path) if os.path.realpath(path) == str(direct) else None
        return data is not None and _digest(data) in (self._written or {}).get(path, ())

    def _may_replace(self, path: Path) -> bool:
        if path.is_symlink():
            return False
        data = _contents(path)
        if _has_banner(data) or self._is_as_written(path):
            return True
        if path.suffix != ".ir" or not re.match(
            rb"(\xef\xbb\xbf)?ascgen ir ", data or b""
        ):
            return False
        if self._written is not None:
            return path in self._written
        # The IR has no banner, so in a folder without a list it goes by its neighbours'.
        neighbours = "CMakeLists.txt", f"{path.stem}_kernel.cpp"
        return any(_has_banner(_contents(path.with_name(n))) for n in neighbours)


def _foreign(path: Path) -> UsageError:
    return UsageError(f"{path} was not written by ascgen; move it, or use another -o")
