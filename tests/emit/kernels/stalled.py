"""A cube and its vector cores that wait for each other for ever, if `skipper` names one of them."""

import ascgen as asc

CUBE, SECOND_VECTOR_CORE = 1, 2


@asc.kernel(cubes=2)
def back_and_forth(skipper: asc.i32, y: asc.Out[asc.i32, asc.CORES]):
    there, back = asc.handoff(asc.FIX), asc.handoff(asc.MTE3, slots=2)
    with asc.on_cube():
        pending = asc.event(
            asc.M, asc.FIX
        )  # a core that gives up must not leave it set
        pending.set()
        for turn in range(3):
            if skipper != CUBE or asc.cube() == 0 or turn < 2:
                there.set()
                back[turn % 2].wait()  # the cube's wait
        pending.wait()
    with asc.on_vector():
        for turn in range(3):
            there.wait()  # the vector core's wait
            if skipper != SECOND_VECTOR_CORE or asc.core() != 3 or turn < 2:
                back[turn % 2].set()
        asc.store(y[asc.core()], asc.core())
