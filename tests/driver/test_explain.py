"""The kernels that `ascgen explain` shows do what it says."""

import json
import re
import textwrap

import pytest

from ascgen.cli.main import main
from ascgen.driver.explain import explanation
from ascgen.ir.diagnostics import CODES


@pytest.fixture
def check(tmp_path, capsys):
    """The status and the output of `ascgen check` on a text."""

    def run(text, *options):
        path = tmp_path / f"kernel{len(list(tmp_path.iterdir()))}.py"
        path.write_text(text, encoding="utf-8")
        status = main(["check", str(path), *options])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("code", CODES)
def test_the_failing_kernel_gives_its_code_alone(check, code):
    status, out = check(explanation(code).failing, "--json", "--strict")
    assert {each["code"] for each in json.loads(out)["diagnostics"]} == {code}
    assert status == 1


@pytest.mark.slow
@pytest.mark.parametrize("code", CODES)
def test_the_twin_is_clean(check, code):
    status, out = check(explanation(code).fixed, "--strict")
    assert status == 0 and re.search("cases? (passed|ran with no report)", out), out


@pytest.mark.parametrize("code", CODES)
def test_a_statement_that_the_help_names_cures_the_kernel(check, code):
    lines = explanation(code).failing.splitlines()
    pattern = r"^help: add (\S+\(.*?\)) (before|after) line (\d+)"
    advice = re.search(pattern, check("\n".join(lines))[1], re.MULTILINE)
    if not advice:
        assert code not in ("pipe-race", "rank-race", "stale-cache")
        return
    statement, where, number = advice[1], advice[2], int(advice[3])
    indent = re.match(" *", lines[number - 1])[0]
    lines.insert(number - (where == "before"), indent + statement)
    status, out = check("\n".join(lines))
    assert status == 0, out


@pytest.mark.parametrize("code", CODES)
def test_the_command_prints_the_rule_and_both_kernels(capsys, code):
    assert main(["explain", code]) == 0
    out, found = capsys.readouterr().out, explanation(code)
    assert out.startswith(f"{code}: ") and found.rule in out
    assert textwrap.indent(found.failing, "    ") in out
    assert out.endswith(textwrap.indent(found.fixed, "    "))


@pytest.mark.parametrize(
    ("word", "advice"),
    [
        ("PIPE_RACE", "did you mean pipe-race?"),
        ("uninitialised", "did you mean uninitialized?"),
        ("", "the codes are pipe-race, core-race"),
        ("E0502", "the codes are pipe-race, core-race"),
    ],
)
def test_an_unknown_code_gets_advice(capsys, word, advice):
    assert main(["explain", word]) == 2
    out, err = capsys.readouterr()
    assert not out and err.startswith(f"ascgen: unknown code {word!r}; {advice}")
