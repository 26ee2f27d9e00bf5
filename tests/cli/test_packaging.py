import json
import re
from pathlib import Path

import click

from boros_mcp.cli.main import COMMANDS, cli
from boros_mcp.server.http.settings import HttpSettings
from boros_mcp.version import __version__

ROOT = Path(__file__).parents[2]
VARIABLES = {field.alias for field in HttpSettings.model_fields.values()}


def test_the_registry_entry_and_the_changelog_describe_this_version():
    server = json.loads((ROOT / "server.json").read_text())
    (package,) = server["packages"]

    assert server["version"] == package["version"] == __version__
    assert len(server["description"]) <= 100
    assert {variable["name"] for variable in package["environmentVariables"]} <= VARIABLES
    assert f"## {__version__}" in (ROOT / "CHANGELOG.md").read_text()


def options_of(command):
    for parameter in command.params:
        yield from (name for name in parameter.opts if name.startswith("--"))
    for inner in getattr(command, "commands", {}).values():
        yield from options_of(inner)


def test_every_variable_and_option_is_documented():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    commands = [cli, *(cli.get_command(click.Context(cli), name) for name in COMMANDS)]
    names = VARIABLES | {option for command in commands for option in options_of(command)}

    assert [name for name in sorted(names) if not re.search(rf"{name}(?![\w-])", page)] == []
