"""HBM, links and NICs, each shared equally by the transfers that are under way on it."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ascgen.trace.costs import Costs


class Agenda:
    """What ends next: a step, or the first transfer of a channel."""

    def __init__(self) -> None:
        self.now = 0.0
        self.heap: list[tuple[float, int, Any]] = []
        self.numbers = itertools.count()

    def expect(self, time: float, channel: Channel) -> int:
        """Gives a number, by which the channel tells this entry from its outdated ones."""
        number = next(self.numbers)
        heapq.heappush(self.heap, (time, number, channel))
        return number


@dataclass(eq=False, slots=True)
class Port:
    name: str
    rate: float
    taken: float = 0  # of an HBM's rate, by what comes over links and NICs
    transfers: int = 0
    channels: list[Channel] = field(default_factory=list)


class Channel:
    """The transfers from one rank to another that pass the same ports, and so have one speed.

    They share `ports` with others. Of the HBMs in `ends`, they take what they need first.
    """

    def __init__(
        self,
        agenda: Agenda,
        ranks: tuple[int, int],
        limit: float,
        ports: Sequence[Port],
        ends: Sequence[Port] = (),
    ) -> None:
        self.ranks, self.ports, self.ends = ranks, ports, ends
        self.limit = limit  # on one transfer's speed
        self.expected = -1
        self._agenda = agenda
        self._speed = self._total = 0.0
        # What a transfer that had been there all along would have moved by `_time`.
        self._moved = self._time = 0.0
        self._transfers: list[tuple[float, int, object]] = []
        self._numbers = itertools.count()
        for port in ports:
            port.channels.append(self)

    def start(self, transfer: object, load: int) -> None:
        self._catch_up()
        entry = self._moved + load, next(self._numbers), transfer
        heapq.heappush(self._transfers, entry)
        self._count(1)

    def finish(self) -> object:
        _, _, transfer = heapq.heappop(self._transfers)
        self._count(-1)
        return transfer

    def _catch_up(self) -> None:
        now = self._agenda.now
        self._moved += self._speed * (now - self._time)
        self._time = now

    def _count(self, change: int) -> None:
        for port in self.ports:
            port.transfers += change
        self._share()
        for port in self.ports:
            for other in port.channels:
                if other._transfers and other is not self:
                    other._share()

    def _share(self) -> None:
        self._catch_up()
        speed, self.expected = 0.0, -1
        if self._transfers:
            speed = self.limit
            for port in self.ports:
                speed = min(speed, (port.rate - port.taken) / port.transfers)
            end, _, _ = self._transfers[0]
            left = max(end - self._moved, 0)
            self.expected = self._agenda.expect(self._time + left / speed, self)
        self._speed, total = speed, speed * len(self._transfers)
        if self.ends and not math.isclose(total, self._total):
            for hbm in self.ends:
                hbm.taken += total - self._total
                hbm.channels[0]._share()
            self._total = total


class Network:
    """The ranks of a server form a full mesh, and every rank has one NIC."""

    def __init__(self, costs: Costs, core_rate: float, ranks: int, mesh: int) -> None:
        self.agenda, self._core_rate = Agenda(), core_rate
        # However the parameters are set, an HBM can feed all its links and have some left.
        most = costs.hbm_gbps / (2 * mesh + 1)
        self._link_rate = min(costs.link_gbps, most)
        self._nic_rate = min(costs.rdma_gbps, most)
        self._ports: dict[str, Port] = {}
        self._hbm = [Port(f"HBM of rank {r}", costs.hbm_gbps) for r in range(ranks)]
        self._copies = {
            (rank, rank, rank): Channel(self.agenda, (rank, rank), core_rate, [hbm])
            for rank, hbm in enumerate(self._hbm)
        }

    def _port(self, name: str, rate: float) -> Port:
        return self._ports.setdefault(name, Port(name, rate))

    def copy(self, src: int, dst: int, owner: int) -> Channel:
        """Between a core's local memory and the GM of `owner`, which is `src` or `dst`."""
        if (src, dst, owner) not in self._copies:
            link = self._port(f"link from rank {src} to rank {dst}", self._link_rate)
            self._copies[src, dst, owner] = Channel(
                self.agenda, (src, dst), self._core_rate, [link], [self._hbm[owner]]
            )
        return self._copies[src, dst, owner]

    def queue_pair(self, src: int, dst: int) -> Channel:
        ports = [
            self._port(f"NIC out of rank {src}", self._nic_rate),
            self._port(f"NIC into rank {dst}", self._nic_rate),
        ]
        ends = [self._hbm[src], self._hbm[dst]]
        return Channel(self.agenda, (src, dst), self._nic_rate, ports, ends)
