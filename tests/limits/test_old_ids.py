"""An id whose first use no longer describes the account is refused, and never runs twice."""

import pytest

from tests.support.stops import give_api_key
from tests.support.trading import close, limit, market, preview_id, signatures

NAMED = {"clientOrderId": "monday"}


async def assert_refused(client, sandbox, tool, arguments, first):
    before = signatures(sandbox)
    error = await client.fail(tool, arguments)
    assert (error["code"], error["details"]["actionId"]) == ("INVALID_PARAMS", first["actionId"])
    assert first["actionId"] in error["message"] and signatures(sandbox) == before


@pytest.mark.parametrize("size", [None, "4"])
async def test_the_id_of_an_old_close_does_not_pass_for_closing_a_new_position(
    client, sandbox, size
):
    await sandbox.owner.order(1, "long", "10")
    first = await client.call("close_position", close(size=size, **NAMED))
    await sandbox.advance(days=3)
    if size:
        await sandbox.owner.order(1, "short", "6")
    await sandbox.owner.order(1, "long", "6")

    for mode in ("execute", "simulate"):
        again = close(size=size, mode=mode, **NAMED)
        await assert_refused(client, sandbox, "close_position", again, first)

    await client.call("close_position", close(size=size, clientOrderId="thursday"))
    assert await sandbox.position(1) == (2 if size else 0)


async def test_an_honest_retry_gets_its_outcome_with_its_time_and_todays_position(client, sandbox):
    first = await client.call("place_order", market("2", **NAMED))
    await sandbox.advance(days=3)
    await sandbox.owner.order(1, "long", "5")

    again = await client.envelope("place_order", market("2", **NAMED))

    data = again["data"]
    assert (data["actionId"], data["duplicate"]) == (first["actionId"], True)
    assert (data["positionAfter"], data["positionNow"]) == ("2", "7") and data["ranAt"]
    assert any("is now 7" in warning for warning in again["warnings"])


async def test_a_close_that_still_holds_is_answered_however_late(client, sandbox):
    await sandbox.owner.order(1, "long", "10")
    first = await client.call("close_position", close(**NAMED))
    await sandbox.advance(days=3)

    assert (await client.call("close_position", close(**NAMED)))["actionId"] == first["actionId"]


TRANSFER = {"marketId": 6, "direction": "cross_to_isolated", "humanAmount": 50, "mode": "execute"}
ADD = {"marketId": 3, "humanCash": 0.2, "mode": "execute"}


@pytest.mark.parametrize(
    ("tool", "arguments", "undo", "undoing"),
    [
        ("place_order", market(), "close_position", close()),
        ("place_order", limit(), "cancel_orders", {"marketId": 1, "cancelAll": True}),
        ("cash_transfer", TRANSFER, "cash_transfer", TRANSFER | {"direction": "isolated_to_cross"}),
        (
            "add_liquidity",
            ADD,
            "remove_liquidity",
            {"marketId": 3, "mode": "execute"},
        ),
    ],
)
async def test_the_id_of_what_has_been_undone_is_refused(
    client, sandbox, tool, arguments, undo, undoing
):
    first = await client.call(tool, arguments | NAMED)
    await client.call(undo, undoing | ({"humanLp": first["lpOut"]} if "lpOut" in first else {}))

    await assert_refused(client, sandbox, tool, arguments | NAMED, first)


async def test_an_old_preview_of_a_close_or_a_stop_does_not_pass_for_a_new_one(client, sandbox):
    await give_api_key(sandbox, client)
    await sandbox.owner.order(1, "long", "10")
    stop = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07}
    previews = [await preview_id(client, "place_stop_order", stop)]
    previews.append(await preview_id(client, "close_position", close()))
    outcomes = [await client.call("confirm_action", each) for each in previews]
    await client.call("place_order", market("3"))

    for preview, first in zip(previews, outcomes, strict=True):
        await assert_refused(client, sandbox, "confirm_action", preview, first)
