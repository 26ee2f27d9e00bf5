"""work_order when things go wrong. Its whole job is in people/test_arbitrageur.py."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest

from boros_mcp.protocol.guard_risk import propose
from boros_mcp.protocol.units import WAD, to_raw
from boros_mcp.sandbox.default_world import USDT
from tests.support.guarded import guarded
from tests.support.trading import market, tighten

SPREAD = {"marketId": 3, "otherMarketId": 1, "side": "short", "size": "8", "slice": "2"}
SPREAD |= {"limitApr": 0.028}


async def start(client, runner, arguments):
    rule = (await client.call("work_order", arguments | {"mode": "execute"}))["rule"]
    await runner.run()
    return rule["ruleId"]


def imbalances(runner):
    return [e for e in runner.events() if "2 YU ahead of the short in market 3" in e.text]


async def test_one_leg_rests_and_is_taken_when_overdue_within_its_bound(client, runner, sandbox):
    order = {"marketId": 1, "side": "long", "size": "4", "slice": "2", "hours": 4}
    held_back = await start(client, runner, order | {"marketId": 4, "limitApr": 0.07})
    rule_id = await start(client, runner, order | {"limitApr": 0.081})
    (resting,) = await sandbox.open_orders(1)
    assert (resting.size, resting.rate) == (2 * WAD, (await sandbox.market(1)).bids[0].rate)

    await runner.through(hours=1, step_hours=1)
    assert await sandbox.position(1) == 0
    await runner.through(hours=3, step_hours=1)

    assert (await sandbox.position(1), await sandbox.position(4)) == (4, 0)
    assert (runner.rule(rule_id).status, runner.rule(held_back).status) == ("finished", "expired")
    assert await sandbox.open_orders(4) == []
    (undone,) = (event for event in runner.events("rule") if "4 of 4 YU undone" in event.text)
    assert "beyond its bound" in undone.text
    filled = runner.rule(rule_id)
    assert to_raw("0.08") < filled.filled(1).rate <= to_raw("0.081")
    assert filled.progress.startswith("Filled 4 of 4 YU at an average rate of 8.0")
    assert "on arrival, that cost 0.000" in filled.progress


@pytest.mark.parametrize("then", ["run", "cancelled", "expired", "refused", "moved"])
async def test_a_leg_fills_while_nothing_runs(then, client, runner, sandbox):
    rule_id = await start(client, runner, SPREAD)
    await sandbox.taker.order(1, "short", "30")
    assert (await sandbox.position(1), await sandbox.position(3)) == (2, 0)

    if then == "cancelled":
        (row,) = (await client.call("cancel_rules", {"ruleIds": [rule_id]}))["items"]
        assert "2 YU ahead" in row["progress"]
    elif then == "expired":
        await sandbox.advance(days=3)
    elif then == "refused":
        await tighten(client, order_notional="100")
    elif then == "moved":
        await sandbox.move_rate(3, "0.1")
    await runner.run()
    await runner.run()

    assert await sandbox.position(3) == (-2 if then == "run" else 0)
    urgent = [event for event in imbalances(runner) if event.urgency.word == "urgent"]
    assert len(urgent) == (then != "run")
    assert await sandbox.open_orders(1) == []
    if then == "moved":
        (waiting,) = await sandbox.open_orders(3)
        assert waiting.size == 2 * WAD
        assert waiting.rate - runner.rule(rule_id).filled(1).rate >= to_raw("0.028")


async def test_a_runner_that_is_stopped_tells_of_uneven_legs(client, runner, connect, sandbox):
    await start(client, runner, SPREAD)
    await sandbox.taker.order(1, "short", "30")

    await connect.close(client)

    assert await sandbox.open_orders(3) == []
    reader = await connect(BOROS_READ_ONLY="1")
    assert "is not being run. The long in market 1 is 2 YU" in str(await reader.call("get_events"))


async def test_a_close_never_opens_the_other_side(client, runner, sandbox):
    await client.call("place_order", market("4"))
    close = {"marketId": 1, "close": True, "limitApr": 0.075, "slice": "2", "hours": 4}
    assert (await client.fail("work_order", close | {"size": "5"}))["code"] == "CLOSE_TOO_LARGE"
    rule_id = await start(client, runner, close)
    assert len(await sandbox.open_orders(1)) == 1

    await sandbox.owner.order(1, "short", "3")
    await runner.run()
    assert await sandbox.open_orders(1) == []

    # With a stop that could close the position first, nothing rests.
    stop = {"marketId": 1, "type": "stop_loss", "stopApr": 0.06, "mode": "execute"}
    await client.call("place_stop_order", stop)
    await runner.through(hours=1, step_hours=1)
    assert await sandbox.open_orders(1) == []

    await runner.through(hours=1, step_hours=1)
    assert await sandbox.position(1) == 0
    assert "closed elsewhere" in runner.events("rule")[-1].text
    assert runner.rule(rule_id).status == "finished"


async def test_a_closing_slice_that_has_opened_the_other_side_is_urgent_news(
    client, runner, sandbox
):
    await client.call("place_order", market("2"))
    await start(client, runner, {"marketId": 1, "close": True, "limitApr": 0.075})
    await sandbox.owner.order(1, "short", "2")
    await sandbox.taker.order(1, "long", "30")
    opened = -await sandbox.position(1)
    assert opened > 0

    await runner.run()

    (told,) = [event for event in runner.events("rule") if event.urgency.word == "urgent"]
    assert f"short of {opened.normalize():f} YU" in told.text


async def test_it_works_where_only_an_amm_trades(client, runner, sandbox):
    await sandbox.maker.cancel_all(3)
    order = {"marketId": 3, "size": "2", "slice": "1", "hours": 4}
    for terms, held in [({"side": "long", "limitApr": 0.12}, 2), ({"close": True}, 0)]:
        rule_id = await start(client, runner, order | {"limitApr": 0.1} | terms)
        await runner.through(hours=3, step_hours=1)
        assert (await sandbox.position(3), runner.rule(rule_id).status) == (held, "finished")


@pytest.mark.parametrize("market_id", [5, 6])
async def test_it_works_an_isolated_position(market_id, client, runner, sandbox):
    await sandbox.owner.deposit(USDT, 500, market_id)
    unit = 1000 if market_id == 6 else 2000
    await client.call("place_order", market(str(unit), "long", market_id, marginMode="isolated"))
    order = {"marketId": market_id, "slice": unit, "hours": 4}
    adding = {"side": "long", "size": unit, "limitApr": 0.15}
    for terms, held in [(adding, 2 * unit), ({"close": True, "limitApr": 0.06}, 0)]:
        await start(client, runner, order | terms)
        await runner.through(hours=3, step_hours=1)
        assert (await sandbox.account(USDT, market_id)).position(market_id).size == held * WAD


@pytest.mark.newcomer
@pytest.mark.parametrize("cross", [True, False])
async def test_it_keeps_to_a_guards_margin_mode_and_allowance(
    cross, connect, by_hand, sandbox, monkeypatch
):
    monkeypatch.setattr("boros_mcp.rules.viewer._GUARD_SECONDS", 0)
    limit = replace(propose(await sandbox.market(1), WAD), cross=cross, daily_size=4 * WAD)
    sandbox = await guarded(sandbox, [limit])
    runner = await by_hand(client := await connect())
    order = {"marketId": 1, "slice": "1", "hours": 6}
    opening = {"side": "long", "size": "4", "limitApr": 0.085}
    for terms, held in [(opening, 4), ({"close": True, "limitApr": 0.075}, 0)]:
        rule_id = await start(client, runner, order | terms)
        await runner.through(hours=5, step_hours=1)
        assert (await sandbox.position(1), runner.rule(rule_id).status) == (held, "finished")


async def test_terms_that_cannot_work_are_refused_or_warned_of(client, sandbox):
    refused = [
        ({"otherMarketId": 2}, "one collateral"),
        ({"otherMarketId": 3}, "two different"),
        ({"size": "$9"}, "$10"),
        ({"slice": "$50"}, "under $100"),
        ({"hours": 0.05}, "4 slices, and 1 fit"),
        ({"size": None}, "only a close"),
        ({"close": True}, "exactly one"),
        ({"close": True, "side": None}, "no position in market 3"),
        ({"marketId": 99}, "99"),
    ]
    for change, words in refused:
        assert words in (await client.fail("work_order", SPREAD | change))["message"]
    warned = [
        ({"limitApr": 0.04}, "does not allow"),
        ({"limitApr": -0.028}, "Check its sign"),
        ({"size": "$5m", "slice": None}, "Add collateral"),
    ]
    for change, words in warned:
        assert words in str(await client.envelope("work_order", SPREAD | change))
    assert (await client.call("get_rules"))["items"] == []


async def test_holding_is_compared_with_what_unwinding_really_costs(client, sandbox):
    question = {"notionalUsd": 5000, "marketIds": [1, 3]}
    assert "held" not in await client.call("find_arbitrage", question)
    await client.call("place_order", market("20", "short", 3))
    await client.call("place_order", market("30", "long", 1))

    (held,) = (await client.call("find_arbitrage", question))["held"]

    before = await sandbox.account()
    marks = {i: await sandbox.market(i) for i in (1, 3)}
    for market_id, side in ((3, "long"), (1, "short")):
        await client.call("place_order", market("20", side, market_id))
    paid = Decimal(before.cash - (await sandbox.account()).cash) * 2500 / WAD
    settlement_fees = sum(m.value(20 * 2500 * WAD, to_raw("0.001")) for m in marks.values())
    gain = Decimal(held["holdingEarnsUsd"]) + Decimal(held["unwindingCostsUsd"])
    assert abs(gain - (paid - Decimal(settlement_fees) / WAD)) < Decimal("0.05")
    assert "Holding beats unwinding at once" in held["decision"]
    assert held["workOrder"]["size"] == "20"


async def test_after_a_sleep_it_catches_up_before_its_end(client, runner, sandbox):
    rule_id = await start(client, runner, SPREAD | {"hours": 24})
    await sandbox.advance(runner.rule(rule_id).ends_at - 900 - await sandbox.now())
    await runner.through(hours=0.2, step_hours=0.02)
    assert (runner.rule(rule_id).status, await sandbox.position(1)) == ("finished", 8)


async def test_one_that_slept_through_its_end_gives_the_cause_and_the_rest(client, runner, sandbox):
    await start(client, runner, SPREAD | {"hours": 6})
    await runner.through(hours=2, step_hours=2)
    await runner.through(hours=16, step_hours=8)

    (undone,) = (event for event in runner.events("rule") if "6 of 8 YU undone" in event.text)
    assert (undone.urgency.word, "Nothing ran it" in undone.text) == ("urgent", True)
    rest = json.loads(undone.next_step[undone.next_step.index("{") : -1])
    summary = (await client.call("work_order", rest))["rule"]["summary"]
    assert "6 YU each" in summary and "at least 2.8%" in summary
