"""Where each MCP client keeps its servers, and in what form."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boros_mcp.cli.clients.config_file import ConfigFile
from boros_mcp.cli.clients.launch import Launch
from boros_mcp.files import user_folder

# Codex starts servers with a bare environment unless it is given the names to pass on.
# The keychain and the browser need the desktop's; the last two are the user's own.
_CODEX_PASSES_ON = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XDG_RUNTIME_DIR",
    "ARBITRUM_RPC",
    "BOROS_KEY_PASSWORD",
    "BOROS_NOTIFY",
]


def standard_entry(launch: Launch) -> dict[str, Any]:
    entry: dict[str, Any] = {"command": launch.command, "args": launch.args}
    return entry | ({"env": launch.env} if launch.env else {})


def _typed_entry(launch: Launch) -> dict[str, Any]:
    return {"type": "stdio"} | standard_entry(launch)


def _opencode_entry(launch: Launch) -> dict[str, Any]:
    entry: dict[str, Any] = {"type": "local", "command": [launch.command, *launch.args]}
    return entry | ({"environment": launch.env} if launch.env else {})


def _application_data() -> Path:
    if sys.platform == "win32":
        return user_folder("APPDATA", "AppData/Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return user_folder("XDG_CONFIG_HOME", ".config")


def _claude_desktop_file() -> Path:
    name = "Claude/claude_desktop_config.json"
    plain = _application_data() / name
    if sys.platform != "win32":
        return plain
    # The MSIX package reads its own copy, and the plain file only while it has none.
    packages = user_folder("LOCALAPPDATA", "AppData/Local").glob("Packages/Claude_*")
    return _first_existing(*(package / "LocalCache/Roaming" / name for package in packages), plain)


def _opencode_file() -> Path:
    folder = user_folder("XDG_CONFIG_HOME", ".config") / "opencode"
    return _first_existing(folder / "opencode.json", folder / "opencode.jsonc")


def _hermes_folder() -> Path:
    if sys.platform == "win32" and not os.environ.get("HERMES_HOME"):
        return user_folder("LOCALAPPDATA", "AppData/Local") / "hermes"
    return user_folder("HERMES_HOME", ".hermes")


def _openclaw_file() -> Path:
    if chosen := os.environ.get("OPENCLAW_CONFIG_PATH"):
        return Path(chosen).expanduser()
    return user_folder("OPENCLAW_STATE_DIR", ".openclaw") / "openclaw.json"


def _first_existing(*paths: Path) -> Path:
    return next((path for path in paths if path.exists()), paths[0])


def _shared_skills() -> Path:
    return Path.home() / ".agents/skills"


@dataclass(frozen=True)
class Client:
    title: str
    file: Callable[[], Path]
    section: tuple[str, ...] = ("mcpServers",)
    entry: Callable[[Launch], dict[str, Any]] = standard_entry
    skills: Callable[[], Path] | None = _shared_skills

    def with_server(self, launch: Launch) -> ConfigFile:
        return ConfigFile.read(self.file()).merge((*self.section, launch.name), self.entry(launch))

    def without_server(self, name: str) -> ConfigFile:
        return ConfigFile.read(self.file()).without((*self.section, name))

    def registrations(self) -> dict[str, Any]:
        found = ConfigFile.read(self.file()).section(self.section)
        return {name: entry for name, entry in found.items() if str(name).split("-")[0] == "boros"}


CLIENTS = {
    "claude-code": Client(
        "Claude Code",
        lambda: user_folder("CLAUDE_CONFIG_DIR") / ".claude.json",
        entry=_typed_entry,
        skills=lambda: user_folder("CLAUDE_CONFIG_DIR", ".claude") / "skills",
    ),
    "claude-desktop": Client("Claude Desktop", _claude_desktop_file, skills=None),
    "codex": Client(
        "Codex",
        lambda: user_folder("CODEX_HOME", ".codex") / "config.toml",
        ("mcp_servers",),
        lambda launch: {"env_vars": _CODEX_PASSES_ON} | standard_entry(launch),
    ),
    "gemini": Client(
        "Gemini CLI", lambda: user_folder("GEMINI_CLI_HOME") / ".gemini/settings.json"
    ),
    "cursor": Client("Cursor", lambda: Path.home() / ".cursor/mcp.json", entry=_typed_entry),
    "vscode": Client(
        "VS Code", lambda: _application_data() / "Code/User/mcp.json", ("servers",), _typed_entry
    ),
    "opencode": Client("opencode", _opencode_file, ("mcp",), _opencode_entry),
    "hermes": Client(
        "Hermes",
        lambda: _hermes_folder() / "config.yaml",
        ("mcp_servers",),
        skills=lambda: _hermes_folder() / "skills",
    ),
    "openclaw": Client("OpenClaw", _openclaw_file, ("mcp", "servers")),
}
