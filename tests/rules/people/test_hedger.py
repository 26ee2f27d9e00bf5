"""A hedger talks once, and her cover lasts through a maturity that she never looks at."""

from boros_mcp.protocol.units import DAY, time_text
from tests.support.stops import give_api_key, stops_at_boros

PERP = {"venue": "Binance", "coin": "ETH", "side": "long", "size": "10"}


async def test_the_cover_never_lapses(connect, by_hand, sandbox):
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 90 * DAY)
    chat = await connect()
    await give_api_key(sandbox, chat)
    hedge = await chat.call("plan_hedge", PERP | {"marketId": 4})
    await chat.call("confirm_action", {"previewId": hedge["previewId"]})
    await chat.call("place_stop_order", {"marketId": 4, "type": "stop_loss", "stopApr": 0.04})
    until = time_text(await sandbox.now() + 60 * DAY)[:10]
    plan = await chat.call("roll_position", {"until": until, "limitApr": 0.1})
    started = await chat.call("confirm_action", {"previewId": plan["previewId"]})
    await connect.close(chat)

    server = await connect()
    runner, covers = await by_hand(server), []

    async def look(hours):
        now = await sandbox.now()
        live = [i for i in (1, 4) if sandbox.world.markets[i].maturity > now]
        covers.append(sum([await sandbox.position(i) for i in live]))
        picture = await runner.app.pictures.read(sandbox.root)
        await runner.app.events.keep_up(sandbox.root, picture)

    await runner.app.rules.duty.announce()
    await runner.through(days=30, step_hours=48, each=look)

    assert covers == [10] * 15
    assert sandbox.world.markets[4].maturity < await sandbox.now()
    stops = (await server.call("get_orders", {"orderType": [2, 3]}))["items"]
    assert [(stop["marketId"], stop["stopApr"]) for stop in stops] == [(1, 0.04)]
    assert list(stops_at_boros(sandbox).values()).count("pending") == 1
    assert runner.rule(started["rule"]["ruleId"]).status == "finished"
    assert not runner.events("warning", "refusal")
    told = [event.text for event in runner.events("rule")]
    assert ["Rolled" in told[1], "in place again" in told[2], len(told)] == [True, True, 4]
