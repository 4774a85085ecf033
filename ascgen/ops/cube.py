"""The operations of a cube core: the copies of tiles from GM to L0C and back, and their product."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.hw.parts import FIX, GM, L0A, L0B, L0C, L1, MTE1, MTE2, M, Pipe, Space
from ascgen.ir import nodes as n
from ascgen.ir import tiles
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.expr_printer import as_text, shape_text
from ascgen.ir.types import BF16, F16, F32, I8, I32, U64, DType
from ascgen.ir.views import view_type
from ascgen.ops.shapes import Axis, Rows, view_operands
from ascgen.ops.spec import Array, Effects, Form, Operand, OpSpec, Use
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant, fixed_value
from ascgen.sizes.nodes import ONE, Scalar

MAX_SIDE = 4095  # of m, n and k in Mmad, and of the columns in Fixpipe
_SUMS = {F16: F32, BF16: F32, I8: I32}  # what the products of each dtype are added in
_STORED = {F32: (F32, F16, BF16), I32: (I32,)}
_ATOMIC = {"add": "SetAtomicAdd"}
_ROUTE = "a tile goes from GM to L1, from there to L0A or L0B, by asc.matmul to L0C, and from there to GM"
_EXACT_IN_F32 = 1024  # products of i8, each up to 2**14
_SCALE_BITS = 0xFFFFE000  # those of an f32 that Fixpipe uses

_Pair = tuple[n.Expr, n.Expr]


def no_such_copy(src: Space, dst: Space) -> Invalid:
    if (src, dst) in _COPIES:  # only an IR file can say this
        name = _COPIES[src, dst]
        return Invalid(f"the IR calls a copy from {src} to {dst} asc.{name}")
    return Invalid(f"the hardware cannot copy from {src} to {dst}", _ROUTE)


def remedy(operand: Operand, given: DType) -> str:
    """For scales of the wrong dtype."""
    return "give each column a u64 that has the bits of its f32 scale in the low half"


def _matrix(view: n.View) -> _Pair:
    """The rows and the columns of an operand."""
    kind = view_type(view)
    if len(kind.shape) != 2:
        raise Invalid(
            f"{as_text(view)} has shape {shape_text(kind.shape)}, but a cube core works on matrices",
            "index it down to two axes" if kind.shape[2:] else "add an axis with None",
        )
    if constant(kind.strides[1]) != 1 and constant(kind.shape[1]) != 1:
        raise Invalid(
            f"{as_text(view)} has gaps between the elements of a row",
            "a cube core moves only whole runs of a row",
        )
    return kind.shape[0], kind.shape[1]


def _to_prove(pairs: list[_Pair], mismatch: Callable[[], Invalid]) -> tuple[_Pair, ...]:
    """Of sizes that must be equal, those that only a run can compare."""
    if any(algebra.difference(*pair) for pair in pairs):
        raise mismatch()
    return tuple(dict.fromkeys(pair for pair in pairs if not algebra.same(*pair)))


def _shapes(*views: n.View) -> list[str]:
    return [f"{as_text(v)} has shape {shape_text(view_type(v).shape)}" for v in views]


def _copied(op: n.Op, transposes: bool = False) -> Rows:
    dst, *scales, src = views = view_operands(op)
    height, width = _matrix(src)
    wanted = (width, height) if transposes else (height, width)
    pairs = list(zip(_matrix(dst), wanted, strict=True))
    advice = "slice one of them"
    if view_type(dst).space is L0B:
        advice = "L0B takes [k, n]: from a source of [k, n], or with transpose=True from one of [n, k]"
    equal = _to_prove(pairs, lambda: Invalid(", but ".join(_shapes(dst, src)), advice))
    for row in scales:
        equal += _to_prove(
            list(zip(_matrix(row), (ONE, width), strict=True)),
            lambda: Invalid(
                ", but ".join(_shapes(src, *scales)),
                "give one row of scales, with one for each column",
            ),
        )
    strides = tuple(view_type(view).strides[0] for view in views)
    lengths = tuple(_matrix(view)[1] for view in views)
    return Rows(width, lengths, (Axis(height, strides),), equal)


def _multiplied(op: n.Op) -> Rows:
    views = view_operands(op)
    (rows, columns), (height, depth), (k, width) = map(_matrix, views)
    equal = _to_prove(
        [(rows, height), (columns, width), (depth, k)],
        lambda: Invalid(
            listing(_shapes(*views)), "asc.matmul takes [m, n], [m, k] and [k, n]"
        ),
    )
    return Rows(columns, (columns, depth, width), (), equal)


def _form(pipe: Pipe, call: str, follows: bool = False, **sizes: n.Expr) -> Form:
    return Form(
        pipe,
        call,
        strided=True,
        support=("cube",),
        sizes=sizes,
        follows_own_pipe=follows,
    )


def _load(op: n.Op, arch: Arch) -> Form:
    dst, src = view_operands(op)
    tiles.need_origin(dst)
    if (
        view_type(dst).dtype == U64
    ):  # L1 is too small for any other tile to exceed a field
        _need_fields(dst)
    height, width = _matrix(src)
    return _form(
        MTE2,
        "LoadTile({dst}, {src}, {height}, {width}, {pitch}, {tile_rows})",
        height=height,
        width=width,
        pitch=view_type(src).strides[0],
        tile_rows=n.Const(tiles.place(dst).rows),
    )


def _from_l1(op: n.Op, routine: str, transposes_fractals: bool = False) -> Form:
    _, src = view_operands(op)
    height, width = _matrix(src)
    place, (rows, columns) = tiles.place(src), tiles.grain(L1, view_type(src).dtype)
    for what, start, step in (
        ("row", place.row, rows if transposes_fractals else 16),
        ("column", place.column, columns),
    ):
        if algebra.residue(start, step) != 0:
            raise Invalid(
                f"{as_text(src)} must start at a {what} that is known to be a multiple of {step}",
                f"write the start as a product in the slice itself, such as i * {4 * step}, or count it with range(0, ..., {4 * step})",
                "misaligned",
            )
    return _form(
        MTE1,
        routine + "({dst}, {src}, {height}, {width}, {row}, {column}, {tile_rows})",
        height=height,
        width=width,
        row=place.row,
        column=place.column,
        tile_rows=n.Const(place.rows),
    )


def _operand_load(op: n.Op, arch: Arch) -> Form:
    space = view_type(view_operands(op)[0]).space
    if space not in (L0A, L0B):
        raise no_such_copy(L1, space)
    return _from_l1(op, "LoadLeft" if space is L0A else "LoadRight", space is L0B)


def _transposed_load(op: n.Op, arch: Arch) -> Form:
    dst, src = (view_type(view).space for view in view_operands(op))
    if (src, dst) != (L1, L0B):
        raise Invalid(
            f"only a copy from L1 to L0B can transpose, and this is from {src} to {dst}",
            "load a right operand of [n, k] into L1 as it is, and transpose it on its way to L0B",
        )
    return _from_l1(op, "LoadRightTransposed")


def _need_fields(view: n.View) -> None:
    place = tiles.place(view)
    if max(place.rows, place.columns) > MAX_SIDE:
        raise Invalid(
            f"{as_text(view)} has room for {place.rows} x {place.columns} elements, "
            f"but one instruction takes at most {MAX_SIDE} along an axis",
            "use a smaller tile",
        )


def _matmul(op: n.Op, arch: Arch) -> Form:
    acc, a, b = views = view_operands(op)
    total, left, right = (view_type(view).dtype for view in views)
    if left != right:
        raise Invalid(
            f"{as_text(a)} holds {left}, but {as_text(b)} holds {right}",
            "both operands of asc.matmul must have one dtype",
        )
    if total != _SUMS[left]:
        raise Invalid(
            f"products of {left} are added in {_SUMS[left]}, but {as_text(acc)} holds {total}",
            f"declare it as asc.buffer(asc.{_SUMS[left]}, ..., at=asc.L0C)",
        )
    for view in views:
        _need_fields(view)
    (rows, depth), (_, columns) = _matrix(a), _matrix(b)
    if constant(depth) == 0:
        raise Invalid(
            f"{as_text(a)} has no columns, and the hardware then leaves {as_text(acc)} as it is",
            "k must be 1 or more",
        )
    call = "Matmul({acc}, {a}, {b}, {m}, {n}, {k}, {add})"
    return _form(M, call, follows=True, m=rows, n=columns, k=depth)


def _stored(op: n.Op, more: str = "") -> Form:
    dst, *_, src = view_operands(op)
    height, width = _matrix(src)
    _matrix(dst)
    routine = "AddTile" if op.mode else "StoreTile"
    return _form(
        FIX,
        routine + "({dst}, {src}, {height}, {width}, {pitch}" + more + ")",
        follows=True,
        height=height,
        width=width,
        pitch=view_type(dst).strides[0],
    )


def _store(op: n.Op, arch: Arch) -> Form:
    dst, src = (view_type(view).dtype for view in view_operands(op))
    if dst not in _STORED[src]:
        scaled = ", or f16 with scale=" if src == I32 else ""
        raise Invalid(
            f"the hardware cannot store {src} from L0C as {dst}",
            f"store {listing(_STORED[src], 'or')}{scaled}, and let the vector cores convert it",
        )
    return _stored(op)


def _scaled_store(op: n.Op, arch: Arch) -> Form:
    dst, *_, src = map(view_type, view_operands(op))
    if (src.space, dst.space) != (L0C, GM):
        raise Invalid(
            f"only a copy from L0C to GM can scale, and this is from {src.space} to {dst.space}",
            "multiply a buffer in UB with asc.mul",
        )
    if (src.dtype, dst.dtype) != (I32, F16):
        raise Invalid(
            f"the hardware scales only i32 to f16, not {src.dtype} to {dst.dtype}",
            "store the sums as they are, and let the vector cores scale them",
        )
    scale = op.args[1]
    if not isinstance(scale, n.Expr):
        tiles.need_origin(scale)
    elif value := fixed_value(scale):
        limits = np.finfo(np.float32)
        if math.isnan(value) or not float(limits.tiny) <= abs(value) <= float(
            limits.max
        ):
            raise Invalid(f"a scale must be 0 or a normal f32, not {value}")
    return _stored(op, ", {scale}")


def _product(a: Array, b: Array) -> Array:
    """BLAS has no integers, but floats hold the sums of a tile exactly."""
    is_int = a.dtype == I8.numpy
    wide = np.float64 if is_int and len(b) > _EXACT_IN_F32 else np.float32
    product: Array = a.astype(wide) @ b.astype(wide)
    return product.astype(np.int32) if is_int else product


def _converted(sums: Array, dtype: DType) -> Array:
    return sums.astype(dtype.numpy)


def _dequantised(scale: Any, sums: Array) -> Array:
    """`scale` is a float, or a row of u64 words that each have an f32 in their low half."""
    if isinstance(scale, np.ndarray) and scale.dtype == np.uint64:
        bits = scale.astype(np.uint32)
    else:
        bits = np.asarray(scale, np.float32).view(np.uint32)
    factor = (bits & np.uint32(_SCALE_BITS)).view(np.float32)
    top = np.finfo(np.float16).max
    scaled: Array = np.clip(sums.astype(np.float32) * factor, -top, top)
    return scaled.astype(np.float16)


_COPIES = {
    (GM, L1): "tile_load",
    (L1, L0A): "operand_load",
    (L1, L0B): "operand_load",
    (L0C, GM): "tile_store",
}


def _is_copy(name: str) -> Callable[[n.Op], bool]:
    def applies(op: n.Op) -> bool:
        dst, src = (view_type(view).space for view in view_operands(op))
        return _COPIES.get((src, dst)) == name and (dst is GM or not op.mode)

    return applies


# The entries that asc.copy stands for, by its two memories.
COPY_VARIANTS = {name: _is_copy(name) for name in _COPIES.values()}

OPS = (
    OpSpec(
        "tile_load",
        "Loads a matrix from GM into a tile of L1, on MTE2.",
        (Operand("dst", Use.WRITE, L1), Operand("src", Use.READ, GM)),
        _load,
        shape=_copied,
        effects=Effects(copies=True),
        routine="cube.load",
    ),
    OpSpec(
        "operand_load",
        "Moves a tile of L1, or a part of one, to L0A or L0B, on MTE1.",
        (Operand("dst", Use.WRITE, None), Operand("src", Use.READ, L1)),
        _operand_load,
        shape=_copied,
        routine="cube.move",
    ),
    OpSpec(
        "transposed_load",
        "Moves [n, k] in L1 to [k, n] in L0B, on MTE1.",
        (Operand("dst", Use.WRITE, None), Operand("src", Use.READ, None)),
        _transposed_load,
        shape=lambda op: _copied(op, transposes=True),
        routine="cube.move_transposed",
    ),
    OpSpec(
        "matmul",
        "Sets acc in L0C to the product of a in L0A and b in L0B. If add is true, it adds the product to acc. "
        "f16 and bf16 operands need an acc of f32, and i8 operands one of i32.",
        (
            Operand("acc", Use.WRITE, L0C),
            Operand("a", Use.READ, L0A),
            Operand("b", Use.READ, L0B),
            Operand("add", Use.SCALAR, default=False, scalar=Scalar.BOOL),
        ),
        _matmul,
        shape=_multiplied,
        effects=Effects(accumulates=True),
        routine="cube.matmul",
        meaning=_product,
        dtypes=(*_SUMS, *_STORED),
    ),
    OpSpec(
        "tile_store",
        "Stores a tile of L0C in GM, on FIX. It rounds f32 to the dtype of dst, with ties to even.",
        (Operand("dst", Use.WRITE, GM), Operand("src", Use.READ, L0C)),
        _store,
        shape=_copied,
        routine="cube.store",
        meaning=_converted,
        converts=True,
        mode="atomic",
        modes=_ATOMIC,
    ),
    OpSpec(
        "scaled_store",
        "Stores a tile of i32 in L0C as f16, times a scale or a scale for each column, on FIX.",
        (
            Operand("dst", Use.WRITE, None),
            Operand("scale", Use.READ_OR_SCALAR, L1, dtype=U64, scalar=Scalar.FLOAT),
            Operand("src", Use.READ, None),
        ),
        _scaled_store,
        shape=_copied,
        routine="cube.scaled_store",
        meaning=_dequantised,
        converts=True,
        mode="atomic",
        modes=_ATOMIC,
    ),
)
