"""Stop-loss and take-profit orders, from the request to the trade on the chain."""

import asyncio
import json
from decimal import Decimal

import pytest

from boros_mcp.execution.stops import sender
from boros_mcp.protocol.ids import Trade
from boros_mcp.protocol.units import WAD, YEAR
from boros_mcp.sandbox.default_world import USDT
from tests.support.stops import give_api_key, stops_at_boros

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07}
TARGET = {"marketId": 1, "type": "take_profit", "stopApr": 0.09}
CLOSE = {"marketId": 1, "side": "long", "mode": "execute"}
PLACE = "/v1/stop-orders/place"


@pytest.fixture(autouse=True)
def _read_back_at_once(monkeypatch):
    monkeypatch.setattr(sender, "_READ_BACK_PAUSES", (0,))


@pytest.fixture
async def long(client, sandbox):
    """A long of 10 in market 1, and an API key."""
    await sandbox.owner.order(1, "long", "10")
    return await give_api_key(sandbox, client)


def sent(sandbox, path=PLACE):
    return [json.loads(body) for each, body in sandbox.api.requests if each == path]


async def listed(client, **arguments):
    rows = (await client.call("get_orders", arguments))["items"]
    return [(row["orderType"], row["status"]) for row in rows]


@pytest.mark.parametrize(
    ("market_id", "side", "size", "kind", "trigger", "near", "past"),
    [
        (1, "long", "10", "stop_loss", "0.07", "0.072", "0.069"),
        (1, "short", "10", "stop_loss", "0.09", "0.088", "0.091"),
        (3, "long", "10", "take_profit", "0.115", "0.113", "0.116"),
        (6, "short", "900", "take_profit", "0.13", "0.132", "0.129"),
        (7, "long", "900", "stop_loss", "-0.035", "-0.033", "-0.036"),
    ],
)
async def test_a_stop_closes_the_position_once_its_trigger_is_passed(
    client, sandbox, market_id, side, size, kind, trigger, near, past
):
    await give_api_key(sandbox, client)
    await sandbox.owner.deposit(USDT, "100", 6)
    await sandbox.owner.order(market_id, side, size)

    asked = {"marketId": market_id, "type": kind, "stopApr": trigger}
    placed = await client.call("place_stop_order", asked)
    await sandbox.move_rate(market_id, near)
    assert abs(await sandbox.position(market_id)) == Decimal(size)
    assert await listed(client) == [(kind, "pending")]
    await sandbox.move_rate(market_id, past)

    (event,) = await sandbox.events("ConditionalOrderExecuted")
    assert (placed["status"], placed["stopApr"]) == ("succeeded", float(trigger))
    assert "0x" + event.args["orderHash"].hex() == placed["orderId"]
    assert await sandbox.position(market_id) == 0
    assert await listed(client, isActive=False, orderType=[2, 3]) == [(kind, "filled")]


@pytest.mark.fault("F25")
async def test_a_stop_never_reverses_a_position_that_has_shrunk(client, sandbox, long):
    await client.call("place_stop_order", STOP | {"size": "8"})
    await sandbox.owner.order(1, "short", "7")
    await sandbox.move_rate(1, "0.069")

    (event,) = await sandbox.events("ConditionalOrderExecuted")
    assert Trade.unpack(event.args["matched"]).size == -3 * WAD
    assert await sandbox.position(1) == 0


async def test_a_loss_becomes_the_trigger_that_gives_it(client, sandbox, long):
    asked = {"marketId": 1, "type": "Stop-Loss", "pnl": "0.05", "mode": "simulate"}

    preview = await client.call("place_stop_order", asked)

    years = (await sandbox.market(1)).time_to_maturity / YEAR
    (fill,) = await sandbox.events("MarketOrdersFilled")
    entry = Trade.unpack(fill.args["totalTrade"]).rate / WAD
    assert preview["stopApr"] == pytest.approx(entry - 0.05 / (10 * years), abs=1e-6)
    assert float(preview["pnlAtTrigger"]) == pytest.approx(-0.05, abs=1e-5)
    assert "no price protection" in preview["note"]
    assert stops_at_boros(sandbox) == {}


@pytest.mark.fault("F21")
async def test_a_preview_is_placed_once_from_two_processes(client, connect, sandbox, long):
    preview = await client.call("place_stop_order", STOP | {"mode": "simulate"})
    confirming = {"previewId": preview["previewId"]}

    outcomes = await asyncio.gather(
        *(each.call("confirm_action", confirming) for each in (client, await connect()))
    )
    audited = await client.call("get_action", {"actionId": outcomes[0]["actionId"]})

    assert outcomes[0]["actionId"] == outcomes[1]["actionId"]
    assert stops_at_boros(sandbox) == {outcomes[0]["orderId"]: "pending"}
    assert audited["audit"]["asked"]["tool"] == "place_stop_order"
    assert sent(sandbox)[0]["placeSignature"] not in json.dumps([outcomes, audited])


