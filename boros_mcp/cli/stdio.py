"""Plain `boros-mcp`: the server on stdin and stdout, until its client leaves or a signal comes."""

import asyncio
import gc
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from boros_mcp.cli.options import load_settings
from boros_mcp.cli.output import log_to_stderr, reserve_stdout
from boros_mcp.cli.signals import stop_request
from boros_mcp.sandbox.joining import on_chosen_network
from boros_mcp.settings import Settings


def serve() -> None:
    settings = load_settings()
    log_to_stderr(settings.log_level)
    if sys.stdin.isatty():
        click.echo("Waiting for an MCP client on stdin. See boros-mcp --help.", err=True)
    asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    # Nothing that is imported becomes garbage, and searching it would hold up the handshake.
    gc.disable()
    from boros_mcp.server.stdio import serve_stdio

    gc.freeze()
    gc.enable()
    signalled, closed = stop_request(), asyncio.Event()
    closed.set()

    @asynccontextmanager
    async def prepare(settings: Settings) -> AsyncIterator[Settings]:
        closed.clear()
        try:
            async with on_chosen_network(settings) as there:
                yield there
        finally:
            closed.set()

    serving = asyncio.create_task(serve_stdio(settings, reserve_stdout(), prepare))
    stopping = asyncio.create_task(signalled.wait())
    await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
    if not signalled.is_set():
        return serving.result()
    # An order in flight reaches its outcome first. The SDK's thread that reads stdin cannot be
    # stopped, so an ordinary exit would then wait for the client's next line.
    serving.cancel()
    await closed.wait()
    os._exit(0)
