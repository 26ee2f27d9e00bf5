"""What an answer can do without."""

import asyncio
from collections.abc import Awaitable

from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError

_PATIENCE_SECONDS = 3


async def if_available[T](reading: Awaitable[T], missing: str | None = None) -> T | None:
    """Waits only briefly for what the API adds to an answer from the chain."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return await reading
    except BorosError, TimeoutError:
        if missing:
            warn(f"Boros's API gave no answer, so {missing}. The rest is from the chain.")
        return None


async def or_warning[T](reading: Awaitable[T], what: str) -> T | None:
    try:
        return await reading
    except BorosError as error:
        warn(f"{what} could not be read. {error.message}")
        return None
