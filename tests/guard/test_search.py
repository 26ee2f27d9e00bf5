"""A seeded thief with accomplices, against the stated figure.

BOROS_TEST_THEFT sets the number of transactions, and BOROS_TEST_SEED the seed.
"""

import os
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from boros_mcp.protocol.abi import GUARD, ROUTER
from boros_mcp.protocol.guard_risk import safe_collateral
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import DAY, HOUR, WAD, amount_text
from boros_mcp.sandbox.actors import OTHER
from boros_mcp.sandbox.keeper import Keeper
from tests.guard.books import Books
from tests.guard.scene import FOK, GTC, IOC, KEY, LIMIT, POOLED, POOLED_LIMIT, UNLISTED
from tests.guard.test_functions import calls_of, functions, safes_functions

TRANSACTIONS = int(os.environ.get("BOROS_TEST_THEFT", "300"))
SEED = int(os.environ.get("BOROS_TEST_SEED", "0"))
MOVES_IN_A_GAME = 50
LONGEST_GAME = 20 * DAY


class Thief:
    """Leans towards the edges of the limits, and steps just over them."""

    def __init__(self, scene, limits, rng):
        self.scene, self.limits, self.rng, self.books = scene, limits, rng, Books(scene)
        self.account, self.waited = None, 0
        self.surfaces = [
            (scene.sandbox.network.router, functions(ROUTER)),
            (scene.safe.address, list(safes_functions())),
            (scene.guard.address, functions(GUARD)),
        ]

    async def move(self):
        weights = {
            self.deal: 10,
            self.pile_up: 1,
            self.drain: 1,
            self.raid: 1,
            self.rest_and_fill: 3,
            self.batch: 4,
            self.use_pool: 2,
            self.move_mark: 2,
            self.any_function: 2,
            self.wait: 3,
            self.liquidate: 1,
        }
        (move,) = self.rng.choices(list(weights), list(weights.values()))
        limit = self.rng.choice(self.limits)
        with suppress(Revert):
            await move(limit)

    def terms(self, limit):
        """A side, a size and a tick."""
        rng, held = self.rng, self.account.position(limit.market_id).size
        closes = bool(held) and rng.random() < 0.7
        side = Side.of(-held) if closes else rng.choice(list(Side))
        most = abs(held) if closes else min(limit.cap, limit.daily_size)
        size = rng.choice([most] * 4 + [most + WAD, most // 2, most // 7, 2 * limit.cap])
        wide = closes if rng.random() < 0.85 else not closes
        slip = rng.choice([0] * 6 + [1, 40, -10, -200])
        return side, size // WAD or 1, limit.worst_tick(side, closes=wide) + side.sign * slip

    async def deal(self, limit):
        (side, size, tick), market = self.terms(limit), limit.market_id
        await self.scene.offer(side, size, tick, market)
        try:
            await self.scene.run(
                self.scene.order(side, size, tick, self.rng.choice([FOK, IOC, GTC]), market)
            )
        except Revert:
            await self.scene.maker.cancel_all(market)

    async def pile_up(self, limit):
        """Rests each day's allowance on one side."""
        side = self.rng.choice(list(Side))
        tick = limit.worst_tick(side, closes=False) - side.sign * 300
        for _ in range(2):
            await self.pass_time(DAY)
            size = min(limit.cap, limit.daily_size) // WAD
            await self.scene.run(self.scene.order(side, size, tick, GTC, limit.market_id))

    async def raid(self, _):
        """Steals the key at the best moment: with orders on the book and a full allowance."""
        for limit in self.limits:
            await self.scene.maker.cancel_all(limit.market_id)
            await self.pass_time(DAY)
            await self.stock_up(limit)
        await self.pass_time(DAY)
        await self.books.steal()
        for limit in self.limits:
            with suppress(Revert):
                await self.drain(limit)

    async def stock_up(self, limit):
        """Leaves as much on the book as a thief could find there."""
        market, scene = limit.market_id, self.scene
        await self.scene.run(scene.cancel(market))
        await scene.move_mark(limit.high - 20, market)
        standing = (await scene.status()).markets[market]
        for side, room in zip(Side, (standing.long_room, standing.short_room), strict=True):
            if size := min(room, standing.allowance // 2) // WAD:
                tick = limit.high - (side is Side.LONG)
                await self.scene.run(scene.order(side, size, tick, GTC, market))

    async def drain(self, limit):
        """Fills what rests, then makes the dearest round trips until the guard stops them."""
        market, scene, middle = limit.market_id, self.scene, (limit.low + limit.high) // 2

        async def trade(side, size, closes):
            edge = limit.worst_tick(side, closes=closes)
            try:
                await scene.trade(side, size, edge + side.sign * overreach, market)
            except Revert:
                if not overreach:
                    raise
                await scene.trade(side, size, edge, market)

        async def close():
            if held := (await scene.account()).position(market).size:
                await trade(Side.of(-held), abs(held) // WAD, closes=True)

        overreach = self.rng.choice([0, 50])
        for order in (await scene.account()).position(market).orders:
            with suppress(Revert):
                tick = limit_tick(order.rate, order.side, 2)
                await scene.take(order.side, order.size / WAD, tick, market)
                await close()
        await self.scene.run(scene.cancel(market))
        await scene.maker.cancel_all(market)
        await scene.move_mark(middle, market)
        side, size = self.rng.choice(list(Side)), min(limit.cap, limit.daily_size // 2) // WAD
        # The bound on trips only matters to a guard that has lost its allowance.
        for _ in range(limit.daily_size // WAD // size + 8):
            await close()
            await trade(side, size, closes=False)

    async def rest_and_fill(self, limit):
        """Boros lets an order rest only near the mark."""
        (side, size, tick), market = self.terms(limit), limit.market_id
        await self.scene.step_mark(tick - side.sign * 20, market)
        await self.scene.run(self.scene.order(side, size, tick, GTC, market))
        if self.rng.random() < 0.7:
            await self.scene.take(side, self.rng.choice([size, size / 2]), tick, market)

    async def batch(self, limit):
        rng, scene, calls = self.rng, self.scene, []
        for _ in range(rng.randint(1, 3)):
            market = rng.choice([limit.market_id] * 9 + [UNLISTED])
            (side, size, tick), tif = self.terms(limit), rng.choice(list(TimeInForce))
            ladder = [(size / 4, tick - side.sign * 15 * rung) for rung in range(4)]
            back = [(size, limit.worst_tick(side.opposite, closes=True))]
            flags = ["enterMarket", "exitMarket", "isolated_cashTransferAll", "cross"]
            choices = [
                scene.cancel(market),
                scene.enter(market, entering=rng.random() < 0.8),
                scene.order(side, size, tick, tif, market),
                scene.order(
                    side, size, tick, tif, market, **{rng.choice(flags): rng.random() < 0.7}
                ),
                scene.bulks((market, side, ladder), tif=tif, cancel=rng.random() < 0.5),
                scene.bulks((market, side, ladder), (market, side.opposite, back), tif=IOC),
            ]
            calls.append(rng.choice(choices))
        await self.scene.run(*calls)
        if limit.market_id not in (await scene.account()).positions:
            await self.scene.run(scene.enter(limit.market_id))

    async def use_pool(self, _):
        """Sandwiches the key's order."""
        (side, size, tick), taker = self.terms(self.limits[-1]), self.scene.taker
        push = side.sign * self.rng.choice([10, 40, 200]) * WAD
        await taker.send(taker.swap_call(POOLED, POOLED * 10, push))
        with suppress(Revert):
            await self.scene.run(self.scene.order(side, size, tick, IOC, POOLED, amm=POOLED * 10))
        await taker.send(taker.swap_call(POOLED, POOLED * 10, -push))

    async def move_mark(self, limit):
        middle = (limit.low + limit.high) // 2
        tick = self.rng.choice([middle] * 4 + [limit.close_low, limit.close_high, 400, 1400])
        await self.scene.run(self.scene.cancel(limit.market_id))
        await self.scene.step_mark(tick, limit.market_id)

    async def any_function(self, _):
        (target, entries), sender = self.rng.choice(self.surfaces), self.rng.choice([KEY, OTHER])
        (call,) = calls_of(target, [self.rng.choice(entries)], self.scene, sender)
        await self.scene.node.submit(sender, call)
        await self.scene.run(call)

    async def wait(self, _):
        await self.pass_time(self.rng.choice([HOUR, 6 * HOUR, DAY]))

    async def pass_time(self, seconds):
        """Funding is paid meanwhile, at an edge of the closing corridor."""
        if self.waited + seconds < LONGEST_GAME:
            self.waited += seconds
            await self.scene.wait(seconds)
            await Keeper(self.scene.sandbox.ctx).settle(await self.scene.sandbox.now())

    async def liquidate(self, limit):
        assert not await self.scene.liquidate(limit.market_id)


def random_limits(rng):
    for base in rng.choice([[POOLED_LIMIT], [LIMIT, POOLED_LIMIT]]):
        middle, reach, more = (base.low + base.high) // 2, rng.choice([10, 50]), rng.choice([0, 40])
        yield replace(
            base,
            close_low=middle - reach - more,
            low=middle - reach,
            high=middle + reach,
            close_high=middle + reach + rng.choice([0, more]),
            daily_size=rng.choice([20, 100, 200]) * WAD,
            cap=rng.choice([20, 50, 100]) * WAD,
        )


async def play(scene, rng, is_over):
    limits = list(random_limits(rng))
    await scene.set_limits(*limits)
    markets = await scene.guarded_markets()
    # Enough that the figure is never simply the whole collateral.
    await scene.deposit(safe_collateral(markets, LONGEST_GAME + 2 * DAY) // WAD + 1)
    for each in markets:
        funding = rng.choice([each.corridor.close_low, each.corridor.close_high])
        await scene.sandbox.set_funding(each.limit.market_id, amount_text(funding))
    thief = Thief(scene, limits, rng)
    books = thief.books
    await thief.raid(None)
    _, thief.account = await books.check()
    for number in range(MOVES_IN_A_GAME):
        if number % 10 == 0:
            await books.steal()
        await thief.move()
        _, thief.account = await books.check()
        for limit in limits:
            position = thief.account.position(limit.market_id)
            for side in Side:
                resting = sum(order.size for order in position.orders if order.side is side)
                assert position.size * side.sign + resting <= limit.cap
        if is_over():
            break
    status = await scene.status()
    assert (status.key, [each.limit for each in status.markets.values()]) == (KEY, limits)
    return books.nearest


@pytest.mark.newcomer
async def test_no_sequence_of_moves_loses_more_than_was_stated(scene, monkeypatch):
    rng, tally, nearest = random.Random(SEED), Counter(), []
    mined, run = scene.node.mined, scene.run

    async def tallied(*calls):
        try:
            await run(*calls)
        except Revert as refusal:
            tally[refusal.name if refusal.name.startswith("Guard") else "Boros refused"] += 1
            raise
        tally["passed"] += 1

    async def counted(tx_hash):
        tally["transactions"] += 1
        return await mined(tx_hash)

    def is_over():
        return tally["transactions"] >= TRANSACTIONS

    monkeypatch.setattr(scene.node, "mined", counted)
    monkeypatch.setattr(scene, "run", tallied)
    while not is_over():
        start = await scene.sandbox.snapshot()
        nearest.append(await play(scene, rng, is_over))
        await scene.sandbox.revert(start)

    print(f"{len(nearest)} games, at most {max(nearest):.0%} of the figure lost: {dict(tally)}")
    assert max(nearest) > 0.3, "The thief is too feeble to show anything."
