"""The decorators for kernels and helpers, and a kernel's cases."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace
from numbers import Number
from typing import Any, NoReturn, TypeVar, overload

from ascgen.frontend.api import host_settings
from ascgen.frontend.api.call_site import blame_user, user_line
from ascgen.frontend.api.host_settings import Arg, Attr, Entry, Operand, Perf
from ascgen.frontend.api.sizes import whole_number
from ascgen.frontend.api.source import Source
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir import validation
from ascgen.ir.diagnostics import HazardError, Invalid, Loc

MAX_CASES = 100_000  # of one case function
DEFAULT_CORES = 8

F = TypeVar("F", bound=Callable[..., Any])
PerRank = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Case:
    """One launch, and what it should give.

    `inputs`, `expect` and `dims` are dicts by name, or lists of them, one for each rank.
    `rtol` and `atol` hold for all outputs, or are dicts by name.
    `error` is a diagnostic code that must be reported, or text of an `asc.require` that
    must fail, on exactly `error_ranks` if those are given. With `certain`, it must also fail
    for any other parameters and draws that the search gives the case function.
    `kernel` launches another kernel of the file, and `cores` overrides its default.
    For a kernel with cube cores, `cubes` does.
    """

    inputs: PerRank
    expect: PerRank = field(default_factory=dict)
    dims: PerRank | None = None
    rtol: float | Mapping[str, float] = 0.0
    atol: float | Mapping[str, float] = 0.0
    error: str | None = None
    kernel: Kernel | None = None
    cores: int | None = None
    error_ranks: Sequence[int] | None = None
    certain: bool = False
    cubes: InitVar[int | None] = None

    def __post_init__(self, cubes: int | None) -> None:
        if cubes is not None:
            with blame_user():
                object.__setattr__(self, "cores", _vector_cores(self.cores, cubes))


def _vector_cores(cores: object, cubes: object) -> int:
    if cores is not None:
        raise Invalid(
            "give cores= or cubes=, not both",
            f"each cube core comes with {VECTORS_PER_CUBE} vector cores",
        )
    return validation.cores_of(whole_number(cubes, "cubes"))


@dataclass(frozen=True)
class CaseMaker:
    """A case function, with one combination of its parameters."""

    function: Callable[..., Any]
    params: dict[str, Any]
    loc: Loc
    kept: frozenset[str] = frozenset()  # the parameters that the search may not vary

    @property
    def name(self) -> str:
        """A functools.partial has the name of its function, and a callable object that of its class."""
        function = self.function
        if isinstance(function, functools.partial):
            function = function.func
        return str(getattr(function, "__name__", type(function).__name__))

    @property
    def label(self) -> str:
        params = (
            f"{k}={getattr(v, '__name__', None) or repr(v)}"
            for k, v in self.params.items()
        )
        return f"{self.name}({', '.join(params)})"


class Only(tuple[Any, ...]):
    """What `asc.only` gives."""


def only(*values: Any) -> Only:
    """The values of a case's parameter, which the search keeps as they are listed.

    The parameter also keeps its value from one launch to the next.
    """
    return Only(values)


class Rejected(HazardError):
    """What `asc.assume` raises. Only the search catches it."""


def assume(condition: object) -> None:
    """In a case function: rejects the values that the search has given it, unless `condition` holds."""
    if not condition:
        rejected = Invalid(
            "asc.assume rejects values that are listed for this case",
            "change the listed values or the condition; it is meant for those of the search",
        )
        raise Rejected(rejected.at(user_line()).diagnostics)


def replayed(*calls: Case | Iterable[Case]) -> list[Case]:
    """The launches of several calls of a case function, as a replayed graph would make them.

    Each call has its own tensors, and the scalars of the first.
    """
    made = [[each] if isinstance(each, Case) else list(each) for each in calls]
    pairs = (pair for own in made for pair in zip(own, made[0], strict=False))
    return [replace(a, inputs=_with_scalars(a.inputs, b.inputs)) for a, b in pairs]


def _with_scalars(inputs: Any, first: Any) -> Any:
    if isinstance(inputs, Mapping) and isinstance(first, Mapping):
        return {**inputs, **{k: v for k, v in first.items() if isinstance(v, Number)}}
    ranks = len(first if isinstance(inputs, Mapping) else inputs)
    own, old = ([v] * ranks if isinstance(v, Mapping) else v for v in (inputs, first))
    return [_with_scalars(*pair) for pair in zip(own, old, strict=False)]


def _choices(given: object) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(itertools.islice(given, MAX_CASES + 1))
    return [given]


class CaseOwner:
    """A kernel or a pipeline."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.cases: list[CaseMaker] = []

    @overload
    def case(self, function: F, /) -> F: ...

    @overload
    def case(self, /, **params: Any) -> Callable[[F], F]: ...

    def case(self, function: Any = None, /, **params: Any) -> Any:
        """Registers a function of `rng` and each combination of `params`.

        It returns a Case for a kernel, and Bursts for a pipeline.
        """
        loc, choices = user_line(), list(map(_choices, params.values()))
        if not all(choices):
            raise Invalid("each parameter of a case needs at least one value").at(loc)
        if any(isinstance(value, Only) for each in choices for value in each):
            raise Invalid(
                "asc.only takes the place of the list", "write n=asc.only(1, 2)"
            ).at(loc)
        kept = frozenset(k for k, v in params.items() if isinstance(v, Only))
        if math.prod(map(len, choices)) > MAX_CASES:
            raise Invalid(
                f"these parameters have over {MAX_CASES} combinations",
                "let the case function draw some of them from rng",
            ).at(loc)

        def register(maker: F) -> F:
            if not callable(maker):
                message = "give a case's parameters by name, as in n=[1, 2]"
                raise Invalid(message).at(loc)
            for values in itertools.product(*choices):
                chosen = dict(zip(params, values, strict=True))
                self.cases.append(CaseMaker(maker, chosen, loc, kept))
            return maker

        return register if function is None else register(function)


