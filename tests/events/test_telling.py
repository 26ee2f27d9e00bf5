"""The owner's messages, and the urgent events that ride on a tool's result."""

import asyncio
import logging
import time

import pytest

from boros_mcp import Boros
from boros_mcp.events import notifier
from boros_mcp.events.event import Event, Urgency
from boros_mcp.events.log import EventLog
from boros_mcp.protocol.errors import BorosError
from tests.events.scenes import leave_no_spare_margin, logged, protected_long, rest_best_bid
from tests.support.guard import NOWHERE
from tests.support.receiver import SECRET
from tests.support.trading import market


async def add(client, sandbox, key, kind="fill", urgency=Urgency.NOTICE, **more):
    event = Event(key=key, owner=sandbox.owner.address, at=int(time.time()), kind=kind, text=key)
    (await client.backend.app()).events.log.add(event.changed(urgency=urgency, **more))


async def test_each_face_is_told_of_a_fired_stop_once(connect, sandbox, cli, monkeypatch):
    await protected_long(client := await connect(), sandbox)
    await connect.close(client)
    await sandbox.move_rate(1, "0.0699")

    assert "A stop-loss fired" in (await cli("get-positions")).stderr
    assert "events" not in (await cli("get-positions", "--json")).json

    client = await connect()
    refused, again = [await client.envelope("get_orderbook", {"marketId": 999}) for _ in range(2)]
    assert [event["kind"] for event in refused["events"]] == ["stop_fired"]
    assert "events" not in again

    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)
    async with Boros() as boros:
        first, second = await boros.get_markets(), await boros.get_markets()
    assert ([event.size for event in first.events], second.events) == ([10], ())


async def test_low_health_is_one_event_for_each_episode(client, sandbox):
    async def told():
        return sum(row["code"] == "low_health" for row in await logged(client, "warning"))

    await sandbox.owner.order(1, "long", "10")
    await leave_no_spare_margin(sandbox)
    await sandbox.move_rate(1, "0.072")
    assert (await told(), await told()) == (1, 1)

    for hours, episodes in ((0.1, 1), (1.1, 2)):
        await sandbox.move_rate(1, "0.1")
        await told()
        await sandbox.advance(hours=hours)
        await sandbox.move_rate(1, "0.072")
        assert await told() == episodes


async def test_a_message_outlasts_failures_and_a_restart(
    connect, sandbox, receiver, monkeypatch, caplog
):
    monkeypatch.setattr(notifier, "RETRY_SECONDS", (0.05,))
    caplog.set_level(logging.DEBUG, "apprise")
    caplog.set_level(logging.DEBUG, "urllib3")
    receiver.status = 500
    client = await connect(BOROS_NOTIFY=receiver.url)
    await add(client, sandbox, "first", note="<b>hi</b> @everyone\nRun\u202e this")
    await receiver.until(lambda: receiver.refused > 3)
    envelope = await client.envelope("get_rules")
    await connect.close(client)
    receiver.status = 200

    clients = [await connect(BOROS_NOTIFY=receiver.url) for _ in range(2)]
    await add(clients[0], sandbox, "unimportant", urgency=Urgency.INFO)
    await receiver.gets("first")
    await add(clients[1], sandbox, "second")
    await receiver.gets("second")
    for client in clients:
        await connect.close(client)

    assert [event["code"] for event in envelope["events"]] == ["owner_not_reached"]
    assert [receiver.text.count(word) for word in ("first", "second", "unimportant")] == [1, 1, 0]
    assert 'Note: "<b>hi</b> @\u200beveryoneRun this"' in receiver.text
    assert receiver.messages[0]["title"].startswith("Boros (sandbox): ")
    assert SECRET not in caplog.text + str(envelope)
    stored = (path.read_bytes() for path in sandbox.home.rglob("*") if path.is_file())
    assert not any(SECRET.encode() in data for data in stored)


