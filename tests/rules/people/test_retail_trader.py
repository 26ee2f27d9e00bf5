"""A retail trader leaves a bid with a stop-loss, closes the chat and goes to bed."""

import asyncio
import signal

from boros_mcp.protocol.units import WAD
from tests.rules.test_brackets import at_boros
from tests.support.client import spawn
from tests.support.rules import until

BID = {"marketId": 1, "side": "long", "size": "40", "orderType": "limit", "limitApr": 0.075}
# Day by day until the night of the fill, and then week by week.
CALM, SLIDE = ("0.081", "0.078"), ("0.069", "0.055", "0.04", "0.03")


async def test_his_bid_fills_at_night_and_the_stop_saves_him(connect, sandbox):
    before = (await sandbox.account()).equity
    chat = await connect()
    preview = await chat.call("place_order", BID | {"stopLossApr": 0.07, "takeProfitApr": 0.09})
    assert preview["rule"]["runsAfterThisChat"] is False
    assert "gets NO stop-loss" in preview["rule"]["runner"]
    assert "service install" in preview["rule"]["runner"]
    await chat.call("confirm_action", {"previewId": preview["previewId"]})
    await connect.close(chat)

    async def is_armed():
        return at_boros(sandbox) == [("stop_loss", 0.07, 40), ("take_profit", 0.09, 40)]

    async def is_tidy():
        return not at_boros(sandbox)

    process = await spawn(sandbox.env, "run")
    try:
        for rate in CALM:
            await sandbox.advance(days=1)
            await sandbox.move_rate(1, rate)
        assert await sandbox.position(1) == 0
        await sandbox.move_rate(1, "0.074")
        await until(is_armed)
        for rate in SLIDE:
            await sandbox.set_funding(1, rate)
            await sandbox.move_rate(1, rate)
            await sandbox.advance(days=7)
            # These weeks pass in a moment, and the last of them outlives the agent.
            await until(is_tidy)
        process.send_signal(signal.SIGTERM)
        assert await asyncio.wait_for(process.wait(), 60) == 0
    finally:
        if process.returncode is None:
            process.kill()

    assert (await sandbox.position(1), await sandbox.open_orders(1)) == (0, [])
    lost = before - (await sandbox.account()).equity
    # Held on, it would be down at least this much on the rate alone, before its carry.
    unstopped = (await sandbox.market(1)).value(40 * WAD, 45 * WAD // 1000)
    assert 0 < lost < unstopped / 3
    morning = await connect()
    told = str((await morning.call("get_events", {"limit": 50}))["items"])
    assert "stop_fired" in told
