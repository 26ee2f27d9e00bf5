"""A guarded account's stop orders, which the runner holds."""

import pytest

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import to_raw
from tests.faults.conftest import children  # noqa: F401
from tests.support.browser import _chromium, _wallet_host, browser  # noqa: F401
from tests.support.guarded import guarded
from tests.support.rules import until
from tests.support.trading import close, limit, market, preview_id
from tests.wallet.helpers import done

pytestmark = pytest.mark.newcomer
LOSS = {"marketId": 1, "type": "stop_loss", "stopApr": 0.074}
PROFIT = {"marketId": 1, "type": "take_profit", "stopApr": 0.086}


@pytest.fixture
async def sandbox(sandbox):
    return await guarded(sandbox)


@pytest.fixture
async def long(client, runner):
    await client.call("place_order", market("4"))


async def stops(client, **query):
    rows = (await client.call("get_orders", {"orderType": [2, 3]} | query))["items"]
    return sorted((row["orderType"], row["stopApr"], row["size"], row["status"]) for row in rows)


async def close_only_above(sandbox, rate):
    tick = limit_tick(to_raw(rate), Side.SHORT, (await sandbox.market(1)).tick_step)
    await sandbox.change_guard(1, close_low=tick, low=tick)


async def test_it_fires_once_with_boross_api_down_and_cancels_the_other(
    client, runner, sandbox, long
):
    sandbox.api.fail("", status=503)
    await client.call("confirm_action", await preview_id(client, "place_stop_order", PROFIT))
    placed = await client.call("place_stop_order", LOSS | {"size": "4"})
    again = await client.call("place_stop_order", LOSS | {"size": "4"})
    assert (placed["heldBy"], again["orderId"]) == ("runner", placed["orderId"])
    await runner.run()
    assert await sandbox.position(1) == 4

    await sandbox.move_rate(1, "0.073")
    await runner.run()
    sandbox.clear_faults()

    assert await sandbox.position(1) == 0
    assert "has fired, and closed 4 YU" in runner.events("rule")[-1].text
    assert await stops(client, isActive=None) == [
        ("stop_loss", 0.074, "4", "filled"),
        ("take_profit", 0.086, "all", "cancelled"),
    ]


async def test_every_report_says_who_holds_it_and_what_is_running(connect, cli, sandbox):
    client = await connect()
    await client.call("place_order", market("4"))
    preview = await client.envelope("place_stop_order", LOSS | {"mode": "simulate"})
    assert "fire only while it runs" in str(preview["warnings"])
    placed = await client.call("confirm_action", {"previewId": preview["data"]["previewId"]})
    assert "does NOT fire" in placed["rule"]["runner"]
    assert placed["note"].startswith("The runner holds it")
    for report in ("get_positions", "get_portfolio_summary", "assess_risk"):
        data = await client.call(report)
        assert [stop["state"] for stop in data["stops"]] == ["held_until_chat_ends"], report
    await connect.close(client)

    alone = (await cli("get-orders", "--json")).json

    assert [row["state"] for row in alone["data"]["items"]] == ["no_runner"]
    assert "None can fire now" in str(alone["data"]["attention"])


async def test_it_ends_with_a_cancel_or_its_position_but_not_with_the_rules(
    client, runner, sandbox, long
):
    first = await client.call("place_stop_order", LOSS)
    await client.call("place_stop_order", PROFIT)
    await client.call("cancel_rules", {"cancelAll": True})
    assert len(await stops(client)) == 2
    resting = await client.fail("close_position", close(closeType="limit", limitApr=0.085))
    assert resting["code"] == "CLOSE_BESIDE_STOP"

    cancelled = await client.call("cancel_stop_orders", {"orderIds": [first["orderId"]]})
    assert cancelled["cancelledOrderIds"] == [first["orderId"]]
    await sandbox.move_rate(1, "0.073")
    await runner.run()
    closed = await client.call("close_position", close())

    assert (closed["filledSize"], len(closed["stopsCancelled"])) == ("4", 1)
    assert await stops(client) == []


async def test_one_outside_the_corridor_is_refused_and_one_left_outside_is_reported(
    client, runner, sandbox, long
):
    await client.call("place_stop_order", LOSS)
    await close_only_above(sandbox, "0.076")

    for tool, asked in [
        ("place_stop_order", LOSS | {"stopApr": 0.075}),
        ("place_order", market(stopLossApr=0.075)),
    ]:
        error = await client.fail(tool, asked)
        assert (error["code"], "only between 7.6" in error["message"]) == ("GUARD_REFUSED", True)
    report = await client.call("get_positions")
    assert [stop["state"] for stop in report["stops"]] == ["stranded"]
    await runner.app.events.keep_up(sandbox.root, await runner.app.pictures.read(sandbox.root))
    assert "stranded_stop" in [event.code for event in runner.events("warning")]

    await sandbox.move_rate(1, "0.073")
    await runner.through(hours=0.1, step_hours=0.0125)
    assert await sandbox.position(1) == 4
    assert "keeps failing" in runner.events("rule")[-1].text
    await close_only_above(sandbox, "0.06")
    await runner.through(hours=0.02, step_hours=0.02)
    assert await sandbox.position(1) == 0


