"""Orders, closes, cancels and batches, checked against the chain."""

import json
from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import MarketStatus, Trade
from boros_mcp.protocol.units import WAD, amount_text, to_raw
from boros_mcp.sandbox.default_world import USDT
from tests.support.trading import close, entry, last_request, limit, market, preview_id


@pytest.mark.parametrize(("market_id", "size"), [(1, "30"), (3, "30"), (7, "40000")])
@pytest.mark.parametrize("side", ["long", "short"])
async def test_preview_and_outcome_equal_the_chain(client, sandbox, market_id, size, side):
    order = market(size, side, market_id, mode="simulate")
    preview = await client.call("place_order", order)
    assert not sandbox.relay.submissions
    assert len(json.dumps(preview, separators=(",", ":"))) < 1500

    outcome = await client.call("confirm_action", {"previewId": preview["previewId"]})

    (event,) = await sandbox.events("SingleOrderExecuted")
    trade, fee = Trade.unpack(event.args["matched"]), amount_text(event.args["takerOtcFee"])
    for data in (preview, outcome):
        assert data["filledSize"] == amount_text(abs(trade.size)) == size
        assert data["averageApr"] == round(trade.cost / trade.size, 8)
        assert data["fee"] == fee
    account = await sandbox.account(sandbox.world.markets[market_id].token_id)
    assert outcome["healthAfter"] == pytest.approx(account.health / WAD, rel=1e-3)
    assert outcome["txHash"] == event.tx_hash
    assert (event.args["ammId"] != 0) is (market_id != 1)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("place_order", market("0.7")),
        ("place_order", market("0.2", "short")),
        ("place_order", limit()),
        ("cancel_orders", {"marketId": 1, "cancelAll": True}),
        ("close_position", close(size="0.1")),
        ("place_orders", {"entries": [entry(tif="ALO", rate=f"0.07{n:02}") for n in range(70)]}),
    ],
)
async def test_a_warm_action_takes_three_round_trips(connect, sandbox, proxy, tool, arguments):
    client = await connect(**proxy.env)
    await client.call("place_order", limit("0.1", "0.06"))
    await client.call("place_order", market("1"))
    proxy.reset()

    await client.call(tool, arguments)

    assert (proxy.round_trips_before_relay, len(proxy.trips), proxy.compute_units) == (1, 3, 5)


@pytest.mark.parametrize("market_id", [1, 3])
async def test_the_first_order_of_a_process_takes_one_more(connect, proxy, market_id):
    proxy.delay = 0.05
    client = await connect(**proxy.env)

    await client.call("place_order", market(market_id=market_id))

    assert proxy.round_trips_before_relay == 2


async def test_remembered_facts_are_never_signed_unchecked(client, sandbox):
    await client.call("place_order", market(mode="simulate"))
    await sandbox.move_rate(1, "0.06")
    await sandbox.owner.order(1, "long", "1")

    await client.call("place_order", market())

    request = last_request(sandbox)
    assert request["desiredMatchRate"] == pytest.approx(to_raw("0.065"), abs=to_raw("0.001"))
    assert not request["enterMarket"]


async def test_a_limit_order_rests_and_is_cancelled(client, sandbox):
    placed = await client.call("place_order", limit("2"))
    (resting,) = await sandbox.open_orders(1)
    assert (placed["orderIds"], placed["restingSize"]) == ([str(resting.id)], "2")

    cancelled = await client.call("cancel_orders", {"marketId": 1, "orderIds": placed["orderIds"]})

    assert cancelled["cancelledOrderIds"] == placed["orderIds"]
    assert await sandbox.open_orders(1) == []


async def test_an_order_that_fills_just_before_its_cancel_is_not_called_cancelled(client, sandbox):
    placed = await client.call("place_order", limit("1", "0.08"))
    sandbox.relay.before_next_broadcast(lambda: sandbox.taker.order(1, "short", "1"))

    outcome = await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})

    assert (outcome["cancelledCount"], outcome["filledBeforeCancel"]) == (0, placed["orderIds"])


@pytest.mark.fault("R1")
async def test_a_rounded_order_id_cancels_nothing(client, sandbox):
    first, second = [
        (await client.call("place_order", limit(size)))["orderIds"][0] for size in ("1", "2")
    ]
    rounded = int(f"{float(second):.0f}") + 1000

    as_number = await client.fail("cancel_orders", {"marketId": 1, "orderIds": [rounded]})
    as_text = await client.fail("cancel_orders", {"marketId": 1, "orderIds": [str(rounded)]})
    mixed = await client.call("cancel_orders", {"marketId": 1, "orderIds": [second, str(rounded)]})

    assert "string" in as_number["message"]
    assert as_text["code"] == "ORDER_NOT_FOUND"
    assert (mixed["cancelledOrderIds"], mixed["skippedStaleIds"]) == ([second], [str(rounded)])
    assert [str(order.id) for order in await sandbox.open_orders(1)] == [first]


