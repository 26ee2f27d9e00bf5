"""The worst case, against brute force over every order of fills and firings."""

from dataclasses import replace
from functools import cache
from random import Random

import pytest

from boros_mcp.execution.assessment import assess_stop
from boros_mcp.portfolio.picture import KnownStop, Picture, Unlanded, UnlandedOrder
from boros_mcp.portfolio.worst_case import health_if_filled, reaches
from boros_mcp.protocol.ids import Side, order_side
from boros_mcp.protocol.margin import maintenance_margin
from boros_mcp.protocol.state import AccountState, OpenOrder, Position
from boros_mcp.protocol.units import POINT, WAD
from boros_mcp.venue.holdings import HoldingsReader

ID_ON = {order_side(1 << bit): 1 << bit for bit in range(64)}


@pytest.fixture
async def scene(sandbox):
    """Makes random accounts in market 1, whose sizes are whole YU."""
    held = await HoldingsReader(sandbox.chain).read(sandbox.owner.address, market_ids=[1])
    acc, market = sandbox.owner.acc(1), held.markets[1]

    def picture(random: Random) -> Picture:
        def some(make):
            count = random.randint(0, 2)
            return tuple(
                make(random.choice([*Side]), random.randint(1, 3) * WAD) for _ in range(count)
            )

        def rate():
            return market.mark + random.randint(-2, 2) * POINT

        size = random.randint(-5, 5) * WAD
        position = Position(
            1,
            size,
            market.value(size, market.mark),
            maintenance_margin=maintenance_margin(market, size),
            orders=some(lambda side, size: OpenOrder(ID_ON[side], size, rate())),
        )
        account = AccountState(acc, WAD // 5 - position.value, {1: position}, 0)
        stops = some(lambda side, size: KnownStop("", acc, 1, side, random.choice([size, None])))
        late = some(lambda side, size: UnlandedOrder(acc, 1, side, size, rate()))
        return Picture(
            replace(held, accounts={acc: account}), stops, unlanded=(Unlanded("a", late),)
        )

    return acc, market, picture


def futures(picture, acc, market) -> set[tuple[int, int]]:
    """Each position that can come about, with what it lost against the mark on the way."""
    position = picture.position(acc, 1)
    orders = [*position.orders, *picture.unlanded[0].orders]

    @cache
    def onwards(size, unfilled, stops):
        found = {(size, 0)}
        for i, (order, left) in enumerate(zip(orders, unfilled, strict=True)):
            if left:
                step, rest = order.side.sign * WAD, (*unfilled[:i], left - WAD, *unfilled[i + 1 :])
                lost = step * (order.rate - market.mark) // WAD
                found |= {(end, loss + lost) for end, loss in onwards(size + step, rest, stops)}
        for i, stop in enumerate(stops):
            if size * stop.side.sign < 0:
                closed = min(abs(size), stop.size or abs(size)) * stop.side.sign
                found |= onwards(size + closed, unfilled, stops[:i] + stops[i + 1 :])
        return found

    return onwards(position.size, tuple(order.size for order in orders), picture.stops)


def ends(picture, acc, market):
    sizes = [size for size, _ in futures(picture, acc, market)]
    return min(sizes), max(sizes)


def test_the_reach_is_the_furthest_that_any_order_of_events_goes(scene):
    acc, market, draw = scene
    widened = 0
    for seed in range(300):
        picture = draw(Random(seed))
        reach = reaches(picture)[acc, 1]

        assert reach == ends(picture, acc, market), seed
        unknown = reaches(replace(picture, stops=None))[acc, 1]
        assert unknown.low <= reach.low <= reach.high <= unknown.high
        widened += reach != reaches(replace(picture, stops=()))[acc, 1]
    assert widened > 50


def test_no_order_of_events_leaves_less_health_than_is_stated(scene):
    acc, market, draw = scene
    exact = 0
    for seed in range(200):
        picture = draw(Random(seed))
        equity = picture.held.accounts[acc].equity
        healths = [
            (equity - market.value(WAD, loss)) * WAD // maintenance_margin(market, size)
            for size, loss in futures(picture, acc, market)
            if size
        ]
        stated = health_if_filled(picture, acc)

        assert (stated is None) == (not healths), seed
        if healths:
            assert stated <= min(healths) + 10**6, seed
            exact += min(healths) - stated < 10**6
    assert exact > 80


def test_a_stop_is_charged_exactly_what_it_lets_the_orders_open(scene):
    acc, market, draw = scene
    charged = 0
    for seed in range(300):
        random = Random(seed)
        picture = draw(random)
        if size := picture.position(acc, 1).size:
            stop = KnownStop("", acc, 1, Side.of(size).opposite, random.choice([WAD, None]))
            low, high = ends(picture, acc, market)
            lower, higher = ends(replace(picture, stops=(*picture.stops, stop)), acc, market)
            opened = min(0, low) - min(0, lower) + max(0, higher) - max(0, high)

            assert sum(c.notional for c in assess_stop(picture, stop).commitments) == opened, seed
            charged += bool(opened)
    assert charged > 30
