"""A malformed IR file gets its file, line and column."""

import random
import re
from pathlib import Path

import pytest

import ascgen as asc
from ascgen.cli.main import main
from ascgen.driver.compiler import compile_ir

VERSION_1 = Path(__file__).with_name("version_1.ir").read_text(encoding="utf-8")
TOP = 'ascgen ir 1\nsource "k.py"\ndim n\n'
KERNEL = TOP + (
    "func f(v: int) -> int {{\nreturn v\n}}\n"
    "kernel k(x: in i32[n], y: out i32[4]) cores 1 {{\n"
    "event e: V -> S [2]\n{}\n}}\n"
)

# In each text, ^^ stands before the place at fault.
STATEMENTS = [
    ("let a = 1 ^^$", "unexpected character"),
    ("let a = (1^^", "end of the line"),
    ("let a = 1 < 2 ^^< 3", "unexpected `<`"),
    ("let a = m\nlet b = ^^$", "unexpected character"),
    ("let a = 1 ^^# one\n# two", "unexpected `# one`"),
    ("# one\n\n  # two\nif true {\n} else {\nlet a = ^^m\n}", "m is not defined"),
    ("let a = ^^m", "m is not defined"),
    ("^^a = 1", "a is not defined"),
    ("let ^^x = 1", "already defined"),
    ("if true {\nlet a = 1\n}\nlet b = ^^a", "not defined"),
    ("let a = ^^1 + 1.0", "does not take int and float"),
    ("let a = 1\n^^a = true", "type bool"),
    ("let a = ^^x", "not a scalar"),
    ("let a = ^^load(x)", "one element is needed"),
    ("let a = ^^tan(1)", "no function tan"),
    ("let a = ^^min(1)", "takes 2 operands"),
    ("let a = ^^shape(y, 0)", "no run-time shape"),
    ("let a = ^^epoch(x)", "not a window"),
    ("let a = ^^9223372036854775808", "64-bit"),
    ("let a = " + "9" * 30 + "^^" + "9" * 5000, "unexpected"),
    ("let a = " + "-" * 99 + "^^" + "-" * 3000 + "n", "nested over 100"),
    ("if true {\n" * 99 + "if ^^true {\n" + "}\n" * 100, "nested over 100"),
    ("if ^^1 {\n}", "not bool"),
    ("^^break", "outside a loop"),
    ("^^return 1", "must return 0 values"),
    ("^^for i in range(0, 4, 0) {\n}", "cannot be 0"),
    ("for i in range(0, 4, 1) {\n^^i = 0\n}", "counts a loop"),
    ("^^store x[0] = 1", "input"),
    ("^^store y[0] = 4294967296", "does not fit i32"),
    ("view v = ^^x[0, 0]", "1 axis"),
    ("view v = ^^x[::0]", "positive constant"),
    ("view v = ^^y.reshape(-2, -2)", "negative"),
    ("view v = ^^n[0]", "cannot be indexed"),
    ("buffer b: ^^f64[4]", "not a dtype"),
    ("^^buffer b: i8[n]", "no upper bound"),
    ("^^asc.frob(x)", "no operation"),
    ("^^asc.distinct(y)", '"start" or "stop"'),
    ('^^asc.distinct(n) "start"', "names of tensors"),
    ('^^asc.print(n) "{} {}"', "one {} for each operand"),
    ('^^asc.print(load(x[0])) "{}"', "cannot load"),
    ("^^call g()", "no func g"),
    ("call f(^^x)", "type of v"),
    ("^^let a, let b = call f(1)", "1 value"),
    ("^^set e", "2 slots"),
    ("set ^^e[2]", "no slot 2"),
    ("set ^^e[0:1]", "cannot be indexed"),
    ("sync V -> ^^CUBE", "not a pipe"),
    ('^^require true, "\\q"', "invalid escape"),
    ('^^require true, "\\ud800"', "invalid escape"),
]
FILES = [
    ("^^", "end of the file"),
    ("^^import ascgen", "`ascgen`"),
    ("\nascgen ir ^^2\nanything", "version 2"),
    (TOP + "kernel k() cores 1 {\nbarrier^^\n", "end of the file"),
    (TOP + "dim m^^\n\n", "no kernel"),
    (TOP + "dim ^^n", "already defined"),
    (TOP + "^^dim m max 99999999999999999999", "64-bit"),
    (TOP + "^^dim m multiple_of 99999999999999999999", "no size fits"),
    (TOP + "^^dim m max 4 default 5", "default 5"),
    (TOP + "^^const C = core()", "before the launch"),
    (TOP + "^^kernel k() cores 0 {\n}", "cores must be"),
    (TOP + 'kernel k(^^x: in i8[1] whole) cores 1 {\ndoc ""\n}', "can be whole"),
    (TOP + "^^func f() -> int {\n}", "without returning"),
    (TOP + "func f() {\n^^call f()\n}", "defined above"),
    (TOP + "func f(^^t: ub i8[4] strides []) {\n}", "do not describe"),
    (
        TOP
        + f"dim m max {2**62}\nkernel k() cores 1 {{\n^^buffer b: i8[{'m * ' * 20}n]\n}}",
        "no upper bound",
    ),
]


