"""One line on the terminal that says how many cases have run."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, TextIO

_ERASE = "\r\x1b[K"


class _Line:
    def __init__(self, terminal: TextIO) -> None:
        self._terminal, self._start = terminal, time.monotonic()
        self.free = True  # no other text has begun the cursor's line

    def erase(self) -> None:
        if self.free:
            self._terminal.write(_ERASE)
            self._terminal.flush()

    def show(self, path: str, done: int, total: int, failed: int, case: str) -> None:
        if not self.free:
            return
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        counts = f"{done} of {total} cases" + (f", {failed} failed" if failed else "")
        text = f"[{minutes}:{seconds:02}] {os.path.basename(path)}: {counts}; {case}"
        columns = os.get_terminal_size(self._terminal.fileno()).columns or 80
        self._terminal.write(_ERASE + _cut(text, columns - 1))
        self._terminal.flush()


def _cut(text: str, cells: int) -> str:
    """A line that wraps cannot be erased."""
    text = "".join(c if c.isprintable() else " " for c in text[:cells])
    for index, char in enumerate(text):
        cells -= 2 if unicodedata.east_asian_width(char) in "WF" else 1
        if cells < 0:
            return text[:index]
    return text


class _Sharing:
    """A stream to the same terminal. What it is given takes the place of the line."""

    def __init__(self, stream: TextIO, line: _Line) -> None:
        self._stream, self._line = stream, line

    def write(self, text: str) -> int:
        if text:
            self._line.erase()
            self._line.free = text.endswith("\n")
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int, int, str], None] | None]:
    """What to tell of each case that starts, or None if nobody is watching."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
    line = _Line(sys.stderr)
    out: Any = _Sharing(sys.stdout, line) if sys.stdout.isatty() else sys.stdout
    err: Any = _Sharing(sys.stderr, line)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            yield line.show
        finally:
            line.erase()
