"""One of three ranks that meet through gloo: `groups.py 3 RANK UNUSED FOLDER STORE`."""

import os
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist

ranks, rank = map(int, sys.argv[1:3])
folder, store = Path(sys.argv[4]), Path(sys.argv[5])


def package(stem):
    sys.path.insert(0, str(folder / "generated" / stem))
    return __import__(f"{stem}_torch"), folder / "build" / stem / f"lib{stem}_c.so"


def gathered():
    """The global rank of each member, by the operator's own order."""
    got = ops.all_gather(torch.tensor([float(rank)])).flatten().tolist()
    ops.close()
    return got


def ranks_that_disagree():
    with pytest.raises(ValueError, match="is 1024 on rank 0, but 2048 on rank 2"):
        ops.init(world, slot_bytes=2048 if rank == 2 else 1024, library=library)
    with pytest.raises(ValueError, match="address is None on rank 0, but tcp:"):
        ops.init(world, address=sys.argv[3] if rank else None, slot_bytes=1024)
    with pytest.raises(ValueError, match="package is collectives_torch .* but windows"):
        if rank:
            windows.init(world, cores=1, T=torch.int32, library=windows_library)
        else:
            ops.init(world, slot_bytes=1024)


def one_rank_that_fails():
    for kind, cause, wrong in [
        (TypeError, "slot_bytes must be an integer", dict(slot_bytes=0.5)),
        (FileNotFoundError, "there is no", dict(library=store.parent / "absent.so")),
        (ValueError, "rank is 0, but the group says 1", dict(rank=0)),
    ]:
        others = RuntimeError, f"init failed on rank 1: {kind.__name__}: {cause}"
        expected, message = (kind, cause) if rank == 1 else others
        with pytest.raises(expected, match=message):
            ops.init(world, **dict(slot_bytes=1024) | (wrong if rank == 1 else {}))


def several_machines():
    """127.0.0.2 stands for the address that rank 0 has on the network."""
    meeting = sys.modules["collectives_torch._meeting"]
    with (
        mock.patch.object(meeting, "_network", lambda: f"machine {rank}"),
        mock.patch.object(meeting.socket, "gethostname", lambda: "127.0.0.1"),
        mock.patch.dict(os.environ, MASTER_ADDR="127.0.0.1"),
    ):
        with pytest.raises(RuntimeError if rank else ValueError, match="pass address="):
            ops.init(world, slot_bytes=1024)
        with mock.patch.object(meeting, "_outward_host", lambda: "127.0.0.2"):
            address = meeting.Meeting(world, None, None).agree({})
            assert address.startswith("tcp://127.0.0.2:")
        ops.init(world, address=sys.argv[3], slot_bytes=1024)
        assert gathered() == [0, 1, 2]


def subgroups():
    """On ipc and on shmem, while the third rank has a group of its own."""
    pair, single = dist.new_group([1, 2]), dist.new_group([0])
    own, other = (pair, single) if rank else (single, pair)
    with pytest.raises(ValueError, match="no member of the group"):
        ops.init(other, slot_bytes=1024)
    ops.init(own, slot_bytes=1024)
    assert gathered() == ([1, 2] if rank else [0])
    windows.init(own, cores=1, T=torch.int32, library=windows_library)
    size = 2 if rank else 1
    assert windows.sizes(torch.ones(1, dtype=torch.int32)).shape == (2 * size, 1, size)
    windows.close()


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", store.as_uri(), world_size=ranks, rank=rank)
world = dist.group.WORLD
(ops, library), (windows, windows_library) = package("collectives"), package("windows")
ranks_that_disagree()
one_rank_that_fails()
ops.init(world, slot_bytes=1024)
assert gathered() == [0, 1, 2]
ops.init(ranks, rank, world, slot_bytes=1024)
assert gathered() == [0, 1, 2]
several_machines()
subgroups()
dist.destroy_process_group()
print("done")
