"""A standing roll against thin books, limits, a guard, an owner who meddles, and a dead runner."""

import pytest

from boros_mcp.protocol.guard import GuardStatus
from boros_mcp.protocol.units import DAY, HOUR, time_text
from boros_mcp.sandbox.default_world import USDT, WETH, Blueprint
from tests.events.scenes import logged
from tests.support.guarded import guarded
from tests.support.stops import place_stop
from tests.support.trading import market, tighten

STOP = {"marketId": 4, "type": "stop_loss", "stopApr": 0.04}


async def start(client, sandbox, market_id=4, days=60, **more) -> str:
    now = await sandbox.now()
    if sandbox.root == sandbox.owner.address:
        await sandbox.owner.approve_agent(sandbox.agent, now + 200 * DAY)
    terms = {"marketId": market_id, "until": time_text(now + days * DAY), "limitApr": 0.1}
    plan = await client.call("roll_position", terms | more)
    return (await client.call("confirm_action", {"previewId": plan["previewId"]}))["rule"]["ruleId"]


async def run_at(runner, sandbox, hours_left, market_id=4):
    maturity = sandbox.world.markets[market_id].maturity
    await sandbox.advance(maturity - hours_left * HOUR - await sandbox.now())
    await runner.run()


def told(runner):
    return [(e.urgency.word, e.text) for e in runner.events("rule", "refusal")][1:]


async def stops(client):
    items = (await client.call("get_orders", {"orderType": [2, 3]}))["items"]
    return [(stop["marketId"], stop["stopApr"]) for stop in items]


async def attention(client):
    summary = await client.call("get_portfolio_summary")
    return [each["kind"] for each in summary.get("attention", ())]


async def test_beyond_its_limit_it_tells_in_time_and_rolls_when_the_rate_is_back(
    client, runner, sandbox
):
    await sandbox.owner.order(4, "long", 10)
    await start(client, sandbox, limitApr=0.07)
    for hours_left in (60, 50, 20, 10, -2):
        await run_at(runner, sandbox, hours_left)
        assert await sandbox.position(1) == 0
        assert {"maturing", "matured"} & {*await attention(client)}
    assert [urgency for urgency, _ in told(runner)] == ["notice", "urgent", "urgent"]
    assert "limit is 7" in told(runner)[0][1]
    assert "has lapsed" in told(runner)[2][1]

    await sandbox.move_rate(1, "0.06")
    await runner.run()

    assert await sandbox.position(1) == 10
    assert "had lapsed for" in told(runner)[3][1]


async def test_reports_cry_only_for_what_it_will_not_roll(client, runner, sandbox):
    await sandbox.owner.order(4, "long", 10)
    await start(client, sandbox, daysBefore=1)
    units = sandbox.compute_units
    await run_at(runner, sandbox, 48)
    assert sandbox.compute_units == units
    perp = {"venue": "Binance", "coin": "ETH", "side": "long", "size": "10"}
    assert "roll_position" not in str(await client.call("plan_hedge", perp))

    await sandbox.owner.order(4, "long", 5)
    assert await attention(client) == ["maturing"]
    await run_at(runner, sandbox, 20)
    assert (await sandbox.position(4), await sandbox.position(1)) == (5, 10)


async def test_a_report_does_not_count_on_a_rule_that_nothing_runs(client, runner, sandbox):
    await sandbox.owner.order(4, "long", 10)
    await start(client, sandbox, daysBefore=1)
    await run_at(runner, sandbox, 48)
    assert await attention(client) == []
    runner.app.rules.duty.lease.release()
    assert await attention(client) == ["maturing"]


async def test_a_position_closed_by_hand_is_not_reopened(client, runner, sandbox):
    await sandbox.owner.order(4, "long", 10)
    rule_id = await start(client, sandbox)
    await sandbox.owner.order(4, "short", 12)
    await run_at(runner, sandbox, 48)
    assert (runner.rule(rule_id).status, await sandbox.position(1)) == ("finished", 0)


async def test_after_a_night_off_it_reopens_what_the_owner_has_not(client, runner, sandbox):
    await sandbox.owner.order(4, "long", 10)
    await place_stop(sandbox, client, STOP)
    await start(client, sandbox)
    await sandbox.advance(sandbox.world.markets[4].maturity + 12 * HOUR - await sandbox.now())
    await sandbox.owner.order(1, "long", 4)

    await runner.run()

    assert await sandbox.position(1) == 10
    assert (told(runner)[0][0], "lapsed for 12" in told(runner)[0][1]) == ("urgent", True)
    listed = (await client.call("get_portfolio_summary"))["stops"]
    carried = [(s["size"], s["stopApr"]) for s in listed if s["marketId"] == 1]
    assert carried == [("6", 0.04)]


