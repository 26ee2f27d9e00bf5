"""A ladder that stays alive."""

import re

import pytest

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import WAD, to_raw
from boros_mcp.rules import runner as runner_module
from boros_mcp.sandbox.api.gas import USD_PER_CALL
from tests.support.guarded import guarded
from tests.support.harness import exact


async def start(client, **terms) -> str:
    plan = await client.call("quote_ladder", {"marketId": 1, "margin": "0.1", "days": 7} | terms)
    done = await client.call("confirm_action", {"previewId": plan["previewId"]})
    return done["rule"]["ruleId"]


async def book(sandbox, side, market_id=1):
    orders = [o for o in await sandbox.open_orders(market_id) if o.side is side]
    return sorted(orders, key=lambda order: -side.sign * order.rate)


async def size(sandbox, side):
    return exact(sum(order.size for order in await book(sandbox, side)))


async def test_it_leans_against_its_fills_and_stops_at_its_cap(client, runner, sandbox):
    rule_id = await start(client, maxPosition=8)
    await runner.run()
    first = {side: await book(sandbox, side) for side in Side}
    assert (runner.rule(rule_id).actions, await size(sandbox, Side.LONG)) == (0, 8)

    await sandbox.maker.cancel_all(1)
    await sandbox.taker.order(1, "short", 4)
    await sandbox.move_rate(1, "0.08")
    await runner.run()
    bids, asks = [await book(sandbox, side) for side in Side]
    assert await size(sandbox, Side.LONG) == 4
    assert bids[0].rate < first[Side.LONG][0].rate
    assert asks[-1].rate < first[Side.SHORT][-1].rate

    await sandbox.move_rate(1, "0.07")
    await runner.run()
    assert (await sandbox.position(1), await size(sandbox, Side.LONG)) == (8, 0)
    assert all(0.07 < o.rate / WAD < 0.0715 for o in await book(sandbox, Side.SHORT))

    again = await client.call("quote_ladder", {"marketId": 1, "margin": "0.1"})
    assert rule_id in again["notPreviewed"]["message"]


async def test_its_orders_are_pulled_while_nothing_watches_and_then_put_back(
    client, runner, connect, by_hand, sandbox, monkeypatch
):
    await start(client, marketId=6, margin=100)
    await runner.app.rules.duty.announce()
    with monkeypatch.context() as blind:
        blind.setattr(runner_module, "BLIND_AFTER_SECONDS", 0)
        blind.setattr("boros_mcp.venue.chain.STALE_AFTER_SECONDS", -(10**6))
        await runner.run()
        assert await sandbox.open_orders(6) == []
    await runner.run()
    assert len(await sandbox.open_orders(6)) == 10

    await connect.close(client)
    assert await sandbox.open_orders(6) == []
    await sandbox.advance(60)
    await (await by_hand(await connect())).run()
    assert len(await sandbox.open_orders(6)) == 10


async def test_above_half_the_daily_notional_it_cancels_first_and_then_shrinks(
    client, runner, sandbox
):
    async def resting():
        return sum(order.size for order in await sandbox.open_orders(1))

    await client.call("change_limits", {"dailyNotional": 45_000, "mode": "execute"})
    rule_id = await start(client, maxPosition=8)  # $40,000 on the two sides.
    await sandbox.move_rate(1, "0.0793")
    await runner.run()
    assert len(await sandbox.open_orders(1)) == 10

    for rate in ("0.084", "0.076", "0.0775"):
        await sandbox.move_rate(1, rate)
        await runner.run()
    short, actions = await resting(), runner.rule(rule_id).actions
    await runner.through(hours=3, step_hours=1)
    assert runner.rule(rule_id).actions == actions
    await runner.through(hours=25, step_hours=25)
    assert 0 < short < await resting()
    assert (runner.rule(rule_id).status, runner.events("refusal")) == ("active", [])


@pytest.mark.parametrize("is_foreseen", [True, False])
async def test_it_keeps_to_its_pace_and_buys_its_own_gas(client, runner, sandbox, is_foreseen):
    await sandbox.set_gas_balance(1 if is_foreseen else 20)
    rule_id = await start(client, requotesPerDay=2, sides="long")
    if not is_foreseen:
        await sandbox.set_gas_balance(0)
    for rate in ("0.082", "0.083", "0.084", "0.086"):
        await sandbox.move_rate(1, rate)
        await runner.run()
    assert runner.rule(rule_id).state["requotes"] == 1
    assert 4 < await sandbox.gas_balance() < 6

    await runner.through(hours=7, step_hours=7)
    assert runner.rule(rule_id).state["requotes"] == 2
    assert (await book(sandbox, Side.LONG))[-1].rate / WAD > 0.083


