"""A period's books, checked against what the chain showed at its two ends."""

import asyncio
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import DAY
from tests.support.books import by_token, moment, rows_of
from tests.support.faults.index import freeze_index, thaw_index
from tests.support.trading import grant

ROUNDING = Decimal("1e-7")
VAULT = {"marketId": 3, "mode": "execute"}


def near(figure, expected, within=ROUNDING):
    return abs(Decimal(figure) - expected) <= within


def between(start, end):
    return {"since": start.text, "before": end.text}


async def test_a_vaults_gain_is_pnl_and_its_fees_are_in_the_file(client, sandbox):
    await grant(client, sandbox, order_margin="20000", daily_margin="20000")
    start = await moment(sandbox)
    await client.call("add_liquidity", VAULT | {"humanCash": "4"})
    await sandbox.advance(days=10)
    await sandbox.move_rate(3, "0.14")
    held = await moment(sandbox)
    while_held = by_token(await client.call("explain_pnl"))["WETH"]
    await client.call("remove_liquidity", VAULT | {"all": True})
    gain = (await moment(sandbox)).values["WETH"] - start.values["WETH"]

    after = by_token(await client.call("explain_pnl"))["WETH"]
    rows = rows_of(await client.call("export_history"))

    assert gain > Decimal("0.01")
    assert near(after["totalPnl"], gain)
    assert near(while_held["totalPnl"], held.values["WETH"] - start.values["WETH"])
    assert (after["otherTransfers"], after["remainder"], while_held["remainder"]) == ("0",) * 3
    fees = {"OtcSwap": "otcFee", "MarketOrdersFilled": "totalFees", "EnterMarket": "entranceFee"}
    charged = [
        event.args[fee]
        for name, fee in fees.items()
        for event in await sandbox.events(name)
        if MarketAcc(event.args["user"]).root == sandbox.owner.address
    ]
    in_file = sum(Decimal(row["fee"]) for row in rows if row["type"].startswith("vault"))
    assert near(in_file, Decimal(sum(charged)) / 10**18)
    assert near(after["vaultFees"], in_file)
    assert near(sum(Decimal(row["amount"]) for row in rows if row["type"] == "vault_pnl"), gain)


@pytest.fixture
async def old_loss(sandbox):
    """A long that lost long ago, and has since earned a little. Gives the moments around that."""
    await sandbox.owner.order(1, "long", "20")
    await sandbox.move_rate(1, "0.06")
    await sandbox.advance(days=3)
    start = await moment(sandbox)
    await sandbox.set_funding(1, "0.2")
    await sandbox.advance(days=2)
    return start, await moment(sandbox)


async def test_a_period_does_not_count_an_older_loss_again(client, sandbox, old_loss):
    start, end = old_loss
    earned = end.values["WETH"] - start.values["WETH"]

    until_now = await client.call("explain_pnl", {"since": start.text})
    assert earned > 0
    assert near(by_token(until_now)["WETH"]["totalPnl"], earned)
    assert near(until_now["byMarket"][0]["totalPnl"], earned)

    await sandbox.move_rate(1, "0.09")
    row = by_token(await client.call("explain_pnl", between(start, end)))["WETH"]
    assert near(row["totalPnl"], earned)
    assert near(row["openingBalance"], start.values["WETH"])
    assert near(row["closingBalance"], end.values["WETH"])


async def test_a_value_that_cannot_be_known_is_null(client, sandbox, old_loss):
    await sandbox.move_rate(1, "0.09")

    def rename(reply):
        for event in reply["events"]:
            event["data"] = {"unheardOf": "1"}

    sandbox.api.fail("/v1/on-chain-events")
    explained = await client.call("explain_pnl", between(*old_loss))
    assert by_token(explained)["WETH"]["openingBalance"] is None
    sandbox.api.clear()
    sandbox.api.rewrite("/v1/on-chain-events", rename)
    envelope = await client.envelope("get_statement", between(*old_loss))

    row = by_token(envelope["data"])["WETH"]
    assert [row[name] for name in ("openingBalance", "totalPnl", "closingBalance")] == [None] * 3
    assert Decimal(row["carry"]) > 0
    assert envelope["data"]["totalUsd"]["totalPnl"] is None
    assert any("markets [1]" in warning for warning in envelope["warnings"])
    unknown = {
        r["type"]: r["amount"] for r in rows_of(envelope["data"]) if r["status"] == "unknown"
    }
    assert unknown == {"opening_balance": "", "unrealised_pnl": "", "closing_balance": ""}


