"""How the CPU build's Context spells the launch of a kernel as a call of its operator."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ascgen.emit.expressions import literal
from ascgen.emit.hosts.aclnn.attributes import Attribute
from ascgen.emit.hosts.aclnn.operands import Operand, data_type
from ascgen.emit.hosts.aclnn.settings import Operator
from ascgen.emit.hosts.aclnn.variant import Variant
from ascgen.emit.hosts.checks import Sizes
from ascgen.emit.hosts.context import ContextCode
from ascgen.emit.names import Names
from ascgen.emit.text import string
from ascgen.ir import nodes as n
from ascgen.ir.scalars import FLOAT
from ascgen.sizes.nodes import RANK, ZERO


class Passed(NamedTuple):
    operand: str
    address: str
    dtype: str
    shape: list[str]
    optional: bool = False


class ContextCall:
    def __init__(
        self, context: ContextCode, operator: Operator, variant: Variant, public: Names
    ) -> None:
        self._context, self._variant, self._public = context, variant, public.of
        self._sizes = Sizes(context.plan.names, self._leaf)
        self._by_variable = {each.given: each for each in operator.attributes}
        operands = {each.name: each for each in (*variant.inputs, *variant.outputs)}
        self.tensors = [
            passed for each in operands.values() for passed in self._passed(each)
        ]
        # The addresses of which a launch may give only one.
        self.exclusive = {
            each.name: [context.of(param.name) for param in each.tensors]
            for each in variant.inputs
            if len(each.tensors) > 1
        }
        self.attributes = {
            public.of(a.name): self._given(a) for a in operator.attributes
        }

    def _leaf(self, leaf: n.Expr) -> str | None:
        match leaf:
            case n.Var() if leaf in self._by_variable:
                return self._given(self._by_variable[leaf])
            case n.Var(name):
                return f"static_cast<int64_t>({self._context.of(name)})"
            case n.Dim(name) if name in self._context.plan.fixed:
                return f"sizes_.{self._context.of(name)}"
        return "rank_" if leaf == RANK else None

    def _passed(self, operand: Operand) -> Iterator[Passed]:
        name, dtype, value = (
            self._public(operand.name),
            data_type(operand.dtype),
            self._sizes.value,
        )
        for param in operand.tensors:
            shape = list(map(value, param.ref.type.shape))
            yield Passed(
                name,
                self._context.of(param.name),
                dtype,
                shape,
                param.optional and operand.optional,
            )
        if not (operand.tensors or operand.optional):
            unused = (ZERO,) if operand.shape is None else operand.shape
            yield Passed(name, "nullptr", dtype, list(map(value, unused)))

    def _given(self, attribute: Attribute) -> str:
        equation = self._variant.values.get(attribute)
        # The kernel sees none of it, unless it has an equation.
        any_value = [*attribute.choices, attribute.default or 0][0]
        if attribute.names_group:
            return "group_"
        if attribute.kind is None:
            return f"std::string({string(str(any_value))})"
        if attribute.kind is FLOAT:
            scalar = equation and equation.formula
            return (
                self._context.of(scalar.name) if isinstance(scalar, n.Var) else "0.0f"
            )
        if attribute in self._variant.dtypes:
            return f"int64_t{{{data_type(self._variant.dtypes[attribute])}}}"
        if equation:
            return f"int64_t{{{self._sizes.value(equation.formula)}}}"
        return f"int64_t{{{literal(int(any_value)).text}}}"
