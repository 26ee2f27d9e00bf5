"""A relay that loses, delays, repeats or misreports calls."""

from decimal import Decimal

import pytest

from tests.support.trading import close, entry, impatient, limit, market, signatures, used

pytestmark = pytest.mark.usefixtures(impatient.__name__)
HALF = Decimal("0.5")


async def held_order(client, sandbox, tool="place_order", arguments=None):
    sandbox.relay.hold_next()
    reply = await client.envelope(tool, arguments or market())
    assert (reply["data"]["status"], reply["error"]["retryable"]) == ("unknown", False)
    return {"actionId": reply["data"]["actionId"]}


@pytest.mark.fault("F1", "R4")
@pytest.mark.parametrize("fault", ["drop", "time out"])
@pytest.mark.parametrize("traced", [True, False])
async def test_an_order_lands_once_when_the_reply_is_lost(
    client, sandbox, monkeypatch, fault, traced
):
    await client.call("place_order", market(mode="simulate"))
    if fault == "drop":
        sandbox.relay.drop_next_reply()
    else:
        monkeypatch.setattr("boros_mcp.venue.http.TIMEOUT_SECONDS", 1.5)
        sandbox.relay.hang_next_reply()
    if not traced:
        sandbox.relay.forget_traces()

    first = await client.call("place_order", market())
    retry = await client.call("place_order", market())

    assert (first["status"], first["filledSize"]) == ("succeeded", "0.5")
    assert retry["actionId"] == first["actionId"]
    assert (await sandbox.position(1), len(signatures(sandbox))) == (HALF, 1)


@pytest.mark.fault("F1")
async def test_a_cancel_whose_reply_is_lost_is_proved(client, sandbox):
    placed = await client.call("place_order", limit())
    sandbox.relay.drop_next_reply()

    outcome = await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})

    assert outcome["cancelledOrderIds"] == placed["orderIds"]


@pytest.mark.fault("F1")
async def test_an_empty_trace_proves_nothing(client, sandbox):
    sandbox.relay.forget_traces()
    sandbox.relay.drop_next_request(times=3)

    reply = await client.envelope("place_order", market())

    assert (reply["data"]["status"], reply["data"]["final"]) == ("unknown", False)
    await sandbox.relay.replay()
    late = await client.call("get_action", {"actionId": reply["data"]["actionId"]})
    assert (late["status"], await sandbox.position(1)) == ("succeeded", HALF)


@pytest.mark.fault("F2")
@pytest.mark.parametrize("after_broadcast", [False, True])
@pytest.mark.parametrize("switch", ["fail_next", "garble_next"])
async def test_5xx_and_garbage_lead_to_one_order(client, sandbox, switch, after_broadcast):
    getattr(sandbox.relay, switch)(after_broadcast=after_broadcast)

    outcome = await client.call("place_order", market())

    assert (outcome["status"], await sandbox.position(1)) == ("succeeded", HALF)
    assert all(sent == sandbox.relay.submissions[0] for sent in sandbox.relay.submissions)


@pytest.mark.fault("F2")
async def test_the_same_bytes_are_resent_at_most_twice(client, sandbox):
    sandbox.relay.fail_next(503, times=10)

    error = await client.fail("place_order", market())

    assert error["code"] == "OUTCOME_UNKNOWN"
    assert sandbox.relay.submissions == [sandbox.relay.submissions[0]] * 3


@pytest.mark.fault("F2")
@pytest.mark.parametrize("landed", [True, False])
async def test_a_used_nonce_is_not_a_failure(client, sandbox, landed):
    body = {"statusCode": 400, "message": "Nonce already used"}
    sandbox.relay.fail_next(400, body, after_broadcast=landed, times=3)

    reply = await client.envelope("place_order", market())

    assert reply["data"]["status"] == ("succeeded" if landed else "unknown")


@pytest.mark.fault("F4")
async def test_a_refusal_in_a_201_is_a_failure_until_the_next_call_fences_it(client, sandbox):
    sandbox.relay.before_next_broadcast(lambda: sandbox.maker.cancel_all(1))

    reply = await client.envelope("place_order", market())

    assert (reply["data"]["status"], reply["data"]["final"]) == ("failed", False)
    assert reply["error"]["details"]["contractError"].startswith("MarketOrder")
    assert await used(client, "dailyNotional") == 1250
    await client.call("place_order", market("1", market_id=4))
    fenced = await client.envelope("get_action", {"actionId": reply["data"]["actionId"]})
    assert (fenced["data"]["status"], fenced["data"]["final"]) == ("failed", True)
    assert (await used(client, "dailyNotional"), await sandbox.position(1)) == (2500, 0)


