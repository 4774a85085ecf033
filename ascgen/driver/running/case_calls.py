"""Calls a case function, with a generator that has the same seed in every run."""

from __future__ import annotations

import inspect
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ascgen.driver.loader import users_code
from ascgen.driver.running.large_arrays import copied
from ascgen.frontend.api.kernels import Case, CaseMaker
from ascgen.ir.diagnostics import Invalid

MAX_LAUNCHES = 10_000  # that one call of a case function gives


def one_call(maker: CaseMaker, rng: np.random.Generator) -> list[Any]:
    with users_code(maker.loc):
        return [_snapshot(case) for case in call_case(maker, rng, "launches")]


def call_case(maker: CaseMaker, rng: np.random.Generator, what: str) -> Iterator[Any]:
    """`what` one call of a case function gives: launches or bursts."""
    with users_code(maker.loc):
        _check_parameters(maker)
        for count, each in enumerate(launches_in(maker.function(rng, **maker.params))):
            if count == MAX_LAUNCHES:
                message = f"{maker.name} gives over {MAX_LAUNCHES} {what}"
                raise Invalid(message, "does its loop end?").at(maker.loc)
            yield each


def _check_parameters(maker: CaseMaker) -> None:
    """Python's own words for a forgotten `rng` blame another parameter."""
    function = maker.function
    if not inspect.isfunction(function):
        return
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        signature.bind(None, **maker.params)
    except TypeError:
        name, wanted = function.__name__, ", ".join(["rng", *maker.params])
        raise Invalid(
            f"{name}({', '.join(signature.parameters)}) does not fit its case",
            f"write def {name}({wanted}): a NumPy generator comes first, then the case's parameters",
        ).at(maker.loc) from None


def _snapshot(value: Any) -> Any:
    """`value` as it is now. Nothing runs until the last call, which may refill the same arrays."""
    if isinstance(value, Case):
        inputs, expect, dims = map(_snapshot, (value.inputs, value.expect, value.dims))
        return replace(value, inputs=inputs, expect=expect, dims=dims)
    if isinstance(value, Mapping):
        return {name: _snapshot(each) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_snapshot(each) for each in value]
    return copied(value) if isinstance(value, np.ndarray) else value


def rng_for(maker: CaseMaker) -> np.random.Generator:
    return np.random.default_rng(seed_for(maker))


def seed_for(maker: CaseMaker) -> int:
    """The same in every run: no object's address is part of it."""
    plain = (v for v in maker.params.values() if isinstance(v, (int, float, str)))
    seed = repr([maker.name, *plain])
    return zlib.crc32(seed.encode())


def launches_in(made: Any) -> Iterable[Any]:
    """What a case function gave, which is one launch or several."""
    several = isinstance(made, Iterable) and not isinstance(made, Mapping)
    return made if several else [made]