class Kernel(CaseOwner):
    """What `@asc.kernel` makes of a function."""

    def __init__(
        self,
        source: Source,
        cores: int,
        ranks_per_server: int | None,
        auto_sync: bool,
        has_cubes: bool = False,
        extras: tuple[str, ...] = (),
    ) -> None:
        super().__init__(source.name)
        self.source, self.__doc__ = source, source.function.__doc__
        self.cores, self.ranks_per_server = cores, ranks_per_server
        self.auto_sync, self.has_cubes, self.extras = auto_sync, has_cubes, extras
        self.declared_program: n.Program | None = None
        self.declared_operator: n.Program | None = None

    def program(
        self,
        args: Sequence[str | Arg],
        *,
        device: str = "rank",
        read: Mapping[str, str] | None = None,
        write: Mapping[str, str] | None = None,
        compare: Mapping[str, str] | None = None,
        atol: float = 0.0,
        launches: int | str = 1,
        perf: Perf | None = None,
        success: Sequence[str] = (),
    ) -> None:
        """Declares the command-line program that the build makes around this kernel.

        `read`, `write` and `compare` give a file for each name. Paths and the lines of
        `success` hold formulas in braces, and `device` and `launches` are formulas.
        """
        with blame_user():
            if self.declared_program:
                raise Invalid(f"{self.name} has a program already")
            files = {"read": read or {}, "write": write or {}, "compare": compare or {}}
            plain = {"device": device, "atol": atol, "launches": launches}
            found = host_settings.program_settings(args, files, plain, perf, success)
            self.declared_program = n.Program(self.name, tuple(found), user_line())

    def operator(
        self,
        name: str,
        attrs: Sequence[str | Attr] = (),
        *,
        inputs: Sequence[str | Operand] | None = None,
        outputs: Sequence[str | Operand] | None = None,
        entries: Sequence[Entry] = (),
        capacity: str | None = None,
        all_cores: bool = False,
        replaces: str | None = None,
    ) -> None:
        """Declares the custom operator that `--layout aclnn` makes of this kernel.

        Kernels that give the same `name` become one operator. With `inputs` or `outputs`, the
        declaration is the whole prototype. The fixed dim `capacity` is as large as the group's
        windows allow. With `--drop-in`, the operator takes the name that it `replaces`.
        """
        with blame_user():
            if self.declared_operator:
                raise Invalid(f"{self.name} is an operator already")
            names = {"name": name, "replaces": replaces, "capacity": capacity}
            operands = {"input": inputs, "output": outputs}
            found = host_settings.operator_settings(
                names, attrs, operands, entries, all_cores
            )
            self.declared_operator = n.Program(self.name, tuple(found), user_line())

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise Invalid(
            f"the kernel {self.name} cannot be called from Python",
            f"run it with asc.simulate({self.name}, inputs)",
        ).at(user_line())

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"


@overload
def kernel(
    *,
    cores: int | None = None,
    cubes: int | None = None,
    sync: str = "manual",
    ranks_per_server: int | None = None,
    extras: Sequence[str] = (),
) -> Callable[[Callable[..., Any]], Kernel]: ...


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...


def kernel(
    function: Any = None,
    /,
    *,
    cores: int | None = None,
    cubes: int | None = None,
    sync: str = "manual",
    ranks_per_server: int | None = None,
    extras: Sequence[str] = (),
) -> Any:
    """Makes a function a kernel. It runs on 8 vector cores, or on `cores` of them.

    With `cubes`, it runs on that many cube cores and twice as many vector cores. A launch can override either count.
    `extras` names optional tensors, and dims with a default, that a C++ caller may leave out.
    """
    with blame_user():
        if not isinstance(sync, str) or sync not in ("manual", "auto"):
            raise Invalid(f"there is no sync={sync!r}", 'use "manual" or "auto"')
        if ranks_per_server is not None:
            ranks_per_server = whole_number(ranks_per_server, "ranks_per_server")
        if cubes is not None:
            cores = _vector_cores(cores, cubes)
        count = DEFAULT_CORES if cores is None else whole_number(cores, "cores")
        validation.check_launch(count, ranks_per_server)
        listed = isinstance(extras, (list, tuple))
        if not (listed and all(isinstance(each, str) for each in extras)):
            raise Invalid(f"extras takes a list of names, not {extras!r}")

    def decorate(function: object) -> Kernel:
        source = Source(function, "asc.kernel")
        auto, has_cubes = sync == "auto", cubes is not None
        return Kernel(source, count, ranks_per_server, auto, has_cubes, tuple(extras))

    return decorate if function is None else decorate(function)


class Helper:
    """What `@asc.func` makes of a function."""

    def __init__(self, source: Source) -> None:
        self.source, self.__doc__ = source, source.function.__doc__

    def __call__(self, *args: object, **kwargs: object) -> Any:
        message = f"the helper {self.source.name} can only be called from a kernel"
        raise Invalid(message).at(user_line())


def func(function: Callable[..., Any]) -> Helper:
    """Makes a function a helper: it takes views, events and scalars, and returns scalars."""
    return Helper(Source(function, "asc.func"))