@pytest.mark.fault("F4")
async def test_an_empty_gas_balance_names_a_step_that_works(client, sandbox):
    await sandbox.set_gas_balance(0)

    error = await client.fail("place_order", market())

    assert (error["code"], "pay_gas" in error["hint"]) == ("INSUFFICIENT_GAS", True)
    await client.call("pay_gas", {"amount": 2, "marketId": 1})
    await client.call("place_order", market())
    assert await sandbox.position(1) == HALF


@pytest.mark.fault("F4")
async def test_a_claimed_failure_that_landed_is_a_success(client, sandbox):
    sandbox.relay.rewrite_next_reply(lambda _: [{"error": "MMInsufficientIM()"}])

    assert (await client.call("place_order", market()))["filledSize"] == "0.5"


THREE = [entry(market_id=4), entry(market_id=1), entry(market_id=3)]


@pytest.mark.fault("F5", "R3")
@pytest.mark.parametrize("atomic", [False, True])
async def test_the_second_of_three_calls_fails(client, sandbox, atomic):
    sandbox.relay.before_next_broadcast(lambda: sandbox.maker.cancel_all(1))

    reply = await client.envelope("place_orders", {"entries": THREE, "atomic": atomic})

    others = "failed" if atomic else "succeeded"
    assert [call["status"] for call in reply["data"]["calls"]] == [others, "failed", others]
    assert (reply["error"]["code"] == "PARTIAL") is not atomic
    assert sandbox.relay.submissions[0]["requireSuccess"] is atomic
    assert [await sandbox.position(i) for i in (4, 1, 3)] == ([0, 0, 0] if atomic else [1, 0, 1])


@pytest.mark.fault("F4", "F5")
async def test_a_refused_batch_gives_the_cause_of_its_culprit(client, sandbox):
    refusal = ["Batch aborted: requireSuccess=true but some calls failed", "Not enough margin"]
    sandbox.relay.fail_next(201, [{"error": f"[SIMULATE] {said}"} for said in refusal])

    reply = await client.envelope("place_orders", {"entries": THREE[:2]})

    error, calls = reply["error"], reply["data"]["calls"]
    assert (error["code"], "deposit" in error["hint"]) == ("INSUFFICIENT_MARGIN", True)
    assert error["message"].startswith("Entry 2")
    assert [call["error"]["code"] for call in calls] == ["BATCH_ABORTED", "INSUFFICIENT_MARGIN"]


@pytest.mark.fault("F5")
async def test_a_call_missing_from_the_transaction_is_unknown(client, sandbox):
    sandbox.relay.omit_next_call(2)

    reply = await client.envelope("place_orders", {"entries": THREE, "atomic": False})

    assert [call["status"] for call in reply["data"]["calls"]] == ["succeeded"] * 2 + ["unknown"]


@pytest.mark.fault("F5")
async def test_a_short_reply_is_made_up_for_by_the_receipt(client, sandbox):
    sandbox.relay.shorten_next_reply()

    assert len((await client.call("place_orders", {"entries": THREE}))["legs"]) == 3


@pytest.mark.fault("F5")
async def test_dependent_calls_are_always_atomic(client, sandbox):
    await client.call("place_orders", {"entries": [entry(), entry("2")], "atomic": False})

    assert sandbox.relay.submissions[0]["requireSuccess"] is True


@pytest.mark.fault("F5")
async def test_an_entry_that_fails_its_preview_is_not_signed(client, sandbox):
    await sandbox.maker.cancel_all(1)

    assert "Entry 2" in (await client.fail("place_orders", {"entries": THREE}))["message"]
    reply = await client.envelope("place_orders", {"entries": THREE, "atomic": False})

    assert [c["status"] for c in reply["data"]["calls"]] == ["succeeded", "failed", "succeeded"]
    assert (reply["error"]["code"], len(signatures(sandbox))) == ("PARTIAL", 2)


