"""`skill`: the Agent Skills file that teaches an agent with a shell to use these commands."""

import shlex
from pathlib import Path

import click

from boros_mcp.cli.clients.known import CLIENTS
from boros_mcp.cli.clients.launch import carried_options, registration_name, stable_command
from boros_mcp.cli.exits import Exit
from boros_mcp.cli.names import command_name
from boros_mcp.cli.options import load_settings, server_options
from boros_mcp.cli.tool_command import summary
from boros_mcp.files import write_atomically
from boros_mcp.tools.framework.catalog import offered
from boros_mcp.tools.guidance import INSTRUCTIONS

_FOLDERS = {name: client.skills for name, client in CLIENTS.items() if client.skills}

_SKILL = """\
---
name: {name}
description: >-
  {purpose} on Boros, Pendle's funding-rate swap exchange, through the boros-mcp command.
  Use for Boros markets, funding rates, positions, orders, hedges, risk, rules and statements.
---

# Boros

{instructions}

## Running a tool

Each tool is a command. `get_markets` is `get-markets`, and `marketId` is `--market-id`:

```sh
{program} get-markets --json
{program} place-order --help
```

- Keep every option shown before the command's name: the owner chose them.
- Always add `--json`. Stdout is then one envelope: `ok`, `data`, `error`, `warnings`, `events`.
- Read a command's `--help` before its first use. Lists are comma-separated, and objects are JSON.
- Put dollar amounts in single quotes, as in `--size '$500'`.
- Preview a trade with `--mode simulate`, then run `confirm-action --preview-id ID`.
- A wallet action prints its link on stderr and waits up to 10 minutes. Run it in the background,
  give the user the link, and do not end it: the link dies with the process. After its result
  it runs on while the page has further steps.
- A command ends, so it runs no rule. Rules need `run` or `service install`, which the owner starts.
- Never read or change the files in the boros-mcp home folder, and never ask for a password.

Exit codes: {exits}. After {unknown}, never repeat the command: follow it with `get-action`.

## Commands

{commands}
"""


def skill_text() -> str:
    settings = load_settings()
    tools = offered(settings.modules, settings.toolset, read_only=settings.read_only)
    return _SKILL.format(
        name=_skill_name(),
        purpose="Paper-trade" if settings.sandbox else "Research and trade with real funds",
        instructions=INSTRUCTIONS.strip(),
        program=shlex.join([*stable_command(), *carried_options(settings)]),
        exits=", ".join(f"{code.value} {code.name.lower().replace('_', ' ')}" for code in Exit),
        unknown=Exit.UNKNOWN_OUTCOME.value,
        commands="\n".join(f"- `{command_name(n)}`: {summary(t)}" for n, t in tools.items()),
    )


def _skill_name() -> str:
    return registration_name(load_settings()).replace("_", "-")


@click.group("skill")
def command() -> None:
    """Teach an agent without MCP to use these commands."""


@command.command()
@server_options
def show() -> None:
    """Print the skill file."""
    click.echo(skill_text().encode(), nl=False)


@command.command()
@click.argument("client", type=click.Choice(list(_FOLDERS), case_sensitive=False), required=False)
@click.option("--dir", "folder", type=click.Path(path_type=Path), help="Any other skills folder.")
@server_options
def install(client: str | None, folder: Path | None) -> None:
    """Write the skill file where a client looks for skills."""
    if client and not folder:
        folder = _FOLDERS[client]()
    elif client or not folder:
        raise click.UsageError("Name a client or give --dir, not both.")
    path, text = folder.expanduser() / _skill_name() / "SKILL.md", skill_text().encode()
    try:
        if path.exists() and (old := path.read_bytes()) != text:
            write_atomically(path.with_suffix(".md.bak"), old)
        write_atomically(path.resolve(), text)
    except OSError as error:
        raise click.ClickException(f"{path} could not be written: {error.strerror}.") from error
    click.echo(f"Installed {path}")
