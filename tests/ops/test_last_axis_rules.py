"""What the operations along the last axis refuse, and how the checks follow them."""

import runpy
import textwrap

import numpy as np
import pytest
from both_ways import launch_all
from issued import launch_as_costed
from support import write_kernel
from trace_tools import timeline

import ascgen as asc
from ascgen.analysis.growth.launch_limits import launch_limits
from ascgen.analysis.verdicts import check_module
from ascgen.cli.main import main
from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Request

KERNEL = """
N = asc.dim("size", max=2048)

@asc.kernel(cores=1, sync="{sync}")
def k(
    x: asc.In[asc.f32, 4, 6, 16], n: asc.i32, row: asc.In[asc.f32, N],
    y: asc.PartialOut[asc.f32, 4, 6, 16], at: asc.PartialOut[asc.i32, 2048],
):
    t, u = asc.buffer(asc.f32, 4, 6, 16), asc.buffer(asc.f32, 4, 6, 16)
    ids, new = asc.buffer(asc.i32, 4, 6, 16), asc.buffer(asc.f32, 6, 16)
    asc.copy(t, x)
    asc.copy(u, x)
    asc.barrier()
{body}
    asc.barrier()
    asc.copy(y, t)
"""
X = np.random.default_rng(0).permutation(4 * 6 * 16).astype("f4").reshape(4, 6, 16)
ROW = np.random.default_rng(1).integers(0, 99, 2000).astype("f4")


@pytest.fixture
def written(tmp_path):
    def write(body, sync="manual"):
        body = textwrap.indent(body, "    ")
        return str(write_kernel(tmp_path, KERNEL.format(body=body, sync=sync)))

    return write


@pytest.fixture
def run(written):
    """Gives the reports, and the outputs."""

    def run(body, n=0, sync="manual"):
        outputs = {}
        try:
            with load(written(body, sync)) as compiled:
                values = {"x": X, "n": n, "row": ROW}
                request = Request(compiled.variants("k"), [values])
                pairs = Machine(compiled.module.arch, 1).run(
                    Binder(1, DEFAULT_CHIP).bind([request]),
                    lambda launch, rank, arrays: outputs.update(
                        {name: np.array(array) for name, array in arrays.items()}
                    ),
                )
                return [diagnostic for diagnostic, _ in pairs], outputs
        except asc.HazardError as error:
            return list(error.diagnostics), outputs

    return run


@pytest.fixture
def suspected(written):
    def suspected(body):
        with load(written(body)) as compiled:
            verdict = check_module(compiled.module)[0]["k"]
        return {code for code, _ in verdict.suspects}

    return suspected


BIG = "big, far = asc.buffer(asc.f32, 9000), asc.buffer(asc.i32, 9000)\n"
REFUSED = {
    "asc.reduce_sum(u, axis=0, out=t[0])": "only along the last axis, not along axis 0 of u",
    "asc.cumsum(t, u, axis=-2)": "only along the last axis, not along axis -2 of u",
    "asc.reduce_sum(u, axis=3, out=t[0])": "u has 3 axes, so it has no axis 3",
    "asc.reduce_sum(u, axis=n, out=t[0])": "axis= takes one integer",
    "asc.reduce_max(u, axis=-1)": "gives a value for each row, which needs a buffer",
    "asc.reduce_max(u, out=t[:, :, 0])": "works along the last axis here, and u has 3 axes",
    "asc.reduce_max(u, axis=-1, out=t[:, :, :2])": "does not go with the shape [4, 6, 16] of u",
    "asc.reduce_max(u, axis=-1, out=t[:3, :, 0])": "does not go with the shape [4, 6, 16] of u",
    "asc.reduce_max(u, axis=-1, out=ids[:, :, 0])": "holds i32, but u holds f32",
    "asc.reduce_max(u, axis=-1, out=y[:, :, 0])": "asc.reduce_max works in UB",
    "asc.reduce_min(u[0].view(asc.bf16), -1, out=t[0].view(asc.bf16)[:, 0])": "asc.reduce_min does not take bf16",
    "asc.reduce_sum(u[:, :, ::2], axis=-1, out=t[:, :, 0])": "has gaps between its elements",
    "asc.reduce_sum(u.reshape(-1, 4), axis=-1, out=t.reshape(-1)[:96])": "lie 16 bytes apart",
    "asc.topk(t, ids, u[:, :, :5])": "t asks for 16 elements of each row",
    "asc.topk(t[:, :, :2], ids[:, :, :3], u)": "does not go with the shape",
    "asc.topk(t[0], ids[0], u)": "does not go with the shape",
    "asc.topk(t, new, u)": "indices of asc.topk must hold i32",
    "asc.topk(ids, ids, ids)": "asc.topk does not take i32",
    BIG + "asc.topk(big, far, big)": "needs 182272 bytes of scratch",
    BIG + "asc.topk(big[:7000], far[:7000], big[:7000])": "bytes as scratch",
    "asc.cumsum(t[:, :, :8], u)": "does not go with the shape",
    "asc.arange(ids, 0.5)": "i32",
}


