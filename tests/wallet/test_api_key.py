"""The API key's life: the agent creates it, replaces it and revokes it, with no wallet prompt."""

import asyncio
import time

import pytest

from boros_mcp.sandbox.api.endpoints.api_keys import ApiKeys
from boros_mcp.sandbox.owner import visit
from tests.support.stops import give_api_key, issue_api_key, stops_at_boros
from tests.wallet.helpers import done, succeeded

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07}
KEYS = "/v1/api-keys"


@pytest.fixture(autouse=True)
async def _long(sandbox):
    await sandbox.owner.order(1, "long", "10")


@pytest.fixture
async def stop(client, sandbox):
    await give_api_key(sandbox, client)
    return (await client.call("place_stop_order", STOP))["orderId"]


@pytest.fixture
def delay(sandbox, monkeypatch):
    """Sets how long Boros refuses a new key."""
    return lambda seconds: monkeypatch.setattr(
        "boros_mcp.sandbox.api.endpoints.api_keys.NEW_KEY_SECONDS", seconds
    )


def keys_at_boros(sandbox):
    return [key.key_id for key in sandbox.ctx.state(ApiKeys).of(sandbox.owner.address)]


def changes(sandbox):
    """How many keys were created, and how many revoked."""
    made = [each.path for each in sandbox.api.exchanges if each.status in (201, 204)]
    return made.count(KEYS), made.count(f"{KEYS}/revoke")


async def first_401(sandbox):
    async with asyncio.timeout(20):
        while not any(path == "/v1/stop-orders" for path, _ in sandbox.api.requests):  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_the_first_stop_waits_out_the_new_keys_401s(client, sandbox, delay):
    delay(5)

    placed = await client.envelope("place_stop_order", STOP)

    assert (placed["data"]["status"], placed.get("warnings")) == ("succeeded", None)
    assert stops_at_boros(sandbox) == {placed["data"]["orderId"]: "pending"}
    (key,) = sandbox.ctx.state(ApiKeys).of(sandbox.owner.address)
    assert (key.agent, changes(sandbox)) == (sandbox.agent, (1, 0))


async def test_a_retry_and_a_second_process_share_the_key_and_hold_up_no_way_out(
    client, connect, sandbox, delay
):
    delay(3600)
    await sandbox.owner.order(1, "long", "1", "0.05")
    impatient = asyncio.create_task(client.call("place_stop_order", STOP))
    other = asyncio.create_task((await connect()).call("place_stop_order", STOP))
    await first_401(sandbox)
    impatient.cancel()
    retry = asyncio.create_task(client.call("place_stop_order", STOP))

    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True, "mode": "execute"})
    part = {"marketId": 1, "side": "long", "size": "4", "mode": "execute"}
    await client.call("close_position", part)
    assert await sandbox.position(1) == 6 and not await sandbox.open_orders(1)
    assert not (other.done() or retry.done())
    delay(0)

    (order_id,) = {placed["orderId"] for placed in await asyncio.gather(other, retry)}
    assert stops_at_boros(sandbox) == {order_id: "pending"}
    assert changes(sandbox) == (1, 0)


async def test_a_stop_that_is_overtaken_during_the_wait_is_not_placed(client, sandbox, delay):
    delay(3600)
    placing = asyncio.create_task(client.fail("place_stop_order", STOP))
    await first_401(sandbox)
    await sandbox.move_rate(1, "0.069")
    delay(0)

    assert "met already" in (await placing)["message"]
    assert stops_at_boros(sandbox) == {}


async def test_a_new_key_that_is_accepted_and_then_refused_still_places_the_stop(client, sandbox):
    preview = await client.call("place_stop_order", STOP | {"mode": "simulate"})
    for step in ("prepare", "place"):
        sandbox.api.fail(f"/v1/stop-orders/{step}", status=401, times=1)

    placed = await client.call("confirm_action", {"previewId": preview["previewId"]})
    again = await client.call("confirm_action", {"previewId": preview["previewId"]})

    assert stops_at_boros(sandbox) == {placed["orderId"]: "pending"}
    assert (again["actionId"], changes(sandbox)) == (placed["actionId"], (1, 0))


async def test_a_key_that_is_slower_than_the_wait_is_kept(client, sandbox, delay, monkeypatch):
    monkeypatch.setattr("boros_mcp.execution.stops.api_key._NEW_KEY_SECONDS", 0)
    delay(3600)

    errors = [await client.fail("place_stop_order", STOP) for _ in range(2)]
    delay(0)
    placed = await client.call("place_stop_order", STOP)

    assert [error["code"] for error in errors] == 2 * ["API_KEY_REJECTED"]
    assert errors[0]["message"].startswith("The position is not protected")
    assert (placed["status"], changes(sandbox)) == ("succeeded", (1, 0))


async def test_a_preview_or_a_refused_stop_makes_no_key(client, sandbox):
    preview = await client.call("place_stop_order", STOP | {"mode": "simulate"})
    await client.fail("place_stop_order", STOP | {"marketId": 2})
    await client.call("get_orders")
    assert keys_at_boros(sandbox) == []

    placed = await client.call("confirm_action", {"previewId": preview["previewId"]})

    assert stops_at_boros(sandbox) == {placed["orderId"]: "pending"}


