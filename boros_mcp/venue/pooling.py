"""Lets reads that are asked for at about the same time go in one request."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from boros_mcp.venue.lanes import Lane, under_way

_GATHER_SECONDS = 0.03
_LONGEST_WAIT_SECONDS = 0.5
_MOST_ITEMS = 512


class Pool[Item, Answer]:
    """Nobody joins a request that has left, so each gets a state from after it asked."""

    def __init__(self, fetch: Callable[[list[Item]], Awaitable[Answer]]) -> None:
        self._fetch = fetch
        self._boarding: tuple[dict[Item, None], asyncio.Task[Answer]] | None = None
        self._under_way: set[asyncio.Task[Answer]] = set()

    async def ask(self, items: Sequence[Item]) -> Answer:
        """The answer covers these items, and perhaps others."""
        if self._boarding is None or len(self._boarding[0].keys() | items) > _MOST_ITEMS:
            wanted: dict[Item, None] = {}
            task = asyncio.create_task(self._send(wanted, set(self._under_way)))
            self._under_way.add(task)
            task.add_done_callback(self._landed)
            self._boarding = wanted, task
        wanted, task = self._boarding
        wanted.update(dict.fromkeys(items))
        return await asyncio.shield(task)

    async def _send(self, wanted: dict[Item, None], earlier: set[asyncio.Task[Answer]]) -> Answer:
        # A tool call that runs alone waits for nothing.
        if under_way(Lane.READING) > 1:
            if earlier:
                await asyncio.wait(earlier, timeout=_LONGEST_WAIT_SECONDS)
            await asyncio.sleep(_GATHER_SECONDS)
        if self._boarding and self._boarding[0] is wanted:
            self._boarding = None
        return await self._fetch(list(wanted))

    def _landed(self, task: asyncio.Task[Answer]) -> None:
        self._under_way.remove(task)
        if not task.cancelled():
            task.exception()  # Marks a failure as seen when every caller has been cancelled.
