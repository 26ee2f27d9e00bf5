"""Calls that land after they were reported as failed, and what others do before a call lands."""

from decimal import Decimal

import pytest

from boros_mcp.execution.relay.fence_calls import SweepNothing
from tests.faults.audit import check_everything, query
from tests.support.faults.rpc import as_of
from tests.support.trading import close, entry, impatient, limit, market, preview_id, tighten, used

pytestmark = pytest.mark.usefixtures(impatient.__name__)
HALF = Decimal("0.5")
CANCEL = {"marketId": 1, "cancelAll": True}


async def refused(client, sandbox, tool, arguments):
    """The relay says no, but keeps the call. Gives the number of that submission."""
    sandbox.relay.fail_next(201, [{"error": "MMInsufficientIM()"}])
    data = (await client.envelope(tool, arguments))["data"]
    assert (data["status"], data["final"]) == ("failed", False)
    return len(sandbox.relay.submissions) - 1


def refuse_fences(sandbox):
    sandbox.relay.refuse("ammCashTransfer")
    sandbox.relay.refuse("bulkCancels")


@pytest.mark.fault("F7", "F22")
@pytest.mark.parametrize("previewed", [False, True])
@pytest.mark.parametrize("named", [{}, {"clientOrderId": "hedge"}])
async def test_a_failed_order_cannot_land_along_with_its_retry(client, sandbox, previewed, named):
    await client.call("place_order", market("1"))
    order = market(**named)
    kept = await refused(client, sandbox, "place_order", order)
    sandbox.relay.before_next_broadcast(lambda: sandbox.relay.replay(kept))

    if previewed:
        retry = await client.call("confirm_action", await preview_id(client, "place_order", order))
    else:
        retry = await client.call("place_order", order)

    assert (retry["duplicate"], await sandbox.position(1)) == (True, 1 + HALF)


@pytest.mark.fault("F5", "F7", "F22")
@pytest.mark.parametrize("previewed", [False, True])
async def test_a_failed_batch_that_lands_in_part_is_not_sent_again(client, sandbox, previewed):
    entries = [entry(market_id=4), entry(market_id=1)]
    await client.call("place_orders", {"entries": entries})
    await sandbox.maker.cancel_all(1)
    batch = {"entries": entries, "atomic": False}
    kept = await refused(client, sandbox, "place_orders", batch)
    await sandbox.advance(61)
    sandbox.relay.before_next_broadcast(lambda: sandbox.relay.replay(kept))

    if previewed:
        preview = await preview_id(client, "place_orders", batch)
        retry = await client.envelope("confirm_action", preview)
    else:
        retry = await client.envelope("place_orders", batch)

    assert (retry["data"]["duplicate"], await sandbox.position(4)) == (True, 2)


@pytest.mark.fault("F7", "F22")
@pytest.mark.parametrize("named", [{}, {"clientOrderId": "a"}])
async def test_a_failed_order_runs_again_once_it_is_fenced(client, sandbox, named):
    kept = await refused(client, sandbox, "place_order", market(**named))

    retry = await client.call("place_order", market(**named))
    await sandbox.relay.replay(kept)

    assert ("duplicate" in retry, await sandbox.position(1)) == (False, HALF)


@pytest.mark.fault("F7", "F22")
@pytest.mark.parametrize("named", [{}, {"clientOrderId": "a"}])
async def test_with_no_fence_a_retry_waits_and_a_new_id_runs(client, sandbox, named):
    await refused(client, sandbox, "place_order", market(**named))
    refuse_fences(sandbox)

    error = await client.fail("place_order", market(**named))

    assert (error["code"], "new clientOrderId" in error["hint"]) == ("BUSY", True)
    await client.call("place_order", market(clientOrderId="b"))
    assert await sandbox.position(1) == HALF


@pytest.mark.fault("F7", "F22")
async def test_with_no_fence_a_top_up_frees_a_tool_that_takes_no_id(client, sandbox):
    await client.call("place_order", market())
    entering = {"action": "enter", "marketIds": [4]}
    await refused(client, sandbox, "enter_exit_markets", entering)
    refuse_fences(sandbox)

    assert "pay_gas" in (await client.fail("enter_exit_markets", entering))["hint"]
    sandbox.clear_faults()
    await client.call("pay_gas", {"marketId": 1, "amount": 1})
    submissions = len(sandbox.relay.submissions)
    await client.call("enter_exit_markets", entering)
    assert len(sandbox.relay.submissions) == submissions + 1


@pytest.mark.fault("F25")
async def test_a_limit_order_needs_room_for_the_fee_of_crossing_but_keeps_none(client, sandbox):
    await client.call("place_order", limit())
    assert await used(client, "dailyCost") == 0.1  # The market's entrance fee alone.
    await tighten(client, daily_cost=0)

    error = await client.fail("place_order", limit("0.6"))

    assert error["details"]["limit"] == "dailyCost"
    await client.call("place_order", limit("0.6", timeInForce="ALO"))


