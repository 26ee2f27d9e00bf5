from datetime import UTC, datetime
from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import MarketStatus
from boros_mcp.protocol.units import DAY, WAD, time_text
from tests.support.harness import exact
from tests.tools.jobs.conftest import confirm, funding_index, near

ETH_PERP = {"venue": "Binance", "coin": "ETH", "side": "long", "size": "10"}


@pytest.mark.parametrize(
    ("venue", "market_id", "coins", "funding"),
    [("Binance", 1, 100, "0.3"), ("Hyperliquid", 3, -120, "-0.05")],
)
async def test_a_hedge_held_to_maturity_costs_what_was_quoted(
    client, sandbox, raised_limits, venue, market_id, coins, funding
):
    await sandbox.settle(1)
    cash, index = await sandbox.cash(), await funding_index(sandbox, market_id)
    side = "long" if coins > 0 else "short"
    plan = await client.call(
        "plan_hedge", {"venue": venue, "size": f"{abs(coins)} ETH", "side": side}
    )
    (quoted,) = plan["items"]
    await confirm(client, plan)
    assert await sandbox.position(market_id) == coins

    await sandbox.set_funding(market_id, funding)
    await sandbox.advance(sandbox.world.markets[market_id].maturity - await sandbox.now() + 60)

    paid_on_the_perp = coins * exact(await funding_index(sandbox, market_id) - index)
    paid_on_boros = cash - await sandbox.cash() - Decimal(quoted["entranceFee"])
    cost = Decimal(quoted["fixedCost"]) if coins > 0 else -Decimal(quoted["fixedIncome"])
    assert paid_on_the_perp > 1
    assert paid_on_the_perp + paid_on_boros == near(cost, "0.00000002")


async def test_only_the_gap_is_traded(client, sandbox):
    await sandbox.owner.order(1, "long", 3)
    await sandbox.owner.order(4, "long", 2)

    plan = await client.call("plan_hedge", ETH_PERP)
    await confirm(client, plan)
    again = await client.call("plan_hedge", ETH_PERP)
    regardless = await client.call("plan_hedge", ETH_PERP | {"countHeld": False})

    assert await sandbox.position(1) == 8
    assert "market 4 ends" in plan["gaps"][0]
    assert (again["items"][0]["size"], "previewId" in again) == ("0", False)
    assert regardless["items"][0]["size"] == "10"


@pytest.mark.parametrize(
    ("days", "market_id", "field", "gap"),
    [(5, 4, "uncoveredDays", 5), (46, 1, "closeEarlyByDays", 10)],
)
async def test_the_nearest_maturity_is_chosen(client, sandbox, days, market_id, field, gap):
    until = time_text(sandbox.world.markets[4].maturity + days * DAY)
    (row,) = (await client.call("plan_hedge", ETH_PERP | {"until": until}))["items"]
    assert (row["marketId"], row[field]) == (market_id, gap)
    assert row["otherMarkets"].startswith(str(5 - market_id))
    assert ("breakEvenExitApr" in row) is (field == "closeEarlyByDays")


async def test_dollar_collateral_is_sized_by_the_coins_price(client):
    perp = {"venue": "OKX", "coin": "BTC-USDT-SWAP", "side": "short", "size": "0.25"}
    data = await client.call("plan_hedge", perp)
    (row,) = data["items"]
    assert (row["marketId"], row["side"], row["size"]) == (5, "short", "25000")
    assert any("drift" in line for line in data["assumptions"])


async def test_an_isolated_hedge_is_funded_to_survive_the_stated_move(client, sandbox):
    perp = {"venue": "hl", "coin": "HYPE", "side": "short", "size": "$8k", "rateMove": "8%"}
    await confirm(client, await client.call("plan_hedge", perp))
    (position,) = (await client.call("assess_risk"))["items"][0]["positions"]
    assert await sandbox.position(6) == -8000
    assert position["distancePoints"] == pytest.approx(8, abs=0.05)


async def test_a_size_beyond_the_limits_is_still_answered(client):
    data = await client.call("plan_hedge", ETH_PERP | {"size": "300"})
    assert data["items"][0]["allInApr"] > 0.0815
    assert data["preview"]["withinLimits"] is False


async def test_too_little_margin_or_a_read_only_server_is_still_answered(client, sandbox, connect):
    watcher = await connect(BOROS_READ_ONLY="1")
    read_only = await watcher.call("plan_hedge", ETH_PERP)
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", 2, 199 * WAD // 10))
    poor = await client.call("plan_hedge", ETH_PERP | {"size": "30"})
    assert read_only["notPreviewed"]["code"] == "READ_ONLY"
    assert poor["notPreviewed"]["code"] == "INSUFFICIENT_MARGIN"
    assert Decimal(poor["items"][0]["collateralToSurviveMove"]) > Decimal("0.1")


@pytest.mark.newcomer
async def test_it_answers_with_no_account(client):
    data = await client.call("plan_hedge", ETH_PERP)
    assert data["items"][0]["size"] == "10"
    assert data["notPreviewed"]["code"] == "AGENT_NOT_SETUP"


