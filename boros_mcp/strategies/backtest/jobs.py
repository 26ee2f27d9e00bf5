"""Backtests that outlast the call that started them, and are joined by asking again."""

import asyncio
import importlib
from itertools import count
from pathlib import Path

from boros_mcp.notices import report_progress, wants_whole
from boros_mcp.protocol.errors import BorosError, ExtraMissing
from boros_mcp.settings import Settings
from boros_mcp.strategies.backtest.findings import Findings, Progress
from boros_mcp.strategies.backtest.question import Question
from boros_mcp.tasks import end
from boros_mcp.venue.archive import Archive, Folder
from boros_mcp.venue.venue import Venue

PATIENCE_SECONDS = 40.0  # Most clients give up on a call after 60.
_REPORTS_PER_CALL = 80
_MOST_RUNNING = 2


class Jobs:
    def __init__(self, settings: Settings, venue: Venue) -> None:
        self._settings = settings
        self._venue = venue
        self._jobs: dict[Question, tuple[asyncio.Task[Findings], Progress]] = {}

    async def answer(self, question: Question) -> Findings | Progress:
        """The findings, or the progress when this call's time is up. A program waits on."""
        if question not in self._jobs:
            self._start(question)
        (task, progress), reported = self._jobs[question], None
        for _ in count() if wants_whole() else range(_REPORTS_PER_CALL):
            await asyncio.wait([task], timeout=PATIENCE_SECONDS / _REPORTS_PER_CALL)
            if progress.total and progress.done != reported:
                reported = progress.done
                await report_progress(reported, progress.total, "Replaying markets")
            if task.done():
                self._jobs.pop(question, None)
                return task.result()
        return progress

    def _start(self, question: Question) -> None:
        # An answer that nobody came back for is on disk.
        self._jobs = {k: job for k, job in self._jobs.items() if not job[0].done()}
        if len(self._jobs) >= _MOST_RUNNING:
            raise BorosError(
                "BUSY",
                f"{_MOST_RUNNING} other backtests are still running.",
                hint="Ask for one of them again, until it has finished.",
            )
        progress = Progress()
        task = asyncio.create_task(self._run(question, progress))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._jobs[question] = task, progress

    async def _run(self, question: Question, progress: Progress) -> Findings:
        try:
            await asyncio.to_thread(importlib.import_module, "polars")
        except ImportError:
            raise ExtraMissing("backtest", "analysis") from None
        from boros_mcp.strategies.backtest.run import run

        settings, venue = self._settings, self._venue
        cache = settings.network_dir / "archive"
        source = (
            Folder(Path(question.folder))
            if question.folder
            else Archive(venue.http, settings.archive_url, cache / "files")
        )
        try:
            return await run(
                question, source, venue.directory, cache, settings.home / "exports", progress
            )
        except OSError as error:
            raise BorosError(
                "FILE_ERROR",
                f"The backtest could not read or write a file: {error.strerror}.",
                hint="Check the free space and the permissions of BOROS_HOME, and of folder.",
            ) from None

    async def close(self) -> None:
        await end(*(task for task, _ in self._jobs.values()))
