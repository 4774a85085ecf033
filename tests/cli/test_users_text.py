"""No name, comment or string of the user's changes what the C++ or the CMake files mean."""

import keyword
import re
from pathlib import Path

import pytest
from cli.calling import ascgen, succeed
from support import EXAMPLES, ROOT, write_kernel

from ascgen.emit.names import safe
from ascgen.emit.text import wrap
from ascgen.runtime import CPU_SOURCES, SOURCES

ENDINGS = [
    "\n",
    "\r",
    "\\",
    "\\ ",
    "\\\n",
    "??/",
    "??/\n",
    '"',
    '\\"',
    "*/",
    "]]",
    "\f",
    "\x85",
]
ENDINGS += ["\u2028", "\u202e", "\0", ')"', "%s%n", "${ENV}", "'"]
ESCAPE = "".join(f"{end}ESCAPED(), " for end in ENDINGS) + "x" * 70 + "\\"
ONE_LINE = re.sub("[\n\r\0]", "", ESCAPE)

EVERY_TEXT = f"""
__doc__ = TEXT = {ESCAPE!r}
PLAIN = TEXT.replace("{{", "{{{{").replace("}}", "}}}}")
N = asc.dim("n", max=8)
FLAG = asc.flags(1)

@asc.func
def helper(y):
    {ESCAPE!r}
    y[0] = 1  # {ONE_LINE}
    y[0] = 2

@asc.kernel(cores=1)
def k(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, 1]):
    {ESCAPE!r}
    # {ONE_LINE}
    with asc.profile({ESCAPE!r}):
        helper(y)
    asc.print({ESCAPE!r}, N)
    asc.wait_until(FLAG[0] >= 0)
    asc.require(N > 0, {ESCAPE!r})

k.program(
    ["ranks", "rank", "address", "n", asc.Arg("note", default=PLAIN, text=True)],
    read={{"x": PLAIN}},
    write={{"y": PLAIN}},
    success=[PLAIN],
    perf=asc.Perf(when="1", warmup="1", loops="1", csv=PLAIN, rank="0", regions=[TEXT], columns={{TEXT: PLAIN}}),
)
k.operator("Mine", ["n", asc.Attr("mode", default=TEXT, choices=[TEXT])])
"""
# What a compiler skips or takes as it is, once trigraphs and continued lines are dealt with.
INERT = re.compile(
    r"""//[^\r\n]*|/\*.*?\*/|"(\\.|[^"\\\r\n])*"|'(\\.|[^'\\\r\n])'""", re.S
)


def live_code(path):
    text = path.read_bytes().decode()
    if path.suffix == ".txt":
        return re.sub(r"(?m)^#(?!\[)[^\r\n]*", "", text)
    return INERT.sub("", re.sub(r"(\\|\?\?/)[ \t]*\n", "", text))


def build(path, out, *options):
    result = ascgen("build", "--static", path, "-o", out, *options)
    assert result.status == 0, result.err
    sources = Path(out).rglob("*")
    return {
        p.relative_to(out): p for p in sources if p.suffix in (".h", ".cpp", ".txt")
    }


def as_ir(path):
    """An IR file can also say anything as the name of its source, and as a reason."""
    quoted = re.search(r'^doc (".*")', text := ascgen("ir", path).out, re.M)
    source = '"a\\nESCAPED()\\rESCAPED() \\\\"'
    text = re.sub(r"(?m)^source .*", lambda _: f"source {source}", text)
    Path("我的 k.ir").write_text(
        re.sub(r"(?<=because ).*\"", lambda _: source, text), "utf-8"
    )
    assert quoted
    return "我的 k.ir"


def compile_only(*sources):
    flags = "-std=c++17 -trigraphs -fsyntax-only -Wno-attributes -DASCENDC_CPU_DEBUG=1"
    succeed("c++", *flags.split(), f"-I{CPU_SOURCES}/include", *sources)


@pytest.fixture
def header():
    quoted = "".join(f"\\u{ord(c):04x}" for c in f"[[{ESCAPE}".replace("\0", ""))
    Path("pyproject.toml").write_text(f'[tool.ascgen]\nlicense-header = "{quoted}"\n')


