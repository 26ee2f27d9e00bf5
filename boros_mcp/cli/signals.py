"""Lets a command that runs until it is told to stop end in good order."""

import asyncio
import signal


def stop_request() -> asyncio.Event:
    """Set by Ctrl-C or SIGTERM. A second one ends the process at once."""
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(signalled.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return signalled
