"""One of two ranks: `ranks.py 2 RANK ADDRESS FOLDER TRANSPORT`. Each rank knows what all should get."""

import sys
from pathlib import Path

import pytest
import torch

ranks, rank = map(int, sys.argv[1:3])
address, folder, transport = sys.argv[3], Path(sys.argv[4]), sys.argv[5]


def package(stem):
    sys.path.insert(0, str(folder / "generated" / stem))
    return __import__(f"{stem}_torch"), folder / "build" / stem / f"lib{stem}_c.so"


def collectives():
    ops, library = package("collectives")
    with pytest.raises(ValueError, match="slot_bytes|rank 1"):
        ops.init(ranks, rank, address, slot_bytes=1024 + rank, library=library)
    ops.init(ranks, rank, address, slot_bytes=1024)

    def layer(x, root):
        ops.all_gather(x)  # unused, but the eager rank would miss it
        total = ops.all_reduce(x, 1, cores=2)
        ops.broadcast(root, 1, cores=2)
        return ops.all_gather(total + root, cores=2)

    run = layer if rank else torch.compile(layer, fullgraph=True, dynamic=True)
    for n in 700, 33:
        xs = torch.arange(2.0 * n).reshape(2, n)
        root = xs[rank].clone()
        assert torch.equal(run(xs[rank], root), (xs.sum(0) + xs[1]).expand(2, n))
        assert torch.equal(root, xs[1])
    with pytest.raises(ValueError, match="ranks is 3, but was 2 at init"):
        torch.ops.ascgen_collectives.all_gather(xs[0], n, 3, 1, torch.zeros(1))
    ops.close()


def shared_tensors():
    ops, library = package("kv_shuffle")
    sizes = dict(blocks=3, heads=2, page=4, head_dim=8)
    ops.init(ranks, rank, address, **sizes, shared_bytes=4096, library=library)
    before = torch.arange(2 * 2 * 192).reshape(2, 2, 3, 2, 4, 8).half()
    k, v = (ops.empty_shared(3, 2, 4, 8, dtype=torch.float16) for _ in "kv")
    k.copy_(before[rank, 0]), v.copy_(before[rank, 1])
    tables = torch.tensor([[1, 0], [0, 1]]), torch.tensor([2]), torch.tensor([0])
    with pytest.raises(ValueError, match="k_cache must lie on the symmetric heap"):
        ops.kv_shuffle(k.clone(), v, *tables)
    torch.compile(ops.kv_shuffle, fullgraph=True)(k, v, *tables, cores=2)
    before[1, :, 0] = before[0, :, 2]
    assert torch.equal(torch.stack([k, v]), before[rank])
    with pytest.raises(RuntimeError, match="no room .* raise shared_bytes"):
        ops.empty_shared(1 << 32, dtype=torch.int8)
    view = k[0]
    del k, v
    with pytest.raises(RuntimeError, match="delete the tensors of empty_shared"):
        ops.close()
    del view
    ops.close()


{"ipc": collectives, "shmem": shared_tensors}[transport]()
print("done")
