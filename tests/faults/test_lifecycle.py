"""What every action has in common: how its retry is told, what follows it, and when it runs."""

import asyncio
import json
import signal
from dataclasses import replace

import pytest

from boros_mcp.execution.idempotency import fingerprint
from boros_mcp.sandbox.default_world import USDT
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.tools.framework import definition
from tests.faults.audit import check_everything, query
from tests.support.stops import give_api_key, stops_at_boros
from tests.support.trading import close, limit, market, preview_id, tighten

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07}
CANCEL = {"marketId": 1, "cancelAll": True}
RELAY, DETAIL = "/v1/send-txs/bulk-calls", "/v1/stop-orders/detail"


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def times_asked(sandbox, path):
    return sum(each == path for each, _ in sandbox.api.requests)


@pytest.fixture
async def long(client, sandbox):
    await sandbox.owner.order(1, "long", "10")
    await give_api_key(sandbox, client)


@pytest.fixture
async def unlisted(client, sandbox, long, monkeypatch):
    """The id of an action whose stop order Boros holds, but does not list for now."""
    monkeypatch.setattr("boros_mcp.execution.stops.sender._READ_BACK_PAUSES", (0,))
    sandbox.api.fail(DETAIL, status=404)
    lost = (await client.envelope("place_stop_order", STOP))["data"]
    assert lost["status"] == "unknown"
    return lost["actionId"]


@pytest.mark.parametrize("named", [{}, {"clientOrderId": "a"}])
async def test_a_retry_is_recognised_after_a_tool_has_changed(client, sandbox, monkeypatch, named):
    first = await client.call("place_order", market(**named))
    tool = definition.load("place_order")

    class Renamed(tool.params):
        added: bool = False

    monkeypatch.setitem(definition.DEFINED, "place_order", replace(tool, params=Renamed))
    retry = await client.call("place_order", market("0.50", includeAmm=True, **named))

    assert (retry["actionId"], len(sandbox.relay.submissions)) == (first["actionId"], 1)


async def test_a_fingerprint_is_that_of_the_request_alone(client, sandbox):
    """The stored text must never change, or a retry that spans an upgrade trades again."""
    await client.call("place_order", market("$1k", slippage=None, includeAmm=True))

    terms = {"marketId": 1, "side": 0, "size": [1000 * 10**18, "usd"], "orderType": "market"}
    stored = query(sandbox, "SELECT fingerprint FROM action_records")
    assert stored == [(fingerprint(sandbox.owner.address, "place_order", terms),)]
    assert fingerprint("0x01", "place_order", terms) == "2:99a0ece8cb5475b5deb31a1ebe2d553c"


async def test_a_retry_without_an_id_is_recognised_across_the_first_upgrade(client, sandbox):
    first = await client.call("place_order", market())
    old = "json_set(record, '$.request.fingerprint', 'ab12')"
    query(sandbox, f"UPDATE action_records SET fingerprint = 'ab12', record = {old}")

    retry, other = [await client.call("place_order", market(size)) for size in ("0.5", "1")]

    assert retry["actionId"] == first["actionId"] != other["actionId"]


@pytest.mark.parametrize("asked", [{"size": "$5k"}, {"stopApr": None, "pnl": "0.01"}])
async def test_a_stop_is_placed_once_although_its_figures_have_moved(
    client, connect, sandbox, long, asked
):
    first = await client.call("place_stop_order", STOP | asked)
    sandbox.api.lie_about("/v1/assets", {"tokenId": 2}, {"usdPrice": "2501"})
    await sandbox.advance(days=5)

    again = await (await connect()).call("place_stop_order", STOP | asked)

    assert stops_at_boros(sandbox) == {first["orderId"]: "pending"}
    assert (again["actionId"], again["duplicate"]) == (first["actionId"], True)


@pytest.mark.parametrize(("side", "size"), [("short", "20"), ("long", "10")])
async def test_a_stop_for_another_position_is_no_retry(client, sandbox, long, side, size):
    asked = {"marketId": 1, "type": "stop_loss", "pnl": "0.02"}
    first = await client.call("place_stop_order", asked)
    await sandbox.owner.order(1, side, size)

    second = await client.call("place_stop_order", asked)

    assert second["stopApr"] != first["stopApr"] and "duplicate" not in second


