"""Joins the one persistent sandbox of a home folder, and starts it if nobody has yet.

It runs in a process of its own (`host`), which stays for as long as anyone holds a connection to
it. A connection closes however its process ends, so nothing is left behind. A user
reaches it through a port of its own, which stays the same if the host dies and is started again.
"""

import asyncio
import json
import logging
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
from filelock import AsyncFileLock

from boros_mcp.files import private_directory
from boros_mcp.protocol.errors import BorosError, InvalidSetting
from boros_mcp.settings import Settings
from boros_mcp.store.lock import is_held
from boros_mcp.tasks import end

_FAREWELL_SECONDS = 20
_log = logging.getLogger(__name__)


class Folder:
    """A sandbox's files. They are apart from the live account's key and journal."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.home = path / "home"
        self.saved = path / "chain.zip"
        self.past = path / "past"
        self.address = path / "host.url"
        self.log = path / "host.log"
        self.host_lock = path / "host.lock"

    @classmethod
    def of(cls, home: Path) -> Folder:
        return cls(home.absolute() / "sandbox")

    def is_hosted(self) -> bool:
        return is_held(self.host_lock)


@asynccontextmanager
async def attach(settings: Settings) -> AsyncIterator[Settings]:
    """Yields `settings`, pointed at the sandbox.

    Starting takes seconds, and the first time it installs anvil. So a server enters this in the
    background and answers its handshake meanwhile.
    """
    folder = Folder.of(settings.home)
    try:
        private_directory(folder.path)
    except OSError as error:
        message = f"BOROS_HOME: {folder.path} could not be made: {error.strerror}."
        hint = "Set it to a folder that you can write to."
        raise InvalidSetting(message, hint) from None
    async with aiohttp.ClientSession() as session:
        stay = _Stay(session, folder, settings)
        try:
            env = await stay.env()
            server = await asyncio.start_server(stay.forward, "127.0.0.1", 0)
            try:
                theirs, ours = _host_port(env), server.sockets[0].getsockname()[1]
                yield _pointed_at(
                    settings, {k: v.replace(f".1:{theirs}/", f".1:{ours}/") for k, v in env.items()}
                )
            finally:
                server.close()
        finally:
            await stay.leave()


class _Stay:
    """One user's hold on the host."""

    def __init__(self, session: aiohttp.ClientSession, folder: Folder, settings: Settings) -> None:
        self._session = session
        self._folder = folder
        self._settings = settings
        self._joined: _Joined | None = None
        self._farewell: asyncio.Task[aiohttp.WSMessage] | None = None
        self._joining = asyncio.Lock()
        self._forwarding: set[asyncio.Task[None]] = set()

    async def env(self) -> dict[str, str]:
        """The host's variables. If it has gone, another is joined or started first."""
        session, folder = self._session, self._folder
        async with self._joining:
            if not self._joined or not self._farewell or self._farewell.done():
                async with AsyncFileLock(folder.path / "attach.lock"):
                    joined = await _join(session, folder)
                    self._joined = joined or await _start(session, folder, self._settings)
                self._farewell = asyncio.create_task(self._joined[0].receive())
            return self._joined[1]

    def forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._forward(reader, writer))
        self._forwarding.add(task)
        task.add_done_callback(self._forwarding.discard)

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            try:
                port = _host_port(await self.env())
            except BorosError as error:
                _log.warning("%s %s", error.message, error.hint)
                return
            from_host, to_host = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(_pipe(reader, to_host), _pipe(from_host, writer))

    async def leave(self) -> None:
        """The last to leave waits until the host has saved and gone."""
        await end(*self._forwarding)
        if not self._joined or not self._farewell:
            return
        with suppress(aiohttp.ClientError, ConnectionError, TimeoutError):
            await self._joined[0].send_str("leaving")
            async with asyncio.timeout(_FAREWELL_SECONDS):
                was_last = (await self._farewell).data == "last"
            await self._joined[0].close()
            if was_last:
                async with AsyncFileLock(self._folder.host_lock, timeout=_FAREWELL_SECONDS):
                    pass


async def _pipe(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with closing(sink), suppress(OSError):
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()


def _host_port(env: dict[str, str]) -> int | None:
    return urlsplit(env["ARBITRUM_RPC"]).port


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
    except OSError, TypeError, aiohttp.ClientError:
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
    cause = folder.log.read_text(errors="replace").strip().rpartition("\n")[2]
    hint = f"See {folder.log}. `boros-mcp sandbox reset` starts afresh."
    # The host's own account of a failure has its own next step, which may not be a reset.
    with suppress(ValueError, KeyError, TypeError):
        told = json.loads(cause)
        cause, hint = told["message"], told["hint"]
    raise BorosError("SANDBOX_UNAVAILABLE", "The sandbox did not start.", hint=hint, cause=cause)
