"""A hot key's transaction lands once, and its outcome is told truly, whatever happens to it."""

import asyncio
from decimal import Decimal

import pytest
from eth_account.typed_transactions import TypedTransaction
from hexbytes import HexBytes

from boros_mcp.execution.signer import DEADLINE_SECONDS
from boros_mcp.store import lock
from tests.faults import audit
from tests.support.faults.rpc import as_of
from tests.support.faults.sequencer import FEE_TOO_LOW
from tests.support.trading import close, limit, market, used

pytestmark = pytest.mark.newcomer
ORDER = market("1", clientOrderId="once")


async def outcome(client, tool="place_order", arguments=ORDER):
    return (await client.envelope(tool, arguments))["data"]


async def latest(client, earlier):
    return await outcome(client, "get_action", {"actionId": earlier["actionId"]})


def fate(data):
    return data["status"], data["final"]


async def wait(sandbox, seconds):
    await sandbox.node.mine(await sandbox.now() + seconds)


@pytest.mark.fault("F1", "F2")
async def test_an_order_is_proved_however_its_first_sending_goes(sandbox, client):
    sequencer = sandbox.sequencer
    faults = [
        sequencer.lose_reply,
        lambda: sequencer.hold(times=1),
        lambda: sequencer.hold(times=2),
        sequencer.lack_sync,
        lambda: sandbox.rpc.forbid("eth_sendRawTransactionSync"),
        lambda: sequencer.refuse_yet_send("nonce too low"),
        lambda: (sequencer.lose_reply(), sandbox.rpc.rewrite("eth_getLogs", lambda _: [])),
    ]
    for count, spoil in enumerate(faults, 1):
        spoil()
        done = await outcome(client, arguments=market("1", clientOrderId=f"order-{count}"))
        sandbox.clear_faults()

        assert fate(done) == ("succeeded", True), count
        assert Decimal(done["positionAfter"]) == await sandbox.position(1) == count
    assert await sandbox.sent() == len(faults)


@pytest.mark.fault("F7")
async def test_a_stuck_transaction_is_replaced_and_then_cannot_land(sandbox, client):
    sandbox.sequencer.hold()
    stuck = await outcome(client)
    sandbox.clear_faults()
    assert fate(stuck) == ("unknown", False)
    assert (await client.fail("place_order", market("2")))["code"] == "REDUCE_ONLY"
    assert await used(client, "dailyNotional") > 0

    await wait(sandbox, 31)
    assert fate(await latest(client, stuck)) == ("failed", True)
    await sandbox.sequencer.release()

    assert await used(client, "dailyNotional") == await sandbox.position(1) == 0
    assert fate(await outcome(client)) == ("succeeded", True)
    assert await sandbox.position(1) == 1
    first, fence, _ = (action.tx for action in audit.journalled(sandbox))
    old, new = (TypedTransaction.from_bytes(HexBytes(tx.raw)).as_dict() for tx in (first, fence))
    assert new["nonce"] == old["nonce"]
    for fee in ("maxFeePerGas", "maxPriorityFeePerGas"):
        assert new[fee] > old[fee] * 1.1


@pytest.mark.fault("F7")
async def test_a_stuck_transaction_that_beats_its_replacement_is_the_outcome(sandbox, client):
    sandbox.sequencer.hold()
    stuck = await outcome(client)
    sandbox.clear_faults()
    await wait(sandbox, 31)
    sandbox.sequencer.before(sandbox.sequencer.release)

    assert fate(await latest(client, stuck)) == ("succeeded", True)
    assert (await outcome(client))["duplicate"]
    assert await sandbox.position(1) == await sandbox.sent() == 1