@pytest.mark.fault("F7", "F22")
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("close_position", close()), ("pay_gas", {"marketId": 1, "amount": 1, "mode": "execute"})],
)
async def test_with_no_fence_the_ways_out_can_still_be_retried(client, sandbox, tool, arguments):
    await client.call("place_order", market())
    await refused(client, sandbox, tool, arguments)
    refuse_fences(sandbox)

    assert (await client.call(tool, arguments))["status"] == "succeeded"


@pytest.mark.fault("F7", "F22")
async def test_with_no_fence_an_id_still_names_one_top_up(client, sandbox):
    top_up = {"marketId": 1, "amount": 1, "mode": "execute", "clientOrderId": "a"}
    await refused(client, sandbox, "pay_gas", top_up)
    refuse_fences(sandbox)

    assert (await client.fail("pay_gas", top_up))["code"] == "BUSY"


@pytest.mark.fault("F7", "F22")
async def test_a_preview_that_warned_of_a_late_order_repeats_it_on_purpose(client, sandbox):
    await sandbox.relay.replay(await refused(client, sandbox, "place_order", market()))
    assert (await client.call("place_order", market()))["duplicate"]
    await sandbox.advance(5)

    await client.call("confirm_action", await preview_id(client, "place_order", market()))

    assert await sandbox.position(1) == 1


@pytest.mark.fault("F7", "F10")
@pytest.mark.parametrize("lands", [False, True])
async def test_a_reorganised_fence_reopens_the_order_that_it_ended(client, sandbox, lands):
    await client.call("place_order", market("1"))
    sandbox.relay.hold_next()
    action = {"actionId": (await client.envelope("place_order", market()))["data"]["actionId"]}
    await sandbox.advance(31)
    before = await sandbox.snapshot()
    assert (await client.envelope("get_action", action))["data"]["final"]

    await sandbox.reorg(before)
    if lands:
        await sandbox.relay.release()

    data = (await client.envelope("get_action", action))["data"]
    assert (data["status"], data["final"]) == (("succeeded", True) if lands else ("unknown", False))
    assert await used(client, "dailyNotional") == 1.5 * 2500


@pytest.mark.fault("F7")
@pytest.mark.parametrize("lands", [False, True])
async def test_a_journal_with_an_open_empty_fence_settles(connect, sandbox, monkeypatch, lands):
    """Earlier releases fenced by leaving no markets."""
    old = await connect()
    await refused(old, sandbox, "place_order", market())
    with monkeypatch.context() as patch:
        empty = ("enterExitMarkets", (True, False, []))
        patch.setattr(SweepNothing, "calls", lambda _, view: [view.call(*empty)])
        sandbox.relay.hold_next()
        assert (await old.fail("place_order", market()))["code"] == "BUSY"
    await connect.close(old)
    query(
        sandbox,
        "UPDATE action_records SET record = json_remove(record, '$.top_up', '$.nonces_spent')",
    )
    step = '[{"kind": "Membership", "market_ids": [], "enter": false, "cross": null}]'
    stored = "json_set(record, '$.request.steps', json(?), '$.markets', json('[]'))"
    query(sandbox, f"UPDATE action_records SET record = {stored} WHERE number = 2", step)
    if lands:
        await sandbox.relay.release()

    await (await connect()).call("place_order", market())

    order, fence, *_ = await check_everything(sandbox)
    assert (order.status, fence.status) == ("failed", "succeeded" if lands else "failed")
    assert await sandbox.position(1) == HALF


@pytest.mark.fault("F7", "F22")
async def test_a_first_attempt_that_lands_after_a_second_failed_is_seen(client, sandbox):
    kept = await refused(client, sandbox, "place_order", market())
    await refused(client, sandbox, "place_order", market(clientOrderId="unfenced"))
    await sandbox.relay.replay(kept)

    assert (await client.call("place_order", market()))["duplicate"]
    assert await sandbox.position(1) == HALF


@pytest.mark.fault("F22")
async def test_a_preview_says_that_it_repeats_an_order(client):
    first = await client.call("place_order", market())

    preview = await client.envelope("place_order", market(mode="simulate"))

    assert any(first["actionId"] in warning for warning in preview["warnings"])


@pytest.mark.fault("F7", "F23")
async def test_a_failed_close_cannot_land_along_with_the_next(client, sandbox):
    await client.call("place_order", market("1"))
    kept = await refused(client, sandbox, "close_position", close(size="0.7"))
    sandbox.relay.before_next_broadcast(lambda: sandbox.relay.replay(kept))

    error = await client.fail("close_position", close(size="0.6"))

    assert (error["code"], await sandbox.position(1)) == ("CLOSE_TOO_LARGE", Decimal("0.3"))


@pytest.mark.fault("F7", "F23")
async def test_with_no_fence_only_a_close_that_cannot_reverse_runs(client, sandbox):
    await client.call("place_order", market("1"))
    await refused(client, sandbox, "close_position", close(size="0.7"))
    refuse_fences(sandbox)

    assert (await client.fail("close_position", close(size="0.6")))["code"] == "BUSY"
    await client.call("close_position", close())
    assert await sandbox.position(1) == 0


