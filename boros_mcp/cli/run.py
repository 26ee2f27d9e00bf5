"""`boros-mcp run`: the rules and the owner's messages, with no client, until a signal comes."""

import asyncio
import gc
import logging

import click

from boros_mcp.cli.options import load_settings, server_options
from boros_mcp.cli.output import log_to_stderr
from boros_mcp.cli.signals import stop_request
from boros_mcp.protocol.errors import BorosError
from boros_mcp.sandbox.joining import on_chosen_network
from boros_mcp.settings import Settings
from boros_mcp.wiring import App

logger = logging.getLogger(__name__)


@click.command("run")
@server_options
def command() -> None:
    """Run the profile's rules and send its notifications, until interrupted.

    One process runs the rules at a time, and the others stand by. On Ctrl-C or SIGTERM it first
    pulls the orders that must not rest unwatched.
    """
    settings = load_settings()
    if settings.read_only:
        message = "A read-only process runs no rules."
        raise BorosError("READ_ONLY", message, hint="Start it without --read-only.")
    log_to_stderr(settings.log_level)
    asyncio.run(_run(settings))


async def _run(settings: Settings) -> None:
    signalled = stop_request()
    async with on_chosen_network(settings) as there, App(there) as app:
        try:
            await app.profile.keystore.key()
        except BorosError as error:
            logger.warning("No rule can trade here yet. %s %s", error.message, error.hint)
        await app.warm_up(stays=True)
        await app.rules.duty.announce()
        gc.freeze()
        logger.info("Running the rules of profile %s. Press Ctrl-C to stop.", settings.profile)
        await signalled.wait()
