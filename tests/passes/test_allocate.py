"""Where buffers lie in their memories, and which ids events get."""

from dataclasses import replace

import pytest

import ascgen as asc
from ascgen.driver.compiler import CHECKS
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.hw.parts import Space
from ascgen.ir import nodes as n
from ascgen.ir.parser import parse
from ascgen.ir.walk import find
from ascgen.passes.allocate import allocate

UB = 192 * 1024
# The default chip, with a second local memory.
CORE = DEFAULT_CHIP.arch.core
CORE = replace(CORE, memories={**CORE.memories, Space("PAD", 64): 256})
ARCH = replace(DEFAULT_CHIP.arch, kinds=(CORE,))


def allocated(body, above=""):
    """The kernel is on line 4, unless something stands above it."""
    top = f'ascgen ir 1\nsource "k.py"\ndim n max 100\n{above}'
    text = f"{top}kernel k(y: out i32[4]) cores 1 {{\n{body}\n}}"
    module = allocate(parse(text, "k.ir", ARCH, CHECKS))
    assert allocate(module) == module
    return module


def offsets(body, above=""):
    return {b.ref.name: b.offset for b in find(allocated(body, above), n.Buffer)}


def ids(body, above=""):
    module = allocated(body, above)
    events = {event.name: event.id for event in find(module, n.Event)}
    return events, [sync.id for sync in find(module, n.Sync)]


def refusal(body, above=""):
    with pytest.raises(asc.HazardError) as raised:
        allocated(body, above)
    [found] = raised.value.diagnostics
    return found


def func(name, *lines):
    return "\n".join([f"func {name}() {{", *lines, "}\n"])


def test_rows_are_padded_and_dims_are_at_their_largest():
    body = "buffer a: i8[1]\nbuffer b: f16[3, n]\nbuffer c: f32[0]\nbuffer d: i64[4]"
    assert offsets(body) == {"a": 0, "b": 32, "c": 32 + 3 * 224, "d": 64 + 3 * 224}


def test_given_offset_is_kept():
    assert offsets("buffer a: i8[32] at 64\nbuffer b: i8[1]") == {"a": 64, "b": 96}
    assert refusal("buffer a: i8[32] at 48").code == "misaligned"


def test_helpers_called_in_turn_share_room_above_all_of_their_callers():
    above = func("f", "buffer p: i8[64]") + func("g", "buffer q: i8[128]")
    body = "buffer a: i8[32]\nwhile true {\ncall f()\ncall g()\nbuffer b: i8[32]\n}"
    assert offsets(body, above) == {"p": 64, "q": 64, "a": 0, "b": 32}


def test_helper_lies_above_its_deepest_caller():
    above = func("f", "buffer p: i8[64]") + func("g", "buffer q: i8[128]", "call f()")
    body = "buffer a: i8[32]\ncall f()\ncall g()"
    assert offsets(body, above) == {"p": 160, "q": 32, "a": 0}


def test_each_memory_has_its_own_stack():
    inner = func("inner", "buffer c: i32[8]", "buffer d: i32[8] in pad")
    body = "buffer a: i32[8] in pad\nbuffer b: i32[8]\ncall inner()"
    assert offsets(body, inner) == {"a": 0, "b": 0, "c": 32, "d": 64}


def test_scratch_takes_room_only_in_ub():
    assert offsets("buffer a: i32[64] in pad\nasc.store(y[0], 1)") == {"a": 0}
    found = refusal("buffer a: i32[65] in pad\nasc.store(y[0], 1)")
    assert found.code == "ub-overflow"
    assert found.message == "the buffers need 320 bytes of PAD, but there are 256"


def test_all_of_ub_can_be_used():
    assert offsets(f"buffer a: i8[{UB - 32}]\nbuffer b: i8[32]")["b"] == UB - 32


def test_overflow_lists_the_buffers_that_are_alive():
    above = func("f", "buffer gone: i8[64]") + func("g", "buffer p: f32[n, 256]")
    found = refusal("buffer a: f16[50000]\ncall f()\ncall g()", above)
    assert (found.code, found.line) == ("ub-overflow", 8)
    assert found.message == f"the buffers need 202400 bytes of UB, but there are {UB}"
    assert found.notes == (
        "a: f16[50000] takes 100000 bytes at its largest (line 11)",
        "p: f32[n, 256] takes 102400 bytes at its largest (line 8)",
    )


@pytest.mark.parametrize(
    "body, above",
    [
        ("buffer a: i8[{}]\nasc.store(y[0], 1)", ""),
        ("call f()\nasc.store(y[0], 1)", func("f", "buffer a: i8[{}]")),
        (
            "buffer a: i8[{}]\ncall f()",
            "flags F[1]\n" + func("f", "asc.store(F[0], 1)"),
        ),
    ],
)
def test_scratch_of_an_operation_is_kept_free_everywhere(body, above):
    def sized(size):
        return body.replace("{}", str(size)), above.replace("{}", str(size))

    assert offsets(*sized(UB - 512)) == {"a": 0}
    assert "another 512 bytes" in refusal(*sized(UB - 511)).notes[-1]


def test_each_pair_of_pipes_has_its_own_ids():
    body = (
        "event a: MTE2 -> V [2]\nevent b: V -> MTE2\nsync MTE2 -> V\nevent c: MTE2 -> V"
    )
    assert ids(body) == ({"a": 0, "b": 0, "c": 2}, [3])


@pytest.mark.parametrize("pair", ["S -> V", "MTE3 -> S"])
def test_id_0_of_a_pair_with_s_is_never_left_pending(pair):
    assert ids(f"event a: {pair} [5]\nsync {pair}") == ({"a": 1}, [0])
    assert "cannot be left pending" in refusal(f"event a: {pair} id 0").message
    assert refusal(f"event a: {pair} [6]").code == "event-misuse"


def test_helpers_take_ids_above_their_callers_and_give_them_back():
    above = func("f", "event p: V -> MTE3 [4]") + func("g", "sync V -> MTE3")
    above += func("h", "event q: V -> MTE3 [3]", "call g()")
    body = "event a: V -> MTE3 [2]\ncall f()\ncall h()"
    assert ids(body, above) == ({"p": 2, "q": 2, "a": 0}, [5])


@pytest.mark.parametrize(
    "more", ["event b: V -> MTE3", "sync V -> MTE3", f"event b: V -> MTE2 [{10**25}]"]
)
def test_ids_run_out(more):
    found = refusal(f"event a: V -> MTE3 [6]\n{more}")
    assert (found.code, found.line) == ("event-misuse", 6)
    assert "fewer slots" in found.help