@pytest.mark.fault("F6")
@pytest.mark.parametrize("named", ["absent", "our earlier order"])
async def test_a_claimed_success_needs_our_call_in_the_transaction(client, sandbox, named):
    earlier = await client.call("place_order", market())
    claim = [
        {
            "txHash": "0x" + "ab" * 32 if named == "absent" else earlier["txHash"],
            "status": "success",
            "index": 0,
        }
    ]
    sandbox.relay.fail_next(201, claim, times=3)

    reply = await client.envelope("place_order", market(clientOrderId="second"))

    assert (reply["data"]["status"], await sandbox.position(1)) == ("unknown", HALF)


@pytest.mark.fault("F6")
async def test_a_wrong_hash_does_not_hide_the_real_one(client, sandbox):
    sandbox.relay.name_hash_next("0x" + "ab" * 32)

    outcome = await client.call("place_order", market())

    assert outcome["txHash"] == (await sandbox.events("SingleOrderExecuted"))[0].tx_hash


@pytest.mark.fault("F6")
async def test_only_our_logs_count_in_a_merged_transaction(client, sandbox):
    before = await sandbox.strangers_order(1, size=3 * 10**18)
    after = await sandbox.strangers_order(4, size=2 * 10**18)
    sandbox.relay.merge_next([before], [after])
    sandbox.relay.rewrite_next_reply(lambda entries: [entries[0] | {"index": 0}])

    outcome = await client.call("place_order", market())

    assert len(await sandbox.events("SingleOrderExecuted")) == 3
    assert outcome["filledSize"] == "0.5"


@pytest.mark.fault("F7")
async def test_a_held_call_makes_the_account_reduce_only_and_its_late_fill_counts(client, sandbox):
    action = await held_order(client, sandbox)

    refused = await client.fail("place_order", market("1", market_id=4))
    assert (refused["code"], action["actionId"] in refused["hint"]) == ("REDUCE_ONLY", True)
    await sandbox.relay.release()

    assert (await client.call("get_action", action))["filledSize"] == "0.5"
    await client.call("place_order", market("1", market_id=4))
    assert await used(client, "dailyNotional") == 3750


@pytest.mark.fault("F7")
@pytest.mark.parametrize("first_kind_refused", [False, True])
async def test_after_the_fence_a_held_call_cannot_land(client, sandbox, first_kind_refused):
    await sandbox.owner.order(1, "long", "1")
    action = await held_order(client, sandbox)
    assert (await client.envelope("get_action", action))["data"]["status"] == "unknown"
    if first_kind_refused:
        sandbox.relay.refuse("ammCashTransfer")
    await sandbox.advance(31)

    reply = await client.envelope("get_action", action)

    assert (reply["error"]["code"], reply["data"]["final"]) == ("NOT_EXECUTED", True)
    await sandbox.relay.release()
    assert (await sandbox.position(1), await used(client, "dailyNotional")) == (1, 0)
    await client.call("place_order", market())


@pytest.mark.fault("F7")
async def test_time_alone_settles_nothing_and_revocation_does(client, sandbox):
    action = await held_order(client, sandbox)
    sandbox.relay.refuse("ammCashTransfer")
    await sandbox.advance(days=2)

    assert (await client.envelope("get_action", action))["data"]["status"] == "unknown"
    assert await used(client, "dailyNotional") == 1250
    await sandbox.owner.revoke_agent(sandbox.agent)
    assert (await client.fail("get_action", action))["code"] == "NOT_EXECUTED"


@pytest.mark.fault("F7", "F22")
async def test_a_failed_call_that_is_replayed_is_recorded_and_not_repeated(client, sandbox):
    sandbox.relay.fail_next(201, [{"error": "Insufficient gas balance"}])
    failed = await client.envelope("place_order", market())
    await sandbox.relay.replay()

    retry = await client.call("place_order", market())

    assert (retry["actionId"], retry["duplicate"]) == (failed["data"]["actionId"], True)
    assert await sandbox.position(1) == HALF


@pytest.mark.fault("F23")
async def test_an_unresolved_close_is_fenced_before_the_next(client, sandbox):
    await sandbox.owner.order(1, "long", "3")
    await held_order(client, sandbox, "close_position", close(size="2"))
    # The relay sends the held close just ahead of whatever comes next.
    sandbox.relay.before_next_broadcast(sandbox.relay.release)

    error = await client.fail("close_position", close(size="2.5"))

    assert (error["code"], await sandbox.position(1)) == ("CLOSE_TOO_LARGE", 1)