async def test_the_deadline_ends_a_dropped_transaction_that_nothing_can_replace(sandbox, client):
    sandbox.sequencer.hold()
    dropped = await outcome(client)
    await wait(sandbox, DEADLINE_SECONDS // 2)
    assert fate(await latest(client, dropped)) == ("unknown", False)
    await wait(sandbox, DEADLINE_SECONDS)

    assert fate(await latest(client, dropped)) == ("failed", True)
    await sandbox.sequencer.release()
    assert (await sandbox.sent(), await sandbox.position(1)) == (1, 0)
    sandbox.clear_faults()
    assert fate(await outcome(client)) == ("succeeded", True)


async def test_a_missing_receipt_is_not_taken_for_a_failure(sandbox, client):
    sandbox.sequencer.lose_reply()
    sandbox.rpc.rewrite("eth_getTransactionReceipt", lambda _: None)
    hidden = await outcome(client)
    await wait(sandbox, 2 * DEADLINE_SECONDS)
    assert fate(await latest(client, hidden)) == ("unknown", False)

    sandbox.clear_faults()
    assert fate(await latest(client, hidden)) == ("succeeded", True)


@pytest.mark.fault("F4", "F7")
async def test_a_refused_transaction_may_still_land_so_its_retry_replaces_it(sandbox, client):
    sandbox.sequencer.hold(times=1, saying=FEE_TOO_LOW)
    refused = await client.envelope("place_order", ORDER)
    assert fate(refused["data"]) == ("failed", False)
    assert "base fee rose" in refused["error"]["message"]

    assert fate(await outcome(client)) == ("succeeded", True)
    await sandbox.sequencer.release()
    assert await sandbox.position(1) == 1

    sandbox.sequencer.refuse_yet_send()
    await outcome(client, arguments=market("2"))
    assert (await outcome(client, arguments=market("2")))["duplicate"]
    assert await sandbox.position(1) == 3


async def test_a_close_is_signed_again_when_the_fee_rises_or_its_nonce_is_taken(sandbox, client):
    await client.call("place_order", market("3"))
    sandbox.sequencer.before(lambda: sandbox.set_base_fee(10**9))
    assert fate(await outcome(client, "close_position", close(size="1"))) == ("succeeded", True)

    sandbox.sequencer.hold()
    stuck = await outcome(client, arguments=limit("1"))
    sandbox.clear_faults()
    sandbox.sequencer.before(sandbox.sequencer.release)
    closed = await outcome(client, "close_position", close(size="0.5"))

    assert fate(closed) == fate(await latest(client, stuck)) == ("succeeded", True)
    assert await sandbox.position(1) == Decimal("1.5")


async def test_a_close_does_not_wait_for_an_order_that_hangs(sandbox, client, monkeypatch):
    monkeypatch.setattr(lock, "GIVE_WAY_SECONDS", 0.05)
    await client.call("place_order", market("2"))
    reached, freed = asyncio.Event(), asyncio.Event()

    async def hang():
        reached.set()
        await freed.wait()

    sandbox.sequencer.before(hang)
    order = asyncio.create_task(outcome(client))
    await reached.wait()
    closed = await outcome(client, "close_position", close())
    freed.set()

    assert (fate(closed), fate(await order)) == (("succeeded", True), ("failed", True))
    assert await sandbox.position(1) == 0


@pytest.mark.fault("F14")
async def test_another_user_of_the_key_replaces_an_order_and_is_noticed(sandbox, client):
    sandbox.sequencer.before(sandbox.use_key_elsewhere)
    replaced = await client.envelope("place_order", ORDER)
    assert (fate(replaced["data"]), replaced["error"]["code"]) == (("failed", True), "NOT_EXECUTED")

    await sandbox.use_key_elsewhere()
    assert "another program" in (await client.fail("place_order", ORDER))["message"]


async def test_a_transaction_that_reverts_is_final_and_says_why(sandbox, client):
    await sandbox.set_base_fee(10**9)
    sandbox.sequencer.before(lambda: sandbox.change_guard(1, cap=1))

    reverted = await client.envelope("place_order", ORDER)

    assert fate(reverted["data"]) == ("failed", True)
    assert reverted["error"]["details"]["contractError"] == "GuardCapExceeded"
    assert await used(client, "dailyNotional") == 0 < await used(client, "dailyGas")


@pytest.mark.fault("F10")
@pytest.mark.parametrize("is_unsealed", [False, True])
async def test_a_reorganisation_reopens_an_order_which_lands_once(sandbox, client, is_unsealed):
    if is_unsealed:
        sandbox.sequencer.answer_early()
    before = await sandbox.snapshot()
    done = await outcome(client)
    assert fate(await latest(client, done)) == ("succeeded", True)
    (action,) = audit.journalled(sandbox)
    assert [status for _, status in action.history] == ["unknown", "succeeded"]

    await sandbox.reorg(before)
    assert fate(await latest(client, done)) == ("unknown", False)
    await sandbox.sequencer.release(action.tx.raw)

    assert fate(await latest(client, done)) == ("succeeded", True)
    assert fate(await outcome(client, arguments=market("2"))) == ("succeeded", True)
    assert await sandbox.position(1) == 3


@pytest.mark.fault("F8")
async def test_a_receipt_ahead_of_the_node_gives_no_old_figures(sandbox, client):
    await client.call("place_order", market("2"))

    behind = []

    async def lag(call, ask):
        if call["method"] == "eth_sendRawTransactionSync":
            behind.append((await sandbox.chain.head()).number)
        elif behind:
            return await as_of(behind.pop(), call, ask)
        return await ask(call)

    sandbox.rpc.distort(lag)

    assert Decimal((await outcome(client))["positionAfter"]) == 3


@pytest.mark.fault("F12")
async def test_an_order_lands_once_if_the_server_is_killed_around_its_sending(sandbox, children):
    server = await children.start()
    for count, step in enumerate(("commit", "send"), 1):
        order = market("1", clientOrderId=step)
        server.trap(step)
        assert await server.call("place_order", order) is None
        assert await server.ended() == -9
        await wait(sandbox, 31)
        server = await children.start()

        assert fate((await server.call("place_order", order))["data"]) == ("succeeded", True), step
        assert await sandbox.position(1) == count


async def test_a_node_that_lags_does_not_cut_the_time_for_a_retry_short(client, sandbox):
    await client.call("place_order", market("2"))
    behind = (await sandbox.chain.head()).number
    await sandbox.node.mine(await sandbox.node.mine() + 65)

    async def only_receipts_are_fresh(call, ask):
        is_receipt = call["method"] == "eth_getTransactionReceipt"
        return await (ask(call) if is_receipt else as_of(behind, call, ask))

    sandbox.sequencer.lose_reply(then=lambda: sandbox.rpc.distort(only_receipts_are_fresh))
    first = await outcome(client, arguments=market("1"))
    sandbox.clear_faults()

    again = await outcome(client, arguments=market("1"))

    assert (first["status"], again["actionId"]) == ("succeeded", first["actionId"])
    assert await sandbox.position(1) == 3
