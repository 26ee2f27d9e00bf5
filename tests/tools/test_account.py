"""The tools that show an account as it is now, checked against the chain."""

import json
from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import MarketAcc, to_hex
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.default_world import USDT, WBTC, WETH, Blueprint
from tests.support.faults.index import freeze_index
from tests.support.harness import exact

PLACE = Decimal("1e-8")


@pytest.fixture
def mine(sandbox):
    return {"userAddress": sandbox.owner.address}


@pytest.fixture
async def trading(sandbox):
    """A cross long, a cross short at a negative rate, an isolated short and one resting order."""
    owner = sandbox.owner
    await owner.order(1, "long", "12.000000000000000001")
    await owner.order(7, "short", "3000")
    await owner.deposit(USDT, "150", 6)
    await owner.order(6, "short", "5000")
    await owner.order(1, "long", "2", "0.07")
    await sandbox.advance(600)  # The marks come to rest.


def by(field, rows):
    return {row[field]: row for row in rows}


def close_to(text, raw):
    return abs(Decimal(text) - exact(raw)) <= PLACE


async def test_positions_match_the_chain(client, sandbox, trading, mine):
    rows = by("marketId", (await client.call("get_positions", mine | {"include": "all"}))["items"])

    assert {i: (r["side"], r["size"], r["isCross"]) for i, r in rows.items()} == {
        1: ("long", "12.000000000000000001", True),
        6: ("short", "5000", False),
        7: ("short", "3000", True),
    }
    isolated = (await sandbox.account(USDT, 6)).position(6)
    assert rows[6]["liquidationApr"] == pytest.approx(isolated.liquidation_rate / WAD, abs=1e-7)
    assert close_to(rows[6]["maintMargin"], isolated.maintenance_margin)
    assert rows[6]["collateral"] == "USDT0"
    assert rows[7]["fixedApr"] < 0


async def test_pnl_of_a_position_is_the_change_in_its_balance(client, sandbox, trading, mine):
    await sandbox.move_rate(6, "0.13")
    acc = MarketAcc.of(sandbox.owner.address, USDT, 6)

    pnl = await client.call("get_pnl_by_market", {"marketAcc": to_hex(acc), "marketId": 6})

    after_entrance_fee = 150 * WAD - WAD // 10
    gained = exact((await sandbox.account(USDT, 6)).equity - after_entrance_fee)
    assert Decimal(pnl["unrealisedPnl"]) > 5
    # Boros leaves out settlement fees, should an hour have passed meanwhile.
    assert Decimal(pnl["netPnl"]) == pytest.approx(gained, abs=Decimal("0.002"))
    closed = await client.call("get_pnl_by_market", {"marketAcc": to_hex(acc), "marketId": 5})
    assert "explain_pnl" in closed["message"]


async def test_positions_are_filtered_and_sorted_by_the_originals_names(client, trading, mine):
    asked = {
        "filter": [{"field": "sideLabel", "op": "=", "value": "SHORT"}],
        "sort": {"field": "signedSize", "direction": "asc"},
    }
    rows = (await client.call("get_positions", mine | asked))["items"]

    assert [row["signedSize"] for row in rows] == ["-5000", "-3000"]


async def test_the_portfolio_keeps_tokens_apart(client, sandbox, trading, mine):
    data = await client.call("get_portfolio_summary", mine | {"includePnl": True})

    cross = {i: await sandbox.account(i) for i in (WBTC, WETH, USDT)}
    isolated = await sandbox.account(USDT, 6)
    tokens = by("collateral", data["summaryByToken"])
    assert close_to(tokens["WETH"]["netBalance"], cross[WETH].equity)
    assert close_to(tokens["USDT0"]["netBalance"], cross[USDT].equity + isolated.equity)
    assert tokens["WBTC"]["netBalance"] == "0.5"
    assert float(data["summary"].pop("netBalanceUsd")) == pytest.approx(150_150, abs=30)
    assert 1 < data["summary"].pop("lowestHealthIfFilled") <= data["summary"]["lowestHealth"]
    assert data["summary"] == {
        "lowestHealth": pytest.approx(isolated.health / WAD, rel=1e-3),
        "openPositionCount": 3,
        "openOrderCount": 1,
        "gasBalanceUsd": "20",
    }
    assert data["accounts"][0]["marketId"] == data["positions"][0]["marketId"] == 6


