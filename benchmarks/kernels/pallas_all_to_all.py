"""The same exchange in Pallas: a remote DMA for each row, with a semaphore of its own."""

import jax
import numpy as np
from jax._src.pallas.mosaic.interpret import interpret_pallas_call
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _kernel(x, y, sent, arrived):
    ranks, rows, _ = x.shape
    me = jax.lax.axis_index("ranks")

    def transfer(source, target, row):
        return pltpu.make_async_remote_copy(
            x.at[target, row],
            y.at[source, row],
            sent,
            arrived.at[source, row],
            device_id=(target,),
            device_id_type=pl.DeviceIdType.MESH,
        )

    @pl.loop(0, (ranks - 1) * rows)
    def _send(index):
        copy = transfer(me, (me + 1 + index // rows) % ranks, index % rows)
        copy.start()
        copy.wait_send()

    @pl.loop(0, (ranks - 1) * rows)
    def _receive(index):
        transfer((me - 1 - index // rows) % ranks, me, index % rows).wait_recv()


def prepared(x, dma_execution_mode):
    """A function that exchanges `x`, whose first axis is the rank, with race detection on."""
    ranks, _, rows, _ = x.shape
    call = pl.pallas_call(
        _kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape[1:], x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        out_specs=pl.BlockSpec(memory_space=pl.ANY),
        scratch_shapes=[
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.DMA((ranks, rows)),
        ],
        interpret=pltpu.InterpretParams(
            detect_races=True, dma_execution_mode=dma_execution_mode
        ),
    )
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:ranks]), ("ranks",))
    split = jax.sharding.PartitionSpec("ranks")
    exchange = jax.jit(
        jax.shard_map(call, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    )
    given = jax.device_put(
        x.reshape(-1, *x.shape[2:]), jax.sharding.NamedSharding(mesh, split)
    )

    def run():
        y = np.asarray(exchange(given)).reshape(x.shape)
        assert not interpret_pallas_call.races.races_found
        return y

    return run
