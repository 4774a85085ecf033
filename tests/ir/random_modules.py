"""Random well-typed modules, built from nodes and never from text."""

import math

from ascgen.hw.chips import DAV_C220, DEFAULT_CHIP
from ascgen.hw.parts import MTE3, UB, V
from ascgen.ir import nodes as n
from ascgen.ir import scalars, validation, views
from ascgen.ir.buffers import BufferLayouts
from ascgen.ir.diagnostics import Loc
from ascgen.ir.expr_printer import KEYWORDS
from ascgen.ir.scalars import BOOL, FLOAT, INT
from ascgen.ir.types import F32, I32, INT_MAX, INT_MIN, U32, dtypes_of
from ascgen.sizes.nodes import BUILTINS, CORE, CORES, RANK, RANKS
from ascgen.sizes.operators import COMPARISONS, OPERATORS

NAMES = [
    *sorted(KEYWORDS),
    *"x e1 _ asc load shape neg epoch S f16 长度 é iffy".split(),
]
TEXTS = ["plain", 'a "b" \\ c', "中文", "tab\there", "# @3 {", "\x00\u2028😀", " x "]
LITERALS = {
    INT: [0, 1, -1, 37, INT_MIN, INT_MAX],
    FLOAT: [0.0, -0.0, -2.5, 1e-7, 1e22, 1.5e300, math.inf, -math.inf, math.nan],
    BOOL: [True, False],
}
EIGHT = n.Const(8)


