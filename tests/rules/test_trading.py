"""What the runner does for every kind of rule that trades."""

from dataclasses import replace
from decimal import Decimal

import pytest

from boros_mcp.execution.route import Ask
from boros_mcp.execution.steps.order import Order
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.units import DAY, WAD, to_raw
from boros_mcp.rules import runner as runner_module
from boros_mcp.rules.service import Wish
from boros_mcp.rules.view import View
from tests.rules.kinds import Buyer

BID = to_raw("0.0799")
RELAY = "/v1/send-txs/bulk-calls"


async def shown(client, rule_id):
    (row,) = (await client.call("get_rules", {"ruleId": rule_id}))["items"]
    return row


async def test_a_rule_trades_and_moves_cash_until_it_is_done(client, runner, sandbox):
    rule_id = await runner.add(Buyer(times=1, move=WAD // 10))
    await runner.run()

    row = await shown(client, rule_id)
    assert (row["status"], row["progress"]) == ("finished", "1 of 1 placed.")
    assert await sandbox.position(1) == 1
    assert await sandbox.cash(2, 1) == Decimal("0.1")
    assert row["mayTrade"] == [{"collateral": "WETH", "most": "1", "used": "1"}]
    assert row["mayMove"] == [{"collateral": "WETH", "most": "0.1", "used": "0.1"}]
    action = await client.call("get_action", {"actionId": row["lastActionId"]})
    assert action["audit"]["asked"]["arguments"]["ruleId"] == rule_id
    assert row["fills"][0]["averageApr"] == action["averageApr"]


async def test_a_rule_knows_each_fill_of_its_resting_order(client, runner, sandbox):
    rule_id = await runner.add(Buyer(size=4 * WAD, bid=BID, stop=to_raw("0.06")))
    await runner.run()
    (order,) = await sandbox.open_orders(1)

    await sandbox.taker.order(1, "short", "1")
    await runner.run()
    assert runner.rule(rule_id).filled(1) == (WAD, order.rate)
    assert [stop.state for stop in runner.rule(rule_id).stops] == ["live"]

    # The chain keeps no size for an order that was filled in part and then cancelled.
    await sandbox.taker.order(1, "short", "0.5")
    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})
    await runner.run()
    assert runner.rule(rule_id).filled(1).size == to_raw(await sandbox.position(1)) == 3 * WAD // 2
    assert not runner.rule(rule_id).orders

    await sandbox.move_rate(1, "0.055")
    await runner.run()
    assert [stop.state for stop in runner.rule(rule_id).stops] == ["fired"]
    assert runner.rule(rule_id).status == "finished"


async def test_a_fill_that_shows_a_block_early_counts_once(client, runner, sandbox, monkeypatch):
    rule_id = await runner.add(Buyer(size=4 * WAD, bid=BID))
    await runner.run()
    await sandbox.taker.order(1, "short", "1")
    with monkeypatch.context() as early:  # The node answered for the head, and then mined.
        (fill,) = await sandbox.events("LimitOrderPartiallyFilled")
        early.setattr(View, "block", fill.block - 1)
        await runner.run()
    assert runner.rule(rule_id).filled(1).size == WAD

    await sandbox.taker.order(1, "short", "0.5")
    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})
    await runner.run()

    assert runner.rule(rule_id).filled(1).size == 3 * WAD // 2


async def test_the_runner_holds_a_rule_to_its_cap(client, runner, sandbox):
    rule_id = await runner.add(Buyer(times=3, most=2 * WAD))
    await runner.run()

    assert await sandbox.position(1) == 2
    assert (await shown(client, rule_id))["pausedBy"]["code"] == "RULE_CAP_REACHED"


async def test_a_refusal_pauses_pulls_and_tells_and_the_rule_resumes(client, runner, sandbox):
    rule_id = await runner.add(Buyer(times=2, bid=BID))
    await runner.app.rules.runner.make_pass()
    assert len(await sandbox.open_orders(1)) == 1
    await sandbox.set_gas_balance(20)
    sandbox.api.fail(RELAY, 400, {"message": "order value too low"}, times=1)
    await runner.run()
    await runner.run()

    assert (await shown(client, rule_id))["pausedBy"]["code"] == "MIN_ORDER_VALUE"
    assert await sandbox.open_orders(1) == []
    (told,) = [event for event in runner.events("refusal") if "paused" in event.text]
    assert (told.urgency.word, told.rule_id) == ("urgent", rule_id)

    resumed = await client.call("resume_rules", {"ruleIds": [rule_id]})
    assert resumed["items"][0]["status"] == "active"
    assert len(await sandbox.open_orders(1)) == 1


