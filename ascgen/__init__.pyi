# Made by docs/make_reference.py.
"""ascgen: communication kernels for Ascend NPUs, written in Python.

Use it as `import ascgen as asc`. Names load on first use, so commands start quickly.
"""

import builtins
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal, TypeVar

from ascgen.driver.running.simulator import Simulator as Simulator
from ascgen.driver.running.simulator import simulate as simulate
from ascgen.driver.search.edges import generator as generator
from ascgen.frontend.api.dtype_vars import dtype_var as dtype_var
from ascgen.frontend.api.hints import AnyDType, Event, View
from ascgen.frontend.api.host_settings import Arg as Arg
from ascgen.frontend.api.host_settings import Attr as Attr
from ascgen.frontend.api.host_settings import Entry as Entry
from ascgen.frontend.api.host_settings import Operand as Operand
from ascgen.frontend.api.host_settings import Perf as Perf
from ascgen.frontend.api.kernels import Case as Case
from ascgen.frontend.api.kernels import assume as assume
from ascgen.frontend.api.kernels import kernel as kernel
from ascgen.frontend.api.kernels import only as only
from ascgen.frontend.api.kernels import replayed as replayed
from ascgen.frontend.api.records import packed as packed
from ascgen.frontend.api.records import record as record
from ascgen.frontend.api.sizes import align_up as align_up
from ascgen.frontend.api.sizes import cdiv as cdiv
from ascgen.hw.parts import Pipe, Space
from ascgen.ir.diagnostics import HazardError as HazardError
from ascgen.ir.types import DType
from ascgen.pipelines.dsl.pipeline import Pipeline as Pipeline
from ascgen.pipelines.messages import Burst as Burst
from ascgen.pipelines.messages import Message as Message

__version__: str

_F = TypeVar("_F", bound=Callable[..., Any])

__all__ = [
    "Arg",
    "Attr",
    "Burst",
    "CORES",
    "CUBES",
    "CYCLES_PER_US",
    "Case",
    "Const",
    "Entry",
    "FIX",
    "HazardError",
    "In",
    "InOut",
    "L0A",
    "L0B",
    "L0C",
    "L1",
    "M",
    "MTE1",
    "MTE2",
    "MTE3",
    "Message",
    "Operand",
    "Out",
    "PartialOut",
    "Perf",
    "Pipeline",
    "RANKS",
    "RANKS_PER_SERVER",
    "S",
    "Shared",
    "Simulator",
    "UB",
    "V",
    "abs",
    "add",
    "align_up",
    "arange",
    "assume",
    "axpy",
    "barrier",
    "bf16",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "buffer",
    "cast",
    "cdiv",
    "comm_flags",
    "compare",
    "constrain",
    "copy",
    "core",
    "cube",
    "cumsum",
    "cycles",
    "dim",
    "distinct",
    "div",
    "dtype_var",
    "epoch",
    "event",
    "exp",
    "f16",
    "f32",
    "f8e4m3",
    "f8e5m2",
    "fill",
    "flags",
    "flush",
    "func",
    "gather",
    "gather_mask",
    "generator",
    "handoff",
    "i16",
    "i32",
    "i64",
    "i8",
    "kernel",
    "left_shift",
    "ln",
    "matmul",
    "max",
    "maximum",
    "min",
    "minimum",
    "mul",
    "on_cube",
    "on_vector",
    "only",
    "packed",
    "poll",
    "print",
    "profile",
    "rank",
    "rdma_put",
    "rdma_signal",
    "reciprocal",
    "record",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "relu",
    "replayed",
    "require",
    "right_shift",
    "rsqrt",
    "select",
    "server",
    "sigmoid",
    "signal",
    "simulate",
    "sqrt",
    "store",
    "sub",
    "sync",
    "sync_cores",
    "topk",
    "u16",
    "u32",
    "u64",
    "u8",
    "wait_until",
    "window",
    "workspace",
]

CORES: int
"""The vector cores of each rank in this launch."""

CUBES: int
"""The cube cores of each rank in this launch."""

CYCLES_PER_US: int
"""What asc.cycles() gains in a microsecond, on the chip that is compiled for."""

Const: Any
"""Marks a helper's parameter whose argument is known when the kernel is compiled."""

FIX: Pipe
"""The pipe of a cube core that stores L0C to GM."""

class In(View):
    """`In[dtype, *shape]`: a tensor in GM that the kernel only reads."""

    def __class_getitem__(cls, items: Any) -> type[In]: ...

class InOut(View):
    """`InOut[dtype, *shape]`: a tensor in GM that the kernel reads and writes."""

    def __class_getitem__(cls, items: Any) -> type[InOut]: ...

L0A: Space
"""The local memory for the left operand of asc.matmul."""

