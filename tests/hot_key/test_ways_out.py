"""When the guard refuses a way out, the owner is told what still works."""

import pytest

from boros_mcp.protocol.units import DAY
from tests.hot_key.test_trading import attention
from tests.support.trading import close, market

pytestmark = pytest.mark.newcomer


async def test_a_refused_close_names_a_way_out_that_works(sandbox, client):
    await client.call("place_order", market("2"))
    await sandbox.move_rate(1, "0.04")

    outside = await client.fail("close_position", close())
    opening = await client.fail("place_order", market("3", "short"))
    await sandbox.safe.execute(sandbox.guard.set_limits([]))
    unlisted = await client.fail("close_position", close())
    await sandbox.safe.execute(sandbox.guard.set_key(sandbox.agent, await sandbox.now()))
    expired = await client.fail("close_position", close())

    assert all("emergency_exit" in each["hint"] for each in (outside, unlisted, expired))
    assert "emergency_exit" not in opening["hint"]
    assert "can no longer fire" in expired["message"]


async def test_the_warning_of_an_expiry_says_that_the_stops_end_with_it(sandbox, client):
    await sandbox.safe.execute(sandbox.guard.set_key(sandbox.agent, await sandbox.now() + DAY))

    assert "no stop order fires" in (await attention(client))["agent_ending"].message