async def test_a_warm_portfolio_takes_one_round_trip_and_two_units(connect, proxy, trading, mine):
    client = await connect(**proxy.env)
    await client.call("get_portfolio_summary", mine)
    assert proxy.compute_units == 3
    proxy.reset()
    proxy.delay = 0.2

    data = await client.call("get_portfolio_summary", mine)

    assert (proxy.round_trips, proxy.compute_units) == (1, 2)
    assert data["positions"][0]["liquidationApr"] > 0.14


async def test_a_lagging_indexer_hides_no_trade(client, sandbox, trading, mine):
    await freeze_index(sandbox.ctx)
    await sandbox.owner.order(7, "long", "3000")
    await sandbox.owner.order(1, "long", "1")
    await sandbox.owner.cancel_all(1)
    (order_id,) = await sandbox.owner.order(4, "short", "3", "0.08")

    envelope = await client.envelope("get_positions", mine)
    orders = (await client.call("get_orders", mine))["items"]

    rows = by("marketId", envelope["data"]["items"])
    assert set(rows) == {1, 6}
    assert (rows[1]["size"], rows[1]["fixedApr"]) == ("13.000000000000000001", None)
    assert rows[6]["fixedApr"] > 0.13
    assert any("indexer" in warning for warning in envelope["warnings"])
    assert [(order["orderId"], order["size"]) for order in orders] == [(str(order_id), "3")]


async def test_the_chain_answers_when_the_api_is_down(client, sandbox, trading, mine):
    sandbox.api.fail(status=503)

    envelope = await client.envelope("get_portfolio_summary", mine)
    orders = await client.call("get_orders", mine)

    data = envelope["data"]
    assert (data["summary"]["gasBalanceUsd"], data["summary"]["netBalanceUsd"]) == (None, None)
    worst = data["positions"][0]
    assert (worst["collateral"], worst["size"], worst["unrealisedPnl"]) == ("USDT0", "5000", None)
    assert worst["marketSymbol"] == sandbox.world.markets[6].symbol
    assert sum("API gave no answer" in warning for warning in envelope["warnings"]) == 2
    assert len(orders["items"]) == 1


@pytest.mark.fault("F8")
@pytest.mark.parametrize(
    "tool",
    [
        "get_portfolio_summary",
        "get_positions",
        "get_orders",
        "get_collateral",
        "get_entered_markets",
    ],
)
async def test_a_failed_read_is_no_empty_account(client, sandbox, mine, tool):
    sandbox.rpc.fail("eth_call")

    assert (await client.fail(tool, mine))["code"] == "RPC_UNAVAILABLE"


@pytest.mark.newcomer
async def test_without_an_owner_the_error_says_what_to_pass(client):
    error = await client.fail("get_positions")

    assert error["code"] == "AGENT_NOT_SETUP"
    assert "userAddress" in error["hint"]


async def test_collateral_is_exact(client, sandbox, trading, mine):
    account, empty = await sandbox.account(USDT, 6), MarketAcc.of(sandbox.other.address, WETH)

    found = (await client.call("get_collateral", mine))["items"]
    named = await client.call(
        "get_collateral", {"marketAccs": [to_hex(account.acc), to_hex(empty)]}
    )

    row = by("marketAcc", found)[to_hex(account.acc)]
    assert len(found) == 4
    assert Decimal(row["totalCash"]) == exact(account.cash)
    assert Decimal(row["netBalance"]) == exact(account.equity)
    assert Decimal(row["availableInitialMargin"]) == exact(account.free_margin)
    assert row["positions"][0]["signedSize"] == "-5000"
    assert [each["netBalance"] for each in named["items"]] == ["0", row["netBalance"]]


