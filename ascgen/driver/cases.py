"""Runs a kernel's cases, and holds what comes out against what they expect."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ascgen.driver.compare import compare
from ascgen.driver.compiler import Compiled
from ascgen.driver.loader import users_code
from ascgen.driver.simulator import per_rank, rank_count
from ascgen.driver.targets import Found, Target
from ascgen.frontend.functions import Case, CaseMaker, Kernel
from ascgen.ir.diagnostics import (
    CODES,
    Diagnostic,
    HazardError,
    Invalid,
    Label,
    distinct,
)
from ascgen.ops.chips import Chip
from ascgen.sim.launch import Arrays, Binder, Launch, Request

ROUNDS = (
    3  # a flag or a row that is left over shows only if the next launch has other data
)


@dataclass(frozen=True)
class Trial:
    """The launches of one case function, which all run on the same windows."""

    compiled: Compiled
    maker: CaseMaker
    cases: list[Case]
    requests: list[Request]

    @property
    def ranks(self) -> int:
        return len(self.requests[0].values)

    @property
    def hazards(self) -> set[str]:
        """The codes that the cases expect, apart from a failed requirement."""
        return {case.error or "" for case in self.cases} & set(CODES) - {"requirement"}

    def wrong_values(self, index: int, rank: int, outputs: Arrays) -> Found:
        case, expected = self.cases[index], self.requests[index].hints[rank]
        kernel = self.requests[index].variants[0].kernel
        where = f" on rank {rank}" if self.ranks > 1 else ""
        found = []
        for name, wanted in expected.items():
            try:
                compare(name, outputs, wanted, case.rtol, case.atol, where)
            except Invalid as error:
                related = (Label(self.maker.loc, "expected by this case"),)
                diagnostic = Diagnostic(
                    error.code, error.message, kernel.loc, "", related, help=error.help
                )
                found.append((diagnostic, index + 1))
        return found

    def unexpected(self, found: Found, ran: int) -> Found:
        """`found` without the errors that the first `ran` cases expect, plus those they miss."""
        for number, case in enumerate(self.cases[:ran], 1):
            if case.error is not None:
                rest = [
                    (d, at) for d, at in found if at != number or not _is(d, case.error)
                ]
                if len(rest) == len(found):
                    message = f"this case expects the error {case.error!r}, which did not come"
                    rest.append(
                        (Diagnostic("wrong-value", message, self.maker.loc), number)
                    )
                found = rest
        return found

    def labelled(self, found: Found, label: str) -> list[Diagnostic]:
        suffix = f", {label}" if label else ""
        return distinct(
            replace(
                self.compiled.locate(d),
                case=f"{self.maker.label}, launch {number}{suffix}",
            )
            for d, number in sorted(found, key=lambda each: each[1])
        )


def _is(diagnostic: Diagnostic, error: str) -> bool:
    if error in CODES:
        return diagnostic.code == error
    return diagnostic.code == "requirement" and error in diagnostic.message


def run_case(
    compiled: Compiled,
    kernel: Kernel,
    maker: CaseMaker,
    targets: Sequence[Target],
    launched: set[str],
) -> list[Diagnostic] | None:
    """The reports of one case, on the first of `targets` that gives any.

    None if the case expects a hazard, and they cannot find one. The names of the kernels
    that it launches are added to `launched`.
    """
    try:
        trial = prepare(compiled, kernel, maker)
        launched.update(request.variants[0].kernel.name for request in trial.requests)
        launches = bind(trial, targets[0].chip)
    except HazardError as error:
        return [
            replace(compiled.locate(d), case=maker.label) for d in error.diagnostics
        ]
    for target in targets if launches else ():
        if trial.hazards and not target.finds_hazards:
            return None
        if found := trial.labelled(_run(trial, launches, target), target.label):
            return found
    return []


def prepare(compiled: Compiled, kernel: Kernel, maker: CaseMaker) -> Trial:
    rng = np.random.default_rng(zlib.crc32(_seed(maker).encode()))
    cases: list[Case] = []
    with users_code(maker.loc):
        for _ in range(ROUNDS):
            made = maker.function(rng, **maker.params)
            cases += (
                made
                if isinstance(made, Iterable) and not isinstance(made, dict)
                else [made]
            )
    try:
        if not cases or not all(isinstance(case, Case) for case in cases):
            raise Invalid(
                f"{maker.function.__name__} must return an asc.Case, or a list of them"
            )
        ranks = max(rank_count(case.inputs) for case in cases)
        return Trial(
            compiled,
            maker,
            cases,
            [_request(compiled, kernel, c, ranks) for c in cases],
        )
    except Invalid as error:
        raise error.at(maker.loc) from None


def _seed(maker: CaseMaker) -> str:
    """The same in every run: no object's address is part of it."""
    plain = (v for v in maker.params.values() if isinstance(v, (int, float, str)))
    return repr([maker.function.__name__, *plain])


def _request(compiled: Compiled, kernel: Kernel, case: Case, ranks: int) -> Request:
    kernel = case.kernel or kernel
    if kernel not in compiled.kernels:
        raise Invalid(f"{kernel!r} is not a kernel of this file")
    if case.error is not None and not (isinstance(case.error, str) and case.error):
        raise Invalid(
            "error= takes a diagnostic code, or text from the message of an asc.require"
        )
    inputs, dims = per_rank("inputs", case.inputs, ranks), per_rank(
        "dims", case.dims or {}, ranks
    )
    values = [{**a, **b} for a, b in zip(inputs, dims, strict=True)]
    expect = per_rank("expect", case.expect, ranks)
    return Request(compiled.variants(kernel.name), values, case.cores, expect)


def bind(trial: Trial, chip: Chip) -> list[Launch]:
    """The launches of `trial`; none if the host refuses them, and a case expects that."""
    try:
        return Binder(trial.ranks, chip).bind(trial.requests)
    except HazardError as error:
        wanted = (case.error for case in trial.cases if case.error)
        if any(itertools.starmap(_is, itertools.product(error.diagnostics, wanted))):
            return []
        raise


def _run(trial: Trial, launches: Sequence[Launch], target: Target) -> Found:
    wrong: Found = []

    def collect(index: int, rank: int, outputs: Arrays) -> None:
        wrong.extend(trial.wrong_values(index, rank, outputs))

    found, halted = target.run(launches, collect)
    # A hazard shows in whichever launch first meets it, so a case that expects one takes any.
    if trial.hazards & {diagnostic.code for diagnostic, _ in found}:
        return [each for each in found if each[0].code not in trial.hazards]
    ran = max(number for _, number in found) if halted else len(launches)
    # After a hazard, wrong values are only its symptom.
    return trial.unexpected(found, ran) or wrong
