"""Each check of the guard, at its edge. test_mutants.py shows that none can be left out."""

from dataclasses import replace

import pytest

from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.guard import GuardLimit
from boros_mcp.protocol.safe import SAFE
from boros_mcp.protocol.units import DAY, HOUR, WAD
from boros_mcp.sandbox.actors import OTHER, OWNER
from boros_mcp.sandbox.default_world import USDT, WETH
from tests.guard.scene import (
    BOOK,
    FOK,
    IOC,
    ISOLATED,
    KEY,
    LIMIT,
    LONG,
    POOLED,
    POOLED_LIMIT,
    SHORT,
    UNLISTED,
    refused,
)

pytestmark = pytest.mark.newcomer


async def test_only_the_safe_sets_terms_and_only_the_living_key_trades(scene):
    guard, cancel, read = scene.guard, scene.cancel(), scene.sandbox.read
    for sender in (KEY, OWNER):
        for call in (guard.set_key(sender, scene.expiry + 1), guard.set_limits([])):
            with refused("GuardNotSafe"):
                await scene.node.send(sender, call)
    for sender in (OTHER, OWNER):
        with refused("GuardNotKey"):
            await scene.run(cancel, sender=sender)
    with refused("GuardDeadlinePassed"):
        await scene.run(cancel, deadline=await scene.sandbox.now() - 1)
    await scene.run(cancel, deadline=await scene.sandbox.now() + HOUR)
    assert [await read(guard.expiry_of(key)) for key in (KEY, OTHER)] == [scene.expiry, 0]

    await scene.safe.execute(guard.revoke())
    with refused("GuardNotKey"):
        await scene.run(cancel)

    first = "0x" + "1".zfill(40)
    disabling = SAFE.call(scene.safe.address, "disableModule", first, guard.address)
    await scene.safe.execute(guard.set_key(KEY, scene.expiry), disabling)
    with refused("Error"):
        await scene.run(cancel)
    assert await read(guard.expiry_of(KEY)) == 0

    await scene.safe.execute(*scene.recipe.calls(KEY, scene.expiry, [LIMIT], await scene.status()))
    await scene.run(cancel)
    await scene.node.mine(scene.expiry)
    with refused("GuardKeyExpired"):
        await scene.run(cancel)


async def test_the_corridor_binds_each_side_of_orders_and_of_ladders(scene):
    for side, edge in ((LONG, LIMIT.high), (SHORT, LIMIT.low)):
        await scene.move_mark(edge)
        past, far = edge + side.sign, edge - side.sign * 500
        with refused("GuardOutsideCorridor"):
            await scene.run(scene.order(side, 1, past))
        with refused("GuardOutsideCorridor"):
            await scene.run(
                scene.bulks((POOLED, LONG, [(1, 900)]), (BOOK, side, [(1, edge), (1, past)]))
            )
        await scene.run(
            scene.order(side, 1, edge), scene.bulks((BOOK, side, [(1, edge), (1, far)]))
        )
        assert len((await scene.account()).position(BOOK).orders) == 3
        await scene.run(scene.cancel())

    for broken in ({"close_low": 721}, {"low": 821}, {"high": 871}):
        call = scene.guard.set_limits([replace(LIMIT, **broken)])
        await scene.sandbox.ctx.rpc.call("anvil_impersonateAccount", scene.safe.address)
        await scene.sandbox.ctx.rpc.call("anvil_setBalance", scene.safe.address, hex(100 * WAD))
        with refused("GuardCorridorUnordered"):
            await scene.node.send(scene.safe.address, call)
    # Whoever signs a list must not read one corridor in it while a later one holds.
    twice = scene.guard.set_limits([LIMIT, POOLED_LIMIT, replace(LIMIT, high=870)])
    with refused("GuardMarketRepeated"):
        await scene.node.send(scene.safe.address, twice)


async def test_the_allowance_is_spent_by_placing_and_refills_evenly(scene):
    bid = scene.order(LONG, 150, 700)
    await scene.run(bid, scene.cancel(), scene.bulks((BOOK, LONG, [(100, 700), (50, 690)])))
    await scene.run(scene.cancel())
    await scene.set_limits(LIMIT, POOLED_LIMIT)
    assert (await scene.allowance(), await scene.allowance(POOLED)) == (100, 100)
    for too_much in (bid, scene.bulks((BOOK, LONG, [(60, 700)]), (BOOK, SHORT, [(60, 800)]))):
        with refused("GuardAllowanceExceeded"):
            await scene.run(too_much)

    await scene.wait(6 * HOUR)
    await scene.run(bid, scene.cancel())
    assert await scene.allowance() == 50

    await scene.set_limits(daily_size=10 * WAD)
    assert await scene.allowance() == 0
    with refused("GuardAllowanceExceeded"):
        await scene.run(scene.order(LONG, 1, 700))
    await scene.set_limits(LIMIT)
    await scene.wait(3 * DAY)
    assert await scene.allowance() == 400


async def test_a_lower_daily_size_does_not_bring_back_what_has_refilled(scene):
    await scene.run(scene.order(LONG, 200, 700), scene.order(SHORT, 200, 900), scene.cancel())
    await scene.wait(2 * DAY)

    await scene.set_limits(daily_size=10 * WAD)

    assert await scene.allowance() == 10
    await scene.run(scene.order(LONG, 10, 700))


