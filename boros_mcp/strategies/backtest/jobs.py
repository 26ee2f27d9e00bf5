"""Backtests that outlast the call that started them, and are joined by asking again."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any

from boros_mcp.notices import report_progress
from boros_mcp.protocol.errors import BorosError

PATIENCE_SECONDS = 40.0  # Most clients give up on a call after 60.
_REPORTS_PER_CALL = 80
_MOST_RUNNING = 2

Answer = dict[str, Any]


@dataclass
class Progress:
    """In markets."""

    done: int = 0
    total: int | None = None


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[Hashable, tuple[asyncio.Task[Answer], Progress]] = {}

    async def answer(
        self, key: Hashable, start: Callable[[Progress], Coroutine[Any, Any, Answer]]
    ) -> Answer | Progress:
        """The answer, or how far the work has got when this call's time is up."""
        if key not in self._jobs:
            self._start(key, start)
        (task, progress), reported = self._jobs[key], None
        for _ in range(_REPORTS_PER_CALL):
            await asyncio.wait([task], timeout=PATIENCE_SECONDS / _REPORTS_PER_CALL)
            if progress.total and progress.done != reported:
                reported = progress.done
                await report_progress(reported, progress.total, "Replaying markets")
            if task.done():
                self._jobs.pop(key, None)
                return task.result()
        return progress

    def _start(
        self, key: Hashable, start: Callable[[Progress], Coroutine[Any, Any, Answer]]
    ) -> None:
        # An answer that nobody came back for is on disk.
        self._jobs = {k: job for k, job in self._jobs.items() if not job[0].done()}
        if len(self._jobs) >= _MOST_RUNNING:
            raise BorosError(
                "BUSY",
                f"{_MOST_RUNNING} other backtests are still running.",
                hint="Ask for one of them again, until it has finished.",
            )
        progress = Progress()
        task = asyncio.create_task(start(progress))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._jobs[key] = task, progress

    async def close(self) -> None:
        tasks = [task for task, _ in self._jobs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
