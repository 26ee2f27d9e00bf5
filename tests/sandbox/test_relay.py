"""The local relay against what Boros documents of its own, and the switches that spoil it."""

from decimal import Decimal

import pytest

from boros_mcp.agent.key import AgentKey
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.signing import approve_agent_message
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.sandbox.actors import private_key
from boros_mcp.venue.http import NoReply

BULK_CALLS = "/v1/send-txs/bulk-calls"
ABORTED = "[SIMULATE] Batch aborted: requireSuccess=true but some calls failed"


def buy(sandbox, size=WAD, *, enter=False, tif=2, tick=32767):
    order = (True, 1, 0, 0, tif, size, tick)
    return sandbox.contracts.router("placeSingleOrder", (order, enter, 0, False, 0, False, WAD))


def fence(sandbox):
    return sandbox.contracts.router("enterExitMarkets", (True, True, []))


async def submission(sandbox, *calls, **options):
    signed = [await sandbox.sign(call) for call in calls]
    return {"datas": [call.model_dump(by_alias=True) for call in signed], **options}


async def send(sandbox, *calls, **options):
    return await sandbox.post(BULK_CALLS, await submission(sandbox, *calls, **options))


async def trace(sandbox, body):
    call = body["datas"][0]
    query = {"agent": call["agent"], "nonce": call["message"]["nonce"]}
    return await sandbox.post("/v1/send-txs/trace", query)


async def test_calls_run_in_order_and_are_traced_and_charged(sandbox):
    body = await submission(sandbox, buy(sandbox, enter=True), buy(sandbox, tif=0, tick=500))
    assert (await trace(sandbox, body))["submissionStatus"] == "HAVENT_SEEN"

    reply = await sandbox.request("POST", BULK_CALLS, json=body)

    tx_hash = reply.json()[0]["txHash"]
    assert (reply.status, reply.headers["x-computing-unit"]) == (201, "5")
    assert reply.json() == [{"txHash": tx_hash, "status": "success", "index": i} for i in (0, 1)]
    assert (await trace(sandbox, body))["result"] == {"txHash": tx_hash}
    status = await sandbox.post("/v1/send-txs/tx-status-with-events", {"txHash": tx_hash})
    bought, rested = status["statuses"]
    assert [fill["size"] for fill in bought["marketOrdersExecuted"]] == [str(WAD)]
    assert rested["limitOrdersPlaced"][0]["orderIds"] == [str((await sandbox.open_orders(1))[0].id)]
    root = sandbox.owner.address
    assert await sandbox.get("/v1/accounts/gas-balance", root=root) == {"balanceInUSD": 19.98}
    path = "/v1/accounts/gas-consumption-history"
    first = await sandbox.get(path, root=root, limit=2)
    rest = await sandbox.get(path, root=root, limit=2, resumeToken=first["resumeToken"])
    assert [row["gasFee"] for row in first["results"]] == [0.01, 0.01]
    assert ([row["topUpAmount"] for row in rest["results"]], rest["resumeToken"]) == ([20], None)


@pytest.mark.parametrize(("require_success", "position"), [(False, 2), (True, 0)])
async def test_a_call_that_fails_simulation_is_not_sent(sandbox, require_success, position):
    calls = buy(sandbox, enter=True), buy(sandbox, enter=True), buy(sandbox)

    entries = await send(sandbox, *calls, requireSuccess=require_success)

    assert entries[1] == {"error": "[SIMULATE] MMMarketAlreadyEntered()"}
    assert entries[0].get("error") == (ABORTED if require_success else None)
    assert await sandbox.gas_balance() == (20 if require_success else 19.98)
    assert ("txHash" in entries[2]) is not require_success
    assert await sandbox.position(1) == position


async def test_a_nonce_is_spent_at_the_relay_even_if_its_call_failed(sandbox):
    earlier = await submission(sandbox, fence(sandbox))
    failing = await submission(sandbox, buy(sandbox))
    unsorted = await submission(sandbox, fence(sandbox), fence(sandbox))
    unsorted["datas"].reverse()
    await sandbox.post(BULK_CALLS, failing)

    for body in (earlier, failing, unsorted):
        assert (await sandbox.request("POST", BULK_CALLS, json=body)).status == 400
    assert await trace(sandbox, failing) == {
        "submissionStatus": "PROCESSED",
        "nonceStatus": "PROCESSED",
    }
    assert await sandbox.agent_nonce() == 0


