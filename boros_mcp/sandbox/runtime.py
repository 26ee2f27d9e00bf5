"""A running sandbox: its chain, its servers and its upkeep."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from boros_mcp.protocol.errors import InvalidParams, MarketNotFound
from boros_mcp.protocol.safe import SINGLETON
from boros_mcp.protocol.units import to_raw
from boros_mcp.sandbox import stream
from boros_mcp.sandbox.actors import OWNER
from boros_mcp.sandbox.api.app import Api
from boros_mcp.sandbox.api.routes import API_PREFIX, ARCHIVE_PREFIX
from boros_mcp.sandbox.keeper import Keeper
from boros_mcp.sandbox.liquidator import Liquidator
from boros_mcp.sandbox.listing import replace_matured
from boros_mcp.sandbox.loopback import serve
from boros_mcp.sandbox.market_makers import MarketMakers
from boros_mcp.sandbox.opening import Opened
from boros_mcp.sandbox.safe import install as install_safe
from boros_mcp.sandbox.trader import Number, Trader
from boros_mcp.sandbox.wallet import Wallet
from boros_mcp.sandbox.world import Market
from boros_mcp.tasks import end
from boros_mcp.venue.chain import ARB_SYS

# The key guards paper money only, so the password is no secret and no keychain is touched.
KEY_PASSWORD = "boros-sandbox"
# NUMBER, stored and returned: the one answer of Arbitrum's ArbSys that is needed here.
_RETURNS_BLOCK_NUMBER = "0x4360005260206000f3"
_FRESH_SECONDS = 5
_REFILL_SECONDS = 30
_log = logging.getLogger(__name__)


class Sandbox:
    def __init__(self, opened: Opened, cu_per_minute: int) -> None:
        self.ctx = opened.ctx
        self.url = ""
        self.automatic = True
        """Off, funding settles only when time is advanced, and books, markets and accounts
        below their maintenance margin are left alone."""
        self.node = self.ctx.node
        self.owner = Trader(self.ctx, OWNER)
        self.market_makers = MarketMakers(self.ctx)
        self.server = Api(self.ctx, cu_per_minute)
        self.stream = stream.StreamServer(opened)
        self.lock = asyncio.Lock()
        """Held by whatever moves the chain's clock."""
        self._keeper = Keeper(self.ctx)
        self._liquidator = Liquidator(self.ctx)
        self._is_fork = opened.is_fork
        self._tended_at = time.time()
        self._refilled_at = 0

    def env(self, home: Path) -> dict[str, str]:
        """The variables with which boros-mcp trades here."""
        return {
            "BOROS_API_URL": self.url + API_PREFIX,
            "ARBITRUM_RPC": f"{self.url}/rpc",
            "BOROS_ARCHIVE_URL": self.url + ARCHIVE_PREFIX,
            "BOROS_SANDBOX_WALLET": f"{self.url}/wallet",
            "BOROS_DEPLOYMENT": self.ctx.network.model_dump_json(),
            "BOROS_HOME": str(home),
            "BOROS_KEY_PASSWORD": KEY_PASSWORD,
            "BOROS_CU_PER_MINUTE": str(self.server.meter.per_minute),
        }

    async def advance(self, seconds: int, *, every_period: bool = False) -> int:
        """Moves time on, with every settlement and withdrawal that falls due. Returns the time."""
        async with self.lock:
            until = await self.node.mine() + seconds
            if self.automatic:
                await self._liquidator.watch_until(until, every_period=every_period)
            await self._keeper.travel(until, every_period=every_period)
            return await self._tend()

    async def move_rate(self, market_id: int, apr: Number) -> None:
        """Trades a market to a new fixed rate. The chain's clock moves on by some minutes."""
        async with self.lock:
            self._live_market(market_id, await self.node.mine())
            await self.market_makers.move(
                market_id, to_raw(apr), self._tend if self.automatic else None
            )
            await self._tend()

    async def set_funding(self, market_id: int, apr: Number) -> None:
        """Fixes the floating rate of a market's feed, from the period under way onwards."""
        async with self.lock:
            now = await self.node.mine()
            self.ctx.world.feeds[self._live_market(market_id, now).feed].fix(now, float(apr))

    async def tend(self) -> None:
        """Mines a block, and does the work of Boros's bots."""
        async with self.lock:
            await self._tend()

    async def _tend(self) -> int:
        self._tended_at = time.time()
        now = await self.node.mine()
        if self.automatic:
            await self._keeper.settle(now)
            if not self._is_fork and abs(now - self._refilled_at) > _REFILL_SECONDS:
                self._refilled_at = now
                await replace_matured(self.ctx, now)
                await self.market_makers.refill()
        await self._keeper.finalise_withdrawals()
        await self.server.run_duties()
        if self.automatic:
            # After the stop orders, which a rate on its way to liquidation passes first.
            await self._liquidator.liquidate()
        return now

    async def tend_if_due(self, seconds: float) -> None:
        if abs(time.time() - self._tended_at) >= seconds and not self.lock.locked():
            try:
                await self.tend()
            except Exception:
                _log.exception("The sandbox's upkeep failed, and will be tried again.")

    def _live_market(self, market_id: int, now: int) -> Market:
        market = self.ctx.world.markets.get(market_id)
        if market is None:
            raise MarketNotFound(market_id)
        if market.maturity <= now:
            raise InvalidParams("marketId", "that market has matured.", hint="See get_markets.")
        return market


