"""Rank 0's port, with others at it than its ranks. The test owns every socket here."""

import contextlib
import re
import socket
import struct
import time
from pathlib import Path

import pytest
from runtime.communicator.comm_jobs import INTERNAL, PARAMETER, PATIENCE, TIMEOUT

pytestmark = pytest.mark.native


def frame(kind, number, body, size=None):
    return struct.pack("4sIiI", b"ASGC", kind, number, size or len(body)) + body


def hello(rank, ranks, version=2):
    return frame(0, version, struct.pack("Qii", 0, rank, ranks))


def call(job):
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return socket.create_connection(("127.0.0.1", job.port), PATIENCE)
        except ConnectionRefusedError:
            assert time.monotonic() < deadline
            time.sleep(0.02)


def hear_out(connection):
    """All that comes before the other end closes."""
    heard = b""
    with contextlib.suppress(ConnectionResetError):
        while more := connection.recv(4096):
            heard += more
    return heard


NONSENSE = [
    b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    bytes(range(256)),
    frame(0, 1, b"", size=2**32 - 1),
    frame(0, 1, b"short"),
    frame(9, 1, b"no such kind"),
    frame(4, -4, b"only a rank may stop the others"),
    hello(-1, 2),
    hello(0, 2),
    hello(2, 2),
    hello(1, 2**31 - 1),
]


def test_nonsense_and_silence_hold_nobody_up(job):
    job.release(job.add("local", 2, 0, "greet"))
    with contextlib.ExitStack() as stack:
        # More than rank 0 keeps, so that it has to drop the oldest.
        silent = [stack.enter_context(call(job)) for _ in range(300)]
        silent[-1].sendall(hello(1, 2)[:20])
        silent[-2].sendall(struct.pack("i", 1))  # how a rank of TileXR's own begins
        call(job).close()
        for data in NONSENSE:
            with call(job) as connection:
                connection.sendall(data)
                assert hear_out(connection) == b""
        assert hear_out(silent[0]) == b""
        job.add("local", 2, 1, "greet")
        assert all(each.passed() for each in job.finish())
        assert hear_out(silent[-1]) == b""


def test_another_version_of_the_protocol_is_refused(job):
    job.release(job.add("local", 2, 0))
    with call(job) as connection:
        connection.sendall(hello(1, 2, version=1))
        assert b"rank 1 speaks version 1" in hear_out(connection)
    job.finish()[0].refused(PARAMETER, "version 1", "rank 0 version 2")


def test_a_rank_that_turns_to_nonsense_is_named(job):
    job.release(job.add("local", 2, 0))
    with call(job) as connection:
        connection.sendall(hello(1, 2) + NONSENSE[0])
        job.finish()[0].refused(INTERNAL, "rank 1 sent nonsense")


def test_short_and_interrupted_reads_and_writes(job):
    only = {0: {"TEST_TRICKLE": 7}, 2: {"TEST_TRICKLE": 3}}
    for said in job.passes(3, "gather", only=only):
        assert said["gathered"] == "aaabbbccc" and said["linked"] == "yyy"


def test_the_largest_gather(job):
    for said in job.passes(3, "gather", TEST_GATHER=65536):
        assert said["gathered"] == "".join(letter * 65536 for letter in "abc")


@pytest.mark.parametrize(
    "answer, status, words",
    [(b"", TIMEOUT, "says nothing"), (b"220 another server\r\n", INTERNAL, "not rank")],
)
def test_a_busy_port_stops_every_rank(job, answer, status, words):
    with socket.create_server(("127.0.0.1", job.port)) as other:
        other.settimeout(PATIENCE)
        job.add("local", 2, 0)
        job.add("local", 2, 1, ASCGEN_COMM_TIMEOUT=PATIENCE / 2 if answer else 0.5)
        job.release()
        with other.accept()[0] as connection:
            connection.sendall(answer)
            first, second = job.finish()
    first.refused(INTERNAL, f"cannot listen at 127.0.0.1:{job.port}: Address already")
    second.refused(status, f"127.0.0.1:{job.port}", words)


def test_it_listens_only_at_the_address_and_only_until_all_have_met(job):
    def listeners():
        table = Path("/proc/self/net/tcp").read_text()
        return re.findall(rf": (\w+):{job.port:04X} \S+ 0A ", table)

    job.release(job.add("local", 2, 0))
    with call(job) as connection:
        assert listeners() == [f"{socket.htonl(0x7F000001):08X}"]
        connection.sendall(hello(1, 2))
        with connection.makefile("rb") as replies:
            assert replies.read(32) == frame(1, 0, b"") + frame(2, 0, b"")
        assert listeners() == []
    job.finish()[0].refused(INTERNAL, "rank 1 has gone")
