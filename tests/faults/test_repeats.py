"""Retries, previews that have aged, closes that could reverse a position, and bad rates."""

import asyncio
from decimal import Decimal

import pytest

from boros_mcp.protocol.units import to_raw
from tests.support.trading import (
    close,
    impatient,
    last_request,
    limit,
    market,
    preview_id,
    signatures,
    tighten,
)

pytestmark = pytest.mark.usefixtures(impatient.__name__)
HALF = Decimal("0.5")


@pytest.mark.fault("F19")
@pytest.mark.parametrize("ending", ["expired", "revoked"])
async def test_the_agent_is_checked_on_chain_before_signing(client, sandbox, ending):
    if ending == "expired":
        await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 60)
    preview = await preview_id(client, "place_order", market())
    await (
        sandbox.advance(90) if ending == "expired" else sandbox.owner.revoke_agent(sandbox.agent)
    )

    error = await client.fail("confirm_action", preview)

    assert (error["code"], ending in error["message"]) == ("AGENT_EXPIRED", True)
    assert not sandbox.relay.submissions


@pytest.mark.fault("F20")
async def test_a_preview_expires_by_the_chains_clock(client, sandbox):
    preview = await preview_id(client, "place_order", market())
    await sandbox.advance(601)

    assert (await client.fail("confirm_action", preview))["code"] == "PREVIEW_EXPIRED"
    assert not sandbox.relay.submissions


@pytest.mark.fault("F20")
@pytest.mark.parametrize("ask", ["0.083", "0.087"])
async def test_a_moved_market_never_widens_the_previewed_bound(client, sandbox, ask):
    preview = await client.call("place_order", market(mode="simulate"))
    await sandbox.maker.cancel_all(1)
    await sandbox.maker.order(1, "short", "5", ask)
    await sandbox.maker.order(1, "long", "5", "0.082")

    reply = await client.envelope("confirm_action", {"previewId": preview["previewId"]})

    assert reply["ok"] is (float(ask) < preview["worstApr"])
    if reply["ok"]:
        signed = last_request(sandbox)["desiredMatchRate"] / 10**18
        assert round(signed, 8) == preview["worstApr"]
    assert await sandbox.position(1) == (HALF if reply["ok"] else 0)


@pytest.mark.fault("F20")
async def test_a_preview_is_judged_again(client, sandbox):
    preview = await preview_id(client, "place_order", market())
    await tighten(client, order_notional=1000)

    assert (await client.call("confirm_action", preview))["status"] == "waiting_for_wallet"
    assert not sandbox.relay.submissions


@pytest.mark.fault("F21")
async def test_a_preview_runs_once_whoever_confirms_it(client, stdio, sandbox):
    other_process = await stdio()
    preview = await preview_id(other_process, "place_order", market())

    outcomes = await asyncio.gather(
        *(caller.call("confirm_action", preview) for caller in (client, other_process, client))
    )
    await sandbox.advance(120)
    outcomes.append(await client.call("confirm_action", preview))

    assert len({(outcome["actionId"], outcome["txHash"]) for outcome in outcomes}) == 1
    assert (len(signatures(sandbox)), await sandbox.position(1)) == (1, HALF)


@pytest.mark.fault("F22")
async def test_an_identical_order_is_a_retry_for_a_minute(client, sandbox):
    first = await client.call("place_order", market())
    retry = await client.call("place_order", market("0.50", "LONG"))
    assert (retry["actionId"], retry["duplicate"]) == (first["actionId"], True)
    assert await sandbox.position(1) == HALF

    await sandbox.advance(61)
    await client.call("place_order", market())

    assert await sandbox.position(1) == 1


@pytest.mark.fault("F22")
async def test_the_minute_does_not_start_again_when_the_block_is_finalized(client, sandbox):
    action = {"actionId": (await client.call("place_order", market()))["actionId"]}
    await sandbox.advance(61)
    await sandbox.ctx.rpc.call("anvil_mine", 100, 0)
    assert (await client.call("get_action", action))["audit"]["proved"][0]["finalized"]

    assert "duplicate" not in await client.call("place_order", market())


@pytest.mark.fault("F22")
async def test_a_retry_of_an_unknown_order_is_one_however_late(client, sandbox):
    sandbox.relay.hold_next()
    first = (await client.envelope("place_order", market()))["data"]
    sandbox.relay.refuse("ammCashTransfer")
    await sandbox.advance(300)

    while_unknown = (await client.envelope("place_order", market()))["data"]
    await sandbox.relay.release()
    once_landed = await client.call("place_order", market())

    assert first["actionId"] == while_unknown["actionId"] == once_landed["actionId"]
    assert await sandbox.position(1) == HALF


