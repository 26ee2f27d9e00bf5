"""`boros-mcp sandbox`: runs a sandbox in the foreground, or acts on a running one."""

import asyncio
import json
import re
import shlex
import shutil
import signal
import tempfile
from collections.abc import Coroutine
from contextlib import nullcontext
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import aiohttp
import click

from boros_mcp.cli.exits import exit_code
from boros_mcp.cli.options import json_option, load_settings, wants_json
from boros_mcp.cli.output import print_envelope
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.sandbox.anvil import SANDBOX_CHAIN_ID
from boros_mcp.sandbox.owner import sign_link
from boros_mcp.sandbox.persistent import Folder, attach
from boros_mcp.settings import Settings

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(s|m|h|d|w)(?:ec(?:ond)?|in(?:ute)?|ou?r|r|ay|eek)?s?")
_RATE = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))\s*(%?)")


@click.group("sandbox", invoke_without_command=True)
@click.option("--ready", is_flag=True, help="Start with an approved agent, gas and collateral.")
@click.option("--guarded", is_flag=True, help="With --ready: a Safe and its guard, not an agent.")
@click.option("--fork", metavar="URL", help="Use the contracts and books behind this RPC.")
@json_option
@click.pass_context
def command(ctx: click.Context, ready: bool, guarded: bool, fork: str | None) -> None:
    """Run a local Boros for paper trading and tests.

    It runs until it is interrupted, and then nothing of it remains. The commands below act on the
    paper account of `boros-mcp --sandbox`, or on this one where its variables are set.
    """
    if fork is not None and not (fork := fork.strip()).startswith(("http://", "https://")):
        raise InvalidParams("--fork", "that is not a URL.", hint="Give an RPC's https:// address.")
    if guarded and not ready:
        raise InvalidParams("--guarded", "it goes with --ready.", hint="Give both.")
    if ctx.invoked_subcommand is None:
        asyncio.run(_until_signalled(_run(load_settings(), ready, guarded, fork)))


@command.command()
@click.argument("duration", nargs=-1, required=True)
@json_option
def advance(duration: tuple[str, ...]) -> None:
    """Move time on by a DURATION such as 8h, 3d or 90m, and settle funding."""
    text = "".join(duration).replace(" ", "").lower()
    if not text or _DURATION.sub("", text):
        raise InvalidParams("DURATION", "it needs a number and a unit.", hint="Try 8h, 3d or 90m.")
    seconds = sum(Decimal(count) * _UNIT_SECONDS[unit] for count, unit in _DURATION.findall(text))
    _change(seconds=int(seconds))


@command.command("move-rate")
@click.option("--market-id", type=int, required=True)
@click.option("--fixed", metavar="APR", help="Trade the market to this rate: 0.1 or 10%.")
@click.option("--floating", metavar="APR", help="Fix the funding rate that the market pays.")
@json_option
def move_rate(market_id: int, fixed: str | None, floating: str | None) -> None:
    """Move a market's fixed rate, its floating rate, or both."""
    if fixed is None and floating is None:
        raise InvalidParams("--fixed", "no rate was given.", hint="Give --fixed or --floating.")
    _change(market_id=market_id, fixed=_rate("fixed", fixed), floating=_rate("floating", floating))


@command.command()
@click.argument("url")
@click.option(
    "--field",
    "fields",
    metavar="NAME=VALUE",
    multiple=True,
    help="Fill in a field of the page's form. The others keep their defaults.",
)
@json_option
@click.pass_context
def sign(ctx: click.Context, url: str, fields: tuple[str, ...]) -> None:
    """Complete the wallet link URL as the sandbox's owner, with no browser."""
    form = dict(field.split("=", 1) for field in fields if "=" in field)
    if len(form) != len(fields):
        raise InvalidParams("--field", "each needs a name of its own.", hint="Write NAME=VALUE.")
    settings = load_settings()
    # The link's server holds the sandbox open and passes requests to its wallet.
    chain_id = settings.deployment.chain_id if _in_foreground(settings) else SANDBOX_CHAIN_ID
    envelope = asyncio.run(sign_link(url.strip(), chain_id, form))
    print_envelope(envelope)
    ctx.exit(exit_code(envelope))


