"""Revocation, renewal, clocks, and the compute units that are kept for the ways out."""

import time

import pytest

from boros_mcp.protocol.units import WAD, to_raw
from boros_mcp.venue.api.budget import RateLimited
from tests.rules.kinds import Buyer
from tests.wallet.helpers import ORDER, done

LATER = Buyer(mark_above=to_raw("0.083"))


@pytest.mark.parametrize("tool", ["revoke_agent", "emergency_exit"])
async def test_revocation_and_the_exit_end_all_rules_at_once(tool, client, runner):
    await runner.add(LATER)
    await client.call("set_alert", {"healthBelow": 2})
    preview = await client.call("set_alert", {"healthBelow": 3, "mode": "simulate"})

    await done(client, tool)

    assert [row["status"] for row in (await client.call("get_rules"))["items"]] == ["revoked"] * 2
    error = await client.fail("confirm_action", {"previewId": preview["previewId"]})
    assert error["code"] == "PREVIEW_NOT_FOUND"
    await runner.run()
    assert sum("ended all rules" in event.text for event in runner.events()) == 1


@pytest.mark.parametrize("is_watched", [True, False])
async def test_no_rule_outlives_a_revocation_made_elsewhere(is_watched, client, runner, sandbox):
    rule_id = await runner.add(LATER)
    request = (sandbox.owner.address, 0, [sandbox.agent])
    await sandbox.owner.send(sandbox.contracts.router("revokeAgent", request))
    if is_watched:
        await runner.run()
    else:
        await done(client, "setup_agent", {"force": True})
    await sandbox.move_rate(1, "0.085")
    await runner.run()

    assert runner.rule(rule_id).status == "revoked"
    assert await sandbox.position(1) == 0


async def test_a_rule_and_its_stop_survive_a_renewal(client, runner, sandbox):
    waiting = await runner.add(LATER.model_copy(update={"market_id": 4}))
    guarding = await runner.add(Buyer(stop=to_raw("0.06")))
    await runner.run()
    (old,) = runner.rule(guarding).stops

    await done(client, "setup_agent", {"force": True})
    await sandbox.move_rate(4, "0.085")
    await runner.run()

    assert await sandbox.agent_expiry() == 0
    assert (runner.rule(waiting).status, await sandbox.position(4)) == ("finished", 1)
    (new,) = runner.rule(guarding).stops
    assert (new.state, new.order_id != old.order_id) == ("live", True)


async def test_a_wrong_clock_neither_ends_nor_pauses_a_rule(runner, sandbox, monkeypatch):
    rule_id, real = await runner.add(Buyer(), days=1), time.time
    with monkeypatch.context() as jumped:
        jumped.setattr(time, "time", lambda: real() + 7 * 86400)
        await runner.run()
    assert (runner.rule(rule_id).status, await sandbox.position(1)) == ("active", 0)

    await runner.run()

    assert await sandbox.position(1) == 1


async def test_a_rule_whose_end_passed_during_sleep_does_not_act(runner, sandbox):
    rule_id = await runner.add(Buyer(), days=0.01)
    await runner.through(hours=0.5, step_hours=0.5)

    assert (runner.rule(rule_id).status, await sandbox.position(1)) == ("expired", 0)


async def test_rules_leave_the_reserve_to_the_owner_and_reads_leave_some_to_rules(
    connect, by_hand, sandbox
):
    client = await connect(BOROS_CU_PER_MINUTE=200)
    runner = await by_hand(client)
    budget, tick = runner.app.venue.api.budget, runner.app.rules.duty._tick
    await client.call("place_order", ORDER | {"size": "9"})
    await runner.add(Buyer(mark_above=to_raw("0.5")))
    await tick()
    with pytest.raises(RateLimited):
        for _ in range(200):
            await budget.take(1)
    spent = sandbox.compute_units
    routine = await runner.add(Buyer(closes=True))
    closers = [Buyer(closes=True, way_out=True, most=n * WAD) for n in range(1, 7)]
    protective = [await runner.add(each) for each in closers]

    while await tick():
        pass

    closed = [rule for rule in map(runner.rule, protective) if rule.filled(1).size == -WAD]
    assert len(closed) == 4 and sandbox.compute_units - spent == 20
    assert (runner.rule(routine).status, runner.rule(routine).last.error.code) == (
        "active",
        "RATE_LIMITED",
    )
    await client.call("close_position", {"marketId": 1, "side": "long", "mode": "execute"})
    assert await sandbox.position(1) == 0
