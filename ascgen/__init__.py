"""ascgen: communication kernels for Ascend NPUs, written in Python.

Use it as `import ascgen as asc`. Names load on first use, so commands start quickly.
"""

from __future__ import annotations

import importlib
import typing

__version__ = "0.1.0"

# The names that are not the front end's, each with its module.
_HOMES = {
    "simulate": "driver.running.simulator",
    "Simulator": "driver.running.simulator",
    "generator": "driver.search.edges",
    "Pipeline": "pipelines.dsl.pipeline",
    "Message": "pipelines.messages",
    "Burst": "pipelines.messages",
}


def _public() -> dict[str, object]:
    names: dict[str, object] = importlib.import_module("ascgen.frontend.names").PUBLIC
    return names


def __getattr__(name: str) -> typing.Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"ascgen.{_HOMES[name]}"), name)
    if name == "__all__":  # a dtype in place of Python's bool would break bool(x)
        return [each for each in __dir__() if each != "bool"]
    if name.startswith("__") or name not in _public():
        raise AttributeError(f"ascgen has no name {name!r}")
    return _public()[name]


def __dir__() -> list[str]:
    return sorted([*_public(), *_HOMES])
