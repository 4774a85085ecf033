"""The parameters of the cost model. docs/trace.md says where each value comes from."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ascgen.hw.arch import Chip
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.hw.costs import ASSUMED, FAMILY_COSTS, FITTED, THIRD_PARTY, VENDOR


def _parameter(value: float, origin: str, meaning: str) -> Any:
    return field(default=value, metadata={"origin": origin, "meaning": meaning})


@dataclass(frozen=True)
class Costs:
    """The defaults are those of the default chip.

    Times are in nanoseconds, so a rate in GB/s is also one in bytes per unit of time.
    """

    launch_ns: float = _parameter(6470, VENDOR, "From a launch to its first statement")
    sync_cores_ns: float = _parameter(
        1033.5, VENDOR, "From the last core's arrival at `asc.sync_cores` to its end"
    )
    event_cycles: float = _parameter(10, ASSUMED, "From a set to the end of its wait")
    queue_depth: float = _parameter(
        32, ASSUMED, "Instructions that a pipe holds before S has to wait"
    )

    scalar_cycles: float = _parameter(
        1, ASSUMED, "A statement, and each operator or index in it"
    )
    access_cycles: float = _parameter(
        9, FITTED, "A scalar access to UB, or to a cached line"
    )
    issue_cycles: float = _parameter(
        2, ASSUMED, "S packs the operands of a vector instruction or a copy"
    )
    mask_cycles: float = _parameter(
        1, VENDOR, "S sets the mask, or the mode of the mask"
    )
    divide32_cycles: float = _parameter(
        20, ASSUMED, "A 32-bit division by a run-time value"
    )
    divide64_cycles: float = _parameter(
        40, ASSUMED, "A 64-bit division by a run-time value"
    )
    divide_float_cycles: float = _parameter(
        20, ASSUMED, "A scalar division of floats, or a square root"
    )
    ddr_barrier_ns: float = _parameter(
        50, ASSUMED, "The DDR barrier, when no store is under way"
    )

    hbm_gbps: float = _parameter(
        1444, FITTED, "Reads and writes of one rank's HBM, all together"
    )
    l2_gbps: float = _parameter(5200, VENDOR, "Hits in one rank's L2, all together")
    l2_mib: float = _parameter(
        DEFAULT_CHIP.l2_mib, VENDOR, "The size of one rank's L2, in MiB"
    )
    dma_ns: float = _parameter(235, VENDOR, "Latency of a read of GM that misses L2")
    l2_ns: float = _parameter(110, VENDOR, "Latency of a read of GM that hits L2")
    write_ns: float = _parameter(123, VENDOR, "Latency of a write to GM")
    core_bytes_per_cycle: float = _parameter(
        59, VENDOR, "The most that one vector core loads from GM"
    )
    store_bytes_per_cycle: float = _parameter(
        109, VENDOR, "The most that one vector core stores to GM"
    )
    copy_cycles: float = _parameter(
        21, FITTED, "The least time that one copy instruction holds its pipe"
    )
    row_ns: float = _parameter(
        4.5, VENDOR, "The least time for each row of a load that misses L2"
    )
    l2_row_ns: float = _parameter(
        1.9, VENDOR, "The least time for each row of any other copy"
    )

    l1_bytes_per_cycle: float = _parameter(
        78, VENDOR, "The most that one cube core loads from GM into L1"
    )
    l0a_bytes_per_cycle: float = _parameter(256, VENDOR, "From L1 into L0A")
    l0b_bytes_per_cycle: float = _parameter(128, VENDOR, "From L1 into L0B")
    fix_bytes_per_cycle: float = _parameter(
        64, FITTED, "The most that one cube core stores to GM"
    )
    matmul_cycles: float = _parameter(
        15, FITTED, "What a matmul takes beyond one cycle for each pair of fractals"
    )
    handoff_ns: float = _parameter(
        500, ASSUMED, "From the set of a hand-off to the end of its wait"
    )

    link_gbps: float = _parameter(
        20.9, VENDOR, "One direction of a link, or of a rank's port on a switch"
    )
    link_ns: float = _parameter(265, VENDOR, "What that adds to a latency")
    far_link_ns: float = _parameter(
        2500, THIRD_PARTY, "What two levels of switches add to a latency"
    )
    die_gbps: float = _parameter(
        270, THIRD_PARTY, "From one die of a card to the other"
    )
    die_ns: float = _parameter(218, THIRD_PARTY, "What the other die adds to a latency")

    rdma_gbps: float = _parameter(20, VENDOR, "Into or out of one rank's NIC")
    rdma_ns: float = _parameter(
        5000, ASSUMED, "From one NIC to another, for a last byte or an acknowledgement"
    )
    rdma_post_ns: float = _parameter(
        500, ASSUMED, "S reads the state of a send queue, and writes a request"
    )


class Parameter(NamedTuple):
    name: str
    default: float
    origin: str
    meaning: str


def parameters(chip: Chip) -> list[Parameter]:
    own = {"l2_mib": (chip.l2_mib, VENDOR), **FAMILY_COSTS.get(chip.family, {})}
    if chip.hbm_factor != 1:
        rate, _ = own["hbm_gbps"]
        own["hbm_gbps"] = round(rate * chip.hbm_factor), ASSUMED
    # The defaults' origins hold only for the architecture that they were found on.
    is_borrowed = chip.arch is not DEFAULT_CHIP.arch
    found = []
    for each in dataclasses.fields(Costs):
        usual = getattr(Costs, each.name), (
            ASSUMED if is_borrowed else each.metadata["origin"]
        )
        default, origin = own.get(each.name, usual)
        found.append(Parameter(each.name, default, origin, each.metadata["meaning"]))
    return found


def costs_of(chip: Chip, **changes: float) -> Costs:
    return Costs(**{each.name: each.default for each in parameters(chip)} | changes)
