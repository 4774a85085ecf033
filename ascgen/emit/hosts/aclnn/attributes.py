"""The attributes that an operator declares: their types, defaults, choices and formulas."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ascgen.emit.hosts.formulas import Formulas
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing, suggestion
from ascgen.ir.scalars import FLOAT, INT, literal, type_of
from ascgen.ir.walk import rewrite
from ascgen.sizes.nodes import Scalar
from ascgen.sizes.solver import Equation

GROUP = "group"  # the value of the attribute that names the HCCL group
# The settings that say more about the attribute that their first value names.
DETAILS = dict.fromkeys(
    "default unset choice integer_choice why ignored".split(), 2
) | {"needs_env": 4}
_IGNORED_KINDS = {"int": INT, "float": FLOAT, "text": None}
SizesByName = Mapping[str, n.Expr]


@dataclass(unsafe_hash=True)
class Attribute:
    name: str
    kind: Scalar | None  # None for a text
    default: int | float | str | None = field(default=None, hash=False)
    choices: tuple[str | int | float, ...] = ()
    why: str | None = None  # there are no other choices
    needs_env: tuple[tuple[str, ...], ...] = ()  # a choice, a variable, and its value
    names_group: bool = field(default=False, hash=False)

    @property
    def given(self) -> n.Var:
        """What the caller has passed. No name of the user's has a dot."""
        return n.Var(f".{self.name}", self.kind or INT)


def declared_attribute(
    declared: n.Program, name: str, value: str, sizes: SizesByName
) -> tuple[Attribute, Equation | None]:
    """With the equation that it gives, unless the kernel never sees it."""
    default, unset, why, ignored = (
        declared.option(key, name) for key in ("default", "unset", "why", "ignored")
    )
    texts, integers, needs_env = (
        [values[1:] for values in declared.values(key) if values[0] == name]
        for key in ("choice", "integer_choice", "needs_env")
    )
    names_group = value == GROUP and GROUP not in sizes and not (texts or ignored)
    has_formula = value != name or unset is not None
    if unset is not None and default is None:
        raise Invalid(f"{name} needs a default for its unset= to stand for")
    if texts and integers:
        raise Invalid(f"the choices of {name} must be all texts, or all integers")
    if (texts and has_formula) or (names_group and unset is not None):
        raise Invalid(f"{name} is a text, so it cannot have a formula")
    if why is not None and not (texts or integers):
        raise Invalid(f"{name} has no choices for its why= to explain")
    for choice, _, _ in needs_env:
        if (choice,) not in texts:
            raise Invalid(f"needs_env names {choice!r}, which is no choice of {name}")
    kind: Scalar | None = type_of(sizes[value]) if value in sizes else INT
    if ignored is not None:
        if has_formula or texts or integers or ignored not in _IGNORED_KINDS:
            raise Invalid(f"{name} is ignored, so it cannot have a formula or choices")
        kind = _IGNORED_KINDS[ignored]
    elif texts or names_group:
        kind = None
    elif kind is FLOAT and (unset is not None or integers):
        raise Invalid(f"{name} is a float, so it cannot have unset= or choices=")
    choices: list[str | int | float] = [text for (text,) in texts]
    choices += [_number(text, INT, f"a choice of {name}") for (text,) in integers]
    attribute = Attribute(
        name, kind, default, tuple(choices), why, tuple(needs_env), names_group
    )
    if kind is not None and default is not None:
        attribute.default = _number(default, kind, f"the default of {name}")
    if choices and attribute.default not in (None, *choices):
        raise Invalid(f"the default of {name} is none of its choices")
    is_only_checked = integers and not has_formula and name not in sizes
    if kind is None or ignored or is_only_checked:
        return attribute, None
    stands_for = None if unset is None else formula_of(unset, sizes)
    formula = sizes.get(value) or formula_of(value, sizes)
    return attribute, equation_of(attribute, formula, stands_for)


def formula_of(source: str, sizes: SizesByName) -> n.Expr:
    if source.isidentifier() and source not in sizes:
        hint = suggestion(source, sizes) or f"there are {listing(list(sizes))}"
        raise Invalid(f"the kernel has no size or scalar called {source}", hint)
    formulas = Formulas({k: INT for k, size in sizes.items() if type_of(size) is INT})
    formula = formulas.number(source)
    return rewrite(formula, lambda e: sizes[e.name] if type(e) is n.Var else e)


def _number(text: str, kind: Scalar, what: str) -> int | float:
    try:
        number = float(text) if kind is FLOAT else int(text)
    except ValueError:
        noun = "a number" if kind is FLOAT else "an integer"
        raise Invalid(f"{what} must be {noun}, not {text!r}") from None
    literal(number)
    return number


def equation_of(
    attribute: Attribute, formula: n.Expr, unset: n.Expr | None
) -> Equation:
    given: n.Expr = attribute.given
    if unset is not None:
        assert isinstance(attribute.default, (int, float))
        is_unset = n.Apply("==", (given, n.Const(attribute.default)))
        given = n.Apply("if", (is_unset, unset, given))
    return Equation(given, formula)