async def test_a_thin_book_is_not_extended_or_previewed(client):
    data = await client.call("plan_hedge", ETH_PERP | {"size": "1000"})
    assert data["items"][0]["size"] == "390"
    assert data["notPreviewed"]["code"] == "THIN_BOOK"
    assert "only 390 of 1000" in data["gaps"][0]


async def test_another_venues_market_needs_naming_and_leaves_a_gap(client):
    elsewhere = ETH_PERP | {"venue": "Kraken"}
    error = await client.fail("plan_hedge", elsewhere)
    data = await client.call("plan_hedge", elsewhere | {"marketId": 1})
    assert error["code"] == "MARKET_NOT_FOUND"
    assert "difference stays open" in data["gaps"][0]


async def test_a_closed_market_is_passed_over(client, sandbox):
    await sandbox.set_status(1, MarketStatus.CLOSE_ONLY)
    assert (await client.call("plan_hedge", ETH_PERP))["items"][0]["marketId"] == 4


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"venue": None}, "venue"),
        ({"coin": None}, "coin"),
        ({"side": None}, "side"),
        ({"size": "10 BTC"}, "size"),
        ({"marketId": 2}, "marketId"),
        ({"until": "2020-03-01"}, "until"),
        ({"rateMove": -0.05}, "rateMove"),
        ({"cashAndCarry": {}}, "side"),
        ({"csv": "symbol,size\nETH,1"}, "size or perps or csv or csvPath"),
    ],
)
async def test_bad_input_names_its_field(client, change, field):
    error = await client.fail("plan_hedge", ETH_PERP | change)
    assert (error["code"], error["details"]["field"]) == ("INVALID_PARAMS", field)


async def test_cash_and_carry_without_its_cost_has_no_net_yield(client):
    perp = {"venue": "Binance", "coin": "BTC", "size": "0.1", "cashAndCarry": {}}
    data = await client.call("plan_hedge", perp)
    fixed, floating = data["cashAndCarry"]["ways"]
    assert data["items"][0]["side"] == "short"
    assert (fixed["cost"], fixed["onNotionalApr"], floating["onCapitalApr"]) == (
        "unknown",
        None,
        None,
    )
    assert "cost, leverage" in data["gaps"][0]


async def test_a_csv_is_netted_and_hedged_in_one_action(client, sandbox, tmp_path):
    path = tmp_path / "positions.csv"
    path.write_text(
        "Exchange;Symbol;Side;Size\nBinance;ETHUSDT;Long;12,5\nBinance;ETHUSDT;Short;2,5\n"
        "Bybit;SOLUSDT;Sell;20\nBinance;ETHUSDC;Long;1\n",
        encoding="utf-16",
    )

    plan = await client.call("plan_hedge", {"csvPath": str(path)})
    await confirm(client, plan)

    assert (await sandbox.position(1), await sandbox.position(7)) == (10, -3000)
    assert [row["perp"] for row in plan["unhedged"]] == ["ETHUSDC"]


async def test_perps_that_cancel_out_trade_nothing(client, sandbox):
    await sandbox.owner.order(1, "long", 3)
    data = await client.call("plan_hedge", {"csv": "coin,size\nETH,5\nETH,-5", "venue": "Binance"})
    assert (data["items"][0]["size"], "previewId" in data) == ("0", False)


async def test_a_server_reached_over_http_opens_no_path(client, tmp_path):
    (path := tmp_path / "positions.csv").write_text("venue,symbol,size\nBinance,ETH,1\n")
    (await client.backend.app()).serves_remotely = True
    error = await client.fail("plan_hedge", {"csvPath": str(path)})
    assert error["details"]["field"] == "csvPath"
    assert await client.call("plan_hedge", {"csv": path.read_text() + "Binance,ETH,1\n" * 99})


@pytest.mark.parametrize("layout", ["%B", "%b", " %B, %Y", "%Y-%m"])
@pytest.mark.parametrize("market_id", [1, 4])
async def test_until_a_month_is_that_months_maturity(client, sandbox, market_id, layout):
    ends = datetime.fromtimestamp(sandbox.world.markets[market_id].maturity, UTC)
    plan = await client.call("plan_hedge", ETH_PERP | {"until": ends.strftime(layout).lower()})
    (row,) = plan["items"]
    assert row["marketId"] == market_id
    assert not {"uncoveredDays", "closeEarlyByDays"} & set(row)


async def test_a_future_of_unknown_cost_stays_in_the_ranking(client):
    terms = {"cost": "0.3%", "futurePrice": 103_000}
    perp = {"venue": "Binance", "coin": "BTC", "size": "0.1", "cashAndCarry": terms}
    decision = (await client.call("plan_hedge", perp))["decision"]
    assert "before costs and best first: the dated future" in decision


@pytest.mark.parametrize(("size", "is_beyond"), [("10", False), ("100", True)])
async def test_the_decision_says_when_the_owner_must_approve(client, size, is_beyond):
    plan = await client.call("plan_hedge", ETH_PERP | {"size": size})
    assert ("beyond the owner's limits" in plan["decision"]) is is_beyond


async def test_a_named_markets_position_is_counted_once(client, sandbox):
    await sandbox.owner.order(1, "long", 3)
    (row,) = (await client.call("plan_hedge", ETH_PERP | {"marketId": 1}))["items"]
    assert (row["alreadyHeld"], row["size"]) == ("3", "7")
