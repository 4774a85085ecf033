"""A project's `[tool.ascgen]`, in the pyproject.toml that is nearest to a kernel file."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ascgen.driver import UsageError
from ascgen.driver.options import CHOICES
from ascgen.ir.diagnostics import listing, suggestion
from ascgen.ops.chips import CHIPS, find_chip

_TEXT = (str,), "a string"
# Each key's field of Options, its types, and those in words.
_KEYS: dict[str, tuple[str, tuple[type, ...], str]] = {
    "files": ("files", (list,), "a list of paths or patterns"),
    "out": ("folder", *_TEXT),
    "soc": ("soc", *_TEXT),
    "transport": ("transport", *_TEXT),
    "layout": ("layout", *_TEXT),
    "emit": ("emit", *_TEXT),
    "watchdog": ("watchdog", (int, float), "a number of seconds"),
    "jobs": ("jobs", (int,), "a whole number"),
    "strict": ("strict", (bool,), "true or false"),
    "license-header": ("license_header", *_TEXT),
}
_MENTION = re.compile(rb"""tool["' ]*(\.["' ]*ascgen|\])""")


@dataclass(frozen=True)
class Settings:
    """`values` go by the fields of Options. Paths in them start from the working folder."""

    path: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    patterns: Sequence[str] = ()

    def files(self) -> list[str]:
        found: list[str] = []
        folder = os.path.dirname(self.path)
        for pattern in self.patterns:
            names = glob.glob(pattern, root_dir=folder or None, recursive=True)
            if not names:
                raise UsageError(f"{self.path}: no file matches {pattern!r}")
            found += sorted(_beside(self.path, name) for name in names)
        return found


def settings_for(paths: Sequence[str]) -> Settings:
    """Those of the files `paths`, or of the working folder if there are none."""
    folders = {os.path.dirname(os.path.realpath(path)): path for path in paths}
    found = [(_nearest(Path(folder)), path) for folder, path in folders.items()]
    (first, one), *others = found or [(_nearest(Path.cwd()), "")]
    for settings, another in others:
        if settings.path != first.path:
            raise UsageError(
                f"{one} and {another} do not share a [tool.ascgen] "
                f"({first.path or 'none'}, {settings.path or 'none'}); "
                "run ascgen once for each"
            )
    return first


def _nearest(start: Path) -> Settings:
    for folder in start, *start.parents:
        path = folder / "pyproject.toml"
        if os.path.isfile(path) and _MENTION.search(data := path.read_bytes()):
            name = _relative(str(path))
            if (table := _table(data, name)) is not None:
                return _checked(table, name)
        if os.path.exists(folder / ".git"):
            break
    return Settings()


def _relative(path: str) -> str:
    try:
        return os.path.relpath(path)
    except ValueError:  # on another drive
        return path


def _beside(file: str, path: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(file), path))


def _table(data: bytes, path: str) -> Any:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}:{line}: TOML has to be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    return tools.get("ascgen") if isinstance(tools, dict) else None


def _checked(table: Any, path: str) -> Settings:
    if not isinstance(table, dict):
        raise UsageError(f"{path}: tool.ascgen must be a table")
    values = {}
    for key, value in table.items():
        if fault := _fault(key, value):
            raise UsageError(f"{path}: in [tool.ascgen], {fault}")
        values[_KEYS[key][0]] = _beside(path, value) if key == "out" else value
    patterns = values.pop("files", ())
    if layout := values.pop("layout", None):  # it only stands for a transport
        transport = values.setdefault(
            "transport", "hccl" if layout == "aclnn" else "shmem"
        )
        if (layout == "aclnn") != (transport == "hccl"):
            raise UsageError(
                f"{path}: in [tool.ascgen], layout aclnn and transport hccl go only together"
            )
    return Settings(path, values, patterns)


def _fault(key: str, value: Any) -> str:
    if key not in _KEYS:
        hint = suggestion(key, _KEYS) or f"the keys are {listing(list(_KEYS))}"
        return f"there is no key {key}; {hint}"
    name, types, words = _KEYS[key]
    items = value if isinstance(value, list) else [value] * isinstance(value, str)
    if type(value) not in types or not all(
        isinstance(item, str) and "\0" not in item for item in items
    ):
        return f"{key} must be {words}, not {value!r}"
    if name in CHOICES and value not in CHOICES[name]:
        return f"{key} must be {listing(CHOICES[name], 'or')}, not {value!r}"
    if key == "soc" and not find_chip(value):
        return f"soc must be {listing(sorted(CHIPS), 'or')}, not {value!r}"
    if key in ("jobs", "watchdog") and value < 0:
        return f"{key} cannot be negative"
    return ""