@command.command()
@click.confirmation_option(prompt="Delete the paper account and all its history?")
def reset() -> None:
    """Delete your paper account, so that the next one starts afresh."""
    folder = Folder.of(load_settings().home)
    if folder.path.exists():
        if folder.is_hosted():
            raise BorosError(
                "BUSY",
                "The sandbox is in use.",
                hint="End the programs that run boros-mcp with --sandbox, then try again.",
            )
        shutil.rmtree(folder.path)
    click.echo("The next sandbox starts afresh.")


def _rate(name: str, text: str | None) -> str | None:
    if text is None:
        return None
    if not (found := _RATE.fullmatch(text.strip())):
        raise InvalidParams(f"--{name}", "that is not a rate.", hint="Write 0.08 or 8%.")
    return str(Decimal(found[1]) / (100 if found[2] else 1))


def _change(**change: Any) -> None:
    reply = asyncio.run(_ask(load_settings(), change))
    if error := reply.get("error"):
        raise BorosError(error["code"], error["message"], hint=error["hint"])
    done = f"Done. The sandbox's time is {reply['time']}."
    click.echo(json.dumps({"ok": True, "data": reply}) if wants_json() else done)


def _in_foreground(settings: Settings) -> bool:
    return bool(settings.sandbox_wallet) and not settings.sandbox


async def _ask(settings: Settings, change: dict[str, Any]) -> Any:
    async with (
        nullcontext(settings) if _in_foreground(settings) else attach(settings) as there,
        aiohttp.ClientSession() as session,
    ):
        url = urljoin(there.sandbox_wallet or "", "/control")
        try:
            async with session.post(url, json=change) as response:
                return await response.json()
        except aiohttp.ClientError:
            raise BorosError(
                "SANDBOX_UNAVAILABLE",
                "No sandbox answers at BOROS_SANDBOX_WALLET.",
                hint="Start it with `boros-mcp sandbox`, or add --sandbox for your paper account.",
            ) from None


async def _until_signalled(work: Coroutine[Any, Any, None]) -> None:
    loop, running = asyncio.get_running_loop(), asyncio.create_task(work)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(running.cancel))
    await asyncio.wait([running])
    if not running.cancelled():
        running.result()


async def _run(settings: Settings, ready: bool, guarded: bool, fork: str | None) -> None:
    # The other commands of this group start quickly without the chain libraries.
    from boros_mcp.sandbox.actors import OWNER, private_key
    from boros_mcp.sandbox.controls import controls
    from boros_mcp.sandbox.opening import forked_chain, new_chain
    from boros_mcp.sandbox.ready import make_ready
    from boros_mcp.sandbox.runtime import run_sandbox

    with tempfile.TemporaryDirectory(prefix="boros-sandbox-") as home:
        async with (
            forked_chain(fork, settings.deployment) if fork else new_chain() as opened,
            run_sandbox(opened, settings.cu_per_minute, extensions=[controls]) as sandbox,
        ):
            env = sandbox.env(Path(home))
            if ready:
                await make_ready(sandbox, env | {"BOROS_PROFILE": settings.profile}, guarded)
            if wants_json():
                facts = {"owner": OWNER, "ownerKey": private_key(OWNER)}
                click.echo(json.dumps({"env": env, **facts, "router": sandbox.ctx.network.router}))
            else:
                exports = "".join(f"export {name}={shlex.quote(env[name])}\n" for name in env)
                click.echo(f"The sandbox is up. To trade there from another shell:\n\n{exports}")
                click.echo(f"Its owner is {OWNER}. Press Ctrl-C to end it.")
            await asyncio.Event().wait()