@pytest.mark.fault("F22")
async def test_open_close_open_is_no_retry_but_a_second_close_is(client, sandbox):
    await client.call("place_order", market())
    closed = await client.call("close_position", close())
    assert (await client.call("close_position", close()))["actionId"] == closed["actionId"]

    assert "duplicate" not in await client.call("place_order", market())
    assert await sandbox.position(1) == HALF


@pytest.mark.fault("F22")
async def test_cancels_always_run(client, sandbox):
    for _ in range(2):
        await sandbox.owner.order(1, "long", "1", "0.07")
        await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})
        assert await sandbox.open_orders(1) == []


@pytest.mark.fault("F22")
async def test_a_client_order_id_runs_once_and_a_new_one_repeats(client, sandbox):
    first = await client.call("place_order", market(clientOrderId="a"))
    await client.call("place_order", market(clientOrderId="b"))
    await sandbox.advance(days=2)
    preview = await preview_id(client, "place_order", market(clientOrderId="a"))

    again = await client.call("place_order", market(clientOrderId="a"))
    confirmed = await client.call("confirm_action", preview)
    misused = await client.fail("place_order", market("2", clientOrderId="a"))

    assert first["actionId"] == again["actionId"] == confirmed["actionId"]
    assert misused["details"]["actionId"] == first["actionId"]
    assert await sandbox.position(1) == 1


@pytest.mark.fault("F23")
async def test_a_close_never_exceeds_the_position(client, sandbox):
    await sandbox.owner.order(1, "long", "3")
    too_large = await client.fail("close_position", close(size="3.000000000000000001"))
    wrong_side = await client.fail("close_position", close("short"))
    wrong_account = await client.fail("close_position", close(marginMode="isolated"))
    preview = await preview_id(client, "close_position", close())
    await sandbox.owner.order(1, "short", "1")
    shrunk = await client.fail("confirm_action", preview)

    assert (too_large["details"]["positionSize"], shrunk["details"]["positionSize"]) == ("3", "2")
    assert "is long" in wrong_side["hint"]
    assert "marginMode cross" in wrong_account["hint"]
    assert not sandbox.relay.submissions


@pytest.mark.fault("F23")
async def test_resting_closes_count_against_the_position(client, sandbox):
    await sandbox.owner.order(1, "long", "3")
    await client.call("close_position", close(size="2", closeType="limit", limitApr="9%"))

    error = await client.fail("close_position", close())

    assert error["details"]["closable"] == "1"
    assert (await client.call("close_position", close(size="1")))["remainingSize"] == "2"


@pytest.mark.fault("F23")
@pytest.mark.parametrize("size", [None, "2.5"])
async def test_a_position_that_shrinks_in_flight_reverts_or_is_reported(client, sandbox, size):
    await sandbox.owner.order(1, "long", "3")
    sandbox.relay.before_next_broadcast(lambda: sandbox.owner.order(1, "short", "1"))

    data = (await client.envelope("close_position", close(size=size)))["data"]

    if size is None:
        assert (data["status"], await sandbox.position(1)) == ("failed", 2)
    else:
        assert (data["reversed"], await sandbox.position(1)) == (True, -HALF)


@pytest.mark.fault("F24")
@pytest.mark.parametrize("side", ["long", "short"])
@pytest.mark.parametrize(
    ("apr", "said"),
    [
        (8, "write 0.08"),
        (-8, "write -0.08"),
        ("NaN", "finite"),
        (True, "number"),
        ("0.0800000000000000001", "18 decimals"),
        ("0,08", "ambiguous"),
    ],
)
async def test_a_rate_that_is_not_meant_is_refused(client, sandbox, side, apr, said):
    await sandbox.owner.order(1, side, "1")

    opening = await client.fail("place_order", limit(apr=apr, side=side))
    closing = await client.fail("close_position", close(side, closeType="limit", limitApr=apr))

    for error in (opening, closing):
        assert error["message"].startswith("limitApr")
        assert said in error["message"] + error["hint"]
    assert not sandbox.relay.submissions


@pytest.mark.fault("F24")
@pytest.mark.parametrize(
    ("market_id", "side", "apr"),
    [
        (1, "long", "0.0712"),
        (1, "short", "0.0912"),
        (7, "long", "-0.0412"),
        (7, "short", "-0.0212"),
    ],
)
async def test_ticks_round_in_the_traders_favour(client, sandbox, market_id, side, apr):
    await client.call("place_order", limit("20", apr, side, market_id))

    (order,) = await sandbox.open_orders(market_id)
    assert 0 < (to_raw(apr) - order.rate) * order.side.sign < to_raw("0.00012")