Additions = tuple[Sequence[web.RouteDef], Sequence[Middleware]]
Extension = Callable[[Sandbox], Additions]


@asynccontextmanager
async def run_sandbox(
    opened: Opened,
    cu_per_minute: int,
    *,
    idle_seconds: float = 2,
    extensions: Sequence[Extension] = (),
) -> AsyncIterator[Sandbox]:
    """Serves the API, the RPC and the wallet on one port, and mines every `idle_seconds`."""
    sandbox = Sandbox(opened, cu_per_minute)
    await opened.ctx.rpc.call("anvil_setCode", ARB_SYS, _RETURNS_BLOCK_NUMBER)
    await sandbox.tend()

    @web.middleware
    async def keep_fresh(request: web.Request, handler: Handler) -> web.StreamResponse:
        await sandbox.tend_if_due(_FRESH_SECONDS)
        return await handler(request)

    async def forward(body: bytes) -> bytes:
        headers = {"Content-Type": "application/json"}
        async with opened.http.session.post(opened.url, data=body, headers=headers) as response:
            return await response.read()

    installing = asyncio.Lock()

    async def rpc(request: web.Request) -> web.Response:
        body = await request.read()
        # Safe's contracts come from npm, so only the first to look for them waits for that.
        if SINGLETON.address.encode() in body and b"eth_getCode" in body:
            async with installing:
                await install_safe(opened.ctx.rpc)
        if b"eth_sendRaw" in body and isinstance(batch := json.loads(body), list):
            # Arbitrum's nodes run a batch in order, as geth does. anvil runs it all at once.
            replies = [await forward(json.dumps(call).encode()) for call in batch]
            reply = b"[%b]" % b",".join(replies)
        else:
            reply = await forward(body)
        return web.Response(body=reply, content_type="application/json")

    routes = [
        *sandbox.server.routes(),
        web.post("/rpc", rpc),
        web.get(stream.PATH, sandbox.stream.handle),
        web.post("/wallet", Wallet(forward, sandbox.node, opened.ctx.network.chain_id).handle),
    ]
    middlewares: list[Middleware] = [keep_fresh]
    for extension in extensions:
        more_routes, more_middlewares = extension(sandbox)
        routes += more_routes
        middlewares += more_middlewares

    async def mine_while_idle() -> None:
        while True:
            await asyncio.sleep(idle_seconds / 4)
            await sandbox.tend_if_due(idle_seconds)

    async with serve(routes, middlewares) as sandbox.url:
        miner = asyncio.create_task(mine_while_idle())
        try:
            yield sandbox
        finally:
            sandbox.stream.stop_following()
            await end(miner)
            if not miner.cancelled():
                miner.result()  # Raises the fault that ended it early.
