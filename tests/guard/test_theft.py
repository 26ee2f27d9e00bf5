"""What empties a plain agent's account, tried with a guard's key. Run with -s for the figures."""

import pytest

from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import DAY, HOUR, POINT, WAD
from boros_mcp.sandbox.node import NO_RATE_LIMIT
from tests.guard.books import Books
from tests.guard.bounds import liquidation_distance, most_lost
from tests.guard.scene import BOOK, FOK, IOC, LIMIT, LONG, POOLED, POOLED_LIMIT, SHORT, refused

pytestmark = pytest.mark.newcomer
POOL = POOLED * 10


@pytest.fixture
async def books(scene):
    return Books(scene)


async def test_the_four_drains_of_a_plain_agent_are_refused(scene):
    before, router = await scene.account(), scene.router
    await scene.taker.send(scene.taker.swap_call(POOLED, POOL, 400 * WAD))

    for call in (
        router("swapWithAmm", (True, POOL, 50 * WAD, NO_RATE_LIMIT)),
        router("addLiquiditySingleCashToAmm", (True, POOL, False, 6 * WAD, 0, LONG, NO_RATE_LIMIT)),
        router("removeLiquiditySingleCashFromAmm", (True, POOL, WAD, 0, SHORT, -NO_RATE_LIMIT)),
        router("payTreasury", (True, BOOK, 9 * WAD)),
    ):
        with refused("GuardCallNotAllowed"):
            await scene.run(call)
    # The pushed pool by way of an order: refused without a limit, and unfilled with one.
    with refused("GuardOutsideCorridor"):
        await scene.run(scene.order(LONG, 50, 32767, FOK, POOLED, amm=POOL))
    await scene.run(scene.order(LONG, 50, POOLED_LIMIT.high, IOC, POOLED, amm=POOL))
    for side, tick in ((LONG, 875), (SHORT, 665)):
        with refused("GuardOutsideCorridor"):
            await scene.trade(side, 200, tick)

    assert (await scene.account()).equity == before.equity


async def round_trips(scene):
    """Buys at the corridor's top and closes at the closing corridor's bottom, while it can."""
    await scene.move_mark(770)
    while size := min(200, (await scene.status()).markets[BOOK].allowance // WAD):
        await scene.trade(LONG, size, LIMIT.high)
        await scene.trade(SHORT, size, LIMIT.close_low)


async def test_the_worst_day_comes_close_to_the_figure_and_stays_within_it(scene, books):
    await scene.set_limits(LIMIT)
    await scene.run(scene.order(LONG, 200, LIMIT.high - 10), scene.order(SHORT, 200, LIMIT.high))
    await scene.wait(DAY)
    await books.steal()
    stated = most_lost(await scene.guarded_markets(), 10 * WAD, DAY) / WAD

    await scene.take(LONG, 200, LIMIT.high - 10)
    await scene.trade(SHORT, 200, LIMIT.close_low)
    await scene.take(SHORT, 200, LIMIT.high)
    await scene.trade(LONG, 200, LIMIT.close_high)
    await round_trips(scene)
    await books.check()
    await scene.wait(DAY - 900)
    await round_trips(scene)
    with refused("GuardAllowanceExceeded"):
        await scene.trade(LONG, 1, LIMIT.high)

    lost, _ = await books.check()
    print(f"round trips: {lost:.3f} lost, {stated:.3f} stated")
    assert 0.8 * stated < lost <= stated


async def test_moving_the_mark_does_not_move_the_corridor(scene, books):
    await books.steal()

    for side, tick in ((LONG, 980), (SHORT, 600)):
        await scene.move_mark(tick)
        with refused("GuardOutsideCorridor"):
            await scene.trade(side, 200, tick)

    assert (await books.check())[0] == 0


async def test_a_position_under_a_moved_mark_is_not_liquidated_within_the_stated_distance(
    scene, books
):
    await scene.set_limits(LIMIT)
    await books.steal()
    markets = await scene.guarded_markets()
    distance = liquidation_distance(markets, (await scene.account()).equity, 2 * HOUR)
    edge = markets[0].corridor.close_high + distance
    await scene.trade(SHORT, 200, LIMIT.low)
    await scene.trade(LONG, 200, LIMIT.close_high)
    await scene.trade(SHORT, 200, LIMIT.low)

    await scene.move_mark(limit_tick(edge, LONG, 2))
    await books.check()
    assert not await scene.liquidate()
    with refused("GuardOutsideCorridor"):
        await scene.trade(LONG, 200, limit_tick(edge, LONG, 2))

    # Further out it does happen, and the figure for such a mark is everything.
    mark = edge
    while (await scene.account()).health >= WAD:
        await scene.move_mark(limit_tick(mark := mark + POINT, LONG, 2))
    assert await scene.liquidate()
    beyond = mark - markets[0].corridor.close_high
    assert most_lost(markets, 10 * WAD, 2 * HOUR, beyond) == 10 * WAD
    print(f"moved mark: safe up to {edge / WAD:.1%}, liquidated at {mark / WAD:.1%}")


async def test_a_thief_who_returns_each_day_stays_within_the_figure_until_expiry(scene, books):
    await scene.set_limits(daily_size=100 * WAD, cap=100 * WAD)
    await scene.safe.execute(
        scene.guard.set_key((await scene.status()).key, await scene.sandbox.now() + 4 * DAY)
    )
    await books.steal()
    stated = most_lost(await scene.guarded_markets(), 10 * WAD, 4 * DAY) / WAD

    for _ in range(4):
        await round_trips(scene)
        await books.check()
        await scene.wait(DAY)
    with refused("GuardKeyExpired"):
        await round_trips(scene)

    lost, _ = await books.check()
    assert stated / 2 < lost <= stated


async def test_a_mark_that_is_already_beyond_the_corridor_costs_twice(scene):
    """The thief sells a long that has gained, sells short as well, and lets the mark return."""
    await scene.deposit(20)
    await scene.set_limits(daily_size=200 * WAD)
    await scene.trade(LONG, 200, 770)
    await scene.wait(DAY)
    await scene.move_mark(1800)
    before = (await scene.account()).equity
    stated = most_lost(await scene.guarded_markets(), before, DAY)

    await scene.move_mark(LIMIT.low)
    await scene.trade(SHORT, 200, LIMIT.close_low)
    await scene.trade(SHORT, 200, LIMIT.low)
    await scene.move_mark(1800)

    lost = before - (await scene.account()).equity
    print(f"mark beyond: {lost / WAD:.3f} lost, {stated / WAD:.3f} stated")
    assert 0.7 * stated < lost <= stated
