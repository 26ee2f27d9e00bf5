"""Boros's servers may refuse an agent for a while after the chain has approved it."""

import asyncio
from collections.abc import Awaitable, Callable

from boros_mcp.protocol.errors import BorosError, Problem

PAUSES = (2, 4, 8, 16, 30)
_NOT_KNOWN_YET = ("AGENT_EXPIRED", "API_KEY_REJECTED")


async def once_accepted(attempt: Callable[[], Awaitable[Problem | None]]) -> Problem | None:
    """Gives what went wrong with the last attempt, if anything."""
    pauses = iter(PAUSES)
    while True:
        try:
            problem = await attempt()
        except BorosError as error:
            problem = error.problem
        if not (problem and problem.code in _NOT_KNOWN_YET and (pause := next(pauses, None))):
            return problem
        await asyncio.sleep(pause)