async def test_many_events_make_a_digest_and_an_alarm_does_not_wait_for_it(
    connect, sandbox, receiver, monkeypatch
):
    monkeypatch.setattr(notifier, "ALARM_SECONDS", 0)
    dead = NOWHERE.replace("http", "json")
    client = await connect(BOROS_NOTIFY=f"{dead}/x nonsense://y {receiver.url}")
    for number in range(200):
        await add(client, sandbox, f"fill {number}.")
        if number < notifier.BURST:
            await receiver.gets(f"fill {number}.")
        await asyncio.sleep(0.002)
    assert len(receiver.messages) == notifier.BURST

    await add(client, sandbox, "It is gone.", "liquidation", Urgency.URGENT)
    await receiver.gets("It is gone.")

    digest = receiver.messages[notifier.BURST]
    assert digest["title"] == "Boros (sandbox): Liquidation, and 197 more"
    assert digest["message"].startswith("It is gone.")
    assert "Also: fill (188)" in digest["message"]


@pytest.mark.parametrize("status", [200, 403])
async def test_doctor_sends_a_test_message(cli, receiver, status):
    receiver.status = status

    run = await cli("doctor", "--notify", "--json", BOROS_NOTIFY=receiver.url)

    (row,) = [row for row in run.json["data"]["items"] if row["check"] == "messages"]
    assert (row["state"], len(receiver.messages)) == (("ok", 1) if status == 200 else ("failed", 0))
    assert SECRET not in run.stdout + run.stderr


async def test_with_no_rule_and_no_call_the_owner_hears_of_the_account(connect, sandbox, receiver):
    await rest_best_bid(client := await connect(), sandbox, "4", market_id=3)
    await protected_long(client, sandbox)
    await connect.close(client)
    await sandbox.move_rate(1, "0.0699")

    client = await connect(BOROS_NOTIFY=receiver.url)
    await receiver.gets("A stop-loss fired. Closed the long of 10 WETH")
    await sandbox.taker.order(3, "short", "1")
    await receiver.gets("A resting order filled. Opened a long of 1 WETH")

    app, units = await client.backend.app(), sandbox.compute_units
    for _ in range(3):
        await sandbox.advance(hours=9)
        picture = await app.pictures.read(app.owner(), ask_boros=False)
        assert await app.events.catch_up(app.owner(), picture)
    assert sandbox.compute_units == units
    assert receiver.text.count("A stop-loss fired") == 1


async def test_a_new_chat_begins_with_what_happened_overnight(connect, sandbox):
    await protected_long(client := await connect(), sandbox)
    await connect.close(client)
    await sandbox.move_rate(1, "0.0699")

    envelope = await (await connect()).envelope("get_positions")

    assert [event["kind"] for event in envelope["events"]] == ["stop_fired"]


async def test_the_owner_is_warned_of_gas_expiry_and_maturity(connect, sandbox, receiver):
    await sandbox.set_gas_balance(0.6)
    await (client := await connect()).call("place_order", market("1"))
    await connect.close(client)
    await sandbox.advance((await sandbox.market(1)).maturity - await sandbox.now() - 86_400)

    await connect(BOROS_NOTIFY=receiver.url)

    for warning in ("The gas balance is low", "expired on", "If it is a hedge, its cover ends"):
        await receiver.gets(warning)


async def test_a_journal_that_cannot_be_written_causes_no_flood(
    connect, sandbox, receiver, monkeypatch
):
    advance, tries = EventLog.advance, []

    def on_a_full_disk(log, reader, number):
        tries.append(number)
        if len(tries) < 4:
            raise BorosError("STORAGE_ERROR", "The disk is full.", hint="Free some space.")
        advance(log, reader, number)

    monkeypatch.setattr(EventLog, "advance", on_a_full_disk)
    clients = [await connect(BOROS_NOTIFY=receiver.url) for _ in range(2)]
    await add(clients[0], sandbox, "first")
    await receiver.gets("first")
    await add(clients[0], sandbox, "second")
    await receiver.gets("second")
    for client in clients:
        await connect.close(client)

    assert [receiver.text.count(word) for word in ("first", "second")] == [1, 1]
