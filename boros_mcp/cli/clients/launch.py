"""The name under which a client, a skill or a service has this server, and its command."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path

import click

from boros_mcp.settings import Settings
from boros_mcp.version import __version__

PROGRAM = "boros-mcp"


@dataclass(frozen=True)
class Launch:
    name: str
    command: str
    args: list[str]
    env: dict[str, str]


def registration_name(settings: Settings) -> str:
    profile = [] if settings.profile == Settings().profile else [settings.profile]
    if profile and profile[0].split("-")[0] == "sandbox":
        raise click.UsageError("A profile named sandbox would be taken for paper trading.")
    return "-".join(["boros", *["sandbox"] * settings.sandbox, *profile])


def account_options(settings: Settings) -> list[str]:
    options = ["--sandbox"] * settings.sandbox
    if settings.profile != Settings().profile:
        options += ["--profile", settings.profile]
    return options


def carried_options(settings: Settings) -> list[str]:
    usual = Settings()
    options = account_options(settings) + ["--read-only"] * settings.read_only
    if settings.modules != usual.modules:
        options += ["--modules", ",".join(sorted(settings.modules))]
    if settings.toolset != usual.toolset:
        options += ["--toolset", settings.toolset]
    return options


def stable_command() -> list[str]:
    """An absolute command for this program that will still work next month."""
    if not _runs_from_a_cache():
        if script := shutil.which(PROGRAM, path=Path(sys.argv[0]).absolute().parent):
            return [script]
        # -P keeps the folder in which the client starts us off the import path.
        return [sys.executable, "-P", "-m", "boros_mcp"]
    if uv := os.environ.get("UV") or shutil.which("uv"):
        return [str(Path(uv).absolute()), "tool", "run", "--from", _requirement(), PROGRAM]
    if pipx := shutil.which("pipx"):
        return [str(Path(pipx).absolute()), "run", "--spec", _requirement(), PROGRAM]
    raise click.ClickException(
        f"This copy runs from a cache ({sys.prefix}) that may be cleared. "
        "Install it with `uv tool install` or `pipx install`, then run setup again."
    )


def _runs_from_a_cache() -> bool:
    """uvx and `pipx run` build their environments under a folder that is tagged as a cache."""
    return any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents)


def _requirement() -> str:
    """What installs this very version again, from where it came (PEP 610)."""
    name = PROGRAM + ("[analysis]" if util.find_spec("polars") else "")
    recorded = metadata.distribution(PROGRAM).read_text("direct_url.json")
    if recorded is None:
        return f"{name}=={__version__}"
    origin = json.loads(recorded)
    if repository := origin.get("vcs_info"):
        return f"{name} @ {repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    return f"{name} @ {origin['url']}"
