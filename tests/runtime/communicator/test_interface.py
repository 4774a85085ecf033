"""The C interface, through TileXR's names. Offsets and bits are from TileXR's own headers."""

import socket
import struct
import subprocess

import pytest
from runtime.communicator.comm_jobs import INTERNAL, PARAMETER, RUNTIME

from ascgen.runtime import CPU_SOURCES

pytestmark = pytest.mark.native

MIB = 1 << 20


def greetings(said):
    return struct.unpack(f"{len(said['inbox']) // 16}q", bytes.fromhex(said["inbox"]))


@pytest.mark.parametrize("mode", ["local", "thread", "all"])
@pytest.mark.parametrize("ranks", [1, 2, 8, 16])
def test_kernels_reach_every_peer_s_zeroed_buffer(job, mode, ranks):
    steps = "greet", "sync", "inbox"
    all_said = job.passes(ranks, *steps, mode=mode, ASCGEN_CPU_SOC="Ascend910_9391")
    lines = [word for rank in range(ranks) for word in (100 + rank, *[0] * 7)]
    for rank, said in enumerate(all_said):
        assert list(greetings(said)) == lines + [0] * 8
        assert (said["local"], said["bytes"]) == (f"{rank}/{ranks}", 204 * MIB)
    assert len(all_said) == ranks


def test_the_record_has_the_documented_bytes(job):
    said = job.passes(2, "record", LCCL_DETERMINISTIC="true")[1]
    record = bytes.fromhex(said["record"])
    assert (len(record), said["host"]) == (133056, said["record"])
    assert struct.unpack_from("4iI", record) == (1, 1, 2, 2, 1 << 3 | 1 << 16)
    first, second = struct.unpack_from("2Q", record, 24)
    assert first and second and first != second
    assert not any(record[40:])


def test_profiling_sets_up_the_dump_area(job):
    [said] = job.passes(1, "profile", "profile", "record", "dump")
    record = bytes.fromhex(said["record"])
    [area], [ffts] = (struct.unpack_from("Q", record, at) for at in (132520, 133040))
    assert ffts and said["host"] == said["record"]
    header = (MIB, 74, 0, MIB - 32, 0, 0, area + 74 * MIB + 32)
    assert struct.unpack("6IQ4Q", bytes.fromhex(said["dump"])) == (*header, 0, 0, 0, 0)


def test_the_dfx_words_are_printed_from_the_device(job):
    ended = job.run(2, "dfx")[1].passed()
    lines = ended.log.splitlines()
    assert ended.said["dfx"] == 4096
    assert "  rank 1 of 2, local rank 1 of 2, extraFlag 0x10000" in lines
    assert "  dfx[0] 0x7 0x1000 0xbeef 0x0 0x0" in lines and "  magics 0 0" in lines
    assert (ended.log.count("dfx["), ended.log.count("peerMems[")) == (10, 2)


def test_the_magic_counts_from_one(job):
    assert job.passes(1, "magic")[0]["magic"] == 1
    assert job.passes(1, "magic", "magic", "magic")[0]["magic"] == 3


@pytest.mark.parametrize("mode", ["local", "thread"])
def test_hosts_gather_in_rank_order(job, mode):
    for said in job.passes(3, "gather", mode=mode):
        assert said["gathered"] == "aaabbbccc"


@pytest.mark.parametrize(
    "size, words", [(4, "rank 1 is at the all-gather with 4 bytes"), (65537, "64 KiB")]
)
def test_a_gather_that_differs_fails_everywhere(job, size, words):
    for ended in job.run(3, "gather", only={1: {"TEST_GATHER": size}}):
        assert ended.clean().said["gather"] == PARAMETER and words in ended.log


@pytest.mark.parametrize("mode", ["local", "thread"])
def test_a_port_or_uid_serves_again_at_once(job, mode):
    steps = "again", "second", "greet", "sync", "inbox"
    for said in job.passes(3, *steps, mode=mode):
        assert greetings(said)[::8] == (100, 101, 102, 0)


def test_the_domain_is_added_to_the_port(job):
    job.add("local", 2, 0)
    job.add("domain", 2, 1, TILEXR_COMM_ID=f"127.0.0.1:{job.port - 7}", TEST_DOMAIN=7)
    assert all(each.passed() for each in job.finish())


