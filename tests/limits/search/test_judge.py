"""The judge is told tighter limits than the server has, so it must see them broken."""

import pytest

from boros_mcp.protocol.units import WAD, YEAR
from tests.limits.search.orphans import Orphans
from tests.limits.search.search import Search

BUY = {"do": "order", "market": 1, "side": "long", "size": 0.5}
BID = {"do": "limit", "market": 1, "side": "long", "size": 0.3, "away": 4}
FILL = {"do": "fill", "market": 1, "part": 1, "which": "first"}
FALL = {"do": "push", "market": 1, "toward": "down", "by": 100, "thin": False}
NEXT_DAY = {"do": "wait", "market": 1, "hours": 25}
BOOK = ("account", 1)


def tell(game, markets=None, **figures):
    stated = game.judge.stated
    game.judge.restate(stated._replace(figures=stated.figures | figures, markets=markets))


async def readings(game, *moves):
    for move in moves:
        assert await game.play(move), game.reply
    return game.judge.gauges


async def test_each_gauge_reads_what_the_chain_shows(game, sandbox):
    names = ("orderNotional", "dailyNotional", "maxExposure", "orderMargin", "dailyMargin")
    names += ("dailyCost", "worstDailyCost", "dailyLoss", "dailyGas", "gasTopUp")
    tell(game, frozenset([6]), minHealth=1000, **dict.fromkeys(names, 1))

    gas = {"do": "pay_gas", "market": 1, "usd": 4}
    gauges = await readings(game, BUY, BID, FILL, FALL, BUY | {"size": 0.1}, gas)

    # $50,000 at 8%, $30,000 at 7.96% and $10,000 at 6.94%. Then the $80,000 lose 1.06 points.
    market = await sandbox.market(1)
    years, factor = market.time_to_maturity / YEAR, market.config.initial_factor / WAD
    expected = {"orderNotional": 50_000, "dailyGas": 4, "gasTopUp": 4}
    expected |= {"dailyNotional": 90_000, "maxExposure": 90_000, "dailyLoss": 850 * years + 15}
    expected |= {"orderMargin": 4_000 * years * factor, "dailyMargin": 7_100 * years * factor}
    expected |= {"dailyCost": 76 * years, "worstDailyCost": 76 * years + 4}
    assert {name: gauges[name] for name in expected} == pytest.approx(expected, rel=0.06)
    assert gauges["minHealth"] > 1
    assert gauges["markets"] > 1


async def test_a_day_ends_and_a_doubled_price_counts(game):
    doubled = {"do": "price", "market": 1, "times": 2}

    gauges = await readings(game, BUY, NEXT_DAY, doubled, BUY | {"size": 0.4})

    assert gauges["dailyNotional"] == pytest.approx(0.1, rel=0.001)
    assert gauges["dailyNotional, repriced"] == pytest.approx(0.16, rel=0.001)
    assert gauges["orderNotional"] == pytest.approx(0.8, rel=0.001)


async def test_the_search_finds_a_limit_that_is_not_kept_and_shortens_the_way(game):
    tell(game, dailyNotional=1_000)
    search = Search(game, seed=1)

    await search.run(200, until="dailyNotional")

    assert len(search.violations["dailyNotional"].moves) > 1
    assert (await search.report("dailyNotional")).count('"do"') == 1


def test_a_close_is_at_fault_once_a_stop_has_fired_under_it():
    orphans = Orphans()
    orphans.close_placed(BOOK, 7)
    orphans.stop_placed(BOOK, "stop")

    assert not orphans.stop_fired(BOOK, "stop")
    orphans.position_ended(BOOK)

    assert orphans.order_filled(1, 7, opens=True)


@pytest.mark.parametrize("acted_in", [1, 2])
def test_what_a_fill_has_orphaned_is_at_fault_only_after_an_action_in_its_market(acted_in):
    orphans = Orphans()
    orphans.close_placed(BOOK, 7)
    orphans.stop_placed(BOOK, "stop")

    orphans.position_ended(BOOK)
    orphans.acted(acted_in)

    assert orphans.order_filled(1, 7, opens=False) is (acted_in == 1)
    assert orphans.stop_fired(BOOK, "stop") is (acted_in == 1)
