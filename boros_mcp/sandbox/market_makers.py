"""The other traders: a maker who quotes the markets, and a taker who moves their rates."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress

from boros_mcp.protocol.abi import AMM, Call
from boros_mcp.protocol.ids import MarketStatus, Side, TimeInForce
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import POINT, WAD, Rate, amount_text
from boros_mcp.sandbox.actors import ADMIN, MAKER
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.trader import Trader

LEVELS = 12
_LEVEL_SPACING = POINT // 20
_FIRST_LEVEL_USD = 12_500  # The second level is twice as large, the third three times, and so on.
_MARGIN_USD = 100_000_000
_MOVE_USD = 25_000
_WHOLE_BOOK = 2000


class MarketMakers:
    def __init__(self, ctx: Context) -> None:
        self.maker = Trader(ctx, MAKER, isolated=True)
        self.taker = Trader(ctx, ADMIN, isolated=True)
        self._ctx = ctx

    async def join(self, market_ids: Iterable[int]) -> None:
        """Deposits margin and enters, unless that has been done."""
        for market_id in market_ids:
            token_id = self._ctx.world.markets[market_id].token_id
            margin = amount_text(self._size(market_id, _MARGIN_USD) // WAD * WAD)
            for trader in (self.maker, self.taker):
                if not await trader.has_entered(market_id):
                    await trader.deposit(token_id, margin, market_id)
                    await trader.send(trader.enter_call(market_id))

    async def quote(self, market_ids: Iterable[int]) -> None:
        """Replaces the maker's orders with a full book around each mark."""
        quoted = [id_ for id_ in market_ids if id_ not in self._ctx.world.bookless]
        for market in (await self._ctx.chain.snapshot(quoted)).markets.values():
            ladders = (self._ladder(market, side) for side in Side)
            await self.maker.send(self.maker.cancel_all_call(market.market_id), *ladders)

    async def refill(self) -> None:
        """Quotes afresh wherever half of one side has been taken."""
        world = self._ctx.world
        quoted = sorted(world.markets.keys() - world.bookless - world.emptied)
        thin = [
            market.market_id
            for market in (await self._ctx.chain.snapshot(quoted, depth=LEVELS)).markets.values()
            if market.time_to_maturity
            and market.status is MarketStatus.GOOD
            and min(len(market.bids), len(market.asks)) <= LEVELS // 2
        ]
        await self.join(thin)
        await self.quote(thin)

    async def trade(self, ticks: Mapping[int, int], taker_side: Mapping[int, Side]) -> None:
        """One trade in each market at its tick. The books must be empty."""
        for trader, tif in ((self.maker, TimeInForce.GTC), (self.taker, TimeInForce.FOK)):
            calls = []
            for market_id, tick in ticks.items():
                side = taker_side[market_id]
                size = self._size(market_id, _MOVE_USD * (1 + tick % 5))
                own_side = side if trader is self.taker else side.opposite
                calls.append(trader.orders_call(market_id, own_side, tif, [(tick, size)]))
            await trader.send(*calls)

    async def move(
        self, market_id: int, rate: int, between_steps: Callable[[], Awaitable[object]] | None
    ) -> None:
        """Trades the mark to `rate`, filling every order on the way, and quotes around it.

        A market allows only so far a step from its mark, which then takes minutes to follow.
        So the chain's clock moves on by those minutes for each step.
        """
        ctx, node = self._ctx, self._ctx.node
        (implied,) = await ctx.chain.read(ctx.contracts.market(market_id, "getImpliedRate"))
        await self.join([market_id])
        mark_window = implied[-1]
        await self.maker.cancel_all(market_id)
        step = None
        while step != rate:
            market = await self._state(market_id)
            reach = market.max_deviation * 9 // 10
            step = max(market.mark - reach, min(market.mark + reach, rate))
            await self._sweep(market, step)
            await node.mine(await node.mine() + mark_window)
            if between_steps and step != rate:
                await self._move_amm(market_id, step)
                await self.quote([market_id])
                await between_steps()
                await self.maker.cancel_all(market_id)
        await self._move_amm(market_id, rate)
        await self.quote([market_id])

    async def _sweep(self, market: MarketState, rate: int) -> None:
        market_id = market.market_id
        side = Side.LONG if rate > market.mark else Side.SHORT
        tick = limit_tick(Rate(rate), side.opposite, market.tick_step)
        last = [(tick, self._size(market_id, _MOVE_USD))]
        await self.maker.send(
            self.maker.orders_call(market_id, side.opposite, TimeInForce.GTC, last)
        )
        book = await self._state(market_id)
        limit = tick_to_rate(tick, market.tick_step)
        levels = book.asks if side is Side.LONG else book.bids
        if size := sum(level.size for level in levels if side.sign * (level.rate - limit) <= 0):
            sweep = self.taker.orders_call(market_id, side, TimeInForce.FOK, [(tick, size)])
            await self.taker.send(sweep)

    async def _move_amm(self, market_id: int, rate: int) -> None:
        if amm := self._ctx.world.markets[market_id].amm:
            # An AMM that has stopped trading, or cannot reach the rate, stays where it is.
            with suppress(Revert):
                (size,) = await self._ctx.chain.read(AMM.call(amm.address, "calcSwapSize", rate))
                await self.taker.send(self.taker.swap_call(market_id, amm.amm_id, size))

    async def _state(self, market_id: int) -> MarketState:
        return (await self._ctx.chain.snapshot([market_id], depth=_WHOLE_BOOK)).markets[market_id]

    def _ladder(self, market: MarketState, side: Side) -> Call:
        middle = limit_tick(market.mark, Side.LONG, market.tick_step)
        spacing = max(1, limit_tick(Rate(_LEVEL_SPACING), Side.SHORT, market.tick_step) - 1)
        first = self._size(market.market_id, _FIRST_LEVEL_USD)
        orders = [(middle - side.sign * spacing * n, first * n) for n in range(1, LEVELS + 1)]
        return self.maker.orders_call(market.market_id, side, TimeInForce.SOFT_ALO, orders)

    def _size(self, market_id: int, usd: int) -> int:
        world = self._ctx.world
        return round(usd * 10**6 / world.token_price(world.markets[market_id].token_id)) * 10**12
