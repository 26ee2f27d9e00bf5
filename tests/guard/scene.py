"""A guarded Safe with 10 WETH, the holder of its key, and two accomplices who own the books."""

from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from boros_mcp.protocol.guard import GuardLimit, GuardRecipe, GuardStatus
from boros_mcp.protocol.guard_risk import GuardedMarket
from boros_mcp.protocol.ids import CROSS, MAIN_ACCOUNT, MarketAcc, Side, TimeInForce
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.sandbox.actors import AGENT, OWNER
from boros_mcp.sandbox.default_world import COLLATERALS, WETH
from boros_mcp.sandbox.node import NO_RATE_LIMIT, Contract
from boros_mcp.sandbox.safe import LocalSafe

KEY = AGENT
LONG, SHORT = Side
GTC, IOC, FOK, ALO, SOFT_ALO = TimeInForce
BOOK, POOLED, UNLISTED, ISOLATED = 1, 3, 4, 6
NEVER = 2**64 - 1
MARK_WINDOW = 300

# The marks are 8% and 11%, at ticks 769 and 1043. A hundred ticks are about a point.
LIMIT = GuardLimit(BOOK, True, 670, 720, 820, 870, daily_size=400 * WAD, cap=200 * WAD)
POOLED_LIMIT = GuardLimit(POOLED, True, 945, 995, 1095, 1145, daily_size=100 * WAD, cap=50 * WAD)


@contextmanager
def refused(error):
    with pytest.raises(Revert) as raised:
        yield
    assert raised.value.name == error, f"{raised.value.name} in place of {error}"


