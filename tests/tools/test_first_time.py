"""Calls as a model makes them at its first attempt, and refusals that lead to the second."""

from decimal import Decimal

import pytest

from boros_mcp.sandbox.default_world import USDT
from tests.events.scenes import logged
from tests.support.harness import exact
from tests.support.trading import limit, market

CLOSE = {"marketId": 1, "mode": "execute"}
ISOLATE = {"direction": "cross_to_isolated", "mode": "execute"}


@pytest.mark.parametrize(("side", "left"), [("long", 2), ("short", -2)])
async def test_a_close_needs_no_side_and_its_retry_gets_the_first_outcome(
    client, sandbox, side, left
):
    await client.call("place_order", market("3", side))

    for arguments, position in ((CLOSE | {"size": "1"}, left), (CLOSE, 0)):
        first = await client.call("close_position", arguments)
        retry = await client.call("close_position", arguments)
        assert (retry["actionId"], retry["duplicate"]) == (first["actionId"], True)
        assert await sandbox.position(1) == position

    refusal = await client.fail("close_position", CLOSE | {"marketId": 3})
    assert refusal["code"] == "NO_POSITION"
    assert refusal["message"].startswith("There is no position in market 3.")


async def test_a_late_retry_by_id_does_not_close_the_next_position(client, sandbox):
    await client.call("place_order", market("3"))
    first = await client.call("close_position", CLOSE | {"clientOrderId": "out"})
    await client.call("place_order", market("2", "short"))

    retry = await client.envelope("close_position", CLOSE | {"clientOrderId": "out"})

    assert first["actionId"] in str(retry)
    assert await sandbox.position(1) == -2


async def test_a_close_finds_the_margin_account_and_asks_where_there_are_two(client, sandbox):
    await client.call("cash_transfer", ISOLATE | {"marketId": 1, "humanAmount": "1"})
    await client.call("place_order", market("2", "short", marginMode="isolated"))
    alone = await client.call("close_position", {"marketId": 1})
    assert (alone["marginMode"], alone["side"], alone["size"]) == ("isolated", "long", "2")
    await client.call("place_order", market("3"))

    refusal = await client.fail("close_position", CLOSE)

    assert "a long under cross margin and a short under isolated" in refusal["message"]
    closed = await client.call("close_position", CLOSE | {"marginMode": "cross"})
    assert (closed["side"], closed["filledSize"], await sandbox.position(1)) == ("short", "3", -2)


@pytest.mark.parametrize(
    ("order", "margin"), [(market(None), "$250"), (limit(None, "0.095", "short"), "0.1 ETH")]
)
async def test_an_order_is_sized_by_the_margin_that_it_takes(client, sandbox, order, margin):
    order = order | {"margin": margin, "clientOrderId": "once"}
    first = await client.call("place_order", order)

    taken = exact((await sandbox.account()).initial_margin)
    assert Decimal("0.099") < taken < Decimal("0.101")
    await sandbox.move_rate(1, "0.083")
    retry = await client.call("place_order", order)
    assert retry["actionId"] == first["actionId"]


async def test_size_and_margin_exclude_each_other(client):
    quote = {"marketId": 1, "side": "long", "orderType": "market"}
    quoted = await client.call("simulate_place_order", quote | {"margin": "0.1"})
    assert Decimal(quoted["marginRequired"]) == pytest.approx(Decimal("0.1"))
    for given, words in (
        ({}, "size or margin"),
        ({"size": "1", "margin": "1"}, "size or margin"),
        ({"margin": "100 USDT"}, "is not the collateral of market 1. That is WETH"),
    ):
        assert words in (await client.fail("place_order", quote | given))["message"]


async def test_a_refusal_names_its_market_and_token(client):
    await client.call("place_order", market("1"))
    vault = {"marketId": 7, "humanCash": "60000"}
    refused = [
        ("place_order", market("30000"), "WETH", "timeInForce IOC"),
        ("place_order", limit("1", "0.085", timeInForce="ALO"), "WETH", "Move the limit"),
        ("close_position", CLOSE | {"size": "2"}, "WETH", "Close at most 1"),
        ("cash_transfer", ISOLATE | {"marketId": 6, "humanAmount": "9e5"}, "USDT0", "smaller"),
        ("add_liquidity", vault, "USDT0", "add USDT0 with deposit"),
    ]
    for tool, arguments, token, step in refused:
        error = await client.fail(tool, arguments)
        assert f"market {arguments['marketId']}" in error["message"], error
        assert token in error["message"] and step in error["hint"], error


async def test_the_hint_of_an_unfunded_isolated_order_is_the_call_that_funds_it(client, sandbox):
    order = market("5000", market_id=6)

    error = await client.fail("place_order", order)

    assert "isolated account has 0 USDT0 free" in error["message"]
    assert "cash_transfer, giving marketId 6 and direction cross_to_isolated" in error["hint"]
    amount = round(Decimal(error["details"]["marginRequired"]) * 2)
    await client.call("cash_transfer", ISOLATE | {"marketId": 6, "humanAmount": amount})
    await client.call("place_order", order)
    assert exact((await sandbox.account(USDT, 6)).position(6).size) == 5000


async def test_a_roll_and_a_trim_preview_the_pnl_that_the_log_then_has(client, sandbox):
    await client.call("place_order", market("10", market_id=4))
    await sandbox.move_rate(4, "0.08")
    perp = {"venue": "Binance", "coin": "ETH", "side": "long", "size": "6"}

    for tool, arguments in (("plan_hedge", perp), ("roll_position", {"marketId": 4})):
        plan = await client.call(tool, arguments)
        await client.call("confirm_action", {"previewId": plan["previewId"]})

        closed = [row for row in await logged(client, "fill") if row["marketId"] == 4][-1]
        previewed = Decimal(plan["preview"]["realisedPnl"])
        assert previewed == pytest.approx(Decimal(closed["realisedPnl"]), abs=Decimal("1e-6"))
