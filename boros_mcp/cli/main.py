"""The `boros-mcp` command. Only the command that runs is imported, so that it starts quickly."""

import difflib
import importlib
import os
from typing import Any

import click
from click.shell_completion import CompletionItem

from boros_mcp.cli.exits import exit_code
from boros_mcp.cli.names import command_name
from boros_mcp.cli.options import expect_json, json_option, server_options, wants_json
from boros_mcp.cli.output import print_envelope
from boros_mcp.cli.tool_command import summary, tool_command
from boros_mcp.garbage import collect_seldom
from boros_mcp.protocol.errors import BorosError
from boros_mcp.tools.framework.catalog import catalog
from boros_mcp.version import __version__

# Where each command is, and its line in --help.
COMMANDS = {
    "setup": ("setup:setup", "Register the server with an MCP client."),
    "disconnect": ("setup:disconnect", "Remove the server from an MCP client."),
    "doctor": ("doctor.command:command", "Check the network, the key and the registrations."),
    "demo": ("demo:command", "Trade from start to end on a throw-away sandbox."),
    "sandbox": ("sandbox:command", "Run or steer a local Boros for paper trading."),
    "serve": ("serve:command", "Serve the tools over Streamable HTTP."),
    "run": ("run:command", "Run the rules and send notifications, with no client."),
    "service": ("service.command:command", "Keep the rules running after every restart."),
    "skill": ("skill:command", "Teach an agent without MCP to use these commands."),
    "completion": ("completion:command", "Print the script that completes commands in a shell."),
}

_EXAMPLES = """\b
Examples:
  boros-mcp setup claude-code --sandbox
  boros-mcp get-markets --json
  boros-mcp --sandbox place-order --market-id 1 --side long --size 0.5 --order-type market
"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *map(command_name, catalog())]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            module, _, name = COMMANDS[cmd_name][0].partition(":")
            found: click.Command = getattr(importlib.import_module(f"boros_mcp.cli.{module}"), name)
            return found
        if tool := catalog().get(cmd_name.lower().replace("-", "_")):
            return tool_command(tool)
        if ctx.resilient_parsing:
            return None
        nearest = difflib.get_close_matches(cmd_name, self.list_commands(ctx), n=1)
        advice = f" Did you mean {nearest[0]}?" if nearest else ""
        raise click.UsageError(f"There is no command {cmd_name!r}.{advice}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, lines in _sections().items():
            with formatter.section(heading):
                formatter.write_dl(list(lines.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        commands = [
            CompletionItem(name, help=line)
            for lines in _sections().values()
            for name, line in lines.items()
            if name.startswith(incomplete)
        ]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--json" in args:
            expect_json(ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as mistake:
            if not wants_json():
                raise
            error = BorosError("INVALID_PARAMS", mistake.format_message(), hint="See --help.")
        except KeyboardInterrupt:
            hint = "If a trade or a wallet action was under way, get_action shows its outcome."
            error = BorosError("INTERRUPTED", "The command was interrupted.", hint=hint)
        except BorosError as refusal:
            error = refusal
        envelope = {"ok": False, "error": error.to_json()}
        print_envelope(envelope)
        raise click.exceptions.Exit(exit_code(envelope))


def _sections() -> dict[str, dict[str, str]]:
    sections = {"Commands": {name: line for name, (_, line) in COMMANDS.items()}}
    for tool in catalog().values():
        lines = sections.setdefault(f"{tool.module.capitalize()} tools", {})
        lines[command_name(tool.name)] = summary(tool)
    return sections


@click.group(
    "boros-mcp",
    cls=_Commands,
    invoke_without_command=True,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@server_options
@json_option
@click.version_option(__version__, prog_name="boros-mcp", message="%(prog)s %(version)s")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Trade on Boros, Pendle's funding-rate swap exchange.

    Without a command, serves MCP over stdin and stdout.
    """
    if ctx.invoked_subcommand is None:
        from boros_mcp.cli.stdio import serve

        serve()


def main() -> None:
    # A notebook passes on its own backend, for lack of which matplotlib would refuse to load.
    os.environ.pop("MPLBACKEND", None)
    collect_seldom()
    cli(prog_name="boros-mcp", windows_expand_args=False)


# CPython keeps frames in blocks of 16 KB, and maps and frees a block at each call that crosses an
# edge. Deep imports do that thousands of times. One large frame gets a block that holds the rest.
main.__code__ = main.__code__.replace(co_stacksize=2**15)