async def test_it_waits_for_a_market_then_rolls_in_slices_and_again(client, runner, sandbox):
    (near,) = await sandbox.add_markets([Blueprint("OKX", "ETHUSDT", WETH, 5, "0.08")])
    await sandbox.owner.order(near, "long", 8)
    await place_stop(sandbox, client, STOP | {"marketId": near})
    rule_id = await start(client, sandbox, near, days=30)
    await run_at(runner, sandbox, 60, near)
    assert "No later market" in told(runner)[0][1]

    later = Blueprint("OKX", "ETHUSDT", WETH, 17, "0.08")
    (far,) = await sandbox.add_markets([later], quoted=False)
    await sandbox.other.deposit(WETH, 5)
    await sandbox.other.order(far, "short", 5, "0.081")
    await runner.run()
    assert (await sandbox.position(near), await sandbox.position(far)) == (4, 4)
    assert sorted(await stops(client)) == [(near, 0.04), (far, 0.04)]

    await sandbox.other.order(far, "short", 5, "0.081")
    await run_at(runner, sandbox, 59, near)
    assert (await sandbox.position(far), await stops(client)) == (8, [(far, 0.04)])

    (last,) = await sandbox.add_markets([later._replace(days=50)])
    await sandbox.other.order(far, "long", 8, "0.079")
    await run_at(runner, sandbox, 60, far)
    assert (await sandbox.position(last), await stops(client)) == (8, [(last, 0.04)])
    assert runner.rule(rule_id).status == "finished"


async def test_an_isolated_short_takes_its_cash_along(client, runner, sandbox):
    near = Blueprint("Hyperliquid", "PURR", USDT, 5, "0.13", isolated_only=True)
    near, far = await sandbox.add_markets([near, near._replace(days=84)])
    await sandbox.owner.deposit(USDT, 100, near)
    await sandbox.owner.order(near, "short", 10_000)
    await start(client, sandbox, near)
    await run_at(runner, sandbox, 48, near)
    assert (await sandbox.position(near), await sandbox.position(far)) == (0, -10_000)
    assert await sandbox.cash(USDT, near) < 2


async def test_a_profile_kept_to_its_markets_is_asked_for_the_next(client, runner, sandbox):
    await sandbox.owner.order(4, "long", 10)
    await client.call("change_limits", {"markets": [4]})
    rule_id = await start(client, sandbox)
    await run_at(runner, sandbox, 60)
    await runner.run()
    (event,) = runner.events("rule", "refusal")[1:]
    assert "change_limits with markets [1, 4]" in event.next_step
    assert (runner.rule(rule_id).status, await sandbox.position(1)) == ("active", 0)


@pytest.mark.newcomer
async def test_a_guard_that_lacks_the_next_market_holds_it_up(connect, by_hand, sandbox):
    sandbox = await guarded(sandbox)
    listed = GuardStatus.from_read(await sandbox.read(sandbox.guard.status())).markets
    await sandbox.safe.execute(sandbox.guard.set_limits([listed[4].limit]))
    runner = await by_hand(client := await connect())
    order = {"marketId": 4, "side": "long", "size": "2", "orderType": "market", "mode": "execute"}
    await client.call("place_order", order)
    await start(client, sandbox)
    await run_at(runner, sandbox, 60)
    assert "setup_agent" in runner.events("rule")[-1].next_step

    await sandbox.safe.execute(sandbox.guard.set_limits([listed[4].limit, listed[1].limit]))
    await run_at(runner, sandbox, 59)
    assert (await sandbox.position(4), await sandbox.position(1)) == (0, 2)


@pytest.mark.newcomer
@pytest.mark.parametrize("hours_left", [60, -12])
async def test_a_guarded_accounts_stop_follows_and_fires(hours_left, connect, by_hand, sandbox):
    sandbox = await guarded(sandbox)
    runner = await by_hand(client := await connect())
    await client.call("place_order", market("2", market_id=4))
    await client.call("place_stop_order", STOP | {"stopApr": 0.065})
    await start(client, sandbox)
    await runner.run()

    await run_at(runner, sandbox, hours_left)

    assert (await sandbox.position(1), await stops(client)) == (2, [(1, 0.065)])
    await sandbox.move_rate(1, "0.064")
    await runner.run()
    assert await sandbox.position(1) == 0
    (fired,) = await logged(client, "stop_fired")
    assert (fired["urgency"], fired["size"], fired["by"]) == ("urgent", "2", "rule")