@pytest.mark.fault("R2")
@pytest.mark.parametrize(
    ("market_id", "size", "expected"),
    [
        (1, "$50", ("0.02", "WETH", "50")),
        (5, "30 YU", ("30", "USDT0", "30")),
        (1, "2 eth", ("2", "WETH", "5000")),
    ],
)
async def test_sizes_show_yu_token_and_dollars(client, market_id, size, expected):
    preview = await client.call("place_order", market(size, market_id=market_id, mode="simulate"))

    assert (preview["size"], preview["collateral"], preview["sizeUsd"]) == expected


async def test_a_size_in_the_underlying_is_not_taken_for_yu(client):
    error = await client.fail("place_order", market("2 BTC", market_id=5))

    assert (error["code"], error["details"]["collateral"]) == ("INVALID_PARAMS", "USDT0")


@pytest.mark.fault("R3")
async def test_a_partial_fill_reports_what_was_dropped(client, sandbox):
    await sandbox.maker.cancel_all(1)
    await sandbox.maker.order(1, "short", "4", "0.081")

    outcome = await client.call("place_order", market("10", timeInForce="IOC"))

    assert (outcome["filledSize"], outcome["cancelledSize"]) == ("4", "6")
    assert await sandbox.position(1) == 4


async def test_an_order_that_lands_and_fills_nothing_is_no_success(client, sandbox):
    sandbox.relay.before_next_broadcast(lambda: sandbox.maker.cancel_all(1))

    reply = await client.envelope("place_order", market(timeInForce="IOC"))

    assert (reply["error"]["code"], reply["data"]["filledSize"]) == ("NO_FILL", "0")


@pytest.mark.fault("R9")
async def test_a_full_close_leaves_no_dust(client, sandbox):
    await sandbox.owner.order(1, "short", "13.006825273831940097")

    await client.call("close_position", close("short"))

    order = last_request(sandbox, 0)["order"]
    assert (order["side"], order["size"]) == (0, 13006825273831940097)
    assert await sandbox.position(1) == 0


@pytest.mark.fault("R8")
async def test_isolated_margin_is_funded_traded_and_emptied(client, sandbox):
    move = {"marketId": 6, "direction": "cross_to_isolated", "mode": "execute"}
    order = market("1000", market_id=6)
    barred = await client.fail("place_order", order | {"marginMode": "cross"})
    assert barred["hint"] == "Use marginMode isolated."
    assert "cash_transfer" in (await client.fail("place_order", order))["hint"]

    await client.call("cash_transfer", move | {"humanAmount": 0.01})
    assert last_request(sandbox)["signedAmount"] == 10**16
    await client.call("cash_transfer", move | {"amount": str(100 * WAD)})
    await client.call("place_order", order)
    sweep = move | {"direction": "isolated_to_cross", "all": True}
    assert "no position" in (await client.fail("cash_transfer", sweep))["message"]
    await client.call("close_position", close(market_id=6, marginMode="isolated"))
    await client.call("cash_transfer", sweep)

    assert (await sandbox.position(6), await sandbox.cash(USDT, 6)) == (0, 0)


async def test_gas_is_paid_in_18_decimals_whatever_the_token(client, sandbox):
    await sandbox.set_gas_balance(0)

    outcome = await client.call("pay_gas", {"amount": "$2", "marketId": 5})

    assert last_request(sandbox)["amount"] == 2 * WAD
    assert outcome["creditUsd"] == "2"
    assert await sandbox.gas_balance() == pytest.approx(2, abs=0.05)


async def test_a_ladder_is_replaced_in_one_call(client, sandbox):
    def ladder(*ticks):
        orders = {"side": "long", "sizes": ["1", "2"], "limitTicks": ticks, "timeInForce": "ALO"}
        bulk = {"marketId": 1, "orders": orders, "cancelData": {"isAll": True, "isStrict": False}}
        return {"entries": [{"kind": "bulk", "cross": True, "bulks": [bulk]}]}

    first = await client.call("place_orders", ladder(700, 710))
    second = await client.call("place_orders", ladder(720, 730))

    assert sorted(second["cancelledOrderIds"]) == sorted(first["orderIds"])
    assert sorted(second["orderIds"]) == sorted(str(o.id) for o in await sandbox.open_orders(1))
    assert second["restingSize"] == "3"


async def test_two_previews_of_a_new_market_can_both_be_confirmed(client, sandbox):
    previews = [await preview_id(client, "place_order", market(size)) for size in ("1", "2")]

    for preview in previews:
        await client.call("confirm_action", preview)

    assert await sandbox.position(1) == 3