@pytest.mark.fault("F20")
@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda sandbox: sandbox.advance(601), "PREVIEW_EXPIRED"),
        (lambda sandbox: sandbox.owner.order(1, "short", "25"), "NO_POSITION"),
        (lambda sandbox: sandbox.move_rate(1, "0.069"), "INVALID_PARAMS"),
    ],
)
async def test_a_preview_is_checked_again(client, sandbox, long, change, code):
    preview = await client.call("place_stop_order", STOP | {"mode": "simulate"})
    await change(sandbox)

    error = await client.fail("confirm_action", {"previewId": preview["previewId"]})

    assert error["code"] == code
    assert sent(sandbox) == []


@pytest.mark.fault("F25")
@pytest.mark.parametrize(
    ("asked", "says"),
    [
        (STOP | {"stopApr": 0.085}, "met already"),
        (TARGET | {"stopApr": 0.075}, "met already"),
        (STOP | {"size": "10.000000000000000001"}, "exceeds the position of 10"),
        (STOP | {"marketId": 2}, "no position"),
        (STOP | {"marginMode": "isolated"}, "no position"),
        (STOP | {"marketId": 6, "stopApr": 0.5}, "liquidated at"),
        (STOP | {"marketId": 99}, "no market"),
    ],
)
async def test_a_stop_that_would_not_protect_is_refused(client, sandbox, long, asked, says):
    await sandbox.owner.deposit(USDT, "100", 6)
    await sandbox.owner.order(6, "short", "5000")

    error = await client.fail("place_stop_order", asked)

    assert error["message"].startswith("The position is not protected")
    assert says in error["message"]
    assert sent(sandbox) == []


@pytest.mark.fault("F24")
async def test_a_trigger_of_7_is_not_700_percent(client, long):
    assert "0.07" in (await client.fail("place_stop_order", TARGET | {"stopApr": 7}))["message"]


@pytest.mark.fault("F11")
@pytest.mark.parametrize(
    "lie",
    [
        {"account": "0x" + "11" * 21},
        {"cross": False},
        {"marketId": 4},
        {"side": 0},
        {"tif": 0},
        {"size": "1"},
        {"tick": 0},
        {"reduceOnly": False},
        {"expiry": "1"},
    ],
    ids=lambda lie: next(iter(lie)),
)
async def test_no_field_that_the_api_changed_is_signed(client, sandbox, long, lie):
    sandbox.api.rewrite("/v1/stop-orders/prepare", lambda reply: reply["req"].update(lie))

    error = await client.fail("place_stop_order", STOP)

    assert error["code"] == "API_MISMATCH"
    assert f"another {next(iter(lie))} than" in error["message"]
    assert sent(sandbox) == []


@pytest.mark.fault("F11")
async def test_an_order_stored_with_another_trigger_is_cancelled(client, sandbox, long):
    def lower(reply):
        condition = reply["offchainCondition"]
        reply["offchainCondition"] = f"{condition[:66]}{int(0.0695 * WAD):064x}"

    sandbox.api.rewrite("/v1/stop-orders/prepare", lower)

    envelope = await client.envelope("place_stop_order", STOP)

    assert (envelope["data"]["status"], envelope["error"]["code"]) == ("failed", "API_MISMATCH")
    assert envelope["error"]["message"].startswith("The position is not protected")
    assert stops_at_boros(sandbox) == {envelope["data"]["orderId"]: "cancelled"}


@pytest.mark.fault("F1")
async def test_a_lost_reply_is_settled_by_reading_the_order_back(client, sandbox, long):
    sandbox.api.drop(PLACE, after=True)

    placed = await client.call("place_stop_order", STOP)

    assert stops_at_boros(sandbox) == {placed["orderId"]: "pending"}


async def test_a_read_whose_reply_is_lost_is_repeated_with_a_new_token(client, sandbox, long):
    sandbox.api.drop("/v1/stop-orders/detail", times=1, after=True)

    await client.call("place_stop_order", STOP)

    assert 401 not in [exchange.status for exchange in sandbox.api.exchanges]


@pytest.mark.fault("F1")
async def test_a_stop_or_its_cancel_that_is_cut_off_is_sent_again(client, sandbox, long):
    sandbox.api.drop(PLACE, times=1)
    placed = await client.call("place_stop_order", STOP)
    assert stops_at_boros(sandbox) == {placed["orderId"]: "pending"}
    assert len({body["placeSignature"] for body in sent(sandbox)}) == 1

    sandbox.api.drop("/v1/stop-orders/cancel", times=1)
    cancelled = await client.call("cancel_stop_orders", {"orderIds": [placed["orderId"]]})
    assert cancelled["cancelledOrderIds"] == [placed["orderId"]]
    assert stops_at_boros(sandbox) == {placed["orderId"]: "cancelled"}


