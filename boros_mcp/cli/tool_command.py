"""Derives a command, its options and its help from a tool's entry in the catalog."""

import gc
import json
import re
import shlex
from typing import Any

import click

from boros_mcp.cli.names import command_name, option_name
from boros_mcp.cli.options import json_option, server_options
from boros_mcp.tools.framework.catalog import Effect, ToolInfo

_WATCHED_TOOL = "assess_risk"
_METAVARS = {"integer": "N", "number": "NUMBER", "object": "JSON"}


def summary(tool: ToolInfo) -> str:
    return re.split(r"(?<=\.)\s|\n", tool.description, maxsplit=1)[0]


def example_line(tool: ToolInfo) -> str:
    words = ["boros-mcp", command_name(tool.name)]
    for name, value in tool.example.items():
        if isinstance(value, bool):
            words.append(f"--{'' if value else 'no-'}{option_name(name)}")
        elif isinstance(value, list) and not any(isinstance(item, dict) for item in value):
            words += [f"--{option_name(name)}", ",".join(map(str, value))]
        else:
            text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            words += [f"--{option_name(name)}", text]
    return shlex.join(words)


class _Parameter(click.Option):
    """Hands its text to the tool, which reads it exactly as it reads a client's."""

    def __init__(self, parameter: str, schema: dict[str, Any], required: bool) -> None:
        self.parameter = parameter
        self._is_list = schema["type"] == "array"
        self._item: dict[str, Any] = schema.get("items", schema)
        flag = option_name(parameter)
        notes = [schema.get("description") or self._item.get("description", "")]
        if fields := self._item.get("properties"):
            notes.append(f"Fields: {', '.join(fields)}.")
        if required or "default" in schema:
            default = json.dumps(schema.get("default")).strip('"')
            notes.append("[required]" if required else f"[default: {default}]")
        help_text = " ".join(notes).strip()
        if schema["type"] == "boolean":
            super().__init__([f"--{flag}/--no-{flag}"], default=None, help=help_text)
            return
        spellings = [str(choice) for choice in self._item.get("enum", [])]
        choices = [c for c in spellings if c == c.lower() or c.lower() not in spellings]
        metavar = "|".join(choices) or _METAVARS.get(self._item["type"], "TEXT")
        super().__init__(
            [f"--{flag}"],
            multiple=True,
            metavar=metavar + ",..." * self._is_list,
            help=help_text,
            shell_complete=lambda _, __, typed: [c for c in choices if c.startswith(typed)],
        )

    def argument(self, given: bool | tuple[str, ...]) -> Any:
        if isinstance(given, bool):
            return given
        # The tool would take it for "not given", and an unset shell variable would widen an order.
        if not all(text.strip() for text in given):
            raise click.BadParameter("it is empty.", param=self)
        if len(given) == 1:
            return given[0]
        if not self._is_list:
            raise click.BadParameter("it is given more than once.", param=self)
        if self._item["type"] == "object":
            return list(given)
        return [part for text in given for part in text.split(",")]


def tool_command(tool: ToolInfo) -> click.Command:
    required = tool.input_schema.get("required", [])
    parameters = [
        _Parameter(name, schema, name in required)
        for name, schema in tool.input_schema["properties"].items()
    ]

    def run(**given: Any) -> None:
        # Imports make next to no garbage, and collecting during them is a tenth of a command.
        gc.set_threshold(500_000)
        from boros_mcp.cli.tool_run import Request, run_tool

        arguments = {
            option.parameter: option.argument(value)
            for option in parameters
            if (value := given.pop(str(option.name))) not in (None, ())
        }
        click.get_current_context().exit(run_tool(Request(tool, arguments, **given)))

    command = click.Command(
        command_name(tool.name),
        callback=run,
        params=[*parameters, *_own_options(tool)],
        help=tool.description.replace("\n", "\n\n"),
        epilog=f"\b\nExample:\n  {example_line(tool)}",
        context_settings={"token_normalize_func": option_name},
    )
    return server_options(json_option(command))


def _own_options(tool: ToolInfo) -> list[click.Option]:
    if tool.name == _WATCHED_TOOL:
        return [
            click.Option(
                ["--min-health"],
                type=click.FloatRange(0, 1e6, min_open=True),
                metavar="RATIO",
                help="Exit with 6 if an account's health is below this. Liquidation is at 1.",
            ),
            click.Option(
                ["--watch"],
                type=click.FloatRange(1, 86_400),
                metavar="SECONDS",
                help="Check at this interval until health is below --min-health.",
            ),
        ]
    if tool.effect is Effect.READS:
        return []
    return [click.Option(["--yes", "-y"], is_flag=True, help="Go ahead without asking.")]
