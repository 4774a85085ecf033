"""The command as a process of its own, which need not tidy its objects up."""

import gc


def start() -> int:
    gc.disable()  # imports make many objects that last, and no garbage
    from ascgen.cli.main import main

    gc.freeze()
    # What outlives one collection mostly lasts to the end, so it is seldom searched again.
    gc.set_threshold(1_000_000, 40)
    gc.enable()
    try:
        return main()
    finally:
        gc.freeze()  # or Python would search them all for cycles as it exits
