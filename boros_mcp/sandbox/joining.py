"""Turns the choice of paper trading into the settings of a running sandbox."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from boros_mcp.settings import Settings


@asynccontextmanager
async def on_chosen_network(settings: Settings) -> AsyncIterator[Settings]:
    if not settings.sandbox:
        yield settings
        return
    # In a thread, so that a server goes on answering meanwhile.
    persistent = await asyncio.to_thread(importlib.import_module, "boros_mcp.sandbox.persistent")
    async with persistent.attach(settings) as there:
        yield there
