"""The sources of simple kernel files that are as large as the stated limits allow."""

from __future__ import annotations

from ascgen.driver.loader import MAX_BYTES
from ascgen.ir.limits import MAX_NESTING, MAX_OPERATORS, MAX_STATEMENTS
from benchmarks.generated_kernels import long_kernel, nested_loops

_IR = 'ascgen ir 1\nsource "k.py"\n'
_IR_KERNEL = "kernel k(y: inout i64[1], f: i32) cores 1 {\n"
_PY = "import ascgen as asc\n"
_PY_KERNEL = "@asc.kernel(cores=1)\ndef k(y: asc.InOut[asc.i64, 1], f: asc.i32):\n"


def _filled(suffix: str, before: str, unit: str, after: str) -> str:
    room = MAX_BYTES[suffix] - len(before) - len(after)
    return before + unit * (room // len(unit)) + after


def padded(suffix: str) -> dict[str, str]:
    """Files of the largest size, in which one thing takes nearly all the room."""
    if suffix == ".ir":
        top, kernel = _IR, _IR_KERNEL + "store y[0] = 1\n}\n"
        name = top + _IR_KERNEL + "let ", "a", " = 1\n}\n"
        string = top + 'doc "', "a", '"\n' + kernel
    else:
        top, kernel = _PY, _PY_KERNEL + " y[0] = 1\n"
        name = top + kernel + " ", "a", " = 1\n"
        string = top + kernel + ' "', "a", '"\n'
    fillings = {
        "blank lines": (top, "\n", kernel),
        "CRLF": (top, "\r\n", kernel),
        "spaces": (top, " ", "\n" + kernel),
        "comments": (top, "#\n", kernel),
        "one comment": (top + "#", "a", "\n" + kernel),
        "one name": name,
        "one string": string,
    }
    return {kind: _filled(suffix, *parts) for kind, parts in fillings.items()}


def at_the_limits() -> dict[str, tuple[str, str]]:
    """Each file's suffix and text."""
    return {
        "1 MiB of Python": (".py", _longest_python()),
        "4 MiB of IR, with 100,000 statements": (".ir", _longest_ir()),
        "100,000 statements through helpers": (".py", _expanding()),
        "10,000 operators": (".py", _largest_size()),
        "256 variants": (".py", _variants()),
    } | deepest()


def deepest() -> dict[str, tuple[str, str]]:
    """A statement and its innermost operand take some of the levels."""
    levels = MAX_NESTING - 3
    blocks = "".join(f"{' ' * (i + 1)}if f > {i}:\n" for i in range(levels))
    blocks += " " * (levels + 1) + "y[0] = 1\n"
    operators = " y[0] = f" + " + f" * (MAX_NESTING - 2) + "\n"
    calls = "@asc.func\ndef h1(y):\n y[0] = 1\n"
    calls += "".join(f"@asc.func\ndef h{i + 1}(y):\n h{i}(y)\n" for i in range(1, 32))
    ir = "func h1(y: gm i64[1]) {\nstore y[0] = 1\n}\n"
    for i in range(1, MAX_NESTING - 1):
        ir += f"func h{i + 1}(y: gm i64[1]) {{\ncall h{i}(y)\n}}\n"
    ir += f"{_IR_KERNEL}call h{MAX_NESTING - 1}(y)\n}}\n"
    return {
        "blocks 100 deep": (".py", _PY + _PY_KERNEL + blocks),
        "operators 100 deep": (".py", _PY + _PY_KERNEL + operators),
        "loops 20 deep": (".py", nested_loops(20, "manual")),
        "calls 32 deep": (".py", _PY + calls + _PY_KERNEL + " h32(y)\n"),
        "calls 100 deep, in IR": (".ir", _IR + ir),
    }


def _longest_python() -> str:
    count = MAX_BYTES[".py"] // 200
    while len(text := long_kernel("statements", "manual", count)) > MAX_BYTES[".py"]:
        count -= count // 200
    return text


def _longest_ir() -> str:
    count = (MAX_STATEMENTS - 1) // 6
    lines = ["buffer tile: f32[64]"]
    for start in range(0, 64 * count, 64):
        part = f"[{start}:{start + 64}]"
        lines += f"asc.copy(tile, x{part})", "sync MTE2 -> V"
        lines += "asc.mul(tile, tile, 2.0)", "sync V -> MTE3"
        lines += f"asc.copy(y{part}, tile)", "sync MTE3 -> MTE2"
    tensors = f"x: in f32[{64 * count}], y: inout f32[{64 * count}]"
    body = "".join(f"    {line}  @{number}\n" for number, line in enumerate(lines, 1))
    return _filled(".ir", f"{_IR}kernel k({tensors}) cores 1 {{\n{body}}}", "\n", "")


def _expanding() -> str:
    stage = (
        " t = asc.buffer(asc.i64, 1)\n asc.copy(t, y)\n asc.sync(asc.MTE2, asc.MTE3)\n"
    )
    stage += " asc.copy(y, t)\n asc.sync(asc.MTE3, asc.MTE2)\n"
    stage = f"@asc.func\ndef stage(y):\n{stage}"
    stages = "@asc.func\ndef stages(y):\n" + " stage(y)\n" * 100
    return _PY + stage + stages + _PY_KERNEL + " stages(y)\n" * (MAX_STATEMENTS // 601)


def _largest_size() -> str:
    def total(operators: int) -> str:
        left = (operators - 1) // 2
        return f"({total(left)} + {total(operators - 1 - left)})" if operators else "N"

    top = f"N = asc.dim('n', min=1, max=9)\nM = {total(MAX_OPERATORS)}\n"
    kernel = "def k(x: asc.In[asc.f32, N], y: asc.InOut[asc.f32, M]):\n y[0] = x[0]\n"
    return f"{_PY}{top}@asc.kernel(cores=1)\n{kernel}"


def _variants() -> str:
    top, params, body = _PY, [], ""
    for i in range(4):
        top += f"T{i} = asc.dtype_var('T{i}', asc.f16, asc.f32, asc.i16, asc.i32)\n"
        params.append(f"x{i}: asc.InOut[T{i}, 64]")
        body += f" t{i} = asc.buffer(T{i}, 64)\n asc.copy(t{i}, x{i})\n"
        body += f" asc.sync(asc.MTE2, asc.V)\n asc.add(t{i}, t{i}, t{i})\n"
        body += f" asc.sync(asc.V, asc.MTE3)\n asc.copy(x{i}, t{i})\n"
    return f"{top}@asc.kernel(cores=1)\ndef k({', '.join(params)}):\n{body}"