async def test_a_relay_that_refuses_for_a_while_does_not_pause_it(client, runner, sandbox):
    await sandbox.owner.order(4, "long", 10)
    await start(client, sandbox)
    sandbox.relay.refuse("placeSingleOrder")
    await run_at(runner, sandbox, 60)
    await runner.through(hours=0.1, step_hours=0.02)
    assert [urgency for urgency, _ in told(runner)] == ["notice"]

    sandbox.clear_faults()
    await run_at(runner, sandbox, 59)
    assert await sandbox.position(1) == 10


async def test_no_refusal_offers_its_step_for_approval(client, runner, sandbox):
    await sandbox.owner.order(4, "long", 10)
    await start(client, sandbox)
    await tighten(client, order_notional="100")
    await run_at(runner, sandbox, 60)

    rules = await client.call("get_rules")
    assert rules["items"][0]["lastError"]["code"] == "LIMIT_EXCEEDED"
    assert "previewId" not in f"{rules} {runner.events('rule')[-1].next_step}"


async def test_a_stop_that_cannot_follow_at_once_is_reported(client, runner, sandbox):
    await sandbox.owner.order(4, "short", 10)
    await place_stop(sandbox, client, STOP | {"stopApr": 0.075})
    await start(client, sandbox, limitApr=0.05)
    sandbox.api.fail("/v1/stop-orders/prepare", 503)
    await run_at(runner, sandbox, 60)
    assert await sandbox.position(1) == -10
    assert ("urgent", True) in [(u, "without its stop-loss" in text) for u, text in told(runner)]

    sandbox.clear_faults()
    await run_at(runner, sandbox, 59)
    # The far market's rate is beyond the old trigger, so the stop keeps its distance.
    assert await stops(client) == [(1, pytest.approx(0.085, abs=0.001))]


async def test_terms_that_cannot_work_are_refused(client, sandbox):
    await sandbox.owner.order(4, "long", 10)
    soon, far, never = (
        time_text(sandbox.world.markets[4].maturity + d * DAY) for d in (-1, 9, 400)
    )
    for terms, field in [
        ({"until": far}, "limitApr"),
        ({"limitApr": 0.1}, "until"),
        ({"until": soon, "limitApr": 0.1}, "until"),
        ({"until": never, "limitApr": 0.1}, "until"),
        ({"until": far, "limitApr": 10}, "limitApr"),
        ({"until": far, "limitApr": 0.1, "toMarketId": 1}, "toMarketId"),
        ({"until": far, "limitApr": 0.1, "side": "short", "size": 1}, "marketId"),
    ]:
        refusal = await client.fail("roll_position", {"marketId": 4} | terms)
        assert refusal["details"]["field"] == field


async def test_its_cap_lasts_however_close_the_maturities_lie(client, runner, sandbox):
    first = Blueprint("OKX", "ETHUSDT", WETH, 5, "0.08")
    *hops, last = await sandbox.add_markets([first._replace(days=days) for days in (5, 7, 9)])
    await sandbox.owner.order(hops[0], "long", 4)
    rule_id = await start(client, sandbox, hops[0], days=12, daysBefore=1)
    for market_id in hops:
        await run_at(runner, sandbox, 20, market_id)

    assert (await sandbox.position(last), runner.rule(rule_id).status) == (4, "active")
    assert runner.rule(rule_id).room(WETH) >= 8 * 10**18


@pytest.mark.parametrize("is_quoted", [True, False])
async def test_it_rolls_for_two_days_only_to_avoid_a_lapse(is_quoted, client, runner, sandbox):
    first = Blueprint("OKX", "ETHUSDT", WETH, 5, "0.08")
    near, brief = await sandbox.add_markets([first, first._replace(days=7)])
    (far,) = await sandbox.add_markets([first._replace(days=40)], quoted=is_quoted)
    await sandbox.owner.order(near, "long", 4)
    await start(client, sandbox, near, days=30)

    await run_at(runner, sandbox, 60, near)
    assert (await sandbox.position(brief), await sandbox.position(far)) == (0, 4 * is_quoted)
    if not is_quoted:
        await run_at(runner, sandbox, 20, near)
        assert await sandbox.position(brief) == 4
