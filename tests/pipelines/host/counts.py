"""The standard chain with each way to dequeue, at each number of inputs and of outputs."""

import ascgen as asc

N = asc.dim("n", max=5)


@asc.kernel(cores=1, sync="auto")
def spread(
    x0: asc.In[asc.i32, N],
    x1: asc.In[asc.i32, 2] | None,
    x2: asc.In[asc.i32, N] | None,
    d0: asc.Out[asc.i32, N] | None,
    s0: asc.Out[asc.f32, 2, 3] | None,
    s1: asc.Out[asc.i64, 7] | None,
    s2: asc.Out[asc.u8, 1] | None,
):
    if d0 is not None:
        for i in range(N):
            asc.store(d0[i], x0[i] + 1)


def chain(name, count, outputs, version, **options):
    """By hand, since `serve` never gathers one queue."""
    pipeline = asc.Pipeline(name)
    inputs, outputs = ["x0", "x1", "x2"][:count], outputs.split()
    sources, sinks = (list(map(pipeline.queue, each)) for each in (inputs, outputs))
    local = {"x0", "x1", "x2", "d0", "s0", "s1", "s2"} - {*inputs, *outputs}
    requests, responses = pipeline.executor(spread, local=sorted(local))
    ready, taken = pipeline.notify("ready"), pipeline.notify("taken", id=1023)
    entry, after = pipeline.stream("entry"), pipeline.stream("next")

    entry.mark_step(groups=5, index=3, policy=2, dump_step="1|5-10")
    slots = (entry.gather if "cache" in options else entry.batch_dequeue)(
        sources, **options
    )
    results, request = entry.prepare(slots, [0, 4, 6][:count], version)
    entry.enqueue(requests, request)
    entry.record(ready)
    entry.wait(taken)
    entry.repeat()

    after.wait(ready)
    slots, results = after.zero_copy(slots), after.zero_copy(results)
    after.record(taken)
    after.postprocess(after.dequeue(responses), slots, results)
    after.batch_enqueue(sinks, results)
    after.repeat()
    return pipeline


GATHER = {"cache": 17, "timeout_ms": 300, "drop_out": True}

plain1 = chain("plain1", 1, "s0", 1)
plain2 = chain("plain2", 2, "d0 s0", 2)
plain3 = chain("plain3", 3, "s0 s1 s2", 1)
aligned1 = chain("aligned1", 1, "d0 s1", 1, interval=9, offsets=[11])
aligned2 = chain("aligned2", 2, "d0 s0 s2", 2, interval=9, offsets=[11, 12])
aligned3 = chain("aligned3", 3, "d0", 1, interval=9, offsets=[11, 12, 13])
gather1 = chain("gather1", 1, "d0 s1 s2", 1, **GATHER)
gather2 = chain("gather2", 2, "d0", 2, **GATHER)
gather3 = chain("gather3", 3, "s0 s1", 2, **GATHER)

standard = asc.Pipeline("standard")
absent = dict.fromkeys(["x1", "x2", "s0", "s1", "s2"])
standard.serve(
    spread, {"x0": standard.queue("x0"), "d0": standard.queue("d0")} | absent
)

fused = asc.Pipeline("fused")
pairs, others, results = map(fused.queue, ("pairs", "others", "results"))
routes = {"x0": pairs, "x1": (pairs, 2), "x2": others, "d0": results}
fused.serve(spread, absent | routes, offsets=[0, 1000])

# It fills the queue within the model before it takes anything out.
swap = asc.Pipeline("swap")
source, inner, sink = map(swap.queue, ("source", "inner", "sink"))
only = swap.stream("only")
for _ in range(2):
    only.enqueue(inner, only.dequeue(source))
for slot in reversed([only.dequeue(inner) for _ in range(2)]):
    only.enqueue(sink, slot)
only.repeat()
