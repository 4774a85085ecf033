"""Random kernels of copies and vector operations on random views.

Each step is ordered after the one before by the one event or barrier that it needs.
"""

import math

GM_SHAPE = (5, 6, 100)
UB_SHAPE = (4, 3, 40)
_BLOCK = {"f16": 16, "f32": 8, "i16": 16, "i32": 8}  # elements in 32 bytes


def _view(rng, name, whole, shape, block=1):
    """A view of `name` with `shape`, whose rows start on multiples of `block`."""
    *outer, length = shape
    kept = sorted(rng.permutation(2)[: len(outer)])
    items = []
    for axis, size in enumerate(whole[:2]):
        if axis not in kept:
            items.append(f"(turn + {rng.integers(9)}) % {size}")
            continue
        count = outer[kept.index(axis)]
        step = int(rng.integers(1, (size - 1) // max(count - 1, 1) + 1))
        start = int(rng.integers(size - (count - 1) * step))
        items.append(f"{start}:{start + (count - 1) * step + 1}:{step}")
    start = int(rng.integers((whole[2] - length) // block + 1)) * block
    return f"{name}[{', '.join(items)}, {start} : {start} + {length} - cut]"


def _step(rng, dtype):
    """A pipe, and a statement that runs on it."""
    shape = [*rng.integers(1, 4, rng.integers(3)), int(rng.integers(3, 41))]
    block = _BLOCK[dtype]
    dst, a, b = (
        _view(rng, name, UB_SHAPE, shape, block)
        for name in rng.permutation(list("uvw"))
    )
    kind = rng.integers(7)
    if kind == 0:
        # A load spoils the rest of a row's last block, so this one ends on a block.
        shape[-1] = block * math.ceil(shape[-1] / 32)
        views = _view(rng, "u", UB_SHAPE, shape, block), _view(
            rng, rng.choice(["x", "y"]), GM_SHAPE, shape
        )
        return "MTE2", f"asc.copy({', '.join(views)})".replace(" - cut", "")
    if kind < 3:
        mode = rng.choice(["", ', atomic="add"'])
        return "MTE3", f"asc.copy({_view(rng, 'y', GM_SHAPE, shape)}, {a}{mode})"
    if kind == 3:
        return "V", rng.choice([f"asc.copy({dst}, {a})", f"asc.fill({dst}, turn - 1)"])
    if kind == 4:
        return (
            "S",
            f"{rng.choice(list('uvw'))}[turn, 1, {rng.integers(40)}] = v[1, turn, 5]",
        )
    other = rng.choice([b, dst, "turn + 2", "w[turn, 0, 3]"])
    op = rng.choice(["add", "sub", "mul", "maximum", "minimum"])
    before = "asc.sync(asc.V, asc.S); " * (other == "w[turn, 0, 3]")
    return "V", f"{before}asc.{op}({dst}, {a}, {other})"


def program(rng, name, dtype):
    """The kernel `name(x, y, cut)`. Both tensors have GM_SHAPE, and `cut` is 0 to 3."""
    steps = [_step(rng, dtype) for _ in range(12)]
    tensor = f"asc.{dtype}, {str(GM_SHAPE)[1:-1]}"
    lines = [
        "@asc.kernel(cores=1)",
        f"def {name}(x: asc.In[{tensor}], y: asc.InOut[{tensor}], cut: asc.i32):",
    ]
    for index, buffer in enumerate("uvw"):
        lines.append(f"    {buffer} = asc.buffer(asc.{dtype}, {str(UB_SHAPE)[1:-1]})")
        lines.append(f"    asc.copy({buffer}, x[:4, {index} : {index + 3}, 7:47])")
    lines += ["    asc.barrier()", "    for turn in range(3):"]
    for (before, _), (pipe, statement) in zip(steps[-1:] + steps, steps, strict=False):
        if before != pipe:
            lines.append(f"        asc.sync(asc.{before}, asc.{pipe})")
        elif pipe != "S":
            lines.append(f"        asc.barrier(asc.{pipe})")
        lines.append(f"        {statement}")
    lines += [
        "    asc.barrier()",
        "    asc.copy(y[:4, :3, :40], u)",
        "    asc.copy(y[:4, 3:, 60:], v)",
    ]
    return "\n".join(lines) + "\n"
