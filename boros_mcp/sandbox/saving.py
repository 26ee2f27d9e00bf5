"""Keeps a persistent sandbox on disk: the chain and the API's records, together in one file."""

import asyncio
import gzip
import io
import json
import time
import zipfile
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from boros_mcp.files import may_exist, write_atomically
from boros_mcp.protocol.errors import BorosError
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import PastLogs
from boros_mcp.sandbox.discovery import discover
from boros_mcp.sandbox.keeper import Keeper
from boros_mcp.sandbox.liquidator import Liquidator
from boros_mcp.sandbox.opening import Opened, dump_chain, new_chain, run_anvil
from boros_mcp.sandbox.persistent import Folder
from boros_mcp.sandbox.runtime import Additions, Sandbox
from boros_mcp.sandbox.world import World

VERSION = 2
_WRITES = ("/send-txs/bulk-calls", "/send-txs/approve", "/stop-orders/", "/api-keys", "/control")
_NAMES_IN_VERSION_1 = {
    "ApiKeys": "api-keys",
    "GasLedger": "gas",
    "RelayRecords": "relay",
    "StopBook": "stops",
    "Successors": "successors",
    "Withdrawals": "withdrawals",
}


class Records(BaseModel):
    version: int = VERSION
    world: World
    states: dict[str, Any]
    """By the title of each one's model."""
    seconds_ahead: int
    """How far the owner has advanced the chain's clock."""
    past: tuple[int, ...] = ()
    """The files in the folder `past`, by their last block."""


class Saver:
    """Saves before each write is answered, so that what was reported done survives any crash."""

    def __init__(self, folder: Folder, opened: Opened) -> None:
        self.saved = asyncio.Event()
        self.chain_bytes = 0
        self._folder = folder
        self._opened = opened
        self._lock = asyncio.Lock()

    async def save(self) -> None:
        ctx = self._opened.ctx
        async with self._lock:
            # Records first: they point at blocks, which must then be in the dump.
            ahead = await ctx.node.mine() - int(time.time())
            records = Records(
                world=ctx.world,
                states=ctx.saved_states(),
                seconds_ahead=ahead if ahead > 2 else 0,
                past=ctx.cache(PastLogs).ends,
            ).model_dump_json()
            dump = await dump_chain(self._opened.http, self._opened.url)
            packed = io.BytesIO()
            with zipfile.ZipFile(packed, "w") as saved:
                saved.writestr("records.json", records)
                saved.writestr("chain.json.gz", dump)
            write_atomically(self._folder.saved, packed.getvalue())
            self.chain_bytes = len(dump)
            self.saved.set()

    def extension(self, _: Sandbox) -> Additions:
        @web.middleware
        async def save_writes(request: web.Request, handler: Handler) -> web.StreamResponse:
            response = await handler(request)
            if request.method == "POST" and (
                any(path in request.path for path in _WRITES) or b"eth_send" in await request.read()
            ):
                await self.save()
            return response

        return [], [save_writes]


@asynccontextmanager
async def reopen(folder: Folder) -> AsyncIterator[Opened]:
    if not may_exist(folder.saved):
        async with new_chain() as opened:
            opened.ctx.cache(PastLogs).folder = folder.past
            yield opened
        return
    records, state = _load(folder)
    async with run_anvil(state, chain_id=records.world.network.chain_id) as (anvil, http, rpc):
        ctx = Context(rpc, records.world, records.states)
        past = ctx.cache(PastLogs)
        past.folder, past.ends = folder.past, records.past
        # Funding is settled for the time that the sandbox was not running.
        now = int(time.time()) + records.seconds_ahead
        await Liquidator(ctx).watch_until(now)
        await Keeper(ctx).travel(now)
        # Version 1 described markets in older terms, and lost the AMMs that had ended.
        await discover(ctx.chain, ctx.world, afresh=records.version == 1)
        yield Opened(anvil, http, ctx)


def _load(folder: Folder) -> tuple[Records, dict[str, Any]]:
    try:
        with zipfile.ZipFile(folder.saved) as saved:
            found = json.loads(saved.read("records.json"))
            if found["version"] > VERSION:
                raise BorosError(
                    "SANDBOX_UNAVAILABLE",
                    f"{folder.saved} was saved by a newer release, and is left as it is.",
                    hint="Upgrade boros-mcp to open this paper account.",
                )
            records = Records.model_validate(found)
            state = json.loads(gzip.decompress(saved.read("chain.json.gz")))
    except (zipfile.BadZipFile, gzip.BadGzipFile, KeyError, TypeError, ValueError) as error:
        raise _damaged(folder.saved) from error
    for path in map(PastLogs(folder.past).path, records.past):
        try:
            gzip.decompress(path.read_bytes())
        except (OSError, EOFError, zlib.error) as error:
            raise _damaged(path) from error
    if records.version == 1:
        records.states = {_NAMES_IN_VERSION_1.get(k, k): v for k, v in records.states.items()}
    return records, state


def _damaged(path: Path) -> BorosError:
    return BorosError(
        "SANDBOX_UNAVAILABLE",
        f"{path} is damaged.",
        hint="Restore it from a backup, or start afresh with `boros-mcp sandbox reset`.",
    )
