"""An event from S precedes an operation that takes what S loaded or overwrites what it read.

In these kernels, a line that starts with + is one that the pass has to add.
"""

import re

import pytest

import ascgen as asc
from ascgen.driver.compiler import compile_ir
from ascgen.passes import order

TOP = """ascgen ir 1
source "k.py"
flags F[1]
{}
kernel k(x: inout i32[8], y: inout i32[8], c: i32) cores 1 {{
buffer a: i32[8]
buffer b: i32[8]
{}
}}
"""
LOAD, TO_V = "let v = load(x[0])", "+sync S -> V"
VIEW = "t: ub i32[8]"

BODIES = {
    "value": f"{LOAD}; {TO_V}; asc.fill(a, v); asc.fill(b, v)",
    "derived value": f"{LOAD}; let w = v + 1; {TO_V}; asc.add(a, b, w)",
    "value that was not loaded": f"{LOAD}; asc.fill(a, c)",
    "value replaced": f"{LOAD}; v = 2; asc.fill(a, v)",
    "value waited for": f'let v = asc.wait_until(F[0], 1) ">="; {TO_V}; asc.fill(a, v)',
    "address": f"{LOAD}; asc.copy(a[:v], y[:v])",
    "store has its own": f"{LOAD}; asc.store(x[0], v)",
    "reduction has its own": "let r = asc.reduce_sum(a.view(f32)); asc.fill(b.view(f32), r)",
    "overwritten by V": f"let v = load(a[0]); asc.fill(b, 0); {TO_V}; asc.fill(a, 0)",
    "overwritten in GM": f"{LOAD}; asc.copy(y, a); +sync S -> MTE3; asc.copy(x, a)",
    "only read": "let v = load(a[0]); asc.copy(y, a); asc.add(b, a, a)",
    "through a name": "view t = a[2:]; let v = load(t[0]); +sync S -> MTE2; asc.copy(a, x)",
    "word waited on": 'asc.wait_until(x[0], 1) ">="; +sync S -> MTE3; asc.copy(x, a)',
    "each pipe": f"let v = load(a[0]); {TO_V}; asc.fill(a, 0); +sync S -> MTE2; asc.copy(a, x)",
    "own sync": f"{LOAD}; sync S -> V; asc.fill(a, v)",
    "sync too early": f"sync S -> V; {LOAD}; {TO_V}; asc.fill(a, v)",
    "sync of another pipe": f"{LOAD}; sync S -> MTE2; barrier V; {TO_V}; asc.fill(a, v)",
    "barrier": f"{LOAD}; barrier; asc.fill(a, v)",
    "sync_cores": f"{LOAD}; asc.sync_cores(); asc.fill(a, v)",
    "one branch": f"{LOAD}; if c > 0 {{; sync S -> V; }}; {TO_V}; asc.fill(a, v)",
    "both branches": f"{LOAD}; if c > 0 {{; sync S -> V; }} else {{; barrier; }}; asc.fill(a, v)",
    "branch that returns": "if c > 0 {; let v = load(a[0]); return; }; asc.fill(a, 0)",
    "condition": f"if load(a[0]) > 0 {{; {TO_V}; asc.fill(a, 0); }}",
    "next turn": f"while c > 0 {{; {TO_V}; asc.fill(a, 0); let v = load(a[0]); }}",
    "inner loop after a new event": "let v = 0; while c > 0 {; "
    f"{TO_V}; asc.fill(a, 0); while c > 1 {{; asc.fill(b, 0); }}; v = load(a[0]); }}",
    "inner loop with a new fact": "let v = 0; let w = 0; while c > 0 {; "
    f"while c > 1 {{; {TO_V}; asc.fill(a, w); w = v; }}; v = load(x[0]); }}",
    "test of a loop": f"while load(a[0]) > 0 {{; barrier; }}; {TO_V}; asc.fill(a, 0)",
    "no turn": f"{LOAD}; for i in range(0, c, 1) {{; barrier; }}; {TO_V}; asc.fill(a, v)",
    "endless loop": f"{LOAD}; while true {{; barrier; break; }}; asc.fill(a, v)",
    "break": "while c > 0 {; if load(a[0]) > 0 {; break; }; barrier; }; "
    f"{TO_V}; asc.fill(a, 0)",
    "continue": f"while c > 0 {{; {TO_V}; asc.fill(a, 0); "
    "if load(a[0]) > 0 {; continue; }; barrier; }",
    "counter from a load": f"for i in range(load(x[0]), 9, 1) {{; {TO_V}; asc.fill(a, i); }}",
    "counter up to a load": "for i in range(0, load(x[0]), 1) {; asc.fill(a, i); }",
    "counter with an old name": f"if c > 0 {{; {LOAD}; }}; "
    "for v in range(0, 2, 1) {; asc.fill(a, v); }",
}
WITH_HELPERS = {
    "argument": (
        f"func f({VIEW}, w: int) {{; {TO_V}; asc.fill(t, w); }}",
        "call f(a, 1); call f(a, load(x[0]))",
    ),
    "same name in a helper": (
        f"func f({VIEW}, v: int) {{; asc.fill(t, v); }}",
        f"{LOAD}; call f(a, 1)",
    ),
    "results": (
        f"func f({VIEW}) -> int, int {{; return 1, load(t[0]); }}",
        f"let p, let q = call f(b); asc.fill(a, p); {TO_V}; asc.fill(a, q)",
    ),
    "read in a helper": (
        f"func f({VIEW}) {{; let v = load(t[0]); }}",
        f"call f(b); asc.fill(a, 0); {TO_V}; asc.fill(b, 0)",
    ),
    "sync in a helper": (
        "func f() {; sync S -> V; }",
        f"{LOAD}; call f(); asc.fill(a, v)",
    ),
    "room that two helpers share": (
        "func f() {; buffer p: i32[8]; let v = load(p[0]); }; "
        f"func g() {{; buffer q: i32[8]; {TO_V}; asc.fill(q, 0); }}",
        "call f(); call g()",
    ),
}


