"""Keeps readings of the account's value coming while no tool is called."""

import asyncio
import contextvars
import logging

from boros_mcp.agent.profile import Profile
from boros_mcp.risk.daily_loss import READING_SECONDS
from boros_mcp.tasks import end

logger = logging.getLogger(__name__)


class Readings:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._take(), context=contextvars.Context())

    async def stop(self) -> None:
        await end(self._task)

    async def _take(self) -> None:
        while True:
            await asyncio.sleep(READING_SECONDS)
            try:
                await self._profile.policy.report()
            except Exception as fault:
                # Its text could hold a secret. The next reading may well succeed.
                logger.debug("No reading of the account was taken: %s", type(fault).__name__)
