"""The stream only wakes the runner, and a pass stays cheap."""

import asyncio
import json

import aiohttp
import pytest
import socketio

from boros_mcp.protocol.units import WAD, to_raw
from boros_mcp.rules import duty
from boros_mcp.sandbox.default_world import WETH, Blueprint
from boros_mcp.venue.http import Http
from boros_mcp.venue.stream import NAMESPACE, Stream
from tests.rules.kinds import Buyer
from tests.support.rules import Driver, until

BID = to_raw("0.0799")


async def test_the_sandbox_speaks_the_documented_protocol(sandbox):
    owner, seen = sandbox.owner.address, {}
    channels = {
        "market-data:1": "market-data-update",
        "statistics:1": "statistics:1:update",
        "market-trade:1": "market-trade:1:update",
        "orderbook:1:0.001": "orderbook:1:0.001:update",
        "orderbook-include-amm:3:0.001": "orderbook-include-amm-update",
        f"account:{owner}00": f"account:{owner}00:update",
        f"account-updates:{owner}": "position-update",
    }
    url = sandbox.running.url + "/socket/socket.io/?EIO=4&transport=websocket"
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        assert (await socket.receive_str()).startswith("0{")
        await socket.send_str("40/pendle-dapp-v3,")
        assert (await socket.receive_str()).startswith("40/pendle-dapp-v3,")
        for channel in ["nonsense", "orderbook:x", "market-trade:99", *channels]:
            await socket.send_str(f'42/pendle-dapp-v3,["subscribe","{channel}"]')
        async with asyncio.timeout(60):
            while not seen.keys() >= {*channels.values(), "order-update"}:
                if len(seen) == 1:  # The stream is under way.
                    await sandbox.owner.order(1, "long", "1")
                event, payload = json.loads((await socket.receive_str()).partition(",")[2])
                seen[event] = payload

    assert abs(seen["market-data-update"]["mk"] - 0.08) < 0.001
    assert (seen["position-update"]["prs"], seen["position-update"]["pts"]) == ("0", str(WAD))
    assert seen["orderbook:1:0.001:update"]["long"]["ia"][0] == 79


async def test_the_stream_wakes_the_runner_also_after_it_was_lost(client, sandbox, monkeypatch):
    monkeypatch.setattr(duty, "POLL_SECONDS", 3600)
    monkeypatch.setattr("boros_mcp.venue.stream._FIRST_PAUSE_SECONDS", 0.05)
    runner, stream = Driver(await client.backend.app(), sandbox), sandbox.running.stream
    rule_id = await runner.add(Buyer(size=2 * WAD, bid=BID))
    await until(lambda: sandbox.open_orders(1))

    async def is_subscribed():
        return any(len(channels) == 3 for channels in stream.subscriptions.values())

    for filled in (WAD, 2 * WAD):

        async def has_seen(filled=filled):
            return runner.rule(rule_id).filled(1).size == filled

        await until(is_subscribed)
        await asyncio.sleep(0.3)  # For the pass that follows each subscription.
        await sandbox.taker.order(1, "short", "1")
        await until(has_seen)
        await stream.drop_clients()


@pytest.mark.parametrize("turns", range(3))
async def test_a_stream_ends_even_at_the_moment_that_it_connects(sandbox, monkeypatch, turns):
    connected = asyncio.Event()

    class Watched(socketio.AsyncClient):
        def __init__(self, **options):
            super().__init__(**options)
            self.on("connect", connected.set, NAMESPACE)

    monkeypatch.setattr(socketio, "AsyncClient", Watched)
    monkeypatch.setattr("boros_mcp.tasks._GRACE_SECONDS", 0.1)
    stream = Stream(http := Http(), sandbox.env["BOROS_API_URL"], lambda: None)
    stream.follow(sandbox.owner.address, {})
    await connected.wait()
    for _ in range(turns):
        await asyncio.sleep(0)

    async with asyncio.timeout(20):
        await stream.close()

    await http.close()


async def test_the_runner_polls_while_the_stream_is_silent(client, sandbox, monkeypatch):
    monkeypatch.setattr(duty, "POLL_SECONDS", 0.2)
    monkeypatch.setattr(sandbox.running.stream, "is_silent", True)
    runner = Driver(await client.backend.app(), sandbox)
    await runner.add(Buyer(mark_above=to_raw("0.083")))
    await asyncio.sleep(0.5)
    assert await sandbox.position(1) == 0

    await sandbox.move_rate(1, "0.085")

    assert await until(lambda: sandbox.position(1)) == 1


async def test_the_first_order_is_two_round_trips_from_the_wake(connect, by_hand, proxy, sandbox):
    runner = await by_hand(await connect(**proxy.env))
    await runner.add(Buyer(mark_above=to_raw("0.083")))
    await runner.run()
    await sandbox.move_rate(1, "0.085")
    proxy.reset()

    await runner.app.rules.runner.make_pass()

    assert await sandbox.position(1) == 1
    assert proxy.round_trips_before_relay == 2


async def test_200_rules_on_40_markets_take_one_request(connect, by_hand, proxy, sandbox):
    more = [
        Blueprint("Venue", f"COIN{i}", WETH, 84, "0.08")
        for i in range(40 - len(sandbox.world.markets))
    ]
    await sandbox.add_markets(more, quoted=False)
    client, proxy.delay = await connect(**proxy.env), 0
    runner = await by_hand(client)
    first = await client.call("set_alert", {"marketId": 3, "markAbove": 0.9})
    rule = runner.rule(first["rule"]["ruleId"])
    for number in range(199):
        levels = [[("mark", "funding")[number // 40 % 2], True, 100 * WAD]]
        terms = rule.terms | {"market_id": number % 40 + 1, "levels": levels}
        runner.app.rules.log.save(rule.changed(id=f"r_{number}", terms=terms, revision=0))
    await runner.run()
    await sandbox.advance(5)
    proxy.reset()

    await runner.run()

    assert len(runner.app.rules.runner.view.funding) == 40
    assert [trip.service for trip in proxy.trips] == ["rpc"]
    assert {rule.status for rule in runner.app.rules.listed(with_ended=True)} == {"active"}
