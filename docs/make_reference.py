"""Fills in the manual's generated tables, and writes the stub for editors: `python docs/make_reference.py`."""

import re
import runpy
from pathlib import Path

from ascgen.driver.explain import explanation
from ascgen.emit.transports.table import TRANSPORTS
from ascgen.frontend.lower.intrinsics import INTRINSICS
from ascgen.hw.chips import CHIPS
from ascgen.hw.parts import UB
from ascgen.ir.diagnostics import CODES
from ascgen.ir.types import DTYPES
from ascgen.ops import mask_ops, moves, reductions, scans, topk, vector
from ascgen.ops.casts import CASTS
from ascgen.ops.moves import ATOMIC_DTYPES
from ascgen.ops.table import OPS, callable_ops
from ascgen.pipelines.tasks import TASKS

DOCS = Path(__file__).parent
# A generated part of a page. The text around it is written by hand.
PART = re.compile(r"(<!-- make_reference.py: (.*?) -->\n).*?( *<!-- end -->)", re.S)


def _table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    escaped = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _words(items):
    return " ".join(map(str, items))


def _ops(*specs):
    rows = []
    for spec in callable_ops():
        if spec in specs:
            name = spec.name
            call = f"{'v = ' * bool(spec.returns)}asc.{name}{INTRINSICS[name].__signature__}"
            dtypes = "any" if len(spec.dtypes) == len(DTYPES) else _words(spec.dtypes)
            rows.append(
                [f"`{call}`", "see below" if spec.converts else dtypes, spec.doc]
            )
    return _table(["Call", "Dtypes", "Meaning"], rows)


def _casts():
    rows = [
        [str(src), str(dst), _words(filter(None, modes)) or "none"]
        for (src, dst), modes in CASTS.items()
    ]
    return _table(["From", "To", "Modes"], rows)


def _features(chips):
    """The column of one family."""
    chip, cores = chips[0], sorted({each.cores for each in chips})
    arch, yes = chip.arch, {True: "Yes", False: "No"}
    rdma = [name for name, each in TRANSPORTS.items() if each.has_rdma_on(chip)]
    return {
        "": chip.family.product,
        "`--soc`, for example": f"`{chip.name}`",
        "Vector cores": ", ".join(map(str, cores)),
        "UB of each": f"{arch.memories[UB] // 1024} KiB",
        "System counter": f"{arch.counter_mhz:,} MHz",
        "[Granule](memory-model.md#granules)": f"{chip.family.copy_granule} bytes",
        "[Transports](transports.md)": ", ".join(f"`{t}`" for t in arch.transports),
        "RDMA": ", ".join(f"`{name}`" for name in rdma) or "No",
        "[aclnn operators](operators.md)": yes["hccl" in arch.transports],
        "[Cube cores](cube.md)": yes[bool(arch.kind("cube"))],
        "`asc.f8e4m3`, `asc.f8e5m2`": yes[arch.has_fp8],
    }


def _families():
    families = {}
    for chip in CHIPS.values():
        families.setdefault(chip.family, []).append(chip)
    return families.values()


def _features_by_chip():
    columns = [_features(chips) for chips in _families()]
    heading, *rows = ([name, *(c[name] for c in columns)] for name in columns[0])
    return _table(heading, rows)


def _chip_names():
    groups = {}
    for chip in CHIPS.values():
        groups.setdefault((chip.family, chip.cores), []).append(f"`{chip.name}`")
    rows = [
        [family.product, str(cores), ", ".join(sorted(names))]
        for (family, cores), names in groups.items()
    ]
    return _table(["Family", "Vector cores", "Names"], rows)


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


def _diagnostics():
    rows = [[f"[`{code}`](#{code})", explanation(code).summary] for code in CODES]
    sections = "\n".join(map(_code, CODES))
    return f"{_table(['Code', 'Meaning'], rows)}\n\n{sections.rstrip()}"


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


def _task_layouts():
    columns = ["Task", "Kernel", "Header", "After the header", "Bytes"]
    return _table(columns, list(_task_rows()))


PARTS = {
    "copies and flags": lambda: _ops(*moves.OPS),
    "atomic dtypes": lambda: f"  {_words(ATOMIC_DTYPES)}",
    "vector operations": lambda: _ops(*vector.OPS, OPS["cast"]),
    "along the last axis": lambda: _ops(*reductions.OPS, *topk.OPS, *scans.OPS),
    "masks and indices": lambda: _ops(*mask_ops.OPS),
    "casts": _casts,
    "matrix products": lambda: _ops(OPS["matmul"]),
    "diagnostics": _diagnostics,
    "features by chip": _features_by_chip,
    "names of chips": _chip_names,
    "task layouts": _task_layouts,
}


def filled(name):
    """The page `name`, with its generated parts made again."""
    text = (DOCS / name).read_text("utf-8")
    return PART.sub(lambda part: f"{part[1]}\n{PARTS[part[2]]()}\n\n{part[3]}", text)


def stub():
    maker = DOCS.parent / "tools" / "make_stub.py"
    return runpy.run_path(str(maker))["stub"]()


PAGES = {
    "operations.md": lambda: filled("operations.md"),
    "diagnostics.md": lambda: filled("diagnostics.md"),
    "chips.md": lambda: filled("chips.md"),
    "pipelines.md": lambda: filled("pipelines.md"),
    "../ascgen/__init__.pyi": stub,
}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")