L0B: Space
"""The local memory for the right operand of asc.matmul."""

L0C: Space
"""The local memory for the sums of asc.matmul."""

L1: Space
"""The local memory in which a cube core stages its operands."""

M: Pipe
"""The pipe of a cube core that multiplies matrices."""

MTE1: Pipe
"""The pipe of a cube core that moves tiles from L1 to L0A and L0B."""

MTE2: Pipe
"""The pipe that loads UB or L1 from GM."""

MTE3: Pipe
"""The pipe that stores UB to GM."""

class Out(View):
    """`Out[dtype, *shape]`: a tensor in GM of which the kernel writes every element."""

    def __class_getitem__(cls, items: Any) -> type[Out]: ...

class PartialOut(View):
    """`PartialOut[dtype, *shape]`: like Out, but the kernel may leave elements unwritten."""

    def __class_getitem__(cls, items: Any) -> type[PartialOut]: ...

RANKS: int
"""The number of ranks."""

RANKS_PER_SERVER: int
"""The ranks that can address each other's memory."""

S: Pipe
"""The scalar pipe, which runs the kernel's own code and issues everything."""

class Shared(View):
    """`Shared[dtype, *shape]`: like InOut, and peers can reach it with `.at(rank)`."""

    def __class_getitem__(cls, items: Any) -> type[Shared]: ...

UB: Space
"""The unified buffer, the local memory of a vector core."""

V: Pipe
"""The vector pipe, which computes in UB."""

def abs(dst: View, src: View) -> None:
    """The absolute value.

    It takes f16 and f32.
    """

def add(dst: View, a: View | float, b: View | float) -> None:
    """dst = a + b. Integers wrap.

    It takes f16, f32, i16 and i32.
    """

def arange(dst: View, start: float = 0, axis: int = -1) -> None:
    """Sets each row of dst to start, start + 1, and so on. Integers wrap.

    It takes f32, i16 and i32.
    """

def axpy(dst: View, src: View, scale: float) -> None:
    """dst += scale * src. scale has the dtype of src, which may be f16 when dst is f32.

    It takes f16 and f32.
    """

def barrier(pipe: Pipe | None = None) -> None:
    """Orders one pipe's own work, or that of all pipes."""

bf16: DType
"""The dtype that NumPy calls bfloat16."""

def bitwise_and(dst: View, a: View | float, b: View | float) -> None:
    """dst = a & b.

    It takes i8, u8, i16, u16, i32, u32, i64 and u64.
    """

def bitwise_not(dst: View, src: View) -> None:
    """dst = ~src.

    It takes i8, u8, i16, u16, i32, u32, i64 and u64.
    """

def bitwise_or(dst: View, a: View | float, b: View | float) -> None:
    """dst = a | b.

    It takes i8, u8, i16, u16, i32, u32, i64 and u64.
    """

bool: DType
"""The dtype that NumPy calls bool."""

def buffer(dtype: AnyDType, *shape: int | tuple[int, ...], at: Space = UB) -> View:
    """Memory of this core's own, in the local memory `at`."""

def cast(
    dst: View,
    src: View,
    round: Literal["even", "away", "floor", "ceil", "trunc", "odd"] | None = None,
) -> None:
    """One hardware conversion. Without round=, ties go to even."""

def comm_flags() -> int:
    """Gives the communicator's flag bits, such as 8 for its deterministic switch."""

def compare(mask: View, condition: object) -> None:
    """Sets a bit of mask for each element at which a comparison such as a < b holds. With a NaN none does,
    except != on some chips. i32 has only ==.

    It takes f16, f32 and i32.
    """

def constrain(*conditions: int | builtins.bool) -> None:
    """Conditions on sizes, which the compiler assumes and the host enforces."""

def copy(
    dst: View,
    src: View,
    atomic: Literal["add"] | None = None,
    *,
    poll: builtins.bool = False,
    pad: float | None = None,
    transpose: builtins.bool = False,
    scale: View | float | None = None,
) -> None:
    """Moves the elements of src to dst: by MTE2 into UB, by MTE3 into GM, by V within UB. With poll=True,
    a load from GM does not race with the writes that it may see. With pad=, a load may have a larger
    dst, and the rest of dst gets that value. On a cube core it moves a tile: by MTE2 into L1, by MTE1
    into L0A or L0B, by FIX from L0C into GM. There, transpose=True takes [n, k] into L0B, and scale=
    stores i32 as f16.
    """

def core() -> int:
    """This vector core's number, from 0 to asc.CORES - 1."""

def cube() -> int:
    """This cube core's number, from 0 to asc.CUBES - 1. On a vector core, that of its cube core."""

def cumsum(dst: View, src: View, axis: int = -1) -> None:
    """Each element of dst is the sum of its row of src, up to and with that element. Integers wrap.

    It takes f16, f32, i16 and i32.
    """

