"""Writes the pages that are made from the compiler's own tables: `python docs/make_reference.py`."""

from pathlib import Path

from ascgen.driver.explain import explanation
from ascgen.frontend.intrinsics import INTRINSICS
from ascgen.ir.diagnostics import CODES
from ascgen.ir.types import DTYPES
from ascgen.ops.casts import CASTS
from ascgen.ops.moves import ATOMIC_DTYPES
from ascgen.ops.spec import Kind
from ascgen.ops.table import OPS

BANNER = "<!-- Made by make_reference.py. -->"


def _table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _words(items):
    return " ".join(map(str, items))


def _ops(*kinds):
    rows = []
    for name, spec in OPS.items():
        if spec.kind in kinds:
            call = f"{'v = ' * spec.returns}asc.{name}{INTRINSICS[name].__signature__}"
            dtypes = "any" if len(spec.dtypes) == len(DTYPES) else _words(spec.dtypes)
            rows.append(
                [f"`{call}`", "see below" if spec.converts else dtypes, spec.doc]
            )
    return _table(["Call", "Dtypes", "Meaning"], rows)


def operations():
    casts = [
        [str(src), str(dst), _words(filter(None, modes)) or "none"]
        for (src, dst), modes in CASTS.items()
    ]
    return f"""{BANNER}
# Operations

## Moves and flags

{_ops(Kind.COPY, Kind.WORD, Kind.POST)}

A copy takes strided views, and any length; the compiler picks the instructions. Within UB it moves an even number of bytes, and there is none from
GM to GM. `atomic="add"` adds to GM, for {_words(ATOMIC_DTYPES)}.

## Vector operations

They run on pipe V, on views of UB that have one shape. `b` may be a scalar. An operand is either the very same bytes as `dst`, or apart from it.
A reduction takes a view without gaps, and S waits for its result.

{_ops(Kind.ELEMENTWISE, Kind.REDUCE)}

The vendor gives no error bounds for `exp`, `div` and `sqrt`, so an NPU may differ in the last bits. Give such cases a tolerance.

## Casts

`round=` is `"even"` or `"away"` for the nearest value, by what a tie does; `"floor"`, `"ceil"`, `"trunc"`; or `"odd"`, which sets the last bit of an
inexact result. A cast to an integer saturates, and turns NaN into 0. A cast to a float overflows to infinity. f32 to f32 rounds to whole numbers.

{_table(["From", "To", "Modes"], casts)}
"""


def _code(code):
    found = explanation(code)
    return f"""## {code}

{found.rule}

```python
{found.failing}```

{found.fix}

```diff
{found.change}```
"""


def diagnostics():
    rows = [[f"[`{code}`](#{code})", explanation(code).summary] for code in CODES]
    sections = "\n".join(map(_code, CODES))
    return f"""{BANNER}
# Diagnostics

There is one report for each code and pair of lines, however many cores, ranks and iterations meet it.
`ascgen explain CODE` prints a section of this page. Each kernel below is a whole file, and `ascgen check` gives its code.

{_table(["Code", "Meaning"], rows)}

{sections}"""


PAGES = {"operations.md": operations, "diagnostics.md": diagnostics}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), encoding="utf-8")
