"""What a person at a terminal is asked before a trade."""

import asyncio
import getpass
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

import click

from boros_mcp.cli.options import wants_json
from boros_mcp.cli.output import console
from boros_mcp.protocol.errors import BorosError
from boros_mcp.wiring import App


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty() and not wants_json()


async def ask_to_go_ahead(app: App, preview: dict[str, Any]) -> None:
    from boros_mcp.cli.tables import show_envelope

    show_envelope(preview, console(stderr=True), console(stderr=True))
    click.echo(f"\nGo ahead on {app.venue.network.name}? [y/N] ", nl=False, err=True)
    if (await _typed_line()).strip().lower() not in (b"y", b"yes"):
        raise BorosError("USER_CANCELLED", "Nothing was signed.", hint="")


async def unlock_key(app: App) -> None:
    """A tool would answer a locked key with a link, which would die with this process."""
    settings = app.settings
    if (
        settings.read_only
        or settings.key_password
        or app.profile.keystore.protection() != "password"
    ):
        return
    if not can_ask():
        raise BorosError(
            "AGENT_LOCKED",
            "The agent key needs its password, and nobody can be asked. Nothing was signed.",
            hint="Run the command on a terminal without --json, or set BOROS_KEY_PASSWORD.",
        )
    # asyncio's own handler would leave the prompt waiting after Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        password = getpass.getpass("Password of the agent key: ")
    except EOFError:
        password = ""
    finally:
        signal.signal(signal.SIGINT, handler)
    from boros_mcp.wallet.actions.unlocking import unlock

    await unlock(app.profile, password)


async def _typed_line() -> bytes:
    """Keeps the loop running and Ctrl-C working, as input() and an executor's thread do not."""
    loop = asyncio.get_running_loop()
    line: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        typed = os.read(sys.stdin.fileno(), 1024)
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(line.put_nowait, typed)

    threading.Thread(target=read, daemon=True).start()
    return await line.get()