@pytest.mark.fault("F1")
async def test_a_refused_resend_does_not_call_an_unlisted_stop_failed(client, sandbox, long):
    sandbox.api.drop(PLACE, times=1)
    sandbox.api.fail(PLACE, status=400)
    sandbox.api.fail("/v1/stop-orders/detail", status=404)

    lost = await client.envelope("place_stop_order", STOP)

    assert (len(sent(sandbox)), lost["data"]["status"]) == (2, "unknown")


@pytest.mark.fault("F22")
async def test_repeating_an_unknown_or_live_stop_signs_nothing_new(client, sandbox, long):
    sandbox.api.fail(PLACE, status=502, times=2)

    lost = await client.envelope("place_stop_order", STOP)
    retry = await client.call("place_stop_order", STOP)
    again = await client.call("place_stop_order", STOP)

    assert (lost["data"]["status"], lost["error"]["code"]) == ("unknown", "OUTCOME_UNKNOWN")
    assert lost["data"]["actionId"] == retry["actionId"] == again["actionId"]
    assert again["duplicate"]
    assert len({body["placeSignature"] for body in sent(sandbox)}) == 1
    assert list(stops_at_boros(sandbox).values()) == ["pending"]


@pytest.mark.fault("F22")
async def test_a_throttled_repeat_does_not_call_an_unlisted_stop_failed(client, sandbox, long):
    sandbox.api.fail("/v1/stop-orders/detail", status=404)
    lost = (await client.envelope("place_stop_order", STOP))["data"]
    sandbox.api.throttle(PLACE)

    retry = (await client.envelope("place_stop_order", STOP))["data"]

    assert list(stops_at_boros(sandbox).values()) == ["pending"]
    assert (retry["actionId"], retry["status"]) == (lost["actionId"], "unknown")


async def test_a_stop_that_lapses_before_maturity_says_so(client, sandbox, long):
    assert "warnings" not in await client.envelope("place_stop_order", TARGET)
    soon = str(await sandbox.now() + 3600)
    sandbox.api.rewrite("/v1/stop-orders/prepare", lambda reply: reply["req"].update(expiry=soon))

    placed = await client.envelope("place_stop_order", STOP)

    assert placed["data"]["status"] == "succeeded"
    assert placed["data"]["expiresAt"] in placed["warnings"][0]


async def test_get_action_settles_a_stop_that_could_not_be_read_back(client, sandbox, long):
    sandbox.api.fail("/v1/stop-orders/detail", status=404)
    lost = (await client.envelope("place_stop_order", STOP))["data"]
    sandbox.clear_faults()

    settled = await client.call("get_action", {"actionId": lost["actionId"]})

    assert (lost["status"], settled["status"]) == ("unknown", "succeeded")


async def test_only_live_stops_are_reported_as_cancelled(client, sandbox, long):
    await sandbox.owner.order(4, "long", "1")
    asked = (STOP, TARGET, STOP | {"marketId": 4, "stopApr": 0.05})
    stop, target, elsewhere = [(await client.call("place_stop_order", a))["orderId"] for a in asked]
    stranger = "0x" + "ab" * 32

    one = await client.call("cancel_stop_orders", {"orderIds": [stop.upper(), stranger]})
    preview = await client.call(
        "cancel_stop_orders", {"cancelAll": True, "marketId": 1, "mode": "simulate"}
    )
    rest = await client.call("confirm_action", {"previewId": preview["previewId"]})
    none = await client.fail("cancel_stop_orders", {"orderIds": [stop]})
    await sandbox.move_rate(1, "0.069")

    assert (one["cancelledOrderIds"], one["notLive"]) == ([stop], [stranger])
    assert rest["cancelledOrderIds"] == [target]
    assert none["code"] == "ORDER_NOT_FOUND"
    assert stops_at_boros(sandbox) == {stop: "cancelled", target: "cancelled", elsewhere: "pending"}
    assert await sandbox.position(1) == 10


async def test_more_than_fifty_stops_are_cancelled_and_paged(client, sandbox, long):
    for step in range(51):
        await client.call("place_stop_order", STOP | {"stopApr": f"0.06{step:02}"})

    cancelled = await client.call("cancel_stop_orders", {"cancelAll": True})
    kinds, token = [], None
    while token or not kinds:
        found = await client.call("get_orders", {"isActive": False, "resumeToken": token})
        kinds += [row["orderType"] for row in found["items"]]
        token = found.get("resumeToken")

    assert len(cancelled["cancelledOrderIds"]) == 51
    assert set(stops_at_boros(sandbox).values()) == {"cancelled"}
    assert kinds == ["market", *51 * ["stop_loss"]]


