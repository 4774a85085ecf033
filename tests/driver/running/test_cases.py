"""How cases are called and judged. One set of kernels serves all, so C++ is built once."""

import json
import textwrap

import pytest
from cli.calling import BUMP, ascgen
from support import write_kernel

KERNELS = """
N = asc.dim("n", max=64)
TOTAL = asc.window(asc.i64, 1)

@asc.kernel(cores=1)
def bump(x: asc.In[asc.f32, N], y: asc.Out[asc.f32, N]):
    for i in range(N):
        y[i] = x[i] + 1
    asc.require(N != 13, f"{N} is unlucky")
    asc.require(N != 14, "fourteen")

@asc.kernel(cores=2)
def facts(out: asc.Out[asc.i64, 3]):
    if asc.core() == 0:
        out[0] = asc.CORES
        out[1] = asc.rank()
        out[2] = N

@asc.kernel(cores=1)
def gather(amount: asc.i64):
    TOTAL[0] = TOTAL[0] + amount

@asc.kernel(cores=1)
def drain(out: asc.Out[asc.i64, 1]):
    out[0] = TOTAL[0]
    TOTAL[0] = 0

@asc.kernel(cores=1)
def peek(x: asc.In[asc.f32, N], y: asc.Out[asc.f32, 1], at: asc.i64):
    y[0] = x[at]

def ones(n, value=2, **more):
    return asc.Case({"x": np.ones(n, np.float32)}, {"y": np.full(n, value, np.float32)}, **more)

def peeking(at, **more):
    return asc.Case({"x": np.ones(4, np.float32), "at": at}, kernel=peek, **more)
"""
targets = pytest.mark.parametrize(
    "on", ["sim", pytest.param("cpu", marks=pytest.mark.native)]
)


def with_case(folder, body, params=""):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return write_kernel(
        folder, f"{KERNELS}\n@bump.case({params})\ndef made(rng, **p):\n{body}\n"
    )


def test_each_combination_is_called_three_times_with_new_but_repeatable_data(tmp_path):
    body = "print('call', p['a'], p['b'], p['c'], rng.random())\nreturn ones(2)"
    file = with_case(tmp_path, body, "a=[1, 2], b=('x', 'y'), c='one'")
    status, out, _ = ascgen("test", file)
    calls = [line.split()[1:] for line in out.splitlines() if line.startswith("call")]
    assert status == 0 and "4 cases passed" in out
    assert [call[:3] for call in calls] == [
        [a, b, "one"] for a in "12" for b in "xy" for _ in range(3)
    ]
    assert len({call[3] for call in calls}) == 12
    assert ascgen("test", file).out == out


PASSING = {
    "plain": "return ones(5)",
    "empty": "return ones(0)",
    "atol": "return ones(3, 2.25, atol=0.25)",
    "rtol": "return ones(3, 2.5, rtol=0.21)",
    "rtol by name": "return ones(3, 2.5, rtol={'y': 0.21})",
    "dims": "return asc.Case({}, {'out': [2, 0, 7]}, dims={'n': 7}, kernel=facts)",
    "cores": "return asc.Case({}, {'out': [5, 0, 7]}, {'n': 7}, kernel=facts, cores=5)",
    "ranks without inputs": """
        expect = [{'out': [2, 0, 7]}, {'out': [2, 1, 9]}]
        return asc.Case({}, expect, [{'n': 7}, {'n': 9}], kernel=facts)""",
    "kernels share a window": """
        a, b = rng.integers(100, size=2)
        gathers = [asc.Case({'amount': each}, kernel=gather) for each in (a, b)]
        return [*gathers, asc.Case({}, {'out': [a + b]}, kernel=drain)]""",
    "refilled arrays": """
        x = np.zeros(2, np.float32)
        for step in range(3):
            x[:] = step
            yield asc.Case({'x': x}, {'y': x + 1})""",
    "error text": "return [ones(13, error='13 is unl'), ones(2)]",
    "error code": "return ones(14, error='requirement')",
    "wrong on purpose": "return [ones(2, 5, error='wrong-value'), ones(2)]",
    "refused by the host": "return [ones(2), ones(65, error='65'), ones(3)]",
    "all refused by the host": "return ones(65, error='requirement')",
}


@pytest.mark.slow
@targets
@pytest.mark.parametrize("name", PASSING)
def test_passes(tmp_path, name, on):
    status, out, err = ascgen("test", with_case(tmp_path, PASSING[name]), "--on", on)
    assert (status, err) == (0, "")
    assert "1 case passed" in out


WRONG = "error[wrong-value]: y[0] is 2.0, but the case expects"
MISSED = "error[wrong-value]: this case expects the error"
FAILING = {
    "exact by default": ("return ones(3, 2.25)", f"{WRONG} 2.25 (3 of 3 elem", 1),
    "atol": ("return ones(3, 2.25, atol=0.24)", WRONG, 1),
    "rtol": ("return ones(3, 2.5, rtol=0.19)", WRONG, 1),
    "no rtol by name": ("return ones(3, 2.5, rtol={})", WRONG, 1),
    "a later launch": ("return [ones(1), ones(2), ones(3, 9)]", WRONG, 3),
    "the last call": (
        "made.calls = getattr(made, 'calls', 0) + 1\nreturn ones(1, 2 + made.calls // 3)",
        WRONG,
        3,
    ),
    "a rank": (
        "return asc.Case({'x': np.float32([1, 2])}, [{'y': [2, 3]}, {'y': [2, 4]}])",
        "error[wrong-value]: y[1] is 3.0 on rank 1, but the case expects 4 (1 of 2",
        1,
    ),
    "requirement": (
        "return [ones(1), ones(13)]",
        "error[requirement]: 13 is unlucky",
        2,
    ),
    "missed error": ("return ones(2, error='unlucky')", f"{MISSED} 'unlucky'", 1),
    "wrong error": (
        "return ones(14, error='unlucky')",
        "error[requirement]: fourteen",
        1,
    ),
    "error too early": ("return [ones(13), ones(2, error='unlucky')]", "error[requ", 1),
    "values beside an error": ("return ones(13, 9, error='unlucky')", WRONG, 1),
    "beside a refused launch": ("return [ones(65, error='65'), ones(2, 9)]", WRONG, 2),
    "not refused": ("return [ones(65, error='65'), ones(2, error='65')]", MISSED, 2),
}


