"""Checks of this computer: its folder, its keychain, the key and the clients' registrations."""

import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from boros_mcp.agent import keychain
from boros_mcp.agent.key_errors import AgentLocked
from boros_mcp.cli.clients.config_file import UnusableFile
from boros_mcp.cli.clients.known import CLIENTS
from boros_mcp.cli.doctor.findings import Finding
from boros_mcp.files import may_exist, private_directory
from boros_mcp.wiring import App


async def home(app: App) -> Finding:
    with tempfile.TemporaryFile(dir=private_directory(app.settings.home), buffering=0) as file:
        file.write(bytes(4096))
    return Finding("ok", f"{app.settings.home} can be written to.")


async def keychain_or_password(app: App) -> Finding:
    if app.settings.key_password:
        return Finding("ok", "Not needed: BOROS_KEY_PASSWORD is set, or a sandbox supplies one.")
    if await keychain.is_available():
        return Finding("ok", "The system has one.")
    return Finding(
        "warning",
        "There is none, so the agent key needs a password after each start.",
        "Start a keychain such as gnome-keyring, or set BOROS_KEY_PASSWORD.",
    )


async def key(app: App) -> Finding:
    protection = app.profile.keystore.protection()
    if protection is None:
        return Finding("warning", "There is none yet. Market data needs none.", "Run setup_agent.")
    if app.settings.read_only:
        return Finding("skipped", "--read-only never opens it.")
    if not may_exist(app.profile.keystore.path):
        return Finding("ok", "The key of Pendle's server is here, and is imported on first use.")
    try:
        await app.profile.keystore.key()
    except AgentLocked as locked:
        if app.settings.key_password:
            raise
        return Finding("warning", locked.message, locked.hint)
    return Finding("ok", f"It opens with its {protection}.")


def clients() -> Iterator[tuple[str, Finding]]:
    found = False
    for name, client in CLIENTS.items():
        try:
            entries = client.registrations()
        except UnusableFile:
            # The parser's message can quote the file, and the file can hold secrets.
            fix = f"`boros-mcp setup {name} --dry-run` names the cause."
            yield name, Finding("warning", f"{client.file()} cannot be read.", fix)
            continue
        for entry_name, entry in entries.items():
            found = True
            yield name, _registration(name, entry_name, entry if isinstance(entry, dict) else {})
    if not found:
        fix = "Run `boros-mcp setup CLIENT`, unless you use only the command line."
        yield "clients", Finding("warning", "No known client has this server.", fix)


def _registration(client: str, name: str, entry: dict[str, Any]) -> Finding:
    if entry.get("enabled") is False or entry.get("disabled") is True:
        return Finding("warning", f'"{name}" is switched off.', "Switch it on in the client.")
    if "url" in entry:
        return Finding("skipped", f'"{name}" is a remote server.')
    command = entry.get("command")
    program = command[0] if isinstance(command, list) and command else command
    if not isinstance(program, str) or not shutil.which(program):
        fix = f"Run `boros-mcp setup {client}` again, with the options that it had."
        return Finding("failed", f'"{name}" starts a program that does not exist.', fix)
    return Finding("ok", f'"{name}" is registered, and its program exists.')
