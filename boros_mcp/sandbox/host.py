"""The process that runs a persistent sandbox, for as long as anyone uses it."""

import asyncio
import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from filelock import FileLock

from boros_mcp.garbage import collect_seldom
from boros_mcp.protocol.errors import BorosError
from boros_mcp.sandbox.controls import controls
from boros_mcp.sandbox.housekeeping import Housekeeper
from boros_mcp.sandbox.persistent import Folder
from boros_mcp.sandbox.runtime import Additions, Sandbox, run_sandbox
from boros_mcp.sandbox.saving import Saver, reopen

# A request that finds the head old gets a new one anyway.
_IDLE_SECONDS = 300
_FIRST_USER_SECONDS = 10


class Users:
    def __init__(self, folder: Folder) -> None:
        self.gone = asyncio.Event()
        self._folder = folder
        self._count = 0

    def end_if_none(self) -> None:
        if not self._count:
            self.gone.set()

    def extension(self, sandbox: Sandbox) -> Additions:
        async def stay(request: web.Request) -> web.StreamResponse:
            if self.gone.is_set():
                raise web.HTTPServiceUnavailable
            connection = web.WebSocketResponse()
            self._count += 1
            try:
                await connection.prepare(request)
                await connection.send_json(sandbox.env(self._folder.home))
                await connection.receive()
            finally:
                self._count -= 1
                self.end_if_none()
            with suppress(ConnectionError):
                await connection.send_str("last" if self.gone.is_set() else "bye")
            return connection

        return [web.get("/stay", stay)], []


async def host(folder: Folder, cu_per_minute: int) -> None:
    users = Users(folder)
    loop = asyncio.get_running_loop()
    signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(users.gone.set))
    async with reopen(folder) as opened:
        saver = Saver(folder, opened)
        housekeeper = Housekeeper(opened, saver)
        extensions = [housekeeper.extension, controls, users.extension, saver.extension]
        async with run_sandbox(
            opened, cu_per_minute, idle_seconds=_IDLE_SECONDS, extensions=extensions
        ) as sandbox:
            await saver.save()
            folder.address.write_text(sandbox.url)
            loop.call_later(_FIRST_USER_SECONDS, users.end_if_none)
            try:
                await housekeeper.run(sandbox, until=users.gone)
            finally:
                folder.address.unlink(missing_ok=True)


def main(path: str, cu_per_minute: str) -> None:
    collect_seldom()
    folder = Folder(Path(path))
    with FileLock(folder.host_lock):
        try:
            asyncio.run(host(folder, int(cu_per_minute)))
        except BorosError as error:
            sys.exit(json.dumps(error.to_json()))


if __name__ == "__main__":
    main(*sys.argv[1:])