@pytest.mark.fault("F8", "F23")
async def test_a_node_that_is_several_actions_behind_reverses_no_position(client, sandbox):
    await client.call("place_order", market("1"))
    await refused(client, sandbox, "place_order", market(market_id=4))
    before = (await sandbox.chain.head()).number
    sandbox.rpc.fail("eth_getLogs")  # So that the failed order stays open.
    await client.call("close_position", close(size="0.7"))
    await client.call("place_order", market("0.1", market_id=4))
    sandbox.clear_faults()
    sandbox.rpc.distort(lambda call, ask: as_of(before, call, ask))

    error = await client.fail("close_position", close(size="0.6"))

    assert (error["code"], await sandbox.position(1)) == ("BUSY", Decimal("0.3"))


@pytest.mark.fault("F23")
async def test_a_reversal_is_reported_however_late_the_close_lands(client, sandbox):
    await client.call("place_order", market("1"))
    sandbox.relay.hold_next()
    held = (await client.envelope("close_position", close(size="0.7")))["data"]
    await sandbox.owner.order(1, "short", "0.8")
    await sandbox.relay.release()

    reply = await client.envelope("get_action", {"actionId": held["actionId"]})

    assert (reply["data"]["reversed"], reply["data"]["positionAfter"]) == (True, "-0.5")
    assert any("other side" in warning for warning in reply["warnings"])


@pytest.mark.fault("F4", "F25")
async def test_a_failed_order_gives_way_when_its_budget_is_wanted(client, sandbox):
    await tighten(client, daily_notional=2000)
    kept = await refused(client, sandbox, "place_order", market())

    preview = await client.call("place_order", market("0.6", mode="simulate"))
    assert preview["withinLimits"]
    await client.call("confirm_action", {"previewId": preview["previewId"]})
    await sandbox.relay.replay(kept)

    assert (await sandbox.position(1), await used(client, "dailyNotional")) == (
        Decimal("0.6"),
        1500,
    )


@pytest.mark.fault("F4", "F25")
async def test_with_no_fence_the_budget_stays_reserved_until_a_call_lands(client, sandbox):
    await tighten(client, daily_notional=2000)
    await refused(client, sandbox, "place_order", market())
    refuse_fences(sandbox)

    reply = await client.envelope("place_order", market("0.6"))

    assert reply["error"]["code"] == "LIMIT_EXCEEDED"
    assert any("pay_gas" in warning for warning in reply["warnings"])
    await client.call("pay_gas", {"marketId": 1, "amount": 1})
    await client.call("place_order", market("0.6"))


@pytest.mark.fault("F7")
async def test_asking_settles_an_order_soon_after_a_long_outage(client, sandbox):
    sandbox.api.fail("/v1/send-txs", 502)
    action = {"actionId": (await client.envelope("place_order", market()))["data"]["actionId"]}
    for _ in range(4):
        await sandbox.advance(300)
        await client.fail("get_action", action)
    sandbox.clear_faults()
    await sandbox.advance(31)

    assert (await client.fail("get_action", action))["code"] == "NOT_EXECUTED"


@pytest.mark.fault("F25")
@pytest.mark.parametrize("reply_is_lost", [False, True])
async def test_what_fills_just_before_a_cancel_is_not_given_back(client, sandbox, reply_is_lost):
    mark = (await sandbox.market(1)).mark / 10**18
    await client.call("place_order", limit("30", f"{mark:.6f}"))
    sandbox.relay.before_next_broadcast(lambda: sandbox.taker.order(1, "short", "29"))
    if reply_is_lost:
        sandbox.relay.drop_next_reply()

    outcome = await client.call("cancel_orders", CANCEL)

    assert [fill["size"] for fill in outcome["partlyFilledBeforeCancel"]] == ["29"]
    assert await used(client, "dailyNotional") == 29 * 2500


@pytest.mark.fault("R3")
async def test_a_batch_that_places_nothing_is_no_success(client, sandbox):
    unreachable = {"entries": [entry(tif="IOC", rate="0.07")] * 2}
    assert (await client.fail("place_orders", unreachable))["code"] == "NO_FILL"
    assert not sandbox.relay.submissions
    sandbox.relay.before_next_broadcast(lambda: sandbox.maker.cancel_all(1))

    error = await client.fail("place_orders", {"entries": [entry(tif="IOC")] * 2})

    assert (error["code"], await sandbox.position(1)) == ("NO_FILL", 0)


@pytest.mark.fault("F8", "F23")
async def test_an_rpc_that_cannot_search_logs_holds_up_no_full_close(client, sandbox):
    await client.call("place_order", market("1"))
    await refused(client, sandbox, "close_position", close(size="0.7"))
    sandbox.rpc.fail("eth_getLogs")

    await client.call("close_position", close())

    assert await sandbox.position(1) == 0
