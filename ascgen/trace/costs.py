"""The parameters of the cost model. docs/trace.md says where each value comes from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

FITTED, VENDOR, ASSUMED = "fitted", "vendor", "assumed"


def _parameter(value: float, origin: str, meaning: str) -> Any:
    return field(default=value, metadata={"origin": origin, "meaning": meaning})


@dataclass(frozen=True)
class Costs:
    """Times are in nanoseconds, so a rate in GB/s is also one in bytes per unit of time."""

    hbm_gbps: float = _parameter(
        1538, FITTED, "Reads and writes of one rank's GM, all together"
    )
    dma_ns: float = _parameter(
        106, FITTED, "Latency of a copy, and of a scalar cache miss or write-back"
    )
    core_bytes_per_cycle: float = _parameter(
        32, VENDOR, "The most that MTE2 or MTE3 of one core moves"
    )
    link_gbps: float = _parameter(
        18.3, VENDOR, "From one rank to one other of its server"
    )
    rdma_gbps: float = _parameter(20, VENDOR, "Into or out of one rank's NIC")
    link_ns: float = _parameter(1000, ASSUMED, "What a link adds to a latency")
    rdma_ns: float = _parameter(
        5000, ASSUMED, "From an RDMA write's last byte leaving to its arrival"
    )
    rdma_post_ns: float = _parameter(500, ASSUMED, "S posts an RDMA write")
    sync_cores_ns: float = _parameter(
        500, ASSUMED, "From the last core's arrival at `asc.sync_cores` to its end"
    )
    launch_ns: float = _parameter(2000, ASSUMED, "From a launch to its first statement")
    event_cycles: float = _parameter(10, ASSUMED, "From a set to the end of its wait")
    vector_cycles: float = _parameter(20, ASSUMED, "Latency of a vector instruction")
    scalar_cycles: float = _parameter(
        2, ASSUMED, "A statement, and each operator or index in it"
    )
    access_cycles: float = _parameter(
        8, ASSUMED, "A scalar access to UB, or to a cached line"
    )
    queue_depth: float = _parameter(
        32, ASSUMED, "Instructions that a pipe holds before S has to wait"
    )
