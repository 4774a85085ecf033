"""Keeps the compiled templates between runs: compiling them takes longer than the rest of a small build."""

from __future__ import annotations

import contextlib

import jinja2
from jinja2.bccache import Bucket

from ascgen import __version__
from ascgen.base.cache import cache_dir


class _Forgiving(jinja2.FileSystemBytecodeCache):
    """A damaged entry or a full disk costs only time. Jinja checks an entry against its source."""

    def load_bytecode(self, bucket: Bucket) -> None:
        try:
            super().load_bytecode(bucket)
        except Exception:  # unpickling can raise anything
            bucket.reset()

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            super().dump_bytecode(bucket)


def template_cache() -> jinja2.BytecodeCache | None:
    folder = cache_dir(f"templates-{__version__}-{jinja2.__version__}")
    return _Forgiving(str(folder), "%s") if folder else None
