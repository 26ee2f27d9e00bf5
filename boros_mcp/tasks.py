"""Ends the tasks that run in the background."""

import asyncio
from typing import Any

_GRACE_SECONDS = 2.0  # For a task's own clean-up.


async def end(*tasks: asyncio.Task[Any] | None) -> None:
    """Cancels until they are over, because one cancel can be lost.

    Python 3.11's `wait_for` drops one that arrives together with its result, and libraries use it.
    """
    running = set(filter(None, tasks))
    while running:
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=_GRACE_SECONDS)
