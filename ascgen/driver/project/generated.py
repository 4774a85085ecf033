"""A folder of generated files: which of them a build may replace or delete.

A file with ascgen's banner may be replaced. Each folder has a list of what the last build
wrote, with digests. That covers the files that cannot hold a banner, and only a file that is
still as it was written is ever deleted. The list also says where the folder's source is.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from ascgen.driver import UsageError
from ascgen.driver.project import LIST, relative
from ascgen.driver.project.output import staged_in
from ascgen.emit.names import safe
from ascgen.emit.rendering import SIGNATURE
from ascgen.emit.text import comment

_VERSION = 1
_FIRST_LINE = re.compile(r"ascgen files (\d{1,9})\n")
_BANNER = re.compile(rf"^(//|#) {SIGNATURE} (from|for) ", re.MULTILINE)
_COMMAND = re.compile(rf"{SIGNATURE} from .*: `(ascgen build .*)`\. ".encode())
_COMMENTS = re.compile(r"((//|#).*\n|\n)*.*")  # and the line after them


def licensed(name: str, text: str, header: str) -> str:
    """`text` with `header` as a comment above its banner. Without a banner, it stays as it is."""
    banner = _BANNER.search(text)
    if not (banner and header.strip()):
        return text
    lines = header.strip("\r\n").splitlines()
    if all(re.match(r"//|#|$", line) for line in lines):  # a comment already
        lines = [re.sub(r"^(//|#) ?", "", line) for line in lines]
    lines = comment("\n".join(lines), banner[1])
    # Python takes the first "coding:" in two lines for the file's encoding.
    if name.endswith(".py") and re.search("coding[:=]", "".join(lines[:2])):
        lines.insert(0, "# coding: utf-8")
    above = "\n".join(lines)
    return f"{text[: banner.start()]}{above}\n\n{text[banner.start() :]}"


def _contents(path: Path) -> bytes | None:
    """A checkout's CRLF is no difference."""
    try:
        return path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _text(path: Path) -> str:
    return (_contents(path) or b"").decode("utf-8-sig", "replace")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _has_banner(data: bytes | None) -> bool:
    head = _COMMENTS.match((data or b"").decode("utf-8-sig", "replace"))
    return bool(head and _BANNER.search(head[0]))


def source_of(folder: Path) -> str | None:
    """The file that `folder` was built from, if its list says so."""
    if line := re.search(r'^source (".*")$', _text(folder / LIST), re.MULTILINE):
        with contextlib.suppress(ValueError):
            return relative(os.path.realpath(folder / json.loads(line[1])))
    return None


def _folders_in(out: Path) -> list[Path]:
    return sorted(path.parent for path in out.glob(f"*/{LIST}"))


def orphans(out: Path, built: Sequence[str], skipped: Sequence[str]) -> dict[Path, str]:
    """The folders in `out` that no build would write now, each with the reason.

    `built` are the project's kernel files, and `skipped` its files without kernels.
    """
    stems, found = {Path(path).stem for path in built}, {}
    for folder in (each for each in _folders_in(out) if each.name not in stems):
        if not (source := source_of(folder)):
            found[folder] = "none of the files has its name"
        elif not os.path.exists(source):
            found[folder] = f"its source {source} is gone"
        elif any(os.path.samefile(source, path) for path in skipped):
            found[folder] = f"its source {source} has no kernel"
    return found


def check_stems(paths: Sequence[str], out: Path) -> None:
    """Each file needs a folder of its own in `out`, and names of its own in CMake and C++."""
    folders: dict[str, str] = {}
    targets = {safe(each.name): (each.name, str(each)) for each in _folders_in(out)}
    for path in paths:
        stem = Path(path).stem
        if not re.fullmatch(r"\w[\w .+-]*", stem):
            raise UsageError(
                f"{stem!r} cannot name C++ files; use letters, digits, spaces and _.+-"
            )
        # On macOS and Windows, names that differ in case are one folder.
        if (other := folders.setdefault(stem.casefold(), path)) != path:
            raise UsageError(
                f"{other} and {path} would both be built into {out / stem}"
            )
        owner, other = targets.setdefault(safe(stem), (stem, path))
        if owner != stem:
            raise UsageError(
                f"{other} and {path} would both be ascgen::{safe(stem)} in CMake; "
                "rename or remove one"
            )


class Folder:
    """`files` are what `path` should hold. `source` is the file that they were made from."""

    def __init__(self, path: Path, files: Mapping[Path, bytes], source: str) -> None:
        self.path, self.files, self._source = path, files, source
        self._written = self._read_list()
        self._built_from = source_of(path)

    @property
    def lost_source(self) -> str | None:
        """The file that the folder was built from, if that is gone."""
        source = self._built_from
        return source if source and not os.path.exists(source) else None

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
        source = json.dumps(self._source_from_here(bool(changes)))
        lines = [f"ascgen files {_VERSION}", f"source {source}"] + [
            f"{_digest(data)} {path.relative_to(self.path).as_posix()}"
            for path, data in sorted(self.files.items())
        ]
        listed = "".join(f"{line}\n" for line in lines).encode()
        if _contents(self.path / LIST) != listed:
            if self._written is None and os.path.lexists(self.path / LIST):
                raise _foreign(self.path / LIST)
            changes[self.path / LIST] = listed
        return changes

    def _source_from_here(self, is_changing: bool) -> str:
        """The source for the list. Another file's folder stays that file's, and is not changed."""
        source, other = self._source, self._built_from
        if other and os.path.exists(other) and not os.path.samefile(other, source):
            is_own_copy = Path(source).resolve().parent == self.path.resolve()
            if is_changing and not is_own_copy:
                raise UsageError(
                    f"{self.path} was built from {other}, not from {source}; "
                    "use another -o, rename one file, or delete the folder"
                )
            source = other
        return Path(relative(os.path.realpath(source), self.path.resolve())).as_posix()

    def _read_list(self) -> dict[Path, set[str]] | None:
        """The digests of each file. A merge may have left several, among other lines."""
        # A build that was killed has written some files, and its list is still staged.
        lists = [self.path / LIST, *(each / "new" for each in staged_in(self.path))]
        text = "".join(t for t in map(_text, lists) if _FIRST_LINE.match(t))
        if not (version := _FIRST_LINE.match(text)):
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
