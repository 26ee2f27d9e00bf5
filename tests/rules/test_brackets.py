"""place_order with a stop-loss and a take-profit, which Boros holds."""

import asyncio
import time
from decimal import Decimal
from unittest.mock import Mock, patch

import pytest

from boros_mcp.portfolio.rule import Attempt
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.sandbox.api.stop_book import StopBook
from tests.events.scenes import logged
from tests.support.stops import give_api_key
from tests.support.trading import close, limit, market, preview_id, tighten
from tests.wallet.helpers import complete_link, done

BOTH = {"stopLossApr": 0.07, "takeProfitApr": 0.09}


def at_boros(sandbox):
    """Kind, trigger and size of each stop order that waits there."""
    stops = sandbox.ctx.state(StopBook).orders.values()
    return sorted(
        (stop.kind.word, round(stop.trigger / WAD, 4), stop.terms.size / WAD)
        for stop in stops
        if stop.status.is_active
    )


async def top_bid(client, sandbox, size="4", **bracket):
    """A bracketed bid that is the first to fill."""
    rate = ((await sandbox.market(1)).bids[0].rate + WAD // 10_000 * 2) / WAD
    order = limit(size, round(rate, 6), timeInForce="ALO", **bracket)
    return (await client.call("place_order", order))["rule"]["ruleId"]


async def test_a_preview_starts_its_rule_although_other_actions_came_between(client, sandbox):
    await give_api_key(sandbox, client)
    previewed = await preview_id(client, "place_order", market("4", **BOTH))
    for size in ("0.5", "0.6"):
        await client.call("place_order", market(size, market_id=3))
        assert (await client.call("get_rules"))["items"] == []

    await client.call("confirm_action", previewed)

    assert at_boros(sandbox) == [("stop_loss", 0.07, 4), ("take_profit", 0.09, 4)]


async def test_a_one_shot_command_arms_both_and_they_work_with_nothing_running(cli, sandbox):
    order = "place-order --market-id 1 --side long --size 4 --order-type market --yes --json"
    run = await cli(*order.split(), "--stop-loss-apr", "0.07", "--take-profit-apr", "0.09")

    rule = run.json["data"]["rule"]
    assert len(rule["stopOrderIds"]) == 2
    assert rule["runner"].startswith("Nothing runs the rules now.")
    assert at_boros(sandbox) == [("stop_loss", 0.07, 4), ("take_profit", 0.09, 4)]
    await sandbox.move_rate(1, "0.091")
    await sandbox.move_rate(1, "0.069")
    assert await sandbox.position(1) == 0


async def test_it_is_armed_in_parts_and_a_fired_stop_cancels_the_rest(client, runner, sandbox):
    await client.call("place_order", market("3"))
    rule_id = await top_bid(client, sandbox, **BOTH)
    assert at_boros(sandbox) == []

    for filled in (1, 2):
        await sandbox.taker.order(1, "short", "1")
        await runner.run()
        assert at_boros(sandbox) == [("stop_loss", 0.07, filled), ("take_profit", 0.09, filled)]
    await sandbox.move_rate(1, "0.091")
    await runner.run()

    assert await sandbox.position(1) == 3
    assert (at_boros(sandbox), await sandbox.open_orders(1)) == ([], [])
    assert runner.rule(rule_id).status == "finished"
    assert "take-profit at 9% has fired" in runner.events("rule")[-1].text
    assert [row["ruleId"] for row in await logged(client, "stop_fired")] == [rule_id]


async def test_what_fills_after_a_stop_has_fired_unwatched_is_protected(client, runner, sandbox):
    await top_bid(client, sandbox, **BOTH)
    await sandbox.taker.order(1, "short", "1")
    await runner.run()
    await sandbox.move_rate(1, "0.091")
    await sandbox.move_rate(1, "0.075")
    assert await sandbox.position(1) == 3

    await runner.run()

    assert at_boros(sandbox) == [("stop_loss", 0.07, 3), ("take_profit", 0.09, 3)]


async def test_two_alike_brackets_each_have_a_stop(client, runner, sandbox):
    for _ in range(2):
        preview = await preview_id(client, "place_order", market("2", stopLossApr=0.07))
        await client.call("confirm_action", preview)
    assert at_boros(sandbox) == [("stop_loss", 0.07, 2)] * 2


async def test_a_retry_makes_no_second_bracket(client, runner, sandbox):
    first, again = [await client.call("place_order", market("2", **BOTH)) for _ in range(2)]
    assert (again["duplicate"], again["rule"]["ruleId"]) == (True, first["rule"]["ruleId"])
    assert (await sandbox.position(1), len(at_boros(sandbox))) == (2, 2)


@pytest.mark.parametrize(
    "way_out", [("close_position", close()), ("place_order", market("3", "short"))]
)
async def test_a_close_or_a_flip_ends_it(client, runner, sandbox, way_out):
    rule_id = await top_bid(client, sandbox, **BOTH)
    await sandbox.taker.order(1, "short", "1")
    await runner.run()
    await sandbox.maker.order(1, "long", "5", "0.08")

    await client.call(*way_out)
    await runner.run()

    assert runner.rule(rule_id).status == "finished"
    assert (at_boros(sandbox), await sandbox.open_orders(1)) == ([], [])


async def test_a_stop_that_the_owner_cancels_stays_cancelled(client, runner, sandbox):
    placed = await client.call("place_order", market("2", **BOTH))
    await client.call("cancel_stop_orders", {"orderIds": placed["rule"]["stopOrderIds"][:1]})
    await runner.run()
    await sandbox.move_rate(1, "0.069")
    await runner.through(hours=0.1, step_hours=0.05)

    assert (await sandbox.position(1), at_boros(sandbox)) == (2, [("take_profit", 0.09, 2)])
    assert "is not placed again" in runner.events("rule")[-1].text


async def test_a_fill_beyond_the_stop_is_closed_and_the_older_position_stays(
    client, runner, sandbox
):
    await client.call("place_order", market("3"))
    rule_id = await top_bid(client, sandbox, **BOTH)
    await sandbox.move_rate(1, "0.068")
    assert await sandbox.position(1) == 7

    await runner.run()

    assert (await sandbox.position(1), at_boros(sandbox)) == (3, [])
    assert runner.rule(rule_id).status == "finished"


async def test_the_runner_closes_where_boros_does_not_fire(client, runner, sandbox):
    rule_id = (await client.call("place_order", market("2", **BOTH)))["rule"]["ruleId"]
    await sandbox.set_gas_balance(0)
    await sandbox.move_rate(1, "0.069")
    await runner.run()
    assert await sandbox.position(1) == 2

    await runner.through(hours=0.1, step_hours=0.05)

    assert (await sandbox.position(1), at_boros(sandbox)) == (0, [])
    assert runner.rule(rule_id).status == "finished"


async def test_a_trailing_stop_is_never_missing_and_moves_at_a_pace(client, runner, sandbox):
    await client.call("place_order", market("2", "short", stopLossApr=0.09, trailingStop=True))
    standing = []

    async def count(request, proceed):
        reply = await proceed()
        standing.append(len(at_boros(sandbox)))
        return reply

    sandbox.api.intercept("/v1/stop-orders", count)
    await sandbox.move_rate(1, "0.07")
    before = sandbox.compute_units
    await runner.run()
    ((_, trailed, _),) = at_boros(sandbox)
    assert 0.079 < trailed < 0.082
    assert (min(standing), max(standing)) == (1, 2)
    assert sandbox.compute_units - before <= 14
    events = (await client.call("get_events"))["items"]
    said = sorted(event["text"][:20] for event in events if event["kind"] == "stop")
    assert said == ["Placed a stop-loss a", "The stop-loss is now"]

    await sandbox.move_rate(1, "0.075")
    before = sandbox.compute_units
    await runner.through(hours=2, step_hours=1)
    assert (at_boros(sandbox), sandbox.compute_units) == ([("stop_loss", trailed, 2)], before)
    await sandbox.move_rate(1, "0.083")
    assert await sandbox.position(1) == 0


async def test_small_fills_are_gathered(client, runner, sandbox):
    await top_bid(client, sandbox, **BOTH)
    for size in ("2", "0.05", "0.05"):
        await sandbox.taker.order(1, "short", size)
        await runner.run()
    assert [size for *_, size in at_boros(sandbox)] == [2, 2]

    await runner.through(hours=0.1, step_hours=0.1)

    assert [size for *_, size in at_boros(sandbox)] == [2.1, 2.1]


async def test_it_follows_its_stops_through_a_renewal(client, runner, sandbox):
    await client.call("place_order", market("3"))
    rule_id = (await client.call("place_order", market("2", **BOTH)))["rule"]["ruleId"]
    await done(client, "setup_agent", {"force": True})
    await runner.run()
    assert at_boros(sandbox) == [("stop_loss", 0.07, 2), ("take_profit", 0.09, 2)]

    await sandbox.move_rate(1, "0.069")
    await runner.run()

    assert (await sandbox.position(1), at_boros(sandbox)) == (3, [])
    assert runner.rule(rule_id).status == "finished"


async def test_a_stop_that_boros_does_not_take_is_reported_and_placed_later(
    client, runner, sandbox
):
    sandbox.api.fail("/v1/stop-orders/prepare", status=503)
    placed = await client.envelope("place_order", market("2", stopLossApr=0.07))
    assert any("not fully armed" in warning for warning in placed["warnings"])

    sandbox.clear_faults()
    await runner.through(hours=0.1, step_hours=0.1)

    assert at_boros(sandbox) == [("stop_loss", 0.07, 2)]


async def test_a_stop_whose_requests_were_lost_is_sent_again(client, runner, sandbox, monkeypatch):
    monkeypatch.setattr("boros_mcp.execution.follow_up.IN_DOUBT_SECONDS", 0.1)
    monkeypatch.setattr("boros_mcp.execution.stops.sender._READ_BACK_PAUSES", (0,))
    await top_bid(client, sandbox, **BOTH)
    await sandbox.taker.order(1, "short", 4)
    sandbox.api.drop("/v1/stop-orders/place")
    await runner.run()
    assert at_boros(sandbox) == []

    sandbox.clear_faults()
    async with asyncio.timeout(20):
        while len(at_boros(sandbox)) < 2:
            await sandbox.advance(5)
            await runner.run()

    assert at_boros(sandbox) == [("stop_loss", 0.07, 4), ("take_profit", 0.09, 4)]


async def test_a_jump_of_the_clock_only_delays_its_stop(client, runner, sandbox):
    await give_api_key(sandbox, client)
    rule_id = await top_bid(client, sandbox, stopLossApr=0.07)
    await sandbox.taker.order(1, "short", "1")
    with patch("boros_mcp.venue.api.keys.time", Mock(time=lambda: time.time() - DAY)):
        await runner.run()
    rule = runner.rule(rule_id)
    assert (rule.status, at_boros(sandbox)) == ("active", [])
    assert rule.last.error.code == "API_KEY_REJECTED"

    await runner.through(hours=0.1, step_hours=0.1)

    assert at_boros(sandbox) == [("stop_loss", 0.07, 1)]


async def test_a_bracket_that_could_not_protect_is_refused_with_its_entry(client, runner, sandbox):
    for order, words in [
        (market(stopLossApr=0.09), "stop-loss must lie below"),
        (market(side="short", takeProfitApr=0.09), "take-profit must lie below"),
        (limit(apr="0.07", stopLossApr=0.075), "below its entry, 7%"),
        (market(takeProfitApr=9), "takeProfitApr"),
        (market(trailingStop=True), "needs a stop-loss"),
        (market("900", stopLossApr=0.001), "would never be reached"),
    ]:
        assert words in (await client.fail("place_order", order))["message"]
    await client.call("place_order", market("1", "short"))
    flips = await client.fail("place_order", market("2", stopLossApr=0.07))
    await sandbox.set_gas_balance(0.25)
    dry = await client.fail("place_order", market("1", "short", stopLossApr=0.09))

    assert "first close your short" in flips["message"]
    assert dry["code"] == "INSUFFICIENT_GAS"
    assert await sandbox.position(1) == Decimal(-1)
    assert (await client.call("get_rules"))["items"] == []


async def test_a_lagging_mark_neither_takes_profit_nor_drags_the_stop_up(client, runner, sandbox):
    order = limit("2", "0.077", stopLossApr=0.075, takeProfitApr=0.079, trailingStop=True)
    await client.call("place_order", order)
    await sandbox.maker.cancel_all(1)
    await sandbox.maker.order(1, "long", "9", "0.0768")
    await sandbox.taker.order(1, "short", "2")
    assert (await sandbox.market(1)).mark > 0.079 * WAD

    await runner.run()
    assert (await sandbox.position(1), at_boros(sandbox)) == (2, [("stop_loss", 0.075, 2)])

    await runner.through(hours=0.2, step_hours=0.1)
    assert at_boros(sandbox) == [("stop_loss", 0.075, 2), ("take_profit", 0.079, 2)]


async def test_a_profit_that_the_runner_takes_ends_the_rest(client, runner, sandbox):
    await client.call("place_order", market("3"))
    order = limit("4", "0.077", stopLossApr=0.07, takeProfitApr=0.079)
    rule_id = (await client.call("place_order", order))["rule"]["ruleId"]
    await sandbox.maker.cancel_all(1)
    await sandbox.taker.order(1, "short", "2")
    await sandbox.maker.order(1, "long", "9", "0.08")

    await runner.run()

    assert (await sandbox.position(1), await sandbox.open_orders(1)) == (3, [])
    assert (at_boros(sandbox), runner.rule(rule_id).status) == ([], "finished")
    assert "take-profit" in runner.events("rule")[-1].text


@pytest.mark.parametrize("how", ["paused", "cancelled"])
async def test_a_fill_that_is_left_without_a_stop_is_urgent_news(how, client, runner, sandbox):
    rule_id = await top_bid(client, sandbox, **BOTH)
    await sandbox.taker.order(1, "short", "1")
    if how == "cancelled":
        await client.call("cancel_rules", {"ruleIds": [rule_id]})
    else:
        sandbox.api.fail("/v1/stop-orders/prepare", 400, {"message": "no"})
    await runner.through(hours=0.1, step_hours=0.05)

    (told,) = [event for event in runner.events() if "1 YU" in event.text and "NO" in event.text]
    assert (told.urgency.word, runner.rule(rule_id).status) == ("urgent", how)
    assert await sandbox.open_orders(1) == []

    await sandbox.move_rate(1, "0.069")
    await runner.run()
    assert await sandbox.position(1) == (0 if how == "paused" else 1)


async def test_a_paused_one_goes_on_trying_to_cancel_its_entry(client, runner, sandbox):
    rule_id = await top_bid(client, sandbox, **BOTH)
    runner.app.rules.log.save(runner.rule(rule_id).with_status("paused"))
    sandbox.relay.throttle_next()

    await runner.through(hours=0.06, step_hours=0.02)

    assert (await sandbox.open_orders(1), runner.rule(rule_id).status) == ([], "paused")
    (item,) = (await client.call("get_portfolio_summary"))["attention"]
    assert (item["kind"], rule_id in item["message"]) == ("paused_rule", True)


async def test_a_stop_loss_does_not_wait_for_the_failures_of_another_step(client, runner, sandbox):
    rule_id = await top_bid(client, sandbox, **BOTH)
    now = await sandbox.now()
    worn = {"failures": 9, "not_before": now + 300, "last": Attempt(label="take_profit", at=now)}
    runner.app.rules.log.save(runner.rule(rule_id).changed(**worn))
    await sandbox.taker.order(1, "short", 4)

    await sandbox.advance(40)
    await runner.run()

    assert ("stop_loss", 0.07, 4) in at_boros(sandbox)


async def test_a_preview_whose_rule_was_cancelled_places_no_bare_entry(client, sandbox):
    preview = await preview_id(client, "place_order", market("2", **BOTH))
    await client.call("cancel_rules", {"cancelAll": True})

    assert (await client.fail("confirm_action", preview))["code"] == "PREVIEW_NOT_FOUND"
    assert await sandbox.position(1) == 0


async def test_it_does_not_take_another_brackets_stop_for_its_own(client, runner, sandbox):
    first = await client.call("place_order", market("2", **BOTH))
    await client.call("place_order", market("2", stopLossApr=0.07))
    await client.call("cancel_stop_orders", {"orderIds": first["rule"]["stopOrderIds"][:1]})
    await runner.run()
    await sandbox.move_rate(1, "0.091")
    await runner.run()

    assert (await sandbox.position(1), at_boros(sandbox)) == (2, [("stop_loss", 0.07, 2)])


async def test_an_account_that_is_read_apart_is_never_older_than_the_fills(
    client, runner, sandbox, monkeypatch
):
    await top_bid(client, sandbox, **BOTH)
    holdings = runner.app.venue.holdings
    older, read_along = [await holdings.read(sandbox.root, market_ids=[1])], holdings.read_along
    await sandbox.taker.order(1, "short", "1")

    async def apart(*arguments):
        joined = await read_along(*arguments)
        return joined._replace(held=older.pop()) if older else joined

    monkeypatch.setattr(holdings, "read_along", apart)
    await runner.run()

    assert at_boros(sandbox) == [("stop_loss", 0.07, 1), ("take_profit", 0.09, 1)]


@pytest.mark.parametrize("order", [market("4", **BOTH), limit("4", "0.075", **BOTH)])
async def test_its_preview_gives_the_pnl_at_each_trigger(order, client, sandbox):
    preview = await client.call("place_order", order | {"mode": "simulate"})
    entry = preview.get("averageApr") or 0.075
    years = (await sandbox.market(1)).time_to_maturity / (365 * DAY)
    for name, trigger in (("pnlAtStopLoss", 0.07), ("pnlAtTakeProfit", 0.09)):
        assert float(preview["rule"][name]) == pytest.approx(4 * (trigger - entry) * years, 1e-4)


async def test_an_entry_that_the_owner_approved_shows_its_rule(client, sandbox):
    await tighten(client, order_notional=1_000)
    error = await client.fail("place_order", market("4", **BOTH))
    link = await client.call("confirm_action", {"previewId": error["details"]["previewId"]})
    await complete_link(link["url"])

    ended = await client.envelope("get_action", {"actionId": link["actionId"], "waitSeconds": 30})

    assert (ended["data"]["status"], ended["data"]["rule"]["status"]) == ("succeeded", "active")
    assert any("after this chat" in warning for warning in ended["warnings"])