async def test_with_no_gas_only_a_top_up_is_sent(sandbox):
    await sandbox.set_gas_balance(0)

    body = await submission(sandbox, fence(sandbox))
    refused = await sandbox.request("POST", BULK_CALLS, json=body)
    await send(sandbox, sandbox.contracts.router("payTreasury", (True, 1, WAD // 500)))

    assert refused.status == 400
    assert refused.json()["message"].startswith("Insufficient gas balance")
    assert await sandbox.gas_balance() == 4.99


@pytest.mark.parametrize(("paid", "balance"), [(WAD // 2500, -2.02), (1000 * WAD, -3.01)])
async def test_a_payment_anywhere_in_a_submission_lets_it_in(sandbox, paid, balance):
    await sandbox.set_gas_balance(-3)
    payment = sandbox.contracts.router("payTreasury", (True, 1, paid))

    await send(sandbox, buy(sandbox, enter=True), payment)

    assert (await sandbox.position(1), await sandbox.gas_balance()) == (1, balance)


async def test_the_ten_dollar_rules(sandbox):
    dust = await submission(sandbox, buy(sandbox, WAD // 251, enter=True))
    refused = await sandbox.request("POST", BULK_CALLS, json=dust)
    (entry,) = await send(sandbox, sandbox.contracts.router("enterExitMarkets", (False, True, [6])))

    assert (refused.status, "10 USD" in refused.json()["message"]) == (400, True)
    assert entry == {"error": "[SIMULATE] Top up at least ~$10 to trade"}


async def test_a_fill_far_from_the_mark_is_out_of_range(sandbox):
    await sandbox.maker.cancel_all(1)
    await sandbox.maker.order(1, "short", "5", "0.3")

    (entry,) = await send(sandbox, buy(sandbox, enter=True))

    assert entry == {"error": "[SIMULATE] Executed Rate Out of Range"}


async def test_an_approval_is_relayed_and_nothing_else_is(sandbox):
    root, agent, expiry = sandbox.owner.address, "0x" + "a1" * 20, await sandbox.now() + DAY
    message = approve_agent_message(sandbox.network, root, agent, expiry, 7)
    signature = AgentKey(root, bytes.fromhex(private_key(root)[2:])).sign_unchecked(message)
    approval = sandbox.contracts.router("approveAgent", message.values, signature)

    async def approve(call):
        body = {"approveAgentCalldata": to_hex(call.data)}
        return await sandbox.request("POST", "/v1/send-txs/approve", json=body)

    assert (await approve(approval)).json()["approveAgentResult"]["status"] == "success"
    assert (await approve(approval)).status == (await approve(fence(sandbox))).status == 400
    found = await sandbox.get("/v1/agents/expiry-time", root=root, agentAddress=agent)
    assert found == {"expiryTime": expiry}


@pytest.mark.parametrize(("switch", "position"), [("drop_next_reply", 1), ("drop_next_request", 0)])
async def test_a_dropped_connection(sandbox, switch, position):
    getattr(sandbox.relay, switch)()

    with pytest.raises(NoReply):
        await send(sandbox, buy(sandbox, enter=True))

    assert await sandbox.position(1) == position
    assert len(sandbox.relay.submissions) == 1
    assert (await send(sandbox, fence(sandbox)))[0]["status"] == "success"


async def test_a_reply_that_never_comes(sandbox):
    sandbox.relay.hang_next_reply()
    body = await submission(sandbox, buy(sandbox, enter=True))

    with pytest.raises(NoReply, match="timed out"):
        await sandbox.request("POST", BULK_CALLS, json=body, timeout=0.3)


@pytest.mark.parametrize("fenced", [False, True])
async def test_a_held_call_lands_late_unless_it_was_fenced(sandbox, fenced):
    sandbox.relay.hold_next()
    body = await submission(sandbox, buy(sandbox, enter=True))
    assert (await sandbox.request("POST", BULK_CALLS, json=body)).status == 504
    assert (await trace(sandbox, body))["submissionStatus"] == "PROCESSING"
    if fenced:
        await send(sandbox, fence(sandbox))

    (entry,) = await sandbox.relay.release()

    assert entry.get("error") == ("AuthInvalidNonce()" if fenced else None)
    assert await sandbox.position(1) == (0 if fenced else 1)


async def test_a_failed_call_can_be_replayed_once_it_would_succeed(sandbox):
    await send(sandbox, buy(sandbox))
    await sandbox.owner.order(1, "long", "0.5")

    assert await sandbox.relay.replay() == [{"status": "success", "index": 0}]
    assert await sandbox.position(1) == Decimal("1.5")


async def test_a_merged_transaction_shifts_the_index(sandbox):
    sandbox.relay.merge_next([await sandbox.strangers_order()])

    (entry,) = await send(sandbox, buy(sandbox, enter=True))

    status = await sandbox.post("/v1/send-txs/tx-status", {"txHash": entry["txHash"]})
    assert entry["index"] == 1
    assert [call["status"] for call in status["statuses"]] == ["success", "success"]


@pytest.mark.parametrize("require_success", [False, True])
async def test_a_call_can_fail_between_simulation_and_the_chain(sandbox, require_success):
    sandbox.relay.before_next_broadcast(lambda: sandbox.maker.cancel_all(1))

    entries = await send(
        sandbox, fence(sandbox), buy(sandbox, enter=True), requireSuccess=require_success
    )

    assert entries[0]["status"] == ("reverted" if require_success else "success")
    assert (entries[1]["status"], "txHash" in entries[1]) == ("reverted", True)
    assert entries[1]["error"].startswith("MarketOrder")


async def test_spoilt_replies(sandbox):
    async def reply():
        body = await submission(sandbox, fence(sandbox), fence(sandbox))
        before = await sandbox.agent_nonce()
        answer = await sandbox.request("POST", BULK_CALLS, json=body)
        return answer.status, answer.json(), await sandbox.agent_nonce() > before

    absent = "0x" + "ab" * 32
    sandbox.relay.garble_next(after_broadcast=True)
    assert await reply() == (201, None, True)
    sandbox.relay.fail_next(503, "Service Unavailable")
    assert await reply() == (503, None, False)
    sandbox.relay.throttle_next()
    assert (await reply())[::2] == (429, False)
    sandbox.relay.shorten_next_reply()
    assert len((await reply())[1]) == 1
    sandbox.relay.omit_next_call(0)
    assert (await reply())[1][0] == {}
    sandbox.relay.name_hash_next(absent)
    assert {entry["txHash"] for entry in (await reply())[1]} == {absent}
    sandbox.relay.pretend_next(absent)
    assert await reply() == (201, [{"txHash": absent, "status": "success", "index": 0}], False)
    sandbox.relay.refuse("enterExitMarkets")
    assert (await reply())[::2] == (400, False)