async def test_a_matured_market_holds_a_slot_but_no_position_or_order(client, sandbox, mine):
    await sandbox.owner.order(4, "long", "1")
    await sandbox.owner.order(4, "long", "1", "0.06")
    await sandbox.owner.order(1, "short", "1")
    await sandbox.advance(days=29)

    entered = await client.call("get_entered_markets", mine | {"tokenId": WETH})
    summary = (await client.call("get_portfolio_summary", mine))["summary"]

    assert {row["marketId"]: row["canExit"] for row in entered["items"]} == {4: True, 1: False}
    assert (entered["liveCount"], entered["maturedCount"]) == (1, 1)
    assert (summary["openPositionCount"], summary["openOrderCount"]) == (1, 0)
    assert (await client.call("get_orders", mine))["items"] == []


async def test_an_order_shows_its_exact_id_and_what_is_left(client, sandbox, mine):
    market = await sandbox.market(1)
    inside = exact((market.bids[0].rate + market.asks[0].rate) // 2)
    (order_id,) = await sandbox.owner.order(1, "long", "5", inside)
    await sandbox.taker.order(1, "short", "1.5")

    (row,) = (await client.call("get_orders", mine | {"include": ["placedTxHash"]}))["items"]

    (resting,) = await sandbox.open_orders(1)
    assert row["orderId"] == str(order_id)
    assert (row["side"], row["size"], row["unfilled"]) == ("long", "5", "3.5")
    assert row["limitApr"] == pytest.approx(resting.rate / WAD, abs=1e-8)
    placed = [event.tx_hash for event in await sandbox.events("LimitOrderPlaced")]
    assert row["placedTxHash"] in placed


async def test_past_orders_are_listed_by_state_and_kind(client, sandbox, trading, mine):
    await sandbox.owner.cancel_all(1)
    await sandbox.owner.order(4, "short", "3", "0.08")

    async def listed(**arguments):
        rows = (await client.call("get_orders", mine | arguments))["items"]
        return [(row["marketId"], row["orderType"], row["status"]) for row in rows]

    assert await listed(isActive=False, marketId=1) == [
        (1, "limit", "cancelled"),
        (1, "market", "filled"),
    ]
    assert await listed(isActive=None, orderType=[0]) == [
        (4, "limit", "open"),
        (1, "limit", "cancelled"),
    ]
    assert [market for market, _, _ in await listed(sort="placed")] == [4, 1, 6, 7, 1]


async def test_a_large_account_gives_short_answers_that_say_what_is_left(client, sandbox):
    """The maker gets an isolated account and 24 orders in each market that it quotes."""
    await sandbox.add_markets([Blueprint("OKX", "ETH", WETH, 30 + n, "0.05") for n in range(16)])
    maker = {"userAddress": sandbox.maker.address}

    summary = await client.call("get_portfolio_summary", maker)
    first = await client.call("get_orders", maker)
    seen, token = [], None
    while token or not seen:
        found = await client.call("get_orders", maker | {"limit": 50, "resumeToken": token})
        seen += [(row["marketId"], row["orderId"]) for row in found["items"]]
        token = found.get("resumeToken")

    assert summary["omitted"]["accounts"] >= 5
    assert summary["summary"]["openOrderCount"] == len(set(seen)) == len(seen) == 25 * 24
    assert first["omitted"] == len(seen) - 20
    assert max(len(json.dumps(each, separators=(",", ":"))) for each in (summary, first)) < 10_000


async def test_the_available_margin_shown_is_never_more_than_there_is(client, sandbox, mine):
    await sandbox.owner.deposit(WETH, "0.000000009")
    data = await client.call("get_portfolio_summary", mine)
    rows = [r for r in data["accounts"] + data["summaryByToken"] if r["collateral"] == "WETH"]
    assert [row["availableMargin"] for row in rows] == ["20", "20"]
