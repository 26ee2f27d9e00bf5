"""Serves one client over stdin and stdout, and ends when it does."""

import sys
from contextlib import nullcontext, redirect_stdout

from mcp.server.stdio import stdio_server

from boros_mcp.server.backend import Backend, Prepare
from boros_mcp.server.core import create_server
from boros_mcp.settings import Settings


async def serve_stdio(settings: Settings, prepare: Prepare = nullcontext) -> None:
    async with stdio_server() as (incoming, outgoing):
        # The SDK diverts the descriptor, but a print still in Python's buffer would be flushed
        # to the client once it is restored.
        with redirect_stdout(sys.stderr):
            async with Backend(settings, prepare, preloads=True) as backend:
                server = create_server(backend)
                await server.run(incoming, outgoing, server.create_initialization_options())