async def test_it_takes_a_thin_book_in_parts_and_never_opens_the_other_side(
    client, runner, sandbox
):
    await client.call("place_order", market("4", market_id=1))
    mark = (await sandbox.market(1)).mark / 1e18
    await client.call("place_order", limit("3", round(mark + 0.01, 4), "short", 1))
    await client.call("place_stop_order", LOSS | {"marketId": 1, "stopApr": round(mark - 0.003, 4)})
    await sandbox.move_rate(1, rate := f"{mark - 0.005:.4f}")
    await sandbox.maker.cancel_all(1)

    held = []
    for size in ("1", "1.5", "9"):
        await sandbox.maker.order(1, "long", size, rate)
        await runner.through(hours=0.02, step_hours=0.01)
        held.append(str(await sandbox.position(1)))

    assert held == ["3", "1.5", "0"]
    assert (await sandbox.open_orders(1), await stops(client)) == ([], [])


async def test_a_sized_stop_closes_once_though_its_runners_are_killed(
    connect,
    by_hand,
    sandbox,
    children,  # noqa: F811
):
    client = await connect()
    runner = await by_hand(client)
    await client.call("place_order", market("4"))
    rule_id = (await client.call("place_stop_order", LOSS | {"size": "1"}))["rule"]["ruleId"]
    runner.app.rules.duty.lease.release()

    for step in ("commit", "receipt"):
        server = await children.start({"rules.duty:POLL_SECONDS": 0.1})
        server.trap(step)
        await sandbox.move_rate(1, "0.073")

        async def has_ended(server=server):
            await sandbox.advance(5)
            return server.has_hung_up or not runner.rule(rule_id).is_live

        await until(has_ended)
    await runner.through(hours=0.1, step_hours=0.05)

    assert (await sandbox.position(1), runner.rule(rule_id).status) == (3, "finished")


async def test_a_trailing_bracket_works_through_the_same_stops(client, runner, sandbox, long):
    order = market("2", stopLossApr=0.076, takeProfitApr=0.092, trailingStop=True)
    rule = (await client.call("place_order", order))["rule"]
    assert "held by the runner" in rule["summary"]
    units = sandbox.compute_units
    await sandbox.move_rate(1, "0.086")
    await runner.run()
    assert sandbox.compute_units == units
    loss, _ = await stops(client)
    assert 0.08 < loss[1] < 0.083

    await sandbox.move_rate(1, "0.079")
    await runner.run()

    assert (await sandbox.position(1), await stops(client)) == (4, [])
    assert runner.rule(rule["ruleId"]).status == "finished"
    assert "has fired" in runner.events("rule")[-1].text


async def test_a_revocation_ends_it(client, runner, sandbox, long):
    await client.call("place_stop_order", LOSS)
    await sandbox.safe.execute(sandbox.guard.revoke())
    assert [stop["state"] for stop in (await client.call("get_positions"))["stops"]] == ["void"]
    await runner.run()
    assert await stops(client) == []


async def test_it_passes_to_a_new_key(client, runner, sandbox, long):
    await client.call("place_stop_order", LOSS | {"size": "1"})
    renewed = await done(client, "setup_agent", {"force": True})
    assert renewed["agentAddress"].lower() != sandbox.agent.lower()
    await runner.run()
    assert await stops(client) == [("stop_loss", 0.074, "1", "pending")]

    await sandbox.move_rate(1, "0.073")
    await runner.run()

    assert await sandbox.position(1) == 3


@pytest.mark.parametrize("tool", ["revoke_agent", "emergency_exit"])
async def test_the_owners_ways_out_list_it_as_ended(client, runner, sandbox, long, tool):
    placed = await client.call("place_stop_order", LOSS)
    ended = await done(client, tool, {})
    assert [stop["orderId"] for stop in ended["stopsEnded"]] == [placed["orderId"]]
    assert await stops(client) == []


async def test_it_clears_an_own_bid_that_stands_in_its_way(client, runner, sandbox, long):
    await client.call("place_stop_order", LOSS)
    await sandbox.move_rate(1, "0.073")
    await client.call("place_order", limit("1", 0.073))

    await runner.run()

    assert (await sandbox.position(1), await sandbox.open_orders(1)) == (0, [])


async def test_the_dashboard_says_who_holds_it(client, long, browser):  # noqa: F811
    await client.call("place_order", market("2", stopLossApr=0.074, takeProfitApr=0.086))
    tab = await browser.open((await client.call("open_dashboard"))["url"])
    await tab.shows("held by the runner", "service install")
    await tab.inspect("dashboard-held-stops")


async def test_its_firing_is_urgent_news_beside_the_next_result(client, runner, sandbox, long):
    await client.call("place_stop_order", LOSS | {"mode": "execute"})
    await sandbox.move_rate(1, "0.073")
    await runner.run()
    assert await sandbox.position(1) == 0

    news = (await client.envelope("get_portfolio_summary")).get("events", [])

    assert [row["urgency"] for row in news if row["kind"] == "stop_fired"] == ["urgent"]