def cycles() -> int:
    """Reads the system counter, which gains asc.CYCLES_PER_US in a microsecond. It orders nothing."""

def dim(
    name: str,
    min: int = 0,
    max: int | None = None,
    multiple_of: int = 1,
    default: int | None = None,
    uniform: builtins.bool = False,
) -> int:
    """A size that each launch supplies. The host refuses values outside its bounds.

    A `uniform` dim must be the same on all ranks of a launch.
    """

def distinct(*tensors: View) -> AbstractContextManager[None]:
    """Declares for the block of a with statement that this core uses no byte of tensors again after
    writing it.
    """

def div(dst: View, a: View | float, b: View | float) -> None:
    """dst = a / b. With a scalar, it is a true division too.

    It takes f16 and f32.
    """

def epoch(window: View | None = None) -> int:
    """Counts this kernel's launches from 1, or those of all kernels that use window."""

def event(src: Pipe, dst: Pipe, slots: int = 1) -> Event:
    """Orders pipe dst after pipe src: .set(), .wait()."""

def exp(dst: View, src: View) -> None:
    """e to the power of src.

    It takes f16 and f32.
    """

f16: DType
"""The dtype that NumPy calls float16."""

f32: DType
"""The dtype that NumPy calls float32."""

f8e4m3: DType
"""The dtype that NumPy calls float8_e4m3fn."""

f8e5m2: DType
"""The dtype that NumPy calls float8_e5m2."""

def fill(dst: View, value: float) -> None:
    """Sets every element of dst to value.

    It takes f16, bf16, f32, i16, u16, i32 and u32.
    """

def flags(*shape: int) -> View:
    """A window of i64, each on a cache line of its own."""

def flush(element: View | None = None) -> None:
    """Writes back and drops the scalar cache's line that holds element, or all lines."""

def func(function: _F) -> _F:
    """Makes a function a helper: it takes views, events and scalars, and returns scalars."""

def gather(dst: View, src: View, indices: View) -> None:
    """dst[i] = src[indices[i]]. The indices are i32, and none is negative.

    It takes f16, bf16, f32, i16, u16, i32 and u32.
    """

def gather_mask(dst: View, src: View, mask: View) -> int:
    """Packs the elements of src whose bit of mask is set into the start of dst, and gives their number.
    The rest of dst is undefined.

    It takes f16, bf16, f32, i16, u16, i32 and u32.
    """

def handoff(pipe: Pipe, slots: int = 1, to: str | None = None) -> Event:
    """Orders one kind of core after pipe of the other, between a cube core and its two vector cores:
    .set(), .wait(). For MTE2, which both have, to names the kind that waits.
    """

i16: DType
"""The dtype that NumPy calls int16."""

i32: DType
"""The dtype that NumPy calls int32."""

i64: DType
"""The dtype that NumPy calls int64."""

i8: DType
"""The dtype that NumPy calls int8."""

def left_shift(dst: View, src: View, bits: float) -> None:
    """dst = src << bits, for a scalar bits. The high bits are lost.

    It takes i16, u16, i32 and u32.
    """

def ln(dst: View, src: View) -> None:
    """The natural logarithm.

    It takes f16 and f32.
    """

def matmul(acc: View, a: View, b: View, add: float = False) -> None:
    """Sets acc in L0C to the product of a in L0A and b in L0B. If add is true, it adds the product to acc.
    f16 and bf16 operands need an acc of f32, and i8 operands one of i32.

    It takes f16, bf16, i8, f32 and i32.
    """

def max(a: Any, b: Any, *more: Any) -> Any:
    """The largest of sizes or scalars."""

def maximum(dst: View, a: View | float, b: View | float) -> None:
    """The larger of a and b, or NaN if either is.

    It takes f16, f32, i16 and i32.
    """

def min(a: Any, b: Any, *more: Any) -> Any:
    """The smallest of sizes or scalars."""

def minimum(dst: View, a: View | float, b: View | float) -> None:
    """The smaller of a and b, or NaN if either is.

    It takes f16, f32, i16 and i32.
    """

def mul(dst: View, a: View | float, b: View | float) -> None:
    """dst = a * b. Integers wrap.

    It takes f16, f32, i16 and i32.
    """

def on_cube() -> AbstractContextManager[None]:
    """Only cube cores run the block of this with statement."""

def on_vector() -> AbstractContextManager[None]:
    """Only vector cores run the block of this with statement."""

def poll(word: View) -> int:
    """Reads word from memory, without waiting. It is ordered after the write that it sees.

    It takes i8, u8, i16, u16, i32, u32, i64 and u64.
    """