@pytest.mark.slow
@targets
@pytest.mark.parametrize("name", FAILING)
def test_fails(tmp_path, name, on):
    body, start, launch = FAILING[name]
    status, out, err = ascgen("test", with_case(tmp_path, body), "--on", on)
    assert status == 1 and "1 of 1 case failed" in out
    assert err.startswith(start)
    where = ", on the CPU" if on == "cpu" else ""
    assert f"case: made(), launch {launch}{where}\n" in err


@targets
def test_a_failed_requirement_is_shown_on_its_line(tmp_path, on):
    err = ascgen("test", with_case(tmp_path, "return ones(14)"), "--on", on).err
    assert '|     asc.require(N != 14, "fourteen")' in err


@pytest.mark.slow
@pytest.mark.parametrize(
    "body, codes",
    [
        ("return peeking(4, error='out-of-bounds')", []),
        ("return peeking(3, error='out-of-bounds')", ["wrong-value"]),
        ("return peeking(4, error='deadlock')", ["out-of-bounds", "wrong-value"]),
        ("return [ones(13, error='unlucky'), peeking(4, error='out-of-bounds')]", []),
        (
            "return [ones(2, error='unlucky'), peeking(4, error='out-of-bounds')]",
            ["wrong-value"],
        ),
        ("return [ones(65), ones(66, error='requirement')]", ["requirement"]),
    ],
)
def test_an_expected_error_excuses_nothing_else(tmp_path, body, codes):
    status, out, _ = ascgen("check", "--json", with_case(tmp_path, body))
    found = json.loads(out)["diagnostics"]
    assert [each["code"] for each in found if each["severity"] == "error"] == codes
    assert status == bool(codes)


def test_a_hazard_is_skipped_on_the_cpu_and_that_is_no_pass(tmp_path):
    file = with_case(tmp_path, "return peeking(4, error='out-of-bounds')")
    status, out, err = ascgen("test", file, "--on", "cpu")
    assert (status, err) == (2, "ascgen: there is no case to run; use --on sim\n")
    assert "1 skipped" in out


@pytest.mark.parametrize("parameters", ["n", "rng", "rng, n, m"])
def test_a_case_function_with_other_parameters_is_told_the_right_ones(
    tmp_path, parameters
):
    source = BUMP.replace("counting(rng, n)", f"counting({parameters})")
    status, _, err = ascgen("test", write_kernel(tmp_path, source))
    assert status == 1 and "help: write def counting(rng, n)" in err


@pytest.mark.parametrize(
    "body, words",
    [
        ("pass", "made must return an asc.Case"),
        ("return []", "made must return an asc.Case"),
        ("return {'x': 1}", "made must return an asc.Case"),
        ("return [ones(1), None]", "made must return an asc.Case"),
        ("return 1 / 0", "ZeroDivisionError"),
        ("yield ones(1)\nraise KeyError('late')", "KeyError"),
        ("return asc.Case(np.ones(3))", "inputs must be a dict"),
        ("return asc.Case([])", "inputs has 0 values"),
        ("return asc.Case([{}, {}], [{}, {}, {}])", "inputs has 2 values for 3 ranks"),
        ("return asc.Case({}, None)", "expect must be a dict"),
        ("return ones(1, dims=np.ones(2))", "dims must be a dict"),
        ("return ones(1, dims={'m': 1})", "no parameter or dim called m"),
        ("return ones(1, kernel='facts')", "'facts' is not a kernel of this file"),
        ("return ones(1, kernel=np.ones(2))", "is not a kernel of this file"),
        ("return ones(1, error=ValueError)", "error= takes a diagnostic code"),
        ("return ones(1, atol=-1)", "atol must be a number that is not negative"),
        (
            "return ones(1, atol={'y': -1})",
            "atol must be a number that is not negative",
        ),
        (
            "return ones(1, atol={'q': 1})",
            "atol names 'q', which the case does not expect",
        ),
        ("return ones(1, rtol='1e-3')", "rtol must be a number that is not negative"),
        ("return ones(1, cores=1.5)", "cores must be an integer"),
        ("return asc.Case({'x': np.ones(1)})", "x must have dtype float32"),
        ("return asc.Case({'x': [1]}, {'z': [2]})", "z, which is not an output"),
        ("return asc.Case({'x': [1]}, {'y': [[2], [2, 3]]})", "y is not an array"),
    ],
)
def test_a_malformed_case_is_a_diagnostic(tmp_path, body, words):
    file = with_case(tmp_path, body)
    status, _, err = ascgen("test", file)
    assert status == 1
    assert words in err.splitlines()[0]
    assert f"--> {file}:" in err and "case: made()" in err