async def test_markets_are_entered_and_left(client, sandbox):
    await client.call("enter_exit_markets", {"action": "enter", "marketIds": [1, 4, 5]})
    await client.call("enter_exit_markets", {"action": "exit", "marketIds": "4, 3"})

    assert list((await sandbox.account()).positions) == [1]
    assert list((await sandbox.account(USDT)).positions) == [5]


@pytest.mark.parametrize(("market_id", "cash"), [(3, "0.2"), (7, "500")])
async def test_liquidity_goes_in_and_out_with_derived_minimums(client, sandbox, market_id, cash):
    token_id = sandbox.world.markets[market_id].token_id
    before = await sandbox.cash(token_id)
    preview = await client.call("add_liquidity", {"marketId": market_id, "humanCash": cash})

    added = await client.call("confirm_action", {"previewId": preview["previewId"]})
    minimum = last_request(sandbox, 1)["minLpOut"]
    removal = {"marketId": market_id, "all": True, "mode": "execute"}
    removed = await client.call("remove_liquidity", removal)

    (minted,) = await sandbox.events("AddLiquiditySingleCashToAmm")
    assert preview["lpOut"] == added["lpOut"] == amount_text(minted.args["netLpOut"])
    assert removed["lpRemoved"] == added["lpOut"]
    assert minimum == pytest.approx(0.99 * minted.args["netLpOut"])
    (entered,) = await sandbox.events("EnterMarket")
    spent = Decimal(added["cashIn"]) + Decimal(amount_text(entered.args["entranceFee"]))
    assert await sandbox.cash(token_id) == before - spent + Decimal(removed["cashOut"])


@pytest.mark.newcomer
async def test_anyone_gets_a_quote_of_any_size(client, sandbox):
    order = {"market": "hype", "side": "long", "size": "$300k", "orderType": "market"}

    quote = await client.call("simulate_place_order", order)

    left, cost = 300_000 * WAD, 0
    for rate, size in (await sandbox.market(6)).asks:
        cost, left = cost + min(size, left) * rate, left - min(size, left)
    assert quote["averageApr"] == pytest.approx(cost / 300_000 / WAD**2, abs=1e-8)
    assert "healthAfter" not in quote


@pytest.mark.parametrize(
    ("order", "code"),
    [
        (market(market_id=99), "MARKET_NOT_FOUND"),
        (market("30", slippage=0.0001), "NO_FILL"),
        (limit(apr="0.0804", timeInForce="ALO"), "WOULD_CROSS"),
        (limit(apr="0.0804", timeInForce="SOFT_ALO"), "WOULD_CROSS"),
        (limit(apr="0.07", timeInForce="IOC"), "NO_FILL"),
        (market(timeInForce="GTC"), "INVALID_PARAMS"),
        (market(orderType="limit"), "INVALID_PARAMS"),
        (limit("50000", "0.07"), "INSUFFICIENT_MARGIN"),
    ],
)
async def test_an_order_that_cannot_work_signs_nothing(client, sandbox, order, code):
    assert (await client.fail("place_order", order))["code"] == code
    assert not sandbox.relay.submissions


async def test_a_close_only_market_still_closes(client, sandbox):
    await client.call("place_order", market())
    await sandbox.set_status(1, MarketStatus.CLOSE_ONLY)

    assert (await client.fail("place_order", market("1")))["code"] == "MARKET_HALTED"
    await client.call("close_position", close())
    assert await sandbox.position(1) == 0


@pytest.mark.parametrize("size", ["100", "50000"])
async def test_the_margin_that_a_refusal_names_is_enough(client, size):
    order = market(size, market_id=6, marginMode="isolated")
    needed = (await client.fail("place_order", order))["details"]["marginRequired"]
    transfer = {"marketId": 6, "direction": "cross_to_isolated", "humanAmount": needed}

    await client.call("cash_transfer", transfer | {"mode": "execute"})

    assert (await client.call("place_order", order | {"mode": "simulate"}))["filledSize"] == size


async def test_a_close_shows_what_it_costs_in_equity(client, sandbox):
    await sandbox.owner.order(1, "long", "100")
    await sandbox.advance(600)
    before = (await sandbox.account()).equity

    preview = await client.call("close_position", close(mode="simulate"))
    await client.call("confirm_action", {"previewId": preview["previewId"]})

    lost = (before - (await sandbox.account()).equity) / 10**18
    assert float(preview["costAgainstMark"]) == pytest.approx(lost, abs=1e-7)
    assert lost > 2 * float(preview["fee"])


async def test_a_ladder_that_enters_a_market_shows_the_fee(client):
    orders = {"side": "long", "sizes": ["1"], "limitTicks": [600], "timeInForce": "ALO"}
    ladder = {"entries": [{"bulks": [{"marketId": 1, "orders": orders}]}], "mode": "simulate"}

    assert (await client.call("place_orders", ladder))["entranceFees"][0].endswith(" WETH")
