"""get_events says what happened, once, whoever caused it and whether or not anything ran."""

import random
from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import Trade
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.default_world import WETH
from tests.events.scenes import (
    leave_no_spare_margin,
    liquidate_the_long,
    logged,
    protected_long,
    rest_best_bid,
)
from tests.support.faults.index import freeze_index, thaw_index
from tests.support.harness import exact
from tests.support.trading import close, impatient, limit, market  # noqa: F401

TRADES = ("fill", "stop_fired", "liquidation", "undone")


async def test_what_happened_while_nothing_ran(connect, sandbox):
    client = await connect()
    bid = await rest_best_bid(client, sandbox, "4", market_id=3)
    stop = await protected_long(client, sandbox)
    await connect.close(client)
    await sandbox.taker.order(3, "short", "1")
    await sandbox.move_rate(1, "0.0699")
    await sandbox.advance(days=10)

    client = await connect()
    opened, filled, fired = await logged(client, *TRADES)

    assert (opened["by"], opened["size"], opened["positionAfter"]) == ("caller", "10", "10")
    assert "Opened a long of 10 WETH" in opened["text"]
    assert filled["text"].startswith("A resting order filled. Opened a long of 1 WETH")
    assert (filled["by"], filled["actionId"], filled["fee"]) == ("caller", bid["actionId"], "0")
    (firing,) = await sandbox.events("ConditionalOrderExecuted")
    assert fired["text"].startswith("A stop-loss fired. Closed the long of 10 WETH")
    assert (fired["kind"], fired["actionId"]) == ("stop_fired", stop["actionId"])
    assert fired["apr"] == pytest.approx(Trade.unpack(firing.args["matched"]).rate / WAD, abs=1e-7)
    assert Decimal(fired["fee"]) == round(exact(firing.args["takerOtcFee"]), 8)
    assert Decimal(fired["realisedPnl"]) < -Decimal(fired["fee"])
    assert await logged(await connect(), *TRADES) == [opened, filled, fired]


async def test_a_liquidation_and_the_withdrawal_that_led_to_it(client, sandbox):
    await sandbox.owner.order(1, "long", "10")
    await leave_no_spare_margin(sandbox)
    await liquidate_the_long(sandbox)

    rows = await logged(client)

    taken = [
        exact(Trade.unpack(e.args["liqTrade"]).size) for e in await sandbox.events("Liquidate")
    ]
    lost = [row for row in rows if row["kind"] == "liquidation"]
    assert [Decimal(row["size"]) for row in lost] == taken != []
    assert Decimal(lost[-1]["positionAfter"]) == await sandbox.position(1)
    assert (lost[0]["by"], lost[0]["urgency"]) == ("nobody", "urgent")
    assert [row["by"] for row in rows if row["kind"] == "fill"] == ["wallet"]
    assert sum("A withdrawal of" in row["text"] for row in rows) == 1
    await sandbox.owner.send(sandbox.contracts.router("cancelVaultWithdrawal", WETH))
    assert "has been cancelled" in (await logged(client, "transfer"))[-1]["text"]


async def test_a_maturity_is_found_after_the_market_was_left(connect, sandbox):
    await sandbox.owner.order(1, "short", "2")
    await logged(client := await connect())
    await connect.close(client)
    maturity = (await sandbox.market(1)).maturity
    await sandbox.advance(maturity - await sandbox.now() + 86_400)
    await sandbox.owner.send(sandbox.contracts.router("enterExitMarkets", (True, False, [1])))

    for _ in range(2):
        (row,) = await logged(await connect(), "maturity")
        assert "The short of 2 WETH in BINANCE" in row["text"]


