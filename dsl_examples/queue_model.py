"""Two served models, which the AICPU feeds from device queues.

`fuse` pairs the frames of two sensors by time, and gives a static output. `search` pairs each query
with its candidates by transaction id, and gives one score for each candidate.
"""

import numpy as np

import ascgen as asc

WIDTH = 16
ROWS = asc.dim("rows")  # no max, so the executor allocates each result

WEIGHT = 0.25
LIDAR_DELAY = 1000  # its clock runs this far ahead of the camera's
TOLERANCE = 5
CACHE = 8
TIMEOUT_MS = 200
DROP_OUT = False
DISCARDED = 521108  # the code of a request that lacks a partner


@asc.kernel(cores=1, sync="auto")
def blend(
    image: asc.In[asc.f32, WIDTH],
    depth: asc.In[asc.f32, WIDTH],
    mixed: asc.Out[asc.f32, WIDTH],
    weight: asc.f32,
):
    a = asc.buffer(asc.f32, WIDTH)
    b = asc.buffer(asc.f32, WIDTH)
    asc.copy(a, image)
    asc.copy(b, depth)
    asc.mul(b, b, weight)
    asc.add(a, a, b)
    asc.copy(mixed, a)


@asc.kernel(cores=1, sync="auto")
def score(
    query: asc.In[asc.f32, WIDTH],
    items: asc.In[asc.f32, ROWS, WIDTH],
    scores: asc.Out[asc.f32, ROWS],
):
    wanted = asc.buffer(asc.f32, WIDTH)
    row = asc.buffer(asc.f32, WIDTH)
    asc.copy(wanted, query)
    for i in range(ROWS):
        asc.copy(row, items[i])
        asc.mul(row, row, wanted)
        asc.store(scores[i], asc.reduce_sum(row))


fuse = asc.Pipeline("fuse")
fuse.serve(
    blend,
    {
        "image": fuse.queue("camera", depth=4),
        "depth": fuse.queue("lidar", depth=4),
        "mixed": fuse.queue("fused"),
    },
    values={"weight": WEIGHT},
    interval=TOLERANCE,
    # The input with the smallest raw time is the one that gets skipped, so only the camera's
    # frames ever are.
    offsets=[0, LIDAR_DELAY],
    # The AICPU frees a skipped frame only at the unload. Each costs about 1 KiB here, so a
    # deployment has to reload the model before they fill the device.
    leak_skipped=True,
)

search = asc.Pipeline("search")
search.serve(
    score,
    {
        "query": search.queue("queries", depth=4),
        "items": search.queue("candidates", depth=4),
        "scores": search.queue("ranked"),
    },
    cache=CACHE,
    timeout_ms=TIMEOUT_MS,
    drop_out=DROP_OUT,
)


def small(rng, *shape):
    """Whole numbers, so that every order of adding them gives the same sum."""
    return rng.integers(-8, 9, shape).astype(np.float32)


@blend.case()
def one_frame(rng):
    image, depth = small(rng, 2, WIDTH)
    inputs = {"image": image, "depth": depth, "weight": WEIGHT}
    return asc.Case(inputs, {"mixed": image + WEIGHT * depth})


@score.case(rows=[3, 0])
def one_query(rng, rows):
    query, items = small(rng, WIDTH), small(rng, rows, WIDTH)
    return asc.Case({"query": query, "items": items}, {"scores": items @ query})


# Each goes to the output of its own request alone.
STATUSES = [{"code": 7}, {"eos": True}, {"eos": True, "null": True}, {}]


def skipped(status):
    return status.get("code") or status.get("null")


@fuse.case(requests=[20, 1000])
def two_sensors(rng, requests):
    """The lidar jitters, and the camera takes frames in between, which have no partner."""
    camera, lidar, fused = [], [], []
    for time in range(100, 100 * (requests + 1), 100):
        if rng.random() < 0.25:
            camera.append(asc.Message(small(rng, WIDTH), time=time - 50))
        image, depth = small(rng, 2, WIDTH)
        jitter = rng.integers(-TOLERANCE, TOLERANCE + 1)
        camera.append(asc.Message(image, time=time))
        lidar.append(asc.Message(depth, time=time + LIDAR_DELAY + jitter))
        fused.append(asc.Message(image + WEIGHT * depth, time=time))
    yield asc.Burst({"camera": camera, "lidar": lidar}, {"fused": fused}, left=0)

    camera, lidar, fused = [], [], []
    for status in STATUSES:
        time += 100
        image, depth = small(rng, 2, WIDTH)
        mixed = None if skipped(status) else image + WEIGHT * depth
        camera.append(asc.Message(image, time=time))
        lidar.append(asc.Message(depth, time=time + LIDAR_DELAY, **status))
        fused.append(asc.Message(mixed, time=time, **status))
    yield asc.Burst({"camera": camera, "lidar": lidar}, {"fused": fused})


def transaction(rng, number, **status):
    """A query, its candidates, and their scores."""
    query, items = small(rng, WIDTH), small(rng, rng.integers(0, 4), WIDTH)
    scores = np.zeros(0, np.float32) if skipped(status) else items @ query
    return (
        asc.Message(query, trans_id=number),
        asc.Message(items, trans_id=number, **status),
        asc.Message(scores, trans_id=number, **status),
    )


@search.case(requests=[20, 1000])
def shuffled_candidates(rng, requests):
    """The queries come in order, and the candidates in any order within each four."""
    made = [transaction(rng, number) for number in range(1, requests + 1)]
    late = np.argsort(np.arange(requests) // 4 + rng.random(requests))
    # The gather reads the two queues in turn. A transaction leaves once both halves are in.
    whole = np.maximum(2 * np.arange(requests), 2 * np.argsort(late) + 1)
    yield asc.Burst(
        {
            "queries": [query for query, _, _ in made],
            "candidates": [made[i][1] for i in late],
        },
        {"ranked": [made[i][2] for i in np.argsort(whole)]},
        left=0,
    )

    made = [
        transaction(rng, number, **status)
        for number, status in enumerate(STATUSES, requests + 1)
    ]
    queries, candidates, ranked = zip(*made, strict=True)
    yield asc.Burst({"queries": queries, "candidates": candidates}, {"ranked": ranked})


@search.case()
def missing_partner(rng):
    """A query whose candidates never come is given up, but only when the next message wakes the gather."""
    orphan, _, _ = transaction(rng, 1)
    query, items, scores = transaction(rng, 2)
    failed = asc.Message(np.zeros(0, np.float32), trans_id=1, code=DISCARDED)
    yield asc.Burst({"queries": [orphan]}, {"ranked": []}, left=1)
    yield asc.Burst(
        {"queries": [query]},
        {"ranked": [] if DROP_OUT else [failed]},
        after_ms=TIMEOUT_MS + 1,
        left=1,
    )
    yield asc.Burst({"candidates": [items]}, {"ranked": [scores]})
