"""Ends the tasks that run in the background."""

import asyncio
from typing import Any

_GRACE_SECONDS = 2.0  # For a task's own clean-up.


async def end(*tasks: asyncio.Task[Any] | None) -> None:
    """Cancels until they are over, because a library such as Engine.IO can swallow a cancel."""
    running = set(filter(None, tasks))
    while running:
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=_GRACE_SECONDS)
