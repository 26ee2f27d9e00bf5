"""The tools that list an account's past, checked against the chain's events and balances."""

from decimal import Decimal
from pathlib import Path

import pytest

from boros_mcp.protocol.ids import Trade
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.default_world import USDT
from tests.support.harness import exact


@pytest.fixture
def mine(sandbox):
    return {"userAddress": sandbox.owner.address}


async def every_row(client, tool, arguments):
    rows, token = [], None
    while True:
        found = await client.call(tool, arguments | {"resumeToken": token})
        rows += found["items"]
        if not (token := found.get("resumeToken")):
            return rows


@pytest.mark.parametrize("side", ["long", "short"])
async def test_settlements_add_up_to_the_cash_that_funding_moved(client, sandbox, mine, side):
    await sandbox.settle(3)
    await sandbox.owner.order(3, side, "10")
    before = await sandbox.cash()
    await sandbox.set_funding(3, "0.3")
    await sandbox.settle(3, periods=5)

    rows = await every_row(client, "get_pnl_history", mine | {"limit": 2, "include": "all"})

    floating = "yieldReceived" if side == "long" else "yieldPaid"
    sign = 1 if side == "long" else -1
    moved = sum(sign * Decimal(row[floating]) - Decimal(row["fee"]) for row in rows)
    assert moved == pytest.approx(await sandbox.cash() - before, abs=Decimal("1e-16"))
    assert [(r["side"], r["positionSize"], r["settlementRate"]) for r in rows] == 5 * [
        (side, "10", 0.3)
    ]
    assert all(sign * Decimal(row["settlement"]) > 0 for row in rows)


async def test_fills_of_closed_and_isolated_positions_are_listed(client, sandbox, mine):
    owner = sandbox.owner
    await owner.order(1, "long", "3")
    await owner.deposit(USDT, "100", 6)
    await owner.order(6, "short", "500")
    await owner.order(1, "short", "3")
    await owner.send(sandbox.contracts.router("enterExitMarkets", (True, False, [1])))

    rows = await every_row(
        client, "get_transaction_history", mine | {"limit": 1, "include": "txHash"}
    )
    isolated = await client.call("get_transaction_history", mine | {"marketId": 6})

    events = (await sandbox.events("MarketOrdersFilled"))[::-1]
    assert [(r["marketId"], r["side"]) for r in rows] == [(1, "short"), (6, "short"), (1, "long")]
    for row, event in zip(rows, events, strict=True):
        trade = Trade.unpack(event.args["totalTrade"])
        assert row["txHash"] == event.tx_hash
        assert Decimal(row["tradeSize"]) == exact(abs(trade.size))
        assert Decimal(row["fee"]) == exact(event.args["totalFees"])
        assert row["tradeRate"] == pytest.approx(trade.rate / WAD, abs=1e-8)
    assert [row["tradeSize"] for row in isolated["items"]] == ["500"]


async def test_fills_within_one_block_are_paged_once_each(client, sandbox, mine):
    market = await sandbox.market(1)
    inside = exact((market.bids[0].rate + market.asks[0].rate) // 2)
    ids = [(await sandbox.owner.order(1, "long", size, inside))[0] for size in range(1, 6)]
    await sandbox.taker.order(1, "short", "15")

    asked = mine | {"limit": 2, "include": "orderId"}
    rows = await every_row(client, "get_transaction_history", asked)

    assert [row["orderId"] for row in rows] == [str(each) for each in reversed(ids)]


async def test_transfers_are_in_whole_tokens_with_their_state(client, sandbox, mine):
    router, owner = sandbox.contracts.router, sandbox.owner
    await owner.send(router("cashTransfer", (6, 30 * WAD)))
    await owner.send(router("cashTransfer", (6, -WAD // 100)))
    await owner.send(router("requestVaultWithdrawal", USDT, 1_500_000))
    await owner.send(router("cancelVaultWithdrawal", USDT))
    await owner.send(router("requestVaultWithdrawal", USDT, 2_000_000))
    await owner.send(router("requestVaultWithdrawal", USDT, 10_000))

    rows = (await client.call("get_transfer_logs", mine | {"tokenId": USDT}))["items"]

    assert [(row["transferType"], row["amount"], row["status"]) for row in rows[:5]] == [
        ("withdraw", "0.01", "pending"),
        ("withdraw", "2", "pending"),
        ("withdraw", "1.5", "failed"),
        ("isolated_to_cross", "0.01", "success"),
        ("cross_to_isolated", "30", "success"),
    ]
    assert (rows[-1]["transferType"], rows[-1]["amount"]) == ("deposit", "50000")
    assert {row["amountSymbol"] for row in rows} == {"USDT0"}


async def test_gas_shows_the_top_up_that_the_chain_recorded(client, sandbox, mine):
    receipt = await sandbox.owner.pay_gas(USDT, "2.5")

    gas = await client.call("get_gas_info", mine)
    await sandbox.set_gas_balance(0.2)
    low = await client.call("get_gas_info", mine | {"scope": "balance"})

    assert gas["budget"] == {"balanceInUSD": "22.5", "low": False}
    newest = gas["history"]["items"][0]
    assert (newest["amountUsd"], newest["txHash"]) == ("2.5", receipt["transactionHash"])
    assert 0 < float(gas["price"]["orderCostUsd"]) < 1
    assert low == {"balanceInUSD": "0.2", "low": True}


@pytest.mark.parametrize(
    "tool", ["get_pnl_history", "get_transaction_history", "get_transfer_logs", "get_gas_info"]
)
async def test_a_failed_or_garbled_read_is_no_empty_history(client, sandbox, mine, tool):
    await sandbox.owner.order(1, "long", "1")
    sandbox.api.rewrite("", lambda _: {"unexpected": True})

    assert (await client.fail(tool, mine))["code"] == "API_UNAVAILABLE"


_SETTLEMENTS = "/v1/accounts/settlement-events"


@pytest.fixture
async def settled(sandbox):
    await sandbox.owner.order(3, "long", "10")
    await sandbox.settle(3)


@pytest.mark.usefixtures("settled")
async def test_a_settlement_beyond_64_bits_keeps_every_digit(client, sandbox, mine):
    sandbox.api.lie_about(_SETTLEMENTS, {}, {"settlement": "-123456789012345678901234567"})

    (row,) = (await client.call("get_pnl_history", mine))["items"]
    exported = Path((await client.call("export_history", mine))["path"]).read_text()

    assert row["settlement"] == "-123456789.012345678901234567"
    assert ",-123456789.012345678901234567," in exported


@pytest.mark.usefixtures("settled")
async def test_a_malformed_settlement_gives_no_figures(client, sandbox, mine):
    lies = {"fee": "1.5", "settlementRate": "nan", "timestamp": -1, "marketAcc": 7, "side": 2}
    for field, value in lies.items():
        sandbox.api.clear()
        sandbox.api.lie_about(_SETTLEMENTS, {}, {field: value})
        for tool in ("get_pnl_history", "explain_pnl"):
            assert "its reply is malformed" in (await client.fail(tool, mine))["message"], field

    sandbox.api.clear()
    sandbox.api.fail(_SETTLEMENTS, 200, "<html>Sign in to this network</html>")
    assert "its reply is not JSON" in (await client.fail("get_pnl_history", mine))["message"]
