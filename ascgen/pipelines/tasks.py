"""Every AICPU task, with the layout of its argument blob.

A task's arguments in the IR, its C++ struct, the code that packs it and its row in the manual
all come from its entry here. The source is GE's dflow/deployer/executor/sched_task_info.h.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ascgen.sizes.operators import align_up

DESCRIPTOR_BYTES = 1024
MAX_AXES = 32
# A depth is the number of messages that a queue holds. The driver's queue is a ring of at most
# 8192 entries, of which one stays free (hicann/driver, queue/dc/core/queue.c).
MIN_DEPTH, MAX_DEPTH = 2, 8191
MESSAGE_QUEUE_DEPTH = 2
MAX_NAME_BYTES = 127  # of a queue; RT_MQ_MAX_NAME_LEN counts the NUL
NOTIFY_LIMIT = 1024  # the AICPU ignores ids from here up
MAX_TIMEOUT_MS = (1 << 32) // 1000  # it keeps a gather's timeout as 32-bit microseconds

# What postprocess does with an output.
STATIC, BOUNDED, UNBOUNDED = 0, 1, 2

# The numbers of GE's DataType.
GE_DTYPES = dict(
    f32=0,
    f16=1,
    i8=2,
    i32=3,
    u8=4,
    i16=6,
    u16=7,
    u32=8,
    i64=9,
    u64=10,
    bool=12,
    bf16=27,
)


@dataclass(frozen=True)
class Element:
    """`ir_kind` is what the IR gives for it. Without that, the host code knows it at load."""

    short: str
    cpp: str
    size: int
    ir_kind: str = ""

    @property
    def largest(self) -> int:
        sign_bits = 1 if self.short.startswith("i") else 0
        return (1 << (8 * self.size - sign_bits)) - 1


U16 = Element("u16", "uint16_t", 2, "number")
U32 = Element("u32", "uint32_t", 4, "number")
I32 = Element("i32", "int32_t", 4, "number")
I64 = Element("i64", "int64_t", 8, "number")
BYTE = Element("u8", "uint8_t", 1, "number")
CHAR = Element("char", "char", 1, "text")
QUEUE = Element("u32", "uint32_t", 4, "queue")
NOTIFY = Element("u32", "uint32_t", 4, "notify")
SLOT = Element("u64", "uint64_t", 8, "slot")  # the address of another task's slot
DESCRIPTOR = Element("descriptor", "Descriptor", DESCRIPTOR_BYTES, "tensor type")
ID = Element("u32", "uint32_t", 4)
ADDRESS = Element("u64", "uint64_t", 8)


@dataclass(frozen=True)
class Field:
    """In the header. It holds an argument, a count, the address of a trailing part, or zero."""

    name: str
    element: Element
    argument: str = ""
    count: str = ""
    points_to: str = ""
    length: int = 1

    @property
    def size(self) -> int:
        return self.element.size * self.length


@dataclass(frozen=True)
class Part:
    """After the header, with no padding: an argument, the task's slots, or their addresses.

    `count` is a letter that stands for its length, or empty for a single element. An `optional`
    argument may be empty, and its address is then 0.
    """

    name: str
    element: Element
    count: str
    is_slots: bool = False
    table_of: str = ""
    optional: bool = False


@dataclass(frozen=True)
class Layout:
    """With `versions`, the IR also gives `version`, and 2 adds V2 to the kernel's name."""

    kernel: str
    header: tuple[Field, ...]
    trailer: tuple[Part, ...] = ()
    versions: bool = False

    def offsets(self) -> Iterator[tuple[Field, int]]:
        """The header is naturally aligned."""
        end = 0
        for field in self.header:
            start = align_up(end, field.element.size)
            end = start + field.size
            yield field, start

    @property
    def header_bytes(self) -> int:
        *_, (last, start) = self.offsets()
        widest = max(field.element.size for field in self.header)
        return align_up(start + last.size, widest)

    @property
    def lists(self) -> list[Part]:
        """The parts that are arguments."""
        return [part for part in self.trailer if not (part.is_slots or part.table_of)]

    @property
    def parameters(self) -> list[Part]:
        """All its arguments. Only a list has a `count`."""
        single = [Part(f.argument, f.element, "") for f in self.header if f.argument]
        return self.lists + single

    def first_list(self, count: str) -> Part:
        """The argument whose length `count` stands for. All others with it must be as long."""
        return next(p for p in self.lists if p.count == count)


def _to(name: str, part: str) -> Field:
    return Field(name, ADDRESS, points_to=part)


def _slots(name: str, count: str = "") -> Part:
    return Part(name, ADDRESS, count, is_slots=True)


def _table(slots: str, count: str) -> Part:
    return Part("table", ADDRESS, count, table_of=slots)


