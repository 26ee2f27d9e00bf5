"""`setup` and `disconnect`: put the server into an MCP client, and take it out again."""

import json
import os
import shlex
import tempfile
from pathlib import Path

import click

from boros_mcp.cli.clients.config_file import ConfigFile
from boros_mcp.cli.clients.known import CLIENTS, standard_entry
from boros_mcp.cli.clients.launch import (
    Launch,
    account_options,
    carried_options,
    registration_name,
    stable_command,
)
from boros_mcp.cli.options import load_settings, server_options
from boros_mcp.settings import Settings

# An address may carry an access key, so these count as secrets too.
_NEVER_WRITTEN = ("ARBITRUM_RPC", "BOROS_API_URL", "BOROS_KEY_PASSWORD", "BOROS_NOTIFY")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the change without making it.")


@click.command(
    epilog="\b\nExamples:\n"
    "  boros-mcp setup claude-code --sandbox\n"
    "  boros-mcp setup cursor --toolset core --dry-run"
)
@click.argument("client", type=click.Choice([*CLIENTS, "json"], case_sensitive=False))
@_dry_run
@server_options
def setup(client: str, dry_run: bool) -> None:
    """Register the server with an MCP client.

    `json` prints the entry for a client that is not listed.
    """
    settings = load_settings()
    launch = _launch(settings)
    if not (settings.sandbox or settings.deployment.is_live):
        _note("this shell is set to a sandbox, but without --sandbox the entry trades real funds.")
    if client == "json":
        click.echo(json.dumps({"mcpServers": {launch.name: standard_entry(launch)}}, indent=2))
        return
    title, edited = CLIENTS[client].title, CLIENTS[client].with_server(launch)
    if not edited.changed:
        click.echo(f'{title} already has "{launch.name}". Nothing was changed.')
    elif _make(edited, dry_run):
        click.echo(f'Registered "{launch.name}": {shlex.join([launch.command, *launch.args])}')
        request = "paper-trade on Boros" if settings.sandbox else "show the Boros markets"
        click.echo(f"Restart {title}, then ask it to {request}.")
    _warn_of_what_the_client_will_lack(title)
    if settings.sandbox and not dry_run:
        _install_anvil()


@click.command()
@click.argument("client", type=click.Choice(list(CLIENTS), case_sensitive=False))
@_dry_run
@server_options
def disconnect(client: str, dry_run: bool) -> None:
    """Remove the server from an MCP client.

    Give the same --sandbox or --profile that setup had.
    """
    settings = load_settings()
    name = registration_name(settings)
    title, edited = CLIENTS[client].title, CLIENTS[client].without_server(name)
    if not edited.changed:
        others = ", ".join(CLIENTS[client].registrations())
        click.echo(f'{title} has no "{name}". Nothing was changed.')
        if others:
            click.echo(f"It has {others}: choose with --sandbox or --profile.")
    elif _make(edited, dry_run):
        click.echo(f'Removed "{name}". Restart {title} to stop the running server.')
    revoke = shlex.join(["boros-mcp", "revoke-agent", *account_options(settings)])
    click.echo(f"An approved agent stays approved until you revoke it: {revoke}")


def _make(edited: ConfigFile, dry_run: bool) -> bool:
    if dry_run:
        click.echo(edited.diff())
        return False
    path = edited.path
    try:
        edited.require_writable()
        backup = edited.back_up()
        edited.write()
    except OSError as error:
        raise click.ClickException(f"{path} could not be written: {error.strerror}.") from error
    click.echo(f"Updated {path}" + (f" (backup: {backup.name})" if backup else ""))
    return True


def _launch(settings: Settings) -> Launch:
    command, *args = stable_command() + carried_options(settings)
    # The home of `boros-mcp sandbox` is deleted when that ends.
    own_home = settings.home != Settings().home and not settings.sandbox_wallet
    env = {"BOROS_HOME": str(settings.home)} if own_home else {}
    return Launch(registration_name(settings), command, args, env)


def _warn_of_what_the_client_will_lack(title: str) -> None:
    if unwritten := [name for name in _NEVER_WRITTEN if os.environ.get(name)]:
        _note(
            f"secrets are never written to a client's settings. Set {', '.join(unwritten)} "
            f"for {title} yourself, or the server may start without."
        )
    if Path(stable_command()[0]).is_relative_to(tempfile.gettempdir()):
        _note(
            "this copy is in a temporary folder. For one that lasts, install it with "
            "`uv tool install` or `pipx install`, and run setup again."
        )


def _install_anvil() -> None:
    """Now, because a desktop client's PATH often lacks npm."""
    from boros_mcp.sandbox.anvil import anvil_binary
    from boros_mcp.sandbox.npm import ToolUnavailable

    try:
        anvil_binary()
    except ToolUnavailable as missing:
        _note(f"the sandbox cannot start yet. {missing}")


def _note(text: str) -> None:
    click.echo(f"Note: {text}", err=True)
