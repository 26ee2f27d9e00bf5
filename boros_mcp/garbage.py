"""Python's garbage collector, set for a process that is ours alone."""

import atexit
import gc


def collect_seldom() -> None:
    """Modules and pages of history are many objects and no garbage.

    Searching them would take a fifth of a start, and up to half a second at exit.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