async def test_it_does_not_buy_back_what_a_protection_has_cut(client, runner, sandbox):
    rule_id = await start(client, margin="0.2", sides="long")
    await sandbox.move_rate(1, "0.077")
    filled = await sandbox.position(1)
    level = round((await sandbox.account()).health / WAD * 1.2)
    await client.call("protect_account", {"healthBelow": level, "mode": "execute"})
    await runner.through(hours=2, step_hours=1)

    cut = filled - await sandbox.position(1)
    assert await size(sandbox, Side.LONG) < cut / 20 < filled / 20
    assert runner.rule(rule_id).status == "active"


@pytest.mark.newcomer
async def test_it_keeps_inside_a_guards_corridor_and_allowance(
    connect, by_hand, sandbox, monkeypatch
):
    monkeypatch.setattr("boros_mcp.rules.viewer._GUARD_SECONDS", 0)
    sandbox = await guarded(sandbox)
    edge = limit_tick(to_raw("0.0812"), Side.LONG, 2)
    await sandbox.change_guard(1, high=edge, daily_size=12 * WAD)
    runner = await by_hand(client := await connect())
    rule_id = await start(client, maxPosition=4)
    await runner.through(hours=0.1, step_hours=0.05)
    assert runner.rule(rule_id).actions == 0

    await sandbox.move_rate(1, "0.0818")
    await runner.run()
    rule = runner.rule(rule_id)
    assert (rule.status, rule.state["requotes"]) == ("active", 1)
    assert 0 < len(rule.resting(1, Side.LONG)) < 5
    assert 0 < sum(order.size for order in rule.orders) < 3 * WAD


@pytest.mark.parametrize(
    ("terms", "field"),
    [
        ({"lean": 0.5}, "lean"),
        ({"days": 7, "requotesPerDay": 0}, "requotesPerDay"),
        ({"days": 7, "maxPosition": "1 BTC"}, "maxPosition"),
        ({"days": 7, "maxPosition": "$30"}, "maxPosition"),
    ],
)
async def test_terms_that_cannot_work_are_refused(client, terms, field):
    error = await client.fail("quote_ladder", {"marketId": 1, "margin": "0.1"} | terms)
    assert error["details"]["field"] == field


async def test_its_figures_agree_with_the_account_and_an_open_end_is_urgent(
    client, runner, sandbox
):
    plan = await client.call(
        "quote_ladder", {"marketId": 1, "margin": "1", "days": 7, "maxPosition": 8}
    )
    assert "maxPosition bounds their size" in plan["decision"]
    await start(client, maxPosition=8, days=1)
    await runner.run()
    # The requote after the fill fails, and the mark moves on before the next.
    await sandbox.move_rate(1, "0.075")
    sandbox.relay.refuse("bulkOrders")
    await runner.run()
    sandbox.clear_faults()
    await sandbox.move_rate(1, "0.06")
    await runner.through(hours=32, step_hours=8)

    (row,) = (await client.call("get_rules"))["items"]
    pnl = await client.call("explain_pnl")
    (token,) = (each for each in pnl["byToken"] if each["collateral"] == "WETH")
    cost, gas = re.findall(r"(?:cost about|gas took) \$(\d+\.\d+)", row["progress"])
    lost = float(token["entranceFees"]) - float(token["totalPnl"])
    usd = float(token["totalPnlUsd"]) / float(token["totalPnl"])
    assert float(cost) == pytest.approx(lost * usd, rel=0.02)
    fences = sum(each["tool"] == "fence" for each in (await client.call("get_action"))["items"])
    assert float(gas) == pytest.approx(float(pnl["relayGasUsd"]) - fences * USD_PER_CALL)
    assert "8 YU have filled, which leaves a long of 8 YU" in row["progress"]
    (left,) = (event for event in runner.events("rule") if "still open" in event.text)
    assert left.urgency.word == "urgent"