class Scene:
    def __init__(self, sandbox, safe, expiry):
        self.sandbox, self.node, self.safe, self.expiry = sandbox, sandbox.node, safe, expiry
        self.router = sandbox.contracts.router
        self.recipe = GuardRecipe(sandbox.network, safe.address)
        self.guard = self.recipe.guard
        self.maker, self.taker = sandbox.maker, sandbox.taker

    @classmethod
    async def open(cls, sandbox, limits=(LIMIT, POOLED_LIMIT)):
        safe = await LocalSafe.create(sandbox.ctx.rpc, [OWNER])
        scene = cls(sandbox, safe, await sandbox.now() + 30 * DAY)
        await safe.execute(*scene.recipe.calls(KEY, scene.expiry, limits, None))
        await scene.deposit(10)
        for limit in limits:
            await scene.maker.cancel_all(limit.market_id)
        await scene.run(scene.enter(*(limit.market_id for limit in limits)))
        return scene

    # The owner.

    async def deposit(self, whole, token_id=WETH, market_id=CROSS):
        listed = self.sandbox.world.tokens[token_id]
        token, amount = Contract("token", listed.address), whole * 10**listed.decimals
        await self.node.send(OWNER, token("transfer", self.safe.address, amount))
        await self.safe.execute(
            token("approve", self.sandbox.network.router, amount),
            self.router("vaultDeposit", MAIN_ACCOUNT, token_id, market_id, amount),
        )

    async def set_limits(self, *limits, **changes):
        await self.safe.execute(self.guard.set_limits(limits or [replace(LIMIT, **changes)]))

    # The key.

    def execution(self, *calls, deadline=NEVER):
        return self.guard.execute([call.data for call in calls], deadline)

    async def run(self, *calls, sender=KEY, deadline=NEVER):
        return await self.node.send(sender, self.execution(*calls, deadline=deadline))

    def order(self, side, size, tick, tif=GTC, market=BOOK, *, cross=True, amm=0, **options):
        """Sizes here are in whole units."""
        request = {
            "order": (cross, market, amm, side, tif, int(size * WAD), tick),
            "enterMarket": False,
            "idToStrictCancel": 0,
            "exitMarket": False,
            "isolated_cashIn": 0,
            "isolated_cashTransferAll": False,
            "desiredMatchRate": side.sign * NO_RATE_LIMIT,
        }
        return self.router("placeSingleOrder", request | options)

    def bulks(self, *bulks, tif=GTC, cross=True, cancel=False):
        """Each is a market, a side, and pairs of size and tick."""
        entries = [
            (
                market,
                (tif, side, [int(size * WAD) for size, _ in rungs], [tick for _, tick in rungs]),
                ((), cancel, False),
            )
            for market, side, rungs in bulks
        ]
        rates = [side.sign * NO_RATE_LIMIT for _, side, _ in bulks]
        return self.router("bulkOrders", (cross, entries, rates))

    def cancel(self, market=BOOK):
        return self.router("bulkCancels", (True, market, True, []))

    def enter(self, *markets, cross=True, entering=True):
        return self.router("enterExitMarkets", (cross, entering, markets))

    # The accomplices.

    async def offer(self, side, size, tick, market=BOOK):
        """Rests an order that one of `side` can take."""
        orders = [(tick, int(size * WAD))]
        await self.maker.send(self.maker.orders_call(market, side.opposite, GTC, orders))

    async def take(self, side, size, tick, market=BOOK):
        """Takes resting orders of `side`."""
        orders = [(tick, int(size * WAD))]
        await self.taker.send(self.taker.orders_call(market, side.opposite, FOK, orders))

    async def trade(self, side, size, tick, market=BOOK):
        """The key trades with an accomplice, who cleans up after a refusal."""
        await self.offer(side, size, tick, market)
        try:
            await self.run(self.order(side, size, tick, FOK, market))
        except Revert:
            await self.maker.cancel_all(market)
            raise

    async def step_mark(self, tick, market=BOOK):
        """One tiny trade, as near `tick` as Boros allows. Returns the tick of that trade."""
        state = await self.sandbox.market(market, depth=1)
        reach = state.max_deviation * 9 // 10
        lowest, highest = (
            limit_tick(state.mark + side.sign * reach, side, state.tick_step)
            for side in (SHORT, LONG)
        )
        step = max(lowest, min(highest, tick))
        side = LONG if 2 * step > lowest + highest else SHORT
        await self.offer(side, 0.001, step, market)
        await self.take(side.opposite, 0.001, step, market)
        await self.wait(MARK_WINDOW)
        return step

    async def move_mark(self, tick, market=BOOK):
        while await self.step_mark(tick, market) != tick:
            pass

    async def liquidate(self, market=BOOK):
        """Whether Boros allowed it."""
        size = (await self.account()).position(market).size
        call = self.sandbox.ctx.hub("liquidate", market, self.taker.acc(market), self.acc(), size)
        with suppress(Revert):
            return bool(await self.taker.send(call))
        return False

    async def wait(self, seconds):
        await self.node.mine(await self.node.mine() + seconds)

    # The truth.

    def acc(self, token_id=WETH, market_id=CROSS):
        return MarketAcc.of(self.safe.address, token_id, market_id)

    async def account(self, token_id=WETH, market_id=CROSS):
        acc = self.acc(token_id, market_id)
        return (await self.sandbox.chain.snapshot(accs=[acc])).accounts[acc]

    async def position(self, market=BOOK):
        return (await self.account()).position(market).size / WAD

    async def status(self):
        return GuardStatus.from_read(await self.sandbox.read(self.guard.status()))

    async def allowance(self, market=BOOK):
        """To within what refills while a test runs."""
        return pytest.approx((await self.status()).markets[market].allowance / WAD, abs=0.9)

    async def guarded_markets(self):
        """What the set-up page prices."""
        limits = [standing.limit for standing in (await self.status()).markets.values()]
        markets = (await self.sandbox.chain.snapshot([x.market_id for x in limits])).markets
        fee = COLLATERALS[WETH].worth(1) // 10
        return [GuardedMarket(markets[x.market_id], x, entrance_fee=fee) for x in limits]
