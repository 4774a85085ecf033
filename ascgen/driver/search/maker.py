"""Calls the case functions of a try, and binds their launches as the host would."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ascgen.driver.compiled import Compiled
from ascgen.driver.loader import run_again
from ascgen.driver.running import cases
from ascgen.driver.running.case_calls import one_call
from ascgen.driver.running.cases import Trial
from ascgen.driver.search.confinement import Conduct, Endless, confined
from ascgen.driver.search.edges import EdgeGenerator
from ascgen.driver.search.tries import CaseFunction, Reason, Skip, Try
from ascgen.frontend.api.kernels import Case, CaseMaker, Kernel, Rejected, replayed
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError
from ascgen.ir.kernel_usage import Usage
from ascgen.ir.views import byte_size
from ascgen.sim.launch import Binder, Launch
from ascgen.sizes.evaluator import try_evaluate

# What takes about as long as one operation of the interpreter.
_BYTES, _DRAWS, _LINES = 3072, 512, 64
# In operations: a try, a run of the file, and one rank and one core of a launch.
_TRY, _FILE, _RANK, _CORE = 60, 200, 16, 3


class Limits(NamedTuple):
    work: int  # in operations
    lines: int  # of the user's code, in each call


class Digest(NamedTuple):
    scalars: bytes
    rest: bytes


@dataclass
class Made:
    """The launches of a try, and what the case functions did to make them."""

    trial: Trial
    launches: list[Launch]
    lines: int  # of the user's code
    drawn: int
    casts_nan: bool
    singles: set[int]  # the ids of the calls that returned a Case, and no sequence

    @property
    def setup(self) -> int:
        """The work of one run, apart from the kernel's operations."""
        return sum(
            setup_cost(each.code.usage, sizes)
            for each in self.launches
            for sizes in each.sizes
        )

    def arrays(self) -> Iterator[tuple[str, Any]]:
        """Every input and expected output, of every launch and rank."""
        for launch, request in zip(self.launches, self.trial.requests, strict=True):
            for own in (*launch.inputs, *request.hints):
                yield from own.items()

    def digest(self) -> Digest:
        scalars, rest = hashlib.sha1(), hashlib.sha1()
        for launch in self.launches:
            rest.update(repr((launch.code.kernel.symbol, launch.sizes)).encode())
        for name, value in self.arrays():
            array = np.ascontiguousarray(np.ma.filled(value, 0))
            (rest if np.ndim(value) else scalars).update(
                name.encode() + array.tobytes()
            )
        return Digest(scalars.digest(), rest.digest())


def setup_cost(usage: Usage, sizes: dict[str, int]) -> int:
    """The work of one rank's tensors and cores in one launch. Windows are mapped, and cost none."""
    kernel = usage.functions[0]
    assert isinstance(kernel, n.Kernel)
    refs = [param.ref for param in kernel.tensors]
    refs += [stmt.ref for stmt in usage.statements if isinstance(stmt, n.Workspace)]
    size: int = sum(abs(try_evaluate(byte_size(r.type), sizes) or 0) for r in refs)
    return _RANK + _CORE * sizes["cores"] + size // _BYTES


def fixed_sizes(launches: Sequence[Launch]) -> dict[str, object]:
    """What all launches on one set of windows must agree on."""
    fixed: dict[str, object] = {}
    for launch in launches:
        code, sizes = launch.code, launch.sizes[0]
        fixed |= {k: v for k, v in sizes.items() if k in code.program.fixed_sizes}
        fixed |= {
            w.variable: w.ref.type.dtype for w in code.usage.windows if w.variable
        }
    return fixed


def agree(first: dict[str, object], second: dict[str, object]) -> bool:
    return all(first[name] == second[name] for name in first.keys() & second.keys())