async def test_moves_of_cash_refusals_and_pages(client, sandbox):
    move = {"marketId": 1, "direction": "cross_to_isolated", "humanAmount": "1", "mode": "execute"}
    await client.call("cash_transfer", move)
    pools = (i for i, each in sandbox.world.markets.items() if each.amm and each.token_id == WETH)
    deposit = {"marketId": next(pools), "humanCash": "0.5", "mode": "execute"}
    await client.call("add_liquidity", deposit)
    await client.fail("close_position", close())
    await client.fail("close_position", close(market_id=3, mode="simulate"))

    rows = await logged(client)

    moved, added, refused = (row for row in rows if row["by"] == "caller")
    assert moved["text"] == "Moved 1 WETH into the isolated margin of market 1."
    assert "into the vault of" in added["text"]
    assert Decimal(added["fee"]) > 0
    assert (refused["kind"], refused["code"]) == ("refusal", "NO_POSITION")
    paged, token = [], None
    while token or not paged:
        page = await client.call("get_events", {"limit": 2, "resumeToken": token})
        paged, token = paged + page["items"], page.get("resumeToken")
    assert paged == rows[::-1]
    assert (await client.call("get_events", {"since": "2099-01-01"}))["items"] == []
    assert (await client.fail("get_events", {"resumeToken": "x"}))["code"] == "INVALID_PARAMS"


async def test_a_fill_that_boros_lists_late_is_announced_and_then_explained(client, sandbox):
    await rest_best_bid(client, sandbox, "4")
    await logged(client)
    await freeze_index(sandbox.ctx)
    await sandbox.taker.order(1, "short", "1")

    assert "may be missing" in str((await client.envelope("get_events"))["warnings"])
    await sandbox.advance(90)
    (warning,) = await logged(client, "warning", *TRADES)
    thaw_index(sandbox.ctx)

    assert "is now a long of 1 WETH" in warning["text"]
    assert [row["kind"] for row in await logged(client, "warning", *TRADES)] == ["fill"]


async def test_a_reorganised_fill_is_taken_back_and_its_successor_logged(client, sandbox):
    await rest_best_bid(client, sandbox, "4")
    before = await sandbox.snapshot()
    await sandbox.taker.order(1, "short", "1")
    (fill,) = await logged(client, *TRADES)
    await sandbox.reorg(before)

    (undone,) = await logged(client, *TRADES)
    await sandbox.taker.order(1, "short", "2")

    assert (undone["kind"], undone["isCorrection"], undone["urgency"]) == ("undone", True, "urgent")
    assert undone["number"] > fill["number"]
    assert [row.get("size") for row in await logged(client, *TRADES)] == [None, "2"]


async def test_our_own_fill_follows_its_action_out_of_the_chain(impatient, client, sandbox):  # noqa: F811
    before = await sandbox.snapshot()
    done = await client.call("place_order", market("1"))
    assert len(await logged(client, "fill")) == 1
    await sandbox.reorg(before)

    await client.envelope("get_action", {"actionId": done["actionId"]})

    (row,) = [row for row in await logged(client) if row.get("actionId") == done["actionId"]]
    assert row["kind"] in ("unknown", "refusal")
    assert row["isCorrection"]
    assert await logged(client, "fill") == []


async def test_an_unknown_outcome_becomes_the_fill_that_it_was(impatient, client, sandbox):  # noqa: F811
    sandbox.relay.hold_next()
    envelope = await client.envelope("place_order", market("1"))
    await sandbox.advance(60)
    (unknown,) = await logged(client, "unknown", *TRADES)
    assert (unknown["urgency"], unknown["actionId"]) == ("urgent", envelope["data"]["actionId"])

    await sandbox.relay.release()
    await logged(client)
    await client.call("get_action", {"actionId": unknown["actionId"], "waitSeconds": 10})

    (fill,) = await logged(client, "unknown", *TRADES)
    assert (fill["kind"], fill["by"], fill["isCorrection"]) == ("fill", "caller", True)


