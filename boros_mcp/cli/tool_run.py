"""Runs one tool from the command line, through to its end: the question, the wallet, the files."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from boros_mcp.cli.exits import Exit, exit_code
from boros_mcp.cli.options import load_settings
from boros_mcp.cli.output import console, log_to_stderr, print_envelope, reserve_stdout
from boros_mcp.cli.questions import ask_to_go_ahead, can_ask, unlock_key
from boros_mcp.cli.watch import watch_health
from boros_mcp.notices import Progress
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.text import clean
from boros_mcp.sandbox.joining import on_chosen_network
from boros_mcp.settings import MODULES, Settings
from boros_mcp.tools.framework.catalog import Effect, ToolInfo, offered
from boros_mcp.tools.framework.dispatch import call_tool
from boros_mcp.tools.framework.news import look_for_news, with_news
from boros_mcp.wiring import App

Envelope = dict[str, Any]
_WAIT_SECONDS = 2  # Short, so that the spinner follows the page's steps.
_LAST_LOOK_SECONDS = 1.5  # For the page to fetch the outcome before its server ends.


@dataclass(frozen=True)
class Request:
    tool: ToolInfo
    arguments: dict[str, Any]
    yes: bool = False
    min_health: float | None = None
    watch: float | None = None


def run_tool(request: Request) -> Exit:
    if request.watch and not request.min_health:
        raise click.UsageError("--watch needs --min-health.")
    settings = load_settings()
    if request.tool.name in offered(settings.modules, settings.toolset, read_only=False):
        # Seeing it through can take confirm_action and get_action, whatever their module.
        settings = settings.model_copy(update={"modules": MODULES, "toolset": "full"})
    is_one_check = bool(request.min_health and not request.watch)
    reserve_stdout(even_unheard=request.tool.effect is not Effect.READS or is_one_check)
    log_to_stderr(settings.log_level if "log_level" in settings.model_fields_set else "warning")
    return asyncio.run(_run(settings, request))


async def _run(settings: Settings, request: Request) -> Exit:
    async with on_chosen_network(settings) as there, App(there) as app:
        if request.min_health:
            return await watch_health(
                lambda: _call(app, request.tool.name, request.arguments),
                request.min_health,
                request.watch,
            )
        if request.tool.effect is Effect.ASKS_WALLET:
            app.profile.is_for_one_command = True
        envelope = await _to_the_end(app, request)
        await look_for_news(app, request.tool.name)
        envelope = with_news(app, "cli", request.tool.name, envelope)
        print_envelope(envelope, pretty=settings.mcp_pretty)
        return exit_code(await _keep_pages_up(app, request.tool, envelope))


async def _start_opening_key(app: App) -> None:
    """Stretching a password takes as long as importing a tool, and can use another core."""
    if app.settings.key_password and not app.settings.read_only:
        opening = asyncio.create_task(app.profile.keystore.key_if_open())
        app.cleanup.callback(opening.cancel)
        await asyncio.sleep(0)


async def _to_the_end(app: App, request: Request) -> Envelope:
    tool, arguments = request.tool, request.arguments
    asks = can_ask() and not request.yes
    # A mode that was typed is obeyed, and nothing more is done.
    goes_on = tool.effect is not Effect.READS and "mode" not in arguments and (asks or request.yes)
    if goes_on and "mode" in tool.input_schema["properties"]:
        arguments = arguments | {"mode": "execute" if request.yes else "simulate"}
    usual_mode = tool.input_schema["properties"].get("mode", {}).get("default", "execute")
    mode = str(arguments.get("mode", usual_mode)).strip().lower()
    if tool.effect is Effect.TRADES and (goes_on or mode == "execute"):
        await unlock_key(app)
        await _start_opening_key(app)
    envelope = await _call(app, tool.name, arguments)
    while _data(envelope).get("finished") is False:  # A long backtest answers in stages.
        envelope = await _call(app, tool.name, arguments)
    if _drop_unlock_link(envelope):  # Even the preview of a stop order needs the key.
        await unlock_key(app)
        _drop_unlock_link(envelope := await _call(app, tool.name, arguments))
    if goes_on and _data(envelope).get("status") == "previewed" and envelope["ok"]:
        if asks:
            await ask_to_go_ahead(app, envelope)
        if preview_id := _data(envelope).get("previewId"):
            envelope = await _call(app, "confirm_action", {"previewId": preview_id})
        elif arguments.get("mode") == "simulate":
            envelope = await _call(app, tool.name, arguments | {"mode": "execute"})
        _drop_unlock_link(envelope)
    if tool.effect is not Effect.READS and _awaits_wallet(envelope):
        envelope = await _wait_for_wallet(app, envelope)
    return envelope


async def _call(app: App, name: str, arguments: dict[str, Any], doing: str = "") -> Envelope:
    with _spinner(doing) as on_progress:
        reply = await call_tool(app, name, arguments, on_progress)
    if reply.images:
        _data(reply.envelope)["images"] = [_save(*image) for image in reply.images]
    return reply.envelope


async def _wait_for_wallet(app: App, started: Envelope) -> Envelope:
    """This process serves the page, so it stays until the owner has signed or the link expires."""
    data = _data(started)
    for warning in started.get("warnings", []):
        click.echo(f"Warning: {warning}", err=True)
    click.echo(f"Open this link and sign in your wallet:\n{data['url']}", err=True)
    arguments = {"actionId": data["actionId"], "waitSeconds": _WAIT_SECONDS}
    envelope = started
    while _awaits_wallet(envelope):
        doing = clean(_data(envelope).get("progress") or "Waiting for the wallet")
        envelope = await _call(app, "get_action", arguments, doing)
    await asyncio.sleep(_LAST_LOOK_SECONDS)
    return envelope


async def _keep_pages_up(app: App, tool: ToolInfo, envelope: Envelope) -> Envelope:
    """Gives the action's outcome as it is once they have closed."""
    if tool.name == "open_dashboard" and envelope["ok"]:
        click.echo("The page works for as long as this runs. Press Ctrl-C to end it.", err=True)
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
    elif tool.effect is Effect.ASKS_WALLET and app.wallet.has_more:
        click.echo("The page has more to do, so this runs until its tab is closed.", err=True)
        with suppress(asyncio.CancelledError):
            await app.wallet.linger()
            latest = await _call(app, "get_action", {"actionId": _data(envelope)["actionId"]})
            if latest.get("error") != envelope.get("error"):
                since = latest.get("error", {}).get("message", "It has gone through.")
                click.echo(f"Since then: {clean(since)}", err=True)
                return latest
    return envelope


def _drop_unlock_link(envelope: Envelope) -> bool:
    error = envelope.get("error", {})
    return error.get("code") == "AGENT_LOCKED" and bool(error.get("details", {}).pop("url", None))


def _awaits_wallet(envelope: Envelope) -> bool:
    return _data(envelope).get("status") == "waiting_for_wallet"


def _data(envelope: Envelope) -> dict[str, Any]:
    data: dict[str, Any] = envelope.get("data", {})
    return data


@contextmanager
def _spinner(doing: str) -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.text import Text

    with console(stderr=True).status(Text(doing)) as status:

        async def show(done: float, total: float | None, message: str | None) -> None:
            share = f" {done / total:.0%}" if total and not doing else ""
            status.update(Text(clean(doing or message or "Working") + share))

        yield show


def _save(name: str, png: bytes) -> str:
    stamp = datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3]
    path = Path(f"{Path(name).stem}-{stamp}.png").absolute()
    try:
        path.write_bytes(png)
    except OSError as error:
        message = f"The picture could not be saved in {path.parent}: {error.strerror}."
        hint = "Run the command in a folder that you can write to."
        raise BorosError("FILE_NOT_WRITTEN", message, hint=hint) from None
    return str(path)
