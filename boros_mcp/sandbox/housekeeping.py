"""Keeps a persistent sandbox as small as a new one, by restarting its chain on a trimmed state."""

import asyncio
import json
import time
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from boros_mcp.sandbox import stream
from boros_mcp.sandbox.api.gas import gas_ledger
from boros_mcp.sandbox.api.index import file_past_logs
from boros_mcp.sandbox.opening import Opened, dump_chain
from boros_mcp.sandbox.runtime import Additions, Sandbox
from boros_mcp.sandbox.saving import Saver
from boros_mcp.sandbox.trimming import RECENT_BLOCKS, abandoned_markets, slots_on_show, trimmed

# A little more than a new sandbox's chain, as it is saved.
_CHAIN_BYTES = 1_200_000
_SAVE_ANYWAY_SECONDS = 600


class Housekeeper:
    def __init__(self, opened: Opened, saver: Saver) -> None:
        self._opened = opened
        self._saver = saver
        self._limit = _CHAIN_BYTES
        self._markets = len(opened.ctx.world.markets)
        self._requests = 0
        self._idle = asyncio.Event()
        self._door = asyncio.Lock()

    async def run(self, sandbox: Sandbox, until: asyncio.Event) -> None:
        """Ends with a save. A failure is raised without one, as the chain may be gone by then."""
        saver = self._saver
        while not until.is_set():
            if self._is_due():
                await self._trim(sandbox)
            saver.saved.clear()
            waits = [asyncio.create_task(event.wait()) for event in (saver.saved, until)]
            await asyncio.wait(waits, timeout=_SAVE_ANYWAY_SECONDS, return_when="FIRST_COMPLETED")
            for wait in waits:
                wait.cancel()
            if not (saver.saved.is_set() or until.is_set()):
                await saver.save()
        async with sandbox.lock:
            await saver.save()
        if self._is_due():
            await self._trim(sandbox)

    def _is_due(self) -> bool:
        """A new market stands for one that has matured, and can now be emptied."""
        has_listed = len(self._opened.ctx.world.markets) > self._markets
        return has_listed or self._saver.chain_bytes > self._limit

    async def _trim(self, sandbox: Sandbox) -> None:
        """Requests wait meanwhile, for about a second."""
        opened, ctx = self._opened, sandbox.ctx
        async with self._door:
            while self._requests:
                self._idle.clear()
                await self._idle.wait()
            # Whatever follows the chain's logs must have read those that are about to go.
            await sandbox.tend()
            await gas_ledger(ctx)
            async with sandbox.lock:
                abandoned = await abandoned_markets(ctx)
                needed = await slots_on_show(ctx, abandoned)
                ahead = await sandbox.node.mine() - int(time.time())
                await file_past_logs(ctx)
                state = trimmed(await dump_chain(opened.http, opened.url), needed)
                await opened.anvil.restart(state)
                await sandbox.node.mine(int(time.time()) + ahead)
                self._markets = len(ctx.world.markets)
                ctx.world.emptied.update(market.market_id for market in abandoned)
                await self._saver.save()
        self._limit = max(_CHAIN_BYTES, self._saver.chain_bytes * 5 // 4)

    def extension(self, _: Sandbox) -> Additions:
        @web.middleware
        async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.path in ("/stay", stream.PATH):
                return await handler(request)
            async with self._door:
                self._requests += 1
            try:
                response = await handler(request)
                if request.path == "/rpc" and isinstance(response, web.Response):
                    await self._stand_in_for_dropped_blocks(await request.read(), response)
                return response
            finally:
                self._requests -= 1
                self._idle.set()

        return [], [admit]

    async def _stand_in_for_dropped_blocks(self, asked: bytes, response: web.Response) -> None:
        """A client takes a missing block for a node that lags, so it gets an empty one."""
        answered = response.body
        if b"eth_getBlockByNumber" not in asked or not isinstance(answered, bytes):
            return
        if b'"result":null' not in answered:
            return
        rpc, replies = self._opened.ctx.rpc, json.loads(answered)
        head, first = await rpc.batch(
            [("eth_blockNumber", []), ("eth_getBlockByNumber", ["0x0", False])]
        )
        for call, reply in zip(_listed(json.loads(asked)), _listed(replies), strict=True):
            if call["method"] == "eth_getBlockByNumber" and reply.get("result", ...) is None:
                number = call["params"][0]
                if number.startswith("0x") and int(number, 16) < int(head, 16) - RECENT_BLOCKS:
                    reply["result"] = first | {"number": number}
        response.body = json.dumps(replies).encode()


def _listed(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]
