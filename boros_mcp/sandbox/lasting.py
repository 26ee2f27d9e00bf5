"""Joins the one lasting sandbox of a home folder, and starts it if nobody has yet.

It runs in a process of its own (`host`), which stays for as long as anyone holds a connection to
it. A connection closes however its process ends, so nothing is left behind.
"""

import asyncio
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from filelock import AsyncFileLock, FileLock, Timeout

from boros_mcp.app.settings import Settings
from boros_mcp.files import private_directory
from boros_mcp.protocol.errors import BorosError

_FAREWELL_SECONDS = 20


@dataclass(frozen=True)
class Folder:
    """A sandbox's files. They are apart from the live account's key and journal."""

    path: Path

    @classmethod
    def of(cls, home: Path) -> "Folder":
        return cls(home.absolute() / "sandbox")

    @property
    def home(self) -> Path:
        return self.path / "home"

    @property
    def saved(self) -> Path:
        return self.path / "chain.zip"

    @property
    def address(self) -> Path:
        return self.path / "host.url"

    @property
    def log(self) -> Path:
        return self.path / "host.log"

    @property
    def host_lock(self) -> Path:
        return self.path / "host.lock"

    def is_hosted(self) -> bool:
        try:
            with FileLock(self.host_lock, blocking=False):
                return False
        except Timeout:
            return True


@asynccontextmanager
async def attach(settings: Settings) -> AsyncIterator[Settings]:
    """Yields `settings`, pointed at the sandbox.

    Starting takes seconds, and the first time it installs anvil. So a server enters this in the
    background and answers its handshake meanwhile.
    """
    folder = Folder.of(settings.home)
    private_directory(folder.path)
    async with aiohttp.ClientSession() as session:
        async with AsyncFileLock(folder.path / "attach.lock"):
            joined = await _join(session, folder) or await _start(session, folder, settings)
        connection, env = joined
        try:
            yield _pointed_at(settings, env)
        finally:
            with suppress(aiohttp.ClientError, ConnectionError, TimeoutError):
                await _leave(connection, folder)


def _pointed_at(settings: Settings, env: dict[str, str]) -> Settings:
    there = Settings.load(env)
    return settings.model_copy(
        update={name: getattr(there, name) for name in there.model_fields_set}
    )


_Joined = tuple[aiohttp.ClientWebSocketResponse, dict[str, str]]


async def _join(session: aiohttp.ClientSession, folder: Folder) -> _Joined | None:
    # The address outlives a host that was killed, and its port may be another program's by now.
    if not folder.is_hosted():
        folder.address.unlink(missing_ok=True)
    try:
        connection = await session.ws_connect(f"{folder.address.read_text()}/stay")
        return connection, await connection.receive_json()
    except (OSError, TypeError, aiohttp.ClientError):
        return None


async def _start(session: aiohttp.ClientSession, folder: Folder, settings: Settings) -> _Joined:
    command = [sys.executable, "-P", "-m", "boros_mcp.sandbox.host"]
    with folder.log.open("wb") as log:
        # asyncio would kill a child of its own on closing, but others may still need the host.
        host = subprocess.Popen(  # noqa: ASYNC220
            [*command, str(folder.path), str(settings.cu_per_minute)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    while host.poll() is None:
        await asyncio.sleep(0.05)
        if folder.address.exists() and (joined := await _join(session, folder)):
            return joined
    raise BorosError(
        "SANDBOX_UNAVAILABLE",
        "The sandbox did not start.",
        hint=f"See {folder.log}. `boros-mcp sandbox reset` starts afresh.",
        cause=folder.log.read_text(errors="replace").strip().rpartition("\n")[2],
    )


async def _leave(connection: aiohttp.ClientWebSocketResponse, folder: Folder) -> None:
    """The last to leave waits until the host has saved and gone."""
    await connection.send_str("leaving")
    was_last = (await connection.receive(_FAREWELL_SECONDS)).data == "last"
    await connection.close()
    if was_last:
        async with AsyncFileLock(folder.host_lock, timeout=_FAREWELL_SECONDS):
            pass