def lines(text):
    bare = re.sub(r'  @.*| because ".*"| (id|at) \d+', "", text)
    return [line.strip() for line in bare.splitlines() if line.strip()]


def passed(text):
    compiled = compile_ir(text, "k.ir")
    assert compile_ir(compiled.text, "k.ir").module == compiled.module
    return compiled.text


@pytest.mark.parametrize("name", [*BODIES, *WITH_HELPERS])
def test_events(name):
    text = TOP.format(*WITH_HELPERS.get(name) or ("", BODIES[name])).replace("; ", "\n")
    given, wanted = re.sub(r"\n\+.*", "", text), text.replace("\n+", "\n")
    assert lines(passed(given)) == lines(wanted)


@pytest.mark.parametrize("name", [*BODIES, *WITH_HELPERS])
def test_the_verifier_needs_each_event_and_no_other(name, monkeypatch):
    monkeypatch.setattr(order, "order_scalar_loads", lambda module: module)
    text = TOP.format(*WITH_HELPERS.get(name) or ("", BODIES[name])).replace("; ", "\n")
    compile_ir(text.replace("\n+", "\n"), "k.ir")
    for event in re.finditer(r"\n\+.* -> (.*)", text):
        without = text[: event.start()] + text[event.end() :]
        with pytest.raises(asc.HazardError) as raised:
            compile_ir(without.replace("\n+", "\n"), "k.ir")
        [found] = raised.value.diagnostics
        assert f"needs an event from S to {event[1]} after" in found.message
        assert found.line == text.count("\n", 0, event.start()) + 2


def test_event_follows_the_loads_in_the_operations_own_operands():
    body = "let operand = 1\nasc.fill(a[:load(a[0])], load(x[0]))"
    text = passed(TOP.format("", body))
    assert lines(text)[-5:-1] == [
        "view operand_2 = a[:load(a[0])]",
        "let operand_3 = load(x[0])",
        "sync S -> V",
        "asc.fill(operand_2, operand_3)",
    ]
    assert 'id 0 because "asc.fill overwrites what S read of a"' in text