@pytest.mark.parametrize("named", [{}, {"clientOrderId": "a"}])
@pytest.mark.parametrize("tool", ["cash_transfer", "remove_liquidity"])
async def test_a_retry_of_all_returns_its_first_outcome(client, sandbox, tool, named):
    asked = {"all": True, "mode": "execute", **named}
    if tool == "cash_transfer":
        await sandbox.owner.deposit(USDT, "100", 6)
        asked |= {"marketId": 6, "direction": "isolated_to_cross"}
    else:
        await client.call("add_liquidity", {"marketId": 3, "humanCash": 0.2, "mode": "execute"})
        asked |= {"marketId": 3}

    first, retry = await client.call(tool, asked), await client.call(tool, asked)

    assert (retry["actionId"], retry["duplicate"]) == (first["actionId"], True)


async def test_get_action_waits_for_an_unknown_stop(client, sandbox, unlisted):
    looks = times_asked(sandbox, DETAIL)
    waiting = {"actionId": unlisted, "waitSeconds": 45}
    answer = asyncio.create_task(client.envelope("get_action", waiting))
    await until(lambda: answer.done() or times_asked(sandbox, DETAIL) > looks + 1)

    sandbox.clear_faults()

    assert (await answer)["data"]["status"] == "succeeded"


async def test_an_unknown_stop_is_followed_up_unasked(client, children, sandbox, unlisted):
    sandbox.clear_faults()
    await children.start()

    for _ in range(150):
        (row,) = (await client.call("get_action"))["items"]
        if row["status"] != "unknown":
            break
        await asyncio.sleep(0.1)

    assert (row["actionId"], row["status"]) == (unlisted, "succeeded")


async def test_stops_neither_halt_orders_nor_count_as_submissions(client, unlisted):
    await tighten(client, submissions_per_minute=1)

    assert (await client.call("place_order", market()))["status"] == "succeeded"


async def test_a_trade_that_the_owner_approves_reports_the_stops_it_cancels(client, long):
    stop = await client.call("place_stop_order", STOP)
    await tighten(client, order_notional=100)
    flip = await preview_id(client, "place_order", market("15", "short"))
    started = await client.call("confirm_action", flip)

    await complete_link(started["url"])

    done = await client.envelope("get_action", {"actionId": started["actionId"], "waitSeconds": 30})
    assert [row["orderId"] for row in done["data"].get("stopsCancelled", ())] == [stop["orderId"]]
    assert any("were cancelled" in warning for warning in done["warnings"])


@pytest.mark.parametrize("in_another_process", [False, True])
async def test_a_cancel_goes_ahead_of_waiting_orders(children, sandbox, in_another_process):
    holder, trader = await children.start(), await children.start()
    canceller = await children.start() if in_another_process else trader
    assert (await trader.call("place_order", limit()))["ok"]
    preview = await canceller.call("cancel_orders", CANCEL | {"mode": "simulate"})
    assert (await canceller.call("close_position", close()))["error"]["code"] == "NO_POSITION"
    holder.trap("lock", signal.SIGSTOP)
    calls = [asyncio.create_task(holder.call("place_order", market("1")))]
    await holder.paused()
    calls += [asyncio.create_task(trader.call("place_order", market(size))) for size in "234"]
    await asyncio.wait(calls, timeout=1)
    confirming = {"previewId": preview["data"]["previewId"]}
    calls += [asyncio.create_task(canceller.call("confirm_action", confirming))]
    await asyncio.wait(calls, timeout=1.5)

    holder.signal(signal.SIGCONT)

    assert [reply["ok"] for reply in await asyncio.gather(*calls)] == [True] * 5
    tools = [action.request.tool for action in await check_everything(sandbox)]
    assert tools.index("cancel_orders") == 2


@pytest.mark.parametrize("lands", [False, True])
async def test_a_cancel_does_not_wait_out_a_relay_that_hangs(children, sandbox, lands):
    # With these waits the order would hold the lock for longer than the cancel waits for it.
    trader = await children.start({"venue.http:TIMEOUT_SECONDS": 120})
    canceller = await children.start({"store.lock:WAIT_SECONDS": 15})
    assert (await trader.call("place_order", limit()))["ok"]
    sandbox.api.hang(RELAY, times=1, after=lands)
    order = asyncio.create_task(trader.call("place_order", market("1")))
    await until(lambda: len(sandbox.relay.submissions) == 2)

    cancel = await canceller.call("cancel_orders", CANCEL)

    assert cancel["ok"], json.dumps(cancel)
    outcome = (await order)["data"]
    assert (outcome["status"], outcome["final"]) == ("succeeded" if lands else "failed", True)
    await sandbox.relay.replay(1)
    assert (await sandbox.position(1), await sandbox.open_orders(1)) == (int(lands), [])
    await check_everything(sandbox)
