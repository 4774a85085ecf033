"""Keeps the compiled templates between runs: compiling them takes longer than the rest of a small build."""

from __future__ import annotations

import functools
import zlib
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import jinja2

from ascgen.base.cache import cached

# Jinja's options shape the compiled code, and it applies filters to constants as it compiles.
_SETUP = "files.py", "text.py"


@functools.cache
def _compiler() -> tuple[str, list[int]]:
    sources = (Path(__file__).with_name(name).read_bytes() for name in _SETUP)
    return jinja2.__version__, list(map(zlib.crc32, sources))


class CachingLoader(jinja2.FileSystemLoader):
    """Jinja's own cache runs an entry without checking that it is whole."""

    def load(
        self,
        environment: jinja2.Environment,
        name: str,
        globals: MutableMapping[str, Any] | None = None,
    ) -> jinja2.Template:
        text, file, is_current = self.get_source(environment, name)
        code = cached(
            "template",
            (_compiler(), name, file, text),
            lambda: environment.compile(text, name, file),
        )
        globals = {} if globals is None else globals
        return jinja2.Template.from_code(environment, code, globals, is_current)