async def test_the_owners_limits_judge_each_step(client, runner, sandbox):
    rule_id = await runner.add(Buyer(size=100 * WAD))
    await runner.run()

    paused = (await shown(client, rule_id))["pausedBy"]
    assert paused["code"] == "LIMIT_EXCEEDED"
    assert "previewId" not in str(paused)
    assert await sandbox.position(1) == 0


@pytest.mark.parametrize("how", ["cancelled", "expired", "stopping", "blind"])
async def test_resting_orders_are_pulled(how, client, runner, connect, sandbox, monkeypatch):
    mine = {"marketId": 1, "side": "long", "size": "1", "orderType": "limit", "limitApr": 0.075}
    await client.call("place_order", mine | {"mode": "execute"})
    rule_id = await runner.add(Buyer(bid=BID), days=0.01)
    await runner.run()
    assert len(await sandbox.open_orders(1)) == 2

    if how == "cancelled":
        await client.call("cancel_rules", {"ruleIds": [rule_id]})
    elif how == "expired":
        await runner.through(hours=0.5, step_hours=0.5)
    elif how == "stopping":
        await connect.close(client)
    else:
        monkeypatch.setattr(runner_module, "BLIND_AFTER_SECONDS", 0)
        monkeypatch.setattr("boros_mcp.venue.chain.STALE_AFTER_SECONDS", -(10**6))
        await runner.run()
        assert sum("cannot see the market" in event.text for event in runner.events()) == 1

    (left,) = await sandbox.open_orders(1)
    assert left.rate < to_raw("0.076")
    if how in ("cancelled", "expired"):
        assert runner.rule(rule_id).status == how


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_a_rule_whose_fills_cannot_be_read_pulls_its_orders_and_tells(
    is_cancelled, client, runner, sandbox, monkeypatch
):
    rule_id = await runner.add(Buyer(times=2, bid=BID))
    await runner.run()
    first, _ = await sandbox.open_orders(1)
    await client.call("cancel_orders", {"marketId": 1, "orderIds": [str(first.id)]})
    sandbox.rpc.fail("eth_getLogs")

    if is_cancelled:
        await client.call("cancel_rules", {"ruleIds": [rule_id]})
        assert await sandbox.open_orders(1) == []
    monkeypatch.setattr(runner_module, "BLIND_AFTER_SECONDS", 0)
    await runner.through(hours=0.1, step_hours=0.05)

    assert await sandbox.open_orders(1) == []
    assert sum("cannot read what" in event.text for event in runner.events()) == 1
    assert runner.rule(rule_id).actions == 3
    sandbox.clear_faults()
    await runner.run()
    assert runner.rule(rule_id).status == ("cancelled" if is_cancelled else "finished")


async def test_a_rule_starts_with_its_order_and_not_before(client, runner, sandbox):
    order = Order(1, Side.LONG, WAD, TimeInForce.FOK, at_market=True)
    wish = Wish(Buyer(times=0, most=WAD, stop=to_raw("0.06")), DAY)
    ask = Ask("place_order", {}, terms={"size": 1})
    previewed, _ = await runner.app.rules.with_order(wish, [order], ask, preview=True)
    await runner.run()
    assert (await client.call("get_rules"))["items"] == []

    done = await client.call("confirm_action", {"previewId": previewed.preview_id})

    assert done["rule"]["fills"][0]["size"] == "1"
    assert len(done["rule"]["stopOrderIds"]) == 1
    assert done["rule"]["runsAfterThisChat"] is False
    assert "It buys nothing." in done["rule"]["runner"]

    ask = replace(ask, terms={"size": 2})
    _, first = await runner.app.rules.with_order(wish, [order], ask, preview=False)
    retry, second = await runner.app.rules.with_order(wish, [order], ask, preview=False)
    assert retry.duplicate
    assert first.id == second.id
    assert await sandbox.position(1) == 2