class Modules:
    def __init__(self, rng):
        self.rng, self.scope, self.helpers, self.used = rng, [], [], set()
        self.results, self.counters, self.loops = (), set(), 0

    def pick(self, *options):
        return self.rng.choice(options)

    def name(self):
        name = self.pick(*NAMES)
        while name in self.used or name in BUILTINS:
            name += "2"
        self.used.add(name)
        return name

    def loc(self):
        return Loc(self.pick("k.py", "k.py", 'a "b"/库.py'), self.rng.randrange(1, 999))

    def declare(self, value):
        self.scope.append(value)
        return value

    def visible(self, kind):
        return [each for each in self.scope if isinstance(each, kind)]

    def module(self):
        dims = [n.DimDecl(self.name(), self.loc(), 8, 64, self.pick(1, 8))]
        self.size = self.declare(n.Dim(dims[0].name))
        default = self.pick(None, n.Apply("min", (self.size, RANKS)))
        dims.append(
            n.DimDecl(
                self.name(), self.loc(), default=default, uniform=self.pick(True, False)
            )
        )
        constants = [
            self.declare(n.Named(self.name(), n.Const(self.pick(*LITERALS[kind]))))
            for kind in (INT, FLOAT)
        ]
        limit = n.Constraint(n.Apply("<=", (RANKS, EIGHT)), self.loc())
        self.buffers = BufferLayouts(DAV_C220, dims, [limit])
        shared = views.gm_type(I32, (self.size, EIGHT), n.Role.SHARED)
        self.window = self.declare(n.Ref(self.name(), shared))
        self.flags = n.Ref(self.name(), views.flags_type(DAV_C220, (RANKS,)))
        windows = (
            n.Window(self.window, False, self.loc(), self.pick(None, "T", "in")),
            n.Window(self.flags, True, self.loc()),
        )
        for _ in range(2):
            self.helpers.append(self.helper())
        return n.Module(
            "k.py",
            DAV_C220,
            self.doc(),
            tuple(dims),
            tuple(constants),
            (limit,),
            windows,
            tuple(self.helpers),
            (self.kernel(),),
        )

    def doc(self):
        return self.pick("", "\n\n".join(self.rng.sample(TEXTS, 2)))

    def helper(self):
        outer = list(self.scope)
        self.results = tuple(self.rng.sample([INT, FLOAT, BOOL], self.pick(0, 1, 2)))
        name = self.name()
        sizes = [n.Measure(name, what, 0) for what in ("shape", "stride")]
        params = (
            n.Var(self.name(), self.pick(INT, FLOAT, BOOL)),
            validation.parameter(name, self.column(), sizes),
            n.EventRef(self.name(), n.EventType(V, MTE3)),
        )
        self.scope += [*params, *sizes]
        body = (*self.block(5, 1), self.leave())
        self.scope = outer
        return n.Helper(self.name(), params, self.results, body, self.loc(), self.doc())

    def kernel(self):
        self.results, role = (), self.pick(*n.Role)
        kind = views.gm_type(self.pick(*dtypes_of(DEFAULT_CHIP.arch)), (), role)
        scalar = n.ScalarParam(self.name(), self.pick(*dtypes_of(DEFAULT_CHIP.arch)))
        self.declare(n.Var(scalar.name, scalar.dtype.scalar))
        space = n.Ref(self.name(), views.gm_type(I32, (CORES, EIGHT)))
        optional = role is not n.Role.SHARED and self.pick(True, False)
        whole = role is n.Role.OUT and self.pick(True, False)
        tensor = n.TensorParam(n.Ref(self.name(), kind), role, optional, whole)
        if optional:
            self.declare(n.Given(tensor.ref.name))
        return n.Kernel(
            self.name(),
            self.pick((), (("T", I32), ("in", F32))),
            (tensor, scalar),
            (n.Workspace(space, self.loc()), *self.block(10, 2)),
            self.loc(),
            self.pick(1, 48),
            self.pick(None, 8),
            self.doc(),
        )

    def index(self, depth=0):
        return n.Apply("%", (self.expr(INT, depth), self.size))

    def column(self):
        ends = (self.pick(None, self.index()) for _ in range(2))
        return n.Index(self.window, (n.Slice(*ends, self.pick(1, 3)), n.Const(2)))

    def element(self, dtype, depth=0):
        view = self.pick(self.window, n.At(self.window, self.expr(INT, depth)))
        view = self.pick(view, n.Reshape(view, (EIGHT, self.size)))
        view = view if dtype is I32 else n.Reinterpret(view, dtype)
        return n.Index(view, (self.index(depth), n.Const(1)))

    def expr(self, kind, depth=2):
        if depth <= 0:
            leaves = [e for e in self.visible(n.Expr) if scalars.type_of(e) is kind]
            if kind is INT:
                leaves.append(self.pick(*BUILTINS.values()))
                leaves.append(n.Epoch(self.pick(None, self.flags.name)))
            return self.pick(n.Const(self.pick(*LITERALS[kind])), *leaves)
        if kind is not BOOL and self.rng.random() < 0.1:
            dtype = F32 if kind is FLOAT else self.pick(I32, U32)
            return n.Load(self.element(dtype, depth - 1))
        op, takes = self.pick(
            *(
                (op, takes)
                for op, spec in OPERATORS.items()
                for takes in spec.takes
                if (spec.gives or takes) is kind
            )
        )
        types = [BOOL, kind, kind] if op == "if" else [takes] * OPERATORS[op].arity
        return n.Apply(
            op, tuple(self.expr(t, depth - self.pick(1, 1, 2)) for t in types)
        )

    def target(self, kind):
        old = [
            v for v in self.visible(n.Var) if v.type is kind and v not in self.counters
        ]
        if old and self.pick(True, False):
            return n.Target(self.pick(*old), False)
        return n.Target(self.declare(n.Var(self.name(), kind)), True)

    def leave(self):
        return n.Return(tuple(map(self.expr, self.results)), self.loc())

    def block(self, count, depth):
        outer = list(self.scope)
        block = tuple(s for _ in range(count) for s in self.statements(depth))
        self.scope = outer
        return block

    def statements(self, depth):
        loc, kind = self.loc(), self.rng.randrange(11 if depth else 8)
        if kind == 0:
            value = self.expr(scalar := self.pick(INT, FLOAT, BOOL), 4)
            yield n.Assign(self.target(scalar), value, loc)
        elif kind == 1:
            yield n.Comment(self.pick("", "# x", 'a "b" @3', "中文 {"))
            yield n.Store(self.element(F32), self.expr(FLOAT), loc)
            yield n.Distinct((self.flags,), self.pick(True, False), loc)
            yield n.Profile(self.pick(*TEXTS), self.pick(True, False), loc)
        elif kind == 2:
            name, view = self.name(), self.column()
            ref = n.Ref(name, views.named_type(name, views.view_type(view)))
            yield n.NameView(ref, view, loc)
            self.scope += views.measures(ref)
        elif kind == 3:
            layout, size, _ = self.buffers.without_strides(UB, F32, (self.size,))
            ref = n.Ref(self.name(), layout)
            yield n.Buffer(ref, size, loc, self.pick(None, 0, 64))
            yield n.Op("add", (ref, ref, self.pick(ref, self.expr(FLOAT))), loc)
            yield n.Op("reduce_max", (ref,), loc, None, self.target(FLOAT))
        elif kind == 4:
            src, dst = self.rng.sample(DAV_C220.core.pipes, 2)
            event = n.EventRef(self.name(), n.EventType(src, dst, 2), CORE)
            yield n.Event(event.name, event.type, loc, self.pick(None, 0, 1))
            yield from (n.SetEvent(event, loc), n.WaitEvent(event, loc))
            yield n.Sync(src, dst, loc, self.pick(None, 0), self.pick("", *TEXTS))
        elif kind == 5:
            yield n.Barrier(self.pick(None, V, MTE3), loc)
            parts = [self.pick(self.pick(*TEXTS), self.expr(INT)) for _ in range(3)]
            message = tuple(parts[self.pick(0, 3) :])
            yield n.Require(self.expr(BOOL), message, loc, len(message) == 2)
            yield n.Print((self.pick(*TEXTS), self.expr(INT, 0), self.column()), loc)
            args = n.Index(self.flags, (RANK,)), self.expr(INT)
            yield n.Op("wait_until", args, loc, self.pick(*COMPARISONS))
        elif kind == 6 and self.helpers:
            helper = self.pick(*self.helpers)
            event = n.EventRef(self.name(), helper.params[2].type)
            yield n.Event(event.name, event.type, loc)
            args = self.expr(helper.params[0].type), self.column(), event
            results = self.pick((), helper.results)
            yield n.Call(helper.name, args, tuple(map(self.target, results)), loc)
        elif kind < 8:
            jumps = [n.Break(loc), n.Continue(loc)] * 2 if self.loops else []
            yield n.If(self.expr(BOOL), (self.pick(self.leave(), *jumps),), (), loc)
        elif kind == 8:
            blocks = [self.block(self.pick(0, 2), depth - 1) for _ in range(2)]
            yield n.If(self.expr(BOOL), *blocks, loc)
        else:
            yield self.loop(kind == 9, depth - 1)

    def loop(self, counted, depth):
        outer, var = list(self.scope), n.Var(self.name(), INT)
        self.loops += 1
        if counted:
            bounds = self.expr(INT), self.expr(INT), self.pick(n.Const(-2), self.size)
            self.counters.add(self.declare(var))
            loop = n.For(var, *bounds, self.block(3, depth), self.loc())
        else:
            loop = n.While(self.expr(BOOL), self.block(3, depth), self.loc())
        self.scope, self.loops = outer, self.loops - 1
        return loop