@pytest.mark.parametrize("text", [None, "nowhere", "127.0.0.1:", "1.2.3:4"])
def test_without_a_usable_variable_the_default_address_applies(job, text):
    job.add("local", 2, 1)
    job.add("domain", 2, 0, TILEXR_COMM_ID=text, TEST_DOMAIN=job.port - 10067)
    ended = [each.passed() for each in job.finish()]
    assert ("warning: TILEXR_COMM_ID" in ended[1].log) == (text is not None)


def test_a_configured_address_overrides_the_variable(job):
    address = f"tcp://127.0.0.1:{job.port}"
    said = job.passes(2, mode="config", TEST_ADDRESS=address, TILEXR_COMM_ID="unused")
    assert said[0]["bytes"] == 5 * MIB
    [ended] = job.run(1, mode="config", TEST_ADDRESS="127.0.0.1:65536")
    ended.refused(PARAMETER, "the address is '127.0.0.1:65536'")


def make_id(job, device=0, **env):
    job.add("make_id", 1, [(0, device)], **env)
    return job.finish()[0].clean().said


def test_an_id_holds_its_address(job):
    def fields(**env):
        data = bytes.fromhex(make_id(job, 3, TEST_DOMAIN=20, **env)["id"])
        assert struct.unpack_from("QH", data) == (0xDDDD0000DDDD0000, socket.AF_INET)
        return socket.inet_ntoa(data[12:16]), int.from_bytes(data[10:12], "big")

    assert fields(TILEXR_COMM_ID=None) == ("127.0.0.1", 10067 + 3 + 20)
    renumbered = fields(TILEXR_COMM_ID=None, ASCEND_RT_VISIBLE_DEVICES="4,5,6,7")
    assert renumbered == ("127.0.0.1", 10067 + 7 + 20)
    assert fields(TILEXR_COMM_ID="127.0.0.2:500") == ("127.0.0.2", 520)
    assert make_id(job, TILEXR_COMM_ID="nowhere")["made"] == PARAMETER


def test_ranks_meet_by_id_and_turn_away_another_job(job):
    ours, theirs = make_id(job)["id"], make_id(job)["id"]
    job.release(job.add("id", 2, 0, TEST_ID=ours, TILEXR_COMM_ID="unused"))
    [stray] = job.finish(job.add("id", 2, 1, TEST_ID=theirs))
    stray.refused(PARAMETER, "belongs to another job")
    job.add("id", 2, 1, TEST_ID=ours, TILEXR_COMM_ID="unused")
    assert all(each.passed() for each in job.finish())


def test_an_invalid_id_stands_for_domain_0(job):
    job.add("id", 2, 0, TEST_ID="00" * 128)
    job.add("local", 2, 1)
    assert all(each.passed() for each in job.finish())


def test_buffer_sizes(job):
    assert job.passes(2, mode="sized", TEST_MIB=4096)[1]["bytes"] == 4100 * MIB
    for ended in job.run(2, mode="sized", TEST_MIB=200, only={1: {"TEST_MIB": 199}}):
        ended.refused(INTERNAL, "on rank 1, the buffer size is 199 MiB, below 200")


@pytest.mark.parametrize("text", ["0", "-1", "soon", "1s", "nan"])
def test_a_bad_timeout_is_refused(job, text):
    [ended] = job.run(1, ASCGEN_COMM_TIMEOUT=text)
    ended.refused(PARAMETER, f"ASCGEN_COMM_TIMEOUT is '{text}'")


def test_misuse_gives_a_status(job):
    [ended] = job.run(1, mode="misuse")
    others = dict(no_device=RUNTIME, destroy_null=-1, bare_record=-1, held="")
    others |= dict(bare=0, bare_destroy=0)
    assert ended.clean().said == dict.fromkeys(ended.said, PARAMETER) | others
    assert len(ended.said) == 17
    assert "AscgenPrintDFX2Log: no comm args" in ended.log


def test_the_headers_are_c_and_pin_the_layout(programs, sources, tmp_path):
    def compiles(record):
        (tmp_path / "ascgen_comm_args.h").write_text(record)
        user = '#include "acl/acl.h"\n' + sources["comm/ascgen_comm.h"]
        (tmp_path / "user.c").write_text(user)
        flags = "-xc -std=c11 -pedantic -Wall -Werror -fsyntax-only".split()
        command = ["c++", *flags, "-I", CPU_SOURCES / "include", tmp_path / "user.c"]
        return subprocess.run(command, capture_output=True, text=True).stderr

    record = sources["comm/ascgen_comm_args.h"]
    assert compiles(record) == ""
    assert "the layout differs" in compiles(record.replace("WORDS = 50", "WORDS = 51"))
