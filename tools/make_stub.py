"""Makes the text of ascgen/__init__.pyi, from the op table and the public names.

The package loads its names lazily, and its operations are rows of a table, so an editor would
see none of them. docs/make_reference.py writes the file.
"""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import black
from black.mode import TargetVersion

import ascgen
from ascgen.frontend.api.sizes import Size
from ascgen.frontend.lower.intrinsics import Intrinsic
from ascgen.hw.parts import Pipe, Space
from ascgen.ir.diagnostics import listing
from ascgen.ir.types import DTYPES, DType
from ascgen.ops.spec import OpSpec, Use
from ascgen.ops.table import OPS, switched_operand
from ascgen.sizes.nodes import Scalar

_HEAD = '''# Made by docs/make_reference.py.
"""{doc}"""

import builtins
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal, TypeVar

{imports}

__version__: str

_F = TypeVar("_F", bound=Callable[..., Any])
'''
_IMPORTS = {
    "ascgen.frontend.api.hints": ["AnyDType", "Event", "View"],
    "ascgen.hw.parts": ["Pipe", "Space"],
    "ascgen.ir.types": ["DType"],
}

# The intrinsics that are not in the op table: their parameters' types by name, and their results.
_PARAMETERS = {
    "dtype": "AnyDType",
    "shape": "int | tuple[int, ...]",
    "src": "Pipe",
    "dst": "Pipe",
    "pipe": "Pipe",
    "at": "Space",
    "slots": "int",
    "to": "str",
    "window": "View",
    "tensors": "View",
    "name": "str",
    "message": "str",
    "condition": "object",
    "uniform": "bool",
    "values": "object",
}
_RESULTS = {
    **dict.fromkeys(["buffer", "workspace"], "View"),
    **dict.fromkeys(["core", "cube", "rank", "server", "epoch"], "int"),
    **dict.fromkeys(["sync", "barrier", "print", "require"], "None"),
    **dict.fromkeys(["event", "handoff"], "Event"),
    **dict.fromkeys(
        ["profile", "distinct", "on_cube", "on_vector"], "AbstractContextManager[None]"
    ),
}
_OPERANDS = {
    Use.WRITE: "View",
    Use.READ: "View",
    Use.WATCH: "View",
    Use.SCALAR: "float",
    Use.READ_OR_SCALAR: "View | float",
}
# What a file declares stands, within a kernel, for a plain number or a view.
_WITHIN_A_KERNEL = {
    r"Size( \| int)?": "int",
    r"DType \| DTypeVar \| Record": "AnyDType",
    "Window": "View",
}
_CONSTANTS = {
    "S": "The scalar pipe, which runs the kernel's own code and issues everything.",
    "V": "The vector pipe, which computes in UB.",
    "UB": "The unified buffer, the local memory of a vector core.",
    "MTE2": "The pipe that loads UB or L1 from GM.",
    "MTE3": "The pipe that stores UB to GM.",
    "MTE1": "The pipe of a cube core that moves tiles from L1 to L0A and L0B.",
    "M": "The pipe of a cube core that multiplies matrices.",
    "FIX": "The pipe of a cube core that stores L0C to GM.",
    "L1": "The local memory in which a cube core stages its operands.",
    "L0A": "The local memory for the left operand of asc.matmul.",
    "L0B": "The local memory for the right operand of asc.matmul.",
    "L0C": "The local memory for the sums of asc.matmul.",
    "CORES": "The vector cores of each rank in this launch.",
    "CYCLES_PER_US": "What asc.cycles() gains in a microsecond, on the chip that is compiled for.",
    "CUBES": "The cube cores of each rank in this launch.",
    "RANKS": "The number of ranks.",
    "RANKS_PER_SERVER": "The ranks that can address each other's memory.",
}


def _docstring(text: str) -> str:
    lines = [
        piece
        for line in text.split("\n")
        for piece in textwrap.wrap(line, 100, replace_whitespace=False) or [""]
    ]
    end = '\n"""' if len(lines) > 1 else '"""'
    return '"""' + "\n".join(lines) + end


