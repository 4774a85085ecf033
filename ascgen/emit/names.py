"""The user's names as C++ identifiers. A name changes only if C++ or the vendor owns it."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable

from ascgen.ir.spell import unused_name
from ascgen.ir.types import DType, Scalar

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char
char8_t char16_t char32_t class co_await co_return co_yield compl concept const const_cast
consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum
explicit export extern false float for friend goto if inline int long mutable namespace new
noexcept not not_eq nullptr operator or or_eq private protected public register
reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast
struct switch template this thread_local throw true try typedef typeid typename typeof union
unsigned using virtual void volatile wchar_t while xor xor_eq"""
# Macros of libc, CANN and SHMEM that no pattern below covers.
_MACROS = """ALIGN_TO ALIGN_UP ASSERT BUFSIZ DEBUG DEBUG_CODE EOF INFINITY MAX_CANON MAX_INPUT
MAX_MSG_COUNT MSG_POS NAN NDEBUG NULL NZERO PRELOAD SYNC_ARRAY_SIZE SYNC_POOL_SIZE UB_ADDR
WORD_BIT assert block_idx block_num errno l2_in_main l2_vaddr_base likely linux major minor
offsetof stderr stdin stdout unix unlikely"""
# What the generated code declares, or spells without a qualifier.
OURS = frozenset(
    """ascgen ascgen_device ascgen_host base bytes check control core cores epoch
ffts layout program rank ranks ranks_per_server server sizes std stream DEFAULT""".split()
)
_OWNED = frozenset(f"{_KEYWORDS} {_MACROS} half ub".split())
_PATTERN = re.compile(
    r"[A-Z][^_]*[a-z].*"  # CamelCase, as in all of Ascend C's API and ours
    r"|.*_t|.*_|_[A-Z].*|.*__.*"
    r"|(acl|ascendc_|shmemx?_|util_).*"
    r"|(ACL|ASC|ATOMIC_|CLOCK_|CPU_|DT_|EVENT_ID|EXIT_|FFTS_|FORMAT_|FP_|GM_|HCCL|KERNEL_"
    r"|L2_|PIPE_|PRI[a-zX]|RT_|SEEK_|SHMEM|TILING_|TRACE_).*"
    r"|(S_I|SA_|F_|O_|st_|sa_|si_).*|[RWXF]_OK|SIG[A-Z]{2,6}(?<!NAL)|WNOHANG|WUNTRACED"
    r"|M_(PI|E|LN|LOG|SQRT|[12]_).*"
    r"|(U?INT\w*|U?L?LONG|U?SHRT|[SUW]?CHAR|S?SIZE|L?DBL|FLT|LINE|NAME|PATH|RAND|BOOL)"
    r"_(MAX|MIN|WIDTH|BIT|EPSILON)"
    r"|E(ACCES|AGAIN|BUSY|DOM|EXIST|FAULT|INTR|INVAL|IO|NOENT|NOMEM|PERM|PIPE|RANGE|TIME)"
)

SCALAR_TYPES = {Scalar.INT: "int64_t", Scalar.FLOAT: "float", Scalar.BOOL: "bool"}


def element_type(dtype: DType) -> str:
    special = {"float16": "half", "float32": "float"}
    return special.get(dtype.numpy_name, f"{dtype.numpy_name}_t")


def identifier(name: str) -> str:
    """`name` in ASCII letters, digits and underscores."""
    text = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in name)
    text = re.sub(r"\W", "_", text)
    return text if re.match(r"[A-Za-z_]", text) else f"n{text}"


def safe(name: str, ours: Container[str] = OURS) -> str:
    text = identifier(name)
    if text in _OWNED or text in ours or _PATTERN.fullmatch(text):
        return "my_" + re.sub("_+", "_", text).strip("_").removesuffix("_t")
    return text


class Names:
    """Gives each key an identifier of its own. Names that need no change come first.

    `ours` are the generated code's own names that this scope needs to see.
    """

    def __init__(
        self,
        users: Iterable[str],
        outer: Names | None = None,
        ours: Container[str] = OURS,
    ) -> None:
        self._given: dict[object, str] = dict(outer._given) if outer else {}
        self._taken, self._ours = set(self._given.values()), ours
        for name in sorted(
            set(users), key=lambda name: (safe(name, ours) != name, name)
        ):
            self.of(name)

    def of(self, name: str, key: object = None) -> str:
        """`key` tells apart what the compiler names after something of the user's."""
        key = name if key is None else key
        if key not in self._given:
            self._given[key] = unused_name(safe(name, self._ours), self._taken)
            self._taken.add(self._given[key])
        return self._given[key]
