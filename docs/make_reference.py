"""Writes the pages, and the stub for editors, that are made from the compiler's own tables: `python docs/make_reference.py`."""

import runpy
from pathlib import Path

from ascgen.driver.explain import explanation
from ascgen.frontend.intrinsics import INTRINSICS
from ascgen.ir.diagnostics import CODES
from ascgen.ir.types import DTYPES
from ascgen.ops import mask_ops, moves, vector
from ascgen.ops.casts import CASTS
from ascgen.ops.moves import ATOMIC_DTYPES
from ascgen.ops.table import OPS
from ascgen.pipelines.tasks import TASKS

BANNER = "<!-- Made by make_reference.py. -->"


def _table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _words(items):
    return " ".join(map(str, items))


def _ops(*specs):
    rows = []
    for name, spec in OPS.items():
        if spec in specs:
            call = f"{'v = ' * bool(spec.returns)}asc.{name}{INTRINSICS[name].__signature__}"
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

{_ops(*moves.OPS)}

A copy takes strided views, and any length; the compiler picks the instructions. Within UB it moves an even number of bytes, and there is none from
GM to GM. `atomic="add"` adds to GM, for {_words(ATOMIC_DTYPES)}.

## Vector operations

They run on pipe V, on views of UB that have one shape. `b` may be a scalar. An operand is either the very same bytes as `dst`, or apart from it.
A reduction takes a view without gaps, and S waits for its result.

{_ops(*vector.OPS, OPS['cast'])}

The vendor gives no error bounds for `exp`, `ln`, `div` and `sqrt`, and does not say whether `axpy` rounds its product, as ascgen does. So an NPU may differ
in the last bits. For `rsqrt` and `reciprocal` the vendor warns of errors above 1e-3 in f16 and 1e-4 in f32, which ascgen does not model. Give such cases a tolerance.

## Masks and indices

These run on V too, on views without gaps. `b` may be a scalar. Only `select` may work in place. S waits for the result of `gather_mask`.

{_ops(*mask_ops.OPS)}

A mask is a view of u8 with a bit for each element, least significant first. It may be longer than needed. `compare` writes 8 bytes for each 64 elements of
32 bits, and 16 for each 128 of f16, and clears the bits after the last element. What is not picked may be undefined.

```python
mask = asc.buffer(asc.u8, asc.align_up(N, 128) // 8)
asc.compare(mask, scores >= 0.5)
asc.barrier(asc.V)
asc.select(kept, mask, scores, 0.0)
count = asc.gather_mask(chosen, ids, mask)
```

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


def _blob_size(layout, parts):
    """The bytes of the header and `parts`, as in `56+12i+8o`."""
    terms = {"": layout.header_bytes}
    for part in parts:
        terms[part.count] = terms.get(part.count, 0) + part.element.size
    return "+".join(f"{size}{count}" for count, size in terms.items())


def _task_rows():
    """For each task: its name, its kernel, its header, what trails it, and its bytes."""
    for op, layout in TASKS.items():
        starts = {
            part.name: _blob_size(layout, layout.trailer[:index])
            for index, part in enumerate(layout.trailer)
        }
        header = []
        for field, offset in layout.offsets():
            length = f"[{field.length}]" * (field.length > 1)
            text = f"{field.element.short} {field.name}{length}@{offset}"
            if field.points_to:
                text += f" →{starts[field.points_to]}"
            elif not field.argument:
                text += f" = {field.count or 0}"
            header.append(text)
        trailer = []
        for part in layout.trailer:
            length = f"[{part.count}]" * bool(part.count)
            text = f"{'optional ' * part.optional}{part.element.short} {part.name}"
            if part.is_slots:
                text = f"**{'slots' if part.count else 'slot'}**"
            elif part.table_of:
                text = "u64 addresses of its slots"
            trailer.append(f"{text}{length}@{starts[part.name]}")
        needed = tuple(part for part in layout.trailer if not part.optional)
        sizes = dict.fromkeys(_blob_size(layout, p) for p in (needed, layout.trailer))
        yield [
            f"`{op}`",
            f"`{layout.kernel}`" + ", or with `V2`" * layout.versions,
            "; ".join(header),
            "; ".join(trailer),
            " or ".join(sizes),
        ]


def task_layouts():
    columns = ["Task", "Kernel", "Header", "After the header", "Bytes"]
    return f"""{BANNER}
# Task layouts

The argument blob of each task of a [pipeline](pipelines.md). `@8` is an offset, and `→16` a field that holds the device address of that offset, or 0 for an
optional list that is empty. A letter is the length of a list. The header is naturally aligned, and nothing after it is padded.

{_table(columns, list(_task_rows()))}
"""


def stub():
    maker = Path(__file__).parent.parent / "tools" / "make_stub.py"
    return runpy.run_path(str(maker))["stub"]()


PAGES = {
    "operations.md": operations,
    "diagnostics.md": diagnostics,
    "task-layouts.md": task_layouts,
    "../ascgen/__init__.pyi": stub,
}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent / name).write_text(page(), encoding="utf-8")
