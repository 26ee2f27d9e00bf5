"""`boros-mcp serve`: the tools over Streamable HTTP, and the clients that have signed in."""

import asyncio
import importlib.util
from contextlib import closing
from typing import Any

import click

from boros_mcp.cli.options import json_option, load_settings, server_options
from boros_mcp.cli.output import print_envelope
from boros_mcp.protocol.errors import ExtraMissing, InvalidParams
from boros_mcp.protocol.units import time_text
from boros_mcp.sandbox.joining import on_chosen_network
from boros_mcp.settings import Settings


@click.group("serve", invoke_without_command=True)
@click.option("--http", is_flag=True, help="Serve Streamable HTTP, at /mcp.")
@click.option("--port", "http_port", type=int, help="Default: 8750. 0 takes a free one.")
@click.option("--host", "http_host", metavar="ADDRESS", help="Where to listen. Default: 127.0.0.1.")
@click.option("--public-url", metavar="URL", help="The address that clients use.")
@click.option("--owner", metavar="ADDRESS", help="Who may sign in. Default: the connected owner.")
@click.option("--public", is_flag=True, default=None, help="Market data for anyone, with no key.")
@server_options
@click.pass_context
def command(ctx: click.Context, /, http: bool, **options: Any) -> None:
    """Serve the tools over Streamable HTTP.

    Clients sign in with the owner's wallet through OAuth, or send BOROS_HTTP_TOKEN as a bearer
    token. With --public there is no login, and nothing can be signed.
    """
    if ctx.invoked_subcommand:
        return
    if not http:
        raise click.UsageError("Add --http. For stdio, run boros-mcp without a command.")
    if not all(map(importlib.util.find_spec, ("limits", "prometheus_client", "redis"))):
        raise ExtraMissing("serve --http", "remote")
    from boros_mcp.server.http.run import serve_http
    from boros_mcp.server.http.settings import HttpSettings

    settings = HttpSettings.load(**dict(load_settings()), **options)
    asyncio.run(serve_http(settings, on_chosen_network))


@command.command()
@server_options
@json_option
def clients() -> None:
    """List the clients that are signed in."""
    _print(asyncio.run(_grants(load_settings(), None)))


@command.command("sign-out")
@click.argument("client_id")
@server_options
@json_option
def sign_out(client_id: str) -> None:
    """End a client's tokens at once. CLIENT_ID may be `all`."""
    _print(asyncio.run(_grants(load_settings(), client_id.strip().lower())))


async def _grants(settings: Settings, revoking: str | None) -> list[dict[str, Any]]:
    """All of them, or those that `revoking` has just ended."""
    from boros_mcp.server.http.oauth.store import TokenStore

    async with on_chosen_network(settings) as chosen:
        with closing(TokenStore(chosen.profile_dir)) as store:
            grants = [g for g in store.grants() if revoking in (None, "all", g.client_id)]
            for grant in grants if revoking is not None else ():
                store.revoke(grant.id)
    if not grants and revoking not in (None, "all"):
        hint = "List them with `boros-mcp serve clients`."
        raise InvalidParams("CLIENT_ID", "no such client is signed in.", hint=hint)
    return [
        {"clientId": g.client_id, "name": g.client_name, "scopes": g.scopes.split()}
        | ({"until": time_text(g.ends)} if revoking is None else {"signedOut": True})
        for g in grants
    ]


def _print(items: list[dict[str, Any]]) -> None:
    print_envelope({"ok": True, "data": {"items": items}})
