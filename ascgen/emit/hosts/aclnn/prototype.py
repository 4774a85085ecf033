"""An operator as C++: its prototype, the checks that all its kernels share, and its arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ascgen.emit.expressions import literal
from ascgen.emit.hosts.aclnn.attributes import Attribute
from ascgen.emit.hosts.aclnn.operands import Operand, data_type
from ascgen.emit.hosts.aclnn.settings import Operator
from ascgen.emit.hosts.aclnn.tiling import VariantCode
from ascgen.emit.hosts.checks import Condition
from ascgen.emit.hosts.context import ContextCode
from ascgen.emit.names import Names
from ascgen.emit.text import string
from ascgen.ir.diagnostics import listing
from ascgen.ir.scalars import FLOAT, INT

# What the vendor's generated entries and scripts call their own arguments.
_THEIRS = frozenset("executor workspace_size kernel_name impl_mode".split())
# For each kind of attribute: its C++ type, the method of our Reader, and that of the vendor's OpDef.
_KINDS = {
    INT: ("int64_t", "Int", "Int"),
    FLOAT: ("float", "Float", "Float"),
    None: ("std::string", "Text", "String"),
}


class Port(NamedTuple):
    """An input or an output of the prototype."""

    name: str
    optional: bool
    dtypes: list[str]  # one for each combination that the variants have
    written: bool
    made_contiguous: bool


class AttributeCode(NamedTuple):
    name: str
    default: str | None
    type: str
    reader: str
    declarer: str


class OperatorCode:
    """`wrapped` says whether entries of our own stand before those that the vendor's build makes."""

    def __init__(
        self, context: ContextCode, operator: Operator, name: str, wrapped: bool
    ) -> None:
        self.operator, self.name = operator, name
        self.symbol = re.sub("(?<=.)(?=[A-Z])", "_", name).lower()
        variants, first = operator.variants, operator.variants[0]
        named: list[Operand | Attribute] = [
            *first.inputs,
            *first.outputs,
            *operator.attributes,
        ]
        public = Names((each.name for each in named), ours=_THEIRS)
        self.public = public.of
        # The names in the tiling struct, by the type and the name of the argument that each holds.
        self.fields = fields = dict[tuple[str, str], str]()
        self.variants = [
            VariantCode(context, operator, f, public, fields) for f in variants
        ]
        self.doc = first.kernel.doc
        self.group = operator.group and public.of(operator.group.name)
        self.syncs = self.variants[0].syncs
        self.has_control = any(variant.entry.has_control for variant in self.variants)
        # Each input and output, as each variant has it.
        columns = list(zip(*(each.operands for each in self.variants), strict=True))
        ports, count = list(self._ports(columns, wrapped)), len(first.inputs)
        self.inputs, self.outputs = ports[:count], ports[count:]
        self.attributes = list(map(self._attribute, operator.attributes))
        self.conditions = list(self._conditions())
        # The outputs that are no inputs, by their places. Only a whole prototype takes sizes from them.
        self.read_outputs = {
            index: each.name
            for index, each in enumerate(self.outputs)
            if operator.is_whole
            and each.name not in (port.name for port in self.inputs)
        }
        self.arguments: list[str] = []
        for column in columns:
            own = column[0].name
            tensors = {param.name for each in column for param in each.tensors}
            argument = (
                context.of(own) if tensors == {own} else f"{self.public(own)}_arg_"
            )
            # A tensor that is both an input and an output is passed twice.
            self.arguments.append(
                f"{argument}_ref_" if argument in self.arguments else argument
            )

    @property
    def choice(self) -> list[str]:
        """The parts of a text that says what a call chooses its variant by."""
        variants, of = self.operator.variants, self.public
        shown = (each.name for each in variants[0].shown)
        values = {f"{name} of ": f"NameOf({of(name)}.dtype)" for name in shown}
        for variant in variants:
            for each in (*variant.dtypes, *variant.constants):
                values[f"{each.name} = "] = self.public(each.name)
        parts: list[str] = []
        for lead, value in values.items():
            parts += string(f", {lead}" if parts else lead), value
        return parts or [string("this call")]

    def _conditions(self) -> Iterator[Condition]:
        """What a call must meet before a variant is chosen."""
        for operand in self.operator.variants[0].inputs:
            if operand.refusal is not None:
                message = f"{operand.name} must be null: {operand.refusal}"
                yield Condition(
                    f"!call_.{self.public(operand.name)}.IsGiven()", (string(message),)
                )
        for each in filter(lambda each: each.choices, self.operator.attributes):
            given, quote = f"call_.{self.public(each.name)}", "'" * (each.kind is None)
            test = " || ".join(
                f"{given} == {_constant(choice)}" for choice in each.choices
            )
            words = " or ".join(f"{quote}{choice}{quote}" for choice in each.choices)
            why = f": {each.why}" if each.why else ""
            lead, rest = f"{each.name} is {quote}", f"{quote}, but must be {words}{why}"
            yield Condition(test, (string(lead), given, string(rest)))
            for choice in each.choices:
                if needed := {
                    name: value for of, name, value in each.needs_env if of == choice
                }:
                    tests = (
                        f"IsSet({string(k)}, {string(v)})" for k, v in needed.items()
                    )
                    settings = listing([f"{k}={v}" for k, v in needed.items()])
                    yield Condition(
                        f"{given} != {_constant(choice)} || ({' && '.join(tests)})",
                        (
                            string(
                                f"{lead}{choice}', which needs {settings} in the environment{why}"
                            ),
                        ),
                    )

    def _ports(
        self, columns: list[tuple[Operand, ...]], wrapped: bool
    ) -> Iterator[Port]:
        rows = dict.fromkeys(
            tuple(data_type(each.dtype) for each in variant.operands)
            for variant in self.variants
        )
        written = [any(each.is_written for each in column) for column in columns]
        # One AutoContiguous makes aclnn copy every input with gaps. It copies back only those that are
        # outputs too, so it would lose the writes to an optional tensor. Our entries refuse such a call.
        may_copy = wrapped or not any(
            column[0].optional and is_written
            for column, is_written in zip(columns, written, strict=True)
        )
        for index, (first, *_) in enumerate(columns):
            is_input = index < len(self.operator.variants[0].inputs)
            copied = may_copy and is_input and not written[index]
            dtypes = [row[index] for row in rows]
            yield Port(
                self.public(first.name), first.optional, dtypes, written[index], copied
            )

    def _attribute(self, attribute: Attribute) -> AttributeCode:
        default = None if attribute.default is None else _constant(attribute.default)
        return AttributeCode(
            self.public(attribute.name), default, *_KINDS[attribute.kind]
        )


def _constant(value: int | float | str) -> str:
    return string(value) if isinstance(value, str) else literal(value).text
