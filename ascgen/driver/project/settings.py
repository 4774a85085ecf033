"""A project's `[tool.ascgen]`, in the pyproject.toml that is nearest to a kernel file."""

from __future__ import annotations

import difflib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ascgen.driver import UsageError
from ascgen.driver.options import CHOICES, LAYOUTS, Options, layout_fault
from ascgen.driver.project import relative
from ascgen.driver.project.sources import Sources, matches
from ascgen.hw.arch import Chip
from ascgen.hw.chips import DEFAULT_CHIP, find_chip, names_like
from ascgen.ir.diagnostics import listing, suggestion

_TEXT = (str,), "a string"
# Each key's field of Options, its types, and those in words.
_KEYS: dict[str, tuple[str, tuple[type, ...], str]] = {
    "files": ("files", (list,), "a list of paths or patterns"),
    "out": ("folder", *_TEXT),
    "soc": ("soc", *_TEXT),
    "per-file-soc": ("chips", (dict,), "a table of patterns, each with a chip"),
    "transport": ("transport", *_TEXT),
    "layout": ("layout", *_TEXT),
    "emit": ("emit", *_TEXT),
    "drop-in": ("drop_in", (bool,), "true or false"),
    "watchdog": ("watchdog", (int, float), "a number of seconds"),
    "jobs": ("jobs", (int,), "a whole number"),
    "effort": ("effort", (int,), "a whole number"),
    "strict": ("strict", (bool,), "true or false"),
    "license-header": ("license_header", *_TEXT),
}


@dataclass(frozen=True)
class Settings:
    """`values` go by the fields of Options. Paths in them start from the working folder."""

    path: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    patterns: Sequence[str] = ()
    per_file_soc: Mapping[str, str] = field(default_factory=dict)  # by real path

    def files(self) -> list[str]:
        return [name for each in self.patterns for name in _matches(each, self.path)]

    def sources(self) -> Sources:
        """Those of `files` that have kernels."""
        if not self.patterns:
            raise UsageError("name a FILE, or list files under [tool.ascgen]")
        sources = Sources()
        for path in self.files():
            sources.add_named(path)
        if not sources.files:
            raise UsageError(f"{self.path}: none of the files has a kernel")
        return Sources(sources.files, sources.skipped)


def settings_for(paths: Sequence[str]) -> Settings:
    """Those of the files `paths`, or of the working folder if there are none."""
    folders = {os.path.dirname(os.path.realpath(path)): path for path in paths}
    found = [(_nearest(Path(folder)), path) for folder, path in folders.items()]
    (first, one), *others = found or [(_nearest(Path.cwd()), "")]
    chips = dict(first.per_file_soc)
    for settings, another in others:
        chips |= settings.per_file_soc  # which says nothing of the other files
        if settings.path != first.path and (settings.values or first.values):
            raise UsageError(
                f"{one} and {another} do not share a [tool.ascgen] "
                f"({first.path or 'none'}, {settings.path or 'none'}); "
                "run ascgen once for each"
            )
    return replace(first, per_file_soc=chips)


def options_for(path: str) -> Options:
    """What the settings alone give the file `path`."""
    settings = settings_for([path])
    options = Options(**settings.values, per_file_soc=settings.per_file_soc)
    return options.for_file(path)


def chip_for(path: str) -> Chip:
    """That of a command on the file `path`, if it has no --soc."""
    settings = settings_for([path])
    soc = settings.values.get("soc", DEFAULT_CHIP.name)
    return Options(soc, per_file_soc=settings.per_file_soc).for_file(path).chip


def _nearest(start: Path) -> Settings:
    for folder in start, *start.parents:
        path = folder / "pyproject.toml"
        if os.path.isfile(path):
            name = relative(str(path))
            if (table := _table(name)) is not None:
                return _checked(table, name)
        if os.path.exists(folder / ".git"):
            break
    return Settings()


def _table(path: str) -> Any:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}:{line}: TOML has to be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    if near := _near_miss(document):
        raise UsageError(f"{path}: [{near}] is not read; did you mean [tool.ascgen]?")
    tools = document.get("tool")
    return tools.get("ascgen") if isinstance(tools, dict) else None