def print(*values: object) -> None:
    """Prints a line of texts, scalars and views, in the interpreter and the CPU build."""

def profile(name: str) -> AbstractContextManager[None]:
    """Times the block of a with statement, when the host asks for it."""

def rank() -> int:
    """This rank's number, from 0 to asc.RANKS - 1."""

def rdma_put(dst: View, src: View) -> None:
    """The NIC copies src, in a window, to dst on any other rank. It waits for no pipe, and src is read
    later.
    """

def rdma_signal(dst: View, value: float) -> None:
    """The NIC writes value to dst on any other rank, after the earlier writes to that rank.

    It takes i8, u8, i16, u16, i32, u32, i64 and u64.
    """

def reciprocal(dst: View, src: View) -> None:
    """1 / src. An NPU only approximates it; div is more precise.

    It takes f16 and f32.
    """

def reduce_max(src: View, axis: int | None = None, *, out: View | None = None) -> Any:
    """The largest element; -inf or the lowest integer if there is none. With axis=-1 and out, out gets
    that of each row, and S does not wait.

    It takes f16, f32, i16 and i32.
    """

def reduce_min(src: View, axis: int | None = None, *, out: View | None = None) -> Any:
    """The smallest element; inf or the highest integer if there is none. With axis=-1 and out, out gets
    that of each row, and S does not wait.

    It takes f16, f32, i16 and i32.
    """

def reduce_sum(src: View, axis: int | None = None, *, out: View | None = None) -> Any:
    """The sum of the elements, rounded or wrapped to the dtype at each step; 0 if there is none. With
    axis=-1 and out, out gets that of each row, and S does not wait.

    It takes f16, f32, i16 and i32.
    """

def relu(dst: View, src: View) -> None:
    """The larger of src and 0.

    It takes f16, f32 and i32.
    """

def require(
    condition: object, message: str | None = None, uniform: builtins.bool = False
) -> None:
    """Unless condition holds, ends this core; the host then reports message. If uniform, it must fail on
    all ranks of a launch or on none.
    """

def right_shift(dst: View, src: View, bits: float) -> None:
    """dst = src >> bits, for a scalar bits. A signed type keeps its sign.

    It takes i16, u16, i32 and u32.
    """

def rsqrt(dst: View, src: View) -> None:
    """1 / sqrt(src). An NPU only approximates it; sqrt and div are more precise.

    It takes f16 and f32.
    """

def select(dst: View, mask: View, a: View | float, b: View | float) -> None:
    """dst = a where the bit of mask is set, and b elsewhere. Either may be a scalar.

    It takes f16, bf16, f32, i16, u16, i32 and u32.
    """

def server() -> int:
    """The number of this rank's server."""

def sigmoid(dst: View, src: View) -> None:
    """1 / (1 + exp(-src)), rounded to the dtype at each step.

    It takes f16 and f32.
    """

def signal(dst: View, value: float, *, nonblocking: builtins.bool = False) -> None:
    """Stores value by S and flushes its line. It waits for no pipe. With nonblocking=True, MTE3 sends it,
    and S does not wait for it to arrive.

    It takes i8, u8, i16, u16, i32, u32, i64 and u64.
    """

def sqrt(dst: View, src: View) -> None:
    """The square root.

    It takes f16 and f32.
    """

def store(dst: View, value: float, atomic: Literal["add"] | None = None) -> None:
    """Writes one element of GM on MTE3, without the scalar cache."""

def sub(dst: View, a: View | float, b: View | float) -> None:
    """dst = a - b. Integers wrap.

    It takes f16, f32, i16 and i32.
    """

def sync(src: Pipe, dst: Pipe) -> None:
    """An event that is set and waited for at once."""

def sync_cores() -> None:
    """Drains every pipe and waits for all cores of this rank."""

def topk(values: View, indices: View, src: View, axis: int = -1) -> None:
    """The k largest elements of each row of src in descending order, and their indices as i32. k is the
    last axis of values. Among equals the lowest index is first, and a NaN counts as -inf.

    It takes f16 and f32.
    """

u16: DType
"""The dtype that NumPy calls uint16."""

u32: DType
"""The dtype that NumPy calls uint32."""

u64: DType
"""The dtype that NumPy calls uint64."""

u8: DType
"""The dtype that NumPy calls uint8."""

def wait_until(condition: object) -> int:
    """Holds S until a comparison such as flag[i] >= n is true, and gives the value seen.

    It takes i8, u8, i16, u16, i32, u32, i64 and u64.
    """

def window(dtype: AnyDType, *shape: int) -> View:
    """GM that peers can reach: zeroed once, kept across launches, shared by the file's kernels."""

def workspace(dtype: AnyDType, *shape: int | tuple[int, ...]) -> View:
    """GM for this rank's cores, undefined at launch."""
