"""The expressions that every stage names."""

from __future__ import annotations

from ascgen.ir import nodes as n

CORE, CORES = n.Builtin("core"), n.Builtin("cores")
RANK, RANKS = n.Builtin("rank"), n.Builtin("ranks")
SERVER, RANKS_PER_SERVER = n.Builtin("server"), n.Builtin("ranks_per_server")
BUILTINS = {b.name: b for b in (CORE, CORES, RANK, RANKS, SERVER, RANKS_PER_SERVER)}
BUILTIN_SIZES = (CORES, RANKS, RANKS_PER_SERVER)

ZERO: n.Expr = n.Const(0)
ONE: n.Expr = n.Const(1)