@pytest.mark.fault("F25")
async def test_stops_are_placed_and_cancelled_with_every_budget_at_zero(client, sandbox, long):
    budgets = (
        "order_margin",
        "order_notional",
        "daily_notional",
        "daily_cost",
        "orders_per_minute",
    )
    (await client.backend.app()).profile.policy.tighten(dict.fromkeys(budgets, 0))
    opening = {"marketId": 1, "side": "long", "size": "1", "orderType": "market", "mode": "execute"}

    assert (await client.fail("place_order", opening))["code"] == "LIMIT_EXCEEDED"
    placed = await client.call("place_stop_order", STOP)
    cancelled = await client.call("cancel_stop_orders", {"cancelAll": True})

    assert cancelled["cancelledOrderIds"] == [placed["orderId"]]


@pytest.mark.fault("F19")
async def test_an_expired_agent_signs_nothing_but_its_stop_still_fires(client, sandbox, long):
    await client.call("place_stop_order", STOP)
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 10)
    await sandbox.advance(20)

    error = await client.fail("place_stop_order", TARGET)
    await sandbox.move_rate(1, "0.069")

    assert error["code"] == "AGENT_EXPIRED"
    assert "Expiry does not end its stop orders" in error["message"]
    assert len(sent(sandbox)) == 1
    assert await sandbox.position(1) == 0


@pytest.mark.fault("F19")
async def test_a_revoked_agents_stop_is_listed_as_void_and_does_not_fire(client, sandbox, long):
    await client.call("place_stop_order", STOP)
    await sandbox.owner.revoke_agent(sandbox.agent)

    assert await listed(client) == [("stop_loss", "void")]
    await sandbox.move_rate(1, "0.069")
    assert await sandbox.position(1) == 10


@pytest.mark.parametrize("through_preview", [False, True])
async def test_a_close_reports_the_stops_that_it_cancels(client, sandbox, long, through_preview):
    ids = {(await client.call("place_stop_order", each))["orderId"] for each in (STOP, TARGET)}

    part = await client.call("close_position", CLOSE | {"size": "4"})
    if through_preview:
        preview = await client.call("close_position", CLOSE | {"mode": "simulate"})
        rest = await client.envelope("confirm_action", {"previewId": preview["previewId"]})
    else:
        rest = await client.envelope("close_position", CLOSE)

    assert "stopsCancelled" not in part
    assert {row["orderId"] for row in rest["data"]["stopsCancelled"]} == ids
    assert set(stops_at_boros(sandbox).values()) == {"cancelled"}


async def test_a_close_costs_no_more_once_the_stops_are_gone(connect, proxy, sandbox):
    client = await connect(**proxy.env)

    async def cost_of_a_close(name):
        await sandbox.owner.order(1, "long", "1")
        await client.call("close_position", CLOSE | {"mode": "simulate"})
        proxy.reset()
        await client.call("close_position", CLOSE | {"clientOrderId": name})
        return len(proxy.trips), proxy.compute_units

    without_a_key = await cost_of_a_close("first")
    await give_api_key(sandbox, client)
    await sandbox.owner.order(1, "long", "1")
    await client.call("place_stop_order", STOP)
    await client.call("cancel_stop_orders", {"cancelAll": True})

    assert await cost_of_a_close("second") == without_a_key == (3, 5)


async def test_stops_that_cannot_be_read_are_not_shown_as_none(client, sandbox, long):
    await sandbox.owner.order(1, "long", "1", "0.07")
    sandbox.api.fail("/v1/stop-orders", status=401)

    mixed = await client.envelope("get_orders")
    only_stops = await client.fail("get_orders", {"orderType": [3]})

    assert len(mixed["data"]["items"]) == 1
    assert any("there may be some" in warning for warning in mixed["warnings"])
    assert only_stops["code"] == "API_KEY_REJECTED"


@pytest.mark.fault("F33")
async def test_the_api_key_is_on_disk_only_encrypted(client, sandbox, long):
    await client.call("place_stop_order", STOP)

    secret = long.private_key.splitlines()[1].encode()
    assert not [p for p in sandbox.home.rglob("*") if p.is_file() and secret in p.read_bytes()]
    assert secret.decode() not in repr(long)


async def test_an_empty_gas_balance_is_named_because_it_keeps_a_stop_from_firing(
    client, sandbox, long
):
    await sandbox.set_gas_balance(0)

    placed = await client.envelope("place_stop_order", STOP)
    await sandbox.move_rate(1, "0.069")

    assert any("pay_gas" in warning for warning in placed["warnings"])
    assert await listed(client) == [("stop_loss", "retrying")]