@pytest.mark.parametrize("body", REFUSED)
def test_a_call_that_cannot_work_is_refused_when_it_is_compiled(written, body):
    with pytest.raises(asc.HazardError) as raised, load(written(body)):
        pass
    (report,) = raised.value.diagnostics
    assert REFUSED[body] in " ".join([report.message, *report.notes])
    assert report.help


SUMS = X.sum(-1)
RESULTS = {
    "asc.reduce_sum(u, axis=2, out=t[:, :, 3])": (np.s_[:, :, 3], SUMS),
    "asc.reduce_sum(u, -1, out=t[:, :, 3:4])": (np.s_[:, :, 3], SUMS),
    "asc.reduce_sum(u[1, 2], out=t[0, 1, 3])": (np.s_[0, 1, 3], SUMS[1, 2]),
    "asc.reduce_sum(u[1, 2], out=t[0, 1, 3:4])": (np.s_[0, 1, 3], SUMS[1, 2]),
    "t[0, 0, 0] = asc.reduce_sum(u[1, 2], axis=-1)": (np.s_[0, 0, 0], SUMS[1, 2]),
    "asc.reduce_sum(u[::2, 1:n], -1, out=t[0, :2, 1:n])": (
        np.s_[0, :2, 1:5],
        SUMS[::2, 1:5],
    ),
    "asc.reduce_min(t[:, :, :n], -1, out=t[:, :, 15])": (
        np.s_[:, :, 15],
        X[..., :5].min(-1),
    ),
    "asc.topk(t[1:, :n, :n], ids[:3, 1:, :5], u[:3, :n])": (
        np.s_[1:, :5, :5],
        -np.sort(-X[:3, :5])[..., :5],
    ),
    "asc.cumsum(t[:, ::2, :n], t[:, ::2, :n])": (
        np.s_[:, ::2, :5],
        X[:, ::2, :5].cumsum(-1),
    ),
    "asc.arange(t[:3, :4, 8:], start=n)": (np.s_[:3, :4, 8:], np.arange(5, 13)),
    # An integer's result is an integer, and so can be an index.
    "asc.arange(ids)\nasc.barrier()\nt[0, 0, asc.reduce_max(ids[0, 0, :n])] = -1": (
        np.s_[0, 0, 4],
        -1,
    ),
    # The vendor's Select writes to the top of UB, which a sort and a scan read last.
    "asc.topk(t[0, :, :2], ids[0, :, :2], u[0])\nasc.select(new, u[1].view(asc.u8)[0], u[2], 0)": (
        np.s_[0, :, :2],
        -np.sort(-X[0])[:, :2],
    ),
}


def after(body):
    wanted, (index, values) = X.copy(), RESULTS[body]
    wanted[index] = values
    return wanted


@pytest.mark.parametrize("body", RESULTS)
def test_views_of_any_depth(run, body):
    reports, outputs = run(body, n=5)
    assert not reports
    np.testing.assert_array_equal(outputs["y"], after(body))


@pytest.mark.native
def test_views_of_any_depth_in_the_cpu_build_from_stored_ir(written, tmp_path, capsys):
    body = "".join(
        f"if at[0] == {which}:\n{textwrap.indent(each, '    ')}\n"
        for which, each in enumerate(RESULTS)
    )
    path = written(body.replace("at[0]", "N"))
    assert main(["ir", path]) == 0
    (stored := tmp_path / "stored.ir").write_text(capsys.readouterr().out)
    calls = [("k", {"x": X, "n": 5, "row": ROW[:i]}) for i in range(len(RESULTS))]
    with load(str(stored)) as compiled:
        both = launch_all(compiled, "sim", calls), launch_as_costed(compiled, calls)[0]
    for outputs in both:
        for each, output in zip(RESULTS, outputs, strict=True):
            np.testing.assert_array_equal(output["y"], after(each), each)


SORT = """
line, best = asc.buffer(asc.f32, N), asc.buffer(asc.f32, N)
order = asc.buffer(asc.i32, N)
asc.copy(line, row)
{}
asc.copy(at[:n], order[:n])
"""


