"""A server that is killed, cancelled, hung up on or out of disk space in the middle of an order."""

import asyncio
import signal
from decimal import Decimal

import pytest

from tests.faults.audit import check_everything, journal_path, journalled
from tests.support.trading import market, signatures

HALF = Decimal("0.5")


class Gate:
    """Holds whoever awaits it, until it is opened."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def __call__(self):
        self.reached.set()
        await self.opened.wait()


async def killed_at(step, children, arguments):
    child = await children.start()
    child.trap(step)
    assert await child.call("place_order", arguments) is None
    assert await child.ended() == -signal.SIGKILL


async def until_final(sandbox):
    async with asyncio.timeout(60):
        while any(action.stage == "open" for action in journalled(sandbox)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


@pytest.mark.fault("F12")
@pytest.mark.parametrize("step", ["lock", "sign", "write"])
async def test_a_kill_before_the_commit_leaves_no_trace(children, sandbox, step):
    await killed_at(step, children, market())
    assert (sandbox.relay.submissions, journalled(sandbox)) == ([], [])

    retry = await (await children.start()).call("place_order", market())

    assert retry["ok"] and "duplicate" not in retry["data"]
    assert await sandbox.position(1) == HALF
    await check_everything(sandbox)


@pytest.mark.fault("F12")
async def test_an_order_committed_and_never_sent_is_fenced_and_not_resent(children, sandbox):
    await killed_at("commit", children, market())
    restarted = await children.start()
    retry = (await restarted.call("place_order", market()))["data"]
    other = await restarted.call("place_order", market("1"))
    assert (retry["status"], other["error"]["code"]) == ("unknown", "REDUCE_ONLY")

    await sandbox.advance(31)
    await until_final(sandbox)

    order, fence = await check_everything(sandbox)
    assert (order.status, signatures(sandbox)) == ("failed", {fence.calls[0].signature})
    assert (await restarted.call("place_order", market()))["ok"]
    assert await sandbox.position(1) == HALF
    restarted.close_stdin()
    assert await restarted.ended() == 0


@pytest.mark.fault("F12")
@pytest.mark.parametrize("step", ["send", "receipt"])
async def test_a_restart_finds_the_order_that_landed_by_itself(children, sandbox, step):
    await killed_at(step, children, market())
    assert [action.status for action in journalled(sandbox)] == ["unknown"]
    await sandbox.advance(600)

    restarted = await children.start()
    await until_final(sandbox)
    retry = (await restarted.call("place_order", market()))["data"]

    assert (retry["status"], retry["duplicate"], retry["filledSize"]) == ("succeeded", True, "0.5")
    assert (len(sandbox.relay.submissions), await sandbox.position(1)) == (1, HALF)
    await check_everything(sandbox)


@pytest.mark.fault("F12")
async def test_the_command_line_recovers_what_a_server_left(children, cli, sandbox):
    await killed_at("send", children, market(clientOrderId="hedge"))
    order = ("--market-id=1", "--side=long", "--size=0.5", "--order-type=market")

    run = await cli("place-order", *order, "--client-order-id=hedge", "--yes", "--json")

    assert (run.code, run.json["data"]["duplicate"]) == (0, True)
    assert await sandbox.position(1) == HALF


async def interrupt(child, order, how):
    if how == "cancel":
        order.cancel()
        await asyncio.wait([order])
        # Messages are handled in order, so by this answer the cancel has been.
        assert await child.call("get_action")
    else:
        child.close_stdin()
        await order


@pytest.mark.fault("F13")
@pytest.mark.parametrize("how", ["cancel", "hang up"])
async def test_an_order_interrupted_before_its_commit_is_not_sent(children, sandbox, how):
    child, gate = await children.start(), Gate()
    assert (await child.call("place_order", market(mode="simulate")))["ok"]

    async def slow(call, ask):
        await gate()
        return await ask(call)

    sandbox.rpc.distort(slow)
    order = asyncio.create_task(child.call("place_order", market()))
    await gate.reached.wait()
    await interrupt(child, order, how)
    gate.opened.set()

    survivor = child if how == "cancel" else await children.start()
    assert (await survivor.call("place_order", market("2")))["ok"]
    assert (len(await check_everything(sandbox)), await sandbox.position(1)) == (1, 2)


@pytest.mark.fault("F13")
async def test_an_order_cancelled_during_an_earlier_ones_fence_is_not_sent(children, sandbox):
    child, gate = await children.start({"execution.follow_up:IN_DOUBT_SECONDS": 3600}), Gate()
    await child.call("place_order", market(mode="simulate"))
    await child.call("cancel_orders", {"marketId": 1, "cancelAll": True})
    sandbox.relay.hold_next()
    await child.call("place_order", market())
    await sandbox.advance(31)
    sandbox.relay.before_next_broadcast(gate)

    order = asyncio.create_task(child.call("place_order", market("1")))
    await gate.reached.wait()
    await interrupt(child, order, "cancel")
    gate.opened.set()
    async with sandbox.ctx.locks["relay"]:
        pass

    assert (await child.call("place_order", market("2")))["ok"]
    assert await sandbox.position(1) == 2


@pytest.mark.fault("F13")
@pytest.mark.parametrize("how", ["cancel", "hang up"])
async def test_an_order_interrupted_after_its_commit_is_seen_through(children, sandbox, how):
    child, gate = await children.start({"execution.follow_up:IN_DOUBT_SECONDS": 3600}), Gate()
    sandbox.relay.before_next_broadcast(gate)
    order = asyncio.create_task(child.call("place_order", market()))
    await gate.reached.wait()
    if how == "cancel":
        await interrupt(child, order, how)
    child.close_stdin()
    # Time enough for a server that did not wait to be gone.
    await asyncio.sleep(0.5)

    gate.opened.set()

    assert await child.ended() == 0
    (action,) = await check_everything(sandbox)
    assert (action.status, await sandbox.position(1)) == ("succeeded", HALF)


@pytest.mark.fault("F16")
@pytest.mark.parametrize("warm", [True, False])
async def test_with_a_full_disk_nothing_is_sent(children, sandbox, warm):
    child = await children.start()
    if warm:
        await child.call("place_order", market(mode="simulate"))
    child.fill_disk()

    error = (await child.call("place_order", market()))["error"]

    assert (error["code"], sandbox.relay.submissions) == ("JOURNAL_UNAVAILABLE", [])
    assert "emergency_exit" in error["hint"]
    assert (await child.call("get_positions"))["ok"]
    assert (await child.call("emergency_exit"))["data"]["status"] == "waiting_for_wallet"
    child.fill_disk(full=False)
    assert (await child.call("place_order", market()))["ok"]
    assert (len(await check_everything(sandbox)), await sandbox.position(1)) == (1, HALF)


async def test_a_journal_that_is_out_of_reach_is_not_taken_for_none(children, sandbox):
    # Unlike a folder's permissions, a link to itself also stops root.
    journal = journal_path(sandbox)
    journal.unlink(missing_ok=True)
    journal.symlink_to(journal)
    child = await children.start()

    assert (await child.call("get_rules"))["error"]["code"] == "JOURNAL_UNAVAILABLE"
    assert (await child.call("get_positions"))["ok"]
    assert (await child.call("emergency_exit"))["data"]["status"] == "waiting_for_wallet"


@pytest.mark.fault("F16")
async def test_a_disk_that_fills_after_sending_hides_no_outcome(children, sandbox):
    child = await children.start()

    async def fill():
        child.fill_disk()

    sandbox.relay.after_next_broadcast(fill)
    reply = await child.call("place_order", market())

    assert (reply["ok"], reply["data"]["filledSize"]) == (True, "0.5")
    assert any("could not be written" in warning for warning in reply["warnings"])
    await child.call("place_order", market())
    child.fill_disk(full=False)
    retry = (await child.call("place_order", market()))["data"]
    assert (retry["actionId"], retry["status"]) == (reply["data"]["actionId"], "succeeded")
    assert (len(await check_everything(sandbox)), await sandbox.position(1)) == (1, HALF)
