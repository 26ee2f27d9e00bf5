from decimal import Decimal

from tests.tools.jobs.conftest import confirm, near

KNOWN = {"notionalUsd": 50_000, "perpFee": "5bp", "perpSlippage": "0.01%", "leverage": 5}


async def test_both_boros_legs_are_placed_and_the_perps_spelled_out(client, sandbox):
    plan = await client.call("find_arbitrage", KNOWN | {"venues": "hyperliquid,binance"})
    outcome = await confirm(client, plan)

    assert (await sandbox.position(3), await sandbox.position(1)) == (-20, 20)
    filled = [round(leg["averageApr"], 6) for leg in outcome["legs"]]
    assert filled == [leg["averageApr"] for leg in plan["borosLegs"]]
    perps = [(order["venue"], order["side"], order["coins"]) for order in plan["perpOrders"]]
    assert perps == [("Hyperliquid", "short", "20"), ("Binance", "long", "20")]
    costs = sum(map(Decimal, plan["costs"].values()))
    assert Decimal(plan["grossUsd"]) - costs == near(plan["netUsd"], 0.03)


async def test_neither_leg_is_placed_when_one_can_no_longer_fill(client, sandbox):
    plan = await client.call("find_arbitrage", KNOWN)
    await sandbox.taker.order(1, "long", 140)
    await client.fail("confirm_action", {"previewId": plan["previewId"]})
    assert (await sandbox.position(3), await sandbox.position(1)) == (0, 0)


async def test_an_unknown_cost_leaves_the_net_unknown(client, sandbox):
    sandbox.api.fail("/v1/gas-price", 404)
    plan = await client.call("find_arbitrage", {"notionalUsd": "$50k", "perpFee": 0.0005})
    costs = plan["costs"]
    assert costs["perpFeesUsd"] == "100"
    assert costs["perpSlippageUsd"] == costs["gasUsd"] == "unknown"
    assert (plan["netUsd"], plan["onNotionalApr"], plan["onCapitalApr"]) == ("unknown", None, None)
    assert Decimal(plan["atMost"]["netUsd"]) > 0
    assert "perpSlippage, leverage" in plan["gaps"][0]


async def test_a_losing_spread_is_not_offered(client):
    plan = await client.call("find_arbitrage", KNOWN | {"perpFee": "20bp"})
    assert plan["decision"].startswith("Do not trade")
    assert (plan["notPreviewed"]["code"], plan["largestPayingSizeUsd"]) == ("UNPROFITABLE", None)


async def test_a_thin_book_is_not_extended(client):
    plan = await client.call("find_arbitrage", KNOWN | {"notionalUsd": "5m", "marketIds": [1, 3]})
    assert (plan["notionalUsd"], plan["notPreviewed"]["code"]) == ("975000", "THIN_BOOK")


async def test_legs_must_share_coin_maturity_and_collateral(client):
    for choice in ({"coin": "BTC"}, {"marketIds": [3, 4]}, {"marketIds": [1, 4]}):
        assert (await client.fail("find_arbitrage", KNOWN | choice))["code"] == "MARKET_NOT_FOUND"