@pytest.mark.slow
@pytest.mark.parametrize(
    "example, transport",
    [(None, "shmem"), (None, "ipc"), (None, "hccl"), ("queue_model.py", "shmem")],
)
def test_no_text_becomes_code(example, transport, header):
    source = as_ir(EXAMPLES / example if example else write_kernel(".", EVERY_TEXT))
    files = build(source, "out", "--transport", transport, "--watchdog", "5")
    for path in files.values():
        assert "ESCAPED" in path.read_text("utf-8"), f"{path} has no licence header"
        assert "ESCAPED" not in live_code(path), path
        assert not re.search(r"(?m)//.*(\\|\?\?/)\s*$", path.read_text("utf-8")), path


@pytest.mark.native
def test_the_real_tools_agree(header):
    build(as_ir(write_kernel(".", EVERY_TEXT)), "输出 1")
    folder = Path("输出 1/我的 k")
    compile_only(*folder.glob("*.cpp"))
    options = "-DASCGEN_TARGET=cpu", f"-DASCGEN_CPU_DIR={CPU_SOURCES}"
    succeed("cmake", "-S", folder, "-B", "构建 1", *options)


def test_a_long_line_is_not_broken_in_its_comment():
    line = f"    int64_t {'n' * 80}; // {'one, two, ' * 9}three\n"
    assert wrap(line) == line


MACROS = """ENOSPC ETIMEDOUT BYTE_ORDER TMP_MAX SCHED_FIFO SIG_IGN LC_ALL SNAN alloca htobe32 FD_SET
INT64_C EOF NULL errno linux unix BUFSIZ M_PI INT_MAX va_arg GM_ADDR EVENT_ID0 PIPE_ALL
delete new int template register union this operator namespace"""
# How a name is declared at the top, as a parameter, and used.
ROLES = [
    ("", "{0}: asc.InOut[asc.i64, 1]", "{0}[0] = 1"),
    ("", "{0}: asc.i64", "Y[0] = {0}"),
    ("{0} = asc.dim('{0}')", "", "Y[0] = {0}"),
    ("{0} = 3", "", "Y[0] = {0} + Y[0]"),
    ("{0} = asc.window(asc.i64, 1)", "", "Y[0] = {0}[0]"),
    ("", "", "{0} = Y[0]; Y[0] = {0}"),
    ("@asc.func\ndef {0}(Y):\n    Y[0] = 1", "", "{0}(Y)"),
]


def words_of_the_templates():
    folders = "device", "hosts/context", "transports/shmem", "transports/none"
    paths = [path for each in folders for path in ROOT.glob(f"templates/{each}/*.j2")]
    paths += [*SOURCES.glob("device/**/*.inc"), *SOURCES.glob("host/*")]
    text = "".join(
        path.read_text("utf-8") for path in paths if "CMake" not in path.name
    )
    code = INERT.sub(" ", re.sub(r"\{%.*?%\}|\{\{.*?\}\}", " ", text))
    return set(re.findall(r"\b[a-z]\w*", code))


@pytest.mark.native
def test_names_that_cpp_the_vendor_or_the_generated_code_use():
    words = {*words_of_the_templates(), *MACROS.split(), "main", "index", "y1"}
    words -= {
        *keyword.kwlist,
        *"asc np core cores rank ranks ranks_per_server server".split(),
    }
    top, params, body = zip(
        *(
            [part.format(word) for part in ROLES[index % len(ROLES)]]
            for index, word in enumerate(sorted(words))
        ),
        strict=True,
    )
    head = f"def k(Y: asc.InOut[asc.i64, 1], {', '.join(filter(None, params))}):"
    lines = [*top, "@asc.kernel(cores=1)", head, *(f"    {line}" for line in body)]
    build(write_kernel(".", "\n".join(lines)), "out")
    compile_only(*Path("out/kernel").glob("*.cpp"))


def test_every_macro_of_our_own_headers_is_renamed():
    paths = [
        *SOURCES.rglob("*.h"),
        *SOURCES.rglob("*.inc"),
        *ROOT.glob("templates/**/*.j2"),
    ]
    text = "".join(
        p.read_text("utf-8") for p in paths if p.parent.name not in ("src", "comm")
    )
    macros = re.findall(r"^# *define (\w+)", text, re.M)
    assert len(macros) > 10 and [m for m in macros if safe(m) == m] == []


@pytest.mark.parametrize(
    "name", "ETA ENOUGH SIG_COUNT SCHED_DEPTH MAX_H TILE_MAX SIGNAL".split()
)
def test_a_name_that_only_looks_like_a_macro_stays(name):
    assert safe(name) == name