async def test_the_cap_counts_the_position_resting_orders_and_unsettled_fills(scene):
    await scene.set_limits(daily_size=10_000 * WAD)
    await scene.run(scene.order(LONG, 120, 770), scene.order(LONG, 80, 700))
    await scene.take(LONG, 120, 770)
    for more in (scene.order(LONG, 0.001, 700), scene.bulks((BOOK, LONG, [(0.001, 700)]))):
        with refused("GuardCapExceeded"):
            await scene.run(more)
    await scene.run(scene.order(SHORT, 300, 900))
    standing = (await scene.status()).markets[BOOK]
    assert (standing.long_room, standing.short_room) == (0, 20 * WAD)
    with refused("GuardCapExceeded"):
        await scene.run(scene.order(SHORT, 21, 900))

    # A close would leave 300 resting against no position.
    await scene.offer(SHORT, 120, 760)
    close = scene.order(SHORT, 120, 760, FOK)
    with refused("GuardCapExceeded"):
        await scene.run(close)
    await scene.run(scene.cancel(), close)
    assert await scene.position() == 0


async def test_a_close_needs_no_allowance_and_has_the_wider_corridor(scene):
    for side in (LONG, SHORT):
        await scene.move_mark(770)
        await scene.set_limits(LIMIT)
        await scene.trade(side, 100, 770)
        await scene.set_limits(daily_size=0)
        back = side.opposite
        edge = LIMIT.worst_tick(back, closes=True)
        await scene.move_mark(edge)

        with refused("GuardOutsideCorridor"):
            await scene.trade(back, 10, edge + back.sign)
        with refused("GuardOutsideCorridor"):
            await scene.trade(back, 100.001, edge)
        with refused("GuardAllowanceExceeded"):
            await scene.run(scene.order(back, 10, 770))
        await scene.offer(back, 100, edge)
        with refused("GuardOutsideCorridor"):
            await scene.run(scene.bulks((BOOK, back, [(10, edge)]), tif=FOK))

        await scene.run(scene.order(back, 40, edge, IOC))
        await scene.run(scene.order(back, 60, edge, FOK))
        assert await scene.position() == 0


async def test_a_close_is_told_by_the_settled_position(scene):
    """The short of 100 is gone, by a fill that Boros has not settled when the order arrives."""
    await scene.trade(SHORT, 100, 770)
    await scene.run(scene.order(LONG, 100, 770))
    await scene.take(LONG, 100, 770)
    await scene.set_limits(daily_size=0)

    with refused("GuardOutsideCorridor"):
        await scene.trade(LONG, 100, LIMIT.close_high)
    with refused("GuardAllowanceExceeded"):
        await scene.trade(LONG, 100, 770)


async def test_only_listed_markets_are_traded_but_any_is_cancelled_and_left(scene):
    await scene.safe.execute(scene.enter(UNLISTED), scene.order(LONG, 1, 500, market=UNLISTED))
    await scene.run(scene.order(LONG, 1, 900, market=POOLED))
    await scene.set_limits(LIMIT)

    assert list((await scene.status()).markets) == [BOOK]
    await scene.deposit(1, WETH, UNLISTED)
    with refused("GuardMarketNotAllowed"):
        await scene.run(scene.enter(UNLISTED, cross=False))
    for market in (UNLISTED, POOLED):
        for call in (
            scene.order(LONG, 1, 500, market=market),
            scene.bulks((market, LONG, [(1, 500)])),
        ):
            with refused("GuardMarketNotAllowed"):
                await scene.run(call)
    await scene.run(scene.cancel(UNLISTED), scene.bulks((POOLED, LONG, []), cancel=True))
    await scene.run(scene.enter(BOOK, UNLISTED, POOLED, entering=False))
    with refused("GuardMarketNotAllowed"):
        await scene.run(scene.enter(BOOK, UNLISTED))
    with refused("GuardCallNotAllowed"):
        await scene.run(scene.router("payTreasury", (True, BOOK, WAD)))
    with refused("MMMarketNotEntered"):
        await scene.run(scene.order(LONG, 1, 700))
    assert not (await scene.account()).positions


async def test_an_isolated_market_is_traded_with_the_cash_that_the_owner_put_there(scene):
    limit = GuardLimit(ISOLATED, False, 1100, 1200, 1400, 1500, 9000 * WAD, 5000 * WAD)
    await scene.set_limits(LIMIT, limit)
    await scene.deposit(1000, USDT)
    await scene.deposit(1000, USDT, ISOLATED)

    def bid(size, **options):
        return scene.order(LONG, size, 1200, market=ISOLATED, cross=False, **options)

    await scene.run(scene.enter(ISOLATED, cross=False))
    for moving in (bid(1, isolated_cashIn=WAD), bid(0, isolated_cashTransferAll=True)):
        with refused("GuardCashMoveNotAllowed"):
            await scene.run(moving)
    await scene.run(bid(4000))
    with refused("GuardCapExceeded"):
        await scene.run(bid(1001))
    await scene.deposit(1, WETH, BOOK)
    for call in (scene.enter(BOOK, cross=False), scene.order(LONG, 1, 700, cross=False)):
        with refused("GuardMarginModeNotAllowed"):
            await scene.run(call)
    assert (await scene.account(USDT)).cash == 1000 * WAD


async def test_a_batch_returns_the_routers_results_or_does_nothing(scene):
    await scene.offer(LONG, 5, 770)
    buy = scene.order(LONG, 5, 770, FOK)

    with refused("MarketOrderFOKNotFilled"):
        await scene.run(buy, buy)
    ((cancelled, bought),) = await scene.node.read(KEY, scene.execution(scene.cancel(), buy))

    assert (await scene.position(), await scene.allowance()) == (0, 400)
    assert (cancelled, ROUTER["placeSingleOrder"].decode_output(bought)[0] >> 128) == (b"", 5 * WAD)