@pytest.mark.parametrize(
    "call",
    [
        "asc.topk(best, order, line)",
        "asc.topk(best[:n], order[:n], line)",
        "a, b, c = best[:n], order[:n], line[:n]\nasc.topk(a[: min(n, 2000)], b, c)",
    ],
)
def test_the_scratch_follows_from_what_bounds_k(run, call):
    reports, outputs = run(SORT.format(call), n=2000, sync="auto")
    assert not reports
    assert (outputs["at"][:2000] == np.argsort(-ROW, kind="stable")).all()


@pytest.mark.parametrize("k", ["N // 20", "n"])
def test_a_long_constant_row_does_not_size_the_scratch(run, k):
    body = (
        "line = asc.buffer(asc.f32, 30000)\n"
        "best, order = asc.buffer(asc.f32, N // 20), asc.buffer(asc.i32, N // 20)\n"
        "asc.copy(line, row, pad=-np.inf)\n"
        f"asc.topk(best[:{k}], order[:{k}], line)\n"
        "asc.copy(at[:n], order[:n])"
    )
    reports, outputs = run(body, n=100, sync="auto")
    assert not reports
    assert (outputs["at"][:100] == np.argsort(-ROW, kind="stable")[:100]).all()


def test_a_k_without_a_bound_has_a_limit(run):
    call = "a, b, c = best[:n], order[:n], line[:n]\nasc.topk(a, b, c)"
    assert not run(SORT.format(call), n=512, sync="auto")[0]
    (report,), _ = run(SORT.format(call), n=513, sync="auto")
    assert report.message.endswith("513 elements of each row, but can give only 512")
    assert "min(k, 1024)" in report.help


def test_advice_names_the_operation_as_it_is_called(run):
    (report,), _ = run("asc.reduce_sum(t[0], axis=-1, out=t[0, :, 0])")
    assert report.help.startswith("asc.reduce_sum cannot work in place")


def test_two_results_may_not_share_bytes(run):
    (report,), _ = run("asc.topk(t[0, :, :2], t[0, :, :2].view(asc.i32), u[0])")
    assert report.message == "this operation writes t[0, 0, 0:2] twice"


FAULTS = {
    "asc.topk(t[0, :, :n], ids[0, :, :n], u[0, :, :4])": "out-of-bounds",
    "asc.topk(t[0, :, :n], ids[0, :, :4], u[0])": "out-of-bounds",
    "asc.reduce_sum(u[0, :n], axis=-1, out=t[0, :, 0])": "out-of-bounds",
    "asc.reduce_sum(u[0, :, 4:], axis=-1, out=t[0, :, 0])": "misaligned",
    "asc.topk(t[0, :, :2], ids[0, :, 4:6], u[0])": "misaligned",
    "asc.arange(t[0, :, n:])": "misaligned",
    # Operands that overlap
    "asc.reduce_sum(t, axis=-1, out=t[:, :, 0])": "pipe-race",
    "asc.reduce_sum(t[:, :, :1], axis=-1, out=t[:, :, :1])": "pipe-race",
    "asc.topk(t, ids, t)": "pipe-race",
    "asc.topk(t, t.view(asc.i32), u)": "pipe-race",
    "asc.topk(t, u.view(asc.i32), u)": "pipe-race",
    "asc.cumsum(t[1:], t[:3])": "pipe-race",
    # No barrier or event between two statements
    "asc.topk(t, ids, u)\nasc.add(ids, ids, 1)": "pipe-race",
    "asc.topk(t, ids, u)\nasc.fill(u, 0)": "pipe-race",
    "asc.reduce_max(u, axis=-1, out=t[:, :, 5])\nat[0] = int(t[3, 5, 5])": "pipe-race",
    "asc.arange(ids)\nasc.copy(at[:16], ids[3, 5])": "pipe-race",
    "asc.copy(u, x)\nasc.cumsum(t, u)": "pipe-race",
}


@pytest.mark.parametrize("body", FAULTS)
def test_the_interpreter_reports_a_fault(run, body):
    assert {each.code for each in run(body, n=5)[0]} == {FAULTS[body]}


@pytest.mark.parametrize("body", [b for b in FAULTS if FAULTS[b] != "out-of-bounds"])
def test_the_analysis_suspects_a_fault(suspected, body):
    assert FAULTS[body] in suspected(body)