async def test_an_entrance_fee_falls_in_the_period_of_the_first_order(client, sandbox):
    await sandbox.owner.order(1, "long", "1", "0.05")
    end = await moment(sandbox)
    await sandbox.advance(60)

    row = by_token(await client.call("explain_pnl", {"before": end.text}))["WETH"]

    assert Decimal(row["closingBalance"]) == end.values["WETH"] == Decimal("19.99996")


async def test_a_past_period_tells_of_cash_that_history_does_not_explain(client, sandbox):
    end = await moment(sandbox)
    await sandbox.owner.send(
        sandbox.contracts.router("subaccountTransfer", 1, 2, 0xFFFFFF, 10**18, True)
    )

    envelope = await client.envelope("explain_pnl", {"before": end.text})

    assert any("-1 WETH" in warning for warning in envelope["warnings"])


async def test_dollars_are_at_each_days_price(client, sandbox):
    start = await moment(sandbox)
    await sandbox.advance(days=1)
    await sandbox.owner.deposit(2, "1")
    paid_on = await sandbox.now() // DAY
    await sandbox.advance(days=1)
    end = await moment(sandbox)

    def price(day):
        return 2000 + 100 * (day - start.time // DAY)

    def rising(reply):
        for point in reply["results"]:
            point["ap"] = price(point["ts"] // DAY)

    sandbox.api.rewrite("/v1/indicators", rising)
    statement = await client.call("get_statement", between(start, end))

    cent, tokens = Decimal("0.01"), by_token(statement)
    usd = tokens["WETH"]["usd"]
    assert near(usd["openingBalance"], start.values["WETH"] * price((start.time - 1) // DAY), cent)
    assert near(usd["closingBalance"], end.values["WETH"] * price((end.time - 1) // DAY), cent)
    assert near(usd["deposits"], price(paid_on), cent)
    first, last = price((start.time - 1) // DAY), price((end.time - 1) // DAY)
    assert near(usd["priceChange"], 20 * (last - first) + last - price(paid_on), cent)
    assert (tokens["USDT0"]["usd"]["closingBalance"], tokens["USDT0"]["priceSource"]) == (
        "50000",
        "at par",
    )


@pytest.mark.parametrize("tool", ["export_history", "get_statement"])
async def test_a_file_waits_for_the_last_trade(client, sandbox, tool):
    await freeze_index(sandbox.ctx)
    await sandbox.owner.order(1, "long", "1")
    looks = 0

    def catch_up_at_the_second_look(_):
        nonlocal looks
        if (looks := looks + 1) == 2:
            thaw_index(sandbox.ctx)

    sandbox.api.rewrite("/v1/accounts/transfer-logs", catch_up_at_the_second_look)

    assert "trade" in {row["type"] for row in rows_of(await client.call(tool))}


async def test_a_file_says_so_when_the_indexer_does_not_catch_up(client, sandbox, monkeypatch):
    monkeypatch.setattr("boros_mcp.portfolio.history.ledger.INDEXER_PAUSES", (0,), raising=False)
    await freeze_index(sandbox.ctx)
    await sandbox.node.mine(await sandbox.now() + 30)
    await sandbox.owner.order(1, "long", "1")
    traded = await moment(sandbox)

    export, statement, explained = await asyncio.gather(
        client.envelope("export_history"),
        client.envelope("get_statement"),
        client.envelope("explain_pnl", {"before": traded.text}),
    )

    for envelope in (export, statement, explained):
        assert any("reaches only to" in warning for warning in envelope.get("warnings", ()))
    assert datetime.fromisoformat(export["data"]["before"]).timestamp() < traded.time - 20
    assert by_token(explained["data"])["WETH"]["closingBalance"] is None


def test_months_as_people_type_them():
    from boros_mcp.portfolio.history.periods import period

    def days(text):
        ends = period(text, int(datetime(2027, 2, 10, tzinfo=UTC).timestamp()))
        return " ".join(datetime.fromtimestamp(end, UTC).date().isoformat() for end in ends)

    meant = {
        "2027-01-01 2027-02-01": (
            *("2027-01", "2027/1", "01/2027", "202701", "Jan 2027", "JANUARY, 2027"),
            *("january", "last month", "jan-2027"),
        ),
        "2026-12-01 2027-01-01": ("December", "2026-12"),
        "2026-09-01 2026-10-01": ("Sept 2026",),
        "2026-01-01 2027-01-01": ("2026", "last year"),
        "2026-10-01 2027-01-01": ("Q4 2026", "2026-Q4", "last quarter", "Oct-Dec 2026"),
        "2026-11-01 2027-02-01": ("2026-11..2027-01", "2026-11/2027-01", "from Nov to Jan 2027"),
        "2027-01-05 2027-01-21": ("2027-01-05 to 2027-01-20", "5 Jan 2027 - 20 Jan 2027"),
    }
    for expected, texts in meant.items():
        assert {text: days(text) for text in texts} == dict.fromkeys(texts, expected)
    for text in ("2027-13", "01/02", "Jan 27", "1", "ma", "2027-03..2027-01", "03/04/2027", ".."):
        with pytest.raises(ValueError, match=r"certain|before it starts"):
            days(text)


async def test_a_statement_refuses_a_period_that_it_cannot_give(client, sandbox):
    for arguments in (
        {"month": "2099-01"},
        {"month": "soon"},
        {"month": 2027, "since": "2027-01-01"},
    ):
        error = await client.fail("get_statement", arguments)
        assert (error["code"], error["details"]["field"]) == ("INVALID_PARAMS", "month")
    assert not (sandbox.home / "exports").exists()


@pytest.mark.parametrize(("side", "sign"), [("long", 1), ("short", -1)])
async def test_a_statement_sets_funding_against_the_fixed_rate(client, sandbox, side, sign):
    await sandbox.set_funding(1, "0.2")
    await sandbox.owner.order(1, side, "10")
    await sandbox.settle(1, 3)

    statement = await client.call("get_statement", {"since": "2020-01-01"})

    (row,) = (row for row in statement["byToken"] if row["collateral"] == "WETH")
    fixed = (await client.call("get_positions"))["items"][0]["fixedApr"]
    received, paid = float(row["fundingReceived"]), float(row["fixedPaid"])
    assert paid == pytest.approx(sign * 10 * fixed / 365, rel=1e-4)
    assert received - paid - float(row["settlementFees"]) == pytest.approx(
        float(row["carry"]), abs=3e-8
    )
    assert float(row["usd"]["fundingReceived"]) * sign > 0
    for figures in (row, row["usd"]):
        realised = float(figures["totalPnl"]) - float(figures.get("unrealisedPnl", 0))
        assert float(figures["realisedPnl"]) == pytest.approx(realised, rel=0.01)
    days = [line for line in rows_of(statement) if line["type"] == "settlement"]
    assert sum(float(line["funding_received"]) for line in days) == pytest.approx(
        received, abs=1e-8
    )
    assert float(days[-1]["rate"]) == pytest.approx(0.2)


async def test_a_vault_deposits_change_is_no_withdrawal(client):
    deposit = {"marketId": 7, "humanCash": "1000", "mode": "execute"}
    used = Decimal((await client.call("add_liquidity", deposit))["cashIn"])

    for tool in ("get_statement", "export_history"):
        lines = rows_of(await client.call(tool))
        (move,) = (line for line in lines if line["type"] in ("vault_deposit", "vault_withdraw"))
        assert Decimal(move["size"]) == used + Decimal("0.1")  # With the entrance fee.
