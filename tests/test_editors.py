"""What an editor makes of a kernel. Jedi stands for it, reading the stub and running nothing."""

import ast
import inspect
import re
import runpy

import jedi
import pytest
from support import ROOT, reports, write_kernel

import ascgen as asc
from ascgen.frontend.lower.intrinsics import Intrinsic
from ascgen.ops.table import callable_ops

KERNEL = """
import ascgen as asc
from ascgen import lib

N = asc.dim("n", max=64)
INBOX = asc.window(asc.f32, N)

@asc.kernel(cores=1)
def k(x: asc.In[asc.f32, N]):
    row = asc.buffer(asc.f32, 2, N)
    done = asc.event(asc.V, asc.MTE3, slots=2)
    """
PROJECT = jedi.Project(ROOT)


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    """Jedi does not lock its cache, and xdist's workers would share it."""
    jedi.settings.cache_directory = str(tmp_path_factory.mktemp("jedi"))


def typed(text):
    return jedi.Script(
        KERNEL + text, project=PROJECT, environment=jedi.InterpreterEnvironment()
    )


def offered(text):
    return {each.name: each for each in typed(text).complete() if each.name[0] != "_"}


def declared(path):
    return ast.parse((ROOT / "ascgen" / path).read_text("utf-8")).body


def test_the_stub_is_what_the_tables_give():
    made = runpy.run_path(str(ROOT / "tools" / "make_stub.py"))["stub"]()
    assert list(map(ast.dump, ast.parse(made).body)) == list(
        map(ast.dump, declared("__init__.pyi"))
    ), "run docs/make_reference.py"


@pytest.mark.slow
def test_every_public_name_is_completed_with_its_own_words():
    found = offered("asc.")
    assert set(dir(asc)) <= set(found)
    for name in dir(asc):
        shown = found[name].docstring(raw=True).split()
        assert shown, name
        if callable(value := getattr(asc, name)):
            words = inspect.getdoc(value).split()
            assert shown[: len(words)] == words, name


def test_every_function_shows_the_parameters_that_the_compiler_binds():
    functions = [name for name in dir(asc) if isinstance(getattr(asc, name), Intrinsic)]
    assert {spec.name for spec in callable_ops()} < set(functions)
    found = offered("asc.")
    for name in [*functions, "dim", "window", "flags", "min", "simulate"]:
        (shown,) = found[name].get_signatures()
        assert [(p.name, p.kind, bool(p.infer_default())) for p in shown.params] == [
            (p.name, p.kind, p.default is not p.empty)
            for p in inspect.signature(getattr(asc, name)).parameters.values()
        ], name


def test_an_operation_shows_its_dtypes_and_modes():
    assert "It takes f16 and f32." in offered("asc.rsq")["rsqrt"].docstring()
    assert '"floor"' in typed("asc.cast(").get_signatures()[0].to_string()


@pytest.mark.slow
@pytest.mark.parametrize(
    "text, name",
    [
        ("x.", "reshape"),
        ("row[0].", "view"),
        ("INBOX.at(1).", "shape"),
        ("done[0].", "wait"),
        ("lib.", "sync_ranks"),
        ("lib.move(ato", "atomic="),
        ("k.", "case"),
    ],
)
def test_values_are_completed(text, name):
    assert name in offered(text)


def test_the_hints_have_the_members_that_the_compiler_takes(tmp_path):
    def members(kind):
        (found,) = (
            c
            for c in declared("frontend/api/hints.pyi")
            if getattr(c, "name", "") == kind
        )
        return {f.name for f in found.body[1:] if f.name[0] != "_"}

    def advised(value):
        lines = KERNEL.split("\n", 2)[2] + f"a = {value}.nothing\n"
        (report,) = reports(runpy.run_path(str(write_kernel(tmp_path, lines)))["k"], {})
        return set(re.findall(r"\.(\w+)[(,]", report.help))

    assert members("View") == advised("row") and members("Event") == advised("done")
