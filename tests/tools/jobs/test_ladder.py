from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.margin import maintenance_margin
from boros_mcp.protocol.units import WAD
from tests.support.harness import exact
from tests.tools.jobs.conftest import confirm, near

CAMPAIGNS = "/v1/incentives/maker-incentives"


def fix_campaign(sandbox, path=CAMPAIGNS, **changes):
    terms = {
        "incentiveRange": 0.003,
        "budgetPerHour": 100,
        "currentCappedDistributionPerHour": 2,
        "currentInRangeLiquidity": str(100 * WAD),
    }

    def lie(reply):
        for side in reply["addLiquidityIncentive"].values():
            side.update(terms | changes)

    sandbox.api.rewrite(path, lie)


async def test_the_ladder_rests_in_range_and_uses_the_margin(client, sandbox, raised_limits):
    fix_campaign(sandbox)
    plan = await client.call("quote_ladder", {"marketId": 1, "margin": "2 ETH"})
    await confirm(client, plan)

    orders = await sandbox.open_orders(1)
    assert len({order.rate for order in orders}) == 10
    assert all(abs(order.rate / WAD - plan["midApr"]) <= 0.003 for order in orders)
    assert all(level["inRange"] for level in plan["levels"])
    assert exact((await sandbox.account()).initial_margin) == near(2, 0.0001)
    size = sum(exact(order.size) for order in orders if order.side is Side.LONG)
    assert 2 * 24 * 2 * size / (100 + size) == near(plan["pendlePerDay"], 0.0001)


async def test_a_filled_side_leaves_the_health_foretold(client, sandbox):
    plan = await client.call("quote_ladder", {"marketId": 1, "margin": "0.1", "sides": "short"})
    await confirm(client, plan)
    (foretold,) = plan["ifFilled"]
    await sandbox.maker.cancel_all(1)
    await sandbox.taker.order(1, "long", -Decimal(foretold["position"]))

    assert await sandbox.position(1) == Decimal(foretold["position"])
    assert (await sandbox.account()).health / WAD == pytest.approx(foretold["health"], rel=0.003)


async def test_a_filled_side_counts_the_accounts_other_orders(client, sandbox):
    await sandbox.owner.order(4, "long", 300, "0.06")
    plan = await client.call("quote_ladder", {"marketId": 1, "margin": "0.1", "sides": "long"})
    await confirm(client, plan)

    account, markets = await sandbox.account(), [await sandbox.market(i) for i in (1, 4)]
    sizes = [sum(o.size for o in await sandbox.open_orders(i)) for i in (1, 4)]
    worst = account.equity / sum(map(maintenance_margin, markets, sizes, strict=True))
    assert plan["ifFilled"][0]["health"] == pytest.approx(worst, rel=0.001)


async def test_a_requote_replaces_only_the_sides_quoted(client, sandbox):
    (ask,) = await sandbox.owner.order(1, "short", 1, "0.12")
    await sandbox.owner.order(1, "long", 1, "0.05")
    ladder = {"marketId": 1, "margin": "$100", "levels": 3}

    await confirm(client, await client.call("quote_ladder", ladder | {"sides": "long"}))
    one_side = [order.id for order in await sandbox.open_orders(1)]
    await confirm(client, await client.call("quote_ladder", ladder))
    both = [order.id for order in await sandbox.open_orders(1)]

    assert (len(one_side), ask in one_side) == (4, True)
    assert (len(both), set(both) & set(one_side)) == (6, set())


@pytest.mark.parametrize("market_id", [6, 7], ids=["isolated", "negative rate"])
async def test_ladders_rest_on_unusual_markets(client, sandbox, market_id):
    await confirm(client, await client.call("quote_ladder", {"marketId": market_id, "margin": 100}))
    assert len(await sandbox.open_orders(market_id)) == 10


async def test_the_market_that_pays_most_is_chosen(client, sandbox):
    fix_campaign(sandbox, f"{CAMPAIGNS}/campaigns/3", currentCappedDistributionPerHour=500)
    plan = await client.call("quote_ladder", {"margin": "0.1 ETH"})
    assert plan["marketId"] == 3
    assert {row["marketId"] for row in plan["alternatives"]} == {1, 4, 8, 9}


async def test_a_narrow_range_gets_fewer_levels_instead_of_merged_ones(client, sandbox):
    fix_campaign(sandbox, incentiveRange=0.0004)
    plan = await client.call("quote_ladder", {"marketId": 1, "margin": "0.05", "levels": 10})
    rates = [level["limitApr"] for level in plan["levels"]]
    assert len(set(rates)) == len(rates) <= 6
    assert all(level["inRange"] for level in plan["levels"])
    assert "too few ticks" in plan["gaps"][0]


async def test_unknown_rewards_are_not_zero(client, sandbox):
    sandbox.api.fail(CAMPAIGNS, 404)
    plan = await client.call("quote_ladder", {"marketId": 1, "margin": "0.05"})
    assert (plan["pendlePerDay"], plan["netUsdPerDay"]) == ("unknown", "unknown")
    assert plan["levels"][0]["inRange"] is None
    assert "marketId" in (await client.fail("quote_ladder", {"margin": "$100"}))["message"]


@pytest.mark.parametrize(
    "arguments",
    [{"margin": 2}, {"margin": "2 BTC", "marketId": 1}, {"margin": "$0.2", "marketId": 1}],
)
async def test_a_margin_that_cannot_be_used_is_refused(client, arguments):
    assert (await client.fail("quote_ladder", arguments))["details"]["field"] == "margin"


async def fill_the_bids(sandbox):
    await sandbox.maker.cancel_all(1)
    bids = sum(order.size for order in await sandbox.open_orders(1) if order.side is Side.LONG)
    await sandbox.taker.order(1, "short", exact(bids))


@pytest.mark.fault("L9")
async def test_the_margin_bounds_what_has_filled_with_what_rests(client, sandbox, raised_limits):
    for _ in range(3):
        plan = await client.call("quote_ladder", {"marketId": 1, "margin": "0.25 ETH"})
        await confirm(client, plan)
        taken = exact((await sandbox.account()).initial_margin)
        assert taken <= Decimal("0.25") and taken == near(plan["margin"], 0.001)
        if any(level["side"] == "long" for level in plan["levels"]):
            await fill_the_bids(sandbox)

    assert {order.side for order in await sandbox.open_orders(1)} == {Side.SHORT}
    bids_only = {"marketId": 1, "margin": "0.2 ETH", "sides": "long"}
    assert "position" in (await client.fail("quote_ladder", bids_only))["message"]


async def test_a_ladder_is_planned_again_if_fills_came_after_its_preview(client, sandbox):
    ladder = {"marketId": 1, "margin": "0.1 ETH"}
    await confirm(client, await client.call("quote_ladder", ladder))
    requote = await client.call("quote_ladder", ladder)
    await fill_the_bids(sandbox)

    error = await client.fail("confirm_action", {"previewId": requote["previewId"]})

    assert error["code"] == "PREVIEW_EXPIRED"