def _function(
    name: str, function: Any, types: dict[str, str], result: str, doc: str
) -> str:
    parameters: list[str] = []
    for each in inspect.signature(function).parameters.values():
        stars = "*" if each.kind is each.VAR_POSITIONAL else ""
        if each.kind is each.KEYWORD_ONLY and "*" not in "".join(parameters):
            parameters.append("*")
        text = f"{stars}{each.name}: {types[each.name]}"
        if each.default is None and not text.endswith("None"):
            text += " | None"
        if each.default is not each.empty:
            text += f" = {each.default!r}".replace("asc.", "")
        parameters.append(text)
    body = textwrap.indent(_docstring(doc), "    ")
    return f"def {name}({', '.join(parameters)}) -> {result}:\n{body}"


def _operation(spec: OpSpec, function: Intrinsic) -> str:
    types = {each.name: _OPERANDS[each.use] for each in spec.operands}
    types |= {"condition": "object", spec.mode or "": f"Literal{list(spec.modes)}"}
    types["axis"] = "int"
    for name in spec.switches:
        operand = switched_operand(spec, name)
        types[name] = _OPERANDS[operand.use] if operand else "bool"
    doc = spec.doc
    if len(spec.dtypes) < len(DTYPES):
        doc += f"\n\nIt takes {listing(spec.dtypes)}."
    result = spec.returns.value if spec.returns else "None"
    if spec.returns is Scalar.FLOAT and not all(each.is_float for each in spec.dtypes):
        result = "Any"  # an int of integers, which may then be an index
    return _function(spec.name, function, types, result, doc)


def _within_a_kernel(annotation: str) -> str:
    for pattern, replacement in _WITHIN_A_KERNEL.items():
        annotation = re.sub(pattern, replacement, annotation)
    return annotation


def _declaration(name: str, value: Any) -> str | None:
    """None for what an editor can read where it is defined."""
    doc = inspect.getdoc(value) or ""
    if name in OPS:
        return _operation(OPS[name], value)
    if isinstance(value, Intrinsic):
        return _function(name, value, _PARAMETERS, _RESULTS[name], doc)
    if isinstance(value, DType):
        return f'{name}: DType\n"""The dtype that NumPy calls {value.numpy_name}."""'
    if isinstance(value, (Pipe, Space, Size)):
        kind = "int" if isinstance(value, Size) else type(value).__name__
        doc = _CONSTANTS.get(name, "A pipe or a local memory of some chips.")
        return f"{name}: {kind}\n{_docstring(doc)}"
    if isinstance(value, type) and hasattr(value, "role"):
        subscript = f"def __class_getitem__(cls, items: Any) -> type[{name}]: ..."
        return f"class {name}(View):\n    {_docstring(doc)}\n    {subscript}"
    if name == "Const":  # its argument can be of any type
        return f"Const: Any\n{_docstring(doc)}"
    if inspect.isfunction(value):
        types = {k: _within_a_kernel(v) for k, v in value.__annotations__.items()}
        if name == "func":  # a helper is called like the function that it was
            types = dict.fromkeys(types, "_F")
        if name != value.__name__ or types != value.__annotations__:
            return _function(name, value, types, types["return"], doc)
    return None


def _imports(modules: dict[str, list[str]]) -> Iterator[str]:
    for module, names in sorted(modules.items()):
        own = _IMPORTS.get(module, [])
        if own:
            yield f"from {module} import {', '.join(own)}"
        # In a stub, only this form passes a name on.
        for name in sorted(set(names) - set(own)):
            yield f"from {module} import {name} as {name}"


def stub() -> str:
    modules = {module: list(names) for module, names in _IMPORTS.items()}
    declarations = []
    for name in dir(ascgen):
        value = getattr(ascgen, name)
        if text := _declaration(name, value):
            declarations.append(text)
        else:
            modules.setdefault(value.__module__, []).append(name)
    exported = ascgen.__getattr__("__all__")
    head = _HEAD.format(doc=ascgen.__doc__, imports="\n".join(_imports(modules)))
    text = "\n\n".join([head, f"__all__ = {exported}", *declarations])
    # In the stub, the name bool is the dtype.
    text = re.sub(r"(: |-> |\| )bool\b", r"\1builtins.bool", text)
    # The black command reads this version from pyproject.toml.
    mode = black.Mode({TargetVersion.PY310}, is_pyi=True)
    return black.format_str(text, mode=mode)
