"""A renewal keeps a position's stop orders, or says that it has not."""

import asyncio

import pytest

from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.owner import visit
from tests.support.stops import stops_at_boros
from tests.wallet.crashing_setup import crash
from tests.wallet.helpers import ORDER, done, opened, outcome, succeeded

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07, "size": 4, "mode": "execute"}
RENEW = {"force": True}


@pytest.fixture
async def stop(plain):
    """It closes 4 of 10, so a second one would show in the position."""
    await plain.call("place_order", ORDER | {"size": 10})
    return (await plain.call("place_stop_order", STOP))["orderId"]


async def left_after_a_fall(sandbox):
    await sandbox.move_rate(1, "0.069")
    return await sandbox.position(1)


async def test_a_stop_fires_once_after_a_renewal(plain, sandbox, browser, wallet, stop):
    started, tab = await opened(plain, browser, wallet, "setup_agent", RENEW)
    await tab.shows("The stop-loss at 7%")
    await tab.inspect("renew-with-stop")

    await tab.click("Approve the agent")

    await tab.shows("Agent approved")
    assert await left_after_a_fall(sandbox) == 6
    await tab.shows("Moved to the new agent", "7% on 4 YU of your long in BINANCE-ETH")
    await tab.inspect("renew-stop-moved")
    (moved,) = (await succeeded(plain, started))["stopsMoved"]
    assert stops_at_boros(sandbox) == {stop: "cancelled", moved["orderId"]: "filled"}


async def test_a_stop_that_cannot_move_is_reported_and_moves_later(
    plain, sandbox, browser, wallet, stop
):
    started, tab = await opened(plain, browser, wallet, "setup_agent", RENEW)
    sandbox.api.fail("/v1/stop-orders/prepare", status=503)

    await tab.click("Approve the agent")

    await tab.shows("a stop order is missing", "is not in place", "tries again")
    await tab.inspect("renew-stop-not-moved")
    ended = await outcome(plain, started)
    assert [(s["orderId"], s["status"]) for s in ended["data"]["stopsNotMoved"]] == [(stop, "void")]
    assert "is not in place" in ended["warnings"][0]
    sandbox.clear_faults()
    assert (await plain.call("setup_agent"))["stopsNotMoved"] == []
    assert await left_after_a_fall(sandbox) == 6


async def test_a_move_waits_until_boros_knows_the_new_agent(client, sandbox, stop, monkeypatch):
    monkeypatch.setattr("boros_mcp.execution.new_agent.PAUSES", (0.01,) * 3)
    refusal = ApiError("INVALID_AGENT", "Invalid agent").body
    sandbox.api.fail("/v1/stop-orders/place", 400, refusal, times=2)

    renewed = await done(client, "setup_agent", RENEW)

    assert len(renewed["stopsMoved"]) == 1
    assert await left_after_a_fall(sandbox) == 6


async def test_a_stop_does_not_move_to_a_later_position(client, sandbox, stop):
    started = await client.call("setup_agent", RENEW)
    async with visit(started["url"]) as page:
        request = await page.next()
        await sandbox.owner.order(1, "short", "10")
        await sandbox.owner.order(1, "long", "10")
        await page.answer(await page.ask_wallet(request))

    assert await left_after_a_fall(sandbox) == 10


async def test_a_trigger_that_is_passed_in_the_gap_is_reported(client, sandbox, stop):
    started = await client.call("setup_agent", RENEW)
    async with visit(started["url"]) as page:
        request = await page.next()
        await sandbox.owner.revoke_agent(sandbox.agent)
        await sandbox.move_rate(1, "0.069")
        await page.answer(await page.ask_wallet(request))

    warning = (await outcome(client, started))["warnings"][-1]
    assert "is met already" in warning and "close the position" in warning


async def test_what_changes_while_the_wallet_is_open_counts(client, sandbox, stop):
    started = await client.call("setup_agent", RENEW)
    async with visit(started["url"]) as page:
        request = await page.next()
        await client.call("cancel_stop_orders", {"cancelAll": True})
        await client.call("place_stop_order", STOP | {"size": 3})
        await page.answer(await page.ask_wallet(request))

    assert [row["size"] for row in (await succeeded(client, started))["stopsMoved"]] == ["3"]


async def test_a_stop_stays_with_an_old_agent_until_that_is_revoked(client, sandbox, stop):
    await done(client, "setup_agent", RENEW, {"revokeOld": "off"})
    assert stops_at_boros(sandbox) == {stop: "pending"}

    await done(client, "revoke_agent", {"agentAddress": sandbox.agent})

    assert await left_after_a_fall(sandbox) == 6


async def test_an_agent_approved_after_a_revocation_revives_nothing(client, sandbox, stop):
    await done(client, "setup_agent", RENEW, {"revokeOld": "off"})
    await done(client, "revoke_agent")

    await done(client, "setup_agent")
    await done(client, "setup_agent", RENEW)

    assert await left_after_a_fall(sandbox) == 10


@pytest.mark.parametrize(
    "last_step",
    [
        "agent.keystore:Keystore.activate",
        "execution.stops.log:StopLog.save",
        "execution.stops.sender:StopSender._send",
    ],
)
async def test_a_server_finishes_the_move_after_a_crash(connect, plain, sandbox, stop, last_step):
    await connect.close(plain)
    await crash(sandbox.env, last_step, revokeOld="on")

    await connect()

    async with asyncio.timeout(60):
        while stops_at_boros(sandbox)[stop] != "cancelled":  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    assert sorted(stops_at_boros(sandbox).values()) == ["cancelled", "pending"]
    assert await left_after_a_fall(sandbox) == 6