@pytest.mark.parametrize("fate", ["revoked", "expired", "lost"])
@pytest.mark.parametrize("tool", ["cancel_stop_orders", "get_orders"])
async def test_a_key_that_is_gone_is_replaced(client, sandbox, stop, fate, tool):
    keys = sandbox.ctx.state(ApiKeys).keys
    (old,) = keys
    if fate == "revoked":
        keys.clear()
    elif fate == "expired":
        keys[old].expires_at = int(time.time()) - 1
    else:
        next(sandbox.home.rglob("secrets/api-key.json")).write_text("{")

    if tool == "get_orders":
        found = [row["orderId"] for row in (await client.call(tool))["items"]]
    else:
        found = (await client.call(tool, {"cancelAll": True}))["cancelledOrderIds"]

    (new,) = keys_at_boros(sandbox)
    assert found == [stop] and new != old


async def test_a_lost_reply_to_the_creation_leaves_one_key(client, sandbox):
    async def lose_the_first(request, proceed):
        response = await proceed()
        if response.status == 201 and changes(sandbox) == (1, 0):
            request.transport.abort()
        return response

    sandbox.api.intercept(KEYS, lose_the_first)

    placed = await client.call("place_stop_order", STOP)

    assert (placed["status"], changes(sandbox)) == ("succeeded", (2, 1))


async def test_at_the_cap_only_a_dead_agents_key_of_ours_is_freed(client, sandbox):
    api = (await client.backend.app()).venue.api
    for _ in range(6):
        await issue_api_key(sandbox, api)
    bots, neighbours, orphan, *_ = sandbox.ctx.state(ApiKeys).keys.values()
    dead, alive = "0x" + "de" * 20, "0x" + "a1" * 20
    await sandbox.owner.approve_agent(alive, await sandbox.now() + 3600)
    bots.agent = dead
    neighbours.name, neighbours.agent = "boros-mcp a1a1", alive
    before = set(keys_at_boros(sandbox))

    error = await client.fail("place_stop_order", STOP)
    assert (error["code"], set(keys_at_boros(sandbox))) == ("API_KEY_LIMIT", before)
    orphan.name, orphan.agent = "boros-mcp dede", dead
    placed = await client.call("place_stop_order", STOP)

    assert placed["status"] == "succeeded"
    assert before - set(keys_at_boros(sandbox)) == {orphan.key_id}


async def test_an_expired_agent_is_told_so_and_not_about_the_key(client, sandbox):
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 10)
    await sandbox.advance(20)

    error = await client.fail("cancel_stop_orders", {"cancelAll": True})

    assert error["code"] == "AGENT_EXPIRED"


@pytest.mark.fault("F19")
async def test_revoking_takes_one_prompt_lists_the_stops_and_frees_the_key(client, sandbox, stop):
    started = await client.call("revoke_agent")
    async with visit(started["url"]) as page:
        assert "stop-loss at 7% on your long in BINANCE-ETH" in str(await page.state())
        request = await page.next()
        assert request["method"] == "eth_sendTransaction"
        await page.answer(await page.ask_wallet(request))

    revoked = await succeeded(client, started)
    await sandbox.move_rate(1, "0.069")

    assert [row["orderId"] for row in revoked["stopsEnded"]] == [stop]
    assert (revoked["apiKeyRevoked"], keys_at_boros(sandbox)) == (True, [])
    assert await sandbox.position(1) == 10


async def test_stops_are_still_listed_after_a_revocation_is_rejected(client, sandbox, stop):
    async with visit((await client.call("revoke_agent"))["url"]) as page:
        await page.next()
        await page.post(f"{page.watch}/answer", {"rejected": True})

    assert [row["orderId"] for row in (await client.call("get_orders"))["items"]] == [stop]


async def test_a_key_that_outlives_its_agent_is_revoked_by_the_next(client, sandbox, stop):
    sandbox.api.fail(status=503)
    revoked = await done(client, "revoke_agent")
    assert (revoked["stopsEnded"], revoked["apiKeyRevoked"]) == (None, False)
    assert await sandbox.agent_expiry() == 0
    (orphan,) = keys_at_boros(sandbox)
    sandbox.clear_faults()

    await done(client, "setup_agent")

    (new,) = keys_at_boros(sandbox)
    assert new != orphan


@pytest.mark.fault("F19")
async def test_a_renewal_lists_the_stops_that_it_ends_and_replaces_the_key(client, sandbox, stop):
    (old,) = keys_at_boros(sandbox)

    preview = await client.call("setup_agent", {"force": True, "mode": "simulate"})
    renewed = await done(client, "setup_agent", {"force": True})
    (new,) = keys_at_boros(sandbox)
    (moved,) = renewed["stopsMoved"]
    listed = (await client.call("get_orders"))["items"]
    await sandbox.move_rate(1, "0.069")

    assert [row["orderId"] for row in renewed["stopsEnded"]] == [stop]
    assert preview["stopsEnded"] == renewed["stopsEnded"]
    assert {r["orderId"]: r["status"] for r in listed} == {moved["orderId"]: "pending"}
    assert keys_at_boros(sandbox) == [new] != [old]
    assert await sandbox.position(1) == 0