@pytest.mark.parametrize("seed", [1])
async def test_the_logged_trades_add_up_to_the_position(connect, sandbox, seed):
    dice, clients = random.Random(seed), [await connect(), await connect()]
    for step in range(14):
        client, side = dice.choice(clients), dice.choice(["long", "short"])
        size = f"{dice.randint(5, 30) / 10 + step / 1000:.3f}"
        match dice.randrange(4):
            case 0:
                await client.call("place_order", market(size, side))
            case 1:
                await sandbox.owner.order(1, side, size)
            case 2:
                await rest_best_bid(client, sandbox, size)
                await sandbox.taker.order(1, "short", "0.3")
                await client.call(
                    "cancel_orders", {"marketId": 1, "cancelAll": True, "mode": "execute"}
                )
            case 3:
                await sandbox.advance(hours=dice.choice([0.5, 9]))
        if dice.random() < 0.4:
            await logged(client)

    position = Decimal(0)
    for row in await logged(clients[0], *TRADES):
        position += Decimal(row["size"]) * (1 if row["side"] == "long" else -1)
        assert Decimal(row["positionAfter"]) == position
    assert position == await sandbox.position(1) != 0


@pytest.mark.parametrize("sees_them_rest", [True, False])
async def test_two_fills_that_cancel_out_while_a_runner_sleeps(
    client, runner, sandbox, sees_them_rest
):
    async def look():
        await runner.app.events.keep_up(sandbox.root, await runner.app.pictures.read(sandbox.root))

    for market_id in (1, 4):
        await client.call("place_order", market("1", market_id=market_id))
    await look()
    await client.call("place_order", limit("1", "0.079"))
    await client.call("place_order", limit("1", "0.081", "short"))
    if sees_them_rest:
        await look()
    for rate in ("0.0785", "0.0815"):
        await sandbox.move_rate(1, rate)
    await sandbox.advance(hours=8)

    await look()

    assert [event.size for event in runner.events("fill") if event.order_id] == [WAD, -WAD]


async def test_a_liquidations_penalty_is_the_same_in_every_report(client, sandbox):
    await sandbox.owner.order(1, "long", "10")
    await leave_no_spare_margin(sandbox)
    apr = exact((await sandbox.account()).position(1).liquidation_rate) - Decimal("0.001")
    await sandbox.move_rate(1, apr)
    before = (await sandbox.account()).equity
    sandbox.running.automatic = True
    await sandbox.advance(1)
    sandbox.running.automatic = False
    lost = (before - (await sandbox.account()).equity) / WAD

    events = await logged(client, "liquidation")
    fills = (await client.call("get_transaction_history"))["items"]
    (books,) = (await client.call("explain_pnl"))["byMarket"]
    statement = await client.call("get_statement")

    assert sum(float(row["penalty"]) for row in events) == pytest.approx(lost, rel=1e-3)
    assert ("holds a penalty of" in events[0]["text"], "Fee 0" in events[0]["text"]) == (
        True,
        False,
    )
    assert [row.get("isLiquidation") for row in fills] == [True] * len(events) + [None]
    assert fills[0]["liquidationPenalty"] == events[-1]["penalty"]
    assert (books["liquidations"], books["trades"]) == (len(events), len(events) + 1)
    assert float(books["liquidationPenalties"]) == pytest.approx(lost, rel=1e-3)
    assert Decimal(statement["totalUsd"]["liquidationPenalties"]) > 0
    trades = sum(float(row["realisedPnl"]) for row in await logged(client, *TRADES))
    assert trades == pytest.approx(float(books["realisedTrades"]), abs=1e-7)


async def test_events_can_be_narrowed_by_kind_and_urgency(client, sandbox):
    await rest_best_bid(client, sandbox, "4")
    await sandbox.taker.order(1, "short", "1")
    await client.call("place_order", market("1"))

    async def kinds(**filters):
        return [row["kind"] for row in (await client.call("get_events", filters))["items"]]

    assert await kinds(kind="fill, order") == ["fill", "fill", "order"]
    assert await kinds(kind="order", limit=1) == ["order"]
    assert await kinds(minUrgency="urgent") == ["fill"]
    assert await kinds(minUrgency="notice", kind="order") == []
    assert "stop_fired" in (await client.fail("get_events", {"kind": "fills"}))["hint"]


async def test_orders_that_nobody_reads_about_leave_no_backlog(client, runner, monkeypatch):
    monkeypatch.setattr("boros_mcp.tools.framework.news._MOST_UNLOGGED", 2)

    for size in ("0.1", "0.2", "0.3"):
        await client.call("place_order", market(size))

    assert len(runner.events("fill")) == 3