@pytest.mark.parametrize("body", [each for each in FAULTS if "\n" in each])
def test_auto_sync_orders_the_statements(run, body):
    assert not run(body, sync="auto")[0]


@pytest.mark.parametrize(
    "body",
    [
        "asc.reduce_sum(u, axis=-1, out=t[:, :, 3])",
        "asc.reduce_sum(t[:, :, :8], axis=-1, out=t[:, :, 9])",
        "asc.topk(t[:, :, :3], ids[:, :, :3], u)",
        "asc.cumsum(t, t)",
    ],
)
def test_the_analysis_suspects_nothing_in_a_right_kernel(suspected, body):
    assert not suspected(body)


@pytest.mark.parametrize(
    "call, spoiled, kept",
    [
        ("asc.reduce_sum(new, axis=-1, out=u[0, :, 0])", "u[0, 2, 0]", "u[0, 3, 0]"),
        ("asc.topk(u[0, :, :2], ids[0, :, :2], new)", "u[0, 2, 1]", "u[0, 2, 2]"),
        ("asc.topk(u[0, :, :2], ids[0, :, :2], new)", "ids[0, 2, 0]", "ids[0, 1, 0]"),
        ("asc.cumsum(u[0], new)", "u[0, 2, 15]", "u[0, 2, 7]"),
        ("asc.arange(u[0, :2], new[2, 8])", "u[0, 1, 3]", "u[0, 2, 0]"),
    ],
)
def test_an_undefined_element_spoils_what_depends_on_it(run, call, spoiled, kept):
    fill = "asc.fill(new[:2], 1)\nasc.fill(new[2, :8], 1)\nasc.fill(new[3:], 1)\n"
    body = fill + call + "\nt[0, 0, 0] = {}"
    assert not run(body.format(kept), sync="auto")[0]
    assert [each.code for each in run(body.format(spoiled), sync="auto")[0]] == [
        "uninitialized"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("most, status", [(4, 0), (5, 1)])
def test_check_finds_a_k_that_is_longer_than_the_row(written, capsys, most, status):
    body = f"""\
k = min(N, {most})
asc.topk(t[0, :, :k], ids[0, :, :k], u[0, :, :4])
asc.gather(new[0, :k], u[0, 0], ids[0, 0, :k])"""
    assert main(["check", written(body, "auto")]) == status
    assert ("out-of-bounds" in "".join(capsys.readouterr())) == bool(status)


@pytest.mark.parametrize("call, limits", [("fill", [256, 2**31]), ("arange", [2**31])])
def test_arange_is_not_taken_for_a_fill(tmp_path, call, limits):
    text = f"""
    BYTE = asc.window(asc.u8, 32)

    @asc.kernel(cores=1, sync="auto")
    def k():
        a = asc.buffer(asc.i32, 8)
        asc.{call}(a, asc.epoch())
        BYTE[0] = a[7]
    """
    with load(str(write_kernel(tmp_path, text))) as compiled:
        found = launch_limits(compiled.module)
    assert [each.launch for each in found] == limits


# The cycles of the instructions that no routine could do without: 2 for each 64 elements that
# are folded, 7 for each row that is reduced, and 16 for each 32 elements that are sorted.
@pytest.mark.parametrize(
    "call, rows, length, needed, factor",
    [
        ("asc.reduce_sum(t, -1, out=v[:, 0])", 4, 7168, 4 * (111 * 2 + 7), 1.3),
        ("asc.reduce_max(t, -1, out=v[:, 0])", 32, 128, 32 * (2 + 7), 1.7),
        ("asc.reduce_max(t, -1, out=v[:, 0])", 300, 8, 300 * 7, 1.1),
        ("asc.topk(v[:, :2], i[:, :2], t)", 256, 32, 256 * 16, 2.6),
        ("asc.topk(v, i, t)", 32, 256, 32 * 8 * 16, 2.6),
    ],
)
def test_the_rows_share_instructions_and_barriers(
    tmp_path, call, rows, length, needed, factor
):
    def estimate(line):
        text = f"""
        @asc.kernel(cores=1)
        def k():
            t, v = asc.buffer(asc.f32, {rows}, {length}), asc.buffer(asc.f32, {rows}, 8)
            i = asc.buffer(asc.i32, {rows}, 8)
            {line}
            asc.barrier()
        """
        path = write_kernel(tmp_path, text, f"kernel_{len(line)}.py")
        return timeline(runpy.run_path(str(path))["k"], [{}]).time

    cycles = (estimate(call) - estimate("pass")) * DEFAULT_CHIP.mhz / 1000
    assert needed < cycles < factor * needed
