"""An operator's C functions, in versions. Each calls the one pair that the vendor's build generates."""

from __future__ import annotations

import re
from typing import NamedTuple

from ascgen.emit.hosts.aclnn.prototype import OperatorCode
from ascgen.ir.diagnostics import Invalid

# The prefix of that pair. The vendor's library has its own under aclnnInner, which would hide ours.
INNER = "aclnnAscgen"
# For each type of attribute: how an entry takes it, and how the generated pair does.
_TYPES = {
    "int64_t": ("int64_t ", "int64_t "),
    "float": ("double ", "double "),
    "std::string": ("const char *", "char *"),
}


class Param(NamedTuple):
    name: str
    type: str
    inner_type: str
    absent: str | None = "nullptr"  # what an entry that lacks it passes
    written: bool = False

    @property
    def passed(self) -> str:
        return (
            f"const_cast<char *>({self.name})"
            if self.inner_type == "char *"
            else self.name
        )


class Entry(NamedTuple):
    name: str
    params: list[Param]
    arguments: list[str]  # of the generated function


class EntriesCode:
    def __init__(self, op: OperatorCode) -> None:
        self.op, self.inner = op, INNER + op.name
        self.inner_header = f"{INNER}_{op.symbol}.h"
        inputs, outputs = (
            {each.name for each in ports} for ports in (op.inputs, op.outputs)
        )
        self.params: list[Param] = []
        for port in op.inputs:
            kind = "aclTensor *" if port.name in outputs else "const aclTensor *"
            self.params.append(Param(port.name, kind, kind, written=port.written))
        for attribute in op.attributes:
            outer, inner = _TYPES[attribute.type]
            # A null text stands for the default.
            absent = "nullptr" if inner == "char *" else attribute.default
            self.params.append(Param(attribute.name, outer, inner, absent))
        self.params += [
            Param(port.name, "aclTensor *", "const aclTensor *", written=port.written)
            for port in op.outputs
            if port.name not in inputs
        ]
        versions = op.operator.entries or {"": set()}
        self.entries = [self._entry(*each) for each in versions.items()]

    @classmethod
    def of_all(cls, operators: list[OperatorCode]) -> list[EntriesCode]:
        codes, taken = list(map(cls, operators)), set[str]()
        for code in codes:
            for entry in code.entries:
                if entry.name in taken:
                    raise Invalid(f"two entries would be called {entry.name}").at(
                        code.op.operator.loc
                    )
                taken.add(entry.name)
        return codes

    def _entry(self, version: str, without: set[str]) -> Entry:
        name = re.sub("(?<=.)V[0-9]+$", "", self.op.name) if version else self.op.name
        lacking = set(map(self.op.public, without))
        params = [each for each in self.params if each.name not in lacking]
        arguments = [
            str(each.absent) if each.name in lacking else each.passed
            for each in self.params
        ]
        return Entry(f"aclnn{name}{version}", params, arguments)
