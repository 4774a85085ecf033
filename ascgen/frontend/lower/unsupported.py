"""The Python syntax and functions that a kernel cannot use, and what to write instead."""

from __future__ import annotations

import ast

from ascgen.ir.diagnostics import Invalid, suggestion
from ascgen.ops.alternatives import instead_of, way_for
from ascgen.ops.table import callable_ops

_ADVICE: dict[type[ast.AST] | tuple[type[ast.AST], ...], tuple[str, str]] = {
    ast.Assert: ("assert", 'write asc.require(condition, "message")'),
    ast.Raise: ("raise", 'write asc.require(condition, "message")'),
    ast.Try: ("try", "test the condition with if, or with asc.require"),
    ast.With: (
        "with",
        'a with statement holds one asc.profile("name"), asc.distinct(tensor), asc.on_cube() or asc.on_vector(), and no as',
    ),
    ast.Delete: (
        "del",
        "leave it out; a helper's buffers are released when it returns",
    ),
    ast.Match: ("match", "write if and elif"),
    ast.NamedExpr: (":=", "assign on a line of its own"),
    ast.JoinedStr: ("an f-string", "only asc.require and asc.print take one"),
    ast.Slice: ("a slice here", "slice a view, as in t[start:stop]"),
    ast.Starred: ("*", "name each value"),
    ast.MatMult: ("@", way_for("mm")),
    (ast.Global, ast.Nonlocal): ("a variable outside", "keep state in an asc.window"),
    (ast.Import, ast.ImportFrom): ("import", "import at the top of the file"),
    (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef): (
        "a nested definition",
        "write a helper outside the kernel, and mark it @asc.func",
    ),
    (ast.List, ast.Dict, ast.Set): (
        "a list, dict or set",
        "keep run-time values in an asc.buffer, and constants in a tuple",
    ),
    (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp): (
        "a comprehension",
        "write a for loop over range(...) or over a tuple",
    ),
    (ast.Yield, ast.YieldFrom, ast.Await): ("yield or await", "return the value"),
}
_INSTEAD_OF_CALL = {
    "print": "write asc.print(...)",
    "range": "use it in a for loop, or compare as in 0 <= i < n",
    **dict.fromkeys(("enumerate", "zip", "reversed"), "use it in a for loop's head"),
    "sum": "use asc.reduce_sum, or a loop",
    "divmod": "write a // b, a % b",
    "round": "write int(x + 0.5), or round a view with asc.cast",
    "pow": "multiply, or shift with <<",
    "window": "declare it outside the kernel",
    "flags": "declare them outside the kernel",
    "dim": "declare it outside the kernel",
    "constrain": "call it outside the kernel, or use asc.require",
}
# Those whose functions work on arrays, as they are usually imported.
_LIBRARIES = "np", "numpy", "torch", "F", "tl"
# What these mean on a view is not what the DSL's function of that name does.
_ON_VIEWS = {"max": "amax", "min": "amin", "dim": "ndim"}
# The operators that no operation applies.
_OPERATOR_NAMES = {
    "neg": "neg",
    "~": "invert",
    "^": "xor",
    "**": "pow",
    "//": "floordiv",
    "%": "mod",
}


def attribute_advice(owner: object, name: str) -> str:
    if getattr(owner, "__name__", None) == "ascgen":
        return instead_of(name, dir(owner))
    return suggestion(name, dir(owner))


def on_views(name: str) -> str:
    """How to apply the function or method `name` of an array library. Empty if that is not known."""
    for spec in callable_ops():
        if spec.name == name.rstrip("_") and spec.operands and not spec.compares:
            needed = (each.name for each in spec.operands if not each.optional)
            return f"write asc.{spec.name}({', '.join(needed)})"
    return way_for(_ON_VIEWS.get(name, name))


def operator_on_views(symbol: str) -> Invalid:
    names = (spec.name for spec in callable_ops() if spec.operator == symbol)
    hint = on_views(next(names, None) or _OPERATOR_NAMES[symbol])
    return Invalid(
        f"`{symbol.replace('neg', '-')}` works on scalars, not on views", hint
    )


def unsupported(node: ast.AST) -> Invalid:
    matches = (advice for kinds, advice in _ADVICE.items() if isinstance(node, kinds))
    what, instead = next(matches, ("this", "use assignments, if, for, while and calls"))
    return Invalid(f"a kernel cannot use {what}", instead, "syntax")


def uncallable(function: object, name: str) -> Invalid:
    hint = "mark a helper with @asc.func, or compute a constant outside the kernel"
    own = str(getattr(function, "__name__", ""))
    if name.partition(".")[0] in _LIBRARIES or type(function).__name__ == "ufunc":
        hint = on_views(own) or hint
    else:
        hint = _INSTEAD_OF_CALL.get(own, hint)
    return Invalid(f"a kernel cannot call {name}", hint, "syntax")