_NOTIFY = Field("notify_id", NOTIFY, "notify"), Field("ret_code", U16)

TASKS = {
    "dequeue": Layout(
        "modelDequeue",
        (Field("queue_id", QUEUE, "queue"), _to("mbuf_addr", "own")),
        (_slots("own"),),
    ),
    "enqueue": Layout(
        "modelEnqueue",
        (Field("queue_id", QUEUE, "queue"), Field("mbuf_addr", SLOT, "slot")),
    ),
    "batch_dequeue": Layout(
        "modelBatchDequeue",
        (
            Field("queue_num", U32, count="n"),
            Field("align_interval", U32, "interval"),
            _to("align_offsets_addr", "offsets"),
            _to("queue_ids_addr", "queues"),
            _to("mbuf_addrs_addr", "table"),
        ),
        (
            _table("own", "n"),
            _slots("own", "n"),
            Part("queues", QUEUE, "n"),
            Part("offsets", U32, "n", optional=True),
        ),
    ),
    "batch_enqueue": Layout(
        "modelBatchEnqueue",
        (
            Field("queue_num", U32, count="n"),
            Field("align_interval", U32),
            Field("align_offsets_addr", ADDRESS),
            _to("queue_ids_addr", "queues"),
            _to("mbuf_addrs_addr", "slots"),
        ),
        (Part("queues", QUEUE, "n"), Part("slots", SLOT, "n")),
    ),
    "gather": Layout(
        "gatherDequeue",
        (
            Field("input_nums", U32, count="n"),
            Field("inputs_align_timeout", I32, "timeout_ms"),
            Field("inputs_align_max_cache_num", U32, "cache"),
            Field("inputs_align_drop_out", U32, "drop_out"),
            _to("queue_ids_addr", "queues"),
            _to("mbuf_addrs_addr", "table"),
            _to("queue_device_ids_addr", "device_ids"),
            _to("queue_device_type_addr", "device_types"),
        ),
        (
            Part("queues", QUEUE, "n"),
            _table("own", "n"),
            Part("device_ids", ID, "n"),
            Part("device_types", ID, "n"),
            _slots("own", "n"),
        ),
    ),
    "prepare": Layout(
        "prepareDynamicInputOutput",
        (
            Field("inputs_num", U32, count="i"),
            Field("outputs_num", U32, count="o"),
            _to("input_dynamic_flags_addr", "flags"),
            _to("output_tensor_sizes_addr", "sizes"),
            _to("input_mbuf_addrs_addr", "inputs"),
            _to("output_mbuf_addrs_addr", "table"),
            _to("input_fusion_offsets_addr", "offsets"),
            _to("req_msg_mbuf_addr", "request"),
        ),
        (
            Part("flags", U32, "i"),
            Part("sizes", I64, "o"),
            Part("inputs", SLOT, "i"),
            _table("own", "o"),
            _slots("own", "o"),
            Part("offsets", I32, "i"),
            _slots("request"),
        ),
        versions=True,
    ),
    "postprocess": Layout(
        "postprocessDynamicOutput",
        (
            Field("inputs_num", U32, count="i"),
            Field("outputs_num", U32, count="o"),
            Field("resp_msg_mbuf_addr", SLOT, "response"),
            _to("input_mbuf_addrs_addr", "inputs"),
            _to("output_mbuf_addrs_addr", "outputs"),
            _to("output_dynamic_flags_addr", "flags"),
            _to("output_static_tensor_desc_addr", "descriptors"),
        ),
        (
            Part("inputs", SLOT, "i"),
            Part("outputs", SLOT, "o"),
            Part("flags", U32, "o"),
            Part("descriptors", DESCRIPTOR, "s"),
        ),
        versions=True,
    ),
    "zero_copy": Layout(
        "cpuZeroCpy",
        (
            Field("addr_num", U32, count="n"),
            _to("src_addr_list", "slots"),
            _to("dst_addr_list", "table"),
        ),
        (Part("slots", SLOT, "n"), _table("own", "n"), _slots("own", "n")),
    ),
    "wait": Layout("waitNotify", _NOTIFY),
    "record": Layout("recordNotify", _NOTIFY),
    "repeat": Layout(
        "streamRepeat",
        (Field("model_id", ID, "model_id"), Field("stream_id", ID, "stream_id")),
    ),
    "mark_step": Layout(
        "markStep",
        (
            Field("group_total_count", U32, "groups"),
            Field("group_index", U32, "index"),
            Field("group_policy", U32, "policy"),
            Field("step_id_addr", ADDRESS, "step_address"),
            Field("reserved", BYTE, length=256),
            Field("dump_step", CHAR, "dump_step", length=1024),
        ),
    ),
}
