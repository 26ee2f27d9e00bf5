"""Keeps a lasting sandbox on disk: the chain and the API's records, together in one file."""

import asyncio
import io
import time
import zipfile
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import BaseModel, ValidationError

from boros_mcp.files import write_atomically
from boros_mcp.protocol.errors import BorosError
from boros_mcp.sandbox.lasting import Folder
from boros_mcp.sandbox.node import Node
from boros_mcp.sandbox.opening import Opened, dump_chain, new_chain, saved_chain
from boros_mcp.sandbox.runtime import Sandbox
from boros_mcp.sandbox.world import World

_WRITES = ("/send-txs/bulk-calls", "/send-txs/approve", "/stop-orders/", "/api-keys", "/control")


class Records(BaseModel):
    version: Literal[1] = 1
    world: World
    states: dict[str, Any]
    seconds_ahead: int
    """How far the owner has advanced the chain's clock."""


def reopen(folder: Folder) -> AbstractAsyncContextManager[Opened]:
    if not folder.saved.exists():
        return new_chain()
    try:
        with zipfile.ZipFile(folder.saved) as saved:
            records = Records.model_validate_json(saved.read("records.json"))
            dump = saved.read("chain.json.gz")
    except (zipfile.BadZipFile, KeyError, ValidationError) as error:
        raise BorosError(
            "SANDBOX_UNAVAILABLE",
            f"{folder.saved} is damaged, or is from another version.",
            hint="Run `boros-mcp sandbox reset`.",
        ) from error
    return saved_chain(dump, records.world, records.states, records.seconds_ahead)


class Saver:
    """Saves before each write is answered, so that what was reported done survives any crash."""

    def __init__(self, folder: Folder, opened: Opened) -> None:
        self._folder = folder
        self._opened = opened
        self._lock = asyncio.Lock()

    async def save(self) -> None:
        ctx = self._opened.ctx
        async with self._lock:
            # Records first: they point at blocks, which must then be in the dump.
            ahead = await Node(ctx.rpc).mine() - int(time.time())
            records = Records(
                world=ctx.world, states=ctx.saved_states(), seconds_ahead=ahead if ahead > 2 else 0
            ).model_dump_json()
            dump = await dump_chain(self._opened.http, self._opened.url)
            packed = io.BytesIO()
            with zipfile.ZipFile(packed, "w") as saved:
                saved.writestr("records.json", records)
                saved.writestr("chain.json.gz", dump)
            write_atomically(self._folder.saved, packed.getvalue())

    def extension(self, _: Sandbox) -> tuple[Sequence[web.RouteDef], Sequence[Middleware]]:
        @web.middleware
        async def save_writes(request: web.Request, handler: Handler) -> web.StreamResponse:
            response = await handler(request)
            if request.method == "POST" and (
                any(path in request.path for path in _WRITES) or b"eth_send" in await request.read()
            ):
                await self.save()
            return response

        return [], [save_writes]
