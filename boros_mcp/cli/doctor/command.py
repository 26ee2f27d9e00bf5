"""`doctor`: runs every check, and says how to mend what fails."""

import asyncio
import platform
from importlib import metadata
from typing import Any

import click
from rich.table import Table
from rich.text import Text

from boros_mcp.cli.doctor import account, calldata, local, messages, probe, venue
from boros_mcp.cli.doctor.findings import Finding, outcome
from boros_mcp.cli.exits import exit_code
from boros_mcp.cli.options import json_option, load_settings, server_options, wants_json
from boros_mcp.cli.output import console, print_json, reserve_stdout
from boros_mcp.cli.tables import in_command_terms
from boros_mcp.protocol.errors import BorosError
from boros_mcp.sandbox.joining import on_chosen_network
from boros_mcp.settings import MODULES, Settings
from boros_mcp.version import __version__
from boros_mcp.wiring import App

# In order, each with the checks that must not have failed before it.
_CHECKS = {
    "home": (local.home, ()),
    "rpc": (venue.rpc, ()),
    "clock": (venue.clock, ("rpc",)),
    "contracts": (venue.contracts, ("rpc",)),
    "api": (venue.api, ()),
    "listings": (venue.listings, ("contracts", "api")),
    "replies": (venue.replies, ("contracts", "api")),
    "calldata": (calldata.agrees_with_builder, ("listings",)),
    "keychain": (local.keychain_or_password, ()),
    "key": (local.key, ()),
    "agent": (account.agent, ("contracts",)),
    "limits": (account.limits, ("contracts",)),
    "gas": (account.gas, ("contracts", "api")),
    "account": (account.attention, ("contracts",)),
    "messages": (messages.addresses, ()),
}
_PROBE = {"probe": (probe.relay_lands_a_call, ("contracts", "api"))}
_NOTIFY = {"messages": (messages.take_a_test, ())}
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}


@click.command("doctor")
@click.option(
    "--probe",
    "with_probe",
    is_flag=True,
    help="Also sign one call that changes nothing, to prove that the relay lands it. It costs "
    "that call's gas.",
)
@click.option(
    "--notify", "with_message", is_flag=True, help="Also send a test message to BOROS_NOTIFY."
)
@server_options
@json_option
@click.pass_context
def command(ctx: click.Context, with_probe: bool, with_message: bool) -> None:
    """Check the network, the key and the registrations.

    It signs nothing without --probe. The report holds no key, wallet address or RPC address, so it
    can be pasted into a bug report. It exits with 1 if a check fails.
    """
    settings = load_settings().model_copy(update={"modules": MODULES, "toolset": "full"})
    reserve_stdout()
    data = asyncio.run(_examine(settings, with_probe, with_message))
    envelope: dict[str, Any] = {"ok": True, "data": data}
    if failed := [row["check"] for row in data["items"] if row["state"] == "failed"]:
        error = BorosError("CHECK_FAILED", f"Failed: {', '.join(failed)}.", hint="See each fix.")
        envelope |= {"ok": False, "error": error.to_json()}
    if wants_json():
        print_json(envelope, pretty=settings.mcp_pretty)
    else:
        _show(data)
    ctx.exit(exit_code(envelope))


async def _examine(settings: Settings, with_probe: bool, with_message: bool) -> dict[str, Any]:
    checks = _CHECKS | (_PROBE if with_probe else {}) | (_NOTIFY if with_message else {})
    async with on_chosen_network(settings) as there, App(there) as app:
        tasks: dict[str, asyncio.Task[Finding]] = {}

        async def run(name: str) -> Finding:
            check, needs = checks[name]
            for need in needs:
                if (await tasks[need]).state in ("failed", "skipped"):
                    return Finding("skipped", f"It needs the {need} check to pass.")
            return await outcome(check(app))

        tasks.update({name: asyncio.create_task(run(name)) for name in checks})
        findings = [(name, await task) for name, task in tasks.items()]
    return {
        "version": f"boros-mcp {__version__}, mcp {metadata.version('mcp')}",
        "system": f"Python {platform.python_version()} on {platform.system()} {platform.machine()}",
        "network": app.venue.network.name,
        "items": [finding.to_json(name) for name, finding in [*findings, *local.clients()]],
    }


def _show(data: dict[str, Any]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for row in data["items"]:
        detail = Text(in_command_terms(row["detail"]))
        if "fix" in row:
            detail.append(f"\nFix: {in_command_terms(row['fix'])}", "bold")
        table.add_row(Text(row["state"], _COLOURS[row["state"]]), row["check"], detail)
    console().print(f"{data['version']}; {data['system']}; {data['network']}\n", table)