@pytest.mark.parametrize(
    "text, message",
    [(KERNEL.format(text), message) for text, message in STATEMENTS] + FILES,
    ids=[message for _, message in STATEMENTS + FILES],
)
def test_place(text, message):
    above = text[: text.index("^^")].split("\n")
    with pytest.raises(asc.HazardError) as raised:
        compile_ir(text.replace("^^", ""), "folder/bad.ir")
    [found] = raised.value.diagnostics
    assert message in f"{found.message}; {found.help}"
    place = found.file, found.line, found.loc.column
    assert place == ("folder/bad.ir", len(above), len(above[-1]) + 1)


@pytest.mark.parametrize(
    "data, place",
    [
        ((TOP + "# 长度").encode() + b"\xff\n", "4:5"),
        (b"\xef\xbb\xbfasc\xff", "1:4"),
        (TOP.encode("utf-16"), "1:1"),
    ],
)
def test_file_that_is_not_utf8(tmp_path, capsys, data, place):
    (path := tmp_path / "bad.ir").write_bytes(data)
    assert main(["ir", str(path)]) == 1
    shown = capsys.readouterr().err
    assert f"{path}:{place}" in shown
    assert "save the file as UTF-8" in shown


def mangled(rng):
    pattern = r'#.*|"[^"]*"|0\.5|asc\.\w+|[\w`]+|->|//|[<>=!]=|>>|\n|\S'
    tokens = list(re.finditer(pattern, VERSION_1))
    old = rng.choice(tokens)
    alike = [new[0] for new in tokens if new[0][0].isalpha() == old[0][0].isalpha()]
    numbers = ["0", "-1", "0.5", "true", "n", "row", str(2**63 - 1), "9" * 30]
    new = rng.choice(rng.choice([alike, numbers, numbers, ["", old[0] * 2]]))
    rest = VERSION_1[old.end() :] if rng.random() < 0.95 else ""
    return VERSION_1[: old.start()] + new + rest


@pytest.mark.slow
def test_mangled_tokens_give_no_traceback():
    rng, codes = random.Random(0), set()
    for _ in range(150):
        text = mangled(rng)
        try:
            module = compile_ir(text, "bad.ir")
        except asc.HazardError as error:
            [found] = error.diagnostics
            codes.add(found.code)
            if found.file == "bad.ir":
                assert 1 <= found.line <= text.count("\n") + 1
        else:
            codes.add("accepted")
            assert compile_ir(module.text, "bad.ir").module == module.module
    assert codes >= {"syntax", "type", "accepted"}
