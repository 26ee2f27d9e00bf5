"""Short-lived answers, and one shared request for identical reads in flight."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from boros_mcp.protocol.clock import Moment
from boros_mcp.venue.lanes import is_way_out

_MAX_ENTRIES = 256


class Cache[T]:
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Moment, T]] = {}
        self._in_flight: dict[Hashable, asyncio.Task[T]] = {}

    def kept(self, key: Hashable, max_age: float) -> T | None:
        """Asks for nothing."""
        kept = self._kept.get(key)
        return kept[1] if kept and kept[0].age < max_age else None

    async def get(
        self, key: Hashable, max_age: float, fetch: Callable[[], Coroutine[Any, Any, T]]
    ) -> T:
        """Callers share the value, so none may change it."""
        if (kept := self._kept.get(key)) and kept[0].age < max_age:
            return kept[1]
        # A read in flight may be waiting its turn, or about to be refused for want of budget.
        flight = (key, is_way_out())
        if flight not in self._in_flight:
            task = asyncio.create_task(self._fill(flight, fetch, keep=max_age > 0))
            # Marks a failure as seen when every caller has been cancelled.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._in_flight[flight] = task
        return await asyncio.shield(self._in_flight[flight])

    async def _fill(
        self,
        flight: tuple[Hashable, bool],
        fetch: Callable[[], Coroutine[Any, Any, T]],
        *,
        keep: bool,
    ) -> T:
        try:
            value = await fetch()
        finally:
            del self._in_flight[flight]
        key = flight[0]
        self._kept.pop(key, None)
        if keep:
            self._kept[key] = (Moment.now(), value)
            if len(self._kept) > _MAX_ENTRIES:
                del self._kept[next(iter(self._kept))]
        return value
