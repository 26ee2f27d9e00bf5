"""No step lands twice, whatever the relay does and wherever the runner is killed."""

import asyncio
import signal

import pytest

from boros_mcp.protocol.units import WAD, to_raw
from tests.faults.children import Children
from tests.rules.kinds import Buyer
from tests.support.client import spawn
from tests.support.rules import until

RELAY = "/v1/send-txs/bulk-calls"
KINDS = {"rules.kinds:KINDS": {"buyer": Buyer}, "rules.duty:POLL_SECONDS": 0.1}


@pytest.fixture
async def children(sandbox, tmp_path):
    started = Children(sandbox, tmp_path / "children.log")
    yield started
    await started.close()


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    monkeypatch.setattr("boros_mcp.execution.calls.sender.PAUSES", (0.0,) * 6)


async def test_a_call_that_was_refused_and_lands_late_counts_once(runner, sandbox):
    rule_id = await runner.add(Buyer())
    sandbox.api.throttle(RELAY, times=1)
    await runner.app.rules.runner.make_pass()
    assert await sandbox.position(1) == 0

    await sandbox.relay.replay(0)
    await runner.through(hours=0.1, step_hours=0.05)

    assert await sandbox.position(1) == 1
    assert (runner.rule(rule_id).status, runner.rule(rule_id).filled(1).size) == ("finished", WAD)


async def test_a_failed_call_is_ended_before_the_step_is_tried_again(runner, sandbox):
    rule_id = await runner.add(Buyer())
    sandbox.api.drop(RELAY, times=3)
    await runner.through(hours=0.1, step_hours=0.02)
    assert runner.rule(rule_id).status == "finished"

    await sandbox.relay.replay(0)

    assert await sandbox.position(1) == 1


async def test_another_process_takes_over_after_each_kill(connect, by_hand, children, sandbox):
    client = await connect()
    runner = await by_hand(client)
    rule_id = await runner.add(Buyer(times=4, mark_above=to_raw("0.083")))
    runner.app.rules.duty.lease.release()
    servers = [await children.start(KINDS) for _ in range(4)]
    for server, step in zip(servers, ("sign", "commit", "send", "receipt"), strict=True):
        server.trap(step)
    await sandbox.move_rate(1, "0.085")

    async def moved_on(check):
        await sandbox.advance(10)
        return check()

    await until(lambda: moved_on(lambda: sum(server.has_hung_up for server in servers) >= 3))
    await children.start(KINDS)
    await until(lambda: moved_on(lambda: runner.rule(rule_id).status == "finished"))

    assert await sandbox.position(1) == 4
    assert runner.rule(rule_id).filled(1).size == 4 * WAD
    assert sum("has finished" in event.text for event in runner.events("rule")) == 1


@pytest.mark.parametrize("is_in_a_pass", [False, True])
async def test_a_suspended_runner_is_passed_over(is_in_a_pass, connect, by_hand, children, sandbox):
    runner = await by_hand(await connect())
    rule_id = await runner.add(Buyer(mark_above=to_raw("0.083")))
    lease = runner.app.rules.duty.lease
    lease.release()
    waits = KINDS | {"rules.duty:BEAT_SECONDS": 0.1, "agent.lease:_SILENT_SECONDS": 2}
    first, lock = await children.start(waits), runner.app.rules.runner._lock

    async def is_willing():
        return lease.willing()

    await until(is_willing)
    await lock.take()  # It stands for the first server's, if that is in a pass.
    first.signal(signal.SIGSTOP)
    await first.paused()
    if not is_in_a_pass:
        lock.release()
    await sandbox.move_rate(1, "0.085")
    await children.start(waits | {"store.lock:WAIT_SECONDS": 0.3})

    async def has_gone_on():
        is_told = "runner_stalled" in [event.code for event in runner.events("warning")]
        return is_told if is_in_a_pass else runner.rule(rule_id).status == "finished"

    await until(has_gone_on)
    assert await sandbox.position(1) == (0 if is_in_a_pass else 1)


async def test_a_rule_says_truthfully_what_will_run_it(connect, cli, sandbox):
    alert = {"marketId": 1, "markAbove": 0.083}
    alone = (await cli("set-alert", "--market-id", "1", "--mark-below", "0.01", "--json")).json
    assert alone["data"]["rule"]["runner"].startswith("Nothing runs the rules now.")
    client = await connect()
    in_chat = await client.envelope("set_alert", alert)
    assert in_chat["data"]["rule"]["runsAfterThisChat"] is False
    assert "Only a chat's server" in in_chat["data"]["rule"]["runner"]
    assert "Nobody is told" in in_chat["data"]["rule"]["runner"]
    assert any("after this chat" in warning for warning in in_chat["warnings"])

    async def stays():
        return (await client.call("get_rules"))["runsAfterThisChat"]

    async def has_handed_over():
        return not (await client.backend.app()).rules.duty.lease.is_held

    async def has_gone_off():
        rows = (await client.call("get_rules"))["items"]
        return "finished" in [row["status"] for row in rows]

    process = await spawn(sandbox.env, "run")
    try:
        await until(stays)
        await until(has_handed_over)
        await sandbox.move_rate(1, "0.085")
        await until(has_gone_off)
        process.send_signal(signal.SIGTERM)
        assert await asyncio.wait_for(process.wait(), 60) == 0
    finally:
        if process.returncode is None:
            process.kill()
    assert not await stays()
