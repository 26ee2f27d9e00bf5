from contextlib import suppress

import pytest

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketStatus
from tests.support.receiver import receiving

LONG = {"marketId": 1, "side": "long", "size": "20", "orderType": "market", "mode": "execute"}


async def statuses(client):
    return {row["note"]: row["status"] for row in (await client.call("get_rules"))["items"]}


async def test_each_alert_goes_off_once_and_only_at_its_level(client, runner, sandbox):
    health = (await client.call("place_order", LONG))["healthAfter"]
    await sandbox.set_status(3, MarketStatus.CLOSE_ONLY)
    alerts = {
        "mark": {"marketId": 1, "markAbove": 0.2, "markBelow": 0.075},
        "spread": {"marketId": 3, "otherMarketId": 1, "spreadAbove": 0.035},
        "funding": {"marketId": 1, "fundingAbove": 0.5},
        "health": {"healthBelow": round(health * 1.5)},
        "room": {"marketId": 3, "roomAbove": 100},
        "far": {"marketId": 3, "fundingBelow": -0.9},
        "never": {"marketId": 1, "markAbove": 0.09, "days": 1},
    }
    for note, terms in alerts.items():
        await client.call("set_alert", terms | {"note": note})

    def told():
        return sorted(event.note for event in runner.events("alert"))

    await runner.run()
    assert told() == ["health"]
    await sandbox.set_status(3, MarketStatus.GOOD)
    await sandbox.move_rate(1, "0.07")
    await runner.run()
    assert told() == ["health", "mark", "room", "spread"]
    await sandbox.set_funding(1, "0.6")
    await runner.through(days=2, step_hours=12)

    assert told() == ["funding", "health", "mark", "room", "spread"]
    by_note = {event.note: event for event in runner.events("alert")}
    assert "is 60%. The alert was for 50% or more." in by_note["funding"].text
    assert {event.urgency.word for event in by_note.values()} == {"urgent"}
    ended = dict.fromkeys(by_note, "finished") | {"far": "active", "never": "expired"}
    assert await statuses(client) == ended
    assert sum("has reached its end" in event.text for event in runner.events("rule")) == 1


async def test_a_preview_makes_no_rule_and_a_retry_no_second_one(client, runner, sandbox):
    terms = {"marketId": 4, "markAbove": 0.2}
    preview = await client.call("set_alert", terms | {"mode": "simulate"})
    late = await client.call("set_alert", terms | {"mode": "simulate"})
    assert preview["rule"]["mayTrade"] == []
    assert preview["rule"]["endsAt"].endswith("T00:00:00Z")  # Its market's maturity.
    assert (await client.call("get_rules"))["items"] == []

    made = await client.call("confirm_action", {"previewId": preview["previewId"]})
    again = await client.call("confirm_action", {"previewId": preview["previewId"]})
    retry = await client.call("set_alert", terms)
    assert again["duplicate"] and retry["duplicate"]
    assert made["rule"]["ruleId"] == again["rule"]["ruleId"] == retry["rule"]["ruleId"]

    await sandbox.advance(700)
    error = await client.fail("confirm_action", {"previewId": late["previewId"]})
    assert error["code"] == "PREVIEW_EXPIRED"
    assert len((await client.call("get_rules"))["items"]) == 1


async def test_bad_alerts_name_the_cause(client, runner, sandbox):
    for terms, code, field in [
        ({"marketId": 1}, "INVALID_PARAMS", "markAbove"),
        ({"markAbove": 0.1}, "INVALID_PARAMS", "marketId"),
        ({"marketId": 1, "markAbove": 0.05, "markBelow": 0.1}, "INVALID_PARAMS", "markAbove"),
        ({"marketId": 1, "spreadAbove": 0.05}, "INVALID_PARAMS", "otherMarketId"),
        ({"marketId": 1, "markAbove": 12}, "INVALID_PARAMS", "markAbove"),
        ({"marketId": 1, "roomAbove": 1}, "AMM_NOT_FOUND", "no AMM"),
        ({"marketId": 77, "fundingAbove": 0.1}, "MARKET_NOT_FOUND", "77"),
    ]:
        error = await client.fail("set_alert", terms)
        assert (error["code"], field in error["message"]) == (code, True), error
    assert (await client.fail("cancel_rules", {"ruleIds": ["r_0"]}))["code"] == "RULE_NOT_FOUND"
    assert (await client.call("get_rules"))["items"] == []


@pytest.mark.parametrize("trouble", ["down", "stale"])
async def test_each_runner_that_starts_blind_says_so(
    trouble, client, runner, connect, by_hand, sandbox, monkeypatch
):
    monkeypatch.setattr("boros_mcp.rules.runner.BLIND_AFTER_SECONDS", 0)
    monkeypatch.setattr("boros_mcp.venue.rpc._RETRY_SECONDS", (0,))
    await client.call("set_alert", {"marketId": 1, "markAbove": 0.2})
    runner.app.rules.duty.lease.release()
    sandbox.rpc.down() if trouble == "down" else sandbox.rpc.stale(3600)

    for _ in range(2):
        started = await by_hand(await connect())
        for _ in range(2):
            with suppress(BorosError):
                await started.run()

    assert sum("cannot see the market" in event.text for event in runner.events()) == 2


async def test_an_owner_with_messages_and_no_rule_hears_of_a_blind_runner(
    connect, by_hand, sandbox, monkeypatch
):
    monkeypatch.setattr("boros_mcp.rules.runner.BLIND_AFTER_SECONDS", 0)
    async with receiving() as receiver:
        runner = await by_hand(await connect(BOROS_NOTIFY=receiver.url))
        sandbox.rpc.stale(3600)
        await runner.run()

    assert [event.code for event in runner.events("warning")] == ["runner_blind"]