@dataclass
class Maker:
    compiled: Compiled
    chip: Chip
    # For each try with one of these, the file runs again, so its state starts anew.
    with_state: set[CaseFunction] = field(default_factory=set)
    work: int = 0  # of all tries so far, in operations

    def make(
        self,
        attempt: Try,
        limits: Limits | None = None,
        warm: bool = False,
        cores: int | None = None,
    ) -> Made:
        """Raises Skip if the case functions give nothing valid.

        If `warm`, a function with state has been called once before. No launch gets over `cores`, if the host allows that.
        """
        first = attempt.calls[0].function
        most = limits and limits.lines * len(attempt.calls)
        generators, singles = [EdgeGenerator(attempt.seed, attempt.edges)], set[int]()
        self.work += _TRY
        conduct = Conduct()
        try:
            with confined(conduct, first.listed[0].loc.file, most):
                given = self._call(attempt, generators, singles, warm)
        except Endless:
            raise Skip(Reason.RAISES, "it does not end") from None
        except Rejected:
            raise Skip(Reason.REJECTED) from None
        except HazardError as error:
            raise Skip(Reason.RAISES, error.diagnostics[0].message) from None
        finally:
            drawn = sum(each.drawn for each in generators)
            # Pythons count lines a little differently, so only the magnitude is charged.
            magnitude = 1 << (conduct.lines // _LINES).bit_length() // 3 * 3
            self.work += drawn // _DRAWS + magnitude
        if len(attempt.variety) > 1:
            self._check_fixed(attempt, given)
        launched = (
            replayed(*given)
            if attempt.graph
            else [case for own in given for case in own]
        )
        trial, launches = self._bound(first, launched)
        if trial.hazards or any(each.error == "wrong-value" for each in launched):
            raise Skip(Reason.EXPECTS_ERROR)
        if cores:
            pairs = zip(launched, launches, strict=True)
            fewer = [replace(case, cores=min(at.cores, cores)) for case, at in pairs]
            with contextlib.suppress(Skip):  # these sizes may need more cores
                trial, launches = self._bound(first, fewer)
        made = Made(trial, launches, conduct.lines, drawn, conduct.casts_nan, singles)
        self.work += (setup := made.setup)
        if limits and 2 * setup > limits.work:
            raise Skip(Reason.TOO_LARGE)
        _check_shapes(made)
        return made

    def _call(
        self,
        attempt: Try,
        generators: list[EdgeGenerator],
        singles: set[int],
        warm: bool,
    ) -> list[list[Case]]:
        """The launches of each call, each with its kernel."""
        first, given = attempt.calls[0].function, []
        has_state = first in self.with_state
        fresh = self._fresh(first) if has_state else None
        if fresh and warm:
            one_call(
                replace(fresh, params=attempt.calls[0].params),
                EdgeGenerator(attempt.seed, None),
            )
        for call in attempt.calls:
            function, params = call
            if attempt.graph and not has_state:  # its data may depend on its scalars
                generators.append(EdgeGenerator(attempt.seed, attempt.edges))
            maker = replace(
                fresh if fresh and function is first else function.listed[0],
                params=params,
            )
            noting = _noting(maker.function, functools.partial(singles.add, id(call)))
            made = one_call(replace(maker, function=noting), generators[-1])
            given.append([self._with_kernel(case, function) for case in made])
        return given

    def _with_kernel(self, case: Any, function: CaseFunction) -> Any:
        if not isinstance(case, Case):
            raise Skip(Reason.RAISES, "it gives no asc.Case")
        if case.error is not None and not function.expects_error:
            raise Skip(Reason.EXPECTS_ERROR)
        kernel = case.kernel or function.kernel
        if function in self.with_state and isinstance(kernel, Kernel):
            namesakes = (k for k in self.compiled.kernels if k.name == kernel.name)
            kernel = next(namesakes, kernel)
        return replace(case, kernel=kernel)

    def _fresh(self, function: CaseFunction) -> CaseMaker:
        """The same case, from another run of its file."""
        self.work += _FILE
        kernel, maker = function.kernel, function.listed[0]
        home = function.home
        # The run adds its cases again to the kernels that the file imports.
        counts = [(each, len(each.cases)) for each in self.compiled.case_owners]
        try:
            names = run_again(home["__file__"], home["__package__"])
        finally:
            for owner, count in counts:
                del owner.cases[count:]
        position = function.position(maker)
        for each in names.values():
            if isinstance(each, Kernel) and each.name == kernel.name:
                if len(each.cases) == len(kernel.cases):
                    return each.cases[position]
        raise Skip(Reason.RAISES, "the kernel's file does not declare it")

    def _bound(
        self, function: CaseFunction, given: list[Case]
    ) -> tuple[Trial, list[Launch]]:
        try:
            maker = function.listed[0]
            trial = cases.assemble(self.compiled, function.kernel, maker, given)
            return trial, Binder(trial.ranks, self.chip).bind(trial.requests)
        except HazardError as error:
            raise Skip(Reason.REFUSED, error.diagnostics[0].message) from None

    def _check_fixed(self, attempt: Try, given: list[list[Case]]) -> None:
        """Among other calls, a call could get another default for a dim than it expects."""
        fixed: dict[str, object] = {}
        for call, own in zip(attempt.calls, given, strict=True):
            sizes = fixed_sizes(self._bound(call.function, own)[1])
            if not agree(fixed, sizes):
                raise Skip(Reason.FIXED_DIM)
            fixed |= sizes


def _noting(function: Callable[..., Any], single: Callable[[], None]) -> Any:
    """`function`, which also calls `single` when it returns one launch."""

    @functools.wraps(function)
    def noting(rng: object, /, **params: object) -> Any:
        if isinstance(made := function(rng, **params), Case):
            single()
        return made

    return noting


def _check_shapes(made: Made) -> None:
    for launch, request in zip(made.launches, made.trial.requests, strict=True):
        refs = {param.name: param.ref for param in launch.code.kernel.tensors}
        for rank, expected in enumerate(request.hints):
            for name, value in expected.items():
                shape = name in refs and launch.layout(refs[name], rank).shape
                if np.shape(value) != shape or np.asarray(value).dtype.kind in "OSUc":
                    raise Skip(Reason.SHAPES, name)
