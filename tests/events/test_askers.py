"""The log says who asked: the owner's wallet, a rule, or the assistant."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from boros_mcp.sandbox.owner import complete_link
from tests.events.scenes import logged, protected_long
from tests.wallet.helpers import DEPOSIT, WETH, done, outcome


async def test_each_wallet_action_is_logged_once(client):
    before = len(await logged(client))
    await done(client, "deposit", DEPOSIT)
    await done(client, "withdraw", {"tokenId": WETH, "humanAmount": "2"})
    await done(client, "cancel_withdraw", {"tokenId": WETH})
    raised = await done(client, "change_limits", {"orderMargin": 9000})
    revoked = await done(client, "revoke_agent")

    rows = sorted(await logged(client), key=lambda row: row["number"])[before:]

    ours = [row for row in rows if row["by"] == "wallet"]
    assert sorted(row["text"] for row in ours if row["kind"] == "transfer") == [
        "A withdrawal of 2 WETH began.",
        "Deposited 1.5 WETH.",
        "The withdrawal of 2 WETH has been cancelled.",
    ]
    others = {row["actionId"]: row["text"] for row in ours if row["kind"] != "transfer"}
    assert list(others) == [raised["actionId"], revoked["actionId"]]
    assert all(text.startswith("Done: ") and ".." not in text for text in others.values())
    assert len(await logged(client)) == before + len(rows)


async def test_a_rules_fills_name_it_whether_they_rested_or_were_taken(client, runner, sandbox):
    work = {"marketId": 1, "side": "long", "size": "4", "slice": "2", "hours": 4, "limitApr": 0.085}
    rule = (await client.call("work_order", work | {"mode": "execute"}))["rule"]
    await runner.run()
    await sandbox.move_rate(1, "0.078")
    await runner.through(hours=4, step_hours=1)

    fills = await logged(client, "fill")

    assert sum(Decimal(row["size"]) for row in fills) == await sandbox.position(1) == 4
    assert {Decimal(row["fee"]) > 0 for row in fills} == {True, False}
    assert {(row["by"], row["ruleId"]) for row in fills} == {("rule", rule["ruleId"])}


async def test_a_renewal_reads_as_a_moved_stop_and_an_exit_as_no_refusal(client, sandbox):
    await protected_long(client, sandbox)
    await client.call("add_liquidity", {"marketId": 7, "humanCash": "2000", "mode": "execute"})

    renewed = await done(client, "setup_agent", {"force": True})

    assert "placed again" in renewed["message"]
    _, *moved = await logged(client, "stop")
    assert [row["text"].partition(" at ")[0] for row in moved] == [
        "For the new agent, placed a stop-loss",
        "Cancelled 1 stop order of the old agent, now replaced or no longer needed.",
    ]

    started = await client.call("emergency_exit")
    await complete_link(started["url"])
    assert (await outcome(client, started))["error"]["code"] == "PARTIAL"

    (row,) = (row for row in await logged(client) if row.get("actionId") == started["actionId"])
    assert (row["kind"], row["urgency"], row["code"]) == ("wallet", "notice", "PARTIAL")
    attention = (await client.call("get_portfolio_summary"))["attention"]
    assert [each["kind"] for each in attention] == ["agent_ended"]


async def test_a_look_in_the_middle_of_a_renewal_reports_no_revocation(client, sandbox):
    app = await client.backend.app()
    await done(client, "setup_agent", {"force": True})
    of_the_old_key = replace(await app.pictures.read(app.owner()), agent_expiry=0)

    await app.events.catch_up(app.owner(), of_the_old_key)

    assert await logged(client, "warning") == []
    await done(client, "revoke_agent")
    assert [row["code"] for row in await logged(client, "warning")] == ["agent_ended"]


async def test_a_wallet_action_keeps_its_date_though_it_is_logged_much_later(client, sandbox):
    await client.call("setup_agent")  # Finds nothing to do.
    await done(client, "setup_agent", {"force": True})
    then = await sandbox.now()
    await sandbox.advance(days=10)

    (row,) = await logged(client, "wallet")

    assert abs(datetime.fromisoformat(row["time"]).timestamp() - then) < 600
