"""A token counts at the higher of its signed price and today's."""

import time

import pytest

from boros_mcp.protocol.units import DAY
from boros_mcp.sandbox.owner import visit
from tests.support.trading import close, market, used
from tests.wallet.helpers import WETH, done


def price_ether(sandbox, usd):
    sandbox.world.usd_prices["ETH"] = usd


async def counted(client):
    prices = (await client.call("get_limits"))["prices"]
    return next(row["usdPrice"] for row in prices if row["tokenId"] == WETH)


async def needed(client, size):
    error = await client.fail("place_order", market(size))
    assert error["details"]["limit"] == "orderNotional"
    return error["details"]["needed"]


async def test_a_price_that_doubled_a_minute_ago_widens_no_limit(client, sandbox):
    await client.call("place_order", market("1"))
    price_ether(sandbox, 5000)
    kept = (await client.backend.app()).venue.directory._assets._kept
    at, assets = kept[None]
    kept[None] = (at._replace(wall=at.wall - 61), assets)

    assert await needed(client, "39.8") == "$199,000"
    await client.call("place_order", market("2"))
    assert await used(client, "dailyNotional") == 2500 + 10_000
    assert await counted(client) == "5000"


@pytest.mark.parametrize("lie", [{"usdPrice": "1"}, {"usdPrice": "broken"}])
async def test_the_higher_price_outlasts_a_restart_and_a_failing_api(connect, sandbox, lie):
    price_ether(sandbox, 5000)
    await (await connect()).call("place_order", market(mode="simulate"))
    sandbox.api.lie_about("/v1/assets", {"tokenId": WETH}, lie)

    assert await needed(await connect(), "30") == "$150,000"


async def test_a_high_counts_for_a_day_and_the_signed_price_for_good(connect, sandbox, monkeypatch):
    price_ether(sandbox, 5000)
    assert await counted(await connect()) == "5000"
    price_ether(sandbox, 1000)
    assert await counted(await connect()) == "5000"

    later = time.time() + DAY + 7200
    monkeypatch.setattr(time, "time", lambda: later)

    assert await counted(await connect()) == "2500"


async def test_a_falsely_high_price_blocks_no_way_out(client, connect, sandbox):
    await client.call("place_order", market("4"))
    sandbox.api.lie_about("/v1/assets", {"tokenId": WETH}, {"usdPrice": "2500000000"})
    await sandbox.set_gas_balance(0)

    closed = await (await connect()).call("close_position", close())

    assert closed["gasTopUp"] and await sandbox.position(1) == 0


async def test_the_owner_ends_a_false_high_by_signing_todays_prices(connect, sandbox):
    price_ether(sandbox, 250_000)
    reply = await (await connect()).envelope("place_order", market("1"))
    assert reply["error"]["code"] == "LIMIT_EXCEEDED"
    assert any("$250,000" in each and "no figures" in each for each in reply["warnings"])
    price_ether(sandbox, 2500)
    client = await connect()

    await done(client, "change_limits")

    await client.call("place_order", market("1"))


@pytest.mark.parametrize(
    ("daily_cost", "today", "kept"), [(900, 5000, 5000), (900, 2000, 2500), (400, 2000, 2000)]
)
async def test_a_renewal_keeps_the_price_that_its_page_showed(
    client, connect, sandbox, daily_cost, today, kept
):
    await done(client, "change_limits", form={"dailyCost": str(daily_cost)})
    price_ether(sandbox, today)
    started = await (await connect()).call("setup_agent", {"force": True})
    async with visit(started["url"]) as page:
        assert f"${kept:,} for 1 WETH" in (await page.state())["parts"]["fields"]
        assert (await page.complete())["status"] == "succeeded"
    price_ether(sandbox, 1000)

    assert await counted(await connect()) == str(kept)


async def test_raising_one_limit_leaves_the_signed_prices(connect, sandbox):
    price_ether(sandbox, 1000)
    client = await connect()

    await done(client, "change_limits", {"dailyCost": 900})

    assert await counted(client) == "2500"
