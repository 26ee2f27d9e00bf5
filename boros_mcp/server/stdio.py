"""Serves one client over stdin and stdout, and ends when it does."""

from contextlib import nullcontext
from io import TextIOWrapper

import anyio
from mcp.server.stdio import stdio_server

from boros_mcp.server.backend import Backend, Prepare
from boros_mcp.server.core import create_server
from boros_mcp.settings import Settings


async def serve_stdio(
    settings: Settings, stdout: TextIOWrapper, prepare: Prepare = nullcontext
) -> None:
    # It stays line-buffered, as the SDK's flush comes a turn of its thread after the write.
    stdout.reconfigure(encoding="utf-8", newline="\n")
    async with (
        stdio_server(stdout=anyio.wrap_file(stdout)) as (incoming, outgoing),
        Backend(settings, prepare, preloads=True) as backend,
    ):
        server = create_server(backend)
        await server.run(incoming, outgoing, server.create_initialization_options())
