"""The user's names as C++ identifiers. A name changes only if C++ or the vendor owns it."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Container, Iterable

from ascgen.base.names import TakenNames
from ascgen.emit.reserved import is_reserved
from ascgen.ir.types import DType
from ascgen.sizes.nodes import Scalar

# What the generated code declares, or spells without a qualifier.
OURS = frozenset(
    """ascgen ascgen_device ascgen_host base bytes check control core cores epoch
ffts layout program rank ranks mc2CcTiling mc2InitTiling ranks_per_server server sizes std stream DEFAULT""".split()
)

# And in a file with cubes.
OURS_FOR_CUBES = frozenset("cube cubes l1 l0a l0b l0c".split())

SCALAR_TYPES = {Scalar.INT: "int64_t", Scalar.FLOAT: "float", Scalar.BOOL: "bool"}


def element_type(dtype: DType) -> str:
    special = {"float16": "half", "float32": "float", "bool": "uint8_t"}
    plain = dtype.numpy_name.replace("float8", "fp8")
    return special.get(plain, f"{plain}_t")


def identifier(name: str) -> str:
    """`name` in ASCII letters, digits and underscores."""
    text = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in name)
    text = re.sub(r"\W", "_", text)
    return text if re.match(r"[A-Za-z_]", text) else f"n{text}"


def safe(name: str, ours: Container[str] = OURS) -> str:
    text = identifier(name)
    if text in ours or is_reserved(text):
        return "my_" + re.sub("_+", "_", text).strip("_").removesuffix("_t")
    return text


class Names:
    """Gives each key an identifier of its own. Names that need no change come first.

    `ours` are the generated code's own names that this scope needs to see.
    """

    def __init__(
        self,
        users: Iterable[str],
        outer: Names | None = None,
        ours: Container[str] = OURS,
    ) -> None:
        self._given: dict[object, str] = {}
        self._outer: ChainMap[object, str] = (
            outer._outer.new_child(outer._given) if outer else ChainMap()
        )
        self._taken: TakenNames = TakenNames(outer=outer._taken if outer else ())
        self.ours = ours
        for name in sorted(
            set(users), key=lambda name: (safe(name, ours) != name, name)
        ):
            self.of(name)

    def share(self, key: object, name: str) -> None:
        """Gives `key` the identifier of `name`."""
        self._given[key] = self.of(name)

    def of(self, name: str, key: object = None) -> str:
        """`key` tells apart what the compiler names after something of the user's."""
        key = name if key is None else key
        if key not in self._given:
            known = self._outer.get(key)
            self._given[key] = known or self._taken.new(safe(name, self.ours))
        return self._given[key]