def _near_miss(document: dict[str, Any]) -> str:
    """The name of a table that was meant to be [tool.ascgen]."""
    for outer, table in document.items():
        if not isinstance(table, dict):
            continue
        if _is_ours(outer.rpartition(".")[2], table):
            return f'"{outer}"' if "." in outer else outer
        for inner, settings in table.items() if _is_near(outer, "tool") else ():
            if (outer, inner) != ("tool", "ascgen") and _is_ours(inner, settings):
                return f"{outer}.{inner}"
    return ""


def _is_ours(name: str, table: Any) -> bool:
    """Another tool may have a similar name, but it has keys of its own."""
    if not (isinstance(table, dict) and _is_near(name, "ascgen")):
        return False
    return name.lower() == "ascgen" or bool(table) and table.keys() <= _KEYS.keys()


def _is_near(word: str, wanted: str) -> bool:
    return bool(difflib.get_close_matches(word.lower(), [wanted], cutoff=0.75))


def _checked(table: Any, path: str) -> Settings:
    if not isinstance(table, dict):
        raise UsageError(f"{path}: tool.ascgen must be a table")
    values = {}
    for key, value in table.items():
        if fault := _fault(key, value):
            raise UsageError(f"{path}: in [tool.ascgen], {fault}")
        values[_KEYS[key][0]] = value
    if "folder" in values:
        folder = os.path.expanduser(values["folder"])
        values["folder"] = os.path.normpath(os.path.join(os.path.dirname(path), folder))
    patterns, chips = values.pop("files", ()), values.pop("chips", {})
    if layout := values.pop("layout", None):  # it only stands for a transport
        transport = values.setdefault("transport", LAYOUTS[layout].transports[0].name)
        if fault := layout_fault(layout, transport, dashes=""):
            raise UsageError(f"{path}: in [tool.ascgen], {fault}")
    return Settings(path, values, patterns, _per_file_soc(chips, path))


def _matches(pattern: str, path: str) -> list[str]:
    names = matches(os.path.expanduser(pattern), os.path.dirname(path))
    if not names:
        raise UsageError(f"{path}: no file matches {pattern!r}")
    return list(map(os.path.normpath, names))


def _per_file_soc(chips: Mapping[str, str], path: str) -> dict[str, str]:
    """A TOML table has no order, so no pattern can win over another."""
    found: dict[str, str] = {}
    for pattern, soc in chips.items():
        for name in _matches(pattern, path):
            other = found.setdefault(os.path.realpath(name), soc)
            if find_chip(other) != find_chip(soc):
                raise UsageError(
                    f"{path}: per-file-soc gives {name} both {other} and {soc}"
                )
    return found


def _fault(key: str, value: Any) -> str:
    if key not in _KEYS:
        hint = suggestion(key, _KEYS) or f"the keys are {listing(list(_KEYS))}"
        return f"there is no key {key}; {hint}"
    name, types, words = _KEYS[key]
    items = value if isinstance(value, list) else [value]
    is_text = all(isinstance(item, str) and "\0" not in item for item in items)
    if type(value) not in types or (type(value) in (str, list) and not is_text):
        return f"{key} must be {words}, not {value!r}"
    if name in CHOICES and value not in CHOICES[name]:
        return f"{key} must be {listing(CHOICES[name], 'or')}, not {value!r}"
    if key == "soc" and not find_chip(value):
        return f"soc must be {listing(names_like(value), 'or')}, not {value!r}"
    for pattern, soc in value.items() if isinstance(value, dict) else ():
        if "\0" in pattern or isinstance(soc, dict):  # as TOML reads kernel.py = "..."
            return f"{key} must be {words}; put quotes around each pattern"
        if fault := _fault("soc", soc):
            return f"for {pattern!r} of {key}, {fault}"
    if key in ("jobs", "effort", "watchdog") and value < 0:
        return f"{key} cannot be negative"
    return ""
